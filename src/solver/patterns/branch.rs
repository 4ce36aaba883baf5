//! Branch and price for one goal of one component. Each node of the tree solves the master's linear
//! relaxation by [`column_generation`] and branches on a request's alternatives. A leaf, in which
//! those are all decided, has a [`dive`] for whole numbers, and [`close_gap`] takes what is left.
//! A [`patch`] is such a dive with most nodes fixed from the outset.

mod close_gap;
mod column_generation;
mod dive;
pub(super) mod patch;

use std::fmt;

use indexmap::IndexSet;
use itertools::Itertools;

use super::classes::Pattern;
use super::component::{ClassId, Component, Counts, Solution};
use super::master::{LpSolution, Master};
use super::proof::{self, PriceProof};
use super::rows::GoalStep;
use crate::deadline::Deadline;
use crate::solver::limits::{
    ACCEPTED_GAP, ClassRows, FINE_GOAL, FIRST_PRICING_STEPS, GoalLimits, MAIN_GOAL,
    MAX_SPANS_SEARCHED_FULLY, MAX_TREE_NODES, TIE_BREAK, VAST_BOUND,
};
use crate::solver::{Effort, Goal, LogLevel, NamedScore, SolveMode, Stage, log};

/// This is more than HiGHS's own tolerances.
const TOLERANCE: f64 = 1e-6;
/// A count this near to a whole number is taken to be one.
const INTEGRALITY_TOLERANCE: f64 = 10.0 * TOLERANCE;
/// A bound is a sum of many rounded terms, so it is lowered by this before it is relied on.
const BOUND_TOLERANCE: f64 = 100.0 * TOLERANCE;

/// Components are solved side by side, so where there are several, each line says whose it is.
#[derive(Clone, Copy)]
pub(super) struct ComponentLog {
    pub level: LogLevel,
    pub number: Option<usize>,
}

impl ComponentLog {
    pub fn line(self, message: fmt::Arguments<'_>) {
        match self.number {
            Some(number) => log!(self.level, "component {number}: {message}"),
            None => log!(self.level, "{message}"),
        }
    }

    /// Logs one step of a stage, which only `-vv` shows.
    fn detail(self, message: fmt::Arguments<'_>) {
        Self { level: LogLevel::Debug, ..self }.line(message);
    }
}

/// What one goal's search hands on to the next.
pub(super) struct SearchState {
    pub mode: SolveMode,
    pub effort: Effort,
    pub class_rows: ClassRows,
    pub deadline: Deadline,
    pub log: ComponentLog,
    /// The best placement so far.
    pub incumbent: Option<Solution>,
    pub found_by: Stage,
    /// The patterns that have been of use so far, with which each master begins.
    pub pool: IndexSet<(ClassId, Pattern)>,
}

/// No placement within the step's limits has a lower value for its goal.
pub(super) struct LowerBound {
    pub value: isize,
    pub stage: Stage,
    /// What a positive bound rests on, where the goal is a placement at all.
    pub proof: PriceProof,
}

/// Dual prices, with the bound that they prove.
#[derive(Clone)]
struct DualBound {
    /// The alternatives for which it holds.
    allowed: Vec<bool>,
    lp: LpSolution,
    /// For each class, a profit that none of its patterns exceeds.
    pricing_bounds: Vec<f64>,
    bound: f64,
}

struct TreeNode {
    /// For each alternative, whether it may still be taken.
    allowed: Vec<bool>,
    /// The bound of its parent.
    bound: isize,
}

/// A node of the tree, once its linear relaxation is solved.
struct SolvedNode {
    bound: isize,
    duals: DualBound,
}

#[derive(Default)]
struct Tree {
    /// The child that continues the current path.
    deeper: Option<TreeNode>,
    open: Vec<TreeNode>,
    solved_count: usize,
    root: Option<SolvedNode>,
    leaves: Vec<SolvedNode>,
    /// The lowest bound of the nodes that were passed over.
    lowest_unexplored: Option<isize>,
}

impl Tree {
    /// Goes down to a leaf, and then on from the lowest bound, which is what the gap rests on.
    fn next_node(&mut self) -> Option<TreeNode> {
        self.deeper.take().or_else(|| {
            let from_end = self.open.iter().rev().position_min_by_key(|node| node.bound)?;
            Some(self.open.remove(self.open.len() - 1 - from_end))
        })
    }

    fn pass_over(&mut self, node: &TreeNode) {
        self.lowest_unexplored = Some(self.lowest_unexplored.unwrap_or(node.bound).min(node.bound));
    }

    fn is_on_first_path(&self) -> bool {
        self.lowest_unexplored.is_none() && self.leaves.is_empty()
    }
}

pub(super) struct BranchAndPrice<'r> {
    component: &'r Component<'r>,
    state: &'r mut SearchState,
    step: GoalStep,
    master: Master<'r>,
    limits: GoalLimits,
    work: usize,
    /// How many steps the pricing of one class gets at present.
    pricing_steps: usize,
    trivial_bound: isize,
}

/// Every goal is a whole number, so a bound on it can be rounded up.
fn rounded_up(bound: f64) -> isize {
    (bound - BOUND_TOLERANCE).ceil() as isize
}

fn is_fractional(value: f64) -> bool {
    (value - value.round()).abs() > INTEGRALITY_TOLERANCE
}

impl<'r> BranchAndPrice<'r> {
    pub fn new(
        component: &'r Component<'r>,
        state: &'r mut SearchState,
        step: GoalStep,
        trivial_bound: isize,
    ) -> Self {
        let is_minor = step.goal.is_some_and(Goal::is_tie_break)
            || step.limits.iter().any(|&(goal, _)| component.is_too_fine(goal));
        let limits = if is_minor {
            TIE_BREAK
        } else if step.goal.is_some_and(|goal| component.is_too_fine(goal)) {
            FINE_GOAL
        } else if component.is_vast() && state.mode == SolveMode::Bound {
            VAST_BOUND
        } else {
            MAIN_GOAL
        };
        let has_many_spans = |&id: &usize| {
            component.demand(id).is_total()
                && component.alternatives_of(id).len() > MAX_SPANS_SEARCHED_FULLY
        };
        let is_placed = state.incumbent.is_some();
        let limits = if is_placed && component.demands.iter().any(has_many_spans) {
            limits.hurried()
        } else {
            limits
        };
        let start = state.incumbent.as_ref().map(|incumbent| &incumbent.counts);
        let mut master = Master::new(component, step.clone(), start, state.class_rows);
        master.add(state.pool.iter().cloned());
        let pricing_steps = FIRST_PRICING_STEPS;
        Self { component, state, step, master, limits, work: 0, pricing_steps, trivial_bound }
    }

    /// Improves the incumbent, and returns a lower bound on the step's goal.
    pub fn solve(&mut self) -> LowerBound {
        let tree = self.explore();
        let unexplored = tree.lowest_unexplored.unwrap_or(isize::MAX).min(self.value());
        let of_tree = tree.leaves.iter().map(|leaf| leaf.bound).fold(unexplored, isize::min);
        if tree.solved_count > 1 {
            self.state.log.line(format_args!(
                "branch and price: {} is at least {of_tree}, after {} tree nodes",
                self.step, tree.solved_count,
            ));
        }
        let root = tree.root.as_ref();
        let value = self.close_gap(of_tree, unexplored, tree.leaves, root);
        if value < self.value() {
            self.log_gap(value, tree.solved_count);
        }

        let stage = if value > of_tree {
            Stage::IntegerMaster
        } else if value <= self.trivial_bound {
            Stage::Counting
        } else if root.is_some_and(|root| value <= root.bound) {
            Stage::ColumnGeneration
        } else {
            Stage::BranchAndPrice
        };
        let proof = match root.filter(|root| root.bound > 0) {
            Some(root) => {
                let prices =
                    root.duals.lp.prices.items.iter().map(|price| price.max(0.0)).collect_vec();
                PriceProof { demands: proof::priced(self.component, &prices), prices }
            }
            None => PriceProof { demands: self.component.demands.clone(), prices: Vec::new() },
        };
        LowerBound { value, stage, proof }
    }

    fn explore(&mut self) -> Tree {
        let allowed = vec![true; self.component.alternatives.len()];
        let root = TreeNode { allowed, bound: self.trivial_bound };
        let mut tree = Tree { deeper: Some(root), ..Tree::default() };
        while let Some(node) = tree.next_node() {
            let is_root = tree.solved_count == 0;
            let solved = self
                .is_worth_solving(&node, &tree)
                .then(|| self.generate_columns(&node.allowed, is_root));
            let Some((lp, duals)) = solved.flatten() else {
                tree.pass_over(&node);
                continue;
            };
            let bound = rounded_up(duals.bound).max(node.bound);
            tree.solved_count += 1;
            if is_root {
                self.note_root(&lp, bound);
                tree.root = Some(SolvedNode { bound, duals: duals.clone() });
            }
            if bound >= self.value() {
                continue;
            }
            if let Some(alternative) = self.to_branch_on(&lp) {
                let [with, without] = self.children(node.allowed, alternative, bound);
                tree.open.push(without);
                tree.deeper = Some(with);
                continue;
            }
            if self.state.mode != SolveMode::Bound && rounded_up(lp.value) < self.value() {
                let stage = if is_root { Stage::ColumnGeneration } else { Stage::BranchAndPrice };
                self.dive(lp, bound, stage);
            }
            tree.leaves.push(SolvedNode { bound, duals });
        }
        tree
    }

    /// The first path is followed to its end whatever it takes, since only a leaf gives a
    /// placement.
    fn is_worth_solving(&self, node: &TreeNode, tree: &Tree) -> bool {
        let is_late = || {
            tree.solved_count > MAX_TREE_NODES || self.is_out_of_work() || self.is_near(node.bound)
        };
        node.bound < self.value() && (tree.is_on_first_path() || !is_late())
    }

    /// The patterns of the root's optimum are a good start for the next goal.
    fn note_root(&mut self, lp: &LpSolution, bound: isize) {
        let used = self.master.columns.iter().zip(&lp.nodes).filter(|(_, nodes)| **nodes > 0.0);
        self.state.pool.extend(used.map(|(key, _)| key.clone()));
        self.state.log.line(format_args!(
            "column generation: {} is at least {bound} (LP {:.2}, patterns: {})",
            self.step,
            lp.value,
            self.master.columns.len(),
        ));
    }

    /// The likeliest alternative of the largest undecided demand, whose choice moves the bound
    /// most.
    fn to_branch_on(&self, lp: &LpSolution) -> Option<usize> {
        let size = |alternative: usize| {
            let demand = self.component.demand(self.component.alternatives[alternative].demand);
            demand.node_count * demand.shape.gpu_count().max(1)
        };
        let undecided = lp.alternatives.iter().positions(|&share| is_fractional(share));
        undecided.max_by(|&one, &other| {
            let by_share = lp.alternatives[one].total_cmp(&lp.alternatives[other]);
            size(one).cmp(&size(other)).then(by_share)
        })
    }

    /// The child in which the demand takes the alternative, and the one in which it does not.
    fn children(&self, allowed: Vec<bool>, alternative: usize, bound: isize) -> [TreeNode; 2] {
        let demand = self.component.alternatives[alternative].demand;
        let name = self.component.demand(demand).name();
        self.state.log.detail(format_args!("branch and price: branching on {name} at {bound}"));
        let mut with = allowed.clone();
        for other in self.component.alternatives_of(demand) {
            with[other] = other == alternative;
        }
        let mut without = allowed;
        without[alternative] = false;
        [with, without].map(|allowed| TreeNode { allowed, bound })
    }

    fn log_gap(&self, bound: isize, tree_nodes: usize) {
        let reason = if self.state.deadline.has_passed() {
            "the time ran out"
        } else if self.is_near(bound) {
            "the gap is small enough"
        } else if self.is_out_of_work() {
            "the counted work ran out"
        } else if tree_nodes > MAX_TREE_NODES {
            "the tree is too large"
        } else {
            "the integer master gave no proof"
        };
        self.state.log.line(format_args!(
            "limit: {reason}, with {} at {} and its bound at {bound}",
            self.step,
            self.value(),
        ));
    }

    /// The goal's value in the incumbent. While the goal is a placement at all, that is 1 without
    /// one and 0 with one.
    fn value(&self) -> isize {
        let Some(incumbent) = &self.state.incumbent else { return 1 };
        let goals = &self.component.catalogue.goals;
        let position = goals.iter().position(|&goal| Some(goal) == self.step.goal);
        position.map_or(0, |position| incumbent.score[position])
    }

    fn has_fine_goal(&self) -> bool {
        self.step.goal.is_some_and(|goal| self.component.is_too_fine(goal))
    }

    fn is_out_of_work(&self) -> bool {
        self.work > self.limits.max_work || self.state.deadline.has_passed()
    }

    /// Whether the incumbent is within the accepted gap of this bound.
    fn is_near(&self, bound: isize) -> bool {
        (self.value() - bound) as f64 <= ACCEPTED_GAP * bound.abs() as f64
    }

    /// Keeps the counts if they place every required demand and are better than the incumbent.
    fn update_incumbent(&mut self, counts: Counts, stage: Stage) {
        let Some(found) = self.component.solution(counts) else { return };
        if self.state.incumbent.as_ref().is_none_or(|incumbent| found.score < incumbent.score) {
            let score = NamedScore(&self.component.catalogue.goals, &found.score);
            self.state.log.line(format_args!("{}: found {score}", stage.in_words()));
            self.state.pool.extend(found.counts.keys().cloned());
            self.state.incumbent = Some(found);
            self.state.found_by = stage;
        }
    }
}
