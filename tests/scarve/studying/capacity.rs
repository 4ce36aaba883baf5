//! Counts, what binds, and carve-outs, on clusters where they can be worked out by hand.

use itertools::Itertools;
use serde_json::json;

use super::{capacity, counts, each, number, run};
use crate::real_slurm::lab::field;
use crate::support::{epoch, items, strings};
use crate::transcript::{DAY, HOUR, NOW, Transcript, requests};

pub const TWO_TYPES: &str = "slurm: 26.05.5\nnodes:\n  a[1-30]: {sockets: 2, cores_per_socket: \
                             16, memory: 500G, gpus: 'a100:4'}\n  h[1-20]: {sockets: 2, \
                             cores_per_socket: 16, memory: 500G, gpus: 'h200:8'}\n";

#[test]
fn each_resource_is_named_when_it_binds() {
    let idle = Transcript::default().text();
    for (keys, expected, binds) in [
        ("gpus: 2, cores: 2", (4, 4), "gpus"),
        ("gpus: 1, cores: 16", (2, 2), "cores"),
        ("gpus: 1, cores: 1, memory: 200G", (2, 2), "memory"),
        ("gpus: 1, cores: 10, affinity: local", (2, 2), "socket-cores"),
        // The cores are there for a third, but the controller takes none from another socket.
        ("gpus: 1, cores: 10, affinity: any", (2, 3), "socket-cores"),
        ("whole_node: true", (1, 1), "nodes"),
        ("gpus: 9, cores: 9", (0, 0), "gpus"),
        ("gpus: 1, cores: 1, node_count: 2", (0, 0), "nodes"),
    ] {
        let shape = &capacity(&idle, &requests(&[("r", keys)]))["shapes"][0];
        assert_eq!(
            (counts(shape), each(&shape["binds"], "kind")),
            (expected, vec![binds]),
            "{keys}"
        );
    }
}

#[test]
fn a_request_on_several_nodes_and_a_mix_are_told_what_binds() {
    let batch = requests(&[
        ("wide", "gpus: 4, cores: 2, node_count: 2"),
        ("fat", "cores: 1, memory: 400G"),
    ]);
    let result = capacity(&Transcript::with_nodes(4).text(), &batch);
    assert_eq!(
        (counts(&result["shapes"][0]), each(&result["shapes"][0]["binds"], "kind")),
        ((4, 4), vec!["gpus"])
    );
    let result = capacity(&Transcript::with_nodes(4).text(), &batch.replace("gpus: 4", "gpus: 1"));
    let mix = &result["mix"];
    assert_eq!(
        (counts(mix), each(&mix["binds"], "kind"), strings(&mix["tightest"])),
        ((4, 4), vec!["memory"], vec!["fat"])
    );
}

#[test]
fn a_release_without_gpu_reservations_is_named() {
    let run = run(
        "capacity",
        &Transcript::of_release("22.05.8").text(),
        &requests(&[("r", "gpus: 1, cores: 1")]),
        &[],
    );
    assert_eq!(run.status, 1);
    assert!(run.prose().contains("this Slurm cannot reserve GPUs"), "{run:?}");
}

#[test]
fn the_controllers_pick_is_named_when_only_it_binds() {
    let one_line_a_socket = "Name=gpu Type=h200 File=/dev/nvidia[0-3] Cores=0-15\nName=gpu \
                             Type=h200 File=/dev/nvidia[4-7] Cores=16-31";
    let state =
        Transcript::of_release("24.11.5").with(|state| state.gres_conf = Some(one_line_a_socket));
    let shape = &capacity(&state.text(), &requests(&[("r", "gpus: 2, cores: 4")]))["shapes"][0];
    let (copies, upper_bound) = counts(shape);
    assert!(copies < 4, "{shape}");
    assert_eq!(upper_bound, 4, "{shape}");
    assert_eq!(each(&shape["binds"], "kind"), ["controller-pick"]);
}

#[test]
fn what_is_left_is_counted() {
    let result = capacity(
        &Transcript::with_nodes(3).text(),
        &requests(&[("r", "gpus: 1, cores: 16, exclude: n3")]),
    );
    let left =
        ["stranded_gpus", "free_gpus", "whole_nodes"].map(|key| number(&result["shapes"][0][key]));
    assert_eq!(left, [12, 20, 1]);
}

#[test]
fn today_a_date_and_the_empty_cluster_differ() {
    let state = Transcript::with_nodes(2)
        .job("n1", "0-7", "0-3", 1000, HOUR)
        .job("n1", "16-23", "4-5", 1000, 3 * DAY)
        .with(|state| state.drained = vec![2]);
    let result = run(
        "capacity",
        &state.text(),
        &requests(&[("r", "gpus: 2, cores: 4")]),
        &["--by", "now+1day", "--format", "json"],
    );
    let result = result.json();
    assert_eq!(
        [&result, &result["by"], &result["empty"]].map(|view| counts(&view["shapes"][0])),
        [(1, 1), (3, 3), (8, 8)]
    );
    assert_eq!(
        result["shapes"][0]["binds"],
        json!([{"kind": "gpus", "nodes": "n1"}, {"kind": "unavailable-nodes", "nodes": "n2"}])
    );

    let largest = &result["largest"][0];
    let steps = items(&largest["growth"])
        .iter()
        .map(|step| (epoch(&step["from"]) - NOW, number(&step["gpus"]), number(&step["cores"])));
    assert_eq!(steps.collect_vec(), [(0, 2, 4), (HOUR + 1, 6, 12), (3 * DAY + 1, 8, 16)]);
    assert_eq!((&largest["now"]["gpus"], &largest["by"]["gpus"]), (&json!(2), &json!(6)));
}

#[test]
fn the_largest_carve_out_of_cores_or_nodes_is_exact() {
    let state = Transcript::with_nodes(2).job("n1", "0-10", "", 1000, HOUR).text();
    let result = capacity(
        &state,
        &requests(&[("some", "cores: 1, nodes: n1"), ("all", "whole_node: true")]),
    );
    let sizes = |request: usize, key: &str| {
        items(&result["largest"][request]["growth"])
            .iter()
            .map(|step| number(&step[key]))
            .collect_vec()
    };
    assert_eq!((sizes(0, "cores"), sizes(1, "node_count")), (vec![21, 32], vec![1, 2]));
}

#[test]
fn a_large_mix_has_one_reservation_for_each_copy() {
    let mix =
        requests(&[("one", "gpus: 1, cores: 4"), ("wide", "gpus: 2, cores: 4, node_count: 3")]);
    let mix = &capacity(&Transcript::with_nodes(40).text(), &mix)["mix"];
    assert_eq!((counts(mix), each(&mix["binds"], "kind")), ((45, 45), vec!["gpus"]));
    let names = strings(&mix["commands"])
        .into_iter()
        .filter(|line| line.contains("create") && line.contains("Users=u"));
    assert_eq!(names.map(|line| line.split(' ').nth(3)).unique().count(), 90);
}

#[test]
fn copies_of_any_one_type_use_every_type() {
    let result = capacity(
        TWO_TYPES,
        &requests(&[("one", "gpus: 4, cores: 8"), ("pair", "gpus: 4, cores: 8, node_count: 2")]),
    );
    assert_eq!(counts(&result["shapes"][0]), (70, 70));
    let pairs = counts(&result["shapes"][1]);
    let mixes = counts(&result["mix"]);
    assert_eq!((pairs, mixes), ((35, 35), (23, 23)));
}

#[test]
fn a_mix_of_named_and_any_types_keeps_each_copy_to_its_own() {
    let batch = requests(&[
        ("named", "gpus: 'a100:4', cores: 8"),
        ("any", "gpus: 2, cores: 4, node_count: 3"),
    ]);
    let mix = &capacity(TWO_TYPES, &batch)["mix"];
    assert_eq!(counts(mix).1, 28);
    assert!((27..=28).contains(&counts(mix).0), "{mix}");
    for line in strings(&mix["commands"]).into_iter().filter(|line| line.contains("Users=u")) {
        let nodes = field(line, "Nodes").unwrap();
        assert_eq!(
            (nodes.contains('a'), nodes.contains('h')),
            (line.contains("a100"), line.contains("h200")),
            "{line}"
        );
        assert!(line.contains("=any-") || line.contains("a100"), "{line}");
    }
}

#[test]
fn copies_avoid_the_names_and_the_room_of_what_exists() {
    let state = Transcript::default().reservation("r-1", "n1", "0-15", 4, (0, 400 * DAY), "");
    let shape = &capacity(&state.text(), &requests(&[("r", "gpus: 2, cores: 8")]))["shapes"][0];
    assert_eq!(counts(shape), (2, 2));
    assert!(strings(&shape["commands"]).iter().all(|line| !line.contains("=r-1 ")), "{shape}");
}

#[test]
fn a_time_limit_gives_unknown_and_a_bound_that_holds() {
    let batch = requests(&[("a", "gpus: 2, cores: 2"), ("b", "gpus: 2, cores: 2")]);
    let run = run(
        "capacity",
        &Transcript::default().text(),
        &batch,
        &["--time-limit", "0", "--format", "json"],
    );
    assert_eq!(
        (run.status, counts(&run.json()["shapes"][0]), counts(&run.json()["mix"])),
        (3, (0, 4), (0, 2))
    );
}
