//! A mixed-integer program that can be solved several times, and HiGHS's answers in plain terms.

use good_lp::{
    Constraint, Expression, IntoAffineExpression, ProblemVariables, ResolutionError, Solution,
    SolverModel, Variable, variable,
};
use indexmap::IndexMap;

use crate::deadline::Deadline;
use crate::solver::highs;

#[derive(Default)]
pub(in crate::solver) struct Program {
    pub variables: ProblemVariables,
    pub rows: Vec<Constraint>,
    /// Kept only for a program that is to be written out.
    pub names: Option<Names>,
    /// A row without variables is false. HiGHS would call a program made only of such rows empty.
    contradicted: bool,
}

#[derive(Default)]
pub(in crate::solver) struct Names {
    pub variables: Vec<String>,
    pub rows: Vec<String>,
    topic: String,
}

/// Every variable's value.
#[derive(Clone, Default)]
pub(in crate::solver) struct Point(IndexMap<Variable, f64>);

impl Point {
    /// The value of an expression that is known to be a whole number, and not negative.
    pub fn count(&self, expression: &Expression) -> usize {
        let terms =
            expression.linear_coefficients().map(|(variable, factor)| self.0[&variable] * factor);
        (terms.sum::<f64>() + expression.constant()).round() as usize
    }
}

pub(in crate::solver) enum MipOutcome {
    Optimal(Point),
    Feasible(Point),
    Infeasible,
    Unknown,
}

pub(in crate::solver) fn number(count: usize) -> f64 {
    count as f64
}

impl Program {
    /// A program that keeps the names of its variables and rows. Otherwise none is ever made.
    pub fn named() -> Self {
        Self { names: Some(Names::default()), ..Self::default() }
    }

    /// Names the rows that follow.
    pub fn topic(&mut self, name: impl FnOnce() -> String) {
        if let Some(names) = &mut self.names {
            names.topic = name();
        }
    }

    pub fn binary(&mut self, name: impl FnOnce() -> String) -> Variable {
        self.integer(1, name)
    }

    /// Adds a variable from 0 to `most`.
    pub fn integer(&mut self, most: usize, name: impl FnOnce() -> String) -> Variable {
        if let Some(names) = &mut self.names {
            names.variables.push(name());
        }
        self.variables.add(variable().integer().min(0).max(number(most)))
    }

    pub fn at_most(&mut self, left: impl Into<Expression>, right: impl Into<Expression>) {
        self.add((left.into() - right.into()).leq(0));
    }

    pub fn equal(&mut self, left: impl Into<Expression>, right: impl Into<Expression>) {
        self.add((left.into() - right.into()).eq(0));
    }

    fn add(&mut self, row: Constraint) {
        if row.expression().linear_coefficients().next().is_none() {
            let excess = row.expression().constant();
            if excess == 0.0 || (excess < 0.0 && !row.is_equality()) {
                return;
            }
            self.contradicted = true;
        }
        if let Some(names) = &mut self.names {
            names.rows.push(names.topic.clone());
        }
        self.rows.push(row);
    }

    pub fn minimise(
        &self,
        objective: &Expression,
        max_branches: i32,
        deadline: Deadline,
    ) -> MipOutcome {
        if self.contradicted {
            return MipOutcome::Infeasible;
        }
        if self.variables.is_empty() {
            return MipOutcome::Optimal(Point::default());
        }
        if deadline.has_passed() {
            return MipOutcome::Unknown;
        }
        let problem = self.variables.clone().minimise(objective.clone());
        let model = highs::compact_mip(problem, self.variables.len(), max_branches, deadline)
            .with_all(self.rows.iter().cloned());
        let variables: Vec<Variable> =
            self.variables.iter_variables_with_def().map(|(variable, _)| variable).collect();
        let solve = move || match model.solve() {
            Ok(solution) => {
                let rounded = |variable| (variable, solution.value(variable).round());
                let point = Point(variables.into_iter().map(rounded).collect());
                match highs::is_optimal(&solution) {
                    true => MipOutcome::Optimal(point),
                    false => MipOutcome::Feasible(point),
                }
            }
            Err(ResolutionError::Infeasible) => MipOutcome::Infeasible,
            // A time-out without a solution arrives as `Other`. No other error proves anything
            // either.
            Err(_) => MipOutcome::Unknown,
        };
        deadline.wait_for(solve).unwrap_or(MipOutcome::Unknown)
    }
}
