//! Nodes drawn by socket, with their GPUs. Each kind of use has a pattern and a letter besides its
//! colour.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::{Itertools, chain};
use maud::{Markup, html};

use super::page::percent;
use crate::cluster::{Cluster, GpuSet, GpuType, IdSet, Node, NodeId};
use crate::plan::Placement;
use crate::report::picture::{Layers, Mark, lettered, summary};
use crate::report::study::some_nodes;
use crate::wording::counted;

/// The others are folded away, and are found by the filter.
const CARDS_SHOWN: usize = 12;
/// Beyond this many, nodes get a line of text each, since a browser is slow with many elements.
const MAX_CARDS: usize = 1000;

fn class(mark: Mark) -> String {
    mark.name().replace(' ', "-")
}

/// All planned requests as one kind of use.
fn kind_of(mark: Mark) -> Mark {
    if matches!(mark, Mark::Planned(_)) { Mark::Planned('A') } else { mark }
}

fn swatch(mark: Mark) -> Markup {
    html! { span.gpu.(class(mark)) { @if mark != Mark::Free { (mark.symbol()) } } }
}

pub(super) fn draw(cluster: &Cluster, nodes: &IdSet<NodeId>, placements: &[Placement]) -> Markup {
    let planned = lettered(placements);
    let layers_of =
        |id: NodeId| Layers::of(cluster, id, planned.get(&id).map_or(&[], Vec::as_slice));
    // Nodes look the same if they have the same hardware, and the same is said of them.
    let mut alike = IndexMap::<(NodeId, Vec<Mark>, String), Vec<NodeId>>::new();
    let mut seen = IndexMap::from([(Mark::Free.name(), Mark::Free)]);
    let mut totals = BTreeMap::<&GpuType, BTreeMap<Mark, usize>>::new();
    for id in nodes.iter().sorted_by_key(|id| !planned.contains_key(id)) {
        let node = &cluster.nodes[id];
        let layers = layers_of(id);
        let gpu_marks = layers.gpu_marks(&node.all_gpus());
        for (gpu, &mark) in node.gpus.iter().zip(&gpu_marks) {
            *totals.entry(&gpu.kind).or_default().entry(kind_of(mark)).or_default() += 1;
        }
        let core_marks = (alike.len() < MAX_CARDS).then(|| layers.core_marks(&node.all_cores()));
        let marks = gpu_marks.iter().copied().chain(core_marks.into_iter().flatten()).dedup();
        seen.extend(marks.map(|mark| (mark.name(), kind_of(mark))));
        let words =
            chain([summary(cluster, id)], layers.holders().map(|(_, words)| words)).join("; ");
        alike
            .entry((cluster.nodes.hardware_index().twin(id), gpu_marks, words))
            .or_default()
            .push(id);
    }
    let names = |nodes: &[NodeId]| nodes.iter().map(|&node| &cluster.nodes[node].name).join(" ");
    let card = |nodes: &Vec<NodeId>| {
        html! {
            article.node data-names=(names(nodes)) {
                h3 title=(cluster.nodes.hostlist(nodes.iter().copied())) {
                    (some_nodes(cluster, nodes.iter().copied()))
                }
                p.facts { (summary(cluster, nodes[0])) }
                (sockets(&cluster.nodes[nodes[0]], &layers_of(nodes[0])))
            }
        }
    };
    let cards = alike.values().take(MAX_CARDS).collect_vec();
    let lines = alike.iter().skip(MAX_CARDS);
    let lines = lines
        .map(|((.., words), nodes)| format!("{}: {words}", names(nodes)).replace('\n', " "))
        .join("\n");
    html! {
        section.map {
            h2 { "Nodes" }
            p.key {
                @for &mark in seen.values().sorted() { span { (swatch(mark)) " " (mark.name()) } }
            }
            @for (kind, marks) in &totals { (total(kind, marks)) }
            @if cards.len() > CARDS_SHOWN {
                input type="search" hidden placeholder="Find a node, user or reservation"
                    aria-label="Find a node";
            }
            div.cards { @for each in cards.iter().take(CARDS_SHOWN) { (card(each)) } }
            @if cards.len() > CARDS_SHOWN {
                details.rest {
                    @let nodes = alike.values().skip(CARDS_SHOWN).map(Vec::len).sum();
                    summary { (counted(nodes, "more node")) }
                    div.cards { @for each in cards.iter().skip(CARDS_SHOWN) { (card(each)) } }
                    @if !lines.is_empty() { pre.lines { (lines) } }
                }
            }
        }
    }
}

fn total(kind: &GpuType, marks: &BTreeMap<Mark, usize>) -> Markup {
    let all: usize = marks.values().sum();
    let words = marks.iter().rev().map(|(&mark, count)| {
        format!("{count} {}", if mark == Mark::Job { "in jobs" } else { mark.name() })
    });
    let words = words.collect_vec().join(", ");
    html! {
        div.total {
            b { (kind.counted(all)) }
            div.bar { @for (&mark, &count) in marks.iter().rev() {
                i.(class(mark)) style={ "width:" (percent(count as f64, all as f64)) } {}
            } }
            span { (words) }
        }
    }
}

fn sockets(node: &Node, layers: &Layers<'_>) -> Markup {
    let gpus = |gpus: &GpuSet| {
        html! {
            span.gpus { @for (gpu, mark) in gpus.iter().zip(layers.gpu_marks(gpus)) {
                span.gpu.(class(mark)) title={ "GPU " (gpu.to_string()) ": " (mark.name()) } {
                    @if mark != Mark::Free { (mark.symbol()) }
                }
            } }
        }
    };
    let unpinned = node.gpus_where(|gpu| gpu.affinity.is_empty());
    let core_marks = |socket| {
        if node.unstated.cpus {
            vec![Mark::Unknown]
        } else {
            layers.core_marks(&node.cores_on(socket))
        }
    };
    html! {
        @for socket in node.socket_ids() {
            @let marks = core_marks(socket);
            div.socket {
                span { "socket " (socket.to_string()) }
                div.bar { @for (count, &mark) in marks.iter().dedup_with_count() {
                    i.(class(mark)) style={ "width:" (percent(count as f64, marks.len() as f64)) }
                        title={ (counted(count, "core")) ": " (mark.name()) } {}
                } }
                span.number { (marks.iter().filter(|&&mark| mark == Mark::Free).count()) " free" }
                (gpus(&node.gpus_on(socket)))
            }
        }
        @if !unpinned.is_empty() { div.socket { span { "any socket" } (gpus(&unpinned)) } }
        ul { @for (mark, words) in layers.holders() { li { b { (mark.symbol()) } " " (words) } } }
    }
}
