//! What is on each node.

use itertools::{Itertools, chain};
use serde_json::{Value, json};

use super::frame::{Detail, caveats_in, document_with};
use super::picture::{self, Layers, Mark};
use super::study::sheet::Table;
use super::{counted, precision, wrapped};
use crate::cluster::{Cluster, CoreSet, Id, IdSet, Node, NodeId, Recurrence, Warning};
use crate::study::{Largest, NodeKind};
use crate::wording::grouped;

/// More drawings of nodes than this would push the table off the screen.
const MAX_DRAWINGS: usize = 8;

/// `4 nodes, 512 CPUs, 32 GPUs`.
pub(super) fn size(cluster: &Cluster) -> String {
    let [cpus, gpus] = totals(cluster);
    [(Some(cluster.nodes.len()), "node"), (cpus, "CPU"), (gpus, "GPU")]
        .map(|(count, noun)| {
            count.map_or_else(|| format!("{noun}s unknown"), |count| counted(count, noun))
        })
        .join(", ")
}

/// Some nodes of a cluster, and the same by kind.
pub(crate) struct Shown<'a> {
    pub cluster: &'a Cluster,
    pub nodes: &'a IdSet<NodeId>,
    pub kinds: &'a [NodeKind],
}

impl Shown<'_> {
    pub(super) fn warnings(&self) -> Vec<Warning> {
        Vec::from_iter(self.cluster.assumed_affinity(self.nodes.iter()))
    }

    /// Several kinds have a last row for all together.
    pub(super) fn table(&self) -> Table {
        let numbers = |kinds: &[NodeKind]| {
            let sum = |of: fn(&NodeKind) -> usize| kinds.iter().map(of).sum::<usize>();
            let nodes = &self.cluster.nodes;
            let has_gpus = kinds.iter().any(|kind| !nodes[kind.nodes[0]].gpus.is_empty());
            let has_other = self.kinds.iter().any(|kind| kind.gpus.other > 0);
            let cell =
                |count: usize, applies: bool| if applies { grouped(count) } else { String::new() };
            [
                cell(sum(|kind| kind.nodes.len()), true),
                cell(sum(|kind| kind.gpus.free), has_gpus),
                cell(sum(|kind| kind.gpus.in_jobs), has_gpus),
                cell(sum(|kind| kind.gpus.reserved), has_gpus),
                cell(sum(|kind| kind.gpus.stranded), has_gpus),
                cell(sum(|kind| kind.gpus.other), has_gpus && has_other),
            ]
        };
        let row = |name: String, kinds: &[NodeKind], largest: String| {
            chain!([name], numbers(kinds), [largest]).collect()
        };
        let each = self.kinds.iter().map(|kind| {
            row(
                hardware(&self.cluster.nodes[kind.nodes[0]]),
                std::slice::from_ref(kind),
                largest(&kind.largest),
            )
        });
        let all = (self.kinds.len() > 1).then(|| row("all".into(), self.kinds, String::new()));
        let header = [
            "Kind of node",
            "Nodes",
            "GPUs free",
            "In jobs",
            "Reserved",
            "Stranded",
            "Other",
            "Largest carve-out now",
        ];
        Table::new(&header, each.chain(all)).trimmed()
    }

    /// What the table's columns do not say themselves.
    pub(super) fn legend(&self) -> Vec<&'static str> {
        let stranded =
            "Stranded GPUs are among the free ones, and have no free core on their socket.";
        let other = "Other GPUs are out of service, or the state does not say who has them.";
        let any = |of: fn(&NodeKind) -> usize| self.kinds.iter().any(|kind| of(kind) > 0);
        chain(
            any(|kind| kind.gpus.stranded).then_some(stranded),
            any(|kind| kind.gpus.other).then_some(other),
        )
        .collect()
    }
}

/// `8 h200, 128 cores`.
fn hardware(node: &Node) -> String {
    let gpus = node.gpu_types().into_iter().map(|kind| kind.counted(node.gpus_of(kind).len()));
    let gpus = gpus.chain(node.unstated.gpus.then(|| "GPUs unknown".into()));
    let cores = if node.unstated.cpus {
        "cores unknown".into()
    } else {
        counted(node.core_count(), "core")
    };
    gpus.chain([cores]).join(", ")
}

fn largest(largest: &Largest) -> String {
    match largest {
        Largest::On(_, shape) => {
            let gpus = shape.gpus.iter().map(|gpus| gpus.counted());
            gpus.chain([counted(shape.cores, "core")]).join(", ")
        }
        Largest::Nothing => "none".into(),
        Largest::Unknown => "unknown".into(),
    }
}

pub(crate) fn text(shown: &Shown<'_>, detail: Detail) -> String {
    let cluster = shown.cluster;
    let totals = size(cluster);
    let when = cluster.clock.local(cluster.now()).strftime("%a %Y-%m-%d %H:%M %:z");
    let heading =
        wrapped("", &format!("{}: Slurm {}, {totals}, at {when}", cluster.name, cluster.release));
    let legend = shown.legend().into_iter().map(|sentence| wrapped("  ", sentence)).join("");
    let most = if detail == Detail::Full { usize::MAX } else { MAX_DRAWINGS };
    let picture = match picture::draw_up_to(most, cluster, shown.nodes, &[]) {
        Some(picture) => picture.with_key(),
        None => "Name some nodes to see each by socket, or add --full for all.\n".into(),
    };
    let caveats = caveats_in(detail, cluster, &shown.warnings());
    format!("{heading}\n{}{legend}\n{picture}{caveats}", shown.table().text())
}

pub(crate) fn json(shown: &Shown<'_>) -> String {
    let cluster = shown.cluster;
    let [cpus, gpus] = totals(cluster);
    let result = json!({
        "totals": {"nodes": cluster.nodes.len(), "cpus": cpus, "gpus": gpus},
        "kinds": shown.kinds.iter().map(|kind| node_kind(cluster, kind)).collect_vec(),
        "nodes": null,
        "warnings": shown.warnings(),
    });
    // As one tree of values, 10,000 nodes would take several hundred megabytes.
    let nodes = Listed(|| shown.nodes.iter().map(|id| node(cluster, id)));
    document_with(cluster, result, "nodes", &nodes)
}

/// A list that is made as it is written.
struct Listed<F>(F);

impl<F: Fn() -> I, I: Iterator<Item = Value>> serde::Serialize for Listed<F> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

fn node_kind(cluster: &Cluster, kind: &NodeKind) -> Value {
    let largest = match &kind.largest {
        Largest::On(node, shape) => json!({
            "node": cluster.nodes[*node].name,
            "gpus": shape.gpu_count(),
            "gpu_type": shape.gpus.as_ref().and_then(|gpus| gpus.kind.as_ref()),
            "cores": shape.cores,
            "memory_mb": shape.memory,
        }),
        Largest::Nothing | Largest::Unknown => Value::Null,
    };
    json!({
        "hardware": hardware(&cluster.nodes[kind.nodes[0]]),
        "nodes": cluster.nodes.hostlist(kind.nodes.iter().copied()),
        "node_count": kind.nodes.len(),
        "gpus": kind.gpus,
        "largest": largest,
        "largest_is_known": !matches!(kind.largest, Largest::Unknown),
    })
}

/// CPUs and GPUs, each unless the state does not give it for some node.
fn totals(cluster: &Cluster) -> [Option<usize>; 2] {
    let nodes = || cluster.nodes.iter();
    [
        nodes().map(|node| (!node.unstated.cpus).then_some(node.cpus)).sum(),
        nodes().map(|node| (!node.unstated.gpus).then_some(node.gpus.len())).sum(),
    ]
}

fn node(cluster: &Cluster, id: NodeId) -> Value {
    let node = &cluster.nodes[id];
    let layers = Layers::of(cluster, id, &[]);
    let sockets = node.socket_ids().map(|socket| {
        let cores = if node.unstated.cpus { CoreSet::default() } else { node.cores_on(socket) };
        let marked = cores.iter().zip(layers.core_marks(&cores));
        let free: CoreSet =
            marked.filter(|(_, mark)| *mark == Mark::Free).map(|(core, _)| core).collect();
        json!({
            "id": socket.index(),
            "core_ids": cores,
            "free_core_ids": free,
            "gpu_ids": node.gpus_on(socket),
        })
    });
    let marked_gpus = node.gpus.iter().zip(layers.gpu_marks(&node.all_gpus()));
    let gpus = marked_gpus.enumerate().map(|(index, (gpu, mark))| {
        json!({
            "id": index,
            "type": gpu.kind,
            "sockets": gpu.affinity,
            "use": mark.min(Mark::Job).name().replace(' ', "-"),
            "in_reservation": matches!(mark, Mark::Reserved | Mark::ReservedInUse),
        })
    });
    let jobs = cluster.jobs_on(id).map(|(job, share)| {
        json!({
            "id": job.id.index(), "user": job.user, "reservation": job.reservation,
            "end": (!job.is_open_ended()).then_some(job.end),
            "core_ids": share.cores, "gpu_ids": share.gpus, "memory_mb": share.memory,
        })
    });
    let estimates = cluster.estimate_on(id).zip(cluster.hidden_ids_on(id));
    let reservations = estimates.map(|((held, holding), (_, hidden_ids))| {
        json!({
            "name": held.name,
            "start": held.schedule.start,
            "end": held.printed_schedule().end,
            "recur": held.schedule.recurrence.map(Recurrence::name),
            "whole_node": held.is_whole(),
            "core_ids": holding.cores,
            "gpu_ids": holding.gpus,
            "ids": precision(hidden_ids.is_certain()),
            "memory_mb": held.budget(),
        })
    });
    let partitions = cluster.partitions.iter().filter(|partition| partition.nodes.contains(id));
    json!({
        "name": node.name,
        "state": node.state,
        "available": node.available,
        "partitions": partitions.map(|partition| &partition.name).collect_vec(),
        "features": node.features,
        "unlisted_use": node.unlisted_use,
        "cpus": (!node.unstated.cpus).then_some(node.cpus),
        "threads_per_core": node.threads_per_core,
        "memory_mb": (!node.unstated.memory).then_some(node.memory),
        "usable_memory_mb": (!node.unstated.memory).then(|| node.usable_memory()),
        "specialised_core_ids": node.specialised_cores,
        "restricted_core_ids": node.restricted.cores,
        "affinity": if node.wiring.affinity_assumed { "assumed" } else { "known" },
        "sockets": sockets.collect_vec(),
        "gpus": gpus.collect_vec(),
        "jobs": jobs.collect_vec(),
        "reservations": reservations.collect_vec(),
    })
}
