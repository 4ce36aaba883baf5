//! Reserved cores that several of the owner's jobs get at once (rule `oversubscribe-inside`).

use itertools::Itertools;

use super::{Auditor, Finding, FindingLog, Severity, only_name};
use crate::cluster::{Cluster, Consumable, Job, Partition, Reservation, Rule, Sharing};
use crate::command::Remedy;
use crate::controller::describe_jobs;

pub(super) fn check(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    let cluster = auditor.cluster;
    for reservation in auditor.job_reservations() {
        let sharers = sharers(cluster, reservation);
        // Under `OverSubscribe=YES`, only jobs that ask for it share.
        let shares = |partition: &&Partition| {
            partition.sharing == Sharing::Force
                || sharers.iter().any(|job| job.partition == partition.name)
        };
        let partitions = cluster.partitions.iter().filter(|partition| {
            partition.jobs_per_core > 1 && partition.sharing != Sharing::Exclusive
        });
        let partitions = partitions
            .filter(|partition| {
                reservation.nodes.iter().any(|&node| partition.nodes.contains(node))
            })
            .filter(shares)
            .collect_vec();
        let Some(most) = partitions.iter().map(|partition| partition.jobs_per_core).max() else {
            continue;
        };
        let setting = |partition: &&Partition| {
            let mode = if partition.sharing == Sharing::Force { "FORCE" } else { "YES" };
            format!(
                "Partition {} has OverSubscribe={mode}:{}.",
                partition.name, partition.jobs_per_core
            )
        };
        let jobs = describe_jobs(sharers.iter().copied(), &cluster.clock);
        let severity = if sharers.is_empty() { Severity::Warning } else { Severity::Error };
        let message = format!(
            "Up to {most} jobs share each core of {}, so it runs more than it holds.",
            reservation.name
        );
        let finding = Finding::new(Rule::OversubscribeInside, severity, &reservation.name, message)
            .with_names(only_name(partitions.iter().map(|partition| &partition.name)))
            .with_evidence(partitions.iter().map(setting))
            .with_evidence(
                (!sharers.is_empty()).then(|| format!("On the same cores now: {jobs}.")),
            );
        log.add(finding, || {
            let mut remedy = Remedy::new("Stop the sharing.", []);
            for partition in &partitions {
                remedy.set_in_partition(&partition.name, "OverSubscribe", "NO");
            }
            vec![remedy.with_effect(
                "It stops on all nodes of the partition. Running jobs stay as they are.",
            )]
        });
    }
}

/// Its running jobs that have a core in common with another of them.
fn sharers<'a>(cluster: &'a Cluster, reservation: &Reservation) -> Vec<&'a Job> {
    let mut found = Vec::new();
    for &node in &reservation.nodes {
        // Where threads are handed out one by one, a common core proves nothing.
        if cluster.settings.consumable == Consumable::Cpu && cluster.nodes[node].cpus_per_core() > 1
        {
            continue;
        }
        let own = cluster
            .jobs_on(node)
            .filter(|(job, _)| job.runs_in(&reservation.name) && !job.suspended);
        let shared = own.clone().filter(|(job, share)| {
            own.clone()
                .any(|(other, theirs)| other.id != job.id && theirs.cores.meets(&share.cores))
        });
        found.extend(shared.map(|(job, _)| job));
    }
    found
}
