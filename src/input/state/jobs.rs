//! `scontrol -d show jobs`.

use std::collections::HashSet;

use super::nodes::{Reported, cores_of_threads};
use super::record::{Field, Record};
use super::{gres, read_time};
use crate::cluster::time::{MINUTE, YEAR};
use crate::cluster::{Cluster, GpuSet, Id, Job, JobId, JobShare, NodeId, Time, hostlist};
use crate::input::{InputError, values};

/// Finished jobs still print their ids (rule `parser-traps`), so only the state tells what is held.
const HOLDING: [&str; 6] = ["RUNNING", "SUSPENDED", "CONFIGURING", "STOPPED", "SIGNALING", "RESIZING"];

/// `taken_at` is the state's own time, which `--now` may have moved the cluster's clock away from.
pub(super) fn add(
    cluster: &mut Cluster,
    records: &[Record<'_>],
    reported: &[Reported],
    taken_at: Time,
) -> Result<(), InputError> {
    let mut seen = HashSet::new();
    let mut explained = vec![(0, 0); cluster.nodes.len()];
    for record in records {
        let state = record.require("JobState")?.value;
        let holding = HOLDING.contains(&state);
        // Nodes and jobs are asked for at different moments, so a job that has just ended may still show on its node.
        let just_ended = || {
            Ok::<_, InputError>(
                state == "COMPLETING"
                    || read_time(record, "EndTime", cluster)?.is_some_and(|end| end + MINUTE > taken_at),
            )
        };
        if state == "PENDING" || !(holding || just_ended()?) {
            continue;
        }
        let job = match read(cluster, record) {
            Err(_) if !holding => continue,
            job => job?,
        };
        for share in &job.shares {
            let (cpus, gpus) = &mut explained[share.node.index()];
            *cpus += share.cores.len() * cluster.nodes[share.node].cpus_per_core();
            *gpus += share.gpus.len();
        }
        if holding && !seen.insert(job.id) {
            return Err(record.name().error(format!("job {} is listed twice; give one snapshot only", job.id)));
        }
        if holding && (job.end > cluster.now() || cluster.now() <= taken_at) {
            cluster.add_job(job);
        }
    }
    for (node, (reported, (cpus, gpus))) in cluster.nodes.ids().zip(reported.iter().zip(explained)) {
        cluster.nodes[node].unlisted_use |= reported.cpus > cpus || reported.gpus > gpus || reported.shared_gpus;
    }
    Ok(())
}

fn read(cluster: &Cluster, record: &Record<'_>) -> Result<Job, InputError> {
    record.require("EndTime")?;
    let start = read_time(record, "StartTime", cluster)?
        .ok_or_else(|| record.name().error("a running job has no StartTime"))?;
    let mut shares = Vec::new();
    for (position, _) in record.fields.iter().enumerate().filter(|(_, field)| field.key == "CPU_IDs") {
        let detail: Vec<Field<'_>> = record.fields.iter().skip(position - 1).take(4).copied().collect();
        if detail.iter().map(|field| field.key).ne(["Nodes", "CPU_IDs", "Mem", "GRES"]) {
            return Err(
                record.fields[position].error("expected Nodes=, CPU_IDs=, Mem= and GRES=; is the output cut short?")
            );
        }
        for name in detail[0].parse(hostlist::expand)? {
            let node =
                cluster.nodes.find(&name).ok_or_else(|| detail[0].error(format!("the state lacks the node {name}")))?;
            shares.push(JobShare {
                node,
                cores: detail[1].parse(|list| cores_of_threads(&cluster.nodes[node], list))?,
                memory: detail[2].parse(values::memory)?,
                gpus: detail[3].parse(|list| gpus(cluster, node, list))?,
            });
        }
    }
    Ok(Job {
        id: JobId::new(record.name().parse(|id| id.parse().map_err(|_| format!("`{id}` is not a job id")))?),
        user: record.require("UserId")?.value.split('(').next().unwrap_or_default().to_owned(),
        array_task: record
            .text("ArrayJobId")
            .zip(record.text("ArrayTaskId"))
            .map(|(array, task)| format!("{array}_{task}")),
        account: record.text("Account").map(str::to_owned),
        suspended: record.text("JobState") == Some("SUSPENDED"),
        // Releases that print no `Exclusive` say it with `OverSubscribe=NO` (rule `exclusive-multiplies-memory`).
        exclusive: record.text("Exclusive").map_or(record.text("OverSubscribe") == Some("NO"), |kind| kind == "NODE"),
        partition: record.require("Partition")?.value.to_owned(),
        reservation: record.text("Reservation").map(str::to_owned),
        start,
        end: read_time(record, "EndTime", cluster)?.unwrap_or(start + YEAR),
        shares,
    })
}

fn gpus(cluster: &Cluster, id: NodeId, list: &str) -> Result<GpuSet, String> {
    let (node, mut gpus) = (&cluster.nodes[id], GpuSet::default());
    for entry in gres::gpus(list) {
        let mut listed: GpuSet = entry.ids("IDX:")?;
        // GPUs without `File=` have no index, so any that are not yet spoken for will do.
        if listed.is_empty() {
            let of_type = node.gpus_where(|gpu| gpu.kind == entry.kind || !entry.kind.is_named());
            listed = of_type.without(&cluster.held_by_jobs(id, |_, _| true).gpus).lowest(entry.count()?);
        }
        if !listed.is_subset(&node.all_gpus()) {
            return Err(format!("{} has {} GPUs, so IDX:{listed} cannot be right", node.name, node.gpus.len()));
        }
        gpus.add(&listed);
    }
    Ok(gpus)
}
