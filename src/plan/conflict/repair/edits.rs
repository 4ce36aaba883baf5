//! The smallest change of one kind to one request after which the whole file plans.

mod rules;

use itertools::Itertools;

use crate::cluster::{IdSet, Megabytes, NodeId, Schedule, Time};
use crate::plan::conflict::Part;
use crate::plan::limits::{
    ACCEPTED_EXCESS_ONE_IN, MAX_LATER_STARTS, MAX_NODES_TRIED_SINGLY, is_huge_batch,
};
use crate::plan::place::Purpose;
use crate::plan::{Failure, Planner, starts};
use crate::request::{
    Affinity, Batch, Blocker, Demand, Edit, Gpus, Problem, Request, Start, Together,
};
use crate::solver::{
    CoreSockets, Effort, SolveMode, SolveRequest, SolveResult, WarmStart, fitting_nodes,
    with_competitors,
};

/// Who says whether an edit works.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Judge {
    /// For each of [`Part::RELAXABLE`], whether it does without.
    Model([bool; Part::RELAXABLE.len()]),
    Replay,
}

impl Judge {
    pub const MODEL: Self = Self::Model([false; Part::RELAXABLE.len()]);

    /// The required requests, as this judge sees them.
    fn problem<'b>(self, planner: &Planner<'b>, batch: &'b Batch) -> Problem<'b> {
        let mut problem = planner.problem(batch).required();
        let Self::Model(without) = self else { return problem };
        for (part, _) in Part::RELAXABLE.into_iter().zip(without).filter(|(_, without)| *without) {
            problem.demands.iter_mut().for_each(|demand| part.strip(planner.cluster, demand));
        }
        problem
    }

    /// `None` if the batch works, and otherwise the requests at fault, as far as that is known.
    pub fn blamed(
        self,
        planner: &Planner<'_>,
        batch: &Batch,
        warm_start: &WarmStart,
    ) -> Option<Vec<String>> {
        let problem = self.problem(planner, batch);
        if self != Self::Replay {
            return starts::placed_by_model(planner, &problem, warm_start).err();
        }
        planner
            .settle_and_place(&problem, SolveMode::Fit, Purpose::Trial)
            .err()
            .map(Failure::requests)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RepairKind {
    AsTotal,
    Gpus,
    Cores,
    Memory,
    Affinity,
    /// GPUs, cores and memory together.
    Shrink,
    GpuType,
    NodeCount,
    Nodes,
    Later,
    Shorter,
    Apart,
    Together,
    /// More nodes for a total, or several reservations.
    Spread,
    Unlink,
    Skip,
    Licenses,
    OverJobs,
    /// What a release that cannot reserve GPUs can do instead.
    Release,
    /// What needs no change to a site that cannot hold part of a node for the owner.
    WholeNodes,
    Drop,
}

impl RepairKind {
    /// In the order in which they are offered.
    pub const ALL: [Self; 21] = [
        Self::AsTotal,
        Self::Gpus,
        Self::Cores,
        Self::Memory,
        Self::Affinity,
        Self::Shrink,
        Self::GpuType,
        Self::NodeCount,
        Self::Nodes,
        Self::Later,
        Self::Shorter,
        Self::Apart,
        Self::Together,
        Self::Spread,
        Self::Unlink,
        Self::Skip,
        Self::Licenses,
        Self::OverJobs,
        Self::Release,
        Self::WholeNodes,
        Self::Drop,
    ];

    /// Whether it could change any of these parts of a request. The site's verdict can turn on any.
    pub fn could_change(self, parts: &[Part]) -> bool {
        let changed: &[Part] = match self {
            Self::Gpus => &[Part::Gpus, Part::Affinity],
            Self::Cores => &[Part::Cores],
            Self::Memory => &[Part::Memory],
            Self::Affinity => &[Part::Affinity],
            Self::Nodes => &[Part::Nodes],
            _ => return true,
        };
        parts.iter().any(|part| *part == Part::Site || changed.contains(part))
    }

    /// Whether it can cost one request less than another.
    pub fn has_degrees(self) -> bool {
        matches!(self, Self::Gpus | Self::Cores | Self::Memory | Self::NodeCount | Self::Later)
    }
}

/// Edits, and how much they give up in the kind of repair's own unit.
pub(super) type Edits = (Vec<Edit>, u64);

pub(super) struct EditSearch<'a> {
    planner: &'a Planner<'a>,
    batch: &'a Batch,
    request: &'a Request,
    /// The requests that it competes with before any edit. All others are taken to fit.
    competitors: Vec<&'a str>,
    /// The site or its owner's job rules out some of its nodes.
    is_barred: bool,
    /// An edit may give up a little more than it has to.
    is_huge: bool,
    judge: Judge,
    warm_start: WarmStart,
    /// Only edits that give up less than this are of interest.
    loss: u64,
}

impl<'a> EditSearch<'a> {
    pub fn new(
        planner: &'a Planner<'a>,
        batch: &'a Batch,
        name: &str,
        judge: Judge,
    ) -> Option<Self> {
        let request = batch.requests.iter().find(|request| request.name == name)?;
        let connected =
            with_competitors(&planner.problem(batch).required(), |demand| demand.name() == name);
        let competitors =
            connected.demands.iter().map(|demand| demand.request.name.as_str()).collect();
        let is_barred = connected
            .demands
            .iter()
            .any(|demand| demand.name() == name && demand.usability.barred.meets(&demand.allowed));
        Some(Self {
            planner,
            batch,
            request,
            competitors,
            is_barred,
            is_huge: is_huge_batch(&connected),
            judge,
            warm_start: WarmStart::default(),
            loss: u64::MAX,
        })
    }

    pub fn losing_less_than(self, loss: Option<u64>) -> Self {
        Self { loss: loss.unwrap_or(u64::MAX), ..self }
    }

    /// Whether the other requests could fit without this one.
    pub fn could_help(&self) -> bool {
        let batch = self.with(&[Edit::Drop]);
        let mut rest = self.judge.problem(self.planner, &batch);
        rest.demands.retain(|demand| !self.planner.floats(demand));
        let solve_request = SolveRequest {
            core_sockets: match starts::likely_sockets(&rest) {
                CoreSockets::SupplyingSockets => CoreSockets::OfferingSockets,
                any => any,
            },
            effort: Effort::Bounded,
            ..self.planner.solve_request(&rest, SolveMode::Fit)
        };
        !matches!(solve_request.propose(), SolveResult::Infeasible(_))
    }

    pub fn find_edits(&self, repair_kind: RepairKind) -> Option<Edits> {
        let cluster = self.planner.cluster;
        let request = self.request;
        let shape = &self.request.shape;
        let single = |edit: Edit| (vec![edit], 0);
        match repair_kind {
            RepairKind::Gpus if request.shards.is_some() => self.fewer_shards(),
            // Each count is tried, since with fewer GPUs `local` wants more cores beside each.
            RepairKind::Gpus => {
                self.first(self.fewer_gpus().map(|(edit, less)| (vec![edit], less as u64)))
            }
            RepairKind::Cores => self.cores(&[]),
            RepairKind::Memory => self.memory(&[]),
            RepairKind::Affinity => self.first(
                shape.affinity.is_required().then(|| single(Edit::Affinity(Affinity::PreferLocal))),
            ),
            RepairKind::Shrink => self.shrink(),
            RepairKind::GpuType => {
                let gpus = shape.gpus.as_ref()?;
                let kinds = cluster
                    .nodes
                    .hardware_index()
                    .by_gpu_type
                    .iter()
                    .sorted_by_key(|(_, nodes)| nodes.iter().next());
                let kinds = kinds
                    .map(|(kind, _)| kind)
                    .filter(|kind| kind.is_named() && !gpus.accepts(kind));
                self.first(kinds.map(|kind| single(Edit::Gpus(Some(gpus.with_type(kind.clone()))))))
            }
            RepairKind::NodeCount => {
                let edits = |count| vec![Edit::units(request, count)];
                // A total far beyond the cluster's GPUs would make the search too coarse.
                let all = cluster.nodes.iter().map(|node| node.gpus.len()).sum::<usize>();
                let asked = request.total.map_or(request.units(), |total| total.gpus.min(all + 1));
                let loss = self.loss.saturating_sub((request.units() - asked) as u64);
                let count = self.most(1, asked, loss, edits)?;
                Some((edits(count), (request.units() - count) as u64))
            }
            RepairKind::Nodes => self.other_nodes(),
            RepairKind::Later if request.start == Start::Earliest => self.later_end_by(),
            RepairKind::Later => self.later(&[]).map(|(found, _)| found),
            RepairKind::Shorter => self.shorter(),
            RepairKind::Apart => self.first(
                self.batch
                    .requests
                    .iter()
                    .any(|other| other.avoids(request) || !request.apart_from.is_empty())
                    .then(|| single(Edit::ShareNodes)),
            ),
            RepairKind::AsTotal => self.as_total(),
            RepairKind::Together => {
                let is_close = request.together.is_some_and(|close| close != Together::Any);
                self.first(is_close.then(|| single(Edit::Together(Together::Any))))
            }
            RepairKind::Spread => self.spread(),
            RepairKind::Unlink => self.first(shape.needs_links().then(|| single(Edit::Unlink))),
            RepairKind::Skip => self.skipping(),
            RepairKind::Licenses => self.fewer_licenses(),
            RepairKind::OverJobs => self.over_jobs(),
            // These edits have no meaning for a total or for shards.
            RepairKind::Release | RepairKind::WholeNodes
                if request.total.is_some() || request.shards.is_some() =>
            {
                None
            }
            RepairKind::Release => {
                let lacking =
                    shape.gpus.is_some() && !shape.whole_node && !cluster.release.reserves_gpus();
                self.first(
                    [Edit::WholeNode, Edit::Gpus(None)].into_iter().filter(|_| lacking).map(single),
                )
            }
            RepairKind::WholeNodes => {
                let is_covered =
                    shape.whole_node || (shape.gpus.is_some() && !cluster.release.reserves_gpus());
                (self.is_barred && !is_covered).then(|| self.whole_nodes())?
            }
            RepairKind::Drop => self.first([single(Edit::Drop)]),
        }
    }

    /// As asked if that works, and otherwise as soon as it does.
    pub fn whole_nodes(&self) -> Option<Edits> {
        let later = || self.later(&[Edit::WholeNode]).map(|(found, _)| found);
        self.first([(vec![Edit::WholeNode], 0)]).or_else(later)
    }

    fn with(&self, edits: &[Edit]) -> Batch {
        let mut batch = self.batch.clone();
        edits
            .iter()
            .for_each(|edit| edit.apply(&mut batch, &self.request.name, self.planner.cluster));
        batch
    }

    /// The nodes that the request gets after these edits, if everything required then has commands.
    fn nodes_with(&self, edits: &[Edit]) -> Option<IdSet<NodeId>> {
        let batch = Some(self.with(edits)).filter(|_| !self.planner.deadline.has_passed())?;
        let planner = self.planner;
        let problem = self.judge.problem(planner, &batch);
        if self.judge == Judge::Replay {
            let (_, replayed) =
                planner.settle_and_place(&problem, SolveMode::Fit, Purpose::Trial).ok()?;
            let own = replayed
                .realised
                .placements
                .iter()
                .filter(|placement| placement.entry() == self.request.entry());
            return Some(own.map(|placement| placement.node).collect());
        }
        let problem =
            with_competitors(&problem, |demand| self.competitors.contains(&demand.name()));
        let (problem, assignment) =
            starts::placed_by_model(planner, &problem, &self.warm_start).ok()?;
        let is_own = |demand: usize| problem.demands[demand].name() == self.request.name;
        let own = assignment
            .nodes
            .iter()
            .filter(|(_, (tenants, _))| tenants.iter().any(|tenant| is_own(tenant.demand)));
        Some(own.map(|(&node, _)| node).collect())
    }

    pub fn works(&self, edits: &[Edit]) -> bool {
        self.nodes_with(edits).is_some()
    }

    fn first(&self, candidates: impl IntoIterator<Item = Edits>) -> Option<Edits> {
        candidates
            .into_iter()
            .take_while(|(_, loss)| *loss < self.loss)
            .find(|(edits, _)| self.works(edits))
    }

    /// The largest amount from `least` that works and is below `asked` by less than `loss`, by
    /// bisection.
    fn most(
        &self,
        least: usize,
        asked: usize,
        loss: u64,
        edits: impl Fn(usize) -> Vec<Edit>,
    ) -> Option<usize> {
        let least = least.max((asked as u64 + 1).saturating_sub(loss) as usize);
        let works = |amount: usize| self.works(&edits(amount));
        let mut good = Some(least).filter(|&least| least < asked && works(least))?;
        let mut bad = asked;
        while bad - good > if self.is_huge { step_after(asked - bad) } else { 1 } {
            let middle = good.midpoint(bad);
            *(if works(middle) { &mut good } else { &mut bad }) = middle;
        }
        Some(good)
    }

    fn fewer_gpus(&self) -> impl Iterator<Item = (Edit, usize)> {
        let most_on_a_node =
            self.planner.cluster.nodes.iter().map(|node| node.gpus.len()).max().unwrap_or(0);
        self.request.shape.gpus.iter().filter(|_| self.request.shards.is_none()).flat_map(
            move |gpus| {
                let counts = (1..gpus.count.min(most_on_a_node + 1)).rev();
                counts.map(|count| {
                    (Edit::Gpus(Some(Gpus { count, ..gpus.clone() })), gpus.count - count)
                })
            },
        )
    }

    fn cores(&self, also: &[Edit]) -> Option<Edits> {
        let asked = self.request.shape.cores;
        let edits = |cores: usize| [also, &[Edit::Cores(cores)]].concat();
        // The controller holds a core on each socket that it uses, so the very smallest counts can
        // fail.
        let sockets = self.planner.cluster.nodes.iter().map(|node| node.sockets).max().unwrap_or(1);
        let leasts =
            [1, 2, sockets].into_iter().unique().take(if self.loss < asked as u64 { 1 } else { 3 });
        let fewer = leasts.into_iter().find_map(|least| self.most(least, asked, self.loss, edits));
        let cores = fewer.or_else(|| {
            (asked + 1..=sockets).find(|&cores| asked > 0 && self.works(&edits(cores)))
        })?;
        Some((edits(cores), asked.abs_diff(cores) as u64)).filter(|(_, loss)| *loss < self.loss)
    }

    fn memory(&self, also: &[Edit]) -> Option<Edits> {
        let asked = self.request.shape.memory?.0;
        let edits = |gigabytes: usize| {
            [also, &[Edit::Memory(Megabytes(Megabytes::GIGABYTE).times(gigabytes))]].concat()
        };
        let gigabytes = self.most(
            1,
            usize::try_from(asked.div_ceil(Megabytes::GIGABYTE)).ok()?,
            self.loss.div_ceil(Megabytes::GIGABYTE) + 1,
            edits,
        )?;
        Some((edits(gigabytes), asked - gigabytes as u64 * Megabytes::GIGABYTE))
            .filter(|(_, loss)| *loss < self.loss)
    }

    /// Finds the most GPUs that fit with next to nothing else, and then gives back cores and
    /// memory.
    fn shrink(&self) -> Option<Edits> {
        let shape = &self.request.shape;
        let no_memory = shape.memory.map(|_| Edit::Memory(Megabytes(Megabytes::GIGABYTE)));
        let gpus = [None].into_iter().chain(self.fewer_gpus().map(|(edit, _)| Some(edit)));
        gpus.into_iter().find_map(|gpus| {
            let least = gpus.iter().chain(&no_memory).cloned().collect_vec();
            let with_cores = if self.works(&least) { least } else { self.cores(&least)?.0 };
            let without_memory = with_cores
                .iter()
                .filter(|edit| !matches!(edit, Edit::Memory(_)))
                .cloned()
                .collect_vec();
            if self.works(&without_memory) {
                Some((without_memory, 0))
            } else {
                self.memory(&without_memory)
            }
        })
    }

    /// The first later start that works, with the nodes that the request then gets.
    pub fn later(&self, also: &[Edit]) -> Option<(Edits, IdSet<NodeId>)> {
        let batch = self.with(also);
        let now = self.planner.cluster.now();
        let mut others = self.judge.problem(self.planner, &batch);
        let position = others.demands.iter().position(|demand| demand.name() == self.request.name);
        let mut demand =
            others.demands.remove(position.filter(|_| self.request.can_start_later())?);
        // Only the ends on nodes that it could ever have are worth waiting for.
        let mut idle = others.with_demands(vec![demand.clone()]);
        let held = idle.cluster.reservations.iter();
        idle.ignored.extend(held.map(|held| Blocker::Reservation(held.name.clone())));
        idle.ignored.insert(Blocker::Jobs);
        demand.allowed = fitting_nodes(&idle).swap_remove(0);
        let delay = |moment: Time| moment.since(now).0.unsigned_abs();
        let in_step = |moment| demand.schedule.start_from(moment, &self.planner.cluster.clock);
        let moments = starts::moments(&others, &demand, false).into_iter().map(in_step).dedup();
        let moments = moments.filter(|&moment| {
            moment > demand.schedule.start
                && self.request.can_start_at(moment)
                && delay(moment) < self.loss
        });
        let moments = if self.is_huge { thinned(moments) } else { moments.collect() };
        others.demands.retain(|other| !self.planner.floats(other));
        let length = demand.schedule.length();
        let at = |moment| Demand {
            schedule: match self.request.schedule_from(moment) {
                once @ Schedule { recurrence: None, .. } => once,
                recurring => Schedule { end: moment + length, ..recurring },
            },
            whole_from: moment,
            ..demand.clone()
        };
        let core_sockets = starts::likely_sockets(&idle);
        let open = starts::open_moments(self.planner, core_sockets, &others, &moments, at);
        open.take(MAX_LATER_STARTS).find_map(|moment| {
            let edits = [also, &[Edit::StartAt(moment)]].concat();
            self.nodes_with(&edits).map(|nodes| ((edits, delay(moment)), nodes))
        })
    }

    /// Ends it when something later needs its place.
    fn shorter(&self) -> Option<Edits> {
        let cluster = self.planner.cluster;
        let schedule = self.request.schedule_from(
            self.request
                .fixed_start(cluster.now())
                .filter(|_| self.request.can_start_later() && self.request.end_by.is_none())?,
        );
        let existing = self
            .request
            .allowed_nodes(cluster)
            .iter()
            .flat_map(|node| cluster.reservations_on(node))
            .map(|held| held.schedule)
            .collect_vec();
        let planned =
            self.planner.problem(self.batch).demands.into_iter().map(|demand| demand.schedule);
        let starts = existing
            .into_iter()
            .chain(planned)
            .filter_map(|other| other.first_overlap(&schedule, &cluster.clock))
            .map(|other| other.start);
        let ends = starts
            .filter(|&start| start > schedule.start && start < schedule.end)
            .sorted()
            .rev()
            .dedup();
        self.first(ends.map(|end| (vec![Edit::EndAt(end)], 0)))
    }

    /// Prefers nodes that have the partition and features asked for, and a start as asked over a
    /// later one.
    fn other_nodes(&self) -> Option<Edits> {
        let cluster = self.planner.cluster;
        let allowed =
            Some(self.request.allowed_nodes(cluster)).filter(|_| self.request.units() > 0)?;
        let similar = Request { nodes: None, exclude: IdSet::default(), ..self.request.clone() }
            .allowed_nodes(cluster);
        let pools = [similar, cluster.nodes.ids().collect()]
            .into_iter()
            .map(|pool| pool.without(&allowed))
            .dedup();
        pools.filter(|pool| !pool.is_empty()).find_map(|pool| {
            let widened = [Edit::AlsoAllow(pool)];
            let as_asked = self.nodes_with(&widened).map(|nodes| (widened.to_vec(), nodes));
            let (edits, nodes) = as_asked
                .or_else(|| self.later(&widened).map(|((edits, _), nodes)| (edits, nodes)))?;
            let with = |extra: &[NodeId]| {
                [&[Edit::AlsoAllow(extra.iter().copied().collect())], &edits[1..]].concat()
            };
            let extra =
                fewest(nodes.without(&allowed).iter().collect(), |extra| self.works(&with(extra)));
            (!extra.is_empty()).then(|| (with(&extra), 0))
        })
    }
}

/// How exact an edit to a huge batch has to be, if it gives up at least this much.
fn step_after(loss: usize) -> usize {
    1 + loss / ACCEPTED_EXCESS_ONE_IN
}

/// The first and the last of the moments, and ever fewer of those between.
pub(super) fn thinned(moments: impl Iterator<Item = Time>) -> Vec<Time> {
    let all = moments.collect_vec();
    let next = |&at: &usize| (at + 1 < all.len()).then(|| (at + step_after(at)).min(all.len() - 1));
    std::iter::successors(Some(0), next).filter_map(|at| all.get(at).copied()).collect()
}

/// Few of the things with which it still works: the shortest such start of the list, less each of a
/// few that can go.
pub(super) fn fewest<T: Clone + PartialEq>(
    mut things: Vec<T>,
    mut works: impl FnMut(&[T]) -> bool,
) -> Vec<T> {
    if things.len() > MAX_NODES_TRIED_SINGLY {
        let lengths = (0..things.len()).collect_vec();
        things.truncate(lengths.partition_point(|&length| !works(&things[..length])));
    }
    if things.len() > MAX_NODES_TRIED_SINGLY {
        return things;
    }
    for thing in things.clone() {
        let rest = things.iter().filter(|&other| *other != thing).cloned().collect_vec();
        if works(&rest) {
            things = rest;
        }
    }
    things
}
