//! The keys and flags that loosen a reservation, each with what it gives up.

use serde_json::json;

use super::*;
use crate::support::{on_state, plan};
use crate::transcript::{DAY, HOUR};

#[test]
fn each_loosening_is_spelled_for_slurm_and_says_what_it_gives_up() {
    let cases = [
        ("everyone: true, cores: 2", "Users=-root", "reservation-access", "anyone can fill it"),
        ("users: [-bob], cores: 2", "Users=-bob", "reservation-access", "anyone but bob"),
        ("qos: debug, cores: 2", "QOS=debug", "reservation-access", "whose QOS it admits"),
        (
            "allowed_partitions: gpu, cores: 2",
            "AllowedPartitions=gpu",
            "reservation-access",
            "partition",
        ),
        ("users: u, cores: 2, flags: flex", "FLEX", "flex", "on other nodes"),
        (
            "users: u, whole_node: true, node_count: 2, flags: replace",
            "NodeCnt=2",
            "replaced-nodes",
            "far more",
        ),
        (
            "users: u, whole_node: true, flags: replace_down",
            "REPLACE_DOWN",
            "replaced-nodes",
            "can change",
        ),
        (
            "users: u, whole_node: true, nodes: ALL, start: now+2hours, duration: 1h, flags: \
             time_float",
            "StartTime=now+7200",
            "time-float",
            "never starts",
        ),
    ];
    for (keys, spelled, rule, said) in cases {
        let plan = plan_json(
            &Transcript::with_nodes(3).text(),
            &format!("reservations:\n  r: {{{keys}}}\n"),
        );
        assert!(
            commands(&plan).contains(spelled) && warning(&plan, rule).contains(said),
            "{keys}: {plan:#}"
        );
    }
}

#[test]
fn lists_that_the_release_lacks_are_refused() {
    let run = plan(
        &Transcript::of_release("24.11.5").text(),
        &requests(&[("r", "cores: 2, qos: debug")]),
        &[],
    );
    assert!(run.status == 2 && run.stderr.contains("25.11"), "{run:?}");
}

#[test]
fn may_overlap_takes_from_those_it_names_and_from_no_other() {
    let state = Transcript::with_nodes(2)
        .reservation("theirs", "n1", "", 0, (-DAY, 9 * DAY), "")
        .reservation("named", "n2", "", 0, (-DAY, 9 * DAY), "");
    let plan = placed(&state, &[("r", "whole_node: true, duration: 1h, may_overlap: named")]);
    assert_eq!(shares(&plan, "r"), [("n2", 8)]);
    assert!(
        commands(&plan).contains("OVERLAP")
            && warning(&plan, "overlap-and-maint").contains("the jobs of named")
    );
    let both = answer(
        &state,
        &[("r", "whole_node: true, node_count: 2, duration: 1h, may_overlap: named")],
    );
    assert_eq!(both["status"], "infeasible");
}

#[test]
fn a_later_start_can_go_over_a_job_that_outlasts_it() {
    let state = Transcript::default().job("n1", "0", "0", 0, 2 * DAY);
    let keys = "whole_node: true, start: now+1hour, duration: 4h";
    let refused = answer(&state, &[("r", keys)]);
    assert!(
        summaries(&refused).iter().any(|summary| summary.contains("ignore_jobs")),
        "{refused:#}"
    );
    let plan = placed(&state, &[("r", &format!("{keys}, flags: ignore_jobs"))]);
    assert_eq!(
        (start(&plan["placements"][0]), &plan["placements"][0]["usable"]),
        (HOUR, &json!("unknown"))
    );
    assert!(
        commands(&plan).contains("IGNORE_JOBS")
            && warning(&plan, "pull-forward").contains("job 101")
    );
}

#[test]
fn export_describes_loosened_reservations() {
    for flags in ["FLEX", "OVERLAP", "REPLACE", "TIME_FLOAT"] {
        let state = Transcript::default().reservation("r", "n1", "", 0, (HOUR, DAY), flags).text();
        let exported = on_state(&state, &["export"], None);
        assert!(exported.stdout.contains("\n  r:"), "{flags}: {exported:?}");
        assert_eq!(plan_json(&state, &exported.stdout)["commands"], json!([]), "{flags}");
    }
}
