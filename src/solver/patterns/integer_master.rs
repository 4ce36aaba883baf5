//! The pattern model in whole numbers, for a gap that diving has left.

use std::num::NonZeroU32;

use highs::{ColProblem, HighsModelStatus, HighsSolutionStatus, Sense};

use super::classes::{Pattern, PatternList};
use super::component::{ClassId, Component, Counts};
use super::rows::{Added, GoalStep, Rows};
use crate::deadline::Deadline;

/// The steps that may go into listing all patterns of a component.
const MOST_STEPS: usize = 400_000;

#[derive(Default)]
pub(super) struct IntegerSolution {
    pub counts: Option<Counts>,
    /// Nothing better can be made of these patterns.
    pub finished: bool,
}

/// `None` if they are too many.
pub(super) fn all_patterns(component: &Component<'_>) -> Option<Vec<(ClassId, Pattern)>> {
    let mut all = Vec::new();
    let mut steps_left = MOST_STEPS;
    for (id, class) in component.classes.iter().enumerate() {
        let listed =
            || PatternList::of(&mut class.load(component.catalogue), &class.items, &mut steps_left);
        all.extend(
            class
                .pattern_list
                .clone()
                .or_else(listed)?
                .iter()
                .map(|pattern| (id, PatternList::pattern(pattern))),
        );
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
    pub most_branches: i32,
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
        let most_branches = self.most_branches;
        let solve = move || {
            let mut model = program.try_optimise(Sense::Minimise).ok()?;
            model.set_threads(NonZeroU32::MIN);
            model.set_option("mip_rel_gap", 0.0);
            model.set_option("mip_max_nodes", most_branches);
            model.set_option("mip_heuristic_run_feasibility_jump", false);
            // It overshoots, and what it has found by then is of use only if it comes back in time.
            model.set_option("time_limit", deadline.share(0.7).left().as_secs_f64());
            let solved = model.try_solve().ok()?;
            let counts =
                (solved.primal_solution_status() == HighsSolutionStatus::Feasible).then(|| {
                    let counts = solved
                        .get_solution()
                        .columns()
                        .iter()
                        .map(|count| count.round() as usize)
                        .collect::<Vec<_>>();
                    patterns.into_iter().zip(counts).filter(|(_, count)| *count > 0).collect()
                });
            let finished =
                matches!(solved.status(), HighsModelStatus::Optimal | HighsModelStatus::Infeasible);
            Some(IntegerSolution { counts, finished })
        };
        deadline.wait_for(solve).flatten().unwrap_or_default()
    }
}
