//! The dive, which gets from an optimum of the linear relaxation to whole numbers. Such an optimum
//! has few fractions, at most two for each request.

use itertools::Itertools;

use super::{BranchAndPrice, INTEGRALITY_TOLERANCE, is_fractional, rounded_up};
use crate::solver::Stage;
use crate::solver::limits::{
    ACCEPTED_GAP, MAX_DIVE_PRICING_STEPS, MAX_ROUNDING_CANDIDATES, MAX_ROUNDS_IN_A_FINE_DIVE,
};
use crate::solver::patterns::greedy;
use crate::solver::patterns::master::LpSolution;

impl BranchAndPrice<'_> {
    /// Keeps the whole part of every count, rounds the nearest up, and solves again until all are
    /// whole. If they are from the start, the placement is credited to `lp_stage`.
    pub(super) fn dive(&mut self, mut lp: LpSolution, bound: isize, lp_stage: Stage) {
        self.master.allow(&lp.alternatives.iter().map(|share| *share > 0.5).collect_vec());
        let mut kept = Vec::new();
        let mut target = rounded_up(lp.value).max(bound);
        let mut steps = 0;
        loop {
            kept.resize(lp.nodes.len(), 0);
            for (column, nodes) in lp.nodes.iter().enumerate() {
                let whole = (nodes + INTEGRALITY_TOLERANCE) as usize;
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
            let is_last = nearest.is_empty() || self.is_dive_out_of_work();
            // The first rounding is completed too, since that often meets the bound at once.
            if steps == 0 || is_last {
                let counts = self.master.columns.iter().zip(&kept).filter(|(_, nodes)| **nodes > 0);
                let counts = counts.map(|(key, &nodes)| (key.clone(), nodes)).collect();
                let stage = if steps == 0 && nearest.is_empty() { lp_stage } else { Stage::Dive };
                self.update_incumbent(greedy::complete(self.component, counts), stage);
            }
            if is_last || self.is_near(target) {
                break;
            }
            steps += 1;
            let Some(next) = self.round_one_up(&nearest, &mut kept, target) else { break };
            self.state
                .log
                .detail(format_args!("dive: rounding {steps} gives LP {:.3}", next.value));
            target = target.max(rounded_up(next.value));
            lp = next;
        }
        for column in kept.iter().positions(|&nodes| nodes > 0) {
            self.master.take_at_least(column, 0);
        }
    }

    fn is_dive_out_of_work(&self) -> bool {
        self.work > self.limits.max_work_in_dive || self.state.deadline.has_passed()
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
        let is_hurried = self.is_out_of_work() || self.has_fine_goal();
        let candidates = if is_hurried { 1 } else { MAX_ROUNDING_CANDIDATES };
        for &column in nearest.iter().take(candidates) {
            kept[column] += 1;
            let lp = self.with_kept(column, kept, target)?;
            if rounded_up(lp.value) <= target || self.has_fine_goal() {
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

    /// Solves again after one kept count has changed, with new patterns while it misses the target.
    fn with_kept(&mut self, changed: usize, kept: &[usize], target: isize) -> Option<LpSolution> {
        self.master.take_at_least(changed, kept[changed]);
        if self.has_fine_goal() {
            let slack = (ACCEPTED_GAP * target as f64) as isize;
            return self.with_new_patterns(kept, target + slack, MAX_ROUNDS_IN_A_FINE_DIVE);
        }
        self.with_new_patterns(kept, target, usize::MAX)
    }

    /// Solves again, with up to `max_rounds` of pricing for the nodes that are not `kept`.
    pub(super) fn with_new_patterns(
        &mut self,
        kept: &[usize],
        target: isize,
        mut max_rounds: usize,
    ) -> Option<LpSolution> {
        let mut used = vec![0; self.component.classes.len()];
        self.master.columns.iter().zip(kept).for_each(|((class, _), nodes)| used[*class] += nodes);
        let steps = self.pricing_steps.min(MAX_DIVE_PRICING_STEPS);
        loop {
            let lp = self.solve_master()?;
            let is_enough = rounded_up(lp.value) <= target || self.is_dive_out_of_work();
            if is_enough || max_rounds == 0 || self.price_classes(&lp, &used, steps).added == 0 {
                return Some(lp);
            }
            max_rounds -= 1;
        }
    }
}
