//! Times and durations as Slurm's programs read them.

use jiff::ToSpan;
use jiff::civil::{self, Date};

use super::Reader;
use crate::cluster::time::{DAY, HOUR, MINUTE, SECOND, WEEK};
use crate::cluster::{Clock, Rule, Seconds, Time};
use crate::command::Length;
use crate::input::values;

const HOURS_BY_NAME: [(&str, i8); 5] =
    [("midnight", 0), ("elevenses", 11), ("noon", 12), ("fika", 15), ("teatime", 16)];

impl Reader<'_> {
    pub(super) fn time(&mut self, text: &str, error: &str) -> Time {
        if let Some(time) = time(&text.to_ascii_lowercase(), &self.clock) {
            return time;
        }
        let delay = text
            .to_ascii_lowercase()
            .strip_prefix("now+")
            .and_then(|delay| values::duration(delay).ok());
        let meant = delay.map(|delay| self.clock.now + delay).or(values::time(
            text,
            &self.clock.zone,
            false,
        )
        .ok());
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
        Length::Of(Seconds(
            (meant.map_or(0, |length| length.0) + MINUTE.0 - 1) / MINUTE.0 * MINUTE.0,
        ))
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
    let now = clock.local(clock.now).datetime();
    let mut day = None;
    let mut hour = None;
    let mut rest = text.trim();
    while !rest.is_empty() {
        let named_day = [("today", 0), ("tomorrow", 1)]
            .into_iter()
            .find_map(|(word, days)| Some((days, rest.strip_prefix(word)?)));
        let named_hour = HOURS_BY_NAME
            .into_iter()
            .find_map(|(word, hour)| Some((hour, rest.strip_prefix(word)?)));
        if let Some((days, after)) = named_day {
            (day, rest) = (Some((now.date().checked_add(days.days()).ok()?, true)), after);
        } else if let Some((named, after)) = named_hour {
            (hour, rest) = (civil::Time::new(named, 0, 0, 0).ok(), after);
        } else if let Some(after) = rest.strip_prefix([' ', '-', 't']) {
            rest = after;
        } else if rest.find(':').is_some_and(|colon| colon <= 2) {
            let (found, after) = time_of_day(rest)?;
            (hour, rest) = (Some(found), after);
        } else {
            let (found, after) = date(rest, now.year())?;
            (day, rest) = (Some(found), after);
        }
    }
    let wall = day
        .map_or(now.date(), |(date, _)| date)
        .to_datetime(hour.or(day.map(|_| civil::Time::MIN))?);
    let passed =
        (wall.date(), wall.hour(), wall.minute()) <= (now.date(), now.hour(), now.minute());
    let shift = match day {
        None if passed => 1.day(),
        Some((_, false)) if passed => 1.year(),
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

/// The leading digits, up to `most` of them.
fn digits(text: &str, most: usize) -> Option<(i16, &str)> {
    let (digits, rest) =
        text.split_at(text.bytes().take(most).take_while(u8::is_ascii_digit).count());
    Some((digits.parse().ok()?, rest))
}

/// `14:30`, `14:30:15` or `2:30 pm`.
fn time_of_day(text: &str) -> Option<(civil::Time, &str)> {
    let (hour, rest) = digits(text, 2)?;
    let (minute, rest) = digits(rest.strip_prefix(':')?, 2)?;
    let (second, rest) = rest.strip_prefix(':').map_or(Some((0, rest)), |rest| digits(rest, 2))?;
    let half = [("am", 0), ("pm", 12)]
        .into_iter()
        .find_map(|(word, add)| Some((add, rest.trim_start().strip_prefix(word)?)));
    let (hour, rest) =
        half.filter(|_| hour <= 12).map_or((hour, rest), |(add, rest)| (hour % 12 + add, rest));
    Some((civil::Time::new(hour as i8, minute as i8, second as i8, 0).ok()?, rest))
}

/// `2027-01-04`, or month first as in `01/04/27`, `01.04` or `0104`. Says whether the year was
/// given.
fn date(text: &str, this_year: i16) -> Option<((Date, bool), &str)> {
    let skip = |text| str::strip_prefix(text, ['/', '.']).unwrap_or(text);
    let (year, month, day, rest) = if text.as_bytes().get(4) == Some(&b'-')
        && text.as_bytes().get(7) == Some(&b'-')
    {
        let (year, _) = digits(text, 4)?;
        let (month, _) = digits(&text[5..], 2)?;
        let (day, rest) = digits(&text[8..], 2)?;
        (Some(year), month, day, rest)
    } else {
        let (month, rest) = digits(text, 2)?;
        let (day, rest) = digits(skip(rest), 2)?;
        digits(skip(rest), 2)
            .map_or((None, month, day, rest), |(year, rest)| (Some(2000 + year), month, day, rest))
    };
    // A day beyond the month's end runs on into the next.
    let first = Date::new(year.unwrap_or(this_year), month as i8, 1)
        .ok()
        .filter(|_| (1..=31).contains(&day))?;
    Some(((first.checked_add((day - 1).days()).ok()?, year.is_some()), rest))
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
