//! Numbers, id lists, sizes, times and durations, as Slurm and admins write them.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::cluster::time::{DAY, HOUR, MINUTE, SECOND, WEEK, YEAR};
use crate::cluster::{GpuType, Id, IdSet, Megabytes, Seconds, Time};

/// Above any real count of cores, GPUs or nodes, and small enough that no arithmetic on counts
/// overflows.
const LARGEST_COUNT: usize = 100_000_000;
/// Slurm keeps a node's CPU count in 16 bits.
pub(super) const LARGEST_ID: usize = 65_535;
const LARGEST_MEMORY: f64 = 1e12;

pub(super) fn count(text: &str) -> Result<usize, String> {
    match text.parse::<u128>() {
        Ok(count) if count <= LARGEST_COUNT as u128 => Ok(count as usize),
        Ok(count) => Err(format!("{count} is too large")),
        Err(_) => Err(format!("`{text}` is not a whole number")),
    }
}

/// How many CPUs, sockets, cores or threads a node has.
pub(super) fn hardware_count(text: &str) -> Result<usize, String> {
    let count = count(text)?;
    Some(count)
        .filter(|count| (1..=LARGEST_ID).contains(count))
        .ok_or_else(|| format!("{count} is out of range"))
}

/// A value of `TZ`: a name, the path of a zone file, or a POSIX rule.
pub(super) fn zone(text: &str) -> Result<TimeZone, String> {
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

/// Epoch seconds, RFC 3339, or a date and time in `zone`. A wall time that a clock change skips or
/// repeats is an error if `strict`; what Slurm printed has to be taken as it comes.
pub(super) fn time(text: &str, zone: &TimeZone, strict: bool) -> Result<Time, String> {
    let epoch =
        text.strip_prefix("uts").unwrap_or(text).parse::<i64>().ok().filter(|_| text.len() >= 9);
    // A failed parse is slow, and Slurm's own format has no room for an offset.
    let may_have_offset = epoch.is_none() && (text.len() != 19 || text.as_bytes()[16] != b':');
    let instant = may_have_offset.then(|| text.parse::<Timestamp>().ok()).flatten();
    let seconds = match (epoch, instant, epoch.is_none().then(|| text.parse::<DateTime>())) {
        (Some(seconds), ..) => Ok(seconds),
        (_, Some(instant), _) => Ok(instant.as_second()),
        (.., Some(Ok(wall))) => {
            let instant = zone.to_ambiguous_timestamp(wall);
            if strict && instant.is_ambiguous() {
                return Err(format!(
                    "a clock change skips or repeats {text}; add an offset such as +01:00"
                ));
            }
            instant.compatible().map(Timestamp::as_second).map_err(|error| error.to_string())
        }
        _ => Err(format!("`{text}` is not a time such as 2027-01-04T08:00")),
    };
    Time::from_epoch(seconds?).ok_or_else(|| format!("{text} is out of range"))
}

/// `36h`, `2days`, `1d12h`, or Slurm's `minutes`, `HH:MM:SS` and `days-HH[:MM[:SS]]`.
pub(crate) fn duration(text: &str) -> Result<Seconds, String> {
    if text.matches(':').count() == 1 && !text.contains('-') {
        return Err(format!(
            "Slurm would read {text} as minutes and seconds; write {text}:00 for hours and minutes"
        ));
    }
    let has_units = text.contains(|character: char| character.is_ascii_alphabetic());
    match if has_units { with_units(text) } else { in_slurm_notation(text) } {
        Some(seconds) if seconds < 200.0 * YEAR.0 as f64 => Ok(Seconds(seconds.round() as i64)),
        Some(_) => Err(format!("{text} is too long")),
        None => Err(format!("`{text}` is not a duration such as 36h or 2-00:00:00")),
    }
}

/// A duration as Slurm prints it and slurm.conf has it, where `10:00` is minutes and seconds.
pub(super) fn printed_duration(text: &str) -> Result<Seconds, String> {
    let is_short = text.matches(':').count() == 1 && !text.contains('-');
    if is_short { duration(&format!("0:{text}")) } else { duration(text) }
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
            assert_eq!(
                time(text, &berlin, true).unwrap().to_string(),
                "2027-07-01T08:00:00Z",
                "{text}"
            );
        }
        assert!(time("2027-03-28T02:30", &berlin, true).is_err());
    }
}
