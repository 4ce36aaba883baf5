//! What planning returns.

use std::collections::HashMap;

use itertools::Itertools;
use serde::Serialize;

use super::existing::Difference;
use super::owner::{self, Home, OwnerCheck};
use super::{Conflict, Downtime, Impact, OwnerJob, Repair, Setup};
use crate::cluster::{
    Cluster, Extent, Holding, Label, Megabytes, NodeId, Reservation, Schedule, Taken, Time,
    TresAmounts, Trimmings, Warning,
};
use crate::command::{Before, Command, Remedy, Step};
use crate::deadline::is_interrupted;
use crate::request::objective::{NodeAfter, PerObjective};
use crate::request::{Batch, Objective, Problem, Request};
use crate::solver::{Goal, Infeasible, Stage};

#[derive(Debug)]
pub(crate) struct Plan {
    pub outcome: Outcome,
    pub warnings: Vec<Warning>,
    /// The existing reservations that it alters.
    pub changes: Vec<Alteration>,
    /// Those same reservations and their stand-ins, as the plan found them.
    pub before: Vec<Before>,
    /// The entries of the file whose time is over.
    pub ended: Vec<String>,
    /// Advice about the file, as opposed to warnings about the cluster.
    pub notes: Vec<String>,
    /// Ways to keep other jobs off budgeted memory. They are never part of its commands.
    pub protections: Vec<Remedy>,
    pub owner_jobs: Vec<OwnerJob>,
    pub setup: Option<Setup>,
    /// For a placement whose GPUs can leak, edits to the requests after which they cannot.
    pub alternatives: Vec<Repair>,
    /// `None` unless there is a placement, and the queue was looked at.
    pub impact: Option<Impact>,
}

/// How an existing reservation is brought into line with its request.
#[derive(Clone, Debug)]
pub(crate) struct Alteration {
    pub name: String,
    pub means: Means,
    pub differences: Vec<Difference>,
    /// What becomes of its jobs, and anything that is lost.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Means {
    Update,
    Replace,
    Delete,
}

impl Plan {
    pub fn new(warnings: Vec<Warning>, outcome: Outcome) -> Self {
        Self {
            outcome,
            warnings,
            changes: Vec::new(),
            before: Vec::new(),
            ended: Vec::new(),
            notes: Vec::new(),
            protections: Vec::new(),
            owner_jobs: Vec::new(),
            setup: None,
            alternatives: Vec::new(),
            impact: None,
        }
    }
}

#[derive(Debug)]
pub(crate) enum Outcome {
    Placed(Placed),
    /// The `others` have no request in common with the `conflict` or with each other.
    Infeasible {
        conflict: Conflict,
        others: Vec<Conflict>,
        repairs: Vec<Repair>,
    },
    Unknown {
        undecided: Undecided,
        repairs: Vec<Repair>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Placed {
    pub placements: Vec<Placement>,
    pub license_holds: Vec<LicenseHold>,
    /// What each new entry of maintenance costs.
    pub maintenance: Vec<Downtime>,
    pub steps: Vec<Step>,
    /// Optional requests that got no place.
    pub left_out: Vec<String>,
    /// `None` if the replayed plan meets the bound of the model without cuts, and so is optimal.
    pub gap: Option<OptimalityGap>,
    pub totals: Totals,
    pub stages: Stages,
}

/// Which of the solver's stages a placement is owed to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stages {
    pub found_by: Stage,
    /// The stage that gave the bound, whether or not the placement meets it.
    pub bound_by: Stage,
}

/// Why there is no placement.
pub(crate) enum Failure {
    Infeasible(Proof),
    Unknown(Undecided),
}

impl Failure {
    /// Those that it is blamed on, or none if that is not known.
    pub fn requests(self) -> Vec<String> {
        match self {
            Self::Infeasible(proof) => proof.requests,
            Self::Unknown(undecided) => undecided.requests,
        }
    }
}

/// What a proof that nothing fits rests on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Proof {
    /// The requests that it needs, or none if that is not known.
    pub requests: Vec<String>,
    pub stage: Stage,
}

impl Proof {
    pub fn of(problem: &Problem<'_>, infeasible: &Infeasible) -> Self {
        Self { requests: problem.names(&infeasible.demands), stage: infeasible.proved_by }
    }
}

impl Placed {
    pub fn nothing(cluster: &Cluster) -> Self {
        Self {
            placements: Vec::new(),
            license_holds: Vec::new(),
            maintenance: Vec::new(),
            steps: Vec::new(),
            left_out: Vec::new(),
            gap: None,
            totals: Totals(
                PerObjective::default(),
                PerObjective::of_all(|one| one.is_measured_on(cluster)),
            ),
            stages: Stages::default(),
        }
    }

    /// Puts the placements into the order of the file, and those of one entry into that of time.
    pub fn sort(&mut self, batch: &Batch) {
        let positions: HashMap<_, _> = batch.requests.iter().map(Request::entry).zip(0..).collect();
        self.placements.sort_by_cached_key(|made| {
            // By length first, so that the tenth part comes after the ninth.
            let name = made.entry.is_some().then(|| (made.request.len(), made.request.clone()));
            (positions[made.entry()], made.schedule.start, name, made.node)
        });
    }

    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        self.steps.iter().flat_map(|step| &step.commands)
    }

    pub fn is_empty(&self) -> bool {
        self.placements.is_empty() && self.license_holds.is_empty()
    }

    /// Whether the entry has anything in it.
    pub fn has(&self, entry: &str) -> bool {
        self.nodes_of(entry).next().is_some()
            || self.license_holds.iter().any(|hold| hold.entry == entry)
    }

    /// The nodes that the request has.
    pub fn nodes_of<'s>(&'s self, request: &'s str) -> impl Iterator<Item = NodeId> + 's {
        let own = self.placements.iter().filter(move |placement| placement.entry() == request);
        own.map(|placement| placement.node)
    }

    /// That of the entry's first reservation.
    pub fn schedule_of(&self, entry: &str) -> Option<Schedule> {
        let on_nodes = self.placements.iter().map(|made| (made.entry(), made.schedule));
        let alone = self.license_holds.iter().map(|hold| (hold.entry.as_str(), hold.schedule));
        on_nodes.chain(alone).find(|(own, _)| *own == entry).map(|(_, schedule)| schedule)
    }

    /// The reservations that its steps make, as a later snapshot would show them.
    pub fn reservations(&self) -> impl Iterator<Item = Reservation> {
        let by_name = self.placements.iter().into_group_map_by(|placement| &placement.request);
        self.steps.iter().filter_map(move |step| {
            let made = step.read_back.as_ref()?;
            let mut creates = step.commands.iter().filter_map(Command::as_create);
            let create = creates.find(|create| create.name == made.name)?;
            let own = by_name.get(&made.name).into_iter().flatten();
            let core_ids = own.map(|placement| (placement.node, placement.holding.cores.clone()));
            let partial = Extent::Partial {
                cores: made.cores,
                core_ids: core_ids.collect(),
                gpus: Vec::from_iter(made.gpus.clone()),
            };
            Some(Reservation {
                name: made.name.clone(),
                schedule: made.schedule,
                nodes: made.nodes.clone(),
                extent: if create.amount.is_none() { Extent::WholeNodes } else { partial },
                shards: made.shards,
                flags: create.flags.clone(),
                access: create.access.clone(),
                partition: made.partition.clone(),
                comment: Some(create.comment.unwrap_or_default()),
                label: Label { is_unfinished: false, ..create.label.clone() },
                trimmings: Trimmings { settings: made.settings.clone(), ..Trimmings::default() },
                planned_ids: Default::default(),
            })
        })
    }
}

/// A reservation of licences alone, which has no node and so no [`Placement`].
#[derive(Clone, Debug)]
pub(crate) struct LicenseHold {
    pub name: String,
    pub entry: String,
    pub licenses: TresAmounts,
    pub schedule: Schedule,
    pub existing: bool,
}

impl LicenseHold {
    pub fn of(request: &Request, schedule: Schedule, existing: bool) -> Self {
        let Request { name, licenses, .. } = request.clone();
        Self { name, entry: request.entry().to_owned(), licenses, schedule, existing }
    }
}

/// The first goal in which a better plan has not been ruled out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OptimalityGap {
    pub goal: Goal,
    pub reached: usize,
    /// No plan that is as good in the earlier goals has less.
    pub at_least: usize,
}

impl OptimalityGap {
    /// The most that could be saved, as a share of what was reached.
    pub fn relative(self) -> f64 {
        (self.reached - self.at_least) as f64 / self.reached.max(1) as f64
    }
}

/// What a search is busy with, for whoever is waiting.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Progress {
    Placing,
    Replaying,
    /// There is a checked plan on this many nodes.
    Improving(usize),
    Conflict,
    Repairs,
}

/// One request on one node.
#[derive(Clone, Debug)]
pub(crate) struct Placement {
    /// The name of its reservation, which is that of its request unless that has several.
    pub request: String,
    /// The name of its request, if that is another.
    pub entry: Option<String>,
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
    /// It is a whole node, for a request without GPUs.
    pub locks_gpus: bool,
    pub owner: OwnerCheck,
    pub gpus_enforced: Enforced,
    /// Why the GPUs are not surely held, with the remedy.
    pub leak: Option<Warning>,
}

impl Placement {
    /// The name that its request has in the file.
    pub fn entry(&self) -> &str {
        self.entry.as_ref().unwrap_or(&self.request)
    }

    pub fn home(&self) -> Option<&Home> {
        self.owner.as_ref().as_ref().ok()
    }

    /// Why the owner's job may not start. Only a fence, or a reservation that exists already, can
    /// have no home.
    pub fn doubts(&self) -> &[Warning] {
        self.owner.as_ref().as_ref().map_or_else(|bars| bars, |home| &home.doubts)
    }

    /// Whether the owner's job of the request's whole shape can start in it.
    pub fn usable(&self, cluster: &Cluster) -> Enforced {
        let is_in_time = self.whole_from < self.schedule.end;
        if self.doubts().is_empty() && is_in_time && !owner::is_overrun(cluster, self) {
            Enforced::Yes
        } else {
            Enforced::Unknown
        }
    }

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

/// Each objective's value over the whole cluster, whether or not it was minimised. The second
/// field says which of them the cluster gives a value at all.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Totals(pub PerObjective<usize>, PerObjective<bool>);

/// An object with each objective's key.
impl Serialize for Totals {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.measured().map(|one| (one.key(), one.shown(self.0[one]))))
    }
}

impl Totals {
    fn measured(&self) -> impl Iterator<Item = Objective> {
        Objective::ALL.iter().copied().filter(|&objective| self.1[objective])
    }

    /// For example `0 stranded GPUs, 1 node newly reserved`.
    pub fn in_words(&self) -> String {
        self.measured().map(|objective| objective.total_in_words(self.0[objective])).join(", ")
    }

    pub fn of(problem: &Problem<'_>, placements: &[Placement]) -> Self {
        let cluster = problem.cluster;
        let instant = problem.latest_start();
        let by_node = by_node(placements);
        let mut totals = PerObjective::default();
        for node in cluster.nodes.ids() {
            let new = by_node.get(&node);
            let left = leftover(cluster, node, instant, new.into_iter().flatten().copied());
            for &objective in Objective::ALL {
                totals[objective] += objective.leftover_cost(&left);
                if new.is_some() {
                    totals[objective] += objective.opening_cost(&problem.node_before(node));
                }
            }
        }
        Self(totals, PerObjective::of_all(|objective| objective.is_measured_on(cluster)))
    }
}

/// What the node has left, id by id, with these placements on it.
pub(super) fn leftover<'p>(
    cluster: &'p Cluster,
    node: NodeId,
    instant: Time,
    placements: impl Iterator<Item = &'p Placement> + Clone,
) -> NodeAfter {
    let is_used = placements.clone().next().is_some();
    let active = placements.clone().filter(|one| one.schedule.covers(instant, &cluster.clock));
    let taken = active.map(|Placement { holding, whole_node, memory, .. }| {
        let first = holding.gpus.iter().next();
        Taken {
            whole_node: *whole_node,
            gpus: first.map(|gpu| (&cluster.nodes[node].gpu(gpu).kind, holding.gpus.len())),
            cores: holding.cores.len(),
            memory: memory.unwrap_or_default(),
        }
    });
    let spare = is_used.then(|| cluster.spare(node, instant)).flatten();
    let lost_capacity = spare.map_or(0, |spare| spare.loss(taken));
    // A socket with fewer usable cores than GPUs strands some even on a node with no reservation.
    let may_strand = is_used
        || cluster.reservations_on(node).next().is_some()
        || cluster.nodes[node].may_lack_cores();
    let stranded = may_strand.then(|| stranded_gpus(cluster, node, instant, placements));
    NodeAfter { stranded_gpus: stranded.unwrap_or(0), lost_capacity }
}

pub(crate) fn by_node(placements: &[Placement]) -> HashMap<NodeId, Vec<&Placement>> {
    placements.iter().into_group_map_by(|placement| placement.node)
}

/// The GPUs that have no core left on their socket, with the node's own reservations at their
/// likeliest ids and these placements on it.
pub(crate) fn stranded_gpus<'p>(
    cluster: &'p Cluster,
    node: NodeId,
    instant: Time,
    placements: impl IntoIterator<Item = &'p Placement>,
) -> usize {
    let is_active = |schedule: &Schedule| schedule.covers(instant, &cluster.clock);
    let hardware = &cluster.nodes[node];
    let mut reserved = Holding::default();
    cluster
        .estimate_on(node)
        .filter(|(held, _)| is_active(&held.schedule))
        .for_each(|(_, holding)| reserved.add(holding));
    for placement in placements.into_iter().filter(|placement| is_active(&placement.schedule)) {
        if placement.locks_gpus {
            return hardware.gpus.len();
        }
        reserved.add(&placement.holding);
    }
    hardware.stranded_gpus(&reserved.cores, &reserved.gpus)
}

/// Why there is neither a plan nor a proof that none exists.
#[derive(Clone, Debug)]
pub(crate) struct Undecided {
    pub why: UndecidedReason,
    /// The requests whose commands did not replay.
    pub requests: Vec<String>,
    pub causes: Vec<Warning>,
    /// Every way to make the amounts fit breaks rule `socket-fit`, so no search would find
    /// commands.
    pub always_refused: bool,
    pub interrupted: bool,
}

impl Undecided {
    pub fn time_limit() -> Self {
        Self::because(UndecidedReason::TimeLimit, Vec::new(), Vec::new())
    }

    pub fn because(why: UndecidedReason, requests: Vec<String>, causes: Vec<Warning>) -> Self {
        Self { why, requests, causes, always_refused: false, interrupted: is_interrupted() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum UndecidedReason {
    TimeLimit,
    NoCommandFound,
    NotModelled,
    /// Only the compact model was allowed, and it would be too large to build.
    TooLarge,
}
