//! Whether a job's shape fits a partition's nodes when no other job runs.

use std::cmp::Reverse;

use itertools::Itertools;
use strum::VariantArray;

use super::Submission;
use crate::cluster::{CoreSet, Flag, GpuSet, Holding, Id, IdSet, Node, NodeId, Reservation};
use crate::command::Per;

/// What can keep a job off nodes that have the CPUs and GPUs for it. The order matters, since
/// [`Self::AT_SUBMISSION`] and [`Self::LASTING`] are prefixes of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub(crate) enum FitLimit {
    /// `--constraint`.
    Features,
    /// `--nodelist` and `--exclude`.
    NodeList,
    Memory,
    /// `--exclusive`, which charges memory per CPU for all of a node's CPUs, and cannot stand other
    /// reservations.
    Exclusive,
    /// `--cpus-per-gpu` or `DefCpuPerGPU`.
    CpusPerGpu,
    /// `--gres-flags=enforce-binding`.
    Binding,
    /// Its tasks end in the middle of a core (rule `split-core`).
    SplitCore,
    TasksPerSocket,
    SpecialisedCores,
    RestrictedCores,
    /// `MaxCPUsPerNode` and `MaxCPUsPerSocket`.
    PartitionCpus,
    /// Generic resources other than GPUs.
    Gres,
    /// It is kept to the nodes of its reservation.
    ReservationNodes,
    /// A node under no switch does not get it.
    Topology,
    /// The topology keeps its nodes under one switch, or in few blocks.
    Span,
    // Slurm looks at the rest only when it schedules, so it queues a job that they rule out.
    /// It is kept to the cores and GPUs of its reservation.
    ReservationShare,
    /// Its shards or its part under MPS come from a single GPU.
    SharedGpu,
    /// Other people's reservations that no waiting gets past.
    StandingReservations,
    /// Those that the job would meet if it started at once.
    NextReservations,
    NodeState,
}

impl FitLimit {
    /// The limits for which Slurm rejects a job when it is submitted.
    pub const AT_SUBMISSION: &[Self] = Self::VARIANTS.split_at(Self::ReservationShare as usize).0;
    /// The limits that no waiting gets past.
    pub const LASTING: &[Self] = Self::VARIANTS.split_at(Self::NextReservations as usize).0;
}

/// The most that one node takes of a job.
#[derive(Clone, Copy)]
pub(crate) struct NodeCapacity {
    pub tasks: usize,
    pub gpus: usize,
}

impl Submission<'_> {
    /// Whether the job fits the idle partition when only these limits count.
    pub fn fits(&self, limits: &[FitLimit]) -> bool {
        let is_segmented = self.job.rest.iter().any(|word| word.starts_with("--segment"));
        // A named node outweighs all others together, so that the spans that have it come first.
        let capacity = |node: NodeId| {
            let is_required =
                limits.contains(&FitLimit::NodeList) && self.job.required_nodes.contains(&node);
            let capacity = self
                .partition
                .nodes
                .contains(node)
                .then(|| self.capacity_of(node, limits))
                .flatten();
            capacity.map(|_| if is_required { self.cluster.nodes.len() } else { 1 })
        };
        let spans = (limits.contains(&FitLimit::Span) && !is_segmented)
            .then(|| self.cluster.network(self.partition).spans(self.node_range().0, &capacity));
        match spans.flatten() {
            Some(spans) => spans
                .sets
                .iter()
                .any(|span| self.fits_among(&span.within(&self.partition.nodes), limits)),
            None => self.fits_among(&self.partition.nodes, limits),
        }
    }

    /// Takes the best nodes by tasks, and failing that by GPUs, since a job can need either total.
    pub(super) fn fits_among(&self, nodes: &IdSet<NodeId>, limits: &[FitLimit]) -> bool {
        let job = self.job;
        let (least, most) = self.node_range();
        let listed = limits.contains(&FitLimit::NodeList);
        let is_required = |node: &NodeId| listed && job.required_nodes.contains(node);
        let nodes = nodes.iter().filter(|node| !listed || !job.excluded_nodes.contains(node));
        let capacities = nodes
            .filter_map(|node| Some((is_required(&node), self.capacity_of(node, limits)?)))
            .collect_vec();
        let required = if listed { job.required_nodes.len() } else { 0 };
        let total_gpus =
            job.gpus.as_ref().filter(|(per, _)| *per == Per::Job).map_or(0, |(_, gpus)| gpus.count);
        let suffices = |rank: fn(&NodeCapacity) -> (usize, usize)| {
            let best = capacities
                .iter()
                .sorted_by_key(|(required, capacity)| Reverse((*required, rank(capacity))))
                .take(most);
            let (tasks, gpus) = best.fold((0, 0), |(tasks, gpus), (_, capacity)| {
                (tasks + capacity.tasks, gpus + capacity.gpus)
            });
            tasks >= self.tasks() && gpus >= total_gpus
        };
        capacities.len() >= least
            && capacities.iter().filter(|(required, _)| *required).count() == required
            && (suffices(|capacity| (capacity.tasks, capacity.gpus))
                || suffices(|capacity| (capacity.gpus, capacity.tasks)))
    }

    /// Returns `None` if the node cannot take even the least share of the job.
    pub fn capacity_of(&self, id: NodeId, limits: &[FitLimit]) -> Option<NodeCapacity> {
        let node = &self.cluster.nodes[id];
        let considers = |limit: FitLimit| limits.contains(&limit);
        if (considers(FitLimit::Topology) && self.is_off_topology(id))
            || self.lacks_gres(id, limits)
            || (considers(FitLimit::NodeState) && !node.available)
        {
            return None;
        }
        self.capacity_in(node, self.open_to_job(id, limits)?, limits)
    }

    pub(super) fn is_off_topology(&self, node: NodeId) -> bool {
        let is_named = self.job.required_nodes.contains(&node);
        self.cluster.nodes[node].outside_topology
            && (is_named
                || !self.cluster.release.uses_nodes_outside_topology()
                || self.node_range().0 > 1)
    }

    /// Whether a job of the reservation is kept to its GPUs (rule `owner-confinement`).
    fn confines_gpus(&self, node: &Node, holding: &Holding) -> bool {
        !holding.gpus.is_empty()
            && (!self.cluster.release.confuses_gres_lines() || node.has_one_line_per_gpu())
    }

    /// Returns what reservations leave the job of this node: its own confines it, and others' keep
    /// it out.
    fn open_to_job(&self, id: NodeId, limits: &[FitLimit]) -> Option<Holding> {
        let node = &self.cluster.nodes[id];
        let exclusive = self.is_exclusive() && limits.contains(&FitLimit::Exclusive);
        let mut open = Holding { cores: node.all_cores(), gpus: node.all_gpus() };
        let is_loose =
            |own: &Reservation| own.has(Flag::Flex) || (own.has(Flag::AnyNodes) && own.is_whole());
        if let Some(own) = self.reservation().filter(|own| !is_loose(own)) {
            match self.cluster.estimate_on(id).find(|(reservation, _)| reservation.name == own.name)
            {
                None if limits.contains(&FitLimit::ReservationNodes) => return None,
                Some((_, share))
                    if limits.contains(&FitLimit::ReservationShare) && !own.is_whole() =>
                {
                    open.cores = if exclusive && share.cores.len() < node.usable_cores().len() {
                        CoreSet::default()
                    } else {
                        share.cores.clone()
                    };
                    if self.confines_gpus(node, share) {
                        open.gpus = share.gpus.clone();
                    }
                }
                _ => {}
            }
        }
        for limit in [FitLimit::StandingReservations, FitLimit::NextReservations]
            .into_iter()
            .filter(|limit| limits.contains(limit))
        {
            for (reservation, share) in self.reservations_in_the_way(id, limit) {
                if reservation.is_whole() || exclusive {
                    return None;
                }
                open.cores.remove(&share.cores);
                open.gpus.remove(&share.gpus);
            }
        }
        Some(open)
    }

    /// Returns the most that the `open` part of the node takes. The node need not be in the cluster
    /// yet.
    pub fn capacity_in(
        &self,
        node: &Node,
        mut open: Holding,
        limits: &[FitLimit],
    ) -> Option<NodeCapacity> {
        let job = self.job;
        let considers = |limit: FitLimit| limits.contains(&limit);
        if considers(FitLimit::Features)
            && job
                .constraint
                .as_ref()
                .is_some_and(|constraint| !constraint.is_met_by(&node.features))
        {
            return None;
        }
        if considers(FitLimit::SpecialisedCores) {
            open.cores.remove(&node.specialised_cores);
        }
        let kind = job.gpus.as_ref().map(|(_, gpus)| &gpus.kind);
        open.gpus = open
            .gpus
            .filter(|gpu| kind.is_some_and(|kind| !kind.is_named() || node.gpu(gpu).kind == *kind));
        let least_tasks = self.tasks_per_node();
        let (least_nodes, most_nodes) = self.node_range();
        let (least_gpus, most_gpus) = match &job.gpus {
            None => (0, 0),
            Some((Per::Job, gpus)) => (
                if most_nodes == 1 { gpus.count } else { 1 },
                (gpus.count + 1).saturating_sub(least_nodes),
            ),
            Some((Per::Task, gpus)) => (gpus.count * least_tasks, gpus.count * self.tasks()),
            Some((_, gpus)) => (gpus.count, gpus.count),
        };
        let with_gpus = |gpus: usize| {
            let tasks = self.tasks_beside(node, &open, gpus, limits)?;
            let by_gpus = job
                .gpus
                .as_ref()
                .filter(|(per, _)| *per == Per::Task)
                .map_or(usize::MAX, |(_, each)| gpus / each.count);
            Some(NodeCapacity {
                tasks: tasks.min(by_gpus).min(job.tasks_per_node.unwrap_or(usize::MAX)),
                gpus,
            })
            .filter(|capacity| capacity.tasks >= least_tasks)
        };
        (least_gpus..=most_gpus.min(open.gpus.len())).rev().find_map(with_gpus)
    }

    /// The cores that go with this many of the open GPUs.
    fn cores_beside(
        &self,
        node: &Node,
        open: &Holding,
        gpus: usize,
        limits: &[FitLimit],
    ) -> Option<CoreSet> {
        let mut cores = open.cores.clone();
        let is_pinned = |gpus: &GpuSet| gpus.iter().all(|gpu| !node.gpu(gpu).affinity.is_empty());
        if self.enforces_binding() && limits.contains(&FitLimit::Binding) && is_pinned(&open.gpus) {
            let split = node.split(&cores);
            let mut found = 0;
            for socket in node.socket_ids().sorted_by_key(|socket| Reverse(split[socket.index()])) {
                let here = if split[socket.index()] > 0 {
                    node.gpus_on(socket).within(&open.gpus).len()
                } else {
                    0
                };
                if found >= gpus || here == 0 {
                    cores.remove(&node.cores_on(socket));
                }
                found += here;
            }
            if found < gpus {
                return None;
            }
        }
        if limits.contains(&FitLimit::RestrictedCores) && (gpus > 0 || !self.is_exclusive()) {
            let restricted = cores.within(&node.restricted.cores);
            cores.remove(
                &restricted.lowest(restricted.len().saturating_sub(gpus * node.restricted.per_gpu)),
            );
        }
        Some(cores)
    }

    /// The threads of each core that it uses.
    pub fn threads(&self, node: &Node) -> usize {
        let one_task = self.cluster.settings.one_task_per_core && self.cpus_per_gpu().is_none();
        let by_tasks = self
            .job
            .tasks_per_core
            .or(one_task.then_some(1))
            .map(|tasks| tasks * self.cpus_per_task());
        [self.job.threads_per_core, by_tasks]
            .into_iter()
            .flatten()
            .fold(node.cpus_per_core(), Ord::min)
    }

    /// Returns how many tasks fit beside this many of the open GPUs.
    fn tasks_beside(
        &self,
        node: &Node,
        open: &Holding,
        gpus: usize,
        limits: &[FitLimit],
    ) -> Option<usize> {
        let job = self.job;
        let considers = |limit: FitLimit| limits.contains(&limit);
        let threads = self.threads(node);
        let per_task = self.cpus_per_task();
        let caps = &self.partition.limits;
        let per_socket = [
            job.tasks_per_socket
                .filter(|_| considers(FitLimit::TasksPerSocket))
                .map(|tasks| (tasks * per_task).next_multiple_of(threads)),
            caps.cpus_per_socket
                .filter(|_| considers(FitLimit::PartitionCpus))
                .filter(|_| self.cluster.release.trims_sockets_to_cap())
                .map(|cap| cap / node.cpus_per_core() * threads),
        ];
        let split = node.split(&self.cores_beside(node, open, gpus, limits)?);
        let mut cpus: usize = split
            .iter()
            .map(|cores| per_socket.into_iter().flatten().fold(cores * threads, Ord::min))
            .sum();
        if let Some(cap) =
            caps.cpus_per_node.filter(|&cap| considers(FitLimit::PartitionCpus) && cap < node.cpus)
        {
            cpus = if self.counts_every_cpu() { 0 } else { cpus.min(cap) };
        }
        if considers(FitLimit::Memory) {
            cpus = self.cpus_with_memory(node, cpus, gpus, limits);
        }
        let for_gpus =
            self.cpus_per_gpu().filter(|_| considers(FitLimit::CpusPerGpu)).unwrap_or(0) * gpus;
        let sockets = split.iter().filter(|&&cores| cores > 0).count();
        let is_bound = self.enforces_binding() && considers(FitLimit::Binding);
        let for_sockets = if is_bound {
            sockets * node.cpus_per_core().min(job.threads_per_core.unwrap_or(usize::MAX))
        } else {
            0
        };
        if cpus < for_gpus.max(for_sockets).max(job.cpus_per_node.unwrap_or(1))
            || job.threads_per_core > Some(node.threads_per_core)
            || (considers(FitLimit::SplitCore) && self.splits_a_core(node, open, gpus))
        {
            return None;
        }
        let alone_on_cores = job.tasks_per_core == Some(1)
            || (self.cluster.settings.one_task_per_core && job.tasks_per_core.is_none());
        let tasks =
            cpus / if alone_on_cores { per_task.next_multiple_of(threads) } else { per_task };
        let Some(each) = job.tasks_per_socket.filter(|_| considers(FitLimit::TasksPerSocket))
        else {
            return Some(tasks);
        };
        // With GPUs, a node takes tasks only in whole sockets' worth.
        let step = if gpus > 0 && job.tasks_per_node.is_none() { each } else { 1 };
        let asked =
            if self.cluster.release.caps_tasks_at_request() { self.tasks() } else { usize::MAX };
        Some(tasks.min(each * sockets).min(asked) / step * step)
    }

    /// Whether the node is given up under rule `split-core`.
    fn splits_a_core(&self, node: &Node, open: &Holding, gpus: usize) -> bool {
        let job = self.job;
        let threads = self.threads(node);
        let per_task = self.cpus_per_task();
        let is_per_cpu =
            self.cluster.settings.tracks_memory && matches!(self.memory(), Some((Per::Cpu, _)));
        if !is_per_cpu || !self.enforces_binding() {
            return false;
        }
        // Every limit counts here, since leaving one out changes the number of tasks, and with it
        // whether they end in the middle of a core.
        let tasks =
            self.cpus_with_memory(node, open.cores.len() * threads, gpus, FitLimit::LASTING)
                / per_task;
        let bound = self
            .cores_beside(node, open, gpus, FitLimit::LASTING)
            .map_or(0, |cores| cores.len() * threads);
        let release = self.cluster.release;
        let (least_nodes, most_nodes) = self.node_range();
        let caps_tasks = |&asked: &usize| {
            release.caps_tasks_at_request()
                || asked == least_nodes
                || (most_nodes == 1 && release.caps_tasks_of_one_node_jobs())
        };
        let asked = job
            .tasks_per_node
            .or(job.tasks.filter(caps_tasks).map(|asked| (asked + 1).saturating_sub(least_nodes)));
        !(tasks * per_task).is_multiple_of(threads)
            && tasks * per_task <= bound
            && asked.is_none_or(|asked| asked >= tasks)
    }
}
