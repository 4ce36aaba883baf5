//! Requests with their times settled, in the form that the solver and the replay share.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::objective::NodeBefore;
use super::{Hindrance, Objective, Request, Shape, SpanId, Spans, Usability};
use crate::cluster::{
    Cluster, Flag, Holding, IdSet, Job, Megabytes, Node, NodeId, Reservation, Schedule, Time,
};
use crate::search;

/// A position in [`Problem::demands`].
pub(crate) type DemandId = usize;

/// A request that is not on the cluster yet, with its start fixed and its nodes worked out.
/// Searches change demands and leave the requests as they were written.
#[derive(Clone, Debug)]
pub(crate) struct Demand<'a> {
    pub request: &'a Request,
    /// The request's own, unless a search for a conflict has dropped part of it.
    pub shape: Shape,
    pub allowed: IdSet<NodeId>,
    pub node_count: usize,
    pub schedule: Schedule,
    /// Jobs that end by this time are no obstacle. It is later than the start only when that is
    /// pulled forward.
    pub whole_from: Time,
    /// Whether `apart_from` applies.
    pub keeps_apart: bool,
    /// The nodes of the existing reservations that it is to stay apart from.
    pub apart_nodes: IdSet<NodeId>,
    /// The priority of an optional request, and `None` for one that must be placed.
    pub optional: Option<i32>,
    pub usability: Arc<Usability>,
    /// Commands after which its GPUs could leak do not count as a way to place it.
    pub forbids_leaks: bool,
}

impl Demand<'_> {
    pub fn name(&self) -> &str {
        &self.request.name
    }

    pub fn may_use(&self, node: NodeId) -> bool {
        self.allowed.contains(node)
            && !self.must_avoid(node)
            && !self.usability.barred.contains(node)
    }

    pub fn must_avoid(&self, node: NodeId) -> bool {
        self.keeps_apart && self.apart_nodes.contains(node)
    }

    pub fn spans(&self) -> Option<&Spans> {
        self.usability.spans.as_ref()
    }

    /// The spans that have the node, or none if any nodes will do.
    pub fn spans_at(&self, node: NodeId) -> &[SpanId] {
        self.spans().map_or(&[], |spans| spans.containing(node))
    }

    pub fn may_use_all(&self, cluster: &Cluster) -> bool {
        self.allowed.len() == cluster.nodes.len()
            && (!self.keeps_apart || self.apart_nodes.is_empty())
            && !self.usability.restricts()
    }

    pub fn avoids(&self, other: &Demand<'_>) -> bool {
        self.keeps_apart && other.keeps_apart && self.request.avoids(other.request)
    }

    /// Whether it starts while jobs still hold part of it.
    pub fn is_pulled_forward(&self) -> bool {
        self.whole_from > self.schedule.start
    }

    /// Maintenance that starts later and is over sooner pauses a reservation, and is no reason not
    /// to make it.
    pub fn outlasts(&self, reservation: &Reservation, cluster: &Cluster) -> bool {
        if !reservation.has(Flag::Maintenance) {
            return false;
        }
        reservation.schedule.first_overlap(&self.schedule, &cluster.clock).is_some_and(|window| {
            let goes_on = self.schedule.is_permanent() || self.schedule.recurrence.is_some();
            window.start > self.whole_from && (goes_on || window.end < self.schedule.end)
        })
    }
}

/// Something already on the cluster that can stand in a request's way.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Blocker {
    Jobs,
    UnavailableNodes,
    Reservation(String),
}

/// All that the solver is given: a cluster, what to place on it, and what to minimise.
#[derive(Clone, Debug)]
pub(crate) struct Problem<'a> {
    pub cluster: &'a Cluster,
    pub demands: Vec<Demand<'a>>,
    pub objectives: &'a [Objective],
    /// These are treated as absent, which is how a conflict search finds out whether they matter.
    pub ignored: BTreeSet<Blocker>,
}

impl<'a> Problem<'a> {
    /// Whether the reservation is in force for this problem, and has not been ignored.
    pub fn counts(&self, reservation: &Reservation) -> bool {
        self.ignored.is_empty()
            || !self.ignored.contains(&Blocker::Reservation(reservation.name.clone()))
    }

    pub fn counts_jobs(&self) -> bool {
        !self.ignored.contains(&Blocker::Jobs)
    }

    pub fn is_available(&self, node: NodeId) -> bool {
        let node = &self.cluster.nodes[node];
        // An empty cluster would refuse the hardware of an invalid node all the same.
        node.available || (self.ignored.contains(&Blocker::UnavailableNodes) && !node.is_invalid())
    }

    pub fn job_blocks(&self, job: &Job, demand: &Demand<'_>) -> bool {
        self.counts_jobs() && job.end > demand.whole_from
    }

    pub fn hindrance(&self, demand: &Demand<'_>, node: NodeId) -> Option<Hindrance> {
        demand.usability.hindrance(self.cluster, node, |job| self.job_blocks(job, demand))
    }

    /// Whether the demand may have the node, if its amounts are free there.
    pub fn admits(&self, demand: &Demand<'_>, node: NodeId) -> bool {
        demand.may_use(node) && self.hindrance(demand, node).is_none()
    }

    pub fn reservation_blocks(&self, reservation: &Reservation, demand: &Demand<'_>) -> bool {
        self.counts(reservation)
            && reservation.schedule.overlaps(&demand.schedule, &self.cluster.clock)
            && !demand.outlasts(reservation, self.cluster)
    }

    pub fn held_by_jobs(&self, demand: &Demand<'_>, node: NodeId) -> Holding {
        self.cluster.held_by_jobs(node, |job, _| self.job_blocks(job, demand))
    }

    /// What the demand certainly cannot have on the node.
    pub fn taken(&self, demand: &Demand<'_>, node: NodeId) -> Holding {
        let mut taken = self.held_by_jobs(demand, node);
        for (_, hidden_ids) in self
            .cluster
            .hidden_ids_on(node)
            .filter(|(held, _)| self.reservation_blocks(held, demand))
        {
            taken.add(&hidden_ids.known);
        }
        taken
    }

    /// The node's memory that no job or existing reservation counts on at this instant.
    pub fn memory_left(&self, node: NodeId, instant: Time) -> Megabytes {
        let is_in_force = |held: &Reservation| self.counts(held);
        let used = self.cluster.memory_in_use(node, instant, self.counts_jobs(), is_in_force);
        self.cluster.nodes[node].usable_memory().less(used)
    }

    pub fn overlap(&self, first: DemandId, second: DemandId) -> bool {
        self.demands[first].schedule.overlaps(&self.demands[second].schedule, &self.cluster.clock)
    }

    /// The moment at which `stranded-gpus` is counted.
    pub fn latest_start(&self) -> Time {
        self.demands.iter().map(|demand| demand.schedule.start).max().unwrap_or(self.cluster.now())
    }

    /// The cores that a reservation holds on the node are a multiple of this.
    pub fn core_multiple(&self, node: &Node) -> usize {
        if node.specialised_cores.is_empty() && self.cluster.reserves_sockets() {
            node.cores_per_socket
        } else {
            1
        }
    }

    /// Whether a reservation here would be the node's first, maintenance aside.
    pub fn is_untouched(&self, node: NodeId) -> bool {
        self.cluster.reservations_on(node).all(|reservation| reservation.has(Flag::Maintenance))
    }

    /// The node as the objectives see it before anything is placed.
    pub fn node_before(&self, node: NodeId) -> NodeBefore {
        NodeBefore { is_untouched: self.is_untouched(node) }
    }

    /// How many pairs of a request and a node there are once every request is placed.
    pub fn placement_count(&self) -> usize {
        self.demands.iter().map(|demand| demand.node_count).sum()
    }

    /// Labels each demand with the first demand of its connected component. Two demands are
    /// connected if they are together in one of the `sets`.
    pub fn component_labels(
        &self,
        sets: impl Iterator<Item = impl Iterator<Item = DemandId>>,
    ) -> Vec<DemandId> {
        search::component_labels(self.demands.len(), sets.flat_map(Itertools::tuple_windows))
    }

    pub fn names(&self, demands: &[DemandId]) -> Vec<String> {
        demands.iter().map(|&demand| self.demands[demand].name().to_owned()).collect()
    }

    /// The same problem without its optional demands.
    pub fn required(&self) -> Self {
        self.with_demands(
            self.demands.iter().filter(|demand| demand.optional.is_none()).cloned().collect(),
        )
    }

    pub fn with_demands(&self, demands: Vec<Demand<'a>>) -> Self {
        Self {
            cluster: self.cluster,
            demands,
            objectives: self.objectives,
            ignored: self.ignored.clone(),
        }
    }
}
