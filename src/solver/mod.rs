//! The integer program that decides which requests go on which nodes.

mod candidates;
mod node_rows;
mod program;
mod reference;
mod shortlist;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub(crate) use candidates::{Likeness, fits_alone};
pub(crate) use shortlist::solve;

use crate::cluster::{GpuType, NodeId};
use crate::request::DemandId;

/// The moment by which the whole command has to be done.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline(Instant);

impl Deadline {
    pub fn after(limit: Duration) -> Self {
        // A year stands in for limits too long for the clock to hold.
        Self(Instant::now() + limit.min(Duration::from_secs(365 * 86_400)))
    }

    pub fn left(self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }

    pub fn has_passed(self) -> bool {
        self.left().is_zero()
    }
}

/// A request on a node, with the GPU type that it takes there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Tenant {
    pub demand: DemandId,
    pub gpu_type: Option<GpuType>,
}

/// The costs on one node that depend on which ids the controller picks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct NodeCost {
    pub stranded_gpus: usize,
    /// `prefer-local` requests that are not local.
    pub split: usize,
}

/// Something that a replay showed and the model cannot know.
#[derive(Clone, Debug)]
pub(crate) enum Cut {
    /// No commands put these tenants together on this node.
    Refused { node: NodeId, tenants: Vec<Tenant> },
    /// With exactly these tenants, the node costs at least this.
    Costs { node: NodeId, tenants: Vec<Tenant>, cost: NodeCost },
    /// A request takes cores only from sockets that can supply its GPUs (rule `socket-fit`).
    SocketFit,
    /// No commands make all of these placements at once.
    Together(Vec<(NodeId, Tenant)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Aim {
    /// Any placement of the required requests.
    Fit,
    /// As many optional requests as possible, and nothing more.
    Most,
    /// Optional requests, then the objectives, then locality.
    Best,
}

/// What is minimised, in order of importance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    /// Optional requests of this priority that are left out.
    LeftOut(i32),
    StrandedGpus,
    Nodes,
    Split,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Assignment {
    /// The nodes in use, with their tenants in order and what the model expects them to cost.
    pub nodes: BTreeMap<NodeId, (Vec<Tenant>, NodeCost)>,
    /// Comparable between solves of one problem, though not to totals over the cluster.
    pub score: Vec<(Goal, usize)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Solved {
    Optimal(Assignment),
    /// Time ran out before optimality was proved.
    Feasible(Assignment),
    Infeasible,
    /// Time ran out with neither a placement nor a proof.
    Unknown,
}
