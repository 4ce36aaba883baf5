//! What an overlay starts from and has to reach.

use crate::cluster::{Cluster, Holding, NodeId, Reservation};
use crate::plan::existing::possible_holdings;
use crate::replace::replacement::Target;

#[derive(Clone, Copy)]
pub(super) struct Change<'a> {
    pub cluster: &'a Cluster,
    pub old: &'a Reservation,
    pub target: &'a Target,
}

impl Change<'_> {
    /// What the old reservation most likely holds of the node.
    pub fn held(&self, node: NodeId) -> Holding {
        if self.cluster.reservations_on(node).any(|held| held.name == self.old.name) {
            possible_holdings(self.cluster, self.old, node)[0].clone()
        } else {
            Holding::default()
        }
    }
}
