//! Keys that cannot stand together, and keys that mean nothing without another.

use itertools::Itertools;

use crate::input::InputError;
use crate::input::values::truth;
use crate::input::yaml::Section;

/// A key, those that it rules out, and what to do about it.
const EXCLUDES: &[(&str, &[&str], &str)] = &[
    ("everyone", &["users", "accounts", "groups"], "to deny some, write `users: [-name]` alone"),
    (
        "total_gpus",
        &["gpus", "shards", "whole_node"],
        "the one is over all nodes, the other for each",
    ),
    ("total_gpus", &["node_count"], "`max_nodes` limits the nodes of a total"),
    ("total_gpus", &["cores"], "a total takes `cores_per_gpu`"),
    ("total_gpus", &["memory"], "a total takes `memory_per_gpu`"),
    ("shards", &["gpus", "whole_node", "linked_gpus"], "shards are parts of GPUs"),
    ("gpu_memory", &["gpu_types"], "each of them chooses the types"),
    ("end", &["duration"], "each of them gives the length"),
    ("end_by", &["end"], "`end_by` goes with `duration`"),
    ("end_by", &["recur", "days"], "a series ends with `until`"),
    ("not_before", &["recur", "days"], "a series begins with `start`"),
    ("at_most", &["end"], "each wave takes `duration`, and all are over by `end_by`"),
    ("at_most", &["recur"], "waves do not recur"),
];

/// Keys, and those of which each needs one.
const NEEDS: &[(&[&str], &[&str])] = &[
    (&["cores_per_gpu", "memory_per_gpu", "max_nodes"], &["total_gpus"]),
    (&["total_gpus"], &["cores_per_gpu"]),
    (&["gpu_types", "gpu_memory"], &["gpus", "total_gpus", "shards"]),
    (&["linked_gpus"], &["gpus", "total_gpus"]),
    (&["until", "skip"], &["days", "recur"]),
    (&["days"], &["duration", "end"]),
    (&["end_by"], &["duration"]),
];

pub(super) fn check(section: &Section<'_>) -> Result<(), InputError> {
    // A key that is switched off contradicts nothing.
    let is_off = |key: &str| {
        ["everyone", "whole_node", "linked_gpus"].contains(&key)
            && section.value(key, truth).is_ok_and(|value| value == Some(false))
    };
    let has = |key: &&&str| section.has(key) && !is_off(key);
    for (key, others, advice) in EXCLUDES.iter().filter(|(key, ..)| has(&key)) {
        if let Some(other) = others.iter().find(has) {
            let cause = format!("give `{other}` or `{key}`, but not both: {advice}");
            return Err(section.error(key, cause));
        }
    }
    for (keys, needed) in NEEDS {
        if let Some(key) = keys.iter().find(has).filter(|_| !needed.iter().any(|key| has(&key))) {
            let needed = needed.iter().map(|key| format!("`{key}`")).join(" or ");
            let per_node = ["gpus", "cores", "memory", "node_count"].iter().find(has);
            let instead = per_node.filter(|_| needed == "`total_gpus`");
            let instead = instead.map_or(String::new(), |key| format!(", and `{key}` is per node"));
            return Err(section.error(key, format!("`{key}` needs {needed}{instead}")));
        }
    }
    Ok(())
}
