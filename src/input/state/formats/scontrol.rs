//! The `Key=Value` records of `scontrol show`. They are read word by word, so it does not matter where the lines
//! break. Layout only helps to tell a job's own text, in which anything can look like a field, from real fields.

use std::borrow::Cow;

use itertools::Itertools;

use super::{keys, offset_in};
use crate::input::state::record::{Form, Kind, Place, Record};

/// What a job asks of GPUs, and where it writes, is printed after its own text has begun.
const AFTER_OWN_TEXT: [&str; 12] = [
    "CpusPerTres",
    "GresEnforceBind",
    "MemPerTres",
    "NtasksPerTRES",
    "StdErr",
    "StdIn",
    "StdOut",
    "TresPerJob",
    "TresPerNode",
    "TresPerSocket",
    "TresPerTask",
    "WorkDir",
];

/// Each word, with its key and value if it has an `=`. One pass finds both, as this sees every byte of a state.
pub(super) fn words(text: &str) -> impl Iterator<Item = (&str, Option<(&str, &str)>)> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = at + bytes[at..].iter().position(|&byte| byte > b' ')?;
        let until = |from: usize, ends: fn(u8) -> bool| {
            bytes[from..].iter().position(|&byte| ends(byte)).map_or(bytes.len(), |length| from + length)
        };
        let sign = until(start, |byte| byte <= b' ' || byte == b'=');
        at = until(sign, |byte| byte <= b' ');
        Some((&text[start..at], (sign < at).then(|| (&text[start..sign], &text[sign + 1..at]))))
    })
}

/// The kind of record that `ahead`, which runs from a word to the end of the source, begins. slurm.conf has
/// `NodeName=` and `PartitionName=` too, so those need a field that only `scontrol` prints.
pub(super) fn heading(key: &str, ahead: &str) -> Option<Kind> {
    let later = || ahead.split_ascii_whitespace().skip(1);
    let next_is = |keys: &[&str]| later().next().is_some_and(|word| keys.iter().any(|key| word.starts_with(key)));
    let within = |words: usize, wanted: &str| {
        later().take(words).take_while(|word| !word.starts_with(key)).any(|word| word.starts_with(wanted))
    };
    match key {
        "JobId" => next_is(&["JobName=", "ArrayJobId=", "HetJobId=", "PackJobId=", "Name="]).then_some(Kind::Job),
        "NodeName" => (next_is(&["Arch="]) || within(3, "CPUAlloc=")).then_some(Kind::Node),
        "PartitionName" => {
            let on_next_line = later().next().is_some_and(|word| ahead[..offset_in(ahead, word)].contains('\n'));
            (next_is(&["AllowGroups=", "AllocNodes="]) && (on_next_line || within(60, "TotalNodes=")))
                .then_some(Kind::Partition)
        }
        "ReservationName" => {
            later().take(8).find(|word| word.contains('='))?.starts_with("StartTime=").then_some(Kind::Reservation)
        }
        "SwitchName" => next_is(&["Level="]).then_some(Kind::Switch),
        _ => None,
    }
}

fn is_owner(ahead: &str) -> bool {
    ahead.starts_with("UserId=")
        && ahead.split_ascii_whitespace().nth(1).is_some_and(|next| next.starts_with("GroupId="))
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Fields,
    JobName,
    /// A job's command, or a comment or reason, and all that follows it.
    OwnText,
}

pub(super) struct OpenRecord<'a> {
    pub kind: Kind,
    pub record: Record<'a>,
    part: Part,
    /// Its lines are as `scontrol` broke them, so nothing else can begin inside one.
    is_aligned: bool,
    /// Words without `=` belong to the last field, as they do in a time or a name.
    last_takes_words: bool,
    is_pending: bool,
    /// Where a job's name is among the fields.
    name_at: usize,
}

impl<'a> OpenRecord<'a> {
    pub fn new(kind: Kind, name: &'a str, place: Place<'a>) -> Self {
        let mut record = Record::new(Form::Scontrol, kind, name, place);
        record.fields.reserve(if kind == Kind::Job { 23 } else { 27 });
        Self {
            kind,
            record,
            part: Part::Fields,
            is_aligned: true,
            last_takes_words: kind == Kind::Reservation,
            is_pending: false,
            name_at: 0,
        }
    }

    /// Whether text that a user wrote is being read, and is known to go on.
    pub fn guards(&self, starts_line: bool, after_break: bool) -> bool {
        match self.part {
            Part::Fields => false,
            Part::JobName => !(starts_line && after_break),
            Part::OwnText => self.is_aligned && (!starts_line || (self.kind == Kind::Job && !after_break)),
        }
    }

    /// Whether the heading at the start of `ahead` ends this record, and is not part of a user's text.
    pub fn yields_to(&self, kind: Kind, ahead: &str, starts_line: bool, after_break: bool) -> bool {
        let is_whole_job = || {
            let mut words = ahead.split_ascii_whitespace().skip(1).take(200);
            words
                .find(|word| ["UserId=", "JobId=", "WorkDir=", "StdIn="].iter().any(|key| word.starts_with(key)))
                .is_some_and(|word| is_owner(&ahead[offset_in(ahead, word)..]))
        };
        match self.part {
            Part::Fields => self.kind != Kind::Job || starts_line || self.record.find("Partition").is_some(),
            Part::OwnText if kind == Kind::Job && !(starts_line && after_break) => {
                (starts_line && !self.is_aligned) || ((starts_line || !self.is_aligned) && is_whole_job())
            }
            Part::OwnText if starts_line => true,
            _ => !self.guards(starts_line, after_break),
        }
    }

    /// Whether the last field that Slurm always prints has been read.
    pub fn is_complete(&self) -> bool {
        closing_keys(self.kind).iter().any(|key| self.record.find(key).is_some())
    }

    /// `ahead` runs from the word to the end of the source.
    pub fn add_word(
        &mut self,
        word: &'a str,
        pair: Option<(&'a str, &'a str)>,
        ahead: &str,
        place: Place<'a>,
        starts_line: bool,
    ) {
        let Some((key, value)) = pair else { return self.extend_last(word) };
        if self.kind == Kind::Job && key == "UserId" && self.part != Part::OwnText && is_owner(ahead) {
            // Whatever passed for fields since the name was more of the name.
            self.record.fields.truncate(self.name_at + 1);
            (self.part, self.is_aligned) = (Part::Fields, true);
        }
        if !starts_line && self.part == Part::Fields && begins_line(self.kind, key) {
            self.is_aligned = false;
        }
        if key == "JobState" && self.part == Part::Fields {
            self.is_pending = value == "PENDING";
        }
        let kept = keys::kept(self.kind, key, self.is_pending);
        match self.part {
            Part::JobName if key == "SLUID" => self.last_takes_words = false,
            Part::JobName => self.extend_last(word),
            Part::OwnText if self.kind == Kind::Reservation => self.extend_last(word),
            Part::OwnText => {
                let is_late =
                    if self.kind == Kind::Job { AFTER_OWN_TEXT.contains(&key) } else { key == "ReservationName" };
                let kept = kept.filter(|_| is_late && (starts_line || !self.is_aligned));
                self.add_field(kept, value, place);
            }
            Part::Fields => {
                self.add_field(kept, value, place);
                self.part = match (self.kind, key) {
                    (Kind::Job, "JobName" | "Name") if self.name_at == 0 => {
                        self.name_at = self.record.fields.len() - 1;
                        Part::JobName
                    }
                    (Kind::Job, "Command" | "SubmitLine" | "WorkDir" | "Comment")
                        if self.record.find("Partition").is_some() =>
                    {
                        Part::OwnText
                    }
                    (Kind::Node, "Reason" | "Comment" | "Extra") if self.record.find("State").is_some() => {
                        Part::OwnText
                    }
                    (Kind::Reservation, "Comment") if self.record.find("Users").is_some() => Part::OwnText,
                    _ => Part::Fields,
                };
            }
        }
    }

    fn add_field(&mut self, key: Option<&'static str>, value: &'a str, place: Place<'a>) {
        self.last_takes_words = matches!(
            key,
            Some(
                "StartTime"
                    | "EndTime"
                    | "SubmitTime"
                    | "LastBusyTime"
                    | "SlurmdStartTime"
                    | "JobName"
                    | "Comment"
                    | "Command"
            )
        );
        key.into_iter().for_each(|key| self.record.add_at(place, key, value));
    }

    fn extend_last(&mut self, word: &str) {
        if let Some(last) =
            self.record.fields.last_mut().filter(|last| self.last_takes_words && last.value.len() < 1000)
        {
            last.value = Cow::Owned([&last.value, word].iter().join(" "));
        }
    }

    /// Text after a blank line is not more of a name or a comment.
    pub fn end_value(&mut self) {
        self.last_takes_words = false;
    }
}

/// Whether `scontrol` starts a line with this field, when it prints a record on several.
fn begins_line(kind: Kind, key: &str) -> bool {
    match kind {
        Kind::Job => matches!(
            key,
            "UserId" | "JobState" | "RunTime" | "StartTime" | "Partition" | "NumNodes" | "MinCPUsNode" | "Command"
        ),
        Kind::Node => matches!(key, "CPUAlloc" | "Gres" | "RealMemory" | "State" | "Reason"),
        _ => matches!(key, "Nodes" | "TRES" | "Users" | "Comment"),
    }
}

/// The last fields that every release prints.
fn closing_keys(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Node => &["CurrentWatts"],
        Kind::Partition => &["MaxMemPerNode", "MaxMemPerCPU"],
        Kind::Reservation => &["State"],
        Kind::Job => &["WorkDir"],
        Kind::Config | Kind::Switch => &["Nodes"],
    }
}
