//! Nodes in JSON.

use serde_json::Value;

use super::values::{copy, first_of};
use crate::input::state::record::{Form, Kind, Place, Record};

const NODE: &[(&str, &str)] = &[
    ("CPUTot", "cpus"),
    ("Sockets", "sockets"),
    ("CoresPerSocket", "cores"),
    ("ThreadsPerCore", "threads"),
    ("RealMemory", "real_memory"),
    ("Gres", "gres"),
    ("GresUsed", "gres_used"),
    ("CPUAlloc", "alloc_cpus"),
    ("AllocMem", "alloc_memory"),
    ("CfgTRES", "tres"),
    ("AllocTRES", "tres_used"),
    ("AvailableFeatures", "features"),
    ("ActiveFeatures", "active_features"),
    ("CPUSpecList", "specialized_cpus"),
    ("MemSpecLimit", "specialized_memory"),
    ("Weight", "weight"),
    ("Owner", "owner"),
    ("Reason", "reason"),
    ("Topology", "topology"),
    ("Partitions", "partitions"),
    ("ReservationName", "reservation"),
    ("Version", "version slurmd_version"),
    ("LastBusyTime", "last_busy"),
    ("SlurmdStartTime", "slurmd_start_time"),
];

fn state(item: &Value, paths: &[&str]) -> Option<String> {
    let words =
        paths.iter().filter_map(|path| first_of(item, &[path])).filter(|words| !words.is_empty());
    Some(itertools::join(words, "+").replace(',', "+").to_ascii_uppercase())
        .filter(|state| !state.is_empty())
}

pub(super) fn node<'a>(item: &Value, place: Place<'a>) -> Record<'a> {
    let mut node =
        Record::new(Form::Json, Kind::Node, first_of(item, &["name"]).unwrap_or_default(), place);
    copy(&mut node, item, NODE);
    node.add_some("State", state(item, &["state", "state_flags"]));
    let restricted = first_of(item, &["res_cores_per_gpu"]).zip(first_of(item, &["gpu_spec"]));
    node.add_some(
        "RestrictedCoresPerGPU",
        restricted.map(|(count, cores)| format!("{count}({cores})")),
    );
    node
}

/// Since 23.02, `sinfo --json` has a row for each group of nodes that are alike, as its table has.
pub(super) fn group<'a>(item: &Value, place: Place<'a>) -> Record<'a> {
    let mut group = Record::new(
        Form::Table,
        Kind::Node,
        first_of(item, &["nodes/nodes"]).unwrap_or_default(),
        place,
    );
    let ranges = [
        ("CPUTot", "cpus"),
        ("Sockets", "sockets"),
        ("CoresPerSocket", "cores"),
        ("ThreadsPerCore", "threads"),
        ("RealMemory", "memory"),
        ("Weight", "weight"),
    ];
    for (key, range) in
        ranges.into_iter().filter(|(_, range)| item[range]["minimum"] == item[range]["maximum"])
    {
        group.add_some(key, first_of(&item[range], &["minimum"]));
    }
    let shared = [
        ("Gres", "gres/total"),
        ("GresUsed", "gres/used"),
        ("AvailableFeatures", "features/total"),
        ("ActiveFeatures", "features/active"),
        ("CPUSpecList", "resource_spec/cpus"),
        ("MemSpecLimit", "resource_spec/memory"),
        ("Reason", "reason/description"),
    ];
    copy(&mut group, item, &shared);
    group.add_some(
        "CPUAlloc",
        first_of(item, &["cpus/allocated"])
            .filter(|used| item["nodes"]["total"] == 1 || used == "0"),
    );
    group.add_some("State", state(item, &["node/state"]));
    group
}
