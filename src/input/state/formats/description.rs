//! A cluster that does not exist yet, described in YAML.

use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;

use crate::cluster::{GpuType, Release, hostlist};
use crate::input::hardware::{Hardware, NodeEntry};
use crate::input::schema::{List, Scalar};
use crate::input::state::gres_conf::GresConf;
use crate::input::state::record::{Field, Form, Kind, Place, Record};
use crate::input::state::records::RawRecords;
use crate::input::yaml::{self, Section};
use crate::input::{InputError, Source, values};

/// A cluster that does not exist yet. It is idle, and has one gres.conf line for each GPU.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, title = "scarve cluster file")]
#[expect(
    dead_code,
    reason = "declares the keys, which are read one by one so that errors have a line"
)]
pub(in crate::input) struct ClusterFile {
    /// The cluster's name.
    cluster: Option<String>,
    /// The Slurm release, such as 26.05.5.
    slurm: Option<String>,
    /// A zone such as Europe/Berlin.
    timezone: Option<String>,
    /// Each kind of node, under a hostlist such as gpu[01-16].
    nodes: IndexMap<String, NodeEntry>,
    /// Each partition, under its name. Without any, `main` has every node.
    partitions: Option<IndexMap<String, PartitionEntry>>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "declares the keys")]
struct PartitionEntry {
    /// A hostlist. Every node unless given.
    nodes: Option<List<String>>,
    /// The first partition is the default unless another says so.
    default: Option<bool>,
    /// Slurm's DefMemPerCPU.
    memory_per_cpu: Option<Scalar>,
    /// Slurm's DefCpuPerGPU.
    cpus_per_gpu: Option<u16>,
}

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

pub(super) fn read<'a>(source: &'a Source, raw: &mut RawRecords<'a>) -> Result<(), InputError> {
    let document = yaml::parse::<ClusterFile>(source)?;
    let top = Section::top::<ClusterFile>(source, &document, "nodes")?;
    let place = |line| Place { source, line };
    let mut config = Record::new(Form::Conf, Kind::Config, "the configuration", place(0));
    config.add_some("ClusterName", top.value("cluster", |name| Ok(name.to_owned()))?);
    config.add_some(
        "SLURM_VERSION",
        top.value("slurm", |text| text.parse::<Release>().map(|release| release.to_string()))?,
    );
    config.add("SelectType", "select/cons_tres");
    config.add("SelectTypeParameters", "CR_CORE_MEMORY");
    config.add("AccountingStorageType", "Unknown");
    let zone = top.value("timezone", |name| Ok(name.to_owned()))?;
    raw.zones.extend(zone.map(|name| Field {
        key: "timezone",
        value: name.into(),
        place: place(top.line_of("timezone")),
    }));

    let mut gres_conf = GresConf::file(place(0));
    let mut tracked = vec![GpuType(None).tres()];
    for section in top.sections::<NodeEntry>("nodes")? {
        let node = node(&section, place(section.line_of("")), &mut gres_conf, &mut tracked)?;
        raw.add(Kind::Node, node);
    }
    config.add("AccountingStorageTRES", tracked.iter().unique().join(","));
    raw.add(Kind::Config, config);
    raw.gres_confs.push(gres_conf);

    let sections = if top.has("partitions") {
        top.sections::<PartitionEntry>("partitions")?
    } else {
        Vec::new()
    };
    let defaults: Vec<_> =
        sections.iter().map(|section| section.value("default", values::truth)).try_collect()?;
    let default = defaults
        .iter()
        .rposition(|&default| default == Some(true))
        .or(defaults.iter().position(Option::is_none));
    for (position, section) in sections.iter().enumerate() {
        let nodes =
            section.list("nodes", |list| hostlist::count(list).map(|_| vec![list.to_owned()]))?;
        let mut partition = partition(
            &section.name,
            nodes.map(|lists| lists.join(",")),
            default == Some(position),
            place(section.line_of("")),
        );
        partition.add_some(
            "DefMemPerCPU",
            section.value("memory_per_cpu", values::memory)?.map(|size| size.0.to_string()),
        );
        partition.add(
            "JobDefaults",
            section
                .value("cpus_per_gpu", values::count)?
                .map_or(String::new(), |count| format!("DefCpuPerGPU={count}")),
        );
        raw.add(Kind::Partition, partition);
    }
    if sections.is_empty() {
        raw.add(Kind::Partition, partition("main", None, true, place(0)));
    }
    Ok(())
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

fn node<'a>(
    section: &Section<'_>,
    place: Place<'a>,
    gres_conf: &mut GresConf<'a>,
    tracked: &mut Vec<String>,
) -> Result<Record<'a>, InputError> {
    hostlist::count(&section.name).map_err(|cause| section.error("", cause))?;
    let hardware = Hardware::read(section)?;
    let Hardware { sockets, cores_per_socket: cores, threads_per_core: threads, ref kinds, .. } =
        hardware;
    let mut node = Record::new(Form::Conf, Kind::Node, section.name.clone(), place);
    for (key, count) in [
        ("Sockets", sockets),
        ("CoresPerSocket", cores),
        ("ThreadsPerCore", threads),
        ("CPUTot", sockets * cores * threads),
    ] {
        node.add(key, count.to_string());
    }
    node.add("RealMemory", hardware.memory.0.to_string());
    node.add("AvailableFeatures", hardware.features.join(","));
    node.add("State", "IDLE");

    let gres = |(kind, count): &(GpuType, usize)| {
        ["gpu".to_owned()].into_iter().chain(kind.0.clone()).chain([count.to_string()]).join(":")
    };
    node.add("Gres", kinds.iter().filter(|(_, count)| *count > 0).map(gres).join(","));
    tracked.extend(kinds.iter().map(|(kind, _)| kind.tres()));
    for (kind, socket) in hardware.gpus() {
        let mut line = Record::new(Form::Conf, Kind::Node, section.name.clone(), place);
        line.add("Name", "gpu");
        line.add_some("Type", kind.0.clone());
        line.add("Cores", format!("{}-{}", socket * cores, (socket + 1) * cores - 1));
        gres_conf.add(line)?;
    }
    Ok(node)
}
