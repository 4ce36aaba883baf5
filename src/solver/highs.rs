//! The only place that configures HiGHS.
//!
//! Every model runs on one thread. That keeps the answer the same from run to run, and HiGHS cannot
//! change its number of threads later in a process. No MIP gets a starting point, because given
//! one, HiGHS 1.16 can call it optimal when it is not.
//!
//! The compact model and purchases are written as expressions with `good_lp`. The master adds
//! columns and reads dual prices, so it uses the `highs` crate directly.

use std::num::NonZeroU32;
use std::time::Duration;

use good_lp::Solution;
use good_lp::solvers::SolutionStatus;
use good_lp::solvers::highs::HighsProblem;
use good_lp::variable::UnsolvedProblem;
use highs::{ColProblem, Model, Sense, SolvedModel};

use super::limits::{MIN_VARIABLES_FOR_FEASIBILITY_JUMP, MIP_SHARE_OF_TIME_LEFT};
use crate::deadline::Deadline;

/// Memory rows have coefficients in the millions, where the default would let a megabyte slip
/// through.
const COMPACT_FEASIBILITY_TOLERANCE: f64 = 1e-8;

/// This lets HiGHS choose: the primal simplex after new columns, and the dual after new bounds.
const CHOOSE_SIMPLEX_METHOD: i32 = 0;

fn minimising(program: ColProblem) -> Option<Model> {
    let mut model = program.try_optimise(Sense::Minimise).ok()?;
    model.set_threads(NonZeroU32::MIN);
    Some(model)
}

/// A linear program of the master. These are many and small, so presolving them does not pay.
pub(super) fn linear_program(program: ColProblem) -> Option<Model> {
    let mut model = minimising(program)?;
    model.set_option("presolve", "off");
    Some(model)
}

/// A linear program that is changed and solved again from its last basis.
pub(super) fn growing_linear_program(program: ColProblem) -> Option<Model> {
    let mut model = linear_program(program)?;
    model.set_option("simplex_strategy", CHOOSE_SIMPLEX_METHOD);
    Some(model)
}

/// The limit is on all solves of the model together, since HiGHS's clock runs on between them.
pub(super) fn solve_linear(mut model: Model, time_limit: Duration) -> Option<SolvedModel> {
    model.set_option("time_limit", time_limit.as_secs_f64());
    model.try_solve().ok()
}

pub(super) fn solve_integer_master(
    program: ColProblem,
    max_branches: i32,
    deadline: Deadline,
) -> Option<SolvedModel> {
    let mut model = minimising(program)?;
    model.set_option("mip_rel_gap", 0.0);
    model.set_option("mip_max_nodes", max_branches);
    model.set_option("mip_heuristic_run_feasibility_jump", false);
    model.set_option("time_limit", deadline.left().as_secs_f64() * MIP_SHARE_OF_TIME_LEFT);
    model.try_solve().ok()
}

/// A MIP that counts as solved only with no gap at all.
fn exact_mip(problem: UnsolvedProblem, uses_feasibility_jump: bool) -> HighsProblem {
    problem
        .using(good_lp::highs)
        .set_threads(1)
        .set_option("mip_rel_gap", 0.0)
        .set_option("mip_heuristic_run_feasibility_jump", uses_feasibility_jump)
}

/// HiGHS has ended its search with either status. It is allowed no relative gap, so the one that
/// `good_lp` reports is rounding, far below an objective's step of one.
pub(super) fn is_optimal(solution: &impl Solution) -> bool {
    matches!(solution.status(), SolutionStatus::Optimal | SolutionStatus::GapLimit)
}

pub(super) fn compact_mip(
    problem: UnsolvedProblem,
    variable_count: usize,
    max_branches: i32,
    deadline: Deadline,
) -> HighsProblem {
    exact_mip(problem, variable_count > MIN_VARIABLES_FOR_FEASIBILITY_JUMP)
        .set_option("mip_max_nodes", max_branches)
        .set_option("mip_feasibility_tolerance", COMPACT_FEASIBILITY_TOLERANCE)
        .set_time_limit(deadline.left().as_secs_f64() * MIP_SHARE_OF_TIME_LEFT)
}

pub(super) fn purchase_mip(problem: UnsolvedProblem, deadline: Deadline) -> HighsProblem {
    exact_mip(problem, false).set_time_limit(deadline.left().as_secs_f64())
}
