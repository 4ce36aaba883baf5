//! A job's licences and generic resources other than GPUs (rules `licenses`, `counted-gres`).

use super::bars::{Bar, Response};
use super::{FitLimit, Submission};
use crate::cluster::{Gres, NodeId, Reservation, Rule, Warning};
use crate::controller::counted::{
    INVALID_LICENSES, held_by, left_of, license_doubt, license_shortage, most_of,
};

impl<'c> Submission<'c> {
    /// Returns why the job never gets its licences, if it does not.
    pub(super) fn license_bar(&self) -> Option<Bar> {
        if let Some(cause) = license_shortage(self.cluster, &self.job.licenses, [].into_iter()) {
            return Some(Bar::lasting(cause, Response::Error(INVALID_LICENSES)));
        }
        let cause = self.reserved_licenses(&[FitLimit::StandingReservations])?;
        Some(Bar { cause, response: Response::Reason("Licenses".into()), passes: true })
    }

    /// Says which licences are too few beside the reservations that count under these limits.
    pub fn reserved_licenses(&self, limits: &[FitLimit]) -> Option<Warning> {
        license_shortage(self.cluster, &self.job.licenses, self.license_holders(limits).into_iter())
    }

    /// The others' reservations that count under these limits, and hold a licence of the job's.
    pub fn license_holders(&self, limits: &[FitLimit]) -> Vec<&'c Reservation> {
        let is_in_the_way = |other: &&Reservation| {
            self.job.licenses.keys().any(|name| other.licenses().contains_key(name))
                && !self.job.names(&other.name)
                && self.meets(other).is_some_and(|limit| limits.contains(&limit))
        };
        self.cluster.reservations.iter().filter(is_in_the_way).collect()
    }

    /// Whether the node has too little of one of the job's generic resources under these limits.
    pub(super) fn lacks_gres(&self, id: NodeId, limits: &[FitLimit]) -> bool {
        let node = &self.cluster.nodes[id];
        let lacks = |wanted: &Gres| {
            let others = limits.iter().flat_map(|&limit| self.reservations_in_the_way(id, limit));
            let reserved = others.map(|(other, _)| held_by(other, wanted)).sum();
            let own = self.reservation().filter(|_| limits.contains(&FitLimit::ReservationShare));
            let own = own.map(|own| held_by(own, wanted)).filter(|&held| held > 0);
            let at_once = limits.contains(&FitLimit::SharedGpu).then(|| self.most_gres(id, wanted));
            wanted.count
                > own.into_iter().chain(at_once).fold(left_of(node, wanted, reserved), Ord::min)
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
