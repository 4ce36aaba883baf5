//! The state's own present and time zone.

use itertools::Itertools;
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, fmt::temporal::Pieces};

use super::findings::Findings;
use super::record::{Field, Kind};
use super::records::{DATE, HEADING, RawRecords};
use super::times::printed;
use crate::cluster::time::{HOUR, MINUTE};
use crate::cluster::{Clock, GapStatus, Seconds, Time, Topic};
use crate::input::{InputError, values};

const DATE_COMMAND: &str = "date -Iseconds";
const ZONE_COMMAND: &str = "readlink /etc/localtime";
/// Sources that were taken further apart than this, and a state this much older than now, are
/// reported.
pub(crate) const STALE_AFTER: Seconds = HOUR;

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
