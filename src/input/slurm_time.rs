//! The spellings of a day and an hour that Slurm's programs take, such as `tomorrow teatime` or
//! `01/31/27-08:00`.
//!
//! This only takes a text apart. A typed command then means what Slurm would make of it, while a
//! request file refuses the spellings that could be misread.

use jiff::civil::Time as TimeOfDay;

const HOURS_BY_NAME: [(&str, i8); 5] =
    [("midnight", 0), ("elevenses", 11), ("noon", 12), ("fika", 15), ("teatime", 16)];
const DAYS_BY_NAME: [(&str, i8); 2] = [("today", 0), ("tomorrow", 1)];

/// A day, a time of day, or both.
#[derive(Default)]
pub(super) struct Spelling {
    pub day: Option<Day>,
    pub time_of_day: Option<TimeOfDay>,
    /// The hour stands alone, as in `4pm`, which Slurm does not take.
    pub lacks_minutes: bool,
    /// The day or the time is given twice. Slurm takes the last.
    pub repeats_itself: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Day {
    /// This many days from today.
    Ahead(i8),
    Date(TypedDate),
}

/// A date that has not been checked against the calendar.
#[derive(Clone, Copy)]
pub(super) struct TypedDate {
    pub year: Option<i16>,
    pub month: i8,
    pub day: i8,
    /// It is `MM/DD` or `MM/DD/YY`, with every slash.
    pub has_slashes: bool,
}

impl Spelling {
    /// Takes the day and the time in either order. `text` must be in lower case.
    pub fn parse(text: &str) -> Option<Self> {
        let mut spelling = Self::default();
        let mut rest = text.trim();
        while !rest.is_empty() {
            rest = spelling.read_part(rest)?;
        }
        (spelling.day.is_some() || spelling.time_of_day.is_some()).then_some(spelling)
    }

    /// Reads the first part of the text, and returns what follows it.
    fn read_part<'t>(&mut self, text: &'t str) -> Option<&'t str> {
        if let Some((days, rest)) = named(&DAYS_BY_NAME, text) {
            self.set_day(Day::Ahead(days));
            Some(rest)
        } else if let Some((hour, rest)) = named(&HOURS_BY_NAME, text) {
            self.set_time(TimeOfDay::new(hour, 0, 0, 0).ok()?);
            Some(rest)
        } else if let Some(rest) = text.strip_prefix([' ', '-', 't']) {
            Some(rest)
        } else if text.find(':').is_some_and(|colon| colon <= 2) {
            let (time, rest) = time_of_day(text)?;
            self.set_time(time);
            Some(rest)
        } else if let Some((time, rest)) = hour_alone(text) {
            self.set_time(time);
            self.lacks_minutes = true;
            Some(rest)
        } else {
            let (date, rest) = iso_date(text).or_else(|| month_first(text))?;
            self.set_day(Day::Date(date));
            Some(rest)
        }
    }

    fn set_day(&mut self, day: Day) {
        self.repeats_itself |= self.day.replace(day).is_some();
    }

    fn set_time(&mut self, time: TimeOfDay) {
        self.repeats_itself |= self.time_of_day.replace(time).is_some();
    }
}

/// The number that goes with the word at the start of the text, and what follows the word.
fn named<'t>(words: &[(&str, i8)], text: &'t str) -> Option<(i8, &'t str)> {
    words.iter().find_map(|&(word, number)| Some((number, text.strip_prefix(word)?)))
}

/// A number of one or two digits, and what follows it.
fn two_digits(text: &str) -> Option<(i8, &str)> {
    let length = text.bytes().take(2).take_while(u8::is_ascii_digit).count();
    Some((text[..length].parse().ok()?, &text[length..]))
}

/// The hour on the 24-hour clock, if `am` or `pm` follows it.
fn with_half_of_day(hour: i8, after: &str) -> Option<(i8, &str)> {
    let (added, rest) = named(&[("am", 0), ("pm", 12)], after.trim_start())?;
    (hour <= 12).then_some((hour % 12 + added, rest))
}

/// `14:30`, `14:30:15` or `2:30 pm`.
fn time_of_day(text: &str) -> Option<(TimeOfDay, &str)> {
    let (hour, rest) = two_digits(text)?;
    let (minute, rest) = two_digits(rest.strip_prefix(':')?)?;
    let (second, rest) = rest.strip_prefix(':').map_or(Some((0, rest)), two_digits)?;
    let (hour, rest) = with_half_of_day(hour, rest).unwrap_or((hour, rest));
    Some((TimeOfDay::new(hour, minute, second, 0).ok()?, rest))
}

/// `4pm`.
fn hour_alone(text: &str) -> Option<(TimeOfDay, &str)> {
    let (hour, rest) = two_digits(text)?;
    let (hour, rest) = with_half_of_day(hour, rest)?;
    Some((TimeOfDay::new(hour, 0, 0, 0).ok()?, rest))
}

/// `2027-01-04`.
fn iso_date(text: &str) -> Option<(TypedDate, &str)> {
    let (year, rest) = text.split_at_checked(4)?;
    let year = year.parse::<u16>().ok()? as i16;
    let (month, rest) = rest.strip_prefix('-')?.split_at_checked(2)?;
    let (month, _) = two_digits(month)?;
    let (day, rest) = two_digits(rest.strip_prefix('-')?)?;
    Some((TypedDate { year: Some(year), month, day, has_slashes: false }, rest))
}

/// `01/04/27`, `01.04` or `0104`.
fn month_first(text: &str) -> Option<(TypedDate, &str)> {
    let next_number = |text| two_digits(str::strip_prefix(text, ['/', '.']).unwrap_or(text));
    let (month, after_month) = two_digits(text)?;
    let (day, after_day) = next_number(after_month)?;
    let date = TypedDate { year: None, month, day, has_slashes: after_month.starts_with('/') };
    let Some((year, rest)) = next_number(after_day) else { return Some((date, after_day)) };
    let year = Some(2000 + i16::from(year));
    let has_slashes = date.has_slashes && after_day.starts_with('/');
    Some((TypedDate { year, has_slashes, ..date }, rest))
}
