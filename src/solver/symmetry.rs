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

/// All that is known about a node and can matter. Nodes with equal keys are equivalent.
#[derive(PartialEq, Eq, Hash)]
struct NodeKey<'a> {
    layout: [usize; 4],
    cores: (&'a CoreSet, &'a Restricted),
    gpus: (&'a [Gpu], Wiring),
    memory: Megabytes,
    state: [bool; 4],
    partitions: Vec<bool>,
    /// For each demand, whether the node admits it, and in which of its spans the node lies.
    allowed: Vec<(bool, &'a [SpanId])>,
    rank: usize,
    jobs: BTreeMap<JobKey<'a>, HeldByJobs>,
    reservations: Vec<ReservationKey<'a>>,
}

/// Jobs with equal keys might as well be one job.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct JobKey<'a> {
    /// Rounded down to the last start that the job outlasts, where nothing else about it matters.
    end: Time,
    partition: &'a str,
    reservation: Option<&'a str>,
}

#[derive(Default, PartialEq, Eq, Hash)]
struct HeldByJobs {
    holding: Holding,
    shared_gpus: GpuSet,
    memory: Megabytes,
}

#[derive(PartialEq, Eq, Hash)]
struct ReservationKey<'a> {
    hidden_ids: &'a HiddenIds,
    schedule: Schedule,
    flags: Vec<Flag>,
    comment: Option<Comment>,
    is_whole: bool,
    is_in_force: bool,
    has_shards: bool,
    /// Its name, if a demand may overlap it.
    shared_as: Option<&'a str>,
}

/// The cluster's nodes, each grouped with those that are like it.
pub(crate) struct EquivalentNodes {
    pub groups: Vec<Vec<NodeId>>,
    group_of: Vec<usize>,
}

impl EquivalentNodes {
    pub fn of(problem: &Problem<'_>) -> Self {
        // A job's end matters only in how it compares with these.
        let starts = problem.demands.iter().flat_map(|demand| {
            demand.schedules().map(|schedule| schedule.start).chain([demand.whole_from])
        });
        let starts =
            starts.chain([problem.cluster.now()]).flat_map(|start| [start, start + SECOND]);
        let starts = starts.sorted().dedup().collect_vec();
        let mut schedules = problem.demands.iter().flat_map(|demand| demand.schedules());
        let recurs = schedules.any(|schedule| schedule.recurrence.is_some());
        let mut groups = IndexMap::<_, Vec<NodeId>>::new();
        let mut group_of = Vec::new();
        for node in problem.cluster.nodes.ids() {
            let group = groups.entry(NodeKey::of(problem, node, (!recurs).then_some(&starts)));
            group_of.push(group.index());
            group.or_default().push(node);
        }
        Self { groups: groups.into_values().collect(), group_of }
    }

    /// The nodes that are equivalent to this one, itself included, in order.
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
        let mut jobs = BTreeMap::<_, HeldByJobs>::new();
        for (job, share) in cluster.jobs_on(id) {
            let last_outlasted =
                starts.and_then(|starts| starts.iter().rfind(|&&start| start <= job.end));
            let key = JobKey {
                end: *last_outlasted.unwrap_or(&job.end),
                partition: &job.partition,
                reservation: job.reservation.as_deref(),
            };
            let held = jobs.entry(key).or_default();
            held.holding.cores.add(&share.cores);
            held.holding.gpus.add(&share.gpus);
            held.shared_gpus.add(&share.shared_gpus);
            held.memory = held.memory + share.memory;
        }
        let reservations = cluster.hidden_ids_on(id).map(|(held, hidden_ids)| ReservationKey {
            hidden_ids,
            schedule: held.schedule,
            flags: held.flags.iter().copied().collect(),
            comment: held.comment,
            is_whole: held.is_whole(),
            is_in_force: problem.counts(held),
            has_shards: held.shards > 0,
            shared_as: problem.demands.iter().any(|one| one.may_share(held)).then_some(&held.name),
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
