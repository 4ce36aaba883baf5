//! Mistakes in a study name the file, the line and the cause.

use super::run;
use crate::transcript::{DAY, Transcript};

const REQUESTS: &str = "reservations:\n  r: {users: u, cores: 4}\n";

fn refused(study: &str, expected: &str) {
    let run = run("whatif", &Transcript::default().job("n1", "0", "", 1, DAY).text(), study, &[]);
    assert_eq!(run.status, 2, "{study}\n{run:?}");
    assert!(run.stdout.is_empty(), "{study}\n{run:?}");
    assert!(run.stderr.contains(expected), "{study}\n{run:?}");
}

#[test]
fn in_a_scenario() {
    for (keys, expected) in [
        ("drain_node: n1", "drain_node: unknown key; did you mean `drain_nodes`?"),
        ("remove_nodes: n9", "remove_nodes: there is no node `n9`"),
        ("end_jobs: 7", "end_jobs: no running job has the id `7`"),
        ("extend_jobs: {jobs: 101}", "extend_jobs: `by` is required"),
        ("drop_reservations: x", "drop_reservations: there is no reservation `x`"),
        ("date: 2020-01-01", "date: 2020-01-01 has passed"),
        (
            "add_nodes: {new: {model: nvidia-h20}}",
            "new: model: there is no model `nvidia-h20`; did you mean `nvidia-h200`?",
        ),
        (
            "add_nodes: {new: {count: 2}}",
            "new: give either a `model`, or a node that they are `like`",
        ),
        ("add_nodes: {new: {like: n1, count: 99999}}", "new: count: the limit is 10000"),
        ("add_nodes: {'a;b': {like: n1}}", "a;b: \"a;b\" is not a usable name"),
        (
            "add_reservations: {r: {users: u, cores: 1}}",
            "r: a reservation or a request has this name already",
        ),
        ("settings: {CoreSpecCount: 32}", "settings: CoreSpecCount: n1 has only 32 cores"),
        (
            "settings: {DefMemPerCpu: 1}",
            "settings: DefMemPerCpu: unknown key; did you mean `DefMemPerCPU`?",
        ),
        ("settings: {release: 26.05, nodes: n1}", "settings: nodes: applies only to"),
        (
            "requests: {rr: {cores: 1}}",
            "rr: a new request needs `users`, and there is no request `rr`; did you mean `r`?",
        ),
        ("requests: {r: {cores: many}}", "r: cores: `many` is not a whole number"),
        ("sweep: {date: [], end_jobs: all}", "sweep: date: expected values"),
        ("sweep: {a: 1, b: 1, c: 1}", "sweep: expected one or two keys"),
        ("sweep: {requests.r.cores: 9..1}", "sweep: requests.r.cores: a range goes upwards"),
        (
            "sweep: {requests.r.cores: 1..99999999}",
            "sweep: requests.r.cores: the range has more than the limit",
        ),
        (
            "sweep: {requests.r.cores: 1..99, requests.r.gpus: 1..99}",
            "sweep: 9801 points are more than the limit",
        ),
    ] {
        refused(
            &format!("{REQUESTS}scenarios:\n  s:\n    {keys}\n"),
            &format!("study.yaml:5: s: {expected}"),
        );
    }
}

#[test]
fn at_a_point_of_a_sweep() {
    let sweep = |keys: &str| format!("{REQUESTS}scenarios:\n  s:\n    sweep: {{{keys}}}\n");
    refused(
        &sweep("requests.r.cores: [1, 0]"),
        "s with requests.r.cores 0: r: cores: must be at least 1",
    );
    refused(&sweep("request.r.cores: 1"), "request: unknown key; did you mean `requests`?");
    refused(
        &sweep("add_nodes.x.count: 9000..9999, add_nodes.x.like: n1"),
        "nodes in all, and the limit is",
    );
}

#[test]
fn in_the_rest() {
    for (keys, expected) in [
        (
            "scenarios: {baseline: {end_jobs: all}}",
            "baseline: this is the name of the cluster as it is",
        ),
        ("requests: other.yaml", "give either the path of a request file"),
        ("model_files: absent.yaml", "absent.yaml: cannot be read"),
        (
            "models: {m: {sockets: 2, cores_per_socket: 4, memory: 1G, gpus: 3}}",
            "m: gpus: they cannot be spread evenly",
        ),
        ("buy: {offers: {a: {like: n1, price: '1,500'}}}", "buy: a: price: `1,500` is not a price"),
        ("buy: {offers: {a: {like: n1, price: -1}}}", "`-1` is not a price"),
        ("buy: {offers: {a: {like: n1, price: 1}, b: {like: n1}}}", "buy: b: `price` is required"),
        ("buy: {offers: {a: {like: n1}}, scenario: x}", "there is no scenario `x`"),
        ("resilience: {groups: {rack: n7}}", "resilience: groups: rack: there is no node `n7`"),
        ("resilience: {nodes: none}", "there is no node and no group to lose"),
    ] {
        refused(&format!("{REQUESTS}{keys}\n"), expected);
    }
    refused("scenarios: {s: {end_jobs: all}}\n", "give either the path of a request file");
    let run = run("capacity", &Transcript::default().text(), REQUESTS, &["--by", "2001-01-01"]);
    assert_eq!(run.status, 2, "{run:?}");
    assert!(run.stderr.contains("--by: 2001-01-01 has passed"), "{run:?}");
}
