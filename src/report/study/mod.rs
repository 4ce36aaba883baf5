//! Capacity, scenarios and models as tables, JSON and CSV.

pub(crate) mod capacity;
pub(crate) mod csv;
pub(crate) mod json;
pub(crate) mod models;
pub(super) mod questions;
mod reasons;
pub(super) mod sheet;
pub(super) mod waits;
pub(crate) mod whatif;

use crate::cluster::{Cluster, NodeId};
use crate::wording::counted;

/// A longer hostlist says less than a count.
const LONGEST_HOSTLIST: usize = 60;

pub(super) fn some_nodes(cluster: &Cluster, nodes: impl IntoIterator<Item = NodeId>) -> String {
    let nodes: Vec<NodeId> = nodes.into_iter().collect();
    match cluster.nodes.hostlist(nodes.iter().copied()) {
        list if list.len() <= LONGEST_HOSTLIST || nodes.len() == 1 => list,
        _ => format!(
            "{} and {}",
            cluster.nodes[nodes[0]].name,
            counted(nodes.len() - 1, "other node")
        ),
    }
}
