//! How many copies of one request fit. Copies on single nodes do not affect each other across
//! nodes, so each kind of node is filled once, and its commands are repeated on the nodes like it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use itertools::{Itertools, izip};
use rayon::prelude::*;

use super::joint::JointCount;
use crate::cluster::{IdSet, NodeId};
use crate::command::Command;
use crate::plan::{Closure, Failure, Placed, Placement, Planner, Stock};
use crate::request::{Hindrance, Problem, Together};
use crate::search::{last_result, last_that};
use crate::solver::{CoreSockets, EquivalentNodes};
use crate::study::Leftover;
use crate::study::copies::{Bottleneck, Count, Made, Original, batch_of};
use crate::study::limits::{MAX_COPIES_ON_A_NODE, MAX_PLACEMENTS};
use crate::study::node_bound::most_on_each;

/// One node with as many copies as replay.
struct Filled {
    placed: Option<Placed>,
    upper_bound: usize,
    binds: Vec<Bottleneck>,
}

pub(super) fn count(planner: &Planner<'_>, original: &Original) -> Count {
    let cluster = planner.cluster;
    let request = &original.request;
    if !request.licenses.is_empty() {
        return JointCount::new(planner, vec![(original, 0)]).count(usize::MAX);
    }
    let single = batch_of([original.copy(0, 1)]);
    let problem = planner.problem(&single);
    let is_equipped = |node: NodeId| {
        original.request.shape.gpus.is_none() || !original.types_on(&cluster.nodes[node]).is_empty()
    };
    let mut groups = EquivalentNodes::of(&problem).groups;
    groups.iter_mut().for_each(|group| {
        group.retain(|&node| original.allowed.contains(node) && is_equipped(node))
    });
    groups.retain(|group| !group.is_empty());
    let firsts = groups.iter().map(|group| group[0]).collect_vec();
    let bounds = most_on_each(planner, original, &firsts, CoreSockets::AnySocket);
    if request.units() > 1 || request.has_parts() {
        return across_nodes(planner, original, &izip!(&groups, bounds).collect_vec());
    }
    let reachable = most_on_each(planner, original, &firsts, CoreSockets::OfferingSockets);
    let filled = (firsts, bounds, reachable)
        .into_par_iter()
        .map(|(node, bound, reachable)| fill(planner, original, &problem, node, bound, reachable));
    gather(planner, original, &groups, &filled.collect::<Vec<_>>())
}

/// A copy has one type of GPU, so unless some node has several, each type's nodes are counted on
/// their own. So are those of each switch or block that it has to be within. `groups` are nodes
/// that are alike, with the most copies that each takes.
fn across_nodes(
    planner: &Planner<'_>,
    original: &Original,
    groups: &[(&Vec<NodeId>, usize)],
) -> Count {
    let cluster = planner.cluster;
    let units = original.request.units();
    let are_apart = |sets: &Vec<IdSet<NodeId>>| sets.iter().flat_map(IdSet::iter).all_unique();
    let close_sets = original.request.close_sets(cluster).filter(are_apart);
    let count_on = |nodes: &[(NodeId, usize)], taken: usize| {
        // No node serves one copy twice, unless that is a total.
        let each = if original.request.total.is_some() { units } else { 1 };
        let places = |copies: usize| {
            nodes.iter().map(|(_, most)| copies.saturating_mul(each).min(*most)).sum::<usize>()
        };
        let bound =
            last_that(0, places(usize::MAX) / units, |copies| places(copies) >= copies * units);
        let mut confined = original.confined(nodes.iter().map(|(node, _)| *node).collect(), taken);
        if close_sets.is_some() {
            confined.request.together = Some(Together::Any);
        }
        JointCount::new(planner, vec![(&confined, 0)]).count(bound)
    };
    let types = |node: NodeId| original.types_on(&cluster.nodes[node]);
    let is_mixed = groups.iter().any(|(group, _)| types(group[0]).len() > 1);
    let nodes = groups.iter().flat_map(|(group, most)| group.iter().map(|&node| (node, *most)));
    let keyed = nodes.filter_map(|(node, most)| {
        let set = close_sets
            .as_ref()
            .map_or(Some(0), |sets| sets.iter().position(|set| set.contains(node)))?;
        Some(((if is_mixed { Vec::new() } else { types(node) }, set), (node, most)))
    });
    let mut by_type = keyed.into_group_map().into_iter().sorted().map(|(_, nodes)| nodes);
    let mut all = count_on(&by_type.next().unwrap_or_default(), 0);
    for nodes in by_type {
        let more = count_on(&nodes, all.copies);
        all.copies += more.copies;
        all.upper_bound += more.upper_bound;
        all.timed_out |= more.timed_out;
        all.binds = all.binds.into_iter().chain(more.binds).sorted().dedup().collect();
        all.made.commands.extend(more.made.commands);
        all.made.placements.extend(more.made.placements);
        all.left = Leftover::after(cluster, &all.made.placements);
    }
    all
}

fn fill(
    planner: &Planner<'_>,
    original: &Original,
    single: &Problem<'_>,
    node: NodeId,
    mut upper_bound: usize,
    reachable: usize,
) -> Filled {
    let batch = |copies: usize| batch_of((0..copies).map(|copy| original.copy_on(copy, &[node])));
    let mut is_refused = false;
    let best = last_result(0, reachable.min(MAX_COPIES_ON_A_NODE), |copies| {
        if planner.deadline.has_passed() {
            return None;
        }
        let failure = match planner.fit(&batch(copies)) {
            Ok(placed) => return Some(placed),
            Err(failure) => failure,
        };
        is_refused = matches!(&failure, Failure::Unknown(undecided) if undecided.always_refused);
        if matches!(failure, Failure::Infeasible(_)) {
            upper_bound = copies - 1;
        }
        None
    });
    let copies = best.as_ref().map_or(0, |(copies, _)| *copies);
    let binds = if copies >= upper_bound {
        shortages(single, node, copies + 1)
    } else if copies == reachable || is_refused {
        vec![Bottleneck::SocketCores]
    } else if copies == MAX_COPIES_ON_A_NODE || planner.deadline.has_passed() {
        vec![Bottleneck::Search]
    } else {
        vec![Bottleneck::ControllerPick]
    };
    Filled { placed: best.map(|(_, placed)| placed), upper_bound, binds }
}

/// Why so many copies do not fit the node.
fn shortages(single: &Problem<'_>, node: NodeId, copies: usize) -> Vec<Bottleneck> {
    let demand = &single.demands[0];
    let shape = &demand.shape;
    let stock = Stock::of(single, demand, node);
    match stock.closed {
        Some(Closure::State(_)) => return vec![Bottleneck::UnavailableNodes],
        Some(Closure::ApartFrom) => return vec![Bottleneck::ApartFrom],
        Some(Closure::ReservedWhole(_) | Closure::PartlyReserved(_)) => {
            return vec![Bottleneck::ReservedNodes];
        }
        Some(Closure::Barred) => return vec![Bottleneck::Site],
        Some(Closure::Hindered(Hindrance::NoMemory)) => return vec![Bottleneck::Memory],
        Some(Closure::RunsJobs | Closure::Hindered(_)) => return vec![Bottleneck::Nodes],
        None if shape.whole_node && copies > 1 => return vec![Bottleneck::Nodes],
        None if shape.gpus.is_some()
            && !shape.whole_node
            && !single.cluster.release.reserves_gpus() =>
        {
            return vec![Bottleneck::Release];
        }
        None => {}
    }
    let by_gpus =
        || stock.gpus.iter().map(|(_, tally)| tally.free() / shape.gpu_count()).sum::<usize>();
    let lacks_cores = stock.cores.is_some_and(|tally| tally.free() < copies * shape.cores);
    let lacks_unrestricted =
        stock.cores.zip(stock.restricted).is_some_and(|(tally, (restricted, per_gpu))| {
            tally.free() - restricted
                < copies * shape.cores.saturating_sub(per_gpu * shape.gpu_count())
        });
    let memory = stock.memory.zip(shape.memory);
    let short = [
        (Bottleneck::Gpus, shape.gpus.is_some() && by_gpus() < copies),
        (Bottleneck::Cores, lacks_cores),
        (Bottleneck::RestrictedCores, lacks_unrestricted && !lacks_cores),
        (
            Bottleneck::Memory,
            memory.is_some_and(|((usable, used), each)| usable.less(used) < each.times(copies)),
        ),
    ];
    let short =
        short.into_iter().filter(|(_, is_short)| *is_short).map(|(limit, _)| limit).collect_vec();
    if short.is_empty() { vec![Bottleneck::SocketCores] } else { short }
}

fn gather(
    planner: &Planner<'_>,
    original: &Original,
    groups: &[Vec<NodeId>],
    filled: &[Filled],
) -> Count {
    let mut made = Made::default();
    let mut binds = BTreeMap::<Bottleneck, Vec<NodeId>>::new();
    let mut upper_bound = 0;
    let each = izip!(groups, filled)
        .flat_map(|(group, filled)| group.iter().map(move |&node| (node, filled)));
    for (node, filled) in each.sorted_by_key(|(node, _)| *node) {
        upper_bound += filled.upper_bound;
        let is_cut_off = filled.placed.is_some() && made.placements.len() >= MAX_PLACEMENTS;
        for &limit in if is_cut_off { &[Bottleneck::Search] } else { &filled.binds[..] } {
            binds.entry(limit).or_default().push(node);
        }
        if let Some(placed) = filled.placed.as_ref().filter(|_| !is_cut_off) {
            repeat_on(node, placed, original, &mut made);
        }
    }
    if binds.is_empty() {
        binds.insert(
            if original.allowed.is_empty() { Bottleneck::Nodes } else { Bottleneck::Gpus },
            Vec::new(),
        );
    }
    Count {
        requests: vec![original.request.name.clone()],
        copies: made.placements.len(),
        upper_bound,
        binds: binds.into_iter().sorted_by_key(|(_, nodes)| Reverse(nodes.len())).collect(),
        tightest: vec![original.request.name.clone()],
        left: Leftover::after(planner.cluster, &made.placements),
        made,
        timed_out: planner.deadline.has_passed(),
    }
}

/// Adds what was placed on a node like this one, under the next unused names.
fn repeat_on(node: NodeId, placed: &Placed, original: &Original, made: &mut Made) {
    let numbered = placed.placements.iter().zip(made.placements.len()..);
    let names: HashMap<&str, String> =
        numbered.map(|(one, copy)| (one.request.as_str(), original.name(copy))).collect();
    // Placeholders keep their names, since each is gone before the next node's turn.
    let rename = |name: &mut String| {
        names.get(name.as_str()).into_iter().for_each(|new| name.clone_from(new))
    };
    for mut command in placed.commands().cloned() {
        match &mut command {
            Command::Create(create) => {
                rename(&mut create.name);
                create.nodes = vec![node];
            }
            Command::Update(update) => rename(&mut update.name),
            _ => {}
        }
        made.commands.push(command);
    }
    let moved = |one: &Placement| Placement {
        request: names[one.request.as_str()].clone(),
        node,
        ..one.clone()
    };
    made.placements.extend(placed.placements.iter().map(moved));
}
