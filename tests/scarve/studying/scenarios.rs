//! Each kind of change, in a scenario whose answer it turns.

use itertools::Itertools;
use serde_json::{Value, json};

use super::capacity::TWO_TYPES;
use super::{each, number, run, whatif};
use crate::support::{items, plan_json, strings};
use crate::transcript::{DAY, HOUR, Transcript, requests};

/// The baseline and the one scenario.
fn compared(state: &Transcript, request: &str, scenario: &str) -> [Value; 2] {
    let result = whatif(
        &state.text(),
        &format!("{}scenarios:\n  s: {{{scenario}}}\n", requests(&[("r", request)])),
    );
    [0, 1].map(|row| result["scenarios"][row].clone())
}

fn turns(state: &Transcript, request: &str, scenario: &str, expected: [&str; 2]) {
    let rows = compared(state, request, scenario);
    assert_eq!(
        rows.each_ref().map(|row| row["status"].as_str().unwrap()),
        expected,
        "{scenario}: {:#}",
        rows[1]
    );
}

const HELPS: [&str; 2] = ["infeasible", "placed"];
const HARMS: [&str; 2] = ["placed", "infeasible"];

#[test]
fn nodes_come_and_go() {
    let idle = Transcript::default();
    let pair = "gpus: 4, cores: 8, node_count: 2";
    turns(&idle, pair, "add_nodes: {new: {like: n1}}", HELPS);
    turns(
        &idle,
        &format!("{pair}, partition: gpu"),
        "add_nodes: {new: {model: nvidia-h200}}",
        HELPS,
    );
    turns(
        &idle,
        "gpus: 'mi300x:8', cores: 8",
        "add_nodes: {amd: {model: dell-xe9680-mi300x}}",
        HELPS,
    );
    turns(&idle, "cores: 8, features: fast", "add_nodes: {new: {like: n1, features: fast}}", HELPS);
    turns(&idle, "cores: 8", "drain_nodes: n1", HARMS);
    turns(&idle, "cores: 8, nodes: n1", "remove_nodes: n1", HARMS);
    turns(&idle.with(|state| state.drained = vec![1]), "cores: 8", "resume_nodes: n1", HELPS);
}

#[test]
fn new_nodes_take_unused_names_that_requests_can_use() {
    let scenario = "add_nodes: {n: {like: n1, count: 2}}, requests: {r: {nodes: 'n[2-3]'}}";
    let [_, row] = compared(&Transcript::default(), "cores: 8", scenario);
    assert!(strings(&row["commands"])[0].contains("Nodes='n[2-3]'"), "{row}");
}

#[test]
fn a_removed_nodes_reservation_needs_room_elsewhere() {
    let state = Transcript::with_nodes(2).reservation("old", "n1", "0-15", 4, (0, 9 * DAY), "");
    turns(&state, "gpus: 6, cores: 8", "remove_nodes: n1", HARMS);
    let [_, row] = compared(&state, "gpus: 4, cores: 8", "remove_nodes: n1");
    assert!(
        strings(&row["commands"])
            .iter()
            .any(|line| line.contains("=old-moved Users=carol Nodes=n2")),
        "{row}"
    );
}

#[test]
fn jobs_and_time_pass() {
    let busy = Transcript::default().job("n1", "0-7", "0-3", 1000, DAY);
    turns(&busy, "gpus: 8, cores: 8", "end_jobs: 101", HELPS);
    turns(&busy, "gpus: 8, cores: 8", "date: now+2days", HELPS);
    turns(&busy, "gpus: 8, cores: 8, start: now+2days", "extend_jobs: {by: 36h}", HARMS);
    turns(
        &busy,
        "gpus: 8, cores: 8",
        "date: now+2days, extend_jobs: {jobs: 101, by: 36h}",
        ["infeasible"; 2],
    );
}

#[test]
fn a_moved_date_keeps_what_is_left_of_a_request() {
    let commands = |keys: &str, date: &str| {
        let request = format!("cores: 8, start: 2027-01-05T08:00, {keys}");
        let [_, row] = compared(&Transcript::default(), &request, &format!("date: {date}"));
        strings(&row["commands"]).join("\n")
    };
    assert!(commands("duration: 2d", "2027-01-06").contains("StartTime=now EndTime=uts1799308800"));
    assert!(
        commands("duration: 1h, recur: weekly", "2027-01-06").contains("StartTime=uts1799740800")
    );
    assert_eq!(commands("duration: 2d", "2027-02-01"), "");
}

#[test]
fn reservations_come_and_go() {
    let idle = Transcript::default();
    let held = Transcript::default().reservation("old", "n1", "", 0, (HOUR, DAY), "");
    turns(&held, "cores: 8", "drop_reservations: old", HELPS);
    turns(&held, "cores: 8", "date: now+2days", HELPS);
    turns(
        &idle,
        "gpus: 6, cores: 8",
        "add_reservations: {new: {users: v, gpus: 4, cores: 8}}",
        HARMS,
    );
    turns(
        &idle,
        "cores: 8, duration: 2h",
        "add_maintenance: {work: {start: now+1h, duration: 4h}}",
        HARMS,
    );
    let [_, row] = compared(
        &idle,
        "gpus: 4, cores: 8",
        "add_reservations: {new: {users: v, gpus: 4, cores: 8}}",
    );
    assert_eq!((items(&row["commands"]).len(), &row["free_gpus"]), (2, &json!(0)));
}

#[test]
fn settings_change_what_fits_and_how() {
    let idle = Transcript::default();
    turns(&idle, "cores: 30", "settings: {CoreSpecCount: 4}", HARMS);
    turns(&idle, "cores: 20", "settings: {RestrictedCoresPerGPU: 2}", HARMS);
    turns(&idle, "gpus: 1, cores: 2", "settings: {release: 22.05}", HARMS);
    for setting in ["DefMemPerCPU: 100G", "DefCpuPerGPU: 8, partition: gpu"] {
        let rows = compared(&idle, "gpus: 2, cores: 8", &format!("settings: {{{setting}}}"));
        let needs_scratch =
            rows.map(|row| strings(&row["commands"])[0].contains("create PartitionName"));
        assert_eq!(needs_scratch, [false, true], "{setting}");
    }
}

#[test]
fn requests_are_edited_added_and_dropped() {
    let idle = Transcript::default();
    turns(&idle, "cores: 8, memory: 9T", "requests: {r: {memory: null}}", HELPS);
    turns(&idle, "cores: 8, duration: 1h", "requests: {r: {cores: 33, end: now+2h}}", HARMS);
    turns(&idle, "cores: 20", "requests: {other: {users: v, cores: 20}}", HARMS);
    turns(&idle, "cores: 40", "drop_requests: r", HELPS);
}

#[test]
fn every_point_of_a_sweep_is_what_plan_says() {
    let sweep = "sweep: {requests.a.b.gpus: 1..8 step 3, add_nodes.n.count: [0, 1]}, add_nodes: \
                 {n: {like: n1}}";
    let batch = |gpus: &str| {
        requests(&[("a.b", &format!("gpus: {gpus}, cores: 8")), ("c", "gpus: 4, cores: 8")])
    };
    let result = whatif(
        &Transcript::default().text(),
        &format!("{}scenarios:\n  s: {{{sweep}}}\n", batch("1")),
    );
    let rows = &items(&result["scenarios"])[1..];
    assert_eq!(rows.len(), 6);
    for row in rows {
        let value = |key: &str| row["values"][key].as_str().unwrap();
        let nodes = 1 + value("add_nodes.n.count").parse::<usize>().unwrap();
        let plan =
            plan_json(&Transcript::with_nodes(nodes).text(), &batch(value("requests.a.b.gpus")));
        assert_eq!(
            (&row["status"], &row["commands"], &row["core"]),
            (&plan["status"], &plan["commands"], &plan["core"])
        );
    }
    assert_eq!(
        each(&result["scenarios"], "status")
            .iter()
            .filter(|status| **status == "infeasible")
            .count(),
        1
    );
}

#[test]
fn requests_for_different_nodes_are_planned_apart_to_the_same_effect() {
    let batch = |a100: &str, h200: &str| {
        let keys =
            |kind: &str, count: &str| format!("gpus: '{kind}:2', cores: 8, node_count: {count}");
        requests(&[
            ("a", &keys("a100", a100)),
            ("h", &keys("h200", h200)),
            ("b", &keys("a100", "20")),
        ])
    };
    let sweep = "scenarios: {s: {sweep: {requests.a.node_count: [25, 31], requests.h.node_count: \
                 [10, 20, 21]}}}\n";
    let result = whatif(TWO_TYPES, &(batch("25", "10") + sweep));
    for row in &items(&result["scenarios"])[1..] {
        let value = |request: &str| {
            row["values"][format!("requests.{request}.node_count")].as_str().unwrap()
        };
        let plan = plan_json(TWO_TYPES, &batch(value("a"), value("h")));
        let sorted = |result: &Value| strings(&result["commands"]).into_iter().sorted().join("\n");
        assert_eq!((&row["status"], sorted(row)), (&plan["status"], sorted(&plan)));
    }
    assert_eq!(result["scenarios"][1]["headroom"], json!({"copies": 0, "exact": true}));
}

#[test]
fn a_row_says_what_is_left() {
    let [row, _] = compared(&Transcript::with_nodes(3), "gpus: 4, cores: 8", "drop_requests: r");
    assert_eq!(row["headroom"], json!({"copies": 5, "exact": true}));
    assert_eq!(
        ["stranded_gpus", "free_gpus", "whole_nodes"].map(|key| number(&row[key])),
        [0, 20, 2]
    );
    let [row, _] = compared(&Transcript::with_nodes(30), "gpus: 1, cores: 16", "drop_requests: r");
    assert_eq!(
        (&row["headroom"], &row["stranded_gpus"]),
        (&json!({"copies": 10, "exact": false}), &json!(3))
    );
}

#[test]
fn no_cell_of_a_csv_is_a_formula() {
    let names = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "a;=1", "\t=1", "say \"hi\", twice\n=1"];
    let scenarios =
        names.iter().map(|name| format!("  {}: {{end_jobs: all}}\n", json!(name))).join("");
    let study = format!(
        "{}scenarios:\n{scenarios}resilience: {{groups: {{'=rack': n1}}}}\n",
        requests(&[("r", "cores: 1")])
    );
    let output = run("whatif", &Transcript::default().text(), &study, &["--format", "csv"]).stdout;
    let records: Vec<_> =
        csv::Reader::from_reader(output.as_bytes()).into_records().try_collect().unwrap();
    assert_eq!(
        (records.len(), &records[1][1], &records[8][1]),
        (names.len() + 3, "'=1+1", "say \"hi\", twice =1")
    );
    let mut cells = records.iter().flatten().flat_map(|cell| cell.split(';'));
    assert!(cells.all(|cell| !cell.trim_start().starts_with(['=', '+', '-', '@'])), "{output}");
}
