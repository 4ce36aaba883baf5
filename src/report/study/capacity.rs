//! Capacity in words and tables.

use itertools::Itertools;

use super::sheet::{self, Block, Table};
use super::some_nodes;
use crate::cluster::{Cluster, NodeId};
use crate::report::frame::caveats;
use crate::study::{Bottleneck, Capacity, CarveOut, Count, Moment, View};
use crate::wording::{counted, listed};

/// A hostlist cannot be wrapped, so a longer one gives way to a count.
const LONGEST_IN_A_CELL: usize = 26;

pub(crate) fn text(cluster: &Cluster, capacity: &Capacity) -> String {
    let blocks = [Block::Paragraph(headline(capacity))]
        .into_iter()
        .chain(blocks(cluster, capacity))
        .collect_vec();
    sheet::text(&blocks) + &caveats(cluster, &capacity.warnings)
}

pub(in crate::report) fn headline(capacity: &Capacity) -> String {
    let said = |count: &Count| match (count.copies, count.upper_bound) {
        (1, 1) => "once".to_owned(),
        (copies, bound) if copies == bound => counted(copies, "time"),
        (copies, bound) => format!("{} (no more than {bound})", counted(copies, "time")),
    };
    let today = capacity.views[0].mix();
    let empty = capacity.views.last().and_then(View::mix);
    let Some((today, empty)) = today.zip(empty) else { return "Every request has ended.".into() };
    let subject = if let [only] = &today.requests[..] { only } else { "The whole mix" };
    let late =
        if capacity.timed_out { " Time ran out, so more may fit. Raise --time-limit." } else { "" };
    format!(
        "{subject} fits {} beside today's jobs, and {} on the empty cluster.{late}",
        said(today),
        said(empty)
    )
}

pub(in crate::report) fn blocks(cluster: &Cluster, capacity: &Capacity) -> Vec<Block> {
    let mut blocks = Vec::new();
    for view in capacity.views.iter().filter(|view| !view.shapes.is_empty()) {
        blocks.push(Block::Heading(match view.moment {
            Moment::Today => "With today's jobs and reservations".into(),
            Moment::From(date) => {
                format!("From {}, if no other job starts", cluster.clock.say(date))
            }
            Moment::Empty => "On the empty cluster".into(),
        }));
        let header = [
            "Request",
            "Copies",
            "At most",
            "Stranded GPUs",
            "Free GPUs",
            "Whole nodes",
            "What binds",
        ];
        blocks.push(Block::Table(Table::new(
            &header,
            view.counts().map(|count| row(cluster, count)),
        )));
    }
    blocks.push(Block::Heading(
        "The largest carve-out in each request's proportions, as jobs end".into(),
    ));
    blocks.push(Block::Table(growth_table(cluster, capacity)));
    blocks
}

/// One row for each time at which a larger carve-out becomes possible.
fn growth_table(cluster: &Cluster, capacity: &Capacity) -> Table {
    let mut steps = Vec::new();
    for growth in &capacity.growth {
        let is_last_by_date = |step: &CarveOut| {
            capacity
                .date
                .and_then(|date| growth.by(date))
                .is_some_and(|last| last.from == step.from)
        };
        if growth.by(cluster.now()).is_none() {
            let none = if capacity.growth_is_complete { "none" } else { "unknown" };
            steps.push(vec![
                growth.request.clone(),
                "now".into(),
                none.into(),
                String::new(),
                String::new(),
            ]);
        }
        steps.extend(growth.steps.iter().map(|step| {
            let nodes =
                some_nodes(cluster, step.placed.placements.iter().map(|placement| placement.node));
            let mark = if is_last_by_date(step) { "largest" } else { "" };
            vec![
                growth.request.clone(),
                cluster.clock.say(step.from),
                size(step),
                nodes,
                mark.into(),
            ]
        }));
    }
    let by_date =
        capacity.date.map_or(String::new(), |date| format!("By {}", cluster.clock.say(date)));
    Table::new(&["Request", "From", "Carve-out", "On", &by_date], steps).trimmed()
}

fn row(cluster: &Cluster, count: &Count) -> Vec<String> {
    let name = if let [only] = &count.requests[..] { only.clone() } else { "whole mix".into() };
    let left = count.left;
    let numbers =
        [count.copies, count.upper_bound, left.stranded_gpus, left.free_gpus, left.whole_nodes];
    [name]
        .into_iter()
        .chain(numbers.map(|number| number.to_string()))
        .chain([binds(cluster, count)])
        .collect()
}

pub(super) fn binds(cluster: &Cluster, count: &Count) -> String {
    let names = |nodes: &[NodeId]| cluster.nodes.hostlist(nodes.iter().copied());
    let everywhere = count.binds.iter().flat_map(|(_, nodes)| nodes).unique().count();
    let mut each = count.binds.iter().map(|(limit, nodes)| match nodes.len() {
        0 => words(*limit).to_owned(),
        all if all == everywhere => words(*limit).to_owned(),
        _ if nodes.len() == 1 || names(nodes).len() <= LONGEST_IN_A_CELL => {
            format!("{} ({})", words(*limit), names(nodes))
        }
        many => format!("{} ({many} nodes)", words(*limit)),
    });
    match count.tightest.len() {
        some if some > 0 && some < count.requests.len() => {
            format!("{}, for {}", each.join("; "), listed(&count.tightest))
        }
        _ => each.join("; "),
    }
}

fn words(limit: Bottleneck) -> &'static str {
    match limit {
        Bottleneck::Gpus => "GPUs",
        Bottleneck::Cores => "cores",
        Bottleneck::Memory => "memory",
        Bottleneck::SocketCores => "cores on the GPUs' sockets",
        Bottleneck::RestrictedCores => "RestrictedCoresPerGPU",
        Bottleneck::ControllerPick => "the controller's pick",
        Bottleneck::Nodes => "free nodes",
        Bottleneck::ReservedNodes => "reservations",
        Bottleneck::UnavailableNodes => "drained or down nodes",
        Bottleneck::ApartFrom => "apart_from",
        Bottleneck::Site => "the site's settings, as `scarve plan` explains",
        Bottleneck::Release => "this Slurm cannot reserve GPUs",
        Bottleneck::Search => "the search stopped",
    }
}

fn size(CarveOut { shape, node_count, .. }: &CarveOut) -> String {
    if shape.whole_node {
        return counted(*node_count, "whole node");
    }
    let gpus = shape.gpus.iter().map(|gpus| gpus.counted());
    let amounts = gpus
        .chain([counted(shape.cores, "core")])
        .chain(shape.memory.map(|memory| memory.to_string()))
        .join(", ");
    if *node_count > 1 { format!("{node_count} x ({amounts})") } else { amounts }
}
