//! From a batch of requests to a plan, in these steps:
//!
//! 1. [`owner`] tries the owner's job, which closes some nodes to a request.
//! 2. [`starts`] settles the starts that have to be searched for.
//! 3. [`place`] solves, has [`commands`] replay the result, and learns [`cuts`] until it works.
//! 4. [`check`] goes over the result with code that shares nothing with the others.
//!
//! [`preferences`] repeats these for what comes before every objective. [`maintenance`] is planned
//! around them.
//!
//! When nothing fits, [`conflict`] finds the smallest conflict and its repairs, and [`setup`] the
//! change to the site that would help. [`limits`] says how much searching each step gets.

mod check;
mod commands;
pub(crate) mod conflict;
mod cuts;
mod demands;
mod enforcement;
pub(crate) mod existing;
pub(crate) mod export;
mod guarantees;
mod impact;
mod limits;
pub(crate) mod maintenance;
mod outcome;
mod owner;
mod place;
mod preferences;
mod procedure;
pub(crate) mod protect;
mod setup;
mod starts;
mod trials;
mod warnings;

use std::collections::HashSet;

use itertools::Itertools;

pub(crate) use commands::route::{runs_only_oversubscribed_jobs, unused_name};
pub(crate) use conflict::repair::Repair;
pub(crate) use conflict::supply::{Closure, Stock};
pub(crate) use conflict::{Conflict, Part};
pub(crate) use enforcement::{of_gpus as gpu_enforcement, shards};
pub(crate) use existing::Differences;
pub(crate) use impact::{Effect, Impact, LostSize, PendingImpact};
pub(crate) use maintenance::Downtime;
pub(crate) use outcome::{
    Alteration, Enforced, Failure, LicenseHold, Means, OptimalityGap, Outcome, Placed, Placement,
    Plan, Progress, Proof, Stages, Totals, Undecided, UndecidedReason, by_node, stranded_gpus,
};
pub(crate) use owner::{Owner, OwnerJob};
pub(crate) use setup::Setup;

use crate::cluster::{Cluster, Flag, Rule, Warning};
use crate::deadline::Deadline;
use crate::request::{Batch, Demand, Problem, Start};
use crate::solver::{
    self, CoreSockets, Goal, LogLevel, ModelFormat, SolveMode, SolveRequest, Solver, WarmStart, log,
};
use crate::wording::counted;
use conflict::repair;
use limits::{SHARE_FOR_SEARCH, is_small_batch};
use place::{OpenGoal, Placer, Purpose, Replayed, made_entries};
use starts::{FitVerdict, Settled, StartSearch};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Planner<'a> {
    pub cluster: &'a Cluster,
    pub deadline: Deadline,
    /// Lets a `now` that running jobs block be made later and then moved to now (rule
    /// `pull-forward`).
    pub pull_forward: bool,
    pub solver: Solver,
}

/// What a caller of [`Planner::plan_with`] can ask for besides the answer.
#[derive(Clone, Copy)]
pub(crate) struct SearchOptions<'e> {
    /// Ways out, and changes to the site.
    pub repairs: bool,
    pub watcher: &'e (dyn Fn(Progress) + Sync),
}

impl<'a> Planner<'a> {
    pub fn new(cluster: &'a Cluster, deadline: Deadline) -> Self {
        Self { cluster, deadline, pull_forward: false, solver: Solver::Auto }
    }

    /// A solve of the problem as it is defined, with this planner's solver and deadline.
    fn solve_request<'q>(&self, problem: &'q Problem<'q>, mode: SolveMode) -> SolveRequest<'q> {
        SolveRequest { solver: self.solver, ..SolveRequest::new(problem, mode, self.deadline) }
    }

    /// The whole answer: a placement or a conflict, with warnings and ways out.
    pub fn plan_with(
        &self,
        batch: &Batch,
        options: SearchOptions<'_>,
    ) -> Result<Plan, Differences> {
        existing::check(self.cluster, batch)?;
        let mut plan = maintenance::plan(self, batch, options.repairs, |planner, rest| {
            planner.plan_requests(rest, options)
        });
        if let Outcome::Placed(placed) = &mut plan.outcome {
            placed.sort(batch);
            plan.warnings.extend(guarantees::of_plan(self.cluster, batch, placed));
        }
        Ok(plan)
    }

    /// The same for the entries other than maintenance.
    fn plan_requests(&self, batch: &Batch, options: SearchOptions<'_>) -> Plan {
        let planner = Self { deadline: self.deadline.share(SHARE_FOR_SEARCH), ..*self };
        let problem = self.problem(batch);
        let outcome = planner.outcome(batch, &problem, options);
        let mut plan = Plan::new(Vec::new(), outcome);
        if let Outcome::Placed(placed) = &plan.outcome {
            plan.owner_jobs = owner::jobs(self.cluster, batch, placed);
            plan.alternatives.extend(
                options.repairs.then(|| repair::without_leaks(&planner, batch, placed)).flatten(),
            );
        }
        plan.warnings = warnings::of_plan(&problem, batch, &plan);
        plan.setup = options.repairs.then(|| setup::find(&planner, batch, &plan.outcome)).flatten();
        plan
    }

    fn outcome(&self, batch: &Batch, problem: &Problem<'_>, options: SearchOptions<'_>) -> Outcome {
        if self.solver == Solver::Compact && solver::is_too_large_for_compact(problem) {
            tracing::info!("limit: the compact model would be too large to build");
            let undecided = Undecided::because(UndecidedReason::TooLarge, Vec::new(), Vec::new());
            return Outcome::Unknown { undecided, repairs: Vec::new() };
        }
        match self.placed(batch, SolveMode::Best, Purpose::Answer(options.watcher)) {
            Ok(placed) => {
                match placed.gap {
                    None => tracing::info!("plan: optimal"),
                    Some(OptimalityGap { goal, reached, at_least }) => {
                        tracing::info!(
                            "plan: not proved, with {goal} {reached} against {at_least}"
                        );
                    }
                }
                Outcome::Placed(placed)
            }
            Err(failure) => conflict::answer::explain(self, batch, problem, failure, options),
        }
    }

    /// The warnings about a plan whose new placements are those of the requests that the cluster
    /// lacks.
    pub fn warnings(&self, batch: &Batch, plan: &Plan) -> Vec<Warning> {
        let mut warnings = warnings::of_plan(&self.problem(batch), batch, plan);
        if let Outcome::Placed(placed) = &plan.outcome {
            warnings.extend(guarantees::of_plan(self.cluster, batch, placed));
        }
        warnings
    }

    /// What the loosening keys of the entries give up, and how to use one that has parts.
    pub fn guarantees(&self, batch: &Batch, placed: &Placed) -> Vec<Warning> {
        guarantees::of_plan(self.cluster, batch, placed)
    }

    /// The best placement, without the search for a conflict.
    pub fn best(&self, batch: &Batch) -> Result<Placed, Failure> {
        self.step(batch, SolveMode::Best)
    }

    /// Any placement that replays and passes the check, without the search for a better one or for
    /// a conflict.
    pub fn fit(&self, batch: &Batch) -> Result<Placed, Failure> {
        self.step(batch, SolveMode::Fit)
    }

    fn step(&self, batch: &Batch, mode: SolveMode) -> Result<Placed, Failure> {
        maintenance::placed(self, batch, |planner, rest| planner.placed(rest, mode, Purpose::Step))
    }

    /// The compact model of a batch, at the starts for which `plan` has its answer.
    pub fn model(&self, batch: &Batch, plan: &Plan, format: ModelFormat) -> String {
        let mut problem = self.problem(batch);
        if let Outcome::Placed(placed) = &plan.outcome {
            for demand in &mut problem.demands {
                let mut new = placed.placements.iter().filter(|placement| !placement.existing);
                if let Some(placement) = new.find(|placement| placement.entry() == demand.name()) {
                    demand.schedule = placement.schedule;
                    demand.whole_from = placement.whole_from;
                }
            }
            // An optional request that found no start was no part of the last solve.
            problem.demands.retain(|demand| {
                !self.floats(demand) || !placed.left_out.contains(&demand.request.name)
            });
        } else if problem.demands.iter().any(|demand| self.floats(demand)) {
            problem = conflict::fits(self, &problem).1;
        }
        let left_out = match &plan.outcome {
            Outcome::Placed(placed) => Some(&placed.left_out[..]),
            _ => None,
        };
        solver::export(&problem, left_out, &maintenance::programs(self, batch, plan), format)
    }

    /// Whether its start, or the time from which no job is in its way, has to be searched for.
    fn floats(&self, demand: &Demand<'_>) -> bool {
        let request = demand.request;
        request.start == Start::Earliest
            || self.pull_forward
            || request.flags.contains(&Flag::IgnoreJobs)
    }

    /// Settles the starts and then places everything, with commands that replay.
    fn settle_and_place<'b>(
        &self,
        problem: &Problem<'b>,
        mode: SolveMode,
        purpose: Purpose<'_>,
    ) -> Result<(Problem<'b>, Replayed), Failure> {
        let place = |problem: &Problem<'_>, mode| {
            let may_lack_licenses = |one: &Demand<'_>| one.needs_licenses && one.optional.is_some();
            let within =
                problem.demands.iter().any(may_lack_licenses).then(|| problem.within_licenses());
            Placer::new(
                self,
                within.as_ref().unwrap_or(problem),
                mode,
                purpose,
                purpose.log_level(),
            )
            .place()
        };
        // If the first starts that the model allows replay, they are also the first that do, at one
        // replay in all.
        let floating = problem.demands.iter().filter(|demand| self.floats(demand)).collect_vec();
        if !floating.is_empty() {
            let count = counted(floating.len(), "request");
            log!(purpose.log_level(), "starts: searching for the first that works, for {count}");
        }
        if !is_small_batch(problem)
            && !floating.is_empty()
            && floating.iter().all(|one| one.optional.is_none())
        {
            match starts::by_model(self, problem, &WarmStart::default()) {
                Settled::At(settled) => {
                    if let Ok(replayed) = place(&settled, mode) {
                        return Ok((settled, replayed));
                    }
                }
                Settled::Stuck(_, FitVerdict::No(_)) if !purpose.needs_proof() => {
                    return Err(Failure::Infeasible(Proof::default()));
                }
                Settled::Stuck(..) => {}
            }
        }
        let judge = |problem: &Problem<'_>, mode| match Placer::new(
            self,
            problem,
            mode,
            purpose,
            LogLevel::Debug,
        )
        .place()
        {
            Ok(replayed) => FitVerdict::with(replayed.placed(problem)),
            Err(Failure::Infeasible(proof)) => FitVerdict::No(proof),
            Err(Failure::Unknown(undecided)) => FitVerdict::Unsure(undecided),
        };
        let core_sockets = CoreSockets::SupplyingSockets;
        let start_search = StartSearch { planner: self, core_sockets, judge: &judge };
        let stuck = match start_search.settle(problem) {
            Settled::At(problem) => {
                return place(&problem, mode).map(|replayed| (problem, replayed));
            }
            Settled::Stuck(_, verdict) => verdict,
        };
        // Only the model alone proves a no. It may take other starts than those that replayed, and
        // it sees the requests that the search has not come to.
        let by_model = purpose.needs_proof().then(|| conflict::fits(self, problem).0);
        Err(match (stuck, by_model) {
            (_, Some(FitVerdict::No(proof))) => Failure::Infeasible(proof),
            (FitVerdict::Unsure(undecided), _) | (_, Some(FitVerdict::Unsure(undecided))) => {
                Failure::Unknown(undecided)
            }
            (_, None) => Failure::Infeasible(Proof::default()),
            (_, Some(FitVerdict::Yes(_))) => {
                let cause = Rule::Pick.says(
                    "the starts that the controller accepts for some leave none for the rest",
                );
                let requests =
                    problem.demands.iter().map(|demand| demand.name().to_owned()).collect();
                Failure::Unknown(Undecided::because(
                    UndecidedReason::NoCommandFound,
                    requests,
                    vec![cause],
                ))
            }
        })
    }

    /// A placement that has replayed and has passed the check, with the reservations that exist.
    fn checked(
        &self,
        batch: &Batch,
        problem: &Problem<'_>,
        mode: SolveMode,
        purpose: Purpose<'_>,
    ) -> Result<Placed, Failure> {
        let (problem, replayed) = self.settle_and_place(problem, mode, purpose)?;
        let mut placements = replayed.realised.placements;
        if let Err(fault) = check::check(self.cluster, batch, &placements) {
            let cause = Rule::Pick.says(format!(
                "the plan failed scarve's own check, which is a bug in scarve: {fault}"
            ));
            return Err(Failure::Unknown(Undecided::because(
                UndecidedReason::NotModelled,
                Vec::new(),
                vec![cause],
            )));
        }
        let totals = Totals::of(&problem, &placements);
        placements.extend(existing::placements(self.cluster, batch));
        let mut license_holds = replayed.realised.license_holds;
        license_holds.extend(existing::license_holds(self.cluster, batch));
        let steps = replayed.realised.steps;
        let made: HashSet<&str> = made_entries(&steps).collect();
        let wanted = batch.requests.iter().filter(|request| request.optional.is_some());
        let left_out =
            wanted.filter(|one| !made.contains(one.entry()) && one.is_missing(self.cluster));
        let left_out = left_out.map(|request| request.name.clone()).collect();
        let gap = replayed.open_goal.map(|OpenGoal { goal, score, bound }| {
            // A score counts only what the plan adds, and the user is shown the cluster's total.
            let reached = match goal {
                Goal::Objective(objective) => totals.0[objective],
                _ => score.unsigned_abs(),
            };
            OptimalityGap { goal, reached, at_least: reached.saturating_sub(score.abs_diff(bound)) }
        });
        let mut placed = Placed {
            placements,
            license_holds,
            maintenance: Vec::new(),
            steps,
            left_out,
            gap,
            totals,
            stages: replayed.stages,
        };
        placed.sort(batch);
        match commands::licenses::refusal(self.cluster, &placed) {
            None => Ok(placed),
            Some(cause) => Err(Failure::Unknown(Undecided::because(
                UndecidedReason::NoCommandFound,
                Vec::new(),
                vec![cause],
            ))),
        }
    }
}
