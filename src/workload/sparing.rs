//! Among equally good plans, finds one that starves fewer pending jobs.
//!
//! A job is starved by the nodes that it loses between them, so this is no cost of any one node. It
//! is branch and bound around the integer program instead. A plan that spares the job lacks at
//! least one of the placements on the job's nodes, so each branch forbids some, and is cut off as
//! soon as its plan is worse.

use std::collections::{HashSet, VecDeque};

use itertools::Itertools;

use super::impact::Change;
use super::{PendingJob, bookings, starvation};
use crate::cluster::{Id, IdSet, NodeId};
use crate::plan::{Placed, Placement, Planner};
use crate::request::{Batch, Request};

/// How many placements the trial plans may have between them. So one request gets many tries, and
/// a batch of hundreds only the first.
const PLACEMENTS_TO_TRY: usize = 120;
const MOST_TRIES: usize = 40;
/// The rest of the time is for the plan that is chosen.
const SHARE_OF_TIME: f64 = 0.4;

/// The requests, kept off some nodes, with which an equal plan starves fewer jobs than `found`.
pub(crate) fn sparing(
    planner: Planner<'_>,
    found: Change<'_>,
    pending: &[PendingJob],
) -> Option<Batch> {
    let deadline = planner.deadline.share(SHARE_OF_TIME);
    let planner = Planner { cluster: found.base, deadline, ..planner };
    let starved = found.starved(pending, deadline);
    let mut fewest = starved.len();
    let mut open = VecDeque::from(branches(&found, &starved));
    let mut seen = HashSet::new();
    let mut best = None;
    let tries = PLACEMENTS_TO_TRY.div_ceil(found.placed.placements.len().max(1)).min(MOST_TRIES);
    while let Some(batch) = open.pop_front().filter(|_| fewest > 0 && seen.len() < tries) {
        if !seen.insert(batch.clone()) {
            continue;
        }
        let placed = planner.best(&batch).ok().filter(|new| is_no_worse(&batch, new, found.placed));
        let Some(placed) = placed else { continue };
        let change = Change { batch: &batch, placed: &placed, ..found };
        let starved = change.starved(pending, deadline);
        if deadline.has_passed() {
            break;
        }
        tracing::info!("queue: an equal plan starves {} pending jobs", starved.len());
        // Going deeper first reaches a plan that spares several jobs within few tries.
        branches(&change, &starved).into_iter().rev().for_each(|branch| open.push_front(branch));
        if starved.len() < fewest {
            fewest = starved.len();
            best = Some(batch);
        }
    }
    best
}

fn is_no_worse(batch: &Batch, new: &Placed, old: &Placed) -> bool {
    let score =
        |placed: &Placed| batch.objectives.iter().map(|&one| placed.totals.0[one]).collect_vec();
    let doubts = |placed: &Placed| {
        let all = placed.placements.iter();
        all.filter(|one| one.leak.is_some() || !one.doubts().is_empty()).count()
    };
    let first_start = |placed: &Placed, request: &Request| {
        let own = placed.placements.iter().filter(|one| bookings::is_of(one, request));
        own.map(|one| one.whole_from).max()
    };
    new.left_out.iter().all(|name| old.left_out.contains(name))
        && score(new) <= score(old)
        && doubts(new) <= doubts(old)
        && batch.requests.iter().all(|request| {
            first_start(old, request).is_none_or(|old| first_start(new, request) <= Some(old))
        })
}

/// The boldest come first: every request off all the nodes of the starved jobs, then off those of
/// one job, then one request off them, and then one request off one node.
fn branches(change: &Change<'_>, starved: &[&PendingJob]) -> Vec<Batch> {
    const MOST_JOBS: usize = 8;
    let wanted = starved.iter().take(MOST_JOBS);
    let wanted =
        wanted.map(|job| starvation::suitable_nodes(change.base, &job.line)).unique().collect_vec();
    let mut all = IdSet::default();
    wanted.iter().for_each(|nodes| all.add(nodes));
    let is_movable = |name: &str| change.before.reservation(name).is_none();
    let movable = change.placed.placements.iter().filter(|one| is_movable(&one.request));
    let on = |nodes: &IdSet<NodeId>| {
        movable.clone().filter(|one| nodes.contains(one.node)).collect_vec()
    };
    let without = |moved: &[&Placement], nodes: &IdSet<NodeId>| {
        let mut batch = change.batch.clone();
        for request in batch
            .requests
            .iter_mut()
            .filter(|request| moved.iter().any(|one| bookings::is_of(one, request)))
        {
            let needed = request.units();
            request.exclude.add(nodes);
            // A request for every node of a list would become smaller, and not move.
            if request.units() != needed {
                return None;
            }
        }
        (!moved.is_empty()).then_some(batch)
    };
    let culprits = |nodes| on(nodes).into_iter().unique_by(|one| &one.request).collect_vec();
    let together = [&all].into_iter().chain(&wanted).map(|nodes| without(&culprits(nodes), nodes));
    let alone =
        wanted.iter().flat_map(|nodes| culprits(nodes).into_iter().map(move |one| (one, nodes)));
    let alone = alone.map(|(one, nodes)| without(&[one], nodes));
    let singly = on(&all)
        .into_iter()
        .map(|one| without(&[one], &IdSet::range(one.node.index()..one.node.index() + 1)));
    together.chain(alone).chain(singly).flatten().unique().take(MOST_TRIES).collect()
}
