//! topology.yaml, and `scontrol show topoconf`, which prints it again with an empty entry for each
//! unused plugin.

use serde::{Deserialize, Serialize};
use serde_yaml::Value;

use crate::input::state::record::Place;
use crate::input::state::records::RawRecords;
use crate::input::{InputError, yaml};

const KEYS: [&str; 7] = ["topology", "cluster_default", "tree", "block", "flat", "ring", "torus3d"];

pub(in crate::input::state) struct TopologyFile<'a> {
    pub place: Place<'a>,
    pub topologies: Vec<NamedTopology>,
}

#[derive(Deserialize, Serialize, PartialEq)]
pub(in crate::input::state) struct NamedTopology {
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
pub(in crate::input::state) struct Unit {
    #[serde(rename = "switch", alias = "block")]
    pub name: String,
    pub children: Option<String>,
    pub nodes: Option<String>,
}

pub(in crate::input::state) enum Layout<'t> {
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

pub(super) fn starts(line: &str) -> bool {
    let key = line.strip_prefix("- ").and_then(|item| item.split_once(':'));
    key.is_some_and(|(key, _)| KEYS.contains(&key.trim_start_matches([' ', '{'])))
}

/// Reads the list at the start of `text`, and returns its length.
pub(super) fn read<'a>(
    text: &'a str,
    place: Place<'a>,
    raw: &mut RawRecords<'a>,
) -> Result<usize, InputError> {
    let belongs = |line: &&str| line.starts_with([' ', '\t', '\n', '#']) || line.starts_with("- ");
    let length = text.split_inclusive('\n').take_while(belongs).map(str::len).sum();
    let (list, rest) = text.split_at(length);
    yaml::check_bounds(list).map_err(|cause| place.error(cause))?;
    let topologies: Vec<NamedTopology> = serde_yaml::from_str(list).map_err(|error| {
        let line = place.line + error.location().map_or(0, |at| at.line().saturating_sub(1));
        let cause = error.to_string();
        Place { line, ..place }.error(format!(
            "topology.yaml: {}",
            cause.split(" at line ").next().unwrap_or_default()
        ))
    })?;
    let is_placeholder =
        matches!(&topologies[..], [only] if only.topology == "default" && only.layout().is_none());
    if !is_placeholder {
        raw.topology_files.push(TopologyFile { place, topologies });
    }
    // YAML's mark for the end of a document would pass for a mark of omission.
    Ok(length + if rest.starts_with("...") { "...".len() } else { 0 })
}
