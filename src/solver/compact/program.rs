//! A mixed-integer program that can be solved several times, and HiGHS's answers in plain terms.

use good_lp::solvers::SolutionStatus;
use good_lp::{
    Constraint, Expression, IntoAffineExpression, ProblemVariables, ResolutionError, Solution,
    SolverModel, Variable, variable,
};
use indexmap::IndexMap;

use crate::deadline::Deadline;

/// HiGHS overshoots its limit by about a fifth, and the replay still has to follow.
const SHARE_OF_TIME_LEFT: f64 = 0.7;

/// In variables.
const SMALL_PROGRAM: usize = 1000;

#[derive(Default)]
pub(super) struct Program {
    pub variables: ProblemVariables,
    pub rows: Vec<Constraint>,
    /// Kept only for a program that is to be written out.
    pub names: Option<Names>,
    /// A row without variables is false. HiGHS would call a program made only of such rows empty.
    contradicted: bool,
}

#[derive(Default)]
pub(super) struct Names {
    pub variables: Vec<String>,
    pub rows: Vec<String>,
    topic: String,
}

/// Every variable's value.
#[derive(Clone, Default)]
pub(super) struct Point(IndexMap<Variable, f64>);

impl Point {
    pub fn count(&self, expression: &Expression) -> usize {
        let terms =
            expression.linear_coefficients().map(|(variable, factor)| self.0[&variable] * factor);
        (terms.sum::<f64>() + expression.constant()).round() as usize
    }
}

pub(super) enum Outcome {
    Optimal(Point),
    Feasible(Point),
    Infeasible,
    Unknown,
}

pub(super) fn number(count: usize) -> f64 {
    count as f64
}

impl Program {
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

    /// It takes no starting point, because given one, HiGHS 1.16 can call it optimal when it is
    /// not.
    pub fn minimise(
        &self,
        objective: &Expression,
        most_branches: i32,
        deadline: Deadline,
    ) -> Outcome {
        if self.contradicted {
            return Outcome::Infeasible;
        }
        if self.variables.is_empty() {
            return Outcome::Optimal(Point::default());
        }
        if deadline.has_passed() {
            return Outcome::Unknown;
        }
        let model = self
            .variables
            .clone()
            .minimise(objective.clone())
            .using(good_lp::highs)
            // One thread keeps the answer the same from run to run, and cannot be changed later in
            // a process.
            .set_threads(1)
            .set_option("mip_rel_gap", 0.0)
            .set_option("mip_max_nodes", most_branches)
            // This heuristic takes a fixed effort, which is most of the time on the many small
            // solves of a conflict.
            .set_option("mip_heuristic_run_feasibility_jump", self.variables.len() > SMALL_PROGRAM)
            // Memory rows have coefficients in the millions, where the default would let a megabyte
            // slip through.
            .set_option("mip_feasibility_tolerance", 1e-8)
            .set_time_limit(deadline.left().as_secs_f64() * SHARE_OF_TIME_LEFT)
            .with_all(self.rows.iter().cloned());
        let variables: Vec<Variable> =
            self.variables.iter_variables_with_def().map(|(variable, _)| variable).collect();
        let solve = move || match model.solve() {
            Ok(solution) => {
                let point = Point(
                    variables
                        .into_iter()
                        .map(|variable| (variable, solution.value(variable).round()))
                        .collect(),
                );
                match solution.status() {
                    SolutionStatus::Optimal => Outcome::Optimal(point),
                    _ => Outcome::Feasible(point),
                }
            }
            Err(ResolutionError::Infeasible) => Outcome::Infeasible,
            // A time-out without a solution arrives as `Other`. No other error proves anything
            // either.
            Err(_) => Outcome::Unknown,
        };
        deadline.wait_for(solve).unwrap_or(Outcome::Unknown)
    }
}
