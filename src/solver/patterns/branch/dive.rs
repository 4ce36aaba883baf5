//! From an optimum of the linear program to whole numbers. It has few fractions, at most two for
//! each request.

use itertools::Itertools;

use super::{BranchAndPrice, PRICING_STEPS, TOLERANCE, is_fractional, rounded_up};
use crate::solver::patterns::greedy;
use crate::solver::patterns::master::LpSolution;

impl BranchAndPrice<'_> {
    /// Keeps the whole part of every count, rounds the nearest up, and solves again until all are
    /// whole.
    pub(super) fn dive(&mut self, mut lp: LpSolution, bound: isize) {
        self.master.allow(&lp.alternatives.iter().map(|share| *share > 0.5).collect_vec());
        let mut kept = Vec::new();
        let mut target = rounded_up(lp.value).max(bound);
        let mut steps = 0;
        loop {
            kept.resize(lp.nodes.len(), 0);
            for (column, nodes) in lp.nodes.iter().enumerate() {
                let whole = (nodes + 10.0 * TOLERANCE) as usize;
                if whole > kept[column] {
                    kept[column] = whole;
                    self.master.take_at_least(column, whole);
                }
            }
            let fractional =
                lp.nodes.iter().enumerate().filter(|(_, nodes)| is_fractional(**nodes));
            let nearest =
                fractional.sorted_by(|one, other| other.1.fract().total_cmp(&one.1.fract()));
            let nearest = nearest.map(|(column, _)| column).collect_vec();
            let is_last = nearest.is_empty() || self.is_far_out_of_work();
            if steps == 0 || is_last {
                let counts = self.master.columns.iter().zip(&kept).filter(|(_, nodes)| **nodes > 0);
                let counts = counts.map(|(key, &nodes)| (key.clone(), nodes)).collect();
                self.update_incumbent(greedy::complete(self.component, counts));
            }
            if is_last || self.is_near(target) {
                break;
            }
            steps += 1;
            let Some(next) = self.round_one_up(&nearest, &mut kept, target) else { break };
            (target, lp) = (target.max(rounded_up(next.value)), next);
        }
        kept.iter()
            .positions(|&nodes| nodes > 0)
            .for_each(|column| self.master.take_at_least(column, 0));
    }

    /// Takes the first of a few candidates that keeps the program within the target, or else the
    /// least harmful.
    fn round_one_up(
        &mut self,
        nearest: &[usize],
        kept: &mut [usize],
        target: isize,
    ) -> Option<LpSolution> {
        let mut tried = Vec::new();
        for &column in nearest.iter().take(if self.is_out_of_work() { 1 } else { 3 }) {
            kept[column] += 1;
            let lp = self.with_kept(column, kept, target)?;
            if rounded_up(lp.value) <= target {
                return Some(lp);
            }
            kept[column] -= 1;
            self.master.take_at_least(column, kept[column]);
            tried.push((column, lp.value));
        }
        let (column, value) = tried.into_iter().min_by(|one, other| one.1.total_cmp(&other.1))?;
        kept[column] += 1;
        self.with_kept(column, kept, rounded_up(value))
    }

    fn with_kept(&mut self, changed: usize, kept: &[usize], target: isize) -> Option<LpSolution> {
        self.master.take_at_least(changed, kept[changed]);
        let mut used = vec![0; self.component.classes.len()];
        self.master.columns.iter().zip(kept).for_each(|((class, _), nodes)| used[*class] += nodes);
        loop {
            let lp = self.solve()?;
            if rounded_up(lp.value) <= target
                || self.is_far_out_of_work()
                || self
                    .price_classes(&lp, &used, self.pricing_steps.min(PRICING_STEPS.start() * 4))
                    .added
                    == 0
            {
                return Some(lp);
            }
        }
    }
}
