//! From an optimum of the linear program to whole numbers. It has few fractions, at most two for
//! each request.

use itertools::Itertools;

use super::{PRICING_STEPS, Run, TOLERANCE, is_fractional, rounded_up};
use crate::solver::patterns::greedy;
use crate::solver::patterns::master::Relaxed;

impl Run<'_> {
    /// Keeps the whole part of every count, rounds the nearest up, and solves again until all are
    /// whole.
    pub(super) fn dive(&mut self, mut relaxed: Relaxed, bound: isize) {
        self.master.allow(&relaxed.ways.iter().map(|share| *share > 0.5).collect_vec());
        let mut kept = Vec::new();
        let mut target = rounded_up(relaxed.value).max(bound);
        let mut steps = 0;
        loop {
            kept.resize(relaxed.nodes.len(), 0);
            for (column, nodes) in relaxed.nodes.iter().enumerate() {
                let whole = (nodes + 10.0 * TOLERANCE) as usize;
                if whole > kept[column] {
                    kept[column] = whole;
                    self.master.take_at_least(column, whole);
                }
            }
            let fractional =
                relaxed.nodes.iter().enumerate().filter(|(_, nodes)| is_fractional(**nodes));
            let nearest =
                fractional.sorted_by(|one, other| other.1.fract().total_cmp(&one.1.fract()));
            let nearest = nearest.map(|(column, _)| column).collect_vec();
            let is_last = nearest.is_empty() || self.is_overspent();
            if steps == 0 || is_last {
                let counts = self.master.columns.iter().zip(&kept).filter(|(_, nodes)| **nodes > 0);
                let counts = counts.map(|(key, &nodes)| (key.clone(), nodes)).collect();
                self.offer(greedy::complete(self.component, counts));
            }
            if is_last || self.is_near(target) {
                break;
            }
            steps += 1;
            let Some(next) = self.round_one_up(&nearest, &mut kept, target) else { break };
            (target, relaxed) = (target.max(rounded_up(next.value)), next);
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
    ) -> Option<Relaxed> {
        let mut tried = Vec::new();
        for &column in nearest.iter().take(if self.is_spent() { 1 } else { 3 }) {
            kept[column] += 1;
            let relaxed = self.with_kept(column, kept, target)?;
            if rounded_up(relaxed.value) <= target {
                return Some(relaxed);
            }
            kept[column] -= 1;
            self.master.take_at_least(column, kept[column]);
            tried.push((column, relaxed.value));
        }
        let (column, value) = tried.into_iter().min_by(|one, other| one.1.total_cmp(&other.1))?;
        kept[column] += 1;
        self.with_kept(column, kept, rounded_up(value))
    }

    fn with_kept(&mut self, changed: usize, kept: &[usize], target: isize) -> Option<Relaxed> {
        self.master.take_at_least(changed, kept[changed]);
        let mut used = vec![0; self.component.classes.len()];
        self.master.columns.iter().zip(kept).for_each(|((class, _), nodes)| used[*class] += nodes);
        loop {
            let relaxed = self.solve()?;
            if rounded_up(relaxed.value) <= target
                || self.is_overspent()
                || self
                    .generate(&relaxed, &used, self.pricing_steps.min(PRICING_STEPS.start() * 4))
                    .added
                    == 0
            {
                return Some(relaxed);
            }
        }
    }
}
