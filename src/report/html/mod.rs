//! Results as one self-contained page. `maud` escapes every value, and only the page's own style
//! and script are not.

mod map;
pub(super) mod page;
mod studies;
mod timeline;

use itertools::{Itertools, chain};
use maud::{Markup, html};

pub(crate) use studies::{capacity, whatif};

use super::conflict::Wording;
use super::frame::legend;
use super::json::lines;
use super::rows::{self, Row};
use super::show::Shown;
use super::study::sheet::Table;
use super::study::some_nodes;
use super::{counted, listed, maintenance, show, text};
use crate::cluster::{Cluster, IdSet, NodeId};
use crate::command::Remedy;
use crate::plan::{Alteration, Conflict, Outcome, OwnerJob, Placed, Plan, Repair, Setup};
use page::{Page, commands, table};

/// More commands than this are folded.
const COMMANDS_SHOWN: usize = 30;

pub(crate) fn show(shown: &Shown<'_>) -> String {
    let Shown { cluster, nodes, .. } = *shown;
    let body = html! {
        (table(&shown.table()))
        @for sentence in shown.legend() { p.legend { (sentence) } }
        (map::draw(cluster, nodes, &[]))
        (timeline::draw(cluster, nodes, None))
    };
    let lead = format!("{}.", show::size(cluster));
    Page { cluster, title: "What is on each node", lead: &lead, warnings: &shown.warnings() }
        .around(body)
}

/// The commands to copy, and under them what their times are.
fn timed(cluster: &Cluster, lines: &[String]) -> Markup {
    let times = legend(&cluster.clock, &lines.join("\n"));
    html! { (commands(lines)) @if !times.is_empty() { p.legend { (times.join("; ")) "." } } }
}

fn conflicts(cluster: &Cluster, all: &[&Conflict]) -> Markup {
    html! {
        @for (&conflict, number) in all.iter().zip(1..) {
            @let wording = Wording { cluster, conflict };
            @if all.len() == 1 { h2 { "Why" } } @else {
                h2 { "Conflict " (number) ": " (wording.headline()) }
            }
            @for reason in wording.reasons() { p { (reason) } }
            @if let Some(kind) = wording.kind() { p { (kind) } }
            @if all.len() > 1 { (ways_out(cluster, &conflict.ways_out, false)) }
        }
    }
}

pub(crate) fn plan(cluster: &Cluster, plan: &Plan) -> String {
    let (lead, nodes, body) = match &plan.outcome {
        Outcome::Placed(placed) => {
            let nodes = placed.placements.iter().map(|placement| placement.node).collect();
            (text::heading(plan, placed), nodes, reservations(cluster, placed))
        }
        Outcome::Infeasible { conflict, others, repairs } => {
            let all = chain([conflict], others).collect_vec();
            let supplies = all.iter().flat_map(|conflict| &conflict.supplies);
            let nodes = supplies.flat_map(|supply| supply.nodes.iter().copied()).collect();
            let why = conflicts(cluster, &all);
            match others.is_empty() {
                true => {
                    let body = html! { (why) (ways_out(cluster, repairs, true)) };
                    (Wording { cluster, conflict }.headline(), nodes, body)
                }
                false => (text::no::lead(&all), nodes, why),
            }
        }
        Outcome::Unknown { undecided, repairs } => {
            let causes =
                html! { @for cause in &undecided.causes { p { (super::frame::cited(cause)) } } };
            (
                text::undecided_headline(undecided).into(),
                IdSet::default(),
                html! { (causes) (ways_out(cluster, repairs, true)) },
            )
        }
    };
    let nodes: IdSet<NodeId> = if nodes.is_empty() { cluster.nodes.ids().collect() } else { nodes };
    let placed = placed(plan);
    let pictured = placed.map_or(Vec::new(), |placed| rows::pictured(cluster, placed));
    let body = html! {
        (body)
        @if let Some(words) = super::impact::sentences(plan) { p { (words) } }
        (changes(&plan.changes))
        @if let Some(placed) = placed.filter(|placed| !placed.steps.is_empty()) {
            h2 { "Commands" }
            p {
                "Run them in this order. "
                code { "--format script" } " adds checks and a rollback."
            }
            @let lines = lines(cluster, placed.commands());
            details open[lines.len() <= COMMANDS_SHOWN] {
                summary { (counted(lines.len(), "command")) }
                (timed(cluster, &lines))
            }
        }
        (owner_jobs(&plan.owner_jobs))
        (protections(&plan.protections))
        @if let Some(setup) = &plan.setup { (site_change(cluster, setup)) }
        @if !plan.alternatives.is_empty() { (ways_out(cluster, &plan.alternatives, true)) }
        (map::draw(cluster, &nodes, &pictured))
        (timeline::draw(cluster, &nodes, placed))
    };
    Page { cluster, title: "Reservation plan", lead: &lead, warnings: &plan.warnings }.around(body)
}

fn owner_jobs(jobs: &[OwnerJob]) -> Markup {
    html! {
        @if !jobs.is_empty() {
            h2 { "For the owner" }
            p {
                "Each line is followed by the job's script. "
                (super::owner::not_checked(jobs).unwrap_or_default())
            }
            (commands(&jobs.iter().map(|job| job.command.clone()).collect_vec()))
        }
    }
}

fn site_change(cluster: &Cluster, setup: &Setup) -> Markup {
    html! {
        h2 { "To really hold it, change the site" }
        p { (setup.summary) }
        @for (file, own) in &setup.config.iter().chunk_by(|conf| conf.file) {
            p { "In " code { (file) } ", in place of any lines that begin the same:" }
            (commands(&own.map(|conf| conf.line.clone()).collect_vec()))
        }
        p { "Then:" }
        (timed(cluster, &setup.commands))
        @for effect in &setup.side_effects { p.note { (effect) } }
        @for warning in &setup.warnings { p.note { (super::frame::cited(warning)) } }
    }
}

fn placed(plan: &Plan) -> Option<&Placed> {
    if let Outcome::Placed(placed) = &plan.outcome { Some(placed) } else { None }
}

fn reservations(cluster: &Cluster, placed: &Placed) -> Markup {
    let row = |row: &Row<'_>| {
        vec![
            row.name(),
            some_nodes(cluster, row.nodes.iter().copied()),
            if row.first().whole_node {
                "all of it".into()
            } else {
                row.amounts(cluster).join(", ")
            },
            row.when(cluster),
            row.gpus_held().unwrap_or_default().into(),
        ]
    };
    let on_nodes = rows::by_entry(placed);
    let licenses = rows::of_licenses(cluster, placed).into_iter();
    let licenses =
        licenses.map(|[name, what, when]| vec![name, String::new(), what, when, String::new()]);
    let rows = on_nodes.iter().flatten().map(row).chain(licenses).collect_vec();
    let header = ["Reservation", "Nodes", "On each", "When", "GPUs held by Slurm"];
    html! {
        @if !rows.is_empty() || placed.maintenance.is_empty() {
            (table(&Table::new(&header, rows).trimmed()))
        }
        @for downtime in &placed.maintenance {
            p { (maintenance::headline(cluster, downtime)) "." }
            @let sentences = maintenance::sentences(text::Detail::Full, cluster, downtime);
            ul { @for sentence in sentences { li { (sentence) } } }
        }
        @if !placed.left_out.is_empty() {
            p { "Left out, being optional: " (listed(&placed.left_out)) "." }
        }
    }
}

fn changes(changes: &[Alteration]) -> Markup {
    html! {
        @for change in changes {
            h2 { (super::changes::heading(change)) }
            @let rows = change.differences.iter().map(|one| {
                vec![one.key.to_string(), one.found.clone(), one.wanted.clone()]
            });
            @if !change.differences.is_empty() {
                (table(&Table::new(&["Key", "It has", "It gets"], rows)))
            }
            @for note in &change.notes { p.note { (note) } }
        }
    }
}

fn protections(offers: &[Remedy]) -> Markup {
    html! {
        @if !offers.is_empty() { details {
            summary { "To protect the memory too, do one of these afterwards" }
            ol { @for offer in offers { li {
                (offer.summary)
                @if !offer.commands.is_empty() { (commands(&offer.commands)) }
                @if !offer.slurm_conf.is_empty() {
                    p.note { "In slurm.conf:" }
                    (commands(&offer.slurm_conf))
                }
                @if !offer.side_effects.is_empty() {
                    p.note { "Side effects: " (offer.side_effects.join(" ")) }
                }
            } } }
        } }
    }
}

fn ways_out(cluster: &Cluster, repairs: &[Repair], is_alone: bool) -> Markup {
    html! {
        @if !repairs.is_empty() {
            @let title = text::no::ways_title(repairs.len(), is_alone);
            @if is_alone { h2 { (title) } } @else { h3 { (title) } }
            ol { @for repair in repairs { li {
                (repair.summary)
                @if !repair.commands.is_empty() {
                    details {
                        summary { "Commands" }
                        (timed(cluster, &lines(cluster, &repair.commands)))
                    }
                }
            } } }
        }
    }
}
