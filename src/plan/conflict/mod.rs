//! Why requests do not fit, and what to do about it. A *conflict* is an irreducible infeasible set
//! of requests, of their parts and of blockers.
//!
//! [`filter`] finds one conflict, and [`separate`] all that a file has. [`elimination`] and
//! [`supply`] work out what explains one, [`repair`] finds the ways out, and [`answer`] runs these
//! in turn.

pub(super) mod answer;
pub(crate) mod elimination;
mod filter;
pub(super) mod repair;
mod separate;
pub(crate) mod supply;

use std::sync::Arc;

use super::starts::{FitVerdict, Settled, StartSearch};
use super::{Owner, Planner, Undecided, UndecidedReason, owner};
use crate::cluster::{Cluster, IdSet, JobId, NodeId, Rule, Schedule, Time, TresAmounts, Warning};
use crate::request::{Affinity, Blocker, Demand, LicenseRow, Problem, Request, Shape, Start};
use crate::solver::{CoreSockets, SolveMode, SolveRequest, Stage, WarmStart};
use elimination::{Elimination, Nearest};
use repair::Repair;
use supply::{Pool, Supply};

#[derive(Debug)]
pub(crate) struct Conflict {
    /// Every deletion was checked to the end.
    pub minimal: bool,
    /// The requests that fail together even on the empty cluster, if any do. They can be more than
    /// `needs`.
    pub hopeless: Vec<String>,
    /// It would fit once jobs and reservations have ended by themselves, or that is not known.
    pub waiting_helps: bool,
    pub needs: Vec<Need>,
    pub blockers: Vec<Blocker>,
    /// The jobs behind [`Blocker::Jobs`], on the nodes that would otherwise do.
    pub jobs: Vec<JobId>,
    pub supplies: Vec<Supply>,
    /// The licence that is short, if one is.
    pub licenses: Option<Box<LicenseRow>>,
    /// For maintenance, the first time by which it could be over, if there is any.
    pub soonest_end: Option<Time>,
    /// For several requests.
    pub pool: Option<Box<Pool>>,
    /// For a single request.
    pub nearest: Option<Box<Nearest>>,
    /// Other requests that need the nodes of its `pool`.
    pub rivals: Vec<String>,
    /// The file has further conflicts, which were not told apart from this one.
    pub hides_more: bool,
    /// The cheapest comes first. One of each conflict's makes the whole file fit, so their commands
    /// are only those that change the cluster first.
    pub ways_out: Vec<Repair>,
    /// The stage that proved the whole file infeasible.
    pub proved_by: Stage,
}

impl Conflict {
    pub fn requests(&self) -> Vec<String> {
        self.needs.iter().map(|need| need.name.clone()).collect()
    }

    /// The requests that may have to give way.
    fn with_rivals(&self) -> Vec<String> {
        [self.requests(), self.rivals.clone()].concat()
    }

    /// Why it is no proof after all, if it is not.
    pub fn undecided(&self, problem: &Problem<'_>) -> Option<Undecided> {
        let is_open = |need: &&Need| {
            let mut demands = problem.demands.iter().filter(|demand| demand.name() == need.name);
            need.parts.contains(&Part::Site)
                && demands.any(|demand| demand.usability.has_more_spans)
        };
        let name = &self.needs.iter().find(is_open)?.name;
        let fact = "its nodes must be in as few blocks as can hold them, and the roomiest blocks \
                    do not have enough";
        let cause = Rule::TopologySpan
            .says(format!("{name}: {fact}. There are too many other choices to try them all"));
        Some(Undecided::because(UndecidedReason::NotModelled, self.requests(), vec![cause]))
    }
}

/// A request, cut down to the parts that take part in the conflict.
#[derive(Debug)]
pub(crate) struct Need {
    pub name: String,
    pub parts: Vec<Part>,
    pub shape: Shape,
    pub allowed: IdSet<NodeId>,
    /// For a total, its GPUs.
    pub node_count: usize,
    pub is_total: bool,
    pub shards: Option<usize>,
    pub max_nodes: Option<usize>,
    pub licenses: TresAmounts,
    pub at_most: Option<usize>,
    pub not_before: Option<Time>,
    pub end_by: Option<Time>,
    /// How many more reservations its series has after the first.
    pub later_dates: usize,
    pub apart_from: Vec<String>,
    /// For `earliest`, from the last start that was tried.
    pub schedule: Schedule,
    pub earliest: bool,
    /// What is behind [`Part::Site`].
    pub obstacles: Vec<Warning>,
    /// Only a conflict of a few different needs has these.
    pub elimination: Option<Elimination>,
}

/// One of the things that a request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    WholeNode,
    Gpus,
    Cores,
    Memory,
    Affinity,
    Nodes,
    ApartFrom,
    /// The site must be able to hold it, and its owner's job must run in it.
    Site,
    Links,
    MaxNodes,
    Licenses,
    /// Only maintenance has this.
    AtMost,
}

impl Need {
    /// The demand with these of its parts.
    pub(super) fn of(demand: &Demand<'_>, parts: Vec<Part>) -> Self {
        Self {
            parts,
            shape: demand.shape.clone(),
            allowed: demand.allowed.clone(),
            node_count: demand.node_count,
            max_nodes: demand.max_nodes,
            schedule: demand.schedule,
            later_dates: demand.later.len(),
            ..Self::of_request(demand.request, demand.schedule)
        }
    }

    /// All that does not depend on what a search has left of it.
    pub(super) fn of_request(request: &Request, schedule: Schedule) -> Self {
        Self {
            name: request.name.clone(),
            parts: Vec::new(),
            shape: request.shape.clone(),
            allowed: IdSet::default(),
            node_count: request.units(),
            is_total: request.total.is_some(),
            shards: request.shards,
            max_nodes: None,
            licenses: request.licenses.clone(),
            at_most: request.at_most,
            not_before: request.not_before,
            end_by: request.end_by,
            later_dates: 0,
            apart_from: Vec::new(),
            schedule,
            earliest: request.start == Start::Earliest,
            obstacles: Vec::new(),
            elimination: None,
        }
    }
}

impl Part {
    /// What is deleted first is least likely to stay, so the plainest explanations come last.
    const DELETION_ORDER: [Self; 11] = [
        Self::Site,
        Self::Licenses,
        Self::MaxNodes,
        Self::Links,
        Self::ApartFrom,
        Self::Affinity,
        Self::Memory,
        Self::Cores,
        Self::Gpus,
        Self::WholeNode,
        Self::Nodes,
    ];

    /// The parts that a search for a repair can do without while they are in no conflict.
    const RELAXABLE: [Self; 3] = [Self::Affinity, Self::Memory, Self::Cores];

    /// The parts that are counted.
    const AMOUNTS: [Self; 3] = [Self::Gpus, Self::Cores, Self::Memory];

    /// GPUs, cores or megabytes on one node.
    fn amount(self, shape: &Shape) -> u64 {
        match self {
            Self::Gpus => shape.gpu_count() as u64,
            Self::Cores => shape.cores as u64,
            Self::Memory => shape.memory.unwrap_or_default().0,
            _ => 0,
        }
    }

    fn is_in(self, problem: &Problem<'_>, demand: &Demand<'_>) -> bool {
        match self {
            Self::Site => demand.usability.restricts(),
            Self::Links => demand.shape.needs_links(),
            Self::MaxNodes => demand.max_nodes.is_some(),
            Self::Licenses => demand.needs_licenses,
            Self::AtMost => false,
            Self::WholeNode => demand.shape.whole_node,
            Self::Gpus => demand.shape.gpus.is_some(),
            Self::Cores => demand.shape.cores > 0,
            Self::Memory => demand.shape.memory.is_some(),
            Self::Affinity => demand.shape.affinity.is_required(),
            Self::Nodes => demand.allowed.len() < problem.cluster.nodes.len(),
            Self::ApartFrom => {
                demand.keeps_apart
                    && (!demand.apart_nodes.is_empty()
                        || problem.demands.iter().any(|other| demand.avoids(other)))
            }
        }
    }

    /// Takes the part off the demand, and leaves what the site made of it.
    fn strip(self, cluster: &Cluster, demand: &mut Demand<'_>) {
        match self {
            Self::WholeNode => demand.shape.whole_node = false,
            Self::Gpus => demand.shape.gpus = None,
            Self::Cores => demand.shape.cores = 0,
            Self::Memory => demand.shape.memory = None,
            Self::Affinity => demand.shape.affinity = Affinity::Any,
            Self::Site => demand.usability = Arc::default(),
            Self::Nodes => demand.allowed = cluster.nodes.ids().collect(),
            Self::ApartFrom => demand.keeps_apart = false,
            Self::Links => demand.shape.gpus.iter_mut().for_each(|gpus| gpus.linked = false),
            Self::MaxNodes => demand.max_nodes = None,
            Self::Licenses => demand.needs_licenses = false,
            Self::AtMost => {}
        }
    }

    fn delete<'a>(self, problem: &mut Problem<'a>, position: usize) {
        let demand: &mut Demand<'a> = &mut problem.demands[position];
        self.strip(problem.cluster, demand);
        // A site can bar a request for its GPUs alone, so what is left of it is judged anew.
        if demand.usability.restricts() {
            demand.usability = Arc::new(
                owner::Site::of(problem.cluster).usability(&owner_of(problem.cluster, demand)),
            );
        }
    }
}

/// How much of the cluster a demand takes, for choosing among requests.
fn size(demand: &Demand<'_>) -> impl Ord + use<> {
    let Shape { whole_node, cores, .. } = demand.shape;
    let gpus = demand.shape.gpu_count();
    [usize::from(whole_node), gpus, cores].map(|amount| amount.saturating_mul(demand.node_count))
}

/// The owner of what is left of a request.
fn owner_of<'a>(cluster: &'a Cluster, demand: &'a Demand<'_>) -> Owner<'a> {
    let whole = Owner::of_request(cluster, demand.request);
    let partition = whole.partition.filter(|_| demand.allowed.len() < cluster.nodes.len());
    Owner { shape: &demand.shape, partition, ..whole }
}

/// What the model alone says of the required requests, and the starts at which it said so.
pub(super) fn fits<'a>(planner: &Planner<'_>, problem: &Problem<'a>) -> (FitVerdict, Problem<'a>) {
    fits_with(planner, problem, &WarmStart::default())
}

fn fits_with<'a>(
    planner: &Planner<'_>,
    problem: &Problem<'a>,
    warm_start: &WarmStart,
) -> (FitVerdict, Problem<'a>) {
    let judge = |problem: &Problem<'_>, mode| {
        let solve_request =
            SolveRequest { warm_start: Some(warm_start), ..planner.solve_request(problem, mode) };
        FitVerdict::of(solve_request.solve(), problem)
    };
    let start_search = StartSearch { planner, core_sockets: CoreSockets::AnySocket, judge: &judge };
    match start_search.settle(&problem.required()) {
        Settled::At(settled) => (judge(&settled, SolveMode::Fit), settled),
        Settled::Stuck(stuck, verdict) => (verdict, stuck),
    }
}
