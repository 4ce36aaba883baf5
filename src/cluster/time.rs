//! Instants, and the stretches of time that a reservation covers.

use std::fmt;

use jiff::civil::{DateTime, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, ZonedDateTime};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Seconds(pub i64);

pub(crate) const SECOND: Seconds = Seconds(1);
pub(crate) const MINUTE: Seconds = Seconds(60);
pub(crate) const HOUR: Seconds = Seconds(3600);
pub(crate) const DAY: Seconds = Seconds(86_400);
pub(crate) const WEEK: Seconds = Seconds(7 * DAY.0);
/// What Slurm means by "infinite".
pub(crate) const YEAR: Seconds = Seconds(365 * DAY.0);
/// Every recurrence repeats within a week; the extra day covers a clock change.
pub(crate) const CYCLE: Seconds = Seconds(8 * DAY.0);

impl Seconds {
    pub fn hours(self) -> f64 {
        self.0 as f64 / HOUR.0 as f64
    }

    /// An estimate for a reader: `40 s`, `12 min`, `3.5 h` or `2.1 days`.
    pub fn roughly(self) -> String {
        let (unit, name) = match self.0.abs() {
            0..120 => return format!("{} s", self.0),
            120..600 => (MINUTE, "min"),
            600..5400 => return format!("{:.0} min", self.0 as f64 / MINUTE.0 as f64),
            5400..172_800 => (HOUR, "h"),
            _ => (DAY, "days"),
        };
        format!("{} {name}", (10.0 * self.0 as f64 / unit.0 as f64).round() / 10.0)
    }
}

/// Slurm's notation, `[days-]HH:MM:SS`.
impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days = self.0 / DAY.0;
        let rest = self.0 % DAY.0;
        if days > 0 {
            write!(f, "{days}-")?;
        }
        write!(f, "{:02}:{:02}:{:02}", rest / HOUR.0, rest % HOUR.0 / MINUTE.0, rest % MINUTE.0)
    }
}

/// Seconds since 1970, Slurm's own resolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Time(i64);

impl Time {
    pub const EARLIEST: Self = Self(0);
    /// 2099-12-31T00:00:00Z, the end of a permanent reservation.
    pub const PERMANENT: Self = Self(4_102_358_400);
    /// The last instant that is told apart from later ones. The calendar ends in 9999, and this
    /// leaves room for arithmetic on top.
    pub const LATEST: Self = Self(221_845_392_000);
    /// The year that begins at [`Self::LATEST`].
    pub const LATEST_YEAR: i32 = 9000;

    pub fn from_epoch(seconds: i64) -> Option<Self> {
        (0..=Self::LATEST.0).contains(&seconds).then_some(Self(seconds))
    }

    pub fn epoch(self) -> i64 {
        self.0
    }

    pub fn since(self, earlier: Self) -> Seconds {
        Seconds(self.0 - earlier.0)
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_second(self.0).expect("a Time is always within the calendar")
    }
}

impl std::ops::Add<Seconds> for Time {
    type Output = Self;

    fn add(self, span: Seconds) -> Self {
        Self(self.0.saturating_add(span.0).clamp(0, Self::LATEST.0))
    }
}

impl std::ops::Sub<Seconds> for Time {
    type Output = Self;

    fn sub(self, span: Seconds) -> Self {
        self + Seconds(-span.0)
    }
}

/// RFC 3339, in UTC.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().fmt(f)
    }
}

impl serde::Serialize for Time {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The state's own present and time zone. Nothing in planning reads the machine's clock.
#[derive(Clone, Debug)]
pub(crate) struct Clock {
    pub now: Time,
    pub zone: TimeZone,
}

impl Clock {
    pub fn local(&self, time: Time) -> ZonedDateTime {
        time.timestamp().to_zoned_datetime(self.zone.clone())
    }

    pub fn at_wall_time(&self, wall: DateTime) -> Option<Time> {
        Time::from_epoch(self.zone.to_timestamp(wall).ok()?.as_second())
    }

    /// A time as an admin would say it: `Mon 14:30` within the coming days, and with its date
    /// otherwise.
    pub fn say(&self, time: Time) -> String {
        let ahead = time.since(self.now);
        match ahead.0 {
            0 => "now".into(),
            1.. if ahead.0 < 6 * DAY.0 => self.local(time).strftime("%a %H:%M").to_string(),
            _ => self.local(time).strftime("%Y-%m-%d %H:%M").to_string(),
        }
    }

    pub fn say_schedule(&self, schedule: &Schedule) -> String {
        let start = self.say(schedule.start);
        let span = match (schedule.start <= self.now, schedule.is_permanent()) {
            (true, true) => "permanent".to_owned(),
            (false, true) => format!("permanent from {start}"),
            (true, false) => format!("until {}", self.say(schedule.end)),
            (false, false) => format!("{start} to {}", self.say(schedule.end)),
        };
        schedule
            .recurrence
            .map_or(span.clone(), |recurrence| format!("{span}, {}", recurrence.name()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Recurrence {
    Hourly,
    Daily,
    Weekday,
    Weekend,
    Weekly,
}

impl Recurrence {
    pub const ALL: [Self; 5] =
        [Self::Hourly, Self::Daily, Self::Weekday, Self::Weekend, Self::Weekly];

    pub fn name(self) -> &'static str {
        match self {
            Self::Hourly => "hourly",
            Self::Daily => "daily",
            Self::Weekday => "weekday",
            Self::Weekend => "weekend",
            Self::Weekly => "weekly",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|recurrence| recurrence.name().eq_ignore_ascii_case(name))
    }

    /// The shortest distance between two occurrences.
    pub fn step(self) -> Seconds {
        match self {
            Self::Hourly => HOUR,
            Self::Daily | Self::Weekday | Self::Weekend => DAY,
            Self::Weekly => WEEK,
        }
    }
}

/// A half-open interval, repeated for ever if it has a recurrence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Schedule {
    pub start: Time,
    pub end: Time,
    pub recurrence: Option<Recurrence>,
}

impl Schedule {
    pub fn once(start: Time, end: Time) -> Self {
        Self { start, end, recurrence: None }
    }

    pub fn length(&self) -> Seconds {
        self.end.since(self.start)
    }

    /// What the reservations of one entry at one time have in common. Those that were made for now
    /// started seconds apart.
    pub fn occasion(&self) -> (Time, Option<Recurrence>) {
        (self.end, self.recurrence)
    }

    /// Within a day of the permanent end, so that one typed in a local zone counts too.
    pub fn is_permanent(&self) -> bool {
        self.end >= Time::PERMANENT - DAY
    }

    /// The occurrences that end after `from`, in order. Slurm chooses the next day when one ends,
    /// so it is their ends that fall on weekdays or on weekends (rule `overnight-recurrence`).
    pub fn occurrences<'a>(
        &self,
        from: Time,
        clock: &'a Clock,
    ) -> impl Iterator<Item = Self> + use<'a> {
        self.occurrences_by(|occurrence| occurrence.end, from, clock)
    }

    /// The occurrences that end after `from`, if it is their `moment` that has to fall on the
    /// recurrence's days.
    pub fn occurrences_by<'a>(
        &self,
        moment: fn(&Self) -> Time,
        from: Time,
        clock: &'a Clock,
    ) -> impl Iterator<Item = Self> + use<'a> {
        let this = *self;
        let (skipped, last) = match self.recurrence {
            None => (0, 0),
            Some(recurrence) => {
                ((from.since(self.end).0 / recurrence.step().0 - 1).max(0), i64::MAX)
            }
        };
        (skipped..=last)
            .map_while(move |steps| Some((steps, this.after_steps(steps, clock)?)))
            .filter(move |(steps, next)| {
                next.end > from && (*steps == 0 || this.falls_on_its_days(moment(next), clock))
            })
            .map(|(_, occurrence)| occurrence)
    }

    /// The first start from `moment` on that keeps a recurrence's hour and days.
    pub fn start_from(&self, moment: Time, clock: &Clock) -> Time {
        let mut starts = self.occurrences(moment, clock).map(|occurrence| occurrence.start);
        starts.find(|&start| start >= moment).unwrap_or(moment)
    }

    /// What `scontrol update ... skip` leaves. For weekdays and weekends, Slurm counts the days
    /// from today, and not from the occurrence that is skipped.
    pub fn skipped(&self, clock: &Clock) -> Self {
        let is_due =
            |&steps: &i64| self.falls_on_its_days(clock.now + Seconds(steps * DAY.0), clock);
        let next = (1..=7).find(is_due).and_then(|steps| self.after_steps(steps, clock));
        Self { recurrence: self.recurrence, ..next.unwrap_or(*self) }
    }

    /// Says on which days it really starts, if those are not the ones that its recurrence names.
    pub fn other_days(&self, clock: &Clock) -> Option<&'static str> {
        let is_overnight =
            clock.local(self.start).date().tomorrow().ok()? == clock.local(self.end).date();
        match self.recurrence.filter(|_| is_overnight)? {
            Recurrence::Weekday => Some("Sunday to Thursday, and never on Friday"),
            Recurrence::Weekend => Some("Friday and Saturday, and never on Sunday"),
            _ => None,
        }
    }

    /// Slurm moves a daily or weekly reservation by calendar days, so it keeps its wall time over a
    /// clock change.
    fn after_steps(&self, steps: i64, clock: &Clock) -> Option<Self> {
        let shift = |time: Time| match self.recurrence {
            Some(Recurrence::Hourly) => Time::from_epoch(time.0 + steps * HOUR.0),
            Some(recurrence) if steps > 0 => {
                let days = 0.days().try_days(steps * (recurrence.step().0 / DAY.0)).ok()?;
                clock.at_wall_time(clock.local(time).datetime().checked_add(days).ok()?)
            }
            _ => Some(time),
        };
        Some(Self::once(shift(self.start)?, shift(self.end)?))
    }

    fn falls_on_its_days(&self, moment: Time, clock: &Clock) -> bool {
        let weekend =
            || matches!(clock.local(moment).weekday(), Weekday::Saturday | Weekday::Sunday);
        match self.recurrence {
            Some(Recurrence::Weekday) => !weekend(),
            Some(Recurrence::Weekend) => weekend(),
            _ => true,
        }
    }

    pub fn covers(&self, instant: Time, clock: &Clock) -> bool {
        self.occurrences(instant, clock)
            .next()
            .is_some_and(|occurrence| occurrence.start <= instant)
    }

    /// This schedule's first occurrence that shares an instant with `other`.
    pub fn first_overlap(&self, other: &Self, clock: &Clock) -> Option<Self> {
        let from = self.start.max(other.start);
        // A first occurrence can lie off its pattern, so the search runs a whole cycle past both.
        let horizon =
            if other.recurrence.is_some() { self.end.max(other.end) + CYCLE } else { other.end };
        self.occurrences(from, clock).take_while(|mine| mine.start < horizon).find(|mine| {
            other
                .occurrences(mine.start, clock)
                .next()
                .is_some_and(|theirs| theirs.start < mine.end)
        })
    }

    pub fn overlaps(&self, other: &Self, clock: &Clock) -> bool {
        self.first_overlap(other, clock).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn berlin() -> Clock {
        Clock { now: Time(0), zone: TimeZone::get("Europe/Berlin").unwrap() }
    }

    fn schedule(start: &str, hours: i64, recurrence: Option<Recurrence>) -> Schedule {
        let start = berlin().at_wall_time(start.parse().unwrap()).unwrap();
        Schedule { start, end: start + Seconds(hours * HOUR.0), recurrence }
    }

    #[test]
    fn back_to_back_intervals_do_not_overlap() {
        let first = schedule("2027-01-04T08:00", 2, None);
        assert!(!first.overlaps(&schedule("2027-01-04T10:00", 2, None), &berlin()));
        assert!(first.overlaps(&schedule("2027-01-04T09:59", 2, None), &berlin()));
    }

    #[test]
    fn a_daily_reservation_keeps_its_wall_time_in_summer() {
        let daily = schedule("2027-01-04T08:00", 1, Some(Recurrence::Daily));
        assert!(daily.overlaps(&schedule("2027-07-01T08:30", 1, None), &berlin()));
        assert!(!daily.overlaps(&schedule("2027-07-01T09:00", 1, None), &berlin()));
    }

    #[test]
    fn weekdays_meet_weekends_only_on_a_first_day_off_the_pattern() {
        let weekend = schedule("2027-01-02T08:00", 2, Some(Recurrence::Weekend));
        assert!(
            !schedule("2027-01-04T08:00", 2, Some(Recurrence::Weekday))
                .overlaps(&weekend, &berlin())
        );
        assert!(
            schedule("2027-01-03T08:00", 2, Some(Recurrence::Weekday))
                .overlaps(&weekend, &berlin())
        );
    }

    #[test]
    fn overnight_weekdays_start_from_sunday_to_thursday() {
        let nights = schedule("2027-01-04T22:00", 8, Some(Recurrence::Weekday));
        let starts = nights
            .occurrences(nights.start, &berlin())
            .take(6)
            .map(|night| berlin().local(night.start).strftime("%a").to_string())
            .collect::<Vec<_>>();
        assert_eq!(starts, ["Mon", "Tue", "Wed", "Thu", "Sun", "Mon"]);
    }

    #[test]
    fn the_permanent_end_is_the_last_day_of_2099() {
        assert_eq!(Time::PERMANENT.to_string(), "2099-12-31T00:00:00Z");
    }

    #[test]
    fn the_latest_time_begins_its_year() {
        assert_eq!(Time::LATEST.to_string(), format!("{}-01-01T00:00:00Z", Time::LATEST_YEAR));
    }
}
