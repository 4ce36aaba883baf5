//! Whether an entry's time is over. Only its times are read for that, since its nodes and owners
//! may be long gone.

use super::context::Context;
use super::{keys, times};
use crate::cluster::{Schedule, Seconds};
use crate::input::InputError;
use crate::request::{Length, Request, lateness_allowed};

/// When an entry is, as far as that can be told without its other keys.
pub(super) struct Timing {
    /// The keys whose times count from the present.
    pub relative_keys: Vec<&'static str>,
    /// The entry's time, if that is over.
    pub ended: Option<Schedule>,
}

pub(super) fn timing(context: Context<'_>) -> Result<Timing, InputError> {
    let is_time = |key: &str| matches!(key, "start" | "duration" | "end" | "until" | "end_by");
    let request = keys::read(context, is_time)?;
    let is_relative = |key| {
        context.section.value(key, |text| Ok(times::is_relative(text, &context.cluster.clock)))
    };
    let mut relative_keys = Vec::new();
    // A start that is left out is now, which matters only to a reservation that ends.
    if is_relative("start")?.unwrap_or(request.length != Length::Permanent) {
        relative_keys.push("start");
    }
    if is_relative("end")?.unwrap_or(false) {
        relative_keys.push("end");
    }
    Ok(Timing { ended: ended(context, &request, &relative_keys), relative_keys })
}

fn ended(context: Context<'_>, request: &Request, relative_keys: &[&str]) -> Option<Schedule> {
    let cluster = context.cluster;
    let now = cluster.now();
    // A series is over once its last date is, and a window once its end is.
    let after_until = request.calendar.until.and_then(|until| until.tomorrow().ok());
    let after_until = after_until.and_then(|date| cluster.clock.at_wall_time(date.into()));
    if let Some(last) = after_until.or(request.end_by).filter(|&last| last <= now) {
        return (!context.is_applied()).then(|| Schedule::once(last, last));
    }
    let goes_on = ["recur", "days", "at_most"].iter().any(|key| context.section.has(key));
    if goes_on {
        return None;
    }
    let start_is_relative = relative_keys.contains(&"start");
    let end_is_relative = match request.length {
        Length::Permanent => return None,
        Length::For(_) => start_is_relative,
        Length::Until(_) => relative_keys.contains(&"end"),
    };
    let Schedule { start, end, .. } =
        request.schedule_from(request.fixed_start(now).unwrap_or(now));
    if end_is_relative {
        return completed_run(context, end.since(start));
    }
    // An end before a fixed start is a mistake, which is reported when the entry is read.
    let is_in_order = start < end || start_is_relative;
    (end <= now && is_in_order).then(|| Schedule::once(start.min(end), end))
}

/// The time at which accounting says that the reservation ran its whole course. One that was
/// deleted before its time has been lost, and is to be made again.
fn completed_run(context: Context<'_>, length: Seconds) -> Option<Schedule> {
    let runs = context.cluster.accounting.reservations.as_ref()?;
    let run = *runs.get(&context.section.name)?;
    let slack = lateness_allowed(length).0.min(length.0 / 2);
    let is_complete = run.end <= context.cluster.now() && run.length().0 + slack >= length.0;
    (is_complete && !context.is_applied()).then_some(run)
}
