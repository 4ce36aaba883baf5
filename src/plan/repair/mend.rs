//! The smallest change of one kind to one request after which the whole file plans.

use itertools::Itertools;

use crate::cluster::{IdSet, Megabytes, NodeId};
use crate::plan::{Planner, starts};
use crate::request::{Batch, Edit, Gpus, Locality, Request, Start};
use crate::solver::Aim;

/// How many later starts are tried.
const MOST_MOMENTS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lever {
    Gpus,
    Cores,
    Memory,
    Locality,
    /// GPUs, cores and memory together.
    Shrink,
    GpuType,
    NodeCount,
    Nodes,
    Later,
    Shorter,
    Apart,
    /// What a release that cannot reserve GPUs can do instead.
    Release,
    Drop,
}

impl Lever {
    /// In the order in which they are offered.
    pub const ALL: [Self; 13] = [
        Self::Gpus,
        Self::Cores,
        Self::Memory,
        Self::Locality,
        Self::Shrink,
        Self::GpuType,
        Self::NodeCount,
        Self::Nodes,
        Self::Later,
        Self::Shorter,
        Self::Apart,
        Self::Release,
        Self::Drop,
    ];

    /// Whether it can cost one request less than another.
    pub fn has_degrees(self) -> bool {
        matches!(self, Self::Gpus | Self::Cores | Self::Memory | Self::NodeCount | Self::Later)
    }
}

/// Edits, and how much they give up in the lever's own unit.
type Mended = (Vec<Edit>, u64);

pub(super) struct Mender<'a> {
    planner: &'a Planner<'a>,
    batch: &'a Batch,
    request: &'a Request,
}

impl<'a> Mender<'a> {
    pub fn new(planner: &'a Planner<'a>, batch: &'a Batch, name: &str) -> Option<Self> {
        Some(Self { planner, batch, request: batch.requests.iter().find(|request| request.name == name)? })
    }

    pub fn pull(&self, lever: Lever) -> Option<Mended> {
        let (cluster, request, shape) = (self.planner.cluster, self.request, &self.request.shape);
        let single = |edit: Edit| (vec![edit], 0);
        match lever {
            // Each count is tried, since with fewer GPUs `local` wants more cores beside each.
            Lever::Gpus => self.first(self.fewer_gpus().map(|(edit, less)| (vec![edit], less as u64))),
            Lever::Cores => self.cores(&[]),
            Lever::Memory => self.memory(&[]),
            Lever::Locality => {
                self.first(shape.locality.is_required().then(|| single(Edit::Locality(Locality::PreferLocal))))
            }
            Lever::Shrink => self.shrink(),
            Lever::GpuType => {
                let gpus = shape.gpus.as_ref()?;
                let kinds = cluster
                    .nodes
                    .iter()
                    .flat_map(|node| node.gpu_types())
                    .unique()
                    .filter(|kind| kind.is_named() && !gpus.accepts(kind));
                self.first(
                    kinds.map(|kind| single(Edit::Gpus(Some(Gpus { kind: Some(kind.clone()), count: gpus.count })))),
                )
            }
            Lever::NodeCount => {
                let count = self.most(1, request.nodes_needed(), |count| vec![Edit::NodeCount(count)])?;
                Some((vec![Edit::NodeCount(count)], (request.nodes_needed() - count) as u64))
            }
            Lever::Nodes => self.other_nodes(),
            Lever::Later => self.first(self.later(&[])),
            Lever::Shorter => self.shorter(),
            Lever::Apart => self.first(
                self.batch
                    .requests
                    .iter()
                    .any(|other| other.avoids(request) || !request.apart_from.is_empty())
                    .then(|| single(Edit::ShareNodes)),
            ),
            Lever::Release => {
                let lacking = shape.gpus.is_some() && !shape.whole_node && !cluster.release.reserves_gpus();
                self.first([Edit::WholeNode, Edit::Gpus(None)].into_iter().filter(|_| lacking).map(single))
            }
            Lever::Drop => self.first([single(Edit::Drop)]),
        }
    }

    fn with(&self, edits: &[Edit]) -> Batch {
        let mut batch = self.batch.clone();
        edits.iter().for_each(|edit| edit.apply(&mut batch, &self.request.name, self.planner.cluster));
        batch
    }

    /// The nodes that the request gets after these edits, if everything required then has commands.
    fn nodes_with(&self, edits: &[Edit]) -> Option<IdSet<NodeId>> {
        let batch = Some(self.with(edits)).filter(|_| !self.planner.deadline.has_passed())?;
        let (_, layout) = self.planner.lay_out(&self.planner.problem(&batch).required(), Aim::Fit).ok()?;
        let own = layout.realised.placements.iter().filter(|placement| placement.request == self.request.name);
        Some(own.map(|placement| placement.node).collect())
    }

    fn works(&self, edits: &[Edit]) -> bool {
        self.nodes_with(edits).is_some()
    }

    fn first(&self, candidates: impl IntoIterator<Item = Mended>) -> Option<Mended> {
        candidates.into_iter().find(|(edits, _)| self.works(edits))
    }

    /// The largest amount from `least` and below `asked` that works, by bisection.
    fn most(&self, least: usize, asked: usize, edits: impl Fn(usize) -> Vec<Edit>) -> Option<usize> {
        let (mut good, mut bad) = (Some(least).filter(|&least| least < asked && self.works(&edits(least)))?, asked);
        while bad - good > 1 {
            let middle = good.midpoint(bad);
            if self.works(&edits(middle)) { good = middle } else { bad = middle }
        }
        Some(good)
    }

    fn fewer_gpus(&self) -> impl Iterator<Item = (Edit, usize)> {
        let most_on_a_node = self.planner.cluster.nodes.iter().map(|node| node.gpus.len()).max().unwrap_or(0);
        self.request.shape.gpus.iter().flat_map(move |gpus| {
            let counts = (1..gpus.count.min(most_on_a_node + 1)).rev();
            counts.map(|count| (Edit::Gpus(Some(Gpus { count, ..gpus.clone() })), gpus.count - count))
        })
    }

    fn cores(&self, also: &[Edit]) -> Option<Mended> {
        let asked = self.request.shape.cores;
        let edits = |cores: usize| [also, &[Edit::Cores(cores)]].concat();
        // The controller holds a core on each socket that it uses, so the very smallest counts can fail.
        let sockets = self.planner.cluster.nodes.iter().map(|node| node.sockets).max().unwrap_or(1);
        let fewer = [1, 2, sockets].into_iter().unique().find_map(|least| self.most(least, asked, edits));
        let cores = fewer.or_else(|| (asked + 1..=sockets).find(|&cores| asked > 0 && self.works(&edits(cores))))?;
        Some((edits(cores), asked.abs_diff(cores) as u64))
    }

    fn memory(&self, also: &[Edit]) -> Option<Mended> {
        let asked = self.request.shape.memory?.0;
        let edits =
            |gigabytes: usize| [also, &[Edit::Memory(Megabytes(Megabytes::GIGABYTE).times(gigabytes))]].concat();
        let gigabytes = self.most(1, usize::try_from(asked.div_ceil(Megabytes::GIGABYTE)).ok()?, edits)?;
        Some((edits(gigabytes), asked - gigabytes as u64 * Megabytes::GIGABYTE))
    }

    /// Finds the most GPUs that fit with next to nothing else, and then gives back cores and memory.
    fn shrink(&self) -> Option<Mended> {
        let shape = &self.request.shape;
        let no_memory = shape.memory.map(|_| Edit::Memory(Megabytes(Megabytes::GIGABYTE)));
        let gpus = [None].into_iter().chain(self.fewer_gpus().map(|(edit, _)| Some(edit)));
        gpus.into_iter().find_map(|gpus| {
            let least = gpus.iter().chain(&no_memory).cloned().collect_vec();
            let with_cores = if self.works(&least) { least } else { self.cores(&least)?.0 };
            let without_memory =
                with_cores.iter().filter(|edit| !matches!(edit, Edit::Memory(_))).cloned().collect_vec();
            if self.works(&without_memory) { Some((without_memory, 0)) } else { self.memory(&without_memory) }
        })
    }

    fn later(&self, also: &[Edit]) -> Vec<Mended> {
        let (batch, now) = (self.with(also), self.planner.cluster.now());
        let problem = self.planner.problem(&batch).required();
        let Some(demand) = problem.demands.iter().find(|demand| demand.name() == self.request.name) else {
            return Vec::new();
        };
        let moments =
            starts::moments(&problem, demand, false).into_iter().filter(|_| self.request.start != Start::Earliest);
        let moments =
            moments.filter(|&moment| moment > demand.schedule.start && moment < self.request.schedule_from(moment).end);
        moments
            .take(MOST_MOMENTS)
            .map(|moment| ([also, &[Edit::StartAt(moment)]].concat(), moment.since(now).0.unsigned_abs()))
            .collect()
    }

    /// Ends it when something later needs its place.
    fn shorter(&self) -> Option<Mended> {
        let cluster = self.planner.cluster;
        let schedule = self.request.schedule_from(self.request.fixed_start(cluster.now())?);
        let existing = self
            .request
            .allowed_nodes(cluster)
            .iter()
            .flat_map(|node| cluster.reservations_on(node))
            .map(|held| held.schedule)
            .collect_vec();
        let planned = self.planner.problem(self.batch).demands.into_iter().map(|demand| demand.schedule);
        let starts = existing
            .into_iter()
            .chain(planned)
            .filter_map(|other| other.first_overlap(&schedule, &cluster.clock))
            .map(|other| other.start);
        let ends = starts.filter(|&start| start > schedule.start && start < schedule.end).sorted().rev().dedup();
        self.first(ends.map(|end| (vec![Edit::EndAt(end)], 0)))
    }

    /// Prefers nodes that have the partition and features asked for, and a start as asked over a later one.
    fn other_nodes(&self) -> Option<Mended> {
        let cluster = self.planner.cluster;
        let allowed = self.request.allowed_nodes(cluster);
        let similar = Request { nodes: None, exclude: IdSet::default(), ..self.request.clone() }.allowed_nodes(cluster);
        let pools = [similar, cluster.nodes.ids().collect()].into_iter().map(|pool| pool.without(&allowed)).dedup();
        pools.filter(|pool| !pool.is_empty()).find_map(|pool| {
            let widened = [Edit::AlsoAllow(pool)];
            let mut tries =
                [widened.to_vec()].into_iter().chain(self.later(&widened).into_iter().map(|(edits, _)| edits));
            let (edits, nodes) = tries.find_map(|edits| self.nodes_with(&edits).map(|nodes| (edits, nodes)))?;
            let with = |extra: &IdSet<NodeId>| [&[Edit::AlsoAllow(extra.clone())], &edits[1..]].concat();
            let mut extra = nodes.without(&allowed);
            for node in extra.clone().iter() {
                let rest = extra.filter(|other| other != node);
                if self.works(&with(&rest)) {
                    extra = rest;
                }
            }
            (!extra.is_empty()).then(|| (with(&extra), 0))
        })
    }
}
