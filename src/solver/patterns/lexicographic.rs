//! The stages for one component: the greedy start, some placement at all, and then each goal in
//! turn, with the earlier goals kept at the values that they have reached.

use itertools::Itertools;

use super::branch::{BranchAndPrice, ComponentLog, LowerBound, SearchState, patch};
use super::classes;
use super::component::{Component, Counts, Solution};
use super::greedy;
use super::proof::{self, PriceProof};
use super::rows::GoalStep;
use crate::solver::limits::{
    ACCEPTED_GAP, MAX_CLASSES_LISTED_WHEN_WARM, MAX_DEMANDS_LISTED_WHEN_WARM,
    MAX_LISTING_STEPS_PER_CLASS, MAX_PAIRS_SEARCHED_PAST_A_FINE_GAP,
};
use crate::solver::{Effort, Goal, NamedScore, Score, SolveMode, SolveRequest, Stage};

pub(super) enum FitFailure {
    Infeasible(PriceProof, Stage),
    Unknown,
}

/// The best placement that was found, and a bound on every other.
pub(super) struct Minimum {
    pub best: Solution,
    pub bound: Score,
    pub found_by: Stage,
    /// The last stage that the bound needed, tie-breaks aside.
    pub bound_by: Stage,
}

pub(super) struct LexicographicSearch<'c> {
    pub component: Component<'c>,
    state: SearchState,
    has_merged_classes: bool,
    /// What a patch of many nodes leaves as it is.
    staying: Option<Counts>,
    /// How many of the start's placements a patch has to make anew.
    lacking: usize,
}

impl<'c> LexicographicSearch<'c> {
    /// Makes the greedy start, which completes the counts of `start`.
    pub fn new(
        component: Component<'c>,
        request: &SolveRequest<'_>,
        start: Counts,
        log: ComponentLog,
    ) -> Self {
        let is_patch = request.effort == Effort::Patch;
        let staying = is_patch.then(|| patch::staying(&component, &start)).flatten();
        let placements = |counts: &Counts| component.coverage(counts).into_iter().sum::<usize>();
        let kept = placements(&start);
        let counts = greedy::start(&component, start);
        let lacking = placements(&counts).saturating_sub(kept);
        let state = SearchState {
            mode: request.mode,
            effort: request.effort,
            class_rows: request.class_rows,
            deadline: request.deadline,
            log,
            pool: counts.keys().cloned().collect(),
            incumbent: component.solution(counts).map(|found| greedy::improved(&component, found)),
            found_by: request.start.map_or(Stage::Greedy, |start| start.found_by),
        };
        match &state.incumbent {
            Some(found) => {
                let score = NamedScore(&component.catalogue.goals, &found.score);
                log.line(format_args!("greedy start: {score}"));
            }
            None => log.line(format_args!("greedy start: no placement")),
        }
        Self { component, state, has_merged_classes: false, staying, lacking }
    }

    /// Makes sure of some placement. The prices of a similar solve are tried first, since they cost
    /// far less than a linear program. So is a greedy start from nothing, if the first one
    /// `was_warm` and had to keep that solve's placement.
    pub fn fit(&mut self, warm_prices: Option<&[f64]>, was_warm: bool) -> Result<(), FitFailure> {
        let component = &self.component;
        if self.state.incumbent.is_some() {
            return Ok(());
        }
        if let Some(prices) = warm_prices {
            // The prices are the dual values of an earlier column generation.
            let patterns = proof::try_prices(component, prices)
                .map_err(|proof| FitFailure::Infeasible(proof, Stage::ColumnGeneration))?;
            self.state.pool.extend(patterns);
        }
        if was_warm {
            let counts = greedy::start(component, Counts::new());
            self.state.pool.extend(counts.keys().cloned());
            self.state.incumbent = component.solution(counts);
        }
        if self.state.incumbent.is_none() {
            self.patch(GoalStep::default(), 0);
        }
        if self.state.incumbent.is_none() {
            let Component { demands, classes, .. } = &self.component;
            let is_large = demands.len() > MAX_DEMANDS_LISTED_WHEN_WARM
                && classes.len() > MAX_CLASSES_LISTED_WHEN_WARM;
            let step = GoalStep::default();
            let shortfall = match was_warm && is_large {
                true => BranchAndPrice::new(&self.component, &mut self.state, step, 0).solve(),
                false => self.branch_and_price(step, 0),
            };
            if shortfall.value > 0 {
                return Err(FitFailure::Infeasible(shortfall.proof, shortfall.stage));
            }
        }
        if self.state.incumbent.is_some() { Ok(()) } else { Err(FitFailure::Unknown) }
    }

    /// It may be called once [`Self::fit`] has succeeded.
    pub fn minimise(&mut self) -> Minimum {
        let goals = &self.component.catalogue.goals;
        let mut bound = Score::new();
        let mut bound_by = Stage::Counting;
        for (position, &goal) in goals.iter().enumerate() {
            let trivial_bound = self.component.trivial_bound(goal);
            let score = self.incumbent().score.clone();
            if score[position] <= trivial_bound {
                let value = score[position];
                self.state.log.line(format_args!("counting: {goal} {value} is at its bound"));
                bound.push(trivial_bound);
                continue;
            }
            // Past a gap, a bound on later goals would say nothing.
            let is_past_gap = self.state.mode == SolveMode::Bound && bound != score[..position];
            let is_too_dear = goal == Goal::Split && self.component.is_vast();
            let is_settled = self.state.effort == Effort::TieBreaks
                && goal != Goal::Spread
                && !goals[..position].contains(&Goal::Spread);
            let Component { demands, classes, .. } = &self.component;
            let is_pinned = bound != score[..position]
                && demands.len() * classes.len() > MAX_PAIRS_SEARCHED_PAST_A_FINE_GAP
                && goals[..position].iter().any(|&earlier| self.component.is_too_fine(earlier));
            if is_past_gap || is_too_dear || is_settled || is_pinned {
                bound.push(trivial_bound);
                continue;
            }
            // Each placement that a greedy start has added can cost a node.
            let could_have_lost = self.lacking as f64 > ACCEPTED_GAP * score[position] as f64;
            let limits = goals.iter().copied().zip(score).take(position).collect_vec();
            let step = GoalStep { goal: Some(goal), limits };
            if self.state.effort == Effort::Patch {
                if could_have_lost && self.component.is_vast() && !goal.is_tie_break() {
                    self.patch(step, trivial_bound);
                }
                bound.push(trivial_bound);
                continue;
            }
            let lower = self.branch_and_price(step, trivial_bound);
            bound.push(lower.value);
            if !goal.is_tie_break() {
                bound_by = bound_by.max(lower.stage);
            }
        }
        let best = self.incumbent().clone();
        let bound = bound.min(best.score.clone());
        Minimum { best, bound, found_by: self.state.found_by, bound_by }
    }

    fn incumbent(&self) -> &Solution {
        self.state.incumbent.as_ref().expect("the component is known to fit")
    }

    fn patch(&mut self, step: GoalStep, trivial_bound: isize) {
        // Merging has renumbered the classes.
        if let Some(staying) = self.staying.as_ref().filter(|_| !self.has_merged_classes) {
            BranchAndPrice::new(&self.component, &mut self.state, step, trivial_bound)
                .patch(staying);
        }
    }

    fn branch_and_price(&mut self, step: GoalStep, trivial_bound: isize) -> LowerBound {
        // Merging lists patterns, which is wasted on a component that the greedy start settles.
        if !self.has_merged_classes && !self.state.deadline.has_passed() {
            self.merge_classes();
        }
        BranchAndPrice::new(&self.component, &mut self.state, step, trivial_bound).solve()
    }

    /// Joins the classes that have the same patterns, and renumbers whatever refers to them.
    fn merge_classes(&mut self) {
        let moved = classes::merge(
            self.component.catalogue,
            &mut self.component.classes,
            MAX_LISTING_STEPS_PER_CLASS,
        );
        self.state.pool =
            self.state.pool.drain(..).map(|(class, pattern)| (moved[class], pattern)).collect();
        if let Some(incumbent) = &mut self.state.incumbent {
            for ((class, pattern), count) in std::mem::take(&mut incumbent.counts) {
                *incumbent.counts.entry((moved[class], pattern)).or_default() += count;
            }
        }
        self.has_merged_classes = true;
    }
}
