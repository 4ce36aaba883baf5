//! From a node's hardware, jobs and reservations to its [`Room`].

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::catalogue::Catalogue;
use super::room::{Bank, ClaimId, Count, Frame, Hardware, Interned, Lodger, Opening, Room, count};
use super::timeline::WindowId;
use crate::cluster::{
    CoreSet, GpuSet, HiddenIds, Holding, Id, Megabytes, Node, NodeId, Reservation, Time,
};
use crate::solver::Goal;

/// One kind of hardware, with what it takes to count its ids.
struct Model<'p> {
    example: &'p Node,
    hardware: Interned<Hardware>,
    banks: Vec<GpuSet>,
    all: Holding,
    regular: bool,
}

/// Claims that must not share an id, and so have to fit together in the union of their choices.
struct Limit {
    owner: ClaimId,
    members: Vec<ClaimId>,
}

pub(super) struct Surveyor<'c, 'p> {
    catalogue: &'c Catalogue<'p>,
    models: Vec<Model<'p>>,
    frames: HashSet<Arc<Frame>>,
    /// For a node that is not partly reserved: its frame, whether that is regular, and the instant
    /// of each budget.
    plain: (Interned<Frame>, bool, Vec<Time>),
}

impl<'c, 'p> Surveyor<'c, 'p> {
    pub fn new(catalogue: &'c Catalogue<'p>) -> Self {
        let timeline = &catalogue.timeline;
        let windows = timeline.windows.len();
        let overlap = |one: ClaimId, other: ClaimId| timeline.overlaps[one][other];
        let (limits, regular) =
            limits(&(0..windows).collect_vec(), &overlap, &overlap, &|_, _| true);
        // Jobs only ever free memory, so of instants with the same windows the first is the
        // tightest.
        let (instants, budgets): (_, Vec<_>) =
            timeline.instants(&[]).into_iter().unique_by(|(_, windows)| windows.clone()).unzip();
        let plain =
            (Interned(Arc::new(frame(windows, &limits, windows, &budgets))), regular, instants);
        Self { catalogue, models: Vec::new(), frames: HashSet::new(), plain }
    }

    pub fn room(&mut self, id: NodeId) -> Room {
        let problem = self.catalogue.problem;
        let cluster = problem.cluster;
        let timeline = &self.catalogue.timeline;
        let model = self.model(id);
        let model = &self.models[model];
        let opening = |window| {
            let blocking =
                cluster.reservations_on(id).filter(|held| problem.reservation_blocks(held, window));
            match blocking.map(Reservation::is_whole).max() {
                Some(true) => Opening::Nothing,
                None if !cluster.jobs_on(id).any(|(job, _)| problem.job_blocks(job, window)) => {
                    Opening::Whole
                }
                _ => Opening::Part,
            }
        };
        let (frame, regular, instants) = &self.plain;
        let mut room = Room {
            hardware: model.hardware.clone(),
            frame: frame.clone(),
            stocks: Vec::with_capacity((timeline.windows.len() + 1) * model.hardware.width()),
            budgets: Vec::new(),
            openings: timeline.windows.iter().map(|window| opening(window)).collect(),
            lodgers: Vec::new(),
            untouched: problem.is_untouched(id),
            rank: if self.catalogue.goals.contains(&Goal::Rank) {
                cluster.nodes.hardware_index().rank(id)
            } else {
                0
            },
            regular: model.regular && *regular,
        };
        if cluster.reservations_on(id).any(|held| !held.is_whole() || held.budget().is_some()) {
            let frame = Arc::new(self.beside_reservations(id, model, &mut room));
            room.frame = Interned(Arc::clone(self.frames.get(&frame).unwrap_or(&frame)));
            self.frames.insert(frame);
            return room;
        }
        let mut free = model.all.clone();
        for (position, window) in timeline.windows.iter().enumerate() {
            if position > 0 && timeline.windows[position - 1].whole_from == window.whole_from {
                room.stocks.extend_from_within(room.stocks.len() - model.hardware.width()..);
                continue;
            }
            free.add(&model.all);
            for (_, share) in cluster.jobs_on(id).filter(|(job, _)| problem.job_blocks(job, window))
            {
                free.cores.remove(&share.cores);
                free.gpus.remove(&share.gpus);
            }
            model.count(&free, &mut room.stocks);
        }
        self.count_unreserved(id, model, &mut room);
        room.budgets = instants.iter().map(|&instant| self.memory_left(id, instant)).collect();
        room
    }

    /// Appends the stock that these ids make up.
    pub fn count(&mut self, id: NodeId, ids: &Holding, stocks: &mut Vec<Count>) {
        let model = self.model(id);
        self.models[model].count(ids, stocks);
    }

    fn model(&mut self, id: NodeId) -> usize {
        let nodes = &self.catalogue.problem.cluster.nodes;
        let twin = &nodes[nodes.hardware_index().twin(id)];
        self.models.iter().rposition(|model| std::ptr::eq(model.example, twin)).unwrap_or_else(
            || {
                self.models.push(Model::of(self.catalogue, twin));
                self.models.len() - 1
            },
        )
    }

    fn memory_left(&self, id: NodeId, instant: Time) -> Megabytes {
        let problem = self.catalogue.problem;
        let used = problem
            .cluster
            .memory_in_use(id, instant, problem.counts_jobs(), |held| problem.counts(held));
        problem.cluster.nodes[id].usable_memory().less(used)
    }

    fn count_unreserved(&self, id: NodeId, model: &Model<'_>, room: &mut Room) {
        let cluster = self.catalogue.problem.cluster;
        let instant = self.catalogue.timeline.latest_start;
        if cluster.reservations_on(id).next().is_none() {
            return room.stocks.extend(&model.hardware.all);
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
        model.count(&model.without(&reserved), &mut room.stocks);
    }

    fn beside_reservations(&self, id: NodeId, model: &Model<'_>, room: &mut Room) -> Frame {
        let problem = self.catalogue.problem;
        let timeline = &self.catalogue.timeline;
        let cluster = problem.cluster;
        let windows = timeline.windows.len();
        let mut choices = timeline
            .windows
            .iter()
            .map(|window| model.without(&problem.taken(window, id)))
            .collect_vec();
        let mut hiding = Vec::new();
        for (held, hidden_ids) in
            cluster.hidden_ids_on(id).filter(|(held, _)| problem.counts(held) && !held.is_whole())
        {
            room.regular &= has_fixed_size(hidden_ids);
            let missing_gpus = hidden_ids.gpus.iter().find(|missing| *missing.count.start() > 0);
            let lodger = Lodger {
                gpus: missing_gpus.map_or(0, |missing| count(*missing.count.start())),
                cores: count(*hidden_ids.cores.count.start()),
                is_last: held.schedule.covers(timeline.latest_start, &cluster.clock),
            };
            if lodger.gpus + lodger.cores > 0 {
                let gpus = missing_gpus.map(|missing| missing.among.clone()).unwrap_or_default();
                let cores = if lodger.cores > 0 {
                    hidden_ids.cores.among.clone()
                } else {
                    CoreSet::default()
                };
                choices.push(Holding { cores, gpus });
                hiding.push((held, hidden_ids));
                room.lodgers.push(lodger);
            }
        }
        let rivals = |one: ClaimId, other: ClaimId| match [one.min(other), one.max(other)]
            .map(|claim| claim.checked_sub(windows))
        {
            [_, None] => timeline.overlaps[one][other],
            [None, Some(lodger)] => {
                problem.reservation_blocks(hiding[lodger].0, timeline.windows[one.min(other)])
            }
            [Some(first), Some(second)] => {
                let [(one, first), (other, second)] = [hiding[first], hiding[second]];
                first.exclusive
                    && second.exclusive
                    && one.schedule.overlaps(&other.schedule, &cluster.clock)
            }
        };
        let contend = |one: ClaimId, other: ClaimId| choices[one].meets(&choices[other]);
        let within = |inner: ClaimId, outer: ClaimId| {
            choices[inner].cores.is_subset(&choices[outer].cores)
                && choices[inner].gpus.is_subset(&choices[outer].gpus)
        };
        let order = (windows..choices.len()).chain(0..windows).collect_vec();
        let (limits, regular) = limits(
            &order,
            &|one, other| contend(one, other) && rivals(one, other),
            &|one, other| !contend(one, other) || rivals(one, other),
            &within,
        );
        room.regular = room.regular && regular;
        for limit in &limits {
            let mut union = Holding::default();
            limit.members.iter().for_each(|&claim| union.add(&choices[claim]));
            model.count(&union, &mut room.stocks);
        }
        self.count_unreserved(id, model, room);

        let budgeted = cluster
            .reservations_on(id)
            .filter(|held| held.budget().is_some())
            .map(|held| held.schedule);
        let mut tightest = IndexMap::new();
        for (instant, windows) in timeline.instants(&budgeted.collect_vec()) {
            let left = self.memory_left(id, instant);
            tightest.entry(windows).and_modify(|least| *least = left.min(*least)).or_insert(left);
        }
        room.budgets = tightest.values().copied().collect();
        frame(choices.len(), &limits, windows, &tightest.into_keys().collect_vec())
    }
}

fn has_fixed_size(hidden_ids: &HiddenIds) -> bool {
    let counts = hidden_ids.gpus.iter().map(|missing| &missing.count);
    counts.clone().filter(|count| *count.end() > 0).count() <= 1
        && counts.chain([&hidden_ids.cores.count]).all(|count| count.start() == count.end())
}

type Relation<'r> = &'r dyn Fn(ClaimId, ClaimId) -> bool;

/// For each claim in turn, a limit over itself and the earlier rivals that have no wider choice. If
/// that leaves a rival out, the room is irregular, and a second limit takes in the wider ones.
fn limits(
    order: &[ClaimId],
    rivals: Relation<'_>,
    apart: Relation<'_>,
    within: Relation<'_>,
) -> (Vec<Limit>, bool) {
    let mut limits = Vec::new();
    let mut regular = true;
    for (position, &owner) in order.iter().enumerate() {
        let earlier =
            order[..position].iter().copied().filter(|&other| rivals(owner, other)).collect_vec();
        let clique = |nested_only: bool| {
            let mut members = vec![owner];
            for &other in earlier.iter().filter(|&&other| !nested_only || within(other, owner)) {
                if members.iter().all(|&member| apart(member, other)) {
                    members.push(other);
                }
            }
            Limit { owner, members }
        };
        limits.push(clique(true));
        regular &= limits[limits.len() - 1].members.len() > earlier.len();
        if earlier.iter().any(|&other| !within(other, owner)) {
            limits.push(clique(false));
        }
    }
    (limits, regular)
}

fn frame(claims: usize, limits: &[Limit], windows: usize, budgets: &[Vec<WindowId>]) -> Frame {
    let lists = |length| vec![Vec::new(); length];
    let mut frame =
        Frame { limits_of: lists(claims), own_limits: lists(claims), budgets_of: lists(windows) };
    for (position, limit) in limits.iter().enumerate() {
        frame.own_limits[limit.owner].push(position);
        limit.members.iter().for_each(|&claim| frame.limits_of[claim].push(position));
    }
    for (position, members) in budgets.iter().enumerate() {
        members.iter().for_each(|&window| frame.budgets_of[window].push(position));
    }
    frame
}

impl<'p> Model<'p> {
    fn of(catalogue: &Catalogue<'_>, node: &'p Node) -> Self {
        let groups = node.gpus.iter().map(|gpu| (&gpu.kind, &gpu.affinity)).unique().collect_vec();
        let banks = groups.iter().map(|&(kind, affinity)| Bank {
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
        let granule = count(catalogue.problem.granule(node));
        let hardware = Hardware {
            banks: banks.collect(),
            sockets: node.sockets,
            restricted_per_gpu,
            granule,
            all: stock,
        };
        let regular =
            node.restricted.cores.is_empty() && node.gpus.iter().all(|gpu| gpu.affinity.len() <= 1);
        Self { example: node, hardware: Interned(Arc::new(hardware)), banks: members, all, regular }
    }

    fn without(&self, taken: &Holding) -> Holding {
        Holding {
            cores: self.all.cores.without(&taken.cores),
            gpus: self.all.gpus.without(&taken.gpus),
        }
    }

    fn count(&self, ids: &Holding, stocks: &mut Vec<Count>) {
        count_ids(self.example, &self.banks, ids, stocks);
    }
}

fn count_ids(node: &Node, banks: &[GpuSet], ids: &Holding, stocks: &mut Vec<Count>) {
    stocks.extend(banks.iter().map(|bank| count(bank.within(&ids.gpus).len())));
    let size = node.cores_per_socket;
    stocks.extend(
        (0..node.sockets)
            .map(|socket| count(ids.cores.count_in(socket * size..(socket + 1) * size))),
    );
    stocks.push(count(ids.cores.without(&node.restricted.cores).len()));
}
