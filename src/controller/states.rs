//! The states that the controller could be in, given that Slurm hides some of what reservations
//! hold.

use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;

use super::{Booking, Controller, Obstacles, Share};
use crate::cluster::{Cluster, GpuSet, Holding, NodeId};

/// Bounds nodes times states, since each state costs a look at every node.
const MAX_NODE_STATES: usize = 2_000;

impl<'a> Controller<'a> {
    /// The controller with the likeliest ids for existing reservations.
    pub fn new(cluster: &'a Cluster, nodes: impl IntoIterator<Item = NodeId>) -> Self {
        let likeliest =
            |node| (node, existing(cluster, node, &cluster.hidden(node).possibilities[0]));
        Self {
            cluster,
            bookings: nodes.into_iter().map(likeliest).collect(),
            scratch: None,
            ranged_lines: false,
            obstacles: Obstacles::ALL,
        }
    }

    /// One controller for each state that this node could be in, the likeliest first.
    pub fn every_possibility(cluster: &'a Cluster, node: NodeId) -> Vec<Self> {
        let lines_matter =
            cluster.release.confuses_gres_lines() && cluster.nodes[node].wiring.lines_unknown;
        let layouts = if lines_matter { &[false, true][..] } else { &[false] };
        let in_layout = |&ranged_lines| {
            cluster.hidden(node).possibilities.iter().map(move |possibility| {
                let bookings = BTreeMap::from([(node, existing(cluster, node, possibility))]);
                Self { cluster, bookings, scratch: None, ranged_lines, obstacles: Obstacles::ALL }
            })
        };
        layouts.iter().flat_map(in_layout).collect()
    }

    /// The controller for commands that scarve did not write. Before 25.05, a reservation that
    /// someone else made most likely names a GPU type alone, and then holds nothing against untyped
    /// requests.
    pub fn likeliest(cluster: &'a Cluster, nodes: &[NodeId]) -> Self {
        Self::in_possibility(cluster, nodes, 0, !cluster.release.adds_untyped_twin(), false)
    }

    /// [`Self::likeliest`], and then others until each state of each node has come up, within a
    /// limit.
    pub fn possible(cluster: &'a Cluster, nodes: &[NodeId]) -> Vec<Self> {
        let reserved = nodes
            .iter()
            .copied()
            .filter(|&node| {
                cluster.reservations_on(node).any(|reservation| !reservation.is_whole())
            })
            .collect_vec();
        let possibilities = reserved
            .iter()
            .map(|&node| cluster.hidden(node).possibilities.len())
            .max()
            .unwrap_or(1);
        let possibilities = possibilities.min(MAX_NODE_STATES / nodes.len().max(1)).max(1);
        let lines_matter = cluster.release.confuses_gres_lines()
            && reserved.iter().any(|&node| cluster.nodes[node].wiring.lines_unknown);
        let bare = !cluster.release.adds_untyped_twin();
        let twins =
            [bare, false].into_iter().take(if bare && !reserved.is_empty() { 2 } else { 1 });
        let layouts =
            twins.cartesian_product([false, true].into_iter().take(1 + usize::from(lines_matter)));
        layouts
            .cartesian_product(0..possibilities)
            .map(|((bare, ranged), possibility)| {
                Self::in_possibility(cluster, nodes, possibility, bare, ranged)
            })
            .collect()
    }

    fn in_possibility(
        cluster: &'a Cluster,
        nodes: &[NodeId],
        possibility: usize,
        bare_types: bool,
        ranged_lines: bool,
    ) -> Self {
        let on_node = |node: NodeId| {
            let possibilities = &cluster.hidden(node).possibilities;
            let mut bookings =
                existing(cluster, node, &possibilities[possibility % possibilities.len()]);
            for (booking, reservation) in bookings.iter_mut().zip(cluster.reservations_on(node)) {
                let is_typed = booking
                    .share
                    .typed
                    .iter()
                    .any(|gpu| cluster.nodes[node].gpu(gpu).kind.is_named());
                if bare_types && is_typed && reservation.comment.is_none() {
                    Rc::make_mut(booking).share.untyped = GpuSet::default();
                }
            }
            (node, bookings)
        };
        let reserved =
            nodes.iter().copied().filter(|&node| cluster.reservations_on(node).next().is_some());
        Self { bookings: reserved.map(on_node).collect(), ranged_lines, ..Self::new(cluster, []) }
    }
}

fn existing(cluster: &Cluster, node: NodeId, possibility: &[Holding]) -> Vec<Rc<Booking>> {
    let bookings =
        cluster.hidden_ids_on(node).zip(possibility).map(|((reservation, hidden_ids), holding)| {
            let typed =
                if hidden_ids.untyped_only { GpuSet::default() } else { holding.gpus.clone() };
            // Only scarve's own are known to have the shards of their own GPUs.
            let has_shards =
                reservation.is_whole() || (reservation.shards > 0 && reservation.comment.is_some());
            let shards = if has_shards { holding.gpus.clone() } else { GpuSet::default() };
            Rc::new(Booking {
                name: reservation.name.clone(),
                schedule: reservation.schedule,
                flags: reservation.flags.clone(),
                whole: reservation.is_whole(),
                share: Share {
                    holding: holding.clone(),
                    typed,
                    untyped: holding.gpus.clone(),
                    shards,
                },
            })
        });
    bookings.collect()
}
