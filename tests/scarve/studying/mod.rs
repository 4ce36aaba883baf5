//! Capacity, scenarios, purchases and losses.

mod bad_input;
mod capacity;
mod examples;
mod oracles;
mod pages;
mod purchases;
mod questions;
mod real;
mod scenarios;

use serde_json::Value;

use crate::support::{Run, items, scarve};

/// Runs `capacity`, `whatif` or `plan` on a file with this text.
fn run(command: &str, state: &str, file: &str, arguments: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("study.yaml");
    std::fs::write(&path, file).unwrap();
    Run::of(scarve().arg(command).arg(path).args(["--state", "-"]).args(arguments), state)
}

fn capacity(state: &str, requests: &str) -> Value {
    run("capacity", state, requests, &["--format", "json"]).json()
}

fn whatif(state: &str, study: &str) -> Value {
    run("whatif", state, study, &["--format", "json"]).json()
}

fn number(value: &Value) -> usize {
    value.as_u64().unwrap_or_else(|| panic!("not a count: {value}")) as usize
}

/// The copies and the upper bound.
fn counts(count: &Value) -> (usize, usize) {
    (number(&count["copies"]), number(&count["upper_bound"]))
}

fn each<'v>(list: &'v Value, key: &str) -> Vec<&'v str> {
    items(list).iter().map(|item| item[key].as_str().unwrap()).collect()
}

/// The entry of a study's result for the loss of this node or group.
fn loss<'v>(result: &'v Value, name: &str) -> &'v Value {
    let is_it = |losses: &&Value| match losses["group"].as_str() {
        Some(group) => group == name,
        None => items(&losses["nodes"]).iter().any(|node| node == name),
    };
    let found: Vec<&Value> = items(&result["resilience"]["losses"]).iter().filter(is_it).collect();
    assert_eq!(found.len(), 1, "{name} in {result:#}");
    found[0]
}
