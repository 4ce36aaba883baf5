//! `scontrol show config`, `show partitions` and `show topology`.

use super::record::Record;
use crate::cluster::{
    Cluster, Consumable, Defaults, IdSet, Limits, MemoryDefault, NodeId, Nodes, Partition, Settings, Sharing, hostlist,
};
use crate::input::{InputError, values};

pub(super) fn read_settings(config: &Record<'_>, node_count: usize) -> Result<Settings, InputError> {
    let parameters = config.text("SelectTypeParameters").unwrap_or_default().to_uppercase();
    let flat = ["topology/none", "topology/default", "topology/flat"];
    Ok(Settings {
        selector: config.require("SelectType")?.value.to_owned(),
        topology: config.text("TopologyPlugin").filter(|plugin| !flat.contains(plugin)).map(str::to_owned),
        consumable: consumable(&parameters).unwrap_or(Consumable::Core),
        tracks_memory: parameters.contains("MEMORY"),
        block_distribution: parameters.contains("CR_CORE_DEFAULT_DIST_BLOCK"),
        one_task_per_core: parameters.contains("CR_ONE_TASK_PER_CORE"),
        defaults: defaults(config)?,
        parameters: ["SelectTypeParameters", "SchedulerParameters"]
            .iter()
            .flat_map(|key| config.list(key))
            .map(|word| word.to_lowercase())
            .collect(),
        max_memory: memory_setting(config, "MaxMem")?,
        enforces_partition_limits: config.text("EnforcePartLimits").is_some_and(|value| value != "NO"),
        accounting_enforces: config
            .list("AccountingStorageEnforce")
            .into_iter()
            .filter(|word| word != "none")
            .collect(),
        preemption: config.text("PreemptMode").filter(|mode| *mode != "OFF").map(str::to_owned),
        submit_plugins: config.text("JobSubmitPlugins").map(str::to_owned),
        tracked: config.list("AccountingStorageTRES").iter().map(|name| name.to_lowercase()).collect(),
        all_nodes_listed: config.optional("MaxNodeCount", values::count)? == Some(node_count),
        hides_reservations: config.list("PrivateData").iter().any(|kind| kind == "reservations"),
    })
}

fn consumable(parameters: &str) -> Option<Consumable> {
    parameters.split(',').find_map(|word| match word.trim_end_matches("_MEMORY") {
        "CR_CPU" => Some(Consumable::Cpu),
        "CR_CORE" => Some(Consumable::Core),
        "CR_SOCKET" => Some(Consumable::Socket),
        _ => None,
    })
}

/// The one of a pair such as `DefMemPerCPU` and `DefMemPerNode` that is set.
fn memory_setting(record: &Record<'_>, prefix: &str) -> Result<Option<MemoryDefault>, InputError> {
    let size = |per: &str| {
        Ok::<_, InputError>(record.optional(&format!("{prefix}{per}"), values::memory)?.filter(|size| size.0 > 0))
    };
    Ok(size("PerCPU")?.map(MemoryDefault::PerCpu).or(size("PerNode")?.map(MemoryDefault::PerNode)))
}

fn defaults(record: &Record<'_>) -> Result<Defaults, InputError> {
    let mut defaults = Defaults { memory: memory_setting(record, "DefMem")?, ..Defaults::default() };
    record.optional("JobDefaults", |list| {
        for (key, value) in list.split(',').filter_map(|pair| pair.split_once('=')) {
            match key {
                "DefCpuPerGPU" => defaults.cpus_per_gpu = Some(values::count(value)?).filter(|&count| count > 0),
                "DefMemPerGPU" => defaults.memory_per_gpu = Some(values::memory(value)?).filter(|size| size.0 > 0),
                _ => {}
            }
        }
        Ok(())
    })?;
    Ok(defaults)
}

fn limits(record: &Record<'_>) -> Result<Limits, InputError> {
    Ok(Limits {
        cpus_per_node: record.optional("MaxCPUsPerNode", values::count)?,
        cpus_per_socket: record.optional("MaxCPUsPerSocket", values::count)?,
        min_nodes: record.optional("MinNodes", values::count)?.unwrap_or(0),
        max_nodes: record.optional("MaxNodes", values::count)?,
        max_time: record.optional("MaxTime", values::duration)?,
        default_time: record.optional("DefaultTime", values::duration)?,
        max_memory: memory_setting(record, "MaxMem")?,
        needs_reservation: record.text("ReqResv") == Some("YES"),
        refuses_new_jobs: matches!(record.text("State"), Some("DRAIN" | "INACTIVE")),
    })
}

/// Lists can name nodes that `scontrol show nodes` hides, such as those in state `FUTURE`.
fn listed_nodes(record: &Record<'_>, nodes: &Nodes) -> Result<IdSet<NodeId>, InputError> {
    let names = record.optional("Nodes", hostlist::expand)?.unwrap_or_default();
    Ok(names.iter().filter_map(|name| nodes.find(name)).collect())
}

pub(super) fn read_partition(record: &Record<'_>, nodes: &Nodes) -> Result<Partition, InputError> {
    let oversubscribe = record.require("OverSubscribe")?;
    let (mode, jobs_per_core) = oversubscribe.value.split_once(':').unwrap_or((oversubscribe.value, "1"));
    let exclusive = mode == "EXCLUSIVE" || record.text("Exclusive") == Some("NODE");
    Ok(Partition {
        name: record.name().value.to_owned(),
        nodes: listed_nodes(record, nodes)?,
        is_default: record.text("Default") == Some("YES"),
        is_up: record.require("State")?.value == "UP",
        open_to_all: ["AllowGroups", "AllowAccounts"].iter().all(|key| record.text(key) == Some("ALL")),
        defaults: defaults(record)?,
        sharing: match mode {
            _ if exclusive => Sharing::Exclusive,
            "FORCE" => Sharing::Force,
            _ => Sharing::No,
        },
        jobs_per_core: oversubscribe.parse(|_| values::count(jobs_per_core))?,
        limits: limits(record)?,
        least_loaded: record.text("LLN") == Some("YES"),
        consumable: record.text("SelectTypeParameters").and_then(consumable),
    })
}

pub(super) fn mark_outside_topology(cluster: &mut Cluster, switches: &[Record<'_>]) -> Result<(), InputError> {
    let mut connected = IdSet::default();
    for switch in switches {
        connected.add(&listed_nodes(switch, &cluster.nodes)?);
    }
    for node in cluster.nodes.ids().filter(|_| !switches.is_empty()) {
        cluster.nodes[node].outside_topology = !connected.contains(node);
    }
    Ok(())
}
