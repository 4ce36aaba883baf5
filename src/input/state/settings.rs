//! The settings of the whole cluster.

use itertools::Itertools;

use super::entry::Entry;
use super::findings::{CONFIG, Findings};
use super::gres_conf::GresConf;
use super::record::Form;
use crate::cluster::time::{MINUTE, YEAR};
use crate::cluster::{
    Consumable, Defaults, GapStatus, GpuType, MemoryDefault, Nodes, Release, Seconds, Settings,
    Topic, licenses,
};
use crate::input::{InputError, values};

/// The name of a cluster whose state gives none.
pub(super) const UNNAMED: &str = "unnamed";

pub(super) fn read_settings(
    config: &Entry<'_>,
    release: Release,
    nodes: &Nodes,
    entries: &[Entry<'_>],
    gres_confs: &[GresConf<'_>],
    findings: &mut Findings,
) -> Result<Settings, InputError> {
    let is_given =
        config.has("SelectType") || config.records.iter().any(|record| record.form == Form::Conf);
    if !is_given {
        let message = "the state lacks the configuration, so select/cons_tres with \
                       CR_Core_Memory, no default memory and no PrivateData are assumed";
        findings.note(Topic::Settings, GapStatus::Assumed, message, Some(CONFIG));
    } else if !config.has("SelectType") {
        findings.note(
            Topic::Settings,
            GapStatus::Assumed,
            "slurm.conf has no SelectType, so the default of this release is assumed",
            Some(CONFIG),
        );
    }
    // Before 23.11, a slurm.conf that did not choose got whole nodes.
    let selector =
        config.text("SelectType").unwrap_or(if is_given && release.defaults_to_linear() {
            "select/linear"
        } else {
            "select/cons_tres"
        });
    let usual = if config.has("SelectTypeParameters") || !selector.contains("cons_") {
        ""
    } else {
        "CR_CORE_MEMORY"
    };
    let parameters = config.text("SelectTypeParameters").unwrap_or(usual).to_uppercase();
    let lower = |key: &str| config.list(key).iter().map(|word| word.to_lowercase()).collect_vec();
    let flat = ["topology/none", "topology/default", "topology/flat"];
    let private = lower("PrivateData");
    let hides = |what: &str| private.iter().any(|kind| kind.starts_with(what));
    let is_conf = config.records.iter().any(|record| record.form == Form::Conf);
    let most_nodes = config.optional("MaxNodeCount", values::count)?;
    let says = |key: &str| is_conf || config.has(key);
    Ok(Settings {
        selector: selector.to_owned(),
        topology: config
            .text("TopologyPlugin")
            .filter(|plugin| !flat.contains(plugin))
            .map(str::to_owned),
        leaf_switch: None,
        has_slurmdbd: has_slurmdbd(config),
        over_time_limit: over_time_limit(config)?.filter(|limit| limit.0 > 0),
        select_parameters: parameters.split_terminator(',').map(str::to_owned).collect(),
        last_sharing_tres: lower("GresTypes")
            .iter()
            .rfind(|name| matches!(name.as_str(), "shard" | "mps"))
            .map(|name| format!("gres/{name}")),
        gres_conf: gres_confs
            .iter()
            .map(|conf| conf.statements(|field| field.value.to_string()))
            .find(|statements| !statements.is_empty())
            .unwrap_or_default(),
        conf_file: config.text("SLURM_CONF").map(str::to_owned),
        consumable: consumable(&parameters).unwrap_or(Consumable::Core),
        tracks_memory: parameters.contains("MEMORY"),
        block_distribution: parameters.contains("CR_CORE_DEFAULT_DIST_BLOCK"),
        one_task_per_core: parameters.contains("CR_ONE_TASK_PER_CORE"),
        defaults: defaults(config)?,
        parameters: parameters
            .split_terminator(',')
            .map(str::to_lowercase)
            .chain(lower("SchedulerParameters"))
            .collect(),
        max_memory: memory_setting(config, "MaxMem")?,
        enforces_partition_limits: config
            .text("EnforcePartLimits")
            .is_some_and(|value| value != "NO"),
        accounting_enforces: lower("AccountingStorageEnforce")
            .into_iter()
            .filter(|word| word != "none")
            .collect(),
        preemption: config.text("PreemptMode").filter(|mode| *mode != "OFF").map(str::to_owned),
        preempt_type: config
            .text("PreemptType")
            .filter(|kind| *kind != "preempt/none")
            .map(str::to_owned),
        backfills: config.text("SchedulerType") != Some("sched/builtin"),
        submit_plugins: config.text("JobSubmitPlugins").map(str::to_owned),
        tracked: if is_given { lower("AccountingStorageTRES") } else { tracked_on(nodes, entries) },
        all_nodes_listed: most_nodes == Some(nodes.len()),
        may_have_future_nodes: !is_conf && most_nodes.is_some_and(|most| most > nodes.len()),
        gres_types: says("GresTypes").then(|| lower("GresTypes")),
        licenses: licenses(config.text("Licenses").unwrap_or_default())
            .filter(|_| says("Licenses")),
        hides_reservations: hides("reservation"),
        hides_jobs: hides("job"),
    })
}

fn has_slurmdbd(config: &Entry<'_>) -> Option<bool> {
    match config.find("AccountingStorageType") {
        Some(plugin) => {
            (plugin.value != "Unknown").then(|| plugin.value.to_lowercase().contains("slurmdbd"))
        }
        None => config.records.iter().any(|record| record.form == Form::Conf).then_some(false),
    }
}

/// That of the cluster or of a partition.
pub(super) fn over_time_limit(entry: &Entry<'_>) -> Result<Option<Seconds>, InputError> {
    match entry.find("OverTimeLimit") {
        Some(limit) if matches!(&*limit.value, "UNLIMITED" | "65535") => Ok(Some(YEAR)),
        _ => Ok(entry
            .optional("OverTimeLimit", values::count)?
            .map(|minutes| Seconds(minutes as i64 * MINUTE.0))),
    }
}

/// A node's `CfgTRES` has just the resources that accounting tracks. Without it, every GPU is taken
/// to be tracked.
fn tracked_on(nodes: &Nodes, entries: &[Entry<'_>]) -> Vec<String> {
    let names = nodes.iter().zip(entries).flat_map(|(node, entry)| match entry.text("CfgTRES") {
        Some(list) => list
            .split(',')
            .filter_map(|pair| pair.split('=').next())
            .map(str::to_owned)
            .collect_vec(),
        None => node.gpu_types().into_iter().chain([&GpuType(None)]).map(GpuType::tres).collect(),
    });
    names.map(|name| name.to_lowercase()).unique().collect()
}

pub(super) fn consumable(parameters: &str) -> Option<Consumable> {
    parameters.split(',').find_map(|word| match word.trim_end_matches("_MEMORY") {
        "CR_CPU" => Some(Consumable::Cpu),
        "CR_CORE" => Some(Consumable::Core),
        "CR_SOCKET" => Some(Consumable::Socket),
        _ => None,
    })
}

/// The one of a pair such as `DefMemPerCPU` and `DefMemPerNode` that is set.
pub(super) fn memory_setting(
    entry: &Entry<'_>,
    prefix: &str,
) -> Result<Option<MemoryDefault>, InputError> {
    let size = |per: &str| {
        Ok::<_, InputError>(
            entry.optional(&format!("{prefix}{per}"), values::memory)?.filter(|size| size.0 > 0),
        )
    };
    Ok(size("PerCPU")?.map(MemoryDefault::PerCpu).or(size("PerNode")?.map(MemoryDefault::PerNode)))
}

pub(super) fn defaults(entry: &Entry<'_>) -> Result<Defaults, InputError> {
    let mut defaults = Defaults { memory: memory_setting(entry, "DefMem")?, ..Defaults::default() };
    entry.optional("JobDefaults", |list| {
        for (key, value) in list.split(',').filter_map(|pair| pair.split_once('=')) {
            match key {
                "DefCpuPerGPU" => {
                    defaults.cpus_per_gpu = Some(values::count(value)?).filter(|&count| count > 0)
                }
                "DefMemPerGPU" => {
                    defaults.memory_per_gpu = Some(values::memory(value)?).filter(|size| size.0 > 0)
                }
                _ => {}
            }
        }
        Ok(())
    })?;
    Ok(defaults)
}
