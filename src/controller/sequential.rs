//! The lowest nodes that will do, and the lowest cores on them. That is all that 22.05 does (rule
//! `cores-only`), and what 26.05 does for whole nodes with `IGNORE_JOBS`.

use itertools::Itertools;

use super::trial::Candidate;
use super::{Controller, Grant, Obstacle, Refusal, ReservationSpec, Share, outlasts_start};
use crate::cluster::{Flag, NodeId, Rule};

pub(super) fn choose(
    controller: &Controller<'_>,
    spec: &ReservationSpec<'_>,
    nodes: &[&Candidate],
) -> Result<Grant, Refusal> {
    let Some(total) = spec.total_cores() else {
        return Ok(nodes
            .iter()
            .take(spec.least_nodes())
            .map(|found| (found.node, Share::default()))
            .collect());
    };
    if spec.nodes.is_empty() && spec.cores.len() > 1 {
        return Err(Refusal::unknown(
            Rule::CoresOnly,
            "a list in CoreCnt= without Nodes= is not modelled",
        ));
    }
    // One count is split over `NodeCnt` nodes, and without that key gathered from as many as it
    // takes.
    let (wanted, gathers) = match (
        spec.cores.as_slice(),
        spec.node_count.filter(|_| spec.nodes.is_empty()).map(|count| count.min(nodes.len())),
    ) {
        ([_], Some(count @ 2..)) => (vec![(total / count).max(1); count], false),
        ([_], None) => (vec![total], spec.nodes.is_empty()),
        (each, _) => (each.to_vec(), false),
    };
    let spare = total.saturating_sub(wanted.iter().sum());
    let mut grant = Grant::new();
    let mut gathered = 0;
    let mut shortage = None;
    for candidate in nodes {
        let hardware = &controller.cluster.nodes[candidate.node];
        let free = controller.usable_cores(hardware).without(&candidate.excluded.holding.cores);
        let count =
            if gathers { free.len().min(total - gathered).max(1) } else { wanted[grant.len()] };
        if free.len() < count {
            let message = format!(
                "{} has {} free cores for it, and it needs {count}",
                hardware.name,
                free.len()
            );
            shortage = shortage.or(Some(message));
            continue;
        }
        gathered += count;
        grant.push((candidate.node, Share::of_cores(free.lowest(count + spare))));
        if (gathers && gathered == total) || (!gathers && grant.len() == wanted.len()) {
            return Ok(grant);
        }
    }
    let message = shortage.unwrap_or_else(|| {
        format!("the nodes have {gathered} free cores for it, and it needs {total}")
    });
    Err(Refusal::by(Rule::JobsAtStart, message))
}

/// With just one of several named nodes left, 22.05 gives that one the first count, and silently
/// drops the others.
pub(super) fn on_last_node(
    controller: &Controller<'_>,
    spec: &ReservationSpec<'_>,
    open: impl Iterator<Item = Candidate>,
) -> Option<Grant> {
    let cluster = controller.cluster;
    if cluster.release.uses_trial_job()
        || spec.planned
        || spec.cores.len() < 2
        || spec.nodes.is_empty()
    {
        return None;
    }
    let considers_jobs = controller.considers(Obstacle::Jobs) && !spec.has(Flag::IgnoreJobs);
    let is_filled = |node: NodeId| {
        let all = cluster.nodes[node].core_count();
        cluster.jobs_on(node).any(|(job, share)| {
            considers_jobs && outlasts_start(job, &spec.schedule) && share.cores.len() == all
        })
    };
    let only = open.filter(|candidate| !is_filled(candidate.node)).exactly_one().ok()?;
    let alone = ReservationSpec {
        nodes: &[],
        node_count: None,
        cores: spec.cores[..1].to_vec(),
        ..spec.clone()
    };
    choose(controller, &alone, &[&only]).ok()
}
