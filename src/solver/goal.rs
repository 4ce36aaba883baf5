//! What a solve minimises, and in which order.

use std::cmp::Reverse;
use std::fmt;

use itertools::{Itertools, chain};

use super::limits::MAX_RANKED_PLACEMENTS;
use crate::request::{Demand, DemandId, Objective, Problem};

/// What a solve is for, which decides its goals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SolveMode {
    /// Any placement of the required requests.
    Fit,
    /// As many optional requests as possible, and nothing more.
    Most,
    /// The optional requests, then the objectives, and then the tie-breaks.
    Best,
    /// A lower bound on the optional requests and the objectives, for a placement that is there
    /// already.
    Bound,
}

/// One level of the lexicographic minimisation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    /// The optional requests of this priority that are left out.
    LeftOut(i32),
    /// What the plan adds to the cluster's total, which can be less than nothing.
    Objective(Objective),
    /// The placements of `prefer-local` requests whose cores are not beside their GPUs.
    Split,
    /// The sum of the levels of the switches or blocks that hold each request.
    Spread,
    /// The nodes that totals are on, each counted once for every total.
    Pieces,
    /// The nodes that one total is on. It is never minimised, and only limited by `max_nodes`.
    NodesOf(DemandId),
    /// The sum of the ranks of the nodes in use, by which lighter and smaller nodes come first.
    Rank,
    /// The hours for which GPUs stand idle before maintenance, which has a program of its own.
    IdleGpus,
    /// The same for nodes.
    IdleNodes,
}

/// A value for each of [`SolveMode::goals`]. Less is better, and the first difference decides.
pub(crate) type Score = Vec<isize>;

impl Goal {
    /// Whether it only decides among placements that are equal in the objectives.
    pub fn is_tie_break(self) -> bool {
        !matches!(self, Self::LeftOut(_) | Self::Objective(_))
    }

    /// Its values count this many parts of a whole unit.
    pub fn parts(self) -> usize {
        if let Self::Objective(objective) = self { objective.parts() } else { 1 }
    }

    /// A value of it as the user is shown it.
    pub fn shown(self, value: usize) -> serde_json::Value {
        if let Self::Objective(objective) = self { objective.shown(value) } else { value.into() }
    }

    /// Its name in JSON.
    pub fn key(self) -> &'static str {
        match self {
            Self::LeftOut(_) => "left_out",
            Self::Objective(objective) => objective.key(),
            Self::Split => "split",
            Self::Spread => "spread",
            Self::Pieces => "pieces",
            Self::NodesOf(_) => "max_nodes",
            Self::Rank => "rank",
            Self::IdleGpus => "idle_gpu_hours",
            Self::IdleNodes => "idle_node_hours",
        }
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LeftOut(priority) => write!(f, "left_out[priority {priority}]"),
            other => f.write_str(other.key()),
        }
    }
}

impl SolveMode {
    /// The most important comes first.
    pub fn goals(self, problem: &Problem<'_>) -> Vec<Goal> {
        let priorities = problem.demands.iter().filter_map(|demand| demand.optional);
        let left_out = priorities.sorted_by_key(|&level| Reverse(level)).dedup().map(Goal::LeftOut);
        let objectives = problem.objectives.iter().copied().map(Goal::Objective);
        match self {
            Self::Fit => Vec::new(),
            Self::Most => left_out.collect(),
            Self::Bound => chain!(left_out, objectives).collect(),
            Self::Best => {
                let is_ranked = problem.placement_count() <= MAX_RANKED_PLACEMENTS
                    && problem.cluster.nodes.hardware_index().has_ranks();
                let rank = is_ranked.then_some(Goal::Rank);
                let spread = problem.demands.iter().any(Demand::has_levels).then_some(Goal::Spread);
                let pieces = problem.demands.iter().any(Demand::is_total).then_some(Goal::Pieces);
                chain!(left_out, objectives, [Goal::Split], spread, pieces, rank).collect()
            }
        }
    }
}

/// A score for the log, such as `stranded_gpus 0, nodes 3`. It costs nothing unless it is printed.
pub(crate) struct NamedScore<'s>(pub &'s [Goal], pub &'s [isize]);

impl fmt::Display for NamedScore<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(goals, score) = self;
        if goals.is_empty() {
            return f.write_str("a placement");
        }
        let pairs = goals.iter().zip(*score).map(|(goal, value)| format!("{goal} {value}"));
        write!(f, "{}", pairs.format(", "))
    }
}
