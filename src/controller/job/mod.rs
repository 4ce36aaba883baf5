//! A job as the controller sees it, once a partition's defaults are filled in, and whether it can
//! ever run.
//!
//! A job is a [`Submission`] to one partition. `checks` finds the [`Bar`]s that forbid it whatever
//! the nodes have, with `access` and `policy`. `fit` says whether its shape fits the nodes under a
//! set of [`FitLimit`]s, with `reservations` and `resources`, and `causes` puts a limit into words.

mod access;
mod bars;
pub(crate) mod causes;
mod checks;
mod fit;
mod memory;
mod neighbours;
mod policy;
mod preemption;
mod reservations;
mod resources;
mod share;

pub(crate) use bars::{Bar, Response};
pub(crate) use fit::FitLimit;
pub(crate) use preemption::Preemption;
pub(crate) use reservations::UNAVAILABLE;

use crate::cluster::time::YEAR;
use crate::cluster::{
    Cluster, Flag, Megabytes, MemoryDefault, Partition, Reservation, Schedule, Seconds, Sharing,
};
use crate::command::{JobLine, Per};

/// A job with one of the partitions that it may run in.
#[derive(Clone, Copy)]
pub(crate) struct Submission<'a> {
    pub cluster: &'a Cluster,
    pub job: &'a JobLine,
    pub partition: &'a Partition,
}

impl<'a> Submission<'a> {
    /// Returns one submission for each partition of the job. Without `-p`, a job goes to its
    /// reservation's partition (rule `partition-is-a-label`).
    pub fn all(cluster: &'a Cluster, job: &'a JobLine) -> Vec<Submission<'a>> {
        let of_reservation = job
            .reservation
            .as_deref()
            .and_then(|name| cluster.partition(cluster.reservation(name)?.partition.as_deref()?));
        let named = job.partitions.iter().filter_map(|name| cluster.partition(name));
        let unnamed =
            of_reservation.or(cluster.default_partition()).filter(|_| job.partitions.is_empty());
        named.chain(unnamed).map(|partition| Submission { cluster, job, partition }).collect()
    }

    pub fn reservation(&self) -> Option<&'a Reservation> {
        self.cluster.reservation(self.job.reservation.as_deref()?)
    }

    pub fn is_exclusive(&self) -> bool {
        self.job.exclusive || self.partition.sharing == Sharing::Exclusive
    }

    /// Whether `MaxCPUsPerNode` is compared with all of a node's CPUs, and not with those that the
    /// job needs.
    pub fn counts_every_cpu(&self) -> bool {
        self.is_exclusive()
            || (self.job.keeps_others_off && self.cluster.release.caps_any_exclusive())
    }

    /// Returns the time from its earliest start to the end of its time limit.
    pub fn schedule(&self) -> Schedule {
        // A job of a `FLEX` reservation need not wait for it.
        let own = self.reservation().filter(|own| !own.has(Flag::Flex));
        let starts = [self.job.begin, own.map(|own| own.schedule.start)];
        let start = starts.into_iter().flatten().fold(self.cluster.now(), Ord::max);
        Schedule::once(start, start + self.time_limit())
    }

    pub fn time_limit(&self) -> Seconds {
        let limits = &self.partition.limits;
        self.job.time_limit.or(limits.default_time).or(limits.max_time).unwrap_or(YEAR)
    }

    /// Returns the least and the most nodes that it can have.
    pub fn node_range(&self) -> (usize, usize) {
        let job = self.job;
        let spreads =
            job.gpus.as_ref().filter(|(per, _)| *per == Per::Job).map(|(_, gpus)| gpus.count);
        let (least, most) = job.nodes.unwrap_or((1, job.tasks.or(spreads).unwrap_or(1)));
        let least = least.min(job.tasks.unwrap_or(least)).max(job.required_nodes.len());
        (least, most.min(job.tasks.unwrap_or(most)).min(spreads.unwrap_or(most)).max(least))
    }

    pub fn tasks(&self) -> usize {
        self.job.tasks.unwrap_or(self.node_range().0 * self.job.tasks_per_node.unwrap_or(1))
    }

    /// The fewest tasks that any of its nodes must be able to take.
    pub fn tasks_per_node(&self) -> usize {
        let each = if self.node_range().1 == 1 {
            self.tasks()
        } else {
            self.job.tasks_per_node.unwrap_or(1)
        };
        each.min(self.tasks())
    }

    pub fn max_memory(&self) -> Option<MemoryDefault> {
        self.partition.limits.max_memory.or(self.cluster.settings.max_memory)
    }

    /// The most that it may ask of a node without being given more CPUs.
    pub fn most_memory(&self) -> Option<Megabytes> {
        self.max_memory().map(|most| match most {
            MemoryDefault::PerCpu(each) => each.times(self.tasks_per_node() * self.cpus_per_task()),
            MemoryDefault::PerNode(all) => all,
        })
    }

    /// Returns the memory that it asks for, or else the default. `None` means all of the node.
    pub fn memory(&self) -> Option<(Per, Megabytes)> {
        let own = &self.partition.defaults;
        let global = &self.cluster.settings.defaults;
        let per_gpu =
            own.memory_per_gpu.or(global.memory_per_gpu).filter(|_| self.job.gpus.is_some());
        let default = own.memory.or(global.memory).map(|default| match default {
            MemoryDefault::PerCpu(each) => (Per::Cpu, each),
            MemoryDefault::PerNode(all) => (Per::Node, all),
        });
        self.job
            .memory
            .or(per_gpu.map(|each| (Per::Gpu, each)))
            .or(default)
            .filter(|(_, size)| size.0 > 0)
    }

    /// Returns the least that it takes of each of its nodes. `None` means all of the node.
    pub fn memory_per_node(&self) -> Option<Megabytes> {
        match self.memory() {
            Some((Per::Cpu, each)) => {
                Some(each.times(self.tasks_per_node() * self.cpus_per_task()))
            }
            Some((Per::Gpu, each)) => {
                self.job.gpus.as_ref().map(|(_, gpus)| each.times(gpus.count))
            }
            memory => memory.map(|(_, all)| all),
        }
    }

    /// How many CPUs `MaxMemPerCPU` makes of each one that asks for more.
    fn cpu_factor(&self) -> usize {
        match (self.memory(), self.max_memory()) {
            (Some((Per::Cpu, each)), Some(MemoryDefault::PerCpu(most))) => {
                each.0.div_ceil(most.0) as usize
            }
            _ => 1,
        }
    }

    pub fn cpus_per_task(&self) -> usize {
        self.job.cpus_per_task.unwrap_or(1) * self.cpu_factor()
    }

    pub fn cpus_per_gpu(&self) -> Option<usize> {
        let default =
            self.partition.defaults.cpus_per_gpu.or(self.cluster.settings.defaults.cpus_per_gpu);
        self.job
            .cpus_per_gpu
            .or(default.filter(|_| self.job.cpus_per_task.is_none()))
            .filter(|_| self.job.gpus.is_some())
    }

    pub fn enforces_binding(&self) -> bool {
        self.job.gpus.is_some()
            && (self.job.enforces_binding
                || self.cluster.settings.has_parameter("enforce_binding_gres"))
    }
}
