//! The time-indexed program. Nodes with the same GPUs, bookings and carve-outs are a class, and
//! `started[c,t]` counts those of class `c` that have gone down by the start `t`.
//!
//! - It never falls, is at most the number that are free by `t`, and ends at all of them.
//! - Those that are down at `t` are `started[c,t] - started[c,t - length]`, and over all classes
//!   they are at most `at_most`.
//! - A carve-out has a node that is not down, unless its variable `all_down` is 1.
//! - A node is idle from each start to the next for as long as it is free and has not started.

use good_lp::{Expression, Variable};
use indexmap::IndexMap;
use itertools::Itertools;

use super::Rolling;
use crate::cluster::Time;
use crate::deadline::Deadline;
use crate::solver::compact::program::{MipOutcome, Point, Program, number};
use crate::solver::limits::MAX_WAVE_BRANCHES;

pub(in crate::solver) struct Model<'m> {
    pub program: Program,
    /// In the order of the fields of [`super::Waste`]. The last two lack the time from each node's
    /// release to the next possible start, which is the same in every order.
    pub goals: [Expression; 4],
    times: &'m [Time],
    classes: Vec<Class>,
}

struct Class {
    /// In the order in which they are free.
    nodes: Vec<usize>,
    started: Vec<Variable>,
}

impl Class {
    /// How many have started after the first `from` possible starts and by the one at `to`.
    fn between(&self, from: usize, to: usize) -> Expression {
        let before =
            from.checked_sub(1).map_or(Expression::default(), |last| self.started[last].into());
        self.started[to] - before
    }
}

/// The nodes of each class, with its carve-outs.
fn classes(rolling: &Rolling) -> Vec<(Vec<usize>, Vec<usize>)> {
    let carve_outs = rolling.carve_outs_by_node();
    let mut classes = IndexMap::<_, Vec<usize>>::new();
    for position in rolling.in_order_of(|node| rolling.nodes[node].free_from) {
        let node = &rolling.nodes[position];
        classes
            .entry((node.gpus, &node.bookings, &carve_outs[position]))
            .or_default()
            .push(position);
    }
    classes.into_iter().map(|((.., carve_outs), nodes)| (nodes, carve_outs.clone())).collect()
}

impl<'m> Model<'m> {
    pub(super) fn size(rolling: &Rolling, times: &[Time]) -> usize {
        classes(rolling).len() * times.len()
    }

    pub(super) fn new(rolling: &Rolling, times: &'m [Time]) -> Self {
        Self::added_to(Program::default(), "", rolling, times)
    }

    /// `name` tells its variables from the others of the program.
    pub fn added_to(
        mut program: Program,
        name: &str,
        rolling: &Rolling,
        times: &'m [Time],
    ) -> Self {
        let [mut clashes, mut all_down, mut gpu_seconds, mut node_seconds] =
            <[Expression; 4]>::default();
        let mut down = vec![Expression::default(); times.len()];
        let mut down_of = vec![down.clone(); rolling.carve_outs.len()];
        let mut made = Vec::new();
        for (position, (nodes, carve_outs)) in classes(rolling).into_iter().enumerate() {
            let free_by =
                |time| nodes.partition_point(|&node| rolling.nodes[node].free_from <= time);
            let free = times.iter().map(|&time| free_by(time)).collect_vec();
            let started = times.iter().zip(&free).map(|(time, &free)| {
                program.integer(free, || format!("started.{name}.class{position}.{}", time.epoch()))
            });
            let class = Class { started: started.collect(), nodes };
            let example = &rolling.nodes[class.nodes[0]];
            program.topic(|| format!("in_order.{name}.class{position}"));
            for (at, &time) in times.iter().enumerate() {
                program.at_most(0, class.between(at, at));
                if rolling.clashes(example, time) {
                    clashes += class.between(at, at);
                }
                let over = times.partition_point(|&start| start + rolling.length <= time);
                down[at] += class.between(over, at);
                carve_outs.iter().for_each(|&one| down_of[one][at] += class.between(over, at));
                let stretch = times.get(at + 1).map_or(0, |next| next.since(time).0) as f64;
                let idle = (number(free[at]) - class.started[at]) * stretch;
                gpu_seconds += idle.clone() * number(example.gpus);
                node_seconds += idle;
            }
            program.equal(class.between(0, times.len() - 1), number(class.nodes.len()));
            made.push(class);
        }
        program.topic(|| format!("at_most.{name}"));
        down.into_iter().for_each(|down| program.at_most(down, number(rolling.at_most)));
        for (position, (carve_out, down)) in rolling.carve_outs.iter().zip(down_of).enumerate() {
            let is_down = program.binary(|| format!("all_down.{name}.carve_out{position}"));
            program.topic(|| format!("one_up.{name}.carve_out{position}"));
            let rows = down.into_iter().zip(times);
            for (down, _) in rows.filter(|(_, time)| rolling.meets(**time, &carve_out.during)) {
                program.at_most(down, number(carve_out.nodes.len() - 1) + is_down);
            }
            all_down += is_down;
        }
        Self {
            program,
            goals: [clashes, all_down, gpu_seconds, node_seconds],
            times,
            classes: made,
        }
    }

    /// The start of each node, and whether no order is better.
    pub(super) fn solve(mut self, deadline: Deadline) -> Option<(Vec<Time>, bool)> {
        let mut best = None;
        let mut is_optimal = true;
        let last = self.goals.len() - 1;
        for (level, goal) in self.goals.iter().enumerate() {
            let is_constant = good_lp::IntoAffineExpression::linear_coefficients(goal)
                .all(|(_, factor)| factor == 0.0);
            if is_constant && level < last {
                continue;
            }
            let outcome = self.program.minimise(goal, MAX_WAVE_BRANCHES, deadline);
            is_optimal &= matches!(outcome, MipOutcome::Optimal(_));
            let (MipOutcome::Optimal(point) | MipOutcome::Feasible(point)) = outcome else { break };
            // Every goal is a whole number, so the half only absorbs rounding.
            self.program.at_most(goal.clone(), number(point.count(goal)) + 0.5);
            best = Some(point);
        }
        best.map(|point| (self.starts(&point), is_optimal))
    }

    /// Within a class, those that are free first go first.
    fn starts(&self, point: &Point) -> Vec<Time> {
        let each = self.classes.iter().flat_map(|class| {
            let counts = (0..self.times.len()).map(|at| point.count(&class.between(at, at)));
            let starts = self.times.iter().zip(counts).flat_map(|(&time, count)| vec![time; count]);
            class.nodes.iter().zip(starts)
        });
        each.sorted().map(|(_, start)| start).collect()
    }
}
