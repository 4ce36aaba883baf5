//! Running jobs as obstacles.

use itertools::Itertools;

use crate::cluster::{Clock, Job, Schedule};

/// A message names at most this many jobs, so that it stays readable.
const MAX_NAMED_JOBS: usize = 8;

/// A job's cores are still taken in the second that it ends (rule `end-plus-one`).
pub(crate) fn outlasts_start(job: &Job, schedule: &Schedule) -> bool {
    job.end >= schedule.start
}

/// Writes `job 8812 (alice, until Mon 14:30)`, or several in the order of their ends. The text is
/// empty if there are no jobs.
pub(crate) fn describe_jobs<'a>(jobs: impl IntoIterator<Item = &'a Job>, clock: &Clock) -> String {
    let jobs = jobs
        .into_iter()
        .unique_by(|job| job.id)
        .sorted_by_key(|job| (job.end, job.id))
        .collect_vec();
    let named = jobs.iter().take(MAX_NAMED_JOBS).map(|job| job.describe(clock)).join(", ");
    match jobs.len() {
        0 => named,
        1 => format!("job {named}"),
        2..=MAX_NAMED_JOBS => format!("jobs {named}"),
        count => format!("jobs {named} and {} more", count - MAX_NAMED_JOBS),
    }
}
