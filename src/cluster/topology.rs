//! The network as Slurm knows it, which decides the nodes that one job can span.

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
