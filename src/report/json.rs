//! Results for programs. Fields are only ever added, and `docs/json.md` lists them.

use itertools::Itertools;
use serde_json::{Value, json};

use super::conflict::Wording;
use super::picture::{Layers, Mark};
use super::{requests, text};
use crate::cluster::{Cluster, CoreSet, Id, IdSet, NodeId, Recurrence};
use crate::command::Command;
use crate::plan::{Conflict, Enforced, Outcome, Part, Placement, Plan, Repair};
use crate::request::Blocker;

const SCHEMA: u32 = 1;

fn merged(mut base: Value, more: Value) -> Value {
    if let (Some(base), Value::Object(more)) = (base.as_object_mut(), more) {
        base.extend(more);
    }
    base
}

fn lines<'a>(cluster: &Cluster, commands: impl IntoIterator<Item = &'a Command>) -> Vec<String> {
    commands.into_iter().map(|command| command.line(cluster)).collect()
}

fn precision(exact: bool) -> &'static str {
    if exact { "exact" } else { "estimated" }
}

pub(crate) fn plan(cluster: &Cluster, plan: &Plan) -> String {
    let common = |status: &str, optimal: bool, commands: Vec<String>| {
        json!({
            "schema": SCHEMA,
            "status": status,
            "optimal": optimal,
            "commands": commands,
            "warnings": plan.warnings,
        })
    };
    let ways_out = |repairs: &[Repair]| repairs.iter().map(|found| repair(cluster, found)).collect_vec();
    let result = match &plan.outcome {
        Outcome::Placed(placed) => merged(
            common("placed", placed.optimal, lines(cluster, placed.commands())),
            json!({
                "placements": placed.placements.iter().map(|found| placement(cluster, found)).collect_vec(),
                "left_out": placed.left_out,
                "objective": placed.totals,
            }),
        ),
        Outcome::Infeasible { conflict, repairs } => merged(
            common("infeasible", false, Vec::new()),
            json!({
                "kind": if conflict.hopeless.is_empty() { "not-now" } else { "never" },
                "core": core(cluster, conflict),
                "repairs": ways_out(repairs),
            }),
        ),
        Outcome::Unknown { doubt, repairs } => merged(
            common("unknown", false, Vec::new()),
            json!({
                "reason": doubt.why,
                "always_refused": doubt.always_refused,
                "message": text::doubt_headline(doubt),
                "causes": doubt.causes,
                "repairs": ways_out(repairs),
            }),
        ),
    };
    format!("{result:#}\n")
}

fn placement(cluster: &Cluster, placement: &Placement) -> Value {
    json!({
        "request": placement.request,
        "node": cluster.nodes[placement.node].name,
        "core_ids": placement.holding.cores,
        "gpu_ids": placement.holding.gpus,
        "ids": precision(placement.exact),
        "whole_node": placement.whole_node,
        "memory_mb": placement.memory,
        "start": placement.schedule.start,
        "end": placement.schedule.end,
        "recur": placement.schedule.recurrence.map(Recurrence::name),
        "existing": placement.existing,
        "enforced": {"cores": Enforced::Yes, "gpus": placement.gpus_enforced, "memory": placement.memory_enforced()},
    })
}

fn repair(cluster: &Cluster, repair: &Repair) -> Value {
    json!({
        "summary": repair.summary,
        "requests_yaml": repair.batch.as_ref().map(|batch| requests::yaml(cluster, batch)),
        "commands": lines(cluster, &repair.commands),
    })
}

fn core(cluster: &Cluster, conflict: &Conflict) -> Value {
    let wording = Wording { cluster, conflict };
    let mut constraints = Vec::new();
    for need in &conflict.needs {
        constraints
            .push(json!({"kind": "request", "request": need.name, "message": format!("{} must be placed", need.name)}));
        constraints.extend(need.parts.iter().map(|&part| {
            let (kind, verb) = match part {
                Part::WholeNode => ("whole-node", "needs"),
                Part::Gpus => ("gpus", "needs"),
                Part::Cores => ("cores", "needs"),
                Part::Memory => ("memory", "needs"),
                Part::Affinity => ("affinity", "must be"),
                Part::Nodes => ("nodes", "must be"),
                Part::ApartFrom => ("apart-from", "needs"),
            };
            json!({
                "kind": kind,
                "request": need.name,
                "message": format!("{} {verb} {}", need.name, wording.part(need, part)),
            })
        }));
    }
    constraints
        .extend(wording.release().map(|message| json!({"kind": "release", "rule": "cores-only", "message": message})));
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
            Blocker::UnavailableNodes => json!({"kind": "drained-nodes", "nodes": wording.unavailable_nodes()}),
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
    })
}

pub(crate) fn show(cluster: &Cluster, nodes: &IdSet<NodeId>) -> String {
    let result = json!({
        "schema": SCHEMA,
        "cluster": cluster.name,
        "release": cluster.release.to_string(),
        "now": cluster.now(),
        "totals": {
            "nodes": cluster.nodes.len(),
            "cpus": cluster.nodes.iter().map(|node| node.cpus).sum::<usize>(),
            "gpus": cluster.nodes.iter().map(|node| node.gpus.len()).sum::<usize>(),
        },
        "nodes": nodes.iter().map(|id| node(cluster, id)).collect_vec(),
        "warnings": Vec::from_iter(cluster.assumed_affinity(nodes.iter())),
    });
    format!("{result:#}\n")
}

fn node(cluster: &Cluster, id: NodeId) -> Value {
    let (node, layers) = (&cluster.nodes[id], Layers::of(cluster, id, &[]));
    let sockets = node.socket_ids().map(|socket| {
        let cores = node.cores_on(socket);
        let marked = cores.iter().zip(layers.core_marks(&cores));
        let free: CoreSet = marked.filter(|(_, mark)| *mark == Mark::Free).map(|(core, _)| core).collect();
        json!({"id": socket.index(), "core_ids": cores, "free_core_ids": free, "gpu_ids": node.gpus_on(socket)})
    });
    let gpus = node.gpus.iter().zip(layers.gpu_marks(&node.all_gpus())).enumerate().map(|(index, (gpu, mark))| {
        json!({"id": index, "type": gpu.kind, "sockets": gpu.affinity, "use": mark.name().replace(' ', "-")})
    });
    let jobs = cluster.jobs_on(id).map(|(job, share)| {
        json!({
            "id": job.id.index(), "user": job.user, "reservation": job.reservation,
            "end": (!job.is_open_ended()).then_some(job.end),
            "core_ids": share.cores, "gpu_ids": share.gpus, "memory_mb": share.memory,
        })
    });
    let reservations = cluster.estimate_on(id).zip(cluster.unseen_on(id)).map(|((held, holding), (_, unseen))| {
        json!({
            "name": held.name, "start": held.schedule.start, "end": held.schedule.end,
            "recur": held.schedule.recurrence.map(Recurrence::name), "whole_node": held.is_whole(),
            "core_ids": holding.cores, "gpu_ids": holding.gpus,
            "ids": precision(unseen.is_certain()), "memory_mb": held.budget(),
        })
    });
    let partitions = cluster.partitions.iter().filter(|partition| partition.nodes.contains(id));
    json!({
        "name": node.name,
        "state": node.state,
        "available": node.available,
        "partitions": partitions.map(|partition| &partition.name).collect_vec(),
        "features": node.features,
        "cpus": node.cpus,
        "threads_per_core": node.threads_per_core,
        "memory_mb": node.memory,
        "usable_memory_mb": node.usable_memory(),
        "specialised_core_ids": node.specialised_cores,
        "restricted_core_ids": node.restricted.cores,
        "affinity": if node.wiring.affinity_assumed { "assumed" } else { "known" },
        "sockets": sockets.collect_vec(),
        "gpus": gpus.collect_vec(),
        "jobs": jobs.collect_vec(),
        "reservations": reservations.collect_vec(),
    })
}
