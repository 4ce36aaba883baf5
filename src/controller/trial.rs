//! The trial job through which the controller sizes a reservation (rule `trial-job`): which
//! running jobs it has to fit beside, and which defaults it inherits.

use super::{Controller, Obstacle, Refusal, ReservationSpec, Share};
use crate::cluster::{
    Cluster, Consumable, CoreSet, Job, JobId, JobShare, Megabytes, MemoryDefault, Node, NodeId,
    Partition, Release, Rule, Sharing, Time,
};

/// Stands where a message names the setting that asks for the memory.
pub(super) const NO_MEMORY_DEFAULT: &str =
    "all of it, since neither DefMemPerCPU nor DefMemPerNode is set";

/// A node that the reservation may use.
pub(super) struct Candidate {
    pub node: NodeId,
    /// What other reservations hold, and the cores of jobs that outlast the start.
    pub excluded: Share,
}

/// The job that the controller makes up for a new reservation. It inherits the defaults and limits
/// of a partition like any other job.
#[derive(Clone)]
pub(crate) struct TrialJob<'a> {
    pub(super) controller: &'a Controller<'a>,
    pub(super) spec: &'a ReservationSpec<'a>,
    pub(super) partition: &'a Partition,
    /// `DefMemPerGPU` takes the other defaults' place, but only once the nodes have passed a check
    /// against those.
    pub(super) sized_by_gpus: bool,
}

/// The running jobs that one attempt treats as finished.
#[derive(Clone, Copy)]
pub(super) enum EndedJobs {
    None,
    By(Time),
    /// As far as this job in the order of ends and then of ids, which can part jobs that end in the
    /// same second.
    UpTo(Time, JobId),
}

/// The cores of running jobs that the trial job stays off.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Row {
    /// None, and none of other reservations either. Their GPUs stay taken.
    Empty,
    AllJobs,
    /// With `OverSubscribe=FORCE`, Slurm keeps jobs in rows, and a job avoids only its own row.
    Own(usize),
}

impl<'a> TrialJob<'a> {
    pub fn new(
        controller: &'a Controller<'a>,
        spec: &'a ReservationSpec<'a>,
        partition: &'a Partition,
    ) -> Self {
        Self { controller, spec, partition, sized_by_gpus: false }
    }

    pub(super) fn cluster(&self) -> &'a Cluster {
        self.controller.cluster
    }

    pub(super) fn release(&self) -> Release {
        self.cluster().release
    }

    pub(super) fn considers(&self, obstacle: Obstacle) -> bool {
        self.controller.considers(obstacle)
    }

    pub(super) fn running_jobs(
        &self,
        node: NodeId,
        ended: EndedJobs,
    ) -> impl Iterator<Item = (&Job, &JobShare)> + Clone {
        self.cluster().jobs_on(node).filter(move |(job, _)| match ended {
            EndedJobs::None => true,
            EndedJobs::By(time) => job.end > time,
            EndedJobs::UpTo(end, id) => (job.end, job.id) > (end, id),
        })
    }

    /// Returns the cores that running jobs hold in this row. Each job is in the first row that has
    /// its cores free.
    pub(super) fn cores_in(&self, node: NodeId, ended: EndedJobs, row: Row) -> CoreSet {
        let mut rows = vec![CoreSet::default()];
        for (job, share) in self
            .running_jobs(node, ended)
            .filter(|(job, _)| !job.suspended && self.considers(Obstacle::Jobs))
        {
            if row == Row::AllJobs {
                rows[0].add(&share.cores);
            } else if row != Row::Empty && job.partition == self.partition.name {
                match rows.iter_mut().find(|cores| !cores.meets(&share.cores)) {
                    Some(cores) => cores.add(&share.cores),
                    None => rows.push(share.cores.clone()),
                }
            }
        }
        rows.into_iter().nth(if let Row::Own(depth) = row { depth } else { 0 }).unwrap_or_default()
    }

    pub(super) fn consumable(&self) -> Consumable {
        self.cluster().consumable(Some(self.partition))
    }

    pub(super) fn sharing(&self) -> Sharing {
        if self.considers(Obstacle::PartitionLimits) { self.partition.sharing } else { Sharing::No }
    }

    /// With no amounts at all, the trial job asks for whole nodes.
    pub(super) fn is_exclusive(&self) -> bool {
        self.spec.spelling.is_none() && self.spec.cores.is_empty()
    }

    /// Returns `DefCpuPerGPU`, which counts cores here. A partition's 0 lifts the cluster's.
    pub fn cores_per_gpu(&self) -> Option<usize> {
        let setting =
            self.partition.defaults.cpus_per_gpu.or(self.cluster().settings.defaults.cpus_per_gpu);
        setting.filter(|&each| {
            each > 0 && !self.spec.gpus.is_empty() && self.considers(Obstacle::DefCpuPerGpu)
        })
    }

    /// What one core counts for. The trial job uses a single thread of each, except in this one
    /// combination.
    pub(super) fn cpus_per_core(&self, node: &Node) -> usize {
        let counts_threads =
            self.cluster().settings.one_task_per_core && self.cores_per_gpu().is_some();
        if counts_threads || self.is_exclusive() { node.cpus_per_core() } else { 1 }
    }

    pub(super) fn tracks_memory(&self) -> bool {
        self.cluster().settings.tracks_memory && self.considers(Obstacle::DefaultMemory)
    }

    /// Returns `DefMemPerGPU`, if it applies.
    pub fn gpu_memory(&self) -> Option<Megabytes> {
        let setting = self.partition.defaults.memory_per_gpu.or(self
            .cluster()
            .settings
            .defaults
            .memory_per_gpu);
        setting.filter(|_| !self.spec.gpus.is_empty() && self.tracks_memory())
    }

    /// The default partition lends its memory default only when it is named.
    pub fn memory_default(&self) -> Option<MemoryDefault> {
        let own = self.partition.defaults.memory.filter(|_| self.spec.partition.is_some());
        let applies = self.release().uses_default_memory() && !self.sized_by_gpus;
        own.or(self.cluster().settings.defaults.memory).filter(|_| applies)
    }

    /// What each of the trial job's CPUs needs under `DefMemPerCPU`.
    pub fn memory_per_cpu(&self, node: &Node, default: Megabytes) -> Megabytes {
        let by_thread = self.consumable() == Consumable::Cpu || self.is_exclusive();
        default.times(if by_thread { 1 } else { node.cpus_per_core() })
    }

    pub(super) fn free_memory(&self, node: NodeId, ended: EndedJobs) -> Megabytes {
        self.cluster().nodes[node]
            .usable_memory()
            .less(self.running_jobs(node, ended).map(|(_, share)| share.memory).sum())
    }

    /// The selector drops a node that fails these checks before it looks at cores or GPUs.
    pub(super) fn check_node(&self, node: NodeId, ended: EndedJobs) -> Result<(), Refusal> {
        self.check_sharing(node, ended).and_then(|()| self.check_memory(node, ended))
    }

    /// Oversubscribed and unshared work never meet on a node, unless they are of one partition.
    pub(super) fn check_sharing(&self, node: NodeId, ended: EndedJobs) -> Result<(), Refusal> {
        let jobs = self
            .running_jobs(node, ended)
            .filter(|(job, _)| !job.suspended && self.considers(Obstacle::PartitionLimits));
        let sees_shared_jobs =
            matches!(ended, EndedJobs::None) || !self.release().overlooks_shared_jobs_ahead();
        let clashes = |other: &&Partition| match (self.partition.sharing, other.sharing) {
            (Sharing::Exclusive, _) | (_, Sharing::Exclusive) => true,
            (Sharing::Force, theirs) => theirs != Sharing::Force,
            (Sharing::No, theirs) => {
                theirs == Sharing::Force && other.jobs_per_core > 1 && sees_shared_jobs
            }
        };
        let Some(other) =
            jobs.filter_map(|(job, _)| self.cluster().partition(&job.partition)).find(clashes)
        else {
            return Ok(());
        };
        let node = &self.cluster().nodes[node].name;
        let own = &self.partition.name;
        let clash = match self.partition.sharing {
            Sharing::Exclusive => format!("and partition {own} has OverSubscribe=EXCLUSIVE"),
            _ => format!("whose OverSubscribe differs from that of {own}"),
        };
        Err(Refusal::by(
            Rule::PartitionLimits,
            format!("{node} runs jobs of partition {}, {clash}", other.name),
        ))
    }

    fn check_memory(&self, node: NodeId, ended: EndedJobs) -> Result<(), Refusal> {
        let hardware = &self.cluster().nodes[node];
        let free = self.free_memory(node, ended);
        let (needed, setting) = match self.memory_default() {
            Some(MemoryDefault::PerCpu(each)) => {
                (each.times(self.spec.cores_per_node().unwrap_or(1)), "DefMemPerCPU")
            }
            Some(MemoryDefault::PerNode(all)) => (all, "DefMemPerNode"),
            None if self.sized_by_gpus => (self.gpu_memory().unwrap_or_default(), "DefMemPerGPU"),
            None => (hardware.usable_memory(), NO_MEMORY_DEFAULT),
        };
        if needed <= free || !self.tracks_memory() {
            Ok(())
        } else {
            Err(short_of_memory(hardware, needed, setting, free))
        }
    }
}

pub(super) fn short_of_memory(
    node: &Node,
    needed: Megabytes,
    setting: &str,
    free: Megabytes,
) -> Refusal {
    let message =
        format!("the controller wants {needed} free on {} ({setting}), and {free} is", node.name);
    Refusal::by(Rule::DefaultMemory, message)
}
