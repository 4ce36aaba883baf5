//! Many copies of a request as a few requests of many nodes, since a thousand would be too many for
//! the solver.
//!
//! If no node takes more than L copies of a request, its placements can be listed node by node and
//! dealt in turn to L groups of equal size, none of which then has a node twice. Dealing them to
//! the copies undoes that. So the groups fit if and only if the copies do.
//!
//! A request has one type of GPU, but copies that take any type need not all take the same. Their
//! groups are placed on a cluster whose GPUs are all of one type, where a no is still a proof, and
//! a yes is replayed on the real one.

use std::collections::HashMap;

use itertools::Itertools;

use super::copies::Original;
use super::limits::{MAX_COPY_GROUPS, MAX_UNGROUPED_COPIES};
use crate::cluster::{Cluster, Extent, IdSet, NodeId};
use crate::request::Request;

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
            all if self.types > 1 && all <= MAX_UNGROUPED_COPIES => all,
            all => all.min(self.most_on_a_node.clamp(1, MAX_COPY_GROUPS)),
        }
    }

    pub fn is_one_group_each(&self, copies: usize) -> bool {
        self.groups(copies) == copies + self.extra
    }

    pub fn needs_one_type(&self, copies: usize) -> bool {
        self.types > 1 && !self.is_one_group_each(copies)
    }

    /// Whether a no for the groups is one for the copies.
    pub fn is_exact(&self, copies: usize) -> bool {
        self.is_one_group_each(copies) || self.most_on_a_node <= MAX_COPY_GROUPS
    }

    /// The placements that can be left over when those of each type are dealt to whole copies.
    pub fn remainders(&self) -> usize {
        self.types.saturating_sub(1) * (self.original.request.nodes_needed() - 1)
    }

    /// With `spare` placements more than the copies need.
    pub fn grouped(&self, copies: usize, spare: usize) -> impl Iterator<Item = Request> {
        let groups = self.groups(copies);
        let all = (copies + self.extra) * self.original.request.nodes_needed() + spare;
        (0..groups).map(move |group| self.original.copy(group, (all - group).div_ceil(groups)))
    }

    /// A group for the cluster of [`of_one_type`].
    pub fn untyped(&self, mut group: Request) -> Request {
        group.shape.gpus.iter_mut().for_each(|gpus| gpus.kind = None);
        group.exclude.add(&self.unequipped);
        group
    }

    /// Each copy with its nodes, from the nodes of each group. `None` if too few have nodes of one
    /// type.
    pub fn split_into_copies(
        &self,
        cluster: &Cluster,
        copies: usize,
        nodes_of: &HashMap<&str, Vec<NodeId>>,
    ) -> Option<Vec<Request>> {
        let node_count = self.original.request.nodes_needed();
        let nodes = (0..self.groups(copies))
            .flat_map(|group| &nodes_of[self.original.name(group).as_str()])
            .sorted();
        let by_type =
            nodes.copied().into_group_map_by(|&node| self.original.types_on(&cluster.nodes[node]));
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
        let wanted = copies + self.extra;
        let numbered = node_sets.take(wanted).enumerate();
        let requests =
            numbered.map(|(copy, nodes)| self.original.copy_on(copy, &nodes)).collect_vec();
        (requests.len() == wanted).then_some(requests)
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
