//! `scontrol show nodes`, joined with gres.conf.

use itertools::Itertools;

use super::gres;
use super::gres_conf::{GpuLine, GresConf};
use super::record::Record;
use crate::cluster::{
    Affinity, CoreId, CoreSet, Gpu, GpuType, Id, Node, Nodes, Restricted, SocketId, Wiring, hostlist,
};
use crate::input::{InputError, values};

/// State words under which the controller offers a node to no reservation of cores.
const UNAVAILABLE: [&str; 14] = [
    "DOWN",
    "DRAIN",
    "DRAINED",
    "DRAINING",
    "ERROR",
    "FAIL",
    "FAILING",
    "FUTURE",
    "INVAL",
    "INVALID_REG",
    "NOT_RESPONDING",
    "POWERING_DOWN",
    "REBOOT_ISSUED",
    "UNKNOWN",
];

/// What a node says is in use, to be compared with the jobs and reservations that are listed.
pub(super) struct Reported {
    pub cpus: usize,
    pub gpus: usize,
    /// Shards or MPS, which occupy GPUs that no job lists.
    pub shared_gpus: bool,
}

pub(super) fn read(
    records: &[Record<'_>],
    conf: &GresConf,
    notes: &mut Vec<String>,
) -> Result<(Nodes, Vec<Reported>), InputError> {
    let (mut nodes, mut reported, mut contradicted) = (Nodes::default(), Vec::new(), Vec::new());
    for record in records {
        let mut node = hardware(record)?;
        let kinds = record.require("Gres")?.parse(|list| {
            gres::gpus(list)
                .map(|entry| Ok((entry.kind.clone(), entry.count()?, entry.ids("S:")?)))
                .collect::<Result<Vec<_>, String>>()
        })?;
        if kinds.iter().flat_map(|(.., sockets): &Kind| sockets.iter()).any(|socket| socket.index() >= node.sockets) {
            return Err(record.require("Gres")?.error(format!("names a socket that {} does not have", node.name)));
        }
        if !wire_gpus(&mut node, &kinds, conf) {
            contradicted.push(record.name().value);
        }
        let used = record.text("GresUsed").unwrap_or_default();
        reported.push(Reported {
            cpus: record.optional("CPUAlloc", values::count)?.unwrap_or(0),
            gpus: record.optional("GresUsed", |list| gres::gpus(list).map(|entry| entry.count()).sum())?.unwrap_or(0),
            shared_gpus: gres::entries(used).any(|entry| matches!(entry.name, "shard" | "mps") && !entry.is_zero()),
        });
        nodes.push(node).ok_or_else(|| {
            record.name().error(format!("{} is listed twice; give one snapshot only", record.name().value))
        })?;
    }
    if !contradicted.is_empty() {
        notes.push(format!(
            "{}: gres.conf does not match the GPUs that the node reports, and is ignored there",
            hostlist::fold(contradicted)
        ));
    }
    Ok((nodes, reported))
}

fn hardware(record: &Record<'_>) -> Result<Node, InputError> {
    let positive = |key: &str| {
        let in_range = |count: usize| {
            Some(count)
                .filter(|count| (1..=values::LARGEST_ID).contains(count))
                .ok_or(format!("{count} is out of range"))
        };
        record.require(key)?.parse(|text| in_range(values::count(text)?))
    };
    let (sockets, cores_per_socket, threads_per_core) =
        (positive("Sockets")?, positive("CoresPerSocket")?, positive("ThreadsPerCore")?);
    if sockets * cores_per_socket > values::LARGEST_ID {
        return Err(record.require("Sockets")?.error("with CoresPerSocket, that is more cores than Slurm allows"));
    }
    let state = record.require("State")?.value;
    let mut node = Node {
        name: record.name().value.to_owned(),
        sockets,
        cores_per_socket,
        threads_per_core,
        cpus: positive("CPUTot")?,
        memory: record.require("RealMemory")?.parse(values::memory)?,
        specialised_memory: record.optional("MemSpecLimit", values::memory)?.unwrap_or_default(),
        specialised_cores: CoreSet::default(),
        restricted: Restricted::default(),
        gpus: Vec::new(),
        wiring: Wiring::default(),
        features: record.list("AvailableFeatures"),
        active_features: record.list(if record.require("ActiveFeatures").is_ok() {
            "ActiveFeatures"
        } else {
            "AvailableFeatures"
        }),
        weight: record
            .optional("Weight", |text| text.parse().map_err(|_| format!("`{text}` is not a weight")))?
            .unwrap_or(1),
        state: state.to_owned(),
        available: !state.contains('*') && !state.split('+').any(|word| UNAVAILABLE.contains(&word)),
        unlisted_use: false,
        outside_topology: false,
    };
    node.specialised_cores = record.optional("CPUSpecList", |list| cores_of_threads(&node, list))?.unwrap_or_default();
    let restricted = record.optional("RestrictedCoresPerGPU", |text| {
        let (count, cores) = text.split_once('(').unwrap_or((text, ""));
        let cores = cores.strip_suffix(')').unwrap_or(cores);
        Ok(Restricted { per_gpu: values::count(count)?, cores: on_node(&node, values::ids(cores)?)? })
    })?;
    node.restricted = restricted.unwrap_or_default();
    Ok(node)
}

/// Slurm numbers threads core by core, whatever the operating system does (rule `ids-are-abstract`).
pub(super) fn cores_of_threads(node: &Node, list: &str) -> Result<CoreSet, String> {
    let threads: CoreSet = values::ids(list)?;
    on_node(node, threads.iter().map(|thread| CoreId::new(thread.index() / node.threads_per_core)).collect())
}

pub(super) fn on_node(node: &Node, cores: CoreSet) -> Result<CoreSet, String> {
    match cores.iter().find(|core| core.index() >= node.core_count()) {
        Some(core) => Err(format!("{} has {} cores, so there is no core {core}", node.name, node.core_count())),
        None => Ok(cores.clone()),
    }
}

/// One entry of `Gres=`: a type, how many, and the sockets that they are on between them.
type Kind = (GpuType, usize, Affinity);

/// Fills in the node's GPUs. Returns false if gres.conf has lines for it that cannot be right.
fn wire_gpus(node: &mut Node, kinds: &[Kind], conf: &GresConf) -> bool {
    let (lines, detected) = (conf.lines_of(&node.name), conf.detects(&node.name));
    let from_conf = as_configured(node, kinds, &lines);
    let is_pinned = |(.., sockets): &Kind| !sockets.is_empty();
    let has_cores = from_conf.is_some() && lines.iter().any(|line| line.cores.is_some());
    node.wiring = Wiring {
        affinity_assumed: from_conf.is_none() && kinds.iter().any(|(.., sockets)| sockets.len() > 1),
        lines_unknown: from_conf.is_none() && !detected && kinds.iter().any(|(_, count, _)| *count > 1),
        detected,
        linked: detected || lines.iter().any(|line| line.linked),
        count_only: !has_cores && !kinds.is_empty() && kinds.iter().all(|kind| !kind.0.is_named() && !is_pinned(kind)),
    };
    let consistent = from_conf.is_some() || lines.is_empty() || kinds.is_empty() || detected;
    node.gpus = from_conf.unwrap_or_else(|| inferred(kinds));
    for (index, gpu) in node.gpus.iter_mut().enumerate() {
        // slurmd reports detected GPUs one by one.
        if detected {
            gpu.line = index;
        }
        if node.sockets == 1 {
            gpu.affinity = Affinity::from_iter([SocketId::new(0)]);
        } else if gpu.affinity.len() == node.sockets {
            gpu.affinity = Affinity::default();
        }
    }
    consistent
}

/// GPUs are numbered by type in the order of `Gres=`, and within a type in the order of gres.conf's lines.
fn as_configured(node: &Node, kinds: &[Kind], lines: &[&GpuLine]) -> Option<Vec<Gpu>> {
    let (mut gpus, mut line_numbers) = (Vec::new(), 0..);
    for (kind, count, sockets) in kinds {
        let own = lines.iter().filter(|line| line.kind == *kind).collect_vec();
        if own.iter().map(|line| line.count).sum::<usize>() != *count {
            return None;
        }
        let mut covered = Affinity::default();
        for (line, number) in own.into_iter().zip(&mut line_numbers) {
            let affinity = node.sockets_of(&on_node(node, line.cores.clone().unwrap_or_default()).ok()?);
            covered.add(&affinity);
            gpus.extend(std::iter::repeat_n(Gpu { kind: kind.clone(), affinity, line: number }, line.count));
        }
        // A node that has not registered yet shows no sockets.
        if !sockets.is_empty() && covered != *sockets {
            return None;
        }
    }
    Some(gpus)
}

/// Spreads each type evenly and in order over its sockets, with one gres.conf line for each socket.
fn inferred(kinds: &[Kind]) -> Vec<Gpu> {
    let mut gpus: Vec<Gpu> = Vec::new();
    for (kind, count, sockets) in kinds {
        let sockets = sockets.iter().collect_vec();
        for position in 0..*count {
            let (first, next) = (position * sockets.len() / count, (position + 1) * sockets.len() / count);
            let affinity: Affinity = sockets.iter().copied().skip(first).take((next - first).max(1)).collect();
            let line =
                gpus.last().map_or(0, |last| last.line + usize::from(last.kind != *kind || last.affinity != affinity));
            gpus.push(Gpu { kind: kind.clone(), affinity, line });
        }
    }
    gpus
}
