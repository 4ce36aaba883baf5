//! Each scenario of a study planned, and its further solves answered.

use std::sync::Arc;

use itertools::{Itertools, izip};
use rayon::prelude::*;

use super::headroom::{self, Headroom};
use super::independent_parts::{joined, once_each, split};
use super::purchase::{self, Bought, Purchase};
use super::resilience::{self, LossOutcome, Resilience};
use super::{Answer, Leftover, Meter};
use crate::cluster::{Cluster, Reservation};
use crate::command::Command;
use crate::deadline::Deadline;
use crate::plan::{Differences, Outcome, Placed, Plan, Planner, SearchOptions};
use crate::request::Batch;
use crate::request::study::{Scenario, Study};

#[derive(Debug)]
pub(crate) struct Findings<'s> {
    pub study: &'s Study,
    /// One for each scenario, the baseline first.
    pub rows: Vec<Row<'s>>,
    pub purchase: Option<Purchase>,
    pub resilience: Option<Resilience>,
}

#[derive(Debug)]
pub(crate) struct Row<'s> {
    pub scenario: &'s Scenario,
    /// With the reservations that the scenario adds.
    pub cluster: Arc<Cluster>,
    /// The commands that make those.
    pub prelude: Vec<Command>,
    /// Of the requests, or of the added reservations if those fail.
    pub plan: Arc<Plan>,
    pub left: Option<Leftover>,
    pub headroom: Option<Headroom>,
}

/// A scenario in which a request differs from the reservation of its name.
pub(crate) type Refused<'s> = (&'s Scenario, Differences);

impl Findings<'_> {
    /// No if a loss breaks a promise, or if the requests fit neither in any scenario nor after a
    /// purchase.
    pub fn answer(&self) -> Answer {
        let outcomes = || self.rows.iter().map(|row| &row.plan.outcome);
        let loss_outcomes =
            || self.resilience.iter().flat_map(|found| &found.losses).map(|losses| &losses.outcome);
        let bought = self.purchase.as_ref().map(|purchase| &purchase.bought);
        let fits = outcomes().any(|outcome| matches!(outcome, Outcome::Placed(_)))
            || matches!(bought, Some(Bought::Enough { .. }));
        let is_open = outcomes().any(|outcome| matches!(outcome, Outcome::Unknown { .. }))
            || loss_outcomes().any(|outcome| matches!(outcome, LossOutcome::Unknown(_)))
            || matches!(bought, Some(Bought::Unknown));
        let breaks = loss_outcomes().any(|outcome| matches!(outcome, LossOutcome::Breaks(_)))
            || matches!(bought, Some(Bought::NoneEnough(_)))
            || self.resilience.as_ref().is_some_and(|found| !found.fits_before && !is_open);
        match () {
            () if breaks => Answer::No,
            () if is_open => Answer::Unknown,
            () if fits => Answer::Yes,
            () => Answer::No,
        }
    }
}

pub(crate) fn whatif<'s>(
    study: &'s Study,
    deadline: Deadline,
    meter: &dyn Meter,
) -> Result<Findings<'s>, Refused<'s>> {
    let mut rows = rows(&study.scenarios, deadline, meter)?;
    let purchase = study.purchase.as_ref().map(|wanted| {
        let share = if study.resilience.is_some() { 0.5 } else { 0.9 };
        meter.expect(1);
        let found = purchase::cheapest(&rows[wanted.scenario], wanted, deadline.share(share));
        meter.finish(1);
        found
    });
    let resilience = study
        .resilience
        .as_ref()
        .map(|risks| resilience::test(&rows[risks.scenario], risks, deadline, meter));
    // Last, since a figure that time cuts short is still true, as "at least".
    if study.most_headroom > 0 {
        let found = headroom::of_each(&rows, study.most_headroom, deadline, meter);
        rows.iter_mut().zip(found).for_each(|(row, headroom)| row.headroom = headroom);
    }
    Ok(Findings { study, rows, purchase, resilience })
}

pub(super) fn planner(cluster: &Cluster, deadline: Deadline) -> Planner<'_> {
    Planner::new(cluster, deadline)
}

/// What `scarve plan --no-repairs` answers.
pub(super) fn plan(
    cluster: &Cluster,
    batch: &Batch,
    deadline: Deadline,
) -> Result<Plan, Differences> {
    planner(cluster, deadline).plan_with(batch, SearchOptions { repairs: false, watcher: &drop })
}

fn rows<'s>(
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
            split(&planner(&prepared.cluster, deadline), batch)
        };
        (&*prepared.cluster, parts)
    });
    let plans = once_each(&asked.collect_vec(), meter, |cluster, part| {
        plan(cluster, part, deadline).map(Arc::new)
    });
    let row = |(scenario, Prepared { cluster, prelude, failure }, parts): (
        &'s Scenario,
        Prepared,
        Vec<Arc<Result<_, _>>>,
    )| {
        let parts = parts.iter().map(|part| {
            Result::as_ref(part).map_err(|found| (scenario, Differences::clone(found)))
        });
        let parts: Vec<&Arc<Plan>> = parts.try_collect()?;
        let plan = failure
            .unwrap_or_else(|| joined(&planner(&cluster, deadline), &scenario.batch, &parts));
        let left = match &plan.outcome {
            Outcome::Placed(placed) => Some(Leftover::after(&cluster, &placed.placements)),
            _ => None,
        };
        Ok(Row { scenario, cluster, prelude, plan, left, headroom: None })
    };
    (scenarios, all_prepared, plans)
        .into_par_iter()
        .map(row)
        .collect::<Vec<_>>()
        .into_iter()
        .collect()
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
            let made = reservations(&scenario.added, placed).into_iter();
            made.for_each(|reservation| {
                Arc::make_mut(&mut prepared.cluster).add_reservation(reservation)
            });
        }
        Ok(prepared)
    }
}

/// As a later snapshot would show them.
fn reservations(batch: &Batch, placed: &Placed) -> Vec<Reservation> {
    let made = placed.steps.iter().filter_map(|step| step.read_back.as_ref());
    let with_requests = made
        .filter_map(|made| Some((made, batch.requests.iter().find(|one| one.name == made.name)?)));
    with_requests.map(|(made, request)| placed.reservation(made, request)).collect()
}
