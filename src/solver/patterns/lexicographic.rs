//! One component, from the greedy start through each goal in turn.

use super::branch::{BranchAndPrice, SearchState};
use super::classes;
use super::component::{Component, Counts, Solution};
use super::greedy;
use super::proof::{self, PriceProof};
use super::rows::GoalStep;
use crate::solver::{Effort, Score, SolveMode, SolveRequest};

/// A class whose patterns take more steps than this to list is searched instead.
const MOST_LISTING_STEPS: usize = 1000;

pub(super) enum Failure {
    Infeasible(PriceProof),
    Unknown,
}

pub(super) struct LexicographicSearch<'c> {
    pub component: Component<'c>,
    state: SearchState,
    merged: bool,
}

impl<'c> LexicographicSearch<'c> {
    pub fn new(component: Component<'c>, solve_request: &SolveRequest<'_>, start: Counts) -> Self {
        let counts = greedy::complete(&component, start);
        let pool = counts.keys().cloned().collect();
        let SolveRequest { mode, effort, deadline, .. } = *solve_request;
        Self {
            state: SearchState {
                mode,
                effort,
                deadline,
                incumbent: component.solution(counts),
                pool,
            },
            component,
            merged: false,
        }
    }

    /// Makes sure of some placement. The prices and the placement of similar solves are tried
    /// before a program.
    pub fn fit(
        &mut self,
        prices: Option<&[f64]>,
        earlier: impl FnOnce(&Component<'_>) -> Option<Counts>,
    ) -> Result<(), Failure> {
        let component = &self.component;
        if let Some(&demand) =
            component.demands.iter().find(|&&demand| component.alternatives_of(demand).is_empty())
        {
            return Err(Failure::Infeasible(PriceProof {
                demands: vec![demand],
                prices: Vec::new(),
            }));
        }
        if self.state.incumbent.is_some() {
            return Ok(());
        }
        if let Some(prices) = prices {
            self.state
                .pool
                .extend(proof::try_prices(component, prices).map_err(Failure::Infeasible)?);
        }
        if let Some(counts) = earlier(component).map(|counts| greedy::complete(component, counts)) {
            self.state.pool.extend(counts.keys().cloned());
            self.state.incumbent = component.solution(counts);
        }
        match self.state.incumbent.is_none().then(|| self.run(GoalStep::default(), 0)) {
            Some((1.., proof)) => Err(Failure::Infeasible(proof)),
            _ => self.state.incumbent.as_ref().map(drop).ok_or(Failure::Unknown),
        }
    }

    /// The best placement found after [`Self::fit`], and a bound on every other.
    pub fn minimise(&mut self) -> (Solution, Score) {
        let goals = &self.component.catalogue.goals;
        let mut bound = Score::new();
        let incumbent = |search: &Self| search.state.incumbent.clone().expect("it fits");
        for (position, &goal) in goals.iter().enumerate() {
            let trivial_bound = self.component.trivial_bound(goal);
            let score = incumbent(self).score;
            let step = GoalStep {
                goal: Some(goal),
                limits: goals.iter().copied().zip(score.clone()).take(position).collect(),
            };
            // Past a gap, a bound on later goals would say nothing.
            let is_moot = self.state.mode == SolveMode::Bound && bound != score[..position];
            let is_moot = is_moot || self.state.effort == Effort::Patch;
            bound.push(if score[position] <= trivial_bound || is_moot {
                trivial_bound
            } else {
                self.run(step, trivial_bound).0
            });
        }
        let incumbent = incumbent(self);
        let bound = bound.min(incumbent.score.clone());
        (incumbent, bound)
    }

    /// Returns a bound on the step's goal, and what it rests on.
    fn run(&mut self, step: GoalStep, trivial_bound: isize) -> (isize, PriceProof) {
        if !self.merged && !self.state.deadline.has_passed() {
            self.merge();
        }
        BranchAndPrice::new(&self.component, &mut self.state, step, trivial_bound).bound()
    }

    fn merge(&mut self) {
        let moved = classes::merge(
            self.component.catalogue,
            &mut self.component.classes,
            MOST_LISTING_STEPS,
        );
        self.state.pool =
            self.state.pool.drain(..).map(|(class, pattern)| (moved[class], pattern)).collect();
        if let Some(incumbent) = &mut self.state.incumbent {
            for ((class, pattern), count) in std::mem::take(&mut incumbent.counts) {
                *incumbent.counts.entry((moved[class], pattern)).or_default() += count;
            }
        }
        self.merged = true;
    }
}
