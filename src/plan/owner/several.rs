//! The one line for the owner of an entry that is no plain reservation of equal shares.

use itertools::Itertools;

use super::OwnerJob;
use crate::cluster::{Cluster, Gres, Megabytes, Recurrence};
use crate::command::{JobLine, Per, quote};
use crate::plan::{LicenseHold, Placement};
use crate::request::{Batch, Request};

/// `job` is that of the first of the owner's reservations, whose placements are `own`.
pub(super) fn line(
    cluster: &Cluster,
    request: &Request,
    mut job: JobLine,
    own: &[&Placement],
) -> String {
    let reservations = own.iter().dedup_by(|one, other| one.request == other.request).collect_vec();
    let first = own.iter().filter(|made| made.request == own[0].request).collect_vec();
    if request.total.is_some() {
        let are_several = !reservations.iter().map(|made| made.schedule.occasion()).all_unique();
        let gpus =
            if are_several { 1 } else { first.iter().map(|made| made.holding.gpus.len()).sum() };
        for_total(&mut job, gpus, (!are_several).then_some(first.len()));
    }
    if let Some(shards) = request.shards {
        for_one_shard(&mut job, shards);
    }
    // Without `--partition`, a list goes to the default one and not to the reservation's.
    let homes = reservations.iter().filter_map(|made| made.home());
    job.partitions = homes.map(|home| home.partition.clone()).unique().collect();
    let names = reservations.iter().map(|made| (made.request.as_str(), made.schedule.recurrence));
    naming(cluster, own[0].entry(), job, &names.collect_vec())
}

/// So many GPUs, each with its share of what the job has on a node.
pub(in crate::plan) fn for_total(job: &mut JobLine, count: usize, nodes: Option<usize>) {
    let Some((per, gpus)) = &mut job.gpus else { return };
    let on_a_node = std::mem::replace(&mut gpus.count, count).max(1);
    *per = Per::Job;
    job.nodes = nodes.map(|nodes| (nodes, nodes));
    job.cpus_per_gpu = job.cpus_per_task.take().map(|cpus| cpus / on_a_node);
    job.memory = job.memory.map(|(_, size)| (Per::Gpu, Megabytes(size.0 / on_a_node as u64)));
}

/// One of as many jobs as there are shards.
fn for_one_shard(job: &mut JobLine, shards: usize) {
    job.gres.push(Gres { name: "shard".into(), kind: None, count: 1 });
    job.nodes = None;
    job.cpus_per_task = job.cpus_per_task.map(|cpus| (cpus / shards).max(1));
    job.memory = job.memory.map(|(per, size)| (per, Megabytes((size.0 / shards as u64).max(1))));
}

/// Slurm rejects a list with a name that has ended, so a list of dates is looked up when the line
/// is run.
fn naming(
    cluster: &Cluster,
    entry: &str,
    job: JobLine,
    names: &[(&str, Option<Recurrence>)],
) -> String {
    let dated = format!("{entry}-2");
    let ends =
        |(name, recurrence): &(&str, Option<_>)| name.starts_with(&dated) && recurrence.is_none();
    if !names.iter().any(ends) {
        let list = names.iter().map(|(name, _)| name).join(",");
        return JobLine { reservation: Some(list), ..job }.line("sbatch", cluster);
    }
    let others =
        names.iter().filter(|name| !ends(name)).map(|(name, _)| format!(",{name}")).join("");
    let has_totals = names
        .iter()
        .any(|(name, _)| name.starts_with(&dated) && name[dated.len()..].contains("part"));
    let suffix = if has_totals { "[0-9a-z-]*" } else { "[0-9-]*" };
    let pattern = quote(&format!("^{}{suffix} ", dated.replace('.', "[.]")));
    let line = JobLine { reservation: None, ..job }.line("sbatch", cluster);
    format!("{line} --reservation=$(sinfo -hT | grep -o {pattern} | xargs | tr ' ' ,){others}")
}

/// `holds` are those of one entry.
pub(super) fn for_licenses(
    cluster: &Cluster,
    batch: &Batch,
    holds: &[LicenseHold],
) -> Option<OwnerJob> {
    let first = holds.first()?;
    let request = batch.requests.iter().find(|request| request.entry() == first.entry)?;
    let allowed = |names: &[String]| names.iter().find(|name| !name.starts_with('-')).cloned();
    let job = JobLine {
        account: allowed(&request.access.accounts),
        qos: allowed(&request.qos),
        partitions: Vec::from_iter(
            request.partition.clone().or(allowed(&request.allowed_partitions)),
        ),
        licenses: first.licenses.clone(),
        time_limit: (!first.schedule.is_permanent()).then(|| first.schedule.length()),
        ..JobLine::default()
    };
    let longest =
        job.partitions.first().map_or(cluster.default_partition(), |name| cluster.partition(name));
    let longest = longest.and_then(|partition| partition.limits.max_time);
    let job =
        JobLine { time_limit: job.time_limit.map(|own| own.min(longest.unwrap_or(own))), ..job };
    let names =
        holds.iter().map(|hold| (hold.name.as_str(), hold.schedule.recurrence)).collect_vec();
    let command = naming(cluster, &first.entry, job, &names);
    Some(OwnerJob { request: first.entry.clone(), command, not_checked: Vec::new() })
}
