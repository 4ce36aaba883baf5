//! What planning returns.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Serialize;

use super::Conflict;
use crate::cluster::{GpuCount, Holding, Megabytes, NodeId, Schedule, Time, Warning};
use crate::command::Command;
use crate::request::{Batch, Problem};

#[derive(Debug)]
pub(crate) struct Plan {
    pub outcome: Outcome,
    pub warnings: Vec<Warning>,
}

#[derive(Debug)]
pub(crate) enum Outcome {
    Placed(Placed),
    Infeasible { conflict: Conflict, repairs: Vec<Repair> },
    Unknown { doubt: Doubt, repairs: Vec<Repair> },
}

#[derive(Debug)]
pub(crate) struct Placed {
    pub placements: Vec<Placement>,
    pub steps: Vec<Step>,
    /// Optional requests that got no place.
    pub left_out: Vec<String>,
    /// The replayed plan meets the bound of the model without cuts.
    pub optimal: bool,
    pub totals: Totals,
}

impl Placed {
    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        self.steps.iter().flat_map(|step| &step.commands)
    }
}

/// One request on one node.
#[derive(Clone, Debug)]
pub(crate) struct Placement {
    pub request: String,
    pub node: NodeId,
    pub holding: Holding,
    pub whole_node: bool,
    pub memory: Option<Megabytes>,
    pub schedule: Schedule,
    /// Later than the start if that is pulled forward.
    pub whole_from: Time,
    /// The ids are the same whatever Slurm hides.
    pub exact: bool,
    /// It wanted `prefer-local` and may not get it.
    pub split: bool,
    pub existing: bool,
    pub gpus_enforced: Enforced,
    /// Why the GPUs are not surely held, with the remedy.
    pub leak: Option<Warning>,
}

impl Placement {
    /// Slurm holds no memory, but nobody else runs on a whole node.
    pub fn memory_enforced(&self) -> Enforced {
        if self.whole_node { Enforced::Yes } else { Enforced::No }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Enforced {
    Yes,
    No,
    Unknown,
}

/// Commands, and what the controller must show once they have run.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub commands: Vec<Command>,
    pub read_back: Option<ReadBack>,
}

#[derive(Clone, Debug)]
pub(crate) struct ReadBack {
    pub name: String,
    pub nodes: Vec<NodeId>,
    pub schedule: Schedule,
    /// Over all nodes, as `scontrol` prints them.
    pub cores: usize,
    pub gpus: Option<GpuCount>,
    /// For each node, the cores per socket that the plan allows for. Empty for whole nodes.
    pub splits: Vec<(NodeId, BTreeSet<Vec<usize>>)>,
}

/// The objectives' values over the whole cluster.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Totals {
    pub stranded_gpus: usize,
    pub nodes: usize,
}

impl Totals {
    pub(super) fn of(problem: &Problem<'_>, placements: &[Placement]) -> Self {
        let (cluster, instant) = (problem.cluster, problem.latest_start());
        let by_node = placements.iter().into_group_map_by(|placement| placement.node);
        let stranded = cluster.nodes.ids().map(|node| {
            let old = cluster.estimate_on(node).map(|(reservation, holding)| (&reservation.schedule, holding));
            let new =
                by_node.get(&node).into_iter().flatten().map(|placement| (&placement.schedule, &placement.holding));
            let mut reserved = Holding::default();
            let active = old.chain(new).filter(|(schedule, _)| schedule.covers(instant, &cluster.clock));
            active.for_each(|(_, holding)| reserved.add(holding));
            cluster.nodes[node].stranded_gpus(&reserved.cores, &reserved.gpus)
        });
        Self {
            stranded_gpus: stranded.sum(),
            nodes: by_node.keys().filter(|&&node| problem.is_untouched(node)).count(),
        }
    }
}

/// Why there is neither a plan nor a proof that none exists.
#[derive(Clone, Debug)]
pub(crate) struct Doubt {
    pub why: Why,
    /// The requests whose commands did not replay.
    pub requests: Vec<String>,
    pub causes: Vec<Warning>,
    /// Every way to make the amounts fit breaks rule `socket-fit`, so no search would find commands.
    pub always_refused: bool,
}

impl Doubt {
    pub fn time_limit() -> Self {
        Self::because(Why::TimeLimit, Vec::new(), Vec::new())
    }

    pub fn because(why: Why, requests: Vec<String>, causes: Vec<Warning>) -> Self {
        Self { why, requests, causes, always_refused: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Why {
    TimeLimit,
    NoCommandFound,
    NotModelled,
}

/// A change after which everything plans.
#[derive(Debug)]
pub(crate) struct Repair {
    pub summary: String,
    /// The edited requests, unless the change is to the cluster.
    pub batch: Option<Batch>,
    pub commands: Vec<Command>,
}
