//! Which GPU is on which socket: from gres.conf, else from `slurmd -G`, else assumed from what the
//! node reports.

use indexmap::IndexMap;
use itertools::Itertools;

use super::core_ids::on_node;
use super::findings::{Findings, SLURMD};
use super::gres_conf::{ByNode, GpuLine, GresConf, ShardLine};
use crate::cluster::{
    CoreId, CoreSet, GapStatus, Gpu, GpuType, Id, Node, Nodes, SocketId, SocketSet, Topic, Wiring,
};
use crate::input::InputError;

/// One entry of `Gres=`.
pub(super) struct GpusOfType {
    pub kind: GpuType,
    pub count: usize,
    /// The sockets that they are on between them, once the node has registered.
    pub sockets: SocketSet,
    /// It comes from the controller, which gives the sockets if there are any to give.
    pub is_reported: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fault {
    Contradicted,
    CopiesDiffer,
    ThreadIds,
    PastLastCore,
    AcrossSockets,
    EverySocket,
    PartOfSocket,
    Borrowed,
}

pub(super) struct AffinitySources<'c, 'a> {
    files: Vec<ByNode<'c, 'a>>,
    /// The outputs of `slurmd -G`, each with the node that it ran on if that is known.
    probes: Vec<(Option<&'c str>, Vec<&'c GpuLine<'a>>)>,
}

/// What is wrong with one node's lines, and where.
#[derive(Default)]
pub(super) struct Faults(Vec<(Fault, String)>);

impl Faults {
    fn note(&mut self, fault: Fault, place: impl ToString) {
        if self.0.iter().all(|(earlier, _)| *earlier != fault) {
            self.0.push((fault, place.to_string()));
        }
    }
}

impl<'c, 'a> AffinitySources<'c, 'a> {
    pub fn new(
        confs: &'c [GresConf<'a>],
        is_node: impl Fn(&str) -> bool,
    ) -> Result<Self, InputError> {
        let mut files = Vec::new();
        let mut probes = Vec::new();
        for conf in confs {
            match &conf.hosts {
                Some(hosts) => {
                    let names = hosts.iter().flat_map(|host| {
                        [host.as_str(), host.split('.').next().unwrap_or_default()]
                    });
                    probes.push((
                        names.into_iter().find(|name| is_node(name)),
                        conf.by_node()?.lines_of("none"),
                    ));
                }
                None => files.push(conf.by_node()?),
            }
        }
        Ok(Self { files, probes })
    }

    /// Fills in the node's GPUs.
    pub fn wire(&self, node: &mut Node, kinds: &[GpusOfType], faults: &mut Faults) {
        if kinds.is_empty() {
            return;
        }
        let detected = self.files.iter().find_map(|file| file.detects(&node.name)).unwrap_or(false);
        let lines = self.lines_for(node, kinds, faults);
        let misnumbered = check_cores(node, &lines, faults);
        let from_file = as_listed(node, kinds, &lines);
        if from_file.is_none() && !lines.is_empty() && !detected && !misnumbered {
            faults.note(Fault::Contradicted, lines[0].place);
        }
        let has_cores = from_file.is_some() && lines.iter().any(|line| line.cores.is_some());
        let probe = if has_cores { None } else { self.probe_for(node, kinds, faults) };
        // Until a node registers, only gres.conf can say that its GPUs are near no socket in
        // particular.
        let may_be_pinned = !kinds[0].is_reported
            && node.sockets > 1
            && node.cores_per_socket > 1
            && (from_file.is_none() || detected);
        let is_open = !has_cores
            && probe.is_none()
            && (may_be_pinned
                || (from_file.is_none() && kinds.iter().any(|kind| kind.sockets.len() > 1)));
        node.wiring = Wiring {
            affinity_assumed: is_open || probe.as_ref().is_some_and(|probe| probe.is_borrowed),
            lines_unknown: from_file.is_none()
                && !detected
                && kinds.iter().any(|kind| kind.count > 1),
            detected,
            unknown_until_boot: is_asleep(node)
                && lines.is_empty()
                && kinds.iter().all(|kind| kind.sockets.is_empty()),
            has_mps: false,
            linked: probe.as_ref().map_or(detected, |probe| probe.linked)
                || lines.iter().any(|line| line.links.is_some()),
            count_only: !has_cores
                && !is_open
                && probe.is_none()
                && kinds.iter().all(|kind| !kind.kind.is_named() && kind.sockets.is_empty()),
        };
        let renumbered = || {
            renumbered(node, &lines)
                .and_then(|lines| as_listed(node, kinds, &lines.iter().collect_vec()))
        };
        node.gpus = match probe {
            Some(probe) => probe.gpus,
            None if is_open => renumbered().unwrap_or_else(|| {
                inferred(kinds, may_be_pinned.then(|| node.socket_ids().collect()))
            }),
            None => from_file.unwrap_or_else(|| inferred(kinds, None)),
        };
        for (index, gpu) in node.gpus.iter_mut().enumerate() {
            // slurmd reports detected GPUs one by one.
            if detected {
                gpu.line = index;
            }
            if node.sockets == 1 {
                gpu.affinity = SocketSet::from_iter([SocketId::new(0)]);
            } else if gpu.affinity.len() == node.sockets {
                gpu.affinity = SocketSet::default();
            }
        }
    }

    /// The node's lines for GPUs and for shards, in the first copy of gres.conf that gives its
    /// shards devices.
    pub fn shard_lines(&self, node: &Node) -> Option<(Vec<&'c GpuLine<'a>>, Vec<&'c ShardLine>)> {
        let mut copies =
            self.files.iter().map(|file| (file.lines_of(&node.name), file.shards_of(&node.name)));
        copies.find(|(_, shards)| !shards.is_empty())
    }

    /// Those of the first copy of gres.conf that fits the node, or else of the first that mentions
    /// it.
    fn lines_for(
        &self,
        node: &Node,
        kinds: &[GpusOfType],
        faults: &mut Faults,
    ) -> Vec<&'c GpuLine<'a>> {
        let mut copies = self
            .files
            .iter()
            .map(|file| file.lines_of(&node.name))
            .filter(|lines| !lines.is_empty())
            .collect_vec();
        if copies.len() > 1 {
            let fitting = copies
                .iter()
                .filter_map(|lines| Some((as_listed(node, kinds, lines)?, lines.clone())))
                .collect_vec();
            if let Some((_, other)) = fitting.iter().find(|(gpus, _)| *gpus != fitting[0].0) {
                faults.note(
                    Fault::CopiesDiffer,
                    format!("{} and {}", fitting[0].1[0].place, other[0].place),
                );
            }
            copies.splice(0..0, fitting.into_iter().take(1).map(|(_, lines)| lines));
        }
        copies.into_iter().next().unwrap_or_default()
    }

    /// The node's own output of `slurmd -G`, or else one that fits its hardware.
    fn probe_for(
        &self,
        node: &Node,
        kinds: &[GpusOfType],
        faults: &mut Faults,
    ) -> Option<DetectedGpus> {
        let is_own = |host: &Option<&str>| *host == Some(node.name.as_str());
        let own = self.probes.iter().find(|(host, lines)| is_own(host) && !lines.is_empty());
        let has_cores = |lines: &[&GpuLine<'_>]| lines.iter().any(|line| line.cores.is_some());
        let mut candidates = own
            .into_iter()
            .chain(self.probes.iter().filter(|(_, lines)| own.is_none() && has_cores(lines)));
        let found = candidates
            .find_map(|(host, lines)| Some((*host, lines, as_listed(node, kinds, lines)?)));
        let Some((host, lines, gpus)) = found else {
            if let Some((_, lines)) = own {
                faults.note(Fault::Contradicted, lines[0].place);
            }
            return None;
        };
        let linked = lines.iter().any(|line| line.links.is_some());
        let place = lines[0].place;
        if host.is_none() {
            faults.note(Fault::Borrowed, place);
        }
        Some(DetectedGpus { gpus, linked, is_borrowed: host.is_some() && !is_own(&host) })
    }
}

/// `POWER_DOWN` is only the wish that it may sleep, so such a node is still up.
fn is_asleep(node: &Node) -> bool {
    node.state.split('+').any(|word| matches!(word, "POWERED_DOWN" | "POWERING_UP" | "POWER"))
}

/// Returns whether some `Cores=` names ids that are not cores of the node.
fn check_cores(node: &Node, lines: &[&GpuLine<'_>], faults: &mut Faults) -> bool {
    let fault_of = |cores: &CoreSet| {
        let last = cores.highest()?.index();
        let sockets = node.sockets_of(cores);
        let is_whole = node.cores_on_all(sockets.iter()) == *cores;
        match sockets.len() {
            _ if last >= node.core_count() * node.threads_per_core => Some(Fault::PastLastCore),
            _ if last >= node.core_count() => Some(Fault::ThreadIds),
            2.. if !is_whole => Some(Fault::AcrossSockets),
            2.. if sockets.len() == node.sockets && node.cores_per_socket > 1 => {
                Some(Fault::EverySocket)
            }
            _ => (!is_whole).then_some(Fault::PartOfSocket),
        }
    };
    let found = lines.iter().filter_map(|line| Some((fault_of(line.cores.as_ref()?)?, line.place)));
    found.for_each(|(fault, place)| faults.note(fault, place));
    faults.0.iter().any(|(fault, _)| matches!(fault, Fault::PastLastCore | Fault::ThreadIds))
}

/// `faults` has one for each node.
pub(super) fn report(nodes: &Nodes, faults: Vec<Faults>, findings: &mut Findings) {
    let mut by_fault = IndexMap::<Fault, (String, Vec<&str>)>::new();
    for (node, Faults(own)) in nodes.iter().zip(faults) {
        own.into_iter().for_each(|(fault, place)| {
            by_fault.entry(fault).or_insert((place, Vec::new())).1.push(&node.name)
        });
    }
    let refused = "which Slurm 24.11 and later refuse, marking the node INVALID_REG";
    for (fault, (place, names)) in by_fault {
        let fact = match fault {
            Fault::Contradicted => {
                format!(
                    "gres.conf does not match the GPUs that the node reports, and is ignored \
                     there ({place})"
                )
            }
            Fault::CopiesDiffer => {
                format!("two copies of gres.conf conflict, and the first is used ({place})")
            }
            Fault::ThreadIds => {
                format!(
                    "gres.conf gives thread ids where Slurm wants core ids ({place}), {refused}"
                )
            }
            Fault::PastLastCore => {
                format!("Cores= in gres.conf runs past the last core ({place}), {refused}")
            }
            Fault::AcrossSockets => {
                format!("Cores= in gres.conf runs across a socket boundary ({place}), {refused}")
            }
            Fault::EverySocket => {
                format!(
                    "Cores= in gres.conf runs across every socket ({place}), so it ties the GPU \
                     to none"
                )
            }
            Fault::PartOfSocket => {
                format!("Cores= in gres.conf is only part of a socket ({place}), {refused}")
            }
            Fault::Borrowed => {
                format!(
                    "the `slurmd -G` output at {place} names no node, and is assumed to hold for \
                     each that it fits"
                )
            }
        };
        let (topic, status) = match fault {
            Fault::Contradicted | Fault::CopiesDiffer => {
                (Topic::ConflictingSources, GapStatus::Conflicting)
            }
            Fault::Borrowed => (Topic::GresAffinity, GapStatus::Assumed),
            _ => (Topic::GresAffinity, GapStatus::Conflicting),
        };
        let command = if fault == Fault::Borrowed { "pdsh -w NODES slurmd -G" } else { SLURMD };
        findings.note_on(names, topic, status, &fact, Some(command));
    }
}

struct DetectedGpus {
    gpus: Vec<Gpu>,
    linked: bool,
    /// It was taken on another node with the same GPUs.
    is_borrowed: bool,
}

/// GPUs are numbered by type in the order of `Gres=`, and within a type in the order of the lines.
fn as_listed(node: &Node, kinds: &[GpusOfType], lines: &[&GpuLine<'_>]) -> Option<Vec<Gpu>> {
    let mut gpus = Vec::new();
    let mut line_numbers = 0..;
    // slurm.conf may leave the type out, or give only part of the name that slurmd detects.
    let is_part = |kind: &GpusOfType, line: &GpuLine<'_>| {
        line.kind.0.as_ref().is_some_and(|full| full.contains(kind.kind.0.as_deref().unwrap_or("")))
    };
    for kind in kinds {
        let mut own = lines.iter().filter(|line| line.kind == kind.kind).collect_vec();
        if own.is_empty() && !(kind.is_reported && kind.sockets.is_empty()) {
            own = lines
                .iter()
                .filter(|line| {
                    is_part(kind, line) && kinds.iter().all(|other| other.kind != line.kind)
                })
                .collect();
        }
        if own.iter().map(|line| line.count).sum::<usize>() != kind.count {
            return None;
        }
        let mut covered = SocketSet::default();
        for (line, number) in own.into_iter().zip(&mut line_numbers) {
            let affinity =
                node.sockets_of(&on_node(node, line.cores.clone().unwrap_or_default()).ok()?);
            covered.add(&affinity);
            let links = line.links.iter().flatten().map(|&links| links.clamp(0, 255) as u8);
            let links = links.collect();
            gpus.extend(std::iter::repeat_n(
                Gpu { kind: kind.kind.clone(), affinity, line: number, shards: 0, links },
                line.count,
            ));
        }
        // A node that has not registered yet shows no sockets.
        if !kind.sockets.is_empty() && covered != kind.sockets {
            return None;
        }
    }
    Some(gpus)
}

/// The lines with their thread ids turned into cores, if Linux's numbering or Slurm's puts each on
/// one socket.
fn renumbered<'a>(node: &Node, lines: &[&GpuLine<'a>]) -> Option<Vec<GpuLine<'a>>> {
    let numberings: [&dyn Fn(usize) -> usize; 2] =
        [&|thread| thread % node.core_count(), &|thread| thread / node.threads_per_core];
    numberings.into_iter().find_map(|core_of| {
        let convert = |line: &&GpuLine<'a>| {
            let cores: CoreSet = line
                .cores
                .as_ref()?
                .iter()
                .map(|thread| CoreId::new(core_of(thread.index())))
                .collect();
            (node.sockets_of(&cores).len() == 1)
                .then(|| GpuLine { cores: Some(cores), ..(*line).clone() })
        };
        lines.iter().map(convert).collect()
    })
}

/// Spreads each type evenly and in order over its sockets, or over `instead`, with one gres.conf
/// line for each socket.
fn inferred(kinds: &[GpusOfType], instead: Option<SocketSet>) -> Vec<Gpu> {
    let mut gpus: Vec<Gpu> = Vec::new();
    for GpusOfType { kind, count, sockets, .. } in kinds {
        let sockets =
            instead.as_ref().filter(|_| sockets.is_empty()).unwrap_or(sockets).iter().collect_vec();
        for position in 0..*count {
            let first = position * sockets.len() / count;
            let next = (position + 1) * sockets.len() / count;
            let affinity: SocketSet =
                sockets.iter().copied().skip(first).take((next - first).max(1)).collect();
            let line = gpus.last().map_or(0, |last| {
                last.line + usize::from(last.kind != *kind || last.affinity != affinity)
            });
            gpus.push(Gpu { kind: kind.clone(), affinity, line, shards: 0, links: Vec::new() });
        }
    }
    gpus
}
