//! Lines that change a job, or add a node for one to wait for.

use itertools::Itertools;

use super::print::{pair, time};
use super::{JobLine, Per, Remedy};
use crate::cluster::{Cluster, Job, JobId, Node, Time};
use crate::wording::listed;

pub(crate) fn end_job_at(job: JobId, end: Time, cluster: &Cluster) -> String {
    format!("scontrol update JobId={job} EndTime={}", time(end, cluster))
}

pub(crate) fn requeue(jobs: &[&Job]) -> Remedy {
    let ids = jobs.iter().map(|job| job.id).collect_vec();
    let summary =
        format!("Requeue {} {}.", if ids.len() == 1 { "job" } else { "jobs" }, listed(&ids));
    let remedy = Remedy::new(summary, [format!("scontrol requeue {}", ids.iter().join(","))]);
    remedy.with_effect("A requeued job loses its progress, and only batch jobs can be requeued.")
}

/// The update that turns the pending job `old` into `new`. `None` for a change that an update does
/// not reliably make.
pub(crate) fn update_job(id: &str, old: &JobLine, new: &JobLine) -> Option<String> {
    let changed = [
        match new.memory.filter(|_| new.memory != old.memory) {
            Some((Per::Node, size)) => Some(("MinMemoryNode", size.0.to_string())),
            Some((Per::Cpu, size)) => Some(("MinMemoryCPU", size.0.to_string())),
            Some(_) => return None,
            None => None,
        },
        new.time_limit
            .filter(|_| new.time_limit != old.time_limit)
            .map(|limit| ("TimeLimit", limit.to_string())),
        (new.partitions != old.partitions).then(|| ("Partition", new.partitions.join(","))),
        new.constraint
            .as_ref()
            .filter(|_| new.constraint != old.constraint)
            .map(|constraint| ("Features", constraint.to_string())),
        (new.reservation != old.reservation)
            .then(|| ("ReservationName", new.reservation.clone().unwrap_or_default())),
    ];
    let JobLine { memory, time_limit, partitions, constraint, reservation, .. } = old.clone();
    let is_all =
        JobLine { memory, time_limit, partitions, constraint, reservation, ..new.clone() } == *old;
    let words = changed.into_iter().flatten().map(|(key, value)| pair(key, &value)).join(" ");
    is_all.then(|| format!("scontrol update {} {words}", pair("JobId", id)))
}

/// A record for a node without GPUs that has not come yet. It is set down, or Slurm would try to
/// power it up.
pub(crate) fn placeholder_node(node: &Node) -> [String; 2] {
    let fields = [
        ("NodeName", node.name.clone()),
        ("Sockets", node.sockets.to_string()),
        ("CoresPerSocket", node.cores_per_socket.to_string()),
        ("ThreadsPerCore", node.threads_per_core.to_string()),
        ("CPUs", node.cpus.to_string()),
        ("RealMemory", node.memory.0.to_string()),
        ("Feature", node.features.join(",")),
    ];
    let words = fields.iter().map(|(key, value)| pair(key, value)).join(" ");
    [
        format!("scontrol create {words} State=CLOUD"),
        format!("scontrol update {} State=DOWN Reason=absent", pair("NodeName", &node.name)),
    ]
}
