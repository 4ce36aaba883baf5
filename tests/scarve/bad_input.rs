//! Bad input gets exit 2 and a message with the file, the place and the cause.

mod states;

use crate::support::{Run, plan, read, scarve};
use crate::transcript::{DAY, Transcript, requests};

fn is_refused(run: &Run, expected: &str) {
    assert_eq!(run.status, 2, "expected `{expected}` in {run:?}");
    assert_eq!(run.stdout, "");
    assert!(run.stderr.contains(expected), "expected `{expected}` in {run:?}");
}

#[test]
fn each_bad_value_is_named_with_its_line() {
    let state = Transcript::with_nodes(2).text();
    for (line, expected) in [
        ("memroy: 1G", "a: memroy: unknown key; did you mean `memory`?"),
        ("gpus: h20:4", "a: gpus: no node has GPUs of type `h20`; did you mean `h200`?"),
        ("gpus: h200", "a: gpus: `h200` is not a whole number"),
        ("gpus: -1", "a: gpus: `-1` is not a whole number"),
        ("memory: lots", "a: memory: `lots` is not a size"),
        ("memory:", "a: memory: a value is missing"),
        ("nodes: n3", "a: nodes: there is no node `n3`"),
        ("nodes: n[1-99999999999]", "a: nodes: it names more than"),
        ("nodes: []", "a: nodes: no node is listed"),
        ("node_count: 0", "a: node_count: must be at least 1"),
        ("node_count: 99999999999999999", "a: node_count: 99999999999999999 is too large"),
        ("partition: gpus", "a: partition: there is no partition `gpus`; did you mean `gpu`?"),
        ("affinity: near", "a: affinity: unknown value `near`"),
        ("duration: infinite", "a: duration: Slurm's infinite is 365 days"),
        ("duration: 0", "a: duration: a reservation has to end"),
        ("start: 2020-01-01", "a: start: 2020-01-01 00:00 has passed"),
        ("start: 01/02/2027", "a: start: `01/02/2027` is not a time"),
        ("end: 2200-01-01", "a: end: nothing is planned beyond"),
        ("recur: daily", "a: recur: give the `duration` or `end`"),
        ("flags: [overlap]", "a: flags: overlap would let it take from any reservation"),
        ("flags: MAINT", "a: flags: maint in `flags` needs `whole_node: true`"),
        ("priority: 1", "a: priority: only optional requests have one"),
        ("apart_from: a", "a: apart_from: no other request or reservation is called `a`"),
        ("groups: staff", "a: groups: Slurm takes `users` or `groups`"),
        ("cores: 2", "reservations.a: duplicate entry with key \"cores\""),
    ] {
        let file = format!("reservations:\n  a:\n    users: u\n    cores: 1\n    {line}\n");
        is_refused(&plan(&state, &file, &[]), &format!("requests.yaml:5: {expected}"));
    }
}

#[test]
fn files_that_are_no_requests_are_refused() {
    let state = Transcript::default().text();
    for (file, expected) in [
        ("", "expected a YAML file with a `reservations:` key"),
        ("reservations: {}", "there is nothing to plan"),
        ("reservations: [a]", "expected names"),
        ("reservation: {}", "did you mean `reservations`?"),
        ("reservations:\n  a: {users: u}", "`cores` is required"),
        ("reservations:\n  a: {cores: 1}", "say who may use it"),
        (
            "reservations:\n  a: {users: u, cores: 1}\n  a: {users: u, cores: 2}",
            "requests.yaml:3: reservations: duplicate entry",
        ),
        ("reservations:\n  a:\n    nodes: [n[1-2]]", "in quotes"),
    ] {
        is_refused(&plan(&state, file, &[]), expected);
    }
}

#[test]
fn names_that_a_shell_could_misread_are_refused() {
    let state = Transcript::default().text();
    for name in [
        r#""a'b""#,
        r#""a\"b""#,
        r#""$(touch x)""#,
        r#""`id`""#,
        r#""a\nb""#,
        r#""a b""#,
        r#""a;b""#,
        r#""--a""#,
        r#""""#,
    ] {
        for file in [
            requests(&[(name, "cores: 1")]),
            requests(&[("a", &format!("cores: 1, accounts: [{name}]"))]),
        ] {
            is_refused(&plan(&state, &file, &["--format", "script"]), "is not a usable name");
        }
    }
}

#[test]
fn a_damaged_state_is_refused_with_its_line() {
    let state = Transcript::default()
        .job("n1", "0-3", "0", 1, DAY)
        .reservation("old", "n1", "8-9", 0, (0, DAY), "")
        .text();
    for (right, wrong, expected) in [
        ("Sockets=2", "Sockets=0", "standard input:15: Sockets: 0 is out of range"),
        ("RealMemory=512000", "", "n1 has no RealMemory"),
        ("CPU_IDs=0-3", "CPU_IDs=0-99", "there is no core 99"),
        ("(IDX:0)", "(IDX:9)", "IDX:9 cannot be right"),
        ("Nodes=n1 CPU_IDs", "Nodes=n7 CPU_IDs", "the state lacks the node n7"),
        ("CoreIDs=8-9", "CoreIDs=x", "`x` is not an id"),
        ("EndTime=1799136000 Deadline", "EndTime=Tomorr 08:00 Deadline", "SLURM_TIME_FORMAT"),
        ("SLURM_VERSION = 26.05.5", "", "add the output of `scontrol show config`"),
        ("2027-01-04T08:00:00+00:00", "Mon Jan 4", "expected the output of `date -Iseconds`"),
        ("Cores=0-15", "Cores=zero", "gres.conf: `zero` is not an id"),
    ] {
        is_refused(
            &plan(&state.replace(right, wrong), &requests(&[("a", "cores: 1")]), &[]),
            expected,
        );
    }
}

#[test]
fn a_state_without_its_jobs_or_reservations_is_not_planned_on() {
    for what in ["jobs", "reservations"] {
        let state = Transcript::default().text().replace(&format!("No {what} in the system"), "");
        is_refused(
            &plan(&state, &requests(&[("a", "cores: 1")]), &[]),
            &format!("the state lacks {what}"),
        );
    }
}

#[test]
fn a_state_cut_off_anywhere_never_panics() {
    let state = read("tests/data/states/26.05.txt");
    for cut in (0..state.len()).step_by(23) {
        if let Ok(state) = scarve::State::parse("state", &state[..cut]) {
            assert!(
                state
                    .plan("requests", &requests(&[("a", "cores: 1")]), std::time::Duration::ZERO)
                    .is_ok()
            );
        }
    }
}

#[test]
fn missing_files_and_bad_options_are_usage_errors() {
    is_refused(&Run::of(scarve().args(["plan", "absent.yaml"]), ""), "absent.yaml: cannot be read");
    is_refused(
        &Run::of(scarve().args(["show", "--state", "Cargo.toml"]), ""),
        "Cargo.toml: holds neither",
    );
    is_refused(
        &Run::of(scarve().args(["show", "--time-limit=-1"]), ""),
        "expected a number of seconds",
    );
    is_refused(
        &Run::of(scarve().args(["plan", "-", "--state", "-"]), ""),
        "can supply only one file",
    );
}

#[test]
fn a_study_in_place_of_requests_names_its_command() {
    let run = plan(&Transcript::default().text(), &read("examples/studies/buy.yaml"), &[]);
    is_refused(&run, "has the key `scenarios`, so it is a study; run `scarve whatif`");
}
