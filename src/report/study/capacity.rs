//! Capacity in words and tables.

use itertools::{Itertools, chain};

use super::sheet::{self, Block, MAX_ROWS, Table};
use super::some_nodes;
use crate::cluster::{Cluster, NodeId};
use crate::report::frame::{Detail, caveats_in, unfolding};
use crate::study::{Bottleneck, Capacity, CarveOut, Count, Moment, View};
use crate::wording::{counted, listed};

const MIX: &str = "whole mix";
/// A hostlist cannot be wrapped, so a longer one gives way to a count.
const LONGEST_IN_A_CELL: usize = 26;

pub(crate) fn text(cluster: &Cluster, capacity: &Capacity) -> String {
    text_in(Detail::Folded, cluster, capacity)
}

pub(crate) fn text_in(detail: Detail, cluster: &Cluster, capacity: &Capacity) -> String {
    let mut blocks = blocks(cluster, capacity);
    let mut folded = 0;
    for block in blocks.iter_mut().filter(|_| detail == Detail::Folded) {
        let Block::Table(Table { rows, .. }) = block else { continue };
        let kept = |(position, row): &(usize, Vec<String>)| *position < MAX_ROWS || row[0] == MIX;
        folded += rows.len();
        *rows = rows.drain(..).enumerate().filter(kept).map(|(_, row)| row).collect();
        folded -= rows.len();
    }
    blocks.insert(0, Block::Paragraph(headline(capacity)));
    sheet::text(&blocks)
        + &caveats_in(detail, cluster, &capacity.warnings)
        + &unfolding((folded > 0).then(|| counted(folded, "more row")))
}

pub(in crate::report) fn headline(capacity: &Capacity) -> String {
    let said = |count: &Count| match (count.copies, count.upper_bound) {
        (0, bound) if count.is_cut_short() => {
            format!("an unknown number of times (no more than {bound})")
        }
        (copies, bound) if count.is_cut_short() => format!("between {copies} and {bound} times"),
        (1, 1) => "once".to_owned(),
        (copies, bound) if copies == bound => counted(copies, "time"),
        (copies, bound) => format!("{} (no more than {bound})", counted(copies, "time")),
    };
    let today = capacity.views[0].mix();
    let empty = capacity.views.last().and_then(View::mix);
    let Some((today, empty)) = today.zip(empty) else {
        return "Every request has ended, or is maintenance.".into();
    };
    let subject = if let [only] = &today.requests[..] { only } else { "The whole mix" };
    let late = match capacity.timed_out {
        true => "Unknown: time ran out before all was counted. Raise --time-limit. ",
        false => "",
    };
    format!(
        "{late}{subject} fits {} beside today's jobs, and {} on the empty cluster.",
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
    let name = if let [only] = &count.requests[..] { only.clone() } else { MIX.into() };
    let copies = match count.copies {
        copies if !count.is_cut_short() => copies.to_string(),
        0 => "?".into(),
        copies => format!("{copies}+"),
    };
    let left = [count.left.stranded_gpus, count.left.free_gpus, count.left.whole_nodes];
    let left =
        left.map(|number| if count.is_cut_short() { "?".into() } else { number.to_string() });
    chain!([name, copies, count.upper_bound.to_string()], left, [binds(cluster, count)]).collect()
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
        Bottleneck::Licenses => "licences",
        Bottleneck::Site => "the site's settings, as `scarve plan` explains",
        Bottleneck::Release => "this Slurm cannot reserve GPUs",
        Bottleneck::Search => "the search stopped",
    }
}

fn size(CarveOut { shape, is_total, node_count, .. }: &CarveOut) -> String {
    if shape.whole_node {
        return counted(*node_count, "whole node");
    }
    let gpus = shape.gpus.iter().map(|gpus| gpus.counted());
    let amounts = gpus
        .chain([counted(shape.cores, "core")])
        .chain(shape.memory.map(|memory| memory.to_string()))
        .join(", ");
    match node_count {
        1 => amounts,
        _ if *is_total => format!("{amounts} over {node_count} nodes"),
        _ => format!("{node_count} x ({amounts})"),
    }
}
