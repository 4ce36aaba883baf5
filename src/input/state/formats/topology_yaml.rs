//! topology.yaml, and `scontrol show topoconf`, which prints it again with an empty entry for each
//! unused plugin.

use crate::input::state::record::Place;
use crate::input::state::records::RawRecords;
use crate::input::state::topology_file::{NamedTopology, TopologyFile};
use crate::input::{InputError, yaml};

const KEYS: [&str; 7] = ["topology", "cluster_default", "tree", "block", "flat", "ring", "torus3d"];

/// Whether the line begins the list of topologies.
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
    yaml::check_limits(list).map_err(|cause| place.error(cause))?;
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
