//! The compact model, which has a variable for each request and GPU. It is the definition of
//! "fits". It is also the oracle in tests, the judge of single irregular nodes, the last stage of a
//! solve, and what `--solver compact` and `--export-model` use.
//!
//! [`node`] has the variables and constraints of one node, and [`model`] those that join the nodes.
//! This file minimises the goals one after another.

mod candidates;
mod export;
mod model;
mod node;
pub(super) mod program;

use std::collections::BTreeMap;

use good_lp::{Expression, Variable};
use itertools::Itertools;

pub(crate) use export::{ModelFormat, export};

use super::limits::{PATIENT_COMPACT, QUICK_COMPACT};
use super::{
    Assignment, Catalogue, Effort, Fitter, Goal, Infeasible, LogLevel, NamedScore, NodeCost,
    SolveRequest, SolveResult, Stage, Tenant, log,
};
use crate::cluster::NodeId;
use crate::request::objective::PerObjective;
use crate::request::{Demand, Problem};
use candidates::{NodeCandidates, candidates};
use model::Model;
use program::{MipOutcome, Point, Program, number};

pub(super) fn solve(request: &SolveRequest<'_>) -> SolveResult {
    let limits = if request.effort == Effort::Patient { PATIENT_COMPACT } else { QUICK_COMPACT };
    if request.deadline.has_passed() {
        log!(request.log_level, "compact MIP: skipped, since the time has run out");
        return SolveResult::Unknown;
    }
    let max_pairs = limits.max_pairs;
    let Some(nodes) = candidates(request.problem, max_pairs) else {
        log!(request.log_level, "limit: no compact MIP, with over {max_pairs} request-node pairs");
        return SolveResult::Unknown;
    };
    solve_among(request, &nodes, limits.max_branches)
}

/// Whether the model of this problem is one that is never built, however much time there is.
pub(crate) fn is_too_large(problem: &Problem<'_>) -> bool {
    candidates(problem, PATIENT_COMPACT.max_pairs).is_none()
}

/// Whether these tenants fit this one node, and at what cost.
pub(super) fn on_node(request: &SolveRequest<'_>, node: NodeId, tenants: &[Tenant]) -> SolveResult {
    // The other demands stay, to be placed nowhere, because they decide the latest start.
    let demands = request.problem.demands.iter().enumerate().map(|(id, demand)| {
        let here = tenants.iter().find(|tenant| tenant.demand == id);
        Demand {
            node_count: here.map_or(1, |tenant| tenant.units),
            optional: here.is_none().then_some(0),
            needs_licenses: false,
            ..demand.clone()
        }
    });
    let problem = request.problem.with_demands(demands.collect());
    let mut here = candidates::on(&problem, node);
    here.retain(|candidate| tenants.contains(&candidate.tenant));
    let alone =
        SolveRequest { problem: &problem, cuts: &[], log_level: LogLevel::Debug, ..*request };
    solve_among(&alone, &[(node, here)], PATIENT_COMPACT.max_branches)
}

fn solve_among(
    request: &SolveRequest<'_>,
    nodes: &[NodeCandidates],
    max_branches: i32,
) -> SolveResult {
    let level = request.log_level;
    let in_time = nodes.iter().take_while(|_| !request.deadline.has_passed());
    let mut model = Model::new(request.problem, Program::default(), in_time, request.core_sockets);
    // A model that lacks some of its nodes would prove what is not true.
    if model.nodes.len() < nodes.len() {
        log!(level, "compact MIP: the time ran out while it was being built");
        return SolveResult::Unknown;
    }
    for cut in request.cuts {
        model.add_cut(cut);
    }
    let goals = request.mode.goals(request.problem);
    let totals = goals.iter().map(|&goal| model.total(goal)).collect_vec();
    let variables = model.program.variables.len();
    log!(level, "compact MIP: {variables} variables, {} rows", model.program.rows.len());

    let result = match minimise_in_order(&mut model.program, &totals, max_branches, request) {
        Minimised::Found { point, proved } => {
            SolveResult::Placed(read(&model, request, &point, &totals, proved))
        }
        Minimised::Infeasible => {
            let demands = (0..request.problem.demands.len()).collect();
            SolveResult::Infeasible(Infeasible { demands, proved_by: Stage::CompactMip })
        }
        Minimised::Unknown => SolveResult::Unknown,
    };
    match &result {
        SolveResult::Placed(found) => {
            let state = if found.is_proved() { "proved" } else { "stopped by a limit at" };
            log!(level, "compact MIP: {state} {}", NamedScore(&goals, &found.score));
        }
        SolveResult::Infeasible(_) => log!(level, "compact MIP: infeasible"),
        SolveResult::Unknown => log!(level, "compact MIP: stopped by a limit with no answer"),
    }
    result
}

enum Minimised {
    /// The first `proved` goals are at their least.
    Found {
        point: Point,
        proved: usize,
    },
    Infeasible,
    Unknown,
}

/// Minimises each total in turn, and then keeps it there with the row `total <= its minimum`.
fn minimise_in_order(
    program: &mut Program,
    totals: &[Expression],
    max_branches: i32,
    request: &SolveRequest<'_>,
) -> Minimised {
    // With no goal, one solve is still needed to find a placement.
    let nothing = [Expression::default()];
    let totals = if totals.is_empty() { &nothing } else { totals };
    let mut best: Option<Point> = None;
    for (proved, total) in totals.iter().enumerate() {
        let point = match best {
            // No total is negative, so a point at zero needs no further solve.
            Some(point) if point.count(total) == 0 => point,
            earlier => match (program.minimise(total, max_branches, request.deadline), earlier) {
                (MipOutcome::Optimal(point), _) => point,
                (MipOutcome::Feasible(point), _) | (_, Some(point)) => {
                    return Minimised::Found { point, proved };
                }
                (MipOutcome::Infeasible, None) => return Minimised::Infeasible,
                (MipOutcome::Unknown, None) => return Minimised::Unknown,
            },
        };
        program.at_most(total.clone(), number(point.count(total)));
        best = Some(point);
    }
    best.map_or(Minimised::Unknown, |point| Minimised::Found { point, proved: totals.len() })
}

/// The assignment that a point stands for. Its first `proved` goals are at their least.
fn read(
    model: &Model<'_>,
    request: &SolveRequest<'_>,
    point: &Point,
    totals: &[Expression],
    proved: usize,
) -> Assignment {
    let goals = request.mode.goals(request.problem);
    let value = |variable: Variable| point.count(&variable.into());
    // The variable of a cost that is not minimised can have any value above the true one.
    let cost = |goal: Goal, variable: Option<Variable>| {
        variable.filter(|_| goals.contains(&goal)).map_or(0, value)
    };
    let mut nodes = BTreeMap::new();
    for (&id, node) in &model.nodes {
        let chosen = node.tenants.iter().filter(|(_, x)| value(*x) == 1);
        let tenants = chosen.map(|(tenant, _)| tenant.clone()).sorted().collect_vec();
        if !tenants.is_empty() {
            let leftover = PerObjective::of_all(|objective| {
                cost(Goal::Objective(objective), node.leftover_costs[objective])
            });
            let split = cost(Goal::Split, Some(node.split));
            nodes.insert(id, (tenants, NodeCost { leftover, split }));
        }
    }

    // A score counts what the plan adds, and the totals also have what the nodes cost before.
    let catalogue = Catalogue::new(request.problem, request.mode, request.core_sockets);
    let mut fitter = Fitter::new(&catalogue);
    let before: NodeCost = nodes.keys().map(|&node| fitter.cost_before(node)).sum();
    let after: NodeCost = nodes.values().map(|(_, cost)| *cost).sum();
    let problem = request.problem;
    let over_nodes = |cost: &dyn Fn(NodeId) -> usize| -> isize {
        nodes.keys().map(|&node| cost(node) as isize).sum()
    };
    let mut score = Vec::new();
    let mut bound = Vec::new();
    for (position, (&goal, total)) in goals.iter().zip(totals).enumerate() {
        // The total of a goal that is not proved can count nodes that have no tenant, so scores are
        // taken from the nodes in use. All that is known of its bound is that no total is negative.
        let total = point.count(total) as isize;
        let (added, least) = match goal {
            Goal::LeftOut(_) | Goal::Spread | Goal::Pieces | Goal::NodesOf(_) => (total, 0),
            Goal::IdleGpus | Goal::IdleNodes => (0, 0),
            Goal::Objective(objective) if objective.depends_on_leftover() => {
                let added = after.of_goal(goal) as isize - before.of_goal(goal) as isize;
                (added, added - total)
            }
            Goal::Objective(objective) => {
                (over_nodes(&|node| objective.opening_cost(&problem.node_before(node))), 0)
            }
            Goal::Split => (after.split as isize, 0),
            Goal::Rank => {
                (over_nodes(&|node| problem.cluster.nodes.hardware_index().rank(node)), 0)
            }
        };
        score.push(added);
        bound.push(if position < proved { added } else { least });
    }
    Assignment { nodes, score, bound, found_by: Stage::CompactMip, bound_by: Stage::CompactMip }
}
