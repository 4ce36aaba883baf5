//! Results for programs. Fields are only ever added, and `docs/json.md` lists them.

use itertools::{Itertools, chain};
use serde::Serialize;
use serde_json::{Value, json};

use super::conflict::Wording;
use super::frame::{document_with, merged};
use super::{changes, maintenance, precision, requests, text};
use crate::cluster::{Cluster, CoreSet, GpuSet, Id, Megabytes, Recurrence, Time};
use crate::command::Command;
use crate::input::KeyEdit;
use crate::plan::conflict::elimination::Condition;
use crate::plan::{
    Alteration, Conflict, Enforced, LicenseHold, OptimalityGap, Outcome, Part, Placement, Plan,
    Repair,
};
use crate::request::Blocker;
use crate::solver::{Goal, Solver};

pub(super) fn lines<'a>(
    cluster: &Cluster,
    commands: impl IntoIterator<Item = &'a Command>,
) -> Vec<String> {
    commands.into_iter().map(|command| command.line(cluster)).collect()
}

pub(crate) fn plan(cluster: &Cluster, plan: &Plan, method: Solver) -> String {
    let [created, kept] = changes::created_and_kept(plan);
    let common = |status: &str, optimal: bool, commands: Vec<String>| {
        json!({
            "status": status,
            "optimal": optimal,
            "commands": commands,
            "warnings": plan.warnings,
            "changes": plan.changes.iter().map(change).collect_vec(),
            "created": created,
            "kept": kept,
            "ended": plan.ended,
            "notes": plan.notes,
            "owner_jobs": plan.owner_jobs,
            "setup": plan.setup,
            "solver": solver(&plan.outcome, method),
        })
    };
    let ways_out =
        |repairs: &[Repair]| repairs.iter().map(|found| repair(cluster, found)).collect_vec();
    let result = match &plan.outcome {
        Outcome::Placed(placed) => merged(
            common("placed", placed.gap.is_none(), lines(cluster, placed.commands())),
            json!({
                "placements": null,
                "licenses": placed.license_holds.iter().map(license_hold).collect_vec(),
                "maintenance": maintenance::json(cluster, &placed.maintenance),
                "left_out": placed.left_out,
                "objective": placed.totals,
                "impact": super::impact::json(plan),
                "gap": placed.gap.map_or(0.0, OptimalityGap::relative),
                "memory_protection": plan.protections,
                "bound": placed.gap.map(bound),
                "repairs": ways_out(&plan.alternatives),
            }),
        ),
        Outcome::Infeasible { conflict, others, repairs } => merged(
            common("infeasible", false, Vec::new()),
            json!({
                "kind": kind(chain([conflict], others)),
                "waiting_helps": chain([conflict], others).all(|one| one.waiting_helps),
                "core": core(cluster, conflict),
                "conflicts": chain([conflict], others)
                    .map(|one| separate(cluster, one))
                    .collect_vec(),
                "repairs": ways_out(repairs),
            }),
        ),
        Outcome::Unknown { undecided, repairs } => merged(
            common("unknown", false, Vec::new()),
            json!({
                "reason": undecided.why,
                "always_refused": undecided.always_refused,
                "message": text::undecided_headline(undecided),
                "causes": undecided.causes,
                "repairs": ways_out(repairs),
            }),
        ),
    };
    let placements =
        if let Outcome::Placed(placed) = &plan.outcome { &placed.placements[..] } else { &[] };
    document_with(
        cluster,
        result,
        "placements",
        &placements.iter().map(|one| placement(cluster, one)).collect_vec(),
    )
}

/// Which stage found the answer, and which proved it. A no is found by its proof.
fn solver(outcome: &Outcome, method: Solver) -> Value {
    let (stage, proved_by) = match outcome {
        Outcome::Placed(placed) => {
            (Some(placed.stages.found_by), placed.gap.is_none().then_some(placed.stages.bound_by))
        }
        Outcome::Infeasible { conflict, .. } => {
            (Some(conflict.proved_by), Some(conflict.proved_by))
        }
        Outcome::Unknown { .. } => (None, None),
    };
    json!({"stage": stage, "proved_by": proved_by, "method": method})
}

fn change(change: &Alteration) -> Value {
    json!({
        "reservation": change.name,
        "by": change.means,
        "differences": change.differences,
        "notes": change.notes,
    })
}

fn license_hold(hold: &LicenseHold) -> Value {
    json!({
        "request": hold.entry,
        "reservation": hold.name,
        "licenses": hold.licenses,
        "start": hold.schedule.start,
        "end": hold.schedule.end,
        "recur": hold.schedule.recurrence.map(Recurrence::name),
        "existing": hold.existing,
    })
}

fn bound(gap: OptimalityGap) -> Value {
    let priority = if let Goal::LeftOut(priority) = gap.goal { Some(priority) } else { None };
    json!({
        "goal": gap.goal.key(),
        "priority": priority,
        "reached": gap.goal.shown(gap.reached),
        "at_least": gap.goal.shown(gap.at_least),
    })
}

#[derive(Serialize)]
pub(super) struct PlacementFields<'a> {
    request: &'a str,
    reservation: &'a str,
    node: &'a str,
    core_ids: &'a CoreSet,
    gpu_ids: &'a GpuSet,
    ids: &'static str,
    whole_node: bool,
    memory_mb: Option<Megabytes>,
    start: Time,
    end: Time,
    recur: Option<&'static str>,
    existing: bool,
    enforced: EnforcedFields,
    usable: Enforced,
}

#[derive(Serialize)]
struct EnforcedFields {
    cores: Enforced,
    gpus: Enforced,
    memory: Enforced,
}

pub(super) fn placement<'a>(cluster: &'a Cluster, placement: &'a Placement) -> PlacementFields<'a> {
    PlacementFields {
        request: placement.entry(),
        reservation: &placement.request,
        node: &cluster.nodes[placement.node].name,
        core_ids: &placement.holding.cores,
        gpu_ids: &placement.holding.gpus,
        ids: precision(placement.exact),
        whole_node: placement.whole_node,
        memory_mb: placement.memory,
        start: placement.schedule.start,
        end: placement.schedule.end,
        recur: placement.schedule.recurrence.map(Recurrence::name),
        existing: placement.existing,
        usable: placement.usable(cluster),
        enforced: EnforcedFields {
            cores: Enforced::Yes,
            gpus: placement.gpus_enforced,
            memory: placement.memory_enforced(),
        },
    }
}

fn repair(cluster: &Cluster, repair: &Repair) -> Value {
    let is_enough = !repair.pulls_forward && !repair.changes_cluster;
    let written_anew = || repair.batch.as_ref().map(|batch| requests::yaml(cluster, batch));
    let edit =
        |edit: &KeyEdit| json!({"request": edit.entry, "key": edit.key, "value": edit.value});
    json!({
        "summary": repair.summary,
        "requests_yaml": is_enough.then(|| repair.file.clone().or_else(written_anew)),
        "flags": Vec::from_iter(repair.pulls_forward.then_some("--pull-forward")),
        "edits": repair.edits.iter().map(edit).collect_vec(),
        "commands": lines(cluster, &repair.commands),
    })
}

fn kind<'c>(conflicts: impl IntoIterator<Item = &'c Conflict>) -> &'static str {
    if conflicts.into_iter().all(|one| one.hopeless.is_empty()) { "not-now" } else { "never" }
}

/// One of a file's conflicts, with its own ways out.
fn separate(cluster: &Cluster, conflict: &Conflict) -> Value {
    let eliminations = conflict.needs.iter().filter_map(|need| {
        let steps = need.elimination.as_ref()?.steps.iter().map(|(condition, nodes)| {
            let condition = match condition {
                Condition::Part(part) => part_key(*part).0,
                Condition::Available => "available",
                Condition::Unreserved => "unreserved",
                Condition::Free => "free",
            };
            json!({"condition": condition, "nodes": nodes.len()})
        });
        Some(json!({"request": need.name, "steps": steps.collect_vec()}))
    });
    let nearest = conflict.nearest.as_ref().map(|nearest| {
        let jobs = Wording { cluster, conflict }
            .nearest_jobs()
            .iter()
            .map(|job| job.id.index())
            .collect_vec();
        let nodes = cluster.nodes.hostlist(nearest.nodes.iter().copied());
        json!({"nodes": nodes, "from": nearest.from, "jobs": jobs})
    });
    let own = json!({
        "kind": kind([conflict]),
        "waiting_helps": conflict.waiting_helps,
        "rivals": conflict.rivals,
        "elimination": eliminations.collect_vec(),
        "nearest": nearest,
        "repairs": conflict.ways_out.iter().map(|way| repair(cluster, way)).collect_vec(),
    });
    merged(core(cluster, conflict), own)
}

/// With the verb that goes before its words.
fn part_key(part: Part) -> (&'static str, &'static str) {
    match part {
        Part::WholeNode => ("whole-node", "needs"),
        Part::Gpus => ("gpus", "needs"),
        Part::Cores => ("cores", "needs"),
        Part::Memory => ("memory", "needs"),
        Part::Affinity => ("affinity", "must be"),
        Part::Nodes => ("nodes", "must be"),
        Part::ApartFrom => ("apart-from", "needs"),
        Part::Site => ("site", "needs"),
        Part::Links => ("linked-gpus", "must be"),
        Part::MaxNodes => ("max-nodes", "must be"),
        Part::Licenses => ("licenses", "needs"),
        Part::AtMost => ("at-most", "takes down"),
    }
}

pub(super) fn core(cluster: &Cluster, conflict: &Conflict) -> Value {
    let wording = Wording { cluster, conflict };
    let mut constraints = Vec::new();
    for need in &conflict.needs {
        let message = format!("{} must be placed", need.name);
        constraints.push(json!({"kind": "request", "request": need.name, "message": message}));
        constraints.extend(need.parts.iter().map(|&part| {
            let (kind, verb) = part_key(part);
            json!({
                "kind": kind,
                "request": need.name,
                "message": format!("{} {verb} {}", need.name, wording.part(need, part)),
            })
        }));
    }
    constraints.extend(
        wording
            .release()
            .map(|message| json!({"kind": "release", "rule": "cores-only", "message": message})),
    );
    constraints.extend(conflict.blockers.iter().map(|blocker| {
        let details = match blocker {
            Blocker::Jobs => {
                let jobs = wording.jobs().map(|job| {
                    json!({
                        "id": job.id.index(),
                        "user": job.user,
                        "end": (!job.is_open_ended()).then_some(job.end),
                    })
                });
                json!({"kind": "jobs", "jobs": jobs.collect_vec()})
            }
            Blocker::UnavailableNodes => {
                let nodes = cluster.nodes.hostlist(wording.unavailable_nodes());
                json!({"kind": "drained-nodes", "nodes": nodes})
            }
            Blocker::Reservation(name) => json!({"kind": "reservation", "reservation": name}),
        };
        merged(details, json!({"message": wording.blocker(blocker)}))
    }));
    let message = [wording.headline()].into_iter().chain(wording.reasons()).join(" ");
    json!({
        "minimal": conflict.minimal,
        "requests": conflict.requests(),
        "message": message,
        "constraints": constraints,
        "causes": wording.obstacles().collect_vec(),
    })
}
