//! The constraints and sums of the compact model that span several nodes. In the formulas, `x` is 1
//! if a request is on a node.

use std::collections::BTreeMap;

use good_lp::Expression;
use itertools::Itertools;

use super::candidates::NodeCandidates;
use super::node::{NodeVariables, add_node, suffix};
use super::program::{Program, number};
use crate::cluster::NodeId;
use crate::request::{Objective, Problem};
use crate::solver::{CoreSockets, Cut, Goal, Tenant};

pub(super) struct Model<'a> {
    problem: &'a Problem<'a>,
    pub program: Program,
    pub nodes: BTreeMap<NodeId, NodeVariables>,
    /// For each demand, an expression that is 1 if it is placed.
    placed: Vec<Expression>,
    /// The sum of the levels of the chosen spans.
    spread: Expression,
}

impl<'a> Model<'a> {
    pub fn new<'n>(
        problem: &'a Problem<'a>,
        mut program: Program,
        candidates: impl IntoIterator<Item = &'n NodeCandidates>,
        core_sockets: CoreSockets,
    ) -> Self {
        let demands = 0..problem.demands.len();
        let overlaps_of = |one| demands.clone().map(|other| problem.overlap(one, other)).collect();
        let overlaps = demands.clone().map(overlaps_of).collect_vec();
        let mut nodes = BTreeMap::new();
        for (node, here) in candidates {
            let variables = add_node(&mut program, problem, &overlaps, core_sockets, *node, here);
            nodes.insert(*node, variables);
        }
        let mut model =
            Self { problem, program, nodes, placed: Vec::new(), spread: Expression::default() };
        model.add_node_counts();
        model.add_licenses();
        model
    }

    /// One command names one GPU type and one job has one span, so a request chooses one such pair
    /// with a binary `t`.
    ///
    /// - For each pair, `sum units * x = node_count * t`. Only a total has units other than 1.
    /// - For a total with `max_nodes`, `sum x <= max_nodes`.
    /// - For a required request `sum t = 1`, and for an optional one `sum t <= 1`.
    fn add_node_counts(&mut self) {
        let mut by_demand = vec![BTreeMap::<Tenant, Vec<_>>::new(); self.problem.demands.len()];
        for (tenant, x) in self.nodes.values().flat_map(|node| &node.tenants) {
            let is_even = self.problem.demands[tenant.demand].is_even;
            let choice = Tenant { units: if is_even { tenant.units } else { 1 }, ..tenant.clone() };
            by_demand[tenant.demand].entry(choice).or_default().push((number(tenant.units), *x));
        }
        for (demand, by_choice) in self.problem.demands.iter().zip(by_demand) {
            let mut placed = Expression::default();
            self.program.topic(|| format!("node_count.{}", demand.name()));
            if demand.node_count == 0 {
                placed += self.program.binary(|| format!("placed.{}", demand.name()));
            }
            for (choice, xs) in by_choice {
                let t =
                    self.program.binary(|| format!("placed.{}{}", demand.name(), suffix(&choice)));
                let units: Expression = xs.iter().map(|&(units, x)| units * x).sum();
                self.program.equal(units, number(demand.node_count) * t);
                if let Some(most) = demand.max_nodes {
                    let nodes: Expression = xs.iter().map(|(_, x)| x).sum();
                    self.program.at_most(nodes, number(most) * t);
                }
                self.spread += number(demand.level(choice.span)) * t;
                placed += t;
            }
            match demand.optional {
                Some(_) => self.program.at_most(placed.clone(), 1),
                None => self.program.equal(placed.clone(), 1),
            }
            self.placed.push(placed);
        }
    }

    /// For each licence and instant, `sum licences * placed <= those that no reservation holds`.
    fn add_licenses(&mut self) {
        for row in self.problem.license_rows() {
            self.program.topic(|| format!("licenses.{}", row.name));
            let wanted =
                row.wanted.iter().map(|&(id, count)| count as f64 * self.placed[id].clone());
            self.program.at_most(wanted.sum::<Expression>(), row.free() as f64);
        }
    }

    /// On each of the cut's nodes, let `all = sum x - (tenants - 1)` over the cut's tenants, which
    /// is 1 if they are all there and otherwise at most 0.
    ///
    /// - A cut that forbids them is `all <= 0`.
    /// - One that gives a cost is `cost * (all - sum of the other x) <= the node's cost`.
    pub fn add_cut(&mut self, cut: &Cut) {
        for node in cut.nodes.iter().filter_map(|node| self.nodes.get(node)) {
            let sum_of_x = |in_cut: bool| -> Expression {
                let is_named = |tenant| cut.tenants.iter().any(|named| named.is_like(tenant));
                let chosen = node.tenants.iter().filter(|(tenant, _)| is_named(tenant) == in_cut);
                chosen.map(|(_, x)| x).sum()
            };
            let all = sum_of_x(true) + 1 - number(cut.tenants.len());
            let Some(cost) = cut.cost else {
                self.program.at_most(all, 0);
                continue;
            };
            let exactly = all - sum_of_x(false);
            for &objective in Objective::ALL {
                if let Some(variable) = node.leftover_costs[objective] {
                    let least = exactly.clone() * number(cost.leftover[objective]);
                    self.program.at_most(least, variable);
                }
            }
            self.program.at_most(exactly * number(cost.split), node.split);
        }
    }

    /// The sum to minimise for a goal. It adds whatever variables and rows that takes.
    pub fn total(&mut self, goal: Goal) -> Expression {
        let problem = self.problem;
        match goal {
            Goal::LeftOut(priority) => {
                let all = problem.demands.iter().zip(&self.placed);
                let of_priority = all.filter(|(demand, _)| demand.optional == Some(priority));
                of_priority.map(|(_, placed)| 1 - placed.clone()).sum()
            }
            Goal::Objective(objective) if objective.depends_on_leftover() => {
                self.nodes.values().filter_map(|node| node.leftover_costs[objective]).sum()
            }
            Goal::Objective(objective) => {
                self.opening_costs(|node| objective.opening_cost(&problem.node_before(node)))
            }
            Goal::Split => self.nodes.values().map(|node| node.split).sum(),
            Goal::Spread => self.spread.clone(),
            Goal::IdleGpus | Goal::IdleNodes => Expression::default(),
            Goal::Pieces | Goal::NodesOf(_) => {
                let tenants = self.nodes.values().flat_map(|node| &node.tenants);
                let of_totals =
                    tenants.filter(|(tenant, _)| problem.demands[tenant.demand].is_total());
                of_totals.map(|(_, x)| x).sum()
            }
            Goal::Rank => {
                self.opening_costs(|node| problem.cluster.nodes.hardware_index().rank(node))
            }
        }
    }

    /// `sum cost * used`, where `used` is a binary with `x <= used` for each request. The rows
    /// `load <= limit * used` say nothing more in whole numbers, but give a far stronger bound.
    fn opening_costs(&mut self, cost: impl Fn(NodeId) -> usize) -> Expression {
        let mut total = Expression::default();
        for (&id, node) in self.nodes.iter().filter(|(id, _)| cost(**id) > 0) {
            let name = &self.problem.cluster.nodes[id].name;
            let used = self.program.binary(|| format!("used.{name}"));
            self.program.topic(|| format!("count_used.{name}"));
            for (_, x) in &node.tenants {
                self.program.at_most(*x, used);
            }
            for (load, limit) in &node.capacities {
                self.program.at_most(load.clone(), *limit * used);
            }
            total += number(cost(id)) * used;
        }
        total
    }
}
