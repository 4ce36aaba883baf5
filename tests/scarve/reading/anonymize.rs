//! `scarve snapshot --anonymize`.

use super::{node, run_on, sample, shown};
use crate::support::{Run, plan_json, read};
use crate::transcript::{DAY, Transcript, requests};

fn anonymized(text: &str) -> Run {
    run_on(&[("state", text.as_bytes())], &["snapshot", "--anonymize"])
}

#[test]
fn no_name_is_left_and_the_plan_is_the_same() {
    let file =
        requests(&[("a", "gpus: 1, cores: 2, memory: 10G"), ("b", "cores: 3, start: earliest")]);
    let term = (read("examples/cluster.txt"), read("examples/term.yaml"));
    for (text, file) in [(sample("24.11.txt"), file.clone()), (sample("26.05.txt"), file), term] {
        let hidden = anonymized(
            &text
                .replace("Name=class", "Name=physics_1")
                .replace("/dev/nvidia3 ", "/dev/nvidia3 \\ # ask alice\n"),
        )
        .stdout;
        for name in [
            "alice",
            "bob",
            "carol",
            "llmgw",
            "physics",
            "two words",
            "a=b",
            "/tmp",
            "sleep",
            "1003",
            "127.0.0.1",
        ] {
            assert!(!hidden.contains(name), "{name}");
        }
        for key in ["status", "commands", "placements", "warnings", "assumptions"] {
            assert_eq!(plan_json(&hidden, &file)[key], plan_json(&text, &file)[key], "{key}");
        }
    }
}

#[test]
fn one_name_gets_one_stand_in() {
    let hidden = anonymized(&sample("26.05.txt")).stdout;
    let state = shown(&hidden);
    assert_eq!(
        [&node(&state, "acc01")["jobs"][0]["user"], &node(&state, "acc02")["jobs"][0]["user"]],
        ["user1", "user2"]
    );
    assert_eq!(
        (hidden.matches("Users=user1 ").count(), hidden.matches("JobName=job1").count()),
        (1, 3)
    );
}

#[test]
fn an_applied_request_is_still_met_and_keeps_its_budget() {
    let text = Transcript::default()
        .reservation("gw", "n1", "0-3", 0, (0, DAY), "Comment=for carol scarve:1 mem=1024")
        .text();
    let hidden = anonymized(&text).stdout;
    let plan = plan_json(
        &hidden,
        "reservations: {gw: {users: carol, cores: 4, memory: 1G, duration: 1d}}",
    );
    assert!(plan["placements"][0]["existing"] == true, "{plan}");
    assert!(!hidden.contains("carol"), "{plan}");
}

#[test]
fn a_name_that_has_to_stay_is_pointed_out() {
    let run = anonymized(&sample("26.05.txt").replace("=main", "=physics-gpu"));
    assert!(run.stderr.contains("remain in theirs: physics"), "{run:?}");
}
