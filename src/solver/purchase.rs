//! The integer program that picks how many nodes of each offer to buy.

use good_lp::solvers::SolutionStatus;
use good_lp::{Expression, ProblemVariables, Solution, SolverModel, variable};
use itertools::{Itertools, izip};

use crate::deadline::Deadline;

/// Both in units of the most valuable node.
const LEAST_WORTH: f64 = 1e-6;
const CLEAR_SHORTFALL: f64 = 1e-3;

/// The orders that are not yet known to fall short.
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

    /// For each order `v` that is too few, binaries `z` with `sum z >= 1` and `count >= (v + 1) z`
    /// for each offer.
    fn minimise(
        &self,
        goal: usize,
        first_at_most: Option<u64>,
        deadline: Deadline,
    ) -> Option<Vec<usize>> {
        let mut variables = ProblemVariables::new();
        let mut rows = Vec::new();
        let counts = self
            .most
            .iter()
            .map(|&most| variables.add(variable().integer().min(0).max(most as f64)));
        let counts = counts.collect_vec();
        for too_few in &self.too_few {
            let mut exceeds = Expression::default();
            for (&count, &short, _) in
                izip!(&counts, too_few, &self.most).filter(|(_, short, most)| short < most)
            {
                let has_more = variables.add(variable().binary());
                rows.push((count - (short + 1) as f64 * has_more).geq(0));
                exceeds += has_more;
            }
            rows.push(exceeds.geq(1));
        }
        for (worth, least) in &self.least_worths {
            rows.push(
                izip!(worth, &counts)
                    .map(|(&each, &count)| each * count)
                    .sum::<Expression>()
                    .geq(*least),
            );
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
        let model = variables
            .minimise(total(goal))
            .using(good_lp::highs)
            .set_threads(1)
            .set_option("mip_rel_gap", 0.0)
            .set_option("mip_heuristic_run_feasibility_jump", false)
            .set_time_limit(deadline.left().as_secs_f64())
            .with_all(rows);
        let solve = move || {
            let solution = model
                .solve()
                .ok()
                .filter(|found| matches!(found.status(), SolutionStatus::Optimal))?;
            Some(counts.iter().map(|&count| solution.value(count).round() as usize).collect())
        };
        deadline.wait_for(solve).flatten()
    }
}

fn common_divisor(one: u64, other: u64) -> u64 {
    if other == 0 { one } else { common_divisor(other, one % other) }
}
