//! Requests with their times settled, in the form that the solver and the replay share.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::objective::NodeBefore;
use super::{Hindrance, Objective, Request, Shape, SpanId, Spans, Usability};
use crate::cluster::{
    Clock, Cluster, Flag, Holding, IdSet, Job, Megabytes, Node, NodeId, Reservation, Schedule, Time,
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
    /// How many times it needs its shape, which is [`Request::units`]. That is its number of nodes
    /// unless it is a total.
    pub node_count: usize,
    /// How many of those one node can take, which is 1 unless it is a total.
    pub most_on_a_node: usize,
    pub max_nodes: Option<usize>,
    /// A total has the same number of GPUs on each of its nodes.
    pub is_even: bool,
    /// For a series, its first reservation.
    pub schedule: Schedule,
    /// The others of a series, which are on the same nodes.
    pub later: Vec<Schedule>,
    /// The requests and reservations whose cores and GPUs it may have too, by `may_overlap`.
    pub shares_with: Vec<String>,
    /// Jobs that end by this time are no obstacle. It is later than the start only when that is
    /// pulled forward.
    pub whole_from: Time,
    /// Whether it has `licenses`, and they apply.
    pub needs_licenses: bool,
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

    pub fn is_total(&self) -> bool {
        self.request.total.is_some()
    }

    /// The numbers of units that it can have on one node.
    pub fn sizes(&self) -> impl DoubleEndedIterator<Item = usize> + Clone + use<> {
        let Self { node_count, max_nodes, is_even, .. } = *self;
        let divides = move |size: &usize| {
            node_count.is_multiple_of(*size)
                && max_nodes.is_none_or(|most| node_count / size <= most)
        };
        (1..=self.most_on_a_node.min(node_count)).filter(move |size| !is_even || divides(size))
    }

    pub fn fewest_nodes(&self) -> usize {
        self.node_count.div_ceil(self.most_on_a_node)
    }

    pub fn schedules(&self) -> impl Iterator<Item = &Schedule> + Clone {
        [&self.schedule].into_iter().chain(&self.later)
    }

    pub fn overlaps(&self, schedule: &Schedule, clock: &Clock) -> bool {
        self.schedules().any(|own| own.overlaps(schedule, clock))
    }

    pub fn covers(&self, instant: Time, clock: &Clock) -> bool {
        self.schedules().any(|own| own.covers(instant, clock))
    }

    /// Whether the two must not have the same core or GPU.
    pub fn competes_with(&self, other: &Demand<'_>, clock: &Clock) -> bool {
        !self.shares_with.iter().any(|name| name == other.request.entry())
            && other.schedules().any(|theirs| self.overlaps(theirs, clock))
    }

    pub fn may_share(&self, reservation: &Reservation) -> bool {
        self.shares_with.iter().any(|name| reservation.answers_to(name))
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

    /// Whether the closest of its spans is sought.
    pub fn has_levels(&self) -> bool {
        self.spans().is_some_and(|spans| !spans.levels.is_empty())
    }

    pub fn level(&self, span: Option<SpanId>) -> usize {
        self.spans()
            .zip(span)
            .and_then(|(spans, span)| spans.levels.get(span))
            .map_or(0, |&level| level)
    }

    /// The spans that have the node, or none if any nodes will do.
    pub fn spans_at(&self, node: NodeId) -> &[SpanId] {
        self.spans().map_or(&[], |spans| spans.containing(node))
    }

    pub fn may_use_all(&self, cluster: &Cluster) -> bool {
        self.allowed.len() == cluster.nodes.len()
            && (!self.keeps_apart || self.apart_nodes.is_empty())
            && !self.usability.restricts()
            && !self.shape.needs_links()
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
        let mut met = self.schedules().filter_map(|own| {
            let window = reservation.schedule.first_overlap(own, &cluster.clock)?;
            let goes_on = own.is_permanent() || own.recurrence.is_some();
            Some(window.start > self.whole_from.max(own.start) && (goes_on || window.end < own.end))
        });
        met.next() == Some(true) && met.all(|is_outlasted| is_outlasted)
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
        demand.may_use(node)
            && self.hindrance(demand, node).is_none()
            && (!demand.shape.needs_links() || self.has_linked(demand, node))
    }

    /// Whether enough of the node's free GPUs are linked for one unit of the demand.
    fn has_linked(&self, demand: &Demand<'_>, id: NodeId) -> bool {
        let node = &self.cluster.nodes[id];
        let Some(wanted) = &demand.shape.gpus else { return true };
        let free = node.gpus_where(|gpu| wanted.accepts(&gpu.kind));
        let free = free.without(&self.taken(demand, id).gpus);
        node.linked_sets(&free).iter().any(|linked| linked.len() >= wanted.count)
    }

    pub fn reservation_blocks(&self, reservation: &Reservation, demand: &Demand<'_>) -> bool {
        self.counts(reservation)
            && demand.overlaps(&reservation.schedule, &self.cluster.clock)
            && !demand.may_share(reservation)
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
        self.demands[first].competes_with(&self.demands[second], &self.cluster.clock)
    }

    /// The moment at which `stranded-gpus` is counted.
    pub fn latest_start(&self) -> Time {
        let on_nodes = self.demands.iter().filter(|demand| demand.node_count > 0);
        let starts = on_nodes.flat_map(Demand::schedules).map(|schedule| schedule.start);
        starts.max().unwrap_or(self.cluster.now())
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

    /// How many pairs of a request and a node there are at least once every request is placed.
    pub fn placement_count(&self) -> usize {
        self.demands.iter().map(Demand::fewest_nodes).sum()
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
