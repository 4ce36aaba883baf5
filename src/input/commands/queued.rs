//! What a pending job asks for, from its fields in `scontrol show job`.

use super::job_resources::{set_gpus, set_gres, with_count};
use crate::cluster::time::YEAR;
use crate::cluster::{Cluster, hostlist, licenses};
use crate::command::{Constraint, JobLine, Origin, Per};
use crate::input::state::QueuedJob;
use crate::input::values;

/// The pending job with this id, which may be that of an array, of one of its tasks, or of a
/// component of a heterogeneous job.
pub(crate) fn queued_job(queue: &[QueuedJob], id: &str, cluster: &Cluster) -> Option<JobLine> {
    let (whole, task) = id.split_once('_').unwrap_or((id, ""));
    let has_task = |job: &QueuedJob| {
        let tasks = job.field("ArrayTaskId").unwrap_or_default();
        task.is_empty() || values::count(task).is_ok_and(|task| lists_task(tasks, task))
    };
    let is_meant = |job: &&QueuedJob| {
        job.name == id
            || job.field("JobId") == Some(id)
            || (job.field("ArrayJobId") == Some(whole) && has_task(job))
    };
    queue.iter().find(is_meant).map(|job| read(job, id, cluster))
}

/// Whether a list such as `1,4-20:4%2` has the task. One that `scontrol` has cut short is taken to
/// have all later tasks, which ask for the same.
fn lists_task(list: &str, task: usize) -> bool {
    let list = list.split('%').next().unwrap_or_default();
    let (list, is_cut) = match list.strip_suffix("...") {
        Some(start) => (start.rsplit_once(',').map_or("", |(whole_ranges, _)| whole_ranges), true),
        None => (list, false),
    };
    let ranges = list.split(',').filter_map(|range| {
        let (range, step) = range.split_once(':').unwrap_or((range, "1"));
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let [low, high, step] = [low, high, step].map(|number| values::count(number).ok());
        Some((low?, high?, step?.max(1)))
    });
    ranges
        .clone()
        .any(|(low, high, step)| (low..=high).contains(&task) && (task - low).is_multiple_of(step))
        || (is_cut && ranges.clone().all(|(_, high, _)| high < task))
}

/// Every pending job. An array's waiting tasks are one.
pub(crate) fn queued_jobs(queue: &[QueuedJob], cluster: &Cluster) -> Vec<JobLine> {
    queue.iter().filter_map(|job| Some(read(job, job.field("JobId")?, cluster))).collect()
}

/// An array's own id stands for all of its tasks, so it is used only where their list is stepped or
/// cut short.
fn address(name: &str) -> String {
    let Some((array, tasks)) = name.split_once('_') else { return name.to_owned() };
    let tasks = tasks.trim_matches(['[', ']']).split('%').next().unwrap_or_default();
    match tasks {
        _ if tasks.contains([':', '.']) || tasks.is_empty() => array.to_owned(),
        _ if tasks.contains([',', '-']) => format!("{array}_[{tasks}]"),
        _ => format!("{array}_{tasks}"),
    }
}

fn read(record: &QueuedJob, id: &str, cluster: &Cluster) -> JobLine {
    let text = |key: &str| record.field(key).map(str::to_owned);
    // Slurm prints `*` or 0 for what was not asked.
    let part = |key: &str, position: usize| {
        values::count(record.field(key)?.split(':').nth(position)?).ok().filter(|&count| count > 0)
    };
    let nodes = |key: &str| {
        let names =
            record.field(key).and_then(|list| hostlist::expand(list).ok()).unwrap_or_default();
        names.iter().filter_map(|name| cluster.nodes.find(name)).collect()
    };
    let of_gpus = |key: &str| {
        record.field(key)?.split(',').find_map(|entry| {
            entry.trim_start_matches("gres/").trim_start_matches("gres:").strip_prefix("gpu")
        })
    };
    let per_gpu = |key: &str| of_gpus(key)?.rsplit([':', '=']).next();
    let memory = [
        (Per::Gpu, per_gpu("MemPerTres")),
        (Per::Cpu, record.field("MinMemoryCPU")),
        (Per::Node, record.field("MinMemoryNode")),
    ];
    let node_range = record.field("NumNodes").and_then(|range| range.split_once('-'));
    let mut job = JobLine {
        origin: Origin::Queue {
            id: id.to_owned(),
            address: address(&record.name),
            reason: text("Reason").map(|reason| reason.trim_end_matches(',').to_owned()),
        },
        user: record.field("UserId").and_then(|user| user.split('(').next()).map(str::to_owned),
        account: text("Account"),
        qos: text("QOS"),
        partitions: record
            .field("Partition")
            .into_iter()
            .flat_map(|list| list.split(','))
            .map(str::to_owned)
            .collect(),
        reservation: text("Reservation"),
        required_nodes: nodes("ReqNodeList"),
        excluded_nodes: nodes("ExcNodeList"),
        constraint: record.field("Features").and_then(Constraint::parse),
        // A lone number is only the scheduler's estimate, and sets no upper limit.
        nodes: node_range
            .and_then(|(least, most)| values::count(least).ok().zip(values::count(most).ok())),
        tasks: part("NumTasks", 0),
        tasks_per_node: part("NtasksPerN:B:S:C", 0),
        tasks_per_socket: part("NtasksPerN:B:S:C", 2),
        tasks_per_core: part("NtasksPerN:B:S:C", 3),
        cpus_per_task: part("CPUs/Task", 0).filter(|&count| count > 1),
        threads_per_core: part("ReqB:S:C:T", 3),
        cpus_per_node: part("MinCPUsNode", 0),
        cpus_per_gpu: per_gpu("CpusPerTres").and_then(|count| values::count(count).ok()),
        memory: memory.into_iter().find_map(|(per, size)| Some((per, values::memory(size?).ok()?))),
        enforces_binding: record.field("GresEnforceBind") == Some("Yes"),
        exclusive: record
            .field("Exclusive")
            .map_or(record.field("OverSubscribe") == Some("NO"), |kind| kind == "NODE"),
        time_limit: Some(
            record
                .field("TimeMin")
                .or(record.field("TimeLimit"))
                .map_or(YEAR, |limit| values::duration(limit).unwrap_or(YEAR)),
        ),
        ..JobLine::default()
    };
    if record.field("TimeLimit") == Some("Partition_Limit") {
        job.time_limit = None;
    }
    if record.field("TresPerNode").is_some_and(|list| !set_gres(&mut job, list)) {
        job.unmodelled.push("TresPerNode".into());
    }
    match record.field("Licenses").map(licenses) {
        Some(Some(amounts)) if amounts.keys().all(|name| !name.contains('|')) => {
            job.licenses = amounts
        }
        Some(_) => job.unmodelled.push("Licenses".into()),
        None => {}
    }
    for (key, per) in [("TresPerTask", Per::Task), ("TresPerJob", Per::Job)] {
        let Some(amount) = of_gpus(key).map(|amount| amount.trim_start_matches([':', '='])) else {
            continue;
        };
        let several = record.field(key).is_some_and(|list| list.contains(','));
        if !set_gpus(&mut job, per, &with_count(amount)) || several {
            job.unmodelled.push(key.to_owned());
        }
    }
    let beyond =
        ["TresPerSocket", "NtasksPerTRES"].into_iter().filter(|key| record.field(key).is_some());
    let shapes = ["Socks/Node", "CoreSpec"].into_iter().filter(|key| part(key, 0).is_some());
    job.unmodelled.extend(beyond.chain(shapes).map(str::to_owned));
    job
}
