//! The release, and the settings of the whole cluster.

use itertools::Itertools;

use super::entry::Entry;
use super::findings::{CONFIG, Findings};
use super::record::Form;
use crate::cluster::{Consumable, Defaults, GpuType, MemoryDefault, Nodes, Release, Settings, Standing, Topic};
use crate::input::{InputError, values};

/// The newest release that scarve is verified on.
const ASSUMED_RELEASE: &str = "26.05.5";

pub(super) fn read_release(
    config: &Entry<'_>,
    nodes: &[Entry<'_>],
    findings: &mut Findings,
) -> Result<Release, InputError> {
    if let Some(release) = config.optional("SLURM_VERSION", str::parse)? {
        return Ok(release);
    }
    // The controller is never older than a slurmd.
    let (release, basis) = match nodes.iter().filter_map(|node| node.text("Version")?.parse::<Release>().ok()).max() {
        Some(release) => (release, ", as on the nodes,"),
        None => (ASSUMED_RELEASE.parse().expect("it is a release"), ""),
    };
    let command = if config.form() == Form::Scontrol { CONFIG } else { "scontrol --version" };
    findings.note(
        Topic::Release,
        Standing::Assumed,
        format!("the state lacks the release, so Slurm {release}{basis} is assumed"),
        Some(command),
    );
    Ok(release)
}

pub(super) fn read_settings(
    config: &Entry<'_>,
    release: Release,
    nodes: &Nodes,
    entries: &[Entry<'_>],
    findings: &mut Findings,
) -> Result<Settings, InputError> {
    let is_given = config.has("SelectType") || config.records.iter().any(|record| record.form == Form::Conf);
    if !is_given {
        let message = "the state lacks the configuration, so select/cons_tres with CR_Core_Memory, no default memory and no PrivateData are assumed";
        findings.note(Topic::Settings, Standing::Assumed, message, Some(CONFIG));
    } else if !config.has("SelectType") {
        findings.note(
            Topic::Settings,
            Standing::Assumed,
            "slurm.conf has no SelectType, so the default of this release is assumed",
            Some(CONFIG),
        );
    }
    // Before 23.11, a slurm.conf that did not choose got whole nodes.
    let selector = config.text("SelectType").unwrap_or(if is_given && !release.reserves_gpus() {
        "select/linear"
    } else {
        "select/cons_tres"
    });
    let usual = if config.has("SelectTypeParameters") || !selector.contains("cons_") { "" } else { "CR_CORE_MEMORY" };
    let parameters = config.text("SelectTypeParameters").unwrap_or(usual).to_uppercase();
    let lower = |key: &str| config.list(key).iter().map(|word| word.to_lowercase()).collect_vec();
    let flat = ["topology/none", "topology/default", "topology/flat"];
    let private = lower("PrivateData");
    let hides = |what: &str| private.iter().any(|kind| kind.starts_with(what));
    Ok(Settings {
        selector: selector.to_owned(),
        topology: config.text("TopologyPlugin").filter(|plugin| !flat.contains(plugin)).map(str::to_owned),
        leaf_switch: None,
        has_slurmdbd: None,
        over_time_limit: None,
        select_parameters: Vec::new(),
        gres_conf: Vec::new(),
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
        enforces_partition_limits: config.text("EnforcePartLimits").is_some_and(|value| value != "NO"),
        accounting_enforces: lower("AccountingStorageEnforce").into_iter().filter(|word| word != "none").collect(),
        preemption: config.text("PreemptMode").filter(|mode| *mode != "OFF").map(str::to_owned),
        preempt_type: config.text("PreemptType").filter(|kind| *kind != "preempt/none").map(str::to_owned),
        submit_plugins: config.text("JobSubmitPlugins").map(str::to_owned),
        tracked: if is_given { lower("AccountingStorageTRES") } else { tracked_on(nodes, entries) },
        all_nodes_listed: config.optional("MaxNodeCount", values::count)? == Some(nodes.len()),
        hides_reservations: hides("reservation"),
        hides_jobs: hides("job"),
    })
}

/// A node's `CfgTRES` has just the resources that accounting tracks. Without it, every GPU is taken to be tracked.
fn tracked_on(nodes: &Nodes, entries: &[Entry<'_>]) -> Vec<String> {
    let names = nodes.iter().zip(entries).flat_map(|(node, entry)| match entry.text("CfgTRES") {
        Some(list) => list.split(',').filter_map(|pair| pair.split('=').next()).map(str::to_owned).collect_vec(),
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
pub(super) fn memory_setting(entry: &Entry<'_>, prefix: &str) -> Result<Option<MemoryDefault>, InputError> {
    let size = |per: &str| {
        Ok::<_, InputError>(entry.optional(&format!("{prefix}{per}"), values::memory)?.filter(|size| size.0 > 0))
    };
    Ok(size("PerCPU")?.map(MemoryDefault::PerCpu).or(size("PerNode")?.map(MemoryDefault::PerNode)))
}

pub(super) fn defaults(entry: &Entry<'_>) -> Result<Defaults, InputError> {
    let mut defaults = Defaults { memory: memory_setting(entry, "DefMem")?, ..Defaults::default() };
    entry.optional("JobDefaults", |list| {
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
