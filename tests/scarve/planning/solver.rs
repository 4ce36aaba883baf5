//! Seeing the solver: `-v`, `--solver` and the JSON's `solver`.

use itertools::Itertools;
use serde_json::{Value, json};

use super::scale::uneven;
use crate::support::{Run, plan, plan_json, scarve};
use crate::transcript::{HOUR, Transcript, requests};

const ONE: [(&str, &str); 1] = [("a", "gpus: 2, cores: 4")];

/// Placing the largest first takes three nodes of eight GPUs, but 4 + 2 + 2 and 3 + 3 + 2 take two.
const TIGHT: [(&str, &str); 6] = [
    ("a", "gpus: 4, cores: 4, affinity: any"),
    ("b", "gpus: 3, cores: 3, affinity: any"),
    ("c", "gpus: 3, cores: 3, affinity: any"),
    ("d", "gpus: 2, cores: 2, affinity: any"),
    ("e", "gpus: 2, cores: 2, affinity: any"),
    ("f", "gpus: 2, cores: 2, affinity: any"),
];

/// Each fits one node alone, and they do not fit it together.
const TOO_MANY: [(&str, &str); 2] = [("a", "gpus: 5, cores: 5"), ("b", "gpus: 6, cores: 6")];

fn on_idle_nodes(nodes: usize, each: &[(&str, &str)], arguments: &[&str]) -> Run {
    plan(&Transcript::with_nodes(nodes).text(), &requests(each), arguments)
}

fn compact(nodes: usize, each: &[(&str, &str)]) -> Value {
    on_idle_nodes(nodes, each, &["--solver", "compact", "--format", "json"]).json()
}

fn auto(nodes: usize, each: &[(&str, &str)]) -> Value {
    on_idle_nodes(nodes, each, &["--format", "json"]).json()
}

fn assert_logs_in_order(run: &Run, parts: &[&str]) {
    let mut rest = run.stderr.as_str();
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no `{part}` in\n{}", run.stderr)).1;
    }
}

#[test]
fn a_loose_batch_is_found_greedily_and_proved_by_counting() {
    let expected = json!({"stage": "greedy", "proved_by": "counting", "method": "auto"});
    assert_eq!(auto(2, &ONE)["solver"], expected);
}

#[test]
fn a_tight_batch_is_found_by_a_later_stage() {
    let plan = auto(3, &TIGHT);
    assert_eq!(plan["objective"]["nodes"], 2);
    assert_eq!(plan["optimal"], true);
    let stage = plan["solver"]["stage"].as_str().unwrap();
    assert!(["column-generation", "dive"].contains(&stage), "{stage}");
}

#[test]
fn a_bound_above_the_count_is_credited_to_column_generation() {
    let fives = ["a", "b", "c"].map(|name| (name, "gpus: 5, cores: 5"));
    let plan = auto(4, &fives);
    assert_eq!(plan["objective"]["nodes"], 3);
    assert_eq!(plan["solver"]["stage"], "greedy");
    assert_eq!(plan["solver"]["proved_by"], "column-generation");
}

#[test]
fn a_no_names_the_stage_that_proved_it() {
    for (each, stage) in [(&TOO_MANY[..], "column-generation"), (&[("a", "cores: 99")], "counting")]
    {
        let plan = auto(1, each);
        assert_eq!(plan["status"], "infeasible");
        assert_eq!(plan["solver"], json!({"stage": stage, "proved_by": stage, "method": "auto"}));
    }
}

#[test]
fn the_compact_solver_finds_and_proves_both_a_yes_and_a_no() {
    let expected = json!({"stage": "compact-mip", "proved_by": "compact-mip", "method": "compact"});
    let yes = compact(3, &TIGHT);
    assert_eq!(yes["objective"]["nodes"], 2);
    assert_eq!(yes["solver"], expected);
    let no = compact(1, &TOO_MANY);
    assert_eq!(no["core"]["requests"], json!(["a", "b"]));
    assert_eq!(no["solver"], expected);
}

#[test]
fn the_compact_solver_runs_no_other_stage_even_for_a_conflict() {
    let run = on_idle_nodes(1, &TOO_MANY, &["--solver", "compact", "-vv"]);
    assert_logs_in_order(&run, &["compact MIP: infeasible", "conflict: 2 requests", "repairs: "]);
    assert!(!run.stderr.contains("pattern model"), "{}", run.stderr);
}

#[test]
fn a_problem_too_large_for_the_compact_model_is_unknown_and_says_why() {
    let names = (0..70).map(|number| format!("r{number}")).collect_vec();
    let each = names.iter().map(|name| (name.as_str(), "cores: 1, node_count: 5")).collect_vec();
    let arguments = ["--solver", "compact", "--format", "json"];
    let run = plan(&uneven(300).text(), &requests(&each), &arguments);
    assert_eq!(run.status, 3, "{run:?}");
    let answer = run.json();
    assert_eq!(answer["reason"], "too-large");
    assert!(answer["message"].as_str().unwrap().contains("without --solver compact"));
    assert_eq!(answer["solver"], json!({"stage": null, "proved_by": null, "method": "compact"}));
}

#[test]
fn an_unknown_solver_is_bad_usage() {
    let run = on_idle_nodes(1, &ONE, &["--solver", "cplex"]);
    assert_eq!(run.status, 2);
    assert!(run.stderr.contains("auto, compact"), "{run:?}");
}

#[test]
fn the_log_shows_the_stages_in_order_and_leaves_the_output_alone() {
    let quiet = on_idle_nodes(3, &TIGHT, &[]);
    let verbose = on_idle_nodes(3, &TIGHT, &["-v"]);
    // The state goes stale by the machine's clock, and that warning is no part of the log.
    assert!(quiet.stderr.lines().all(|line| line.ends_with("[stale]")), "{quiet:?}");
    assert_eq!(verbose.stdout, quiet.stdout);
    let stages = [
        "pattern model: 6 requests",
        "greedy start: stranded_gpus 0, nodes 3",
        "column generation: nodes is at least 2",
        "found stranded_gpus 0, nodes 2",
        "replay: the commands work",
        "bound: stranded_gpus 0, nodes 2",
        "plan: optimal",
    ];
    assert_logs_in_order(&verbose, &stages);
}

#[test]
fn only_a_second_v_shows_each_round_of_column_generation() {
    assert!(!on_idle_nodes(3, &TIGHT, &["-v"]).stderr.contains("new patterns"));
    assert!(on_idle_nodes(3, &TIGHT, &["-vv"]).stderr.contains("new patterns"));
}

#[test]
fn the_log_shows_a_cut_with_the_reason_for_it() {
    let ring = "TopologyPlugin = topology/ring\nSelectType =";
    let state = Transcript::with_nodes(2).text().replace("SelectType =", ring);
    let run = plan(&state, &requests(&[("a", "cores: 4, node_count: 2")]), &["-v"]);
    let lines = ["replay: no commands", "cut: not a on n1 and 1 node like it: ", "ring", "1 cut"];
    assert_logs_in_order(&run, &lines);
}

#[test]
fn the_log_says_when_the_time_ran_out() {
    let run = on_idle_nodes(3, &TIGHT, &["-v", "--time-limit", "0.000001"]);
    assert_logs_in_order(&run, &["limit: the time ran out", "plan: unknown"]);
}

#[test]
fn a_search_for_a_start_logs_only_its_last_plan() {
    let state = Transcript::default().job("n1", "0-31", "0-7", 1024, HOUR).text();
    let requests = requests(&[("a", "cores: 4, start: earliest, duration: 1h")]);
    assert_eq!(plan_json(&state, &requests)["solver"]["stage"], "greedy");
    let run = plan(&state, &requests, &["-v"]);
    assert_logs_in_order(&run, &["starts: searching", "plan: optimal"]);
    assert_eq!(run.stderr.matches("replay: ").count(), 1, "{}", run.stderr);
}

#[test]
fn studies_log_their_counts_and_scenarios() {
    let run = |command: &str, file: &str| {
        Run::of(scarve().args([command, file, "--state", "examples/cluster.txt", "-v"]), "")
    };
    assert_logs_in_order(&run("capacity", "examples/gateway.yaml"), &["capacity: ", " today: "]);
    let study = run("whatif", "examples/studies/scenarios.yaml");
    assert_logs_in_order(&study, &["greedy start", "scenario: "]);
}
