//! Cores and memory that no pattern could use. Busy nodes differ mostly in those, so forgetting
//! them leaves far fewer classes, and changes neither what fits nor what it costs.

use itertools::Itertools;

use super::catalogue::{Catalogue, Item};
use super::node::capacity::{Count, NodeCapacity};
use crate::cluster::Megabytes;
use crate::request::Objective;
use crate::solver::CoreSockets;
use crate::solver::limits::MAX_NODES_KEPT_APART;

impl NodeCapacity {
    /// Whether its counts are all there is to know of it.
    pub(super) fn is_plain(&self) -> bool {
        self.regular && self.hidden_claims.is_empty() && self.hardware.core_multiple == 1
    }
}

/// The most of one resource that any pattern takes.
struct MostTaken {
    /// For each type of GPU, and each number of those that a node can have.
    with_gpus: Vec<Vec<u64>>,
    without_gpus: u64,
}

impl MostTaken {
    /// This is a knapsack problem for each type, with GPUs as the weights.
    fn of(catalogue: &Catalogue<'_>, amount: impl Fn(&Item) -> u64) -> Self {
        let nodes = &catalogue.problem.cluster.nodes;
        let builds = nodes.hardware_index().builds.iter();
        let most_gpus = builds.map(|(node, _)| nodes[*node].gpus.len()).max().unwrap_or(0);
        let mut with_gpus = vec![vec![0_u64; most_gpus + 1]; catalogue.kinds.len()];
        let mut without_gpus = 0_u64;
        for item in catalogue.items.iter().filter(|item| item.span.is_none_or(|span| span == 0)) {
            let Some(kind) = item.kind else {
                without_gpus = without_gpus.saturating_add(amount(item));
                continue;
            };
            let most = &mut with_gpus[kind];
            for gpus in (item.gpus as usize..most.len()).rev() {
                let with_item = most[gpus - item.gpus as usize].saturating_add(amount(item));
                most[gpus] = most[gpus].max(with_item);
            }
        }
        Self { with_gpus, without_gpus }
    }

    /// On a node of this capacity, with so many GPUs.
    fn with(&self, capacity: &NodeCapacity, gpus: Count) -> u64 {
        let kinds = capacity.hardware.gpu_groups.iter().map(|group| group.kind).dedup();
        let each = kinds.map(|kind| self.with_gpus[kind][gpus as usize]);
        each.fold(self.without_gpus, u64::saturating_add)
    }
}

pub(super) struct Surplus {
    cores: MostTaken,
    memory: MostTaken,
    /// No item takes cores from a socket that has no GPU for it.
    cores_follow_gpus: bool,
}

impl Surplus {
    /// `None` where all that a node has left can matter.
    pub fn of(catalogue: &Catalogue<'_>) -> Option<Self> {
        // Stranded GPUs are counted from what is unreserved, which is kept as it is.
        let reads_leftover = |&objective: &Objective| {
            objective.depends_on_leftover() && objective != Objective::StrandedGpus
        };
        let picks_among_few = !catalogue.goals.is_empty()
            && catalogue.problem.cluster.nodes.len() <= MAX_NODES_KEPT_APART;
        if picks_among_few
            || catalogue.items.iter().any(|item| item.whole_node)
            || catalogue.objectives.iter().any(reads_leftover)
        {
            return None;
        }
        let cores = MostTaken::of(catalogue, |item| item.cores as u64);
        Some(Self {
            cores_follow_gpus: catalogue.core_sockets != CoreSockets::AnySocket
                && cores.without_gpus == 0,
            cores,
            memory: MostTaken::of(catalogue, |item| item.memory.unwrap_or_default().0),
        })
    }

    pub fn forget(&self, capacity: &mut NodeCapacity) {
        if !capacity.is_plain() {
            return;
        }
        let width = capacity.hardware.width();
        let mut most_gpus = 0;
        for limit in 0..capacity.limits() {
            let [gpus, ..] = capacity.hardware.totals(capacity.stock(limit));
            let most = Count::try_from(self.cores.with(capacity, gpus)).unwrap_or(Count::MAX);
            let hardware = &capacity.hardware;
            let stock = &mut capacity.stocks[limit * width..][..width];
            let (free_gpus, cores) = stock.split_at_mut(hardware.gpu_groups.len());
            let (by_socket, unrestricted) = cores.split_at_mut(hardware.sockets);
            for (socket, cores) in by_socket.iter_mut().enumerate() {
                let has_gpus =
                    hardware.gpu_groups.iter().zip(&*free_gpus).any(|(group, &free)| {
                        free > 0 && group.socket.is_none_or(|own| own == socket)
                    });
                *cores = if has_gpus || !self.cores_follow_gpus { most.min(*cores) } else { 0 };
            }
            unrestricted[0] = unrestricted[0].min(by_socket.iter().sum());
            most_gpus = most_gpus.max(gpus);
        }
        let most = Megabytes(self.memory.with(capacity, most_gpus));
        capacity.budgets.iter_mut().for_each(|budget| *budget = most.min(*budget));
    }
}
