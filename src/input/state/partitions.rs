//! Partitions and the network's topology, which are both lists of nodes.

use indexmap::IndexMap;

use super::entry::Entry;
use super::findings::{Findings, NODES, PARTITIONS, briefly, command_for};
use super::material::NodeSet;
use super::record::{Field, Form, Kind};
use super::settings::{consumable, defaults, memory_setting};
use crate::cluster::{Cluster, IdSet, Limits, NodeId, Nodes, Partition, Sharing, Standing, Topic, hostlist};
use crate::input::error::near_miss;
use crate::input::{InputError, values};

/// The nodes of a list, and the names in it that the state lacks. slurm.conf also has `ALL` and named sets.
fn members(
    list: Option<&Field<'_>>,
    nodes: &Nodes,
    sets: &[NodeSet],
) -> Result<(IdSet<NodeId>, Vec<String>), InputError> {
    let (mut found, mut absent) = (IdSet::default(), Vec::new());
    let Some(list) = list.filter(|list| !list.is_void()) else { return Ok((found, absent)) };
    for name in list.parse(hostlist::expand)? {
        if let Some(node) = nodes.find(&name) {
            found.insert(node);
        } else if name == "ALL" {
            found.add(&nodes.ids().collect());
        } else if let Some(set) = sets.iter().find(|set| set.name == name) {
            let (listed, lost) =
                members(Some(&Field { value: set.nodes.as_str().into(), ..list.clone() }), nodes, &[])?;
            found.add(&listed);
            found.add(
                &nodes
                    .ids()
                    .filter(|&node| set.feature.as_ref().is_some_and(|feature| nodes[node].features.contains(feature)))
                    .collect(),
            );
            absent.extend(lost);
        } else {
            absent.push(name);
        }
    }
    Ok((found, absent))
}

/// `nodes` are the entries of the cluster's nodes, in order.
pub(super) fn add(
    cluster: &mut Cluster,
    entries: &[Entry<'_>],
    nodes: &[Entry<'_>],
    sets: &[NodeSet],
    findings: &mut Findings,
) -> Result<(), InputError> {
    let (mut absent, mut differing) = (Vec::new(), Vec::new());
    for entry in entries {
        let (listed, lost) = members(entry.find("Nodes"), &cluster.nodes, sets)?;
        let configured = entry.records[1..].iter().find(|record| record.form == Form::Conf);
        if configured
            .map(|record| members(record.find("Nodes"), &cluster.nodes, sets))
            .transpose()?
            .is_some_and(|(others, _)| others != listed)
        {
            differing.push(&*entry.name);
        }
        absent.extend(lost);
        cluster.partitions.push(read(entry, listed)?);
    }
    findings.note_on(
        differing,
        Topic::ConflictingSources,
        Standing::Conflicting,
        "the partition's nodes conflict with those in slurm.conf, which are not used",
        None,
    );
    absent.sort();
    absent.dedup();
    if let Some(names) = briefly(absent.iter().map(String::as_str)) {
        let cause = match nodes.iter().all(|node| node.form() == Form::Conf) {
            true => near_miss(&absent[0], cluster.nodes.iter().map(|node| node.name.as_str()))
                .map_or(String::new(), |name| format!(" (did you mean `{name}`?)")),
            false => ", so they are in state FUTURE, or the list of nodes is partial or truncated".into(),
        };
        findings.note(
            Topic::Truncated,
            Standing::Missing,
            format!("partitions name {names}, which the state lacks{cause}"),
            Some(NODES),
        );
    }
    let in_json = entries.iter().filter(|entry| {
        entry.form() == Form::Json && !(entry.has("Default") && entry.has("JobDefaults") && entry.has("OverSubscribe"))
    });
    let fact = "JSON leaves out some of a partition's Default, LLN, ReqResv, OverSubscribe, DefCpuPerGPU and DefMemPerGPU, which are assumed to be unset";
    findings.note_on(in_json.map(|entry| &*entry.name), Topic::Partitions, Standing::Assumed, fact, Some(PARTITIONS));
    add_from_nodes(cluster, nodes, findings);
    Ok(())
}

/// Nodes, and the rows of `sinfo`, name their partitions too. A star marks the default one.
fn add_from_nodes(cluster: &mut Cluster, nodes: &[Entry<'_>], findings: &mut Findings) {
    let mut implied: IndexMap<&str, Partition> = IndexMap::new();
    for (node, entry) in cluster.nodes.ids().zip(nodes) {
        for (record, list) in entry
            .records
            .iter()
            .filter_map(|record| Some((record, record.find("Partitions").filter(|list| !list.is_void())?)))
        {
            for word in list.value.split(',') {
                let name = word.trim_end_matches('*');
                let partition = implied.entry(name).or_insert_with(|| Partition {
                    name: name.into(),
                    is_up: true,
                    jobs_per_core: 1,
                    ..Partition::default()
                });
                partition.nodes.insert(node);
                partition.is_default |= word.ends_with('*');
                partition.is_up &= record.value("PartitionState").is_none_or(|state| state == "up");
                partition.limits.max_time = partition
                    .limits
                    .max_time
                    .or(record.value("MaxTime").and_then(|limit| values::printed_duration(limit).ok()));
            }
        }
    }
    implied.retain(|name, _| cluster.partition(name).is_none());
    let fact = "the state lacks the partition's settings, so it is assumed to have no defaults, limits or sharing";
    findings.note_on(implied.keys().copied(), Topic::Partitions, Standing::Assumed, fact, Some(PARTITIONS));
    cluster.partitions.extend(implied.into_values());
}

fn read(entry: &Entry<'_>, nodes: IdSet<NodeId>) -> Result<Partition, InputError> {
    if entry.form() == Form::Scontrol {
        ["Nodes", "OverSubscribe", "State"].iter().try_for_each(|key| entry.require(key).map(drop))?;
    }
    let sharing = entry.text("OverSubscribe").unwrap_or("NO");
    let mode = sharing.split(':').next().unwrap_or_default();
    let jobs_per_core = |text: &str| text.split_once(':').map_or(Ok(1), |(_, jobs)| values::count(jobs));
    Ok(Partition {
        name: entry.name.to_string(),
        nodes,
        is_default: entry.text("Default") == Some("YES"),
        is_up: entry.text("State").is_none_or(|state| state == "UP"),
        defaults: defaults(entry)?,
        sharing: match mode {
            _ if mode == "EXCLUSIVE" || entry.text("Exclusive") == Some("NODE") => Sharing::Exclusive,
            "FORCE" => Sharing::Force,
            _ => Sharing::No,
        },
        jobs_per_core: entry.optional("OverSubscribe", jobs_per_core)?.unwrap_or(1),
        limits: limits(entry)?,
        least_loaded: entry.text("LLN") == Some("YES"),
        consumable: entry.text("SelectTypeParameters").and_then(consumable),
        qos: entry.text("QoS").map(str::to_owned),
        priority_tier: entry.optional("PriorityTier", values::count)?.unwrap_or(1),
        ..Partition::default()
    })
}

fn limits(entry: &Entry<'_>) -> Result<Limits, InputError> {
    Ok(Limits {
        cpus_per_node: entry.optional("MaxCPUsPerNode", values::count)?,
        cpus_per_socket: entry.optional("MaxCPUsPerSocket", values::count)?,
        min_nodes: entry.optional("MinNodes", values::count)?.unwrap_or(0),
        max_nodes: entry.optional("MaxNodes", values::count)?,
        max_time: entry.optional("MaxTime", values::printed_duration)?,
        default_time: entry.optional("DefaultTime", values::printed_duration)?,
        max_memory: memory_setting(entry, "MaxMem")?,
        needs_reservation: entry.text("ReqResv") == Some("YES"),
        refuses_new_jobs: matches!(entry.text("State"), Some("DRAIN" | "INACTIVE")),
    })
}

/// A topology.conf counts for nothing where the configuration says that the network is flat.
pub(super) fn mark_outside_topology(
    cluster: &mut Cluster,
    switches: &[Entry<'_>],
    may_be_tree: bool,
    findings: &mut Findings,
) -> Result<(), InputError> {
    let is_tree = cluster.settings.topology.as_deref() == Some("topology/tree");
    if switches.is_empty() && is_tree {
        let message = "TopologyPlugin is topology/tree and the state lacks the switches, so every node is assumed to be under one";
        findings.note(Topic::Topology, Standing::Assumed, message, command_for(Kind::Switch));
    } else if !switches.is_empty() && (is_tree || may_be_tree) {
        let is_leaf = |switch: &&Entry<'_>| switch.text("Level").map_or(switch.has("Nodes"), |level| level == "0");
        cluster.settings.leaf_switch = switches.iter().find(is_leaf).map(|switch| switch.name.to_string());
        let mut connected = IdSet::default();
        for switch in switches {
            connected.add(&members(switch.find("Nodes"), &cluster.nodes, &[])?.0);
        }
        for node in cluster.nodes.ids() {
            cluster.nodes[node].outside_topology = !connected.contains(node);
        }
    }
    Ok(())
}
