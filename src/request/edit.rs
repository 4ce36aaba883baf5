//! Single changes to a request file, of which repairs are made.

use itertools::Itertools;

use super::{Affinity, Batch, Gpus, Length, Request, Start};
use crate::cluster::{Cluster, IdSet, Megabytes, NodeId, Time};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Edit {
    Gpus(Option<Gpus>),
    Cores(usize),
    Memory(Megabytes),
    Affinity(Affinity),
    WholeNode,
    NodeCount(usize),
    /// Lets the request use these nodes too, whichever key kept it off them.
    AlsoAllow(IdSet<NodeId>),
    StartAt(Time),
    EndAt(Time),
    ShareNodes,
    Drop,
}

impl Edit {
    pub fn apply(&self, batch: &mut Batch, name: &str, cluster: &Cluster) {
        if matches!(self, Self::ShareNodes | Self::Drop) {
            batch
                .requests
                .iter_mut()
                .for_each(|request| request.apart_from.retain(|other| other != name));
        }
        if *self == Self::Drop {
            batch.requests.retain(|request| request.name != name);
        }
        let Some(request) = batch.requests.iter_mut().find(|request| request.name == name) else {
            return;
        };
        match self {
            Self::Gpus(gpus) => request.shape.gpus.clone_from(gpus),
            Self::Cores(cores) => request.shape.cores = *cores,
            Self::Memory(memory) => request.shape.memory = Some(*memory),
            Self::Affinity(affinity) => request.shape.affinity = *affinity,
            Self::WholeNode => {
                request.shape.whole_node = true;
                request.shape.affinity = Affinity::default();
            }
            Self::NodeCount(count) => request.node_count = Some(*count),
            Self::AlsoAllow(nodes) => also_allow(request, nodes, cluster),
            Self::StartAt(time) => request.start = Start::At(*time),
            Self::EndAt(time) => request.length = Length::Until(*time),
            Self::ShareNodes => request.apart_from.clear(),
            Self::Drop => {}
        }
    }

    /// The change in the words of the request file, given the request as it was.
    pub fn describe(&self, before: &Request, cluster: &Cluster) -> String {
        let shape = &before.shape;
        let gpus = |gpus: &Option<Gpus>| gpus.as_ref().map_or("none".into(), Gpus::to_string);
        match self {
            Self::Gpus(after) => format!("gpus {} -> {}", gpus(&shape.gpus), gpus(after)),
            Self::Cores(cores) => format!("cores {} -> {cores}", shape.cores),
            Self::Memory(memory) => {
                format!("memory {} -> {memory}", shape.memory.unwrap_or_default())
            }
            Self::Affinity(affinity) => {
                format!("affinity {} -> {}", shape.affinity.name(), affinity.name())
            }
            Self::WholeNode => "reserve the whole node".into(),
            Self::NodeCount(count) => format!("node_count {} -> {count}", before.nodes_needed()),
            Self::AlsoAllow(nodes) => {
                let mut after = before.clone();
                also_allow(&mut after, nodes, cluster);
                let partition = before.partition.iter().filter(|_| after.partition.is_none());
                let features =
                    before.features.iter().filter(|feature| !after.features.contains(feature));
                let dropped = partition
                    .map(|name| format!(", outside partition {name}"))
                    .chain(features.map(|name| format!(", without feature {name}")))
                    .join("");
                format!("also allow {}{dropped}", cluster.nodes.hostlist(nodes.iter()))
            }
            Self::StartAt(time) => format!("start {}", cluster.clock.say(*time)),
            Self::EndAt(time) => format!("end {}", cluster.clock.say(*time)),
            Self::ShareNodes => "let it share nodes (drop apart_from)".into(),
            Self::Drop => "leave it out".into(),
        }
    }
}

/// Loosens the keys that keep the request off these nodes, and then lists its nodes if that has let
/// in others too. Its number of nodes stays the same.
fn also_allow(request: &mut Request, nodes: &IdSet<NodeId>, cluster: &Cluster) {
    let count = request.nodes_needed();
    let mut allowed = request.allowed_nodes(cluster);
    allowed.add(nodes);
    // Every field is named, so that a new key that filters nodes is not forgotten here.
    let Request {
        exclude,
        features,
        partition,
        name: _,
        access: _,
        shape: _,
        nodes: _,
        node_count: _,
        apart_from: _,
        start: _,
        length: _,
        recurrence: _,
        flags: _,
        optional: _,
        label: _,
    } = request;
    exclude.remove(nodes);
    features
        .retain(|feature| nodes.iter().all(|node| cluster.nodes[node].features.contains(feature)));
    partition.take_if(|name| {
        cluster.partition(name).is_none_or(|partition| !nodes.is_subset(&partition.nodes))
    });
    if request.allowed_nodes(cluster) != allowed {
        request.nodes = Some(allowed);
    }
    request.node_count = request.nodes.as_ref().map(|_| count).or(request.node_count);
}
