//! How many nodes are left for one request as its conditions are added one by one, and which came
//! nearest. The solver does the counting, so the figures are those that the no rests on.

use itertools::Itertools;

use super::Part;
use super::filter::all_blockers;
use crate::cluster::{IdSet, NodeId, Time};
use crate::plan::{Planner, starts};
use crate::request::{Blocker, Demand, DemandId, Problem};
use crate::solver::fitting_nodes;

/// One thing that a node has to be or to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    /// On the empty cluster.
    Part(Part),
    Available,
    /// Existing reservations leave enough of it.
    Unreserved,
    /// Running jobs do too.
    Free,
}

#[derive(Debug)]
pub(crate) struct Elimination {
    /// Each has the nodes that meet it and all before it. They end once those are too few.
    pub steps: Vec<(Condition, IdSet<NodeId>)>,
    /// If no node has the last step's amount: the most that one has, and which nodes do.
    pub largest: Option<(u64, Vec<NodeId>)>,
}

fn nodes_for(problem: &Problem<'_>) -> IdSet<NodeId> {
    fitting_nodes(problem).swap_remove(0)
}

impl Elimination {
    pub(super) fn of(problem: &Problem<'_>, id: DemandId) -> Self {
        let cluster = problem.cluster;
        let demand = &problem.demands[id];
        let alone = problem.with_demands(vec![demand.clone()]);
        let parts = Part::DELETION_ORDER.into_iter().filter(|part| part.is_in(&alone, demand));
        // A whole node is something to be free, so it comes after what a node has to have.
        let parts = parts.rev().sorted_by_key(|&part| part == Part::WholeNode).collect_vec();
        let mut empty = alone.clone();
        empty.ignored.extend(all_blockers(cluster));

        let mut conditions = Vec::new();
        for (position, &part) in parts.iter().enumerate() {
            let mut so_far = empty.clone();
            parts[position + 1..].iter().rev().for_each(|later| later.delete(&mut so_far, 0));
            conditions.push((Condition::Part(part), so_far));
        }
        for condition in [Condition::Available, Condition::Unreserved, Condition::Free] {
            let before = empty.ignored.len();
            empty
                .ignored
                .retain(|one| alone.ignored.contains(one) || condition != Condition::of(one));
            if empty.ignored.len() < before {
                conditions.push((condition, empty.clone()));
            }
        }

        let mut left: IdSet<NodeId> = cluster.nodes.ids().collect();
        let mut elimination = Self { steps: Vec::new(), largest: None };
        for (condition, mut so_far) in conditions {
            so_far.demands[0].allowed = so_far.demands[0].allowed.within(&left);
            let nodes = match condition {
                Condition::Part(Part::Nodes) => demand.allowed.clone(),
                _ => nodes_for(&so_far),
            };
            if let (Condition::Part(part), true) = (condition, nodes.is_empty()) {
                elimination.largest = largest(problem, demand, part, &left);
            }
            if nodes.len() < left.len() {
                left = nodes.clone();
                elimination.steps.push((condition, nodes));
            }
            if left.len() < demand.node_count {
                break;
            }
        }
        elimination
    }
}

impl Condition {
    fn of(blocker: &Blocker) -> Self {
        match blocker {
            Blocker::UnavailableNodes => Self::Available,
            Blocker::Reservation(_) => Self::Unreserved,
            Blocker::Jobs => Self::Free,
        }
    }
}

/// The most of the part that one of the nodes has, if that is some but too little.
fn largest(
    problem: &Problem<'_>,
    demand: &Demand<'_>,
    part: Part,
    nodes: &IdSet<NodeId>,
) -> Option<(u64, Vec<NodeId>)> {
    let amount = |&id: &NodeId| {
        let node = &problem.cluster.nodes[id];
        match (part, &demand.shape.gpus) {
            (Part::Gpus, Some(gpus)) => {
                let kinds = node.gpu_types().into_iter().filter(|kind| gpus.accepts(kind));
                kinds.map(|kind| node.gpus_of(kind).len() as u64).max().unwrap_or(0)
            }
            (Part::Cores, _) => node.usable_cores().len() as u64,
            (Part::Memory, _) => node.usable_memory().0,
            _ => 0,
        }
    };
    let best = nodes.iter().max_set_by_key(amount);
    let most = amount(best.first()?);
    (1..part.amount(&demand.shape)).contains(&most).then_some((most, best))
}

/// The nodes that a request lacks, and that come free first.
#[derive(Debug)]
pub(crate) struct Nearest {
    pub nodes: Vec<NodeId>,
    pub from: Time,
}

impl Nearest {
    /// For a problem of one demand, with all that it asks for.
    pub(super) fn of(planner: &Planner<'_>, problem: &Problem<'_>) -> Option<Self> {
        let demand = problem.demands.first()?;
        let mut empty = problem.clone();
        empty.ignored.extend(all_blockers(problem.cluster));
        let demand = Demand { allowed: nodes_for(&empty), ..demand.clone() };
        let nodes_from = |moment: Time| {
            let schedule = demand.request.schedule_from(moment);
            let later = Demand { schedule, whole_from: moment, ..demand.clone() };
            nodes_for(&problem.with_demands(vec![later]))
        };
        let moments = starts::moments(problem, &demand, false).into_iter().filter(|&moment| {
            moment > demand.whole_from && moment < demand.request.schedule_from(moment).end
        });
        let moments = moments.collect_vec();
        let first = moments.partition_point(|&moment| {
            !planner.deadline.has_passed() && nodes_from(moment).len() < demand.node_count
        });
        let from = *moments.get(first).filter(|_| !planner.deadline.has_passed())?;
        let nodes = nodes_from(from).without(&nodes_for(problem));
        (!nodes.is_empty()).then(|| Self { nodes: nodes.iter().collect(), from })
    }
}
