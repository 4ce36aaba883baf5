//! One goal of one component: generate patterns until the linear program gives a bound, branch on
//! GPU types and optional requests, and dive for whole numbers. Effort is counted in steps, so the
//! answer is repeatable.

mod dive;
mod settle;

use std::ops::RangeInclusive;

use indexmap::IndexSet;
use itertools::Itertools;

use super::classes::{self, Pattern};
use super::component::{ClassId, Component, Counts, Solution};
use super::master::{Master, Relaxed};
use super::pricing::price;
use super::proof::{self, Proof};
use super::rows::Stage;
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
pub(super) struct State {
    pub mode: SolveMode,
    pub effort: Effort,
    pub deadline: Deadline,
    pub best: Option<Solution>,
    /// The patterns that have been of use so far, with which each program begins.
    pub pool: IndexSet<(ClassId, Pattern)>,
}

/// Prices, with the bound that they prove.
#[derive(Clone)]
struct Certificate {
    /// The ways for which it holds.
    allowed: Vec<bool>,
    relaxed: Relaxed,
    /// For each class, what no pattern earns more than.
    ceilings: Vec<f64>,
    bound: f64,
}

/// What a round of pricing has found.
struct Generated {
    ceilings: Vec<f64>,
    added: usize,
    /// How many classes ran out of steps.
    cut_short: usize,
}

/// The search for one goal.
pub(super) struct Run<'r> {
    component: &'r Component<'r>,
    state: &'r mut State,
    stage: Stage,
    master: Master<'r>,
    work: usize,
    most_work: usize,
    pricing_steps: usize,
    floor: isize,
}

fn rounded_up(bound: f64) -> isize {
    (bound - 100.0 * TOLERANCE).ceil() as isize
}

fn is_fractional(value: f64) -> bool {
    (value - value.round()).abs() > 10.0 * TOLERANCE
}

impl<'r> Run<'r> {
    pub fn new(
        component: &'r Component<'r>,
        state: &'r mut State,
        stage: Stage,
        floor: isize,
    ) -> Self {
        let most_work = if stage.goal.is_some_and(Goal::is_tie_break) {
            MOST_WORK_ON_TIE_BREAKS
        } else {
            MOST_WORK
        };
        let mut master =
            Master::new(component, stage.clone(), state.best.as_ref().map(|best| &best.counts));
        master.add(state.pool.iter().cloned());
        Self {
            component,
            state,
            stage,
            master,
            work: 0,
            most_work,
            pricing_steps: *PRICING_STEPS.start(),
            floor,
        }
    }

    /// The goal's value in the best placement. While the goal is a placement at all, 1 stands for
    /// none.
    fn value(&self) -> isize {
        let position =
            self.component.catalogue.goals.iter().position(|&goal| Some(goal) == self.stage.goal);
        self.state
            .best
            .as_ref()
            .map_or(1, |best| position.map_or(0, |position| best.score[position]))
    }

    fn is_spent(&self) -> bool {
        self.work > self.most_work || self.state.deadline.has_passed()
    }

    /// A dive may go on for longer, since the work so far is of little use without it.
    fn is_overspent(&self) -> bool {
        self.work > self.most_work * 3 / 2 || self.state.deadline.has_passed()
    }

    fn is_near(&self, bound: isize) -> bool {
        (self.value() - bound) as f64 <= SMALL_GAP * bound.abs() as f64
    }

    fn offer(&mut self, counts: Counts) {
        let Some(found) = self.component.solution(counts) else { return };
        if self.state.best.as_ref().is_none_or(|best| found.score < best.score) {
            self.state.pool.extend(found.counts.keys().cloned());
            self.state.best = Some(found);
        }
    }

    /// Returns a bound on the stage's goal, and what it rests on.
    pub fn bound(&mut self) -> (isize, Proof) {
        let component = self.component;
        let mut proof = Proof { demands: component.demands.clone(), prices: Vec::new() };
        let mut open = vec![(vec![true; component.ways.len()], self.floor)];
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
                && (branches > MOST_BRANCHES || self.is_spent() || self.is_near(inherited));
            let relaxed = (inherited < self.value() && !is_late)
                .then(|| self.relax(&allowed, branches > 0))
                .flatten();
            let Some((relaxed, certificate)) = relaxed else {
                least = least.min(inherited);
                continue;
            };
            let bound = rounded_up(certificate.bound).max(inherited);
            if branches == 0 {
                if bound >= 1 {
                    let prices = certificate.relaxed.prices.items.clone();
                    proof = Proof { demands: proof::priced(component, &prices), prices };
                }
                let used = self
                    .master
                    .columns
                    .iter()
                    .zip(&relaxed.nodes)
                    .filter(|(_, nodes)| **nodes > 0.0);
                self.state.pool.extend(used.map(|(key, _)| key.clone()));
                root = Some(certificate.clone());
            }
            branches += 1;
            if bound >= self.value() {
                continue;
            }
            if let Some(way) = self.to_branch_on(&relaxed) {
                let mut with = allowed.clone();
                let mut without = allowed;
                component
                    .ways_of(component.ways[way].demand)
                    .for_each(|other| with[other] = other == way);
                without[way] = false;
                open.push((without, bound));
                deeper = Some((with, bound));
                continue;
            }
            if self.state.mode != SolveMode::Bound && rounded_up(relaxed.value) < self.value() {
                self.dive(relaxed, bound);
            }
            leaves.push((bound, certificate));
        }
        (self.settle(least, leaves, root), proof)
    }

    /// The likeliest way of the largest undecided demand, whose choice moves the bound most.
    fn to_branch_on(&self, relaxed: &Relaxed) -> Option<usize> {
        let size = |way: usize| {
            let demand = self.component.demand(self.component.ways[way].demand);
            demand.node_count * demand.shape.gpu_count().max(1)
        };
        let undecided = (0..relaxed.ways.len()).filter(|&way| is_fractional(relaxed.ways[way]));
        undecided.max_by(|&one, &other| {
            size(one).cmp(&size(other)).then(relaxed.ways[one].total_cmp(&relaxed.ways[other]))
        })
    }

    /// Generates patterns while that could change the bound. Returns the last optimum and the best
    /// proof.
    fn relax(&mut self, allowed: &[bool], is_branch: bool) -> Option<(Relaxed, Certificate)> {
        self.master.allow(allowed);
        let mut best: Option<Certificate> = None;
        loop {
            let Some(relaxed) = self.solve() else {
                return best.map(|best| (best.relaxed.clone(), best));
            };
            let must_go_on = self.stage.goal.is_none() && self.state.effort == Effort::Patient;
            let Generated { ceilings, added, cut_short } = match rounded_up(relaxed.value)
                <= self.floor
                || (is_branch && self.is_spent() && !must_go_on)
            {
                true => Generated {
                    ceilings: vec![f64::INFINITY; self.component.classes.len()],
                    added: 0,
                    cut_short: 0,
                },
                false => self.generate(&relaxed, &[], self.pricing_steps),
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
            let bound = self.lagrangian(&relaxed, &ceilings, allowed);
            let proved = best.as_ref().map_or(bound, |best| best.bound.max(bound));
            let settled = rounded_up(proved) >= rounded_up(relaxed.value).min(self.value())
                || relaxed.value - proved < SMALL_GAP / 4.0 * proved;
            if best.as_ref().is_none_or(|best| bound > best.bound) {
                best = Some(Certificate {
                    allowed: allowed.to_vec(),
                    relaxed: relaxed.clone(),
                    ceilings,
                    bound,
                });
            }
            if (added == 0 && !deepens)
                || settled
                || (self.is_spent() && !must_go_on)
                || self.state.deadline.has_passed()
            {
                return Some((relaxed, best?));
            }
        }
    }

    fn solve(&mut self) -> Option<Relaxed> {
        let relaxed = self.master.relax(self.state.deadline)?;
        self.work += relaxed.work;
        Some(relaxed)
    }

    /// Adds each class's best pattern if it would help. `used` are the nodes of each class that are
    /// spoken for.
    fn generate(&mut self, relaxed: &Relaxed, used: &[usize], most_steps: usize) -> Generated {
        let component = self.component;
        let deadline = self.state.deadline;
        let priced = classes::for_each(component.catalogue, &component.classes, |id, load| {
            let class = &component.classes[id];
            let is_open = used.get(id).is_none_or(|&used| used < class.nodes.len());
            let is_open = is_open && (class.listing.is_some() || !deadline.has_passed());
            is_open.then(|| {
                price(class, load, &relaxed.prices, relaxed.rents[id] + TOLERANCE / 4.0, most_steps)
            })
        });
        let ceilings = priced
            .iter()
            .map(|priced| priced.as_ref().map_or(f64::INFINITY, |priced| priced.ceiling))
            .collect();
        self.work += priced.iter().flatten().map(|priced| priced.steps / 4).sum::<usize>();
        let cut_short = priced.iter().flatten().filter(|priced| priced.cut_short).count();
        let found = priced
            .into_iter()
            .enumerate()
            .filter_map(|(class, priced)| Some((class, priced?.pattern?)));
        Generated { ceilings, added: self.master.add(found), cut_short }
    }

    /// A bound that holds for any prices, so it does not depend on HiGHS having found the best
    /// ones: each demand pays for its cheapest way, and each node earns at most its class's
    /// ceiling.
    fn lagrangian(&self, relaxed: &Relaxed, ceilings: &[f64], allowed: &[bool]) -> f64 {
        let component = self.component;
        let cost = |way: usize| {
            let way = &component.ways[way];
            let price = way.items.first().map_or(0.0, |&item| relaxed.prices.items[item]);
            let left_out = relaxed
                .weights
                .iter()
                .map(|&(goal, weight)| weight * component.way_cost(goal, way) as f64);
            price * component.demand(way.demand).node_count as f64 + left_out.sum::<f64>()
        };
        let cheapest = |&demand| {
            component
                .ways_of(demand)
                .filter(|&way| allowed[way])
                .map(cost)
                .fold(f64::INFINITY, f64::min)
        };
        let earned = component
            .classes
            .iter()
            .zip(ceilings)
            .map(|(class, ceiling)| class.nodes.len() as f64 * ceiling);
        (component.demands.iter().map(cheapest).sum::<f64>()
            - earned.sum::<f64>()
            - relaxed.allowance)
            .max(-1e15)
    }
}
