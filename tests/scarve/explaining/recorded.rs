//! Commands that were put to real controllers, with the outcomes that were recorded then.
//!
//! The same input always gives the same explanation, so every verdict, error and hold is required,
//! apart from [`EXCEPTIONS`]. `tests/data/recorded/README.md` says how to record more.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value;

use super::comparison::{Difference, difference, summary};
use crate::real_slurm::lab::all_releases;
use crate::support::{explain_json, items, repository};

/// Recorded cases that scarve is known to get wrong, all for one reason.
struct Exception {
    /// Each is a folder and a line of its `cases.jsonl`, as in `24.11-200:7`.
    cases: &'static [&'static str],
    difference: Difference,
    reason: &'static str,
}

const EXCEPTIONS: &[Exception] = &[Exception {
    cases: &["23.02-400:7", "23.02-401:11"],
    difference: Difference::Holds,
    reason: "without Nodes=, it holds more cores than it asks for, which scarve only warns of",
}];

/// A case whose explanation differs from the recording.
struct Mismatch {
    difference: Difference,
    details: String,
}

fn folders() -> Vec<PathBuf> {
    let root = std::env::var_os("SCARVE_RECORDED")
        .map_or(repository("tests/data/recorded"), PathBuf::from);
    let paths = root.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_dir()).sorted().collect()
}

fn name_of(folder: &Path) -> &str {
    folder.file_name().unwrap().to_str().unwrap()
}

/// Explains every case of a folder, and returns those that differ by their names.
fn mismatches(folder: &Path) -> BTreeMap<String, Mismatch> {
    let read = |file: &str| std::fs::read_to_string(folder.join(file)).unwrap();
    let state = read("cluster.txt");
    let mut found = BTreeMap::new();
    for (line, number) in read("cases.jsonl").lines().zip(1..) {
        let case = format!("{}:{number}", name_of(folder));
        let real: Value = serde_json::from_str(line).unwrap();
        let said = explain_json(&state, real["command"].as_str().unwrap());
        if said["verdict"] == "refused" {
            assert!(!items(&said["causes"]).is_empty(), "{case} has no cause: {said}");
        }
        if let Some(difference) = difference(&real, &said) {
            let details = format!("{real}\n{}", summary(&said));
            found.insert(case, Mismatch { difference, details });
        }
    }
    found
}

#[test]
fn verdicts_errors_and_holds_are_as_recorded() {
    let mut found: BTreeMap<_, _> = folders().iter().flat_map(|path| mismatches(path)).collect();
    let mut faults = Vec::new();
    // The exceptions are about the repository's own recordings.
    let exceptions = if std::env::var_os("SCARVE_RECORDED").is_none() { EXCEPTIONS } else { &[] };
    for Exception { cases, difference, reason } in exceptions {
        for &case in *cases {
            if found.get(case).is_some_and(|mismatch| mismatch.difference == *difference) {
                found.remove(case);
            } else {
                faults.push(format!("{case} is no longer an exception ({difference:?}: {reason})"));
            }
        }
    }
    for (case, Mismatch { difference, details }) in found {
        faults.push(format!("{case} differs ({difference:?}): {details}"));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_release_of_the_lab_has_recorded_cases() {
    let recorded = repository("tests/data/recorded").read_dir().unwrap();
    let names = recorded.map(|entry| name_of(&entry.unwrap().path()).to_owned()).collect_vec();
    for release in all_releases() {
        assert!(names.iter().any(|name| name.starts_with(release)), "{release} has none");
    }
}
