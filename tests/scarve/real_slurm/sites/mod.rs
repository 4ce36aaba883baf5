//! Plans on random production-like sites. A plan counts only if its owner's job starts in it after
//! outsiders have taken all that they can, and a no only if no plain command does that either.

mod draw;
mod scenarios;
mod trial;

use std::collections::BTreeMap;
use std::process::Command;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::Value;

use super::lab::{Lab, newest_release, releases_with_gpus};
use crate::support::{Run, chance, items, rules, scarve, setting};
use draw::{Ask, Site};
use trial::{Floods, Trial, is_on_planned_ids};

const REQUESTS_PER_SITE: usize = 10;

fn plan_live(lab: &Lab, requests: &str, arguments: &[&str]) -> Run {
    run_live(lab, &[&["plan", "-"], arguments].concat(), requests)
}

/// Runs scarve on the live cluster, as an admin on its login node would.
fn run_live(lab: &Lab, arguments: &[&str], stdin: &str) -> Run {
    // scarve looks for gres.conf beside `SLURM_CONF`, which the lab's own clients must not see.
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("gres.conf"), lab.shell("cat /etc/slurm/gres.conf").stdout)
        .unwrap();
    let write_wrappers = r#"
        sed 's/ scontrol / getent /' "$(command -v scontrol)" >getent
        chmod +x getent
        for client in scontrol sacctmgr squeue sacct; do
            printf '#!/bin/sh\nexec env -u SLURM_CONF %s "$@"\n' "$(command -v $client)" >$client
            chmod +x $client
        done"#;
    let mut shell = Command::new("sh");
    shell.args(["-c", write_wrappers]).env("PATH", lab.path()).current_dir(&folder);
    assert_eq!(Run::of(&mut shell, "").status, 0);
    let mut command = scarve();
    command.env("PATH", format!("{}:{}", folder.path().display(), lab.path()));
    Run::of(command.env("SLURM_CONF", folder.path().join("slurm.conf")).args(arguments), stdin)
}

fn owner_options(result: &Value) -> &str {
    result["owner_jobs"][0]["command"].as_str().unwrap().strip_prefix("sbatch ").unwrap()
}

fn floods(result: &Value, is_usable: bool, holds_gpus: bool) -> Floods {
    let names_memory =
        rules(result).iter().any(|rule| matches!(*rule, "no-default-memory" | "memory-not-held"));
    Floods { of_gpus: is_usable && holds_gpus, of_cores: is_usable, names_memory, patience: 50 }
}

/// What came of a plan, or what is wrong with it.
fn check_plan(trial: &Trial<'_>, ask: &Ask, plan: &Value) -> Result<&'static str, String> {
    let run = trial.lab.shell(&plan_live(trial.lab, &ask.yaml, &["--format", "script"]).stdout);
    if run.status != 0 {
        return Err(format!("the script failed: {}", run.stderr));
    }
    let placements = items(&plan["placements"]);
    let is_usable = placements.iter().all(|placement| placement["usable"] == "yes");
    let leaks = ask.gpus.is_some()
        && placements.iter().any(|placement| placement["enforced"]["gpus"] != "yes");
    if (!is_usable || leaks) && rules(plan).iter().all(|rule| *rule == "max-time") {
        return Err("it has a doubt, and no warning says which".into());
    }
    let nodes = placements.iter().map(|placement| placement["node"].as_str().unwrap()).join(",");
    let floods = floods(plan, is_usable, ask.gpus.is_some() && !leaks);
    let is_right = |record: &str| is_on_planned_ids(record, placements, trial.site.threads);
    match trial.breach(&nodes, owner_options(plan), floods, is_right) {
        Some(_) if !is_usable || leaks => Ok("placed with a warning, and the owner waited"),
        Some(breach) => Err(format!("the owner's job did not run as planned {breach}")),
        None if !is_usable || leaks => Ok("placed with a warning"),
        None => Ok("placed, and held"),
    }
}

fn check_setup(trial: &Trial<'_>, has_gpus: bool, setup: &Value) -> Result<&'static str, String> {
    trial.apply(setup)?;
    let made = trial.lab.must("scontrol show reservation r");
    if !made.contains("State=ACTIVE") {
        return Ok("setups that start later");
    }
    let is_sure = rules(setup).iter().all(|rule| {
        !matches!(
            *rule,
            "shared-node"
                | "access-unknown"
                | "shared-gpus"
                | "typed-and-untyped"
                | "gres-lines"
                | "gpu-count-only"
        )
    });
    let floods = floods(setup, is_sure, has_gpus);
    match trial.breach(
        super::lab::field(&made, "Nodes").unwrap(),
        owner_options(setup),
        floods,
        |_| true,
    ) {
        Some(breach) if is_sure => {
            Err(format!("after the setup, the owner's job did not run {breach}"))
        }
        _ => {
            Ok(if is_sure { "setups applied, and held" } else { "setups applied, with a warning" })
        }
    }
}

fn random_sites(release: &'static str) {
    let first = setting("SCARVE_SEED", 0);
    let sites = setting("SCARVE_SITES", 2);
    let mut counts = BTreeMap::<&str, usize>::new();
    let mut faults = Vec::new();
    for seed in first..first + sites {
        let rng = &mut Rng::with_seed(seed + if release == newest_release() { 0 } else { 1 << 20 });
        let site = Site::draw(rng, release);
        let lab = site.boot(rng, release);
        let trial = Trial { lab: &lab, site: &site };
        for number in 0..REQUESTS_PER_SITE {
            let ask = Ask::draw(rng, &site);
            let tries_setup = chance(rng, 35);
            let plan = plan_live(&lab, &ask.yaml, &["--format", "json"]).json();
            let state = run_live(&lab, &["snapshot"], "").stdout;
            let mut outcomes = vec![match plan["status"].as_str().unwrap() {
                "placed" => check_plan(&trial, &ask, &plan),
                status => match trial.by_hand(&ask) {
                    Some(way) => Err(format!("it is declined, although this holds it: {way}")),
                    None => Ok(if status == "unknown" {
                        "unknown, and no plain command holds it"
                    } else {
                        "rightly declined"
                    }),
                },
            }];
            trial.shell("clean");
            if tries_setup && !plan["setup"].is_null() {
                outcomes.push(check_setup(&trial, ask.gpus.is_some(), &plan["setup"]));
                trial.shell("clean");
            }
            for outcome in outcomes {
                let is_notable =
                    |kind: &str| kind.starts_with("unknown") || kind.ends_with("waited");
                if outcome.as_deref().map_or(true, is_notable) {
                    let path = format!(
                        "{}/site-{release}-{seed}-{number}.txt",
                        env!("CARGO_TARGET_TMPDIR")
                    );
                    let conf = format!("{}{}{}", site.slurm_conf, site.gres_conf, site.later);
                    std::fs::write(&path, format!("{outcome:?}\n{}{conf}\n{plan:#}\n", ask.yaml))
                        .unwrap();
                    std::fs::write(path.replace(".txt", ".state"), &state).unwrap();
                    faults.extend(
                        outcome
                            .as_ref()
                            .err()
                            .map(|fault| format!("{path}: {}", fault.lines().next().unwrap())),
                    );
                }
                *counts.entry(outcome.unwrap_or("wrong")).or_default() += 1;
            }
        }
    }
    println!("Slurm {release}, {sites} sites: {counts:#?}");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    let placed: usize =
        counts.iter().filter(|(kind, _)| kind.starts_with("placed")).map(|(_, count)| count).sum();
    assert!(placed > 0, "nothing was placed");
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn the_owner_runs_and_outsiders_stay_out() {
    releases_with_gpus().for_each(random_sites);
}
