//! How long some jobs waited, and how busy they kept the cluster.

use serde::Serialize;

use crate::cluster::history::{PastJob, Period};
use crate::cluster::{Seconds, Time};

/// A job of a history, with the start that it had or would have had.
#[derive(Clone, Copy)]
pub(crate) struct Run<'h> {
    pub job: &'h PastJob,
    pub start: Option<Time>,
}

impl Run<'_> {
    pub fn wait(&self) -> Option<Seconds> {
        Some(self.start?.since(self.job.eligible?).max(Seconds(0)))
    }

    pub fn period(&self) -> Option<Period> {
        Some(Period { from: self.start?, to: self.start? + self.job.elapsed? })
    }
}

/// The waits are those of the jobs that ran, and `None` if there are none.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Waits {
    pub jobs: usize,
    pub never_ran: usize,
    pub mean_wait_seconds: Option<f64>,
    pub median_wait_seconds: Option<i64>,
    pub p95_wait_seconds: Option<i64>,
    pub longest_wait_seconds: Option<i64>,
}

impl Waits {
    pub fn of<'h>(runs: impl Iterator<Item = Run<'h>>) -> Self {
        let mut found = Self::default();
        let mut waits = Vec::new();
        for run in runs {
            found.jobs += 1;
            found.never_ran += usize::from(run.start.is_none());
            waits.extend(run.wait().map(|wait| wait.0));
        }
        if waits.is_empty() {
            return found;
        }
        let total: f64 = waits.iter().map(|&wait| wait as f64).sum();
        let mut percentile = |percent: usize| {
            let rank = (waits.len() * percent).div_ceil(100) - 1;
            Some(*waits.select_nth_unstable(rank).1)
        };
        Self {
            median_wait_seconds: percentile(50),
            p95_wait_seconds: percentile(95),
            longest_wait_seconds: percentile(100),
            mean_wait_seconds: Some(rounded(total / waits.len() as f64)),
            ..found
        }
    }
}

/// What a cluster or a partition has for jobs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Supply {
    pub gpus: usize,
    pub cpus: usize,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Figures {
    #[serde(flatten)]
    pub waits: Waits,
    /// From 0 to 1, or `None` where there are no GPUs.
    pub gpu_utilisation: Option<f64>,
    pub cpu_utilisation: Option<f64>,
}

impl Figures {
    pub fn of<'h>(
        runs: impl Iterator<Item = Run<'h>> + Clone,
        supply: Supply,
        period: Period,
    ) -> Self {
        let share = |amount: fn(&PastJob) -> u32, all: usize| {
            let used = runs.clone().filter_map(|run| {
                Some(run.period()?.within(period).length().0 as f64 * f64::from(amount(run.job)))
            });
            let offered = all as f64 * period.length().0 as f64;
            (offered > 0.0).then(|| rounded(used.fold(0.0, |sum, used| sum + used) / offered))
        };
        Self {
            gpu_utilisation: share(|job| job.tres.gpus, supply.gpus),
            cpu_utilisation: share(|job| job.tres.cpus, supply.cpus),
            waits: Waits::of(runs),
        }
    }
}

/// To six decimals, which is more than any figure here can claim.
pub(crate) fn rounded(value: f64) -> f64 {
    (value * 1e6).round() / 1e6 + 0.0
}

/// How many equal steps a chart divides its period into.
pub(crate) const STEPS: usize = 96;

/// For each step of `period`, the mean of the amounts that are held during their own periods.
pub(crate) fn over_time(held: impl Iterator<Item = (Period, u32)>, period: Period) -> Vec<f64> {
    let step = period.length().0.max(1) as f64 / STEPS as f64;
    let mut means = vec![0.0; STEPS];
    for (own, amount) in held.filter(|(own, _)| own.within(period).length().0 > 0) {
        let own = own.within(period);
        let [from, to] = [own.from, own.to].map(|time| time.since(period.from).0 as f64 / step);
        for (index, mean) in
            means.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize)
        {
            *mean += f64::from(amount) * (to.min(index as f64 + 1.0) - from.max(index as f64));
        }
    }
    means.into_iter().map(rounded).collect()
}
