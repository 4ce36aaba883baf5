//! A smaller size or shorter hours, with which nearly all of the owner's jobs would still have
//! started at once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use indexmap::IndexMap;
use itertools::Itertools;
use jiff::civil::Weekday;
use serde_json::Value;

use super::usage::{Stretch, Usage};
use super::waits::rounded;
use crate::cluster::history::{PastJob, Period};
use crate::cluster::time::{DAY, HOUR, WEEK};
use crate::cluster::{Clock, Cluster, Recurrence, Seconds, Time};
use crate::plan::export::request_of;
use crate::request::{Gpus, Length, Request, Shape, Start};
use crate::search::bisect;
use crate::wording::{counted, listed};

/// A suggestion lets at least this share of the owner's jobs start at once.
const LEAST_AT_ONCE: f64 = 0.95;
/// Hours are judged only on a week or more, and weekends on two.
const LEAST_FOR_HOURS: Seconds = WEEK;
/// Longer hours than these save too little to be worth a recurrence.
const MOST_HOURS: i64 = 18;

pub(crate) struct Suggestion {
    pub summary: String,
    /// The request keys to set. There are none if the advice is to delete the reservation.
    pub edit: IndexMap<&'static str, Value>,
    /// The whole request, if the state has the reservation.
    pub request: Option<Request>,
    /// The share of the owner's jobs. `None` if there were none.
    pub started_at_once: Option<f64>,
}

/// The same hours on every day, or on every weekday.
#[derive(Clone, Copy)]
struct Hours {
    first: i8,
    count: i64,
    recurrence: Recurrence,
}

/// One of the owner's jobs, as it ran.
#[derive(Clone, Copy)]
struct Use {
    run: Period,
    /// GPUs and CPUs.
    amounts: [u32; 2],
    /// Its start, as the seconds since midnight, and whether that was on a weekend.
    time_of_day: i64,
    is_weekend: bool,
}

pub(crate) fn suggest(
    usage: &Usage<'_>,
    cluster: Option<&Cluster>,
    clock: &Clock,
) -> Option<Suggestion> {
    let stretches = usage.stretches.as_ref()?;
    let last = stretches.last()?;
    let held = cluster.and_then(|cluster| Some((cluster, cluster.reservation(&usage.name)?)));
    // Nothing is to be gained on a reservation that is gone.
    if cluster.is_some() && held.is_none() && last.period.to < clock.now {
        return None;
    }
    if usage.totals.runs == 0 {
        let time = Seconds(stretches.iter().map(|stretch| stretch.period.length().0).sum());
        let summary =
            format!("No job ran in it in {}. Delete it, unless it is for later.", time.roughly());
        return Some(Suggestion {
            summary,
            edit: IndexMap::new(),
            request: None,
            started_at_once: None,
        });
    }
    let uses = usage.jobs.iter().filter_map(|job| Use::of(job, clock));
    let uses = uses.sorted_by_key(|one| one.run.from).collect_vec();
    if uses.is_empty() {
        return None;
    }
    let mut draft = Draft {
        last,
        threads: held
            .and_then(|(cluster, held)| Some(cluster.nodes[*held.nodes.first()?].cpus_per_core())),
        request: held.and_then(|(cluster, held)| request_of(cluster, held).ok()),
        edit: IndexMap::new(),
        changes: Vec::new(),
    };
    let size = draft.shrink(&uses);
    let is_continuous =
        stretches.iter().tuple_windows().all(|(one, next)| one.period.to == next.period.from);
    let observed = last.period.to.since(stretches[0].period.from);
    let hours = (is_continuous && observed >= LEAST_FOR_HOURS)
        .then(|| shortest_hours(&uses, size, observed))
        .flatten();
    if let Some(hours) = hours {
        draft.shorten(hours, clock);
    }
    let share = started_at_once(&uses, size, hours);
    let summary = format!(
        "With {}, {}% of its jobs would still have started at once.",
        listed(&draft.changes),
        (100.0 * share).floor()
    );
    let Draft { edit, request, .. } = draft;
    (!edit.is_empty()).then(|| Suggestion {
        summary,
        edit,
        request,
        started_at_once: Some(rounded(share)),
    })
}

impl Use {
    fn of(job: &PastJob, clock: &Clock) -> Option<Self> {
        let run = job.run()?;
        let start = clock.local(run.from);
        let time_of_day = i64::from(start.hour()) * HOUR.0
            + i64::from(start.minute()) * 60
            + i64::from(start.second());
        let is_weekend = matches!(start.weekday(), Weekday::Saturday | Weekday::Sunday);
        Some(Self { run, amounts: [job.tres.gpus, job.tres.cpus], time_of_day, is_weekend })
    }

    /// A job that outlasts the hours would be killed, and so does not count as served.
    fn is_within(&self, hours: Hours) -> bool {
        let since_opening = (self.time_of_day - i64::from(hours.first) * HOUR.0).rem_euclid(DAY.0);
        since_opening + self.run.length().0 <= hours.count * HOUR.0
            && !(self.is_weekend && hours.recurrence == Recurrence::Weekday)
    }
}

/// The jobs come when they really started, and take their turns in a reservation of this size.
fn started_at_once(uses: &[Use], size: [u32; 2], hours: Option<Hours>) -> f64 {
    let mut running = BinaryHeap::new();
    let mut free = size.map(i64::from);
    let mut now = Time::EARLIEST;
    let mut at_once = 0;
    let fits =
        |one: &Use, room: [i64; 2]| (0..2).all(|part| i64::from(one.amounts[part]) <= room[part]);
    for one in uses.iter().filter(|one| fits(one, size.map(i64::from))) {
        now = now.max(one.run.from);
        while let Some(&Reverse((end, amounts))) = running.peek() {
            if end > now && fits(one, free) {
                break;
            }
            running.pop();
            now = now.max(end);
            let amounts: [u32; 2] = amounts;
            (0..2).for_each(|part| free[part] += i64::from(amounts[part]));
        }
        (0..2).for_each(|part| free[part] -= i64::from(one.amounts[part]));
        running.push(Reverse((now + one.run.length(), one.amounts)));
        at_once +=
            usize::from(now == one.run.from && hours.is_none_or(|hours| one.is_within(hours)));
    }
    at_once as f64 / uses.len() as f64
}

fn shortest_hours(uses: &[Use], size: [u32; 2], observed: Seconds) -> Option<Hours> {
    let daily = (1..=MOST_HOURS).cartesian_product(0..24);
    let daily = daily.map(|(count, first)| Hours { first, count, recurrence: Recurrence::Daily });
    let suffices = |hours: &Hours| {
        let within = uses.iter().filter(|one| one.is_within(*hours)).count();
        within as f64 >= LEAST_AT_ONCE * uses.len() as f64
            && started_at_once(uses, size, Some(*hours)) >= LEAST_AT_ONCE
    };
    let daily = daily.into_iter().find(suffices)?;
    // Slurm goes by the day on which an occurrence ends (rule `overnight-recurrence`).
    let ends_the_same_day = i64::from(daily.first) + daily.count < 24;
    let weekdays = Hours { recurrence: Recurrence::Weekday, ..daily };
    let is_weekdays = observed.0 >= 2 * WEEK.0 && ends_the_same_day && suffices(&weekdays);
    Some(if is_weekdays { weekdays } else { daily })
}

struct Draft<'u> {
    last: &'u Stretch,
    /// The CPUs of a core, which only the state tells.
    threads: Option<usize>,
    request: Option<Request>,
    edit: IndexMap<&'static str, Value>,
    /// In words.
    changes: Vec<String>,
}

impl Draft<'_> {
    /// Returns the GPUs and CPUs that remain. Every job still fits, however rare its size.
    fn shrink(&mut self, uses: &[Use]) -> [u32; 2] {
        let held = [
            self.last.gpus.filter(|&gpus| gpus > 0),
            Some(self.last.cpus).filter(|&cpus| cpus > 0),
        ];
        let mut size = held.map(|amount| amount.unwrap_or(u32::MAX));
        let serves = |size: [u32; 2]| {
            uses.iter().all(|one| one.amounts[0] <= size[0] && one.amounts[1] <= size[1])
                && started_at_once(uses, size, None) >= LEAST_AT_ONCE
        };
        // Of `count` equal steps, the fewest with which it still serves.
        let fewest = |count: u32, with: &dyn Fn(u32) -> [u32; 2]| {
            count - bisect(0, count as usize, |fewer| serves(with(count - fewer as u32))) as u32
        };
        let nodes = self.last.nodes.unwrap_or(1) as u32;
        let is_whole = self.request.as_ref().is_some_and(|request| request.shape.whole_node);
        if nodes > 1 {
            let all = size;
            let on = |count: u32| {
                [0, 1].map(
                    |part| if held[part].is_some() { all[part] / nodes * count } else { all[part] },
                )
            };
            let count = fewest(nodes, &on);
            size = on(count);
            if count < nodes {
                self.set(
                    "node_count",
                    count.into(),
                    format!("{} in place of {nodes}", counted(count as usize, "node")),
                );
                self.request
                    .iter_mut()
                    .for_each(|request| request.node_count = Some(count as usize));
            }
            // A job's share of each node is not known, so only a single node is made smaller.
            if count > 1 {
                return size;
            }
        }
        let all = size;
        if held[0].is_some() {
            size[0] = fewest(all[0], &|gpus| [gpus, all[1]]);
        }
        // With GPUs to go by, cores are left alone unless they can be told from CPUs.
        let threads = self.threads.or(held[0].is_none().then_some(1)).map(|threads| threads as u32);
        if let Some(threads) = threads.filter(|_| held[1].is_some()) {
            let gpus = size[0];
            let cores = fewest((all[1] / threads).max(1), &|cores| [gpus, cores * threads]);
            // Each GPU needs a core to drive it.
            size[1] = (cores.max(if held[0].is_some() { gpus } else { 1 }) * threads).min(all[1]);
        }
        if size == all {
            return size;
        }
        let kind = Some(self.last.gpu_type.clone()).filter(|kind| kind.is_named());
        let gpus = held[0].map(|_| Gpus::new(kind, size[0] as usize));
        if is_whole {
            self.edit.insert("whole_node", false.into());
        }
        if let Some(gpus) = gpus.as_ref().filter(|_| is_whole || size[0] < all[0]) {
            self.set(
                "gpus",
                gpus.to_string().into(),
                format!("{} in place of {}", gpus.counted(), all[0]),
            );
        }
        let cores = (size[1] / threads.unwrap_or(1)) as usize;
        if is_whole || size[1] < all[1] {
            let noun = if self.threads.is_some() { "core" } else { "CPU" };
            self.set(
                "cores",
                cores.into(),
                format!("{} in place of {}", counted(cores, noun), all[1] / threads.unwrap_or(1)),
            );
        }
        if let Some(Request { shape, .. }) = &mut self.request {
            *shape = Shape { whole_node: false, cores, gpus, ..shape.clone() };
        }
        size
    }

    fn shorten(&mut self, hours: Hours, clock: &Clock) {
        let days = clock.local(clock.now).date().series(jiff::Span::new().days(1)).skip(1).take(7);
        let mut days = days.filter(|day| {
            hours.recurrence == Recurrence::Daily
                || !matches!(day.weekday(), Weekday::Saturday | Weekday::Sunday)
        });
        let Some(wall) = days.next().map(|day| day.at(hours.first, 0, 0, 0)) else { return };
        let end = (i64::from(hours.first) + hours.count) % 24;
        let when = if hours.recurrence == Recurrence::Daily { "daily" } else { "on weekdays" };
        let words = format!("the hours {:02}:00 to {end:02}:00 {when}", hours.first);
        self.set("start", wall.strftime("%Y-%m-%d %H:%M").to_string().into(), words);
        self.edit.insert("duration", format!("{}h", hours.count).into());
        self.edit.insert("recur", hours.recurrence.name().into());
        if let Some((request, start)) = self.request.as_mut().zip(clock.at_wall_time(wall)) {
            request.start = Start::At(start);
            request.length = Length::For(Seconds(hours.count * HOUR.0));
            request.recurrence = Some(hours.recurrence);
        }
    }

    fn set(&mut self, key: &'static str, value: Value, words: String) {
        self.edit.insert(key, value);
        self.changes.push(words);
    }
}
