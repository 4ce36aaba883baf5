//! Random batches on busy clusters: every script must be accepted and read back as planned.

mod tight;

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::Value;

use super::lab::{Lab, newest_release, releases};
use super::random::Site;
use super::verify::holds_as_planned;
use crate::support::{items, plan, plan_json, setting, strings};

const BATCHES_PER_CLUSTER: u64 = 10;

/// Runs the script for these requests, checks the result, and plans again.
pub fn apply(lab: &Lab, state: &str, requests: &str, arguments: &[&str]) -> Result<Value, String> {
    let with = |format: &str| plan(state, requests, &[arguments, &["--format", format]].concat());
    let planned = with("json").json();
    let applied = lab.shell(&with("script").stdout);
    if applied.status != 0 {
        return Err(format!("the script failed: {}", applied.stderr));
    }
    holds_as_planned(lab, &planned)?;
    let again = plan(
        &lab.snapshot_with_gres_conf(state.contains("$ cat ")),
        requests,
        &["--format", "json"],
    );
    let replanned = again.status == 0 && items(&again.json()["commands"]).is_empty();
    if replanned { Ok(planned) } else { Err(format!("planning it again gave {again:?}")) }
}

/// Applies one of the repairs, chosen by `number`.
fn repair(
    lab: &Lab,
    state: &str,
    requests: &str,
    result: &Value,
    number: usize,
) -> Result<(), String> {
    let repairs = items(&result["repairs"]);
    let repair = &repairs[number % repairs.len()];
    let commands = strings(&repair["commands"]);
    let outcome = match (
        repair["requests_yaml"].as_str(),
        commands.first().and_then(|first| first.strip_suffix("State=RESUME")),
    ) {
        (Some(edited), _) => apply(lab, state, edited, &[]).map(drop),
        (None, None) => apply(lab, state, requests, &["--pull-forward"]).map(drop),
        (None, Some(update)) => {
            let run = lab.shell(&format!("set -e\n{}", commands.join("\n")));
            lab.must(&format!("{update} State=DRAIN Reason=test"));
            if run.status == 0 { Ok(()) } else { Err(run.stderr) }
        }
    };
    outcome.map_err(|fault| format!("the repair {}: {fault}", repair["summary"]))
}

fn soak(release: &'static str, default_batches: u64) {
    let first = setting("SCARVE_SEED", 0);
    let batches = setting("SCARVE_BATCHES", default_batches);
    let mut tally = BTreeMap::<String, u32>::new();
    let mut faults = 0;
    let kept = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    for seed in first..first + batches.div_ceil(BATCHES_PER_CLUSTER) {
        let mut rng = Rng::with_seed(seed * 100 + release[..2].parse::<u64>().unwrap());
        let site = Site::boot(&mut rng, release);
        site.stack(&mut rng);
        let lab = &site.lab;
        let mut before = site.lab.reservation_names();
        for number in 0..BATCHES_PER_CLUSTER {
            let state = site.snapshot();
            let requests = site.batch(&mut rng, &format!("b{number}r"));
            let result = plan_json(&state, &requests);
            let status = result["status"].as_str().unwrap();
            let has_repairs = status != "placed" && !items(&result["repairs"]).is_empty();
            let outcome = match status {
                "placed" => apply(lab, &state, &requests, &[]).map(drop),
                _ if has_repairs => repair(lab, &state, &requests, &result, number as usize),
                _ => Ok(()),
            };
            let labels = [
                Some(status),
                has_repairs.then_some("repairs applied"),
                (result["optimal"] == true).then_some("proved optimal"),
                (result["always_refused"] == true).then_some("unknown and always refused"),
            ];
            for label in labels.into_iter().flatten() {
                *tally.entry(label.into()).or_default() += 1;
            }
            if outcome.is_err() || (status == "unknown" && result["always_refused"] == false) {
                let case = kept.join(format!("{release}-{seed}-{number}"));
                std::fs::write(format!("{}.txt", case.display()), &state).unwrap();
                std::fs::write(format!("{}.yaml", case.display()), &requests).unwrap();
                println!(
                    "{}: {}",
                    case.display(),
                    outcome.as_ref().err().unwrap_or(&result["causes"][0].to_string())
                );
                faults += usize::from(outcome.is_err());
            }
            // One batch stays, so that the later ones meet reservations and budgets that scarve
            // made.
            if number == BATCHES_PER_CLUSTER / 2 {
                before = lab.reservation_names();
            }
            for name in lab.reservation_names().iter().filter(|name| !before.contains(name)) {
                lab.must(&format!("scontrol delete ReservationName={name}"));
            }
        }
    }
    println!("Slurm {release}: {tally:?}, {faults} not as planned");
    assert_eq!(faults, 0);
    assert!(tally["placed"] > 0);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn random_batches_read_back_as_planned() {
    for release in releases() {
        soak(release, if release == newest_release() { 40 } else { 20 });
    }
}
