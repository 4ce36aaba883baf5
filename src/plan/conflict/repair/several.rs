//! Ways out that take several edits at once.

use itertools::Itertools;

use super::edits::{EditSearch, Judge, RepairKind, thinned};
use super::way::Way;
use crate::cluster::{Cluster, IdSet, Megabytes, Time};
use crate::plan::{Planner, starts};
use crate::request::{Affinity, Batch, Edit, Gpus, Request, Together};
use crate::solver::WarmStart;

/// Each edit at its furthest, with the kind of repair that finds the least of it. What is dearest
/// comes first, and so is given back first.
fn loosenings(cluster: &Cluster, batch: &Batch, request: &Request) -> Vec<(Edit, RepairKind)> {
    let shape = &request.shape;
    let gigabyte = Megabytes(Megabytes::GIGABYTE);
    let barred = IdSet::range(0..cluster.nodes.len()).without(&request.allowed_nodes(cluster));
    let keeps_apart =
        !request.apart_from.is_empty() || batch.requests.iter().any(|other| other.avoids(request));
    let any_one = Edit::Gpus(Some(Gpus::new(None, 1)));
    let each = [
        (request.units() > 1, Edit::units(request, 1), RepairKind::NodeCount),
        (
            request.together.is_some_and(|close| close != Together::Any),
            Edit::Together(Together::Any),
            RepairKind::Together,
        ),
        (request.shards.is_some_and(|shards| shards > 1), Edit::Shards(1), RepairKind::Gpus),
        (shape.gpus.is_some() && request.shards.is_none(), any_one, RepairKind::Gpus),
        (shape.cores > 1, Edit::Cores(1), RepairKind::Cores),
        (shape.memory > Some(gigabyte), Edit::Memory(gigabyte), RepairKind::Memory),
        (!barred.is_empty() && request.units() > 0, Edit::AlsoAllow(barred), RepairKind::Nodes),
        (keeps_apart, Edit::ShareNodes, RepairKind::Apart),
        (shape.affinity.is_required(), Edit::Affinity(Affinity::PreferLocal), RepairKind::Affinity),
    ];
    each.into_iter().filter(|(applies, ..)| *applies).map(|(_, edit, kind)| (edit, kind)).collect()
}

/// For a conflict in which more than one thing has to give way. The request is loosened in every
/// way at once, and then gets back whatever it can.
pub(super) fn edits(
    planner: &Planner<'_>,
    batch: &Batch,
    name: &str,
    judge: Judge,
) -> Option<Vec<Edit>> {
    let request = batch.requests.iter().find(|request| request.name == name)?;
    let search = EditSearch::new(planner, batch, name, judge)?;
    // The start is searched for anew each time, since less may be free sooner.
    let completed = |edits: Vec<Edit>| match search.works(&edits) {
        true => Some(edits),
        false => search.later(&edits).map(|((edits, _), _)| edits),
    };
    let loosenings = loosenings(planner.cluster, batch, request);
    let furthest = loosenings.iter().map(|(edit, _)| edit.clone()).collect_vec();
    // Where no part of a node will do, a whole one may, or else cores without GPUs.
    let has_cores = request.shape.cores > 0;
    let extras = [None, Some(Edit::WholeNode), has_cores.then_some(Edit::Gpus(None))];
    let is_per_node = request.total.is_none() && request.shards.is_none() && request.units() > 0;
    let mut edits =
        extras.into_iter().filter(|extra| extra.is_none() || is_per_node).find_map(|extra| {
            let edits = furthest.iter().cloned().chain(extra).collect_vec();
            completed(edits.clone()).map(|_| edits)
        })?;

    let mut needed = Vec::new();
    for (_, repair_kind) in loosenings {
        let edit = edits.remove(needed.len());
        if completed(edits.clone()).is_none() {
            edits.insert(needed.len(), edit);
            needed.push(repair_kind);
        }
    }
    for (position, repair_kind) in needed.into_iter().enumerate() {
        // The least of this edit is looked for at the start at which the most of it works.
        let mut others = completed(edits.clone())?;
        others.remove(position);
        let so_far = Way::editing(vec![(name.to_owned(), others)]).edited(planner.cluster, batch);
        let nearer = EditSearch::new(planner, &so_far, name, judge)?;
        let or_type = (repair_kind == RepairKind::Gpus).then_some(RepairKind::GpuType);
        let mut kinds = [repair_kind].into_iter().chain(or_type);
        if let Some((mut least, _)) = kinds.find_map(|kind| nearer.find_edits(kind)) {
            edits[position] = least.swap_remove(0);
        }
    }
    completed(edits).filter(|edits| !edits.is_empty())
}

/// One later start for all these requests, by bisection. A start for each would take a search each.
pub(super) fn later_together(
    planner: &Planner<'_>,
    batch: &Batch,
    names: &[String],
    judge: Judge,
) -> Option<Way> {
    let problem = planner.problem(batch);
    let moved = problem.demands.iter().filter(|demand| names.contains(&demand.request.name));
    let moved = moved.filter(|demand| demand.request.can_start_later()).collect_vec();
    let way = |moment: Time| {
        let sooner = moved.iter().filter(|demand| demand.schedule.start < moment);
        let names = sooner.map(|demand| demand.request.name.clone()).unique();
        Way::editing(names.map(|name| (name, vec![Edit::StartAt(moment)])).collect())
    };
    let first = moved.iter().min_by_key(|demand| demand.schedule.start)?;
    let moments = starts::moments(&problem, first, false).into_iter().filter(|&moment| {
        let is_in_time = moved.iter().all(|one| one.request.can_start_at(moment));
        moment > first.schedule.start && is_in_time
    });
    let moments = thinned(moments);
    let warm_start = WarmStart::default();
    let fails = |&moment: &Time| {
        judge.blamed(planner, &way(moment).edited(planner.cluster, batch), &warm_start).is_some()
    };
    // At the very first moment that works, the plan is hardest to find and has nothing to spare.
    let working = &moments[moments.partition_point(fails)..];
    working.get(1).or(working.first()).map(|&moment| way(moment))
}
