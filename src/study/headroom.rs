//! How much more a scenario could take. The requests are placed afresh together with their copies.

use std::sync::Arc;

use itertools::Itertools;

use super::Meter;
use super::capacity::joint::JointCount;
use super::copies::{Original, batch_of, with_maintenance};
use super::independent_parts::{once_each, split};
use super::scenarios::{Headroom, Row};
use crate::deadline::Deadline;
use crate::plan::{Outcome, Planner};
use crate::request::{Batch, Request, Start};

/// Looks no further than `most`. A row has none unless it has required requests, and they fit.
pub(super) fn of_each(
    rows: &[Row<'_>],
    most: usize,
    deadline: Deadline,
    meter: &dyn Meter,
) -> Vec<Option<Headroom>> {
    let asked = rows.iter().map(|row| {
        let batch = Some(as_placed(row)).filter(|batch| !batch.requests.is_empty());
        (
            &*row.cluster,
            batch.map_or(Vec::new(), |batch| split(&Planner::new(&row.cluster, deadline), &batch)),
        )
    });
    let found = once_each(&asked.collect_vec(), meter, |cluster, part| {
        of(&Planner::new(cluster, deadline), part, most)
    });
    let least = |parts: &Vec<Arc<Option<Headroom>>>| {
        parts.iter().filter_map(|part| **part).min_by_key(|part| (part.copies, !part.exact))
    };
    found.iter().map(least).collect()
}

/// The required requests, each `earliest` one at the start that it has got.
fn as_placed(row: &Row<'_>) -> Batch {
    let Outcome::Placed(placed) = &row.plan.outcome else { return batch_of([]) };
    let settled = |request: Request| {
        let schedule = placed.schedule_of(&request.name)?;
        let got = Start::At(schedule.start.max(row.cluster.now()));
        Some(Request {
            start: if request.start == Start::Earliest { got } else { request.start },
            ..request
        })
    };
    batch_of(row.scenario.batch.required().requests.into_iter().filter_map(settled))
}

fn of(planner: &Planner<'_>, batch: &Batch, most: usize) -> Option<Headroom> {
    let cluster = with_maintenance(planner, batch);
    let planner = &Planner { cluster: &cluster, ..*planner };
    let originals = batch
        .requests
        .iter()
        .filter_map(|request| Original::of(request, batch, planner.cluster))
        .collect_vec();
    let is_new = |original: &Original| original.request.is_missing(planner.cluster);
    let members =
        originals.iter().map(|original| (original, usize::from(is_new(original)))).collect_vec();
    let (copies, exact) =
        (!members.is_empty()).then(|| JointCount::new(planner, members).count_up_to(most))?;
    let bound = if exact { "exactly" } else { "at least" };
    tracing::info!("headroom: {bound} {copies}");
    Some(Headroom { copies, exact })
}
