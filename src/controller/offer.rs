//! The most that one node can give the trial job, before its GPUs are matched with sockets.

use std::cmp::Reverse;

use super::trial::{Candidate, EndedJobs, Row, TrialJob, short_of_memory};
use super::{Obstacle, Refusal};
use crate::cluster::{
    Consumable, CoreSet, Gpu, GpuCount, GpuSet, Id, Megabytes, MemoryDefault, Node, NodeId, Rule,
    SocketId,
};
use crate::command::Spelling;

#[derive(Clone)]
pub(super) struct NodeOffer<'a> {
    pub node: NodeId,
    pub hardware: &'a Node,
    pub cores: CoreSet,
    /// This can be less than the cores would give, for want of memory or by the partition's limit.
    pub cpus: usize,
    /// There is one for each GPU entry of the spec.
    pub gpu_offers: Vec<GpuOffer>,
}

/// The GPUs that a node has for one entry of the spec.
#[derive(Clone)]
pub(super) struct GpuOffer {
    pub free: GpuSet,
    /// Those of `free` that go with any core.
    pub unbound: GpuSet,
    /// The others, by socket.
    pub near: Vec<GpuSet>,
    /// How many of those each socket still offers.
    pub by_socket: Vec<usize>,
    /// How many the controller expects to find, which counts towards a node's rank.
    pub expected: usize,
    /// The most that it will take, going by the spec and by the defaults per GPU.
    pub most: usize,
    /// The restricted cores that come with these GPUs (rule `restricted-cores`).
    pub lent: CoreSet,
}

/// The node of the lower rank is taken first. The fields count in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    is_powered_off: bool,
    weight: u32,
    /// How many of the GPUs that are asked for the node seems to have.
    gpus: Reverse<usize>,
}

impl<'a> NodeOffer<'a> {
    /// Works out the offer in the controller's order: cores, GPUs, the partition's caps, and then
    /// the defaults.
    pub fn of(
        trial: &TrialJob<'a>,
        candidate: &Candidate,
        ended: EndedJobs,
        row: Row,
    ) -> Result<Self, Refusal> {
        let node = candidate.node;
        let hardware = &trial.cluster().nodes[candidate.node];
        let in_jobs = trial.cores_in(node, ended, row);
        let mut cores = trial.controller.usable_cores(hardware).without(&in_jobs);
        if row != Row::Empty {
            cores.remove(&candidate.excluded.holding.cores);
        }
        let mut offer = Self { node, hardware, cores, cpus: 0, gpu_offers: Vec::new() };
        if trial.is_exclusive() && !in_jobs.is_empty() {
            return Err(Refusal::by(Rule::JobsAtStart, format!("jobs run on {}", hardware.name)));
        }
        let lent = offer.give_up_restricted_cores(trial);
        for (wanted, lent) in trial.spec.gpus.iter().zip(lent) {
            let gpu_offer = offer.gpu_offer(trial, candidate, ended, wanted, lent)?;
            offer.gpu_offers.push(gpu_offer);
        }
        let spec = trial.spec;
        let on_one_node =
            spec.total_cores().filter(|_| spec.node_count == Some(1) || spec.nodes.len() == 1);
        let needed = spec.cores_per_node().or(on_one_node).unwrap_or(1);
        offer.cpus = offer.cores.len() * trial.cpus_per_core(hardware);
        if offer.cpus < needed {
            let message = format!(
                "{} has {} free cores for it, and it needs {needed}",
                hardware.name,
                offer.cores.len()
            );
            return Err(Refusal::by(Rule::JobsAtStart, message));
        }
        offer.keep_within_partition(trial, ended, needed)?;
        let free_memory = trial.free_memory(node, ended);
        offer.apply_gpu_defaults(trial, free_memory)?;
        offer.apply_memory_default(trial, free_memory, needed)?;
        Ok(offer)
    }

    pub fn rank(&self) -> Rank {
        let gpus = self.gpu_offers.iter().map(|offer| offer.expected.min(offer.most)).sum();
        Rank {
            is_powered_off: self.hardware.is_powered_off(),
            weight: self.hardware.weight,
            gpus: Reverse(gpus),
        }
    }

    /// Takes the restricted cores off the offer, and returns those that each GPU entry may keep.
    /// They are lent one GPU's worth at a time from each gres.conf line, so a remainder is of no
    /// use.
    fn give_up_restricted_cores(&mut self, trial: &TrialJob<'_>) -> Vec<CoreSet> {
        let node = self.hardware;
        let size = self.hardware.restricted.per_gpu;
        let mut lent = vec![CoreSet::default(); trial.spec.gpus.len()];
        let by_socket = trial.consumable() == Consumable::Socket && !lent.is_empty();
        if size == 0
            || !trial.considers(Obstacle::RestrictedCores)
            || by_socket
            || trial.is_exclusive()
        {
            return lent;
        }
        let mut unassigned = node.restricted.cores.clone();
        for line in node.gpus.chunk_by(|first, second| first.line == second.line) {
            let near = |core| {
                line[0].affinity.is_empty() || line[0].affinity.contains(node.socket_of(core))
            };
            let own = unassigned.filter(near).lowest(size * line.len());
            unassigned.remove(&own);
            let idle = own.within(&self.cores);
            for (_, lent) in trial
                .spec
                .gpus
                .iter()
                .zip(&mut lent)
                .filter(|(wanted, _)| is_of_type(&line[0], wanted))
            {
                lent.add(&idle.lowest(idle.len() - idle.len() % size));
            }
        }
        self.cores.remove(
            &lent.iter().fold(node.restricted.cores.clone(), |rest, lent| rest.without(lent)),
        );
        lent
    }

    /// Returns the GPUs of the wanted type that the selector sees no job on.
    fn idle_gpus(&self, trial: &TrialJob<'_>, ended: EndedJobs, wanted: &GpuCount) -> GpuSet {
        let mut idle = self.hardware.gpus_where(|gpu| is_of_type(gpu, wanted));
        if !trial.considers(Obstacle::Jobs) {
            return idle;
        }
        let noticed = trial.cluster().settings.last_sharing_tres.as_deref();
        let overlooks_sharing = trial.release().overlooks_earlier_gpu_sharing()
            && noticed.is_some()
            && noticed != self.hardware.sharing_tres();
        for (_, share) in trial.running_jobs(self.node, ended) {
            if overlooks_sharing {
                idle.remove(&share.gpus.without(&share.shared_gpus));
            } else {
                idle.remove(&share.gpus);
            }
        }
        idle
    }

    /// Sorts the free GPUs for one entry of the spec by socket, and refuses if they are too few.
    fn gpu_offer(
        &mut self,
        trial: &TrialJob<'_>,
        candidate: &Candidate,
        ended: EndedJobs,
        wanted: &GpuCount,
        lent: CoreSet,
    ) -> Result<GpuOffer, Refusal> {
        let node = self.hardware;
        let spec = trial.spec;
        let idle = self.idle_gpus(trial, ended, wanted);
        let reserved = if wanted.kind.is_named() {
            &candidate.excluded.typed
        } else {
            &candidate.excluded.untyped
        };
        let free = believed_free(trial, node, &idle, reserved);
        let needed = if spec.spelling == Some(Spelling::PerNode) || spec.nodes.len() == 1 {
            wanted.count
        } else {
            1
        };
        if free.len() < needed {
            return Err(short_of_gpus(
                node,
                wanted,
                needed,
                free.len(),
                idle.without(reserved).len(),
            ));
        }
        let unbound = free
            .filter(|gpu| node.gpu(gpu).affinity.is_empty() || !trial.considers(Obstacle::Binding));
        let split = node.split(&self.cores);
        let mut near = vec![GpuSet::default(); node.sockets];
        let mut expected = 0;
        for gpu in free.iter() {
            // A GPU of several sockets counts only on the first that has a free core.
            let socket = node
                .gpu(gpu)
                .affinity
                .iter()
                .map(SocketId::index)
                .find(|&socket| split[socket] > 0);
            let socket = socket.filter(|_| !unbound.contains(gpu));
            if let Some(socket) = socket {
                near[socket].insert(gpu);
            }
            let found = unbound.contains(gpu) || socket.is_some();
            // Once it has found one GPU, it counts all later ones, whether or not they have cores.
            expected += usize::from(found || expected > 0);
        }
        let mut by_socket = near.iter().map(GpuSet::len).collect::<Vec<_>>();
        let one_cpu_each = spec.spelling == Some(Spelling::Total)
            && spec.total_cores().unwrap_or(0) / spec.least_nodes() <= 1;
        while one_cpu_each
            && trial.release().keeps_one_cpu_on_one_socket()
            && by_socket.iter().filter(|&&count| count > 0).count() > 1
        {
            // A job of one CPU is given one socket, that with most GPUs (rule `no-core-count`).
            let poorest = (0..node.sockets)
                .filter(|&socket| by_socket[socket] > 0)
                .min_by_key(|&socket| by_socket[socket]);
            let poorest = poorest.expect("two sockets have GPUs");
            self.cores.remove(&node.cores_on(SocketId::new(poorest)));
            expected -= std::mem::take(&mut by_socket[poorest]).min(expected);
        }
        if expected < needed {
            return Err(no_cores_beside(node, expected));
        }
        Ok(GpuOffer { free, unbound, near, by_socket, expected, most: wanted.count, lent })
    }

    /// `MaxCPUsPerSocket` and `MaxCPUsPerNode` count threads and cover the partition's running jobs
    /// too, but what is left of the latter is then taken for cores (rule `partition-limits`).
    /// `CR_Socket` offers only idle sockets.
    fn keep_within_partition(
        &mut self,
        trial: &TrialJob<'_>,
        ended: EndedJobs,
        needed: usize,
    ) -> Result<(), Refusal> {
        let node = self.hardware;
        let partition = trial.partition;
        let by_socket = trial.consumable() == Consumable::Socket;
        let limits = Some(partition.limits)
            .filter(|limits| limits.caps_cpus() && trial.considers(Obstacle::PartitionLimits));
        if limits.is_none() && !by_socket {
            return Ok(());
        }
        let own_jobs = trial
            .running_jobs(self.node, ended)
            .filter(|(job, _)| job.partition == partition.name && !job.suspended);
        let own: CoreSet = own_jobs.flat_map(|(_, share)| share.cores.iter()).collect();
        // On a node without jobs of the partition, all that is not on offer passes for its use.
        let has_partition_jobs =
            trial.cluster().jobs_on(self.node).any(|(job, _)| job.partition == partition.name);
        let used = if !has_partition_jobs {
            node.all_cores().without(&self.cores)
        } else {
            own.without(&self.cores)
        };
        let used = node.split(&used);
        let threads = node.cpus_per_core();
        let counts_use = has_partition_jobs || !trial.release().counts_only_own_partition();
        let limits = limits.unwrap_or_default();
        let mut kept = CoreSet::default();
        let mut in_use = 0;
        for (socket, used) in node.socket_ids().zip(used) {
            let here = self.cores.within(&node.cores_on(socket));
            let room = match limits.cpus_per_socket {
                _ if by_socket && counts_use && used > 0 => 0,
                Some(cap) if counts_use && used * threads >= cap => 0,
                Some(cap) if trial.release().trims_sockets_to_cap() => cap / threads,
                _ => usize::MAX,
            };
            kept.add(&here.lowest(room));
            if has_partition_jobs || (counts_use && trial.release().trims_sockets_to_cap()) {
                // Under `CR_Socket`, the idle cores of a socket that is in use count as used.
                let unusable = if by_socket && used > 0 { here.len() } else { 0 };
                in_use += (used + unusable) * threads;
            }
        }
        self.cpus = kept.len() * trial.cpus_per_core(node);
        if let Some(cap) = limits.cpus_per_node.filter(|&cap| kept.len() * threads + in_use > cap) {
            self.cpus =
                if trial.is_exclusive() { 0 } else { self.cpus.min(cap.saturating_sub(in_use)) };
        }
        self.cores = kept;
        if self.cpus >= needed {
            return Ok(());
        }
        let left = format!("{} of the free cores of {}", self.cpus, node.name);
        if limits.caps_cpus() {
            let message = format!("the limits of partition {} leave it {left}", partition.name);
            return Err(Refusal::by(Rule::PartitionLimits, message));
        }
        let message = format!("CR_Socket offers only idle sockets, which have {left}");
        Err(Refusal::by(Rule::CoresNotCpus, message))
    }

    /// Lowers the GPUs to as many as `DefCpuPerGPU` and `DefMemPerGPU` leave room for.
    fn apply_gpu_defaults(
        &mut self,
        trial: &TrialJob<'_>,
        free_memory: Megabytes,
    ) -> Result<(), Refusal> {
        let node = self.hardware;
        let per_node = trial.spec.spelling == Some(Spelling::PerNode);
        for (wanted, gpu_offer) in trial.spec.gpus.iter().zip(&mut self.gpu_offers) {
            let needed = if per_node || trial.spec.nodes.len() == 1 { wanted.count } else { 1 };
            if let Some(each) = trial.cores_per_gpu() {
                if self.cpus / each < needed {
                    let want = format!("DefCpuPerGPU={each} asks for {} cores", each * needed);
                    return Err(Refusal::by(
                        Rule::DefCpuPerGpu,
                        format!("{want}, and {} has {}", node.name, self.cpus),
                    ));
                }
                gpu_offer.most = gpu_offer.most.min(self.cores.len() * node.cpus_per_core() / each);
            }
            if let Some(each) = trial.gpu_memory() {
                let affordable = (free_memory.0 / each.0) as usize;
                if affordable < needed {
                    return Err(short_of_memory(
                        node,
                        each.times(needed),
                        "DefMemPerGPU",
                        free_memory,
                    ));
                }
                gpu_offer.most = gpu_offer.most.min(affordable);
                gpu_offer.expected = gpu_offer.expected.min(affordable);
            }
        }
        Ok(())
    }

    /// Lowers the CPUs to as many as the free memory pays for under `DefMemPerCPU`.
    fn apply_memory_default(
        &mut self,
        trial: &TrialJob<'_>,
        free: Megabytes,
        needed: usize,
    ) -> Result<(), Refusal> {
        let Some(MemoryDefault::PerCpu(default)) =
            trial.memory_default().filter(|_| trial.tracks_memory())
        else {
            return Ok(());
        };
        let each = trial.memory_per_cpu(self.hardware, default);
        let needed = if trial.is_exclusive() { self.cpus } else { needed };
        self.cpus = self.cpus.min((free.0 / each.0) as usize);
        if self.cpus < needed {
            Err(short_of_memory(self.hardware, each.times(needed), "DefMemPerCPU", free))
        } else {
            Ok(())
        }
    }
}

fn is_of_type(gpu: &Gpu, wanted: &GpuCount) -> bool {
    gpu.kind == wanted.kind || !wanted.kind.is_named()
}

/// Returns the idle GPUs that the selector takes for unreserved, which it can get wrong (rule
/// `gres-lines`).
fn believed_free(trial: &TrialJob<'_>, node: &Node, idle: &GpuSet, reserved: &GpuSet) -> GpuSet {
    if node.wiring.count_only {
        // Only numbers are subtracted, so the owner's own use counts twice (rule `gpu-count-only`).
        return idle.without(reserved).lowest(idle.len().saturating_sub(reserved.len()));
    }
    let lines_known = trial.controller.ranged_lines || !node.wiring.lines_unknown;
    if trial.release().confuses_gres_lines() && lines_known && trial.considers(Obstacle::GresLines)
    {
        return idle.filter(|gpu| !reserved.contains(Id::new(node.gpu(gpu).line)));
    }
    idle.without(reserved)
}

fn short_of_gpus(
    node: &Node,
    wanted: &GpuCount,
    needed: usize,
    offered: usize,
    truly_free: usize,
) -> Refusal {
    if truly_free >= needed && !node.wiring.count_only {
        let hidden =
            format!("reservations on {} hide {} free GPUs", node.name, truly_free - offered);
        let message =
            format!("with File= ranges in gres.conf, {hidden}; give each GPU a line of its own");
        return Refusal::by(Rule::GresLines, message);
    }
    let message =
        format!("{} offers {}, and it needs {needed}", node.name, wanted.kind.counted(offered));
    Refusal::by(Rule::JobsAtStart, message)
}

pub(super) fn no_cores_beside(node: &Node, usable: usize) -> Refusal {
    let message =
        format!("only {usable} of the free GPUs on {} have free cores on their socket", node.name);
    Refusal::by(Rule::SocketFit, message)
}
