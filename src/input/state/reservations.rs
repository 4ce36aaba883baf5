//! `scontrol -d show reservations`.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::nodes::on_node;
use super::read_time;
use super::record::Record;
use crate::cluster::{
    Access, Cluster, Comment, Extent, Flag, GpuCount, GpuType, Id, NodeId, Recurrence, Reservation, Schedule, Time,
    hostlist,
};
use crate::input::{InputError, values};

pub(super) fn add(cluster: &mut Cluster, records: &[Record<'_>], notes: &mut Vec<String>) -> Result<(), InputError> {
    let mut reserved = vec![false; cluster.nodes.len()];
    for record in records {
        let reservation = read(cluster, record, notes)?;
        if cluster.reservation(&reservation.name).is_some() {
            return Err(record.name().error(format!("{} is listed twice; give one snapshot only", reservation.name)));
        }
        reservation.nodes.iter().for_each(|&node| reserved[node.index()] = true);
        if reservation.schedule.occurrences(cluster.now(), &cluster.clock).next().is_some() {
            cluster.add_reservation(reservation);
        }
    }
    for (node, listed) in cluster.nodes.ids().zip(reserved) {
        // Slurm clears the word only some seconds after a reservation is deleted, so alone it proves nothing.
        let hidden = cluster.settings.hides_reservations && !listed;
        cluster.nodes[node].unlisted_use |= hidden && cluster.nodes[node].state.contains("RESERVED");
    }
    Ok(())
}

fn read(cluster: &Cluster, record: &Record<'_>, notes: &mut Vec<String>) -> Result<Reservation, InputError> {
    let name = record.name().value.to_owned();
    for always_printed in ["StartTime", "EndTime", "Nodes", "CoreCnt", "Flags", "TRES", "Users"] {
        record.require(always_printed)?;
    }
    let start =
        read_time(record, "StartTime", cluster)?.ok_or_else(|| record.name().error(format!("{name} has no start")))?;
    let end = read_time(record, "EndTime", cluster)?.unwrap_or(Time::PERMANENT);
    let names = record.optional("Nodes", hostlist::expand)?.unwrap_or_default();
    let nodes = names.iter().filter_map(|name| cluster.nodes.find(name)).sorted().dedup().collect_vec();
    let extent = extent(cluster, record, &nodes)?;
    let absent = hostlist::fold(names.iter().map(String::as_str).filter(|name| cluster.nodes.find(name).is_none()));
    if !absent.is_empty() {
        if matches!(extent, Extent::Partial { .. }) {
            return Err(record.require("Nodes")?.error(format!("the state lacks {absent}")));
        }
        notes.push(format!("reservation {name} names {absent}, which the state lacks"));
    }
    let flags = record.list("Flags");
    let flags = flags.iter().map(|flag| flag.split('=').next().unwrap_or_default());
    Ok(Reservation {
        name,
        schedule: Schedule { start, end: end.max(start), recurrence: flags.clone().find_map(Recurrence::named) },
        nodes,
        extent,
        flags: flags.filter_map(Flag::named).collect(),
        access: Access {
            users: record.list("Users"),
            accounts: record.list("Accounts"),
            groups: record.list("Groups"),
        },
        partition: record.text("PartitionName").map(str::to_owned),
        comment: record.optional("Comment", Comment::parse)?.flatten(),
    })
}

fn extent(cluster: &Cluster, record: &Record<'_>, nodes: &[NodeId]) -> Result<Extent, InputError> {
    let mut core_ids = BTreeMap::new();
    for (name, ids) in
        record.fields.iter().tuple_windows().filter(|(name, ids)| name.key == "NodeName" && ids.key == "CoreIDs")
    {
        let node = cluster
            .nodes
            .find(name.value)
            .ok_or_else(|| name.error(format!("the state lacks the node {}", name.value)))?;
        core_ids.insert(node, ids.parse(|list| on_node(&cluster.nodes[node], values::ids(list)?))?);
    }
    let gpus = record.optional("TRES", gpu_counts)?.unwrap_or_default();
    let all: usize = nodes.iter().map(|&node| cluster.nodes[node].core_count()).sum();
    let cores = record.optional("CoreCnt", values::count)?.unwrap_or(all);
    // 22.05 prints `CoreIDs` only after some seconds, so their absence does not make it a whole-node reservation.
    let whole = core_ids.is_empty() && gpus.is_empty() && cores >= all;
    Ok(if whole || nodes.is_empty() { Extent::WholeNodes } else { Extent::Partial { cores, core_ids, gpus } })
}

/// `gres/gpu` is the sum of the typed entries where there are any, and not GPUs of its own.
fn gpu_counts(tres: &str) -> Result<Vec<GpuCount>, String> {
    let mut counts = Vec::new();
    for (key, value) in tres.split(',').filter_map(|pair| pair.split_once('=')) {
        if key == "gres/gpu" || key.starts_with("gres/gpu:") {
            let (digits, factor) = value.strip_suffix('K').map_or((value, 1), |digits| (digits, 1024));
            let kind = GpuType(key.strip_prefix("gres/gpu:").map(str::to_owned));
            counts.push(GpuCount { kind, count: values::count(digits)? * factor });
        }
    }
    let typed = counts.iter().any(|count| count.kind.is_named());
    counts.retain(|count| count.count > 0 && count.kind.is_named() == typed);
    Ok(counts)
}
