//! Results for a terminal, within 80 columns. Only commands run longer, so that each can be copied
//! as one line.

use itertools::Itertools;

use super::conflict::Wording;
use super::frame::{caveats, cited};
use super::{changes, counted, listed, owner, picture, printable, wrapped};
use crate::cluster::Cluster;
use crate::plan::existing::Difference;
use crate::plan::{
    Differences, Enforced, OptimalityGap, Outcome, Placed, Placement, Plan, Repair, Undecided,
    UndecidedReason,
};
use crate::solver::Goal;

pub(crate) fn plan(cluster: &Cluster, plan: &Plan) -> String {
    let Outcome::Placed(placed) = &plan.outcome else {
        return verdict(cluster, plan) + &instead(plan);
    };
    let nodes = placed.placements.iter().map(|placement| placement.node).collect();
    let picture = if placed.placements.is_empty() {
        String::new()
    } else {
        format!("\n{}", picture::draw(cluster, &nodes, &placed.placements))
    };
    let commands = placed
        .commands()
        .map(|command| format!("  {}\n", printable(&command.line(cluster))))
        .join("");
    let commands = match commands.is_empty() {
        true => "No commands are needed.\n".into(),
        false => format!("Commands (--format script adds checks and a rollback):\n{commands}"),
    };
    let overview = overview(cluster, plan, placed);
    let caveats = caveats(cluster, &plan.warnings);
    let mut text = format!("{overview}{}{picture}{caveats}\n{commands}", changes::text(plan));
    text += &owner::jobs(&plan.owner_jobs);
    text += &changes::protections(&plan.protections);
    text + &instead(plan)
}

/// What would hold where the plan's GPUs leak, or where there is no plan.
pub(super) fn instead(plan: &Plan) -> String {
    let mut text = owner::setup(plan.setup.as_ref(), matches!(plan.outcome, Outcome::Placed(_)));
    for repair in &plan.alternatives {
        text += &format!(
            "\nTo really hold it with no change to the site:\n{}",
            wrapped("  ", &repair.summary)
        );
    }
    text
}

/// The result and its warnings, without pictures or commands.
pub(super) fn verdict(cluster: &Cluster, plan: &Plan) -> String {
    let body = match &plan.outcome {
        Outcome::Placed(placed) => overview(cluster, plan, placed),
        Outcome::Infeasible { conflict, repairs, .. } => {
            let wording = Wording { cluster, conflict };
            let reasons = wording.reasons().iter().map(|reason| wrapped("  ", reason)).join("");
            let kind = match conflict.hopeless.is_empty() {
                true if !conflict.minimal => "",
                true if !conflict.waiting_helps => {
                    "Waiting does not help, though it would fit on the empty cluster.\n"
                }
                true => "This is not-now: on the empty cluster, it would fit.\n",
                false => "This is never: it would not fit on the empty cluster either.\n",
            };
            format!("{}{reasons}{}{kind}", wrapped("", &wording.headline()), ways_out(repairs))
        }
        Outcome::Unknown { undecided, repairs } => {
            let causes = undecided.causes.iter().map(|cause| wrapped("  ", &cited(cause))).join("");
            format!("{}{causes}{}", wrapped("", undecided_headline(undecided)), ways_out(repairs))
        }
    };
    body + &changes::text(plan) + &caveats(cluster, &plan.warnings)
}

pub(super) fn undecided_headline(undecided: &Undecided) -> &'static str {
    match undecided.why {
        UndecidedReason::TimeLimit if undecided.interrupted => {
            "Unknown: interrupted before a plan or a proof was found."
        }
        UndecidedReason::TimeLimit => {
            "Unknown: time ran out before a plan or a proof was found. Raise --time-limit."
        }
        UndecidedReason::NoCommandFound if undecided.always_refused => {
            "No commands: the amounts fit, but only with GPUs and cores on different sockets, \
             which the controller refuses however it is spelled."
        }
        UndecidedReason::NoCommandFound => {
            "Unknown: the amounts fit, but no commands were found that make the controller hold \
             them."
        }
        UndecidedReason::NotModelled => {
            "Unknown: scarve cannot predict what the controller does here."
        }
        UndecidedReason::TooLarge => {
            "Unknown: this is too large for the compact model. Plan without --solver compact."
        }
    }
}

fn ways_out(repairs: &[Repair]) -> String {
    let lines = repairs
        .iter()
        .zip(1..)
        .map(|(repair, number)| wrapped(&format!("  {number}. "), &repair.summary))
        .join("");
    match repairs.len() {
        0 => lines,
        1 => format!("This works:\n{lines}"),
        _ => format!("Any one of these works:\n{lines}"),
    }
}

fn by_request(placed: &Placed) -> impl Iterator<Item = &[Placement]> {
    placed.placements.chunk_by(|one, other| one.request == other.request)
}

pub(super) fn heading(plan: &Plan, placed: &Placed) -> String {
    let [created, _] = changes::created_and_kept(plan);
    match (created.len(), by_request(placed).count() - created.len()) {
        (0, 0) if placed.steps.is_empty() => "Nothing is placed.".to_owned(),
        (0, 0) => "Nothing is placed, and there is something to delete.".to_owned(),
        (0, kept) if placed.steps.is_empty() => {
            format!("{} already as requested.", counted(kept, "reservation"))
        }
        (0, kept) => {
            format!("{} as requested once the commands have run.", counted(kept, "reservation"))
        }
        (new, _) => {
            let quality = if placed.gap.is_none() { "optimal" } else { "not proved optimal" };
            let totals = placed.totals.in_words();
            format!("Placed {} ({quality}: {totals}).", counted(new, "reservation"))
        }
    }
}

fn overview(cluster: &Cluster, plan: &Plan, placed: &Placed) -> String {
    let summary = changes::summary(plan);
    let mut text =
        wrapped("", &heading(plan, placed)) + &summary + if summary.is_empty() { "" } else { "\n" };
    text.extend(placed.gap.map(|gap| wrapped("", &gap_sentence(gap))));
    for placements in by_request(placed) {
        text += &request(cluster, placements);
    }
    if !placed.left_out.is_empty() {
        text += &wrapped("  ", &format!("Left out, being optional: {}.", listed(&placed.left_out)));
    }
    text + &super::impact::text(plan)
}

fn gap_sentence(gap: OptimalityGap) -> String {
    let best = match gap.goal {
        Goal::LeftOut(priority) => {
            format!(
                "leaves out fewer than {} of priority {priority}",
                counted(gap.at_least, "request")
            )
        }
        Goal::Objective(objective) => objective.fewer_than_in_words(gap.at_least),
        Goal::Split | Goal::Rank => unreachable!("a tie-break leaves no gap"),
    };
    format!(
        "The gap is {:.2}%: no plan {best}, against {} here.",
        100.0 * gap.relative(),
        gap.goal.shown(gap.reached)
    )
}

fn request(cluster: &Cluster, placements: &[Placement]) -> String {
    let first = &placements[0];
    let node = &cluster.nodes[first.node];
    let holding = &first.holding;
    let nodes = cluster.nodes.hostlist(placements.iter().map(|placement| placement.node));
    let place = if placements.len() > 1 { format!("each of {nodes}") } else { nodes };
    let when = cluster.clock.say_schedule(&first.schedule);
    let kept = if first.existing { " (exists)" } else { "" };
    let is_usable = placements.iter().all(|placement| placement.usable(cluster) == Enforced::Yes);
    let doubt = if is_usable {
        String::new()
    } else {
        wrapped("    ", "whether the owner's job starts: unknown")
    };
    if first.whole_node {
        return wrapped("  ", &format!("{}{kept}: all of {place}, {when}", first.request)) + &doubt;
    }
    let gpus = holding.gpus.iter().next().map(|gpu| node.gpu(gpu).kind.counted(holding.gpus.len()));
    let amounts = gpus
        .iter()
        .cloned()
        .chain([counted(holding.cores.len(), "core")])
        .chain(first.memory.map(|memory| memory.to_string()));
    let worst = [Enforced::No, Enforced::Unknown]
        .into_iter()
        .find(|level| placements.iter().any(|placement| placement.gpus_enforced == *level));
    let gpus_held = gpus.as_ref().map(|_| match worst {
        Some(Enforced::No) => ", GPUs no",
        Some(_) => ", GPUs unknown",
        None => ", GPUs yes",
    });
    let held = format!(
        "held by Slurm: cores yes{}{}",
        gpus_held.unwrap_or_default(),
        first.memory.map_or("", |_| ", memory no")
    );
    wrapped("  ", &format!("{}{kept}: {} on {place}, {when}", first.request, listed(amounts)))
        + &wrapped("    ", &held)
        + &doubt
}

pub(crate) fn differences(differences: &Differences) -> String {
    let one = |(name, lines): &(String, Vec<Difference>)| {
        format!(
            "the reservation {name} exists and differs from its request:\n  {}\n",
            lines.iter().join("\n  ")
        )
    };
    differences.0.iter().map(one).join("")
        + "Change the request to match, give it another name, or plan with --replace to change the \
           reservation."
}
