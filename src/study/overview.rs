//! The cluster by kind of node: who has the GPUs now, and the largest carve-out that is left.

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::copies::batch_of;
use crate::cluster::{Access, Cluster, Flag, GpuType, Holding, IdSet, Megabytes, Node, NodeId};
use crate::plan::{Planner, unused_name};
use crate::request::{Gpus, Request, Shape};

/// The roomiest nodes nearly always take what they have free, so only so many are replayed.
const MAX_NODES_TRIED: usize = 3;

/// Nodes with the same GPUs and as many cores.
#[derive(Debug)]
pub(crate) struct NodeKind {
    pub nodes: Vec<NodeId>,
    pub gpus: GpuUse,
    pub largest: Largest,
}

/// Each GPU counts once, but for the stranded ones.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub(crate) struct GpuUse {
    pub free: usize,
    pub in_jobs: usize,
    /// By a reservation that is in force, and in no job.
    pub reserved: usize,
    /// Those of the free ones that have no free core on their socket.
    pub stranded: usize,
    /// On a node that is out of service, or is in use by more than the state lists.
    pub other: usize,
}

/// The permanent reservation on one node with the most GPUs, and then the most cores.
#[derive(Debug)]
pub(crate) enum Largest {
    /// Its commands have replayed.
    On(NodeId, Shape),
    Nothing,
    /// The state is too incomplete for a plan, or time ran out.
    Unknown,
}

/// In the order of their first nodes. Without a planner, no carve-out is looked for.
pub(crate) fn by_kind(
    cluster: &Cluster,
    nodes: &IdSet<NodeId>,
    planner: Option<&Planner<'_>>,
) -> Vec<NodeKind> {
    let mut kinds = IndexMap::<_, Vec<NodeId>>::new();
    for id in nodes.iter() {
        let node = &cluster.nodes[id];
        let gpus = node.gpus.iter().map(|gpu| &gpu.kind).dedup_with_count().collect_vec();
        let is_stated = (node.unstated.gpus, node.unstated.cpus);
        kinds.entry((gpus, node.core_count(), is_stated)).or_default().push(id);
    }
    let of_kind = |nodes: Vec<NodeId>| {
        let mut gpus = GpuUse::default();
        nodes.iter().for_each(|&node| gpus.count(cluster, node));
        let largest = planner.map_or(Largest::Unknown, |planner| largest(planner, &nodes));
        NodeKind { nodes, gpus, largest }
    };
    kinds.into_values().collect_vec().into_par_iter().map(of_kind).collect()
}

impl GpuUse {
    fn count(&mut self, cluster: &Cluster, id: NodeId) {
        let node = &cluster.nodes[id];
        let mut taken = cluster.held_by_jobs(id, |_, _| true);
        let reported = node.busy_gpus.as_ref().filter(|_| node.unlisted_use);
        reported.into_iter().for_each(|busy| taken.gpus.add(busy));
        let in_jobs = taken.gpus.len();
        let active = cluster.estimate_on(id);
        active
            .filter(|(held, _)| held.schedule.covers(cluster.now(), &cluster.clock))
            .for_each(|(_, holding)| taken.add(holding));
        let idle = node.all_gpus().without(&taken.gpus).len();
        self.in_jobs += in_jobs;
        self.reserved += taken.gpus.len() - in_jobs;
        let is_known =
            !node.unlisted_use || (reported.is_some() && !node.state.contains("RESERVED"));
        if node.available && is_known {
            self.free += idle;
            self.stranded += node.stranded_gpus(&taken.cores, &taken.gpus);
        } else {
            self.other += idle;
        }
    }
}

/// What a permanent request could ask of the node, the most first.
fn shapes(cluster: &Cluster, id: NodeId) -> Vec<Shape> {
    let node = &cluster.nodes[id];
    let mut taken = cluster.held_by_jobs(id, |_, _| true);
    // Maintenance that is still to come only pauses a permanent reservation.
    let holds = cluster
        .estimate_on(id)
        .filter(|(held, _)| !held.has(Flag::Maintenance) || held.schedule.start <= cluster.now());
    holds.for_each(|(_, holding)| taken.add(holding));
    let free = Holding {
        cores: node.usable_cores().without(&taken.cores),
        gpus: node.all_gpus().without(&taken.gpus),
    };
    let memory =
        node.usable_memory().less(cluster.memory_in_use(id, cluster.now(), true, |_| true));
    let memory = Some(memory.whole_gigabytes()).filter(|&memory| memory > Megabytes(0));
    let shape = |gpus, cores| Shape { gpus, cores, memory, ..Shape::default() };

    let mut shapes = Vec::new();
    for kind in node.gpu_types() {
        let (count, near) = drivable(node, kind, &free);
        let gpus = |count| Some(Gpus::new(kind.is_named().then(|| kind.clone()), count));
        shapes.extend((1..=count).map(|count| shape(gpus(count), near)));
    }
    shapes.push(shape(None, free.cores.len()));
    shapes.retain(|shape| shape.cores > 0 && node.available);
    shapes.sort_by_key(|shape| Reverse(size(shape)));
    shapes
}

/// The free GPUs of a type that have a free core on their socket, and the free cores there. The
/// controller takes no others with them.
fn drivable(node: &Node, kind: &GpuType, free: &Holding) -> (usize, usize) {
    let of_kind = node.gpus_of(kind).within(&free.gpus);
    let mut usable = Holding::default();
    for (gpus, cores) in node.neighbourhoods() {
        if gpus.meets(&of_kind) && cores.meets(&free.cores) {
            usable.add(&Holding { gpus: gpus.within(&of_kind), cores: cores.within(&free.cores) });
        }
    }
    (usable.gpus.len(), usable.cores.len())
}

fn size(shape: &Shape) -> (usize, usize, Option<Megabytes>) {
    (shape.gpu_count(), shape.cores, shape.memory)
}

fn largest(planner: &Planner<'_>, nodes: &[NodeId]) -> Largest {
    let cluster = planner.cluster;
    let each = nodes.iter().map(|&node| (node, shapes(cluster, node)));
    let roomiest = each.k_smallest_by_key(MAX_NODES_TRIED, |(node, shapes)| {
        (Reverse(shapes.first().map(size)), *node)
    });
    let choices =
        roomiest.flat_map(|(node, shapes)| shapes.into_iter().map(move |shape| (node, shape)));
    let mut choices = choices.sorted_by_key(|(_, shape)| Reverse(size(shape))).peekable();
    if choices.peek().is_none() {
        return Largest::Nothing;
    }
    let name = unused_name("largest", |name| cluster.reservation(name).is_some());
    let replays = |(node, shape): &(NodeId, Shape)| {
        let request = Request {
            access: Access { users: vec!["root".into()], ..Access::default() },
            shape: shape.clone(),
            nodes: Some([*node].into_iter().collect()),
            ..Request::named(&name)
        };
        planner.trial(&batch_of([request])).is_some()
    };
    choices.find(replays).map_or(Largest::Unknown, |(node, shape)| Largest::On(node, shape))
}
