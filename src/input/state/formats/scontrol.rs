//! The `Key=Value` records of `scontrol show`. They are read word by word, so it does not matter
//! where the lines break. Layout only helps to tell a job's own text, in which anything can look
//! like a field, from real fields.

use std::borrow::Cow;

use itertools::Itertools;

use super::keys;
use crate::input::state::record::{Form, Kind, Place, Record};
use crate::input::text::offset_in;

/// `scontrol` quotes nothing, so the value of one of these may go on after a space or a line break.
const SPACED: [&str; 10] = [
    "Command",
    "Comment",
    "EndTime",
    "JobName",
    "LastBusyTime",
    "Reservation",
    "ReservationName",
    "SlurmdStartTime",
    "StartTime",
    "SubmitTime",
];
/// These hold names such as `domain users`. A word on a later line is more likely other text.
const SPACED_WITHIN_A_LINE: [&str; 7] =
    ["Account", "Accounts", "AllowAccounts", "AllowGroups", "DenyAccounts", "Groups", "Users"];
/// A reservation's name is looked through for this many words, to find the `StartTime` after it.
const WORDS_IN_A_NAME: usize = 32;
/// The end of a reason or of a job's name is looked for within this many words. Without a bound,
/// reading a hostile text would take quadratic time.
const WORDS_AHEAD: usize = 200;
/// A value takes no further words once it has this many bytes.
const LONGEST_SPACED_VALUE: usize = 1000;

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

/// Whether the text has a field that only `scontrol show` prints.
pub(in crate::input::state) fn holds_scontrol_records(text: &str) -> bool {
    ["CPUAlloc=", "JobState=", "TotalNodes=", "NodeCnt=", "SLURM_VERSION"]
        .iter()
        .any(|key| text.contains(key))
}

/// Whether the word begins as a field of `scontrol` does, such as `CPUs/Task=1`.
pub(in crate::input::state) fn is_field(word: &str) -> bool {
    let after_key = word
        .bytes()
        .find(|byte| !byte.is_ascii_alphanumeric() && !matches!(byte, b'_' | b':' | b'/'));
    word.as_bytes().first().is_some_and(u8::is_ascii_uppercase) && after_key == Some(b'=')
}

/// Each word of the first `length` bytes, with its key and value if it has an `=`.
pub(super) fn words(
    ahead: &str,
    length: usize,
) -> impl Iterator<Item = (&str, Option<(&str, &str)>)> {
    let bytes = ahead.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + bytes[at..length].iter().position(|&byte| byte > b' ')?;
        let sign = end_of_run(bytes, start, true).min(length);
        at = end_of_run(bytes, sign, false).min(length);
        Some((&ahead[start..at], (sign < at).then(|| (&ahead[start..sign], &ahead[sign + 1..at]))))
    })
}

/// The next space or control character, or `=` if it is a key. This sees every byte of a state, so
/// it takes 16 at a time: subtracting from each borrows first where one is smaller.
#[inline]
fn end_of_run(bytes: &[u8], mut at: usize, is_key: bool) -> usize {
    let each = |byte: u8| u128::from_ne_bytes([byte; 16]);
    let below = |block: u128, limit: u8| block.wrapping_sub(each(limit)) & !block & each(0x80);
    while let Some(&block) = bytes[at..].first_chunk() {
        let block = u128::from_le_bytes(block);
        let ends = below(block, b' ' + 1) | if is_key { below(block ^ each(b'='), 1) } else { 0 };
        if ends != 0 {
            return at + ends.trailing_zeros() as usize / 8;
        }
        at += 16;
    }
    at + bytes[at..].iter().take_while(|&&byte| byte > b' ' && !(is_key && byte == b'=')).count()
}

/// The kind of record that `ahead`, which runs from a word to the end of the source, begins.
/// slurm.conf has `NodeName=` and `PartitionName=` too, so those need a field that only `scontrol`
/// prints.
pub(super) fn heading(key: &str, ahead: &str) -> Option<Kind> {
    let later = || ahead.split_ascii_whitespace().skip(1);
    let next_is = |keys: &[&str]| {
        later().next().is_some_and(|word| keys.iter().any(|key| word.starts_with(key)))
    };
    let within = |words: usize, wanted: &str| {
        later()
            .take(words)
            .take_while(|word| !word.starts_with(key))
            .any(|word| word.starts_with(wanted))
    };
    match key {
        "JobId" => next_is(&["JobName=", "ArrayJobId=", "HetJobId=", "PackJobId=", "Name="])
            .then_some(Kind::Job),
        "NodeName" => (next_is(&["Arch="]) || within(3, "CPUAlloc=")).then_some(Kind::Node),
        "PartitionName" => {
            let on_next_line =
                later().next().is_some_and(|word| ahead[..offset_in(ahead, word)].contains('\n'));
            (next_is(&["AllowGroups=", "AllocNodes="])
                && (on_next_line || within(60, "TotalNodes=")))
            .then_some(Kind::Partition)
        }
        "ReservationName" => begins_reservation(ahead).then_some(Kind::Reservation),
        "SwitchName" => next_is(&["Level="]).then_some(Kind::Switch),
        "BlockName" => next_is(&["BlockIndex="]).then_some(Kind::Block),
        _ => None,
    }
}

/// A node has a `ReservationName=` too, but only a reservation has its `StartTime=` next. Within
/// one line, even a word with an `=` can be part of the name before that.
fn begins_reservation(ahead: &str) -> bool {
    let mut later = ahead.split_ascii_whitespace().skip(1).take(WORDS_IN_A_NAME);
    let ends_name = |word: &&str| {
        is_field(word) || (word.contains('=') && ahead[..offset_in(ahead, word)].contains('\n'))
    };
    later.find(ends_name).is_some_and(|word| word.starts_with("StartTime="))
}

/// A node's reason, from the text after `Reason=`. Slurm ends its first line with `[root@time]`,
/// which also shows how far a line that was wrapped goes on.
fn reason(ahead: &str) -> String {
    let is_stamp = |word: &&str| word.starts_with('[') && word.contains('@');
    let mut words = ahead
        .split_ascii_whitespace()
        .take(WORDS_AHEAD)
        .take_while(|word| !word.starts_with("NodeName="));
    let end =
        words.find(is_stamp).map(|stamp| offset_in(ahead, stamp)).or_else(|| ahead.find('\n'));
    ahead[..end.unwrap_or(ahead.len())].split_ascii_whitespace().take(WORDS_AHEAD).join(" ")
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
    pub is_aligned: bool,
    /// Words without `=` belong to the last field, as they do in a time or a name.
    last_takes_words: bool,
    is_pending: bool,
    /// Where a job's name is among the fields.
    name_at: usize,
}

impl<'a> OpenRecord<'a> {
    pub fn new(kind: Kind, name: &'a str, place: Place<'a>) -> Self {
        let mut record = Record::new(Form::Scontrol, kind, name, place);
        record.fields.reserve(if kind == Kind::Job { 24 } else { 28 });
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
            Part::OwnText => {
                self.is_aligned && (!starts_line || (self.kind == Kind::Job && !after_break))
            }
        }
    }

    /// Whether the heading at the start of `ahead` ends this record, and is not part of a user's
    /// text.
    pub fn yields_to(&self, kind: Kind, ahead: &str, starts_line: bool, after_break: bool) -> bool {
        let is_whole_job = || {
            let mut words = ahead.split_ascii_whitespace().skip(1).take(WORDS_AHEAD);
            words
                .find(|word| {
                    ["UserId=", "JobId=", "WorkDir=", "StdIn="]
                        .iter()
                        .any(|key| word.starts_with(key))
                })
                .is_some_and(|word| is_owner(&ahead[offset_in(ahead, word)..]))
        };
        match self.part {
            Part::Fields => {
                self.kind != Kind::Job || starts_line || self.record.find("Partition").is_some()
            }
            Part::OwnText if kind == Kind::Job && !(starts_line && after_break) => {
                (starts_line && !self.is_aligned)
                    || ((starts_line || !self.is_aligned) && is_whole_job())
            }
            Part::OwnText if starts_line => true,
            _ => !self.guards(starts_line, after_break),
        }
    }

    /// Whether the last field that Slurm always prints has been read.
    pub fn is_complete(&self) -> bool {
        self.record.fields.iter().rev().any(|field| closing_keys(self.kind).contains(&field.key))
    }

    /// `ahead` runs from the word to the end of the source.
    #[inline]
    pub fn add_word(
        &mut self,
        word: &'a str,
        pair: Option<(&'a str, &'a str)>,
        ahead: &str,
        place: Place<'a>,
        starts_line: bool,
    ) {
        if starts_line && self.last_takes_words && self.last_is_one_of(&SPACED_WITHIN_A_LINE) {
            self.last_takes_words = false;
        }
        let Some((key, value)) = pair else { return self.extend_last(word) };
        if self.last_takes_words
            && !is_field(word)
            && self.last_is_one_of(&["Reservation", "ReservationName"])
            && !starts_line
        {
            return self.extend_last(word);
        }
        if self.part == Part::Fields && !keys::may_matter(self.kind, key) {
            self.last_takes_words = false;
        } else {
            self.add_pair(word, (key, value), ahead, place, starts_line);
        }
    }

    fn add_pair(
        &mut self,
        word: &'a str,
        (key, value): (&'a str, &'a str),
        ahead: &str,
        place: Place<'a>,
        starts_line: bool,
    ) {
        if self.kind == Kind::Job
            && key == "UserId"
            && self.part != Part::OwnText
            && is_owner(ahead)
        {
            // Whatever passed for fields since the name was more of the name.
            self.record.fields.truncate(self.name_at + 1);
            self.part = Part::Fields;
            self.is_aligned = true;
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
                let is_late = if self.kind == Kind::Job {
                    AFTER_OWN_TEXT.contains(&key)
                } else {
                    key == "ReservationName"
                };
                let kept = kept.filter(|_| is_late && (starts_line || !self.is_aligned));
                self.add_field(kept, value, place);
            }
            Part::Fields => {
                self.add_field(kept, value, place);
                if let (Kind::Node, "Reason", Some(field)) =
                    (self.kind, key, self.record.fields.last_mut())
                {
                    field.value = reason(&ahead["Reason=".len()..]).into();
                }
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
                    (Kind::Node, "Reason" | "Comment" | "Extra")
                        if self.record.find("State").is_some() =>
                    {
                        Part::OwnText
                    }
                    (Kind::Reservation, "Comment") if self.record.find("Users").is_some() => {
                        Part::OwnText
                    }
                    _ => Part::Fields,
                };
            }
        }
    }

    fn add_field(&mut self, key: Option<&'static str>, value: &'a str, place: Place<'a>) {
        self.last_takes_words =
            key.is_some_and(|key| SPACED.contains(&key) || SPACED_WITHIN_A_LINE.contains(&key));
        if let Some(key) = key {
            self.record.add_at(place, key, value);
        }
    }

    fn last_is_one_of(&self, keys: &[&str]) -> bool {
        self.record.fields.last().is_some_and(|last| keys.contains(&last.key))
    }

    fn extend_last(&mut self, word: &str) {
        if self.last_takes_words
            && let Some(last) = self.record.fields.last_mut()
            && last.value.len() < LONGEST_SPACED_VALUE
        {
            last.value = Cow::Owned(format!("{} {word}", last.value));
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
            "UserId"
                | "JobState"
                | "RunTime"
                | "StartTime"
                | "Partition"
                | "NumNodes"
                | "MinCPUsNode"
                | "Command"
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
        Kind::Config | Kind::Switch | Kind::Block => &["Nodes"],
    }
}
