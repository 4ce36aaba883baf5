//! The sizes of job for which a plan leaves too few nodes for good.

use std::collections::BTreeMap;

use crate::cluster::{Cluster, GpuType, Holding, IdSet, NodeId};
use crate::plan::LostSize;
use crate::scheduler::Booking;

/// For each type of GPU and each number of them, how many nodes have that many for outsiders.
fn census(cluster: &Cluster, bookings: &[Booking]) -> BTreeMap<GpuType, Vec<usize>> {
    let mut reserved = BTreeMap::<NodeId, Holding>::new();
    let lasting = bookings.iter().filter(|booking| booking.schedule.is_permanent());
    for share in lasting.flat_map(|booking| &booking.shares) {
        reserved.entry(share.node).or_default().add(&share.holding);
    }
    let mut open = IdSet::default();
    let partitions = cluster.partitions.iter().filter(|partition| partition.takes_outsiders());
    partitions.for_each(|partition| open.add(&partition.nodes));
    let mut census = BTreeMap::<_, Vec<usize>>::new();
    for (kind, nodes) in &cluster.nodes.hardware_index().by_gpu_type {
        let counts = census.entry(kind.clone()).or_default();
        for id in nodes.within(&open).iter() {
            let node = &cluster.nodes[id];
            let gpus = match reserved.get(&id) {
                None => node.gpus.iter().filter(|gpu| gpu.kind == *kind).count(),
                Some(held) if node.usable_cores().is_subset(&held.cores) => 0,
                Some(held) => node.gpus_of(kind).without(&held.gpus).len(),
            };
            counts.resize(counts.len().max(gpus), 0);
            counts[..gpus].iter_mut().for_each(|nodes| *nodes += 1);
        }
    }
    census
}

/// A size that follows from a smaller one is not listed.
pub(super) fn lost(cluster: &Cluster, before: &[Booking], after: &[Booking]) -> Vec<LostSize> {
    let after = census(cluster, after);
    let mut lost: Vec<LostSize> = Vec::new();
    for (gpu_type, counts) in census(cluster, before) {
        for (position, nodes_before) in counts.into_iter().enumerate() {
            let nodes_after = after[&gpu_type].get(position).copied().unwrap_or(0);
            let follows = lost.last().is_some_and(|smaller| {
                smaller.gpu_type == gpu_type && smaller.nodes_after == nodes_after
            });
            if nodes_after < nodes_before && !follows {
                let gpu_type = gpu_type.clone();
                lost.push(LostSize {
                    gpu_type,
                    gpus_per_node: position + 1,
                    nodes_before,
                    nodes_after,
                });
            }
        }
    }
    lost
}
