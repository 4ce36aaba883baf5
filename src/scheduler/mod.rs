//! A model of Slurm's two schedulers, which says when each job of a workload starts.
//!
//! - When a job arrives or ends, but at most once in `batch_sched_delay`, the main scheduler starts
//!   jobs in the order of their priority. The first that does not fit keeps all later jobs off its
//!   partition's nodes.
//! - Every `bf_interval`, `backfill` starts the jobs that by their time limits delay nobody.
//!
//! `site` turns a cluster into what the model needs, and `slots` keeps track of what is free. Cores
//! and GPUs are counted, and have neither ids nor sockets here.

mod amount;
mod backfill;
mod site;
mod slots;

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use itertools::Itertools;
use rustc_hash::FxHashMap;

pub(crate) use site::{Booking, Job, Need, PoolId, Share, Site};

use crate::cluster::{Seconds, Time};
use crate::deadline::Deadline;
use amount::{Mask, SlotId};
use backfill::Backfill;
use site::BackfillSettings;
use slots::{Holder, Slots};

/// The clock is read once in this many moments.
const MOMENTS_PER_LOOK_AT_THE_CLOCK: usize = 256;

/// A job's place in the order of priority.
type Rank = usize;

/// When each job starts, or `None` for one that never does. There is no answer if time runs out.
pub(crate) fn starts(
    site: &Site<'_>,
    jobs: &[Job],
    deadline: Deadline,
) -> Option<Vec<Option<Time>>> {
    let order = (0..jobs.len()).sorted_by_cached_key(|&position| {
        let job = &jobs[position];
        (Reverse((site.precedence(job.need.pool), job.priority)), job.arrival)
    });
    let order = order.collect_vec();
    let ranked = order.iter().map(|&position| jobs[position]).collect_vec();
    let by_rank = Simulation::new(site, &ranked).run(deadline)?;
    let mut starts = vec![None; jobs.len()];
    for (position, start) in order.into_iter().zip(by_rank) {
        starts[position] = start;
    }
    Some(starts)
}

/// What happens at one moment happens in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Release(SlotId, Holder),
    /// The next period of this hold begins.
    Hold(usize),
}

struct Simulation<'s> {
    site: &'s Site<'s>,
    jobs: &'s [Job],
    slots: Slots<'s>,
    events: BinaryHeap<Reverse<(Time, Event)>>,
    queue: BTreeSet<Rank>,
    /// The same jobs, by their pools.
    queues: Vec<BTreeSet<Rank>>,
    starts: Vec<Option<Time>>,
    /// Working memory.
    chosen: Vec<SlotId>,
    open: Mask,
}

impl<'s> Simulation<'s> {
    fn new(site: &'s Site<'s>, jobs: &'s [Job]) -> Self {
        let mut slots = Slots::new(site);
        let mut events = BinaryHeap::new();
        for (position, &(slot, amount, end)) in site.running.iter().enumerate() {
            slots.take(slot, Holder::Running(position), amount, end);
            events.push(Reverse((end, Event::Release(slot, Holder::Running(position)))));
        }
        for (position, hold) in site.holds.iter().enumerate() {
            events.extend(
                hold.periods.first().map(|first| Reverse((first.from, Event::Hold(position)))),
            );
        }
        Self {
            site,
            jobs,
            open: Mask::empty(site.slots.len()),
            slots,
            events,
            queue: BTreeSet::new(),
            queues: vec![BTreeSet::new(); site.pools.len()],
            starts: vec![None; jobs.len()],
            chosen: Vec::new(),
        }
    }

    fn run(mut self, deadline: Deadline) -> Option<Vec<Option<Time>>> {
        let jobs = self.jobs;
        let by_arrival = (0..jobs.len()).map(|rank| (jobs[rank].arrival, rank)).sorted_unstable();
        let mut arrivals = by_arrival.peekable();
        let Some(&(first, _)) = arrivals.peek() else { return Some(self.starts) };
        let mut backfill = Backfill::new(self.site.slots.len());
        let mut can_ever_start = FxHashMap::default();
        let mut next_backfill = None;
        let mut next_main = None;
        let mut last_main = Time::EARLIEST;
        for moment in 0.. {
            if moment % MOMENTS_PER_LOOK_AT_THE_CLOCK == 0 && deadline.has_passed() {
                return None;
            }
            let arrival = arrivals.peek().map(|(time, _)| *time);
            if arrival.is_none() && self.queue.is_empty() {
                break;
            }
            let event = self.events.peek().map(|Reverse((time, _))| *time);
            let change = arrival.into_iter().chain(event).min();
            let Some(now) = [change, next_main, next_backfill].into_iter().flatten().min() else {
                break;
            };
            if change == Some(now) {
                self.handle_events(now);
                while let Some((_, rank)) = arrivals.next_if(|(time, _)| *time == now) {
                    let job = &jobs[rank];
                    let key = (job.need, self.site.later_holds_in_the_way(job));
                    let could =
                        |(need, holds): &(Need, Vec<usize>)| self.site.has_room(need, holds);
                    if *can_ever_start.entry(key).or_insert_with_key(could) {
                        self.queue.insert(rank);
                        self.queues[job.need.pool.0].insert(rank);
                    }
                }
                next_main = Some(now.max(last_main + self.site.scheduling_delay))
                    .filter(|_| !self.queue.is_empty());
                // A pass with nothing changed since the last would start nothing.
                let interval = self.site.backfill.as_ref().filter(|_| !self.queue.is_empty());
                next_backfill = interval.map(|settings| {
                    let since = now.since(first).0.max(0) as u64;
                    first + Seconds(since.next_multiple_of(settings.interval.0 as u64) as i64)
                });
            }
            if next_main.take_if(|time| *time == now).is_some() {
                self.schedule(now);
                last_main = now;
            }
            let is_due = next_backfill.take_if(|time| *time == now).is_some();
            if let Some(settings) = self.site.backfill.as_ref().filter(|_| is_due) {
                self.backfill(&mut backfill, settings, now);
            }
        }
        Some(self.starts)
    }

    fn handle_events(&mut self, now: Time) {
        while let Some(&Reverse((time, event))) = self.events.peek().filter(|next| next.0.0 <= now)
        {
            self.events.pop();
            match event {
                Event::Release(slot, holder) => self.slots.release(slot, holder),
                Event::Hold(position) => {
                    let hold = &self.site.holds[position];
                    let period = self.slots.begin_hold(position);
                    for &(slot, amount) in &hold.shares {
                        let holder = Holder::Hold(position, time);
                        self.slots.take(slot, holder, amount, period.to);
                        if period.to < Time::LATEST {
                            self.events.push(Reverse((period.to, Event::Release(slot, holder))));
                        }
                    }
                    let next = self.slots.next_period(position);
                    self.events.extend(next.map(|next| Reverse((next.from, event))));
                }
            }
        }
    }

    /// The main scheduler.
    fn schedule(&mut self, now: Time) {
        let mut heads: BinaryHeap<_> =
            self.queues.iter().filter_map(|queue| queue.first().copied().map(Reverse)).collect();
        self.open.fill();
        while let Some(Reverse(rank)) = heads.pop() {
            let job = &self.jobs[rank];
            if self.slots.choose(job, now, &self.open, &mut self.chosen) {
                self.start(rank, now);
                heads.extend(self.queues[job.need.pool.0].first().copied().map(Reverse));
            } else {
                self.open.remove(self.site.pools[job.need.pool.0].slots(None));
            }
        }
    }

    fn backfill(&mut self, pass: &mut Backfill, settings: &BackfillSettings, now: Time) {
        pass.begin_pass();
        let tested = self.queue.iter().copied().take(settings.depth).collect_vec();
        for rank in tested {
            if pass.admits(&self.jobs[rank], &self.slots, now, settings, &mut self.chosen) {
                self.start(rank, now);
            }
        }
    }

    /// Starts the job on the slots that were chosen last.
    fn start(&mut self, rank: Rank, now: Time) {
        let job = &self.jobs[rank];
        for &slot in &self.chosen {
            self.slots.start(slot, Holder::Job(rank), &job.need, now + job.limit);
            let release = Event::Release(slot, Holder::Job(rank));
            self.events.push(Reverse((now + job.duration.max(Seconds(1)), release)));
        }
        self.queue.remove(&rank);
        self.queues[job.need.pool.0].remove(&rank);
        self.starts[rank] = Some(now);
    }
}
