//! Chooses nodes so that a reservation keeps as many of its own as it can.

use super::replacement::{Replacement, Target, is_about_nodes};
use crate::cluster::{Cluster, IdSet, NodeId, Reservation};
use crate::plan::existing::possible_holdings;
use crate::plan::{Placed, Planner};
use crate::request::{Batch, Objective, Request};
use crate::search::largest;

/// The replacement on the nodes that it has, if its request allows that.
pub(super) fn where_it_is(cluster: &Cluster, replacement: &Replacement) -> Option<Target> {
    let old = &replacement.old;
    let request = &replacement.request;
    let first =
        *old.nodes.first().filter(|_| !replacement.differences.iter().any(is_about_nodes))?;
    let gpu_type = match &request.shape.gpus {
        Some(gpus) => {
            let hardware = &cluster.nodes[first];
            let own = &possible_holdings(cluster, old, first)[0].gpus;
            let mut kinds =
                own.iter().map(|gpu| &hardware.gpu(gpu).kind).chain(hardware.gpu_types());
            Some(kinds.find(|kind| gpus.accepts(kind))?.clone())
        }
        None => None,
    };
    let start = request.fixed_start(cluster.now()).unwrap_or(old.schedule.start);
    Some(Target {
        request: tied(cluster, request, old, old.nodes.iter().copied().collect()),
        nodes: old.nodes.clone(),
        schedule: request.schedule_from(start),
        whole_from: start,
        gpu_type,
    })
}

/// A placement of the batch in which each replacement keeps as many nodes as it can. The planner's
/// cluster has neither the replacements nor their jobs.
pub(super) fn nearby(
    planner: Planner<'_>,
    batch: &Batch,
    replacements: &[Replacement],
) -> Option<Placed> {
    let mut pinned = batch.clone();
    for request in &mut pinned.requests {
        let Some(Replacement { old, in_use, .. }) =
            replacements.iter().find(|one| one.name == request.name)
        else {
            continue;
        };
        *request = tied(
            planner.cluster,
            request,
            old,
            nodes_for(planner, &batch.objectives, request, old, in_use)?,
        );
    }
    planner.fit(&pinned).ok()
}

/// The replacement on the nodes and at the time that it has in `placed`.
pub(super) fn as_placed(cluster: &Cluster, replacement: &Replacement, placed: &Placed) -> Target {
    let first = placed
        .placements
        .iter()
        .find(|made| made.request == replacement.name)
        .expect("it is not optional");
    let nodes = nodes_of(placed, &replacement.name);
    let hardware = &cluster.nodes[first.node];
    let gpu = first.holding.gpus.iter().next().filter(|_| replacement.request.shape.gpus.is_some());
    Target {
        nodes: nodes.iter().collect(),
        request: tied(cluster, &replacement.request, &replacement.old, nodes),
        schedule: first.schedule,
        whole_from: first.whole_from,
        gpu_type: gpu.map(|gpu| hardware.gpu(gpu).kind.clone()),
    }
}

/// First the nodes that are `in_use` by its jobs, then its other nodes, and only then new ones.
pub(super) fn nodes_for(
    planner: Planner<'_>,
    objectives: &[Objective],
    request: &Request,
    old: &Reservation,
    in_use: &IdSet<NodeId>,
) -> Option<IdSet<NodeId>> {
    let allowed = request.allowed_nodes(planner.cluster);
    let mut chosen = IdSet::default();
    let own = old.nodes.iter().copied().collect::<IdSet<_>>().within(&allowed);
    for pool in [own.within(in_use), own, allowed] {
        let pool = pool.without(&chosen);
        let batch = |count: usize| Batch {
            objectives: objectives.to_vec(),
            requests: vec![Request {
                nodes: Some(pool.clone()),
                node_count: Some(count),
                ..request.clone()
            }],
        };
        let fits = |count: usize| planner.fit(&batch(count)).is_ok();
        let most = pool.len().min(request.units() - chosen.len());
        let Some(count) = Some(most)
            .filter(|&most| most > 0 && fits(most))
            .or_else(|| largest(most.saturating_sub(1), fits))
        else {
            continue;
        };
        chosen.add(&nodes_of(&planner.best(&batch(count)).ok()?, &request.name));
    }
    (chosen.len() == request.units()).then_some(chosen)
}

/// It keeps its partition where it can, since its owners' jobs are sent there (rule
/// `partition-is-a-label`).
fn tied(cluster: &Cluster, request: &Request, old: &Reservation, nodes: IdSet<NodeId>) -> Request {
    let has_the_nodes = |name: &String| {
        cluster.partition(name).is_some_and(|partition| nodes.is_subset(&partition.nodes))
    };
    let partition = request.partition.clone().or(old.partition.clone().filter(has_the_nodes));
    Request { nodes: Some(nodes), node_count: None, partition, ..request.clone() }
}

fn nodes_of(placed: &Placed, name: &str) -> IdSet<NodeId> {
    placed.placements.iter().filter(|made| made.request == name).map(|made| made.node).collect()
}
