//! Copies of a request, and the result of counting them.

use std::borrow::Cow;

use itertools::Itertools;
use serde::Serialize;

use super::Leftover;
use crate::cluster::{Cluster, GpuType, IdSet, Node, NodeId};
use crate::command::Command;
use crate::plan::{Placed, Placement, Planner};
use crate::request::{Batch, Request, Start, Together};

/// How often one request, or several together, fit.
#[derive(Debug)]
pub(crate) struct Count {
    pub requests: Vec<String>,
    /// So many were replayed.
    pub copies: usize,
    /// The model proves that no more fit.
    pub upper_bound: usize,
    /// What stops one more, the commonest first. Each has the nodes on which it does, where those
    /// can be named.
    pub binds: Vec<(Bottleneck, Vec<NodeId>)>,
    /// Those of `requests` that the proof of the bound rests on.
    pub tightest: Vec<String>,
    pub left: Leftover,
    pub made: Made,
    pub timed_out: bool,
}

impl Count {
    /// A count for which no time was left.
    pub(super) fn not_begun(requests: Vec<String>, upper_bound: usize, left: Leftover) -> Self {
        Self {
            requests,
            copies: 0,
            upper_bound,
            binds: vec![(Bottleneck::Search, Vec::new())],
            tightest: Vec::new(),
            left,
            made: Made::default(),
            timed_out: true,
        }
    }

    /// Whether more might have been found with more time.
    pub fn is_cut_short(&self) -> bool {
        self.timed_out && self.copies < self.upper_bound
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Bottleneck {
    Gpus,
    Cores,
    Memory,
    /// The node has the cores, but not on the sockets of its GPUs.
    SocketCores,
    RestrictedCores,
    /// The amounts fit, but no commands were found.
    ControllerPick,
    /// There are no more nodes, or none that is wholly free.
    Nodes,
    ReservedNodes,
    UnavailableNodes,
    ApartFrom,
    Licenses,
    /// It cannot hold the request, or the owner's job cannot run there.
    Site,
    /// It cannot reserve GPUs.
    Release,
    /// The search stopped at the time limit or at its own size.
    Search,
}

/// Replayed reservations.
#[derive(Debug, Default)]
pub(crate) struct Made {
    pub placements: Vec<Placement>,
    pub commands: Vec<Command>,
}

impl Made {
    pub(super) fn add(&mut self, placed: Placed) {
        self.commands.extend(placed.steps.into_iter().flat_map(|step| step.commands));
        self.placements.extend(placed.placements);
    }
}

/// A request in the form in which it is copied.
#[derive(Clone, Debug)]
pub(super) struct Original {
    /// Required, with a fixed start and a node count, and naming all that it stays apart from.
    pub request: Request,
    pub allowed: IdSet<NodeId>,
    /// A copy's name is this and a number.
    stem: String,
    /// So many numbers are in use already.
    taken: usize,
}

impl Original {
    /// `None` if its time is over, or if it is maintenance, of which nobody wants copies.
    pub fn of(request: &Request, batch: &Batch, cluster: &Cluster) -> Option<Self> {
        let mut request =
            request.clone().resumed(&cluster.clock).filter(|one| !one.is_maintenance())?;
        let avoided =
            batch.requests.iter().filter(|other| other.avoids(&request)).map(|other| &other.name);
        request.apart_from = avoided.chain(&request.apart_from).unique().cloned().collect();
        request.optional = None;
        request = request.with_units(request.units());
        if request.start == Start::Earliest {
            let first = request.first_start(cluster.now());
            request.start = if first > cluster.now() { Start::At(first) } else { Start::Now };
        }
        (request.not_before, request.end_by) = (None, None);
        let is_taken =
            |stem: &String| cluster.reservations.iter().any(|held| held.name.starts_with(stem));
        let stem = (0..)
            .map(|tries| format!("{}-{}", request.name, "x".repeat(tries)))
            .find(|stem| !is_taken(stem))?;
        Some(Self { allowed: request.allowed_nodes(cluster), request, stem, taken: 0 })
    }

    /// The same on these nodes only, after so many copies elsewhere.
    pub fn confined(&self, nodes: IdSet<NodeId>, taken: usize) -> Self {
        Self {
            request: Request { nodes: Some(nodes.clone()), ..self.request.clone() },
            allowed: nodes,
            taken,
            ..self.clone()
        }
    }

    pub fn name(&self, copy: usize) -> String {
        format!("{}{}", self.stem, self.taken + copy + 1)
    }

    pub fn copy(&self, copy: usize, units: usize) -> Request {
        Request { name: self.name(copy), ..self.request.with_units(units) }
    }

    pub fn copy_on(&self, copy: usize, nodes: &[NodeId]) -> Request {
        Request { nodes: Some(nodes.iter().copied().collect()), ..self.copy(copy, nodes.len()) }
    }

    /// Whether a copy is just its units, wherever they are, so that units can be counted in bulk.
    pub fn is_divisible(&self) -> bool {
        let request = &self.request;
        request.licenses.is_empty()
            && request.together.is_none_or(|together| together == Together::Any)
            && request.total.is_none_or(|total| total.max_nodes.is_none() && !total.one_job)
    }

    /// The node's GPU types that it accepts.
    pub fn types_on<'n>(&self, node: &'n Node) -> Vec<&'n GpuType> {
        let accepts = |kind: &&GpuType| {
            self.request.shape.gpus.as_ref().is_some_and(|gpus| gpus.accepts(kind))
        };
        node.gpu_types().into_iter().filter(accepts).collect()
    }

    /// No more copies than this share the node, even if it is idle.
    pub fn most_on(&self, node: &Node) -> usize {
        let shape = &self.request.shape;
        let by_gpus = shape.gpus.as_ref().map(|gpus| {
            self.types_on(node)
                .into_iter()
                .map(|kind| node.gpus_of(kind).len() / gpus.count)
                .sum::<usize>()
        });
        let by_memory = shape.memory.map(|memory| (node.usable_memory().0 / memory.0) as usize);
        let by_cores = node.usable_cores().len().checked_div(shape.cores);
        [by_gpus, by_memory, by_cores, shape.whole_node.then_some(1)]
            .into_iter()
            .flatten()
            .min()
            .unwrap_or(0)
    }

    /// For each build of node that it may use, how many there are, and [`Self::most_on`] one.
    fn by_build(&self, cluster: &Cluster) -> impl Iterator<Item = (usize, usize)> {
        let builds = cluster.nodes.hardware_index().builds.iter();
        let used = builds.filter(|(_, nodes)| nodes.meets(&self.allowed));
        used.map(|(first, nodes)| {
            (nodes.within(&self.allowed).len(), self.most_on(&cluster.nodes[*first]))
        })
    }

    pub fn most_on_any(&self, cluster: &Cluster) -> usize {
        self.by_build(cluster).map(|(_, most)| most).max().unwrap_or(0)
    }

    /// No more copies than this fit, even on the empty cluster.
    pub fn most(&self, cluster: &Cluster) -> usize {
        let places: usize = self.by_build(cluster).map(|(nodes, most)| nodes * most).sum();
        places.checked_div(self.request.units()).unwrap_or(usize::MAX)
    }
}

/// A batch with no objective, since only whether they fit is asked.
pub(super) fn batch_of(requests: impl IntoIterator<Item = Request>) -> Batch {
    Batch { objectives: Vec::new(), requests: requests.into_iter().collect() }
}

/// The cluster with the new maintenance of the batch, as far as that finds a time.
pub(super) fn with_maintenance<'c>(planner: &Planner<'c>, batch: &Batch) -> Cow<'c, Cluster> {
    let mut cluster = Cow::Borrowed(planner.cluster);
    for request in batch.requests.iter().filter(|request| request.is_maintenance()) {
        let placed = planner.fit(&batch_of([request.clone()]));
        let waves = placed.iter().flat_map(Placed::reservations);
        waves.for_each(|wave| cluster.to_mut().add_reservation(wave));
    }
    cluster
}
