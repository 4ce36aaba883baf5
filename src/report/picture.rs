//! Nodes drawn by socket, one mark for each GPU and for every few cores. Colour only repeats what
//! the marks say.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use itertools::Itertools;

pub(super) use super::mark::Mark;
use super::{counted, wrapped};
use crate::cluster::{Cluster, CoreSet, Flag, GpuSet, Holding, IdSet, Job, Node, NodeId, SocketId};
use crate::plan::Placement;

/// A socket with more cores gets one mark for several, so that its row stays within 80 columns.
const WIDEST_BAR: usize = 32;
/// A socket with more GPUs, as with MIG slices, gets several rows of them.
const GPUS_PER_ROW: usize = 12;
/// More jobs on a node are only counted, so that their label stays on one line.
const MOST_JOBS_NAMED: usize = 4;
/// So many entries of the key fit in 80 columns.
const MARKS_PER_KEY_ROW: usize = 4;

/// Something on a node, with what to call it.
struct Layer {
    mark: Mark,
    label: String,
    holding: Holding,
    note: String,
}

/// All that is on one node.
pub(super) struct Layers<'a> {
    node: &'a Node,
    layers: Vec<Layer>,
    /// What jobs hold of the reservations that they run in.
    in_use: Holding,
}

impl<'a> Layers<'a> {
    pub fn of(cluster: &'a Cluster, id: NodeId, planned: &[(char, &Placement)]) -> Self {
        let node = &cluster.nodes[id];
        let clock = &cluster.clock;
        let mut layers = Vec::new();
        for &(letter, placement) in planned {
            let note = if placement.exact { "" } else { "ids estimated" };
            layers.push(Layer {
                mark: Mark::Planned(letter),
                label: placement.request.clone(),
                holding: placement.holding.clone(),
                note: note.into(),
            });
        }
        let jobs = cluster.jobs_on(id).map(|(job, _)| job).collect_vec();
        let label = match jobs.as_slice() {
            [job] => format!("job {}", job.describe(clock)),
            _ if jobs.len() <= MOST_JOBS_NAMED => {
                format!("jobs {}", jobs.iter().map(|job| job.id).join(", "))
            }
            _ => counted(jobs.len(), "job"),
        };
        let holding = cluster.held_by_jobs(id, |_, _| true);
        if !jobs.is_empty() {
            layers.push(Layer { mark: Mark::Job, label, holding, note: String::new() });
        }
        for ((held, holding), (_, hidden_ids)) in
            cluster.estimate_on(id).zip(cluster.hidden_ids_on(id))
        {
            let active = held.schedule.covers(clock.now, clock);
            let maintenance = if held.has(Flag::Maintenance) { "maintenance, " } else { "" };
            layers.push(Layer {
                mark: if active { Mark::Reserved } else { Mark::ReservedLater },
                label: format!("{} ({maintenance}{})", held.name, held.say_when(clock)),
                holding: holding.clone(),
                note: if hidden_ids.is_certain() { "" } else { "ids estimated" }.into(),
            });
        }
        let is_inside = |job: &Job| cluster.reservations_on(id).any(|held| job.runs_in(&held.name));
        Self { node, layers, in_use: cluster.held_by_jobs(id, |job, _| is_inside(job)) }
    }

    /// Maintenance weeks ahead would hide what is free, so a later hold on the whole node is listed
    /// but not drawn.
    fn mark(&self, holds: impl Fn(&Holding) -> bool) -> Mark {
        let drawn = self.layers.iter().filter(|layer| {
            layer.mark != Mark::ReservedLater || layer.holding.cores.len() < self.node.core_count()
        });
        let idle = match self.node {
            Node { available: false, .. } => Mark::Unavailable,
            Node { unlisted_use: true, .. } => Mark::Unknown,
            _ => Mark::Free,
        };
        match drawn.filter(|layer| holds(&layer.holding)).map(|layer| layer.mark).max() {
            Some(Mark::Job) if holds(&self.in_use) => Mark::ReservedInUse,
            mark => mark.unwrap_or(idle),
        }
    }

    pub fn core_marks(&self, cores: &CoreSet) -> Vec<Mark> {
        let specialised = |core| self.node.specialised_cores.contains(core);
        cores
            .iter()
            .map(|core| {
                if specialised(core) {
                    Mark::Specialised
                } else {
                    self.mark(|holding| holding.cores.contains(core))
                }
            })
            .collect()
    }

    pub fn gpu_marks(&self, gpus: &GpuSet) -> Vec<Mark> {
        let reported = self.node.busy_gpus.as_ref().filter(|_| self.node.unlisted_use);
        let mark = |gpu| match (
            self.mark(|holding| holding.gpus.contains(gpu)),
            reported.map(|busy| busy.contains(gpu)),
        ) {
            (mark, Some(true)) => mark.max(Mark::Job),
            // The node's own word counts for jobs, but it has none for the GPUs of a reservation.
            (Mark::Unknown, Some(false)) if !self.node.state.contains("RESERVED") => Mark::Free,
            (mark, _) => mark,
        };
        gpus.iter().map(mark).collect()
    }

    /// The marks that are drawn are added to `seen`, from which the key is made.
    fn socket_row(&self, socket: SocketId, seen: &mut Vec<Mark>) -> String {
        let marks = if self.node.unstated.cpus {
            vec![Mark::Unknown]
        } else {
            self.core_marks(&self.node.cores_on(socket))
        };
        let cells = marks
            .chunks(marks.len().div_ceil(WIDEST_BAR))
            .filter_map(|cell| cell.iter().copied().max())
            .collect_vec();
        let free = marks.iter().filter(|&&mark| mark == Mark::Free).count();
        let bar: String = cells.iter().map(|mark| mark.drawn()).collect();
        seen.extend(cells);
        let gpus = self.gpu_row(&self.node.gpus_on(socket), seen);
        format!("  socket {socket}  {bar} {free:>3} free{gpus}\n")
    }

    fn gpu_row(&self, gpus: &GpuSet, seen: &mut Vec<Mark>) -> String {
        let marks = self.gpu_marks(gpus);
        let ids = gpus.iter().chunks(GPUS_PER_ROW);
        let mut rows = marks.chunks(GPUS_PER_ROW).zip(&ids).map(|(marks, ids)| {
            format!(
                "  GPU {} {}",
                marks.iter().map(|mark| mark.drawn()).join(""),
                ids.collect::<GpuSet>()
            )
        });
        let row = rows.join("\n          ");
        seen.extend(marks);
        row
    }

    fn body(&self, seen: &mut Vec<Mark>) -> String {
        let mut body: String =
            self.node.socket_ids().map(|socket| self.socket_row(socket, seen)).collect();
        let unpinned = self.node.gpus_where(|gpu| gpu.affinity.is_empty());
        if !unpinned.is_empty() {
            body += &format!("  any socket{}\n", self.gpu_row(&unpinned, seen));
        }
        for (mark, words) in self.holders() {
            body += &format!("    {}{}", mark.drawn(), &wrapped("      ", &words)[5..]);
        }
        body
    }

    /// Who holds what, in words.
    pub fn holders(&self) -> impl Iterator<Item = (Mark, String)> {
        self.layers.iter().map(|layer| {
            let whole = layer.holding.cores.len() == self.node.core_count()
                && layer.holding.gpus.len() == self.node.gpus.len();
            let ids = [
                ("cores", layer.holding.cores.to_string()),
                ("GPUs", layer.holding.gpus.to_string()),
            ];
            let ids = ids
                .into_iter()
                .filter(|(_, ids)| !ids.is_empty())
                .map(|(noun, ids)| format!("{noun} {ids}"));
            let held = if whole { "the whole node".into() } else { ids.collect_vec().join(", ") };
            let note =
                if layer.note.is_empty() { String::new() } else { format!(" ({})", layer.note) };
            (layer.mark, format!("{}: {held}{note}", layer.label))
        })
    }
}

/// A node's state and hardware, in one line.
pub(super) fn summary(cluster: &Cluster, id: NodeId) -> String {
    let node = &cluster.nodes[id];
    let threads = if node.cpus_per_core() > 1 {
        format!(" x {} threads", node.cpus_per_core())
    } else {
        String::new()
    };
    let layout = if node.unstated.cpus {
        "cores unknown".into()
    } else {
        format!("{} x {} cores{threads}", node.sockets, node.cores_per_socket)
    };
    let mut facts = vec![node.state.to_lowercase(), layout];
    let assumed = if node.wiring.affinity_assumed { " (sockets assumed)" } else { "" };
    facts.extend(
        node.gpu_types()
            .into_iter()
            .map(|kind| format!("{}{assumed}", kind.counted(node.gpus_of(kind).len()))),
    );
    let free = node.usable_memory().less(cluster.memory_in_use(id, cluster.now(), true, |_| true));
    let at_most = if node.unlisted_use { "at most " } else { "" };
    if node.unstated.memory {
        facts.push("memory unknown".into());
    } else {
        let usable = node.usable_memory().whole_gigabytes();
        facts.push(format!("{at_most}{} of {usable} free", free.whole_gigabytes()));
    }
    if !node.restricted.cores.is_empty() {
        facts.push(format!("cores {} only with GPUs", node.restricted.cores));
    }
    if node.unlisted_use {
        facts.push("more in use than is shown".into());
    }
    facts.join(", ")
}

/// The new placements on each node, with their requests' letters.
pub(super) fn lettered(placements: &[Placement]) -> HashMap<NodeId, Vec<(char, &Placement)>> {
    let new = placements.iter().filter(|placement| !placement.existing);
    let letters: BTreeMap<&str, char> = new
        .clone()
        .map(|placement| placement.request.as_str())
        .unique()
        .zip(('A'..='Z').cycle())
        .collect();
    new.map(|placement| (placement.node, (letters[placement.request.as_str()], placement)))
        .into_group_map()
}

pub(super) struct Picture {
    /// One drawing for all nodes that look the same.
    pub nodes: Vec<String>,
    key: String,
}

impl Picture {
    pub fn with_key(&self) -> String {
        format!("{}\n{}", self.nodes.join("\n"), self.key)
    }
}

pub(super) fn draw(cluster: &Cluster, nodes: &IdSet<NodeId>, placements: &[Placement]) -> Picture {
    draw_up_to(usize::MAX, cluster, nodes, placements).expect("there is no limit")
}

/// `None` if it takes more than this many drawings.
pub(super) fn draw_up_to(
    most: usize,
    cluster: &Cluster,
    nodes: &IdSet<NodeId>,
    placements: &[Placement],
) -> Option<Picture> {
    let planned = lettered(placements);
    let mut folded = IndexMap::<(String, String), Vec<NodeId>>::new();
    let mut seen = vec![Mark::Free];
    for node in nodes.iter() {
        let layers = Layers::of(cluster, node, planned.get(&node).map_or(&[], Vec::as_slice));
        folded.entry((summary(cluster, node), layers.body(&mut seen))).or_default().push(node);
        seen =
            seen.into_iter().sorted().dedup_by(|one, other| one.name() == other.name()).collect();
        if folded.len() > most {
            return None;
        }
    }
    let drawing = |((summary, body), nodes): ((String, String), Vec<NodeId>)| {
        wrapped("", &format!("{}: {summary}", cluster.nodes.hostlist(nodes))) + &body
    };
    let key = seen.iter().map(|&mark| match mark {
        Mark::Planned(_) => "A-Z planned".into(),
        _ => format!("{} {}", mark.drawn(), mark.name()),
    });
    let rows = key.chunks(MARKS_PER_KEY_ROW);
    let key = rows.into_iter().map(|mut row| format!("  {}\n", row.join("   "))).collect();
    Some(Picture { nodes: folded.into_iter().map(drawing).collect(), key })
}
