//! Whole reports, compared with the copies in `snapshots/`. After a change that is meant,
//! `INSTA_UPDATE=always scripts/test reports::` rewrites those, and `git diff` shows what differs.

mod fleet;
mod folding;

use insta::assert_snapshot;

use crate::support::{Run, on_state, scarve};
use crate::transcript::{DAY, HOUR, NOW, PERMANENT, Transcript};

fn whole(run: &Run) -> String {
    format!("exit status {}\n\n{}", run.status, run.stdout)
}

fn on_the_example(arguments: &str) -> String {
    let arguments = shlex::split(arguments).unwrap();
    whole(&Run::of(scarve().args(arguments).args(["--state", "examples/cluster.txt"]), ""))
}

/// The shell functions before it are the same in every script, and have tests of their own.
fn script_body(report: &str) -> &str {
    &report[report.find("apply() {").unwrap()..]
}

#[test]
fn plans() {
    assert_snapshot!("plan_gateway", on_the_example("plan examples/gateway.yaml"));
    assert_snapshot!("plan_term", on_the_example("plan examples/term.yaml"));
    assert_snapshot!("plan_conflict", on_the_example("plan examples/conflict.yaml"));
}

#[test]
fn plans_as_json() {
    let json = |name| on_the_example(&format!("plan examples/{name}.yaml --format json"));
    assert_snapshot!("plan_gateway_json", json("gateway"));
    assert_snapshot!("plan_conflict_json", json("conflict"));
}

#[test]
fn a_plan_as_a_script() {
    let report = on_the_example("plan examples/term.yaml --format script");
    assert_snapshot!("plan_term_script", script_body(&report));
}

#[test]
fn a_replacement_and_a_deletion() {
    let always = (-2 * HOUR, PERMANENT - NOW);
    let state = Transcript::with_nodes(2)
        .reservation("gw", "n1", "0-7", 2, always, "Comment=scarve:1")
        .reservation("old", "n2", "0-3", 0, always, "Comment=scarve:1")
        .job("n1", "0-3", "0", 1, DAY)
        .job_with("Reservation=gw")
        .text();
    let requests = "reservations: {gw: {users: carol, cores: 12, gpus: 3}}";
    let report = |format| {
        let arguments = ["plan", "--replace", "--prune", "--format", format];
        whole(&on_state(&state, &arguments, Some(requests)))
    };
    assert_snapshot!("replace", report("text"));
    assert_snapshot!("replace_script", script_body(&report("script")));
}

#[test]
fn explanations() {
    let create = "'scontrol create reservation res=gw user=llmgw nodes=gpu51 start=now \
                  duration=infinite trespernode=gres/gpu:h200=4 corecnt=48 partition=gpu'";
    assert_snapshot!("explain_create", on_the_example(&format!("explain {create}")));
    let job = "'sbatch --exclusive --mem-per-cpu=32G --wrap hostname'";
    assert_snapshot!("explain_job", on_the_example(&format!("explain {job}")));
}

#[test]
fn studies() {
    assert_snapshot!("capacity", on_the_example("capacity examples/shapes.yaml"));
    for name in ["scenarios", "buy", "resilience"] {
        let report = on_the_example(&format!("whatif examples/studies/{name}.yaml"));
        assert_snapshot!(format!("whatif_{name}"), report);
    }
}

#[test]
fn an_audit() {
    assert_snapshot!("audit", on_the_example("audit examples/gateway.yaml"));
}

#[test]
fn the_nodes() {
    assert_snapshot!("show", on_the_example("show"));
}
