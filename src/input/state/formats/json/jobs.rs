//! Jobs in JSON.

use itertools::Itertools;
use serde_json::Value;

use super::values::{copy, first_of, minutes, text};
use crate::cluster::hostlist;
use crate::input::state::record::{Form, Kind, Place, Record};

const ANY_JOB: &[(&str, &str)] = &[
    ("Account", "account"),
    ("QOS", "qos"),
    ("Partition", "partition"),
    ("Reservation", "resv_name"),
    ("NodeList", "nodes"),
    ("NumCPUs", "cpus"),
    ("AllocTRES", "tres_alloc_str"),
    ("TresPerNode", "tres_per_node"),
];

const PENDING_JOB: &[(&str, &str)] = &[
    ("Reason", "state_reason"),
    ("Priority", "priority"),
    ("EligibleTime", "eligible_time"),
    ("ReqNodeList", "required_nodes"),
    ("ExcNodeList", "excluded_nodes"),
    ("NumTasks", "tasks"),
    ("MinCPUsNode", "minimum_cpus_per_node"),
    ("Features", "features"),
    ("Licenses", "licenses"),
    ("CpusPerTres", "cpus_per_tres"),
    ("MemPerTres", "memory_per_tres"),
    ("TresPerJob", "tres_per_job"),
    ("TresPerSocket", "tres_per_socket"),
    ("TresPerTask", "tres_per_task"),
];

/// The value, unless it is one of the ways in which Slurm says that a count is not set.
fn positive(item: &Value, key: &str) -> Option<String> {
    first_of(item, &[key]).filter(|value| {
        value.parse::<u64>().is_ok_and(|number| number > 0 && ![0xfffe, 0xffff].contains(&number))
    })
}

pub(super) fn job<'a>(item: &Value, place: Place<'a>) -> Record<'a> {
    let mut job =
        Record::new(Form::Json, Kind::Job, first_of(item, &["job_id"]).unwrap_or_default(), place);
    copy(&mut job, item, ANY_JOB);
    let user = first_of(item, &["user_name"]).filter(|name| !name.is_empty());
    job.add_some("UserId", user.or_else(|| first_of(item, &["user_id"])));
    job.add_some("JobState", state(item));
    for (key, path) in [
        ("StartTime", "start_time"),
        ("EndTime", "end_time"),
        ("SubmitTime", "submit_time"),
        ("LastSchedEval", "last_sched_evaluation"),
    ] {
        job.add_some(
            key,
            item.get(path).map(|_| positive(item, path).unwrap_or_else(|| "Unknown".into())),
        );
    }
    if let Some(array) = positive(item, "array_job_id") {
        job.add("ArrayJobId", array);
        job.add_some("ArrayTaskId", first_of(item, &["array_task_id", "array_task_string"]));
    }
    if let Some(whole) = positive(item, "het_job_id") {
        job.add("HetJobId", whole);
        job.add_some("HetJobOffset", first_of(item, &["het_job_offset"]));
    }
    add_sharing(&mut job, item);
    if job.value("JobState") == Some("PENDING") {
        add_request(&mut job, item);
    } else {
        add_allocation(&mut job, item);
    }
    job
}

/// As in `scontrol`, the flag COMPLETING hides the state under it.
fn state(item: &Value) -> Option<String> {
    let states = first_of(item, &["job_state"])?.to_ascii_uppercase();
    if states.contains("COMPLETING") {
        return Some("COMPLETING".into());
    }
    states.split(',').next().map(str::to_owned)
}

fn add_sharing(job: &mut Record<'_>, item: &Value) {
    let sharing = first_of(item, &["shared"]).unwrap_or_default().to_ascii_uppercase();
    let is_whole = sharing == "NONE"
        || item["job_resources"]["nodes"]["whole"] == true
        || first_of(item, &["exclusive"]).is_some_and(|word| word == "true" || word == "NODE");
    let exclusive = match sharing.as_str() {
        _ if is_whole => "NODE",
        kind @ ("USER" | "MCS" | "TOPO") => kind,
        _ => "NO",
    };
    job.add("Exclusive", exclusive.to_owned());
    let shares = matches!(sharing.as_str(), "OVERSUBSCRIBE" | "SHARED");
    job.add("OverSubscribe", if shares { "YES" } else { "NO" });
}

/// Adds what a pending job asks for.
fn add_request(job: &mut Record<'_>, item: &Value) {
    copy(job, item, PENDING_JOB);
    job.add_some("TimeLimit", minutes(item, &["time_limit"]));
    job.add_some("TimeMin", minutes(item, &["time_minimum"]));
    let range =
        first_of(item, &["node_count"]).into_iter().chain(positive(item, "max_nodes")).join("-");
    job.add("NumNodes", range);
    job.add("CPUs/Task", positive(item, "cpus_per_task").unwrap_or_else(|| "1".into()));
    let or = |key: &str, unset: &str| positive(item, key).unwrap_or_else(|| unset.into());
    job.add(
        "ReqB:S:C:T",
        [
            "0".into(),
            or("sockets_per_board", "0"),
            or("cores_per_socket", "*"),
            or("threads_per_core", "*"),
        ]
        .join(":"),
    );
    job.add(
        "NtasksPerN:B:S:C",
        [
            or("tasks_per_node", "0"),
            or("tasks_per_board", "0"),
            or("tasks_per_socket", "*"),
            or("tasks_per_core", "*"),
        ]
        .join(":"),
    );
    job.add("Socks/Node", or("sockets_per_node", "*"));
    job.add("CoreSpec", or("core_spec", "*"));
    job.add_some("NtasksPerTRES", positive(item, "tasks_per_tres"));
    match first_of(item, &["memory_per_cpu"]) {
        Some(size) => job.add("MinMemoryCPU", format!("{size}M")),
        None => job.add_some(
            "MinMemoryNode",
            first_of(item, &["memory_per_node"])
                .map(|size| if size == "0" { size } else { format!("{size}M") }),
        ),
    }
    let binds = first_of(item, &["flags"]).is_some_and(|flags| {
        flags.contains("GRES_BINDING_ENFORCED") || flags.contains("GRES_ENFORCE_BIND")
    });
    job.add_some("GresEnforceBind", binds.then_some("Yes"));
}

/// The members of a list, or the values of an object whose keys are numbers, each with its number.
fn numbered(value: &Value) -> Vec<(u64, &Value)> {
    match value {
        Value::Array(items) => (0..)
            .zip(items)
            .map(|(position, item)| (item["index"].as_u64().unwrap_or(position), item))
            .collect(),
        Value::Object(items) => {
            items.iter().filter_map(|(key, item)| Some((key.parse().ok()?, item))).collect()
        }
        _ => Vec::new(),
    }
}

/// What `scontrol -d` prints for each node, with the cores as `SocketCores=socket:core,...`.
fn add_allocation(job: &mut Record<'_>, item: &Value) {
    let resources = &item["job_resources"];
    let shares =
        numbered(resources.pointer("/nodes/allocation").unwrap_or(&resources["allocated_nodes"]));
    for (position, share) in shares.into_iter().sorted_by_key(|(position, _)| *position) {
        let listed = || {
            hostlist::expand(resources["nodes"].as_str()?).ok()?.into_iter().nth(position as usize)
        };
        let Some(name) = first_of(share, &["name", "nodename"]).or_else(listed) else { continue };
        let is_held = |(_, core): &(u64, &Value)| {
            text(core.get("status").unwrap_or(core))
                .is_some_and(|status| !status.contains("UNALLOCATED") && status != "INVALID")
        };
        let sockets = numbered(&share["sockets"]);
        let cores = sockets.iter().flat_map(|(socket, detail)| {
            let cores = numbered(detail.get("cores").unwrap_or(&share["cores"]));
            cores.into_iter().filter(is_held).map(move |(core, _)| format!("{socket}:{core}"))
        });
        job.add("Nodes", name);
        job.add("SocketCores", cores.collect_vec().join(","));
        // v0.0.37 lists the sockets and the cores apart, so every pairing is only an upper bound.
        if sockets.len() > 1 && numbered(&share["cores"]).len() > 1 {
            job.add("CPUs", first_of(share, &["cpus"]).unwrap_or_default());
        }
        job.add(
            "Mem",
            first_of(share, &["memory/allocated", "memory_allocated", "memory"])
                .unwrap_or_else(|| "0".into()),
        );
        job.add_some("GRES", text(&item["gres_detail"][position as usize]));
    }
}
