//! `total_gpus`, and `together`.

use super::*;
use crate::support::{on_state, plan, read};
use crate::transcript::DAY;

/// 3, 8, 5 and 1 GPUs are free.
fn uneven() -> Transcript {
    Transcript::with_nodes(4)
        .job("n1", "0-1,16", "0-4", 0, DAY)
        .job("n3", "0-1", "0-2", 0, DAY)
        .job("n4", "0-1,16", "0-6", 0, DAY)
}

#[test]
fn a_total_takes_unequal_shares_with_cores_and_memory_for_each_gpu() {
    let plan = placed(&uneven(), &[("t", "total_gpus: 16, cores_per_gpu: 2, memory_per_gpu: 10G")]);
    assert_eq!(shares(&plan, "t"), [("n1", 3), ("n2", 8), ("n3", 5)]);
    for made in placements(&plan, "t") {
        let gpus = items(&made["gpu_ids"]).len();
        assert_eq!(
            (items(&made["core_ids"]).len(), &made["memory_mb"]),
            (2 * gpus, &(gpus * 10_240).into())
        );
    }
}

#[test]
fn equal_shares_are_one_reservation() {
    let plan = placed(&Transcript::with_nodes(3), &[("t", "total_gpus: 16, cores_per_gpu: 2")]);
    assert_eq!((reservations(&plan, "t"), items(&plan["commands"]).len()), (vec!["t"], 1));
}

#[test]
fn several_reservations_come_with_the_list_to_type() {
    let plan = placed(&uneven(), &[("t", "total_gpus: 17, cores_per_gpu: 1, affinity: local")]);
    let names = reservations(&plan, "t");
    let list = format!("--reservation={}", names.join(","));
    assert!(plan["owner_jobs"][0]["command"].as_str().unwrap().contains(&list), "{plan:#}");
    let says_so = items(&plan["warnings"]).iter().any(|one| one["rule"] == "several-reservations");
    assert_eq!(says_so, names.len() > 1);
}

#[test]
fn one_job_gets_one_reservation() {
    let plan = placed(&uneven(), &[("t", "total_gpus: 9, cores_per_gpu: 2, one_job: true")]);
    assert_eq!(reservations(&plan, "t"), ["t"]);
}

#[test]
fn placeholders_around_unequal_shares_make_them_one_reservation() {
    let plan = plan_json(&read("examples/campus.txt"), &read("examples/tickets/total.yaml"));
    assert_eq!(shares(&plan, "deadline"), [("g1", 1), ("g2", 5), ("g4", 8)]);
    assert_eq!(reservations(&plan, "deadline"), ["deadline"]);
}

#[test]
fn a_request_that_no_node_holds_is_first_offered_as_a_total() {
    let state = Transcript::with_nodes(2);
    let plan = answer(&state, &[("t", "gpus: 'h200:12', cores: 48")]);
    assert_eq!(
        summaries(&plan)[0],
        "t: take them over any nodes (total_gpus: h200:12, cores_per_gpu: 4)"
    );
    assert_repairs_plan(&state.text(), &plan);
}

#[test]
fn max_nodes_is_named_in_its_conflict_and_raised_by_the_least() {
    let state = uneven();
    let plan = answer(&state, &[("t", "total_gpus: 14, cores_per_gpu: 1, max_nodes: 2")]);
    assert!(
        items(&plan["core"]["constraints"]).iter().any(|one| one["kind"] == "max-nodes"),
        "{plan:#}"
    );
    assert!(summaries(&plan).contains(&"t: max_nodes 2 -> 3"), "{plan:#}");
    assert!(summaries(&plan).contains(&"t: total_gpus 14 -> 13"), "{plan:#}");
    assert_repairs_plan(&state.text(), &plan);
}

#[test]
fn too_large_a_total_is_told_against_what_is_free() {
    let run = plan(&uneven().text(), &requests(&[("t", "total_gpus: 20, cores_per_gpu: 1")]), &[]);
    assert!(run.prose().contains("It needs 20 GPUs over any nodes"), "{run:?}");
    assert!(run.prose().contains("have 17 GPUs free"), "{run:?}");
}

#[test]
fn a_total_far_beyond_the_cluster_is_cut_to_about_what_is_free() {
    let plan = answer(&uneven(), &[("t", "total_gpus: 100000, cores_per_gpu: 1")]);
    let most: usize = summaries(&plan)[0].rsplit(' ').next().unwrap().parse().unwrap();
    assert!((16..=17).contains(&most), "{plan:#}");
}

fn switched() -> Transcript {
    Transcript::with_nodes(4).with(|state| state.topology = TWO_SWITCHES)
}

#[test]
fn nodes_are_under_one_switch_where_that_costs_nothing() {
    for keys in ["gpus: 8, cores: 8, node_count: 2", "total_gpus: 12, cores_per_gpu: 1"] {
        let plan = placed(&switched(), &[("t", keys)]);
        let nodes = shares(&plan, "t").into_iter().map(|(node, _)| node).collect_vec();
        assert!(nodes == ["n1", "n3"] || nodes == ["n2", "n4"], "{keys}: {nodes:?}");
    }
}

#[test]
fn together_refuses_what_only_two_switches_hold() {
    let state = switched().job("n1", "0", "0-7", 0, DAY).job("n2", "0", "0-7", 0, DAY);
    let plan = answer(&state, &[("t", "total_gpus: 12, cores_per_gpu: 1, together: switch")]);
    assert!(summaries(&plan).contains(&"t: together switch -> any"), "{plan:#}");
    assert_repairs_plan(&state.text(), &plan);
}

#[test]
fn together_by_block_stays_in_one() {
    let blocks = "BlockName=a BlockIndex=0 Nodes=n[1-2] BlockSize=2\nBlockName=b BlockIndex=1 Nodes=n[3-4] BlockSize=2";
    let state = Transcript::with_nodes(4)
        .with(|state| state.topology = blocks)
        .job("n1", "0", "0-7", 0, DAY);
    let plan = placed(&state, &[("t", "total_gpus: 16, cores_per_gpu: 1, together: block")]);
    assert_eq!(shares(&plan, "t"), [("n3", 8), ("n4", 8)]);
}

#[test]
fn capacity_counts_totals_over_nodes_and_within_switches() {
    for (keys, copies) in [
        ("total_gpus: 5", 6),
        ("total_gpus: 10, together: switch", 2),
        ("total_gpus: 5, max_nodes: 1", 4),
    ] {
        let file = requests(&[("t", &format!("{keys}, cores_per_gpu: 1"))]);
        let result =
            on_state(&switched().text(), &["capacity", "--format", "json"], Some(&file)).json();
        let count = &result["shapes"][0];
        assert_eq!(
            (&count["copies"], &count["upper_bound"]),
            (&copies.into(), &copies.into()),
            "{keys}: {result:#}"
        );
    }
}
