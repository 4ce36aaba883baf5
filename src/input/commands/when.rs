//! Times and durations as Slurm's programs read them.

use jiff::ToSpan;
use jiff::civil::{self, Date};

use super::reader::Reader;
use crate::cluster::time::{DAY, HOUR, MINUTE, SECOND, WEEK};
use crate::cluster::{Clock, Rule, Seconds, Time};
use crate::command::Length;
use crate::input::slurm_time::{Day, Spelling, TypedDate};
use crate::input::values;

impl Reader<'_> {
    pub(super) fn time(&mut self, text: &str, error: &str) -> Time {
        if let Some(time) = time(&text.to_ascii_lowercase(), &self.clock) {
            return time;
        }
        let delay = text
            .to_ascii_lowercase()
            .strip_prefix("now+")
            .and_then(|delay| values::duration(delay).ok());
        let meant = match delay {
            Some(delay) => Some(self.clock.now + delay),
            None => values::lenient_time(text, &self.clock.zone).ok(),
        };
        let forms = "2027-01-04T08:00 without a zone, now+90minutes with the unit spelled out, or \
                     utsSECONDS";
        self.mend(
            error,
            Rule::InvalidCommand,
            format!("Slurm cannot read `{text}` as a time; it takes {forms}"),
        );
        self.understood &= meant.is_some();
        meant.unwrap_or(self.clock.now)
    }

    /// Slurm keeps whole minutes, rounded up.
    pub(super) fn length(&mut self, text: &str, error: &str) -> Length {
        if ["infinite", "unlimited", "-1"].iter().any(|word| word.eq_ignore_ascii_case(text)) {
            return Length::Infinite;
        }
        let with_hours = if text.matches(':').count() == 1 && !text.contains('-') {
            format!("0:{text}")
        } else {
            text.to_owned()
        };
        let meant = values::duration(&with_hours).ok();
        if meant.is_none() || text.contains(char::is_alphabetic) {
            let forms = "MINUTES, HH:MM:SS, DAYS-HH or infinite";
            self.mend(
                error,
                Rule::InvalidCommand,
                format!("Slurm cannot read `{text}` as a duration; it takes {forms}"),
            );
            self.understood &= meant.is_some();
        }
        // Slurm counts the seconds in 32 bits with a sign, which hold 68 years.
        let seconds = i64::from(meant.map_or(0, |length| length.0) as i32);
        if seconds < 0 {
            let advice = "Slurm reads no duration of more than 68 years; give EndTime=";
            self.reject(error, Rule::InvalidCommand, advice);
        }
        Length::Of(Seconds((seconds.max(0) + MINUTE.0 - 1) / MINUTE.0 * MINUTE.0))
    }
}

/// A day, a time of day, or both in either order. What is left out is the next one to come.
fn time(text: &str, clock: &Clock) -> Option<Time> {
    if let Some(seconds) = text.strip_prefix("uts") {
        return Time::from_epoch(seconds.parse().ok().filter(|&seconds| seconds >= 1_000_000)?);
    }
    if let Some(delay) = text.trim().strip_prefix("now") {
        return Some(clock.now + offset(&delay.replace(' ', ""))?);
    }
    let spelling = Spelling::parse(text).filter(|spelling| !spelling.lacks_minutes)?;
    let now = clock.local(clock.now).datetime();
    let date = match spelling.day {
        None => now.date(),
        Some(Day::Ahead(days)) => now.date().checked_add(days.days()).ok()?,
        Some(Day::Date(typed)) => date(typed, now.year())?,
    };
    let wall = date.to_datetime(spelling.time_of_day.unwrap_or(civil::Time::MIN));
    let has_passed =
        (wall.date(), wall.hour(), wall.minute()) <= (now.date(), now.hour(), now.minute());
    let shift = match spelling.day {
        None if has_passed => 1.day(),
        Some(Day::Date(TypedDate { year: None, .. })) if has_passed => 1.year(),
        _ => 0.days(),
    };
    clock.at_wall_time(wall.checked_add(shift).ok()?)
}

/// `+90minutes`. Without a unit, seconds.
fn offset(text: &str) -> Option<Seconds> {
    if text.is_empty() {
        return Some(Seconds(0));
    }
    let number = text.trim_end_matches(char::is_alphabetic);
    let units =
        [("second", SECOND), ("minute", MINUTE), ("hour", HOUR), ("day", DAY), ("week", WEEK)];
    let unit = match &text[number.len()..] {
        "" => SECOND,
        word => {
            units.into_iter().find(|(name, _)| *name == word.strip_suffix('s').unwrap_or(word))?.1
        }
    };
    Some(Seconds(
        number
            .parse::<i64>()
            .ok()
            .filter(|_| number.starts_with(['+', '-']))?
            .checked_mul(unit.0)?,
    ))
}

/// A day beyond the month's end runs on into the next month, as it does for Slurm.
fn date(typed: TypedDate, this_year: i16) -> Option<Date> {
    if !(1..=31).contains(&typed.day) {
        return None;
    }
    let first = Date::new(typed.year.unwrap_or(this_year), typed.month, 1).ok()?;
    first.checked_add((typed.day - 1).days()).ok()
}

#[cfg(test)]
mod tests {
    use jiff::tz::{TimeZone, offset};

    use crate::cluster::{Clock, Time};

    #[test]
    fn every_spelling_of_a_time_is_read_in_the_callers_zone() {
        // Monday 2027-01-04T09:00 there.
        let clock = Clock {
            now: Time::from_epoch(1_799_049_600).unwrap(),
            zone: TimeZone::fixed(offset(1)),
        };
        let read =
            |text| super::time(text, &clock).map(|time| clock.local(time).datetime().to_string());
        for (text, expected) in [
            ("now", "2027-01-04T09:00:00"),
            ("now+90", "2027-01-04T09:01:30"),
            ("now + 2 days", "2027-01-06T09:00:00"),
            ("now-1hour", "2027-01-04T08:00:00"),
            ("now+1week", "2027-01-11T09:00:00"),
            ("noon", "2027-01-04T12:00:00"),
            ("midnight", "2027-01-05T00:00:00"),
            ("9:00", "2027-01-05T09:00:00"),
            ("12:15am", "2027-01-05T00:15:00"),
            ("tomorrow teatime", "2027-01-05T16:00:00"),
            ("tomorrowt2:30 pm", "2027-01-05T14:30:00"),
            ("2027-02-01", "2027-02-01T00:00:00"),
            ("2027-02-30t08:05:09", "2027-03-02T08:05:09"),
            ("02/01/28-08:00", "2028-02-01T08:00:00"),
            ("0103", "2028-01-03T00:00:00"),
            ("3.15", "2027-03-15T00:00:00"),
            ("uts1799053200", "2027-01-04T10:00:00"),
        ] {
            assert_eq!(read(text).as_deref(), Some(expected), "{text}");
        }
        for text in [
            "",
            "now+5min",
            "now+",
            "2027-01-04t08:00z",
            "25:00",
            "13/01",
            "2027-é-04",
            "uts5",
            "soon",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
