//! JSON of each release gives the state that its text gives.

use serde_json::{Value, json};

use super::{node, said, sample, shown};
use crate::support::{items, plan_json};
use crate::transcript::requests;

fn joined(release: &str, parts: &[&str]) -> String {
    parts.iter().map(|part| sample(&format!("json-{release}/{part}.json"))).collect::<String>()
        + "\n"
        + &sample("conf/gres.conf")
}

#[test]
fn json_and_text_give_the_same_state_and_plan() {
    for release in ["24.11", "26.05"] {
        let json = joined(release, &["jobs", "nodes", "reservations", "partitions"]);
        let text = sample(&format!("{release}.txt"));
        for key in ["cluster", "release", "totals", "nodes"] {
            assert_eq!(shown(&json)[key], shown(&text)[key], "{release} {key}");
        }
        let file = requests(&[("a", "gpus: 1, cores: 2, memory: 10G"), ("b", "cores: 3")]);
        assert_eq!(
            plan_json(&json, &file)["commands"],
            plan_json(&text, &file)["commands"],
            "{release}"
        );
        assert_eq!(shown(&(json + &text))["nodes"], shown(&text)["nodes"]);
    }
}

#[test]
fn the_json_of_22_05_needs_slurm_conf_and_the_reservations_in_text() {
    let json = joined("22.05", &["sinfo", "squeue"]);
    let text = sample("22.05.txt");
    assert!(said(&shown(&json), "hardware").contains("cn[01-02]: some cores are specialised"));
    assert!(
        said(&shown(&json), "reservations")
            .contains("acc01: in a reservation that the state does not describe")
    );
    let reservations =
        text.split("$ ").find(|part| part.starts_with("scontrol -d show res")).unwrap();
    let conf = sample("conf/slurm.conf").replace(" RestrictedCoresPerGPU=2", "");
    assert_eq!(shown(&format!("{json}{conf}$ {reservations}"))["nodes"], shown(&text)["nodes"]);
}

fn old_state(share: Value) -> Value {
    let node = json!({"name": "n1", "sockets": 2, "cores": 4, "threads": 1, "cpus": 8,
        "real_memory": 900, "gres": "", "state": "mixed", "state_flags": ["DRAIN"]});
    let job = json!({
        "job_id": 7, "job_state": "RUNNING", "user_name": "", "user_id": 1001, "partition": "p",
        "nodes": "n1",
        "start_time": 1_700_000_000, "end_time": 1_700_009_000, "job_resources": {"nodes": "n1",
        "allocated_nodes": {"0": share}},
    });
    let partition = json!({"name": "p", "nodes": "n1", "total_cpus": 8, "flags": ["default"],
        "state": "UP", "max_time_limit": -1});
    shown(
        &json!({"meta": {"Slurm": {"release": "21.08.5"}}, "nodes": [node], "jobs": [job],
            "partitions": [partition]})
        .to_string(),
    )
}

#[test]
fn v0_0_37_gives_cores_only_where_its_sockets_and_cores_pair_up() {
    let share = |cpus: usize| {
        json!({"sockets": {"0": "assigned", "1": "unassigned"},
        "cores": {"1": "assigned", "2": "assigned"}, "memory": 5, "cpus": cpus})
    };
    let state = old_state(share(4));
    let shown = node(&state, "n1");
    assert_eq!(
        (&shown["jobs"][0]["core_ids"], &shown["jobs"][0]["user"]),
        (&json!([1, 2, 5, 6]), &json!("1001"))
    );
    assert_eq!(
        [&state["release"], &shown["state"], &shown["partitions"][0]],
        ["21.08.5", "MIXED+DRAIN", "p"]
    );
    assert!(
        said(&old_state(share(3)), "job-ids")
            .starts_with("n1: the jobs are listed without the cores")
    );
}

#[test]
fn what_jq_picks_out_of_a_response_is_read() {
    let response: Value = sample("json-26.05/nodes.json").parse().unwrap();
    let each: String = items(&response["nodes"]).iter().map(|node| format!("{node:#}\n")).collect();
    for text in [format!("{:#}", response["nodes"]), each] {
        assert_eq!(shown(&text)["totals"], json!({"nodes": 4, "cpus": 80, "gpus": 8}));
    }
}

/// No packaged Slurm prints v0.0.39, so this follows the field names in the source of 23.02.
#[test]
fn v0_0_39_keys_cores_by_socket_and_wraps_only_some_numbers() {
    let unset = json!({"set": false, "infinite": false, "number": 0});
    let n1 = json!({
        "name": "n1", "sockets": 2, "cores": 4, "threads": 1, "cpus": 8, "real_memory": 900,
        "state": ["MIXED", "RESERVED"],
        "gres": "gpu:a100:2(S:0-1)", "gres_used": "gpu:a100:1(IDX:1)", "alloc_cpus": 2,
        "alloc_memory": 300, "features": ["ib"],
        "specialized_cores": 0, "specialized_cpus": "", "specialized_memory": 0,
        "partitions": ["p"], "reservation": "held",
    });
    let cores = json!({"1": {"cores": {"0": "allocated", "3": "allocated_and_in_use"}}});
    let job = json!({
        "job_id": 7, "job_state": "RUNNING", "user_name": "bob", "partition": "p", "nodes": "n1",
        "shared": [], "exclusive": [],
        "start_time": 1_700_000_000, "end_time": 1_700_009_000, "array_job_id": unset,
        "gres_detail": ["gpu:a100:1(IDX:1)"],
        "job_resources": {"nodes": "n1", "allocated_nodes": [{"nodename": "n1", "sockets": cores,
        "memory_allocated": 300}]},
    });
    let partition = json!({
        "name": "p", "nodes": {"configured": "n1", "total": 1},
        "defaults": {"memory_per_cpu": i64::MIN + 100, "time": unset},
        "maximums": {"shares": 1, "time": {"set": false, "infinite": true, "number": 0},
        "cpus_per_node": unset},
    });
    let reservation = json!({
        "name": "held", "node_list": "n1", "core_count": 2,
        "core_specializations": [{"node": "n1", "core": "0-1"}], "users": "carol",
        "start_time": 1_700_000_000, "end_time": 1_800_000_000, "flags": ["SPEC_NODES"],
        "tres": "cpu=2", "partition": "p",
    });
    let meta = json!({"plugin": {"data_parser": "v0.0.39"}, "Slurm": {"release": "23.02.8"}});
    let all = json!({"meta": meta, "nodes": [n1], "jobs": [job], "partitions": [partition],
        "reservations": [reservation]});
    let state = shown(&all.to_string());
    let job = &node(&state, "n1")["jobs"][0];
    assert_eq!(
        (&job["core_ids"], &job["gpu_ids"], &state["release"]),
        (&json!([4, 7]), &json!([1]), &json!("23.02.8"))
    );
    let plan = plan_json(&all.to_string(), &requests(&[("a", "cores: 4")]));
    assert_eq!(plan["placements"][0]["core_ids"], json!([2, 3, 5, 6]));
}

#[test]
fn whole_numbers_may_have_a_point() {
    let nodes = r#"{"nodes": [{"name": "n1", "sockets": 2.0, "cores": 4.0, "threads": 1.0,
        "cpus": 8.0, "real_memory": 900.0, "gres": "", "state": "idle"}]}"#;
    let state = shown(nodes);
    assert_eq!(state["totals"]["cpus"], 8);
    assert_eq!(state["nodes"][0]["usable_memory_mb"], 900);
}
