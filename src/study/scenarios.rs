//! The plan of each scenario of a study.

use std::sync::Arc;

use itertools::{Itertools, izip};
use rayon::prelude::*;

use super::independent_parts::{joined, once_each, split};
use super::waits::ScenarioWaits;
use super::{Leftover, Meter};
use crate::cluster::Cluster;
use crate::command::Command;
use crate::deadline::Deadline;
use crate::plan::{Differences, Outcome, Plan, Planner, SearchOptions};
use crate::request::Batch;
use crate::request::study::Scenario;

/// One scenario with its results, which is one row of the study's table.
#[derive(Debug)]
pub(crate) struct Row<'s> {
    pub scenario: &'s Scenario,
    /// The cluster with the reservations that the scenario adds.
    pub cluster: Arc<Cluster>,
    /// The commands that make those.
    pub prelude: Vec<Command>,
    /// The plan of the requests, or of the added reservations if those fail.
    pub plan: Arc<Plan>,
    pub left: Option<Leftover>,
    pub headroom: Option<Headroom>,
    pub waits: Option<ScenarioWaits>,
}

/// A scenario in which a request differs from the reservation of its name.
pub(crate) type Refused<'s> = (&'s Scenario, Differences);

/// How many more times the required requests fit.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub(crate) struct Headroom {
    pub copies: usize,
    /// It is proved that no more do.
    pub exact: bool,
}

/// What `scarve plan --no-repairs` answers.
pub(super) fn plan(
    cluster: &Cluster,
    batch: &Batch,
    deadline: Deadline,
) -> Result<Plan, Differences> {
    Planner::new(cluster, deadline)
        .plan_with(batch, SearchOptions { repairs: false, watcher: &drop })
}

/// The rows have no headroom or waits yet.
pub(super) fn rows<'s>(
    scenarios: &'s [Scenario],
    deadline: Deadline,
    meter: &dyn Meter,
) -> Result<Vec<Row<'s>>, Refused<'s>> {
    let all_prepared = scenarios
        .par_iter()
        .map(|scenario| Prepared::of(scenario, deadline).map_err(|found| (scenario, found)));
    let all_prepared: Vec<Prepared> = all_prepared.collect::<Vec<_>>().into_iter().try_collect()?;
    let asked = izip!(scenarios, &all_prepared).map(|(Scenario { batch, .. }, prepared)| {
        let parts = if prepared.failure.is_some() {
            Vec::new()
        } else {
            split(&Planner::new(&prepared.cluster, deadline), batch)
        };
        (&*prepared.cluster, parts)
    });
    let plans = once_each(&asked.collect_vec(), meter, |cluster, part| {
        plan(cluster, part, deadline).map(Arc::new)
    });
    let each = (scenarios, all_prepared, plans).into_par_iter();
    let rows = each.map(|(scenario, prepared, parts)| row(scenario, prepared, &parts, deadline));
    // Collecting twice gives the first error, whichever thread finishes first.
    rows.collect::<Vec<_>>().into_iter().collect()
}

fn row<'s>(
    scenario: &'s Scenario,
    Prepared { cluster, prelude, failure }: Prepared,
    parts: &[Arc<Result<Arc<Plan>, Differences>>],
    deadline: Deadline,
) -> Result<Row<'s>, Refused<'s>> {
    let parts = parts.iter().map(|part| Result::as_ref(part));
    let parts: Vec<&Arc<Plan>> =
        parts.try_collect().map_err(|found: &Differences| (scenario, found.clone()))?;
    let plan = failure
        .unwrap_or_else(|| joined(&Planner::new(&cluster, deadline), &scenario.batch, &parts));
    let (left, verdict) = match &plan.outcome {
        Outcome::Placed(placed) => (Some(Leftover::after(&cluster, &placed.placements)), "fits"),
        Outcome::Infeasible { .. } => (None, "does not fit"),
        Outcome::Unknown { .. } => (None, "is unknown"),
    };
    tracing::info!("scenario: {} {verdict}", scenario.label());
    Ok(Row { scenario, cluster, prelude, plan, left, headroom: None, waits: None })
}

/// A scenario once its own reservations are made.
struct Prepared {
    cluster: Arc<Cluster>,
    prelude: Vec<Command>,
    /// Their plan, if they cannot be.
    failure: Option<Arc<Plan>>,
}

impl Prepared {
    fn of(scenario: &Scenario, deadline: Deadline) -> Result<Self, Differences> {
        let mut prepared =
            Self { cluster: scenario.cluster.clone(), prelude: Vec::new(), failure: None };
        if !scenario.added.requests.is_empty() {
            let plan = plan(&prepared.cluster, &scenario.added, deadline)?;
            let Outcome::Placed(placed) = &plan.outcome else {
                return Ok(Self { failure: Some(Arc::new(plan)), ..prepared });
            };
            prepared.prelude.extend(placed.commands().cloned());
            for reservation in placed.reservations() {
                Arc::make_mut(&mut prepared.cluster).add_reservation(reservation);
            }
        }
        Ok(prepared)
    }
}
