//! Other people's jobs that hold part of a reservation after its start (rule
//! `extension-ignores-reservations`).

use itertools::Itertools;

use super::{Auditor, Finding, FindingLog, Severity, only_name};
use crate::cluster::time::MINUTE;
use crate::cluster::{Cluster, Flag, IdSet, Job, JobShare, NodeId, Reservation, Rule, Time};
use crate::command::{Command, JobLine, Remedy, end_job_at, pair, quote, requeue};
use crate::controller::describe_jobs;
use crate::plan::existing::possible_holdings;
use crate::wording::counted;

pub(super) fn check(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    let cluster = auditor.cluster;
    let clock = &auditor.cluster.clock;
    // A floating reservation never arrives.
    for reservation in auditor
        .in_time(&cluster.reservations)
        .filter(|reservation| !reservation.has(Flag::TimeFloat) && !reservation.is_placeholder())
    {
        let start = reservation.current(clock).start;
        let shares = reservation.nodes.iter().flat_map(|&node| cluster.jobs_on(node));
        let (expected, intruders): (Vec<_>, Vec<_>) = shares
            .filter(|(job, share)| intrudes(cluster, reservation, start, job, share))
            .partition(|(job, _)| was_pulled_over(cluster, reservation, job));
        if let Some(finding) =
            intruders.is_empty().then(|| kept_waiting(auditor, reservation)).flatten()
        {
            let nodes = reservation.nodes.iter().copied().collect();
            log.add(finding, || auditor.moved(reservation, &nodes).into_iter().collect());
        } else if !expected.is_empty() {
            let jobs = describe_jobs(expected.iter().map(|(job, _)| *job), clock);
            let message = format!(
                "{} was pulled forward, and part of it is still in use by {jobs}.",
                reservation.name
            );
            log.add(
                Finding::new(Rule::PullForward, Severity::Info, &reservation.name, message)
                    .with_evidence([auditor.describe(reservation)]),
                Vec::new,
            );
        }
        report_overrun(auditor, reservation, &intruders, log);
    }
}

/// Adds a finding if there are any `intruders`, which no plan has allowed for.
fn report_overrun(
    auditor: Auditor<'_>,
    reservation: &Reservation,
    intruders: &[(&Job, &JobShare)],
    log: &mut FindingLog<'_>,
) {
    let cluster = auditor.cluster;
    let clock = &cluster.clock;
    let start = reservation.current(clock).start;
    let jobs = intruders.iter().map(|(job, _)| *job).unique_by(|job| job.id).collect_vec();
    let Some(last) = jobs.iter().map(|job| last_moment(cluster, job)).max() else { return };
    let nodes: IdSet<NodeId> = intruders.iter().map(|(_, share)| share.node).collect();
    let message = format!(
        "{} is overrun on {} by {} from outside it, until {}. Its own jobs wait that long.",
        reservation.name,
        cluster.nodes.hostlist(nodes.iter()),
        counted(jobs.len(), "job"),
        clock.say(last),
    );
    let was_allowed = reservation.has(Flag::Maintenance)
        || (reservation.has(Flag::IgnoreJobs) && reservation.comment.is_none());
    let severity = if was_allowed { Severity::Warning } else { Severity::Error };
    let is_overtime = jobs.iter().all(|job| job.end < start + MINUTE);
    let rule = if is_overtime { Rule::OverTimeLimit } else { Rule::ExtensionIgnoresReservations };
    let finding = Finding::new(rule, severity, &reservation.name, message)
        .with_names(only_name(jobs.iter().map(|job| job.id)))
        .with_evidence([
            auditor.describe(reservation),
            format!("In the way: {}.", describe_jobs(jobs.iter().copied(), clock)),
        ]);
    log.add(finding, || {
        let ending = if start > clock.now {
            let summary = format!(
                "Cap the time limit, so that it ends {}, when {} starts.",
                clock.say(start),
                reservation.name
            );
            Remedy::new(summary, jobs.iter().map(|job| end_job_at(job.id, start, cluster)))
                .with_effect("A job that is not done by then is killed.")
        } else {
            requeue(&jobs)
        };
        // To the controller, the cores of a job in its overtime are free, so only other nodes
        // are sure to help.
        let moved = if is_overtime {
            auditor
                .with_other_nodes(reservation, &nodes)
                .and_then(|request| auditor.moved_off(reservation, request, &nodes))
        } else {
            auditor.moved(reservation, &nodes)
        };
        let others = [moved, by_draining(cluster, reservation, &nodes), Some(ending)];
        others.into_iter().flatten().collect()
    });
}

/// A job of the owner's that waits although the reservation has room for it, while jobs that it was
/// put over may be on its ids. Slurm hides a reservation's GPUs, so the wait is often the only
/// sign.
fn kept_waiting(auditor: Auditor<'_>, reservation: &Reservation) -> Option<Finding> {
    let cluster = auditor.cluster;
    let mut waiting =
        auditor.waiting_for(reservation).filter(|_| auditor.is_active(reservation)).peekable();
    waiting.peek()?;
    let mut holders = Vec::new();
    let mut cpus = 0;
    let mut gpus = 0;
    for &node in &reservation.nodes {
        let possible = possible_holdings(cluster, reservation, node);
        let own = cluster.held_by_jobs(node, |job, _| job.runs_in(&reservation.name));
        cpus += possible[0].cores.len().saturating_sub(own.cores.len())
            * cluster.nodes[node].cpus_per_core();
        gpus += possible[0].gpus.len().saturating_sub(own.gpus.len());
        let may_hold = |(job, share): &(&Job, &JobShare)| {
            let is_on_it = possible
                .iter()
                .any(|own| share.cores.meets(&own.cores) || share.gpus.meets(&own.gpus));
            !job.runs_in(&reservation.name)
                && was_pulled_over(cluster, reservation, job)
                && is_on_it
        };
        holders.extend(cluster.jobs_on(node).filter(may_hold).map(|(job, _)| job));
    }
    let has_room = |job: &&JobLine| {
        let is_for_resources = job.pending_reason() == Some("Resources");
        let wanted_cpus = job.tasks.unwrap_or(1) * job.cpus_per_task.unwrap_or(1);
        is_for_resources
            && wanted_cpus <= cpus
            && job.gpus.as_ref().is_none_or(|(_, wanted)| wanted.count <= gpus)
    };
    let id = waiting.find(has_room)?.id()?;
    let until = cluster.clock.say(holders.iter().map(|job| job.end).max()?);
    let message = format!(
        "Job {id} waits in {}, whose cores or GPUs are in the hands of other jobs, at the longest \
         until {until}.",
        reservation.name
    );
    let evidence =
        format!("It was pulled forward over {}.", describe_jobs(holders, &cluster.clock));
    let finding = Finding::new(Rule::PullForward, Severity::Warning, &reservation.name, message)
        .with_names([id]);
    Some(finding.with_evidence([auditor.describe(reservation), evidence]))
}

/// A job that is past its time limit already may use all of `OverTimeLimit`.
fn last_moment(cluster: &Cluster, job: &Job) -> Time {
    if job.end <= cluster.now() { job.end + cluster.overtime(job) } else { job.end }
}

fn intrudes(
    cluster: &Cluster,
    reservation: &Reservation,
    start: Time,
    job: &Job,
    share: &JobShare,
) -> bool {
    let own = job.reservation.as_deref().and_then(|name| cluster.reservation(name));
    // A job ends with its own reservation. If that overlaps this one, the fault lies there.
    let own_end = own.filter(|own| !own.has(Flag::Flex)).map(|own| own.current(&cluster.clock).end);
    let end = own_end.into_iter().fold(last_moment(cluster, job), Ord::min);
    let may_overlap = |one: &Reservation| one.has(Flag::Overlap) || one.has(Flag::Maintenance);
    // Time limits are whole minutes, so a capped job can be a little over.
    if end < start + MINUTE
        || job.runs_in(&reservation.name)
        || own.is_some_and(|own| may_overlap(own) || may_overlap(reservation))
    {
        return false;
    }
    // One that started later and has only its GPUs came through a leak.
    let is_on_gpus =
        |gpus: &_| job.start <= reservation.whole_from().max(start) && share.gpus.meets(gpus);
    reservation.is_whole()
        || possible_holdings(cluster, reservation, share.node)
            .iter()
            .all(|own| share.cores.meets(&own.cores) || is_on_gpus(&own.gpus))
}

fn was_pulled_over(cluster: &Cluster, reservation: &Reservation, job: &Job) -> bool {
    match reservation.comment {
        Some(comment) => comment.whole_from.is_some_and(|whole| job.end <= whole),
        // With no comment to go by, this is all that a pull leaves behind.
        None if !cluster.release.has_comments() => {
            reservation.has(Flag::IgnoreJobs)
                && !reservation.has(Flag::Maintenance)
                && (job.start..=cluster.now()).contains(&reservation.schedule.start)
        }
        None => false,
    }
}

/// `REPLACE_DOWN` cannot be taken off and forbids naming nodes, so this is the only move that keeps
/// the flag.
fn by_draining(
    cluster: &Cluster,
    reservation: &Reservation,
    nodes: &IdSet<NodeId>,
) -> Option<Remedy> {
    let is_plain = |node: NodeId| {
        cluster.nodes[node].available
            && cluster.jobs_on(node).all(|(job, _)| !job.runs_in(&reservation.name))
    };
    let is_spare = |&node: &NodeId| {
        cluster.nodes[node].available
            && cluster.jobs_on(node).next().is_none()
            && cluster.reservations_on(node).next().is_none()
    };
    let partition = cluster
        .partition(reservation.partition.as_deref()?)
        .filter(|_| reservation.has(Flag::ReplaceDown))?;
    if !nodes.iter().all(is_plain)
        || partition.nodes.iter().filter(is_spare).count() < nodes.len()
        || reservation.trimmings.features.is_some()
    {
        return None;
    }
    let list = cluster.nodes.hostlist(nodes.iter());
    let still_in = format!(
        "scontrol show hostnames \"$(scontrol show reservation {} | sed -n 's/^ *Nodes=\\([^ \
         ]*\\).*/\\1/p')\" | grep -qxF \"$(scontrol show hostnames {})\"",
        quote(&reservation.name),
        quote(&list),
    );
    let commands = [
        format!("scontrol update {} State=DRAIN Reason=scarve", pair("NodeName", &list)),
        format!("for _ in $(seq 60); do {still_in} || break; sleep 1; done"),
        Command::Resume(nodes.iter().collect()).line(cluster),
    ];
    Some(Remedy::new(
        format!("Drain {list} for a moment, so that Slurm picks others and REPLACE_DOWN stays."),
        commands,
    ))
}
