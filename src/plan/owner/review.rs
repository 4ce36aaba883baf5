//! What to tell the owner of a finished placement, and what the admin should know about the owner's
//! job.

use itertools::Itertools;
use serde::Serialize;

use super::several;
use crate::cluster::time::{MINUTE, SECOND};
use crate::cluster::{Cluster, Flag, Job, Rule, Seconds, Sharing, Warning};
use crate::command::JobLine;
use crate::controller::job::Preemption;
use crate::controller::{Submission, describe_jobs};
use crate::plan::{Placed, Placement};
use crate::request::Batch;
use crate::wording::listed;

/// A job that has to end before maintenance is given this long to get started.
const TIME_TO_START: Seconds = Seconds(5 * MINUTE.0);

/// The line to send to a reservation's owner.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct OwnerJob {
    pub request: String,
    /// It lacks only the script.
    pub command: String,
    /// Names of the request that the state has no record of.
    pub not_checked: Vec<String>,
}

/// One for each entry of the file.
pub(in crate::plan) fn jobs(cluster: &Cluster, batch: &Batch, placed: &Placed) -> Vec<OwnerJob> {
    let of_entry = |placements: &[Placement]| {
        let request = batch.requests.iter().find(|one| one.entry() == placements[0].entry())?;
        // The GPUs behind shards are not the owner's to use.
        let is_own = |made: &&Placement| request.shards.is_none() || made.holding.gpus.is_empty();
        let own = placements.iter().filter(is_own).collect_vec();
        let first = *own.first()?;
        let home = first.home()?;
        let of_first =
            own.iter().filter(|made| made.request == first.request).copied().collect_vec();
        let job = JobLine {
            time_limit: time_limit(&home.submission(cluster), &of_first),
            licenses: request.licenses.clone(),
            ..home.job.clone()
        };
        let accounting = &cluster.accounting;
        let access = &request.access;
        let users = access
            .users
            .iter()
            .filter(|user| *user != "root" && !accounting.directory.users.contains_key(*user));
        let accounts = access.accounts.iter().filter(|name| accounting.account(name).is_none());
        let groups =
            access.groups.iter().filter(|group| !accounting.directory.groups.contains_key(*group));
        let names = users.chain(accounts).chain(groups);
        let not_checked = names.filter(|name| !first.existing && !name.starts_with('-'));
        let not_checked = not_checked.cloned().collect();
        Some(OwnerJob {
            request: request.entry().to_owned(),
            command: several::line(cluster, request, job, &own),
            not_checked,
        })
    };
    let on_nodes = placed.placements.chunk_by(|one, other| one.entry() == other.entry());
    let of_licenses = placed.license_holds.chunk_by(|one, other| one.entry == other.entry);
    let of_licenses = of_licenses.filter_map(|holds| several::for_licenses(cluster, batch, holds));
    on_nodes.filter_map(of_entry).chain(of_licenses).collect()
}

/// As long as a job can run there. `None` if that is without end, and needs no saying.
fn time_limit(submission: &Submission<'_>, placements: &[&Placement]) -> Option<Seconds> {
    let cluster = submission.cluster;
    let schedule = placements[0].schedule;
    let start = placements[0].whole_from.max(schedule.start).max(cluster.now());
    let others = placements.iter().flat_map(|placement| cluster.reservations_on(placement.node));
    let pauses = others.filter(|held| held.has(Flag::Maintenance)).filter_map(|held| {
        held.schedule.occurrences(start, &cluster.clock).next().filter(|pause| pause.start > start)
    });
    let limits = [
        submission.longest_time().map(|(limit, _)| limit),
        (!schedule.is_permanent()).then(|| schedule.length()),
        pauses.map(|pause| (pause.start - TIME_TO_START).since(start)).min(),
    ];
    let longest = limits
        .into_iter()
        .flatten()
        .min()
        .map(|limit| Seconds((limit.0 / MINUTE.0).max(1) * MINUTE.0));
    // Slurm takes a limit of 0 for none.
    longest.or(submission.partition.limits.default_time.map(|_| Seconds(0)))
}

/// The outside jobs on the placement's cores or GPUs.
fn holders<'a>(cluster: &'a Cluster, placement: &'a Placement) -> impl Iterator<Item = &'a Job> {
    let held = &placement.holding;
    let jobs = cluster.jobs_on(placement.node).filter(|(job, _)| !job.runs_in(&placement.request));
    jobs.filter(|(_, share)| share.cores.meets(&held.cores) || share.gpus.meets(&held.gpus))
        .map(|(job, _)| job)
}

/// Those that are still there when it starts.
pub(in crate::plan) fn in_the_way<'a>(
    cluster: &'a Cluster,
    placement: &'a Placement,
) -> impl Iterator<Item = &'a Job> {
    holders(cluster, placement).filter(|job| job.end > placement.schedule.start)
}

/// Those that the controller counts as gone, and that `OverTimeLimit` may still let run.
fn overrunning<'a>(
    cluster: &'a Cluster,
    placement: &'a Placement,
) -> impl Iterator<Item = &'a Job> {
    let from = placement.whole_from.max(cluster.now());
    holders(cluster, placement)
        .filter(move |job| job.end <= from && job.end + cluster.overtime(job) > from)
}

/// Whether a job that is past its time limit already has part of it.
pub(in crate::plan) fn is_overrun(cluster: &Cluster, placement: &Placement) -> bool {
    overrunning(cluster, placement).any(|job| job.end <= cluster.now())
}

/// When the owner's job can start on placements that were pulled forward, and what that does to
/// other jobs. `None` if it preempts none, and so simply waits for them.
pub(in crate::plan) fn when_usable(cluster: &Cluster, placements: &[&Placement]) -> Option<String> {
    let submission = placements[0].home()?.submission(cluster);
    let jobs =
        placements.iter().flat_map(|placement| holders(cluster, placement)).unique_by(|job| job.id);
    let fates = jobs.map(|job| (job, submission.preempts(job))).collect_vec();
    let with = |wanted: &dyn Fn(Preemption) -> bool| {
        describe_jobs(
            fates.iter().filter(|(_, fate)| wanted(*fate)).map(|(job, _)| *job),
            &cluster.clock,
        )
    };
    let unknown = with(&|fate| fate == Preemption::Unknown);
    if !unknown.is_empty() {
        return Some(format!(
            "the owner's job may preempt {unknown} at once; the state lacks the QOS that decide it"
        ));
    }
    let going = fates.iter().filter_map(|(_, fate)| {
        if let Preemption::Goes(how, grace) = fate { Some((*how, *grace)) } else { None }
    });
    let grace = going.clone().map(|(_, grace)| grace).max()?;
    let hows = listed(going.map(|(how, _)| how).unique());
    let staying = fates
        .iter()
        .filter(|(_, fate)| *fate == Preemption::Stays)
        .map(|(job, _)| job.end + SECOND)
        .max();
    let when = match (staying, grace.0) {
        (Some(end), _) => format!("from {}", cluster.clock.say(end)),
        (None, 0) => "at once".to_owned(),
        (None, _) => format!("after a GraceTime of {grace}"),
    };
    Some(format!(
        "the owner's job can start {when}, by preempting {}, to be {hows}",
        with(&|fate| matches!(fate, Preemption::Goes(..)))
    ))
}

/// None names the node or the request, so that equal ones can be folded.
pub(in crate::plan) fn warnings(cluster: &Cluster, placement: &Placement) -> Vec<Warning> {
    let mut warnings = placement.doubts().to_vec();
    let late = overrunning(cluster, placement).collect_vec();
    if let Some(last) = late.iter().map(|job| job.end + cluster.overtime(job)).max() {
        let jobs = describe_jobs(late, &cluster.clock);
        let until = cluster.clock.say(last);
        let message = format!(
            "OverTimeLimit lets {jobs} keep part of it until {until}, and the owner waits that \
             long."
        );
        warnings.push(Rule::OverTimeLimit.says(message));
    }
    let Some(home) = placement.home() else { return warnings };
    let submission = home.submission(cluster);
    if let Some((limit, setting)) =
        submission.longest_time().filter(|_| placement.schedule.is_permanent())
    {
        let message = format!(
            "it is permanent, but {setting} ends each job after {limit}, so a service must be \
             resubmitted."
        );
        warnings.push(Rule::MaxTime.says(message));
    }
    if placement.whole_node {
        return warnings;
    }
    warnings.extend(
        submission
            .memory_hazard(placement.node, &placement.holding)
            .filter(|_| placement.memory.is_none()),
    );
    let others = cluster
        .partitions
        .iter()
        .filter(|other| other.nodes.contains(placement.node) && other.takes_outsiders());
    for other in others.filter(|other| other.sharing == Sharing::Exclusive) {
        let fact = format!("partition {} has OverSubscribe=EXCLUSIVE", other.name);
        warnings.push(
            Rule::ExclusivePartition
                .says(format!("{fact}, so its jobs lose the rest of the node as well.")),
        );
    }
    warnings
}
