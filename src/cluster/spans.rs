//! Which nodes one job can span (rule `topology-span`).

use itertools::Itertools;

use super::{Cluster, IdSet, Network, NodeId, Partition};

/// A job can take any few of the smaller blocks within a larger one, and only this many such choices are listed.
const MOST_CHOICES_OF_BLOCKS: usize = 2_000;

impl Cluster {
    /// The network that the partition's jobs are placed in.
    pub fn network(&self, partition: &Partition) -> &Network {
        let topology = match &partition.topology {
            Some(name) => self.topologies.iter().find(|topology| topology.name == *name),
            None => self.topologies.iter().find(|topology| topology.is_default),
        };
        topology.map_or(&Network::Flat, |topology| &topology.network)
    }
}

impl Network {
    /// The sets within which a job can have any `count` nodes. `None` if no limit is known.
    pub fn spans(&self, count: usize) -> Option<Vec<IdSet<NodeId>>> {
        match self {
            _ if count <= 1 => None,
            Self::Flat | Self::Unknown(_) => None,
            Self::Tree(islands) => Some(islands.clone()),
            Self::Blocks { blocks, sizes } => Some(block_spans(blocks, sizes, count)),
        }
    }

    pub fn joins(&self, nodes: &IdSet<NodeId>) -> bool {
        self.spans(nodes.len()).is_none_or(|spans| spans.iter().any(|span| nodes.is_subset(span)))
    }

    /// What ties a job's nodes together, to follow "its nodes must be".
    pub fn rule(&self) -> &'static str {
        match self {
            Self::Blocks { .. } => "in as few blocks of the topology as can hold them",
            _ => "under one top switch of the topology",
        }
    }
}

/// A job stays within one block of the smallest size that holds it, and there takes as few blocks of the next smaller
/// size as can hold it. Sizes are counted in base blocks, and are powers of two.
fn block_spans(blocks: &[IdSet<NodeId>], sizes: &[usize], count: usize) -> Vec<IdSet<NodeId>> {
    let base = sizes.first().copied().or(blocks.first().map(IdSet::len)).unwrap_or(1).max(1);
    let needed = count.div_ceil(base).next_power_of_two();
    let is_allowed = |size: &usize| sizes.is_empty() || sizes.contains(&(size * base));
    let allowed = (0..=blocks.len().next_power_of_two().ilog2()).map(|level| 1_usize << level).filter(is_allowed);
    let outer = allowed.clone().find(|&size| size >= needed).unwrap_or(blocks.len().max(1));
    let inner = allowed.take_while(|&size| size < needed).last().unwrap_or(1);
    let most_inner = count.div_ceil(inner * base);
    let choices = blocks.chunks(outer).flat_map(|block| {
        let parts = block.chunks(inner).collect_vec();
        let taken = most_inner.min(parts.len());
        parts.into_iter().combinations(taken).take(MOST_CHOICES_OF_BLOCKS)
    });
    choices.map(|parts| parts.into_iter().flatten().flat_map(IdSet::iter).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spans(sizes: &[usize], count: usize) -> Vec<String> {
        let blocks = (0..4).map(|block| IdSet::range(2 * block..2 * block + 2)).collect_vec();
        block_spans(&blocks, sizes, count).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_job_takes_as_few_blocks_as_hold_it() {
        assert_eq!(spans(&[], 2), ["0-1", "2-3", "4-5", "6-7"]);
        assert_eq!(spans(&[], 3), ["0-3", "4-7"]);
        assert_eq!(spans(&[2, 4], 5), ["0-7"]);
        assert_eq!(spans(&[2, 8], 3), ["0-3", "0-1,4-5", "0-1,6-7", "2-5", "2-3,6-7", "4-7"]);
    }
}
