//! What a transcript says outside its records: times, zones, settings, and signs that something is
//! missing.

use super::keys;
use super::prompt::Prompt;
use crate::cluster::Release;
use crate::input::state::record::Kind;
use crate::input::state::times;
use crate::input::text::offset_in;

/// The most words that a time has, as in `Fri Dec 25 16:28:26 CET 2026`.
const WORDS_IN_A_TIME: usize = 6;

/// A line that stands alone.
pub(super) enum Remark<'a> {
    /// The time at which the state was taken.
    Moment,
    Zone(&'a str),
    /// The output of `scontrol --version`.
    Release(&'a str),
    RefusedQuery,
    FailedQuery,
    /// A mark such as `[...]`.
    Omission,
}

impl<'a> Remark<'a> {
    /// `answered` is the command whose output begins with this line, if there is one.
    pub fn of(line: &'a str, answered: Option<&Prompt<'_>>) -> Result<Option<Self>, &'static str> {
        if times::is_moment(line) {
            return Ok(Some(Self::Moment));
        }
        if answered.is_some_and(|prompt| prompt.program() == "date") {
            return Err(
                "expected the output of `date -Iseconds`, such as 2027-01-04T08:00:00+01:00",
            );
        }
        Ok(if let Some(zone) = zone(line, answered) {
            Some(Self::Zone(zone))
        } else if let Some(release) = release(line) {
            Some(Self::Release(release))
        } else if line.starts_with("slurm_load_") {
            Some(if line.contains("denied") { Self::RefusedQuery } else { Self::FailedQuery })
        } else {
            is_omission(line).then_some(Self::Omission)
        })
    }
}

/// The zone in a line of `timedatectl`, `readlink /etc/localtime` or `cat /etc/timezone`.
fn zone<'a>(line: &'a str, answered: Option<&Prompt<'_>>) -> Option<&'a str> {
    if let Some(rest) = line.strip_prefix("Time zone: ") {
        return rest.split(' ').next();
    }
    let is_path = line.contains("zoneinfo/") && !line.contains('=');
    let is_name = answered.is_some_and(|prompt| prompt.command.ends_with("/etc/timezone"))
        && !line.contains(' ');
    line.rsplit("zoneinfo/").next().filter(|_| is_path || is_name)
}

fn release(line: &str) -> Option<&str> {
    let number = line.strip_prefix("slurm ").or_else(|| line.strip_prefix("slurm-wlm "))?;
    (number.parse::<Release>().is_ok() && !number.contains(' ')).then_some(number)
}

/// What `scontrol` says in other forms than `Key=Value`.
pub(super) enum Phrase<'a> {
    /// `No jobs in the system` and the like.
    NoneOf(Kind),
    /// The heading of `scontrol show config`, with its time.
    ConfigurationAsOf(&'a str),
    /// `Key = value`, as `scontrol show config` prints it.
    Setting { key: &'static str, value: &'a str },
}

impl<'a> Phrase<'a> {
    /// `ahead` runs from the word to the end of the source, since a phrase may be wrapped.
    pub fn of(word: &str, ahead: &'a str) -> Option<Self> {
        let later = ahead.split_ascii_whitespace().skip(1);
        let is_followed_by =
            |words: &[&str]| later.clone().take(words.len()).eq(words.iter().copied());
        if word == "No" {
            let kinds = [
                ("jobs", Kind::Job),
                ("reservations", Kind::Reservation),
                ("partitions", Kind::Partition),
            ];
            let found =
                kinds.into_iter().find(|(noun, _)| is_followed_by(&[noun, "in", "the", "system"]));
            return found.map(|(_, kind)| Self::NoneOf(kind));
        }
        if word == "Configuration" && is_followed_by(&["data", "as", "of"]) {
            return Some(Self::ConfigurationAsOf(time_in_heading(ahead).unwrap_or_default()));
        }
        let key = keys::kept(Kind::Config, word, false).filter(|_| is_followed_by(&["="]))?;
        // An empty value is followed at once by the next key.
        let mut after_sign = later.skip(1);
        let value = after_sign.next().filter(|_| after_sign.next() != Some("="));
        Some(Self::Setting { key, value: value.unwrap_or_default() })
    }
}

/// The time ends with its line. Where lines were joined, it ends before the first setting, whose
/// key begins with `Account`.
fn time_in_heading(heading: &str) -> Option<&str> {
    let words = heading.split_ascii_whitespace().skip(4).take(WORDS_IN_A_TIME);
    let last = words.take_while(|word| !word.starts_with("Account")).last()?;
    let start = heading.find(" of").map_or(0, |at| at + " of".len());
    let time = heading.get(start..offset_in(heading, last) + last.len())?;
    time.trim().lines().next().map(str::trim)
}

/// Whether the line stands for others that were left out.
pub(super) fn is_omission(text: &str) -> bool {
    let words =
        text.trim_matches(['[', ']', '<', '>', '(', ')', '-', '.', '…', ' ']).to_lowercase();
    words.is_empty() && (text.contains("...") || text.contains('…'))
        || matches!(words.as_str(), "snip" | "truncated" | "output truncated" | "more")
}
