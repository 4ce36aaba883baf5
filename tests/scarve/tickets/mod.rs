//! Requests as people state them: totals, kinds of GPU, closeness, calendars and maintenance.

mod brute_force;
mod calendars;
mod contradictions;
mod kinds;
mod maintenance;
mod sharing;
mod totals;

use itertools::Itertools;
use serde_json::Value;

use crate::support::{epoch, items, plan_json, strings};
use crate::transcript::{NOW, Transcript, requests};

/// Four nodes, with the odd ones under one switch and the even ones under another.
const TWO_SWITCHES: &str = "SwitchName=odd Level=0 LinkSpeed=1 Nodes=n[1,3]
SwitchName=even Level=0 LinkSpeed=1 Nodes=n[2,4]
SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-4] Switches=odd,even";

fn answer(state: &Transcript, each: &[(&str, &str)]) -> Value {
    plan_json(&state.text(), &requests(each))
}

fn placed(state: &Transcript, each: &[(&str, &str)]) -> Value {
    let plan = answer(state, each);
    assert_eq!(plan["status"], "placed", "{plan:#}");
    plan
}

fn placements<'p>(plan: &'p Value, request: &str) -> Vec<&'p Value> {
    items(&plan["placements"]).iter().filter(|made| made["request"] == request).collect()
}

/// Each node of the request with its number of GPUs, in the order of the nodes.
fn shares<'p>(plan: &'p Value, request: &str) -> Vec<(&'p str, usize)> {
    let share = |made: &'p Value| (made["node"].as_str().unwrap(), items(&made["gpu_ids"]).len());
    placements(plan, request).into_iter().map(share).sorted().collect()
}

fn reservations<'p>(plan: &'p Value, request: &str) -> Vec<&'p str> {
    let names =
        placements(plan, request).into_iter().map(|made| made["reservation"].as_str().unwrap());
    names.dedup().collect()
}

/// In seconds from now.
fn start(made: &Value) -> i64 {
    epoch(&made["start"]) - NOW
}

fn commands(plan: &Value) -> String {
    strings(&plan["commands"]).join("\n")
}

fn summaries(plan: &Value) -> Vec<&str> {
    items(&plan["repairs"]).iter().map(|repair| repair["summary"].as_str().unwrap()).collect()
}

/// The message of the plan's first warning with this rule.
fn warning<'p>(plan: &'p Value, rule: &str) -> &'p str {
    let found = items(&plan["warnings"]).iter().find(|warning| warning["rule"] == rule);
    found.unwrap_or_else(|| panic!("no {rule} in {plan:#}"))["message"].as_str().unwrap()
}

/// Requires that each repair that only edits the file gives a file that plans.
fn assert_repairs_plan(state: &str, plan: &Value) {
    assert!(!items(&plan["repairs"]).is_empty(), "{plan:#}");
    for repair in items(&plan["repairs"]) {
        let summary = repair["summary"].as_str().unwrap();
        let is_plain = !summary.contains("pull-forward") && !summary.contains("delete");
        if let Some(file) = repair["requests_yaml"]
            .as_str()
            .filter(|_| is_plain && !summary.contains("leave it out"))
        {
            assert_eq!(plan_json(state, file)["status"], "placed", "{file}");
        }
    }
}
