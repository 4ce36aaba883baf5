//! Compares an explanation with what a real controller did.
//!
//! Throughout, `real` has the form of a line of `cases.jsonl`, and `said` is scarve's JSON.

use itertools::Itertools;
use serde_json::Value;

use crate::support::{expand, numbers, strings};

/// The first thing that an explanation has wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    /// scarve gave no verdict.
    Unknown,
    Verdict,
    /// Both refuse, with different errors.
    ErrorText,
    /// Both accept, with different nodes, counts or core ids.
    Holds,
}

pub fn difference(real: &Value, said: &Value) -> Option<Difference> {
    match (said["verdict"].as_str().unwrap(), real["accepted"] == true) {
        ("unknown", _) => Some(Difference::Unknown),
        ("accepted", true) => {
            (!same_holds(&real["holds"], &said["holds"])).then_some(Difference::Holds)
        }
        ("refused", false) => {
            let error = real["error"].as_str().unwrap();
            (!error.contains(said["error"].as_str().unwrap())).then_some(Difference::ErrorText)
        }
        _ => Some(Difference::Verdict),
    }
}

/// The parts of an explanation that a failure has to show.
pub fn summary(said: &Value) -> String {
    let keys = ["verdict", "error", "holds", "causes", "warnings"];
    keys.iter().map(|&key| format!("  {key}: {}", said[key])).join("\n")
}

fn same_holds(real: &Value, said: &Value) -> bool {
    let same_nodes =
        strings(&real["nodes"]).iter().sorted().eq(strings(&said["nodes"]).iter().sorted());
    // Slurm prints no GPUs for a reservation that names none, even if it has whole nodes.
    let names_no_gpus = said["gpus"] == 0 || said["whole_nodes"] == true;
    let same_gpus = real["gpus"] == said["gpus"] || (real["gpus"].is_null() && names_no_gpus);
    // Slurm can leave ids out (rule `core-ids-incomplete`), so those that it prints only have to be
    // among scarve's.
    let has_ids = |(node, ids): (&String, &Value)| {
        expand(ids.as_str().unwrap()).iter().all(|id| numbers(&said["core_ids"][node]).contains(id))
    };
    same_nodes
        && same_gpus
        && real["cores"] == said["cores"]
        && real["core_ids"].as_object().unwrap().iter().all(has_ids)
}
