//! Batches on hundreds of nodes, built so that the right answer is known.

use std::collections::HashSet;

use itertools::Itertools;
use serde_json::{Value, json};

use super::placed;
use crate::support::{Run, epoch, items, numbers, plan, plan_json, scarve, strings};
use crate::transcript::{DAY, HOUR, NOW, Transcript, requests};

/// A third each of nodes with 3 + 1, 2 + 2 and 1 + 1 GPUs free. Every job ends at a time of its
/// own.
pub fn uneven(nodes: usize) -> Transcript {
    (0..nodes).fold(Transcript::with_nodes(nodes), |state, node| {
        let (cores, gpus) =
            [("0,16-18", "0,4-6"), ("0-3,16", "0-1,4-5"), ("0-7,16-17", "0-2,4-6")][node % 3];
        state.job(&format!("n{}", node + 1), cores, gpus, 1024, DAY + 10 * node as i64)
    })
}

/// The controller's own pick of four GPUs from 3 + 1 is not local.
pub const LARGE: [(&str, &str); 3] = [
    ("four", "gpus: 4, cores: 16, node_count: 150, affinity: local"),
    ("two", "gpus: 2, cores: 8, node_count: 100, affinity: local"),
    ("one", "gpus: 1, cores: 4, node_count: 100, affinity: local"),
];

fn is_local(placement: &Value) -> bool {
    let cores = numbers(&placement["core_ids"]);
    let gpus = numbers(&placement["gpu_ids"]);
    let on_first = |ids: &[usize], size: usize| ids.iter().filter(|&&id| id < size).count();
    on_first(&cores, 16) * gpus.len() == on_first(&gpus, 4) * cores.len()
}

#[test]
fn a_batch_that_takes_every_free_gpu_is_local_with_one_command_for_each_request() {
    let each = [
        LARGE[0],
        ("two", "gpus: 2, cores: 8, node_count: 150, affinity: local"),
        ("one", "gpus: 1, cores: 4, node_count: 50"),
        ("other", "gpus: 1, cores: 4, node_count: 50"),
    ];
    let plan = placed(&uneven(300), &each);
    assert_eq!(
        (&plan["optimal"], &plan["gap"], &plan["objective"]["nodes"]),
        (&json!(true), &json!(0.0), &json!(300))
    );
    let placements = items(&plan["placements"]);
    assert!(placements.iter().all(is_local));
    let gpus = placements.iter().flat_map(|one| {
        numbers(&one["gpu_ids"]).into_iter().map(|gpu| (one["node"].as_str(), gpu))
    });
    assert_eq!(gpus.collect::<HashSet<_>>().len(), 1000);
    let (placeholders, own): (Vec<_>, Vec<_>) =
        strings(&plan["commands"]).into_iter().partition(|line| line.contains("scarve-"));
    assert_eq!(own.len(), each.len());
    assert!(
        (1..40).contains(&placeholders.len()),
        "nodes that are alike share their placeholders: {placeholders:#?}"
    );
}

#[test]
fn the_output_does_not_depend_on_the_number_of_threads() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        requests(&[("four", "gpus: 4, cores: 16, node_count: 120"), LARGE[1], LARGE[2]]),
    )
    .unwrap();
    let outputs = ["1", "2", "7"].map(|threads| {
        let mut command = scarve();
        command
            .env("RAYON_NUM_THREADS", threads)
            .arg("plan")
            .arg(file.path())
            .args(["--state", "-"]);
        Run::of(&mut command, &uneven(300).text())
    });
    assert_eq!(outputs[0].status, 0, "{:?}", outputs[0]);
    assert!(outputs.iter().map(|run| &run.stdout).all_equal());
}

#[test]
fn a_conflict_over_hundreds_of_nodes_is_minimal_and_its_repairs_are_the_smallest() {
    // No node has the six free GPUs to take both, and together they need 301 nodes.
    let each = [
        LARGE[0],
        ("bystander", "cores: 1, node_count: 300"),
        ("two", "gpus: 2, cores: 8, node_count: 151"),
    ];
    let conflict = plan_json(&uneven(300).text(), &requests(&each));
    assert_eq!(
        (&conflict["kind"], &conflict["core"]["minimal"]),
        (&json!("not-now"), &json!(true))
    );
    assert_eq!(strings(&conflict["core"]["requests"]), ["four", "two"]);
    let summaries = items(&conflict["repairs"])
        .iter()
        .map(|repair| repair["summary"].as_str().unwrap())
        .collect_vec();
    assert!(summaries.contains(&"two: node_count 151 -> 150"), "{summaries:#?}");
    assert!(summaries.contains(&"two: start Tue 08:00 (when job 101 ends)"), "{summaries:#?}");
    let bare =
        plan(&uneven(300).text(), &requests(&each), &["--no-repairs", "--format", "json"]).json();
    assert_eq!((&bare["core"], &bare["repairs"]), (&conflict["core"], &json!([])));
}

#[test]
fn earliest_is_the_moment_at_which_enough_jobs_have_ended() {
    let plan = placed(
        &uneven(600),
        &[("a", "gpus: 8, cores: 8, node_count: 450, start: earliest, duration: 2h")],
    );
    assert_eq!(epoch(&plan["placements"][0]["start"]), NOW + DAY + 10 * 449 + 1);
}

#[test]
fn requests_that_take_turns_share_their_nodes() {
    let turn = |start: i64| {
        format!("gpus: 4, cores: 8, node_count: 200, start: now+{}h, duration: 2h", start / HOUR)
    };
    let plan =
        placed(&uneven(300), &[("a", &turn(0)), ("b", &turn(2 * HOUR)), ("c", &turn(4 * HOUR))]);
    assert_eq!((&plan["optimal"], &plan["objective"]["nodes"]), (&json!(true), &json!(200)));
}

#[test]
fn a_plan_that_is_not_proved_optimal_states_its_gap() {
    // Both fit on one node only if `b` takes cores from a socket that has none of its GPUs.
    let each = [
        ("a", "gpus: 4, cores: 4, affinity: one-socket"),
        ("b", "gpus: 4, cores: 20, affinity: any"),
    ];
    let state = Transcript::with_nodes(2);
    let file = requests(&each);
    let result = placed(&state, &each);
    assert_eq!((&result["optimal"], &result["gap"]), (&json!(false), &json!(0.5)));
    assert_eq!(
        result["bound"],
        json!({"goal": "nodes", "priority": null, "reached": 2, "at_least": 1})
    );
    assert!(
        plan(&state.text(), &file, &[])
            .prose()
            .contains("The gap is 50.00%: no plan takes fewer than 1 node")
    );
}

#[test]
fn a_conflict_abridges_scattered_nodes_in_words_but_not_in_its_fields() {
    let state =
        Transcript::with_nodes(200).with(|state| state.drained = (1..=200).step_by(2).collect());
    let core = plan_json(&state.text(), &requests(&[("a", "gpus: 1, cores: 1, node_count: 101")]))
        ["core"]
        .take();
    let drained =
        items(&core["constraints"]).iter().find(|one| one["kind"] == "drained-nodes").unwrap();
    assert_eq!(drained["message"], "Drained or down: n[1,3,5,7,9,11] and 94 more.");
    assert_eq!(drained["nodes"], format!("n[{}]", (1..=200).step_by(2).join(",")));
}
