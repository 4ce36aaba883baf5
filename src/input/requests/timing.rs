//! The rules that involve several of a request's times.

use itertools::Itertools;

use super::context::Context;
use super::times;
use crate::cluster::time::{DAY, MINUTE};
use crate::cluster::{Recurrence, Schedule, Seconds, Time};
use crate::input::InputError;
use crate::request::{Length, MAX_DATES, Request, Start, weekday_name};

pub(super) fn check(context: Context<'_>, request: &Request) -> Result<(), InputError> {
    let Context { section, cluster, .. } = context;
    if request.length == Length::Permanent {
        let key = ["recur", "days", "end_by", "at_most"].into_iter().find(|key| section.has(key));
        match key {
            Some("recur" | "days") => {
                let key = key.unwrap_or_default();
                return Err(section.error(key, "give the `duration` or `end` of one occurrence"));
            }
            Some(key) => {
                return Err(section.error(key, format!("`{key}` needs a `duration` that ends")));
            }
            None if context.is_maintenance() && !section.has("duration") => {
                return Err(section.own_error("`duration` or `end` is required"));
            }
            None => {}
        }
    }
    let now = cluster.now();
    let schedule = request.schedule_from(request.first_start(now));
    let end_key = if section.has("end") { "end" } else { "duration" };
    check_period(context, request, schedule, end_key)?;
    if request.is_series() {
        check_series(context, request)?;
    }
    // A file that has been applied may well name times that have passed since.
    if context.is_applied() {
        return Ok(());
    }
    let too_far = || format!("nothing is planned beyond {}", Time::PERMANENT);
    if schedule.start < now && !request.is_series() {
        let start = cluster.clock.say(schedule.start);
        let now = times::written(cluster, now);
        Err(section.error("start", format!("{start} has passed; the state is from {now}")))
    } else if schedule.start >= Time::PERMANENT {
        Err(section
            .error(if section.has("not_before") { "not_before" } else { "start" }, too_far()))
    } else if schedule.end > Time::PERMANENT {
        Err(section.error(end_key, too_far()))
    } else if schedule.length() < MINUTE {
        Err(section.error(end_key, "a reservation has to end at least a minute after it starts"))
    } else {
        check_window(context, request, schedule)
    }
}

/// Slurm takes an occurrence that is longer than its period, and then holds the nodes throughout.
fn check_period(
    context: Context<'_>,
    request: &Request,
    first: Schedule,
    end_key: &str,
) -> Result<(), InputError> {
    let days = request.calendar.days.iter().map(|day| i64::from(day.to_monday_zero_offset()));
    let gaps = days.collect_vec().into_iter().circular_tuple_windows();
    let gap = gaps.map(|(one, next)| (next - one - 1).rem_euclid(7) + 1).min();
    let (key, period) = match (gap, request.recurrence) {
        (Some(days), _) => ("days", Seconds(days * DAY.0)),
        (None, Some(recurrence)) => ("recur", recurrence.step()),
        (None, None) => return Ok(()),
    };
    // By the wall clock, so that a whole day still counts as one when the clocks go back.
    let [start, end] = [first.start, first.end].map(|time| context.cluster.clock.local(time));
    let by_wall = Seconds(end.datetime().duration_since(start.datetime()).as_secs());
    if first.length().min(by_wall) <= period {
        return Ok(());
    }
    let cause = format!(
        "`{end_key}` makes one occurrence {} long, and `{key}` starts the next after {period}. \
         Give the length of one, and the last date of the series as `until`",
        first.length()
    );
    Err(context.section.error(end_key, cause))
}

fn check_series(context: Context<'_>, request: &Request) -> Result<(), InputError> {
    let Context { section, cluster, .. } = context;
    let calendar = &request.calendar;
    let key = ["days", "until", "skip"].into_iter().find(|key| section.has(key)).unwrap_or("days");
    if request.start == Start::Earliest {
        let cause = format!("`{key}` needs a `start` that gives the hour, and not earliest");
        return Err(section.error(key, cause));
    }
    if !calendar.days.is_empty() && request.recurrence.is_some_and(|own| own != Recurrence::Weekly)
    {
        return Err(section.error("days", "give `days` or `recur`, but not both"));
    }
    let first = cluster.clock.local(request.first_start(cluster.now())).date();
    if let Some(until) = calendar.until.filter(|&until| until < first) {
        return Err(section.error("until", format!("`until` is {until}, which is before `start`")));
    }
    let weekdays = request.weekdays(&cluster.clock);
    if let Some(date) = calendar.skip.iter().find(|date| !weekdays.contains(&date.weekday())) {
        let day = weekday_name(date.weekday());
        let by = if calendar.days.is_empty() { "recur" } else { "days" };
        return Err(section.error("skip", format!("{date} is a {day}, which `{by}` does not have")));
    }
    let key = if calendar.until.is_some() { "until" } else { "skip" };
    match request.dates(cluster).len() {
        0 if !context.is_applied() => {
            Err(section.error(key, "no date is left between `start` and `until`"))
        }
        count if count > MAX_DATES => Err(section.error(
            key,
            format!("each date up to it is a reservation, and the limit is {MAX_DATES}"),
        )),
        _ => Ok(()),
    }
}

/// `first` is the schedule from its first possible start.
fn check_window(
    context: Context<'_>,
    request: &Request,
    first: Schedule,
) -> Result<(), InputError> {
    let Context { section, cluster, .. } = context;
    if request.not_before.is_some_and(|bound| first.start < bound) {
        return Err(section.error("not_before", "`start` is before `not_before`"));
    }
    if request.end_by.is_none_or(|bound| first.end <= bound) {
        return Ok(());
    }
    let from = match request.start {
        Start::Earliest if first.start > cluster.now() => "`not_before`",
        Start::Earliest => "now",
        _ => "`start`",
    };
    let cause = format!(
        "its `duration` from {from} lasts until {}, which is after `end_by`",
        cluster.clock.say(first.end)
    );
    Err(section.error("end_by", cause))
}
