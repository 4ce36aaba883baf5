//! What is read from real transcripts and from gres.conf.

mod anonymize;
mod conf;
mod fuzz;
mod gaps;
mod json;
mod names;
mod own_text;
mod owners;
mod real;
mod saved_forms;
mod tables;
mod times;
mod yaml;

use serde_json::{Value, json};

use crate::support::{Run, items, plan, plan_json, read, rules, scarve};
use crate::transcript::{DAY, Transcript, requests};

pub fn shown(state: &str) -> Value {
    Run::of(scarve().args(["show", "--state", "-", "--format", "json"]), state).json()
}

pub fn sample(name: &str) -> String {
    read(&format!("tests/data/states/{name}"))
}

/// Runs a command whose state is a folder of these files, or the file if there is one.
pub fn run_on(files: &[(&str, &[u8])], arguments: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    let state =
        if let [(name, _)] = files { folder.path().join(name) } else { folder.path().to_owned() };
    Run::of(scarve().args(arguments).arg("--state").arg(state), "")
}

fn show_files(files: &[(&str, &str)]) -> Value {
    let files: Vec<_> = files.iter().map(|(name, text)| (*name, text.as_bytes())).collect();
    run_on(&files, &["show", "--format", "json"]).json()
}

fn node<'a>(state: &'a Value, name: &str) -> &'a Value {
    items(&state["nodes"]).iter().find(|node| node["name"] == name).unwrap()
}

/// What a result's assumptions are about.
fn topics(result: &Value) -> Vec<String> {
    items(&result["assumptions"])
        .iter()
        .map(|gap| gap["rule"].as_str().unwrap().to_owned())
        .collect()
}

/// A result's warnings on one topic.
fn said(result: &Value, topic: &str) -> String {
    let on_topic = items(&result["warnings"]).iter().filter(|warning| warning["rule"] == topic);
    on_topic.map(|warning| warning["message"].as_str().unwrap().to_owned() + "\n").collect()
}

fn gpu_sockets(node: &Value) -> Value {
    items(&node["gpus"]).iter().map(|gpu| gpu["sockets"].clone()).collect()
}

#[test]
fn the_same_cluster_reads_the_same_from_each_release() {
    for release in ["22.05", "24.11", "26.05"] {
        let state = shown(&read(&format!("tests/data/states/{release}.txt")));
        assert_eq!(state["totals"], json!({"nodes": 4, "cpus": 80, "gpus": 8}), "{release}");
        let threaded = &state["nodes"][0];
        let specialised = &state["nodes"][2];
        assert_eq!(
            (&threaded["jobs"][0]["core_ids"], &threaded["jobs"][0]["reservation"]),
            (&json!([0]), &json!("gw"))
        );
        assert_eq!(threaded["reservations"][0]["core_ids"], json!([0, 1, 2, 3]));
        assert_eq!(
            (&specialised["specialised_core_ids"], &specialised["usable_memory_mb"]),
            (&json!([3, 7]), &json!(60000))
        );
        assert_eq!(state["nodes"][3]["reservations"][0]["whole_node"], true);
    }
}

#[test]
fn cores_that_slurm_does_not_print_are_estimated() {
    let state = shown(&read("tests/data/recorded/26.05-114/cluster.txt"));
    let held = &state["nodes"][3]["reservations"][0];
    assert_eq!((&held["core_ids"], &held["ids"]), (&json!([24, 25, 26, 27]), &json!("estimated")));
}

#[test]
fn unprinted_cores_are_looked_for_beside_those_of_other_reservations() {
    let state = Transcript::with_nodes(3).reservation("a", "n2", "0", 0, (0, DAY), "").reservation(
        "b",
        "n2",
        "1-3",
        1,
        (0, DAY),
        "",
    );
    let state = state
        .text()
        .replace("CoreIDs=1-3", "CoreIDs=(null)")
        .replace("MaxNodeCount = 3", "MaxNodeCount = 9");
    let plan = plan_json(&state, &requests(&[("c", "cores: 28, nodes: n2")]));
    assert_eq!(
        (&plan["status"], &plan["placements"][0]["ids"]),
        (&json!("placed"), &json!("estimated"))
    );
}

#[test]
fn without_cores_in_gres_conf_the_sockets_are_assumed_and_labelled() {
    for gres_conf in
        ["", "AutoDetect=nvml", "AutoDetect=nvml\nName=gpu Type=h200 File=/dev/nvidia[0-7]"]
    {
        let mut state = Transcript::default();
        state.gres_conf = Some(gres_conf);
        let node = &shown(&state.text())["nodes"][0];
        assert_eq!(
            (&node["affinity"], gpu_sockets(node)),
            (&json!("assumed"), json!([[0], [0], [0], [0], [1], [1], [1], [1]]))
        );
        let plan = plan_json(&state.text(), &requests(&[("a", "gpus: 1, cores: 1")]));
        assert_eq!(
            (rules(&plan), &plan["placements"][0]["ids"]),
            (vec!["affinity-assumed"], &json!("estimated"))
        );
    }
}

#[test]
fn gpus_are_numbered_in_the_order_of_their_lines() {
    let mut state = Transcript::default();
    state.gres_conf = Some(
        "nodename=n[1-2] name=gpu type=h200 \\\n file=/dev/nvidia[5-7] cores=16-31 # far \
         side\nName=gpu Type=h200 File=/dev/nvidia[0-4] Cores=0-15",
    );
    assert_eq!(
        gpu_sockets(&shown(&state.text())["nodes"][0]),
        json!([[1], [1], [1], [0], [0], [0], [0], [0]])
    );
}

#[test]
fn a_gres_conf_can_come_from_a_folder_beside_the_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    let mut state = Transcript::default();
    state.gres_conf = Some("");
    let lines = "Name=gpu Type=h200 File=/dev/nvidia[0-6] Cores=0-15\nName=gpu Type=h200 \
                 File=/dev/nvidia7 Cores=16-31";
    for (name, text) in [("a", state.text().as_str()), ("b", lines), ("notes", "Taken on Monday.")]
    {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let run =
        Run::of(scarve().args(["show", "--format", "json", "--state"]).arg(folder.path()), "");
    assert_eq!(run.json()["nodes"][0]["sockets"][1]["gpu_ids"], json!([7]));
    assert!(run.stderr.contains("notes: skipped"));
}

#[test]
fn a_jobs_own_text_cannot_pass_for_fields() {
    let clean =
        Transcript::default().job("n1", "0-3", "0", 1, DAY).job("n1", "8", "", 1, DAY).text();
    let name = "JobName=x JobState=CANCELLED UserId=root(0)\nNodeName=n9 Arch=x86_64";
    let command =
        "Command=run Reservation=gw\n$ echo\n\nJobId=7 of 9\n   Nodes=n1 CPU_IDs=9-31 Mem=1 GRES=";
    assert_eq!(
        shown(&clean.replace("JobName=wrap", name).replace("Command=(null)", command)),
        shown(&clean)
    );
}

#[test]
fn use_that_no_listed_job_explains_is_not_taken_for_idle() {
    let state = Transcript::default().text().replace("CPUAlloc=0", "CPUAlloc=8");
    let run = plan(&state, &requests(&[("a", "cores: 1")]), &[]);
    assert_eq!(run.status, 3, "{run:?}");
    assert!(
        run.stderr.contains("n1: in use by jobs or reservations that the state does not list"),
        "{run:?}"
    );
}

#[test]
fn a_node_outside_the_topology_is_not_planned_on() {
    let plan = plan_json(
        &read("tests/data/states/dynamic-node.txt"),
        &requests(&[("a", "cores: 1, nodes: dyn01")]),
    );
    assert_eq!(plan["core"]["causes"][0]["rule"], "node-outside-topology");
}

#[test]
fn times_follow_the_clusters_zone_across_a_clock_change() {
    let state = format!("$ export TZ=Europe/Berlin\n{}", Transcript::default().text());
    let plan = plan_json(&state, &requests(&[("a", "cores: 1, start: 2027-07-01T10:00")]));
    assert_eq!(plan["placements"][0]["start"], "2027-07-01T08:00:00Z");
}
