//! Partitions.

use indexmap::IndexMap;

use super::entry::Entry;
use super::findings::{Findings, NODES, PARTITIONS, briefly};
use super::partition_conf;
use super::record::{Field, Form};
use super::records::NodeSet;
use super::settings::{consumable, defaults, memory_setting, over_time_limit};
use crate::cluster::{
    Cluster, GapStatus, IdSet, Limits, NodeId, Nodes, Partition, PartitionAccess, Seconds, Sharing,
    Topic, hostlist,
};
use crate::input::{InputError, values};
use crate::wording::near_miss;

/// The nodes of a list, and the names in it that the state lacks. slurm.conf also has `ALL` and
/// named sets.
pub(super) fn members(
    list: Option<&Field<'_>>,
    nodes: &Nodes,
    sets: &[NodeSet],
) -> Result<(IdSet<NodeId>, Vec<String>), InputError> {
    let mut found = IdSet::default();
    let mut absent = Vec::new();
    let Some(list) = list.filter(|list| !list.is_void()) else { return Ok((found, absent)) };
    for name in list.parse(hostlist::expand)? {
        if let Some(node) = nodes.find(&name) {
            found.insert(node);
        } else if name == "ALL" {
            found.add(&nodes.ids().collect());
        } else if let Some(set) = sets.iter().find(|set| set.name == name) {
            let (listed, lost) = members(
                Some(&Field { value: set.nodes.as_str().into(), ..list.clone() }),
                nodes,
                &[],
            )?;
            found.add(&listed);
            if let Some(feature) = &set.feature {
                let has_it = |node: &NodeId| nodes[*node].features.contains(feature);
                found.add(&nodes.ids().filter(has_it).collect());
            }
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
    config: &Entry<'_>,
    entries: &[Entry<'_>],
    nodes: &[Entry<'_>],
    sets: &[NodeSet],
    findings: &mut Findings,
) -> Result<(), InputError> {
    let mut absent = Vec::new();
    let mut differing = Vec::new();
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
        cluster.partitions.push(read(entry, config, listed)?);
    }
    findings.note_on(
        differing,
        Topic::ConflictingSources,
        GapStatus::Conflicting,
        "the partition's nodes conflict with those in slurm.conf, which are not used",
        None,
    );
    absent.sort();
    absent.dedup();
    if let Some(names) = briefly(absent.iter().map(String::as_str)) {
        let cause = if nodes.iter().all(|node| node.form() == Form::Conf) {
            let meant = near_miss(&absent[0], cluster.nodes.iter().map(|node| node.name.as_str()));
            meant.map_or(String::new(), |name| format!(" (did you mean `{name}`?)"))
        } else {
            ", so they are in state FUTURE, or the list of nodes is partial or truncated".into()
        };
        findings.note(
            Topic::Truncated,
            GapStatus::Missing,
            format!("partitions name {names}, which the state lacks{cause}"),
            Some(NODES),
        );
    }
    let in_json = entries.iter().filter(|entry| {
        entry.form() == Form::Json
            && !(entry.has("Default") && entry.has("JobDefaults") && entry.has("OverSubscribe"))
    });
    let fact = "JSON leaves out some of a partition's Default, Hidden, RootOnly, ExclusiveUser, \
                LLN, ReqResv, OverSubscribe, PreemptMode, DefCpuPerGPU and DefMemPerGPU, which \
                are assumed to be unset";
    findings.note_on(
        in_json.map(|entry| &*entry.name),
        Topic::Partitions,
        GapStatus::Assumed,
        fact,
        Some(PARTITIONS),
    );
    add_from_nodes(cluster, nodes, findings);
    Ok(())
}

/// Nodes, and the rows of `sinfo`, name their partitions too. A star marks the default one.
fn add_from_nodes(cluster: &mut Cluster, nodes: &[Entry<'_>], findings: &mut Findings) {
    let mut implied: IndexMap<&str, Partition> = IndexMap::new();
    for (node, entry) in cluster.nodes.ids().zip(nodes) {
        for (record, list) in entry.records.iter().filter_map(|record| {
            Some((record, record.find("Partitions").filter(|list| !list.is_void())?))
        }) {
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
                partition.limits.max_time = partition.limits.max_time.or(record
                    .value("MaxTime")
                    .and_then(|limit| values::printed_duration(limit).ok()));
            }
        }
    }
    implied.retain(|name, _| cluster.partition(name).is_none());
    let fact = "the state lacks the partition's settings, so it is assumed to have no defaults, \
                limits or sharing";
    findings.note_on(
        implied.keys().copied(),
        Topic::Partitions,
        GapStatus::Assumed,
        fact,
        Some(PARTITIONS),
    );
    cluster.partitions.extend(implied.into_values());
}

fn read(
    entry: &Entry<'_>,
    config: &Entry<'_>,
    nodes: IdSet<NodeId>,
) -> Result<Partition, InputError> {
    if entry.form() == Form::Scontrol {
        ["Nodes", "OverSubscribe", "State"]
            .iter()
            .try_for_each(|key| entry.require(key).map(drop))?;
    }
    let sharing = entry.text("OverSubscribe").unwrap_or("NO");
    let mode = sharing.split(':').next().unwrap_or_default();
    let jobs_per_core =
        |text: &str| text.split_once(':').map_or(Ok(1), |(_, jobs)| values::count(jobs));
    let is_exclusive = |to: &str| entry.list("Exclusive").iter().any(|word| word == to);
    let denies_root_by_default =
        config.optional("DisableRootJobs", values::truth)?.unwrap_or(false);
    let preempt_mode = own_preempt_mode(entry, config);
    Ok(Partition {
        name: entry.name.to_string(),
        nodes,
        is_default: entry.text("Default") == Some("YES"),
        is_up: entry.text("State").is_none_or(|state| state == "UP"),
        defaults: defaults(entry)?,
        sharing: match mode {
            _ if mode == "EXCLUSIVE" || is_exclusive("NODE") => Sharing::Exclusive,
            "FORCE" => Sharing::Force,
            _ => Sharing::No,
        },
        jobs_per_core: entry.optional("OverSubscribe", jobs_per_core)?.unwrap_or(1),
        limits: limits(entry)?,
        least_loaded: entry.text("LLN") == Some("YES"),
        consumable: entry.text("SelectTypeParameters").and_then(consumable),
        qos: entry.text("QoS").map(str::to_owned),
        priority_tier: entry.optional("PriorityTier", values::count)?.unwrap_or(1),
        is_hidden: entry.text("Hidden") == Some("YES"),
        access: access(entry, denies_root_by_default),
        exclusive_user: entry.text("ExclusiveUser") == Some("YES") || is_exclusive("USER"),
        grace_time: entry
            .optional("GraceTime", values::count)?
            .filter(|&time| time > 0)
            .map(|time| Seconds(time as i64)),
        over_time_limit: over_time_limit(entry)?,
        topology: entry.text("Topology").map(str::to_owned),
        conf: partition_conf::pairs(entry, preempt_mode.as_deref(), denies_root_by_default),
        preempt_mode,
    })
}

/// `scontrol` prints the cluster's mode for a partition that has none. Gang scheduling is the
/// cluster's alone.
fn own_preempt_mode(entry: &Entry<'_>, config: &Entry<'_>) -> Option<String> {
    let mode = |of: &Entry<'_>| {
        let mut words = of.list("PreemptMode").into_iter();
        words
            .find(|word| matches!(word.as_str(), "CANCEL" | "REQUEUE" | "SUSPEND"))
            .unwrap_or_else(|| "OFF".into())
    };
    entry.get("PreemptMode").map(|_| mode(entry)).filter(|own| *own != mode(config))
}

fn access(entry: &Entry<'_>, denies_root_by_default: bool) -> PartitionAccess {
    let names =
        |key: &str| Some(entry.list(key)).filter(|names| *names != ["ALL"]).unwrap_or_default();
    // Slurm ignores the list of those denied where there is one of those allowed.
    let denied = |key: &str, allowed: &str| {
        if names(allowed).is_empty() { entry.list(key) } else { Vec::new() }
    };
    PartitionAccess {
        allow_groups: names("AllowGroups"),
        allow_accounts: names("AllowAccounts"),
        deny_accounts: denied("DenyAccounts", "AllowAccounts"),
        allow_qos: names("AllowQos"),
        deny_qos: denied("DenyQos", "AllowQos"),
        root_only: entry.text("RootOnly") == Some("YES"),
        denies_root: entry
            .text("DisableRootJobs")
            .map_or(denies_root_by_default, |value| value == "YES"),
    }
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
