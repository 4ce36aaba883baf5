//! The integer program that picks how many nodes of each offer to buy.

use good_lp::{Expression, ProblemVariables, Solution, SolverModel, variable};
use itertools::{Itertools, izip};

use super::highs;
use crate::deadline::Deadline;

/// No node is taken to be worth less than this share of the most valuable one.
const LEAST_WORTH: f64 = 1e-6;
/// An order must fall short by this share of the most valuable node for HiGHS to see that it does.
const CLEAR_SHORTFALL: f64 = 1e-3;

/// The orders that are not yet known to fall short. An order is a count of nodes for each offer.
pub(crate) struct Orders {
    /// For each offer.
    most: Vec<usize>,
    /// What one node of each offer adds to each goal. The first goal decides, and the second breaks
    /// ties.
    goals: [Vec<u64>; 2],
    /// No order is enough that has at most these counts.
    too_few: Vec<Vec<usize>>,
    /// What a node of each offer is worth, and the least that an order must be worth.
    least_worths: Vec<(Vec<f64>, f64)>,
}

impl Orders {
    pub fn new(most: Vec<usize>, goals: [Vec<u64>; 2]) -> Self {
        Self { most, goals, too_few: Vec::new(), least_worths: Vec::new() }
    }

    pub fn rule_out_up_to(&mut self, counts: Vec<usize>) {
        self.too_few.push(counts);
    }

    /// Keeps the row if it rules out the `order` beyond the solver's tolerance. Returns whether
    /// it does.
    pub fn require(&mut self, worth: &[f64], least: f64, order: &[usize]) -> bool {
        let unit = worth.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        // The solver would take a very small factor for 0, and so rule out too much.
        let worth = worth.iter().map(|each| (each / unit).max(LEAST_WORTH)).collect_vec();
        let has: f64 = izip!(&worth, order).map(|(each, &count)| each * count as f64).sum();
        let rules_out = has + CLEAR_SHORTFALL < least / unit;
        self.least_worths.extend(rules_out.then_some((worth, least / unit)));
        rules_out
    }

    pub fn score(&self, counts: &[usize]) -> [u64; 2] {
        self.goals
            .each_ref()
            .map(|goal| izip!(goal, counts).map(|(each, &count)| each * count as u64).sum())
    }

    /// `None` if time runs out. Buying everything must not have been ruled out.
    pub fn best(&self, deadline: Deadline) -> Option<Vec<usize>> {
        let first = self.minimise(0, None, deadline)?;
        // The tie-break is kept only if exact arithmetic agrees that it is one.
        let second = self.minimise(1, Some(self.score(&first)[0]), deadline);
        Some(second.filter(|second| self.score(second) < self.score(&first)).unwrap_or(first))
    }

    /// Minimises one goal over the `count` of each offer, with the first goal kept within a limit.
    fn minimise(
        &self,
        goal: usize,
        first_at_most: Option<u64>,
        deadline: Deadline,
    ) -> Option<Vec<usize>> {
        let mut variables = ProblemVariables::new();
        let mut rows = Vec::new();
        let count_up_to =
            |&most: &usize| variables.add(variable().integer().min(0).max(most as f64));
        let counts = self.most.iter().map(count_up_to).collect_vec();

        // An order must exceed each `v` that is too few in some offer. With a binary `z` for each
        // offer, that is `count >= (v + 1) z` and `sum z >= 1`.
        for too_few in &self.too_few {
            let mut exceeds = Expression::default();
            for (&count, &short, &most) in izip!(&counts, too_few, &self.most) {
                if short < most {
                    let has_more = variables.add(variable().binary());
                    rows.push((count - (short + 1) as f64 * has_more).geq(0));
                    exceeds += has_more;
                }
            }
            rows.push(exceeds.geq(1));
        }
        // `sum worth * count >= least`.
        for (worth, least) in &self.least_worths {
            let total: Expression = izip!(worth, &counts).map(|(&each, &count)| each * count).sum();
            rows.push(total.geq(*least));
        }
        // Prices in cents would otherwise be far larger than the solver's tolerances allow for.
        let unit = |goal: usize| self.goals[goal].iter().copied().fold(0, common_divisor).max(1);
        let total = |goal: usize| {
            izip!(&self.goals[goal], &counts)
                .map(|(each, &count)| (each / unit(goal)) as f64 * count)
                .sum::<Expression>()
        };
        rows.extend(first_at_most.map(|most| total(0).leq((most / unit(0)) as f64 + 0.5)));

        if deadline.has_passed() {
            return None;
        }
        let model = highs::purchase_mip(variables.minimise(total(goal)), deadline).with_all(rows);
        let solve = move || {
            let solution = model.solve().ok()?;
            let values = counts.iter().map(|&count| solution.value(count).round() as usize);
            highs::is_optimal(&solution).then(|| values.collect())
        };
        deadline.wait_for(solve).flatten()
    }
}

fn common_divisor(one: u64, other: u64) -> u64 {
    if other == 0 { one } else { common_divisor(other, one % other) }
}
