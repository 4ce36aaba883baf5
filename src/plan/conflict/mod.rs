//! An irreducible infeasible set of requests, of their parts and of blockers. It is found by a
//! deletion filter, which takes out one at a time and keeps it out if the rest still does not fit.

pub(super) mod answer;
pub(super) mod repair;
pub(crate) mod supply;

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::starts::{FitVerdict, Settled, StartSearch};
use super::{Owner, Planner, Proof, Undecided, UndecidedReason, owner};
use crate::cluster::{Cluster, IdSet, JobId, NodeId, Rule, Schedule, Warning};
use crate::request::{Affinity, Blocker, Demand, Problem, Shape, Start};
use crate::solver::{CoreSockets, SolveMode, SolveRequest, Stage, WarmStart};
use supply::Supply;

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
    /// The jobs behind [`Blocker::Jobs`].
    pub jobs: Vec<JobId>,
    pub supplies: Vec<Supply>,
    /// The stage that proved the whole file infeasible.
    pub proved_by: Stage,
}

impl Conflict {
    pub fn requests(&self) -> Vec<String> {
        self.needs.iter().map(|need| need.name.clone()).collect()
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
    pub node_count: usize,
    pub apart_from: Vec<String>,
    /// For `earliest`, from the last start that was tried.
    pub schedule: Schedule,
    pub earliest: bool,
    /// What is behind [`Part::Site`].
    pub obstacles: Vec<Warning>,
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
}

impl Part {
    /// What is deleted first is least likely to stay, so the plainest explanations come last.
    const DELETION_ORDER: [Self; 8] = [
        Self::Site,
        Self::ApartFrom,
        Self::Affinity,
        Self::Memory,
        Self::Cores,
        Self::Gpus,
        Self::WholeNode,
        Self::Nodes,
    ];

    fn is_in(self, problem: &Problem<'_>, demand: &Demand<'_>) -> bool {
        match self {
            Self::Site => demand.usability.restricts(),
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

    fn delete<'a>(self, problem: &mut Problem<'a>, position: usize) {
        let demand: &mut Demand<'a> = &mut problem.demands[position];
        match self {
            Self::WholeNode => demand.shape.whole_node = false,
            Self::Gpus => demand.shape.gpus = None,
            Self::Cores => demand.shape.cores = 0,
            Self::Memory => demand.shape.memory = None,
            Self::Affinity => demand.shape.affinity = Affinity::Any,
            Self::Site => demand.usability = Arc::default(),
            Self::Nodes => demand.allowed = problem.cluster.nodes.ids().collect(),
            Self::ApartFrom => demand.keeps_apart = false,
        }
        // A site can bar a request for its GPUs alone, so what is left of it is judged anew.
        if demand.usability.restricts() {
            demand.usability = Arc::new(
                owner::Site::of(problem.cluster).usability(&owner_of(problem.cluster, demand)),
            );
        }
    }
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

/// Narrows down a problem that the `proof` has shown to be infeasible.
pub(super) fn find(planner: &Planner<'_>, problem: &Problem<'_>, proof: Proof) -> Conflict {
    let Proof { requests: needed, stage: proved_by } = proof;
    let cluster = problem.cluster;
    let named = cluster.reservations.iter().map(|held| Blocker::Reservation(held.name.clone()));
    let unavailable =
        cluster.nodes.iter().any(|node| !node.available).then_some(Blocker::UnavailableNodes);
    let blockers = named.chain(unavailable).chain([Blocker::Jobs]).collect_vec();
    let warm_start = WarmStart::default();
    let mut search =
        ConflictSearch { planner, problem: problem.required(), needed, warm_start, minimal: true };

    // If waiting cannot help, that is the conflict to show, so the search starts on the empty
    // cluster.
    let mut hopeless = Vec::new();
    if search.delete(|problem| problem.ignored.extend(blockers.iter().cloned())) {
        search.delete_requests();
        hopeless = search.problem.demands.iter().map(|demand| demand.name().to_owned()).collect();
        search.problem.ignored.clear();
    }
    let waiting_helps = hopeless.is_empty() && waiting_helps(planner, problem);
    search.delete_requests();
    search.delete_blockers(&blockers);
    for (part, position) in
        Part::DELETION_ORDER.into_iter().cartesian_product(0..search.problem.demands.len())
    {
        if part.is_in(&search.problem, &search.problem.demands[position]) {
            search.delete(|problem| part.delete(problem, position));
        }
    }
    search.conflict(hopeless, waiting_helps, blockers, proved_by)
}

/// For a problem that fits the empty cluster: whether it also fits beside what only an admin can
/// take away.
fn waiting_helps(planner: &Planner<'_>, problem: &Problem<'_>) -> bool {
    let cluster = problem.cluster;
    let (lasting, passing): (Vec<_>, Vec<_>) =
        cluster.reservations.iter().partition(|held| held.schedule.is_permanent());
    let is_out = |wanted: bool| {
        cluster.nodes.iter().any(|node| !node.available && node.is_returning() == wanted)
    };
    if lasting.is_empty() && !is_out(false) {
        return true;
    }
    let mut later = problem.required();
    later.ignored.extend(passing.iter().map(|held| Blocker::Reservation(held.name.clone())));
    later.ignored.extend(
        [Blocker::Jobs].into_iter().chain(is_out(true).then_some(Blocker::UnavailableNodes)),
    );
    !matches!(fits(planner, &later).0, FitVerdict::No(_))
}

struct ConflictSearch<'a, 'p> {
    planner: &'p Planner<'p>,
    /// It is infeasible at every step.
    problem: Problem<'a>,
    /// The requests that the last proof rested on, if that is known.
    needed: Vec<String>,
    warm_start: WarmStart,
    minimal: bool,
}

impl<'a> ConflictSearch<'a, '_> {
    /// Keeps the change if the problem is still infeasible with it.
    fn delete(&mut self, change: impl FnOnce(&mut Problem<'a>)) -> bool {
        let mut smaller = self.problem.clone();
        change(&mut smaller);
        match fits_with(self.planner, &smaller, &self.warm_start).0 {
            FitVerdict::No(proof) => {
                self.problem = smaller;
                self.needed = proof.requests;
                return true;
            }
            FitVerdict::Unsure(_) => self.minimal = false,
            FitVerdict::Yes(_) => {}
        }
        false
    }

    /// Deletes at one stroke the requests that the last proof did without.
    fn keep_needed(&mut self) {
        let needed = std::mem::take(&mut self.needed);
        if !needed.is_empty() && needed.len() + 1 < self.problem.demands.len() {
            self.delete(|problem| {
                problem.demands.retain(|demand| needed.contains(&demand.request.name))
            });
        }
    }

    fn delete_requests(&mut self) {
        // Deleting a request can move an `earliest` one and so change earlier answers; hence the
        // repeat.
        loop {
            let before = self.problem.demands.len();
            let names =
                self.problem.demands.iter().map(|demand| &demand.request.name).collect_vec();
            for name in names.into_iter().rev() {
                self.keep_needed();
                if let Some(position) =
                    self.problem.demands.iter().position(|demand| demand.name() == name)
                {
                    self.delete(|problem| drop(problem.demands.remove(position)));
                }
            }
            let floats =
                self.problem.demands.iter().any(|demand| demand.request.start == Start::Earliest);
            if !floats || self.problem.demands.len() == before {
                return;
            }
        }
    }

    /// By halves, since most of a large cluster's reservations have nothing to do with it.
    fn delete_blockers(&mut self, blockers: &[Blocker]) {
        if !self.delete(|problem| problem.ignored.extend(blockers.iter().cloned()))
            && blockers.len() > 1
        {
            let (first, second) = blockers.split_at(blockers.len() / 2);
            self.delete_blockers(first);
            self.delete_blockers(second);
        }
    }

    fn conflict(
        self,
        hopeless: Vec<String>,
        waiting_helps: bool,
        blockers: Vec<Blocker>,
        proved_by: Stage,
    ) -> Conflict {
        let mut problem = self.problem.clone();
        let floats = problem.demands.iter().any(|demand| self.planner.floats(demand));
        let settled = floats.then(|| fits(self.planner, &self.problem).1.demands);
        for settled in settled.unwrap_or_default() {
            let same = problem.demands.iter().position(|demand| demand.name() == settled.name());
            problem.demands[same.expect("settling adds no request")] = settled;
        }
        let need = |demand: &Demand<'_>| Need {
            name: demand.name().to_owned(),
            parts: Part::DELETION_ORDER
                .into_iter()
                .filter(|part| part.is_in(&problem, demand))
                .sorted()
                .collect(),
            shape: demand.shape.clone(),
            allowed: demand.allowed.clone(),
            node_count: demand.node_count,
            apart_from: {
                let others =
                    problem.demands.iter().filter(|other| demand.avoids(other)).map(Demand::name);
                let existing = problem.cluster.reservations.iter().filter(|held| {
                    !held.nodes.is_empty()
                        && held.nodes.iter().all(|&node| demand.apart_nodes.contains(node))
                });
                others.chain(existing.map(|held| held.name.as_str())).map(str::to_owned).collect()
            },
            schedule: demand.schedule,
            earliest: demand.request.start == Start::Earliest,
            obstacles: owner::obstacles(
                &owner_of(problem.cluster, demand),
                &demand.usability,
                &demand.allowed,
            ),
        };
        let jobs: BTreeSet<JobId> = supply::jobs_in_the_way(&problem).collect();
        Conflict {
            minimal: self.minimal,
            hopeless,
            waiting_helps,
            proved_by,
            needs: problem.demands.iter().map(need).collect(),
            blockers: blockers
                .into_iter()
                .filter(|blocker| !problem.ignored.contains(blocker))
                .collect(),
            jobs: jobs.into_iter().collect(),
            supplies: supply::of(self.planner, &problem),
        }
    }
}
