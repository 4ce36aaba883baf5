//! The changes to partitions after which the owner's job gets onto a node.

use itertools::Itertools;

use super::{Draft, Target};
use crate::cluster::{
    Cluster, Defaults, IdSet, Limits, Megabytes, MemoryDefault, NodeId, Partition, Sharing,
};
use crate::plan::commands::route::unused_partition_name;
use crate::plan::owner::Owner;

pub(super) fn admit_owners(draft: &mut Draft, targets: &[Target<'_>]) {
    let mut in_part = IdSet::default();
    for (_, nodes) in targets.iter().filter(|(request, _)| !request.shape.whole_node) {
        in_part.add(nodes);
    }
    for position in 0..draft.cluster.partitions.len() {
        let partition = &draft.cluster.partitions[position];
        if partition.exclusive_user
            && partition.takes_outsiders()
            && partition.nodes.meets(&in_part)
        {
            stop_owning(draft, position, &in_part);
        }
    }
    let mut closed = IdSet::default();
    for (request, nodes) in targets.iter().filter(|(request, _)| request.partition.is_none()) {
        closed.add(&Owner::of_request(&draft.cluster, request).closed_among(nodes));
    }
    if !closed.is_empty() {
        add_partition(draft, closed);
    }
}

/// Takes the nodes out of a partition with `ExclusiveUser`, or drops that setting if it would have
/// none left.
fn stop_owning(draft: &mut Draft, position: usize, nodes: &IdSet<NodeId>) {
    let mut partition = draft.cluster.partitions[position].clone();
    let name = partition.name.clone();
    let leaving = partition.nodes.within(nodes);
    let staying = partition.nodes.without(nodes);
    let drop_keys = |partition: &mut Partition, keys: &[&str]| {
        partition.conf.retain(|(key, _)| !keys.iter().any(|other| other.eq_ignore_ascii_case(key)));
    };
    if staying.is_empty() {
        drop_keys(&mut partition, &["ExclusiveUser", "Exclusive"]);
        partition.exclusive_user = false;
        draft.actions.push(format!("drop ExclusiveUser from partition {name}"));
        draft.side_effects.push(format!("Users then share the nodes of {name}."));
    } else {
        let names = draft.cluster.nodes.hostlist(leaving.iter());
        drop_keys(&mut partition, &["Nodes"]);
        partition.conf.insert(0, ("Nodes".into(), draft.cluster.nodes.hostlist(staying.iter())));
        partition.nodes = staying;
        draft.actions.push(format!("take {names} out of partition {name}"));
        draft.side_effects.push(format!("Jobs of {name} lose all of {names}."));
    }
    draft.set(line(&partition));
    draft.cluster.partitions[position] = partition;
}

/// It takes only jobs that name a reservation, so it opens the nodes to nobody else.
fn add_partition(draft: &mut Draft, nodes: IdSet<NodeId>) {
    let cluster = &draft.cluster;
    let name = unused_partition_name(cluster, "carve-outs");
    let others = cluster.partitions.iter().filter(|other| other.nodes.meets(&nodes)).collect_vec();
    // Jobs with and without FORCE never share a node.
    let is_oversubscribed =
        !others.is_empty() && others.iter().all(|other| other.sharing == Sharing::Force);
    let topology = others.iter().find_map(|other| other.topology.clone());
    let memory = memory_per_cpu(cluster, &nodes);
    // A `PartitionName=DEFAULT` line could set any of these otherwise.
    let mut conf = vec![
        ("Nodes", cluster.nodes.hostlist(nodes.iter())),
        ("ReqResv", "YES".into()),
        ("Default", "NO".into()),
        ("State", "UP".into()),
        ("OverSubscribe", if is_oversubscribed { "FORCE:1" } else { "NO" }.into()),
        ("MaxTime", "INFINITE".into()),
        ("DefMemPerCPU", memory.0.to_string()),
    ];
    let is_closed = |other: &&Partition| !other.is_open_to_all();
    let lists = ["AllowAccounts", "AllowGroups", "AllowQos"]
        .into_iter()
        .filter(|_| others.iter().all(is_closed));
    conf.extend(lists.map(|key| (key, "ALL".into())));
    conf.extend(topology.clone().map(|name| ("Topology", name)));
    draft.actions.push(format!("add the partition {name} for the owner's jobs"));
    draft.side_effects.push(format!(
        "Jobs in a reservation can use {name}, past the other partitions' lists and limits."
    ));
    let partition = Partition {
        name,
        nodes,
        is_up: true,
        defaults: Defaults { memory: Some(MemoryDefault::PerCpu(memory)), ..Defaults::default() },
        sharing: if is_oversubscribed { Sharing::Force } else { Sharing::No },
        jobs_per_core: 1,
        limits: Limits { needs_reservation: true, ..Limits::default() },
        priority_tier: 1,
        topology,
        conf: conf.into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
        ..Partition::default()
    };
    draft.set(line(&partition));
    draft.cluster.partitions.push(partition);
}

/// An even share on the smallest of the nodes.
fn memory_per_cpu(cluster: &Cluster, nodes: &IdSet<NodeId>) -> Megabytes {
    let shares = nodes
        .iter()
        .map(|node| &cluster.nodes[node])
        .map(|node| node.usable_memory().0 / node.cpus.max(1) as u64);
    let most = match cluster.settings.max_memory {
        Some(MemoryDefault::PerCpu(most)) => Some(most.0),
        _ => None,
    };
    Megabytes(shares.chain(most).min().unwrap_or(1).max(1))
}

fn line(partition: &Partition) -> String {
    let settings = partition.conf.iter().map(|(key, value)| format!(" {key}={value}"));
    format!("PartitionName={}{}", partition.name, settings.format(""))
}
