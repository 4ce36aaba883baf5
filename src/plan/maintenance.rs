//! Maintenance takes whole nodes whatever is reserved on them, so it has no part in the placement.
//! A window at a fixed time is made first, and the requests are placed around it. One whose time is
//! searched for comes last, so that it can spare them too.

mod downtime;
mod refusal;
mod windows;

use std::borrow::Cow;

use itertools::Itertools;

use super::{Failure, Outcome, Placed, Plan, Planner, Proof};
use crate::cluster::{Cluster, IdSet, NodeId, Reservation, Warning};
use crate::request::{Batch, Numbered, Request, Start};
use crate::solver::waves::{Rolling, Waste};
pub(crate) use downtime::{Downtime, LongJobs, OwnerDown};
use windows::Scheduled;

/// What the new maintenance of a batch comes to.
struct Maintenance<'b> {
    /// The windows at fixed times.
    first: Placed,
    last: Placed,
    /// The required entries that get no time.
    refused: Vec<&'b Request>,
    warnings: Vec<Warning>,
}

/// `plan_rest` gets the cluster with the fixed windows, and the batch without new maintenance.
pub(super) fn plan(
    planner: &Planner<'_>,
    batch: &Batch,
    wants_repairs: bool,
    plan_rest: impl FnOnce(&Planner<'_>, &Batch) -> Plan,
) -> Plan {
    let (mut plan, maintenance) = around(planner, batch, plan_rest, |plan| match &plan.outcome {
        Outcome::Placed(placed) => Some(placed),
        _ => None,
    });
    let Some(mut maintenance) = maintenance else { return plan };
    if let (Outcome::Placed(placed), []) = (&mut plan.outcome, &maintenance.refused[..]) {
        plan.warnings.append(&mut maintenance.warnings);
        maintenance.add_to(placed, batch);
    }
    refusal::amend(planner, batch, &maintenance, wants_repairs, &mut plan);
    plan
}

/// The same for a caller that wants no conflict.
pub(super) fn placed(
    planner: &Planner<'_>,
    batch: &Batch,
    place_rest: impl FnOnce(&Planner<'_>, &Batch) -> Result<Placed, Failure>,
) -> Result<Placed, Failure> {
    let (placed, maintenance) = around(planner, batch, place_rest, |placed| placed.as_ref().ok());
    let Some(maintenance) = maintenance else { return placed };
    if let Some(refused) = maintenance.refused.first() {
        let proof = Proof { requests: vec![refused.name.clone()], ..Proof::default() };
        return Err(Failure::Infeasible(proof));
    }
    let mut placed = placed?;
    maintenance.add_to(&mut placed, batch);
    Ok(placed)
}

fn around<'b, Answer>(
    planner: &Planner<'_>,
    batch: &'b Batch,
    answer_rest: impl FnOnce(&Planner<'_>, &Batch) -> Answer,
    placed_in: impl Fn(&Answer) -> Option<&Placed>,
) -> (Answer, Option<Maintenance<'b>>) {
    let is_new =
        |request: &&Request| request.is_maintenance() && request.is_missing(planner.cluster);
    let (new, rest): (Vec<&Request>, Vec<&Request>) = batch.requests.iter().partition(is_new);
    if new.is_empty() {
        return (answer_rest(planner, batch), None);
    }
    let rest = Batch {
        objectives: batch.objectives.clone(),
        requests: rest.into_iter().cloned().collect(),
    };
    let (fixed, floating): (Vec<_>, Vec<_>) = new.into_iter().partition(|one| is_fixed(one));
    let mut cluster = Cow::Borrowed(planner.cluster);
    let mut refused = Vec::new();
    let first = schedule_all(planner, &mut cluster, &fixed, &mut refused);
    let answer = answer_rest(&Planner { cluster: &cluster, ..*planner }, &rest);
    for made in placed_in(&answer).into_iter().flat_map(Placed::reservations) {
        cluster.to_mut().add_reservation(made);
    }
    let last = schedule_all(planner, &mut cluster, &floating, &mut refused);
    let warnings = first.iter().chain(&last).flat_map(|scheduled| scheduled.warnings(&cluster));
    let warnings = warnings.collect();
    let [first, mut last] = [first, last].map(|all| {
        let mut placed = Placed::nothing(&cluster);
        for scheduled in &all {
            scheduled.write(&cluster, &mut placed);
            placed.maintenance.push(Downtime::of(&cluster, scheduled));
            placed.gap = placed.gap.or(scheduled.gap());
        }
        placed
    });
    let optional = refused.extract_if(.., |request| request.optional.is_some());
    last.left_out.extend(optional.map(|request| request.name.clone()));
    (answer, Some(Maintenance { first, last, refused, warnings }))
}

impl Maintenance<'_> {
    fn add_to(&self, placed: &mut Placed, batch: &Batch) {
        placed.steps.splice(0..0, self.first.steps.iter().cloned());
        placed.steps.extend_from_slice(&self.last.steps);
        for own in [&self.first, &self.last] {
            placed.placements.extend_from_slice(&own.placements);
            placed.maintenance.extend_from_slice(&own.maintenance);
            placed.left_out.extend_from_slice(&own.left_out);
            placed.gap = placed.gap.or(own.gap);
        }
        placed.sort(batch);
    }
}

fn is_fixed(request: &Request) -> bool {
    request.start != Start::Earliest && request.at_most.is_none()
}

/// Each goes onto the `cluster`, so that the later ones see it.
fn schedule_all<'r>(
    planner: &Planner<'_>,
    cluster: &mut Cow<'_, Cluster>,
    requests: &[&'r Request],
    refused: &mut Vec<&'r Request>,
) -> Vec<Scheduled<'r>> {
    let mut all = Vec::new();
    for &request in requests {
        let Some(scheduled) = Scheduled::find(&Planner { cluster, ..*planner }, request) else {
            refused.push(request);
            continue;
        };
        let mut made = Placed::nothing(cluster);
        scheduled.write(cluster, &mut made);
        made.reservations().for_each(|wave| cluster.to_mut().add_reservation(wave));
        all.push(scheduled);
    }
    all
}

/// The nodes of the entry that are in none of the waves that exist. Slurm forgets a wave once it is
/// over, so if the first is gone, those nodes are taken to be done.
pub(crate) fn nodes_left(
    cluster: &Cluster,
    request: &Request,
    made: &[&Reservation],
) -> IdSet<NodeId> {
    let numbers = made.iter().filter_map(|wave| Numbered::Wave.number(&request.name, &wave.name));
    if numbers.min().is_some_and(|lowest| lowest > 1) {
        return IdSet::default();
    }
    let taken: IdSet<NodeId> = made.iter().flat_map(|wave| wave.nodes.iter().copied()).collect();
    request.allowed_nodes(cluster).without(&taken)
}

/// The program of each new rolling entry, with what the plan's order wastes.
pub(super) fn programs<'b>(
    planner: &Planner<'_>,
    batch: &'b Batch,
    plan: &Plan,
) -> Vec<(&'b str, Rolling, Waste)> {
    let planned = match &plan.outcome {
        Outcome::Placed(placed) => &placed.maintenance[..],
        _ => &[],
    };
    let rolling = batch
        .requests
        .iter()
        .filter(|one| one.at_most.is_some() && one.is_missing(planner.cluster));
    let program = |request: &'b Request| {
        let (rolling, waste) = match planned.iter().find(|downtime| downtime.entry == request.name)
        {
            Some(downtime) => (downtime.rolling.clone(), downtime.order.waste),
            None => {
                let rolling = windows::rolling(planner, request);
                let any = rolling.nodes.len() + rolling.carve_outs.len();
                (rolling, Waste { clashes: any, carve_outs_down: any, ..Waste::default() })
            }
        };
        (request.name.as_str(), rolling, waste)
    };
    rolling.map(program).collect_vec()
}
