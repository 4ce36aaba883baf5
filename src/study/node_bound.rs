//! The most copies of one request that the model allows on each node, by packing alone.

use itertools::Itertools;

use super::copies::{Original, batch_of};
use super::limits::MAX_COPIES_ON_A_NODE;
use crate::cluster::NodeId;
use crate::plan::Planner;
use crate::search::last_that;
use crate::solver::{Catalogue, CoreSockets, Fitter, SolveMode, Tenant};

/// An upper bound for each of the nodes. It is exact on a regular node with one type of GPU.
pub(super) fn most_on_each(
    planner: &Planner<'_>,
    original: &Original,
    nodes: &[NodeId],
    core_sockets: CoreSockets,
) -> Vec<usize> {
    let cluster = planner.cluster;
    let shape = &original.request.shape;
    if shape.gpus.is_some() && !shape.whole_node && !cluster.release.reserves_gpus() {
        return vec![0; nodes.len()];
    }
    let enough = original.most_on_any(cluster).clamp(1, MAX_COPIES_ON_A_NODE);
    let batch = batch_of((0..enough).map(|copy| original.copy(copy, 1)));
    let problem = planner.problem(&batch);
    let catalogue = Catalogue::new(&problem, SolveMode::Fit, core_sockets);
    let mut fitter = Fitter::new(&catalogue);
    let most_on = |&id: &NodeId| {
        let node = &cluster.nodes[id];
        let idle = if original.allowed.contains(id) { original.most_on(node) } else { 0 };
        let types = original
            .types_on(node)
            .into_iter()
            .cloned()
            .map(Some)
            .chain(shape.gpus.is_none().then_some(None));
        let of_type = |gpu_type: Option<_>| {
            let tenants = (0..idle.min(enough)).map(|demand| Tenant::new(demand, gpu_type.clone()));
            let tenants = tenants.collect_vec();
            last_that(0, tenants.len(), |count| fitter.fits(id, &tenants[..count]).is_some())
        };
        let packed: usize = types.map(of_type).sum();
        if packed >= MAX_COPIES_ON_A_NODE { idle } else { packed.min(idle) }
    };
    nodes.iter().map(most_on).collect()
}
