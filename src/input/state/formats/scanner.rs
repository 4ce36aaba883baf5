//! Goes through a source line by line. One source can hold several formats, with prompts and other
//! text between them, so each line goes to the reader that is due.

use super::conf::{self, ConfReader};
use super::prompt::{self, Prompt};
use super::remarks::{self, Phrase, Remark};
use super::scontrol::{self, OpenRecord};
use super::table::{self, Table};
use super::{json, topology_yaml};
use crate::cluster::{GapStatus, Topic};
use crate::input::state::gres_conf::GresConf;
use crate::input::state::record::{Field, Form, Kind, Place, Record};
use crate::input::state::records::{DATE, HEADING, RawRecords};
use crate::input::state::roster::Roster;
use crate::input::state::{findings, times};
use crate::input::text::{lines, offset_in};
use crate::input::{InputError, Source};

/// The line by which an anonymized snapshot says so.
pub(in crate::input::state) const ANONYMIZED: &str = "# Anonymized by scarve.";

pub(super) struct Scanner<'a, 'm> {
    raw: &'m mut RawRecords<'a>,
    /// The source has output of `scontrol show`.
    is_transcript: bool,
    /// scarve wrote it, so only its commands begin a line with `$`.
    is_snapshot: bool,
    /// In a snapshot, where the output that lists the jobs ends. Nothing before that is anything
    /// but a job.
    jobs_end: usize,
    /// The line that is being read lies before `jobs_end`.
    among_jobs: bool,
    /// The record of `scontrol show` that is being read.
    open: Option<OpenRecord<'a>>,
    table: Option<Table>,
    /// The last of the rosters takes further rows.
    in_roster: bool,
    conf: ConfReader<'a>,
    /// The `Key = value` lines of `scontrol show config`.
    config: Option<Record<'a>>,
    /// The outputs of `slurmd -G` since the last prompt, under the host that starts their lines.
    detected: Vec<(&'a str, GresConf<'a>)>,
    /// The command whose output is being read.
    prompt: Option<Prompt<'a>>,
    /// The line before was blank or a command.
    after_break: bool,
    /// The kinds of which a whole record has been seen.
    complete: Vec<Kind>,
}

impl<'a, 'm> Scanner<'a, 'm> {
    pub fn new(raw: &'m mut RawRecords<'a>, is_transcript: bool) -> Self {
        Self {
            raw,
            is_transcript,
            open: None,
            table: None,
            in_roster: false,
            is_snapshot: false,
            jobs_end: 0,
            among_jobs: false,
            conf: ConfReader::default(),
            config: None,
            detected: Vec::new(),
            prompt: None,
            after_break: true,
            complete: Vec::new(),
        }
    }

    pub fn scan(&mut self, source: &'a Source) -> Result<(), InputError> {
        let mut resume_at = 0;
        for (line, text) in lines(&source.text).enumerate() {
            self.scan_line(text.trim_ascii(), Place { source, line }, &mut resume_at)?;
        }
        Ok(())
    }

    /// What lies before `resume_at` has been read as JSON or YAML.
    fn scan_line(
        &mut self,
        mut text: &'a str,
        place: Place<'a>,
        resume_at: &mut usize,
    ) -> Result<(), InputError> {
        let offset = offset_in(&place.source.text, text);
        if offset < *resume_at {
            text = text.get(*resume_at - offset..).unwrap_or_default().trim();
        }
        self.among_jobs = offset < self.jobs_end && self.open.is_some();
        let is_omission = || self.after_break && remarks::is_omission(text);
        let is_plain = self.open.is_some()
            && scontrol::is_field(text)
            && (!text.contains('$') || self.begins_own_text(text));
        if text.is_empty() || is_plain || (self.among_jobs && !is_omission()) {
            self.plain_line(text, place)?;
        } else if let Some(start) =
            json::start(text, ahead(place, text)).filter(|_| !self.is_guarded(true))
        {
            self.close(false);
            *resume_at =
                offset + start + json::read(&ahead(place, text)[start..], place, self.raw)?;
        } else if topology_yaml::starts(text) && !self.is_guarded(true) {
            self.close(false);
            let line_start = place.source.text[..offset].rfind('\n').map_or(0, |at| at + 1);
            *resume_at = line_start
                + topology_yaml::read(&place.source.text[line_start..], place, self.raw)?;
        } else {
            self.line(text, place)?;
        }
        Ok(())
    }

    /// A blank line, or one of fields with no prompt in it. Nearly every line of a large state is
    /// such.
    fn plain_line(&mut self, text: &'a str, place: Place<'a>) -> Result<(), InputError> {
        if text.is_empty() {
            self.open.iter_mut().for_each(OpenRecord::end_value);
        } else {
            self.words(text, place)?;
        }
        self.after_break = text.is_empty();
        Ok(())
    }

    pub fn finish(mut self) -> Result<(), InputError> {
        self.close(true);
        // A snapshot has its date after its rosters.
        if self.is_snapshot && self.raw.moments.iter().all(|moment| moment.key != DATE) {
            self.cut_roster();
        }
        self.end_output()?;
        self.conf.finish(self.raw)
    }

    /// Whether all of the line is a reason or a comment, in which `$` is no prompt.
    fn begins_own_text(&self, line: &str) -> bool {
        let keys = ["Comment=", "Extra=", "Reason=", "Command=", "SubmitLine="];
        self.open.as_ref().is_some_and(|open| open.is_aligned)
            && keys.iter().any(|key| line.starts_with(key))
    }

    /// Notes that the roster which is being read, if any, may lack rows.
    fn cut_roster(&mut self) {
        if self.in_roster
            && let Some(roster) = self.raw.rosters.last_mut()
        {
            roster.is_partial = true;
        }
    }

    /// Whether a user's own text is being read, in which nothing else can begin.
    fn is_guarded(&self, starts_line: bool) -> bool {
        self.open.as_ref().is_some_and(|open| open.guards(starts_line, self.after_break))
    }

    /// A line holds more than one part where a transcript was joined into a paragraph.
    fn line(&mut self, mut text: &'a str, place: Place<'a>) -> Result<(), InputError> {
        while !text.is_empty() {
            let joined = self.is_transcript && !self.is_guarded(false);
            let (part, rest) = text.split_at(
                joined.then(|| prompt::next_in_paragraph(text)).flatten().unwrap_or(text.len()),
            );
            match Prompt::of(part).filter(|prompt| prompt.is_known() || !self.is_guarded(true)) {
                Some(prompt)
                    if !(self.conf.is_continued()
                        || part.starts_with('#')
                            && !self.is_transcript
                            && prompt.program() != "slurmd") =>
                {
                    let (command, output) = prompt::split_output(prompt.command);
                    self.command(Prompt { command, ..prompt }, place)?;
                    self.part(output.trim(), place)?;
                }
                _ => self.part(part.trim_end(), place)?,
            }
            text = rest;
        }
        Ok(())
    }

    fn command(&mut self, prompt: Prompt<'a>, place: Place<'a>) -> Result<(), InputError> {
        self.close(false);
        self.end_output()?;
        self.raw.zones.extend(prompt.zone().map(|zone| Field {
            key: "TZ",
            value: zone.into(),
            place,
        }));
        self.is_snapshot |=
            prompt.shell.is_empty() && prompt.command == "export SLURM_TIME_FORMAT=%s";
        let text = &place.source.text;
        let start = offset_in(&place.source.text, prompt.command);
        let output = text[start..]
            .strip_prefix(findings::JOBS)
            .filter(|output| output.starts_with("\nJobId="));
        if let Some(output) = output.filter(|_| self.is_snapshot && text[..start].ends_with("\n$ "))
        {
            self.jobs_end = memchr::memmem::find(output.as_bytes(), b"\n$ ")
                .map_or(0, |end| offset_in(text, output) + end);
        }
        self.prompt = Some(prompt);
        self.after_break = true;
        Ok(())
    }

    fn end_output(&mut self) -> Result<(), InputError> {
        self.table = None;
        self.in_roster = false;
        self.raw.gres_confs.extend(self.detected.drain(..).map(|(_, output)| output));
        if let Some(config) = self.config.take() {
            self.raw.add(Kind::Config, config);
        }
        self.conf.end_file(self.raw)
    }

    fn part(&mut self, text: &'a str, place: Place<'a>) -> Result<(), InputError> {
        if text.is_empty() {
            return Ok(());
        }
        let is_field = scontrol::is_field(text);
        if self.after_break
            && self.open.as_ref().is_some_and(|open| !is_field && open.kind != Kind::Job)
        {
            self.close(false);
        }
        let is_other = !self.is_guarded(true)
            && (!is_field || self.open.is_none())
            && self.other_line(text, place)?;
        if !is_other {
            self.words(text, place)?;
        }
        self.after_break = false;
        Ok(())
    }

    /// Reads a line that is no part of a `Key=Value` record, and returns whether it was one of
    /// those.
    fn other_line(&mut self, text: &'a str, place: Place<'a>) -> Result<bool, InputError> {
        if self.conf.is_continued() {
            self.conf.add_line(text, place, self.raw)?;
        } else if text.starts_with('#')
            && (self.after_break || self.open.as_ref().is_none_or(OpenRecord::is_complete))
        {
            self.raw.anonymized |= text.starts_with(ANONYMIZED);
        } else if let Some(target) = conf::include_target(text) {
            match place.source.includes.iter().find(|include| include.line == place.line) {
                Some(include) => self.scan(&include.source)?,
                None if target.contains(['/', '.']) || text.starts_with("Include") => {
                    self.raw.lost_includes.push(place)
                }
                None => {}
            }
        } else if let Some((before, device)) = text.split_once("Gres Name=") {
            self.close(false);
            self.detected_device(before, device, place)?;
        } else if let Some(mut roster) = Roster::from_header(text, place) {
            roster.is_partial = self.prompt.as_ref().is_some_and(Prompt::picks_rows);
            self.close(false);
            self.raw.rosters.push(roster);
            self.table = None;
            self.in_roster = true;
        } else if let Some(table) = Table::from_header(text, place) {
            self.close(false);
            self.in_roster = false;
            self.raw.none_of.extend(Some(table.kind()).filter(|kind| *kind == Kind::Job));
            self.table = Some(table);
        } else if let Some(roster) = self.raw.rosters.last_mut().filter(|_| {
            self.in_roster && self.open.is_none() && text.contains('|') && !scontrol::is_field(text)
        }) {
            // Mail wraps a transcript, and the rest of one can be read without its rosters.
            match roster.add_row(text, place) {
                Err(_) if self.is_transcript => roster.is_partial = true,
                added => added?,
            }
        } else if !self.remark(text, place)? {
            if self.open.is_none() && !text.contains([' ', '=', '`']) {
                self.cut_roster();
            }
            let after_break = self.after_break;
            let row = self
                .table
                .as_mut()
                .map(|table| table.add_row(text, place, after_break, self.raw))
                .transpose()?;
            if row == Some(true) {
                return Ok(true);
            }
            return Ok(self.open.is_none()
                && self.table.is_none()
                && table::add_bare_row(text, place, self.raw)?);
        }
        Ok(true)
    }

    /// Reads a line that stands alone, and returns whether it was one.
    fn remark(&mut self, text: &'a str, place: Place<'a>) -> Result<bool, InputError> {
        let may_be_omission = text.contains("...") || text.contains(['…', '<', '[']);
        if self.open.is_some() && !self.after_break && !may_be_omission {
            return Ok(false);
        }
        let answered = self.prompt.as_ref().filter(|_| self.after_break);
        let Some(remark) = Remark::of(text, answered).map_err(|cause| place.error(cause))? else {
            return Ok(false);
        };
        match remark {
            Remark::Moment => {
                self.raw.moments.push(Field { key: DATE, value: text.into(), place });
                self.prompt.take_if(|prompt| prompt.program() == "date");
            }
            Remark::Zone(zone) => {
                self.raw.zones.push(Field { key: "TZ", value: zone.into(), place })
            }
            Remark::Release(release) => {
                let mut config = Record::config(Form::Table, place);
                config.add("SLURM_VERSION", release);
                self.raw.add(Kind::Config, config);
            }
            Remark::RefusedQuery => {
                let message =
                    format!("{place}: Slurm refused a query, as PrivateData makes it do: {text}");
                self.raw.findings.note(Topic::PrivateDataHides, GapStatus::Missing, message, None);
            }
            Remark::FailedQuery => {
                let message = format!("{place}: a query failed: {text}");
                self.raw.findings.note(Topic::Truncated, GapStatus::Missing, message, None);
            }
            Remark::Omission => {
                self.cut_roster();
                let message =
                    format!("{place}: the paste is truncated here, so what stood there is missing");
                self.raw.findings.note(Topic::Truncated, GapStatus::Missing, message, None);
            }
        }
        Ok(true)
    }

    /// Reads the phrase that begins with this word, and returns whether there is one.
    fn phrase(&mut self, word: &'a str, ahead: &'a str, place: Place<'a>) -> bool {
        match Phrase::of(word, ahead) {
            Some(Phrase::NoneOf(kind)) => self.raw.none_of.push(kind),
            Some(Phrase::ConfigurationAsOf(time)) => {
                self.raw.moments.push(Field { key: HEADING, value: time.into(), place });
            }
            Some(Phrase::Setting { key, value }) => {
                let config =
                    self.config.get_or_insert_with(|| Record::config(Form::Scontrol, place));
                config.add_at(place, key, value);
            }
            None if self.is_leading_date(word, place) => {
                self.raw.moments.push(Field { key: DATE, value: word.into(), place });
            }
            None => return false,
        }
        true
    }

    /// A transcript that was joined into one paragraph may still begin with the output of `date`.
    fn is_leading_date(&self, word: &str, place: Place<'a>) -> bool {
        self.open.is_none()
            && self.raw.moments.is_empty()
            && self.is_transcript
            && times::is_exact_moment(word)
            && place.source.text.trim_start().starts_with(word)
    }

    /// Reads a line of `slurmd -G`, given what stands before and after its `Gres Name=`.
    fn detected_device(
        &mut self,
        before: &'a str,
        device: &'a str,
        place: Place<'a>,
    ) -> Result<(), InputError> {
        // `pdsh` and `clush` start each line with the host.
        let host = before.split_once(": ").map_or("", |(host, _)| host);
        let known = self.detected.iter().rposition(|(earlier, _)| *earlier == host);
        let position = known.unwrap_or_else(|| {
            let file = std::path::Path::new(&place.source.name)
                .file_stem()
                .map(|stem| stem.to_string_lossy().into_owned());
            let hosts = [host.to_owned()]
                .into_iter()
                .chain(self.prompt.iter().flat_map(Prompt::hosts))
                .chain(file);
            self.detected.push((host, GresConf::detected(place, hosts.collect())));
            self.detected.len() - 1
        });
        self.detected[position].1.add_device(device, place)
    }

    fn words(&mut self, text: &'a str, place: Place<'a>) -> Result<(), InputError> {
        let from_text = ahead(place, text);
        for (position, (word, pair)) in scontrol::words(from_text, text.len()).enumerate() {
            let starts_line = position == 0;
            let ahead = &from_text[offset_in(text, word)..];
            if let Some((kind, name)) =
                pair.and_then(|(key, name)| Some((self.heading(key, ahead, starts_line)?, name)))
            {
                self.close(false);
                self.open = Some(OpenRecord::new(kind, name, place));
                self.table = None;
            } else if let Some(open) = self.open.as_mut().filter(|_| self.among_jobs) {
                open.add_word(word, pair, ahead, place, starts_line);
            } else if (starts_line || pair.is_some_and(|(key, _)| key.ends_with("Name")))
                && self.begins_conf(word, ahead, starts_line)
            {
                self.close(false);
                return self.conf.add_line(&text[offset_in(text, word)..], place, self.raw);
            } else if pair.is_none()
                && !self.is_guarded(starts_line)
                && self.phrase(word, ahead, place)
            {
                self.close(false);
            } else if let Some(open) = &mut self.open {
                open.add_word(word, pair, ahead, place, starts_line);
            }
        }
        Ok(())
    }

    /// The kind of record that this key begins, if it begins one here.
    #[inline]
    fn heading(&self, key: &str, ahead: &str, starts_line: bool) -> Option<Kind> {
        if key != "JobId" && (!key.ends_with("Name") || self.among_jobs) {
            return None;
        }
        // A paste that stops within a record's first words leaves too little to know it by.
        let stump = || {
            let kind = self
                .open
                .as_ref()
                .filter(|open| starts_line && open.record.name().key == key)?
                .kind;
            (ahead.split_ascii_whitespace().nth(3).is_none() && !ahead.contains(" Name="))
                .then_some(kind)
        };
        let kind = scontrol::heading(key, ahead).or_else(stump)?;
        self.open
            .as_ref()
            .is_none_or(|open| open.yields_to(kind, ahead, starts_line, self.after_break))
            .then_some(kind)
    }

    fn begins_conf(&self, word: &str, ahead: &str, starts_line: bool) -> bool {
        match &self.open {
            None if starts_line => conf::is_statement(ahead, self.is_transcript),
            None => conf::is_gres_statement(ahead),
            Some(_) if self.is_guarded(starts_line) || !word.contains('=') => false,
            Some(open) if starts_line && self.after_break && open.is_complete() => {
                conf::begins_file(word)
            }
            Some(_) => conf::is_gres_statement(ahead),
        }
    }

    /// Ends the open record. `at_end` is whether the source ends here too.
    fn close(&mut self, at_end: bool) {
        let Some(open) = self.open.take() else { return };
        let seen_whole = self.complete.contains(&open.kind);
        // States that were written by hand leave out many fields, the early ones included.
        let began_whole = || {
            ["CPULoad", "AllocNodes", "Duration", "Priority"]
                .iter()
                .any(|key| open.record.find(key).is_some())
        };
        if open.is_complete() {
            self.complete.extend((!seen_whole).then_some(open.kind));
        } else if !matches!(open.kind, Kind::Switch | Kind::Block)
            && (seen_whole || (at_end && began_whole()))
        {
            let name = open.record.name();
            let place = open.record.place();
            let message = format!(
                "{place}: the record of {}={} is cut short, so the paste is truncated",
                name.key, name.value
            );
            self.raw.findings.note(
                Topic::Truncated,
                GapStatus::Missing,
                message,
                findings::command_for(open.kind),
            );
        }
        self.raw.add(open.kind, open.record);
    }
}

/// From `part` to the end of its source.
fn ahead<'a>(place: Place<'a>, part: &str) -> &'a str {
    &place.source.text[offset_in(&place.source.text, part)..]
}
