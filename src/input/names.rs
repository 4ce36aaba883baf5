//! The names that users write: which are usable, and what they name on a cluster.

use super::error::suggestion;
use crate::cluster::{Cluster, NodeId, hostlist};

/// Longer names are taken for a mistake.
const LONGEST_NAME: usize = 128;

/// Names go into commands and come back in `scontrol`'s unescaped output, so they are kept to what
/// survives both.
pub(super) fn usable(text: &str) -> Result<String, String> {
    let begins_well = text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_');
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "_-.@+".contains(letter);
    if begins_well && text.chars().all(is_allowed) && text.len() <= LONGEST_NAME {
        return Ok(text.to_owned());
    }
    Err(format!(
        "{text:?} is not a usable name: start with a letter or digit, and use only those and \
         _ - . @ +"
    ))
}

pub(super) fn node(cluster: &Cluster, name: &str) -> Result<NodeId, String> {
    cluster.nodes.find(name).ok_or_else(|| {
        let known = cluster.nodes.iter().map(|node| node.name.as_str());
        format!("there is no node `{name}`{}", suggestion(name, known))
    })
}

/// The nodes of a hostlist.
pub(super) fn nodes(cluster: &Cluster, list: &str) -> Result<Vec<NodeId>, String> {
    hostlist::expand(list)?.iter().map(|name| node(cluster, name)).collect()
}

pub(super) fn partition(cluster: &Cluster, name: &str) -> Result<String, String> {
    let found = cluster.partition(name).map(|partition| partition.name.clone());
    found.ok_or_else(|| {
        let known = cluster.partitions.iter().map(|partition| partition.name.as_str());
        format!("there is no partition `{name}`{}", suggestion(name, known))
    })
}

pub(super) fn reservation(cluster: &Cluster, name: &str) -> Result<String, String> {
    let found = cluster.reservation(name).map(|reservation| reservation.name.clone());
    found.ok_or_else(|| {
        let known = cluster.reservations.iter().map(|reservation| reservation.name.as_str());
        format!("there is no reservation `{name}`{}", suggestion(name, known))
    })
}
