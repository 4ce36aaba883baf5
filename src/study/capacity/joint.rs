//! How many times several requests fit together.

use std::cell::{Cell, OnceCell};
use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use rayon::prelude::*;

use crate::cluster::{Cluster, Holding, IdSet};
use crate::deadline::Deadline;
use crate::plan::{Placed, Planner};
use crate::request::{Affinity, Batch, Demand, Problem, Request};
use crate::search::{component_labels, last_result, last_that};
use crate::solver::{CoreSockets, Effort, SolveMode, SolveRequest, SolveResult};
use crate::study::Leftover;
use crate::study::copies::{Bottleneck, Count, Made, Original, batch_of};
use crate::study::grouped_copies::{CopyGroups, of_one_type};
use crate::study::limits::{
    MAX_PLACEMENTS, MAX_SEPARATE_COPIES, SHARE_FOR_ONE_COUNT, SHARE_THAT_COUNTS_AS_TIMED_OUT,
};

pub(in crate::study) struct JointCount<'m> {
    planner: &'m Planner<'m>,
    members: Vec<CopyGroups<'m>>,
    of_one_type: OnceCell<Cluster>,
    timed_out: Cell<bool>,
}

impl<'m> JointCount<'m> {
    /// Each request comes with the copies that it needs besides those that are counted.
    pub fn new(planner: &'m Planner<'m>, originals: Vec<(&'m Original, usize)>) -> Self {
        let members = originals
            .into_iter()
            .map(|(original, extra)| CopyGroups::new(planner.cluster, original, extra));
        Self {
            planner,
            members: members.collect(),
            of_one_type: OnceCell::new(),
            timed_out: Cell::new(false),
        }
    }

    /// `bound` is known to hold.
    pub fn count(mut self, bound: usize) -> Count {
        let size: usize = self.members.iter().map(|member| member.original.request.units()).sum();
        let (worth_trying, upper_bound) = self.bounds(bound, MAX_PLACEMENTS / size.max(1));
        let (copies, made) =
            last_result(0, worth_trying, |copies| self.replay(copies)).unwrap_or_default();
        // Without a group to spare, a node could take no more even once a demand is dropped.
        self.members.iter_mut().for_each(|member| member.most_on_a_node += 1);
        let (binds, tightest) = self.binds(copies + 1);
        Count {
            requests: self
                .members
                .iter()
                .map(|member| member.original.request.name.clone())
                .collect(),
            copies,
            upper_bound,
            binds: binds.into_iter().map(|limit| (limit, Vec::new())).collect(),
            tightest,
            left: Leftover::after(self.planner.cluster, &made.placements),
            made,
            timed_out: copies < upper_bound
                && (self.timed_out.get() || self.planner.deadline.has_passed()),
        }
    }

    /// The copies whose groups replay, looking no further than `most`, and whether it is proved
    /// that no more fit.
    pub fn count_up_to(&self, most: usize) -> (usize, bool) {
        let (worth_trying, upper_bound) = self.bounds(usize::MAX, most);
        let copies = last_that(0, worth_trying, |copies| match self.needs_one_type(copies) {
            true => self.replay(copies).is_some(),
            false => self.trial(copies, false).is_some(),
        });
        (copies, copies == upper_bound)
    }

    /// The most copies up to `most` that are worth a replay, and a proved bound.
    fn bounds(&self, known: usize, most: usize) -> (usize, usize) {
        let mut bound = known.min(self.bound_by_totals()).min(self.bound_by_licenses());
        let are_divisible = self.members.iter().all(|member| member.original.is_divisible());
        let most = if are_divisible { most } else { most.min(MAX_SEPARATE_COPIES) };
        let worth_trying = last_that(0, bound.min(most), |copies| {
            if self.planner.deadline.has_passed() {
                return true;
            }
            let (planner, batch) = self.grouped(copies, false);
            let solved = self.solve(&planner.problem(&batch), CoreSockets::AnySocket);
            let is_ruled_out = matches!(solved, SolveResult::Infeasible(_));
            if is_ruled_out && self.members.iter().all(|member| member.is_exact(copies)) {
                bound = copies - 1;
            }
            !is_ruled_out
        });
        (worth_trying, bound)
    }

    /// No request has more copies than its licences allow by themselves.
    fn bound_by_licenses(&self) -> usize {
        let settings = &self.planner.cluster.settings;
        let each = self.members.iter().flat_map(|member| {
            member.original.request.licenses.iter().filter_map(|(name, count)| {
                Some(
                    ((settings.license_total(name)? / count) as usize).saturating_sub(member.extra),
                )
            })
        });
        each.min().unwrap_or(usize::MAX)
    }

    /// At any request's start, those that take the same GPUs cannot have more GPUs or cores than
    /// jobs leave.
    fn bound_by_totals(&self) -> usize {
        let cluster = self.planner.cluster;
        let now = self.planner.cluster.now();
        let start =
            |member: &CopyGroups<'_>| member.original.request.fixed_start(now).unwrap_or(now);
        let kind = |member: &CopyGroups<'_>| {
            member.original.request.shape.gpus.as_ref().and_then(|gpus| gpus.kind.clone())
        };
        let mut bound = usize::MAX;
        for (instant, wanted) in self
            .members
            .iter()
            .flat_map(|one| [(start(one), kind(one)), (start(one), None)])
            .unique()
        {
            let mut nodes = IdSet::default();
            let mut each = [0; 2];
            let mut extra = [0; 2];
            for member in
                self.members.iter().filter(|member| wanted.is_none() || kind(member) == wanted)
            {
                let request = &member.original.request;
                if request.schedule_from(start(member)).covers(instant, &cluster.clock) {
                    nodes.add(&member.original.allowed);
                    for (part, amount) in
                        [request.shape.gpu_count(), request.shape.cores].into_iter().enumerate()
                    {
                        each[part] += amount * request.units();
                        extra[part] += amount * request.units() * member.extra;
                    }
                }
            }
            let mut free = [0; 2];
            for id in nodes.iter().filter(|&id| cluster.nodes[id].available) {
                let node = &cluster.nodes[id];
                let gpus =
                    node.gpus_where(|gpu| wanted.as_ref().is_none_or(|kind| gpu.kind == *kind));
                if wanted.is_none() || !gpus.is_empty() {
                    let Holding { cores: busy_cores, gpus: busy } =
                        cluster.held_by_jobs(id, |job, _| job.end > instant);
                    free[0] += gpus.without(&busy).len();
                    free[1] += node.usable_cores().without(&busy_cores).len();
                }
            }
            let fitting = (0..2)
                .filter_map(|part| free[part].saturating_sub(extra[part]).checked_div(each[part]));
            bound = fitting.fold(bound, usize::min);
        }
        bound
    }

    fn needs_one_type(&self, copies: usize) -> bool {
        self.members.iter().any(|member| member.needs_one_type(copies))
    }

    /// Whether the groups can fit although the copies do not, since each of those has one type of
    /// GPU.
    fn has_remainders(&self, copies: usize) -> bool {
        self.needs_one_type(copies) && self.members.iter().any(|member| member.remainders() > 0)
    }

    /// The groups, and the planner of the cluster that they are for. Every copy of a request stays
    /// apart from every copy of those that it names.
    fn grouped(&self, copies: usize, with_spares: bool) -> (Planner<'_>, Batch) {
        let groups_of = |name: &String| {
            let named = self.members.iter().filter(|member| member.original.request.name == *name);
            named
                .flat_map(|member| {
                    (0..member.groups(copies)).map(|group| member.original.name(group))
                })
                .collect_vec()
        };
        let other = self
            .needs_one_type(copies)
            .then(|| self.of_one_type.get_or_init(|| of_one_type(self.planner.cluster)));
        let groups = self.members.iter().flat_map(|member| {
            let groups = member.grouped(copies, if with_spares { member.remainders() } else { 0 });
            groups.map(move |group| if other.is_some() { member.untyped(group) } else { group })
        });
        let batch = batch_of(groups.map(|mut group| {
            group.apart_from.extend(group.apart_from.iter().flat_map(groups_of).collect_vec());
            group
        }));
        (Planner { cluster: other.unwrap_or(self.planner.cluster), ..*self.planner }, batch)
    }

    /// Each copy as a reservation of its own.
    fn replay(&self, copies: usize) -> Option<Made> {
        let planner = self.planner;
        let mut made = Made::default();
        let groups = self.trial(copies, false)?;
        if self.members.iter().all(|member| member.is_one_group_each(copies)) {
            made.add(groups);
            return Some(made);
        }
        let split = |groups: Placed| {
            let by_group = groups.placements.iter().into_group_map_by(|one| one.entry());
            self.members
                .iter()
                .map(|member| member.split_into_copies(planner.cluster, copies, &by_group))
                .collect::<Option<Vec<_>>>()
        };
        let with_spares = || split(self.has_remainders(copies).then(|| self.trial(copies, true))??);
        let requests = split(groups).or_else(with_spares)?.concat();
        let shares_licenses = requests.iter().any(|request| !request.licenses.is_empty());
        let batches =
            if shares_licenses { vec![batch_of(requests)] } else { by_shared_nodes(requests) };
        let placed: Option<Vec<Placed>> =
            batches.par_iter().map(|batch| planner.trial(batch)).collect();
        placed?.into_iter().for_each(|placed| made.add(placed));
        Some(made)
    }

    /// What the model says with a fixed effort.
    fn solve(&self, problem: &Problem<'_>, core_sockets: CoreSockets) -> SolveResult {
        self.step(|deadline| {
            SolveRequest {
                core_sockets,
                effort: Effort::Bounded,
                ..SolveRequest::new(problem, SolveMode::Fit, deadline)
            }
            .solve()
        })
    }

    fn trial(&self, copies: usize, with_spares: bool) -> Option<Placed> {
        if self.planner.deadline.has_passed() {
            return None;
        }
        let (planner, batch) = self.grouped(copies, with_spares);
        self.step(|deadline| Planner { deadline, ..planner }.trial(&batch))
    }

    /// Gives the work its share of the time, and notes whether that ran out.
    fn step<T>(&self, work: impl FnOnce(Deadline) -> T) -> T {
        let deadline = self.planner.deadline.share(SHARE_FOR_ONE_COUNT);
        // A search stops at a share of its own time, and so somewhat sooner.
        let nearly = deadline.share(SHARE_THAT_COUNTS_AS_TIMED_OUT);
        let done = work(deadline);
        self.timed_out.set(self.timed_out.get() || nearly.has_passed());
        done
    }

    /// What keeps so many copies from fitting, and which requests. Each demand is dropped if they
    /// still fail without it.
    fn binds(&self, copies: usize) -> (Vec<Bottleneck>, Vec<String>) {
        if self.planner.deadline.has_passed() {
            return (vec![Bottleneck::Search], Vec::new());
        }
        let (planner, batch) = self.grouped(copies, false);
        let mut problem = planner.problem(&batch);
        let mut needed = match self.solve(&problem, CoreSockets::AnySocket) {
            SolveResult::Infeasible(proof) => proof.demands,
            SolveResult::Unknown => return (vec![Bottleneck::Search], Vec::new()),
            SolveResult::Placed(_) => {
                let limit = match self.solve(&problem, CoreSockets::OfferingSockets) {
                    SolveResult::Infeasible(_) => Bottleneck::SocketCores,
                    _ if self.timed_out.get() || self.has_remainders(copies) => Bottleneck::Search,
                    _ => Bottleneck::ControllerPick,
                };
                return (vec![limit], Vec::new());
            }
        };
        let mut binds = Vec::new();
        for limit in [
            Bottleneck::ApartFrom,
            Bottleneck::Licenses,
            Bottleneck::SocketCores,
            Bottleneck::Memory,
            Bottleneck::Cores,
            Bottleneck::Gpus,
        ] {
            let mut easier = problem.clone();
            let mut has_changed = false;
            for demand in &mut easier.demands {
                has_changed |= lift(limit, demand);
            }
            if !has_changed {
                continue;
            }
            match self.solve(&easier, CoreSockets::AnySocket) {
                SolveResult::Infeasible(proof) => {
                    problem = easier;
                    needed = proof.demands;
                }
                _ => binds.insert(0, limit),
            }
        }
        if binds.contains(&Bottleneck::SocketCores) {
            binds.retain(|limit| !matches!(limit, Bottleneck::Gpus | Bottleneck::Cores));
        } else if binds == [Bottleneck::Gpus] && !self.planner.cluster.release.reserves_gpus() {
            binds = vec![Bottleneck::Release];
        } else if binds.is_empty() {
            binds.push(Bottleneck::Nodes);
        }
        let owners = self
            .members
            .iter()
            .flat_map(|member| std::iter::repeat_n(member, member.groups(copies)));
        let tightest = owners.enumerate().filter(|(group, _)| needed.contains(group));
        (binds, tightest.map(|(_, member)| member.original.request.name.clone()).dedup().collect())
    }
}

/// Takes from the demand what this limit would bind. Returns whether there was any.
fn lift(limit: Bottleneck, demand: &mut Demand<'_>) -> bool {
    let shape = &mut demand.shape;
    match limit {
        Bottleneck::ApartFrom => {
            std::mem::take(&mut demand.keeps_apart) && !demand.request.apart_from.is_empty()
        }
        Bottleneck::SocketCores => {
            std::mem::replace(&mut shape.affinity, Affinity::Any).is_required()
        }
        Bottleneck::Licenses => std::mem::take(&mut demand.needs_licenses),
        Bottleneck::Memory => shape.memory.take().is_some(),
        Bottleneck::Cores => std::mem::take(&mut shape.cores) > 0,
        _ => shape.gpus.take().is_some(),
    }
}

/// Requests that name their nodes, in batches that have no node in common.
fn by_shared_nodes(requests: Vec<Request>) -> Vec<Batch> {
    let mut first_on = HashMap::new();
    let mut edges = Vec::new();
    for (position, request) in requests.iter().enumerate() {
        for node in request.nodes.iter().flat_map(IdSet::iter) {
            edges.push((*first_on.entry(node).or_insert(position), position));
        }
    }
    let mut components = BTreeMap::<usize, Vec<Request>>::new();
    for (label, request) in component_labels(requests.len(), edges).into_iter().zip(requests) {
        components.entry(label).or_default().push(request);
    }
    components.into_values().map(batch_of).collect()
}
