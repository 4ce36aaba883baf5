//! Files in version 1 of each format, from `tests/data/released/1`. The release that introduced
//! them wrote the snapshots, the export and the template on a real controller, and gave these same
//! answers. The files are never edited: a new version of a format gets a new folder.

use serde_json::{Value, json};

use crate::support::{Run, items, repository, scarve};

fn answer(arguments: &str) -> Value {
    let mut command = scarve();
    command.current_dir(repository("tests/data/released/1"));
    let run = Run::of(command.args(arguments.split(' ')).args(["--format", "json"]), "");
    assert_eq!(run.status, 0, "{arguments}: {run:?}");
    run.json()
}

#[test]
fn snapshots_open_whole() {
    for file in ["snapshot.txt", "anonymized.txt"] {
        let shown = answer(&format!("show --state {file}"));
        assert_eq!(shown["totals"], json!({"nodes": 2, "cpus": 64, "gpus": 16}), "{file}");
        assert_eq!(shown["nodes"][0]["jobs"][0]["gpu_ids"], json!([0]), "{file}");
        let reservations = items(&shown["nodes"][1]["reservations"]);
        assert_eq!(reservations.len(), 2, "{file}");
        // The memory is recorded only in the `scarve:1` comment.
        assert_eq!(reservations[0]["memory_mb"], 102_400, "{file}");
        assert_eq!(reservations[1]["recur"], "daily", "{file}");
    }
}

#[test]
fn an_export_still_matches_its_reservations() {
    let plan = answer("plan exported.yaml --state snapshot.txt");
    assert_eq!(plan["commands"], json!([]));
    assert_eq!(plan["kept"], json!(["course", "nightly"]));
}

#[test]
fn the_template_plans() {
    let plan = answer("plan template.yaml --state snapshot.txt");
    assert_eq!(items(&plan["placements"][0]["core_ids"]).len(), 4);
}

#[test]
fn a_study_gives_its_order() {
    let study = answer("whatif study.yaml --state snapshot.txt");
    assert_eq!(study["scenarios"][1]["core"]["requests"], json!(["class"]));
    assert_eq!(study["buy"]["cost"], 930_000.0);
}

#[test]
fn a_cluster_file_opens_whole() {
    let shown = answer("show viz1 --state cluster.yaml");
    assert_eq!(shown["totals"], json!({"nodes": 18, "cpus": 2240, "gpus": 136}));
    assert_eq!(shown["nodes"][0]["sockets"][1]["gpu_ids"], json!([1, 2, 3]));
}

#[test]
fn a_model_file_opens_whole() {
    let listed = answer("models models.yaml");
    let quoted = items(&listed["models"]).last().unwrap();
    assert_eq!(quoted["name"], "quoted");
    assert_eq!(items(&quoted["gpus"]).len(), 4);
}
