//! `gpu_types`, `gpu_memory`, `linked_gpus` and `licenses`.

use super::*;
use crate::support::{numbers, on_state, plan};
use crate::transcript::{DAY, HOUR};

const MIXED: &str = "slurm: 26.05.5
nodes:
  v1: {sockets: 2, cores_per_socket: 8, memory: 256G, gpus: 'v100:4'}
  a1: {sockets: 2, cores_per_socket: 8, memory: 256G, gpus: 'a100:4'}
  h1: {sockets: 2, cores_per_socket: 8, memory: 256G, gpus: 'h200:4'}
  m1: {sockets: 2, cores_per_socket: 8, memory: 256G, gpus: '1g.10gb:14'}
";

fn nodes_of(file: &str) -> Vec<String> {
    let plan = plan_json(MIXED, file);
    items(&plan["placements"])
        .iter()
        .map(|made| made["node"].as_str().unwrap().to_owned())
        .sorted()
        .collect()
}

#[test]
fn gpu_types_takes_any_one_of_them() {
    let keys = "gpus: 4, cores: 4, gpu_types: [a100, h200]";
    assert_eq!(nodes_of(&requests(&[("a", keys), ("b", keys)])), ["a1", "h1"]);
    assert_eq!(
        plan_json(MIXED, &requests(&[("a", keys), ("b", keys), ("c", keys)]))["status"],
        "infeasible"
    );
}

#[test]
fn a_name_of_two_sizes_counts_as_the_smaller_unless_the_site_says() {
    let keys = "gpus: 4, cores: 4, gpu_memory: 80G";
    let file = requests(&[("a", keys), ("b", keys)]);
    let plan = plan_json(MIXED, &file);
    assert_eq!(plan["status"], "infeasible");
    assert!(warning(&plan, "gpu-memory").contains("counts as the smaller"));
    assert_eq!(nodes_of(&format!("gpu_memory: {{a100: 80G}}\n{file}")), ["a1", "h1"]);
}

#[test]
fn a_mig_profile_has_the_memory_in_its_name() {
    assert_eq!(nodes_of(&requests(&[("a", "total_gpus: '1g.10gb:9', cores_per_gpu: 1")])), ["m1"]);
    let file =
        |size| requests(&[("a", &format!("gpus: 2, cores: 2, nodes: m1, gpu_memory: {size}"))]);
    assert_eq!(
        [plan(MIXED, &file("10G"), &[]).status, plan(MIXED, &file("11G"), &[]).status],
        [0, 1]
    );
}

/// GPUs 0 and 1 are linked, and so are 2 and 3. Two lie on each socket.
const PAIRS: &str = "Name=gpu Type=h200 File=/dev/nvidia0 Cores=0-15 Links=-1,4,0,0
Name=gpu Type=h200 File=/dev/nvidia1 Cores=0-15 Links=4,-1,0,0
Name=gpu Type=h200 File=/dev/nvidia2 Cores=16-31 Links=0,0,-1,4
Name=gpu Type=h200 File=/dev/nvidia3 Cores=16-31 Links=0,0,4,-1";

fn paired() -> Transcript {
    Transcript::default().with(|state| (state.gpus_per_socket, state.gres_conf) = (2, Some(PAIRS)))
}

#[test]
fn linked_gpus_are_a_pair_with_a_link() {
    let state = paired().job("n1", "0", "0", 0, DAY);
    let plan = placed(&state, &[("a", "gpus: 2, cores: 4, linked_gpus: true")]);
    assert_eq!(numbers(&plan["placements"][0]["gpu_ids"]), [2, 3]);
}

#[test]
fn two_free_gpus_without_a_link_are_a_conflict() {
    let state = paired().job("n1", "0,16", "0,2", 0, DAY);
    let plan = answer(&state, &[("a", "gpus: 2, cores: 4, linked_gpus: true")]);
    assert!(
        items(&plan["core"]["constraints"]).iter().any(|one| one["kind"] == "linked-gpus"),
        "{plan:#}"
    );
    assert!(summaries(&plan)[0].contains("drop linked_gpus"), "{plan:#}");
    assert_repairs_plan(&state.text(), &plan);
}

fn licensed() -> Transcript {
    Transcript::default().with(|state| state.config = "Licenses = matlab:10\n")
}

#[test]
fn licences_alone_need_no_node() {
    let plan = placed(&licensed(), &[("a", "licenses: {matlab: 6}")]);
    assert!(
        commands(&plan).contains("Licenses=matlab:6 Flags=ANY_NODES")
            && !commands(&plan).contains("Nodes=")
    );
    assert_eq!(plan["licenses"][0]["licenses"]["matlab"], 6);
}

#[test]
fn licences_add_up_over_requests_at_one_time() {
    let state = licensed();
    let first = ("a", "licenses: {matlab: 6}, duration: 2h");
    let file = requests(&[first, ("b", "cores: 2, licenses: {matlab: 6}, duration: 1h")]);
    let run = plan(&state.text(), &file, &[]);
    assert!(run.prose().contains("The cluster has 10 matlab licences"), "{run:?}");
    let refused = plan_json(&state.text(), &file);
    assert!(summaries(&refused).contains(&"b: matlab licences 6 -> 4"), "{refused:#}");
    assert_repairs_plan(&state.text(), &refused);
    let later = placed(
        &state,
        &[first, ("b", "cores: 2, licenses: {matlab: 6}, duration: 1h, start: earliest")],
    );
    assert_eq!(start(placements(&later, "b")[0]), 2 * HOUR);
}

#[test]
fn licences_that_a_running_job_has_are_warned_of() {
    let state = licensed().job("n1", "0", "", 0, DAY).job_with("Licenses=matlab:7");
    let plan = placed(&state, &[("a", "licenses: {matlab: 4}")]);
    assert!(warning(&plan, "licenses").contains("7 are in job 101"));
    assert_eq!(
        placed(&state, &[("a", "licenses: {matlab: 3}")])["warnings"],
        serde_json::json!([])
    );
}

#[test]
fn capacity_counts_licences() {
    let file =
        requests(&[("a", "cores: 1, licenses: {matlab: 3}"), ("b", "licenses: {matlab: 2}")]);
    let result =
        on_state(&licensed().text(), &["capacity", "--format", "json"], Some(&file)).json();
    let copies = [&result["shapes"][0], &result["shapes"][1], &result["mix"]]
        .map(|count| count["copies"].clone());
    assert_eq!(copies, [3, 5, 2], "{result:#}");
}
