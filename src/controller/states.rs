//! The states that the controller could be in, given that Slurm hides some of what reservations
//! hold.

use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::{Itertools, iproduct};

use super::{Booking, Controller, Obstacles, Share};
use crate::cluster::{Cluster, GpuSet, Holding, NodeId};

/// Each guess costs a look at every node, so their product is bounded to keep `explain` quick.
const MAX_NODE_STATES: usize = 2_000;

/// One answer to each thing that Slurm does not show.
#[derive(Clone, Copy)]
struct Guess {
    /// The position among each node's possible holdings, which wraps around where it has fewer.
    possibility: usize,
    /// Reservations that scarve did not make name a GPU type without its untyped twin.
    bare_types: bool,
    /// The lines of a gres.conf that was not seen hold a socket's GPUs each.
    ranged_lines: bool,
    second_socket_first: bool,
}

impl<'a> Controller<'a> {
    /// Returns the controller with the likeliest ids for existing reservations.
    pub fn new(cluster: &'a Cluster, nodes: impl IntoIterator<Item = NodeId>) -> Self {
        let likeliest =
            |node| (node, existing(cluster, node, &cluster.hidden(node).possibilities[0]));
        Self {
            cluster,
            bookings: nodes.into_iter().map(likeliest).collect(),
            scratch: None,
            ranged_lines: false,
            second_socket_first: true,
            obstacles: Obstacles::ALL,
        }
    }

    /// Returns one controller for each state that this node could be in, the likeliest first.
    pub fn every_possibility(cluster: &'a Cluster, node: NodeId) -> Vec<Self> {
        let lines_matter =
            cluster.release.confuses_gres_lines() && cluster.nodes[node].wiring.lines_unknown;
        let layouts = if lines_matter { &[false, true][..] } else { &[false] };
        let possibilities = &cluster.hidden(node).possibilities;
        iproduct!(socket_orders(cluster, &[node]), layouts, possibilities)
            .map(|(&second_socket_first, &ranged_lines, possibility)| Self {
                bookings: BTreeMap::from([(node, existing(cluster, node, possibility))]),
                ranged_lines,
                second_socket_first,
                ..Self::new(cluster, [])
            })
            .collect()
    }

    /// The controller for commands that scarve did not write. Before 25.05, a reservation that
    /// someone else made most likely names a GPU type alone, and then holds nothing against untyped
    /// requests.
    pub fn likeliest(cluster: &'a Cluster, nodes: &[NodeId]) -> Self {
        let bare_types = !cluster.release.adds_untyped_twin();
        let guess =
            Guess { possibility: 0, bare_types, ranged_lines: false, second_socket_first: true };
        Self::guessing(cluster, nodes, guess)
    }

    /// Returns [`Self::likeliest`], and then others until each state of each node has come up or
    /// [`MAX_NODE_STATES`] is reached.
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
        let spellings: &[bool] = match (cluster.release.adds_untyped_twin(), reserved.is_empty()) {
            (true, _) => &[false],
            (false, true) => &[true],
            (false, false) => &[true, false],
        };
        let layouts: &[bool] = if lines_matter { &[false, true] } else { &[false] };
        iproduct!(socket_orders(cluster, nodes), spellings, layouts, 0..possibilities)
            .map(|(&second_socket_first, &bare_types, &ranged_lines, possibility)| {
                let guess = Guess { possibility, bare_types, ranged_lines, second_socket_first };
                Self::guessing(cluster, nodes, guess)
            })
            .collect()
    }

    fn guessing(cluster: &'a Cluster, nodes: &[NodeId], guess: Guess) -> Self {
        let Guess { possibility, bare_types, ranged_lines, second_socket_first } = guess;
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
        Self {
            bookings: reserved.map(on_node).collect(),
            ranged_lines,
            second_socket_first,
            ..Self::new(cluster, [])
        }
    }
}

/// Whether the order in which the selector tries the sockets of any of these nodes is unknown.
pub(crate) fn has_unknown_socket_order(cluster: &Cluster, nodes: &[NodeId]) -> bool {
    let mut hardware = nodes.iter().map(|&node| &cluster.nodes[node]);
    cluster.release.misorders_sockets()
        && hardware.any(|node| node.sockets > 1 && !node.gpus.is_empty())
}

/// The values of `second_socket_first` that can turn out differently, the likeliest first.
fn socket_orders(cluster: &Cluster, nodes: &[NodeId]) -> &'static [bool] {
    if has_unknown_socket_order(cluster, nodes) { &[true, false] } else { &[true] }
}

/// Returns the bookings of the node's reservations, given one holding for each.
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
                schedule: reservation.printed_schedule(),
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
