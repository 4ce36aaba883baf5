//! Reserved cores that several of the owner's jobs get at once (rule `oversubscribe-inside`).

use itertools::Itertools;

use super::{Auditor, Finding, Log, Severity, sole};
use crate::cluster::{Cluster, Consumable, Job, Partition, Reservation, Rule, Sharing};
use crate::command::Remedy;
use crate::controller::describe_jobs;

pub(super) fn check(auditor: Auditor<'_>, log: &mut Log<'_>) {
    let cluster = auditor.cluster;
    for held in auditor.working() {
        let sharers = sharers(cluster, held);
        // Under `OverSubscribe=YES`, only jobs that ask for it share.
        let shares = |home: &&Partition| {
            home.sharing == Sharing::Force || sharers.iter().any(|job| job.partition == home.name)
        };
        let homes = cluster
            .partitions
            .iter()
            .filter(|home| home.jobs_per_core > 1 && home.sharing != Sharing::Exclusive);
        let homes = homes
            .filter(|home| held.nodes.iter().any(|&node| home.nodes.contains(node)))
            .filter(shares)
            .collect_vec();
        let Some(most) = homes.iter().map(|home| home.jobs_per_core).max() else { continue };
        let setting = |home: &&Partition| {
            let mode = if home.sharing == Sharing::Force { "FORCE" } else { "YES" };
            format!("Partition {} has OverSubscribe={mode}:{}.", home.name, home.jobs_per_core)
        };
        let jobs = describe_jobs(sharers.iter().copied(), &cluster.clock);
        let severity = if sharers.is_empty() { Severity::Warning } else { Severity::Error };
        let message = format!(
            "Up to {most} jobs share each core of {}, so it runs more than it holds.",
            held.name
        );
        let finding = Finding::new(Rule::OversubscribeInside, severity, &held.name, message)
            .also_about(sole(homes.iter().map(|home| &home.name)))
            .shown_by(homes.iter().map(setting))
            .shown_by((!sharers.is_empty()).then(|| format!("On the same cores now: {jobs}.")));
        log.add(finding, || {
            let mut remedy = Remedy::new("Stop the sharing.", []);
            homes
                .iter()
                .for_each(|home| remedy.set_in_partition(&home.name, "OverSubscribe", "NO"));
            vec![remedy.with_effect(
                "It stops on all nodes of the partition. Running jobs stay as they are.",
            )]
        });
    }
}

/// Its running jobs that have a core in common with another of them.
fn sharers<'a>(cluster: &'a Cluster, held: &Reservation) -> Vec<&'a Job> {
    let mut found = Vec::new();
    for &node in &held.nodes {
        // Where threads are handed out one by one, a common core proves nothing.
        if cluster.settings.consumable == Consumable::Cpu && cluster.nodes[node].cpus_per_core() > 1
        {
            continue;
        }
        let own =
            cluster.jobs_on(node).filter(|(job, _)| job.runs_in(&held.name) && !job.suspended);
        let shared = own.clone().filter(|(job, share)| {
            own.clone()
                .any(|(other, theirs)| other.id != job.id && theirs.cores.meets(&share.cores))
        });
        found.extend(shared.map(|(job, _)| job));
    }
    found
}
