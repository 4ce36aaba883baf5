//! A cluster at one moment: nodes, jobs, reservations, and the settings that shape them.
//!
//! Slurm does not show every id that a reservation holds. `hidden_ids` bounds those of one
//! reservation, and `possible_holdings` lists the *possibilities* for a node: the ways in which all
//! of its reservations could hold them. `release` has what differs between Slurm's releases, and
//! `rule` the ids by which results cite Slurm's behaviour. `history` has the jobs of the past, and
//! `job_mix` what they say of the worth of a node.

mod access;
mod accounting;
mod gap;
mod gres;
mod hardware_index;
mod hidden_ids;
pub(crate) mod history;
mod holding;
pub(crate) mod hostlist;
mod id_set;
mod ids;
mod job;
mod job_mix;
mod node;
pub(crate) mod owners;
mod possible_holdings;
mod release;
mod reservation;
mod rule;
mod settings;
mod spans;
pub(crate) mod temporary;
pub(crate) mod time;
mod topology;

use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use rustc_hash::FxHashMap;

pub(crate) use access::{Access, AccessKey, AccessList, AccessLists};
pub(crate) use accounting::{
    Accounting, Association, Associations, Directory, JobLimits, Qos, TresAmounts,
};
pub(crate) use gap::{GapStatus, StateGap, Topic};
pub(crate) use gres::{Gres, NodeGres, licenses};
use hardware_index::HardwareIndex;
pub(crate) use hidden_ids::{HiddenIds, Missing};
pub(crate) use history::History;
pub(crate) use holding::Holding;
pub(crate) use id_set::{CoreSet, GpuSet, IdSet};
pub(crate) use ids::{CoreId, GpuId, Id, JobId, Megabytes, NodeId, SocketId};
pub(crate) use job::{Job, JobShare};
use job_mix::JobMix;
pub(crate) use job_mix::{Spare, Taken};
pub(crate) use node::{Gpu, GpuType, Node, Restricted, SocketSet, Unstated, Wiring};
pub(crate) use possible_holdings::PossibleHoldings;
pub(crate) use release::Release;
pub(crate) use reservation::{Comment, Extent, Flag, GpuCount, Label, Reservation, Trimmings};
pub(crate) use rule::{Rule, Warning};
pub(crate) use settings::{
    Consumable, Defaults, Limits, MemoryDefault, Partition, PartitionAccess, Settings, Sharing,
};
pub(crate) use time::{Clock, Recurrence, Schedule, Seconds, Time};
pub(crate) use topology::{Network, Topology};

#[derive(Clone, Debug)]
pub(crate) struct Cluster {
    pub name: String,
    pub release: Release,
    pub clock: Clock,
    pub settings: Settings,
    pub nodes: Nodes,
    pub partitions: Vec<Partition>,
    /// Empty where the network is flat.
    pub topologies: Vec<Topology>,
    pub accounting: Arc<Accounting>,
    pub history: Option<Arc<History>>,
    pub jobs: Vec<Job>,
    pub reservations: Vec<Reservation>,
    /// What its sources left open or disagreed on.
    pub gaps: Vec<StateGap>,
    /// The names of users, accounts and groups are stand-ins.
    pub anonymized: bool,
    /// Per node, positions in `jobs` with the position of the node's share in that job.
    job_index: Vec<Vec<(usize, usize)>>,
    /// Per node, positions in `reservations`.
    reservation_index: Vec<Vec<usize>>,
    /// Per node, worked out on first use, since most nodes are never looked at closely.
    hidden: Vec<OnceLock<PossibleHoldings>>,
    job_ends: OnceLock<Vec<Time>>,
    job_mix: OnceLock<JobMix>,
}

/// The nodes in the controller's order, which is also the order of [`NodeId`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Nodes {
    list: Vec<Node>,
    by_name: FxHashMap<String, NodeId>,
    first_core: Vec<usize>,
    hardware_index: OnceLock<HardwareIndex>,
}

impl Nodes {
    /// Adds a node, unless its name is taken.
    pub fn push(&mut self, node: Node) -> Option<NodeId> {
        if self.by_name.contains_key(&node.name) {
            return None;
        }
        let id = NodeId::new(self.list.len());
        let previous = self.first_core.last().zip(self.list.last());
        self.first_core.push(previous.map_or(0, |(first, node)| first + node.core_count()));
        self.by_name.insert(node.name.clone(), id);
        self.list.push(node);
        self.hardware_index.take();
        Some(id)
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.list.len()).map(NodeId::new)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Node> {
        self.list.iter()
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn hardware_index(&self) -> &HardwareIndex {
        self.hardware_index.get_or_init(|| HardwareIndex::of(&self.list))
    }

    /// The position of the node's core 0 among all cores of the cluster.
    pub fn first_core(&self, node: NodeId) -> usize {
        self.first_core[node.index()]
    }

    pub fn hostlist(&self, nodes: impl IntoIterator<Item = NodeId>) -> String {
        hostlist::fold(nodes.into_iter().map(|node| self[node].name.as_str()))
    }

    /// A hostlist for a sentence, cut short if it is long.
    pub fn brief(&self, nodes: impl IntoIterator<Item = NodeId>) -> String {
        const MAX_LENGTH: usize = 120;
        const MAX_NAMED: usize = 6;
        let nodes: Vec<NodeId> = nodes.into_iter().collect();
        let all = self.hostlist(nodes.iter().copied());
        if all.len() <= MAX_LENGTH || nodes.len() <= MAX_NAMED {
            return all;
        }
        format!(
            "{} and {} more",
            self.hostlist(nodes[..MAX_NAMED].iter().copied()),
            nodes.len() - MAX_NAMED
        )
    }
}

impl std::ops::Index<NodeId> for Nodes {
    type Output = Node;

    fn index(&self, node: NodeId) -> &Node {
        &self.list[node.index()]
    }
}

impl std::ops::IndexMut<NodeId> for Nodes {
    fn index_mut(&mut self, node: NodeId) -> &mut Node {
        self.hardware_index.take();
        &mut self.list[node.index()]
    }
}

impl Cluster {
    pub fn new(
        name: String,
        release: Release,
        clock: Clock,
        settings: Settings,
        nodes: Nodes,
    ) -> Self {
        Self {
            name,
            release,
            clock,
            settings,
            job_index: vec![Vec::new(); nodes.len()],
            reservation_index: vec![Vec::new(); nodes.len()],
            hidden: vec![OnceLock::new(); nodes.len()],
            job_ends: OnceLock::new(),
            job_mix: OnceLock::new(),
            history: None,
            nodes,
            partitions: Vec::new(),
            topologies: Vec::new(),
            accounting: Arc::default(),
            jobs: Vec::new(),
            reservations: Vec::new(),
            gaps: Vec::new(),
            anonymized: false,
        }
    }

    /// The same cluster with other jobs and reservations.
    pub fn rebuilt(&self, jobs: Vec<Job>, reservations: Vec<Reservation>) -> Self {
        let mut cluster = Self {
            partitions: self.partitions.clone(),
            topologies: self.topologies.clone(),
            accounting: Arc::clone(&self.accounting),
            history: self.history.clone(),
            gaps: self.gaps.clone(),
            anonymized: self.anonymized,
            ..Self::new(
                self.name.clone(),
                self.release,
                self.clock.clone(),
                self.settings.clone(),
                self.nodes.clone(),
            )
        };
        for job in jobs {
            cluster.add_job(job);
        }
        for reservation in reservations {
            cluster.add_reservation(reservation);
        }
        cluster
    }

    pub fn without_reservations(&self, is_gone: impl Fn(&Reservation) -> bool) -> Self {
        self.rebuilt(
            self.jobs.clone(),
            self.reservations.iter().filter(|held| !is_gone(held)).cloned().collect(),
        )
    }

    pub fn add_job(&mut self, job: Job) {
        for (position, share) in job.shares.iter().enumerate() {
            self.job_index[share.node.index()].push((self.jobs.len(), position));
            self.hidden[share.node.index()].take();
        }
        self.job_ends.take();
        self.jobs.push(job);
    }

    /// When each job ends, in order.
    pub fn job_ends(&self) -> &[Time] {
        self.job_ends.get_or_init(|| self.jobs.iter().map(|job| job.end).sorted().collect())
    }

    pub fn add_reservation(&mut self, reservation: Reservation) {
        for node in &reservation.nodes {
            self.reservation_index[node.index()].push(self.reservations.len());
            self.hidden[node.index()].take();
        }
        self.reservations.push(reservation);
    }

    pub fn now(&self) -> Time {
        self.clock.now
    }

    pub fn jobs_on(&self, node: NodeId) -> impl Iterator<Item = (&Job, &JobShare)> + Clone {
        self.job_index[node.index()]
            .iter()
            .map(|&(job, share)| (&self.jobs[job], &self.jobs[job].shares[share]))
    }

    pub fn held_by_jobs(&self, node: NodeId, wanted: impl Fn(&Job, &JobShare) -> bool) -> Holding {
        let mut held = Holding::default();
        for (_, share) in self.jobs_on(node).filter(|(job, share)| wanted(job, share)) {
            held.cores.add(&share.cores);
            held.gpus.add(&share.gpus);
        }
        held
    }

    pub fn reservations_on(&self, node: NodeId) -> impl Iterator<Item = &Reservation> + Clone {
        self.reservation_index[node.index()].iter().map(|&position| &self.reservations[position])
    }

    /// What the node's reservations hold, or may hold.
    pub fn hidden(&self, node: NodeId) -> &PossibleHoldings {
        self.hidden[node.index()].get_or_init(|| PossibleHoldings::on(self, node))
    }

    /// The node's reservations with what is known of their ids, in the order that every possibility
    /// follows.
    pub fn hidden_ids_on(
        &self,
        node: NodeId,
    ) -> impl Iterator<Item = (&Reservation, &HiddenIds)> + Clone {
        self.reservations_on(node).zip(&self.hidden(node).hidden_ids)
    }

    /// The node's reservations with the likeliest ids.
    pub fn estimate_on(
        &self,
        node: NodeId,
    ) -> impl Iterator<Item = (&Reservation, &Holding)> + Clone {
        self.reservations_on(node).zip(&self.hidden(node).possibilities[0])
    }

    /// The memory that is spoken for at `instant`: budgets, and running jobs beyond the budget that
    /// they run in.
    pub fn memory_in_use(
        &self,
        node: NodeId,
        instant: Time,
        with_jobs: bool,
        counts: impl Fn(&Reservation) -> bool,
    ) -> Megabytes {
        let jobs = self.jobs_on(node).filter(|(job, _)| with_jobs && job.end > instant);
        let active = self
            .reservations_on(node)
            .filter(|held| counts(held) && held.schedule.covers(instant, &self.clock));
        let unused_budgets = active.map(|held| {
            let inside = jobs
                .clone()
                .filter(|(job, _)| job.runs_in(&held.name))
                .map(|(_, share)| share.memory);
            held.budget_on(node).unwrap_or_default().less(inside.sum())
        });
        unused_budgets.sum::<Megabytes>() + jobs.clone().map(|(_, share)| share.memory).sum()
    }

    /// Whether there is a history with GPU jobs in it.
    pub fn has_job_mix(&self) -> bool {
        self.history.as_ref().is_some_and(|history| !history.sizes().is_empty())
    }

    /// What no reservation holds of the node at `instant`, if the site's GPU jobs can run on it.
    pub fn spare(&self, id: NodeId, instant: Time) -> Option<Spare> {
        let history = self.history.as_ref()?;
        let mix = self.job_mix.get_or_init(|| {
            JobMix::new(history, self.nodes.iter(), &self.partitions, self.settings.tracks_memory)
        });
        let node = &self.nodes[id];
        let mut open = Holding { cores: node.usable_cores(), gpus: node.all_gpus() };
        let mut memory = node.usable_memory();
        if self.reservations_on(id).next().is_some() {
            // Maintenance passes, and what it interrupts is worth as much afterwards.
            let is_active = |held: &Reservation| {
                !held.has(Flag::Maintenance) && held.schedule.covers(instant, &self.clock)
            };
            for (held, holding) in self.estimate_on(id).filter(|(held, _)| is_active(held)) {
                open.cores.remove(&holding.cores);
                open.gpus.remove(&holding.gpus);
                memory = memory.less(held.budget_on(id).unwrap_or_default());
            }
        }
        mix.spare(id, node, &open, memory)
    }

    /// A warning if, on any of these nodes, the sockets of the GPUs were inferred.
    pub fn assumed_affinity(&self, nodes: impl IntoIterator<Item = NodeId>) -> Option<Warning> {
        let names = self
            .nodes
            .hostlist(nodes.into_iter().filter(|&node| self.nodes[node].wiring.affinity_assumed));
        let assumed = "the GPUs are assumed to be spread evenly and in order over the sockets \
                       that Gres= lists";
        let remedy =
            "To be sure, give --state the output of `slurmd -G`, or a gres.conf with Cores=.";
        (!names.is_empty())
            .then(|| Rule::AffinityAssumed.says(format!("{names}: {assumed}. {remedy}")))
    }

    pub fn reservation(&self, name: &str) -> Option<&Reservation> {
        self.reservations.iter().find(|reservation| reservation.name == name)
    }

    pub fn partition(&self, name: &str) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.name == name)
    }

    pub fn default_partition(&self) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.is_default)
    }

    /// Whether a reservation of cores is rounded up to whole sockets wherever it is made (rule
    /// `cores-not-cpus`).
    pub fn reserves_sockets(&self) -> bool {
        let is_by_socket = |partition| self.consumable(Some(partition)) == Consumable::Socket;
        self.release.uses_trial_job()
            && self.settings.consumable == Consumable::Socket
            && self.partitions.iter().all(is_by_socket)
    }

    /// How long after its end a job may go on running (rule `over-time-limit`).
    pub fn overtime(&self, job: &Job) -> Seconds {
        let own = self.partition(&job.partition).and_then(|partition| partition.over_time_limit);
        own.or(self.settings.over_time_limit).unwrap_or(Seconds(0))
    }

    /// A partition's own setting overrides the cluster's.
    pub fn consumable(&self, partition: Option<&Partition>) -> Consumable {
        partition.and_then(|partition| partition.consumable).unwrap_or(self.settings.consumable)
    }
}
