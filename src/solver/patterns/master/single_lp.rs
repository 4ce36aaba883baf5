//! The linear program as one HiGHS model, which each solve takes up where the last left it.

use std::time::Instant;

use highs::{Col, ColProblem, HighsModelStatus, Model};

use super::{LpMethod, Optimum};
use crate::deadline::Deadline;
use crate::solver::highs::{growing_linear_program, solve_linear};
use crate::solver::patterns::rows::{Added, Column, Rows};

pub(super) struct SingleLp {
    /// It is gone if HiGHS has failed.
    model: Option<Model>,
    made: Instant,
    rows: Added,
    alternatives: Vec<Col>,
    patterns: Vec<Col>,
}

impl SingleLp {
    pub fn new(rows: &Rows<'_>) -> Self {
        let mut program = ColProblem::default();
        let added = Added::to(&mut program, rows.bounds(false));
        for (cost, entries) in rows.penalty_columns() {
            program.add_column(cost, 0.0.., added.factors(&entries));
        }
        let mut single_lp = Self {
            model: growing_linear_program(program),
            made: Instant::now(),
            rows: added,
            alternatives: Vec::new(),
            patterns: Vec::new(),
        };
        single_lp.alternatives = rows
            .alternative_columns()
            .iter()
            .filter_map(|column| single_lp.column(column))
            .collect();
        single_lp
    }

    fn column(&mut self, (cost, entries): &Column) -> Option<Col> {
        let mut model = self.model.take()?;
        let column = model.try_add_column(*cost, 0.0.., self.rows.factors(entries)).ok()?;
        self.model = Some(model);
        Some(column)
    }
}

impl LpMethod for SingleLp {
    fn add(&mut self, column: Column, _nodes: usize) {
        let column = self.column(&column);
        self.patterns.extend(column);
    }

    fn take_at_least(&mut self, pattern: usize, nodes: usize) {
        if let Some(model) = &mut self.model {
            model.change_column_bounds(self.patterns[pattern], nodes as f64..);
        }
    }

    fn allow(&mut self, alternatives: &[bool]) {
        let Some(model) = &mut self.model else { return };
        for (&column, &allowed) in self.alternatives.iter().zip(alternatives) {
            model.change_column_bounds(column, 0.0..=f64::from(u8::from(allowed)));
        }
    }

    fn solve(&mut self, deadline: Deadline) -> Option<Optimum> {
        let model = self.model.take()?;
        let size = model.num_cols() + model.num_rows();
        let solved = solve_linear(model, self.made.elapsed() + deadline.left())?;
        let solution = solved.get_solution();
        let optimum = (solved.status() == HighsModelStatus::Optimal).then(|| Optimum {
            value: solved.objective_value(),
            patterns: self.patterns.iter().map(|&column| solution[column]).collect(),
            alternatives: self.alternatives.iter().map(|&column| solution[column]).collect(),
            duals: solution.dual_rows().to_vec(),
            // The factors make this about the microseconds that the solve took.
            work: 100 + size / 4 + solved.simplex_iteration_count() as usize * (10 + size / 200),
        });
        self.model = Some(solved.into());
        optimum
    }
}
