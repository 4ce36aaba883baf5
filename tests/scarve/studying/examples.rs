//! The studies in `examples/`, and what the manual shows of them.

use itertools::Itertools;
use serde_json::json;

use super::{counts, each, loss, number};
use crate::support::{Run, items, read, scarve};

pub fn example(command: &str, file: &str, format: &str) -> Run {
    let file = format!("examples/{file}.yaml");
    Run::of(
        scarve().args([command, &file, "--state", "examples/cluster.txt", "--format", format]),
        "",
    )
}

#[test]
fn the_shapes_are_counted() {
    let result = example("capacity", "shapes", "json").json();
    assert_eq!(
        items(&result["shapes"]).iter().map(counts).collect_vec(),
        [(9, 11), (6, 6), (1, 1)]
    );
    assert_eq!([&result["mix"], &result["empty"]["mix"]].map(counts), [(1, 1), (2, 2)]);
    let csv = example("capacity", "shapes", "csv").stdout;
    assert!(csv.contains("\ntoday,training,2026-12-25T14:08:22Z,1,1,"), "{csv}");
}

#[test]
fn two_scenarios_do_not_fit() {
    let result = example("whatif", "studies/scenarios", "json").json();
    let failing = items(&result["scenarios"]).iter().filter(|row| row["status"] != "placed");
    assert_eq!(failing.map(|row| &row["name"]).collect_vec(), ["gpu50-retired", "old-release"]);
}

#[test]
fn each_new_node_lets_the_class_grow_by_one() {
    let result = example("whatif", "studies/sweep", "json").json();
    let statuses = each(&result["scenarios"], "status");
    let fitting = statuses[1..36]
        .chunks(7)
        .map(|row| row.iter().filter(|status| **status == "placed").count());
    assert_eq!(fitting.collect_vec(), [2, 3, 4, 5, 6]);
}

#[test]
fn one_of_each_is_bought() {
    let buy = &example("whatif", "studies/buy", "json").json()["buy"];
    assert_eq!(
        ([0, 1].map(|offer| number(&buy["order"][offer]["count"])), &buy["cost"]),
        ([1, 1], &json!(480_000.0))
    );
}

#[test]
fn the_first_rack_must_not_fail() {
    let result = example("whatif", "studies/resilience", "json").json();
    let breaks = ["gpu49", "gpu50", "gpu51", "gpu52", "rack1", "rack2"]
        .map(|name| loss(&result, name)["status"] == "infeasible");
    assert_eq!(breaks, [true, true, false, false, true, false]);
}

#[test]
fn the_manual_shows_real_output() {
    let manual = read("docs/studies.md");
    let shapes = example("capacity", "shapes", "text").stdout;
    let shown =
        manual.split_once("--state examples/cluster.txt\n").unwrap().1.split_once("```").unwrap().0;
    assert!(shown.split("\n...\n").all(|part| shapes.contains(part)), "{shapes}");
}

#[test]
fn the_same_study_gives_the_same_output() {
    assert_eq!(
        example("whatif", "studies/sweep", "html").stdout,
        example("whatif", "studies/sweep", "html").stdout
    );
}

#[test]
fn a_users_models_are_listed_and_found_beside_the_study() {
    let folder = tempfile::tempdir().unwrap();
    let models = folder.path().join("ours.yaml");
    let study = folder.path().join("study.yaml");
    std::fs::write(
        &models,
        "models:\n  ours: {sockets: 1, cores_per_socket: 8, memory: 64G, gpus: 't4:2'}\n",
    )
    .unwrap();
    let keys = "reservations: {r: {users: u, gpus: 't4:2', cores: 8}}\nmodel_files: \
                ours.yaml\nbuy: {offers: {new: {model: ours}}}\n";
    std::fs::write(&study, keys).unwrap();
    let listed = Run::of(scarve().arg("models").arg(&models).args(["--format", "json"]), "").json();
    assert_eq!(each(&listed["models"], "name")[7..], ["nvidia-h200", "ours"]);
    let run =
        Run::of(scarve().arg("whatif").arg(study).args(["--state", "examples/cluster.txt"]), "");
    assert!(run.prose().contains("Buy 1 x new. Fewer nodes are not enough."), "{run:?}");
}
