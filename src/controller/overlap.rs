//! Which overlaps in time the controller notices. It misses some between recurring reservations,
//! and then hands the same ids to both.

use super::Booking;
use crate::cluster::time::{DAY, HOUR, SECOND, WEEK};
use crate::cluster::{Clock, Cluster, Flag, Recurrence, Rule, Schedule, Seconds, Time, Warning};

/// Whether the controller sees that a new schedule overlaps the booking.
pub(super) fn notices(cluster: &Cluster, new: &Schedule, booking: &Booking) -> bool {
    let old = &booking.schedule;
    let clock = &cluster.clock;
    if meet(new, old) {
        return true;
    }
    if cluster.release.compares_first_week_only() {
        return within_first_week(new, old);
    }
    let (sooner, later) = if old.end < new.end { (old, new) } else { (new, old) };
    if sooner.recurrence.is_none() {
        return false;
    }
    let far_maintenance = std::ptr::eq(later, old)
        && booking.flags.contains(&Flag::Maintenance)
        && old.recurrence.is_none()
        && old.start.since(new.start.max(clock.now)) > WEEK;
    if far_maintenance && cluster.release.overlooks_far_maintenance() {
        return false;
    }
    // Only the occurrences on either side of the later one's first end are compared.
    let (before, after) = around(sooner, later.end, clock);
    meet(&before, later)
        || (later.recurrence.is_some() && meet(&after, &around(later, after.end, clock).0))
}

/// Warns of a recurrence that starts on other days than its name says.
pub(crate) fn overnight_recurrence(cluster: &Cluster, schedule: &Schedule) -> Option<Warning> {
    let days = schedule.other_days(&cluster.clock)?;
    Some(Rule::OvernightRecurrence.says(format!(
        "Slurm goes by the day on which it ends, so after the first time it starts on {days}."
    )))
}

fn meet(first: &Schedule, second: &Schedule) -> bool {
    first.start < second.end && second.start < first.end
}

/// Returns the last occurrence that starts before `instant`, and the one after it.
fn around(schedule: &Schedule, instant: Time, clock: &Clock) -> (Schedule, Schedule) {
    let mut before = Schedule::once(schedule.start, schedule.end);
    // Here the controller goes by the day of the start (rule `overnight-recurrence`).
    let from = instant - WEEK - DAY - SECOND;
    for occurrence in schedule.occurrences_by(|occurrence| occurrence.start, from, clock) {
        if occurrence.start >= instant {
            return (before, occurrence);
        }
        before = occurrence;
    }
    (before, before)
}

/// 22.05 follows only daily and hourly reservations, for a week, and the new one only if the two
/// differ in that.
fn within_first_week(new: &Schedule, old: &Schedule) -> bool {
    let hourly = |schedule: &Schedule| schedule.recurrence == Some(Recurrence::Hourly);
    let followed = |schedule: &Schedule, follow: bool| {
        let step = match schedule.recurrence.filter(|_| follow) {
            Some(Recurrence::Hourly) => HOUR,
            Some(Recurrence::Daily) => DAY,
            _ => WEEK,
        };
        let shifts = (0..WEEK.0 / step.0).map(|steps| Seconds(steps * step.0));
        shifts
            .map(|shift| Schedule::once(schedule.start + shift, schedule.end + shift))
            .collect::<Vec<_>>()
    };
    let olds = followed(old, true);
    followed(new, hourly(new) != hourly(old))
        .iter()
        .any(|new| olds.iter().any(|old| meet(new, old)))
}
