//! The pattern model's rows. With `x[p]` the nodes that take pattern `p`, and `t[w]` 1 for a demand's chosen way:
//!
//! - for each class, `sum x <= its nodes`;
//! - for each way, `sum x over patterns with its items >= node_count * t`;
//! - for each goal that is settled, `its total <= its limit`;
//! - for each demand, `sum t = 1`.

use std::ops::Range;

use highs::{ColProblem, Row};
use itertools::{Itertools, chain};

use super::classes::Pattern;
use super::component::{ClassId, Component, Way};
use crate::solver::Goal;

/// What a program minimises, and within which limits.
#[derive(Clone, Default)]
pub(super) struct Stage {
    /// `None` only looks for a placement.
    pub goal: Option<Goal>,
    pub limits: Vec<(Goal, isize)>,
}

/// A cost, and a factor in each of some rows.
pub(super) type Column = (f64, Vec<(Row, f64)>);

pub(super) struct Rows<'r> {
    pub component: &'r Component<'r>,
    pub stage: Stage,
    pub all: Vec<Row>,
    /// For each item, its position in [`Component::ways`].
    pub way_of: Vec<usize>,
}

impl<'r> Rows<'r> {
    /// With `exact`, no demand is on more nodes than it needs, which is right only if no pattern is missing.
    pub fn add_to(program: &mut ColProblem, component: &'r Component<'r>, stage: Stage, exact: bool) -> Self {
        let bounds = chain!(
            component.classes.iter().map(|class| f64::NEG_INFINITY..=class.nodes.len() as f64),
            component.ways.iter().map(|_| 0.0..=if exact { 0.0 } else { f64::INFINITY }),
            stage.limits.iter().map(|&(_, limit)| f64::NEG_INFINITY..=limit as f64),
            component.demands.iter().map(|_| 1.0..=1.0),
        );
        let all = bounds.map(|bounds| program.add_row(bounds)).collect();
        let mut way_of = vec![0; component.catalogue.items.len()];
        for (position, way) in component.ways.iter().enumerate() {
            way.items.iter().for_each(|&item| way_of[item] = position);
        }
        Self { component, stage, all, way_of }
    }

    /// Positions in [`Self::all`], which begins with the classes.
    pub fn of_ways(&self) -> Range<usize> {
        self.component.classes.len()..self.component.classes.len() + self.component.ways.len()
    }

    pub fn of_limits(&self) -> Range<usize> {
        self.of_ways().end..self.of_ways().end + self.stage.limits.len()
    }

    /// `t`, way by way.
    pub fn way_columns(&self) -> Vec<Column> {
        let component = self.component;
        let column = |(way, row): (&Way, usize)| {
            let choice = self.of_limits().end + component.demands.partition_point(|&demand| demand < way.demand);
            let needs = (!way.items.is_empty()).then(|| (row, -(component.demand(way.demand).node_count as f64)));
            self.column(needs.into_iter().chain([(choice, 1.0)]), |goal| component.way_cost(goal, way))
        };
        component.ways.iter().zip(self.of_ways()).map(column).collect()
    }

    pub fn pattern_column(&self, (class, pattern): &(ClassId, Pattern)) -> Column {
        let ways = pattern.items.iter().map(|&item| self.of_ways().start + self.way_of[item]);
        let entries = [*class].into_iter().chain(ways).map(|row| (row, 1.0));
        self.column(entries, |goal| self.component.node_cost(goal, *class, pattern.cost))
    }

    fn column(&self, entries: impl Iterator<Item = (usize, f64)>, cost: impl Fn(Goal) -> isize) -> Column {
        let limited = self.of_limits().zip(&self.stage.limits).map(|(row, &(goal, _))| (row, cost(goal) as f64));
        let entries = entries.chain(limited.filter(|(_, cost)| *cost != 0.0));
        (self.stage.goal.map_or(0, &cost) as f64, entries.map(|(row, factor)| (self.all[row], factor)).collect_vec())
    }
}
