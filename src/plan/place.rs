//! Solve, replay, cut and solve again, until the controller would make what the solver chose.
//! Proofs come last, from the model without cuts, so that there is a plan to show as early as can
//! be.

use std::collections::HashSet;

use itertools::{Itertools, izip};

use super::commands::realise::{Realised, Realiser};
use super::cuts::ReplayCuts;
use super::{Failure, Progress, Undecided, UndecidedReason};
use crate::cluster::{Node, Rule};
use crate::deadline::Deadline;
use crate::request::{Demand, Problem};
use crate::solver::{
    Assignment, CoreSockets, Effort, Goal, NodeCost, Score, SolveMode, SolveRequest, SolveResult,
};

/// Up to this many placements, each node gets a thorough search and each replay a full solve.
const FEW_PLACEMENTS: usize = 12;
/// Once there is a plan, how many more solves may go into a better one, with few placements and
/// with many.
const MOST_IMPROVEMENTS: [usize; 2] = [40, 2];
/// Beyond this many requests, one full solve is all that there is time for.
const MOST_REQUESTS_TO_IMPROVE: usize = 60;
/// After this many failed replays, the model is asked whether it fits at all.
const FAILURES_BEFORE_PROOF: usize = 3;
/// After this many, a search that needs no proof gives up, with few placements and with many.
const MOST_FAILURES: [usize; 2] = [200, 12];
/// The rest of the time is for the replay and the bound.
const SHARE_FOR_SOLVING: f64 = 0.65;

/// What a placement is wanted for.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'w> {
    /// With a proof for a no and a bound for a yes, and with someone to tell how it is going.
    Answer(&'w (dyn Fn(Progress) + Sync)),
    /// The same placement, without those.
    Repair,
    /// The same on a changed site, where a later start is better than a leak.
    Setup,
    /// Only to see whether one is found with a fixed effort.
    Trial,
}

impl Purpose<'_> {
    pub fn needs_proof(self) -> bool {
        matches!(self, Self::Answer(_))
    }

    fn tell(self, progress: Progress) {
        if let Self::Answer(watcher) = self {
            watcher(progress);
        }
    }
}

pub(super) struct Replayed {
    pub realised: Realised,
    /// The first goal that is not proved, with its score and its bound.
    pub open_goal: Option<(Goal, isize, isize)>,
}

impl Replayed {
    pub fn placed<'p>(
        &self,
        problem: &'p Problem<'p>,
    ) -> impl Iterator<Item = &'p Demand<'p>> + use<'p> {
        let made = self.realised.steps.iter().filter_map(|step| step.read_back.as_ref());
        let names: HashSet<String> = made.map(|made| made.name.clone()).collect();
        problem.demands.iter().filter(move |demand| names.contains(demand.name()))
    }
}

pub(super) fn has_few_placements(problem: &Problem<'_>) -> bool {
    problem.demands.iter().map(|demand| demand.node_count).sum::<usize>() <= FEW_PLACEMENTS
}

pub(super) struct Placer<'p> {
    problem: &'p Problem<'p>,
    mode: SolveMode,
    purpose: Purpose<'p>,
    deadline: Deadline,
    few: bool,
    realiser: Realiser<'p>,
    replay_cuts: ReplayCuts,
    /// With its score as replayed.
    best: Option<(Assignment, Realised)>,
    /// From the model without cuts, for the goals of [`SolveMode::Bound`].
    bound: Option<Score>,
    /// Whether that model is known to have a placement.
    fits: bool,
}

/// Why a series of solves has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    /// Nothing better is left, or worth looking for.
    Done,
    OutOfTime,
}

impl<'p> Placer<'p> {
    pub fn new(
        problem: &'p Problem<'p>,
        mode: SolveMode,
        purpose: Purpose<'p>,
        deadline: Deadline,
    ) -> Self {
        let few = has_few_placements(problem);
        let realiser = Realiser::new(problem, mode, few, deadline.with_grace());
        Self {
            problem,
            mode,
            purpose,
            deadline,
            few,
            realiser,
            replay_cuts: ReplayCuts::default(),
            best: None,
            bound: None,
            fits: false,
        }
    }

    pub fn place(mut self) -> Result<Replayed, Failure> {
        let restricted = CoreSockets::SupplyingSockets.restricts(self.problem);
        let mut end = self.search(if restricted {
            CoreSockets::SupplyingSockets
        } else {
            CoreSockets::AnySocket
        })?;
        if self.best.is_none() {
            self.prove_no()?;
        }
        let needs_bound = self.mode == SolveMode::Best && (self.few || self.purpose.needs_proof());
        if needs_bound && self.open_goal().is_some() {
            self.tighten_bound();
        }
        // The controller can also take cores from a socket whose GPUs it passes over, though not on
        // demand.
        let is_trial = matches!(self.purpose, Purpose::Trial);
        let could_gain =
            !is_trial && (self.best.is_none() || (needs_bound && self.open_goal().is_some()));
        if restricted && self.few && could_gain && end != End::OutOfTime {
            end = self.search(CoreSockets::OfferingSockets)?;
        }
        let open_goal = self.open_goal();
        match self.best.take() {
            Some((_, realised)) => Ok(Replayed { realised, open_goal }),
            None if end == End::OutOfTime => Err(Failure::Unknown(Undecided::time_limit())),
            None => Err(Failure::Unknown(self.doubt())),
        }
    }

    fn solve_request(&self, mode: SolveMode, core_sockets: CoreSockets) -> SolveRequest<'p> {
        let effort =
            if matches!(self.purpose, Purpose::Trial) { Effort::Bounded } else { Effort::Patient };
        SolveRequest {
            core_sockets,
            effort,
            ..SolveRequest::new(self.problem, mode, self.deadline)
        }
    }

    fn search(&mut self, core_sockets: CoreSockets) -> Result<End, Failure> {
        let mut failed = None::<Assignment>;
        let mut failures = 0;
        let mut improvements = 0;
        let limit = |limits: [usize; 2]| limits[usize::from(!has_few_placements(self.problem))];
        let most_failures = limit(MOST_FAILURES);
        let most_improvements = limit(MOST_IMPROVEMENTS);
        let most_improvements = if self.problem.demands.len() > MOST_REQUESTS_TO_IMPROVE {
            0
        } else {
            most_improvements
        };
        let mut unpatched = Score::new();
        loop {
            self.purpose.tell(
                self.best
                    .as_ref()
                    .map_or(Progress::Placing, |(best, _)| Progress::Improving(best.nodes.len())),
            );
            let mut solve_request = SolveRequest {
                cuts: &self.replay_cuts.cuts,
                start: failed.as_ref().or(self.best.as_ref().map(|(best, _)| best)),
                deadline: self.deadline.share(SHARE_FOR_SOLVING),
                ..self.solve_request(self.mode, core_sockets)
            };
            // A fresh solve would move thousands of nodes that work, and meet new obstacles.
            let is_patch = failed.is_some() && !self.few;
            if is_patch {
                (solve_request.effort, solve_request.deadline) =
                    (Effort::Patch, solve_request.deadline.with_grace());
            }
            let is_proof = core_sockets == CoreSockets::AnySocket && solve_request.cuts.is_empty();
            let assignment = match solve_request.propose() {
                SolveResult::Placed(assignment) => assignment,
                SolveResult::Infeasible(needed) if is_proof => {
                    return Err(Failure::Infeasible(self.problem.names(&needed)));
                }
                SolveResult::Infeasible(_) => return Ok(End::Done),
                // What could not be mended may yet be solved afresh.
                SolveResult::Unknown if is_patch && self.best.is_none() => {
                    failed = None;
                    continue;
                }
                SolveResult::Unknown => return Ok(End::OutOfTime),
            };
            if !is_patch {
                unpatched.clone_from(&assignment.score);
            }
            if is_proof {
                self.bound = Some(self.objective(&assignment.bound).to_vec());
            }
            if self.best.as_ref().is_some_and(|(best, _)| best.score <= assignment.score) {
                return Ok(End::Done);
            }
            if self.best.is_none() {
                self.purpose.tell(Progress::Replaying);
            }
            match self.realiser.run(&assignment) {
                Ok(realised) => {
                    failed = None;
                    if self.keep(assignment, realised, &unpatched) {
                        return Ok(End::Done);
                    }
                }
                Err(_) if self.realiser.deadline.has_passed() => return Ok(End::OutOfTime),
                Err(obstacles) => {
                    self.replay_cuts.learn(&self.realiser, &assignment, obstacles);
                    (failed, failures) = (Some(assignment), failures + 1);
                    if failures == FAILURES_BEFORE_PROOF && self.best.is_none() {
                        self.prove_no()?;
                    }
                }
            }
            improvements += usize::from(self.best.is_some() && (self.few || failed.is_none()));
            let can_stop = self.best.is_some() || matches!(self.purpose, Purpose::Trial);
            if improvements > most_improvements
                || (can_stop && failures > most_failures)
                || (self.mode == SolveMode::Fit && self.best.is_some())
            {
                return Ok(End::Done);
            }
        }
    }

    /// Tie-breaks are no part of the objective.
    fn objective<'s>(&self, score: &'s [isize]) -> &'s [isize] {
        &score[..self.mode.goals(self.problem).iter().filter(|goal| !goal.is_tie_break()).count()]
    }

    /// Keeps a replayed assignment if it is the best so far. Returns whether it is as good as
    /// `hoped`.
    fn keep(&mut self, mut assignment: Assignment, realised: Realised, hoped: &[isize]) -> bool {
        let expected = assignment.score.clone();
        for (goal, score) in self.mode.goals(self.problem).into_iter().zip(&mut assignment.score) {
            let part = |cost: &NodeCost| match goal {
                Goal::StrandedGpus => cost.stranded_gpus as isize,
                Goal::Split => cost.split as isize,
                Goal::LeftOut(_) | Goal::Nodes | Goal::Rank => 0,
            };
            *score += assignment
                .nodes
                .iter()
                .map(|(node, (_, cost))| part(&realised.costs[node]) - part(cost))
                .sum::<isize>();
        }
        // With many placements, a few more that are split, or one node in 200, is not worth another
        // solve.
        let is_near = izip!(self.objective(&assignment.score), hoped)
            .all(|(score, hoped)| *score <= hoped + hoped / 200);
        let is_good = assignment.score[..] <= *hoped || (!self.few && is_near);
        if !is_good && assignment.score > expected {
            self.replay_cuts.learn_costs(self.problem, &assignment, &realised);
        }
        if self.best.as_ref().is_none_or(|(best, _)| assignment.score < best.score) {
            self.best = Some((assignment, realised));
        }
        is_good
    }

    /// A failed replay proves nothing, so only the model without cuts can say no.
    fn prove_no(&mut self) -> Result<(), Failure> {
        if self.fits || !self.purpose.needs_proof() {
            return Ok(());
        }
        let required = self.problem.required();
        match SolveRequest::new(&required, SolveMode::Fit, self.deadline).solve() {
            SolveResult::Placed(_) => self.fits = true,
            SolveResult::Infeasible(needed) => {
                return Err(Failure::Infeasible(required.names(&needed)));
            }
            SolveResult::Unknown => return Err(Failure::Unknown(Undecided::time_limit())),
        }
        Ok(())
    }

    fn tighten_bound(&mut self) {
        let Some((best, _)) = &self.best else { return };
        self.purpose.tell(Progress::Improving(best.nodes.len()));
        // With many placements, a second solve of the same model would add nothing.
        if self.bound.is_some() && !self.few {
            return;
        }
        let solve_request = SolveRequest {
            start: Some(best),
            deadline: self.deadline.with_grace(),
            ..self.solve_request(SolveMode::Bound, CoreSockets::AnySocket)
        };
        if let SolveResult::Placed(relaxed) = solve_request.solve() {
            self.bound = self.bound.take().max(Some(relaxed.bound));
        }
    }

    fn open_goal(&self) -> Option<(Goal, isize, isize)> {
        let goals = SolveMode::Bound.goals(self.problem);
        let score = &self.best.as_ref()?.0.score;
        let cluster = self.problem.cluster;
        let may_be_stranded =
            || !cluster.reservations.is_empty() || cluster.nodes.iter().any(Node::may_lack_cores);
        // GPUs can be stranded already, but that they could all be freed is as much as is known
        // without a solve.
        let trivial = |goal: &Goal| {
            if *goal == Goal::StrandedGpus && may_be_stranded() { isize::MIN } else { 0 }
        };
        let bound = self.bound.clone().unwrap_or_else(|| goals.iter().map(trivial).collect_vec());
        izip!(goals, score.iter().copied(), bound)
            .find(|(_, score, bound)| score != bound)
            .filter(|(_, score, bound)| score > bound)
    }

    fn doubt(&self) -> Undecided {
        let mut doubt = self.replay_cuts.doubt(self.problem);
        if !self.purpose.needs_proof() {
            return doubt;
        }
        let required = self.problem.required();
        let solve_request = |core_sockets| SolveRequest {
            core_sockets,
            ..SolveRequest::new(&required, SolveMode::Fit, self.deadline)
        };
        let needed = match solve_request(CoreSockets::OfferingSockets).solve() {
            SolveResult::Infeasible(needed) => {
                doubt.always_refused = true;
                required.names(&needed)
            }
            _ => required.names(&(0..required.demands.len()).collect_vec()),
        };
        if doubt.causes.is_empty() {
            let cause =
                "cores come only from the sockets that supply the GPUs, and those have too few";
            let causes = vec![Rule::SocketFit.says(format!("{}: {cause}", needed.join(", ")))];
            return Undecided {
                always_refused: doubt.always_refused,
                ..Undecided::because(UndecidedReason::NoCommandFound, needed, causes)
            };
        }
        doubt
    }
}
