//! The keys that say when a request is.

use itertools::Itertools;
use schemars::json_schema;

use super::{RequestKey, list};
use crate::cluster::Recurrence;
use crate::input::requests::context::Given;
use crate::input::requests::{times, values};
use crate::input::yaml::Form;
use crate::request::{Length, Request, Start, weekday_name};

pub(super) const KEYS: &[RequestKey] = &[
    RequestKey {
        name: "start",
        form: Form::Amount,
        description: "now, earliest, now+2days, tomorrow or 2027-01-04T08:00.",
        read: |request, given| {
            request.start = given.one(|text| times::start(text, &given.cluster().clock))?;
            Ok(())
        },
        write: |request, cluster| match request.start {
            Start::Now if request.not_before.or(request.end_by).is_none() => None,
            Start::Now => Some("now".into()),
            Start::Earliest => Some("earliest".into()),
            Start::After(delay) => Some(format!("now+{delay}").into()),
            Start::At(start) => Some(times::written(cluster, start).into()),
        },
    },
    RequestKey {
        name: "not_before",
        form: Form::Amount,
        description: "The first time at which it may start.",
        read: |request, given| {
            let cluster = given.cluster();
            let bound = given.one(|text| times::read(text, &cluster.clock))?;
            // A bound such as now+2hours counted from an earlier now for what is made already.
            let is_relative = given.one(|text| Ok(times::is_relative(text, &cluster.clock)))?;
            let made = cluster.reservations.iter().filter(|held| is_relative && request.owns(held));
            request.not_before = Some(made.map(|held| held.schedule.start).fold(bound, Ord::min));
            start_floats(request, given);
            Ok(())
        },
        write: |request, cluster| Some(times::written(cluster, request.not_before?).into()),
    },
    RequestKey {
        name: "end_by",
        form: Form::Amount,
        description: "The time by which it must be over.",
        read: |request, given| {
            request.end_by = Some(given.one(|text| times::read(text, &given.cluster().clock))?);
            start_floats(request, given);
            Ok(())
        },
        write: |request, cluster| Some(times::written(cluster, request.end_by?).into()),
    },
    RequestKey {
        name: "duration",
        form: Form::Amount,
        description: "permanent, 36h or 2-00:00:00. A bare number is minutes.",
        read: |request, given| {
            request.length = given.one(times::length)?;
            Ok(())
        },
        write: |request, _| match request.length {
            Length::For(length) => Some(length.to_string().into()),
            Length::Permanent | Length::Until(_) => None,
        },
    },
    RequestKey {
        name: "end",
        form: Form::Amount,
        description: "A time, in place of duration.",
        read: |request, given| {
            let end = given.one(|text| times::read(text, &given.cluster().clock))?;
            request.length = Length::Until(end);
            Ok(())
        },
        write: |request, cluster| match request.length {
            Length::Until(end) => Some(times::written(cluster, end).into()),
            Length::Permanent | Length::For(_) => None,
        },
    },
    RequestKey {
        name: "recur",
        form: Form::Schema(|_| json_schema!({"enum": Recurrence::ALL.map(Recurrence::name)})),
        description: "How it repeats. Needs the duration or end of one occurrence.",
        read: |request, given| {
            request.recurrence = Some(given.one(values::recurrence)?);
            Ok(())
        },
        write: |request, _| Some(request.recurrence?.name().into()),
    },
    RequestKey {
        name: "days",
        form: Form::TEXTS,
        description: "The days on which it starts, such as [tue, thu] or mon-fri.",
        read: |request, given| {
            let days = given.each(times::weekdays)?.concat().into_iter();
            let days = days.sorted_by_key(|day| day.to_monday_zero_offset());
            request.calendar.days = days.dedup().collect();
            if request.calendar.days.is_empty() {
                return Err(given.error("no day is listed"));
            }
            Ok(())
        },
        write: |request, _| {
            list(&request.calendar.days.iter().map(|&day| weekday_name(day).into()).collect_vec())
        },
    },
    RequestKey {
        name: "until",
        form: Form::Text,
        description: "With days or recur, the last date on which it starts.",
        read: |request, given| {
            request.calendar.until =
                Some(given.one(|text| times::date(text, &given.cluster().clock))?);
            Ok(())
        },
        write: |request, _| Some(request.calendar.until?.to_string().into()),
    },
    RequestKey {
        name: "skip",
        form: Form::TEXTS,
        description: "With days or recur, the dates that are left out.",
        read: |request, given| {
            let dates = given.each(|text| times::date(text, &given.cluster().clock))?;
            request.calendar.skip = dates.into_iter().collect();
            Ok(())
        },
        write: |request, _| {
            list(&request.calendar.skip.iter().map(ToString::to_string).collect_vec())
        },
    },
];

/// A bound on the start makes sense only for one that is searched for, so that is the default.
fn start_floats(request: &mut Request, given: &Given<'_>) {
    if !given.context.section.has("start") {
        request.start = Start::Earliest;
    }
}
