//! Reservations that were meant to last, and jobs that outlive theirs (rules `infinite-is-a-year`,
//! `expiry-kills`).

use itertools::Itertools;

use super::lasting::{LASTING, is_infinite};
use super::{Auditor, Finding, FindingLog, Severity};
use crate::cluster::time::{DAY, WEEK};
use crate::cluster::{Flag, Reservation, Rule, Schedule, Time};
use crate::command::{Command, Remedy, Update, pair};
use crate::controller::describe_jobs;
use crate::replace::Keep;
use crate::request::{Length, Request};
use crate::wording::counted;

pub(super) fn check(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    let cluster = auditor.cluster;
    let clock = &auditor.cluster.clock;
    purges(auditor, log);
    let ends = |reservation: &&Reservation| {
        reservation.schedule.recurrence.is_none()
            && !reservation.schedule.is_permanent()
            && !reservation.is_placeholder()
            && !reservation.has(Flag::TimeFloat)
            && !reservation.has(Flag::Maintenance)
    };
    let lists = cluster.jobs.iter().filter_map(|job| Some((job.reservation.as_deref()?, job)));
    let inside =
        lists.flat_map(|(list, job)| list.split(',').map(move |name| (name, job))).into_group_map();
    for reservation in auditor.in_time(&cluster.reservations).filter(ends) {
        let end = reservation.schedule.end;
        let left = reservation.schedule.end.since(clock.now);
        let length = reservation.schedule.length();
        let is_infinite = is_infinite(reservation);
        let is_near = left <= auditor.notice && length >= LASTING;
        let own = inside.get(reservation.name.as_str()).into_iter().flatten().copied();
        let outlasting =
            own.filter(|job| job.end > end && !reservation.has(Flag::Flex)).collect_vec();
        if !is_near && !is_infinite && outlasting.is_empty() {
            continue;
        }
        let severity = if !is_near {
            Severity::Info
        } else if is_infinite && left <= WEEK {
            Severity::Error
        } else {
            Severity::Warning
        };
        let days = (left.0 / DAY.0) as usize;
        let soon = if days == 0 {
            "within a day".to_owned()
        } else {
            format!("in {}", counted(days, "day"))
        };
        let (rule, why) = if is_infinite {
            (Rule::InfiniteIsAYear, " Duration=infinite is only a year.")
        } else {
            (Rule::ExpiryKills, "")
        };
        let message =
            format!("{} ends {soon}, and the jobs in it are killed then.{why}", reservation.name);
        let outlasting = describe_jobs(outlasting, clock);
        let finding = Finding::new(rule, severity, &reservation.name, message)
            .with_evidence([format!(
                "It runs from {} to {}.",
                clock.say(reservation.schedule.start),
                clock.say(end)
            )])
            .with_evidence(
                (!outlasting.is_empty()).then(|| format!("Due to run beyond that: {outlasting}.")),
            );
        let last_job =
            inside.get(reservation.name.as_str()).into_iter().flatten().map(|job| job.end).max();
        log.add(finding, || {
            fixes(
                auditor,
                reservation,
                last_job.filter(|_| length < LASTING).unwrap_or(Time::PERMANENT),
            )
        });
    }
}

fn purges(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    for reservation in auditor.job_reservations().filter(|reservation| {
        reservation.has(Flag::PurgeComp) && reservation.schedule.is_permanent()
    }) {
        let message = format!(
            "{} looks permanent, but has PURGE_COMP, so Slurm deletes it once it has been idle, \
             by default for five minutes.",
            reservation.name
        );
        let finding = Finding::new(Rule::PurgeComp, Severity::Warning, &reservation.name, message);
        log.add(finding.with_evidence([auditor.describe(reservation)]), || {
            let update = format!(
                "scontrol update {} Flags=IGNORE_JOBS Flags-=PURGE_COMP",
                pair("ReservationName", &reservation.name)
            );
            let remedy = auditor.updating(reservation, "Take PURGE_COMP off.".into(), update);
            let is_filed = auditor.request_in_file(reservation).is_some();
            vec![if is_filed {
                remedy.with_effect("Its request has to lose the flag too.")
            } else {
                remedy
            }]
        });
    }
}

fn fixes(auditor: Auditor<'_>, reservation: &Reservation, wanted: Time) -> Vec<Remedy> {
    let cluster = auditor.cluster;
    let clock = &auditor.cluster.clock;
    let summary = |end: Time| match end {
        Time::PERMANENT => format!("Make {} permanent.", reservation.name),
        _ => format!("Extend {} until {}.", reservation.name, clock.say(end)),
    };
    let extend = |end: Time| {
        let update = Update { name: reservation.name.clone(), end: Some(end), ..Update::default() };
        auditor.updating(reservation, summary(end), Command::Update(update).line(cluster))
    };
    // Slurm would let the update double-book the reservations that come after this one.
    let gained = Schedule::once(reservation.schedule.end, wanted);
    let others = reservation
        .nodes
        .iter()
        .flat_map(|&node| cluster.reservations_on(node))
        .unique_by(|other| &other.name);
    let later = others.filter(|other| {
        !other.has(Flag::Maintenance) && !other.schedule.overlaps(&reservation.schedule, clock)
    });
    let Some(next) = later
        .filter_map(|other| other.schedule.first_overlap(&gained, clock))
        .map(|next| next.start)
        .min()
    else {
        return vec![extend(wanted)];
    };
    let length = if wanted == Time::PERMANENT { Length::Permanent } else { Length::Until(wanted) };
    let request = auditor
        .with_other_nodes(reservation, &reservation.nodes.iter().copied().collect())
        .map(|request| Request { length, ..request });
    let planned = request
        .and_then(|request| auditor.remake(request, Keep::Most))
        .map(|planned| planned.with_summary(summary(wanted)));
    let until_next = (next > reservation.schedule.end)
        .then(|| extend(next).with_effect("Another reservation starts there then."));
    planned.into_iter().chain(until_next).collect()
}
