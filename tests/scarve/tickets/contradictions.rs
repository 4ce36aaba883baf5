//! Keys that cannot stand together get an error that names both.

use super::*;
use crate::support::plan;

#[test]
fn both_keys_are_named() {
    let cases = [
        ("total_gpus: 4, cores_per_gpu: 1, gpus: 2", ["total_gpus", "`gpus`"]),
        ("total_gpus: 4, cores_per_gpu: 1, node_count: 2", ["total_gpus", "node_count"]),
        ("total_gpus: 4, cores: 8", ["total_gpus", "`cores`"]),
        ("gpus: 4, cores_per_gpu: 2", ["cores_per_gpu", "`gpus`"]),
        ("everyone: true, cores: 1", ["everyone", "users"]),
        ("gpus: 1, shards: 2, cores: 1", ["shards", "`gpus`"]),
        ("gpus: 1, cores: 1, gpu_types: h200, gpu_memory: 40G", ["gpu_types", "gpu_memory"]),
        ("gpus: 'h200:1', cores: 1, gpu_types: h200", ["gpu_types", "gpus"]),
        ("cores: 1, until: 2027-02-01", ["until", "days"]),
        ("cores: 1, duration: 1h, days: tue, recur: daily", ["days", "recur"]),
        ("cores: 1, duration: 1h, days: tue, start: earliest", ["days", "start"]),
        ("cores: 1, duration: 1h, days: tue, skip: 2027-01-06", ["skip", "days"]),
        (
            "cores: 1, start: 2027-02-01, duration: 1h, days: tue, until: 2027-01-20",
            ["until", "start"],
        ),
        (
            "cores: 1, duration: 3d, not_before: 2027-01-11, end_by: 2027-01-12",
            ["not_before", "end_by"],
        ),
        ("cores: 1, start: 2027-01-05, not_before: 2027-01-11", ["not_before", "start"]),
        ("cores: 1, start: 2027-01-12, recur: weekly, end: 2027-04-30", ["recur", "until"]),
        ("cores: 1, start: 2027-01-12, days: [tue, wed], duration: 25h", ["days", "duration"]),
        ("cores: 1, flags: replace", ["replace", "whole_node"]),
        ("whole_node: true, flags: [replace, static_alloc]", ["replace", "static_alloc"]),
        ("whole_node: true, flags: time_float", ["time_float", "start"]),
    ];
    let state = Transcript::with_nodes(2).text();
    for (keys, named) in cases {
        let run = plan(&state, &requests(&[("r", keys)]), &[]);
        let message = run.stderr.lines().find(|line| line.contains("error")).unwrap_or_default();
        assert!(
            run.status == 2 && named.iter().all(|key| message.contains(key)),
            "{keys}: {run:?}"
        );
    }
}

#[test]
fn a_series_beyond_the_limit_is_refused() {
    let file = requests(&[("r", "cores: 1, duration: 1h, recur: daily, until: 2040-01-01")]);
    let run = plan(&Transcript::default().text(), &file, &[]);
    assert!(run.status == 2 && run.stderr.contains("the limit is 400"), "{run:?}");
}
