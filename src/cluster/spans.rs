//! Which nodes one job can span (rule `topology-span`).

use std::cmp::Reverse;

use itertools::Itertools;

use super::{Cluster, IdSet, Network, NodeId, Partition};

/// A job can take any few of the smaller blocks within a larger one. With more such choices than
/// this, only those among the roomiest blocks are listed.
const MAX_CHOICES_OF_BLOCKS: usize = 64;

/// The sets within which a job can have any nodes.
pub(crate) struct Spans {
    pub sets: Vec<IdSet<NodeId>>,
    /// Otherwise there are further sets, none of which has more room than the first.
    pub is_complete: bool,
}

impl Cluster {
    /// The network that the partition's jobs are placed in.
    pub fn network(&self, partition: &Partition) -> &Network {
        let topology = match &partition.topology {
            Some(name) => self.topologies.iter().find(|topology| topology.name == *name),
            None => self.topologies.iter().find(|topology| topology.is_default),
        };
        topology.map_or(&Network::Flat, |topology| &topology.network)
    }

    /// The networks that closeness can be measured in, the one that counts first: that of the
    /// partition, then the default one, and then the others.
    pub fn networks(&self, partition: Option<&str>) -> impl Iterator<Item = &Network> + use<'_> {
        let own = partition.and_then(|name| self.partition(name)).map(|own| self.network(own));
        let all = self.topologies.iter().sorted_by_key(|topology| !topology.is_default);
        own.into_iter().chain(all.map(|topology| &topology.network))
    }
}

impl Network {
    /// For a job of `count` nodes. `room` is `None` for a node that it cannot use, and the higher
    /// the better the node. `None` if no limit is known.
    pub fn spans(&self, count: usize, room: &dyn Fn(NodeId) -> Option<usize>) -> Option<Spans> {
        match self {
            _ if count <= 1 => None,
            Self::Flat | Self::Unknown(_) => None,
            Self::Tree { islands, .. } => Some(Spans { sets: islands.clone(), is_complete: true }),
            Self::Blocks { blocks, sizes } => Some(block_spans(blocks, sizes, count, room)),
        }
    }

    /// The nodes under each switch or in each block, by level: first the leaf switches or base
    /// blocks, and then each size above them.
    pub fn levels(&self) -> Vec<Vec<IdSet<NodeId>>> {
        match self {
            Self::Flat | Self::Unknown(_) => Vec::new(),
            Self::Tree { switches, .. } => switch_levels(switches),
            Self::Blocks { blocks, sizes } => {
                let joined = |parts: &[IdSet<NodeId>]| parts.iter().flat_map(IdSet::iter).collect();
                let of_size = |size: usize| blocks.chunks(size).map(joined).collect();
                allowed_sizes(blocks, sizes).map(of_size).collect()
            }
        }
    }

    /// The lowest of those `levels` at which one switch or block has all the nodes.
    pub fn level_of(levels: &[Vec<IdSet<NodeId>>], nodes: &IdSet<NodeId>) -> usize {
        let has_them = |level: &Vec<IdSet<NodeId>>| level.iter().any(|set| nodes.is_subset(set));
        levels.iter().position(has_them).unwrap_or(levels.len())
    }

    pub fn joins(&self, nodes: &IdSet<NodeId>) -> bool {
        let spans = self.spans(nodes.len(), &|node| nodes.contains(node).then_some(1));
        spans.is_none_or(|spans| spans.sets.iter().any(|span| nodes.is_subset(span)))
    }

    /// What ties a job's nodes together, to follow "its nodes must be".
    pub fn rule(&self) -> &'static str {
        match self {
            Self::Blocks { .. } => "in as few blocks of the topology as can hold them",
            _ => "under one top switch of the topology",
        }
    }
}

/// A switch is one level above the highest whose nodes it has too.
fn switch_levels(switches: &[IdSet<NodeId>]) -> Vec<Vec<IdSet<NodeId>>> {
    let mut levels: Vec<Vec<IdSet<NodeId>>> = Vec::new();
    for nodes in switches.iter().sorted_by_cached_key(|nodes| nodes.len()) {
        let has_inside = |level: &Vec<IdSet<_>>| level.iter().any(|lower| lower.is_subset(nodes));
        let level = levels.iter().rposition(has_inside).map_or(0, |below| below + 1);
        levels.resize(levels.len().max(level + 1), Vec::new());
        levels[level].push(nodes.clone());
    }
    levels.iter_mut().for_each(|level| level.sort_by_cached_key(|nodes| nodes.iter().next()));
    levels
}

fn base_size(blocks: &[IdSet<NodeId>], sizes: &[usize]) -> usize {
    sizes.first().copied().or(blocks.first().map(IdSet::len)).unwrap_or(1).max(1)
}

/// The sizes that a block can have, counted in base blocks.
fn allowed_sizes<'a>(
    blocks: &[IdSet<NodeId>],
    sizes: &'a [usize],
) -> impl Iterator<Item = usize> + Clone + use<'a> {
    let base = base_size(blocks, sizes);
    (0..=blocks.len().next_power_of_two().ilog2())
        .map(|level| 1_usize << level)
        .filter(move |size| sizes.is_empty() || sizes.contains(&(size * base)))
}

/// A job stays within one block of the smallest size that holds it, and there takes as few blocks
/// of the next smaller size as can hold it. Sizes are counted in base blocks, and are powers of
/// two.
fn block_spans(
    blocks: &[IdSet<NodeId>],
    sizes: &[usize],
    count: usize,
    room: &dyn Fn(NodeId) -> Option<usize>,
) -> Spans {
    let base = base_size(blocks, sizes);
    let needed = count.div_ceil(base).next_power_of_two();
    let allowed = allowed_sizes(blocks, sizes);
    let outer = allowed.clone().find(|&size| size >= needed).unwrap_or(blocks.len().max(1));
    let inner = allowed.take_while(|&size| size < needed).last().unwrap_or(1);
    let most_inner = count.div_ceil(inner * base);
    let mut spans = Spans { sets: Vec::new(), is_complete: true };
    let joined =
        |parts: &[&IdSet<NodeId>]| parts.iter().flat_map(|part| part.iter()).collect::<IdSet<_>>();
    for block in blocks.chunks(outer) {
        let usable = |part: &[IdSet<NodeId>]| {
            part.iter().flat_map(IdSet::iter).filter(|&node| room(node).is_some()).collect()
        };
        let all: Vec<IdSet<NodeId>> = block.chunks(inner).map(usable).collect();
        // A part is of no use if the others could not make up the rest even if they were the
        // largest.
        let from_others = (most_inner - 1) * all.iter().map(IdSet::len).max().unwrap_or(0);
        let mut parts = all
            .iter()
            .filter(|part| !part.is_empty() && part.len() + from_others >= count)
            .collect_vec();
        let taken = most_inner.min(parts.len()).max(1);
        let choices =
            parts.iter().copied().combinations(taken).take(MAX_CHOICES_OF_BLOCKS + 1).collect_vec();
        if choices.len() <= MAX_CHOICES_OF_BLOCKS {
            spans.sets.extend(choices.iter().map(|parts| joined(parts)));
        } else {
            parts.sort_by_cached_key(|part| Reverse(part.iter().filter_map(room).sum::<usize>()));
            spans.sets.extend(parts.windows(taken).take(MAX_CHOICES_OF_BLOCKS).map(joined));
            spans.is_complete = false;
        }
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spans(sizes: &[usize], count: usize) -> Vec<String> {
        let blocks = (0..4).map(|block| IdSet::range(2 * block..2 * block + 2)).collect_vec();
        block_spans(&blocks, sizes, count, &|_| Some(1))
            .sets
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    #[test]
    fn a_job_takes_as_few_blocks_as_hold_it() {
        assert_eq!(spans(&[], 2), ["0-1", "2-3", "4-5", "6-7"]);
        assert_eq!(spans(&[], 3), ["0-3", "4-7"]);
        assert_eq!(spans(&[2, 4], 5), ["0-7"]);
        assert_eq!(spans(&[2, 8], 3), ["0-3", "0-1,4-5", "0-1,6-7", "2-5", "2-3,6-7", "4-7"]);
    }
}
