//! What is free on each slot, with an index that finds room for a job without a look at every one.

use std::collections::BTreeMap;

use itertools::izip;

use super::amount::{Amount, Mask, SlotId, members};
use super::site::{Job, Need, Site};
use crate::cluster::history::Period;
use crate::cluster::{Megabytes, Time};

/// Amounts below this each have a level of their own. Above it there are four to each doubling.
const EXACT_LEVELS: u32 = 16;
const LEVELS: usize = 128;
/// A job on one node chooses among this many that it fits.
const NODES_COMPARED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Holder {
    /// A job of the workload, by its rank.
    Job(usize),
    /// A job that ran at the outset.
    Running(usize),
    /// A hold, and when this period of it began.
    Hold(usize, Time),
}

struct Taken {
    holder: Holder,
    amount: Amount,
    /// By its time limit, which is all that the schedulers know.
    until: Time,
}

/// When something is due to be given back, and where.
pub(super) type Due = (Time, SlotId, Holder);

pub(super) struct Slots<'s> {
    site: &'s Site<'s>,
    pub free: Vec<Amount>,
    taken: Vec<Vec<Taken>>,
    pub due: BTreeMap<Due, Amount>,
    /// For each hold, how many of its periods have begun.
    begun: Vec<usize>,
    /// For CPUs, memory and GPUs, and for each level, the slots that have at least that much free.
    at_least: [Vec<Mask>; 3],
}

fn level(amount: i64) -> usize {
    let amount = amount.clamp(0, i32::MAX.into()) as u32;
    if amount < EXACT_LEVELS {
        return amount as usize;
    }
    let power = amount.ilog2();
    (EXACT_LEVELS + 4 * (power - EXACT_LEVELS.ilog2()) + (amount >> (power - 2) & 3)) as usize
}

fn levels(cpus: i64, megabytes: i64, gpus: i64) -> [usize; 3] {
    [level(cpus), level(megabytes / Megabytes::GIGABYTE as i64), level(gpus)]
}

impl<'s> Slots<'s> {
    pub fn new(site: &'s Site<'s>) -> Self {
        let count = site.slots.len();
        let mut all_levels = vec![Mask::empty(count); LEVELS];
        all_levels[0].fill();
        let mut slots = Self {
            site,
            free: vec![Amount::default(); count],
            taken: (0..count).map(|_| Vec::new()).collect(),
            due: BTreeMap::new(),
            begun: vec![0; site.holds.len()],
            at_least: [all_levels.clone(), all_levels.clone(), all_levels],
        };
        for (id, slot) in site.slots.iter().enumerate() {
            slots.set_free(id, slot.capacity);
        }
        slots
    }

    fn set_free(&mut self, slot: SlotId, free: Amount) {
        let of = |free: &Amount| levels(free.cpus.into(), free.megabytes, free.all_gpus().into());
        for (masks, old, new) in izip!(&mut self.at_least, of(&self.free[slot]), of(&free)) {
            let crossed = &mut masks[old.min(new) + 1..old.max(new) + 1];
            crossed.iter_mut().for_each(|mask| mask.set(slot, new > old));
        }
        self.free[slot] = free;
    }

    pub fn take(&mut self, slot: SlotId, holder: Holder, amount: Amount, until: Time) {
        self.set_free(slot, self.free[slot] - amount);
        self.taken[slot].push(Taken { holder, amount, until });
        self.due.insert((until, slot, holder), amount);
    }

    pub fn start(&mut self, slot: SlotId, holder: Holder, need: &Need, until: Time) {
        let share = self.site.slots[slot].share_for(need, &self.free[slot]);
        self.take(slot, holder, share.expect("the slot was chosen for the job"), until);
    }

    pub fn release(&mut self, slot: SlotId, holder: Holder) {
        let position = self.taken[slot].iter().position(|taken| taken.holder == holder);
        let taken = self.taken[slot].swap_remove(position.expect("only what is taken is released"));
        self.set_free(slot, self.free[slot] + taken.amount);
        self.due.remove(&(taken.until, slot, holder));
    }

    /// Returns the period that begins.
    pub fn begin_hold(&mut self, hold: usize) -> Period {
        self.begun[hold] += 1;
        self.site.holds[hold].periods[self.begun[hold] - 1]
    }

    pub fn next_period(&self, hold: usize) -> Option<Period> {
        self.site.holds[hold].periods.get(self.begun[hold]).copied()
    }

    /// Whether the job fits from `start` to its time limit, if `free` is free at `start`.
    pub fn fits(&self, id: SlotId, job: &Job, start: Time, free: Amount) -> bool {
        let slot = &self.site.slots[id];
        if slot.holds.is_empty() {
            return slot.share_for(&job.need, &free).is_some();
        }
        let coming = slot.holds.iter().filter_map(|&(hold, amount)| {
            let next = self.next_period(hold)?;
            (next.from < start + job.limit && next.to > start).then_some((next, amount))
        });
        let room = coming.clone().fold(free, |room, (period, _)| {
            let moment = period.from.max(start);
            let over = self.taken[id].iter().filter(|one| start < one.until && one.until <= moment);
            let then = over.fold(free, |free, one| free + one.amount);
            let held = coming.clone().filter(|(period, _)| period.contains(moment));
            room.least(held.fold(then, |free, (_, amount)| free - amount))
        });
        slot.share_for(&job.need, &room).is_some()
    }

    pub fn pool_of(&self, job: &Job) -> &Mask {
        self.site.pools[job.need.pool.0].slots(job.need.gpu_type)
    }

    /// None of these slots has more GPUs free.
    pub fn most_gpus(&self, open: &Mask) -> u32 {
        let has_some =
            |level: &&Mask| izip!(&level.0, &open.0).any(|(one, other)| one & other != 0);
        match self.at_least[2][1..].iter().take_while(has_some).count() as u32 {
            exact @ ..EXACT_LEVELS => exact,
            _ => u32::MAX,
        }
    }

    /// The `open` slots of its pool on which the job could start now.
    pub fn with_room<'j>(
        &'j self,
        job: &'j Job,
        now: Time,
        open: &'j Mask,
    ) -> impl Iterator<Item = SlotId> + 'j {
        let need = &job.need;
        let wanted = levels(need.cpus.max(1).into(), need.memory.0 as i64, need.gpus.into());
        let slots_with = |part: usize| &self.at_least[part][wanted[part]].0;
        let pool = &self.pool_of(job).0;
        let words = izip!(pool, &open.0, slots_with(0), slots_with(1), slots_with(2));
        members(words.map(|(pool, open, cpus, memory, gpus)| pool & open & cpus & memory & gpus))
            .filter(move |&slot| self.fits(slot, job, now, self.free[slot]))
    }

    /// Returns whether the job can start now, and if so puts its slots into `chosen`. Like Slurm,
    /// it takes the lightest nodes. A job on one node gets the fullest node of the fullest run of
    /// consecutive ones.
    pub fn choose(&self, job: &Job, now: Time, open: &Mask, chosen: &mut Vec<SlotId>) -> bool {
        chosen.clear();
        let with_room = self.with_room(job, now, open);
        if job.need.nodes > 1 {
            chosen.extend(with_room.take(job.need.nodes as usize));
            return chosen.len() == job.need.nodes as usize;
        }
        chosen.extend(with_room.take(NODES_COMPARED));
        let weight = |slot: SlotId| self.site.slots[slot].weight;
        let free = |&slot: &SlotId| self.free[slot].cpus;
        let runs = chosen.chunk_by(|&one, &next| one + 1 == next && weight(one) == weight(next));
        let run = runs.min_by_key(|run| (weight(run[0]), run.iter().map(free).sum::<i32>()));
        let best = run.and_then(|run| run.iter().copied().min_by_key(free));
        chosen.clear();
        chosen.extend(best);
        !chosen.is_empty()
    }
}
