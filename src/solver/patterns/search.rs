//! One component, from the greedy start through each goal in turn.

use super::classes;
use super::component::{Component, Counts, Solution};
use super::greedy;
use super::proof::{self, Proof};
use super::rows::Stage;
use super::run::{Run, State};
use crate::solver::{Effort, Score, SolveMode, SolveRequest};

/// A class whose patterns take more steps than this to list is searched instead.
const MOST_LISTING_STEPS: usize = 1000;

pub(super) enum Failure {
    Infeasible(Proof),
    Unknown,
}

pub(super) struct Search<'c> {
    pub component: Component<'c>,
    state: State,
    merged: bool,
}

impl<'c> Search<'c> {
    pub fn new(component: Component<'c>, question: &SolveRequest<'_>, start: Counts) -> Self {
        let counts = greedy::complete(&component, start);
        let pool = counts.keys().cloned().collect();
        let SolveRequest { mode, effort, deadline, .. } = *question;
        Self {
            state: State { mode, effort, deadline, best: component.solution(counts), pool },
            component,
            merged: false,
        }
    }

    /// Makes sure of some placement. The prices and the placement of similar questions are tried
    /// before a program.
    pub fn fit(
        &mut self,
        prices: Option<&[f64]>,
        earlier: impl FnOnce(&Component<'_>) -> Option<Counts>,
    ) -> Result<(), Failure> {
        let component = &self.component;
        if let Some(&demand) =
            component.demands.iter().find(|&&demand| component.ways_of(demand).is_empty())
        {
            return Err(Failure::Infeasible(Proof { demands: vec![demand], prices: Vec::new() }));
        }
        if self.state.best.is_some() {
            return Ok(());
        }
        if let Some(prices) = prices {
            self.state
                .pool
                .extend(proof::try_prices(component, prices).map_err(Failure::Infeasible)?);
        }
        if let Some(counts) = earlier(component).map(|counts| greedy::complete(component, counts)) {
            self.state.pool.extend(counts.keys().cloned());
            self.state.best = component.solution(counts);
        }
        match self.state.best.is_none().then(|| self.run(Stage::default(), 0)) {
            Some((1.., proof)) => Err(Failure::Infeasible(proof)),
            _ => self.state.best.as_ref().map(drop).ok_or(Failure::Unknown),
        }
    }

    /// The best placement found after [`Self::fit`], and a bound on every other.
    pub fn minimise(&mut self) -> (Solution, Score) {
        let goals = &self.component.catalogue.goals;
        let mut bound = Score::new();
        let best = |search: &Self| search.state.best.clone().expect("it fits");
        for (position, &goal) in goals.iter().enumerate() {
            let floor = self.component.floor(goal);
            let score = best(self).score;
            let stage = Stage {
                goal: Some(goal),
                limits: goals.iter().copied().zip(score.clone()).take(position).collect(),
            };
            // Past a gap, a bound on later goals would say nothing.
            let is_moot = self.state.mode == SolveMode::Bound && bound != score[..position];
            let is_moot = is_moot || self.state.effort == Effort::Patch;
            bound.push(if score[position] <= floor || is_moot {
                floor
            } else {
                self.run(stage, floor).0
            });
        }
        let best = best(self);
        let bound = bound.min(best.score.clone());
        (best, bound)
    }

    /// Returns a bound on the stage's goal, and what it rests on.
    fn run(&mut self, stage: Stage, floor: isize) -> (isize, Proof) {
        if !self.merged && !self.state.deadline.has_passed() {
            self.merge();
        }
        Run::new(&self.component, &mut self.state, stage, floor).bound()
    }

    fn merge(&mut self) {
        let moved = classes::merge(
            self.component.catalogue,
            &mut self.component.classes,
            MOST_LISTING_STEPS,
        );
        self.state.pool =
            self.state.pool.drain(..).map(|(class, pattern)| (moved[class], pattern)).collect();
        if let Some(best) = &mut self.state.best {
            for ((class, pattern), count) in std::mem::take(&mut best.counts) {
                *best.counts.entry((moved[class], pattern)).or_default() += count;
            }
        }
        self.merged = true;
    }
}
