//! Results for a terminal, within 80 columns. Only commands run longer, so that each can be copied
//! as one line.

pub(super) mod no;

use indexmap::IndexMap;
use itertools::{Itertools, chain};

pub(crate) use super::frame::Detail;
use super::frame::{caveats_in, cited, unfolding, with_times};
use super::rows::{self, Row};
use super::{changes, counted, listed, maintenance, owner, picture, printable, wrapped};
use crate::cluster::{Cluster, IdSet, NodeId};
use crate::plan::existing::Difference;
use crate::plan::{
    Differences, Enforced, OptimalityGap, Outcome, Placed, Plan, Undecided, UndecidedReason,
};
use crate::solver::Goal;
use crate::wording::abridged;

/// A folded plan has its picture if it then still fits in so many lines.
const SCREEN: usize = 24;
/// More commands than this, or longer ones, are for a script and not for reading.
const MAX_COMMANDS_SHOWN: usize = 30;
const MAX_COMMAND_BYTES: usize = 8000;
/// Up to this many reservations each get lines of their own for what holds them and for the owner.
const MAX_TOLD_SINGLY: usize = 4;
/// More reservations than this are counted.
const MAX_LISTED: usize = 40;

/// A series that has to move can be on other nodes at each date.
const MAX_ROWS_OF_ENTRY: usize = 8;

pub(crate) fn plan(cluster: &Cluster, plan: &Plan) -> String {
    plan_in(Detail::Folded, cluster, plan)
}

pub(crate) fn plan_in(detail: Detail, cluster: &Cluster, plan: &Plan) -> String {
    let Outcome::Placed(placed) = &plan.outcome else {
        return with_times(&cluster.clock, &(verdict(detail, cluster, plan) + &instead(plan)));
    };
    let mut folded = Vec::new();
    let mut section = |text: String, is_short: bool, name: String| {
        let is_shown = is_short || text.is_empty() || detail == Detail::Full;
        folded.extend((!is_shown).then_some(name));
        if is_shown { text } else { String::new() }
    };
    let count = placed.commands().count();
    let lines =
        placed.commands().map(|command| format!("  {}\n", printable(&command.line(cluster))));
    let lines = lines.collect::<String>();
    let are_few = count <= MAX_COMMANDS_SHOWN && lines.len() <= MAX_COMMAND_BYTES;
    let commands = match section(lines, are_few, "the commands".into()) {
        _ if count == 0 => "No commands are needed.\n".into(),
        lines if lines.is_empty() => wrapped(
            "",
            &format!(
                "It takes {}. --format script has them, with checks and a rollback.",
                counted(count, "command")
            ),
        ),
        lines => format!("Commands (--format script adds checks and a rollback):\n{lines}"),
    };
    let are_few = plan.owner_jobs.len() <= MAX_TOLD_SINGLY;
    // The owner's line is one more thing to run, so it follows the commands without a gap.
    let jobs = owner::jobs(&plan.owner_jobs).trim_start().to_owned();
    let ways = counted(plan.protections.len(), "way");
    let rest = [
        format!("\n{commands}"),
        section(jobs, are_few, "each owner's sbatch line".into()),
        caveats_in(detail, cluster, &plan.warnings),
        section(
            changes::protections(&plan.protections),
            false,
            format!("{ways} to protect the memory [memory-protection]"),
        ),
        instead(plan),
    ];
    let rest = with_times(&cluster.clock, &rest.concat());
    let top = overview(detail, cluster, plan, placed) + &changes::text(plan);

    let pictured = rows::pictured(cluster, placed);
    let nodes: IdSet<NodeId> = pictured.iter().map(|placement| placement.node).collect();
    let is_worth_drawing = detail == Detail::Full || nodes.len() <= MAX_LISTED;
    let picture = is_worth_drawing.then(|| picture::draw(cluster, &nodes, &pictured));
    let picture = match (picture, detail) {
        _ if nodes.is_empty() => String::new(),
        (Some(picture), Detail::Full) => format!("\n{}", picture.with_key()),
        (picture, _) => {
            let drawn = picture.map(|picture| format!("\n{}", picture.nodes.join("\n")));
            let used = top.lines().count() + rest.lines().count() + usize::from(!folded.is_empty());
            let drawn = drawn.filter(|drawn| used + drawn.lines().count() <= SCREEN);
            folded.extend(drawn.is_none().then(|| "a picture of the nodes".to_owned()));
            drawn.unwrap_or_default()
        }
    };
    format!("{top}{picture}{rest}{}", unfolding(folded))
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
pub(super) fn verdict(detail: Detail, cluster: &Cluster, plan: &Plan) -> String {
    let body = match &plan.outcome {
        Outcome::Placed(placed) => overview(detail, cluster, plan, placed),
        Outcome::Infeasible { conflict, others, .. } => {
            no::text(cluster, &chain([conflict], others).collect_vec(), detail)
        }
        Outcome::Unknown { undecided, repairs } => {
            let causes = undecided.causes.iter().map(|cause| wrapped("  ", &cited(cause))).join("");
            let ways_out = no::ways_out(repairs, true);
            format!("{}{causes}{ways_out}", wrapped("", undecided_headline(undecided)))
        }
    };
    body + &changes::text(plan) + &caveats_in(detail, cluster, &plan.warnings)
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

pub(super) fn heading(plan: &Plan, placed: &Placed) -> String {
    let [created, _] = changes::created_and_kept(plan);
    let names = placed.placements.iter().map(|made| &made.request).dedup();
    match (created.len(), names.count() + placed.license_holds.len() - created.len()) {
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
            // The objectives have nothing to say of licences and maintenance.
            let has_totals = !rows::by_entry(placed).is_empty();
            let totals =
                if has_totals { format!(": {}", placed.totals.in_words()) } else { String::new() };
            format!("Placed {} ({quality}{totals}).", counted(new, "reservation"))
        }
    }
}

fn overview(detail: Detail, cluster: &Cluster, plan: &Plan, placed: &Placed) -> String {
    let summary = changes::summary(plan);
    let mut text =
        wrapped("", &heading(plan, placed)) + &summary + if summary.is_empty() { "" } else { "\n" };
    text.extend(placed.gap.map(|gap| wrapped("", &gap_sentence(gap))));
    let entries = rows::by_entry(placed);
    let count = entries.len();
    let shown = detail.of(count, MAX_LISTED);
    let is_single = detail == Detail::Full || count <= MAX_TOLD_SINGLY;
    let mut by_fact = IndexMap::<String, Vec<&str>>::new();
    for (position, rows) in entries.iter().enumerate() {
        let all = Row::joining(rows);
        text.extend((position < shown).then(|| entry(detail, cluster, &all, rows)));
        for fact in facts(cluster, &all) {
            match is_single {
                true => text += &wrapped("    ", &fact),
                false => by_fact.entry(fact).or_default().push(rows[0].first().entry()),
            }
        }
    }
    text.extend(
        (count > shown).then(|| format!("  ... and {} more, which --full lists.\n", count - shown)),
    );
    for (fact, names) in by_fact {
        let names = if names.len() == count { "each".into() } else { abridged(names) };
        text += &wrapped("  ", &format!("For {names}, {fact}."));
    }
    for [name, licenses, when] in rows::of_licenses(cluster, placed) {
        text += &wrapped("  ", &format!("{name}: {licenses}, {when}"));
    }
    text.extend(
        placed.maintenance.iter().map(|downtime| maintenance::text(detail, cluster, downtime)),
    );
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
        Goal::IdleGpus => format!("idles fewer than {}", counted(gap.at_least, "GPU-hour")),
        Goal::IdleNodes => format!("idles fewer than {}", counted(gap.at_least, "node-hour")),
        _ => unreachable!("a tie-break leaves no gap"),
    };
    format!(
        "The gap is {:.2}%: no plan {best}, against {} here.",
        100.0 * gap.relative(),
        gap.goal.shown(gap.reached)
    )
}

/// `all` has the placements of all the `rows`.
fn entry(detail: Detail, cluster: &Cluster, all: &Row<'_>, rows: &[Row<'_>]) -> String {
    let share = |row: &Row<'_>| {
        let nodes = match detail {
            Detail::Folded => super::study::some_nodes(cluster, row.nodes.iter().copied()),
            Detail::Full => cluster.nodes.hostlist(row.nodes.iter().copied()),
        };
        let place = if row.nodes.len() > 1 { format!("each of {nodes}") } else { nodes };
        match row.first().whole_node {
            true => format!("all of {place}"),
            false => format!("{} on {place}", listed(row.amounts(cluster))),
        }
    };
    let is_one_total = rows.len() > 1
        && rows.iter().all(|row| !row.first().whole_node && row.gpus_held().is_some())
        && all.placements.iter().map(|made| made.schedule.occasion()).all_equal();
    let is_one_reservation = all.placements.iter().map(|made| &made.request).all_equal();
    let line = |row: &Row<'_>| match is_one_total {
        true if is_one_reservation => wrapped("    ", &share(row)),
        true => wrapped("    ", &format!("{}: {}", row.name(), share(row))),
        false => wrapped("  ", &format!("{}: {}, {}", row.name(), share(row), row.when(cluster))),
    };
    let mut text = String::new();
    if is_one_total {
        let gpus = all.placements.iter().map(|made| made.holding.gpus.len()).sum();
        let gpus = rows::gpus_of(cluster, all.first(), gpus).unwrap_or_default();
        let kept = if all.placements.iter().all(|made| made.existing) { " (exists)" } else { "" };
        let nodes = counted(all.nodes.len(), "node");
        let name = all.first().entry();
        text +=
            &wrapped("  ", &format!("{name}{kept}: {gpus} over {nodes}, {}", all.when(cluster)));
    }
    let shown = detail.of(rows.len(), MAX_ROWS_OF_ENTRY);
    text.extend(rows.iter().take(shown).map(line));
    text.extend(
        (rows.len() > shown)
            .then(|| format!("    ... and {} more, which --full lists.\n", rows.len() - shown)),
    );
    text
}

/// How far one entry's placements can be relied on.
fn facts(cluster: &Cluster, all: &Row<'_>) -> impl Iterator<Item = String> + use<> {
    let gpus = all.gpus_held().map_or(String::new(), |word| format!(", GPUs {word}"));
    let memory =
        if all.placements.iter().any(|made| made.memory.is_some()) { ", memory no" } else { "" };
    let held = (!all.first().whole_node).then(|| format!("held by Slurm: cores yes{gpus}{memory}"));
    let is_usable = all.placements.iter().all(|made| made.usable(cluster) == Enforced::Yes);
    chain(held, (!is_usable).then(|| "whether the owner's job starts: unknown".to_owned()))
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
