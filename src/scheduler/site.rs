//! A cluster as the schedulers see it.
//!
//! Each node is a *slot*. A reservation is a *hold* on its nodes' slots, and has a slot of its own
//! on each for its owner's jobs, which is held whenever the reservation is not. A *pool* is the
//! slots that a job may use.

use std::collections::HashMap;

use itertools::Itertools;

use super::amount::{Amount, GPU_TYPES_PER_NODE, Mask, SlotId, members};
use crate::cluster::history::Period;
use crate::cluster::time::{DAY, MINUTE};
use crate::cluster::{
    Cluster, Consumable, GpuType, Holding, Id, IdSet, Megabytes, Node, NodeId, Schedule, Seconds,
    Time,
};

/// Slurm's default for `batch_sched_delay`.
const SCHEDULING_DELAY: Seconds = Seconds(3);
/// Slurm's defaults for `bf_interval` and `bf_max_job_test`. That for `bf_window` is a day, and
/// that for `bf_resolution` a minute.
const BACKFILL_INTERVAL: Seconds = Seconds(30);
const BACKFILL_DEPTH: usize = 500;

/// A job that waits for its turn.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Job {
    pub need: Need,
    pub arrival: Time,
    pub duration: Seconds,
    /// What the schedulers take its duration to be. It is never less.
    pub limit: Seconds,
    pub priority: u32,
}

/// Where a job may run, and what it takes of each of its nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Need {
    pub pool: PoolId,
    pub nodes: u32,
    pub cpus: u32,
    pub memory: Megabytes,
    pub gpus: u32,
    /// `None` takes any.
    pub gpu_type: Option<GpuTypeId>,
    pub is_exclusive: bool,
    /// `--mem=0`, or no default.
    pub takes_all_memory: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PoolId(pub(super) usize);

/// A position among the cluster's types of GPU. One that the cluster lacks lies beyond them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GpuTypeId(u32);

/// A reservation, whether it exists, is planned, or is only remembered by accounting.
#[derive(Clone, Debug)]
pub(crate) struct Booking {
    pub name: String,
    pub schedule: Schedule,
    pub shares: Vec<Share>,
}

#[derive(Clone, Debug)]
pub(crate) struct Share {
    pub node: NodeId,
    pub holding: Holding,
    /// Slurm holds no memory, but its owner is taken to use what was budgeted.
    pub budget: Option<Megabytes>,
}

pub(super) struct Slot {
    pub capacity: Amount,
    gpu_types: Vec<Option<GpuTypeId>>,
    /// A job gets CPUs in multiples of this.
    cpu_multiple: u32,
    pub weight: u32,
    /// The holds that jobs have to keep clear of before they begin, each with what it takes.
    pub holds: Vec<(usize, Amount)>,
}

pub(super) struct Hold {
    pub shares: Vec<(SlotId, Amount)>,
    pub periods: Vec<Period>,
    /// If it goes on for ever, the longest time for which it lets go.
    longest_gap: Option<Seconds>,
}

pub(super) struct Pool {
    slots: Mask,
    /// For each type of GPU, those of `slots` that have it. One more is for a type that none has.
    with_type: Vec<Mask>,
    precedence: (bool, usize),
}

pub(super) struct BackfillSettings {
    pub interval: Seconds,
    pub depth: usize,
    pub window: Seconds,
    /// A claim's start is rounded down to a multiple of this.
    pub resolution: Seconds,
}

pub(crate) struct Site<'c> {
    pub cluster: &'c Cluster,
    pub(super) slots: Vec<Slot>,
    pub(super) holds: Vec<Hold>,
    pub(super) pools: Vec<Pool>,
    /// What is taken at the outset, and until when.
    pub(super) running: Vec<(SlotId, Amount, Time)>,
    pub(super) backfill: Option<BackfillSettings>,
    /// The least time between two runs of the main scheduler.
    pub(super) scheduling_delay: Seconds,
    /// By [`NodeId`]. A node that is unavailable has none.
    node_slots: Vec<Option<SlotId>>,
    /// By the reservation's name.
    own_slots: HashMap<String, Vec<(NodeId, SlotId)>>,
    /// For each slot, what the holds that last throughout leave of it.
    lasting_room: Vec<Amount>,
    /// The holds that go on for ever, but begin later or have gaps.
    later_holds: Vec<usize>,
}

impl Pool {
    pub fn slots(&self, gpu_type: Option<GpuTypeId>) -> &Mask {
        gpu_type.map_or(&self.slots, |kind| &self.with_type[kind.0 as usize])
    }
}

impl Slot {
    /// What a job takes of `free`, if it fits.
    #[inline]
    pub fn share_for(&self, need: &Need, free: &Amount) -> Option<Amount> {
        let cpus =
            i64::from(need.cpus.max(1).div_ceil(self.cpu_multiple)) * i64::from(self.cpu_multiple);
        let megabytes =
            if need.takes_all_memory { self.capacity.megabytes } else { need.memory.0 as i64 };
        if cpus > free.cpus.into() || megabytes > free.megabytes.max(0) {
            return None;
        }
        let mut share = Amount { cpus: cpus as i32, megabytes, ..Amount::default() };
        let mut missing = need.gpus;
        for (position, kind) in self.gpu_types.iter().enumerate() {
            if need.gpu_type.is_none() || need.gpu_type == *kind {
                let taken = missing.min(free.gpus[position].max(0) as u32);
                share.gpus[position] = taken as i16;
                missing -= taken;
            }
        }
        if need.is_exclusive {
            share = Amount { megabytes, ..self.capacity };
        }
        (missing == 0 && share.cpus <= free.cpus).then_some(share)
    }
}

impl<'c> Site<'c> {
    /// Recurrences are followed through `period`, in which the jobs arrive and most of them run.
    pub fn new(cluster: &'c Cluster, bookings: &[Booking], period: Period) -> Self {
        let mut site = Self {
            cluster,
            slots: Vec::new(),
            holds: Vec::new(),
            pools: Vec::new(),
            running: Vec::new(),
            backfill: backfill_settings(cluster),
            scheduling_delay: parameter(cluster, "batch_sched_delay")
                .map_or(SCHEDULING_DELAY, |seconds| Seconds(seconds.into())),
            node_slots: vec![None; cluster.nodes.len()],
            own_slots: HashMap::new(),
            lasting_room: Vec::new(),
            later_holds: Vec::new(),
        };
        let is_up = |node: &NodeId| cluster.nodes[*node].available;
        let shares = |booking: &Booking| {
            booking.shares.iter().filter(|share| is_up(&share.node)).cloned().collect_vec()
        };
        // A reservation's own slots come first, so that a job that it draws in prefers them.
        let mut closed = Vec::new();
        for booking in bookings {
            let own = shares(booking).into_iter().map(|share| {
                let node = &cluster.nodes[share.node];
                let slot = site.add_slot(node, &share.holding, node.usable_memory(), 0);
                site.own_slots.entry(booking.name.clone()).or_default().push((share.node, slot));
                (slot, site.slots[slot].capacity)
            });
            closed.push(own.collect_vec());
        }
        let by_weight =
            cluster.nodes.ids().filter(is_up).sorted_by_key(|&id| cluster.nodes[id].weight);
        for id in by_weight {
            let node = &cluster.nodes[id];
            let all = Holding { cores: node.usable_cores(), gpus: node.all_gpus() };
            let weight = node.weight.saturating_add(1);
            site.node_slots[id.index()] =
                Some(site.add_slot(node, &all, node.usable_memory(), weight));
        }
        site.lasting_room = site.slots.iter().map(|slot| slot.capacity).collect();
        for (booking, own) in bookings.iter().zip(closed) {
            let periods = periods(cluster, &booking.schedule, period);
            site.holds.push(Hold { shares: own, periods: gaps(&periods), longest_gap: None });
            site.add_hold(&shares(booking), &booking.schedule, periods, period.from);
        }
        site
    }

    fn add_slot(
        &mut self,
        node: &Node,
        holding: &Holding,
        memory: Megabytes,
        weight: u32,
    ) -> SlotId {
        let kinds = node.gpu_types().into_iter().take(GPU_TYPES_PER_NODE);
        let by_cpu = self.cluster.settings.consumable == Consumable::Cpu;
        self.slots.push(Slot {
            capacity: amount(node, holding, memory),
            gpu_types: kinds.map(|kind| self.gpu_type(kind.0.as_deref()?)).collect(),
            cpu_multiple: if by_cpu { 1 } else { node.cpus_per_core() as u32 },
            weight,
            holds: Vec::new(),
        });
        self.slots.len() - 1
    }

    fn add_hold(
        &mut self,
        shares: &[Share],
        schedule: &Schedule,
        periods: Vec<Period>,
        from: Time,
    ) {
        let position = self.holds.len();
        let longest_gap = match schedule.recurrence {
            None => schedule.is_permanent().then_some(Seconds(0)),
            Some(_) => periods.windows(2).map(|pair| pair[1].from.since(pair[0].to)).max(),
        };
        let lasts_throughout = schedule.is_permanent() && schedule.start <= from;
        self.later_holds.extend((longest_gap.is_some() && !lasts_throughout).then_some(position));
        let mut held = Vec::new();
        for Share { node, holding, budget } in shares {
            let Some(slot) = self.node_slots[node.index()] else { continue };
            let amount = amount(&self.cluster.nodes[*node], holding, budget.unwrap_or_default());
            self.slots[slot].holds.push((position, amount));
            if lasts_throughout {
                self.lasting_room[slot] = self.lasting_room[slot] - amount;
            }
            held.push((slot, amount));
        }
        self.holds.push(Hold { shares: held, periods, longest_gap });
    }

    /// Makes the cluster's running jobs hold what they have until their time limits.
    pub fn add_running_jobs(&mut self) {
        for job in self.cluster.jobs.iter().filter(|job| !job.suspended) {
            let own = job.reservation.as_ref().and_then(|name| self.own_slots.get(name));
            for share in &job.shares {
                let inside = own.into_iter().flatten().find(|(node, _)| *node == share.node);
                let slot = inside.map(|(_, slot)| *slot).or(self.node_slots[share.node.index()]);
                let holding = Holding { cores: share.cores.clone(), gpus: share.gpus.clone() };
                let amount = amount(&self.cluster.nodes[share.node], &holding, share.memory);
                self.running.extend(slot.map(|slot| (slot, amount, job.end)));
            }
        }
    }

    /// `None` for the empty name, which a job asks for when any type will do.
    pub fn gpu_type(&self, wanted: &str) -> Option<GpuTypeId> {
        let known = &self.cluster.nodes.hardware_index().by_gpu_type;
        let is_it =
            |kind: &GpuType| kind.0.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(wanted));
        let position = || known.keys().position(is_it).unwrap_or(known.len());
        (!wanted.is_empty()).then(|| GpuTypeId(position() as u32))
    }

    pub fn has_reservation(&self, name: &str) -> bool {
        self.own_slots.contains_key(name)
    }

    /// The pool of jobs that may use what `reservations` hold of `nodes`, and unless they are
    /// `confined` to that, the rest of those nodes too. `tier` is their `PriorityTier`.
    pub fn add_pool(
        &mut self,
        nodes: &IdSet<NodeId>,
        reservations: &[&str],
        is_confined: bool,
        tier: usize,
    ) -> PoolId {
        let mut slots = Mask::empty(self.slots.len());
        let own = reservations.iter().filter_map(|&name| self.own_slots.get(name)).flatten();
        own.filter(|(node, _)| nodes.contains(*node)).for_each(|(_, slot)| slots.set(*slot, true));
        let outside = nodes.iter().filter(|_| !is_confined);
        outside
            .filter_map(|node| self.node_slots[node.index()])
            .for_each(|slot| slots.set(slot, true));
        let types = self.cluster.nodes.hardware_index().by_gpu_type.len();
        let mut with_type = vec![Mask::empty(self.slots.len()); types + 1];
        for slot in members(slots.0.iter().copied()) {
            let kinds = self.slots[slot].gpu_types.iter().flatten();
            kinds.for_each(|kind| with_type[kind.0 as usize].set(slot, true));
        }
        // Slurm takes the jobs of reservations before all others.
        self.pools.push(Pool { slots, with_type, precedence: (is_confined, tier) });
        PoolId(self.pools.len() - 1)
    }

    pub(super) fn precedence(&self, pool: PoolId) -> (bool, usize) {
        self.pools[pool.0].precedence
    }

    /// The holds that the job can neither finish before nor fit between, beyond those that last
    /// throughout.
    pub(super) fn later_holds_in_the_way(&self, job: &Job) -> Vec<usize> {
        let is_in_the_way = |&position: &usize| {
            let hold = &self.holds[position];
            hold.longest_gap.is_some_and(|gap| gap < job.limit)
                && hold.periods.first().is_some_and(|first| first.from < job.arrival + job.limit)
        };
        self.later_holds.iter().copied().filter(is_in_the_way).collect()
    }

    /// Whether the job fits beside these holds when no other job runs.
    pub(super) fn has_room(&self, need: &Need, holds: &[usize]) -> bool {
        let has_room = |&id: &SlotId| {
            let slot = &self.slots[id];
            let held = slot.holds.iter().filter(|(hold, _)| holds.contains(hold));
            let room = held.fold(self.lasting_room[id], |room, (_, amount)| room - *amount);
            slot.share_for(need, &room).is_some()
        };
        let pool = members(self.pools[need.pool.0].slots.0.iter().copied());
        pool.filter(has_room).nth(need.nodes.max(1) as usize - 1).is_some()
    }
}

fn amount(node: &Node, holding: &Holding, memory: Megabytes) -> Amount {
    let mut gpus = [0; GPU_TYPES_PER_NODE];
    for (count, kind) in gpus.iter_mut().zip(node.gpu_types()) {
        *count = holding.gpus.iter().filter(|&gpu| node.gpu(gpu).kind == *kind).count() as i16;
    }
    let cpus = holding.cores.len() * node.cpus_per_core();
    Amount { cpus: cpus as i32, megabytes: memory.0 as i64, gpus }
}

fn periods(cluster: &Cluster, schedule: &Schedule, within: Period) -> Vec<Period> {
    let occurrences = schedule.occurrences(within.from, &cluster.clock);
    let period = |one: Schedule| Period {
        from: one.start,
        to: if one.is_permanent() { Time::LATEST } else { one.end },
    };
    occurrences.take_while(|one| one.start < within.to).map(period).collect()
}

/// All the time outside these periods.
fn gaps(periods: &[Period]) -> Vec<Period> {
    let froms = [Time::EARLIEST].into_iter().chain(periods.iter().map(|period| period.to));
    let tos = periods.iter().map(|period| period.from).chain([Time::LATEST]);
    froms.zip(tos).map(|(from, to)| Period { from, to }).filter(|gap| gap.from < gap.to).collect()
}

/// A number in `SchedulerParameters`.
fn parameter(cluster: &Cluster, key: &str) -> Option<i32> {
    let mut words = cluster.settings.parameters.iter();
    words.find_map(|word| word.strip_prefix(key)?.strip_prefix('=')?.parse().ok())
}

fn backfill_settings(cluster: &Cluster) -> Option<BackfillSettings> {
    let number = |key: &str| parameter(cluster, key);
    let interval =
        number("bf_interval").map_or(BACKFILL_INTERVAL, |seconds| Seconds(seconds.into()));
    (cluster.settings.backfills && interval.0 > 0).then(|| BackfillSettings {
        interval,
        depth: number("bf_max_job_test").map_or(BACKFILL_DEPTH, |depth| depth.max(1) as usize),
        resolution: number("bf_resolution")
            .map_or(MINUTE, |seconds| Seconds(seconds.max(1).into())),
        window: number("bf_window").map_or(DAY, |minutes| Seconds(i64::from(minutes) * MINUTE.0)),
    })
}
