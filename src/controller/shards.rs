//! The shards that a reservation gets beside its GPUs. The controller picks them on their own, so
//! they can land on other devices (rule `shared-gpus`). MPS behaves like shards.

use super::{Controller, Refusal, ReservationSpec};
use crate::cluster::{GpuSet, Holding, NodeId, Rule};

impl Controller<'_> {
    /// Returns the devices for a spec that names all shards of as many GPUs as `held` has. A pick
    /// that is not those very GPUs is of no use, so it counts as a refusal.
    pub(super) fn pick_shards(
        &self,
        spec: &ReservationSpec<'_>,
        id: NodeId,
        held: &Holding,
    ) -> Result<GpuSet, Refusal> {
        let node = &self.cluster.nodes[id];
        let looks_ahead = self.cluster.release.checks_start();
        let jobs = self
            .cluster
            .jobs_on(id)
            .filter(|(job, _)| !looks_ahead || job.end > spec.schedule.start);
        let mut open = node.gpus_where(|gpu| gpu.shards > 0);
        let mut partly_used = GpuSet::default();
        for (_, share) in jobs {
            open.remove(&share.gpus.without(&share.shared_gpus));
            partly_used.add(&share.shared_gpus);
        }
        self.blockers(spec, id).for_each(|booking| open.remove(&booking.share.shards));
        // One GPU's worth comes from a single device if any has that much.
        if held.gpus.len() == 1 {
            open.remove(&partly_used);
        }
        let sockets = node.sockets_of(&held.cores);
        let near = sockets.iter().map(|socket| node.gpus_on(socket));
        let in_turn = near.chain([node.gpus_where(|gpu| gpu.affinity.is_empty())]);
        let mut picked = GpuSet::default();
        for gpus in in_turn {
            picked.add(&gpus.within(&open).without(&picked).lowest(held.gpus.len() - picked.len()));
        }
        // While MPS is in use on one GPU of a node, no other is offered for it.
        let is_tied_to_use = node.wiring.has_mps && !partly_used.is_empty();
        if picked == held.gpus && !picked.meets(&partly_used) && !is_tied_to_use {
            return Ok(picked);
        }
        let message = format!(
            "on {}, the controller would not give it the shards of its own GPUs",
            node.name
        );
        Err(Refusal::by(Rule::SharedGpus, message))
    }
}
