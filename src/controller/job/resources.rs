//! A job's licences and generic resources other than GPUs (rules `licenses`, `counted-gres`).

use super::bars::{Bar, Response};
use super::{FitLimit, Submission};
use crate::cluster::{Gres, NodeId, Reservation, Rule, Warning};
use crate::controller::counted::{
    INVALID_LICENSES, held_by, left_of, license_doubt, license_shortage, most_of,
};

const INVALID_GRES: &str = "Invalid generic resource (gres) specification";

impl Submission<'_> {
    /// Returns what forbids the job's resources, whatever the nodes have.
    pub(super) fn resource_bars(&self) -> Vec<Bar> {
        let Submission { cluster, job, .. } = *self;
        let invalid = |message: String| {
            Bar::lasting(Rule::CountedGres.says(message), Response::Error(INVALID_GRES))
        };
        let mut bars = Vec::new();
        let is_unknown = |gres: &&Gres| {
            cluster
                .settings
                .gres_types
                .as_ref()
                .is_some_and(|types| !types.contains(&gres.name.to_lowercase()))
        };
        if let Some(gres) = job.gres.iter().find(is_unknown) {
            bars.push(invalid(format!("`{}` is not in GresTypes.", gres.name)));
        } else if let Some(gres) =
            job.gres.iter().find(|gres| gres.shares_gpus() && job.gpus.is_some())
        {
            bars.push(invalid(format!("a job cannot have both whole GPUs and {}.", gres.name)));
        }
        if let Some(cause) = license_shortage(cluster, &job.licenses, [].into_iter()) {
            bars.push(Bar::lasting(cause, Response::Error(INVALID_LICENSES)));
        } else if let Some(cause) = self.reserved_licenses(&[FitLimit::StandingReservations]) {
            bars.push(Bar { cause, response: Response::Reason("Licenses".into()), passes: true });
        }
        bars
    }

    /// Says which licences are too few beside the reservations that count under these limits.
    pub fn reserved_licenses(&self, limits: &[FitLimit]) -> Option<Warning> {
        let is_in_the_way = |other: &&Reservation| {
            !self.job.names(&other.name)
                && self.meets(other).is_some_and(|limit| limits.contains(&limit))
        };
        let others = self.cluster.reservations.iter().filter(is_in_the_way);
        license_shortage(self.cluster, &self.job.licenses, others)
    }

    /// Whether the node has too little of one of the job's generic resources under these limits.
    pub(super) fn lacks_gres(&self, id: NodeId, limits: &[FitLimit]) -> bool {
        let node = &self.cluster.nodes[id];
        let lacks = |wanted: &Gres| {
            let others = limits.iter().flat_map(|&limit| self.reservations_in_the_way(id, limit));
            let reserved = others.map(|(other, _)| held_by(other, wanted)).sum();
            let own = self.reservation().filter(|_| limits.contains(&FitLimit::ReservationShare));
            let own = own.map(|own| held_by(own, wanted)).filter(|&held| held > 0);
            let most = most_of(self.cluster, node, wanted).min(left_of(node, wanted, reserved));
            wanted.count > most.min(own.unwrap_or(u64::MAX))
        };
        limits.contains(&FitLimit::Gres) && self.job.gres.iter().any(lacks)
    }

    /// The most of a resource that the job gets on the idle node.
    pub(super) fn most_gres(&self, node: NodeId, wanted: &Gres) -> u64 {
        most_of(self.cluster, &self.cluster.nodes[node], wanted)
    }

    /// Says what the state or the model leaves open about the job's resources.
    pub fn resource_doubt(&self) -> Option<Warning> {
        let Submission { cluster, job, .. } = *self;
        let is_unlisted = |wanted: &&Gres| {
            cluster.settings.gres_types.is_none()
                && !cluster
                    .nodes
                    .iter()
                    .flat_map(|node| &node.gres)
                    .any(|own| own.total.name == wanted.name)
        };
        let unlisted = job
            .gres
            .iter()
            .find(is_unlisted)
            .map(|gres| format!("the state does not show which nodes have {}.", gres.name));
        let in_part = self.reservation().is_some_and(|own| !own.is_whole());
        let shared = job.gres.iter().find(|gres| gres.shares_gpus() && in_part).map(|gres| {
            format!(
                "which {} a job gets in a reservation of part of a node is not modelled.",
                gres.name
            )
        });
        let doubt = unlisted.or(shared).map(|message| Rule::NotModelled.says(message));
        doubt.or_else(|| license_doubt(cluster, job.licenses.keys()))
    }
}
