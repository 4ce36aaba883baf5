//! Which nodes are worth modelling, and for which requests.

use itertools::Itertools;

use crate::cluster::{GpuSet, Holding, NodeId};
use crate::request::{Demand, DemandId, Problem};
use crate::solver::{EquivalentNodes, Tenant};

/// A request that fits a node on its own, and what it could use there.
pub(super) struct Candidate {
    pub tenant: Tenant,
    pub free: Holding,
}

/// A node, and the requests that it could take.
pub(super) type NodeCandidates = (NodeId, Vec<Candidate>);

/// Of equivalent nodes, only as many are kept as the requests could fill. It gives `None` if there
/// are more than `most` candidates in all.
pub(super) fn candidates(problem: &Problem<'_>, mut most: usize) -> Option<Vec<NodeCandidates>> {
    if problem.placement_count() > most {
        return None;
    }
    let mut kept = Vec::new();
    for group in EquivalentNodes::of(problem).groups {
        let users = problem.demands.iter().filter(|demand| demand.may_use(group[0]));
        for &node in group.iter().take(users.map(|demand| demand.node_count).sum()) {
            let here = on(problem, node);
            most = most.checked_sub(here.len())?;
            kept.extend((!here.is_empty()).then_some((node, here)));
        }
    }
    Some(kept)
}

/// Every request that fits the node alone, once for each GPU type, span and size that it could
/// take.
pub(super) fn on(problem: &Problem<'_>, node: NodeId) -> Vec<Candidate> {
    let demands = (0..problem.demands.len()).filter(|_| problem.is_available(node));
    let sized = demands.flat_map(|id| problem.demands[id].sizes().map(move |units| (id, units)));
    sized.flat_map(|(id, units)| of_demand(problem, id, units, node)).collect()
}

fn of_demand(problem: &Problem<'_>, id: DemandId, units: usize, node: NodeId) -> Vec<Candidate> {
    let demand = &problem.demands[id];
    let hardware = &problem.cluster.nodes[node];
    let shape = demand.shape.times(units);
    if !problem.admits(demand, node) || is_shut_out(problem, demand, node) {
        return Vec::new();
    }
    let taken = problem.taken(demand, node);
    let cores = hardware.usable_cores().without(&taken.cores);
    if cores.len() < shape.cores || shape.memory.unwrap_or_default() > hardware.usable_memory() {
        return Vec::new();
    }
    let choices = match &shape.gpus {
        None => vec![(None, GpuSet::default())],
        Some(wanted) => {
            let kinds = hardware.gpu_types().into_iter().filter(|kind| wanted.accepts(kind));
            let free =
                kinds.map(|kind| (Some(kind.clone()), hardware.gpus_of(kind).without(&taken.gpus)));
            free.filter(|(_, gpus)| gpus.len() >= wanted.count).collect()
        }
    };
    let spans = demand
        .spans()
        .map_or(vec![None], |spans| spans.containing(node).iter().copied().map(Some).collect());
    let candidate = |((gpu_type, gpus), span)| Candidate {
        tenant: Tenant { demand: id, gpu_type, span, units },
        free: Holding { cores: cores.clone(), gpus },
    };
    choices.into_iter().cartesian_product(spans).map(candidate).collect()
}

/// Whether the node is closed to the demand, whatever cores and GPUs are free.
fn is_shut_out(problem: &Problem<'_>, demand: &Demand<'_>, node: NodeId) -> bool {
    let cluster = problem.cluster;
    let whole = demand.shape.whole_node;
    let mut reservations = cluster.reservations_on(node).filter(|held| whole || held.is_whole());
    reservations.any(|held| problem.reservation_blocks(held, demand))
        || (whole && cluster.jobs_on(node).any(|(job, _)| problem.job_blocks(job, demand)))
        || (!whole && demand.shape.gpus.is_some() && !cluster.release.reserves_gpus())
}
