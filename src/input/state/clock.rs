//! The state's own present and time zone, and the times that Slurm prints.

use itertools::Itertools;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, fmt::temporal::Pieces};

use super::entry::Entry;
use super::findings::Findings;
use super::record::{Field, Kind};
use super::records::RawRecords;
use crate::cluster::time::{HOUR, MINUTE};
use crate::cluster::{Clock, GapStatus, Seconds, Time, Topic};
use crate::input::{InputError, values};

/// The keys of [`RawRecords::moments`], from the most trusted: a line of its own such as `date`
/// prints, the heading of `scontrol show config`, and a JSON response's `last_update`.
pub(super) const DATE: &str = "date";
pub(super) const HEADING: &str = "Configuration data as of";
pub(super) const LAST_UPDATE: &str = "last_update";

const DATE_COMMAND: &str = "date -Iseconds";
const ZONE_COMMAND: &str = "readlink /etc/localtime";
/// Sources that were taken further apart than this, and a state this much older than now, are
/// reported.
pub(crate) const STALE_AFTER: Seconds = HOUR;

pub(super) fn is_exact_moment(text: &str) -> bool {
    text.len() >= 20
        && text.starts_with(|first: char| first.is_ascii_digit())
        && text.parse::<Timestamp>().is_ok()
}

/// `Fri Dec 25 16:28:26 2026`, as `squeue -l` prints it, or with a zone's letters before the year,
/// as `date` does.
fn in_words(text: &str) -> Option<DateTime> {
    let words = text.split_whitespace().take(8).collect_vec();
    let (year, start) = words.split_last().filter(|(_, start)| matches!(start.len(), 4 | 5))?;
    let has_zone = |word: &&str| {
        word.chars().all(|letter| letter.is_ascii_uppercase()) && !matches!(*word, "AM" | "PM")
    };
    let wall = format!("{} {year}", start[1..4].join(" "));
    DateTime::strptime("%b %d %H:%M:%S %Y", wall).ok().filter(|_| start[4..].iter().all(has_zone))
}

pub(super) fn is_moment(text: &str) -> bool {
    is_exact_moment(text) || in_words(text).is_some()
}

/// A time as Slurm printed it. Formats that drop the year or the seconds, or whose day and month
/// could be swapped, are refused.
fn printed(text: &str, zone: &TimeZone) -> Result<Time, String> {
    let is_epoch = matches!(text.len(), 9 | 10) && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_iso = text.len() >= 19
        && [(4, b'-'), (7, b'-'), (13, b':'), (16, b':')]
            .iter()
            .all(|&(at, sign)| text.as_bytes()[at] == sign);
    let found = match is_epoch || is_iso {
        true => values::time(text, zone, false).ok(),
        false => in_words(text).and_then(|wall| values::time(&wall.to_string(), zone, false).ok()),
    };
    found.ok_or_else(|| {
        format!(
            "`{text}` is not a full date and time. If SLURM_TIME_FORMAT is set, unset it or set \
             it to %s, and take the state again"
        )
    })
}

pub(super) fn read_time(
    entry: &Entry<'_>,
    key: &str,
    zone: &TimeZone,
) -> Result<Option<Time>, InputError> {
    entry.optional(key, |text| printed(text, zone))
}

/// `StartTime` and `EndTime`. A wall time in the hour that a clock change repeats is settled by the
/// length that is printed under `length_key`, and otherwise taken so that more is held.
pub(super) fn read_span(
    entry: &Entry<'_>,
    length_key: &str,
    zone: &TimeZone,
) -> Result<[Option<Time>; 2], InputError> {
    let start = read_time(entry, "StartTime", zone)?;
    let end = read_time(entry, "EndTime", zone)?;
    if zone.to_fixed_offset().is_ok() {
        return Ok([start, end]);
    }
    let later = |key: &str| {
        let wall = entry.text(key).filter(|text| text.len() == 19)?.parse::<DateTime>().ok()?;
        let instant =
            Some(zone.to_ambiguous_timestamp(wall)).filter(|instant| instant.is_ambiguous())?;
        Time::from_epoch(instant.later().ok()?.as_second())
    };
    let late_start = later("StartTime");
    let late_end = later("EndTime");
    if late_start.or(late_end).is_none() {
        return Ok([start, end]);
    }
    let length = entry.text(length_key).and_then(|text| values::printed_duration(text).ok());
    let mut readings = [start, late_start]
        .into_iter()
        .flatten()
        .cartesian_product([late_end, end].into_iter().flatten());
    let exact = readings.find(|(start, end)| Some(end.since(*start)) == length);
    Ok(exact.map_or([start, late_end.or(end)], |(start, end)| [Some(start), Some(end)]))
}

fn offset_of(moment: &Field<'_>) -> Option<Offset> {
    let is_utc = moment.value.contains(" UTC ").then_some(Offset::UTC);
    Pieces::parse(&*moment.value).ok().and_then(|pieces| pieces.to_numeric_offset()).or(is_utc)
}

pub(super) fn read(
    raw: &RawRecords<'_>,
    is_moved: bool,
    findings: &mut Findings,
) -> Result<(Clock, bool), InputError> {
    let zone = zone(raw, findings)?;
    let trust = |moment: &&Field<'_>| {
        (
            offset_of(moment).is_none(),
            [DATE, HEADING].iter().position(|key| *key == moment.key).unwrap_or(2),
        )
    };
    let mut moments = Vec::new();
    for moment in raw.moments.iter().sorted_by_key(trust) {
        match moment.parse(|text| printed(text, &zone)) {
            Ok(time) => moments.push((time, moment)),
            Err(error) if moments.is_empty() && raw.moments.len() == 1 => return Err(error),
            Err(_) => {}
        }
    }
    if let Some(((first, early), (last, late))) = moments
        .iter()
        .copied()
        .minmax_by_key(|(time, _)| *time)
        .into_option()
        .filter(|((first, _), (last, _))| last.since(*first) >= STALE_AFTER)
    {
        let message = format!(
            "the sources are from different moments, so part of the state is stale: {} is from \
             {first}, and {} from {last}",
            early.place, late.place
        );
        findings.note(Topic::Stale, GapStatus::Conflicting, message, Some("scarve snapshot"));
    }
    let most_trusted = moments.iter().filter(|(_, moment)| trust(moment) == trust(&moments[0].1));
    if let Some(now) = most_trusted.map(|(time, _)| *time).max() {
        return Ok((Clock { now, zone }, true));
    }
    let latest = latest_event(raw, &zone);
    let (now, basis) = match latest {
        Some(time) => (time, "the latest time in it"),
        // To the minute, so that a command that is repeated gives the same result.
        None => (
            Time::from_epoch(Timestamp::now().as_second() / MINUTE.0 * MINUTE.0)
                .unwrap_or(Time::PERMANENT),
            "this machine's clock",
        ),
    };
    if !is_moved {
        findings.note(
            Topic::Time,
            GapStatus::Assumed,
            format!(
                "the state lacks its time, so now is taken from {basis}, unless --now is given"
            ),
            Some(DATE_COMMAND),
        );
    }
    Ok((Clock { now, zone }, latest.is_some()))
}

fn zone(raw: &RawRecords<'_>, findings: &mut Findings) -> Result<TimeZone, InputError> {
    let dated = raw.moments.iter().find_map(|moment| Some((offset_of(moment)?, moment)));
    if let Some(named) = raw.zones.first() {
        let name = &named.value;
        let zone = values::zone(name).map_err(|cause| named.place.error(cause))?;
        let disagrees = |(offset, date): &(Offset, &Field<'_>)| {
            date.value.parse().is_ok_and(|instant| zone.to_offset(instant) != *offset)
        };
        if let Some((offset, date)) = dated.filter(disagrees) {
            let message = format!(
                "{} has the offset {offset}, which conflicts with the zone {name}; the zone is \
                 used",
                date.place
            );
            findings.note(Topic::TimeZone, GapStatus::Conflicting, message, None);
        }
        return Ok(zone);
    }
    match dated {
        Some((Offset::UTC, _)) => {}
        Some((offset, _)) => {
            let message = format!(
                "the state gives the offset {offset} but no time zone, so times beyond a clock \
                 change may be an hour off, unless --timezone is given"
            );
            findings.note(Topic::TimeZone, GapStatus::Assumed, message, Some(ZONE_COMMAND));
        }
        None => findings.note(
            Topic::TimeZone,
            GapStatus::Assumed,
            "the state does not give its time zone, so UTC is assumed, unless --timezone is given",
            Some(ZONE_COMMAND),
        ),
    }
    Ok(dated.map_or(TimeZone::UTC, |(offset, _)| TimeZone::fixed(offset)))
}

/// The last thing that is known to have happened. A job that was never suspended gives the present
/// exactly.
fn latest_event(raw: &RawRecords<'_>, zone: &TimeZone) -> Option<Time> {
    let records =
        [Kind::Node, Kind::Job, Kind::Reservation].into_iter().flat_map(|kind| raw.of(kind));
    let events = records.flat_map(|record| {
        let time = |key: &str| printed(record.value(key)?, zone).ok();
        let has_begun =
            record.value("JobState") == Some("RUNNING") || record.value("State") == Some("ACTIVE");
        let ran = record
            .value("RunTime")
            .and_then(|text| values::printed_duration(text).ok())
            .unwrap_or(Seconds(0));
        let running = time("StartTime").filter(|_| has_begun).map(|start| start + ran);
        ["LastBusyTime", "SlurmdStartTime", "SubmitTime", "LastSchedEval"]
            .map(time)
            .into_iter()
            .chain([running])
    });
    events.flatten().max()
}
