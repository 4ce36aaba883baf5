//! The backfill scheduler. It goes down the queue, and each job that cannot start claims the nodes
//! that will be ready for it first. A later job may start only where it ends before any claim. As
//! in Slurm, a claim is on whole nodes, and nothing is claimed beyond `bf_window`.

use std::ops::Bound::{Excluded, Unbounded};

use super::amount::{Amount, SlotId};
use super::site::{BackfillSettings, Job};
use super::slots::{Due, Slots};
use crate::cluster::Time;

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
    /// The jobs that could not start, and have yet to claim nodes.
    blocked: Vec<Job>,
    claims: usize,
    /// What a slot has free after each end, in the order of the ends.
    future: Vec<(Time, SlotId, Amount)>,
    last_due: Option<Due>,
    /// For each slot, where in `future` it last appears.
    latest: Vec<Option<usize>>,
    ready: Vec<SlotId>,
    is_ready: Vec<bool>,
}

impl Backfill {
    pub fn new(slots: usize) -> Self {
        Self {
            claimed_from: vec![Time::LATEST; slots],
            claimed: Vec::new(),
            blocked: Vec::new(),
            claims: 0,
            future: Vec::new(),
            last_due: None,
            latest: vec![None; slots],
            ready: Vec::new(),
            is_ready: vec![false; slots],
        }
    }

    pub fn begin_pass(&mut self) {
        self.claimed.drain(..).for_each(|slot| self.claimed_from[slot] = Time::LATEST);
        self.future.drain(..).for_each(|(_, slot, _)| self.latest[slot] = None);
        self.last_due = None;
        self.blocked.clear();
        self.claims = 0;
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
        let end = now + job.limit;
        let mut fits = slots.choose(job, now, |slot| end <= self.claimed_from[slot], chosen);
        // Claims matter only to a job that has room, so they are not worked out before one comes.
        if fits && !self.blocked.is_empty() {
            let mut blocked = std::mem::take(&mut self.blocked);
            blocked
                .drain(..)
                .for_each(|earlier| self.claim(&earlier, slots, now, now + settings.window));
            self.blocked = blocked;
            fits = slots.choose(job, now, |slot| end <= self.claimed_from[slot], chosen);
        }
        if !fits && self.claims < MOST_CLAIMS {
            self.blocked.push(*job);
            self.claims += 1;
        }
        fits
    }

    fn claim(&mut self, job: &Job, slots: &Slots<'_>, now: Time, horizon: Time) {
        let wanted = job.need.nodes.max(1) as usize;
        // A job on one node is here because none is ready.
        if wanted > 1 {
            let is_open = |slot: SlotId| self.claimed_from[slot] == Time::LATEST;
            self.ready.extend(slots.with_room(job, now, is_open).take(wanted));
            self.ready.iter().for_each(|&slot| self.is_ready[slot] = true);
        }
        let pool = slots.pool_of(job);
        let mut start = now;
        for position in 0.. {
            if self.ready.len() == wanted
                || (position == self.future.len() && !self.look_further(slots, horizon))
            {
                break;
            }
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
        let has_place = self.ready.len() == wanted;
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
            self.future.push((time, slot, before + amount));
            self.last_due = Some(due);
        }
        self.future.len() > known
    }
}
