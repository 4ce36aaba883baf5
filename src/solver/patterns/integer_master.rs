//! The master in whole numbers, for a gap that diving has left.

use highs::{ColProblem, HighsModelStatus, HighsSolutionStatus};

use super::classes::{Pattern, PatternList};
use super::component::{ClassId, Component, Counts};
use super::rows::{Added, GoalStep, Rows};
use crate::deadline::Deadline;
use crate::solver::highs::solve_integer_master;
use crate::solver::limits::MAX_LISTING_STEPS;

#[derive(Default)]
pub(super) struct IntegerSolution {
    pub counts: Option<Counts>,
    /// Nothing better can be made of these patterns.
    pub finished: bool,
}

/// Every pattern of every class, or `None` if they are too many.
pub(super) fn all_patterns(component: &Component<'_>) -> Option<Vec<(ClassId, Pattern)>> {
    let mut all = Vec::new();
    let mut steps_left = MAX_LISTING_STEPS;
    for (id, class) in component.classes.iter().enumerate() {
        let listed =
            || PatternList::of(&mut class.load(component.catalogue), &class.items, &mut steps_left);
        let list = class.pattern_list.clone().or_else(listed)?;
        all.extend(list.iter().map(|pattern| (id, PatternList::pattern(pattern))));
    }
    Some(all)
}

pub(super) struct IntegerMaster<'c> {
    pub component: &'c Component<'c>,
    pub step: GoalStep,
    /// For each alternative.
    pub allowed: &'c [bool],
    pub patterns: Vec<(ClassId, Pattern)>,
    /// No pattern that could be of use is missing.
    pub complete: bool,
    /// This bounds the effort in a way that gives the same answer each time.
    pub max_branches: i32,
}

impl IntegerMaster<'_> {
    pub fn solve(self, deadline: Deadline) -> IntegerSolution {
        let mut program = ColProblem::default();
        let rows = Rows::new(self.component, self.step);
        let added = Added::to(&mut program, rows.bounds(self.complete));
        let patterns = self.patterns.iter().map(|key| (rows.pattern_column(key), f64::INFINITY));
        let alternatives = rows
            .alternative_columns()
            .into_iter()
            .zip(self.allowed.iter().map(|&allowed| f64::from(u8::from(allowed))));
        for ((cost, entries), most) in patterns.chain(alternatives) {
            program.add_integer_column(cost, 0.0..=most, added.factors(&entries));
        }
        let patterns = self.patterns;
        let max_branches = self.max_branches;
        let solve = move || {
            let solved = solve_integer_master(program, max_branches, deadline)?;
            let is_feasible = solved.primal_solution_status() == HighsSolutionStatus::Feasible;
            let counts = is_feasible.then(|| {
                let solution = solved.get_solution();
                let counts = solution.columns().iter().map(|count| count.round() as usize);
                patterns.into_iter().zip(counts).filter(|(_, count)| *count > 0).collect()
            });
            let finished =
                matches!(solved.status(), HighsModelStatus::Optimal | HighsModelStatus::Infeasible);
            Some(IntegerSolution { counts, finished })
        };
        deadline.wait_for(solve).flatten().unwrap_or_default()
    }
}
