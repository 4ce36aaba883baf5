//! Which demands compete, in the sense that they could want the same node. Demands that are not
//! connected through such competition have no bearing on whether each other fits.

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use crate::cluster::{IdSet, NodeId};
use crate::request::{Demand, Problem};
use crate::search::component_labels;

/// The nodes that the demand may use, and that have its type of GPU.
pub(super) fn candidate_nodes(problem: &Problem<'_>, demand: &Demand<'_>) -> IdSet<NodeId> {
    let Some(gpus) = &demand.shape.gpus else { return demand.allowed.clone() };
    let mut equipped = IdSet::default();
    let by_type = &problem.cluster.nodes.hardware_index().by_gpu_type;
    by_type
        .iter()
        .filter(|(kind, _)| gpus.accepts(kind))
        .for_each(|(_, nodes)| equipped.add(nodes));
    equipped.within(&demand.allowed)
}

/// The problem with only those connected components that have a `wanted` demand.
pub(crate) fn with_competitors<'a>(
    problem: &Problem<'a>,
    wanted: impl Fn(&Demand<'_>) -> bool,
) -> Problem<'a> {
    // Many demands have the same candidates, so the graph has a vertex for each distinct set.
    let mut node_sets = IndexSet::<_, FxBuildHasher>::default();
    let vertices = problem
        .demands
        .iter()
        .map(|demand| node_sets.insert_full(candidate_nodes(problem, demand)).0)
        .collect_vec();
    let pairs = (0..node_sets.len()).array_combinations().map(|[one, other]| (one, other));
    let edges = pairs.filter(|&(one, other)| node_sets[one].meets(&node_sets[other]));
    let labels = component_labels(node_sets.len(), edges);

    let mut is_wanted = vec![false; node_sets.len()];
    for (demand, &vertex) in problem.demands.iter().zip(&vertices) {
        is_wanted[labels[vertex]] |= wanted(demand);
    }
    // Licences belong to no node, so all that have any compete.
    let licensed = || problem.demands.iter().zip(&vertices).filter(|(one, _)| one.needs_licenses);
    let wants_licenses = licensed().any(|(demand, &vertex)| {
        wanted(demand) || (is_wanted[labels[vertex]] && !node_sets[vertex].is_empty())
    });
    for (_, &vertex) in licensed().filter(|_| wants_licenses) {
        is_wanted[labels[vertex]] = true;
    }
    let wanted = |demand: &Demand<'_>| wanted(demand) || (wants_licenses && demand.needs_licenses);
    // Demands with no candidate share a vertex, although they compete for nothing.
    let is_kept = |&(demand, &vertex): &(&Demand<'a>, &usize)| {
        if node_sets[vertex].is_empty() { wanted(demand) } else { is_wanted[labels[vertex]] }
    };
    let kept = problem.demands.iter().zip(&vertices).filter(is_kept);
    problem.with_demands(kept.map(|(demand, _)| demand.clone()).collect())
}
