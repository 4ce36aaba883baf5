//! One `scontrol create reservation` line, put to the model of the controller.

use super::spellings;
use crate::cluster::{Cluster, NodeId, Warning};
use crate::command::ReservationLine;
use crate::controller::{Controller, Obstacle, Refusal, ReservationSpec, named_nodes};

pub(super) struct Case<'a> {
    pub cluster: &'a Cluster,
    pub line: &'a ReservationLine,
    pub spec: &'a ReservationSpec<'a>,
    /// The nodes that the line names, or that the controller chooses from.
    pub pool: &'a [NodeId],
    /// The controller with the likeliest ids for existing reservations.
    pub controller: &'a Controller<'a>,
}

impl Case<'_> {
    pub fn hostlist(&self, nodes: impl IntoIterator<Item = NodeId>) -> String {
        self.cluster.nodes.hostlist(nodes)
    }

    pub fn asked_gpus(&self) -> usize {
        self.spec.own_gpus().map(|gpus| gpus.count).sum()
    }

    /// Returns why `spec` is refused when only these obstacles count, if it is.
    pub fn refusal_with(
        &self,
        spec: &ReservationSpec<'_>,
        obstacles: &[Obstacle],
    ) -> Option<Warning> {
        match self.controller.considering_only(obstacles.iter().copied().collect()).admit(spec) {
            Err(Refusal::Refused(cause)) => Some(cause),
            _ => None,
        }
    }

    /// Whether some way to write the same amounts is not refused when only these obstacles count.
    pub fn accepts_any_spelling(&self, obstacles: &[Obstacle]) -> bool {
        spellings::all(self.cluster, self.line).iter().any(|(line, _)| {
            let nodes = named_nodes(self.cluster, line);
            let spec = ReservationSpec::typed(self.cluster, line, &nodes);
            self.refusal_with(&spec, obstacles).is_none()
        })
    }
}
