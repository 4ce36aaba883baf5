//! The loop at the heart of a plan: solve, replay, learn a cut from what failed, and solve again,
//! until the controller would make what the solver chose.
//!
//! Proofs come last and from the model without cuts, so that there is a plan to show as early as
//! can be.

use std::collections::HashSet;
use std::ops::ControlFlow::{self, Break, Continue};

use itertools::{Itertools, izip};

use super::commands::realise::{Obstacle, Realised, Realiser};
use super::cuts::ReplayCuts;
use super::limits::{ACCEPTED_REPLAY_LOSS_ONE_IN, SHARE_FOR_SOLVING, SearchLimits, is_small_batch};
use super::{Failure, Planner, Progress, Proof, Stages, Undecided, UndecidedReason};
use crate::cluster::Rule;
use crate::command::{Command, Step};
use crate::request::{Demand, Problem};
use crate::solver::{
    Assignment, CoreSockets, Effort, Goal, LogLevel, NamedScore, NodeCost, Score, SolveMode,
    SolveRequest, SolveResult, Stage, log,
};
use crate::wording::counted;

/// What a placement is wanted for.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'w> {
    /// The plan that the user waits for. A no needs a proof, a yes needs a bound, and the watcher
    /// is told how it is going.
    Answer(&'w (dyn Fn(Progress) + Sync)),
    /// One step of a study or a replacement, which needs the same proof and bound.
    Step,
    /// A repair, which needs the same placement but neither proof nor bound.
    Repair,
    /// The same on a changed site, where a later start is better than a leak.
    Setup,
    /// It only matters whether a placement is found with a fixed effort.
    Trial,
}

impl Purpose<'_> {
    pub fn needs_proof(self) -> bool {
        matches!(self, Self::Answer(_) | Self::Step)
    }

    pub fn log_level(self) -> LogLevel {
        if matches!(self, Self::Answer(_)) { LogLevel::Info } else { LogLevel::Debug }
    }

    fn is_trial(self) -> bool {
        matches!(self, Self::Trial)
    }

    fn tell(self, progress: Progress) {
        if let Self::Answer(watcher) = self {
            watcher(progress);
        }
    }
}

/// A placement with commands that replay.
pub(super) struct Replayed {
    pub realised: Realised,
    pub open_goal: Option<OpenGoal>,
    pub stages: Stages,
}

/// The first goal that is not proved.
#[derive(Clone, Copy)]
pub(super) struct OpenGoal {
    pub goal: Goal,
    pub score: isize,
    pub bound: isize,
}

impl Replayed {
    pub fn placed<'p>(
        &self,
        problem: &'p Problem<'p>,
    ) -> impl Iterator<Item = &'p Demand<'p>> + use<'p> {
        let names: HashSet<String> =
            made_entries(&self.realised.steps).map(str::to_owned).collect();
        problem.demands.iter().filter(move |demand| names.contains(demand.request.entry()))
    }
}

/// The entries for which these steps make a reservation.
pub(super) fn made_entries(steps: &[Step]) -> impl Iterator<Item = &str> {
    let creates = steps.iter().flat_map(|step| &step.commands).filter_map(Command::as_create);
    creates.map(|create| create.label.entry.as_ref().unwrap_or(&create.name).as_str())
}

pub(super) struct Placer<'p> {
    planner: &'p Planner<'p>,
    problem: &'p Problem<'p>,
    mode: SolveMode,
    purpose: Purpose<'p>,
    log_level: LogLevel,
    goals: Vec<Goal>,
    is_small: bool,
    realiser: Realiser<'p>,
    replay_cuts: ReplayCuts,
    /// The best assignment that has replayed, with its score as replayed.
    best: Option<(Assignment, Realised)>,
    /// The bound of the model without cuts, for the goals of [`SolveMode::Bound`], and the stage
    /// that it rests on.
    bound: Option<(Score, Stage)>,
    /// How many goals that bound has been searched for. A solve for a bound stops at its first gap.
    bounded_goals: usize,
    /// Whether that model is known to have a placement.
    is_known_to_fit: bool,
}

/// What one run of the loop carries from round to round.
#[derive(Default)]
struct Rounds {
    /// An assignment that is yet to be replayed.
    solved: Option<Assignment>,
    /// The last assignment, if its replay failed. The next solve starts from it.
    failed: Option<Assignment>,
    /// The score of the last full solve, which is what a replay should reach.
    hoped: Score,
    failed_replays: usize,
    improvements: usize,
}

/// Why the loop has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    /// Nothing better is left, or worth looking for.
    Done,
    OutOfTime,
}

impl<'p> Placer<'p> {
    pub fn new(
        planner: &'p Planner<'p>,
        problem: &'p Problem<'p>,
        mode: SolveMode,
        purpose: Purpose<'p>,
        log_level: LogLevel,
    ) -> Self {
        let is_small = is_small_batch(problem);
        Self {
            planner,
            problem,
            mode,
            purpose,
            log_level,
            goals: mode.goals(problem),
            is_small,
            realiser: Realiser::new(problem, mode, is_small, planner.deadline.with_grace()),
            replay_cuts: ReplayCuts::default(),
            best: None,
            bound: None,
            bounded_goals: 0,
            is_known_to_fit: false,
        }
    }

    pub fn place(mut self) -> Result<Replayed, Failure> {
        let is_restricted = CoreSockets::SupplyingSockets.restricts(self.problem);
        let core_sockets =
            if is_restricted { CoreSockets::SupplyingSockets } else { CoreSockets::AnySocket };
        let needs_bound =
            self.mode == SolveMode::Best && (self.is_small || self.purpose.needs_proof());
        let mut end = match needs_bound && is_restricted && !self.is_small {
            true => self.search_beside_bound(core_sockets)?,
            false => self.search(core_sockets, Rounds::default())?,
        };
        if self.best.is_none() {
            self.prove_no()?;
        }
        if needs_bound && self.open_goal().is_some() {
            self.tighten_bound();
        }
        // The controller can also take cores from a socket whose GPUs it passes over, though not on
        // demand.
        let could_gain = !self.purpose.is_trial()
            && (self.best.is_none() || (needs_bound && self.open_goal().is_some()));
        if is_restricted && self.is_small && could_gain && end != End::OutOfTime {
            end = self.search(CoreSockets::OfferingSockets, Rounds::default())?;
        }

        let open_goal = self.open_goal();
        match self.best.take() {
            Some((assignment, realised)) => {
                let bound_by = self.bound.map_or(Stage::Counting, |(_, stage)| stage);
                let stages = Stages { found_by: assignment.found_by, bound_by };
                Ok(Replayed { realised, open_goal, stages })
            }
            None if end == End::OutOfTime => Err(Failure::Unknown(Undecided::time_limit())),
            None => Err(Failure::Unknown(self.undecided())),
        }
    }

    /// A large batch's bound can take as long as its search, so the two run side by side. The bound
    /// waits for the first solve, whose placement it needs, unless a greedy one will do.
    fn search_beside_bound(&mut self, core_sockets: CoreSockets) -> Result<End, Failure> {
        let mut rounds = Rounds::default();
        if self.goals[0].parts() == 1 {
            match self.solve(core_sockets, &mut rounds)? {
                Continue(assignment) => rounds.solved = Some(assignment),
                Break(end) => return Ok(end),
            }
        }
        let start = rounds.solved.clone();
        let request =
            SolveRequest { log_level: LogLevel::Debug, ..self.bound_request(start.as_ref()) };
        let (end, relaxed) = rayon::join(|| self.search(core_sockets, rounds), || request.solve());
        if let SolveResult::Placed(relaxed) = relaxed {
            let met = izip!(&relaxed.score, &relaxed.bound).take_while(|(one, other)| one == other);
            self.bounded_goals = met.count() + 1;
            self.raise_bound(relaxed.bound, relaxed.bound_by);
        }
        end
    }

    fn search(&mut self, core_sockets: CoreSockets, mut rounds: Rounds) -> Result<End, Failure> {
        loop {
            let solved = rounds.solved.take().map(|assignment| Ok(Continue(assignment)));
            let assignment =
                match solved.unwrap_or_else(|| self.solve(core_sockets, &mut rounds))? {
                    Continue(assignment) => assignment,
                    Break(end) => return Ok(end),
                };
            match self.replay(&assignment) {
                Ok(realised) => {
                    rounds.failed = None;
                    if self.keep(assignment, realised, &rounds.hoped) {
                        return Ok(End::Done);
                    }
                }
                Err(_) if self.realiser.deadline.has_passed() => {
                    log!(self.log_level, "limit: the time ran out during the replay");
                    return Ok(End::OutOfTime);
                }
                Err(obstacles) => self.learn(assignment, obstacles, &mut rounds)?,
            }
            // Patching a large batch is quick, and so does not count as an attempt to improve.
            if self.best.is_some() && (self.is_small || rounds.failed.is_none()) {
                rounds.improvements += 1;
            }
            if self.has_searched_enough(&rounds) {
                return Ok(End::Done);
            }
        }
    }

    /// Asks the solver, with the cuts so far, for an assignment that beats the best one.
    fn solve(
        &mut self,
        core_sockets: CoreSockets,
        rounds: &mut Rounds,
    ) -> Result<ControlFlow<End, Assignment>, Failure> {
        let best = self.best.as_ref().map(|(best, _)| best);
        let progress = best.map_or(Progress::Placing, |best| Progress::Improving(best.nodes.len()));
        self.purpose.tell(progress);
        let mut request = SolveRequest {
            core_sockets,
            cuts: &self.replay_cuts.cuts,
            start: rounds.failed.as_ref().or(best),
            deadline: self.planner.deadline.share(SHARE_FOR_SOLVING),
            ..self.solve_request(self.problem, self.mode)
        };
        // A fresh solve would move thousands of nodes that work, and meet new obstacles.
        let is_patch = rounds.failed.is_some() && !self.is_small;
        if is_patch {
            request.effort = Effort::Patch;
            request.deadline = request.deadline.with_grace();
        }
        log!(
            self.log_level,
            "solve: {}, with {} and {}",
            if is_patch { "for what failed to replay" } else { "for a placement" },
            core_sockets.in_words(),
            counted(request.cuts.len(), "cut"),
        );

        let is_proof = core_sockets == CoreSockets::AnySocket && request.cuts.is_empty();
        let assignment = match request.propose() {
            SolveResult::Placed(assignment) => assignment,
            SolveResult::Infeasible(proof) if is_proof => {
                return Err(Failure::Infeasible(Proof::of(self.problem, &proof)));
            }
            SolveResult::Infeasible(_) => {
                log!(self.log_level, "solve: nothing fits with these rules, which is no proof");
                return Ok(Break(End::Done));
            }
            // What could not be patched may yet be solved afresh.
            SolveResult::Unknown if is_patch && self.best.is_none() => {
                rounds.failed = None;
                return self.solve(core_sockets, rounds);
            }
            SolveResult::Unknown => {
                log!(self.log_level, "limit: the solve ended with neither a placement nor a proof");
                return Ok(Break(End::OutOfTime));
            }
        };
        if !is_patch {
            rounds.hoped.clone_from(&assignment.score);
        }
        if is_proof {
            let bound = self.without_tie_breaks(&assignment.bound).to_vec();
            self.bounded_goals = bound.len();
            self.raise_bound(bound, assignment.bound_by);
        }
        if self.best.as_ref().is_some_and(|(best, _)| best.score <= assignment.score) {
            return Ok(Break(End::Done));
        }
        Ok(Continue(assignment))
    }

    /// Looks for commands with which the model of the controller makes the assignment.
    fn replay(&mut self, assignment: &Assignment) -> Result<Realised, Vec<Obstacle>> {
        if self.best.is_none() {
            self.purpose.tell(Progress::Replaying);
        }
        self.realiser.run(assignment)
    }

    /// Turns the obstacles of a failed replay into cuts.
    fn learn(
        &mut self,
        assignment: Assignment,
        obstacles: Vec<Obstacle>,
        rounds: &mut Rounds,
    ) -> Result<(), Failure> {
        log!(self.log_level, "replay: no commands for {}", counted(obstacles.len(), "node"));
        self.replay_cuts.learn(&self.realiser, &assignment, obstacles, self.log_level);
        rounds.failed = Some(assignment);
        rounds.failed_replays += 1;
        let before_proof = SearchLimits::of(self.problem).failed_replays_before_proof;
        if rounds.failed_replays == before_proof && self.best.is_none() {
            self.prove_no()?;
        }
        Ok(())
    }

    /// Keeps a replayed assignment if it is the best so far. Returns whether it is as good as
    /// `hoped`. Where it is not, the nodes that cost more than expected become cuts.
    fn keep(&mut self, mut assignment: Assignment, realised: Realised, hoped: &[isize]) -> bool {
        let expected_score = assignment.score.clone();
        let expected: NodeCost = assignment.nodes.values().map(|(_, cost)| *cost).sum();
        let replayed: NodeCost = realised.costs.values().copied().sum();
        for (&goal, score) in self.goals.iter().zip(&mut assignment.score) {
            *score += replayed.of_goal(goal) as isize - expected.of_goal(goal) as isize;
        }
        let score = NamedScore(&self.goals, &assignment.score);
        log!(self.log_level, "replay: the commands work, with {score}");

        let is_near = izip!(self.without_tie_breaks(&assignment.score), hoped)
            .all(|(score, hoped)| *score <= hoped + hoped / ACCEPTED_REPLAY_LOSS_ONE_IN);
        let is_good = assignment.score[..] <= *hoped || (!self.is_small && is_near);
        if !is_good && assignment.score > expected_score {
            self.replay_cuts.learn_costs(self.problem, &assignment, &realised, self.log_level);
        }
        if self.best.as_ref().is_none_or(|(best, _)| assignment.score < best.score) {
            self.best = Some((assignment, realised));
        }
        is_good
    }

    fn has_searched_enough(&self, rounds: &Rounds) -> bool {
        if self.mode == SolveMode::Fit && self.best.is_some() {
            return true;
        }
        let SearchLimits { max_improvements, max_failed_replays, .. } =
            SearchLimits::of(self.problem);
        if rounds.improvements > max_improvements {
            log!(self.log_level, "limit: at most {max_improvements} solves for a better plan");
            return true;
        }
        let may_give_up = self.best.is_some() || self.purpose.is_trial();
        if may_give_up && rounds.failed_replays > max_failed_replays {
            log!(self.log_level, "limit: more than {max_failed_replays} replays have failed");
            return true;
        }
        false
    }

    fn solve_request<'q>(&self, problem: &'q Problem<'q>, mode: SolveMode) -> SolveRequest<'q> {
        let effort = if self.purpose.is_trial() { Effort::Bounded } else { Effort::Patient };
        let log_level = self.log_level;
        SolveRequest { effort, log_level, ..self.planner.solve_request(problem, mode) }
    }

    /// Tie-breaks have no bearing on whether a plan is optimal.
    fn without_tie_breaks<'s>(&self, score: &'s [isize]) -> &'s [isize] {
        &score[..self.goals.iter().filter(|goal| !goal.is_tie_break()).count()]
    }

    /// A failed replay proves nothing, so only the model without cuts can say no.
    fn prove_no(&mut self) -> Result<(), Failure> {
        if self.is_known_to_fit || !self.purpose.needs_proof() {
            return Ok(());
        }
        log!(self.log_level, "solve: for a proof, with cores from any socket and no cuts");
        let required = self.problem.required();
        match self.solve_request(&required, SolveMode::Fit).solve() {
            SolveResult::Placed(_) => {
                self.is_known_to_fit = true;
                Ok(())
            }
            SolveResult::Infeasible(proof) => {
                Err(Failure::Infeasible(Proof::of(&required, &proof)))
            }
            SolveResult::Unknown => Err(Failure::Unknown(Undecided::time_limit())),
        }
    }

    fn bound_request<'q>(&self, start: Option<&'q Assignment>) -> SolveRequest<'q>
    where
        'p: 'q,
    {
        let deadline = self.planner.deadline.with_grace();
        SolveRequest { start, deadline, ..self.solve_request(self.problem, SolveMode::Bound) }
    }

    fn tighten_bound(&mut self) {
        let Some((best, _)) = &self.best else { return };
        self.purpose.tell(Progress::Improving(best.nodes.len()));
        // With many placements, a second solve of the same model would add nothing.
        let is_bounded =
            |open: OpenGoal| self.goals.iter().take(self.bounded_goals).contains(&open.goal);
        if !self.is_small && self.open_goal().is_some_and(is_bounded) {
            return;
        }
        log!(self.log_level, "solve: for a bound, with cores from any socket and no cuts");
        if let SolveResult::Placed(relaxed) = self.bound_request(Some(best)).solve() {
            self.raise_bound(relaxed.bound, relaxed.bound_by);
        }
    }

    fn raise_bound(&mut self, bound: Score, stage: Stage) {
        if self.bound.as_ref().is_none_or(|(known, _)| bound > *known) {
            let named = NamedScore(&self.goals[..bound.len()], &bound);
            log!(self.log_level, "bound: {named}, by {}", stage.in_words());
            self.bound = Some((bound, stage));
        }
    }

    fn open_goal(&self) -> Option<OpenGoal> {
        let goals = SolveMode::Bound.goals(self.problem);
        let (best, _) = self.best.as_ref()?;
        // Without a solve, it is only known that a plan adds nothing at best, unless the cluster's
        // total could fall.
        let trivial = |goal: &Goal| match goal {
            Goal::Objective(objective) if objective.could_fall(self.problem.cluster) => isize::MIN,
            _ => 0,
        };
        let bound = match &self.bound {
            Some((bound, _)) => bound.clone(),
            None => goals.iter().map(trivial).collect(),
        };
        let mut each = izip!(goals, best.score.iter().copied(), bound);
        let (goal, score, bound) = each.find(|(_, score, bound)| score != bound)?;
        (score > bound).then_some(OpenGoal { goal, score, bound })
    }

    /// Why no commands were found, although the amounts fit.
    fn undecided(&self) -> Undecided {
        let mut undecided = self.replay_cuts.undecided(self.problem);
        if !self.purpose.needs_proof() {
            return undecided;
        }
        let required = self.problem.required();
        let request = SolveRequest {
            core_sockets: CoreSockets::OfferingSockets,
            ..self.planner.solve_request(&required, SolveMode::Fit)
        };
        let demands = match request.solve() {
            SolveResult::Infeasible(proof) => {
                undecided.always_refused = true;
                proof.demands
            }
            _ => (0..required.demands.len()).collect_vec(),
        };
        if !undecided.causes.is_empty() {
            return undecided;
        }
        let requests = required.names(&demands);
        let cause = "cores come only from the sockets that supply the GPUs, and those have too few";
        let causes = vec![Rule::SocketFit.says(format!("{}: {cause}", requests.join(", ")))];
        Undecided {
            always_refused: undecided.always_refused,
            ..Undecided::because(UndecidedReason::NoCommandFound, requests, causes)
        }
    }
}
