//! The defaults and limits for jobs, which nobody expects to apply to a reservation.

use super::Diagnosis;
use crate::cluster::{Job, JobShare, Megabytes, MemoryDefault, NodeId, Rule, Warning};
use crate::command::Spelling;
use crate::controller::job::causes::cpu_caps;
use crate::controller::{TrialJob, describe_jobs};

impl Diagnosis<'_> {
    pub(super) fn cpus_per_gpu(&self) -> Warning {
        let case = self.case;
        let spec = self.case.spec;
        let Some(partition) = self.partition() else { return self.refusal.clone() };
        let each = TrialJob::new(case.controller, spec, partition).cores_per_gpu().unwrap_or(0);
        let origin = if partition.defaults.cpus_per_gpu.is_some() {
            format!("partition {}", partition.name)
        } else {
            "slurm.conf".into()
        };
        let gpus = case.asked_gpus();
        let setting = format!("DefCpuPerGPU={each} in {origin} applies to reservations too");
        let effect = match spec.total_cores() {
            _ if spec.spelling == Some(Spelling::Total)
                && spec.gpus.len() > spec.own_gpus().count() =>
            {
                format!(
                    "With TRES= and a GPU type, Slurm counts the GPUs twice, so it wants {} cores \
                     where it offers itself {}. That is refused even on an idle node; \
                     TRESPerNode= is not.",
                    2 * gpus * each,
                    gpus * each
                )
            }
            Some(cores) if spec.spelling == Some(Spelling::Total) && cores > gpus * each => {
                format!(
                    "With TRES=, it caps the cores at {}, and {cores} are asked for; TRESPerNode= \
                     has no such cap.",
                    gpus * each
                )
            }
            _ => format!(
                "Each GPU needs {each} free cores on its own socket, {} in all.{}",
                gpus * each,
                self.need()
            ),
        };
        Rule::DefCpuPerGpu.says(format!("{setting}. {effect}"))
    }

    /// Older releases look past all jobs for memory (rule `old-admission`).
    fn memory_holders(&self, node: NodeId) -> impl Iterator<Item = (&Job, &JobShare)> {
        let cluster = self.case.cluster;
        let start = self.case.spec.schedule.start;
        cluster
            .jobs_on(node)
            .filter(move |(job, _)| job.end > start && cluster.release.checks_start())
    }

    fn free_memory(&self, node: NodeId) -> Megabytes {
        self.case.cluster.nodes[node]
            .usable_memory()
            .less(self.memory_holders(node).map(|(_, share)| share.memory).sum())
    }

    pub(super) fn memory(&self) -> Warning {
        let case = self.case;
        let spec = self.case.spec;
        let Some(partition) = self.partition() else { return self.refusal.clone() };
        let trial = TrialJob::new(case.controller, spec, partition);
        // `DefMemPerGPU` is to blame if it would be refused even with no other default.
        let by_gpus = trial.gpu_memory().filter(|&each| {
            self.nodes().iter().any(|&node| each.times(case.asked_gpus()) > self.free_memory(node))
        });
        let cores = spec
            .cores_per_node()
            .or(spec.total_cores().map(|total| total.div_ceil(spec.least_nodes())));
        let listed = self.on_nodes(&|id, node| {
            let free = self.free_memory(id);
            let holders = self.memory_holders(id).map(|(job, _)| job);
            let holders = describe_jobs(holders, &case.cluster.clock);
            let needed = match trial.memory_default() {
                _ if by_gpus.is_some() => by_gpus?.times(case.asked_gpus()),
                Some(MemoryDefault::PerCpu(each)) => trial
                    .memory_per_cpu(node, each)
                    .times(cores.unwrap_or(if spec.is_whole() { node.cpus } else { 1 })),
                Some(MemoryDefault::PerNode(all)) => all,
                None => node.usable_memory(),
            };
            let beside = if holders.is_empty() { holders } else { format!(" beside {holders}") };
            Some(format!(
                "on {} that is {} MB, and {} MB are free{beside}",
                node.name, needed.0, free.0
            ))
        });
        let setting = match (trial.memory_default(), by_gpus) {
            (_, Some(each)) => {
                format!("DefMemPerGPU={} for each GPU", each.0)
            }
            (Some(MemoryDefault::PerCpu(each)), _) => {
                format!("DefMemPerCPU={} for each CPU", each.0)
            }
            (Some(MemoryDefault::PerNode(all)), _) => format!("DefMemPerNode={}", all.0),
            (None, _) if !case.cluster.release.uses_default_memory() => {
                "all of the node's memory, since this release ignores DefMemPerCPU for it".into()
            }
            (None, _) if spec.partition.is_none() && partition.defaults.memory.is_some() => {
                format!(
                    "all of the node's memory, since the default of partition {} counts only when \
                     Partition= names it",
                    partition.name
                )
            }
            (None, _) => "all of the node's memory, since neither DefMemPerCPU nor DefMemPerNode \
                          is set"
                .into(),
        };
        Rule::DefaultMemory.says(format!(
            "Slurm sizes a reservation as a job with the default memory, here {setting}: {listed}."
        ))
    }

    pub(super) fn partition_limits(&self) -> Warning {
        let Some(partition) = self.partition() else { return self.refusal.clone() };
        let caps = cpu_caps(partition);
        let jobs = self
            .nodes()
            .into_iter()
            .flat_map(|node| self.case.cluster.jobs_on(node))
            .map(|(job, _)| job);
        let jobs = jobs.filter(|job| {
            job.end > self.case.spec.schedule.start
                && (caps.is_empty() || job.partition == partition.name)
        });
        let jobs = Some(describe_jobs(jobs, &self.case.cluster.clock))
            .filter(|jobs| !jobs.is_empty())
            .map(|jobs| format!(" That counts {jobs}."));
        let setting = if caps.is_empty() { "OverSubscribe".to_owned() } else { caps };
        let setting = format!(
            "the limits of partition {} ({setting}) apply to reservations too",
            partition.name
        );
        Rule::PartitionLimits.says(format!(
            "{setting}: {}.{}{}",
            self.refusal.message,
            self.need(),
            jobs.unwrap_or_default()
        ))
    }
}
