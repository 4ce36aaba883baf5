//! The backfill scheduler. It goes down the queue, and each job that cannot start claims the nodes
//! that will be ready for it first. A later job may start only where it ends before any claim. As
//! in Slurm, a claim is on whole nodes, and nothing is claimed beyond `bf_window`.

use std::ops::Bound::{Excluded, Unbounded};

use super::amount::{Amount, Mask, SlotId};
use super::site::{BackfillSettings, Job};
use super::slots::{Due, Slots};
use crate::cluster::{Seconds, Time};

/// Slurm lets every job that it tests claim nodes. Only this many do here, since a claim costs far
/// more than a test, and on the few nodes with room the first claims are the ones that bind.
const MOST_CLAIMS: usize = 24;
/// The future is worked out in pieces of this many ends, as far as a claim needs it.
const ENDS_PER_PIECE: usize = 64;

/// What one pass knows. It is kept between passes only to save allocations.
pub(super) struct Backfill {
    /// For each slot, the earliest claim on it.
    claimed_from: Vec<Time>,
    claimed: Vec<SlotId>,
    /// The starts of the claims, in order.
    claim_starts: Vec<Time>,
    /// For each number of those that a job would run past, what is open to it, once that is needed.
    openings: Vec<Opening>,
    /// The jobs that could not start, and have yet to claim nodes.
    blocked: Vec<Job>,
    claims: usize,
    /// What a slot has free after each end, in the order of the ends.
    future: Vec<(Time, SlotId, Amount)>,
    /// The CPUs and GPUs of each of those, which rule out most at a glance.
    totals: Vec<[i32; 2]>,
    last_due: Option<Due>,
    /// For each slot, where in `future` it last appears.
    latest: Vec<Option<usize>>,
    ready: Vec<SlotId>,
    is_ready: Vec<bool>,
}

#[derive(Clone)]
struct Opening {
    is_current: bool,
    slots: Mask,
    /// It rules out most of a long queue at a glance.
    most_gpus: u32,
}

impl Backfill {
    pub fn new(slots: usize) -> Self {
        Self {
            claimed_from: vec![Time::LATEST; slots],
            claimed: Vec::new(),
            claim_starts: Vec::new(),
            openings: vec![
                Opening { is_current: false, slots: Mask::empty(slots), most_gpus: 0 };
                MOST_CLAIMS + 1
            ],
            blocked: Vec::new(),
            claims: 0,
            future: Vec::new(),
            totals: Vec::new(),
            last_due: None,
            latest: vec![None; slots],
            ready: Vec::new(),
            is_ready: vec![false; slots],
        }
    }

    pub fn begin_pass(&mut self) {
        self.claimed.drain(..).for_each(|slot| self.claimed_from[slot] = Time::LATEST);
        self.future.drain(..).for_each(|(_, slot, _)| self.latest[slot] = None);
        self.totals.clear();
        self.claim_starts.clear();
        self.forget_openings();
        self.last_due = None;
        self.blocked.clear();
        self.claims = 0;
    }

    fn forget_openings(&mut self) {
        self.openings.iter_mut().for_each(|opening| opening.is_current = false);
    }

    /// The slots that nobody has claimed before `end`.
    fn open_until(&mut self, end: Time, slots: &Slots<'_>) -> &Opening {
        let opening = &mut self.openings[self.claim_starts.partition_point(|&start| start < end)];
        if !opening.is_current {
            opening.slots.fill();
            let closed = self.claimed.iter().filter(|&&slot| self.claimed_from[slot] < end);
            closed.for_each(|&slot| opening.slots.set(slot, false));
            opening.most_gpus = slots.most_gpus(&opening.slots);
            opening.is_current = true;
        }
        opening
    }

    fn has_room(
        &mut self,
        job: &Job,
        slots: &Slots<'_>,
        now: Time,
        chosen: &mut Vec<SlotId>,
    ) -> bool {
        let opening = self.open_until(now + job.limit, slots);
        job.need.gpus <= opening.most_gpus && slots.choose(job, now, &opening.slots, chosen)
    }

    /// Whether the next job of the queue can start now, on the slots that are put into `chosen`.
    pub fn admits(
        &mut self,
        job: &Job,
        slots: &Slots<'_>,
        now: Time,
        settings: &BackfillSettings,
        chosen: &mut Vec<SlotId>,
    ) -> bool {
        let mut fits = self.has_room(job, slots, now, chosen);
        // Claims matter only to a job that has room, so they are not worked out before one comes.
        if fits && !self.blocked.is_empty() {
            let mut blocked = std::mem::take(&mut self.blocked);
            blocked.drain(..).for_each(|earlier| self.claim(&earlier, slots, now, settings));
            self.blocked = blocked;
            fits = self.has_room(job, slots, now, chosen);
        }
        if !fits && self.claims < MOST_CLAIMS {
            self.blocked.push(*job);
            self.claims += 1;
        }
        fits
    }

    fn claim(&mut self, job: &Job, slots: &Slots<'_>, now: Time, settings: &BackfillSettings) {
        let horizon = now + settings.window;
        let wanted = job.need.nodes.max(1) as usize;
        // A job on one node is here because none is ready.
        if wanted > 1 {
            let mut ready = std::mem::take(&mut self.ready);
            let unclaimed = &self.open_until(Time::LATEST, slots).slots;
            ready.extend(slots.with_room(job, now, unclaimed).take(wanted));
            self.ready = ready;
            self.ready.iter().for_each(|&slot| self.is_ready[slot] = true);
        }
        let pool = slots.pool_of(job);
        let mut start = now;
        let may_fit = |&[cpus, gpus]: &[i32; 2]| {
            i64::from(gpus) >= job.need.gpus.into() && i64::from(cpus) >= job.need.cpus.into()
        };
        let mut next = 0;
        while self.ready.len() < wanted
            && (next < self.future.len() || self.look_further(slots, horizon))
        {
            let Some(skipped) = self.totals[next..].iter().position(may_fit) else {
                next = self.future.len();
                continue;
            };
            let position = next + skipped;
            next = position + 1;
            let (time, slot, free) = self.future[position];
            if pool.contains(slot)
                && !self.is_ready[slot]
                && time + job.limit <= self.claimed_from[slot]
                && slots.fits(slot, job, time, free)
            {
                self.is_ready[slot] = true;
                self.ready.push(slot);
                start = time;
            }
        }
        let start = start - Seconds(start.epoch() % settings.resolution.0);
        let has_place = self.ready.len() == wanted;
        if has_place {
            self.claim_starts
                .insert(self.claim_starts.partition_point(|&time| time < start), start);
            self.forget_openings();
        }
        for slot in self.ready.drain(..) {
            self.is_ready[slot] = false;
            if has_place {
                self.claimed_from[slot] = start.min(self.claimed_from[slot]);
                self.claimed.push(slot);
            }
        }
    }

    /// Returns whether anything more ends by `horizon`.
    fn look_further(&mut self, slots: &Slots<'_>, horizon: Time) -> bool {
        let known = self.future.len();
        let later = slots.due.range((self.last_due.map_or(Unbounded, Excluded), Unbounded));
        for (&due, &amount) in later.take(ENDS_PER_PIECE).take_while(|(due, _)| due.0 <= horizon) {
            let (time, slot, _) = due;
            let before = self.latest[slot].map_or(slots.free[slot], |at| self.future[at].2);
            self.latest[slot] = Some(self.future.len());
            let free = before + amount;
            self.future.push((time, slot, free));
            self.totals.push([free.cpus, free.all_gpus()]);
            self.last_due = Some(due);
        }
        self.future.len() > known
    }
}
