//! The reference model grows with the cluster, while most batches need only a few of its nodes. So the roomiest
//! nodes are tried first, and the whole cluster only if that could do better.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::candidates::{Offers, candidates};
use super::{Aim, Assignment, Cut, Deadline, Goal, Solved, reference};
use crate::request::Problem;

pub(crate) fn solve(problem: &Problem<'_>, aim: Aim, cuts: &[Cut], deadline: Deadline) -> Solved {
    let Some(offers) = candidates(problem, deadline) else { return Solved::Unknown };
    let (all, few) = (offers.iter().collect_vec(), shortlist(problem, &offers, cuts));
    if few.len() * 2 > all.len() {
        return reference::solve(problem, &all, aim, cuts, deadline);
    }
    let early = match reference::solve(problem, &few, aim, cuts, Deadline::after(deadline.left() / 2)) {
        Solved::Optimal(found) | Solved::Feasible(found) => found,
        Solved::Infeasible | Solved::Unknown => return reference::solve(problem, &all, aim, cuts, deadline),
    };
    if early.score.iter().all(|&(goal, cost)| cost <= floor(problem, &offers, goal)) {
        return Solved::Optimal(early);
    }
    let costs = |assignment: &Assignment| assignment.score.iter().map(|(_, cost)| *cost).collect_vec();
    match reference::solve(problem, &all, aim, cuts, deadline) {
        Solved::Optimal(found) => Solved::Optimal(found),
        Solved::Feasible(found) if costs(&found) < costs(&early) => Solved::Feasible(found),
        _ => Solved::Feasible(early),
    }
}

/// Nodes with reservations are always kept: they are free to use, and only they can have stranded GPUs to begin
/// with, which keeps scores comparable with those over all nodes.
fn shortlist<'o>(problem: &Problem<'_>, offers: &'o [Offers], cuts: &[Cut]) -> Vec<&'o Offers> {
    let wanted = problem.demands.iter().map(|demand| demand.node_count).sum::<usize>() + 2;
    let cut_nodes = cuts.iter().filter_map(|cut| match cut {
        Cut::Refused { node, .. } | Cut::Costs { node, .. } => Some(*node),
        Cut::SocketFit | Cut::Together(_) => None,
    });
    let troubled: BTreeSet<_> = cut_nodes.collect();
    let each = offers.iter().flat_map(|(node, here)| {
        here.iter().map(|offer| {
            let room = Reverse((offer.free.gpus.len(), offer.free.cores.len()));
            (&offer.tenant, (troubled.contains(node), room, *node))
        })
    });
    let roomiest = each.into_group_map().into_values().flat_map(|nodes| nodes.into_iter().k_smallest(wanted));
    let chosen: BTreeSet<_> = roomiest.map(|(.., node)| node).collect();
    offers.iter().filter(|(node, _)| chosen.contains(node) || !problem.is_untouched(*node)).collect()
}

/// A cost that no placement on any nodes can beat, given that nothing optional is left out.
fn floor(problem: &Problem<'_>, offers: &[Offers], goal: Goal) -> usize {
    if goal != Goal::Nodes {
        return 0;
    }
    let touched = offers.iter().filter(|(node, _)| !problem.is_untouched(*node));
    let shortfalls = problem.demands.iter().enumerate().map(|(id, demand)| {
        let usable = touched.clone().filter(|(_, here)| here.iter().any(|offer| offer.tenant.demand == id));
        demand.node_count.saturating_sub(usable.count())
    });
    // Requests that all hold their GPUs at the latest start cannot take turns with them.
    let at_once =
        problem.demands.iter().filter(|demand| demand.schedule.covers(problem.latest_start(), &problem.cluster.clock));
    let gpus: usize = at_once.map(|demand| demand.shape.gpu_count() * demand.node_count).sum();
    let size = |(node, _): &Offers| problem.cluster.nodes[*node].gpus.len();
    let beyond_touched = gpus.saturating_sub(touched.clone().map(size).sum());
    let by_gpus = beyond_touched.div_ceil(offers.iter().map(size).max().unwrap_or(0).max(1));
    shortfalls.chain([by_gpus]).max().unwrap_or(0)
}
