//! The integer programs that decide which requests go on which nodes. Two models answer the same
//! [`SolveRequest`]: the pattern model, which scales, and the compact model, which is its oracle
//! and its fallback.

mod compact;
mod components;
mod patterns;
pub(crate) mod purchase;
mod symmetry;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

pub(crate) use compact::{ModelFormat, export};
pub(crate) use components::with_competitors;
pub(crate) use patterns::{Catalogue, Fitter, SocketShare, WarmStart, precedence, shortage};
pub(crate) use symmetry::EquivalentNodes;

use crate::cluster::{GpuType, NodeId};
use crate::deadline::Deadline;
use crate::request::{Affinity, Demand, DemandId, Objective, Problem, SpanId};

/// How many nodes may be confirmed one by one just to tighten a bound.
const MOST_CONFIRMED: usize = 100;

/// With more placements than this, ranks get no solve of their own, and only order the nodes that
/// are otherwise equal.
const MOST_RANKED: usize = 200;

/// A request on a node, with the GPU type that it takes there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Tenant {
    pub demand: DemandId,
    pub gpu_type: Option<GpuType>,
    /// The span that all of the demand's nodes lie in, if it has spans. It changes nothing on any
    /// one node.
    pub span: Option<SpanId>,
}

impl Tenant {
    fn is_like(&self, other: &Self) -> bool {
        self.demand == other.demand && self.gpu_type == other.gpu_type
    }
}

/// The costs on one node that depend on which ids the controller picks, in the order in which they
/// are minimised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeCost {
    /// Zero unless it is an objective.
    pub stranded_gpus: usize,
    /// `prefer-local` requests that are not local.
    pub split: usize,
}

/// Something that a closer look at a node showed, and that holds on all nodes like it.
#[derive(Clone, Debug)]
pub(crate) struct Cut {
    pub nodes: Vec<NodeId>,
    pub tenants: Vec<Tenant>,
    /// What a node with exactly these tenants costs at least, or `None` if no node can have them
    /// all.
    pub cost: Option<NodeCost>,
}

/// The sockets from which a request with GPUs may take cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CoreSockets {
    /// The contract's own rule, on which `infeasible` and `optimal` rest.
    AnySocket,
    /// Those that could supply its GPUs. The controller takes no others (rule `socket-fit`).
    OfferingSockets,
    /// Those that do supply them. Placeholders can force nearly every such pick.
    SupplyingSockets,
}

impl CoreSockets {
    /// Whether this rules out anything that the requests' own affinity allows.
    pub fn restricts(self, problem: &Problem<'_>) -> bool {
        let may_stray = |Demand { shape, .. }: &Demand<'_>| match shape.affinity {
            _ if shape.whole_node || shape.gpus.is_none() => false,
            Affinity::OneSocket => false,
            Affinity::Local => shape.cores != shape.cores_per_gpu() * shape.gpu_count(),
            Affinity::Any | Affinity::PreferLocal => true,
        };
        self != Self::AnySocket && problem.demands.iter().any(may_stray)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SolveMode {
    /// Any placement of the required requests.
    Fit,
    /// As many optional requests as possible, and nothing more.
    Most,
    /// Optional requests, then the objectives, then affinity, then the ranks of the nodes.
    Best,
    /// How far optional requests and the objectives could be improved on, for a placement that is
    /// there already.
    Bound,
}

/// What is minimised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    /// Optional requests of this priority that are left out.
    LeftOut(i32),
    /// Beyond those that are stranded already.
    StrandedGpus,
    Nodes,
    Split,
    /// The sum of the ranks of the nodes in use, by which lighter and smaller nodes come first.
    Rank,
}

impl Goal {
    /// Whether it only decides among placements that are equal in the objectives.
    pub fn is_tie_break(self) -> bool {
        matches!(self, Self::Split | Self::Rank)
    }
}

impl SolveMode {
    /// In order of importance.
    pub fn goals(self, problem: &Problem<'_>) -> Vec<Goal> {
        let priorities = problem.demands.iter().filter_map(|demand| demand.optional);
        let optional = priorities.sorted_by_key(|&level| Reverse(level)).dedup().map(Goal::LeftOut);
        let objectives = problem.objectives.iter().map(|objective| match objective {
            Objective::StrandedGpus => Goal::StrandedGpus,
            Objective::Nodes => Goal::Nodes,
        });
        let placements: usize = problem.demands.iter().map(|demand| demand.node_count).sum();
        let is_ranked =
            placements <= MOST_RANKED && problem.cluster.nodes.hardware_index().has_ranks();
        match self {
            Self::Fit => Vec::new(),
            Self::Most => optional.collect(),
            Self::Bound => optional.chain(objectives).collect(),
            Self::Best => optional
                .chain(objectives)
                .chain([Goal::Split])
                .chain(is_ranked.then_some(Goal::Rank))
                .collect(),
        }
    }
}

/// A value for each of [`SolveMode::goals`]. Less is better, and the first difference decides.
pub(crate) type Score = Vec<isize>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Assignment {
    /// The nodes in use, with their tenants in order and what the model expects them to cost.
    pub nodes: BTreeMap<NodeId, (Vec<Tenant>, NodeCost)>,
    pub score: Score,
    /// No answer to the same solve has a lower score.
    pub bound: Score,
}

#[derive(Clone, Debug)]
pub(crate) enum SolveResult {
    Placed(Assignment),
    /// With the demands that the proof needed.
    Infeasible(Vec<DemandId>),
    /// The search ended with neither a placement nor a proof.
    Unknown,
}

/// How hard a search tries. Only the last depends on the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// Completes the start, and improves nothing.
    Patch,
    /// A fixed number of steps.
    Bounded,
    /// The same, but until the deadline while there is neither a placement nor a proof.
    Patient,
}

#[derive(Clone, Copy)]
pub(crate) struct SolveRequest<'q> {
    pub problem: &'q Problem<'q>,
    pub mode: SolveMode,
    pub core_sockets: CoreSockets,
    pub cuts: &'q [Cut],
    /// An earlier answer, of which as much is kept as costs nothing.
    pub start: Option<&'q Assignment>,
    /// What similar solves have shown, to which this one adds.
    pub warm_start: Option<&'q WarmStart>,
    pub effort: Effort,
    pub deadline: Deadline,
}

impl<'q> SolveRequest<'q> {
    /// Of the contract's model alone.
    pub fn new(problem: &'q Problem<'q>, mode: SolveMode, deadline: Deadline) -> Self {
        let core_sockets = CoreSockets::AnySocket;
        let effort = Effort::Patient;
        Self {
            problem,
            mode,
            core_sockets,
            cuts: &[],
            start: None,
            warm_start: None,
            effort,
            deadline,
        }
    }

    /// An answer for a replay to judge. A no and a bound are proofs, but the pattern model counts
    /// ids where the compact model names them, so on an irregular node its placement can be too
    /// good to be true.
    pub fn propose(&self) -> SolveResult {
        if self.deadline.has_passed() {
            return SolveResult::Unknown;
        }
        match patterns::solve(self) {
            SolveResult::Unknown => compact::solve(self),
            SolveResult::Placed(found)
                if found.score != found.bound && self.effort != Effort::Patch =>
            {
                match compact::solve(&SolveRequest { effort: Effort::Bounded, ..*self }) {
                    SolveResult::Placed(proved) if proved.score == proved.bound => {
                        SolveResult::Placed(proved)
                    }
                    _ => SolveResult::Placed(found),
                }
            }
            settled => settled,
        }
    }

    /// An answer that holds id by id: the compact model confirms each irregular node on its own.
    pub fn solve(&self) -> SolveResult {
        let equivalent = LazyCell::new(|| EquivalentNodes::of(self.problem));
        let mut cuts = self.cuts.to_vec();
        let catalogue = Catalogue::new(self.problem, self.mode, self.core_sockets);
        let mut fitter = Fitter::new(&catalogue);
        let mut confirmed = HashSet::new();
        let mut previous = None::<Assignment>;
        loop {
            let solve_request =
                SolveRequest { cuts: &cuts, start: previous.as_ref().or(self.start), ..*self };
            let assignment = match solve_request.propose() {
                SolveResult::Placed(assignment) => assignment,
                // A bound from fewer cuts still holds.
                SolveResult::Unknown if self.mode == SolveMode::Bound => {
                    return previous.map_or(SolveResult::Unknown, SolveResult::Placed);
                }
                unplaced => return unplaced,
            };
            // A bound that is met needs no more, and one on a large problem is not worth the wait.
            let is_met = self
                .start
                .is_some_and(|start| start.score[..assignment.bound.len()] <= assignment.bound[..]);
            if self.mode == SolveMode::Bound
                && (is_met || confirmed.len() + assignment.nodes.len() > MOST_CONFIRMED)
            {
                return SolveResult::Placed(assignment);
            }
            let known = cuts.len();
            for (&node, (tenants, expected)) in &assignment.nodes {
                if fitter.fits(node, tenants) == Some(true)
                    || !confirmed.insert((equivalent.to(node)[0], tenants.clone()))
                {
                    continue;
                }
                let cost = match compact::on_node(self, node, tenants) {
                    SolveResult::Placed(alone) if alone.score == alone.bound => {
                        Some(alone.nodes[&node].1)
                    }
                    SolveResult::Infeasible(_) => None,
                    _ if self.mode == SolveMode::Bound => continue,
                    _ => return SolveResult::Unknown,
                };
                if cost.is_none_or(|cost| cost > *expected) {
                    cuts.push(Cut {
                        nodes: equivalent.to(node).to_vec(),
                        tenants: tenants.clone(),
                        cost,
                    });
                }
            }
            if cuts.len() == known {
                return SolveResult::Placed(assignment);
            }
            previous = Some(assignment);
        }
    }
}
