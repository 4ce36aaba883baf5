//! What is left of a gap after branching and diving goes to the integer master.

use itertools::Itertools;

use super::{BOUND_TOLERANCE, BranchAndPrice, DualBound, SolvedNode};
use crate::solver::limits::{
    CLOSE_ENOUGH_WITHOUT_PROOF, MAX_INTEGER_MASTER_BRANCHES, MAX_OPEN_LEAVES,
};
use crate::solver::patterns::classes::Pattern;
use crate::solver::patterns::component::ClassId;
use crate::solver::patterns::integer_master::{IntegerMaster, all_patterns};
use crate::solver::{Effort, SolveMode, Stage};

impl BranchAndPrice<'_> {
    /// Returns the final bound. The tree has proved `of_tree`, and `unexplored` is the lowest bound
    /// of the nodes that it passed over.
    pub(super) fn close_gap(
        &mut self,
        of_tree: isize,
        unexplored: isize,
        mut leaves: Vec<SolvedNode>,
        root: Option<&SolvedNode>,
    ) -> isize {
        if self.is_near(of_tree) {
            return of_tree;
        }
        leaves.retain(|leaf| leaf.bound < self.value());
        if unexplored < self.value() || leaves.len() > MAX_OPEN_LEAVES {
            let is_proved = root.is_some_and(|root| self.solve_integer_master(&root.duals));
            return if is_proved { self.value() } else { of_tree.min(self.value()) };
        }
        // With its alternatives decided, a leaf has a far closer bound than the root, and so leaves
        // few patterns in question.
        leaves.sort_by_key(|leaf| leaf.bound);
        leaves.retain(|leaf| leaf.bound < self.value() && !self.solve_integer_master(&leaf.duals));
        leaves.iter().map(|leaf| leaf.bound).fold(self.value(), isize::min)
    }

    /// Looks in whole numbers for a placement that is better than the incumbent. Returns whether it
    /// had every pattern that one could use and came to an end, which proves the incumbent optimal.
    fn solve_integer_master(&mut self, duals: &DualBound) -> bool {
        let component = self.component;
        let deadline = self.state.deadline;
        if deadline.has_passed() || (self.is_out_of_work() && self.state.incumbent.is_some()) {
            return false;
        }
        // This is reduced-cost fixing: a pattern whose reduced cost exceeds the gap is in no better
        // placement.
        let gap = (self.value() - 1) as f64 - duals.bound + BOUND_TOLERANCE;
        let is_in_question = |(class, pattern): &(ClassId, Pattern)| {
            let items = pattern.items.iter().copied();
            let profit = duals.lp.prices.profit(&component.classes[*class], items, pattern.cost);
            let most = duals.pricing_bounds[*class];
            !most.is_finite() || most - profit <= gap
        };
        let are_few = |patterns: &Vec<_>| patterns.len() <= self.limits.max_integer_columns;
        let all = all_patterns(component)
            .map(|all| all.into_iter().filter(is_in_question).collect_vec())
            .filter(are_few);
        let complete = all.is_some();
        let patterns = all.unwrap_or_else(|| {
            self.master.columns.iter().filter(|key| is_in_question(key)).cloned().collect()
        });

        let must_fit = self.state.incumbent.is_none() && self.state.effort == Effort::Patient;
        let could_improve = self.state.mode != SolveMode::Bound
            && are_few(&patterns)
            && !self.is_close_enough(duals);
        if !(complete || must_fit || could_improve) {
            return false;
        }
        let count = patterns.len();
        let mut step = self.step.clone();
        step.limits.extend(step.goal.map(|goal| (goal, self.value() - 1)));
        let max_branches = if must_fit { i32::MAX } else { MAX_INTEGER_MASTER_BRANCHES };
        let allowed = &duals.allowed;
        let master = IntegerMaster { component, step, allowed, patterns, complete, max_branches };
        let solution = master.solve(deadline);
        if let Some(counts) = solution.counts {
            self.update_incumbent(counts, Stage::IntegerMaster);
        }
        let ending = match (solution.finished, complete) {
            (true, true) => "nothing better exists",
            (true, false) => "no proof, since other patterns could matter",
            (false, _) => "stopped by its limit",
        };
        let step = &self.step;
        self.state.log.line(format_args!("integer master: {step}: {ending} (patterns: {count})"));
        solution.finished && complete
    }

    /// Whether a gap that cannot be proved away is too small to pay for an integer program.
    fn is_close_enough(&self, duals: &DualBound) -> bool {
        let is_small = (self.value() as f64) < CLOSE_ENOUGH_WITHOUT_PROOF * duals.bound.ceil();
        self.has_fine_goal() || self.step.goal.is_some_and(|goal| goal.is_tie_break() || is_small)
    }
}
