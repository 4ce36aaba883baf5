//! The compact model: the nodes' rows tied together, and minimised goal by goal.

mod candidates;
mod export;
mod node_rows;
mod program;

use std::collections::BTreeMap;

use good_lp::{Expression, Variable};
use itertools::Itertools;

pub(crate) use export::{ModelFormat, export};

use super::{
    Assignment, Catalogue, CoreSockets, Cut, Effort, Fitter, Goal, NodeCost, SolveRequest,
    SolveResult, Tenant,
};
use crate::cluster::NodeId;
use crate::request::{Demand, Problem};
use candidates::{NodeCandidates, candidates};
use node_rows::{NodeVariables, add_node, suffix};
use program::{Outcome, Point, Program, number};

/// The pairs of a request and a node, and the branches, within which the model is quick.
const QUICK: (usize, i32) = (60, 500);
/// Beyond these it has no chance, and would only fill the memory.
const PATIENT: (usize, i32) = (20_000, i32::MAX);

pub(super) fn solve(solve_request: &SolveRequest<'_>) -> SolveResult {
    let problem = solve_request.problem;
    let (most_pairs, most_branches) =
        if solve_request.effort == Effort::Patient { PATIENT } else { QUICK };
    let wanted = problem.demands.iter().map(|demand| demand.node_count).sum::<usize>();
    let node_candidates = (wanted <= most_pairs && !solve_request.deadline.has_passed())
        .then(|| candidates(problem, most_pairs));
    node_candidates.flatten().map_or(SolveResult::Unknown, |node_candidates| {
        solve_among(solve_request, &node_candidates, most_branches)
    })
}

/// Whether these tenants fit this one node, and at what cost.
pub(super) fn on_node(
    solve_request: &SolveRequest<'_>,
    node: NodeId,
    tenants: &[Tenant],
) -> SolveResult {
    // The other demands stay, to be placed nowhere, because they decide the latest start.
    let alone = solve_request.problem.demands.iter().enumerate().map(|(id, demand)| {
        let is_here = tenants.iter().any(|tenant| tenant.demand == id);
        Demand { node_count: 1, optional: (!is_here).then_some(0), ..demand.clone() }
    });
    let problem = solve_request.problem.with_demands(alone.collect());
    let mut here = candidates::on(&problem, node);
    here.retain(|candidate| tenants.contains(&candidate.tenant));
    solve_among(
        &SolveRequest { problem: &problem, cuts: &[], ..*solve_request },
        &[(node, here)],
        PATIENT.1,
    )
}

fn solve_among(
    solve_request: &SolveRequest<'_>,
    node_candidates: &[NodeCandidates],
    most_branches: i32,
) -> SolveResult {
    let mut model = Model::new(
        solve_request.problem,
        Program::default(),
        node_candidates,
        solve_request.core_sockets,
    );
    solve_request.cuts.iter().for_each(|cut| model.cut(cut));
    let goals = solve_request
        .mode
        .goals(solve_request.problem)
        .into_iter()
        .map(|goal| (goal, model.cost(goal)))
        .collect_vec();
    model.minimise(solve_request, &goals, most_branches)
}

struct Model<'a> {
    problem: &'a Problem<'a>,
    program: Program,
    nodes: BTreeMap<NodeId, NodeVariables>,
    /// For each demand, 1 if it is placed.
    placed: Vec<Expression>,
}

impl<'a> Model<'a> {
    fn new(
        problem: &'a Problem<'a>,
        mut program: Program,
        node_candidates: &[NodeCandidates],
        core_sockets: CoreSockets,
    ) -> Self {
        let ids = 0..problem.demands.len();
        let overlaps = ids
            .clone()
            .map(|one| ids.clone().map(|other| problem.overlap(one, other)).collect())
            .collect_vec();
        let socket_fit = core_sockets != CoreSockets::AnySocket;
        let rows = |(node, here): &NodeCandidates| {
            (*node, add_node(&mut program, problem, &overlaps, socket_fit, *node, here))
        };
        let nodes = node_candidates.iter().map(rows).collect();
        let mut model = Self { problem, program, nodes, placed: Vec::new() };
        model.node_counts();
        model
    }

    /// One command names one GPU type and one job has one span, so for each of both
    /// `sum x = node_count * t`, and `sum t` is 1 or, for an optional request, at most 1.
    fn node_counts(&mut self) {
        let mut by_demand =
            vec![BTreeMap::<&Tenant, Vec<Variable>>::new(); self.problem.demands.len()];
        for (tenant, x) in self.nodes.values().flat_map(|node| &node.tenants) {
            by_demand[tenant.demand].entry(tenant).or_default().push(*x);
        }
        for (demand, by_type) in self.problem.demands.iter().zip(by_demand) {
            let mut placed = Expression::default();
            self.program.topic(|| format!("node_count.{}", demand.name()));
            for (tenant, nodes) in by_type {
                let kind = suffix(tenant);
                let takes_type = self.program.binary(|| format!("placed.{}{kind}", demand.name()));
                self.program.equal(
                    nodes.iter().sum::<Expression>(),
                    number(demand.node_count) * takes_type,
                );
                placed += takes_type;
            }
            match demand.optional {
                Some(_) => self.program.at_most(placed.clone(), 1),
                None => self.program.equal(placed.clone(), 1),
            }
            self.placed.push(placed);
        }
    }

    fn cut(&mut self, cut: &Cut) {
        for here in cut.nodes.iter().filter_map(|node| self.nodes.get(node)) {
            let (named, others): (Vec<_>, Vec<_>) = here
                .tenants
                .iter()
                .partition(|(tenant, _)| cut.tenants.iter().any(|named| named.is_like(tenant)));
            let sum = |tenants: Vec<&(Tenant, Variable)>| {
                tenants.iter().map(|(_, x)| x).sum::<Expression>()
            };
            // 1 with all of the cut's tenants, and 0 or less without.
            let all = sum(named) + 1 - number(cut.tenants.len());
            let Some(cost) = cut.cost else {
                self.program.at_most(all, 0);
                continue;
            };
            let exactly = all - sum(others);
            self.program.at_most(exactly.clone() * number(cost.stranded_gpus), here.stranded_gpus);
            self.program.at_most(exactly * number(cost.split), here.split);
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
            Goal::Nodes | Goal::Rank => {
                let problem = self.problem;
                let weight = |id: NodeId| match goal {
                    Goal::Rank => problem.cluster.nodes.hardware_index().rank(id),
                    _ => usize::from(problem.is_untouched(id)),
                };
                let mut opened = Expression::default();
                for (&id, node) in self.nodes.iter().filter(|(id, _)| weight(**id) > 0) {
                    let name = &self.problem.cluster.nodes[id].name;
                    let used = self.program.binary(|| format!("used.{name}"));
                    self.program.topic(|| format!("count_used.{name}"));
                    node.tenants.iter().for_each(|(_, x)| self.program.at_most(*x, used));
                    for (load, limit) in &node.capacities {
                        self.program.at_most(load.clone(), *limit * used);
                    }
                    opened += number(weight(id)) * used;
                }
                opened
            }
        }
    }

    fn minimise(
        mut self,
        solve_request: &SolveRequest<'_>,
        goals: &[(Goal, Expression)],
        most_branches: i32,
    ) -> SolveResult {
        let only_fit = [Expression::default()];
        let costs =
            goals.iter().map(|(_, cost)| cost).chain(only_fit.iter().filter(|_| goals.is_empty()));
        let mut best: Option<Point> = None;
        for (proved, cost) in costs.enumerate() {
            // No cost is negative, so a point at zero needs no further solve.
            if best.as_ref().is_none_or(|point| point.count(cost) > 0) {
                match (self.program.minimise(cost, most_branches, solve_request.deadline), best) {
                    (Outcome::Optimal(point), _) => best = Some(point),
                    (Outcome::Feasible(point), _) | (_, Some(point)) => {
                        return self.read(solve_request, &point, goals, proved);
                    }
                    (Outcome::Infeasible, None) => {
                        return SolveResult::Infeasible((0..self.placed.len()).collect());
                    }
                    (Outcome::Unknown, None) => return SolveResult::Unknown,
                }
            }
            let reached = best.as_ref().map_or(0, |point| point.count(cost));
            self.program.at_most(cost.clone(), number(reached));
        }
        best.map_or(SolveResult::Unknown, |point| {
            self.read(solve_request, &point, goals, goals.len())
        })
    }

    /// The first `proved` goals are at their least.
    fn read(
        &self,
        solve_request: &SolveRequest<'_>,
        point: &Point,
        goals: &[(Goal, Expression)],
        proved: usize,
    ) -> SolveResult {
        let value = |variable: Variable| point.count(&variable.into());
        let counted = |goal, variable| {
            if goals.iter().any(|(other, _)| *other == goal) { value(variable) } else { 0 }
        };
        let nodes = self.nodes.iter().filter_map(|(&id, node)| {
            let tenants = node
                .tenants
                .iter()
                .filter(|(_, x)| value(*x) == 1)
                .map(|(tenant, _)| tenant.clone());
            let tenants = tenants.sorted().collect_vec();
            let stranded_gpus = counted(Goal::StrandedGpus, node.stranded_gpus);
            let cost = NodeCost { stranded_gpus, split: counted(Goal::Split, node.split) };
            (!tenants.is_empty()).then_some((id, (tenants, cost)))
        });
        let nodes: BTreeMap<_, _> = nodes.collect();
        let catalogue =
            Catalogue::new(self.problem, solve_request.mode, solve_request.core_sockets);
        let mut fitter = Fitter::new(&catalogue);
        let added = nodes.iter().map(|(&node, (_, cost))| {
            cost.stranded_gpus as isize - fitter.stranded_before(node) as isize
        });
        let added: isize = added.sum();
        let (score, bound) = goals
            .iter()
            .enumerate()
            .map(|(position, (goal, cost))| {
                let total = point.count(cost) as isize;
                let score = if *goal == Goal::StrandedGpus { added } else { total };
                (score, if position < proved { score } else { score - total })
            })
            .unzip();
        SolveResult::Placed(Assignment { nodes, score, bound })
    }
}
