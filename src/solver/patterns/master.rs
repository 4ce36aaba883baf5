//! The restricted master: the linear relaxation of the pattern model over the patterns that have
//! been generated so far. [`super::rows`] has its constraints.

mod sifting;
mod single_lp;

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use super::classes::Pattern;
use super::component::{ClassId, Component, Counts};
use super::pricing::Prices;
use super::rows::{Column, GoalStep, Rows};
use crate::deadline::Deadline;
use crate::request::objective::PerObjective;
use crate::solver::Goal;
use crate::solver::limits::{CLASS_ROWS_FOR_A_FINE_GOAL, ClassRows};
use sifting::Sifting;
use single_lp::SingleLp;

pub(super) struct Master<'m> {
    rows: Rows<'m>,
    program: Box<dyn LpMethod>,
    pub columns: IndexSet<(ClassId, Pattern), FxBuildHasher>,
}

/// A way to solve the linear program. Patterns are numbered in the order in which they are added.
trait LpMethod {
    /// `nodes` is how many take it in some solution, as a hint.
    fn add(&mut self, column: Column, nodes: usize);
    fn take_at_least(&mut self, pattern: usize, nodes: usize);
    fn allow(&mut self, alternatives: &[bool]);
    /// `None` if HiGHS has failed, or time is up.
    fn solve(&mut self, deadline: Deadline) -> Option<Optimum>;
}

struct Optimum {
    value: f64,
    patterns: Vec<f64>,
    alternatives: Vec<f64>,
    /// The dual price of each row.
    duals: Vec<f64>,
    work: usize,
}

/// An optimum of the linear program.
#[derive(Clone)]
pub(super) struct LpSolution {
    pub value: f64,
    /// How many nodes take each of [`Master::columns`].
    pub nodes: Vec<f64>,
    /// The share that each alternative has of its demand.
    pub alternatives: Vec<f64>,
    pub prices: Prices,
    /// What one unit of each alternative earns.
    pub unit_prices: Vec<f64>,
    /// What one more node of each class would save.
    pub class_duals: Vec<f64>,
    /// What a unit of the step's goal and of each limited one costs.
    pub weights: Vec<(Goal, f64)>,
    /// The limits on earlier goals, valued at their dual prices.
    pub allowance: f64,
    /// What it took, in about microseconds.
    pub work: usize,
}

impl<'m> Master<'m> {
    pub fn new(
        component: &'m Component<'m>,
        step: GoalStep,
        start: Option<&Counts>,
        class_rows: ClassRows,
    ) -> Self {
        let max_rows = match step.goal.is_some_and(|goal| component.is_too_fine(goal)) {
            true => CLASS_ROWS_FOR_A_FINE_GOAL,
            false => (class_rows.per_alternative * component.alternatives.len())
                .clamp(class_rows.at_least, class_rows.at_most),
        };
        let rows = Rows::new(component, step);
        let program: Box<dyn LpMethod> = if component.classes.len() > max_rows {
            Box::new(Sifting::new(&rows))
        } else {
            Box::new(SingleLp::new(&rows))
        };
        let mut master = Self { rows, program, columns: IndexSet::default() };
        start.into_iter().flatten().for_each(|(key, &nodes)| master.insert(key.clone(), nodes));
        master
    }

    /// Returns how many of the patterns are new.
    pub fn add(&mut self, patterns: impl IntoIterator<Item = (ClassId, Pattern)>) -> usize {
        let before = self.columns.len();
        patterns.into_iter().for_each(|key| self.insert(key, 0));
        self.columns.len() - before
    }

    fn insert(&mut self, key: (ClassId, Pattern), nodes: usize) {
        if let (position, true) = self.columns.insert_full(key) {
            self.program.add(self.rows.pattern_column(&self.columns[position]), nodes);
        }
    }

    /// `column` is a position in [`Self::columns`].
    pub fn take_at_least(&mut self, column: usize, nodes: usize) {
        self.program.take_at_least(column, nodes);
    }

    pub fn allow(&mut self, alternatives: &[bool]) {
        self.program.allow(alternatives);
    }

    pub fn solve(&mut self, deadline: Deadline) -> Option<LpSolution> {
        if deadline.has_passed() {
            return None;
        }
        let optimum = self.program.solve(deadline)?;
        let Rows { step, alternative_of, .. } = &self.rows;
        let (classes, rest) = optimum.duals.split_at(self.rows.of_alternatives().start);
        let (alternatives, limits) = rest.split_at(optimum.alternatives.len());
        let limits = step
            .limits
            .iter()
            .zip(limits)
            .map(|(&(goal, limit), dual)| (goal, limit, (-dual).max(0.0)));
        let weights = limits
            .clone()
            .map(|(goal, _, weight)| (goal, weight))
            .chain(step.goal.map(|goal| (goal, 1.0)));
        let weights = weights.collect_vec();
        let weight = |wanted| {
            weights.iter().filter(|(goal, _)| *goal == wanted).map(|(_, weight)| weight).sum()
        };
        let unit_prices = alternatives.iter().map(|dual| dual.max(0.0)).collect_vec();
        let catalogue = self.rows.component.catalogue;
        let price = |(item, &alternative): (usize, &usize)| {
            let charges = weights
                .iter()
                .map(|&(goal, weight)| weight * catalogue.item_cost(goal, item) as f64);
            unit_prices[alternative] * catalogue.items[item].units as f64 - charges.sum::<f64>()
        };
        Some(LpSolution {
            prices: Prices {
                items: alternative_of.iter().enumerate().map(price).collect(),
                objectives: PerObjective::of_all(|objective| weight(Goal::Objective(objective))),
                split: weight(Goal::Split),
                rank: weight(Goal::Rank),
            },
            unit_prices,
            class_duals: classes.iter().map(|dual| (-dual).max(0.0)).collect(),
            allowance: limits.map(|(_, limit, weight)| limit as f64 * weight).sum(),
            weights,
            value: optimum.value,
            nodes: optimum.patterns,
            alternatives: optimum.alternatives,
            work: optimum.work,
        })
    }
}
