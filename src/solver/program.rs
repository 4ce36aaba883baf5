//! A mixed-integer program that can be solved several times, and HiGHS's answers in plain terms.

use good_lp::solvers::SolutionStatus;
use good_lp::{
    Constraint, Expression, IntoAffineExpression, ProblemVariables, ResolutionError, Solution, SolverModel, Variable,
    WithInitialSolution, variable,
};
use indexmap::IndexMap;

use super::Deadline;

/// HiGHS overshoots its limit by about a fifth, and the replay still has to follow.
const SHARE_OF_TIME_LEFT: f64 = 0.7;

/// In variables.
const SMALL_PROGRAM: usize = 1000;

#[derive(Default)]
pub(super) struct Program {
    variables: ProblemVariables,
    rows: Vec<Constraint>,
    /// A row without variables is false. HiGHS would call a program made only of such rows empty.
    contradicted: bool,
}

/// Every variable's value.
#[derive(Clone, Default)]
pub(super) struct Point(IndexMap<Variable, f64>);

impl Point {
    pub fn count(&self, expression: &Expression) -> usize {
        let terms = expression.linear_coefficients().map(|(variable, factor)| self.0[&variable] * factor);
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
    pub fn binary(&mut self) -> Variable {
        self.variables.add(variable().binary())
    }

    pub fn integer(&mut self, most: usize) -> Variable {
        self.variables.add(variable().integer().min(0).max(number(most)))
    }

    pub fn at_most(&mut self, left: impl Into<Expression>, right: impl Into<Expression>) {
        let excess: Expression = left.into() - right.into();
        if (&excess).linear_coefficients().next().is_some() {
            self.rows.push(excess.leq(0));
        } else {
            self.contradicted |= excess.constant() > 0.0;
        }
    }

    pub fn equal(&mut self, left: impl Into<Expression>, right: impl Into<Expression>) {
        let gap: Expression = left.into() - right.into();
        if (&gap).linear_coefficients().next().is_some() {
            self.rows.push(gap.eq(0));
        } else {
            self.contradicted |= gap.constant() != 0.0;
        }
    }

    pub fn minimise(&self, objective: &Expression, start: Option<&Point>, deadline: Deadline) -> Outcome {
        if self.contradicted {
            return Outcome::Infeasible;
        }
        if self.variables.is_empty() {
            return Outcome::Optimal(Point::default());
        }
        if deadline.has_passed() {
            return Outcome::Unknown;
        }
        let mut model = self
            .variables
            .clone()
            .minimise(objective.clone())
            .using(good_lp::highs)
            // One thread keeps the answer the same from run to run, and cannot be changed later in a process.
            .set_threads(1)
            .set_option("mip_rel_gap", 0.0)
            // This heuristic takes a fixed effort, which is most of the time on the many small solves of a conflict.
            .set_option("mip_heuristic_run_feasibility_jump", self.variables.len() > SMALL_PROGRAM)
            // Memory rows have coefficients in the millions, where the default would let a megabyte slip through.
            .set_option("mip_feasibility_tolerance", 1e-8)
            .set_time_limit(deadline.left().as_secs_f64() * SHARE_OF_TIME_LEFT)
            .with_all(self.rows.iter().cloned());
        if let Some(start) = start {
            model = model.with_initial_solution(start.0.iter().map(|(&variable, &value)| (variable, value)));
        }
        match model.solve() {
            Ok(solution) => {
                let variables = self.variables.iter_variables_with_def().map(|(variable, _)| variable);
                let point = Point(variables.map(|variable| (variable, solution.value(variable).round())).collect());
                match solution.status() {
                    SolutionStatus::Optimal => Outcome::Optimal(point),
                    _ => Outcome::Feasible(point),
                }
            }
            Err(ResolutionError::Infeasible) => Outcome::Infeasible,
            // A time-out without a solution arrives as `Other`. No other error proves anything either.
            Err(_) => Outcome::Unknown,
        }
    }
}
