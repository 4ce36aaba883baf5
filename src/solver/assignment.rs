//! What both models answer with, and the cuts that both accept.

use std::collections::BTreeMap;

use super::goal::{Goal, Score};
use super::stage::Stage;
use crate::cluster::{GpuType, NodeId};
use crate::request::objective::{NodeAfter, PerObjective};
use crate::request::{DemandId, Objective, SpanId};

/// A request on a node, with the GPU type that it takes there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Tenant {
    pub demand: DemandId,
    pub gpu_type: Option<GpuType>,
    /// The span that all of the demand's nodes lie in, if it has spans. It changes nothing on any
    /// one node.
    pub span: Option<SpanId>,
    /// How many times it has the demand's shape there, which is once unless that is a total.
    pub units: usize,
}

impl Tenant {
    pub fn new(demand: DemandId, gpu_type: Option<GpuType>) -> Self {
        Self { demand, gpu_type, span: None, units: 1 }
    }

    /// Whether the two ask the same of a node.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.demand == other.demand && self.gpu_type == other.gpu_type && self.units == other.units
    }
}

/// The costs on one node that depend on its tenants and on which ids they get, in the order in
/// which a node's packing minimises them. Opening costs and ranks depend on neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeCost {
    /// The cost of what the node has left. It is zero for an objective that is not minimised.
    pub leftover: PerObjective<usize>,
    /// How many `prefer-local` requests are not local.
    pub split: usize,
}

impl NodeCost {
    /// What a node with this left costs in the objectives that are minimised.
    pub fn new(objectives: &[Objective], left: &NodeAfter, split: usize) -> Self {
        let leftover = PerObjective::of(objectives, |objective| objective.leftover_cost(left));
        Self { leftover, split }
    }

    /// The part of it that counts towards the goal.
    pub fn of_goal(&self, goal: Goal) -> usize {
        match goal {
            Goal::Objective(objective) => self.leftover[objective],
            Goal::Split => self.split,
            _ => 0,
        }
    }
}

impl std::iter::Sum for NodeCost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |sum, cost| Self {
            leftover: PerObjective::of_all(|one| sum.leftover[one] + cost.leftover[one]),
            split: sum.split + cost.split,
        })
    }
}

/// A constraint that a closer look at one node has shown, and that holds on all nodes like it.
#[derive(Clone, Debug)]
pub(crate) struct Cut {
    pub nodes: Vec<NodeId>,
    pub tenants: Vec<Tenant>,
    /// What a node with exactly these tenants costs at least, or `None` if no node can have them
    /// all.
    pub cost: Option<NodeCost>,
}

/// Which requests go on which nodes. It names no core or GPU, since the controller picks those.
#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    /// The nodes in use, with their tenants in order and what the model expects them to cost.
    pub nodes: BTreeMap<NodeId, (Vec<Tenant>, NodeCost)>,
    pub score: Score,
    /// No answer to the same problem has a lower score.
    pub bound: Score,
    pub found_by: Stage,
    /// The stage that the bound rests on, tie-breaks aside.
    pub bound_by: Stage,
}

impl Assignment {
    pub fn is_proved(&self) -> bool {
        self.score == self.bound
    }
}

/// What a proof that nothing fits rests on.
#[derive(Clone, Debug)]
pub(crate) struct Infeasible {
    /// These cannot all be placed, whatever becomes of the others.
    pub demands: Vec<DemandId>,
    pub proved_by: Stage,
}

#[derive(Clone, Debug)]
pub(crate) enum SolveResult {
    Placed(Assignment),
    Infeasible(Infeasible),
    /// The search ended with neither a placement nor a proof.
    Unknown,
}

impl SolveResult {
    /// Notes that its bound or its proof needed this stage too.
    pub(super) fn resting_on(mut self, stage: Stage) -> Self {
        match &mut self {
            Self::Placed(assignment) => assignment.bound_by = assignment.bound_by.max(stage),
            Self::Infeasible(proof) => proof.proved_by = proof.proved_by.max(stage),
            Self::Unknown => {}
        }
        self
    }
}
