//! What holds up a job that can run in the end, other than its turn in the queue.

use itertools::Itertools;

use super::super::independent;
use crate::cluster::{Holding, Megabytes, NodeId, Rule, Warning};
use crate::command::{JobLine, Per};
use crate::controller::job::causes::describe;
use crate::controller::{FitLimit, Submission, describe_jobs};
use crate::search::largest;
use crate::wording::counted;

pub(super) fn of(submission: &Submission<'_>) -> Vec<Warning> {
    let Submission { cluster, partition, .. } = *submission;
    let passing = [FitLimit::NextReservations, FitLimit::NodeState];
    let sets = independent::causes(&passing, |limits| {
        !submission.fits(&[FitLimit::LASTING, limits].concat())
    });
    let mut found = sets
        .iter()
        .flatten()
        .map(|&limit| describe(submission, &[FitLimit::LASTING, &[limit]].concat(), limit))
        .collect_vec();
    let others = FitLimit::LASTING
        .iter()
        .copied()
        .filter(|&limit| limit != FitLimit::Topology)
        .collect_vec();
    let is_lost = |&node: &NodeId| {
        submission.capacity_of(node, FitLimit::LASTING).is_none()
            && submission.capacity_of(node, &others).is_some()
    };
    if partition.nodes.iter().any(|node| cluster.nodes[node].outside_topology && is_lost(&node)) {
        found.push(describe(submission, FitLimit::LASTING, FitLimit::Topology));
    }
    if let Some(own) =
        submission.reservation().filter(|own| own.schedule.end < submission.schedule().end)
    {
        let end = cluster.clock.say(own.schedule.end);
        found.push(Rule::ExpiryKills.says(format!(
            "its time limit reaches past the end of {}, {end}, at which it is killed.",
            own.name
        )));
    }
    found.extend(
        submission.reserved_licenses(&[FitLimit::StandingReservations, FitLimit::NextReservations]),
    );
    found.extend(spill(submission));
    found.extend(outsiders(submission));
    found.extend(stranded_gpus(submission));
    found
}

/// A job that asks for GPUs on each node, and for more tasks than one node takes, gets more GPUs
/// than it names.
fn spill(submission: &Submission<'_>) -> Option<Warning> {
    let job = submission.job;
    let (_, gpus) = job.gpus.as_ref().filter(|(per, _)| *per == Per::Node)?;
    let (least, most) = submission.node_range();
    let has_own_count = job.nodes.is_some() || job.tasks_per_node.is_some() || least > 1;
    let fits_on = |count: usize| {
        let job = JobLine { nodes: Some((1, count)), ..job.clone() };
        Submission { job: &job, ..*submission }.fits(FitLimit::LASTING)
    };
    if has_own_count || most == 1 || fits_on(1) {
        return None;
    }
    let nodes = 1 + largest(most.min(submission.partition.nodes.len()), |count| !fits_on(count))?;
    let reason =
        if submission.enforces_binding() { " beside the GPUs that they are bound to" } else { "" };
    Some(Rule::GpusPerNode.says(format!(
        "its {} tasks do not fit on one node{reason}, so it spreads over at least {nodes} and \
         takes {} on each, {} in all.",
        submission.tasks(),
        gpus.kind.counted(gpus.count),
        gpus.count * nodes
    )))
}

/// Other people's jobs that hold what the job's reservation was meant to keep for it.
fn outsiders(submission: &Submission<'_>) -> Vec<Warning> {
    let cluster = submission.cluster;
    let mut found = Vec::new();
    let Some(own) = submission.reservation() else { return found };
    let outside = |node: NodeId| {
        cluster
            .jobs_on(node)
            .filter(|(job, _)| !job.runs_in(&own.name) && job.end > own.schedule.start)
    };
    let intruders = own.nodes.iter().flat_map(|&node| {
        let (_, hidden_ids) =
            cluster.hidden_ids_on(node).find(|(held, _)| held.name == own.name)?;
        Some(
            outside(node)
                .filter(|(_, share)| share.cores.meets(&hidden_ids.known.cores))
                .map(|(job, _)| job),
        )
    });
    let intruders = describe_jobs(intruders.flatten(), &cluster.clock);
    if !intruders.is_empty() {
        found.push(Rule::ExtensionIgnoresReservations.says(format!(
            "cores of {} are still in use by {intruders}, from outside it.",
            own.name
        )));
    }
    let part = own.nodes.iter().filter(|_| !own.is_whole());
    found.extend(
        part.flat_map(|&node| {
            submission.bar_on_part(node).into_iter().chain(submission.hazards(node))
        })
        .unique(),
    );
    let needed = submission.memory_per_node();
    let usable = |node: NodeId| cluster.nodes[node].usable_memory();
    let left = |node: NodeId| {
        usable(node).less(outside(node).map(|(_, share)| share.memory).sum::<Megabytes>())
    };
    let short = own
        .nodes
        .iter()
        .copied()
        .filter(|&node| left(node) < needed.unwrap_or(usable(node)).min(usable(node)))
        .collect_vec();
    let is_held_up =
        own.nodes.len() - short.len() < submission.node_range().0 && cluster.settings.tracks_memory;
    if let Some(&node) = short.first().filter(|_| is_held_up) {
        let name = &cluster.nodes[node].name;
        let jobs = describe_jobs(outside(node).map(|(job, _)| job), &cluster.clock);
        let amounts = format!(
            "it needs {} MB on {name}, and {} MB are left",
            needed.unwrap_or(usable(node)).0,
            left(node).0
        );
        found.push(
            Rule::MemoryNotHeld
                .says(format!("{amounts} beside {jobs}, since {} holds no memory.", own.name)),
        );
    }
    found
}

/// Idle GPUs that look as if they were free for the job.
fn stranded_gpus(submission: &Submission<'_>) -> Option<Warning> {
    let Submission { cluster, partition, .. } = *submission;
    if !submission.enforces_binding() {
        return None;
    }
    let stranded = |node: NodeId| {
        let mut reserved = Holding::default();
        for (_, share) in submission.reservations_in_the_way(node, FitLimit::StandingReservations) {
            reserved.add(share);
        }
        let count = if reserved.cores.is_empty() {
            0
        } else {
            cluster.nodes[node].stranded_gpus(&reserved.cores, &reserved.gpus)
        };
        (count > 0).then_some((node, count))
    };
    let nodes = partition.nodes.iter().filter_map(stranded).collect_vec();
    let gpus = counted(nodes.iter().map(|(_, count)| count).sum(), "unreserved GPU");
    let names = cluster.nodes.hostlist(nodes.iter().map(|(node, _)| *node));
    let message = format!(
        "with enforce-binding, it cannot use {gpus} on {names}, since too few cores of their \
         socket are unreserved."
    );
    (!nodes.is_empty()).then(|| Rule::StrandedGpus.says(message))
}
