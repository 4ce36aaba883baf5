//! The times that a request can name: ISO 8601, and the forms of `scontrol`.

use jiff::ToSpan;
use jiff::civil::{Date, Time as TimeOfDay};

use crate::cluster::time::{WEEK, YEAR};
use crate::cluster::{Clock, Seconds, Time};
use crate::input::values;

/// The delay in `now+2days`, if the text is of that form.
pub(super) fn delay(text: &str) -> Option<Result<Seconds, String>> {
    let rest =
        text.get(..3).filter(|word| word.eq_ignore_ascii_case("now")).map(|_| text[3..].trim())?;
    let Some(delay) = rest.strip_prefix('+').map(str::trim) else {
        return Some(if rest.is_empty() {
            Ok(Seconds(0))
        } else {
            Err("write a later time as in now+2days".into())
        });
    };
    // Slurm reads a bare number here as seconds.
    Some(values::duration(&format!(
        "{delay}{}",
        if delay.bytes().all(|byte| byte.is_ascii_digit()) { "s" } else { "" }
    )))
}

pub(in crate::input) fn read(text: &str, clock: &Clock) -> Result<Time, String> {
    if let Some(delay) = delay(text) {
        return Ok(clock.now + delay?);
    }
    let wall = in_slurms_words(&text.to_ascii_lowercase(), clock);
    values::time(wall.as_deref().unwrap_or(text), &clock.zone, true)
}

/// Whether the text means another time when it is read later. `earliest` does.
pub(super) fn is_relative(text: &str, clock: &Clock) -> bool {
    let later = Clock { now: clock.now + YEAR + WEEK, zone: clock.zone.clone() };
    read(text, clock).ok().is_none_or(|time| read(text, &later) != Ok(time))
}

/// `tomorrow`, `noon`, `16:00`, `4pm`, `01/31/27-08:00` and the like, in ISO 8601. A day or an hour
/// alone is the next.
fn in_slurms_words(text: &str, clock: &Clock) -> Option<String> {
    let now = clock.local(clock.now).datetime();
    let tomorrow = now.date().checked_add(1.day()).ok()?;
    let named = [("today", now.date()), ("tomorrow", tomorrow)]
        .into_iter()
        .find_map(|(word, date)| Some((Some(date), text.strip_prefix(word)?)));
    let (date, rest) = match named {
        Some(named) => named,
        None if text.contains('/') => {
            let (date, rest) = text.split_once(['-', 't', ' ']).unwrap_or((text, ""));
            (Some(month_first(date, now.date())?), rest)
        }
        None => (None, text),
    };
    let hour = match rest.trim_start_matches(['-', ' ']) {
        "" if date.is_some() => TimeOfDay::midnight(),
        rest => time_of_day(rest.strip_prefix('t').filter(|_| rest != "teatime").unwrap_or(rest))?,
    };
    Some(
        date.unwrap_or(if hour > now.time() { now.date() } else { tomorrow })
            .to_datetime(hour)
            .to_string(),
    )
}

/// Slurm's `MM/DD[/YY]`. With a year of four digits it is not Slurm's, and might have the day
/// first.
fn month_first(text: &str, today: Date) -> Option<Date> {
    let numbers: Vec<i8> = text
        .split('/')
        .map(|number| number.parse().ok().filter(|_| number.len() <= 2))
        .collect::<Option<_>>()?;
    match numbers[..] {
        [month, day, year] => Date::new(2000 + i16::from(year), month, day).ok(),
        [month, day] => Date::new(
            today.year() + i16::from((month, day) < (today.month(), today.day())),
            month,
            day,
        )
        .ok(),
        _ => None,
    }
}

fn time_of_day(text: &str) -> Option<TimeOfDay> {
    let named = [
        ("midnight", "0:00"),
        ("elevenses", "11:00"),
        ("noon", "12:00"),
        ("fika", "15:00"),
        ("teatime", "16:00"),
    ];
    let text = named
        .into_iter()
        .find(|(word, _)| *word == text)
        .map_or(text, |(_, time)| time)
        .replace(' ', "");
    ["%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p", "%I%p"]
        .into_iter()
        .find_map(|format| TimeOfDay::strptime(format, &text).ok())
}
