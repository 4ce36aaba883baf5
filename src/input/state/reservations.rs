//! Existing reservations.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::core_ids::on_node;
use super::entry::Entry;
use super::findings::{Findings, NODES, RESERVATIONS, briefly};
use super::gres;
use super::record::Form;
use super::times::read_span;
use crate::cluster::{
    Access, Cluster, Comment, Extent, Flag, GapStatus, GpuCount, GpuType, Gres, Id, Label, NodeId,
    Recurrence, Reservation, Schedule, Time, Topic, Trimmings, hostlist,
};
use crate::input::{InputError, values};

const TRIMMINGS: [&str; 5] =
    ["AllowedPartitions", "BurstBuffer", "Licenses", "MaxStartDelay", "QOS"];
const DEFAULT_PURGE_TIME: &str = "PURGE_COMP=00:05:00";

/// `nodes` are the entries of the cluster's nodes, in order. `are_listed` is whether Slurm was
/// asked for reservations.
pub(super) fn add(
    cluster: &mut Cluster,
    entries: &[Entry<'_>],
    nodes: &[Entry<'_>],
    are_listed: bool,
    findings: &mut Findings,
) -> Result<(), InputError> {
    let mut reserved = vec![false; nodes.len()];
    let mut unclear = Vec::new();
    for entry in entries {
        let names = entry.optional("Nodes", hostlist::expand)?.unwrap_or_default();
        let (members, absent): (Vec<_>, Vec<_>) = names
            .iter()
            .map(|name| cluster.nodes.find(name).ok_or(name.as_str()))
            .partition_result();
        members.iter().for_each(|&node| reserved[node.index()] = true);
        if let Some(absent) = briefly(absent.iter().copied()) {
            findings.note(
                Topic::Truncated,
                GapStatus::Missing,
                format!("reservation {} names {absent}, which the state lacks", entry.name),
                Some(NODES),
            );
        }
        // `sinfo -T` does not say how much of a node is reserved.
        if entry.form() == Form::Table {
            unclear.extend(members);
            continue;
        }
        let mut reservation = read(cluster, entry, members.into_iter().sorted().dedup().collect())?;
        // Its totals cover the absent nodes too, so only the cores that it prints are known to be
        // here.
        if let (Extent::Partial { cores, core_ids, gpus }, false) =
            (&mut reservation.extent, absent.is_empty())
        {
            *cores = core_ids.values().map(|ids| ids.len()).sum();
            gpus.clear();
            unclear.extend(&reservation.nodes);
        }
        if reservation.schedule.occurrences(cluster.now(), &cluster.clock).next().is_some() {
            cluster.add_reservation(reservation);
        }
    }

    // Slurm clears the word only some seconds after a reservation is deleted, so in a full list it
    // proves nothing.
    let is_partial = cluster.settings.hides_reservations || !are_listed;
    let says_so = |node: &NodeId| {
        ["RESERVED", "MAINTENANCE"].iter().any(|word| cluster.nodes[*node].state.contains(word))
    };
    unclear.extend(
        cluster.nodes.ids().filter(|node| is_partial && !reserved[node.index()] && says_so(node)),
    );
    let known: HashSet<&str> = entries.iter().map(|entry| &*entry.name).collect();
    // The name is a node's last field, so any text after it has been taken for more of it.
    let is_known = |name: &str| {
        known.contains(name) || name.match_indices(' ').any(|(end, _)| known.contains(&name[..end]))
    };
    let names_another = |node: &NodeId| {
        nodes[node.index()].text("ReservationName").is_some_and(|name| !is_known(name))
    };
    let strays = cluster.nodes.ids().filter(names_another).collect_vec();
    if is_partial {
        unclear.extend(strays);
    } else {
        let fact = "names a reservation that is not listed, so that was just deleted, or the list \
                    is truncated or hidden by PrivateData";
        findings.note_on(
            strays.iter().map(|&node| cluster.nodes[node].name.as_str()),
            Topic::Reservations,
            GapStatus::Conflicting,
            fact,
            Some(RESERVATIONS),
        );
    }
    unclear.iter().for_each(|&node| cluster.nodes[node].unlisted_use = true);
    let topic = if cluster.settings.hides_reservations {
        Topic::PrivateDataHides
    } else {
        Topic::Reservations
    };
    let fact = "in a reservation that the state does not describe, so nothing is planned there";
    findings.note_on(
        unclear.iter().unique().map(|&node| cluster.nodes[node].name.as_str()),
        topic,
        GapStatus::Missing,
        fact,
        Some(RESERVATIONS),
    );

    let is_uncommented = |entry: &&Entry<'_>| {
        entry.form() == Form::Json && !entry.has("Comment") && cluster.release.has_comments()
    };
    let partial = entries
        .iter()
        .filter(is_uncommented)
        .filter(|entry| cluster.reservation(&entry.name).is_some_and(|held| !held.is_whole()));
    let fact =
        "JSON leaves out a reservation's comment, so it is assumed to record no memory budget";
    findings.note_on(
        partial.map(|entry| &*entry.name),
        Topic::Reservations,
        GapStatus::Assumed,
        fact,
        Some(RESERVATIONS),
    );
    Ok(())
}

fn read(
    cluster: &Cluster,
    entry: &Entry<'_>,
    nodes: Vec<NodeId>,
) -> Result<Reservation, InputError> {
    for always_printed in ["StartTime", "EndTime", "Nodes", "CoreCnt", "Users"] {
        entry.require(always_printed)?;
    }
    let [start, end] = read_span(entry, "Duration", &cluster.clock.zone)?;
    let start = start.ok_or_else(|| entry.error(format!("{} has no start", entry.name)))?;
    let flags = entry.list("Flags");
    let purge_time =
        flags.iter().find(|flag| flag.starts_with("PURGE_COMP=") && *flag != DEFAULT_PURGE_TIME);
    let settings = TRIMMINGS.iter().filter_map(|&key| Some((key, entry.text(key)?.to_owned())));
    let flags = flags.iter().map(|flag| flag.split('=').next().unwrap_or_default());
    let end = end.unwrap_or(Time::PERMANENT).max(start);
    let floats = flags.clone().any(|flag| flag == Flag::TimeFloat.name());
    let tres = entry.list("TRES");
    let gres =
        tres.iter().filter(|one| one.starts_with("gres/")).filter_map(|one| Gres::parse(one));
    Ok(Reservation {
        name: entry.name.to_string(),
        schedule: Schedule {
            start,
            end: if floats { end.max(Time::PERMANENT) } else { end },
            recurrence: flags.clone().find_map(Recurrence::named),
        },
        extent: extent(cluster, entry, &nodes)?,
        shards: entry.optional("TRES", |tres| shard_count(cluster, tres))?.unwrap_or(0),
        nodes,
        flags: flags.filter_map(Flag::named).collect(),
        access: Access {
            users: entry.list("Users"),
            accounts: entry.list("Accounts"),
            groups: entry.list("Groups"),
        },
        partition: entry.text("PartitionName").map(str::to_owned),
        comment: entry.optional("Comment", Comment::parse)?.flatten(),
        label: entry.text("Comment").map(Label::parse).unwrap_or_default(),
        trimmings: Trimmings {
            printed_comment: entry
                .text("Comment")
                .or((entry.form() != Form::Json).then_some(""))
                .map(str::to_owned),
            features: entry.text("Features").map(str::to_owned),
            settings: settings.chain(purge_time.map(|flag| ("Flags", flag.clone()))).collect(),
            start_delay: entry.text("MaxStartDelay").and_then(|delay| values::duration(delay).ok()),
            gres: gres.filter(|gres| gres.name != "gpu").collect(),
            floating_end: floats.then_some(end),
        },
        planned_ids: BTreeMap::new(),
    })
}

fn extent(cluster: &Cluster, entry: &Entry<'_>, nodes: &[NodeId]) -> Result<Extent, InputError> {
    let mut core_ids = BTreeMap::new();
    let fields = entry.records[0].fields.iter();
    let printed = fields
        .tuple_windows()
        .filter(|(name, ids)| name.key == "NodeName" && ids.key == "CoreIDs")
        .collect_vec();
    for (name, ids) in &printed {
        if let Some(node) =
            cluster.nodes.find(&name.value).filter(|&node| !cluster.nodes[node].unstated.cpus)
        {
            core_ids
                .insert(node, ids.parse(|list| on_node(&cluster.nodes[node], values::ids(list)?))?);
        }
    }
    let gpus = entry.optional("TRES", gpu_counts)?.unwrap_or_default();
    let all: usize = nodes.iter().map(|&node| cluster.nodes[node].core_count()).sum();
    let cores = entry.optional("CoreCnt", values::count)?.unwrap_or(all);
    // 22.05 prints `CoreIDs` only after some seconds, so their absence does not make it a
    // whole-node reservation.
    let whole = printed.is_empty() && gpus.is_empty() && cores >= all;
    Ok(if whole || nodes.is_empty() {
        Extent::WholeNodes
    } else {
        Extent::Partial { cores, core_ids, gpus }
    })
}

/// `gres/gpu` is the sum of the typed entries where there are any, and not GPUs of its own.
fn gpu_counts(tres: &str) -> Result<Vec<GpuCount>, String> {
    let mut counts = Vec::new();
    for (key, value) in tres.split(',').filter_map(|pair| pair.split_once('=')) {
        if key == "gres/gpu" || key.starts_with("gres/gpu:") {
            let kind = GpuType(key.strip_prefix("gres/gpu:").map(str::to_owned));
            counts.push(GpuCount { kind, count: gres::amount(value)? });
        }
    }
    let typed = counts.iter().any(|count| count.kind.is_named());
    counts.retain(|count| count.count > 0 && count.kind.is_named() == typed);
    Ok(counts)
}

/// As with GPUs, the untyped entry is the sum of the typed ones, but either may be all that
/// accounting tracks. Shards that lack their GPUs' type although it is tracked count as none, since
/// jobs that name it pass them.
fn shard_count(cluster: &Cluster, tres: &str) -> Result<usize, String> {
    let kinds =
        tres.split(',').filter_map(|pair| pair.strip_prefix("gres/gpu:")?.split('=').next());
    let count = |name: &str| {
        let mut with_types = kinds.clone().map(|kind| format!("{name}:{kind}"));
        if with_types
            .any(|typed| cluster.settings.tracks_tres(&typed) && gres::tres(tres, &typed).is_none())
        {
            return Ok(0);
        }
        let typed = tres
            .split(',')
            .filter_map(|pair| pair.strip_prefix(name)?.strip_prefix(':')?.split_once('='));
        gres::tres(tres, name)
            .map_or_else(|| typed.map(|(_, count)| gres::amount(count)).sum(), gres::amount)
    };
    Ok(count("gres/shard")? + count("gres/mps")?)
}
