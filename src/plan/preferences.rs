//! What comes before every objective: a series stays on its nodes, a reservation surely works, and
//! a total is one reservation. Each is a stricter problem, whose answer is taken if it has one.

use std::collections::HashMap;

use itertools::Itertools;

use super::limits::is_small_batch;
use super::place::Purpose;
use super::{Enforced, Failure, OptimalityGap, Placed, Planner, Undecided, UndecidedReason};
use crate::cluster::{Cluster, IdSet, Network, NodeId, Rule};
use crate::request::{Batch, Demand, Problem, Request, Together};
use crate::solver::{Goal, SolveMode, log};
use crate::wording::listed;

impl Planner<'_> {
    /// The dates of a series go on the nodes that its existing ones have, or else on any one set of
    /// nodes, or else each where it can.
    pub(super) fn placed(
        &self,
        batch: &Batch,
        mode: SolveMode,
        purpose: Purpose<'_>,
    ) -> Result<Placed, Failure> {
        let staying = on_their_own_nodes(self.cluster, batch);
        let staying = staying.and_then(|batch| self.surest(&batch, mode, purpose).ok());
        if let Some(placed) = staying.filter(|placed| placed.left_out.is_empty()) {
            return Ok(placed);
        }
        let failure = match self.surest(batch, mode, purpose) {
            Ok(placed) => return Ok(placed),
            Err(failure) => failure,
        };
        let Some(dated) = date_by_date(self.cluster, batch) else { return Err(failure) };
        log!(purpose.log_level(), "plan: no nodes serve a whole series, so each date is placed");
        match (self.surest(&dated, mode, purpose), failure) {
            // The conflict is told in the file's own names, as the first proof has them.
            (Err(Failure::Infeasible(_)), failure @ Failure::Infeasible(_)) => Err(failure),
            (Err(Failure::Infeasible(_)), _) => Err(Failure::Infeasible(Default::default())),
            (other, _) => other,
        }
    }

    /// A reservation that surely works comes before every objective. So if the best placement
    /// leaves a doubt that other nodes would not, the problem is solved again with only those.
    fn surest(
        &self,
        batch: &Batch,
        mode: SolveMode,
        purpose: Purpose<'_>,
    ) -> Result<Placed, Failure> {
        let problem = self.problem(batch);
        let found = self.in_fewest(batch, &problem, mode, purpose)?;
        let Some(stricter) =
            (mode == SolveMode::Best).then(|| sound_only(&problem, &found)).flatten()
        else {
            return Ok(found);
        };
        log!(purpose.log_level(), "plan: it may leak or not start, so surer nodes are tried");
        let last_start =
            |placed: &Placed| placed.placements.iter().map(|placement| placement.whole_from).max();
        let is_in_time = |sound: &Placed| {
            matches!(purpose, Purpose::Setup) || last_start(sound) <= last_start(&found)
        };
        let is_no_worse =
            |sound: &Placed| sound.left_out.len() <= found.left_out.len() && is_in_time(sound);
        Ok(self
            .in_fewest(batch, &stricter, mode, purpose)
            .ok()
            .filter(is_no_worse)
            .unwrap_or(found))
    }

    /// Equal shares are always one reservation. So a total that has come out as several gets those,
    /// if that costs nothing or `one_job` demands it.
    fn in_fewest(
        &self,
        batch: &Batch,
        problem: &Problem<'_>,
        mode: SolveMode,
        purpose: Purpose<'_>,
    ) -> Result<Placed, Failure> {
        let mut found = self.checked(batch, problem, mode, purpose)?;
        let mut problem = problem.clone();
        let is_wanted = mode == SolveMode::Best && is_small_batch(&problem);
        loop {
            let split = problem.demands.iter_mut().filter(|demand| is_split(demand, &found));
            let (needed, others): (Vec<_>, Vec<_>) =
                split.partition(|demand| is_for_one_job(demand));
            let names = needed.iter().map(|demand| demand.name().to_owned()).collect_vec();
            let others = others.into_iter().filter(|_| is_wanted && names.is_empty());
            let mut uneven = needed.into_iter().chain(others).filter(|demand| !demand.is_even);
            let Some(next) = uneven.next() else {
                return if names.is_empty() { Ok(found) } else { Err(not_for_one_job(names)) };
            };
            next.is_even = true;
            let name = next.name().to_owned();
            log!(
                purpose.log_level(),
                "plan: {name} is several reservations, so equal shares are tried"
            );
            match self.checked(batch, &problem, mode, purpose) {
                // A bound for equal shares says nothing about unequal ones, so the first one stays.
                Ok(even) if costs_no_more(self.cluster, batch, &even, &found) => {
                    found = Placed { gap: found.gap, ..even };
                }
                Ok(even) if !names.is_empty() => {
                    found = Placed { gap: gap_between(batch, &even, &found), ..even };
                }
                Err(Failure::Unknown(undecided))
                    if undecided.why == UndecidedReason::TimeLimit && !names.is_empty() =>
                {
                    return Err(Failure::Unknown(undecided));
                }
                _ if names.is_empty() => return Ok(found),
                _ => return Err(not_for_one_job(names)),
            }
        }
    }
}

fn is_for_one_job(demand: &Demand<'_>) -> bool {
    demand.request.total.is_some_and(|total| total.one_job)
}

/// Whether it is a total that has several reservations at one time.
fn is_split(demand: &Demand<'_>, placed: &Placed) -> bool {
    let own = placed.placements.iter().filter(|made| made.entry() == demand.request.entry());
    let own = own
        .filter(|made| !made.existing && demand.is_total())
        .dedup_by(|one, other| one.request == other.request);
    !own.map(|made| made.schedule).all_unique()
}

fn costs_no_more(cluster: &Cluster, batch: &Batch, one: &Placed, other: &Placed) -> bool {
    let cost = |placed: &Placed| {
        let starts = placed.placements.iter().map(|made| made.whole_from).max();
        let totals = batch.objectives.iter().map(|&objective| placed.totals.0[objective]);
        (placed.left_out.len(), starts, totals.collect_vec(), spread(cluster, batch, placed))
    };
    cost(one) <= cost(other)
}

/// The sum of the levels of the lowest switches or blocks that hold each request.
fn spread(cluster: &Cluster, batch: &Batch, placed: &Placed) -> usize {
    let level = |request: &Request| {
        let levels = Together::Any.network(cluster, request)?.levels();
        Some(Network::level_of(&levels, &placed.nodes_of(request.entry()).collect()))
    };
    batch.requests.iter().filter(|one| one.together != Some(Together::Any)).filter_map(level).sum()
}

/// The first objective in which `worse` falls short of what `better` has, or could have had.
fn gap_between(batch: &Batch, worse: &Placed, better: &Placed) -> Option<OptimalityGap> {
    batch.objectives.iter().find_map(|&objective| {
        let goal = Goal::Objective(objective);
        let open = better.gap.filter(|gap| gap.goal == goal);
        let at_least = open.map_or(better.totals.0[objective], |gap| gap.at_least);
        let reached = worse.totals.0[objective];
        (reached > at_least).then_some(OptimalityGap { goal, reached, at_least })
    })
}

fn not_for_one_job(names: Vec<String>) -> Failure {
    let cause = Rule::MultiNode.says(format!(
        "{}: the GPUs are free only in shares that no one reservation can be made to hold, and \
         one_job needs one",
        listed(&names)
    ));
    Failure::Unknown(Undecided::because(UndecidedReason::NoCommandFound, names, vec![cause]))
}

/// The batch with each series that has some of its dates kept to the nodes of the last of those.
/// `None` if there is no such series.
fn on_their_own_nodes(cluster: &Cluster, batch: &Batch) -> Option<Batch> {
    let kept = |request: &Request| {
        let is_extended = request.is_series() && request.is_missing(cluster);
        let own = cluster.reservations.iter().filter(|held| is_extended && request.owns(held));
        let last = own.max_set_by_key(|held| held.schedule.start);
        let nodes: IdSet<NodeId> =
            last.iter().flat_map(|held| held.nodes.iter().copied()).collect();
        let others = request.allowed_nodes(cluster).without(&nodes);
        // Existing dates that lie elsewhere still have to meet it, so they are left as they are.
        (!last.is_empty()).then(|| {
            let mut request = request.with_units(request.units());
            request.exclude.add(&others);
            request
        })
    };
    batch.requests.iter().find_map(kept)?;
    let requests = batch.requests.iter().map(|request| kept(request).unwrap_or(request.clone()));
    Some(Batch { objectives: batch.objectives.clone(), requests: requests.collect() })
}

/// The batch with a request for each date of a required series. `None` if it has none.
pub(super) fn date_by_date(cluster: &Cluster, batch: &Batch) -> Option<Batch> {
    let is_split = |request: &Request| {
        request.is_series() && request.optional.is_none() && request.is_missing(cluster)
    };
    batch.requests.iter().find(|request| is_split(request))?;
    let requests = batch.requests.iter().flat_map(|request| match is_split(request) {
        true => request.dates(cluster).into_iter().map(|date| date.into_owned()).collect(),
        false => vec![request.clone()],
    });
    Some(Batch { objectives: batch.objectives.clone(), requests: requests.collect() })
}

/// The problem with each request kept to its sound nodes, where it has enough. `None` if that could
/// gain nothing.
fn sound_only<'a>(problem: &Problem<'a>, found: &Placed) -> Option<Problem<'a>> {
    let mut stricter = problem.clone();
    for demand in &mut stricter.demands {
        let sound = demand.allowed.within(&demand.usability.sound);
        if sound.len() >= demand.fewest_nodes() {
            demand.allowed = sound;
            demand.forbids_leaks = true;
        }
    }
    let leak_free: HashMap<_, _> = stricter
        .demands
        .iter()
        .filter(|demand| demand.forbids_leaks)
        .map(|demand| (demand.request.entry(), demand))
        .collect();
    let could_gain = found.placements.iter().any(|placement| {
        let is_unsound = |demand: &&Demand<'_>| {
            !demand.allowed.contains(placement.node)
                || (placement.leak.is_some() && placement.gpus_enforced == Enforced::No)
        };
        leak_free.get(placement.entry()).is_some_and(is_unsound)
    });
    could_gain.then_some(stricter)
}
