//! Series of dates. Slurm has five recurrences and no end for them, so any other series is several
//! reservations (rule `several-reservations`).

use std::collections::BTreeSet;

use itertools::Itertools;
use jiff::ToSpan;
use jiff::civil::{Date, Weekday};

use super::{Length, Request, Start};
use crate::cluster::time::HOUR;
use crate::cluster::{Clock, Recurrence, Schedule, Seconds};

/// A series of more dates is refused, since each is a reservation that the scheduler has to check
/// every job against.
pub(crate) const MAX_DATES: usize = 400;

const WEEKDAY_NAMES: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Calendar {
    /// The days on which it starts, from Monday on.
    pub days: Vec<Weekday>,
    /// The last date on which it may start.
    pub until: Option<Date>,
    pub skip: BTreeSet<Date>,
}

pub(crate) fn weekday_name(day: Weekday) -> &'static str {
    WEEKDAY_NAMES[day.to_monday_zero_offset() as usize]
}

fn is_weekend(day: Weekday) -> bool {
    matches!(day, Weekday::Saturday | Weekday::Sunday)
}

/// One reservation of a series.
pub(super) struct Occurrence {
    /// What its name has after the entry's. It is empty if the series is this one alone.
    pub suffix: String,
    pub schedule: Schedule,
}

impl Request {
    pub fn is_series(&self) -> bool {
        self.calendar != Calendar::default()
    }

    /// The days of the week on which it starts.
    pub fn weekdays(&self, clock: &Clock) -> Vec<Weekday> {
        let week = Weekday::Monday.cycle_forward().take(7);
        match self.recurrence {
            _ if !self.calendar.days.is_empty() => self.calendar.days.clone(),
            Some(Recurrence::Weekly) => vec![clock.local(self.first_start(clock.now)).weekday()],
            Some(Recurrence::Weekday) => week.filter(|&day| !is_weekend(day)).collect(),
            Some(Recurrence::Weekend) => week.filter(|&day| is_weekend(day)).collect(),
            _ => week.collect(),
        }
    }

    /// The reservations of its series in order, the past ones too. Dates are single reservations as
    /// far as `until` and `skip` reach, and without `until` recurring ones follow.
    pub(super) fn occurrences<'a>(
        &'a self,
        clock: &'a Clock,
    ) -> impl Iterator<Item = Occurrence> + 'a {
        let Calendar { until, skip, .. } = &self.calendar;
        let first_date = clock.local(self.first_start(clock.now)).date();
        let weekdays = self.weekdays(clock);
        let last_single = until.or(skip.last().copied());
        let after_singles = last_single.and_then(|last| last.tomorrow().ok());
        let recurring = match until {
            Some(_) => Vec::new(),
            None => self.recurring_from(after_singles.unwrap_or(first_date).max(first_date), clock),
        };
        let dates = first_date.series(1.day()).take_while(move |&date| Some(date) <= last_single);
        let dates =
            dates.filter(move |date| weekdays.contains(&date.weekday()) && !skip.contains(date));
        dates.flat_map(|date| self.on_date(date, clock)).chain(recurring)
    }

    /// It keeps its hour on the cluster's clock, as Slurm's own recurrences do.
    fn starting_on(&self, date: Date, clock: &Clock) -> Option<Schedule> {
        let first = self.schedule_from(self.first_start(clock.now));
        let wall = clock.local(first.start).datetime();
        let start = clock.at_wall_time(date.to_datetime(wall.time()))?;
        let end = match self.length {
            Length::Until(end) => {
                let moved = clock.local(end).datetime().checked_add(date - wall.date()).ok()?;
                clock.at_wall_time(moved)?
            }
            _ => start + first.length(),
        };
        // A clock change can swallow a short one.
        Some(Schedule::once(start, if end > start { end } else { start + first.length() }))
    }

    fn on_date(&self, date: Date, clock: &Clock) -> Vec<Occurrence> {
        let Some(schedule) = self.starting_on(date, clock) else { return Vec::new() };
        if self.recurrence != Some(Recurrence::Hourly) {
            return vec![Occurrence { suffix: format!("-{date}"), schedule }];
        }
        let hours = (-25..=25).map(|hours| schedule.start + Seconds(hours * HOUR.0));
        let starts = hours.filter(|&start| {
            clock.local(start).date() == date && start >= self.first_start(clock.now)
        });
        let occurrence = |start| Occurrence {
            suffix: clock.local(start).strftime("-%F-%H").to_string(),
            schedule: Schedule::once(start, start + schedule.length()),
        };
        starts.map(occurrence).dedup_by(|one, other| one.suffix == other.suffix).collect()
    }

    /// One reservation where Slurm has a recurrence for the days, and else a weekly one for each.
    fn recurring_from(&self, from: Date, clock: &Clock) -> Vec<Occurrence> {
        let weekdays = self.weekdays(clock);
        let week = from.series(1.day()).take(7).filter(|date| weekdays.contains(&date.weekday()));
        let firsts = week.filter_map(|date| Some((date, self.starting_on(date, clock)?)));
        let firsts = firsts.collect_vec();
        let Some(&(date, first)) = firsts.first() else { return Vec::new() };
        // Slurm goes by the day on which one ends (rule `overnight-recurrence`).
        let is_overnight = clock.local(first.end).date() != date;
        let weekend_days = weekdays.iter().filter(|&&day| is_weekend(day)).count();
        let recurrence = match (weekdays.len(), weekend_days) {
            _ if self.recurrence == Some(Recurrence::Hourly) => self.recurrence,
            (1, _) => Some(Recurrence::Weekly),
            (7, _) => Some(Recurrence::Daily),
            (5, 0) if !is_overnight => Some(Recurrence::Weekday),
            (2, 2) if !is_overnight => Some(Recurrence::Weekend),
            _ => None,
        };
        if recurrence.is_some() {
            let schedule = Schedule { recurrence, ..first };
            return vec![Occurrence { suffix: String::new(), schedule }];
        }
        let weekly = |(date, schedule): (Date, Schedule)| Occurrence {
            suffix: format!("-{}", weekday_name(date.weekday())),
            schedule: Schedule { recurrence: Some(Recurrence::Weekly), ..schedule },
        };
        firsts.into_iter().map(weekly).collect()
    }

    /// The same request for one reservation of its series.
    pub(super) fn at(&self, schedule: Schedule, clock: &Clock) -> Self {
        Self {
            start: if schedule.start == clock.now { Start::Now } else { Start::At(schedule.start) },
            length: Length::Until(schedule.end),
            recurrence: schedule.recurrence,
            calendar: Calendar::default(),
            ..self.clone()
        }
    }
}

/// Whether the word can be part of the suffix of an [`Occurrence`], which is joined by hyphens.
pub(super) fn is_in_suffix(word: &str) -> bool {
    let is_number = matches!(word.len(), 2 | 4) && word.bytes().all(|byte| byte.is_ascii_digit());
    is_number || WEEKDAY_NAMES.contains(&word)
}
