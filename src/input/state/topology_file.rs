//! What topology.yaml says.

use serde::{Deserialize, Serialize};
use serde_yaml::Value;

use super::record::Place;

pub(super) struct TopologyFile<'a> {
    pub place: Place<'a>,
    pub topologies: Vec<NamedTopology>,
}

#[derive(Deserialize, Serialize, PartialEq)]
pub(super) struct NamedTopology {
    pub topology: String,
    #[serde(default)]
    pub cluster_default: bool,
    tree: Option<Tree>,
    block: Option<Blocks>,
    /// The other plugins, of which only the name matters.
    #[serde(flatten)]
    others: indexmap::IndexMap<String, Value>,
}

#[derive(Deserialize, Serialize, PartialEq)]
struct Tree {
    switches: Option<Vec<Unit>>,
}

#[derive(Deserialize, Serialize, PartialEq)]
struct Blocks {
    block_sizes: Option<Vec<usize>>,
    blocks: Option<Vec<Unit>>,
}

/// A switch or a block.
#[derive(Deserialize, Serialize, PartialEq)]
pub(super) struct Unit {
    #[serde(rename = "switch", alias = "block")]
    pub name: String,
    pub children: Option<String>,
    pub nodes: Option<String>,
}

pub(super) enum Layout<'t> {
    Tree(&'t [Unit]),
    Blocks(&'t [Unit], &'t [usize]),
    /// The plugin's name, such as `flat` or `ring`.
    Other(&'t str),
}

impl NamedTopology {
    /// `None` for the empty entry that `scontrol` prints where there is no topology.yaml.
    pub fn layout(&self) -> Option<Layout<'_>> {
        let tree = self
            .tree
            .as_ref()
            .and_then(|tree| tree.switches.as_deref())
            .filter(|units| !units.is_empty());
        let blocks = self.block.as_ref().and_then(|block| {
            let units = block.blocks.as_deref().filter(|units| !units.is_empty())?;
            Some(Layout::Blocks(units, block.block_sizes.as_deref().unwrap_or_default()))
        });
        let is_set =
            |value: &Value| value.as_mapping().map_or(*value == true, |keys| !keys.is_empty());
        let other = self
            .others
            .iter()
            .find(|(_, value)| is_set(value))
            .map(|(plugin, _)| Layout::Other(plugin));
        tree.map(Layout::Tree).or(blocks).or(other)
    }
}

impl TopologyFile<'_> {
    /// Its topologies again, without comments.
    pub fn rewritten(&self) -> String {
        serde_yaml::to_string(&self.topologies).unwrap_or_default()
    }
}
