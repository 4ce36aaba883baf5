//! What is left of a gap after branching and diving goes to an integer program.

use itertools::Itertools;

use super::{Certificate, Run, TOLERANCE};
use crate::solver::patterns::classes::Pattern;
use crate::solver::patterns::closing::{Closing, all_patterns};
use crate::solver::patterns::component::ClassId;
use crate::solver::{Effort, Goal, SolveMode};

const MOST_INTEGER_COLUMNS: usize = 2500;
const MOST_INTEGER_COLUMNS_FOR_TIE_BREAKS: usize = 300;
const MOST_INTEGER_BRANCHES: i32 = 300;
/// With more leaves in doubt than this, one program for the root is quicker.
const MOST_LEAVES: usize = 8;

impl Run<'_> {
    /// The final bound, from those of the leaves and the least of any branch that was left
    /// `unexplored`.
    pub(super) fn settle(
        &mut self,
        unexplored: isize,
        mut leaves: Vec<(isize, Certificate)>,
        root: Option<Certificate>,
    ) -> isize {
        leaves.retain(|(bound, _)| *bound < self.value());
        leaves.sort_by_key(|(bound, _)| *bound);
        let least =
            leaves.iter().map(|(bound, _)| *bound).fold(unexplored.min(self.value()), isize::min);
        if self.is_near(least) {
            return least;
        }
        if unexplored < self.value() || leaves.len() > MOST_LEAVES {
            return if root.is_some_and(|root| self.close(&root)) {
                self.value()
            } else {
                least.min(self.value())
            };
        }
        // With its ways decided, a leaf has a far closer bound than the root, and so leaves few
        // patterns in question.
        leaves.retain(|(bound, leaf)| *bound < self.value() && !self.close(leaf));
        leaves.iter().map(|(bound, _)| *bound).fold(self.value(), isize::min)
    }

    /// Solves in whole numbers over the patterns that the prices leave in question. Returns whether
    /// that was all of them, and so proves that nothing is better than the best placement.
    fn close(&mut self, prices: &Certificate) -> bool {
        let component = self.component;
        let deadline = self.state.deadline;
        if deadline.has_passed() || (self.is_spent() && self.state.best.is_some()) {
            return false;
        }
        let slack = (self.value() - 1) as f64 - prices.bound + 100.0 * TOLERANCE;
        let in_question = |(class, pattern): &(ClassId, Pattern)| {
            let profit = prices.relaxed.prices.profit(
                &component.classes[*class],
                pattern.items.iter().copied(),
                pattern.cost,
            );
            !prices.ceilings[*class].is_finite() || prices.ceilings[*class] - profit <= slack
        };
        let most = if self.stage.goal.is_some_and(Goal::is_tie_break) {
            MOST_INTEGER_COLUMNS_FOR_TIE_BREAKS
        } else {
            MOST_INTEGER_COLUMNS
        };
        let few = |patterns: &Vec<_>| patterns.len() <= most;
        let all = all_patterns(component)
            .map(|all| all.into_iter().filter(in_question).collect_vec())
            .filter(few);
        let complete = all.is_some();
        let must_fit = self.state.best.is_none() && self.state.effort == Effort::Patient;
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
        let mut stage = self.stage.clone();
        stage.limits.extend(stage.goal.map(|goal| (goal, self.value() - 1)));
        let most_branches = if must_fit { i32::MAX } else { MOST_INTEGER_BRANCHES };
        let closed = Closing {
            component,
            stage,
            allowed: &prices.allowed,
            patterns,
            complete,
            most_branches,
        }
        .solve(deadline);
        closed.counts.into_iter().for_each(|counts| self.offer(counts));
        closed.finished && complete
    }

    /// Whether a gap that cannot be proved away is too small to pay for an integer program.
    fn is_close_enough(&self, prices: &Certificate) -> bool {
        self.stage.goal.is_some_and(Goal::is_tie_break)
            || self.stage.goal.is_some() && (self.value() as f64) < 1.015 * prices.bound.ceil()
    }
}
