//! Lists of core and thread ids, checked against their node.

use crate::cluster::{CoreId, CoreSet, Id, Node};
use crate::input::values;

/// Slurm numbers threads core by core, whatever the operating system does (rule
/// `ids-are-abstract`).
pub(super) fn cores_of_threads(node: &Node, list: &str) -> Result<CoreSet, String> {
    let threads: CoreSet = values::ids(list)?;
    if node.threads_per_core == 1 {
        return on_node(node, threads);
    }
    on_node(
        node,
        threads.iter().map(|thread| CoreId::new(thread.index() / node.threads_per_core)).collect(),
    )
}

/// The cores themselves, unless the node lacks one of them.
pub(super) fn on_node(node: &Node, cores: CoreSet) -> Result<CoreSet, String> {
    let stray = cores.highest().filter(|core| core.index() >= node.core_count());
    stray.map_or(Ok(cores), |core| {
        Err(format!("{} has {} cores, so there is no core {core}", node.name, node.core_count()))
    })
}
