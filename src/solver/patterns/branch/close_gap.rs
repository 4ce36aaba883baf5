//! What is left of a gap after branching and diving goes to an integer program.

use itertools::Itertools;

use super::{BranchAndPrice, DualBound, TOLERANCE};
use crate::solver::patterns::classes::Pattern;
use crate::solver::patterns::component::ClassId;
use crate::solver::patterns::integer_master::{IntegerMaster, all_patterns};
use crate::solver::{Effort, Goal, SolveMode};

const MOST_INTEGER_COLUMNS: usize = 2500;
const MOST_INTEGER_COLUMNS_FOR_TIE_BREAKS: usize = 300;
const MOST_INTEGER_BRANCHES: i32 = 300;
/// With more leaves in doubt than this, one program for the root is quicker.
const MOST_LEAVES: usize = 8;

impl BranchAndPrice<'_> {
    /// The final bound, from those of the leaves and the least of any branch that was left
    /// `unexplored`.
    pub(super) fn close_gap(
        &mut self,
        unexplored: isize,
        mut leaves: Vec<(isize, DualBound)>,
        root: Option<DualBound>,
    ) -> isize {
        leaves.retain(|(bound, _)| *bound < self.value());
        leaves.sort_by_key(|(bound, _)| *bound);
        let least =
            leaves.iter().map(|(bound, _)| *bound).fold(unexplored.min(self.value()), isize::min);
        if self.is_near(least) {
            return least;
        }
        if unexplored < self.value() || leaves.len() > MOST_LEAVES {
            return if root.is_some_and(|root| self.solve_integer_master(&root)) {
                self.value()
            } else {
                least.min(self.value())
            };
        }
        // With its alternatives decided, a leaf has a far closer bound than the root, and so leaves
        // few patterns in question.
        leaves.retain(|(bound, leaf)| *bound < self.value() && !self.solve_integer_master(leaf));
        leaves.iter().map(|(bound, _)| *bound).fold(self.value(), isize::min)
    }

    /// Solves in whole numbers over the patterns that the prices leave in question. Returns whether
    /// that was all of them, and so proves that nothing is better than the best placement.
    fn solve_integer_master(&mut self, prices: &DualBound) -> bool {
        let component = self.component;
        let deadline = self.state.deadline;
        if deadline.has_passed() || (self.is_out_of_work() && self.state.incumbent.is_some()) {
            return false;
        }
        let slack = (self.value() - 1) as f64 - prices.bound + 100.0 * TOLERANCE;
        let in_question = |(class, pattern): &(ClassId, Pattern)| {
            let profit = prices.lp.prices.profit(
                &component.classes[*class],
                pattern.items.iter().copied(),
                pattern.cost,
            );
            !prices.pricing_bounds[*class].is_finite()
                || prices.pricing_bounds[*class] - profit <= slack
        };
        let most = if self.step.goal.is_some_and(Goal::is_tie_break) {
            MOST_INTEGER_COLUMNS_FOR_TIE_BREAKS
        } else {
            MOST_INTEGER_COLUMNS
        };
        let few = |patterns: &Vec<_>| patterns.len() <= most;
        let all = all_patterns(component)
            .map(|all| all.into_iter().filter(in_question).collect_vec())
            .filter(few);
        let complete = all.is_some();
        let must_fit = self.state.incumbent.is_none() && self.state.effort == Effort::Patient;
        let patterns = all.unwrap_or_else(|| {
            self.master.columns.iter().filter(|key| in_question(key)).cloned().collect()
        });
        if !complete
            && !must_fit
            && (self.state.mode == SolveMode::Bound
                || !few(&patterns)
                || self.is_close_enough(prices))
        {
            return false;
        }
        let mut step = self.step.clone();
        step.limits.extend(step.goal.map(|goal| (goal, self.value() - 1)));
        let most_branches = if must_fit { i32::MAX } else { MOST_INTEGER_BRANCHES };
        let closed = IntegerMaster {
            component,
            step,
            allowed: &prices.allowed,
            patterns,
            complete,
            most_branches,
        }
        .solve(deadline);
        closed.counts.into_iter().for_each(|counts| self.update_incumbent(counts));
        closed.finished && complete
    }

    /// Whether a gap that cannot be proved away is too small to pay for an integer program.
    fn is_close_enough(&self, prices: &DualBound) -> bool {
        self.step.goal.is_some_and(Goal::is_tie_break)
            || self.step.goal.is_some() && (self.value() as f64) < 1.015 * prices.bound.ceil()
    }
}
