//! A cluster that does not exist yet, described in YAML.

use itertools::Itertools;

use crate::cluster::{GpuType, Release, hostlist};
use crate::input::hardware::{Hardware, node_keys};
use crate::input::state::gres_conf::GresConf;
use crate::input::state::record::{Field, Form, Kind, Place, Record};
use crate::input::state::records::RawRecords;
use crate::input::yaml::{self, Document, Section, declare_keys, optional, required};
use crate::input::{InputError, Source, values};
use cluster_keys::{CLUSTER, NODES, PARTITIONS, SLURM, TIMEZONE};

declare_keys! {
    /// A cluster that does not exist yet. It is idle, and has one gres.conf line for each GPU.
    pub(in crate::input) mod cluster_keys as "scarve cluster file" {
        /// The cluster's name.
        CLUSTER = optional("cluster", yaml::Form::Text);
        /// The Slurm release, such as 26.05.5.
        SLURM = optional("slurm", yaml::Form::Text);
        /// A zone such as Europe/Berlin.
        TIMEZONE = optional("timezone", yaml::Form::Text);
        /// Each kind of node, under a hostlist such as `gpu[01-16]`.
        NODES = required("nodes", yaml::Form::Sections(&node_keys::KEYS));
        /// Each partition, under its name. Without any, `main` has every node.
        PARTITIONS = optional("partitions", yaml::Form::Sections(&partition_keys::KEYS));
    }
}

declare_keys! {
    mod partition_keys as "PartitionEntry" {
        /// A hostlist. Every node unless given.
        NODES = optional("nodes", yaml::Form::TEXTS);
        /// The first partition is the default unless another says so.
        DEFAULT = optional("default", yaml::Form::Truth);
        /// Slurm's DefMemPerCPU.
        MEMORY_PER_CPU = optional("memory_per_cpu", yaml::Form::Amount);
        /// Slurm's DefCpuPerGPU.
        CPUS_PER_GPU = optional("cpus_per_gpu", yaml::Form::AtLeast(0));
    }
}

/// Slurm's own JSON has some of the same keys, and so has a request file.
pub(super) fn is_description(text: &str) -> bool {
    let has_key = |key: &str| {
        text.lines().any(|line| line.strip_prefix(key).is_some_and(|rest| rest.trim_end() == ":"))
    };
    let is_slurms =
        ["job_id", "real_memory", "meta:", "\"meta\""].iter().any(|key| text.contains(key));
    (text.contains("cores_per_socket") || has_key("nodes"))
        && !is_slurms
        && !has_key("reservations")
        && (text.contains("nodes") || text.contains("node:"))
}

/// Turns the description into the records that slurm.conf and gres.conf would give.
pub(super) fn read<'a>(source: &'a Source, raw: &mut RawRecords<'a>) -> Result<(), InputError> {
    let document = Document::parse(source, &cluster_keys::KEYS)?;
    raw.skipped.extend(document.warning.clone());
    let top = document.top(NODES)?;
    let place = |line| Place { source, line };
    let mut config = Record::config(Form::Conf, place(0));
    config.add_some("ClusterName", top.text(CLUSTER)?);
    let release = top.value(SLURM, str::parse::<Release>)?;
    config.add_some("SLURM_VERSION", release.map(|release| release.to_string()));
    config.add("SelectType", "select/cons_tres");
    config.add("SelectTypeParameters", "CR_CORE_MEMORY");
    config.add("AccountingStorageType", "Unknown");
    if let Some(zone) = top.text(TIMEZONE)? {
        let place = place(top.line_of(TIMEZONE));
        raw.zones.push(Field { key: TIMEZONE, value: zone.into(), place });
    }

    let mut gres_conf = GresConf::file(place(0));
    let mut tracked = vec![GpuType(None).tres()];
    for section in top.sections(NODES, &node_keys::KEYS)? {
        hostlist::count(&section.name).map_err(|cause| section.own_error(cause))?;
        let hardware = Hardware::read(&section)?;
        let named = Record::new(Form::Conf, Kind::Node, section.name, place(section.line));
        add_gres_lines(&mut gres_conf, &named, &hardware)?;
        tracked.extend(hardware.gpu_counts.iter().map(|(kind, _)| kind.tres()));
        raw.add(Kind::Node, node(named, &hardware));
    }
    config.add("AccountingStorageTRES", tracked.iter().unique().join(","));
    raw.add(Kind::Config, config);
    raw.gres_confs.push(gres_conf);
    add_partitions(source, &top, raw)
}

fn add_partitions<'a>(
    source: &'a Source,
    top: &Section<'_>,
    raw: &mut RawRecords<'a>,
) -> Result<(), InputError> {
    let sections = top.optional_sections(PARTITIONS, &partition_keys::KEYS)?;
    if sections.is_empty() {
        raw.add(Kind::Partition, partition("main", None, true, Place { source, line: 0 }));
    }
    let default = default_partition(&sections)?;
    for (position, section) in sections.iter().enumerate() {
        let checked = |list: &str| hostlist::count(list).map(|_| vec![list.to_owned()]);
        let nodes = section.list(partition_keys::NODES, checked)?.map(|lists| lists.join(","));
        let memory = section.value(partition_keys::MEMORY_PER_CPU, values::memory)?;
        let cpus = section.value(partition_keys::CPUS_PER_GPU, values::count)?;
        let place = Place { source, line: section.line };
        let mut record = partition(&section.name, nodes, default == Some(position), place);
        record.add_some("DefMemPerCPU", memory.map(|size| size.0.to_string()));
        let job_defaults = cpus.map(|count| format!("DefCpuPerGPU={count}"));
        record.add("JobDefaults", job_defaults.unwrap_or_default());
        raw.add(Kind::Partition, record);
    }
    Ok(())
}

/// The last that claims to be the default, as in slurm.conf, or else the first that does not say.
fn default_partition(sections: &[Section<'_>]) -> Result<Option<usize>, InputError> {
    let claim = |section: &Section<'_>| section.value(partition_keys::DEFAULT, values::truth);
    let claims: Vec<Option<bool>> = sections.iter().map(claim).try_collect()?;
    let claimed = claims.iter().rposition(|&claim| claim == Some(true));
    Ok(claimed.or(claims.iter().position(Option::is_none)))
}

fn partition<'a>(
    name: &str,
    nodes: Option<String>,
    is_default: bool,
    place: Place<'a>,
) -> Record<'a> {
    let mut partition = Record::new(Form::Conf, Kind::Partition, name.to_owned(), place);
    partition.add("Nodes", nodes.unwrap_or_else(|| "ALL".into()));
    let default = if is_default { "YES" } else { "NO" };
    for (key, value) in [
        ("Default", default),
        ("State", "UP"),
        ("OverSubscribe", "NO"),
        ("AllowGroups", "ALL"),
        ("AllowAccounts", "ALL"),
    ] {
        partition.add(key, value);
    }
    partition
}

/// Fills in a record that has only its hostlist so far.
fn node<'a>(mut record: Record<'a>, hardware: &Hardware) -> Record<'a> {
    record.add("Sockets", hardware.sockets.to_string());
    record.add("CoresPerSocket", hardware.cores_per_socket.to_string());
    record.add("ThreadsPerCore", hardware.threads_per_core.to_string());
    record.add("CPUTot", hardware.cpus().to_string());
    record.add("RealMemory", hardware.memory.0.to_string());
    record.add("AvailableFeatures", hardware.features.join(","));
    record.add("State", "IDLE");
    let present = hardware.gpu_counts.iter().filter(|(_, count)| *count > 0);
    let mut gres = present.map(|(kind, count)| match &kind.0 {
        Some(name) => format!("gpu:{name}:{count}"),
        None => format!("gpu:{count}"),
    });
    record.add("Gres", gres.join(","));
    record
}

/// Adds one line for each GPU. `named` is a record with only the nodes' hostlist.
fn add_gres_lines<'a>(
    gres_conf: &mut GresConf<'a>,
    named: &Record<'a>,
    hardware: &Hardware,
) -> Result<(), InputError> {
    let cores = hardware.cores_per_socket;
    for (kind, socket) in hardware.gpus() {
        let mut line = named.clone();
        line.add("Name", "gpu");
        line.add_some("Type", kind.0.clone());
        line.add("Cores", format!("{}-{}", socket * cores, (socket + 1) * cores - 1));
        gres_conf.add(line)?;
    }
    Ok(())
}
