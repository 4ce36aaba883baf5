//! The times that a request can name: ISO 8601, and those of Slurm's spellings that cannot be
//! misread.

use jiff::ToSpan;
use jiff::civil::{Date, DateTime, Time as TimeOfDay, Weekday};

use crate::cluster::time::{WEEK, YEAR};
use crate::cluster::{Clock, Cluster, Seconds, Time};
use crate::input::slurm_time::{Day, Spelling, TypedDate};
use crate::input::values;
use crate::request::{Length, Start};

pub(super) fn start(text: &str, clock: &Clock) -> Result<Start, String> {
    if text.eq_ignore_ascii_case("earliest") {
        return Ok(Start::Earliest);
    }
    match delay(text)? {
        Some(Seconds(0)) => Ok(Start::Now),
        Some(delay) => Ok(Start::After(delay)),
        None => read(text, clock).map(Start::At),
    }
}

/// The value of `duration`.
pub(super) fn length(text: &str) -> Result<Length, String> {
    match text.to_lowercase().as_str() {
        "permanent" => Ok(Length::Permanent),
        "infinite" | "unlimited" => {
            Err(format!("Slurm's {text} is 365 days; write `permanent`, or 365d"))
        }
        _ => values::duration(text).map(Length::For),
    }
}

pub(in crate::input) fn read(text: &str, clock: &Clock) -> Result<Time, String> {
    if let Some(delay) = delay(text)? {
        return Ok(clock.now + delay);
    }
    let wall = in_slurms_words(text, clock).map(|wall| wall.to_string());
    values::time(wall.as_deref().unwrap_or(text), &clock.zone)
}

/// The date of any time that a request can name, in the cluster's zone.
pub(super) fn date(text: &str, clock: &Clock) -> Result<Date, String> {
    let by_time = || read(text, clock).map(|time| clock.local(time).date());
    text.parse().ok().filter(|_| text.len() == "2027-01-04".len()).map_or_else(by_time, Ok)
}

/// One day such as `tue` or `Tuesday`, or a range such as `mon-fri`.
pub(super) fn weekdays(text: &str) -> Result<Vec<Weekday>, String> {
    const NAMES: [&str; 7] =
        ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    let day = |word: &str| {
        let word = word.trim().to_lowercase();
        let position = NAMES.iter().position(|name| word.len() > 1 && name.starts_with(&word));
        let day = position.and_then(|position| Weekday::Monday.cycle_forward().nth(position));
        day.ok_or_else(|| format!("`{text}` is not a day such as tue, or a range such as mon-fri"))
    };
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let first = day(first)?;
    Ok(first.cycle_forward().take(day(last)?.since(first) as usize + 1).collect())
}

/// A time as a file gets it. It has its offset, so that it means the same in any zone.
pub(crate) fn written(cluster: &Cluster, time: Time) -> String {
    cluster.clock.local(time).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
}

/// Whether the text means another time when it is read later, as `tomorrow` and `earliest` do.
pub(super) fn is_relative(text: &str, clock: &Clock) -> bool {
    // A date without a year stays the same for up to a year.
    let later = Clock { now: clock.now + YEAR + WEEK, zone: clock.zone.clone() };
    read(text, clock).ok().is_none_or(|time| read(text, &later) != Ok(time))
}

/// The delay in `now+2days`, or `None` if the text does not begin with `now`.
fn delay(text: &str) -> Result<Option<Seconds>, String> {
    let rest = match text.split_at_checked("now".len()) {
        Some((word, rest)) if word.eq_ignore_ascii_case("now") => rest.trim(),
        _ => return Ok(None),
    };
    if rest.is_empty() {
        return Ok(Some(Seconds(0)));
    }
    let delay = rest.strip_prefix('+').ok_or("write a later time as in now+2days")?.trim();
    // Slurm reads a bare number here as seconds, although a bare duration is minutes.
    let unit = if delay.bytes().all(|byte| byte.is_ascii_digit()) { "s" } else { "" };
    values::duration(&format!("{delay}{unit}")).map(Some)
}

/// `tomorrow`, `noon`, `4pm`, `01/31/27-08:00` and the like. An hour alone is the next such hour.
fn in_slurms_words(text: &str, clock: &Clock) -> Option<DateTime> {
    let spelling = Spelling::parse(&text.to_ascii_lowercase())?;
    if spelling.repeats_itself {
        return None;
    }
    let now = clock.local(clock.now).datetime();
    let time_of_day = spelling.time_of_day.unwrap_or(TimeOfDay::midnight());
    let date = match spelling.day {
        Some(Day::Date(date)) => month_first(date, now.date())?,
        Some(Day::Ahead(days)) => now.date().checked_add(days.days()).ok()?,
        None if time_of_day > now.time() => now.date(),
        None => now.date().tomorrow().ok()?,
    };
    Some(date.to_datetime(time_of_day))
}

/// Only `MM/DD[/YY]` is taken, since whoever writes `01.02.27` may well mean the day first. Without
/// a year it is the next such day.
fn month_first(date: TypedDate, today: Date) -> Option<Date> {
    let TypedDate { year, month, day, has_slashes } = date;
    let has_passed = (month, day) < (today.month(), today.day());
    let year = year.unwrap_or(today.year() + i16::from(has_passed));
    Date::new(year, month, day).ok().filter(|_| has_slashes)
}
