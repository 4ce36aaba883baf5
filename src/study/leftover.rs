//! What remains for everyone else once some placements are made.

use serde::Serialize;

use crate::cluster::{Cluster, Flag, Holding};
use crate::plan::{Placement, by_node, stranded_gpus};

/// On the available nodes, at the latest start among the new placements.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Leftover {
    /// Unreserved, with no unreserved core on their socket.
    pub stranded_gpus: usize,
    /// With no job, and no reservation then or later, maintenance aside.
    pub whole_nodes: usize,
    /// In no job and no reservation. Stranded ones are among them.
    pub free_gpus: usize,
    pub free_cores: usize,
}

impl Leftover {
    pub(super) fn after(cluster: &Cluster, placements: &[Placement]) -> Self {
        let starts = placements.iter().filter(|new| !new.existing).map(|new| new.schedule.start);
        let instant = starts.max().unwrap_or(cluster.now());
        let by_node = by_node(placements);
        let clock = &cluster.clock;
        let mut left = Self::default();
        for id in cluster.nodes.ids().filter(|&id| cluster.nodes[id].available) {
            let new = by_node.get(&id).into_iter().flatten().copied().filter(|new| !new.existing);
            let old = cluster.estimate_on(id).filter(|(held, _)| !held.has(Flag::Maintenance));
            let holds = old
                .map(|(held, holding)| (held.schedule, holding))
                .chain(new.clone().map(|new| (new.schedule, &new.holding)))
                .filter(|(schedule, _)| schedule.end > instant || schedule.recurrence.is_some());
            let mut taken = cluster.held_by_jobs(id, |job, _| job.end > instant);
            let node = &cluster.nodes[id];
            let is_whole =
                taken == Holding::default() && holds.clone().next().is_none() && !node.unlisted_use;
            holds
                .filter(|(schedule, _)| schedule.covers(instant, clock))
                .for_each(|(_, holding)| taken.add(holding));
            left.stranded_gpus += stranded_gpus(cluster, id, instant, new);
            left.whole_nodes += usize::from(is_whole);
            left.free_gpus += node.all_gpus().without(&taken.gpus).len();
            left.free_cores += node.usable_cores().without(&taken.cores).len();
        }
        left
    }
}
