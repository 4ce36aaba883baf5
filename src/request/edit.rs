//! Single changes to a request file, of which repairs are made.

use itertools::Itertools;
use jiff::civil::Date;

use super::{Affinity, Batch, Gpus, Length, Request, Shape, Start, Together, Total};
use crate::cluster::{Cluster, Flag, IdSet, Megabytes, NodeId, Time};
use crate::wording::listed;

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
    /// Turns GPUs on each node into as many over any nodes.
    AsTotal,
    Total(Total),
    Shards(usize),
    Together(Together),
    Unlink,
    /// `None` drops the bound.
    EndBy(Option<Time>),
    Skip(Vec<Date>),
    Licenses(String, u64),
    AtMost(usize),
    OverJobs,
    Drop,
}

impl Edit {
    /// So many nodes, or GPUs of a total.
    pub fn units(request: &Request, count: usize) -> Self {
        request
            .total
            .map_or(Self::NodeCount(count), |total| Self::Total(Total { gpus: count, ..total }))
    }

    pub fn apply(&self, batch: &mut Batch, name: &str, cluster: &Cluster) {
        if matches!(self, Self::ShareNodes | Self::Drop) {
            batch
                .requests
                .iter_mut()
                .for_each(|request| request.apart_from.retain(|other| other != name));
        }
        if *self == Self::Drop {
            batch.requests.retain(|request| request.name != name);
            for request in &mut batch.requests {
                request.may_overlap.retain(|other| other != name);
            }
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
            Self::StartAt(time) => {
                // Each occurrence keeps its length, so a recurring one's end moves with its start.
                if request.recurrence.is_some() && matches!(request.length, Length::Until(_)) {
                    let length = request.schedule_from(request.first_start(cluster.now())).length();
                    request.length = Length::Until(*time + length);
                }
                request.start = Start::At(*time);
            }
            Self::EndAt(time) => request.length = Length::Until(*time),
            Self::ShareNodes => request.apart_from.clear(),
            Self::AsTotal => *request = request.as_total(),
            Self::Total(total) => request.total = Some(*total),
            Self::Shards(shards) => {
                let before = request.shards.replace(*shards).unwrap_or(1);
                for gpus in request.shape.gpus.iter_mut() {
                    gpus.count = (gpus.count * shards).div_ceil(before);
                }
            }
            Self::Together(together) => request.together = Some(*together),
            Self::Unlink => request.shape.gpus.iter_mut().for_each(|gpus| gpus.linked = false),
            Self::EndBy(time) => request.end_by = *time,
            Self::Skip(dates) => request.calendar.skip.extend(dates),
            Self::Licenses(name, count) => drop(request.licenses.insert(name.clone(), *count)),
            Self::AtMost(count) => request.at_most = Some(*count),
            Self::OverJobs => drop(request.flags.insert(Flag::IgnoreJobs)),
            Self::Drop => {}
        }
    }

    /// The change in the words of the request file, given the request as it was.
    pub fn describe(&self, before: &Request, cluster: &Cluster) -> String {
        let shape = &before.shape;
        let gpus = |gpus: &Option<Gpus>| gpus.as_ref().map_or("none".into(), Gpus::to_string);
        let per_gpu = if before.total.is_some() { "_per_gpu" } else { "" };
        match self {
            Self::Gpus(Some(after)) if before.total.is_some() => {
                let all = |gpus: &Gpus| Some(gpus.with_count(before.units()));
                let before = shape.gpus.as_ref().and_then(all);
                format!("total_gpus {} -> {}", gpus(&before), gpus(&all(after)))
            }
            Self::Gpus(after) => format!("gpus {} -> {}", gpus(&shape.gpus), gpus(after)),
            Self::Cores(cores) => format!("cores{per_gpu} {} -> {cores}", shape.cores),
            Self::Memory(memory) => {
                format!("memory{per_gpu} {} -> {memory}", shape.memory.unwrap_or_default())
            }
            Self::Affinity(affinity) => {
                format!("affinity {} -> {}", shape.affinity.name(), affinity.name())
            }
            Self::WholeNode => "reserve the whole node".into(),
            Self::NodeCount(count) => format!("node_count {} -> {count}", before.units()),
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
            Self::AsTotal => {
                let after = before.as_total();
                let all = after.shape.gpus.as_ref().map(|gpus| gpus.with_count(after.units()));
                let cores = after.shape.cores;
                format!(
                    "take them over any nodes (total_gpus: {}, cores_per_gpu: {cores})",
                    gpus(&all)
                )
            }
            Self::Total(after) => {
                let before = before.total.unwrap_or(*after);
                let most =
                    |total: &Total| total.max_nodes.map_or("any".into(), |most| most.to_string());
                if before.gpus != after.gpus {
                    format!("total_gpus {} -> {}", before.gpus, after.gpus)
                } else if before.max_nodes != after.max_nodes {
                    format!("max_nodes {} -> {}", most(&before), most(after))
                } else {
                    "let it be several reservations (drop one_job)".into()
                }
            }
            Self::Shards(shards) => format!("shards {} -> {shards}", before.shards.unwrap_or(0)),
            Self::Together(after) => {
                format!("together {} -> {}", before.together.unwrap_or(*after).name(), after.name())
            }
            Self::Unlink => "take GPUs that are not linked (drop linked_gpus)".into(),
            Self::EndBy(Some(time)) => format!("end_by {}", cluster.clock.say(*time)),
            Self::EndBy(None) => "drop end_by".into(),
            Self::Skip(dates) => format!("skip {}", listed(dates)),
            Self::Licenses(name, count) => {
                format!("{name} licences {} -> {count}", before.licenses.get(name).unwrap_or(&0))
            }
            Self::AtMost(count) => format!("at_most {} -> {count}", before.at_most.unwrap_or(0)),
            Self::OverJobs => "start over the running jobs (flags: [ignore_jobs])".into(),
            Self::Drop => "leave it out".into(),
        }
    }
}

impl Request {
    /// Its GPUs over any nodes, each with at least the share of cores and memory that it had.
    pub fn as_total(&self) -> Self {
        let each = self.shape.gpu_count().max(1);
        let shape = Shape {
            gpus: self.shape.gpus.as_ref().map(|gpus| gpus.with_count(1)),
            cores: self.shape.cores.div_ceil(each),
            memory: self.shape.memory.map(|memory| Megabytes(memory.0.div_ceil(each as u64))),
            ..self.shape
        };
        Self {
            shape,
            total: Some(Total::of(each * self.units())),
            node_count: None,
            ..self.clone()
        }
    }
}

/// Loosens the keys that keep the request off these nodes, and then lists its nodes if that has let
/// in others too. Its number of nodes stays the same.
fn also_allow(request: &mut Request, nodes: &IdSet<NodeId>, cluster: &Cluster) {
    let count = request.units();
    let mut allowed = request.allowed_nodes(cluster);
    allowed.add(nodes);
    // Every field is named, so that a new key that filters nodes is not forgotten here.
    let Request {
        exclude,
        features,
        partition,
        name: _,
        access: _,
        qos: _,
        allowed_partitions: _,
        shape: _,
        total: _,
        shards: _,
        licenses: _,
        nodes: _,
        node_count: _,
        together: _,
        apart_from: _,
        may_overlap: _,
        start: _,
        not_before: _,
        end_by: _,
        length: _,
        recurrence: _,
        calendar: _,
        at_most: _,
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
    if request.total.is_none() {
        request.node_count = request.nodes.as_ref().map(|_| count).or(request.node_count);
    }
}
