//! Runs the trial job through the selector: beside the jobs that run now, and then beside those
//! that are left later on (rules `jobs-at-start`, `old-admission`).

use itertools::Itertools;

use super::offer::NodeOffer;
use super::trial::{Candidate, EndedJobs, Row, TrialJob};
use super::{Grant, Refusal, choice};
use crate::cluster::{Cluster, IdSet, NodeId, Seconds, Sharing};

/// The controller's first window for jobs that end, which also opens on a multiple of this.
const FIRST_WINDOW: Seconds = Seconds(30);

/// Returns what the first attempt that succeeds gives, or else the refusal of the first attempt.
pub(super) fn run(trial: &mut TrialJob<'_>, candidates: &[&Candidate]) -> Result<Grant, Refusal> {
    let cluster = trial.cluster();
    let checks_start = cluster.release.checks_start();
    let schedule = trial.spec.schedule;
    let present = (!checks_start || schedule.start <= cluster.now()).then_some(EndedJobs::None);
    // The batches take a look at every job, so they are made only if the present refuses.
    let later = std::iter::once_with(|| {
        if checks_start {
            return vec![EndedJobs::By(schedule.start)];
        }
        job_end_batches(cluster, &candidates.iter().map(|candidate| candidate.node).collect())
    });
    let mut first_refusal = None;
    for ended in present.into_iter().chain(later.flatten()) {
        match attempt(trial, candidates, ended) {
            Err(refusal @ Refusal::Refused(_)) => first_refusal = first_refusal.or(Some(refusal)),
            decided => return decided,
        }
    }
    // Newer releases also wait for the jobs that end within the reservation. That comes too late
    // to count, but it is a check against the other defaults.
    let by_end = EndedJobs::By(schedule.end);
    if trial.gpu_memory().is_some()
        && candidates.iter().all(|candidate| trial.check_node(candidate.node, by_end).is_ok())
    {
        trial.sized_by_gpus = true;
    }
    Err(first_refusal.expect("there is always an attempt"))
}

/// Tries to fit beside all jobs that have not `ended`, and under `OverSubscribe=FORCE` then into
/// each row in turn.
fn attempt(
    trial: &mut TrialJob<'_>,
    candidates: &[&Candidate],
    ended: EndedJobs,
) -> Result<Grant, Refusal> {
    let mut passed = Vec::new();
    for &candidate in candidates {
        match trial.check_node(candidate.node, ended) {
            Ok(()) => passed.push(candidate),
            Err(refusal) if !trial.spec.nodes.is_empty() => return Err(refusal),
            Err(_) => {}
        }
    }
    let within = |row: Row| {
        choice::choose(trial, &passed, &|candidate| NodeOffer::of(trial, candidate, ended, row))
    };
    let mut outcome = within(Row::AllJobs);
    let rows = if trial.sharing() == Sharing::Force { trial.partition.jobs_per_core } else { 0 };
    for row in (0..rows).map(Row::Own) {
        let is_empty =
            passed.iter().all(|candidate| trial.cores_in(candidate.node, ended, row).is_empty());
        outcome = outcome.or_else(|refusal| within(row).map_err(|_| refusal));
        if outcome.is_ok() || is_empty {
            break;
        }
    }
    // The selector first tries with every core free. A named node can fail that where it would pass
    // the real try, since the GPUs then come from other sockets (rule `socket-fit`).
    if outcome.is_ok()
        && (!trial.release().skips_try_on_empty_node() || trial.sharing() == Sharing::Force)
        && !trial.spec.gpus.is_empty()
        && !trial.spec.nodes.is_empty()
        && let Err(refusal @ Refusal::Refused(_)) = within(Row::Empty)
    {
        outcome = Err(refusal);
    }
    trial.sized_by_gpus = trial.gpu_memory().is_some();
    outcome
}

/// Older releases wait for jobs to end, however long that takes (rule `old-admission`). They let
/// them go in batches, by a window that opens at the first end and doubles until it reaches the
/// next job.
fn job_end_batches(cluster: &Cluster, nodes: &IdSet<NodeId>) -> Vec<EndedJobs> {
    let jobs = nodes.iter().flat_map(|node| cluster.jobs_on(node));
    let ends = jobs.map(|(job, _)| (job.end, job.id)).sorted().dedup();
    let all_ends = cluster.job_ends();
    let mut window = FIRST_WINDOW;
    let mut opens = None;
    let mut batches = Vec::new();
    let mut last_ended = None;
    for (end, id) in ends {
        let rounded_up = end + Seconds(FIRST_WINDOW.0 - end.epoch() % FIRST_WINDOW.0);
        let opens = *opens.get_or_insert(rounded_up);
        last_ended = Some(EndedJobs::UpTo(end, id));
        // The next job to end may be on any node of the cluster.
        let (earlier, later) = all_ends.split_at(all_ends.partition_point(|&other| other <= end));
        let is_tied = earlier.ends_with(&[end, end])
            && cluster.jobs.iter().any(|job| job.end == end && job.id > id);
        let next = if is_tied { Some(end) } else { later.first().copied() };
        let Some(next) = next.filter(|&next| next > opens + window) else { continue };
        batches.extend(last_ended.take());
        while next > opens + window {
            window = Seconds(window.0 * 2);
        }
    }
    batches.extend(last_ended);
    batches
}
