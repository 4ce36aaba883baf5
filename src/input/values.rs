//! Numbers, id lists, sizes, times and durations, as Slurm and admins write them.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousTimestamp, TimeZone};

use crate::cluster::time::{DAY, HOUR, MINUTE, SECOND, WEEK, YEAR};
use crate::cluster::{GpuType, Id, IdSet, Megabytes, Seconds, Time};

/// Above any real count of cores, GPUs or nodes, and small enough that no arithmetic on counts
/// overflows.
const LARGEST_COUNT: usize = 100_000_000;
/// Slurm keeps a node's CPU count in 16 bits.
pub(super) const LARGEST_ID: usize = 65_535;
/// In megabytes. Sums of such sizes over all nodes still fit in 64 bits.
const LARGEST_MEMORY: f64 = 1e12;
/// No plan reaches this far, so a longer duration is a slip.
const LONGEST_TYPED_DURATION: Seconds = Seconds(200 * YEAR.0);
/// Slurm counts minutes in 32 bits, which is about 8,200 years.
const LONGEST_PRINTED_DURATION: Seconds = Seconds(10_000 * YEAR.0);

pub(super) fn count(text: &str) -> Result<usize, String> {
    match text.parse::<u128>() {
        Ok(count) if count <= LARGEST_COUNT as u128 => Ok(count as usize),
        Ok(count) => Err(format!("{count} is too large")),
        Err(_) => Err(format!("`{text}` is not a whole number")),
    }
}

/// A total such as CPU-seconds, which [`count`] would refuse.
pub(super) fn large_count(text: &str) -> Result<i64, String> {
    let count = text.parse::<i64>().ok().filter(|count| (0..1 << 48).contains(count));
    count.ok_or_else(|| format!("`{text}` is not a whole number"))
}

/// How many CPUs, sockets, cores or threads a node has.
pub(super) fn hardware_count(text: &str) -> Result<usize, String> {
    let count = count(text)?;
    Some(count)
        .filter(|count| (1..=LARGEST_ID).contains(count))
        .ok_or_else(|| format!("{count} is out of range"))
}

/// A value of `TZ`: a name, the path of a zone file, or a POSIX rule.
pub(crate) fn zone(text: &str) -> Result<TimeZone, String> {
    let name = text.trim_start_matches(':');
    let zone = TimeZone::get(name.rsplit("zoneinfo/").next().unwrap_or(name))
        .or_else(|_| TimeZone::posix(name));
    zone.map_err(|_| format!("`{name}` is not a time zone such as Europe/Berlin"))
}

pub(super) fn truth(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "1" => Ok(true),
        "false" | "no" | "0" => Ok(false),
        _ => Err(format!("`{text}` is neither true nor false")),
    }
}

/// `h200:4` or `4`, with or without Slurm's `gres/gpu:` before it.
pub(super) fn gpus(text: &str) -> Result<(GpuType, usize), String> {
    let text = text.trim().strip_prefix("gres/").unwrap_or(text.trim());
    let text = text.strip_prefix("gpu:").unwrap_or(text);
    let (kind, number) = text
        .rsplit_once([':', '='])
        .map_or((None, text), |(kind, number)| (Some(kind.trim()), number.trim()));
    let count = count(number)
        .map_err(|cause| format!("{cause}; write a count, or a type and count such as h200:4"))?;
    Ok((GpuType(kind.map(str::to_owned)), count))
}

/// `0-3,8`. Slurm's ways to print nothing give the empty set.
pub(crate) fn ids<T: Id>(text: &str) -> Result<IdSet<T>, String> {
    let mut ids = IdSet::default();
    for range in text.split(',').filter(|range| !matches!(*range, "" | "(null)" | "N/A")) {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        match (low.parse::<usize>(), high.parse::<usize>()) {
            (Ok(low), Ok(high)) if low <= high && high <= LARGEST_ID => {
                ids.insert_range(low..high + 1)
            }
            _ => return Err(format!("`{range}` is not an id or a range of ids")),
        }
    }
    Ok(ids)
}

fn split_number(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(|character: char| !character.is_ascii_digit() && character != '.')
            .unwrap_or(text.len()),
    )
}

/// A bare number is megabytes, and every unit is a power of 1024, as in Slurm.
pub(super) fn memory(text: &str) -> Result<Megabytes, String> {
    if let Some(megabytes) = text.parse::<u32>().ok().filter(|_| !text.starts_with('+')) {
        return Ok(Megabytes(megabytes.into()));
    }
    let (number, unit) = split_number(text);
    let power = match unit.trim().to_ascii_lowercase().as_str() {
        "k" | "kb" | "kib" => Some(-1),
        "" | "m" | "mb" | "mib" => Some(0),
        "g" | "gb" | "gib" => Some(1),
        "t" | "tb" | "tib" => Some(2),
        _ => None,
    };
    match number
        .parse::<f64>()
        .ok()
        .zip(power)
        .map(|(number, power)| (number * 1024_f64.powi(power)).ceil())
    {
        Some(megabytes) if megabytes <= LARGEST_MEMORY => Ok(Megabytes(megabytes as u64)),
        Some(_) => Err(format!("{text} is too large")),
        None => Err(format!("`{text}` is not a size such as 800G")),
    }
}

/// Epoch seconds, RFC 3339, or a date and time in `zone` that no clock change skips or repeats.
pub(crate) fn time(text: &str, zone: &TimeZone) -> Result<Time, String> {
    if exact_seconds(text).is_none() && wall_time(text, zone)?.is_ambiguous() {
        return Err(format!(
            "a clock change skips or repeats {text}; add an offset such as +01:00"
        ));
    }
    lenient_time(text, zone)
}

/// The same as [`time`], except that it takes the hour of a clock change as Slurm does.
pub(super) fn lenient_time(text: &str, zone: &TimeZone) -> Result<Time, String> {
    let seconds = match exact_seconds(text) {
        Some(seconds) => seconds,
        None => wall_time(text, zone)?.compatible().map_err(|error| error.to_string())?.as_second(),
    };
    Time::from_epoch(seconds).ok_or_else(|| format!("{text} is out of range"))
}

/// The epoch seconds of a time that needs no zone.
fn exact_seconds(text: &str) -> Option<i64> {
    let epoch = text.strip_prefix("uts").unwrap_or(text).parse().ok();
    // A failed parse is slow, and Slurm's own format has no room for an offset.
    let is_slurms_format = text.len() == 19 && text.as_bytes()[16] == b':';
    match epoch {
        // A shorter number is a year or a date.
        Some(seconds) if text.len() >= 9 => Some(seconds),
        _ if is_slurms_format => None,
        _ => text.parse::<Timestamp>().ok().map(Timestamp::as_second),
    }
}

fn wall_time(text: &str, zone: &TimeZone) -> Result<AmbiguousTimestamp, String> {
    let wall = text.parse::<DateTime>();
    let wall = wall.map_err(|_| format!("`{text}` is not a time such as 2027-01-04T08:00"))?;
    Ok(zone.to_ambiguous_timestamp(wall))
}

/// `36h`, `2days`, `1d12h`, or Slurm's `minutes`, `HH:MM:SS` and `days-HH[:MM[:SS]]`.
pub(crate) fn duration(text: &str) -> Result<Seconds, String> {
    if is_minutes_and_seconds(text) {
        return Err(format!(
            "Slurm would read {text} as minutes and seconds; write {text}:00 for hours and minutes"
        ));
    }
    duration_below(text, LONGEST_TYPED_DURATION)
}

/// A duration as Slurm prints it and slurm.conf has it, where `10:00` is minutes and seconds.
pub(super) fn printed_duration(text: &str) -> Result<Seconds, String> {
    if is_minutes_and_seconds(text) {
        return duration_below(&format!("0:{text}"), LONGEST_PRINTED_DURATION);
    }
    duration_below(text, LONGEST_PRINTED_DURATION)
}

fn is_minutes_and_seconds(text: &str) -> bool {
    text.matches(':').count() == 1 && !text.contains('-')
}

fn duration_below(text: &str, limit: Seconds) -> Result<Seconds, String> {
    let has_units = text.contains(|character: char| character.is_ascii_alphabetic());
    let seconds = if has_units { with_units(text) } else { in_slurm_notation(text) };
    match seconds {
        Some(seconds) if seconds < limit.0 as f64 => Ok(Seconds(seconds.round() as i64)),
        Some(_) => Err(format!("{text} is too long")),
        None => Err(format!("`{text}` is not a duration such as 36h or 2-00:00:00")),
    }
}

fn with_units(text: &str) -> Option<f64> {
    let mut total = 0.0;
    let mut rest = text.trim();
    while !rest.is_empty() {
        let (number, after) = split_number(rest);
        let after = after.trim_start();
        let (unit, after) = after.split_at(
            after.find(|character: char| !character.is_ascii_alphabetic()).unwrap_or(after.len()),
        );
        let unit = match unit.to_ascii_lowercase().as_str() {
            "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
            "m" | "min" | "mins" | "minute" | "minutes" => MINUTE,
            "h" | "hr" | "hrs" | "hour" | "hours" => HOUR,
            "d" | "day" | "days" => DAY,
            "w" | "week" | "weeks" => WEEK,
            _ => return None,
        };
        total += number.parse::<f64>().ok()? * unit.0 as f64;
        rest = after.trim_start();
    }
    Some(total)
}

fn in_slurm_notation(text: &str) -> Option<f64> {
    let parts: Vec<f64> = text
        .split(['-', ':'])
        .map(|part| part.parse::<u32>().ok().map(f64::from))
        .collect::<Option<_>>()?;
    let separators: String = text.matches(['-', ':']).collect();
    let units: &[Seconds] = match separators.as_str() {
        "" => &[MINUTE],
        "::" => &[HOUR, MINUTE, SECOND],
        "-" | "-:" | "-::" => &[DAY, HOUR, MINUTE, SECOND],
        _ => return None,
    };
    Some(parts.iter().zip(units).map(|(part, unit)| part * unit.0 as f64).sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_powers_of_1024() {
        for text in ["800G", "800 GiB", "800gb", "819200", "819200M", "0.78125T"] {
            assert_eq!(memory(text), Ok(Megabytes(819_200)), "{text}");
        }
        for text in ["", "G", "-1G", "1,5G", "1e99", "8 00G", "9999999999999T"] {
            assert!(memory(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_come_in_both_notations() {
        for text in
            ["36h", "1d12h", "1.5 days", "1-12", "1-12:00", "1-12:00:00", "36:00:00", "2160"]
        {
            assert_eq!(duration(text), Ok(Seconds(36 * 3600)), "{text}");
        }
        for text in ["", "08:00", "2 fortnights", "-1", "1:2:3:4", "1-2-3", "h", "99999999w"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn times_follow_the_zone_unless_they_carry_an_offset() {
        let berlin = TimeZone::get("Europe/Berlin").unwrap();
        for text in [
            "2027-07-01T10:00",
            "2027-07-01 10:00:00",
            "2027-07-01T08:00:00Z",
            "1814428800",
            "uts1814428800",
        ] {
            assert_eq!(time(text, &berlin).unwrap().to_string(), "2027-07-01T08:00:00Z", "{text}");
        }
        assert!(time("2027-03-28T02:30", &berlin).is_err());
    }
}
