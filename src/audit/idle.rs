//! Reservations in which, by the history, no job has run for a long time.

use rustc_hash::FxHashMap;

use super::{Auditor, Finding, FindingLog, Severity};
use crate::cluster::history::Fact;
use crate::cluster::time::{DAY, WEEK};
use crate::cluster::{Recurrence, Reservation, Rule, Seconds, Time};
use crate::command::{Remedy, pair};

/// A weekly reservation gets twice this, so that it has had more than one chance.
const LONG: Seconds = Seconds(7 * DAY.0);

pub(super) fn check(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    let cluster = auditor.cluster;
    let Some(history) = cluster.history.as_deref() else { return };
    let is_enough = history.tells(Fact::Reservation) && history.tells(Fact::Start);
    let Some(period) = history.period().filter(|_| is_enough) else {
        let message = "the history lacks the column ReservationId or Start, so idle reservations \
                       were not looked for.";
        log.audit.warnings.push(Rule::IdleReservation.says(message));
        return;
    };
    let mut last_ends = FxHashMap::<_, Time>::default();
    for job in history.jobs.iter().filter(|job| !job.reservation.is_empty()) {
        let Some(run) = job.run() else { continue };
        let name = &history.names[job.reservation];
        // A job whose reservation is known only by its id could be in any of them.
        let name = if name.starts_with('#') { "" } else { name };
        last_ends.entry(name).and_modify(|end| *end = run.to.max(*end)).or_insert(run.to);
    }
    for held in auditor.job_reservations() {
        let is_wanted = cluster.jobs.iter().any(|job| job.runs_in(&held.name))
            || auditor.waiting_for(held).next().is_some();
        let last_job = last_ends.get(held.name.as_str()).copied();
        let Some(began) = began(auditor, held).or(last_job).filter(|_| !is_wanted) else {
            continue;
        };
        let since = [last_job, last_ends.get("").copied()].into_iter().flatten();
        let since = since.fold(began.max(period.from), Ord::max);
        let is_weekly = held.schedule.recurrence == Some(Recurrence::Weekly);
        let idle = period.to.min(cluster.now().max(since)).since(since);
        if idle.0 < LONG.0 + if is_weekly { WEEK.0 } else { 0 } {
            continue;
        }
        let message = format!("No job has run in {} for {}.", held.name, idle.roughly());
        let clock = &cluster.clock;
        let last = last_job.map_or("it has none of its jobs".into(), |end| {
            format!("its last job ended {}", clock.say(end))
        });
        let covered = format!(
            "The history covers {} to {}, and {last}.",
            clock.say(period.from),
            clock.say(period.to)
        );
        let finding = Finding::new(Rule::IdleReservation, Severity::Warning, &held.name, message)
            .with_evidence([auditor.describe(held), covered]);
        log.add(finding, || {
            let delete = format!("scontrol delete {}", pair("ReservationName", &held.name));
            vec![Remedy::new("If its owner no longer needs it, delete it.", [delete])]
        });
    }
}

/// When it first came into force. The state shows only the next occurrence of a recurring one.
fn began(auditor: Auditor<'_>, held: &Reservation) -> Option<Time> {
    if held.schedule.recurrence.is_none() {
        return Some(held.schedule.start);
    }
    let history = auditor.cluster.history.as_ref()?;
    let own = history.reservations.iter().find(|past| history.names[past.name] == *held.name);
    own.map(|first| first.period.from)
}
