//! Each node's hardware and state.

use std::cell::LazyCell;
use std::collections::HashSet;

use itertools::Itertools;
use rayon::prelude::*;

use super::core_ids::{cores_of_threads, on_node};
use super::entry::Entry;
use super::findings::{Findings, NODES};
use super::formats::SOCKETS_FROM_CPUS;
use super::gres;
use super::gres_conf::GresConf;
use super::node_state::is_available;
use super::record::Form;
use super::shards;
use super::wiring::{self, AffinitySources, Faults, GpusOfType};
use crate::cluster::{
    CoreSet, GapStatus, Id, Node, Nodes, Restricted, Topic, Unstated, Wiring, hostlist,
};
use crate::input::{InputError, limits, values};

/// Leaves the nodes that the controller would list, in its order.
pub(super) fn arrange(entries: &mut Vec<Entry<'_>>) {
    if entries.iter().any(|entry| entry.form() != Form::Conf) {
        entries.retain(|entry| entry.form() != Form::Conf || entry.text("State") != Some("FUTURE"));
    }
    let sources = entries.iter().map(|entry| entry.records[0].place().source.name.as_str());
    if entries.iter().any(|entry| entry.form() >= Form::Table) || !sources.into_iter().all_equal() {
        entries.sort_by_cached_key(|entry| hostlist::sort_key(&entry.name));
    }
}

/// `spec_cores_first` is the scheduler parameter of that name.
pub(super) fn read(
    entries: &[Entry<'_>],
    confs: &[GresConf<'_>],
    spec_cores_first: bool,
    findings: &mut Findings,
) -> Result<Nodes, InputError> {
    check_gpu_total(entries)?;
    let names = LazyCell::new(|| entries.iter().map(|entry| &*entry.name).collect::<HashSet<_>>());
    let affinity_sources = AffinitySources::new(confs, |name| names.contains(name))?;
    let read_one = |entry: &Entry<'_>| {
        let is_reported = entry
            .records
            .iter()
            .any(|record| record.form != Form::Conf && record.find("Gres").is_some());
        let kinds = entry.optional("Gres", |list| kinds(list, is_reported))?.unwrap_or_default();
        let mut node = hardware(entry, &kinds)?;
        if kinds
            .iter()
            .flat_map(|kind| kind.sockets.iter())
            .any(|socket| socket.index() >= node.sockets)
        {
            return Err(entry
                .require("Gres")?
                .error(format!("names a socket that {} does not have", node.name)));
        }
        let mut faults = Faults::default();
        affinity_sources.wire(&mut node, &kinds, &mut faults);
        shards::add(&mut node, entry, &affinity_sources)?;
        node.specialised_cores = specialised_cores(entry, &node, spec_cores_first)?;
        node.restricted = entry
            .optional("RestrictedCoresPerGPU", |text| restricted(&node, text))?
            .unwrap_or_default();
        Ok((node, faults))
    };
    let mut nodes = Nodes::default();
    let mut faults = Vec::new();
    for batch in entries.chunks(limits::ENTRIES_PER_BATCH) {
        for read in batch.par_iter().map(read_one).collect::<Vec<_>>() {
            let (node, own) = read?;
            nodes.push(node);
            faults.push(own);
        }
    }
    wiring::report(&nodes, faults, findings);
    report_unstated(entries, &nodes, findings);
    Ok(nodes)
}

fn check_gpu_total(entries: &[Entry<'_>]) -> Result<(), InputError> {
    let mut total = 0;
    for gres in entries.iter().filter_map(|entry| entry.get("Gres")) {
        let count: usize = gres.parse(|list| gres::gpus(list).map(|entry| entry.count()).sum())?;
        total += count;
        if count > limits::GPUS_PER_NODE || total > limits::GPUS {
            return Err(gres.error(format!(
                "the limits are {} GPUs on a node and {} in all",
                limits::GPUS_PER_NODE,
                limits::GPUS
            )));
        }
    }
    Ok(())
}

/// slurm.conf can name a type twice, as in `gpu:2,gpu:2`.
fn kinds(list: &str, is_reported: bool) -> Result<Vec<GpusOfType>, String> {
    let mut kinds: Vec<GpusOfType> = Vec::new();
    for entry in gres::gpus(list) {
        let count = entry.count()?;
        let sockets = entry.ids("S:")?;
        match kinds
            .iter_mut()
            .find(|earlier| earlier.kind == entry.kind && earlier.sockets == sockets)
        {
            Some(earlier) => earlier.count += count,
            None => kinds.extend((count > 0).then_some(GpusOfType {
                kind: entry.kind,
                count,
                sockets,
                is_reported,
            })),
        }
    }
    Ok(kinds)
}

fn hardware(entry: &Entry<'_>, kinds: &[GpusOfType]) -> Result<Node, InputError> {
    if entry.form() <= Form::Json {
        for always_printed in
            ["Sockets", "CoresPerSocket", "ThreadsPerCore", "State", "CPUTot", "RealMemory", "Gres"]
        {
            entry.require(always_printed)?;
        }
    }
    let count = |key: &str| entry.optional(key, values::hardware_count);
    let stated_cpus = count("CPUTot")?;
    let stated_cores = count("CoresPerSocket")?;
    let threads_per_core = count("ThreadsPerCore")?.unwrap_or(1);
    let named_sockets =
        kinds.iter().flat_map(|kind| kind.sockets.iter()).map(|socket| socket.index() + 1).max();
    let by_cores = stated_cpus
        .zip(stated_cores)
        .map(|(cpus, cores)| (cpus / (cores * threads_per_core)).max(1));
    let sockets = count("Sockets")?.or(by_cores).or(named_sockets).unwrap_or(1);
    let cores_per_socket =
        stated_cores.unwrap_or((stated_cpus.unwrap_or(0) / (sockets * threads_per_core)).max(1));
    if sockets * cores_per_socket * threads_per_core > values::LARGEST_ID {
        return Err(entry.error(format!(
            "{sockets} x {cores_per_socket} x {threads_per_core} is more CPUs than Slurm allows"
        )));
    }
    let state = entry.text("State").unwrap_or("IDLE");
    let memory = entry.optional("RealMemory", values::memory)?;
    Ok(Node {
        name: entry.name.to_string(),
        sockets,
        cores_per_socket,
        threads_per_core,
        cpus: stated_cpus.unwrap_or(sockets * cores_per_socket * threads_per_core),
        memory: memory.unwrap_or_default(),
        specialised_memory: entry.optional("MemSpecLimit", values::memory)?.unwrap_or_default(),
        specialised_cores: CoreSet::default(),
        restricted: Restricted::default(),
        gpus: Vec::new(),
        wiring: Wiring::default(),
        gres: gres::others(
            entry.text("Gres").unwrap_or_default(),
            entry.text("GresUsed").unwrap_or_default(),
        ),
        features: entry.list("AvailableFeatures"),
        active_features: entry.list(if entry.has("ActiveFeatures") {
            "ActiveFeatures"
        } else {
            "AvailableFeatures"
        }),
        weight: entry
            .optional("Weight", |text| {
                text.parse().map_err(|_| format!("`{text}` is not a weight"))
            })?
            .unwrap_or(1),
        state: state.to_owned(),
        available: is_available(state),
        unlisted_use: false,
        busy_gpus: None,
        unstated: Unstated {
            cpus: stated_cpus.is_none() && (stated_cores.is_none() || !entry.has("Sockets")),
            memory: memory.is_none(),
            gpus: !entry.has("Gres"),
        },
        outside_topology: false,
        reason: entry.text("Reason").and_then(|reason| reason.lines().next()).map(str::to_owned),
        owner: entry.text("Owner").and_then(|user| user.split('(').next()).map(str::to_owned),
    })
}

fn specialised_cores(
    entry: &Entry<'_>,
    node: &Node,
    from_first: bool,
) -> Result<CoreSet, InputError> {
    if let Some(list) = entry.find("CPUSpecList") {
        return list.parse(|list| cores_of_threads(node, list));
    }
    let count = entry.optional("CoreSpecCount", values::count)?.unwrap_or(0);
    Ok(node.last_cores(count, from_first))
}

/// `2`, or `2(0-5,8-9)`.
fn restricted(node: &Node, text: &str) -> Result<Restricted, String> {
    let Some((count, cores)) = text.split_once('(') else {
        return Ok(node.restricted_by(values::count(text)?));
    };
    Ok(Restricted {
        per_gpu: values::count(count)?,
        cores: on_node(node, values::ids(cores.trim_end_matches(')'))?)?,
    })
}

fn report_unstated(entries: &[Entry<'_>], nodes: &Nodes, findings: &mut Findings) {
    let mut report = |status, fact: &str, applies: &dyn Fn(&Entry<'_>, &Node) -> bool| {
        let names = entries
            .iter()
            .zip(nodes.iter())
            .filter(|(entry, node)| applies(entry, node))
            .map(|(entry, _)| &*entry.name);
        findings.note_on(names, Topic::Hardware, status, fact, Some(NODES));
    };
    let only_tables =
        |entry: &Entry<'_>| entry.records.iter().all(|record| record.form == Form::Table);
    report(GapStatus::Missing, "the state lacks the GPUs", &|_, node| node.unstated.gpus);
    report(
        GapStatus::Assumed,
        "the state lacks the sockets or threads, so each CPU is assumed to be a core",
        &|entry, node| {
            !node.unstated.cpus
                && !(entry.has("ThreadsPerCore")
                    && (entry.has("Sockets") || entry.has("CoresPerSocket")))
        },
    );
    report(
        GapStatus::Assumed,
        "no cores or memory are assumed to be specialised or restricted",
        &|entry, node| {
            let is_old_json = entry.records.iter().all(|record| record.form != Form::Conf)
                && entry.form() == Form::Json;
            !node.unstated.cpus && !entry.has("CPUSpecList") && (only_tables(entry) || is_old_json)
        },
    );
    report(
        GapStatus::Assumed,
        "slurm.conf gives no sockets or cores, so Slurm makes each CPU a socket",
        &|entry, node| {
            entry.form() == Form::Conf && entry.has(SOCKETS_FROM_CPUS) && node.sockets > 2
        },
    );
    let lacking = |is_unstated: fn(&Node) -> bool| {
        nodes.iter().filter(move |node| is_unstated(node)).map(|node| node.name.as_str())
    };
    findings.note_on(
        lacking(|node| node.unstated.cpus),
        Topic::Hardware,
        GapStatus::Missing,
        "the state lacks the CPUs",
        Some(NODES),
    );
    findings.note_on(
        lacking(|node| node.unstated.memory),
        Topic::Hardware,
        GapStatus::Missing,
        "the state lacks the memory",
        Some(NODES),
    );
    if let Some((entry, _)) = entries
        .iter()
        .zip(nodes.iter())
        .find(|(_, node)| node.unstated.cpus || node.unstated.memory)
    {
        findings.forbid_plans(&entry.records[0].place().source.name);
    }
}
