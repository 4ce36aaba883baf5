//! What can be deduced about the ids that an existing reservation holds on a node.
//!
//! Slurm never shows a reservation's GPUs (rule `indices-invisible`) and sometimes omits its cores
//! (rule `core-ids-incomplete`). Everything here is a bound: the true ids lie within it.

use std::ops::RangeInclusive;

use super::{
    Cluster, CoreId, CoreSet, Extent, Flag, GpuCount, GpuId, GpuSet, Holding, Id, IdSet, Job, Node,
    NodeId, Reservation,
};

/// The width of the bitmap words that Slurm's formatter skips.
const WORD: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HiddenIds {
    pub known: Holding,
    pub cores: Missing<CoreId>,
    /// One entry for each GPU type that it names.
    pub gpus: Vec<Missing<GpuId>>,
    /// GPUs of the jobs that were moved into it, which it most likely holds, since a resize keeps
    /// what it has.
    pub likely_gpus: GpuSet,
    /// GPUs of other jobs, which it could hold but most likely does not.
    pub unlikely_gpus: GpuSet,
    /// Its GPUs were reserved without a type although they have one, so typed requests do not avoid
    /// them.
    pub untyped_only: bool,
    /// It certainly shares no id with a reservation that overlaps it in time and says the same.
    pub exclusive: bool,
}

/// Some of `among`, and it is not known which.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Missing<T> {
    pub count: RangeInclusive<usize>,
    pub among: IdSet<T>,
}

impl<T: Id> Missing<T> {
    fn nothing() -> Self {
        Self { count: 0..=0, among: IdSet::default() }
    }

    /// Takes the first of `candidates` that is large enough, each being looser than the one before.
    fn new(least: usize, most: usize, candidates: impl IntoIterator<Item = IdSet<T>>) -> Self {
        let mut among = IdSet::default();
        for candidate in candidates.into_iter().take_while(|_| most > 0) {
            among = candidate;
            if among.len() >= least {
                break;
            }
        }
        let most = most.min(among.len());
        Self { count: least.min(most)..=most, among }
    }

    pub fn is_certain(&self) -> bool {
        *self.count.start() == self.among.len() || *self.count.end() == 0
    }
}

impl HiddenIds {
    pub fn of(cluster: &Cluster, reservation: &Reservation, node: NodeId) -> Self {
        let hardware = &cluster.nodes[node];
        let certain = |known: Holding, exclusive: bool| Self {
            known,
            cores: Missing::nothing(),
            gpus: Vec::new(),
            likely_gpus: GpuSet::default(),
            unlikely_gpus: GpuSet::default(),
            untyped_only: false,
            exclusive,
        };
        let Extent::Partial { gpus, .. } = &reservation.extent else {
            return certain(
                Holding { cores: hardware.all_cores(), gpus: hardware.all_gpus() },
                false,
            );
        };
        if let Some(planned) = reservation.planned_ids.get(&node) {
            return certain(planned.clone(), true);
        }
        let view = ReservationOnNode { cluster, reservation, node, hardware };
        let (known_cores, cores) = view.cores();
        let untyped_only = gpus.iter().any(|count| hardware.gpus_of(&count.kind).is_empty());
        let sockets = hardware.sockets_of(&known_cores.iter().chain(cores.among.iter()).collect());
        let near =
            hardware.gpus_where(|gpu| gpu.affinity.is_empty() || gpu.affinity.meets(&sockets));
        let mut known = Holding { cores: known_cores, gpus: GpuSet::default() };
        let gpus =
            gpus.iter().map(|count| view.gpus(count, &near, untyped_only, &mut known)).collect();
        let exclusive = !(untyped_only || view.may_have_been_forced() || view.lines_mislead());
        let outlasts_pick = |job: &Job, _: &_| {
            !job.runs_in(&reservation.name) && job.end > reservation.whole_from()
        };
        let unlikely_gpus = cluster.held_by_jobs(node, outlasts_pick).gpus;
        let likely_gpus = cluster.held_by_jobs(node, |job, _| job.runs_in(&reservation.name)).gpus;
        Self { known, cores, gpus, likely_gpus, unlikely_gpus, untyped_only, exclusive }
    }

    pub fn is_certain(&self) -> bool {
        self.cores.is_certain() && self.gpus.iter().all(Missing::is_certain)
    }

    /// Where its missing cores can be if other reservations hold `taken`.
    pub(super) fn cores_clear_of(&self, taken: &CoreSet) -> CoreSet {
        let clear = self.cores.among.without(taken);
        if self.exclusive && clear.len() >= *self.cores.count.start() {
            clear
        } else {
            self.cores.among.clone()
        }
    }

    pub fn holds_gpus(&self) -> bool {
        !self.known.gpus.is_empty() || self.gpus.iter().any(|missing| *missing.count.end() > 0)
    }
}

/// One node of a reservation of cores, from which the ids are deduced.
struct ReservationOnNode<'a> {
    cluster: &'a Cluster,
    reservation: &'a Reservation,
    node: NodeId,
    hardware: &'a Node,
}

impl ReservationOnNode<'_> {
    fn printed(&self, node: NodeId) -> CoreSet {
        match &self.reservation.extent {
            Extent::Partial { core_ids, .. } => core_ids.get(&node).cloned().unwrap_or_default(),
            Extent::WholeNodes => CoreSet::default(),
        }
    }

    fn total_cores(&self) -> usize {
        match self.reservation.extent {
            Extent::Partial { cores, .. } => cores,
            Extent::WholeNodes => 0,
        }
    }

    /// Returns the cores that are printed or that its own jobs use, and a bound on the rest.
    fn cores(&self) -> (CoreSet, Missing<CoreId>) {
        let nodes = &self.reservation.nodes;
        let mut known = self.printed(self.node);
        let unprinted = self
            .total_cores()
            .saturating_sub(nodes.iter().map(|&node| self.printed(node).len()).sum());
        let (least, most) = if unprinted == 0 {
            return (known, Missing::nothing());
        } else if self.reservation.comment.is_some() {
            let missing = (self.total_cores() / nodes.len()).saturating_sub(known.len());
            (missing, missing)
        } else {
            let others = nodes.iter().filter(|&&node| node != self.node);
            let room_elsewhere: usize = others.map(|&node| self.unprintable(node).len()).sum();
            (unprinted.saturating_sub(room_elsewhere).max(usize::from(known.is_empty())), unprinted)
        };
        let printed = known.len();
        let unprintable = self.unprintable(self.node);
        known.add(&self.held_inside().cores);
        let found = known.len() - printed;
        let likely = unprintable.without(&known);
        let candidates = [
            likely.without(&self.held_outside(false).cores),
            likely,
            self.hardware.usable_cores().without(&known),
        ];
        let missing =
            Missing::new(least.saturating_sub(found), most.saturating_sub(found), candidates);
        (known, missing)
    }

    /// The cores that can be held without being printed. The formatter jumps a whole word ahead
    /// from the node's first core, so it lands inside the first word that holds any and misses what
    /// lies before that point.
    fn unprintable(&self, node: NodeId) -> CoreSet {
        let usable = self.cluster.nodes[node].usable_cores();
        let lowest_printed = self.printed(node).iter().next().map_or(usize::MAX, Id::index);
        let below = usable.filter(|core| core.index() < lowest_printed);
        if !self.cluster.settings.all_nodes_listed
            || !self.cluster.release.omits_core_ids_by_position()
        {
            return below;
        }
        let overshoot = self.cluster.nodes.first_core(node) % WORD;
        below.filter(|core| core.index() % WORD >= WORD - overshoot)
    }

    fn gpus(
        &self,
        total: &GpuCount,
        near: &GpuSet,
        untyped_only: bool,
        known: &mut Holding,
    ) -> Missing<GpuId> {
        let of_type = if untyped_only {
            self.hardware.all_gpus()
        } else {
            self.hardware.gpus_of(&total.kind)
        };
        let (least, most) = self.gpus_here(total.count);
        // The GPUs of its own jobs show what it holds only if those jobs are kept to it. Older
        // releases keep them to GPUs that are named with their type and without, as scarve's are.
        let wiring = self.hardware.wiring;
        let has_true_lines = !self.lines_mislead() && !wiring.lines_unknown && !wiring.detected;
        let names_both = self.reservation.comment.is_some() && !untyped_only;
        let confined = !wiring.count_only
            && (self.cluster.release.confines_owner_to_gpus() || (names_both && has_true_lines));
        let in_use = if confined {
            self.held_inside().gpus.within(&of_type).lowest(most)
        } else {
            GpuSet::default()
        };
        known.gpus.add(&in_use);
        let rest = of_type.without(&in_use);
        let likely =
            if self.hardware.wiring.affinity_assumed { rest.clone() } else { rest.within(near) };
        let by_device = untyped_only
            || self.lines_mislead()
            || !(confined || self.reservation.comment.is_some());
        let leaks = by_device && !self.hardware.wiring.count_only;
        let likely_free = likely.without(&self.held_outside(leaks).gpus).within(near);
        // Where cores are not set aside for each GPU, they can all lie on fewer sockets.
        let may_lie_elsewhere = !self.cluster.release.raises_cores_for_gpus()
            && self.reservation.comment.is_none()
            && self.reservation.nodes.len() > 1
            && likely.len() + in_use.len() < most;
        let candidates =
            [likely_free, likely, rest].into_iter().skip(if may_lie_elsewhere { 2 } else { 0 });
        Missing::new(least.saturating_sub(in_use.len()), most - in_use.len(), candidates)
    }

    /// Returns the least and the most of the `total` GPUs that lie on this node. `TRESPerNode=`
    /// gives each node the same. `TRES=` fills the first node first, cores along with GPUs, so
    /// equal core counts tell the two apart unless there are too few cores to show a difference.
    fn gpus_here(&self, total: usize) -> (usize, usize) {
        let nodes = &self.reservation.nodes;
        let cores_each = self.total_cores() / nodes.len();
        let equal_cores =
            nodes.iter().all(|&node| self.printed(node).len() == cores_each) && cores_each > 1;
        if total.is_multiple_of(nodes.len())
            && (nodes.len() == 1 || self.reservation.comment.is_some() || equal_cores)
        {
            return (total / nodes.len(), total / nodes.len());
        }
        let others = nodes.iter().filter(|&&node| node != self.node);
        let room_elsewhere: usize = others.map(|&node| self.cluster.nodes[node].gpus.len()).sum();
        (total.saturating_sub(room_elsewhere).max(1), total.saturating_sub(nodes.len() - 1).max(1))
    }

    /// Returns what its own jobs hold, which it therefore holds too.
    fn held_inside(&self) -> Holding {
        let own = self.reservation;
        // A job that was moved in keeps the ids that it had before.
        let began_inside = |job: &Job| {
            job.runs_in(&own.name) && job.start >= own.schedule.start && !own.has(Flag::Flex)
        };
        let held = self.cluster.held_by_jobs(self.node, |job, _| began_inside(job));
        let mut cores = self.printed(self.node);
        cores.add(&held.cores);
        if cores.len() <= self.total_cores() {
            return held;
        }
        // One was moved in within the second of its start.
        self.cluster
            .held_by_jobs(self.node, |job, _| began_inside(job) && job.start > own.schedule.start)
    }

    /// What other jobs hold that the reservation therefore cannot, unless it `leaks`.
    fn held_outside(&self, leaks: bool) -> Holding {
        let reservation = self.reservation;

        let printed = self.printed(self.node);
        self.cluster.held_by_jobs(self.node, |job, share| {
            let ran_first = job.start <= reservation.schedule.start;
            // A job on the reservation's own cores was extended into it (rule
            // `extension-ignores-reservations`).
            let intrudes =
                share.cores.meets(&printed) || (ran_first && self.may_have_been_forced());
            !leaks
                && !intrudes
                && !job.runs_in(&reservation.name)
                && job.end > self.reservation.whole_from()
        })
    }

    /// Whether it may have been put on top of jobs or other reservations. scarve's own never are.
    fn may_have_been_forced(&self) -> bool {
        let forcing = [Flag::IgnoreJobs, Flag::Overlap, Flag::Maintenance];
        self.reservation.comment.is_none()
            && forcing.into_iter().any(|flag| self.reservation.has(flag))
    }

    fn lines_mislead(&self) -> bool {
        self.cluster.release.confuses_gres_lines() && !self.hardware.has_one_line_per_gpu()
    }
}
