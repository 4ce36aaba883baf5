//! How `Links=` changes which GPUs are picked (rule `gpu-links`).

use itertools::Itertools;

use super::trial::TrialJob;
use crate::cluster::{GpuId, GpuSet, Id, Node};

/// The order in which `TRESPerNode=` looks at a node's GPUs. After each pick, those with the fewest
/// links to the picked ones come first, which is the reverse of what Slurm's manual promises.
pub(super) struct ByLinks {
    order: Vec<GpuId>,
    links: Vec<usize>,
    /// Links to these do not count.
    in_jobs: GpuSet,
}

impl ByLinks {
    /// `None` where the order is that of the ids.
    pub fn on(trial: &TrialJob<'_>, node: &Node, free: &GpuSet) -> Option<Self> {
        (node.has_links() && trial.release().picks_gpus_by_cores()).then(|| Self {
            order: node.all_gpus().iter().collect(),
            links: vec![0; node.gpus.len()],
            in_jobs: node.busy_gpus.clone().unwrap_or_default().without(free),
        })
    }

    pub fn take(&mut self, node: &Node, open: &GpuSet, most: usize) -> GpuSet {
        let mut found = GpuSet::default();
        while found.len() < most {
            // After a pick, the search goes on from the second place.
            let mut order = self.order.iter().copied().skip(usize::from(!found.is_empty()));
            let Some(gpu) = order.find(|&gpu| open.contains(gpu) && !found.contains(gpu)) else {
                break;
            };
            found.insert(gpu);
            for other in node.all_gpus().without(&self.in_jobs).iter() {
                self.links[other.index()] += usize::from(node.gpu(gpu).links[other.index()]);
            }
            self.order.sort_by_key(|other| self.links[other.index()]);
        }
        found
    }
}

/// `TRES=` first takes every GPU beside its cores. It then keeps the first of the best linked pair,
/// and drops those that are least linked to that one.
pub(super) fn keep_best_linked(node: &Node, picked: &mut GpuSet, count: usize) {
    let links = |one: GpuId, other: GpuId| node.gpu(one).links[other.index()];
    let ids = picked.iter().collect_vec();
    let pairs = ids.iter().copied().array_combinations().collect_vec();
    let best = pairs.into_iter().rev().max_by_key(|&[one, other]| links(one, other));
    let Some([anchor, _]) = best else { return };
    let others =
        ids.into_iter().filter(|&gpu| gpu != anchor).sorted_by_key(|&gpu| links(anchor, gpu));
    let dropped: GpuSet = others.take(picked.len().saturating_sub(count)).collect();
    picked.remove(&dropped);
}
