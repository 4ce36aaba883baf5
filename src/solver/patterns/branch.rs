//! One goal of one component: generate patterns until the linear program gives a bound, branch on
//! GPU types and optional requests, and dive for whole numbers. Effort is counted in steps, so the
//! answer is repeatable.

mod close_gap;
mod dive;

use std::ops::RangeInclusive;

use indexmap::IndexSet;
use itertools::Itertools;

use super::classes::{self, Pattern};
use super::component::{ClassId, Component, Counts, Solution};
use super::master::{LpSolution, Master};
use super::pricing::price;
use super::proof::{self, PriceProof};
use super::rows::GoalStep;
use crate::deadline::Deadline;
use crate::solver::{Effort, Goal, SolveMode};

/// The steps of one knapsack. It gets more only once few steps find little, since early prices are
/// not worth them.
const PRICING_STEPS: RangeInclusive<usize> = 300..=200_000;
/// For each goal, and for the tie-break. A unit is about a microsecond.
const MOST_WORK: usize = 3_000_000;
const MOST_WORK_ON_TIE_BREAKS: usize = 700_000;
const MOST_BRANCHES: usize = 1000;
/// A gap of this share of the goal's value is not worth more search.
const SMALL_GAP: f64 = 0.002;
/// More than HiGHS's tolerances.
const TOLERANCE: f64 = 1e-6;

/// What one goal's search hands on to the next.
pub(super) struct SearchState {
    pub mode: SolveMode,
    pub effort: Effort,
    pub deadline: Deadline,
    pub incumbent: Option<Solution>,
    /// The patterns that have been of use so far, with which each program begins.
    pub pool: IndexSet<(ClassId, Pattern)>,
}

/// Prices, with the bound that they prove.
#[derive(Clone)]
struct DualBound {
    /// The alternatives for which it holds.
    allowed: Vec<bool>,
    lp: LpSolution,
    /// For each class, what no pattern earns more than.
    pricing_bounds: Vec<f64>,
    bound: f64,
}

/// What a round of pricing has found.
struct PricingRound {
    pricing_bounds: Vec<f64>,
    added: usize,
    /// How many classes ran out of steps.
    cut_short: usize,
}

/// The search for one goal.
pub(super) struct BranchAndPrice<'r> {
    component: &'r Component<'r>,
    state: &'r mut SearchState,
    step: GoalStep,
    master: Master<'r>,
    work: usize,
    most_work: usize,
    pricing_steps: usize,
    trivial_bound: isize,
}

fn rounded_up(bound: f64) -> isize {
    (bound - 100.0 * TOLERANCE).ceil() as isize
}

fn is_fractional(value: f64) -> bool {
    (value - value.round()).abs() > 10.0 * TOLERANCE
}

impl<'r> BranchAndPrice<'r> {
    pub fn new(
        component: &'r Component<'r>,
        state: &'r mut SearchState,
        step: GoalStep,
        trivial_bound: isize,
    ) -> Self {
        let most_work = if step.goal.is_some_and(Goal::is_tie_break) {
            MOST_WORK_ON_TIE_BREAKS
        } else {
            MOST_WORK
        };
        let mut master = Master::new(
            component,
            step.clone(),
            state.incumbent.as_ref().map(|incumbent| &incumbent.counts),
        );
        master.add(state.pool.iter().cloned());
        Self {
            component,
            state,
            step,
            master,
            work: 0,
            most_work,
            pricing_steps: *PRICING_STEPS.start(),
            trivial_bound,
        }
    }

    /// The goal's value in the best placement. While the goal is a placement at all, 1 stands for
    /// none.
    fn value(&self) -> isize {
        let position =
            self.component.catalogue.goals.iter().position(|&goal| Some(goal) == self.step.goal);
        self.state
            .incumbent
            .as_ref()
            .map_or(1, |incumbent| position.map_or(0, |position| incumbent.score[position]))
    }

    fn is_out_of_work(&self) -> bool {
        self.work > self.most_work || self.state.deadline.has_passed()
    }

    /// A dive may go on for longer, since the work so far is of little use without it.
    fn is_far_out_of_work(&self) -> bool {
        self.work > self.most_work * 3 / 2 || self.state.deadline.has_passed()
    }

    fn is_near(&self, bound: isize) -> bool {
        (self.value() - bound) as f64 <= SMALL_GAP * bound.abs() as f64
    }

    fn update_incumbent(&mut self, counts: Counts) {
        let Some(found) = self.component.solution(counts) else { return };
        if self.state.incumbent.as_ref().is_none_or(|incumbent| found.score < incumbent.score) {
            self.state.pool.extend(found.counts.keys().cloned());
            self.state.incumbent = Some(found);
        }
    }

    /// Returns a bound on the step's goal, and what it rests on.
    pub fn bound(&mut self) -> (isize, PriceProof) {
        let component = self.component;
        let mut proof = PriceProof { demands: component.demands.clone(), prices: Vec::new() };
        let mut open = vec![(vec![true; component.alternatives.len()], self.trivial_bound)];
        let mut least = isize::MAX;
        let mut root = None;
        let mut branches = 0;
        let mut deeper = None;
        let mut leaves = Vec::new();
        // Down to a leaf, and then on from the lowest bound, which is what the gap rests on.
        let lowest = |open: &mut Vec<(_, isize)>| {
            let position = open.iter().rev().position_min_by_key(|(_, bound)| *bound)?;
            Some(open.remove(open.len() - 1 - position))
        };
        while let Some((allowed, inherited)) = deeper.take().or_else(|| lowest(&mut open)) {
            // The first path is followed to its end whatever it takes, since only a leaf gives a
            // placement.
            let is_late = (least < isize::MAX || !leaves.is_empty())
                && (branches > MOST_BRANCHES || self.is_out_of_work() || self.is_near(inherited));
            let lp = (inherited < self.value() && !is_late)
                .then(|| self.generate_columns(&allowed, branches > 0))
                .flatten();
            let Some((lp, dual_bound)) = lp else {
                least = least.min(inherited);
                continue;
            };
            let bound = rounded_up(dual_bound.bound).max(inherited);
            if branches == 0 {
                if bound >= 1 {
                    let prices = dual_bound.lp.prices.items.clone();
                    proof = PriceProof { demands: proof::priced(component, &prices), prices };
                }
                let used =
                    self.master.columns.iter().zip(&lp.nodes).filter(|(_, nodes)| **nodes > 0.0);
                self.state.pool.extend(used.map(|(key, _)| key.clone()));
                root = Some(dual_bound.clone());
            }
            branches += 1;
            if bound >= self.value() {
                continue;
            }
            if let Some(alternative) = self.to_branch_on(&lp) {
                let mut with = allowed.clone();
                let mut without = allowed;
                component
                    .alternatives_of(component.alternatives[alternative].demand)
                    .for_each(|other| with[other] = other == alternative);
                without[alternative] = false;
                open.push((without, bound));
                deeper = Some((with, bound));
                continue;
            }
            if self.state.mode != SolveMode::Bound && rounded_up(lp.value) < self.value() {
                self.dive(lp, bound);
            }
            leaves.push((bound, dual_bound));
        }
        (self.close_gap(least, leaves, root), proof)
    }

    /// The likeliest alternative of the largest undecided demand, whose choice moves the bound
    /// most.
    fn to_branch_on(&self, lp: &LpSolution) -> Option<usize> {
        let size = |alternative: usize| {
            let demand = self.component.demand(self.component.alternatives[alternative].demand);
            demand.node_count * demand.shape.gpu_count().max(1)
        };
        let undecided = (0..lp.alternatives.len())
            .filter(|&alternative| is_fractional(lp.alternatives[alternative]));
        undecided.max_by(|&one, &other| {
            size(one)
                .cmp(&size(other))
                .then(lp.alternatives[one].total_cmp(&lp.alternatives[other]))
        })
    }

    /// Generates patterns while that could change the bound. Returns the last optimum and the best
    /// proof.
    fn generate_columns(
        &mut self,
        allowed: &[bool],
        is_branch: bool,
    ) -> Option<(LpSolution, DualBound)> {
        self.master.allow(allowed);
        let mut incumbent: Option<DualBound> = None;
        loop {
            let Some(lp) = self.solve() else {
                return incumbent.map(|incumbent| (incumbent.lp.clone(), incumbent));
            };
            let must_go_on = self.step.goal.is_none() && self.state.effort == Effort::Patient;
            let PricingRound { pricing_bounds, added, cut_short } = match rounded_up(lp.value)
                <= self.trivial_bound
                || (is_branch && self.is_out_of_work() && !must_go_on)
            {
                true => PricingRound {
                    pricing_bounds: vec![f64::INFINITY; self.component.classes.len()],
                    added: 0,
                    cut_short: 0,
                },
                false => self.price_classes(&lp, &[], self.pricing_steps),
            };
            let affordable = if must_go_on {
                usize::MAX
            } else {
                2 * self.most_work.saturating_sub(self.work) / cut_short.max(1)
            };
            let deeper = (4 * self.pricing_steps).min(affordable).min(*PRICING_STEPS.end());
            let deepens = 3 * added < cut_short && deeper > self.pricing_steps;
            if deepens {
                self.pricing_steps = deeper;
            }
            let bound = self.lagrangian(&lp, &pricing_bounds, allowed);
            let proved = incumbent.as_ref().map_or(bound, |incumbent| incumbent.bound.max(bound));
            let settled = rounded_up(proved) >= rounded_up(lp.value).min(self.value())
                || lp.value - proved < SMALL_GAP / 4.0 * proved;
            if incumbent.as_ref().is_none_or(|incumbent| bound > incumbent.bound) {
                incumbent = Some(DualBound {
                    allowed: allowed.to_vec(),
                    lp: lp.clone(),
                    pricing_bounds,
                    bound,
                });
            }
            if (added == 0 && !deepens)
                || settled
                || (self.is_out_of_work() && !must_go_on)
                || self.state.deadline.has_passed()
            {
                return Some((lp, incumbent?));
            }
        }
    }

    fn solve(&mut self) -> Option<LpSolution> {
        let lp = self.master.solve(self.state.deadline)?;
        self.work += lp.work;
        Some(lp)
    }

    /// Adds each class's best pattern if it would help. `used` are the nodes of each class that are
    /// spoken for.
    fn price_classes(
        &mut self,
        lp: &LpSolution,
        used: &[usize],
        most_steps: usize,
    ) -> PricingRound {
        let component = self.component;
        let deadline = self.state.deadline;
        let priced = classes::for_each(component.catalogue, &component.classes, |id, load| {
            let class = &component.classes[id];
            let is_open = used.get(id).is_none_or(|&used| used < class.nodes.len());
            let is_open = is_open && (class.pattern_list.is_some() || !deadline.has_passed());
            is_open.then(|| {
                price(class, load, &lp.prices, lp.class_duals[id] + TOLERANCE / 4.0, most_steps)
            })
        });
        let pricing_bounds = priced
            .iter()
            .map(|priced| priced.as_ref().map_or(f64::INFINITY, |priced| priced.pricing_bound))
            .collect();
        self.work += priced.iter().flatten().map(|priced| priced.steps / 4).sum::<usize>();
        let cut_short = priced.iter().flatten().filter(|priced| priced.cut_short).count();
        let found = priced
            .into_iter()
            .enumerate()
            .filter_map(|(class, priced)| Some((class, priced?.pattern?)));
        PricingRound { pricing_bounds, added: self.master.add(found), cut_short }
    }

    /// A bound that holds for any prices, so it does not depend on HiGHS having found the best
    /// ones: each demand pays for its cheapest alternative, and each node earns at most its class's
    /// pricing bound.
    fn lagrangian(&self, lp: &LpSolution, pricing_bounds: &[f64], allowed: &[bool]) -> f64 {
        let component = self.component;
        let cost = |alternative: usize| {
            let alternative = &component.alternatives[alternative];
            let price = alternative.items.first().map_or(0.0, |&item| lp.prices.items[item]);
            let left_out = lp.weights.iter().map(|&(goal, weight)| {
                weight * component.alternative_cost(goal, alternative) as f64
            });
            price * component.demand(alternative.demand).node_count as f64 + left_out.sum::<f64>()
        };
        let cheapest = |&demand| {
            component
                .alternatives_of(demand)
                .filter(|&alternative| allowed[alternative])
                .map(cost)
                .fold(f64::INFINITY, f64::min)
        };
        let earned = component
            .classes
            .iter()
            .zip(pricing_bounds)
            .map(|(class, pricing_bound)| class.nodes.len() as f64 * pricing_bound);
        (component.demands.iter().map(cheapest).sum::<f64>() - earned.sum::<f64>() - lp.allowance)
            .max(-1e15)
    }
}
