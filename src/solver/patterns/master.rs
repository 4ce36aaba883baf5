//! The pattern model as a linear program on HiGHS, to which patterns are added as they turn out to be of use.

use std::num::NonZeroU32;
use std::time::Instant;

use highs::{Col, ColProblem, HighsModelStatus, Model, Sense};
use indexmap::IndexMap;
use itertools::Itertools;

use super::classes::Pattern;
use super::component::{ClassId, Component};
use super::pricing::Prices;
use super::rows::{Rows, Stage};
use crate::solver::{Deadline, Goal};

/// What it costs to be a node short or a unit over a limit, against 1 for a unit of the goal. Allowing that keeps
/// the program feasible while it still lacks the patterns that it needs.
const PENALTY: f64 = 1000.0;

pub(super) struct Master<'m> {
    rows: Rows<'m>,
    /// Gone if HiGHS has failed.
    model: Option<Model>,
    made: Instant,
    ways: Vec<Col>,
    pub columns: IndexMap<(ClassId, Pattern), Col>,
}

/// An optimum of the linear program.
#[derive(Clone)]
pub(super) struct Relaxed {
    pub value: f64,
    /// For each of [`Master::columns`].
    pub nodes: Vec<f64>,
    pub ways: Vec<f64>,
    pub prices: Prices,
    /// What one more node of each class would save.
    pub rents: Vec<f64>,
    /// What a unit of the stage's goal and of each limited one costs.
    pub weights: Vec<(Goal, f64)>,
    /// What the limits give back.
    pub allowance: f64,
    pub iterations: usize,
}

impl<'m> Master<'m> {
    pub fn new(component: &'m Component<'m>, stage: Stage) -> Self {
        let mut program = ColProblem::default();
        let rows = Rows::add_to(&mut program, component, stage, false);
        let penalty = if rows.stage.goal.is_some() { PENALTY } else { 1.0 };
        for (row, factor) in rows.of_ways().map(|row| (row, 1.0)).chain(rows.of_limits().map(|row| (row, -1.0))) {
            program.add_column(penalty, 0.0.., [(rows.all[row], factor)]);
        }
        let mut model = program.optimise(Sense::Minimise);
        // One thread keeps the answer the same from run to run, and cannot be changed later in a process.
        model.set_threads(NonZeroU32::MIN);
        model.set_option("presolve", "off");
        // Primal after new columns and dual after new bounds.
        model.set_option("simplex_strategy", 0);
        let ways = rows.way_columns().into_iter().map(|(cost, entries)| model.try_add_column(cost, 0.0.., entries));
        let ways: Option<Vec<Col>> = ways.map(Result::ok).collect();
        let model = ways.is_some().then_some(model);
        Self { rows, model, made: Instant::now(), ways: ways.unwrap_or_default(), columns: IndexMap::new() }
    }

    /// Returns how many of the patterns are new.
    pub fn add(&mut self, patterns: impl IntoIterator<Item = (ClassId, Pattern)>) -> usize {
        let before = self.columns.len();
        for key in patterns {
            if let Some(model) = self.model.as_mut().filter(|_| !self.columns.contains_key(&key)) {
                let (cost, entries) = self.rows.pattern_column(&key);
                self.columns.extend(model.try_add_column(cost, 0.0.., entries).map(|column| (key, column)));
            }
        }
        self.columns.len() - before
    }

    /// `column` is a position in [`Self::columns`].
    pub fn take_at_least(&mut self, column: usize, nodes: usize) {
        if let Some(model) = &mut self.model {
            model.change_column_bounds(self.columns[column], nodes as f64..);
        }
    }

    pub fn allow(&mut self, ways: &[bool]) {
        let Some(model) = &mut self.model else { return };
        for (&column, &allowed) in self.ways.iter().zip(ways) {
            model.change_column_bounds(column, 0.0..=f64::from(u8::from(allowed)));
        }
    }

    pub fn relax(&mut self, deadline: Deadline) -> Option<Relaxed> {
        if deadline.has_passed() {
            return None;
        }
        let mut model = self.model.take()?;
        // HiGHS's clock runs on from one solve to the next.
        model.set_option("time_limit", (self.made.elapsed() + deadline.left()).as_secs_f64());
        let (solved, Rows { stage, way_of, .. }) = (model.try_solve().ok()?, &self.rows);
        let (solution, value, status) = (solved.get_solution(), solved.objective_value(), solved.status());
        let iterations = solved.simplex_iteration_count() as usize;
        self.model = Some(solved.into());
        let (classes, rest) = solution.dual_rows().split_at(self.rows.of_ways().start);
        let (ways, limits) = rest.split_at(self.ways.len());
        let limits = stage.limits.iter().zip(limits).map(|(&(goal, limit), dual)| (goal, limit, (-dual).max(0.0)));
        let weights = limits.clone().map(|(goal, _, weight)| (goal, weight)).chain(stage.goal.map(|goal| (goal, 1.0)));
        let weights = weights.collect_vec();
        let weight = |wanted| weights.iter().filter(|(goal, _)| *goal == wanted).map(|(_, weight)| weight).sum();
        (status == HighsModelStatus::Optimal).then(|| Relaxed {
            value,
            nodes: self.columns.values().map(|&column| solution[column]).collect(),
            ways: self.ways.iter().map(|&column| solution[column]).collect(),
            prices: Prices {
                items: way_of.iter().map(|&way| ways[way].max(0.0)).collect(),
                stranded_gpu: weight(Goal::StrandedGpus),
                node: weight(Goal::Nodes),
                split: weight(Goal::Split),
            },
            rents: classes.iter().map(|dual| (-dual).max(0.0)).collect(),
            allowance: limits.map(|(_, limit, weight)| limit as f64 * weight).sum(),
            weights: weights.clone(),
            iterations,
        })
    }
}
