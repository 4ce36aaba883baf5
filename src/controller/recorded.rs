//! The model against commands that were put to real controllers, for the forms that plans print.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Controller, Refusal};
use crate::cluster::time::{DAY, HOUR, MINUTE, YEAR};
use crate::cluster::{Access, Cluster, Flag, GpuCount, GpuType, Schedule, Seconds, hostlist};
use crate::command::{Amount, Command, Create, Spelling};
use crate::input::{Source, read_state};

/// `None` for a form that no plan prints.
fn as_create(cluster: &Cluster, line: &str) -> Option<Create> {
    let value = |key: &str| line.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
    let nodes: Vec<_> = hostlist::expand(value("Nodes")?)
        .unwrap()
        .iter()
        .map(|name| cluster.nodes.find(name))
        .collect::<Option<_>>()?;
    let tres = value("TRES").or(value("TRESPerNode")).unwrap_or_default();
    let entry = |prefix: &str| tres.split(',').find_map(|entry| entry.strip_prefix(prefix)?.rsplit_once(['=', ':']));
    let gpus = entry("gres/gpu").map(|(kind, count)| GpuCount {
        kind: GpuType(kind.strip_prefix(':').map(str::to_owned)),
        count: count.parse().unwrap(),
    });
    let cores = value("CoreCnt").or(entry("cpu").map(|(_, count)| count)).map(|count| count.parse::<usize>().unwrap());
    let spelling = if value("TRES").is_some() { Spelling::Total } else { Spelling::PerNode };
    let total_is_printed = cluster.release.checks_start() && nodes.len() == 1;
    if gpus.is_some() && (cores.is_none() || (spelling == Spelling::Total && !total_is_printed)) {
        return None;
    }
    // Plans name the type wherever they can. An untyped request meets only those reservations that named both.
    if !cluster.release.adds_untyped_twin() && gpus.as_ref().is_some_and(|gpus| !gpus.kind.is_named()) {
        return None;
    }
    let delay = value("StartTime")?.strip_prefix("now+").map_or(Seconds(0), |delay| {
        let digits = delay.trim_end_matches(char::is_alphabetic);
        let unit = [("min", MINUTE), ("hour", HOUR), ("day", DAY)].into_iter().find(|(name, _)| delay.contains(name));
        Seconds(digits.parse::<i64>().unwrap() * unit.unwrap().1.0)
    });
    let length = match value("Duration")? {
        "infinite" => YEAR,
        text => crate::input::duration(text).unwrap(),
    };
    let start = cluster.now() + delay;
    Some(Create {
        name: "probe".into(),
        access: Access::default(),
        nodes,
        partition: value("Partition").map(str::to_owned),
        schedule: Schedule::once(start, start + length),
        amount: cores.map(|cores| Amount { cores, gpus, spelling }),
        flags: value("Flags").and_then(Flag::named).into_iter().collect(),
        comment: None,
    })
}

/// Whether the model gives the recorded outcome, or `None` if it says that it does not know.
fn agrees(cluster: &Cluster, create: Create, case: &Value) -> Option<bool> {
    let mut controller = Controller::new(cluster, cluster.nodes.ids());
    match controller.apply(&Command::Create(create.clone())) {
        Err(Refusal::NotModelled(_)) => None,
        Err(Refusal::Refused(_)) => Some(case["accepted"] == false),
        Ok(()) => {
            let held = |node| &controller.booking(node, "probe").unwrap().share.holding.cores;
            let printed_ids_match = create.nodes.iter().all(|&node| {
                let printed = case["holds"]["core_ids"][&cluster.nodes[node].name].as_str().unwrap_or_default();
                crate::input::ids(printed).unwrap().is_subset(held(node))
            });
            Some(
                case["holds"]["cores"] == create.nodes.iter().map(|&node| held(node).len()).sum::<usize>()
                    && printed_ids_match,
            )
        }
    }
}

#[test]
fn the_model_gives_the_recorded_verdicts_and_cores() {
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/recorded");
    let folder = std::env::var_os("SCARVE_RECORDED").map_or(own, PathBuf::from);
    let (mut predicted, mut unknown, mut wrong) = (0, 0, Vec::new());
    for folder in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let cluster = read_state(&[Source::read(&folder.join("cluster.txt")).unwrap()], None).unwrap().cluster;
        for line in std::fs::read_to_string(folder.join("cases.jsonl")).unwrap().lines() {
            let case: Value = serde_json::from_str(line).unwrap();
            match as_create(&cluster, case["command"].as_str().unwrap()).map(|create| agrees(&cluster, create, &case)) {
                Some(Some(true)) => predicted += 1,
                Some(Some(false)) => wrong.push(format!("{}: {line}", folder.display())),
                Some(None) => unknown += 1,
                None => {}
            }
        }
    }
    println!("{predicted} predicted, {unknown} unknown, {} wrong", wrong.len());
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(predicted > 150 && unknown < predicted / 5);
}
