//! From a node's hardware, jobs and reservations to its [`NodeCapacity`].

use std::collections::HashSet;
use std::sync::Arc;

use by_address::ByAddress;
use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::capacity::{
    Availability, Count, GpuGroup, Hardware, HiddenClaim, HolderId, LimitTable, NodeCapacity,
    Shared, count,
};
use crate::cluster::{CoreSet, GpuSet, HiddenIds, Holding, Id, Node, NodeId, Reservation, Time};
use crate::request::Objective;
use crate::request::objective::PerObjective;
use crate::solver::Goal;
use crate::solver::patterns::catalogue::Catalogue;
use crate::solver::patterns::timeline::WindowId;

/// Fewer nodes than this are not worth a thread.
const NODES_PER_PIECE: usize = 512;

/// One kind of hardware, with what it takes to count its ids.
struct HardwareKind<'p> {
    example: &'p Node,
    hardware: Shared<Hardware>,
    gpu_groups: Vec<GpuSet>,
    all: Holding,
    regular: bool,
}

/// Holders that must not share an id, and so have to fit together in the union of their choices.
struct IdLimit {
    owner: HolderId,
    members: Vec<HolderId>,
}

pub(in crate::solver::patterns) struct CapacityBuilder<'c, 'p> {
    catalogue: &'c Catalogue<'p>,
    hardware_kinds: Vec<HardwareKind<'p>>,
    limit_tables: HashSet<Arc<LimitTable>>,
    plain: PlainLimits,
}

/// What all nodes that are not partly reserved have in common.
struct PlainLimits {
    limit_table: Shared<LimitTable>,
    regular: bool,
    /// The instant of each limit on memory.
    instants: Vec<Time>,
}

impl<'c, 'p> CapacityBuilder<'c, 'p> {
    pub fn new(catalogue: &'c Catalogue<'p>) -> Self {
        let timeline = &catalogue.timeline;
        let windows = timeline.windows.len();
        let overlap = |one: HolderId, other: HolderId| timeline.overlaps[one][other];
        let (limits, regular) =
            limits(&(0..windows).collect_vec(), &overlap, &overlap, &|_, _| true);
        // Jobs only ever free memory, so of instants with the same windows the first is the
        // tightest.
        let (instants, budgets): (_, Vec<_>) =
            timeline.instants(&[]).into_iter().unique_by(|(_, windows)| windows.clone()).unzip();
        let limit_table = ByAddress(Arc::new(limit_table(windows, &limits, windows, &budgets)));
        let plain = PlainLimits { limit_table, regular, instants };
        Self { catalogue, hardware_kinds: Vec::new(), limit_tables: HashSet::new(), plain }
    }

    pub fn capacity(&mut self, id: NodeId) -> NodeCapacity {
        let hardware_kind = self.hardware_kind(id);
        let mut capacity = self.build(id, hardware_kind);
        self.share_limit_table(&mut capacity);
        capacity
    }

    /// The same for many nodes, on all threads. Each capacity goes through `finish`.
    pub fn capacities(
        &mut self,
        nodes: &[NodeId],
        finish: impl Fn(&mut NodeCapacity) + Sync,
    ) -> Vec<NodeCapacity> {
        let kinds = nodes.iter().map(|&id| (id, self.hardware_kind(id))).collect_vec();
        let built = kinds.into_par_iter().with_min_len(NODES_PER_PIECE).map(|(id, kind)| {
            let mut capacity = self.build(id, kind);
            finish(&mut capacity);
            capacity
        });
        let mut capacities: Vec<_> = built.collect();
        capacities.iter_mut().for_each(|capacity| self.share_limit_table(capacity));
        capacities
    }

    /// Capacities compare their tables by address, so equal tables have to be one copy.
    fn share_limit_table(&mut self, capacity: &mut NodeCapacity) {
        if capacity.limit_table == self.plain.limit_table {
            return;
        }
        match self.limit_tables.get(&capacity.limit_table.0) {
            Some(known) => capacity.limit_table = ByAddress(Arc::clone(known)),
            None => self.limit_tables.extend([Arc::clone(&capacity.limit_table)]),
        }
    }

    fn build(&self, id: NodeId, hardware_kind: usize) -> NodeCapacity {
        let problem = self.catalogue.problem;
        let cluster = problem.cluster;
        let timeline = &self.catalogue.timeline;
        let hardware_kind = &self.hardware_kinds[hardware_kind];
        let availability = |window| {
            let blocking =
                cluster.reservations_on(id).filter(|held| problem.reservation_blocks(held, window));
            match blocking.map(Reservation::is_whole).max() {
                Some(true) => Availability::Nothing,
                None if !cluster.jobs_on(id).any(|(job, _)| problem.job_blocks(job, window)) => {
                    Availability::Whole
                }
                _ => Availability::Part,
            }
        };
        let before = problem.node_before(id);
        let PlainLimits { limit_table, regular, instants } = &self.plain;
        let mut capacity = NodeCapacity {
            hardware: hardware_kind.hardware.clone(),
            limit_table: limit_table.clone(),
            stocks: Vec::with_capacity(
                (timeline.windows.len() + 1) * hardware_kind.hardware.width(),
            ),
            budgets: Vec::new(),
            availabilities: timeline.windows.iter().map(|window| availability(window)).collect(),
            hidden_claims: Vec::new(),
            untouched: before.is_untouched,
            opening_costs: PerObjective::of(&self.catalogue.objectives, |objective| {
                objective.opening_cost(&before)
            }),
            spare: (self.catalogue.objectives.contains(&Objective::LostCapacity))
                .then(|| cluster.spare(id, timeline.latest_start))
                .flatten(),
            rank: if self.catalogue.goals.contains(&Goal::Rank) {
                cluster.nodes.hardware_index().rank(id)
            } else {
                0
            },
            regular: hardware_kind.regular && *regular,
        };
        if cluster.reservations_on(id).any(|held| !held.is_whole() || held.budget().is_some()) {
            let limit_table = self.beside_reservations(id, hardware_kind, &mut capacity);
            capacity.limit_table = ByAddress(Arc::new(limit_table));
            return capacity;
        }
        let mut free = hardware_kind.all.clone();
        for (position, window) in timeline.windows.iter().enumerate() {
            if position > 0 && timeline.windows[position - 1].whole_from == window.whole_from {
                capacity
                    .stocks
                    .extend_from_within(capacity.stocks.len() - hardware_kind.hardware.width()..);
                continue;
            }
            free.add(&hardware_kind.all);
            for (_, share) in cluster.jobs_on(id).filter(|(job, _)| problem.job_blocks(job, window))
            {
                free.cores.remove(&share.cores);
                free.gpus.remove(&share.gpus);
            }
            hardware_kind.count(&free, &mut capacity.stocks);
        }
        self.count_unreserved(id, hardware_kind, &mut capacity);
        capacity.budgets =
            instants.iter().map(|&instant| problem.memory_left(id, instant)).collect();
        capacity
    }

    /// Appends the stock that these ids make up.
    pub fn count(&mut self, id: NodeId, ids: &Holding, stocks: &mut Vec<Count>) {
        let hardware_kind = self.hardware_kind(id);
        self.hardware_kinds[hardware_kind].count(ids, stocks);
    }

    fn hardware_kind(&mut self, id: NodeId) -> usize {
        let nodes = &self.catalogue.problem.cluster.nodes;
        let twin = &nodes[nodes.hardware_index().twin(id)];
        self.hardware_kinds
            .iter()
            .rposition(|hardware_kind| std::ptr::eq(hardware_kind.example, twin))
            .unwrap_or_else(|| {
                self.hardware_kinds.push(HardwareKind::of(self.catalogue, twin));
                self.hardware_kinds.len() - 1
            })
    }

    /// Appends the stock that no reservation holds at the latest start.
    fn count_unreserved(
        &self,
        id: NodeId,
        hardware_kind: &HardwareKind<'_>,
        capacity: &mut NodeCapacity,
    ) {
        let cluster = self.catalogue.problem.cluster;
        let instant = self.catalogue.timeline.latest_start;
        if cluster.reservations_on(id).next().is_none() {
            return capacity.stocks.extend(&hardware_kind.hardware.all);
        }
        let mut reserved = Holding::default();
        for (_, hidden_ids) in cluster
            .hidden_ids_on(id)
            .filter(|(held, _)| held.schedule.covers(instant, &cluster.clock))
        {
            reserved.add(&hidden_ids.known);
            // How many GPUs it holds is not known, so none that it could hold counts as stranded.
            if !has_fixed_size(hidden_ids) {
                hidden_ids.gpus.iter().for_each(|missing| reserved.gpus.add(&missing.among));
            }
        }
        hardware_kind.count(&hardware_kind.without(&reserved), &mut capacity.stocks);
    }

    /// Fills in the capacity of a node that is partly reserved, which needs limits of its own.
    fn beside_reservations(
        &self,
        id: NodeId,
        hardware_kind: &HardwareKind<'_>,
        capacity: &mut NodeCapacity,
    ) -> LimitTable {
        let problem = self.catalogue.problem;
        let timeline = &self.catalogue.timeline;
        let cluster = problem.cluster;
        let windows = timeline.windows.len();
        let mut choices = timeline
            .windows
            .iter()
            .map(|window| hardware_kind.without(&problem.taken(window, id)))
            .collect_vec();
        let mut hiding = Vec::new();
        for (held, hidden_ids) in
            cluster.hidden_ids_on(id).filter(|(held, _)| problem.counts(held) && !held.is_whole())
        {
            capacity.regular &= has_fixed_size(hidden_ids);
            let missing_gpus = hidden_ids.gpus.iter().find(|missing| *missing.count.start() > 0);
            let hidden_claim = HiddenClaim {
                gpus: missing_gpus.map_or(0, |missing| count(*missing.count.start())),
                cores: count(*hidden_ids.cores.count.start()),
                covers_latest_start: held.schedule.covers(timeline.latest_start, &cluster.clock),
            };
            if hidden_claim.gpus + hidden_claim.cores > 0 {
                let gpus = missing_gpus.map(|missing| missing.among.clone()).unwrap_or_default();
                let cores = if hidden_claim.cores > 0 {
                    hidden_ids.cores.among.clone()
                } else {
                    CoreSet::default()
                };
                choices.push(Holding { cores, gpus });
                hiding.push((held, hidden_ids));
                capacity.hidden_claims.push(hidden_claim);
            }
        }
        let compete = |one: HolderId, other: HolderId| match [one.min(other), one.max(other)]
            .map(|holder| holder.checked_sub(windows))
        {
            [_, None] => timeline.overlaps[one][other],
            [None, Some(hidden_claim)] => {
                problem.reservation_blocks(hiding[hidden_claim].0, timeline.windows[one.min(other)])
            }
            [Some(first), Some(second)] => {
                let [(one, first), (other, second)] = [hiding[first], hiding[second]];
                first.exclusive
                    && second.exclusive
                    && one.schedule.overlaps(&other.schedule, &cluster.clock)
            }
        };
        let contend = |one: HolderId, other: HolderId| choices[one].meets(&choices[other]);
        let within = |inner: HolderId, outer: HolderId| {
            choices[inner].cores.is_subset(&choices[outer].cores)
                && choices[inner].gpus.is_subset(&choices[outer].gpus)
        };
        let order = (windows..choices.len()).chain(0..windows).collect_vec();
        let (limits, regular) = limits(
            &order,
            &|one, other| contend(one, other) && compete(one, other),
            &|one, other| !contend(one, other) || compete(one, other),
            &within,
        );
        capacity.regular = capacity.regular && regular;
        for limit in &limits {
            let mut union = Holding::default();
            limit.members.iter().for_each(|&holder| union.add(&choices[holder]));
            hardware_kind.count(&union, &mut capacity.stocks);
        }
        self.count_unreserved(id, hardware_kind, capacity);

        let budgeted = cluster
            .reservations_on(id)
            .filter(|held| held.budget().is_some())
            .map(|held| held.schedule);
        let mut tightest = IndexMap::new();
        for (instant, windows) in timeline.instants(&budgeted.collect_vec()) {
            let left = problem.memory_left(id, instant);
            tightest.entry(windows).and_modify(|least| *least = left.min(*least)).or_insert(left);
        }
        capacity.budgets = tightest.values().copied().collect();
        limit_table(choices.len(), &limits, windows, &tightest.into_keys().collect_vec())
    }
}

fn has_fixed_size(hidden_ids: &HiddenIds) -> bool {
    let counts = hidden_ids.gpus.iter().map(|missing| &missing.count);
    counts.clone().filter(|count| *count.end() > 0).count() <= 1
        && counts.chain([&hidden_ids.cores.count]).all(|count| count.start() == count.end())
}

type Relation<'r> = &'r dyn Fn(HolderId, HolderId) -> bool;

/// For each holder in turn, a limit over itself and the earlier competitors that have no wider
/// choice. If that leaves a competitor out, the node capacity is irregular, and a second limit
/// takes in the wider ones.
fn limits(
    order: &[HolderId],
    compete: Relation<'_>,
    apart: Relation<'_>,
    within: Relation<'_>,
) -> (Vec<IdLimit>, bool) {
    let mut limits = Vec::new();
    let mut regular = true;
    for (position, &owner) in order.iter().enumerate() {
        let earlier =
            order[..position].iter().copied().filter(|&other| compete(owner, other)).collect_vec();
        let clique = |nested_only: bool| {
            let mut members = vec![owner];
            for &other in earlier.iter().filter(|&&other| !nested_only || within(other, owner)) {
                if members.iter().all(|&member| apart(member, other)) {
                    members.push(other);
                }
            }
            IdLimit { owner, members }
        };
        limits.push(clique(true));
        regular &= limits[limits.len() - 1].members.len() > earlier.len();
        if earlier.iter().any(|&other| !within(other, owner)) {
            limits.push(clique(false));
        }
    }
    (limits, regular)
}

fn limit_table(
    holders: usize,
    limits: &[IdLimit],
    windows: usize,
    budgets: &[Vec<WindowId>],
) -> LimitTable {
    let lists = |length| vec![Vec::new(); length];
    let mut limit_table = LimitTable {
        limits_of: lists(holders),
        own_limits: lists(holders),
        budgets_of: lists(windows),
    };
    for (position, limit) in limits.iter().enumerate() {
        limit_table.own_limits[limit.owner].push(position);
        limit.members.iter().for_each(|&holder| limit_table.limits_of[holder].push(position));
    }
    for (position, members) in budgets.iter().enumerate() {
        members.iter().for_each(|&window| limit_table.budgets_of[window].push(position));
    }
    limit_table
}

impl<'p> HardwareKind<'p> {
    fn of(catalogue: &Catalogue<'_>, node: &'p Node) -> Self {
        let groups = node.gpus.iter().map(|gpu| (&gpu.kind, &gpu.affinity)).unique().collect_vec();
        let gpu_groups = groups.iter().map(|&(kind, affinity)| GpuGroup {
            kind: catalogue.kinds.binary_search(&kind).expect("the catalogue lists every type"),
            socket: affinity.iter().exactly_one().ok().map(Id::index),
        });
        let members =
            groups.iter().map(|&group| node.gpus_where(|gpu| (&gpu.kind, &gpu.affinity) == group));
        let members = members.collect_vec();
        let all = Holding { cores: node.usable_cores(), gpus: node.all_gpus() };
        let mut stock = Vec::new();
        count_ids(node, &members, &all, &mut stock);
        let restricted_per_gpu = count(node.restricted.per_gpu);
        let core_multiple = count(catalogue.problem.core_multiple(node));
        let hardware = Hardware {
            gpu_groups: gpu_groups.collect(),
            sockets: node.sockets,
            restricted_per_gpu,
            core_multiple,
            all: stock,
        };
        let regular =
            node.restricted.cores.is_empty() && node.gpus.iter().all(|gpu| gpu.affinity.len() <= 1);
        Self {
            example: node,
            hardware: ByAddress(Arc::new(hardware)),
            gpu_groups: members,
            all,
            regular,
        }
    }

    fn without(&self, taken: &Holding) -> Holding {
        Holding {
            cores: self.all.cores.without(&taken.cores),
            gpus: self.all.gpus.without(&taken.gpus),
        }
    }

    fn count(&self, ids: &Holding, stocks: &mut Vec<Count>) {
        count_ids(self.example, &self.gpu_groups, ids, stocks);
    }
}

fn count_ids(node: &Node, gpu_groups: &[GpuSet], ids: &Holding, stocks: &mut Vec<Count>) {
    stocks.extend(gpu_groups.iter().map(|gpu_group| count(gpu_group.within(&ids.gpus).len())));
    let size = node.cores_per_socket;
    stocks.extend(
        (0..node.sockets)
            .map(|socket| count(ids.cores.count_in(socket * size..(socket + 1) * size))),
    );
    stocks.push(count(ids.cores.without(&node.restricted.cores).len()));
}
