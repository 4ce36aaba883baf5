//! The words and repairs of a no.

mod last_resorts;
pub mod separate;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{items, plan, plan_json, rules, strings};
use crate::transcript::{DAY, HOUR, Transcript, requests};

fn says(state: &Transcript, each: &[(&str, &str)], expected: &[&str]) -> Value {
    let run = plan(&state.text(), &requests(each), &[]);
    assert_eq!(run.status, 1, "{run:?}");
    for words in expected {
        assert!(run.prose().contains(words), "expected `{words}` in:\n{}", run.stdout);
    }
    assert!(run.stdout.lines().all(|line| line.len() <= 80));
    plan_json(&state.text(), &requests(each))
}

fn kinds(plan: &Value) -> Vec<&str> {
    items(&plan["core"]["constraints"])
        .iter()
        .map(|constraint| constraint["kind"].as_str().unwrap())
        .collect_vec()
}

#[test]
fn jobs_are_named_with_their_owners_and_ends() {
    let state = Transcript::default()
        .job("n1", "0-3", "0-4", 1, 6 * HOUR + 1800)
        .job("n1", "4", "", 1, DAY);
    let expected = [
        "n1 has 3 h200 free (8 - 5 in jobs)",
        "In the way: job 101 (alice, until Mon 14:30) on n1.",
        "1. a: gpus h200:4 -> h200:3",
        "a: start Mon 14:30 (when job 101 ends)",
        "a: pull-forward on n1",
    ];
    let plan = says(&state, &[("a", "gpus: 'h200:4', cores: 8")], &expected);
    assert_eq!((&plan["kind"], kinds(&plan)), (&json!("not-now"), vec!["request", "gpus", "jobs"]));
    let pulled =
        items(&plan["repairs"]).iter().find(|repair| repair["requests_yaml"].is_null()).unwrap();
    assert_eq!(
        strings(&pulled["commands"])[1],
        "scontrol update ReservationName=a StartTime=now EndTime=uts4102358400 Flags=IGNORE_JOBS"
    );
}

#[test]
fn unequal_amounts_are_added_up() {
    let each = [
        ("a", "cores: 20"),
        ("bystander", "cores: 1, start: now+9d, duration: 1h"),
        ("b", "cores: 14"),
    ];
    says(
        &Transcript::default(),
        &each,
        &["a and b cannot both be placed (either one can).", "(20 + 14 = 34 cores)"],
    );
}

#[test]
fn fewer_gpus_are_not_offered_where_they_are_harder_to_place() {
    // Two GPUs and twelve cores are free on each socket. Three GPUs would want eight cores each.
    let state = Transcript::default().job("n1", "0-3,16-19", "0-1,4-5", 1, DAY);
    says(&state, &[("a", "gpus: 5, cores: 24, affinity: local")], &["a: gpus 5 -> 4"]);
    let plan = says(
        &state,
        &[("a", "gpus: 3, cores: 24, affinity: local")],
        &["with 8 cores on the socket of each GPU", "affinity local -> prefer-local"],
    );
    assert!(kinds(&plan).contains(&"affinity"));
}

#[test]
fn a_later_reservation_is_named_and_ending_before_it_is_offered() {
    let state = Transcript::default().reservation("exam", "n1", "", 0, (2 * DAY, 3 * DAY), "");
    says(
        &state,
        &[("a", "cores: 1")],
        &[
            "reservation exam (carol, Wed 08:00 to Thu 08:00) on n1",
            "a: end Wed 08:00",
            "(when reservation exam ends)",
        ],
    );
}

#[test]
fn a_drained_node_can_be_resumed() {
    let mut state = Transcript::default();
    state.drained = vec![1];
    let plan = says(&state, &[("a", "cores: 1")], &["n1 is IDLE+DRAIN", "resume n1"]);
    assert_eq!(plan["repairs"][0]["commands"][0], "scontrol update NodeName=n1 State=RESUME");
}

#[test]
fn separate_conflicts_get_one_repair_that_resolves_both() {
    let each = [("a", "gpus: 9, cores: 8"), ("b", "cores: 1, memory: 600G")];
    let expected = ["2 separate conflicts", "1. a: gpus 9 -> 8", "1. b: memory 600G -> 500G"];
    let plan = says(&Transcript::default(), &each, &expected);
    assert_eq!(plan["repairs"][0]["summary"], "a: gpus 9 -> 8; b: memory 600G -> 500G");
}

#[test]
fn a_feature_that_no_node_has_is_never() {
    let plan = says(
        &Transcript::default(),
        &[("a", "cores: 1, features: nvlink")],
        &["there is none", "without feature nvlink"],
    );
    assert_eq!(plan["kind"], "never");
}

#[test]
fn release_22_05_says_that_it_cannot_reserve_gpus() {
    let plan = says(
        &Transcript::of_release("22.05.8"),
        &[("a", "gpus: 1, cores: 4")],
        &["Slurm 22.05.8 cannot reserve GPUs", "a: reserve the whole node"],
    );
    assert_eq!((&plan["kind"], rules(&plan)), (&json!("never"), vec!["cores-only"]));
}

#[test]
fn many_nodes_are_eliminated_step_by_step() {
    let job = |state: Transcript, node: i64| {
        state.job(&format!("n{node}"), "0", "0", 1, DAY + (30 - node) * HOUR)
    };
    let state =
        (1..=20).fold(Transcript::with_nodes(20), job).with(|state| state.drained = vec![20]);
    let expected = [
        "Of 20 nodes, none is free now.",
        "Nearest: n19, once job 119 (alice) ends at Tue 19:00.",
        "--full adds each node and job in question.",
    ];
    let each = [("a", "gpus: 8, cores: 8")];
    let result = says(&state, &each, &expected);
    let conflict = &result["conflicts"][0];
    assert_eq!(conflict["elimination"][0]["steps"], json!([{"condition": "free", "nodes": 0}]));
    assert_eq!(
        (&conflict["nearest"]["nodes"], &conflict["nearest"]["jobs"]),
        (&json!("n19"), &json!([119]))
    );
    let names_first_job =
        |arguments| plan(&state.text(), &requests(&each), arguments).prose().contains("101 (alice");
    assert!(!names_first_job(&[]));
    assert!(names_first_job(&["--full"]));
    says(&state, &[("a", "cores: 40")], &["none has 40 cores. Nearest: n[1-20], with 32 cores."]);
}
