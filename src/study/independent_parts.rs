//! Parts of a batch that can be planned apart, because they want different nodes. A sweep changes
//! one or two requests, so most of its scenarios have most of their parts in common, and each part
//! is planned once.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::Meter;
use super::limits::{MAX_PARTS, MAX_UNSPLIT_PLACEMENTS};
use crate::cluster::Cluster;
use crate::plan::{Outcome, Placed, Plan, Planner, Stages, Totals};
use crate::request::{Batch, Request, Start};
use crate::solver::with_competitors;

pub(super) fn split(planner: &Planner<'_>, batch: &Batch) -> Vec<Batch> {
    let mut rest = planner.problem(batch);
    // Existing reservations and searched starts tie requests together in ways that competition for
    // nodes does not show.
    let is_tied = rest.demands.len() < batch.requests.len()
        || batch.requests.iter().any(|one| one.start == Start::Earliest);
    if is_tied || batch.requests.iter().map(Request::units).sum::<usize>() <= MAX_UNSPLIT_PLACEMENTS
    {
        return vec![batch.clone()];
    }
    let latest_start = rest.latest_start();
    let mut parts = Vec::new();
    while let Some(first) = rest.demands.first().map(|demand| demand.request) {
        let part = with_competitors(&rest, |demand| {
            demand.name() == first.name || parts.len() + 1 == MAX_PARTS
        });
        // Stranded GPUs are counted at that moment, so the part would have another objective.
        if part.latest_start() != latest_start {
            return vec![batch.clone()];
        }
        let requests = part.demands.iter().map(|demand| demand.request.clone()).collect_vec();
        rest.demands.retain(|demand| requests.iter().all(|request| request.name != demand.name()));
        parts.push(Batch { objectives: batch.objectives.clone(), requests });
    }
    parts
}

/// What `work` makes of each part on its cluster. It runs once for parts that are the same.
pub(super) fn once_each<T: Send + Sync>(
    asked: &[(&Cluster, Vec<Batch>)],
    meter: &dyn Meter,
    work: impl Fn(&Cluster, &Batch) -> T + Sync,
) -> Vec<Vec<Arc<T>>> {
    let mut distinct = IndexMap::new();
    let positions = asked.iter().map(|(cluster, parts)| {
        let position = |part| {
            let entry = distinct.entry((std::ptr::from_ref(*cluster).addr(), part));
            let position = entry.index();
            entry.or_insert((*cluster, part));
            position
        };
        parts.iter().map(position).collect_vec()
    });
    let positions = positions.collect_vec();
    meter.expect(distinct.len());
    let each = distinct.into_values().collect_vec().into_par_iter().with_max_len(1);
    let done: Vec<Arc<T>> = each
        .map(|(cluster, part)| Arc::new(work(cluster, part)))
        .inspect(|_| meter.finish(1))
        .collect();
    positions
        .into_iter()
        .map(|own| own.into_iter().map(|position| done[position].clone()).collect())
        .collect()
}

/// The plan of the whole batch: a conflict of any part, or else a doubt, or else all the
/// placements.
pub(super) fn joined(planner: &Planner<'_>, batch: &Batch, parts: &[&Arc<Plan>]) -> Arc<Plan> {
    let placed = parts.iter().filter_map(|part| {
        if let Outcome::Placed(placed) = &part.outcome { Some(placed) } else { None }
    });
    if parts.len() == 1 || placed.clone().count() < parts.len() {
        let rank = |part: &&&Arc<Plan>| match part.outcome {
            Outcome::Infeasible { .. } => 0,
            Outcome::Unknown { .. } => 1,
            Outcome::Placed(_) => 2,
        };
        return Arc::clone(parts.iter().min_by_key(rank).expect("a batch has a part"));
    }
    let placements = placed.clone().flat_map(|part| &part.placements).cloned().collect_vec();
    let whole = Placed {
        totals: Totals::of(&planner.problem(batch), &placements),
        placements,
        license_holds: placed.clone().flat_map(|part| &part.license_holds).cloned().collect(),
        maintenance: placed.clone().flat_map(|part| &part.maintenance).cloned().collect(),
        steps: placed.clone().flat_map(|part| &part.steps).cloned().collect(),
        left_out: placed.clone().flat_map(|part| &part.left_out).cloned().collect(),
        gap: placed.clone().find_map(|part| part.gap),
        stages: placed.fold(Stages::default(), |last, part| Stages {
            found_by: last.found_by.max(part.stages.found_by),
            bound_by: last.bound_by.max(part.stages.bound_by),
        }),
    };
    Arc::new(Plan::new(
        parts.iter().flat_map(|part| &part.warnings).unique().cloned().collect(),
        Outcome::Placed(whole),
    ))
}
