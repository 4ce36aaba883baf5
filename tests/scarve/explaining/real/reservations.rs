//! Random `scontrol` lines on busy clusters: the verdict, what is held, and the first fix.

use serde_json::{Map, Value, json};

use super::super::score::Score;
use super::{commands, keep, sites};
use crate::real_slurm::lab::{Lab, field};
use crate::support::{explain_json, items, strings};

const COMMANDS_PER_CLUSTER: usize = 25;

/// Runs shell lines, and returns their outcome in the form of a recorded case.
pub fn outcome(lab: &Lab, lines: &str) -> Value {
    // 22.05 prints `CoreIDs` only after some seconds, and without them the count still has to be
    // right.
    let show = "scontrol -d show reservation probe; scontrol show hostnames \"$(scontrol -o show \
                reservation probe | sed 's/.* Nodes=//; s/ .*//')\" | sed 's/^/host=/'";
    let run = lab.shell(&format!("set -e\n{lines}\n{show}"));
    if run.status != 0 {
        return json!({"command": lines, "accepted": false, "error": run.stderr});
    }
    let each = |key: &str| {
        run.stdout
            .lines()
            .filter_map(|line| field(line, key).map(|value| (line, value.to_owned())))
            .collect::<Vec<_>>()
    };
    let core_ids: Map<_, _> = each("CoreIDs")
        .into_iter()
        .map(|(line, ids)| (field(line, "NodeName").unwrap().to_owned(), json!(ids)))
        .collect();
    let counts = field(&run.stdout, "TRES")
        .unwrap()
        .split(',')
        .filter_map(|entry| entry.strip_prefix("gres/gpu")?.rsplit_once('='));
    let (untyped, typed): (Vec<_>, Vec<_>) = counts.partition(|(kind, _)| kind.is_empty());
    let gpus: u64 = if typed.is_empty() { untyped } else { typed }
        .iter()
        .map(|(_, count)| count.parse::<u64>().unwrap())
        .sum();
    let holds = json!({
        "nodes": each("host").into_iter().map(|(_, name)| name).collect::<Vec<_>>(),
        "cores": field(&run.stdout, "CoreCnt").unwrap().parse::<u64>().unwrap(),
        "gpus": (gpus > 0).then_some(gpus),
        "core_ids": core_ids,
    });
    json!({"command": lines, "accepted": true, "holds": holds})
}

/// Returns the error, if the first fix is not accepted.
fn try_first_fix(lab: &Lab, said: &Value) -> Option<String> {
    let lines = strings(&said["fixes"][0]["commands"]);
    let fixed = outcome(lab, &lines.join("\n"));
    if let Some(update) = lines[0].strip_suffix("State=RESUME") {
        lab.must(&format!("{update} State=DRAIN Reason=test"));
    }
    (fixed["accepted"] == false).then(|| format!("{fixed}"))
}

fn soak(release: &'static str, default_clusters: u64, verdicts: f64, named_holds: f64) {
    let mut created = Score::default();
    let mut updated = Score::default();
    let mut fixes = 0;
    let mut failed_fixes = 0;
    for (seed, mut rng, site) in sites(release, default_clusters) {
        site.make_busy(&mut rng);
        let lab = &site.lab;
        let state = site.snapshot();
        let remove = || {
            lab.shell(
                "scontrol delete ReservationName=probe; scontrol delete PartitionName=scarve-tmp1",
            )
        };
        let mut judge = |score: &mut Score, name: String, state: &str, command: &str| {
            let real = outcome(lab, command);
            let said = explain_json(state, command);
            if let Some(difference) = score.add(&real, &said) {
                println!(
                    "{difference} {}: {real}\n  {} {} {}",
                    keep(&name, state),
                    said["error"],
                    said["holds"],
                    said["causes"]
                );
            }
            if real["accepted"] == false && !items(&said["fixes"]).is_empty() {
                fixes += 1;
                if let Some(error) = try_first_fix(lab, &said) {
                    failed_fixes += 1;
                    println!("fix {}: {command}\n  {error}", keep(&name, state));
                }
            }
            real["accepted"] == true
        };
        for number in 0..COMMANDS_PER_CLUSTER {
            let accepted = judge(
                &mut created,
                format!("explain-{release}-{seed}"),
                &state,
                &commands::create(&mut rng, &site),
            );
            if accepted && number % 3 == 0 {
                judge(
                    &mut updated,
                    format!("explain-{release}-{seed}-{number}"),
                    &site.snapshot(),
                    &commands::update(&mut rng, &site),
                );
            }
            remove();
        }
    }
    println!("Slurm {release}, create: {created}\nSlurm {release}, update: {updated}");
    println!("Slurm {release}: {fixes} first fixes run, {failed_fixes} refused");
    assert!(
        failed_fixes == 0
            && fixes > 0
            && created.meets(verdicts, named_holds)
            && updated.meets(verdicts, 0.0)
    );
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn reservations_on_26_05() {
    soak("26.05", 4, 99.0, 95.0);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn reservations_on_24_11() {
    soak("24.11", 2, 97.0, 80.0);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn reservations_on_22_05() {
    soak("22.05", 2, 97.0, 90.0);
}
