//! Reports on a mixed fleet of 1,213 nodes and 4,000 jobs, which `benches/fleet.py` generates.

use std::process::Command;
use std::sync::LazyLock;

use insta::assert_snapshot;

use super::whole;
use crate::support::{Run, on_state, repository};

fn generated(arguments: &[&str]) -> String {
    let mut python = Command::new("python3");
    let run = Run::of(python.arg("-B").arg(repository("benches/fleet.py")).args(arguments), "");
    assert_eq!(run.status, 0, "{}", run.stderr);
    run.stdout
}

static FLEET: LazyLock<String> = LazyLock::new(|| generated(&["cluster"]));

fn report(command: &str, requests: Option<&str>) -> String {
    let run = on_state(&FLEET, &[command, "--time-limit", "600"], requests);
    let is_command =
        |line: &&str| ["scontrol ", "sbatch "].iter().any(|word| line.trim().starts_with(word));
    let too_wide = run.stdout.lines().filter(|line| !is_command(line)).find(|line| line.len() > 80);
    assert_eq!(too_wide, None);
    whole(&run)
}

#[test]
#[ignore = "needs Python: scripts/test-slurm"]
fn four_conflicts_and_a_plan_of_forty_requests() {
    assert_snapshot!("conflicts", report("plan", Some(&generated(&["requests"]))));
    assert_snapshot!("plan", report("plan", Some(&generated(&["requests", "--fitting"]))));
}

#[test]
#[ignore = "needs Python: scripts/test-slurm"]
fn the_nodes_by_kind() {
    assert_snapshot!("show", report("show", None));
}
