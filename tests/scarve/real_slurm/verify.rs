//! Compares a plan with what the controller holds, without relying on the script's own checks.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::Value;

use super::lab::{Lab, field, reserves_gpus};
use crate::support::{epoch, expand, items, numbers};
use crate::transcript::DAY;

/// The GPUs of each reservation and node, from the lines logged just before its creation.
fn logged_gpus(lab: &Lab) -> HashMap<(String, String), Vec<usize>> {
    let nodes = lab.must("scontrol -o show nodes");
    let nodes = nodes.lines().filter_map(|line| field(line, "NodeName")).collect_vec();
    let log = lab.must(
        "grep -E 'gres_job_state|gres_bit_alloc.[0-9]+.:[0-9]|Created reservation=' \
         /var/log/slurm/slurmctld.log || true",
    );
    let mut held = HashMap::new();
    let mut latest = HashMap::new();
    let mut for_reservation = false;
    let mut typed = false;
    for line in log.lines() {
        if line.contains("gres_job_state") {
            for_reservation = line.contains(" job:0 ");
            typed = !line.contains("type:(null)");
        } else if let Some((node, ids)) =
            line.split("gres_bit_alloc[").nth(1).and_then(|rest| rest.split_once("]:"))
        {
            if for_reservation {
                latest.insert(
                    (typed, nodes[node.parse::<usize>().unwrap()]),
                    expand(ids.split(' ').next().unwrap()),
                );
            }
        } else if let Some(name) = field(line, "reservation") {
            held.retain(|(other, _), _| other != name);
            // Typed last, so that it replaces its untyped twin.
            held.extend(
                latest
                    .drain()
                    .sorted()
                    .map(|((_, node), ids)| ((name.to_owned(), node.to_owned()), ids)),
            );
        }
    }
    held
}

/// Returns the first difference.
pub fn holds_as_planned(lab: &Lab, plan: &Value) -> Result<(), String> {
    // The oldest releases print `CoreIDs` only after some seconds (rule `core-ids-incomplete`).
    for placement in items(&plan["placements"])
        .iter()
        .filter(|placement| !reserves_gpus(lab.release) && placement["whole_node"] == false)
    {
        let shows_ids =
            format!("scontrol -d show reservation {} | grep -q CoreIDs", placement["request"]);
        lab.must(&format!("for _ in $(seq 50); do {shows_ids} && exit; sleep 0.2; done; false"));
    }
    let gpus = logged_gpus(lab);
    let shown = lab.must("SLURM_TIME_FORMAT=%s scontrol -d show reservations");
    let jobs =
        lab.must("SLURM_TIME_FORMAT=%s scontrol -o -d show jobs | grep JobState=RUNNING || true");
    let number =
        |record: &str, key: &str| field(record, key).and_then(|value| value.parse::<i64>().ok());
    for (name, placements) in items(&plan["placements"])
        .iter()
        .into_group_map_by(|placement| placement["reservation"].as_str().unwrap())
    {
        let record = shown
            .split("\n\n")
            .find(|record| field(record, "ReservationName") == Some(name))
            .ok_or(format!("{name} is missing"))?;
        let require = |holds: bool, what: String| {
            if holds { Ok(()) } else { Err(format!("{name}: {what}\n{record}")) }
        };
        let nodes =
            lab.must(&format!("scontrol show hostnames '{}'", field(record, "Nodes").unwrap()));
        let planned_nodes = placements.iter().map(|placement| placement["node"].as_str().unwrap());
        require(
            nodes.split_whitespace().sorted().eq(planned_nodes.sorted()),
            "other nodes".into(),
        )?;
        let cores: usize =
            placements.iter().map(|placement| items(&placement["core_ids"]).len()).sum();
        require(number(record, "CoreCnt") == Some(cores as i64), format!("not {cores} cores"))?;
        let start = number(record, "StartTime").unwrap();
        let first = placements[0];
        require((0..120).contains(&(start - epoch(&first["start"]))), "another start".into())?;
        let floats = record.contains("TIME_FLOAT");
        require(
            floats || number(record, "EndTime") == Some(epoch(&first["end"])),
            "another end".into(),
        )?;
        for placement in placements.iter().filter(|placement| placement["whole_node"] == false) {
            let node = placement["node"].as_str().unwrap();
            let exact = placement["ids"] == "exact";
            let printed = record
                .lines()
                .find(|line| field(line, "NodeName") == Some(node))
                .and_then(|line| field(line, "CoreIDs"));
            let planned_cores = numbers(&placement["core_ids"]);
            let planned_gpus = numbers(&placement["gpu_ids"]);
            let same_cores =
                expand(printed.unwrap_or_default()).iter().all(|core| planned_cores.contains(core));
            require(
                !exact || same_cores,
                format!("on {node}, the plan has cores {planned_cores:?}"),
            )?;
            // The log has no ids where Slurm holds only a count.
            let Some(held) = gpus.get(&(name.to_owned(), node.to_owned())) else {
                require(
                    planned_gpus.is_empty() || placement["enforced"]["gpus"] == "no",
                    format!("no GPUs on {node}"),
                )?;
                continue;
            };
            let same_gpus =
                if exact { *held == planned_gpus } else { held.len() == planned_gpus.len() };
            require(
                same_gpus,
                format!("on {node}, it has GPUs {held:?} and the plan has {planned_gpus:?}"),
            )?;
            let end = |job: &str| {
                number(job, "EndTime").unwrap_or(number(job, "StartTime").unwrap() + 365 * DAY)
            };
            let whole_from = number(record, "from").unwrap_or(start);
            for job in jobs
                .lines()
                .filter(|job| field(job, "NodeList") == Some(node) && end(job) > whole_from)
            {
                require(
                    job_gpus(job).iter().all(|gpu| !held.contains(gpu)),
                    format!("its GPUs {held:?} are in use by {job}"),
                )?;
            }
            for other in shown
                .split("\n\n")
                .filter(|other| field(other, "ReservationName").is_some_and(|other| other != name))
            {
                let theirs = gpus
                    .get(&(field(other, "ReservationName").unwrap().to_owned(), node.to_owned()));
                let meet = number(other, "StartTime") < number(record, "EndTime")
                    && Some(start) < number(other, "EndTime");
                require(
                    !meet
                        || theirs.is_none_or(|theirs| theirs.iter().all(|gpu| !held.contains(gpu))),
                    format!("shares GPUs with {other}"),
                )?;
            }
        }
    }
    let leftovers = shown.contains("scarve-hold")
        || lab.must("scontrol -a -o show partitions").contains("scarve-tmp");
    if leftovers { Err("a placeholder or scratch partition is left".into()) } else { Ok(()) }
}

pub fn job_gpus(job: &str) -> Vec<usize> {
    job.split("IDX:").nth(1).map_or(Vec::new(), |rest| expand(rest.split(')').next().unwrap()))
}
