//! Which nodes have which hardware. Every solve asks, so it is worked out once.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{GpuType, Id, IdSet, Node, NodeId};

#[derive(Clone, Debug)]
pub(crate) struct HardwareIndex {
    pub by_gpu_type: BTreeMap<GpuType, IdSet<NodeId>>,
    /// The nodes that an idle job cannot tell apart, each set with its first node.
    pub builds: Vec<(NodeId, IdSet<NodeId>)>,
    /// For each node, the first that has the same cores and GPUs.
    twins: Vec<NodeId>,
    /// For each node, its [`Self::rank`].
    ranks: Vec<usize>,
}

impl HardwareIndex {
    pub(super) fn of<'n>(nodes: &'n [Node]) -> Self {
        let describe = |node: &'n Node| {
            let hardware = (
                node.sockets,
                node.cores_per_socket,
                &node.specialised_cores,
                &node.restricted,
                &node.gpus,
            );
            (
                hardware,
                (
                    node.threads_per_core,
                    node.cpus,
                    node.usable_memory(),
                    node.wiring,
                    node.outside_topology,
                ),
            )
        };
        let mut firsts = FxHashMap::default();
        let mut builds = IndexMap::<_, (NodeId, IdSet<NodeId>), FxBuildHasher>::default();
        let mut by_gpu_type = BTreeMap::<_, IdSet<NodeId>>::new();
        let mut twins = Vec::new();
        for (build, run) in &nodes.iter().enumerate().chunk_by(|(_, node)| describe(node)) {
            let ids = run.map(|(index, _)| index).minmax().into_option();
            let (first, last) = ids.expect("a run is not empty");
            twins.resize(last + 1, *firsts.entry(build.0).or_insert(NodeId::new(first)));
            builds
                .entry(build)
                .or_insert((NodeId::new(first), IdSet::default()))
                .1
                .insert_range(first..last + 1);
            for kind in nodes[first].gpu_types() {
                by_gpu_type.entry(kind.clone()).or_default().insert_range(first..last + 1);
            }
        }
        Self { by_gpu_type, builds: builds.into_values().collect(), twins, ranks: ranks(nodes) }
    }

    /// The first node with the same cores and GPUs.
    pub fn twin(&self, node: NodeId) -> NodeId {
        self.twins[node.index()]
    }

    /// How many kinds of node are to be taken before this one, where the objectives leave a choice.
    pub fn rank(&self, node: NodeId) -> usize {
        self.ranks[node.index()]
    }

    pub fn has_ranks(&self) -> bool {
        self.ranks.iter().any(|&rank| rank > 0)
    }
}

/// Nodes without GPUs come first, then those of lower `Weight`, then those that are awake, and then
/// the smaller.
fn ranks(nodes: &[Node]) -> Vec<usize> {
    let key = |node: &Node| {
        (
            !node.gpus.is_empty(),
            node.weight,
            node.is_powered_off(),
            node.gpus.len(),
            node.core_count(),
            node.memory,
        )
    };
    let keys = nodes.iter().map(key).collect_vec();
    let order = keys.iter().dedup().sorted().dedup().collect_vec();
    keys.iter().map(|key| order.partition_point(|other| *other < key)).collect()
}
