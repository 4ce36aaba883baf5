//! The pretend job through which the controller sizes a partial reservation (rule `trial-job`): which running jobs
//! it has to fit beside, and which defaults it inherits.

use itertools::Itertools;

use super::pick::{self, Free};
use super::{Refusal, Share};
use crate::cluster::{
    Cluster, Consumable, Flag, GpuSet, Id, Job, JobShare, Megabytes, MemoryDefault, Node, NodeId, Partition, Rule,
    Seconds, Sharing, Time,
};
use crate::command::{Amount, Create, Spelling};

pub(super) struct Trial<'a> {
    pub cluster: &'a Cluster,
    pub create: &'a Create,
    pub amount: &'a Amount,
    pub partition: &'a Partition,
    /// What other reservations hold, for each node of the command.
    pub reserved: Vec<Share>,
    pub ranged_lines: bool,
}

/// Why the named partition's defaults or limits would refuse or resize this request, whatever cores are free.
pub(crate) fn partition_interferes(cluster: &Cluster, create: &Create) -> Option<Refusal> {
    let amount = create.amount.as_ref().filter(|_| cluster.release.reserves_gpus())?;
    let partition = cluster.partition(create.partition.as_deref()?)?;
    let trial = Trial { cluster, create, amount, partition, reserved: Vec::new(), ranged_lines: false };
    // Older releases try the present first, and a shortage of memory then makes them look past jobs that hold GPUs.
    let gone = if cluster.release.checks_start() && create.schedule.start > cluster.now() {
        Gone::EndedBy(create.schedule.start)
    } else {
        Gone::Nobody
    };
    create.nodes.iter().find_map(|&node| trial.check_partition(node, gone).err())
}

/// The running jobs that one attempt treats as finished.
#[derive(Clone, Copy)]
enum Gone {
    Nobody,
    EndedBy(Time),
}

impl Trial<'_> {
    pub fn run(&self) -> Result<Vec<Share>, Refusal> {
        let mut first_refusal = None;
        for gone in self.attempts() {
            let shares =
                self.create.nodes.iter().zip(&self.reserved).map(|(&node, reserved)| self.on(node, reserved, gone));
            match shares.collect() {
                Err(refusal @ Refusal::Refused(_)) => first_refusal = first_refusal.or(Some(refusal)),
                decided => return decided,
            }
        }
        Err(first_refusal.expect("there is always an attempt"))
    }

    fn attempts(&self) -> Box<dyn Iterator<Item = Gone> + '_> {
        let (release, start) = (self.cluster.release, self.create.schedule.start);
        if !release.reserves_gpus() {
            Box::new([Gone::EndedBy(start)].into_iter())
        } else if release.checks_start() {
            let present = (start <= self.cluster.now()).then_some(Gone::Nobody);
            Box::new(present.into_iter().chain([Gone::EndedBy(start)]))
        } else {
            Box::new([Gone::Nobody].into_iter().chain(std::iter::once_with(|| self.waits()).flatten()))
        }
    }

    /// Older releases wait for jobs to end, however long that takes (rule `old-admission`). They let them go in
    /// batches, by a window that opens at the first end and doubles until it reaches the next job.
    fn waits(&self) -> Vec<Gone> {
        let here = |job: &Job| job.shares.iter().any(|share| self.create.nodes.contains(&share.node));
        let jobs = self.cluster.jobs.iter().sorted_by_key(|job| job.end).collect_vec();
        let (mut window, mut opens, mut waits, mut last_gone) = (Seconds(30), None, Vec::new(), None);
        for (position, job) in jobs.iter().enumerate().filter(|(_, job)| here(job)) {
            let opens = *opens.get_or_insert(job.end + Seconds(30 - job.end.epoch() % 30));
            last_gone = Some(Gone::EndedBy(job.end));
            let Some(next) = jobs.get(position + 1).filter(|next| next.end > opens + window) else { continue };
            waits.extend(last_gone.take());
            while next.end > opens + window {
                window = Seconds(window.0 * 2);
            }
        }
        waits.extend(last_gone);
        waits
    }

    fn present(&self, node: NodeId, gone: Gone) -> impl Iterator<Item = (&Job, &JobShare)> + Clone {
        self.cluster.jobs_on(node).filter(move |(job, _)| match gone {
            Gone::Nobody => true,
            Gone::EndedBy(time) => job.end > time,
        })
    }

    fn on(&self, node: NodeId, reserved: &Share, gone: Gone) -> Result<Share, Refusal> {
        let (hardware, settings) = (&self.cluster.nodes[node], &self.cluster.settings);
        let mut cores = hardware.usable_cores().without(&reserved.holding.cores);
        // A job's cores are still taken in the second that it ends (rule `end-plus-one`).
        if !self.create.flags.contains(&Flag::IgnoreJobs) {
            let running = self.cluster.jobs_on(node).filter(|(job, _)| job.end >= self.create.schedule.start);
            running.for_each(|(_, share)| cores.remove(&share.cores));
        }
        if !self.cluster.release.reserves_gpus() {
            return pick::cores(hardware, &cores, self.amount.cores, pick::Order::Lowest);
        }
        self.check_partition(node, gone)?;
        let mut busy = GpuSet::default();
        for (_, share) in self.present(node, gone) {
            cores.remove(&share.cores);
            busy.add(&share.gpus);
        }
        let Some(gpus) = &self.amount.gpus else {
            let packed = settings.block_distribution || self.consumable() == Consumable::Cpu;
            let order = if packed { pick::Order::Packed } else { pick::Order::Dealt };
            return pick::cores(hardware, &cores.without(&hardware.restricted.cores), self.amount.cores, order);
        };
        let typed = self.offered(hardware, &busy, &reserved.typed);
        let of_type = hardware.gpus_where(|gpu| gpu.kind == gpus.kind || !gpus.kind.is_named());
        let offered = self.offered(hardware, &busy, &reserved.holding.gpus).within(&of_type).len();
        let hidden = of_type.without(&busy).without(&reserved.holding.gpus).len().saturating_sub(offered);
        if offered < gpus.count && offered + hidden >= gpus.count && !hardware.wiring.count_only {
            let cause =
                format!("with File= ranges in gres.conf, reservations on {} hide {hidden} free GPUs", hardware.name);
            return Err(Refusal::by(Rule::GresLines, format!("{cause}; give each GPU a line of its own")));
        }
        let free = Free { cores, typed, untyped: self.offered(hardware, &busy, &reserved.untyped) };
        pick::with_gpus(hardware, self.cluster.release, &free, self.amount, gpus, self.cpus_per_gpu())
    }

    /// The GPUs that the selector believes to be free.
    fn offered(&self, node: &Node, busy: &GpuSet, reserved: &GpuSet) -> GpuSet {
        let idle = node.all_gpus().without(busy);
        if node.wiring.count_only {
            // Only numbers are subtracted, so the owner's own use counts twice (rule `gpu-count-only`).
            return idle.without(reserved).lowest(idle.len().saturating_sub(reserved.len()));
        }
        if self.cluster.release.confuses_gres_lines() && (self.ranged_lines || !node.wiring.lines_unknown) {
            return idle.filter(|gpu| !reserved.contains(Id::new(node.gpu(gpu).line)));
        }
        idle.without(reserved)
    }

    fn consumable(&self) -> Consumable {
        self.partition.consumable.unwrap_or(self.cluster.settings.consumable)
    }

    fn cpus_per_gpu(&self) -> Option<usize> {
        self.partition.defaults.cpus_per_gpu.or(self.cluster.settings.defaults.cpus_per_gpu)
    }

    fn check_partition(&self, node: NodeId, gone: Gone) -> Result<(), Refusal> {
        let name = &self.partition.name;
        if self.partition.limits.caps_cpus() || self.partition.sharing == Sharing::Exclusive {
            let message = format!("partition {name} caps CPUs or allocates whole nodes, which applies to reservations");
            return Err(Refusal::unknown(Rule::PartitionLimits, message));
        }
        if let Some((each, gpus)) = self.cpus_per_gpu().zip(self.amount.gpus.as_ref()) {
            if self.amount.spelling == Spelling::Total {
                return Err(Refusal::unknown(Rule::DefCpuPerGpu, "TRES= is unreliable where DefCpuPerGPU is set"));
            }
            if self.amount.cores < gpus.count * each {
                let message = format!("DefCpuPerGPU={each} would raise the cores to {}", gpus.count * each);
                return Err(Refusal::unknown(Rule::DefCpuPerGpu, message));
            }
        }
        self.check_sharing(node, gone)?;
        self.check_memory(node, gone)
    }

    /// Oversubscribed and unshared work never meet on a node, unless they are of one partition.
    fn check_sharing(&self, node: NodeId, gone: Gone) -> Result<(), Refusal> {
        let homes = self.present(node, gone).filter_map(|(job, _)| self.cluster.partition(&job.partition));
        let clashes = |home: &&Partition| match self.partition.sharing {
            Sharing::Force => home.sharing != Sharing::Force,
            _ => home.jobs_per_core > 1 && home.name != self.partition.name,
        };
        match homes.clone().find(clashes) {
            None => Ok(()),
            Some(home) => {
                let node = &self.cluster.nodes[node].name;
                let message = format!("{node} runs jobs of partition {}, whose OverSubscribe differs", home.name);
                Err(Refusal::by(Rule::PartitionLimits, message))
            }
        }
    }

    fn check_memory(&self, node: NodeId, gone: Gone) -> Result<(), Refusal> {
        let hardware = &self.cluster.nodes[node];
        let free = hardware.usable_memory().less(self.present(node, gone).map(|(_, share)| share.memory).sum());
        let (needed, setting) = self.default_memory(hardware);
        // With this setting the threads can count twice, and a shortage then yields fewer cores instead of a refusal.
        let doubled = self.cluster.settings.one_task_per_core && setting.starts_with("DefMemPer");
        let at_worst = if doubled { needed.times(hardware.cpus_per_core()) } else { needed };
        if !self.cluster.settings.tracks_memory || at_worst <= free {
            return Ok(());
        }
        if needed <= free {
            let message = format!("with CR_ONE_TASK_PER_CORE, {setting} may cut the cores short on {}", hardware.name);
            return Err(Refusal::unknown(Rule::DefaultMemory, message));
        }
        let message = format!("the controller wants {needed} free on {} ({setting}), and {free} is", hardware.name);
        Err(Refusal::by(Rule::DefaultMemory, message))
    }

    /// `DefMemPerGPU` does not replace the other defaults: the node is checked against those before it is applied.
    fn default_memory(&self, node: &Node) -> (Megabytes, &'static str) {
        let (own, global) = (&self.partition.defaults, &self.cluster.settings.defaults);
        let threads = if self.consumable() == Consumable::Cpu { 1 } else { node.cpus_per_core() };
        // The default partition lends its memory default only when it is named.
        let ordinary = match own.memory.filter(|_| self.create.partition.is_some()).or(global.memory) {
            Some(MemoryDefault::PerCpu(each)) => (each.times(self.amount.cores * threads), "DefMemPerCPU"),
            Some(MemoryDefault::PerNode(all)) => (all, "DefMemPerNode"),
            None => (node.usable_memory(), "all of it, since neither DefMemPerCPU nor DefMemPerNode is set"),
        };
        let per_gpu = own.memory_per_gpu.or(global.memory_per_gpu).zip(self.amount.gpus.as_ref());
        per_gpu.map_or(ordinary, |(each, gpus)| ordinary.max((each.times(gpus.count), "DefMemPerGPU")))
    }
}
