//! The deletion filter, which finds one conflict. It takes out requests, blockers and parts, and
//! keeps each out if the rest still does not fit.

use itertools::Itertools;
use rayon::prelude::*;

use super::elimination::{Elimination, Nearest};
use super::supply::{self, Pool};
use super::{Conflict, Need, Part, fits, fits_with, owner_of, size};
use crate::cluster::{Cluster, IdSet};
use crate::plan::limits::{MAX_ELIMINATIONS, MAX_REQUESTS_IN_FILE_ORDER};
use crate::plan::starts::FitVerdict;
use crate::plan::{Planner, Proof, owner};
use crate::request::{Blocker, Demand, DemandId, Problem, Start};
use crate::solver::{Stage, WarmStart, fitting_nodes};

/// All that the empty cluster lacks.
pub(super) fn all_blockers(cluster: &Cluster) -> Vec<Blocker> {
    let named = cluster.reservations.iter().map(|held| Blocker::Reservation(held.name.clone()));
    let unavailable =
        cluster.nodes.iter().any(|node| !node.available).then_some(Blocker::UnavailableNodes);
    named.chain(unavailable).chain([Blocker::Jobs]).collect()
}

/// Narrows down required demands that the `proof` has shown to be infeasible. `may_be_hopeless` is
/// false if they are known to fit the empty cluster.
pub(super) fn find(
    planner: &Planner<'_>,
    problem: &Problem<'_>,
    proof: Proof,
    may_be_hopeless: bool,
) -> Conflict {
    let Proof { requests: needed, stage: proved_by } = proof;
    let blockers = all_blockers(problem.cluster);
    let warm_start = WarmStart::default();
    let mut search =
        ConflictSearch { planner, problem: problem.clone(), needed, warm_start, minimal: true };

    // If waiting cannot help, that is the conflict to show, so the search starts on the empty
    // cluster.
    let mut hopeless = Vec::new();
    if may_be_hopeless && search.delete(|problem| problem.ignored.extend(blockers.clone())) {
        search.delete_requests();
        hopeless = search.problem.demands.iter().map(|demand| demand.name().to_owned()).collect();
        search.problem.ignored.clear();
    }
    search.warm_start = WarmStart::default();
    search.delete_requests();
    let whole = search.settled();
    search.delete_by_halves(&blockers, &|problem, blocker| {
        problem.ignored.insert(blocker.clone());
    });
    for part in Part::DELETION_ORDER {
        let having = (0..search.problem.demands.len()).filter(|&id| search.may_lose(id, part));
        search.delete_by_halves(&having.collect_vec(), &|problem, &id| part.delete(problem, id));
    }
    search.conflict(&whole, hopeless, blockers, proved_by)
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

fn remove(problem: &mut Problem<'_>, name: &str) {
    problem.demands.retain(|demand| demand.name() != name);
}

impl<'a> ConflictSearch<'a, '_> {
    /// Keeps the change if the problem is still infeasible with it.
    fn delete(&mut self, change: impl FnOnce(&mut Problem<'a>)) -> bool {
        if self.planner.deadline.has_passed() {
            self.minimal = false;
            return false;
        }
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

    /// Most of a large cluster's reservations, and most parts, have nothing to do with a conflict.
    fn delete_by_halves<T>(&mut self, things: &[T], delete: &impl Fn(&mut Problem<'a>, &T)) {
        let delete_all = |problem: &mut _| things.iter().for_each(|thing| delete(problem, thing));
        if !things.is_empty() && !self.delete(delete_all) && things.len() > 1 {
            let (first, second) = things.split_at(things.len() / 2);
            self.delete_by_halves(first, delete);
            self.delete_by_halves(second, delete);
        }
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

    fn has_earliest(&self) -> bool {
        self.problem.demands.iter().any(|demand| demand.request.start == Start::Earliest)
    }

    fn delete_requests(&mut self) {
        // Deleting a request can move an `earliest` one and so change earlier answers; hence the
        // repeat.
        loop {
            self.keep_needed();
            let before = self.problem.demands.len();
            let is_long = before > MAX_REQUESTS_IN_FILE_ORDER;
            let mut demands = self.problem.demands.iter().rev().collect_vec();
            if is_long {
                demands.sort_by_cached_key(|demand| size(demand));
            }
            let names = demands.iter().map(|demand| demand.request.name.as_str());
            let mut untried = names.unique().collect_vec();
            while !untried.is_empty() {
                let name = untried.remove(0);
                let is_there = self.problem.demands.iter().any(|demand| demand.name() == name);
                let stays = is_there && !self.delete(|problem| remove(problem, name));
                if stays && is_long {
                    let needed = self.surely_needed(&untried);
                    untried.retain(|name| !needed.contains(name));
                }
                self.keep_needed();
            }
            if !self.has_earliest() || self.problem.demands.len() == before {
                return;
            }
        }
    }

    /// Those of the requests without any one of which the rest fits. Once a small request has to
    /// stay, the larger ones nearly all do. They are tried in chains of like shapes, since a
    /// request then goes into the room that the next one leaves, and needs no linear program.
    fn surely_needed(&self, names: &[&str]) -> Vec<&'a str> {
        let shape = |demand: &Demand<'_>| (demand.shape.whole_node, demand.shape.gpu_count());
        let asked = self.problem.demands.iter().filter(|demand| names.contains(&demand.name()));
        let asked = asked.sorted_by_key(|demand| (shape(demand), demand.node_count)).collect_vec();
        let chains = asked.chunk_by(|one, other| shape(one) == shape(other)).collect_vec();
        let of_chain = |chain: &[&Demand<'a>]| {
            let warm_start = self.warm_start.clone();
            let is_needed = |name: &&str| {
                let mut rest = self.problem.clone();
                remove(&mut rest, name);
                matches!(fits_with(self.planner, &rest, &warm_start).0, FitVerdict::Yes(_))
            };
            let names = chain.iter().map(|demand| demand.request.name.as_str());
            names.take_while(is_needed).collect_vec()
        };
        chains.into_par_iter().with_max_len(1).flat_map_iter(of_chain).collect()
    }

    /// Whether the demand has the part, and a solve is needed to tell if the conflict does. Without
    /// its only amount a demand competes for nothing, and the others are known to fit.
    fn may_lose(&self, id: DemandId, part: Part) -> bool {
        let problem = &self.problem;
        let has = |part: Part| part.is_in(problem, &problem.demands[id]);
        let is_only_amount = Part::AMOUNTS.contains(&part)
            && Part::DELETION_ORDER
                .iter()
                .all(|&one| one == part || one == Part::Nodes || !has(one));
        let is_surely_needed = is_only_amount
            && problem.demands.len() > MAX_REQUESTS_IN_FILE_ORDER
            && problem.demands.iter().all(|demand| !demand.shape.whole_node)
            && !self.has_earliest();
        // A total is counted in GPUs, so it is nothing without them.
        has(part) && !is_surely_needed && !(part == Part::Gpus && problem.demands[id].is_total())
    }

    /// The problem, at the last starts that were tried.
    fn settled(&self) -> Problem<'a> {
        let mut problem = self.problem.clone();
        let floats = problem.demands.iter().any(|demand| self.planner.floats(demand));
        let settled = floats.then(|| fits(self.planner, &self.problem).1.demands);
        for settled in settled.unwrap_or_default() {
            let same = problem.demands.iter().position(|demand| demand.name() == settled.name());
            problem.demands[same.expect("settling adds no request")] = settled;
        }
        problem
    }

    /// `whole` has the same requests with all their parts, on the cluster as it is.
    fn conflict(
        self,
        whole: &Problem<'_>,
        hopeless: Vec<String>,
        blockers: Vec<Blocker>,
        proved_by: Stage,
    ) -> Conflict {
        let problem = self.settled();
        let mut needs = problem.demands.iter().map(|demand| need(&problem, demand)).collect_vec();
        let likeness = |need: &Need| (need.shape.clone(), need.allowed.clone(), need.schedule);
        let licenses = problem.license_shortage().map(Box::new);
        let is_of_nodes = licenses.is_none();
        let firsts = (0..needs.len())
            .filter(|&id| is_of_nodes && !needs[id].is_total)
            .unique_by(|&id| likeness(&needs[id]))
            .collect_vec();
        if firsts.len() <= MAX_ELIMINATIONS {
            firsts
                .iter()
                .for_each(|&id| needs[id].elimination = Some(Elimination::of(&problem, id)));
        }
        let empty = Problem { ignored: blockers.iter().cloned().collect(), ..problem.clone() };
        let concerned = supply::concerned(&problem, &fitting_nodes(&empty));
        let supplies =
            if is_of_nodes { supply::of(self.planner, &problem, &concerned) } else { Vec::new() };
        let is_single = matches!(&needs[..], [need] if !need.is_total);
        let pool = (is_of_nodes && !is_single).then(|| {
            let mut nodes = IdSet::default();
            fitting_nodes(&problem).iter().for_each(|fitting| nodes.add(fitting));
            Box::new(Pool::of(&problem, nodes, &supplies))
        });
        Conflict {
            minimal: self.minimal,
            waiting_helps: hopeless.is_empty(),
            hopeless,
            proved_by,
            nearest: (is_of_nodes && is_single && needs[0].later_dates == 0)
                .then(|| Nearest::of(self.planner, whole))
                .flatten()
                .map(Box::new),
            needs,
            blockers: blockers.into_iter().filter(|one| !problem.ignored.contains(one)).collect(),
            jobs: supply::jobs_in_the_way(&problem, &concerned),
            supplies,
            licenses,
            soonest_end: None,
            pool,
            rivals: Vec::new(),
            hides_more: false,
            ways_out: Vec::new(),
        }
    }
}

fn need(problem: &Problem<'_>, demand: &Demand<'_>) -> Need {
    let parts = Part::DELETION_ORDER.into_iter().filter(|part| part.is_in(problem, demand));
    let others = problem.demands.iter().filter(|other| demand.avoids(other)).map(Demand::name);
    let existing = problem.cluster.reservations.iter().filter(|held| {
        !held.nodes.is_empty() && held.nodes.iter().all(|&node| demand.apart_nodes.contains(node))
    });
    let apart_from = others.chain(existing.map(|held| held.name.as_str()));
    let owner = owner_of(problem.cluster, demand);
    Need {
        apart_from: apart_from.map(str::to_owned).collect(),
        obstacles: owner::obstacles(&owner, &demand.usability, &demand.allowed),
        ..Need::of(demand, parts.sorted().collect())
    }
}
