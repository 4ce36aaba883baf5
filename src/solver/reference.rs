//! The reference model: the nodes' rows tied together, and minimised goal by goal.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use good_lp::{Expression, Variable};
use itertools::Itertools;

use super::candidates::Offers;
use super::node_rows::{NodeVariables, add_node};
use super::program::{Outcome, Point, Program, number};
use super::{Aim, Assignment, Cut, Deadline, Goal, NodeCost, Solved, Tenant};
use crate::cluster::{GpuType, NodeId};
use crate::request::{Objective, Problem};

pub(super) fn solve(problem: &Problem<'_>, offers: &[&Offers], aim: Aim, cuts: &[Cut], deadline: Deadline) -> Solved {
    let ids = 0..problem.demands.len();
    let overlaps = ids.clone().map(|one| ids.clone().map(|other| problem.overlap(one, other)).collect()).collect_vec();
    let socket_fit = cuts.iter().any(|cut| matches!(cut, Cut::SocketFit));
    let mut model = Model { problem, program: Program::default(), nodes: BTreeMap::new(), placed: Vec::new() };
    for (node, here) in offers.iter().copied() {
        if deadline.has_passed() {
            return Solved::Unknown;
        }
        model.nodes.insert(*node, add_node(&mut model.program, problem, &overlaps, socket_fit, *node, here));
    }
    model.node_counts();
    cuts.iter().for_each(|cut| model.cut(cut));
    let goals = goals(problem, aim).into_iter().map(|goal| (goal, model.cost(goal))).collect_vec();
    model.minimise(&goals, deadline)
}

fn goals(problem: &Problem<'_>, aim: Aim) -> Vec<Goal> {
    let priorities = problem.demands.iter().filter_map(|demand| demand.optional).sorted_by_key(|&level| Reverse(level));
    let optional = priorities.dedup().map(Goal::LeftOut);
    let objectives = problem.objectives.iter().map(|objective| match objective {
        Objective::StrandedGpus => Goal::StrandedGpus,
        Objective::Nodes => Goal::Nodes,
    });
    match aim {
        Aim::Fit => Vec::new(),
        Aim::Most => optional.collect(),
        Aim::Best => optional.chain(objectives).chain([Goal::Split]).collect(),
    }
}

struct Model<'a> {
    problem: &'a Problem<'a>,
    program: Program,
    nodes: BTreeMap<NodeId, NodeVariables>,
    /// For each demand, 1 if it is placed.
    placed: Vec<Expression>,
}

impl Model<'_> {
    /// One command names one GPU type, so for each type `sum x = node_count * t`, and `sum t` is 1 or, for an
    /// optional request, at most 1.
    fn node_counts(&mut self) {
        let mut by_demand = vec![BTreeMap::<&Option<GpuType>, Vec<Variable>>::new(); self.problem.demands.len()];
        for (tenant, x) in self.nodes.values().flat_map(|node| &node.tenants) {
            by_demand[tenant.demand].entry(&tenant.gpu_type).or_default().push(*x);
        }
        for (demand, by_type) in self.problem.demands.iter().zip(by_demand) {
            let mut placed = Expression::default();
            for nodes in by_type.values() {
                let takes_type = self.program.binary();
                self.program.equal(nodes.iter().sum::<Expression>(), number(demand.node_count) * takes_type);
                placed += takes_type;
            }
            match demand.optional {
                Some(_) => self.program.at_most(placed.clone(), 1),
                None => self.program.equal(placed.clone(), 1),
            }
            self.placed.push(placed);
        }
    }

    fn variable(&self, node: NodeId, tenant: &Tenant) -> Option<Variable> {
        self.nodes.get(&node)?.tenants.iter().find(|(other, _)| other == tenant).map(|(_, x)| *x)
    }

    fn cut(&mut self, cut: &Cut) {
        match cut {
            Cut::Refused { node, tenants } => self.not_all(tenants.iter().map(|tenant| (*node, tenant))),
            // Its rows are each node's own.
            Cut::SocketFit => {}
            Cut::Together(placements) => self.not_all(placements.iter().map(|(node, tenant)| (*node, tenant))),
            Cut::Costs { node, tenants, cost } => {
                let Some(here) = self.nodes.get(node) else { return };
                // 1 for exactly these tenants, and 0 or less for any other set.
                let signed =
                    here.tenants.iter().map(|(tenant, x)| if tenants.contains(tenant) { 1 * *x } else { -1 * *x });
                let exactly = signed.sum::<Expression>() + 1 - number(tenants.len());
                self.program.at_most(exactly.clone() * number(cost.stranded_gpus), here.stranded_gpus);
                self.program.at_most(exactly * number(cost.split), here.split);
            }
        }
    }

    fn not_all<'t>(&mut self, placements: impl Iterator<Item = (NodeId, &'t Tenant)>) {
        let variables: Option<Vec<Variable>> = placements.map(|(node, tenant)| self.variable(node, tenant)).collect();
        if let Some(variables) = variables {
            self.program.at_most(variables.iter().sum::<Expression>() + 1, number(variables.len()));
        }
    }

    fn cost(&mut self, goal: Goal) -> Expression {
        match goal {
            Goal::LeftOut(priority) => {
                let level = self
                    .problem
                    .demands
                    .iter()
                    .zip(&self.placed)
                    .filter(|(demand, _)| demand.optional == Some(priority));
                level.map(|(_, placed)| 1 - placed.clone()).sum()
            }
            Goal::StrandedGpus => self.nodes.values().map(|node| node.stranded_gpus).sum(),
            Goal::Split => self.nodes.values().map(|node| node.split).sum(),
            Goal::Nodes => {
                let mut opened = Expression::default();
                for (_, node) in self.nodes.iter().filter(|(id, _)| self.problem.is_untouched(**id)) {
                    let used = self.program.binary();
                    node.tenants.iter().for_each(|(_, x)| self.program.at_most(*x, used));
                    for (load, room) in &node.capacities {
                        self.program.at_most(load.clone(), *room * used);
                    }
                    opened += used;
                }
                opened
            }
        }
    }

    fn minimise(mut self, goals: &[(Goal, Expression)], deadline: Deadline) -> Solved {
        let only_fit = [Expression::default()];
        let costs = goals.iter().map(|(_, cost)| cost).chain(only_fit.iter().filter(|_| goals.is_empty()));
        let mut best: Option<Point> = None;
        for cost in costs {
            // No cost is negative, so a point at zero needs no further solve.
            if best.as_ref().is_none_or(|point| point.count(cost) > 0) {
                match (self.program.minimise(cost, best.as_ref(), deadline), best) {
                    (Outcome::Optimal(point), _) => best = Some(point),
                    (Outcome::Feasible(point), _) | (_, Some(point)) => {
                        return Solved::Feasible(self.read(&point, goals));
                    }
                    (Outcome::Infeasible, None) => return Solved::Infeasible,
                    (Outcome::Unknown, None) => return Solved::Unknown,
                }
            }
            let reached = best.as_ref().map_or(0, |point| point.count(cost));
            self.program.at_most(cost.clone(), number(reached));
        }
        best.map_or(Solved::Unknown, |point| Solved::Optimal(self.read(&point, goals)))
    }

    fn read(&self, point: &Point, goals: &[(Goal, Expression)]) -> Assignment {
        let value = |variable: Variable| point.count(&variable.into());
        let nodes = self.nodes.iter().filter_map(|(&id, node)| {
            let tenants =
                node.tenants.iter().filter(|(_, x)| value(*x) == 1).map(|(tenant, _)| tenant.clone()).collect_vec();
            let cost = NodeCost { stranded_gpus: value(node.stranded_gpus), split: value(node.split) };
            (!tenants.is_empty()).then_some((id, (tenants, cost)))
        });
        Assignment {
            nodes: nodes.collect(),
            score: goals.iter().map(|(goal, cost)| (*goal, point.count(cost))).collect(),
        }
    }
}
