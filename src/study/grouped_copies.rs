//! Many copies of a request as a few requests of many nodes, since a thousand would be too many for
//! the solver.
//!
//! If no node takes more than L copies of a request, its placements can be listed node by node and
//! dealt in turn to L groups of equal size, none of which then has a node twice. Dealing them to
//! the copies undoes that. So the groups fit if and only if the copies do.
//!
//! The copies of a total are one larger total, whose GPUs are dealt out in the order of the nodes.
//!
//! A request has one type of GPU, but copies that take any type need not all take the same. Their
//! groups are placed on a cluster whose GPUs are all of one type, where a no is still a proof, and
//! a yes is replayed on the real one.

use std::collections::HashMap;

use itertools::Itertools;

use super::copies::Original;
use super::limits::{MAX_COPY_GROUPS, MAX_UNGROUPED_COPIES};
use crate::cluster::{Cluster, Extent, IdSet, NodeId};
use crate::plan::Placement;
use crate::request::{Numbered, Request};

#[derive(Clone)]
pub(super) struct CopyGroups<'s> {
    pub original: &'s Original,
    /// Copies that are wanted on top of those that are counted.
    pub extra: usize,
    pub most_on_a_node: usize,
    /// The types of GPU that it can choose from.
    types: usize,
    /// The nodes that have none of them.
    unequipped: IdSet<NodeId>,
}

impl<'s> CopyGroups<'s> {
    pub fn new(cluster: &Cluster, original: &'s Original, extra: usize) -> Self {
        let mut types = 0;
        let mut unequipped = IdSet::default();
        if let Some(gpus) = &original.request.shape.gpus {
            unequipped = original.allowed.clone();
            let by_type = &cluster.nodes.hardware_index().by_gpu_type;
            for (_, nodes) in by_type.iter().filter(|(kind, _)| gpus.accepts(kind)) {
                types += usize::from(nodes.meets(&original.allowed));
                unequipped.remove(nodes);
            }
        }
        Self { original, extra, most_on_a_node: original.most_on_any(cluster), types, unequipped }
    }

    pub fn groups(&self, copies: usize) -> usize {
        match copies + self.extra {
            all if !self.original.is_divisible() => all,
            all if self.types > 1 && all <= MAX_UNGROUPED_COPIES => all,
            all if self.is_total() => all.min(1),
            all => all.min(self.most_on_a_node.clamp(1, MAX_COPY_GROUPS)),
        }
    }

    fn is_total(&self) -> bool {
        self.original.request.total.is_some()
    }

    pub fn is_one_group_each(&self, copies: usize) -> bool {
        self.groups(copies) == copies + self.extra
    }

    pub fn needs_one_type(&self, copies: usize) -> bool {
        self.types > 1 && !self.is_one_group_each(copies)
    }

    /// Whether a no for the groups is one for the copies.
    pub fn is_exact(&self, copies: usize) -> bool {
        self.is_one_group_each(copies) || self.is_total() || self.most_on_a_node <= MAX_COPY_GROUPS
    }

    /// The placements that can be left over when those of each type are dealt to whole copies.
    pub fn remainders(&self) -> usize {
        self.types.saturating_sub(1) * self.original.request.units().saturating_sub(1)
    }

    /// With `spare` placements more than the copies need.
    pub fn grouped(&self, copies: usize, spare: usize) -> impl Iterator<Item = Request> {
        let groups = self.groups(copies);
        let all = (copies + self.extra) * self.original.request.units() + spare;
        (0..groups).map(move |group| self.original.copy(group, (all - group).div_ceil(groups)))
    }

    /// A group for the cluster of [`of_one_type`].
    pub fn untyped(&self, mut group: Request) -> Request {
        group.shape.gpus.iter_mut().for_each(|gpus| (gpus.kind, gpus.choice) = (None, None));
        group.exclude.add(&self.unequipped);
        group
    }

    /// Each copy with its nodes, from the nodes of each group. `None` if too few have nodes of one
    /// type.
    pub fn split_into_copies(
        &self,
        cluster: &Cluster,
        copies: usize,
        by_group: &HashMap<&str, Vec<&Placement>>,
    ) -> Option<Vec<Request>> {
        let original = self.original;
        let node_count = original.request.units();
        let wanted = copies + self.extra;
        let units_of = |group: usize| {
            self.units_in(by_group.get(original.name(group).as_str()).map_or(&[], Vec::as_slice))
        };
        if !original.is_divisible() {
            let on_its_nodes = |copy| Request {
                nodes: Some(units_of(copy).into_iter().collect()).filter(|_| node_count > 0),
                ..original.copy(copy, node_count)
            };
            return Some((0..wanted).map(on_its_nodes).collect());
        }
        let nodes = (0..self.groups(copies)).flat_map(units_of).sorted();
        let by_type = nodes.into_group_map_by(|&node| original.types_on(&cluster.nodes[node]));
        if self.is_total() {
            let by_type = by_type.into_iter().sorted().map(|(_, nodes)| nodes).collect_vec();
            let each = by_type.iter().flat_map(|nodes| nodes.chunks_exact(node_count)).take(wanted);
            let parts = each.clone().enumerate().flat_map(|(copy, nodes)| self.parts(copy, nodes));
            return (each.count() == wanted).then(|| parts.collect());
        }
        let split = |nodes: Vec<NodeId>| {
            let node_sets = nodes.len() / node_count;
            (0..node_sets).map(move |node_set| {
                nodes
                    .iter()
                    .copied()
                    .skip(node_set)
                    .step_by(node_sets)
                    .take(node_count)
                    .collect_vec()
            })
        };
        let node_sets = by_type
            .into_iter()
            .sorted()
            .flat_map(|(_, nodes)| split(nodes))
            .filter(|node_set| node_set.iter().all_unique());
        let numbered = node_sets.take(wanted).enumerate();
        let requests =
            numbered.map(|(copy, nodes)| self.original.copy_on(copy, &nodes)).collect_vec();
        (requests.len() == wanted).then_some(requests)
    }

    /// The node of each unit of one group, at its first time.
    fn units_in(&self, group: &[&Placement]) -> Vec<NodeId> {
        let first = group.iter().filter(|made| made.schedule == group[0].schedule);
        match self.is_total() {
            true => first.flat_map(|made| vec![made.node; made.holding.gpus.len()]).collect(),
            false => first.map(|made| made.node).unique().collect(),
        }
    }

    /// A copy of a total as one reservation on each node. `nodes` has one for each GPU, in order.
    fn parts(&self, copy: usize, nodes: &[NodeId]) -> Vec<Request> {
        let whole = Request { total: None, ..self.original.copy(copy, 1) };
        let part = |((gpus, &node), number): ((usize, &NodeId), usize)| Request {
            shape: whole.shape.times(gpus),
            nodes: Some([node].into_iter().collect()),
            ..whole.part(Numbered::OfTotal.name(&whole.name, number))
        };
        nodes.iter().dedup_with_count().zip(1..).map(part).collect()
    }
}

/// The cluster as if every GPU were of its last type, which has a name if any has.
pub(super) fn of_one_type(cluster: &Cluster) -> Cluster {
    let kind =
        cluster.nodes.hardware_index().by_gpu_type.keys().next_back().cloned().unwrap_or_default();
    let mut reservations = cluster.reservations.clone();
    for held in &mut reservations {
        if let Extent::Partial { gpus, .. } = &mut held.extent {
            gpus.iter_mut()
                .filter(|count| count.kind.is_named())
                .for_each(|count| count.kind.clone_from(&kind));
        }
    }
    let mut alike = cluster.rebuilt(cluster.jobs.clone(), reservations);
    for id in cluster.nodes.ids() {
        alike.nodes[id].gpus.iter_mut().for_each(|gpu| gpu.kind.clone_from(&kind));
    }
    alike
}
