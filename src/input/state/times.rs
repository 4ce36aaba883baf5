//! The times that Slurm prints.

use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::entry::Entry;
use crate::cluster::Time;
use crate::input::{InputError, values};

/// Nine digits of epoch seconds begin in 1973, and twelve reach past any end that Slurm can set.
const DIGITS_OF_EPOCH_SECONDS: std::ops::RangeInclusive<usize> = 9..=12;
/// `2027-01-04T08:00:00`, with a `0` for each digit and a `?` for any character.
const ISO_PATTERN: &[u8] = b"0000-00-00?00:00:00";

/// Whether the text is a time with its offset, as `date -Iseconds` prints it.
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
///
/// A reservation or a job may end in any year. What lies beyond [`Time::LATEST`] is read as that,
/// which changes no plan.
pub(in crate::input) fn printed(text: &str, zone: &TimeZone) -> Result<Time, String> {
    let found = if text.bytes().all(|byte| byte.is_ascii_digit()) {
        epoch_seconds(text)
    } else if let Some(year) = iso_year(text) {
        in_year(year, text, zone)
    } else {
        in_words(text).and_then(|wall| in_year(wall.year().into(), &wall.to_string(), zone))
    };
    found.ok_or_else(|| {
        format!(
            "`{text}` is not a full date and time. If SLURM_TIME_FORMAT is set, unset it or set \
             it to %s, and take the state again"
        )
    })
}

fn epoch_seconds(digits: &str) -> Option<Time> {
    if !DIGITS_OF_EPOCH_SECONDS.contains(&digits.len()) || is_date_without_separators(digits) {
        return None;
    }
    Time::from_epoch(digits.parse::<i64>().ok()?.min(Time::LATEST.epoch()))
}

/// `202701050800` and `270105080000` are a morning in 2027, and not seconds that lead past the
/// year 8000.
fn is_date_without_separators(digits: &str) -> bool {
    let spells = |format: &str| DateTime::strptime(format, digits).is_ok();
    digits.len() == 12
        && (digits.starts_with("20") && spells("%Y%m%d%H%M") || spells("%y%m%d%H%M%S"))
}

/// The year, if the text begins as [`ISO_PATTERN`] does. Past 9999, Slurm prints a fifth digit.
fn iso_year(text: &str) -> Option<i32> {
    let (year, _) = text.split_once('-').filter(|(year, _)| matches!(year.len(), 4 | 5))?;
    let head = text.as_bytes()[year.len() - 4..].get(..ISO_PATTERN.len())?;
    let fits = |(byte, wanted): (&u8, &u8)| match wanted {
        b'0' => byte.is_ascii_digit(),
        b'?' => true,
        sign => byte == sign,
    };
    year.parse().ok().filter(|_| head.iter().zip(ISO_PATTERN).all(fits))
}

fn in_year(year: i32, iso: &str, zone: &TimeZone) -> Option<Time> {
    if year >= Time::LATEST_YEAR {
        return Some(Time::LATEST);
    }
    values::lenient_time(iso, zone).ok()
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
