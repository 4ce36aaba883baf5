//! Which demands could want the same nodes. Those that cannot have no bearing on whether each other
//! fits.

use itertools::Itertools;

use crate::cluster::{IdSet, NodeId};
use crate::request::{Demand, Problem};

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

/// The `wanted` demands and their competitors, and the competitors of those.
pub(crate) fn with_competitors<'a>(
    problem: &Problem<'a>,
    wanted: impl Fn(&Demand<'_>) -> bool,
) -> Problem<'a> {
    let candidates =
        problem.demands.iter().map(|demand| candidate_nodes(problem, demand)).collect_vec();
    let mut kept = vec![false; candidates.len()];
    let mut contested = IdSet::default();
    loop {
        let before = kept.clone();
        for (id, candidate_nodes) in candidates.iter().enumerate() {
            if !kept[id] && (wanted(&problem.demands[id]) || candidate_nodes.meets(&contested)) {
                kept[id] = true;
                contested.add(candidate_nodes);
            }
        }
        if kept == before {
            let demands = problem.demands.iter().zip(kept).filter(|(_, kept)| *kept);
            return problem.with_demands(demands.map(|(demand, _)| demand.clone()).collect());
        }
    }
}
