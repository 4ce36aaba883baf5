//! The network as Slurm knows it, which decides the nodes that one job can span.

use std::ops::Range;

use super::{IdSet, NodeId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Topology {
    /// As in topology.yaml. The one of topology.conf is `default`.
    pub name: String,
    /// Partitions without `Topology=` have this one.
    pub is_default: bool,
    pub network: Network,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Network {
    Flat,
    /// The nodes under each switch that has none above it.
    Tree(Vec<IdSet<NodeId>>),
    /// The base blocks in their order, and `BlockSizes` in nodes as it was given, which may be not
    /// at all.
    Blocks {
        blocks: Vec<IdSet<NodeId>>,
        sizes: Vec<usize>,
    },
    /// A plugin such as `topology/ring`, which scarve does not model, or one whose switches or
    /// blocks the state lacks.
    Unknown(String),
}

impl Network {
    /// Puts new nodes under the top switch that has most of their `neighbours`, or into new blocks
    /// of the usual size.
    pub fn attach(&mut self, new: Range<usize>, neighbours: &IdSet<NodeId>) {
        match self {
            Self::Tree(islands) => {
                let nearest =
                    islands.iter_mut().rev().max_by_key(|all| all.within(neighbours).len());
                nearest.into_iter().for_each(|island| island.insert_range(new.clone()));
            }
            Self::Blocks { blocks, sizes } => {
                let size =
                    sizes.first().copied().or(blocks.first().map(IdSet::len)).unwrap_or(1).max(1);
                let block = |first: usize| IdSet::range(first..new.end.min(first + size));
                blocks.extend(new.clone().step_by(size).map(block));
            }
            Self::Flat | Self::Unknown(_) => {}
        }
    }
}
