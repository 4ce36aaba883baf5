//! The constraints of the master, which its linear and its integer form share. Let `x[p]` be the
//! nodes that take pattern `p`, and let `t[a]` be 1 if a demand takes its alternative `a`.
//!
//! - For each class, `sum x <= its nodes`.
//! - For each alternative, `sum units * x >= node_count * t`, over the patterns that have it.
//! - For each total with `max_nodes`, `sum x <= max_nodes`, over the patterns that have it.
//! - For each earlier goal, `its total <= the value that it has reached`.
//! - For each demand, `sum t = 1`.

use std::fmt;
use std::ops::{Range, RangeInclusive};

use highs::{ColProblem, Row};
use itertools::{Itertools, chain};

use super::classes::Pattern;
use super::component::{Alternative, ClassId, Component};
use crate::solver::Goal;

/// What it costs to break a row by one, in whole units of the goal, such as nodes or GPUs.
const PENALTY: f64 = 1000.0;

/// What a program minimises, and within which limits.
#[derive(Clone, Default)]
pub(super) struct GoalStep {
    /// With `None` it minimises the *shortfall*, which is the nodes that the demands lack. A
    /// positive bound on that proves that nothing fits.
    pub goal: Option<Goal>,
    pub limits: Vec<(Goal, isize)>,
}

impl fmt::Display for GoalStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.goal {
            Some(goal) => goal.fmt(f),
            None => f.write_str("shortfall"),
        }
    }
}

/// A cost, and a factor in each of some rows.
pub(super) type Column = (f64, Vec<(usize, f64)>);

/// The rows of a program, by their positions.
pub(super) struct Added(Vec<Row>);

impl Added {
    pub fn to(
        program: &mut ColProblem,
        bounds: impl IntoIterator<Item = RangeInclusive<f64>>,
    ) -> Self {
        Self(bounds.into_iter().map(|bounds| program.add_row(bounds)).collect())
    }

    pub fn factors(&self, entries: &[(usize, f64)]) -> impl Iterator<Item = (Row, f64)> {
        entries.iter().map(|&(row, factor)| (self.0[row], factor))
    }
}

pub(super) struct Rows<'r> {
    pub component: &'r Component<'r>,
    pub step: GoalStep,
    /// For each item, its position in [`Component::alternatives`].
    pub alternative_of: Vec<usize>,
}

impl<'r> Rows<'r> {
    pub fn new(component: &'r Component<'r>, mut step: GoalStep) -> Self {
        step.limits.extend(component.demands.iter().filter_map(|&demand| {
            Some((Goal::NodesOf(demand), component.demand(demand).max_nodes? as isize))
        }));
        let mut alternative_of = vec![0; component.catalogue.items.len()];
        for (position, alternative) in component.alternatives.iter().enumerate() {
            alternative.items.iter().for_each(|&item| alternative_of[item] = position);
        }
        Self { component, step, alternative_of }
    }

    /// With `exact`, no demand is on more nodes than it needs, which is right only if no pattern is
    /// missing.
    pub fn bounds(&self, exact: bool) -> impl Iterator<Item = RangeInclusive<f64>> {
        let surplus = if exact { 0.0 } else { f64::INFINITY };
        chain!(
            self.component.classes.iter().map(|class| f64::NEG_INFINITY..=class.nodes.len() as f64),
            self.component.alternatives.iter().map(move |_| 0.0..=surplus),
            self.step.limits.iter().map(|&(_, limit)| f64::NEG_INFINITY..=limit as f64),
            self.component.demands.iter().map(|_| 1.0..=1.0),
        )
    }

    /// Positions in [`Self::bounds`], which begins with the classes.
    pub fn of_alternatives(&self) -> Range<usize> {
        self.component.classes.len()
            ..self.component.classes.len() + self.component.alternatives.len()
    }

    pub fn of_limits(&self) -> Range<usize> {
        self.of_alternatives().end..self.of_alternatives().end + self.step.limits.len()
    }

    /// `t`, for each alternative.
    pub fn alternative_columns(&self) -> Vec<Column> {
        let component = self.component;
        let column = |(alternative, row): (&Alternative, usize)| {
            let choice = self.of_limits().end
                + component.demands.partition_point(|&demand| demand < alternative.demand);
            let needs = (!alternative.items.is_empty())
                .then(|| (row, -(component.demand(alternative.demand).node_count as f64)));
            self.column(needs.into_iter().chain([(choice, 1.0)]), |goal| {
                component.alternative_cost(goal, alternative)
            })
        };
        component.alternatives.iter().zip(self.of_alternatives()).map(column).collect()
    }

    /// Each lets a demand be a node short, or a goal a unit over its limit. That keeps a linear
    /// program feasible while it still lacks the patterns that it needs.
    pub fn penalty_columns(&self) -> Vec<Column> {
        let penalty = self.step.goal.map_or(1.0, |goal| PENALTY * goal.parts() as f64);
        let entries = self
            .of_alternatives()
            .map(|row| (row, 1.0))
            .chain(self.of_limits().map(|row| (row, -1.0)));
        entries.map(|entry| (penalty, vec![entry])).collect()
    }

    pub fn pattern_column(&self, (class, pattern): &(ClassId, Pattern)) -> Column {
        let alternatives = pattern.items.iter().map(|&item| {
            let units = self.component.catalogue.items[item].units;
            (self.of_alternatives().start + self.alternative_of[item], units as f64)
        });
        let entries = [(*class, 1.0)].into_iter().chain(alternatives);
        self.column(entries, |goal| self.component.node_cost(goal, *class, pattern))
    }

    fn column(
        &self,
        entries: impl Iterator<Item = (usize, f64)>,
        cost: impl Fn(Goal) -> isize,
    ) -> Column {
        let limited = self
            .of_limits()
            .zip(&self.step.limits)
            .map(|(row, &(goal, _))| (row, cost(goal) as f64));
        let entries = entries.chain(limited.filter(|(_, cost)| *cost != 0.0));
        (self.step.goal.map_or(0, &cost) as f64, entries.collect_vec())
    }
}
