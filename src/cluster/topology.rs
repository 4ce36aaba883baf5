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
    Tree {
        /// The nodes under each switch that has none above it.
        islands: Vec<IdSet<NodeId>>,
        /// The nodes under every switch, each set once. It is empty if the state lacks them.
        switches: Vec<IdSet<NodeId>>,
    },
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
            Self::Tree { islands, switches } => {
                let nearest =
                    islands.iter_mut().rev().max_by_key(|all| all.within(neighbours).len());
                let Some(island) = nearest else { return };
                let top = switches.iter_mut().filter(|switch| *switch == island);
                top.for_each(|switch| switch.insert_range(new.clone()));
                island.insert_range(new.clone());
                // They come with a leaf switch of their own.
                switches.extend((!switches.is_empty()).then(|| IdSet::range(new)));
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
