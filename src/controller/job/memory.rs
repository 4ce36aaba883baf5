//! How a job's memory limits the CPUs that it can have on a node.

use itertools::Itertools;

use super::{FitLimit, Submission};
use crate::cluster::{Consumable, Megabytes, MemoryDefault, Node};
use crate::command::Per;

impl Submission<'_> {
    /// How many of `cpus` the node's memory pays for.
    pub(super) fn cpus_with_memory(
        &self,
        node: &Node,
        cpus: usize,
        gpus: usize,
        limits: &[FitLimit],
    ) -> usize {
        let usable = node.usable_memory();
        let exclusive = self.is_exclusive() && limits.contains(&FitLimit::Exclusive);
        let all_or_none = |needed: Megabytes| if needed <= usable { cpus } else { 0 };
        match (self.memory(), self.max_memory()) {
            (Some((Per::Node, all)), Some(MemoryDefault::PerCpu(most)))
                if all.0.div_ceil(most.0) > cpus as u64 =>
            {
                0
            }
            (Some((Per::Node, all)), _) => all_or_none(all),
            (None, Some(MemoryDefault::PerCpu(most)))
                if self.cluster.settings.tracks_memory
                    && usable.0.div_ceil(most.0) > cpus as u64 =>
            {
                0
            }
            // Even where memory is not tracked, a node must have one task's worth, or on new
            // releases one CPU's.
            (Some((Per::Cpu, each)), _) if !self.cluster.settings.tracks_memory => {
                let per_task = self
                    .job
                    .cpus_per_task
                    .filter(|_| self.cluster.release.needs_memory_of_one_task());
                all_or_none(each.times(per_task.unwrap_or(1)))
            }
            _ if !self.cluster.settings.tracks_memory => cpus,
            (Some((Per::Gpu, each)), _) => {
                all_or_none(each.times(if exclusive { node.gpus.len() } else { gpus }))
            }
            (Some((_, each)), _) => {
                let each = self.per_granted_cpu(each);
                if exclusive && each.times(node.usable_cores().len() * self.threads(node)) > usable
                {
                    return 0;
                }
                let cpus = self
                    .cores_of_paid_sockets(node)
                    .map_or(cpus, |cores| cpus.min(cores * self.threads(node)));
                let whole_cores = self.consumable() != Consumable::Cpu;
                let threads = if whole_cores { self.threads(node) } else { 1 };
                let alone = whole_cores
                    && self.cpus_per_task() == 1
                    && (self.job.tasks_per_core == Some(1)
                        || self.cluster.settings.one_task_per_core);
                cpus.min(
                    (usable.0 / each.0) as usize
                        / if alone { node.cpus_per_core() } else { threads }
                        * threads,
                )
            }
            (None, _) => cpus,
        }
    }

    /// Under `CR_Socket`, memory per CPU is charged for whole sockets. Returns the cores of the
    /// sockets that the node's memory pays for, or `None` if it pays for all or the job is not
    /// charged so.
    pub fn cores_of_paid_sockets(&self, node: &Node) -> Option<usize> {
        let is_by_socket =
            self.consumable() == Consumable::Socket && self.cluster.settings.tracks_memory;
        let (_, each) = self.memory().filter(|(per, _)| is_by_socket && *per == Per::Cpu)?;
        let threads = node.cpus_per_core().min(self.job.threads_per_core.unwrap_or(usize::MAX));
        let per_core = self.per_granted_cpu(each).times(threads);
        let mut paid = 0;
        for cores in node.split(&node.usable_cores()).into_iter().sorted() {
            if per_core.times(paid + cores) > node.usable_memory() {
                return Some(paid);
            }
            paid += cores;
        }
        None
    }

    /// Past `MaxMemPerCPU`, the memory asked for one CPU is spread over several.
    fn per_granted_cpu(&self, asked: Megabytes) -> Megabytes {
        Megabytes(asked.0.div_ceil(self.cpu_factor() as u64))
    }

    fn consumable(&self) -> Consumable {
        self.cluster.consumable(Some(self.partition))
    }
}
