//! Studies for programs. Fields are only ever added, and `docs/json.md` lists them.

use indexmap::IndexMap;
use itertools::{Itertools, izip};
use serde_json::{Value, json};

use super::reasons::undecided_in_words;
use super::whatif::warnings;
use crate::cluster::Cluster;
use crate::command::Command;
use crate::plan::{Outcome, Plan, Undecided};
use crate::report::frame::{document, merged};
use crate::report::json::{core, lines};
use crate::request::study::{Price, PurchaseQuestion};
use crate::study::{
    Bought, Capacity, CarveOut, Count, Findings, LossOutcome, Losses, Moment, Purchase, Row, View,
};

pub(crate) fn capacity(cluster: &Cluster, capacity: &Capacity) -> String {
    let largest = capacity.growth.iter().map(|growth| {
        let by = |time| growth.by(time).map(|step| carve_out(cluster, step));
        json!({
            "request": growth.request,
            "now": by(cluster.now()),
            "by": capacity.date.and_then(by),
            "growth": growth.steps.iter().map(|step| carve_out(cluster, step)).collect_vec(),
        })
    });
    let mut result = json!({
        "answer": capacity.answer(),
        "timed_out": capacity.timed_out,
        "shapes": null,
        "mix": null,
        "by": null,
        "empty": null,
        "largest": largest.collect_vec(),
        "warnings": capacity.warnings,
    });
    for found in &capacity.views {
        let fields = view(cluster, found);
        match found.moment {
            Moment::Today => result = merged(result, fields),
            Moment::From(date) => result["by"] = merged(json!({"time": date}), fields),
            Moment::Empty => result["empty"] = fields,
        }
    }
    document(cluster, result)
}

fn view(cluster: &Cluster, view: &View) -> Value {
    let fields = |count: &Count| {
        let binds = count.binds.iter().map(|(limit, nodes)| {
            let hostlist = || cluster.nodes.hostlist(nodes.iter().copied());
            json!({"kind": limit, "nodes": (!nodes.is_empty()).then(hostlist)})
        });
        let counts = json!({
            "copies": count.copies,
            "upper_bound": count.upper_bound,
            "cut_short": count.is_cut_short(),
            "binds": binds.collect_vec(),
        });
        // Nobody can run commands on the empty cluster.
        let commands = (view.moment != Moment::Empty).then(|| lines(cluster, &count.made.commands));
        merged(merged(counts, json!(count.left)), json!({"commands": commands}))
    };
    let shapes = view
        .shapes
        .iter()
        .map(|count| merged(json!({"request": count.requests[0]}), fields(count)));
    let mix = view.mix().map(|count| {
        merged(json!({"requests": count.requests, "tightest": count.tightest}), fields(count))
    });
    json!({"shapes": shapes.collect_vec(), "mix": mix})
}

fn carve_out(
    cluster: &Cluster,
    CarveOut { from, shape, is_total, node_count, placed }: &CarveOut,
) -> Value {
    json!({
        "from": from,
        "gpus": shape.gpu_count(),
        "cores": shape.cores,
        "memory_mb": shape.memory,
        "whole_node": shape.whole_node,
        "node_count": node_count,
        "total": is_total,
        "nodes": cluster.nodes.hostlist(placed.placements.iter().map(|placement| placement.node)),
        "commands": lines(cluster, placed.commands()),
    })
}

pub(crate) fn whatif(findings: &Findings<'_>) -> String {
    let study = findings.study;
    let bought = study.purchase.as_ref().zip(findings.purchase.as_ref());
    let resilience =
        study.resilience.as_ref().zip(findings.resilience.as_ref()).map(|(question, found)| {
            let row = &findings.rows[question.scenario];
            json!({
                "scenario": row.scenario.name,
                "fits_before": found.fits_before,
                "losses": found.losses.iter().map(|each| losses(&row.cluster, each)).collect_vec(),
            })
        });
    let result = json!({
        "title": study.title,
        "answer": findings.answer(),
        "scenarios": findings.rows.iter().map(row).collect_vec(),
        "buy": bought.map(|(question, found)| {
            let of = |found| purchase(&findings.rows[question.scenario], question, found);
            let later = findings.later_purchase.as_ref();
            let later = later.map(|later| merged(json!({"from": later.from}), of(&later.purchase)));
            merged(of(found), json!({"once_jobs_end": later}))
        }),
        "replay": findings.check.as_ref().map(|check| json!({
            "trusted": check.is_trusted(),
            "recorded": check.recorded.as_ref().map(|side| side.overall),
            "baseline": check.baseline.overall,
        })),
        "resilience": resilience,
        "warnings": warnings(findings),
    });
    document(&findings.rows[0].cluster, result)
}

fn verdict(
    status: &str,
    commands: Vec<String>,
    core: Option<Value>,
    undecided: Option<&Undecided>,
) -> Value {
    json!({
        "status": status,
        "commands": commands,
        "core": core,
        "reason": undecided.map(|undecided| undecided.why),
        "message": undecided.map(undecided_in_words),
    })
}

fn outcome(cluster: &Cluster, prelude: &[Command], plan: &Plan) -> Value {
    match &plan.outcome {
        Outcome::Placed(placed) => {
            let fields = verdict(
                "placed",
                lines(cluster, prelude.iter().chain(placed.commands())),
                None,
                None,
            );
            merged(fields, json!({"left_out": placed.left_out}))
        }
        Outcome::Infeasible { conflict, .. } => {
            verdict("infeasible", Vec::new(), Some(core(cluster, conflict)), None)
        }
        Outcome::Unknown { undecided, .. } => verdict("unknown", Vec::new(), None, Some(undecided)),
    }
}

fn row(row: &Row<'_>) -> Value {
    let own = json!({
        "name": row.scenario.name,
        "values": row.scenario.values.iter().cloned().collect::<IndexMap<_, _>>(),
        "now": row.cluster.now(),
        "headroom": row.headroom,
        "waits": row.waits,
        "stranded_gpus": null, "whole_nodes": null, "free_gpus": null, "free_cores": null,
        "warnings": row.plan.warnings,
    });
    merged(merged(own, json!(row.left)), outcome(&row.cluster, &row.prelude, &row.plan))
}

fn purchase(
    row: &Row<'_>,
    question: &PurchaseQuestion,
    Purchase { cluster, bought }: &Purchase,
) -> Value {
    let common = json!({
        "scenario": row.scenario.name, "minimise": question.purchase_objective,
        "optimal": false, "nodes": null, "cost": null, "order": [], "waits": null,
    });
    match bought {
        Bought::Enough { counts, cost, optimal, plan, waits } => {
            let order = izip!(&question.offers, counts).map(|(offer, &count)| {
                json!({
                    "offer": offer.name, "model": offer.nodes.template.name, "count": count,
                    "price": offer.price.map(Price::amount), "names": offer.nodes.names[..count],
                })
            });
            let totals = json!({
                "optimal": optimal,
                "nodes": counts.iter().sum::<usize>(),
                "cost": cost.map(Price::amount),
                "order": order.collect_vec(),
                "waits": waits,
            });
            merged(merged(common, totals), outcome(cluster, &row.prelude, plan))
        }
        Bought::NoneEnough(plan) => merged(common, outcome(cluster, &[], plan)),
        Bought::TooSlow => merged(common, verdict("infeasible", Vec::new(), None, None)),
        Bought::Unknown => merged(common, verdict("unknown", Vec::new(), None, None)),
    }
}

fn losses(cluster: &Cluster, losses: &Losses) -> Value {
    let names = losses.nodes.iter().map(|node| &cluster.nodes[node].name).collect_vec();
    let solved = cluster.nodes.hostlist(losses.solved.iter());
    let own = json!({"group": losses.group, "nodes": names, "solved": solved});
    let outcome = match &losses.outcome {
        LossOutcome::Fits(commands) => verdict("placed", lines(cluster, commands), None, None),
        LossOutcome::Breaks(found) => verdict(
            "infeasible",
            Vec::new(),
            found.as_ref().map(|found| core(cluster, found)),
            None,
        ),
        LossOutcome::Unknown(undecided) => verdict("unknown", Vec::new(), None, Some(undecided)),
    };
    merged(own, outcome)
}
