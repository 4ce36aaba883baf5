//! The requests as the pattern model sees them: one item for each request, and GPU type, span and
//! size that it could take.

use std::ops::Range;

use indexmap::IndexSet;
use itertools::Itertools;

use super::node::capacity::{Count, KindId, count};
use super::timeline::{Timeline, WindowId};
use crate::cluster::{GpuType, Megabytes};
use crate::deadline::Deadline;
use crate::request::{Affinity, Demand, DemandId, Objective, Problem, SpanId};
use crate::solver::{CoreSockets, Goal, SolveMode, Tenant};

/// A position in [`Catalogue::items`].
pub(super) type ItemId = usize;

pub(super) struct Item {
    pub demand: DemandId,
    pub window: WindowId,
    pub kind: Option<KindId>,
    pub span: Option<SpanId>,
    /// How many times it is the demand's shape.
    pub units: usize,
    /// The first of the items that count towards the same choice of type and span.
    pub first_of_choice: ItemId,
    /// Its cores are reserved apart from its GPUs, as for shards, and so can be on any socket.
    pub has_loose_cores: bool,
    pub gpus: Count,
    pub cores: Count,
    pub memory: Option<Megabytes>,
    pub whole_node: bool,
    pub affinity: Affinity,
    /// The GPUs that unlock restricted cores, which stay when a search for a conflict drops the
    /// GPUs.
    pub gpus_as_written: Count,
    pub avoids: Vec<DemandId>,
    /// Items with the same number can stand in for each other on any node that admits both.
    pub symmetry_key: usize,
}

pub(crate) struct Catalogue<'p> {
    pub(super) problem: &'p Problem<'p>,
    pub(super) timeline: Timeline<'p>,
    pub(super) kinds: Vec<&'p GpuType>,
    /// In the order of their tenants.
    pub(super) items: Vec<Item>,
    pub(super) goals: Vec<Goal>,
    /// Those of the goals that are objectives, in order.
    pub(super) objectives: Vec<Objective>,
    pub(super) core_sockets: CoreSockets,
    /// Whether a packing has to search for the fewest stranded GPUs.
    pub(super) counts_stranded: bool,
    /// Once it has passed, classes are left unfinished, and nothing may be concluded from them.
    pub(super) deadline: Option<Deadline>,
}

impl<'p> Catalogue<'p> {
    pub fn new(problem: &'p Problem<'p>, mode: SolveMode, core_sockets: CoreSockets) -> Self {
        let cluster = problem.cluster;
        let timeline = Timeline::of(problem);
        let goals = mode.goals(problem);
        let kinds = cluster.nodes.hardware_index().by_gpu_type.keys().collect_vec();
        let any_apart = problem.demands.iter().any(|demand| !demand.request.apart_from.is_empty());
        let mut items = Vec::new();
        let mut symmetry_keys = IndexSet::new();
        for (id, demand) in problem.demands.iter().enumerate() {
            let shape = &demand.shape;
            let window = timeline.window_of(demand);
            let avoided = |other: &Demand<'_>| any_apart && demand.avoids(other);
            let avoids = problem.demands.iter().positions(avoided).collect_vec();
            let choices = match &shape.gpus {
                None => vec![None],
                Some(_) if !shape.whole_node && !cluster.release.reserves_gpus() => Vec::new(),
                Some(gpus) => kinds.iter().positions(|kind| gpus.accepts(kind)).map(Some).collect(),
            };
            // Where two affinities come to the same, the one that is quicker to pack is taken.
            let affinity = |units: usize| match shape.affinity {
                Affinity::Local | Affinity::PreferLocal if shape.cores_per_gpu() == 0 => {
                    Affinity::Any
                }
                Affinity::PreferLocal
                    if core_sockets != CoreSockets::AnySocket && shape.gpu_count() * units == 1 =>
                {
                    Affinity::Local
                }
                Affinity::PreferLocal if !goals.contains(&Goal::Split) => Affinity::Any,
                asked => asked,
            };
            // These change the commands, and so the cuts that a replay can give.
            let spelling = (
                &demand.request.partition,
                demand.node_count > 1,
                demand.forbids_leaks,
                demand.request.shards.is_some(),
            );
            let spans = demand
                .spans()
                .map_or(vec![None], |spans| (0..spans.sets.len()).map(Some).collect());
            for (kind, span) in choices.into_iter().cartesian_product(spans) {
                let first = items.len();
                for units in demand.sizes() {
                    let gpus_as_written = count(demand.request.shape.gpu_count() * units);
                    let key =
                        (shape, units, window, kind, gpus_as_written, spelling, avoids.clone());
                    items.push(Item {
                        span,
                        demand: id,
                        window,
                        kind,
                        units,
                        first_of_choice: if demand.is_even { items.len() } else { first },
                        has_loose_cores: demand.request.shards.is_some(),
                        gpus: count(shape.gpu_count() * units),
                        cores: count(shape.cores * units),
                        memory: shape.memory.map(|memory| memory.times(units)),
                        whole_node: shape.whole_node,
                        affinity: affinity(units),
                        gpus_as_written,
                        avoids: avoids.clone(),
                        symmetry_key: symmetry_keys.insert_full(key).0,
                    });
                }
            }
        }
        let is_goal = |objective: &Objective| goals.contains(&Goal::Objective(*objective));
        let objectives = problem.objectives.iter().copied().filter(is_goal).collect_vec();
        let counts_stranded = objectives.contains(&Objective::StrandedGpus);
        Self {
            problem,
            timeline,
            kinds,
            items,
            goals,
            objectives,
            core_sockets,
            counts_stranded,
            deadline: None,
        }
    }

    pub(super) fn is_late(&self) -> bool {
        self.deadline.is_some_and(Deadline::has_passed)
    }

    pub(super) fn demand(&self, item: ItemId) -> &'p Demand<'p> {
        &self.problem.demands[self.items[item].demand]
    }

    pub(super) fn tenant(&self, item: ItemId) -> Tenant {
        let Item { demand, kind, span, units, .. } = self.items[item];
        Tenant { demand, span, units, gpu_type: kind.map(|kind| self.kinds[kind].clone()) }
    }

    pub(super) fn items_of(&self, demand: DemandId) -> Range<ItemId> {
        self.items.partition_point(|item| item.demand < demand)
            ..self.items.partition_point(|item| item.demand <= demand)
    }

    /// The demand's items by *choice*: those of one GPU type and span, of which it takes some
    /// that add up to its units. Only a total has more than one in a choice, each a size larger.
    pub(super) fn choices_of(
        &self,
        demand: DemandId,
    ) -> impl Iterator<Item = Range<ItemId>> + Clone {
        let own = self.items_of(demand);
        let firsts = own.clone().filter(|&item| self.items[item].first_of_choice == item);
        firsts.chain([own.end]).tuple_windows().map(|(first, next)| first..next)
    }

    /// What one node with the item adds to the goal, apart from what its pattern costs.
    pub(super) fn item_cost(&self, goal: Goal, item: ItemId) -> isize {
        isize::from(match goal {
            Goal::Pieces => self.demand(item).is_total(),
            Goal::NodesOf(demand) => self.items[item].demand == demand,
            _ => false,
        })
    }

    pub(super) fn find(&self, tenant: &Tenant) -> Option<ItemId> {
        let is_it = |&item: &ItemId| {
            self.items[item].kind.map(|kind| self.kinds[kind]) == tenant.gpu_type.as_ref()
                && self.items[item].units == tenant.units
        };
        let mut of_type = self.items_of(tenant.demand).filter(is_it);
        of_type.find(|&item| tenant.span.is_none() || self.items[item].span == tenant.span)
    }

    pub(super) fn item(&self, tenant: &Tenant) -> ItemId {
        self.find(tenant).expect("every tenant comes from the problem's own items")
    }
}
