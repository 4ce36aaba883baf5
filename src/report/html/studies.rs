//! The pages of `capacity` and `whatif`.

use itertools::Itertools;
use maud::{Markup, html};

use super::page::{Page, blocks, commands, percent, table, verdict};
use super::{map, placed, timeline};
use crate::cluster::Cluster;
use crate::command::Command;
use crate::plan::{Placed, Placement};
use crate::report::frame::Detail;
use crate::report::json::lines;
use crate::report::rows;
use crate::report::study::{capacity as of_capacity, questions, waits, whatif as of_whatif};
use crate::request::study::Sweep;
use crate::study::{Bought, Capacity, Findings, Moment, Purchase, Row};
use crate::wording::counted;

/// Beyond this many in a page, the rest are left to JSON.
const MAX_COMMANDS: usize = 5000;
/// Shades of the heat map, from no headroom to the most.
const SHADES: usize = 4;

pub(crate) fn capacity(cluster: &Cluster, capacity: &Capacity) -> String {
    let mut commands_left = MAX_COMMANDS;
    let today = &capacity.views[0];
    let filled = today.mix().map_or(&[][..], |count| &count.made.placements);
    let body = html! {
        (blocks(&of_capacity::blocks(cluster, capacity)))
        p.legend {
            "Copies were replayed through a model of the controller, "
            "and it is proved that no more than \"at most\" fit. "
            "Stranded GPUs, free GPUs and whole nodes are what those copies leave. "
            "The map shows today's cluster with as many copies of all the requests as fit."
        }
        (picture(cluster, filled))
        h2 { "Commands" }
        p { "Each list is an alternative to the others." }
        @for view in capacity.views.iter().filter(|view| view.moment != Moment::Empty) {
            @let from = match view.moment {
                Moment::From(date) => cluster.clock.say(date),
                _ => "today".into(),
            };
            @for count in view.counts().filter(|count| count.copies > 0) {
                @let names = count.requests.join(" + ");
                @let title = format!("{} x {names}, from {from}", count.copies);
                (folded(&title, cluster, count.made.commands.iter().collect(), &mut commands_left))
            }
        }
    };
    Page {
        cluster,
        title: "Capacity",
        lead: &of_capacity::headline(capacity),
        warnings: &capacity.warnings,
    }
    .around(body)
}

fn picture(cluster: &Cluster, placements: &[Placement]) -> Markup {
    let nodes = cluster.nodes.ids().collect();
    let placed = Placed { placements: placements.to_vec(), ..Placed::nothing(cluster) };
    html! {
        (map::draw(cluster, &nodes, &rows::pictured(cluster, &placed)))
        (timeline::draw(cluster, &nodes, Some(&placed)))
    }
}

fn folded(
    title: &str,
    cluster: &Cluster,
    list: Vec<&Command>,
    commands_left: &mut usize,
) -> Markup {
    let is_shown =
        commands_left.checked_sub(list.len()).inspect(|left| *commands_left = *left).is_some();
    html! {
        details.rest {
            summary { (title) " (" (counted(list.len(), "command")) ")" }
            @if is_shown {
                (commands(&lines(cluster, list)))
            } @else {
                p { code { "--format json" } " has them." }
            }
        }
    }
}

pub(crate) fn whatif(findings: &Findings<'_>) -> String {
    let study = findings.study;
    let mut commands_left = MAX_COMMANDS;
    let (single, swept): (Vec<&Row<'_>>, Vec<_>) =
        findings.rows.iter().partition(|row| row.scenario.values.is_empty());
    let bought = match (&study.purchase, &findings.purchase) {
        (Some(question), Some(Purchase { cluster, bought: Bought::Enough { plan, .. } })) => {
            placed(plan).map(|placed| (cluster, &findings.rows[question.scenario].prelude, placed))
        }
        _ => None,
    };
    let baseline = &findings.rows[0];
    let (drawn, cluster, placements) = match bought {
        Some((cluster, _, placed)) => {
            ("the requests on the cluster after the purchase", cluster, &placed.placements[..])
        }
        None => (
            "the baseline",
            &*baseline.cluster,
            placed(&baseline.plan).map_or(&[][..], |placed| &placed.placements),
        ),
    };
    let body = html! {
        h2 { "Scenarios" }
        (table(&of_whatif::table(single.iter().copied())))
        p.legend {
            "Headroom is how many more times all the required requests would fit, "
            "and + means at least. "
            "A stranded GPU is unreserved, but every core beside it is reserved. "
            "Whole nodes have no job and no reservation."
        }
        (remarks(single.iter().copied()))
        @for sweep in &study.sweeps {
            @let rows = &findings.rows[sweep.points.clone()];
            h2 { (of_whatif::sweep_title(sweep)) }
            @if sweep.axes.len() == 1 { (chart(sweep, rows)) } @else { (heat_map(sweep, rows)) }
            details.rest {
                summary { "Every figure and conflict" }
                (table(&of_whatif::table(rows)))
                (remarks(rows.iter()))
            }
        }
        (blocks(&waits::blocks(findings, &findings.rows)))
        (blocks(&questions::purchase(findings)))
        (blocks(&questions::resilience(Detail::Folded, findings)))
        (picture(cluster, placements))
        p.legend { "The map and the timeline show " (drawn) "." }
        h2 { "Commands" }
        p { "Each list works once the cluster is as its scenario says." }
        @if let Some((cluster, prelude, placed)) = bought {
            @let list = prelude.iter().chain(placed.commands()).collect();
            (folded("After the purchase", cluster, list, &mut commands_left))
        }
        @for row in single.iter().chain(&swept) {
            @if let Some(placed) = placed(&row.plan) {
                @let list = row.prelude.iter().chain(placed.commands()).collect();
                (folded(&row.scenario.label(), &row.cluster, list, &mut commands_left))
            }
        }
    };
    let title = study.title.as_deref().unwrap_or("What-if study");
    let lead = of_whatif::headline(findings);
    Page {
        cluster: &baseline.cluster,
        title,
        lead: &lead,
        warnings: &of_whatif::warnings(findings),
    }
    .around(body)
}

fn remarks<'r>(rows: impl Iterator<Item = &'r Row<'r>>) -> Markup {
    html! {
        @for row in rows {
            @if let Some(words) = of_whatif::remark(row) {
                p.note { b { (row.scenario.label()) ":" } " " (words) }
            }
        }
    }
}

/// A line of bars for each value.
fn chart(sweep: &Sweep, rows: &[Row<'_>]) -> Markup {
    type Measure = fn(&Row<'_>) -> Option<(usize, String)>;
    let mut measures: [(&str, Measure); 3] = [
        ("Headroom", |row| {
            row.headroom.map(|headroom| (headroom.copies, of_whatif::headroom(headroom)))
        }),
        ("Free GPUs", |row| row.left.map(|left| (left.free_gpus, left.free_gpus.to_string()))),
        ("Whole nodes", |row| {
            row.left.map(|left| (left.whole_nodes, left.whole_nodes.to_string()))
        }),
    ];
    if rows.iter().any(|row| row.waits.is_some()) {
        measures[2] = ("Mean wait", |row| {
            let found = row.waits.as_ref()?;
            Some((found.all.waits.mean_wait_seconds? as usize, waits::mean(found)))
        });
    }
    let highest = measures.map(|(_, measure)| {
        rows.iter().filter_map(measure).map(|(value, _)| value).max().unwrap_or(0)
    });
    html! {
        div.scroll { table.chart {
            thead { tr {
                th { (of_whatif::axis_name(&sweep.axes[0].0)) }
                th { "Fits" }
                @for (title, _) in measures { th { (title) } }
            } }
            tbody { @for row in rows { tr {
                th scope="row" { (row.scenario.values[0].1) }
                td { (verdict(of_whatif::verdict(row))) }
                @for ((_, measure), highest) in measures.iter().zip(highest) { td {
                    @if let Some((value, label)) = measure(row) {
                        i style={ "width:" (percent(0.75 * value as f64, highest as f64)) } {}
                        (label)
                    }
                } }
            } } }
        } }
    }
}

fn heat_map(sweep: &Sweep, rows: &[Row<'_>]) -> Markup {
    let down = &sweep.axes[0].1;
    let across = &sweep.axes[1].1;
    let copies = |row: &Row<'_>| row.headroom.map_or(0, |headroom| headroom.copies);
    let most = rows.iter().map(copies).max().unwrap_or(0).max(1);
    let class = |row: &Row<'_>| match of_whatif::verdict(row) {
        "yes" => format!("shade{}", (copies(row) * SHADES).div_ceil(most)),
        other => other.to_owned(),
    };
    html! {
        div.scroll { table.heat {
            thead { tr { td {} @for value in across { th { (value) } } } }
            tbody { @for (value, line) in down.iter().zip_eq(rows.chunks(across.len())) { tr {
                th scope="row" { (value) }
                @for row in line {
                    td.(class(row)) title=[of_whatif::remark(row)] {
                        (of_whatif::verdict(row))
                        @if let Some(headroom) = row.headroom {
                            small { (of_whatif::headroom(headroom)) " more" }
                        }
                        @if let Some(found) = &row.waits { small { (waits::mean(found)) " wait" } }
                    }
                }
            } } }
        } }
        p.legend { "Darker cells have more headroom. Hatched cells do not fit." }
    }
}
