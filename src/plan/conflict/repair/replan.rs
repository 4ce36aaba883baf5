//! Planning again with a way out taken.

use std::sync::{Mutex, PoisonError};

use super::way::Way;
use crate::plan::limits::is_huge_batch;
use crate::plan::place::Purpose;
use crate::plan::{Placed, Planner};
use crate::request::{Batch, Problem, Request};
use crate::solver::{SolveMode, with_competitors};

/// What has to plan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    WholeFile,
    /// The required requests that compete with those of one conflict.
    Competitors,
}

/// Most ways out of a huge batch leave the same part of it alone, which is then planned once.
#[derive(Default)]
pub(super) struct Replanner {
    untouched: Mutex<Vec<(Batch, Option<Placed>)>>,
}

/// The batch with only some of its new requests. Those on the cluster stay, for their `apart_from`.
pub(super) fn part_of(
    planner: &Planner<'_>,
    batch: &Batch,
    is_wanted: impl Fn(&Request) -> bool,
) -> Batch {
    let mut part = batch.clone();
    part.requests.retain(|request| is_wanted(request) || !request.is_missing(planner.cluster));
    part
}

pub(super) fn has(problem: &Problem<'_>, request: &Request) -> bool {
    problem.demands.iter().any(|demand| demand.request.name == request.name)
}

impl Replanner {
    /// `group` are the requests of the conflict. Those that the way edits belong to it anyway.
    pub fn place(
        &self,
        planner: &Planner<'_>,
        batch: &Batch,
        way: &Way,
        group: &[String],
        extent: Extent,
    ) -> Option<Placed> {
        let is_in_group = |name: &String| {
            group.contains(name) || way.changes.iter().any(|(edited, _)| edited == name)
        };
        way.taken(planner, batch, |planner, batch| {
            let problem = planner.problem(batch);
            let competitors = |problem: &Problem<'_>| {
                let near = with_competitors(problem, |demand| is_in_group(&demand.request.name));
                [true, false].map(|side| part_of(planner, batch, |one| has(&near, one) == side))
            };
            if extent == Extent::Competitors {
                return planner.trial(&competitors(&problem.required())[0]);
            }
            if !is_huge_batch(&problem) {
                return planner.placed(batch, SolveMode::Best, Purpose::Repair).ok();
            }
            let [near, far] = competitors(&problem);
            let (placed, others) = rayon::join(
                || planner.placed(&near, SolveMode::Most, Purpose::Trial).ok(),
                || if way.only_edits() { self.once(planner, far) } else { any(planner, &far) },
            );
            let (mut placed, others) = placed.zip(others)?;
            placed.steps.extend(others.steps);
            placed.placements.extend(others.placements);
            placed.license_holds.extend(others.license_holds);
            Some(placed)
        })
    }

    /// No lock is held during a plan, whose threads take up other work while they wait.
    fn once(&self, planner: &Planner<'_>, batch: Batch) -> Option<Placed> {
        let known = || self.untouched.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, placed)) = known().iter().find(|(same, _)| *same == batch) {
            return placed.clone();
        }
        let placed = any(planner, &batch);
        known().push((batch, placed.clone()));
        placed
    }
}

fn any(planner: &Planner<'_>, batch: &Batch) -> Option<Placed> {
    planner.placed(batch, SolveMode::Most, Purpose::Repair).ok()
}
