//! Column generation at one node of the tree. The master is solved over the patterns that it has,
//! each class is searched for a pattern with a negative reduced cost, and that repeats for as long
//! as it could change the bound.

use itertools::Itertools;

use super::{BranchAndPrice, DualBound, TOLERANCE, rounded_up};
use crate::solver::limits::{COLUMN_GENERATION_GAP, MAX_PRICING_STEPS, TAILING_OFF_ONE_IN};
use crate::solver::patterns::classes;
use crate::solver::patterns::master::LpSolution;
use crate::solver::patterns::pricing::price;
use crate::solver::{CoreSockets, Effort};

/// This stands for no bound at all, and can still be rounded to a whole number.
const NO_BOUND: f64 = -1e15;
/// So many steps of pricing take about one unit of work.
const STEPS_PER_WORK: usize = 4;

/// What a round of pricing has found.
pub(super) struct PricingRound {
    /// For each class, a profit that none of its patterns exceeds.
    pricing_bounds: Vec<f64>,
    /// How many patterns the master has gained.
    pub added: usize,
    /// How many classes ran out of steps.
    cut_short: usize,
}

impl BranchAndPrice<'_> {
    /// Returns the last optimum, and the dual prices that gave the best bound.
    pub(super) fn generate_columns(
        &mut self,
        allowed: &[bool],
        is_root: bool,
    ) -> Option<(LpSolution, DualBound)> {
        self.master.allow(allowed);
        // With neither a placement nor a proof, a patient search stops only at the deadline.
        let is_unlimited = self.step.goal.is_none() && self.state.effort == Effort::Patient;
        let mut best: Option<DualBound> = None;
        loop {
            let Some(lp) = self.solve_master() else {
                return best.map(|best| (best.lp.clone(), best));
            };
            let is_useless = rounded_up(lp.value) <= self.trivial_bound;
            let round = if is_useless || (!is_root && !is_unlimited && self.is_out_of_work()) {
                let pricing_bounds = vec![f64::INFINITY; self.component.classes.len()];
                PricingRound { pricing_bounds, added: 0, cut_short: 0 }
            } else {
                self.price_classes(&lp, &[], self.pricing_steps)
            };
            let has_deepened = self.deepen_pricing(&round, is_unlimited);
            let PricingRound { pricing_bounds, added, .. } = round;

            let bound = self.lagrangian_bound(&lp, &pricing_bounds, allowed);
            self.state.log.detail(format_args!(
                "column generation: LP {:.3}, bound {:.3}, new patterns: {added}",
                lp.value,
                bound.max(self.trivial_bound as f64),
            ));
            let proved = best.as_ref().map_or(bound, |best| best.bound.max(bound));
            if best.as_ref().is_none_or(|best| bound > best.bound) {
                let allowed = allowed.to_vec();
                best = Some(DualBound { allowed, lp: lp.clone(), pricing_bounds, bound });
            }

            let is_settled = rounded_up(proved) >= rounded_up(lp.value).min(self.value())
                || lp.value - proved < COLUMN_GENERATION_GAP * proved;
            let is_tailing_off = self.step.goal.is_some()
                && self.component.is_vast()
                && self.component.catalogue.core_sockets != CoreSockets::AnySocket
                && added * TAILING_OFF_ONE_IN < self.component.classes.len();
            let is_stuck = (added == 0 && !has_deepened) || is_tailing_off;
            let is_over =
                if is_unlimited { self.state.deadline.has_passed() } else { self.is_out_of_work() };
            if is_settled || is_stuck || is_over {
                return Some((lp, best?));
            }
        }
    }

    pub(super) fn solve_master(&mut self) -> Option<LpSolution> {
        let lp = self.master.solve(self.state.deadline)?;
        self.work += lp.work;
        Some(lp)
    }

    /// Adds each class's best pattern if its reduced cost is negative, which is when it earns more
    /// than the class's dual price. `used` are the nodes of each class that a dive has fixed.
    pub(super) fn price_classes(
        &mut self,
        lp: &LpSolution,
        used: &[usize],
        max_steps: usize,
    ) -> PricingRound {
        let component = self.component;
        let deadline = self.state.deadline;
        let results = classes::for_each(component.catalogue, &component.classes, |id, load| {
            let class = &component.classes[id];
            let has_nodes_left = used.get(id).is_none_or(|&used| used < class.nodes.len());
            let has_time = || class.pattern_list.is_some() || !deadline.has_passed();
            let to_beat = lp.class_duals[id] + TOLERANCE / 4.0;
            (has_nodes_left && has_time())
                .then(|| price(class, load, &lp.prices, to_beat, max_steps))
        });
        let mut round = PricingRound { pricing_bounds: Vec::new(), added: 0, cut_short: 0 };
        for (class, priced) in results.into_iter().enumerate() {
            let Some(priced) = priced else {
                round.pricing_bounds.push(f64::INFINITY);
                continue;
            };
            self.work += priced.steps / STEPS_PER_WORK;
            round.pricing_bounds.push(priced.pricing_bound);
            round.cut_short += usize::from(priced.cut_short);
            round.added += self.master.add(priced.pattern.map(|pattern| (class, pattern)));
        }
        round
    }

    /// Gives pricing four times the steps once most of the classes that run out of them find
    /// nothing, as far as half the work that is left pays for that. Returns whether it did.
    fn deepen_pricing(&mut self, round: &PricingRound, is_unlimited: bool) -> bool {
        let work_left = self.limits.max_work.saturating_sub(self.work);
        let affordable = if is_unlimited {
            usize::MAX
        } else {
            STEPS_PER_WORK / 2 * work_left / round.cut_short.max(1)
        };
        let deeper = (4 * self.pricing_steps).min(affordable).min(MAX_PRICING_STEPS);
        let deepens = 3 * round.added < round.cut_short && deeper > self.pricing_steps;
        if deepens {
            self.pricing_steps = deeper;
        }
        deepens
    }

    /// Each demand pays for its cheapest alternative, and each node earns at most its class's
    /// pricing bound. That holds for any prices, so it does not depend on HiGHS having found the
    /// best ones, or on column generation having ended.
    fn lagrangian_bound(&self, lp: &LpSolution, pricing_bounds: &[f64], allowed: &[bool]) -> f64 {
        let component = self.component;
        let cost = |position: usize| {
            let alternative = &component.alternatives[position];
            let price = if alternative.items.is_empty() { 0.0 } else { lp.unit_prices[position] };
            let left_out = lp.weights.iter().map(|&(goal, weight)| {
                weight * component.alternative_cost(goal, alternative) as f64
            });
            price * component.demand(alternative.demand).node_count as f64 + left_out.sum::<f64>()
        };
        let cheapest = |&demand| {
            let open = component.alternatives_of(demand).filter(|&position| allowed[position]);
            open.map(cost).fold(f64::INFINITY, f64::min)
        };
        let paid: f64 = component.demands.iter().map(cheapest).sum();
        // A node in use has at least one unit, so only that many nodes earn anything.
        let mut nodes_left: usize =
            component.demands.iter().map(|&demand| component.demand(demand).node_count).sum();
        let classes = component.classes.iter().zip(pricing_bounds);
        let earnings =
            classes.sorted_by(|one, other| other.1.total_cmp(one.1)).map(|(class, most)| {
                let nodes = class.nodes.len().min(nodes_left);
                nodes_left -= nodes;
                if nodes == 0 { 0.0 } else { nodes as f64 * most }
            });
        let earned: f64 = earnings.sum();
        (paid - earned - lp.allowance).max(NO_BOUND)
    }
}
