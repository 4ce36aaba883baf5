//! The syntax that slurm.conf, gres.conf and topology.conf share: statements of `Key=Value` pairs
//! in any letter case, with comments and continuations.

use std::mem::take;

use super::keys::among;
use super::scontrol::holds_scontrol_records;
use super::slurm_conf::{self, SlurmConf};
use crate::cluster::{GapStatus, Topic};
use crate::input::InputError;
use crate::input::state::gres_conf::GresConf;
use crate::input::state::record::{Field, Form, Place, Record};
use crate::input::state::records::RawRecords;
use crate::input::state::release::RetiredSetting;
use crate::wording::near_miss;

const NODE_KEYS: &str = "BcastAddr Boards CoreSpecCount CoresPerSocket CpuBind CPUs CPUSpecList \
                         Feature Features Gres GresConf MemSpecLimit NodeAddr NodeHostname \
                         Parameters Port Procs RealMemory Reason RestrictedCoresPerGPU Sockets \
                         SocketsPerBoard State SuspendTime ThreadsPerCore TmpDisk Topology \
                         TRESWeights Weight";
const PARTITION_KEYS: &str = "\
    AllocNodes AllowAccounts AllowGroups AllowQos Alternate CpuBind Default DefaultTime \
    DefCpuPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode DenyAccounts DenyQos DisableRootJobs \
    Exclusive ExclusiveTopo ExclusiveUser GraceTime Hidden LLN MaxCPUsPerNode MaxCPUsPerSocket \
    MaxMemPerCPU MaxMemPerNode MaxNodes MaxTime MinNodes Nodes OverSubscribe OverTimeLimit \
    PowerDownOnIdle PreemptMode Priority PriorityJobFactor PriorityTier QOS ReqResv \
    ResumeTimeout RootOnly SelectTypeParameters Shared State SuspendTime SuspendTimeout Topology \
    TRESBillingWeights";
const GRES_KEYS: &str =
    "AutoDetect Cores Count CPUs File Files Flags Link Links MultipleFiles Name Type";
/// Keys of nodes and partitions that can also stand alone, for the whole cluster.
const ALSO_GLOBAL: &str = "DefCpuPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode DisableRootJobs \
                           MaxMemPerCPU MaxMemPerNode OverTimeLimit PreemptMode ResumeTimeout \
                           SelectTypeParameters SuspendTime SuspendTimeout AutoDetect Name";

/// The keys that begin a statement, each with the keys that can follow it.
const STATEMENTS: [(&str, &str); 10] = [
    ("NodeName", NODE_KEYS),
    ("PartitionName", PARTITION_KEYS),
    ("NodeSet", "Feature Nodes"),
    ("DownNodes", "Reason State"),
    ("FrontendName", "AllowGroups AllowUsers DenyGroups DenyUsers FrontendAddr Port Reason State"),
    ("SwitchName", "LinkSpeed Nodes Switches"),
    ("BlockName", "Nodes"),
    ("BlockSizes", ""),
    ("Name", GRES_KEYS),
    ("AutoDetect", GRES_KEYS),
];

/// The file that the line includes, if it is an `Include` line.
pub(in crate::input::state) fn include_target(line: &str) -> Option<&str> {
    let mut words = line.split('#').next()?.split_whitespace();
    words.next().filter(|word| word.eq_ignore_ascii_case("include"))?;
    words.next().filter(|_| words.next().is_none()).map(|path| path.trim_matches('"'))
}

fn statement_begun_by(key: &str) -> Option<(&'static str, &'static str)> {
    STATEMENTS.into_iter().find(|(first, _)| first.eq_ignore_ascii_case(key))
}

fn first_key(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(|character: char| !character.is_ascii_alphanumeric() && character != '_')
            .unwrap_or(text.len()),
    )
}

/// In a transcript, `Key = value` is the output of `scontrol show config`.
pub(super) fn is_statement(text: &str, is_transcript: bool) -> bool {
    let (key, rest) = first_key(text);
    let spaced =
        rest.trim_start_matches([' ', '\t']).starts_with('=') && !is_transcript && key != "name";
    let lacks_sign = matches!(key, "NodeName" | "PartitionName")
        && rest.lines().next().is_some_and(|line| line.contains('='));
    !key.is_empty() && (rest.starts_with('=') || spaced || lacks_sign)
}

pub(super) fn is_gres_statement(text: &str) -> bool {
    let starts = |word: &str, start: &str| {
        word.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start))
    };
    let may_be =
        text.as_bytes().first().is_some_and(|first| matches!(first, b'N' | b'n' | b'A' | b'a'));
    if !may_be || !["Name=", "NodeName=", "AutoDetect="].iter().any(|key| starts(text, key)) {
        return false;
    }
    let mut words =
        text.split_ascii_whitespace().take(2).skip_while(|word| starts(word, "NodeName="));
    words
        .next()
        .is_some_and(|word| word.eq_ignore_ascii_case("Name=gpu") || starts(word, "AutoDetect="))
}

pub(super) fn begins_file(word: &str) -> bool {
    let (key, _) = first_key(word);
    statement_begun_by(key).is_some() || slurm_conf::setting(key).is_some()
}

/// The pairs of a line, or the first word that is not one.
fn pairs(mut line: &str) -> Result<Vec<(&str, &str)>, &str> {
    let mut pairs = Vec::new();
    while !line.is_empty() {
        let (key, rest) = first_key(line);
        let value = rest.trim_start().strip_prefix('=').filter(|_| !key.is_empty());
        let value = value.ok_or_else(|| line.split_whitespace().next().unwrap_or(line))?;
        // `Nodes= State=UP` has an empty value, and `Nodes = n1` has not.
        let is_empty = value.starts_with(char::is_whitespace)
            && first_key(value.trim_start()).1.starts_with('=');
        let (value, rest) =
            match value.trim_start().strip_prefix('"').and_then(|quoted| quoted.split_once('"')) {
                Some(quoted) => quoted,
                None if is_empty => ("", value),
                None => value
                    .trim_start()
                    .split_once(char::is_whitespace)
                    .unwrap_or((value.trim_start(), "")),
            };
        pairs.push((key, value));
        line = rest.trim_start();
    }
    Ok(pairs)
}

#[derive(Default)]
pub(super) struct ConfReader<'a> {
    /// Lines that ended in a backslash, and the place of the first.
    continued: Option<(String, Place<'a>)>,
    /// The last statement, which a line that was wrapped without a backslash can still add to.
    statement: Option<Record<'a>>,
    wrapped: bool,
    slurm: SlurmConf<'a>,
    gres: Option<GresConf<'a>>,
}

impl<'a> ConfReader<'a> {
    pub fn is_continued(&self) -> bool {
        self.continued.is_some()
    }

    pub fn add_line(
        &mut self,
        text: &str,
        place: Place<'a>,
        raw: &mut RawRecords<'a>,
    ) -> Result<(), InputError> {
        let comment =
            text.match_indices('#').map(|(at, _)| at).find(|&at| !text[..at].ends_with('\\'));
        let text = text[..comment.unwrap_or(text.len())].trim_end();
        let (mut line, place) = self.continued.take().unwrap_or((String::new(), place));
        // A list can go on after `,\`, and anything else on the next line is a new pair.
        if !line.ends_with([',', '=', ' '])
            && !line.is_empty()
            && first_key(text).1.starts_with('=')
        {
            line.push(' ');
        }
        if line.trim_end().ends_with(',') {
            line.truncate(line.trim_end().len());
        }
        line.push_str(text.trim_end_matches('\\'));
        if text.ends_with('\\') {
            self.continued = Some((line, place));
            return Ok(());
        }
        self.add_joined(&line, place, raw)
    }

    fn add_joined(
        &mut self,
        line: &str,
        place: Place<'a>,
        raw: &mut RawRecords<'a>,
    ) -> Result<(), InputError> {
        let (first, _) = first_key(line);
        let pairs = match pairs(line.trim()) {
            Ok(pairs) => pairs,
            // A sentence that happens to begin with a pair, or a setting that is not read.
            Err(_) if line.matches('=').count() == 1 && line.split_whitespace().count() > 3 => {
                if statement_begun_by(first).is_some()
                    && !holds_scontrol_records(&place.source.text)
                {
                    let message =
                        format!("{place}: this line is ignored, since it reads as a sentence");
                    raw.findings.note(Topic::Ignored, GapStatus::Missing, message, None);
                }
                return Ok(());
            }
            Err(_) if !begins_file(first) && self.key_of_statement(first).is_none() => {
                return Ok(());
            }
            Err(word) => return Err(place.error(format!("`{word}` is not of the form Key=Value"))),
        };
        raw.retired_settings
            .extend(pairs.first().and_then(|(key, value)| RetiredSetting::of(key, value, place)));
        let belongs_to_last = |(key, _): &(&str, &str)| {
            among(ALSO_GLOBAL, key).is_none() && self.key_of_statement(key).is_some()
        };
        let awaits_name = self
            .statement
            .as_ref()
            .is_some_and(|last| last.fields.len() == 1 && last.name().key == "NodeName");
        if statement_begun_by(first).is_none() && pairs.iter().any(belongs_to_last)
            || awaits_name && first == "Name"
        {
            self.wrapped = true;
        } else {
            if self.wrapped
                && statement_begun_by(first).is_none()
                && self.key_of_statement(first).is_some()
            {
                let message = format!(
                    "{place}: lines are wrapped here, and {first} is taken to be for the whole \
                     cluster"
                );
                raw.findings.note(Topic::Settings, GapStatus::Assumed, message, None);
            }
            self.end_statement(raw)?;
        }
        pairs.into_iter().try_for_each(|(key, value)| self.add_pair(key, value, place, raw))
    }

    /// The key, if the statement that is being read can have it.
    fn key_of_statement(&self, key: &str) -> Option<&'static str> {
        let statement = self.statement.as_ref()?;
        let (first, keys) = statement_begun_by(statement.name().key)?;
        let of_gres = || {
            among(GRES_KEYS, key).filter(|key| *key != "Name" || statement.find("Name").is_none())
        };
        match first {
            "Name" | "AutoDetect" => of_gres(),
            "NodeName" if is_gres(statement) => of_gres(),
            "NodeName" => among(keys, key).or_else(of_gres),
            _ => among(keys, key),
        }
    }

    fn add_pair(
        &mut self,
        key: &str,
        value: &str,
        place: Place<'a>,
        raw: &mut RawRecords<'a>,
    ) -> Result<(), InputError> {
        let field = |key| Field { key, value: value.to_owned().into(), place };
        if let Some((key, statement)) = self.key_of_statement(key).zip(self.statement.as_mut()) {
            statement.fields.push(field(key));
        } else if let Some((key, _)) = statement_begun_by(key) {
            self.end_statement(raw)?;
            self.statement = Some(Record { form: Form::Conf, fields: vec![field(key)] });
        } else if let Some(key) = slurm_conf::setting(key) {
            self.end_statement(raw)?;
            self.slurm.set(field(key));
        } else {
            let own = self.statement.as_ref().map(|statement| {
                if is_gres(statement) {
                    GRES_KEYS
                } else {
                    statement_begun_by(statement.name().key).unwrap_or_default().1
                }
            });
            let global = || {
                STATEMENTS
                    .iter()
                    .map(|(first, _)| *first)
                    .chain(slurm_conf::settings())
                    // Short keys and plain words are too close to what other files have.
                    .filter(|known| known.len() > 6 && *known != "Licenses")
            };
            let meant = own.map_or_else(
                || near_miss(key, global()),
                |own| near_miss(key, own.split_whitespace().chain(["Name"])),
            );
            if let Some(meant) = meant {
                return Err(place
                    .error(format!("{key}: unknown key; did you mean `{meant}`?"))
                    .around(key));
            } else if own.is_some() {
                raw.findings.note(
                    Topic::Ignored,
                    GapStatus::Missing,
                    format!("{place}: the unknown key {key} is ignored"),
                    None,
                );
            } else if among(NODE_KEYS, key).or(among(PARTITION_KEYS, key)).is_some()
                && among(ALSO_GLOBAL, key).is_none()
            {
                let message = format!(
                    "{place}: {key} is ignored, since no NodeName= or PartitionName= comes before \
                     it"
                );
                raw.findings.note(Topic::Truncated, GapStatus::Missing, message, None);
            }
        }
        Ok(())
    }

    fn end_statement(&mut self, raw: &mut RawRecords<'a>) -> Result<(), InputError> {
        match self.statement.take() {
            Some(statement) if is_gres(&statement) => self
                .gres
                .get_or_insert_with(|| GresConf::file(statement.place()))
                .add_statement(statement),
            Some(statement) => self.slurm.add(statement, raw),
            None => Ok(()),
        }
    }

    /// The output of one command has ended, so a further gres.conf is another copy.
    pub fn end_file(&mut self, raw: &mut RawRecords<'a>) -> Result<(), InputError> {
        if let Some((line, place)) = self.continued.take() {
            let message =
                format!("{place}: the last line ends in a backslash, so the file may be truncated");
            raw.findings.note(Topic::Truncated, GapStatus::Missing, message, None);
            self.add_joined(&line, place, raw)?;
        }
        self.end_statement(raw)?;
        raw.gres_confs.extend(self.gres.take());
        Ok(())
    }

    pub fn finish(&mut self, raw: &mut RawRecords<'a>) -> Result<(), InputError> {
        take(&mut self.slurm).finish(raw)
    }
}

fn is_gres(statement: &Record<'_>) -> bool {
    statement
        .fields
        .iter()
        .any(|field| field.key != "CPUs" && GRES_KEYS.split(' ').any(|key| key == field.key))
}
