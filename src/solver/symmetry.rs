//! Which nodes neither the models nor the controller can tell apart.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::cluster::time::SECOND;
use crate::cluster::{
    Comment, CoreSet, Flag, Gpu, GpuSet, HiddenIds, Holding, Id, Megabytes, NodeId, Restricted,
    Schedule, Time, Wiring,
};
use crate::request::{Problem, SpanId};

#[derive(PartialEq, Eq, Hash)]
struct NodeKey<'a> {
    layout: [usize; 4],
    cores: (&'a CoreSet, &'a Restricted),
    gpus: (&'a [Gpu], Wiring),
    memory: Megabytes,
    state: [bool; 4],
    partitions: Vec<bool>,
    allowed: Vec<(bool, &'a [SpanId])>,
    rank: usize,
    jobs: BTreeMap<JobKey<'a>, (Holding, GpuSet, Megabytes)>,
    reservations: Vec<ReservationKey<'a>>,
}

/// The end, as far as it matters, with the partition and the reservation.
type JobKey<'a> = (Time, &'a str, Option<&'a str>);
type ReservationKey<'a> = (&'a HiddenIds, Schedule, Vec<Flag>, Option<Comment>, [bool; 3]);

/// The cluster's nodes, each grouped with those that are like it.
pub(crate) struct EquivalentNodes {
    pub groups: Vec<Vec<NodeId>>,
    group_of: Vec<usize>,
}

impl EquivalentNodes {
    pub fn of(problem: &Problem<'_>) -> Self {
        // A job's end matters only in how it compares with these.
        let starts =
            problem.demands.iter().flat_map(|demand| [demand.schedule.start, demand.whole_from]);
        let starts =
            starts.chain([problem.cluster.now()]).flat_map(|start| [start, start + SECOND]);
        let starts = starts.sorted().dedup().collect_vec();
        let recurs = problem.demands.iter().any(|demand| demand.schedule.recurrence.is_some());
        let mut groups = IndexMap::<_, Vec<NodeId>>::new();
        let mut group_of = Vec::new();
        for node in problem.cluster.nodes.ids() {
            let group = groups.entry(NodeKey::of(problem, node, (!recurs).then_some(&starts)));
            group_of.push(group.index());
            group.or_default().push(node);
        }
        Self { groups: groups.into_values().collect(), group_of }
    }

    pub fn to(&self, node: NodeId) -> &[NodeId] {
        &self.groups[self.group_of[node.index()]]
    }
}

impl<'a> NodeKey<'a> {
    fn of(problem: &'a Problem<'a>, id: NodeId, starts: Option<&[Time]>) -> Self {
        let cluster = problem.cluster;
        let node = &problem.cluster.nodes[id];
        // Older releases wait for jobs in the order of their ends, and budgets bring instants of
        // their own.
        let has_budgets = cluster.reservations_on(id).any(|held| held.budget().is_some());
        let starts = starts.filter(|_| cluster.release.checks_start() && !has_budgets);
        let mut jobs = BTreeMap::<_, (Holding, GpuSet, Megabytes)>::new();
        for (job, share) in cluster.jobs_on(id) {
            let last_outlasted =
                starts.and_then(|starts| starts.iter().rfind(|&&start| start <= job.end));
            let key = (
                *last_outlasted.unwrap_or(&job.end),
                job.partition.as_str(),
                job.reservation.as_deref(),
            );
            let (held, shared, memory) = jobs.entry(key).or_default();
            held.cores.add(&share.cores);
            held.gpus.add(&share.gpus);
            shared.add(&share.shared_gpus);
            *memory = *memory + share.memory;
        }
        let reservations = cluster.hidden_ids_on(id).map(|(held, hidden_ids)| {
            let flags = held.flags.iter().copied().collect();
            (
                hidden_ids,
                held.schedule,
                flags,
                held.comment,
                [held.is_whole(), problem.counts(held), held.shards > 0],
            )
        });
        Self {
            layout: [node.sockets, node.cores_per_socket, node.threads_per_core, node.cpus],
            cores: (&node.specialised_cores, &node.restricted),
            gpus: (&node.gpus, node.wiring),
            memory: node.usable_memory(),
            state: [
                node.available,
                node.unlisted_use,
                node.outside_topology,
                node.is_powered_off(),
            ],
            partitions: cluster
                .partitions
                .iter()
                .map(|partition| partition.nodes.contains(id))
                .collect(),
            allowed: problem
                .demands
                .iter()
                .map(|demand| (problem.admits(demand, id), demand.spans_at(id)))
                .collect(),
            rank: cluster.nodes.hardware_index().rank(id),
            jobs,
            reservations: reservations.collect(),
        }
    }
}
