//! What a transcript says outside its records: times, zones, settings, and signs that something is
//! missing.

use super::prompt::Prompt;
use super::{Scanner, keys, offset_in};
use crate::cluster::{GapStatus, Release, Topic};
use crate::input::InputError;
use crate::input::state::clock;
use crate::input::state::record::{Field, Form, Kind, Place, Record};

impl<'a> Scanner<'a, '_> {
    /// The lines that stand alone: a time, a zone, a release, a complaint of Slurm's, or a mark of
    /// omission.
    pub(super) fn remark(&mut self, text: &'a str, place: Place<'a>) -> Result<bool, InputError> {
        let field = |key, value: &'a str| Field { key, value: value.into(), place };
        let program = self.prompt.as_ref().filter(|_| self.after_break).map(Prompt::program);
        let names_zone =
            self.prompt.as_ref().is_some_and(|prompt| prompt.command.ends_with("/etc/timezone"));
        if self.open.is_some()
            && !self.after_break
            && !text.contains("...")
            && !text.contains(['…', '<', '['])
        {
            return Ok(false);
        } else if clock::is_moment(text) {
            self.raw.moments.push(field(clock::DATE, text));
        } else if program == Some("date") {
            return Err(place.error(
                "expected the output of `date -Iseconds`, such as 2027-01-04T08:00:00+01:00",
            ));
        } else if let Some(zone) =
            text.strip_prefix("Time zone: ").and_then(|rest| rest.split(' ').next())
        {
            self.raw.zones.push(field("TZ", zone));
        } else if text.contains("zoneinfo/") && !text.contains('=')
            || names_zone && program.is_some() && !text.contains(' ')
        {
            self.raw.zones.push(field("TZ", text.rsplit("zoneinfo/").next().unwrap_or(text)));
        } else if let Some(release) = ["slurm ", "slurm-wlm "]
            .iter()
            .find_map(|name| text.strip_prefix(name))
            .filter(|rest| rest.parse::<Release>().is_ok() && !rest.contains(' '))
        {
            let mut config = Record::new(Form::Table, Kind::Config, "the configuration", place);
            config.add("SLURM_VERSION", release);
            self.raw.add(Kind::Config, config);
        } else if text.starts_with("slurm_load_") {
            let (topic, message) = if text.contains("denied") {
                (
                    Topic::PrivateDataHides,
                    format!("{place}: Slurm refused a query, as PrivateData makes it do: {text}"),
                )
            } else {
                (Topic::Truncated, format!("{place}: a query failed: {text}"))
            };
            self.raw.findings.note(topic, GapStatus::Missing, message, None);
        } else if is_omission(text) {
            self.cut_roster();
            let message =
                format!("{place}: the paste is truncated here, so what stood there is missing");
            self.raw.findings.note(Topic::Truncated, GapStatus::Missing, message, None);
        } else {
            return Ok(false);
        }
        if self.raw.moments.last().is_some_and(|moment| moment.place.line == place.line) {
            self.prompt.take_if(|prompt| prompt.program() == "date");
        }
        Ok(true)
    }

    /// Reads what `scontrol` says in other forms than `Key=Value`, and returns whether the word
    /// began that.
    pub(super) fn phrase(&mut self, word: &'a str, ahead: &'a str, place: Place<'a>) -> bool {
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
            self.raw.none_of.extend(found.map(|(_, kind)| kind));
            found.is_some()
        } else if word == "Configuration" && is_followed_by(&["data", "as", "of"]) {
            let time = later.skip(3).take(6).take_while(|word| !word.starts_with("Account")).last();
            let start = ahead.find(" of").map_or(0, |at| at + 3);
            let value = time
                .and_then(|last| ahead.get(start..offset_in(ahead, last) + last.len()))
                .unwrap_or_default();
            let value = value.trim().lines().next().unwrap_or_default().trim();
            self.raw.moments.push(Field { key: clock::HEADING, value: value.into(), place });
            true
        } else if self.open.is_none()
            && self.raw.moments.is_empty()
            && clock::is_exact_moment(word)
            && self.is_transcript
            && place.source.text.trim_start().starts_with(word)
        {
            self.raw.moments.push(Field { key: clock::DATE, value: word.into(), place });
            true
        } else if let Some(key) =
            keys::kept(Kind::Config, word, false).filter(|_| is_followed_by(&["="]))
        {
            // An empty value is followed at once by the next key.
            let mut after = later.skip(1);
            let value = after.next().filter(|_| after.next() != Some("=")).unwrap_or_default();
            let config = self.config.get_or_insert_with(|| {
                Record::new(Form::Scontrol, Kind::Config, "the configuration", place)
            });
            config.add_at(place, key, value);
            true
        } else {
            false
        }
    }
}

/// Whether the line stands for others that were left out.
pub(super) fn is_omission(text: &str) -> bool {
    let words =
        text.trim_matches(['[', ']', '<', '>', '(', ')', '-', '.', '…', ' ']).to_lowercase();
    words.is_empty() && (text.contains("...") || text.contains('…'))
        || matches!(words.as_str(), "snip" | "truncated" | "output truncated" | "more")
}
