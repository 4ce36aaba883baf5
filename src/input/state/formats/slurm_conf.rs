//! What the statements of slurm.conf and topology.conf mean, as `scontrol` would print it once they
//! were in force.

use std::collections::HashSet;

use itertools::Itertools;

use super::keys::{self, among};
use crate::cluster::{GapStatus, Topic, hostlist};
use crate::input::state::record::{Field, Form, Kind, Record};
use crate::input::state::records::{NodeSet, RawRecords};
use crate::input::{InputError, limits, values};

/// `scontrol` prints these two as `JobDefaults`.
const GPU_DEFAULTS: &str = "DefCpuPerGPU DefMemPerGPU";

/// The key under which a partition keeps each `Key=Value` of its statement as it was written.
pub(in crate::input::state) const WRITTEN: &str = "Written";
/// The key that marks a node whose line gives neither its sockets nor its cores.
pub(in crate::input::state) const SOCKETS_FROM_CPUS: &str = "SocketsFromCPUs";
/// The keys of a partition that are either yes or no.
const SWITCHES: &str =
    "Default DisableRootJobs ExclusiveTopo ExclusiveUser Hidden LLN ReqResv RootOnly";

pub(super) fn settings() -> impl Iterator<Item = &'static str> {
    keys::CONFIG.split_whitespace().chain(GPU_DEFAULTS.split(' '))
}

pub(super) fn setting(key: &str) -> Option<&'static str> {
    among(keys::CONFIG, key).or(among(GPU_DEFAULTS, key))
}

#[derive(Default)]
pub(super) struct SlurmConf<'a> {
    settings: Vec<Field<'a>>,
    node_defaults: Vec<Field<'a>>,
    partition_defaults: Vec<Field<'a>>,
    nodes: Vec<Record<'a>>,
    partitions: Vec<Record<'a>>,
    down: Vec<Record<'a>>,
}

impl<'a> SlurmConf<'a> {
    pub fn set(&mut self, field: Field<'a>) {
        self.settings.push(field);
    }

    pub fn add(
        &mut self,
        mut statement: Record<'a>,
        raw: &mut RawRecords<'a>,
    ) -> Result<(), InputError> {
        for field in &mut statement.fields {
            field.key = usual_name(field.key);
        }
        // Of a key that is given twice, the last counts.
        statement.fields[1..].reverse();
        let is_default = statement.name().value.eq_ignore_ascii_case("DEFAULT");
        let defaults = match statement.name().key {
            "NodeName" => &mut self.node_defaults,
            "PartitionName" => &mut self.partition_defaults,
            _ => &mut Vec::new(),
        };
        inherit(&mut statement, defaults);
        match statement.name().key {
            _ if is_default => *defaults = statement.fields.split_off(1),
            "NodeName" => self.nodes.push(node(&statement, raw)?),
            "PartitionName" => self.partitions.push(partition(&statement)?),
            "DownNodes" => self.down.push(statement),
            "SwitchName" => raw.add(Kind::Switch, statement),
            "BlockName" => raw.add(Kind::Block, statement),
            "BlockSizes" => raw.block_sizes = Some(statement.name().clone()),
            "NodeSet" => raw.node_sets.push(NodeSet {
                name: statement.name().value.to_string(),
                nodes: statement.value("Nodes").unwrap_or_default().to_owned(),
                feature: statement.value("Features").map(str::to_owned),
            }),
            _ => {}
        }
        Ok(())
    }

    pub fn finish(mut self, raw: &mut RawRecords<'a>) -> Result<(), InputError> {
        let nodes: usize =
            self.nodes.iter().map(|node| hostlist::count(&node.name().value).unwrap_or(0)).sum();
        if let Some(last) = self.nodes.last().filter(|_| nodes > limits::NODES) {
            return Err(last
                .name()
                .error(format!("the state passes the limit of {} nodes", limits::NODES)));
        }
        if let Some(first) = self.settings.first() {
            let mut config = Record::config(Form::Conf, first.place);
            config.fields.extend(self.settings.drain(..).rev());
            in_printed_form(&mut config);
            config.add_some("MaxNodeCount", (nodes > 0).then(|| nodes.to_string()));
            raw.add(Kind::Config, config);
        }
        // Of several default partitions, the last is the one.
        let fields = self.partitions.iter_mut().rev().flat_map(|partition| &mut partition.fields);
        fields
            .filter(|field| field.key == "Default" && field.value == "YES")
            .skip(1)
            .for_each(|field| field.value = "NO".into());
        self.partitions.into_iter().for_each(|partition| raw.add(Kind::Partition, partition));
        for down in &self.down {
            self.nodes = take_down(std::mem::take(&mut self.nodes), down)?;
        }
        self.nodes.into_iter().for_each(|node| raw.add(Kind::Node, node));
        Ok(())
    }
}

fn usual_name(key: &'static str) -> &'static str {
    match key {
        "Procs" => "CPUs",
        "Feature" => "Features",
        "Shared" => "OverSubscribe",
        _ => key,
    }
}

fn inherit<'a>(statement: &mut Record<'a>, defaults: &[Field<'a>]) {
    // Of two ways to say one thing, the statement's own wins.
    let rivals = [
        ["Sockets", "SocketsPerBoard"],
        ["DefMemPerCPU", "DefMemPerNode"],
        ["MaxMemPerCPU", "MaxMemPerNode"],
    ];
    let is_set = |key: &'static str| {
        let mut same = rivals.iter().filter(|pair| pair.contains(&key)).flatten().chain([&key]);
        same.any(|key| statement.find(key).is_some())
    };
    let inherited = defaults.iter().filter(|field| !is_set(field.key)).cloned().collect_vec();
    statement.fields.extend(inherited);
}

fn node<'a>(statement: &Record<'a>, raw: &mut RawRecords<'a>) -> Result<Record<'a>, InputError> {
    statement.name().parse(|list| match hostlist::count(list)? {
        0 => Err("names no node".into()),
        _ if list.contains('=') || !list.is_ascii() => {
            Err(format!("`{list}` is not a list of host names"))
        }
        _ => Ok(()),
    })?;
    let number =
        |key| statement.find(key).map(|field| field.parse(values::hardware_count)).transpose();
    let boards = number("Boards")?.unwrap_or(1);
    let cores = number("CoresPerSocket")?.unwrap_or(1);
    let threads = number("ThreadsPerCore")?.unwrap_or(1);
    let stated_cpus = number("CPUs")?;
    let stated_sockets =
        number("SocketsPerBoard")?.map(|each| each * boards).or(number("Sockets")?);
    let sockets =
        stated_sockets.unwrap_or((stated_cpus.unwrap_or(0) / (cores * threads)).max(boards));
    let all = sockets.saturating_mul(cores * threads);
    let cpus =
        stated_cpus.filter(|cpus| [sockets, sockets * cores, all].contains(cpus)).unwrap_or(all);
    let name = statement.name();
    if let Some(stated) = stated_cpus.filter(|&stated| stated != cpus) {
        let message = format!(
            "{}: CPUs={stated} does not fit {sockets} x {cores} x {threads}, so Slurm takes \
             {cpus} for {}",
            name.place, name.value
        );
        raw.findings.note(Topic::Hardware, GapStatus::Conflicting, message, Some("slurmd -C"));
    }

    let mut node = Record { form: Form::Conf, fields: vec![name.clone()] };
    for (key, count) in [
        ("CPUTot", cpus),
        ("Sockets", sockets),
        ("CoresPerSocket", cores),
        ("ThreadsPerCore", threads),
    ] {
        node.add(key, count.to_string());
    }
    if stated_sockets.is_none() && statement.find("CoresPerSocket").is_none() && sockets > boards {
        node.add(SOCKETS_FROM_CPUS, "YES");
    }
    let same = [
        "RealMemory",
        "Gres",
        "MemSpecLimit",
        "CPUSpecList",
        "CoreSpecCount",
        "RestrictedCoresPerGPU",
        "Weight",
        "Reason",
        "Topology",
    ];
    node.fields.extend(same.iter().filter_map(|key| statement.find(key)).cloned());
    for (key, default) in [("RealMemory", "1"), ("Gres", "(null)")] {
        node.add_some(key, node.find(key).is_none().then_some(default));
    }
    node.add("AvailableFeatures", statement.value("Features").unwrap_or_default().to_owned());
    node.add("State", statement.find("State").map_or(Ok("IDLE"), |state| state.parse(node_state))?);
    Ok(node)
}

fn node_state(text: &str) -> Result<&'static str, String> {
    Ok(match text.to_ascii_uppercase().as_str() {
        "UNKNOWN" | "IDLE" | "UP" | "RESUME" => "IDLE",
        "CLOUD" => "IDLE+CLOUD+POWERED_DOWN",
        "DOWN" => "DOWN",
        "DRAIN" | "DRAINED" | "DRAINING" => "IDLE+DRAIN",
        "FAIL" | "FAILING" => "IDLE+FAIL",
        "FUTURE" => "FUTURE",
        "EXTERNAL" => "IDLE+EXTERNAL",
        _ => {
            return Err(format!(
                "`{text}` is none of UNKNOWN, CLOUD, DOWN, DRAIN, FAIL and FUTURE"
            ));
        }
    })
}

/// Splits off the nodes that a `DownNodes=` line names, and gives them its state.
fn take_down<'a>(nodes: Vec<Record<'a>>, down: &Record<'a>) -> Result<Vec<Record<'a>>, InputError> {
    let names = HashSet::<String>::from_iter(down.name().parse(hostlist::expand)?);
    let state = down.find("State").map_or(Ok("DOWN"), |state| state.parse(node_state))?;
    let mut split = Vec::new();
    for node in nodes {
        let groups = node
            .name()
            .parse(hostlist::expand)?
            .into_iter()
            .into_group_map_by(|name| names.contains(name));
        for (is_down, members) in groups.into_iter().sorted() {
            let mut part = node.clone();
            part.fields[0].value = hostlist::fold(members.iter().map(String::as_str)).into();
            part.fields
                .iter_mut()
                .filter(|field| is_down && field.key == "State")
                .for_each(|field| field.value = state.into());
            part.fields.splice(1..1, down.find("Reason").filter(|_| is_down).cloned());
            split.push(part);
        }
    }
    Ok(split)
}

fn partition<'a>(statement: &Record<'a>) -> Result<Record<'a>, InputError> {
    let mut partition = statement.clone();
    for field in partition.fields.iter_mut().filter(|field| among(SWITCHES, field.key).is_some()) {
        field.value = if field.parse(values::truth)? { "YES" } else { "NO" }.into();
    }
    in_printed_form(&mut partition);
    partition.add_some("QoS", statement.value("QOS").map(str::to_owned));
    partition.add_some("PriorityTier", statement.value("Priority").map(str::to_owned));
    for field in
        statement.fields[1..].iter().unique_by(|field| field.key).collect_vec().into_iter().rev()
    {
        partition.add(WRITTEN, format!("{}={}", field.key, field.value));
    }
    for (key, allowed) in
        [("State", "UP DOWN DRAIN INACTIVE"), ("OverSubscribe", "NO YES FORCE EXCLUSIVE")]
    {
        if let Some(field) = partition.find(key).filter(|field| {
            among(allowed, field.value.split(':').next().unwrap_or_default()).is_none()
        }) {
            return Err(field.error(format!(
                "`{}` is none of {}",
                field.value,
                allowed.replace(' ', ", ")
            )));
        }
    }
    let accounts = if partition.find("DenyAccounts").is_some() { "" } else { "ALL" };
    let defaults = [
        ("State", "UP"),
        ("Default", "NO"),
        ("OverSubscribe", "NO"),
        ("AllowGroups", "ALL"),
        ("AllowAccounts", accounts),
        ("JobDefaults", ""),
    ];
    for (key, default) in defaults {
        partition.add_some(key, partition.find(key).is_none().then_some(default));
    }
    Ok(partition)
}

fn in_printed_form(record: &mut Record<'_>) {
    for field in &mut record.fields[1..] {
        let upper = field.value.to_ascii_uppercase();
        field.value = match (field.key, upper.as_str()) {
            (_, "INFINITE" | "UNLIMITED") | ("MaxTime" | "MaxNodes" | "OverTimeLimit", "-1") => {
                "UNLIMITED".into()
            }
            ("OverSubscribe", "FORCE" | "YES") => format!("{upper}:4").into(),
            (
                "State"
                | "OverSubscribe"
                | "Exclusive"
                | "SelectTypeParameters"
                | "PreemptMode"
                | "EnforcePartLimits",
                _,
            )
            | (_, "ALL") => upper.into(),
            (
                "SelectType"
                | "TopologyPlugin"
                | "PrivateData"
                | "ClusterName"
                | "AccountingStorageEnforce",
                _,
            ) => upper.to_ascii_lowercase().into(),
            _ => continue,
        };
    }
    let set = GPU_DEFAULTS.split(' ').filter_map(|key| record.find(key)).collect_vec();
    if let Some(place) = set.first().map(|field| field.place) {
        let list = set.iter().map(|field| format!("{}={}", field.key, field.value)).join(",");
        record.add_at(place, "JobDefaults", list);
    }
}
