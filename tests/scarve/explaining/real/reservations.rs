//! Random `scontrol` lines on busy clusters: the verdict, what is held, and the first fix.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::super::comparison::{difference, summary};
use super::{Outcomes, SeededSite, commands, exceptions, sites};
use crate::real_slurm::lab::{Lab, field, releases};
use crate::support::{explain_json, items, repository, setting, strings};

const COMMANDS_PER_CLUSTER: u64 = 25;
/// Prints the accounts and QOS as a part of a transcript.
const ACCOUNTING: &str = r#"
    columns=Cluster,Account,User,Partition,ParentName,QOS,DefaultQOS,MaxWall,MaxTRES,MaxTRESPerNode
    for list in "assoc format=$columns,GrpTRES,MaxJobs,MaxSubmit,GrpJobs,GrpSubmit" qos; do
        echo "\$ sacctmgr -P show $list"
        sacctmgr -P show $list
    done"#;

/// Runs shell lines, and returns their outcome in the form of a recorded case.
pub fn outcome(lab: &Lab, lines: &str) -> Value {
    // 22.05 prints `CoreIDs` only after some seconds, and without them the count still has to be
    // right.
    let show = r#"
        SLURM_TIME_FORMAT=%s scontrol -d show reservation probe
        nodes=$(scontrol -o show reservation probe | sed 's/.* Nodes=//; s/ .*//; s/(null)//')
        [ -z "$nodes" ] || scontrol show hostnames "$nodes" | sed 's/^/host=/'"#;
    // Early 23.11's scontrol crashes after `TRESPerNode=`, and then only the reservation tells.
    let run = lab.shell(&format!("set -e\n{lines} || [ $? -gt 128 ]\n{show}"));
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
        .unwrap_or_default()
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
    let end = field(&run.stdout, "EndTime").unwrap().parse::<i64>().ok();
    json!({"command": lines, "accepted": true, "holds": holds, "end": end})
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

/// Puts one command to both the controller and scarve, and runs the first fix of a refusal. Returns
/// what the controller did.
fn compare(lab: &Lab, name: &str, state: &str, command: &str, outcomes: &mut Outcomes) -> Value {
    let real = outcome(lab, command);
    let said = explain_json(state, command);
    let verb = if command.starts_with("scontrol update") { "update" } else { "create" };
    match difference(&real, &said) {
        None => outcomes.count(format!("{verb}: right")),
        Some(difference) => match exceptions::for_reservation(difference, &said) {
            Some(exception) => outcomes.count(format!("{verb}: {exception} ({difference:?})")),
            None => {
                outcomes.count(format!("{verb}: wrong ({difference:?})"));
                outcomes.fail(name, state, &format!("{difference:?}: {real}\n{}", summary(&said)))
            }
        },
    }
    if real["accepted"] == false && !items(&said["fixes"]).is_empty() {
        match try_first_fix(lab, &said) {
            None => outcomes.count("fix: accepted"),
            Some(error) => outcomes.fail(name, state, &format!("the fix of {command}: {error}")),
        }
    }
    real
}

/// Writes a cluster and its cases in the form that `explaining::recorded` reads.
fn record(folder: &Path, state: &str, cases: &[Value]) {
    std::fs::create_dir_all(folder).unwrap();
    std::fs::write(folder.join("cluster.txt"), state).unwrap();
    std::fs::write(folder.join("cases.jsonl"), cases.iter().join("\n") + "\n").unwrap();
}

fn soak(release: &'static str) {
    let mut outcomes = Outcomes::default();
    for SeededSite { seed, mut rng, site } in sites(release, 2) {
        site.make_busy(&mut rng);
        let lab = &site.lab;
        site.stack(&mut rng);
        let accounting = lab.must(ACCOUNTING);
        let snapshot = || format!("{accounting}{}", site.snapshot());
        let state = snapshot();
        let name = format!("explain-{release}-{seed}");
        let mut creates = Vec::new();
        for number in 0..setting("SCARVE_COMMANDS", COMMANDS_PER_CLUSTER) {
            let create = commands::create(&mut rng, &site);
            let real = compare(lab, &name, &state, &create, &mut outcomes);
            if real["accepted"] == true && number % 2 == 0 {
                let update = commands::update(&mut rng, &site);
                compare(lab, &format!("{name}-{number}"), &snapshot(), &update, &mut outcomes);
            }
            creates.push(real);
            lab.shell(
                "scontrol delete ReservationName=probe; scontrol delete PartitionName=scarve-tmp1",
            );
        }
        if let Ok(root) = std::env::var("SCARVE_RECORD") {
            record(&repository(&root).join(format!("{release}-{seed}")), &state, &creates);
        }
    }
    outcomes.assert_sound(release, &["create: right", "fix: accepted"]);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn random_commands_get_slurms_verdict_and_a_fix_that_works() {
    releases().for_each(soak);
}
