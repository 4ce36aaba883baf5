//! A history as a part of a snapshot. It is written anew from what was read, so it holds no job's
//! name or other text of a user's.

use std::fmt::{self, Write};

use itertools::Itertools;

use super::columns::{self, Column};
use crate::cluster::history::{Fact, Name, PastJob, Period, Tres};
use crate::cluster::{History, Time};
use crate::input::Source;

/// The section runs from this line to the next command.
const MARK: &str = "$ # history, by sacct and sacctmgr";
const ASKED: &str = "# sacct was asked about the seconds ";

/// The kinds of name that an anonymized snapshot replaces.
#[derive(Clone, Copy)]
pub(crate) enum Pseudonym {
    User,
    Account,
    Reservation,
}

pub(in crate::input) fn asked_line(period: Period) -> String {
    format!("{ASKED}{} to {}\n", period.from.epoch(), period.to.epoch())
}

pub(super) fn asked_period(line: &str) -> Option<Period> {
    let (from, to) = line.strip_prefix(ASKED)?.split_once(" to ")?;
    let time = |text: &str| Time::from_epoch(text.parse().ok()?);
    Some(Period { from: time(from)?, to: time(to)? })
}

pub(in crate::input) fn is_section(source: &Source) -> bool {
    source.text.trim_start_matches('\n').starts_with(MARK)
}

/// The source without its history, and that history. Every line keeps its number.
pub(in crate::input) fn split_off(mut source: Source) -> (Source, Option<Source>) {
    let text = &source.text;
    let found = memchr::memmem::find(text.as_bytes(), format!("\n{MARK}\n").as_bytes());
    let Some(start) = found.map(|at| at + 1) else { return (source, None) };
    let end = memchr::memmem::find(&text.as_bytes()[start..], b"\n$ ");
    let end = end.map_or(text.len(), |at| start + at + 1);
    let breaks = |part: &str| "\n".repeat(memchr::memchr_iter(b'\n', part.as_bytes()).count());
    let mut section = Source::new(&source.name, "");
    section.text = breaks(&text[..start]) + &text[start..end];
    let blank = if end < text.len() { breaks(&text[start..end]) } else { String::new() };
    source.text.replace_range(start..end, &blank);
    source.text.shrink_to_fit();
    (source, Some(section))
}

/// `rename` gives the name to write in the place of a user's, an account's or a reservation's.
pub(crate) fn written(
    history: &History,
    mut rename: impl FnMut(Pseudonym, &str) -> String,
) -> String {
    let mut name = |kind: Option<Pseudonym>, name: Name| {
        let text = &history.names[name];
        let text = kind.filter(|_| !name.is_empty()).map_or(text.into(), |kind| rename(kind, text));
        text.replace(|letter: char| letter.is_control() || "|$\"".contains(letter), "?")
    };
    let columns = job_columns(history);
    let mut text = format!("{MARK}\n{}", history.asked.map(asked_line).unwrap_or_default());
    let _ = writeln!(text, "{}", columns.iter().map(|column| column.name()).join("|"));
    for job in &history.jobs {
        let mut cells = columns.iter().map(|&column| cell(job, column, &mut name));
        let _ = writeln!(text, "{}", cells.join("|"));
    }
    text += "Name|ID|TRES|TimeStart|TimeEnd|NodeName\n";
    for past in &history.reservations {
        let _ = writeln!(
            text,
            "{}|{}|{}|{}|{}|{}",
            name(Some(Pseudonym::Reservation), past.name),
            shown(past.id),
            tres(&past.tres, &name(None, past.tres.gpu_type)),
            past.period.from.epoch(),
            past.period.to.epoch(),
            past.nodes.replace(['|', '\n'], "")
        );
    }
    text
}

/// A column that the history lacked stays out, so that it is still known to be missing.
fn job_columns(history: &History) -> Vec<Column> {
    use Column::*;
    let told = history.facts.iter().flat_map(|&fact| match fact {
        Fact::Gpus => &[AllocTres, ReqTres][..],
        Fact::Memory if history.tells(Fact::Gpus) => &[],
        Fact::Memory => &[ReqMem],
        Fact::Submission => &[Eligible],
        Fact::Reservation => &[Reservation],
        _ => &columns::telling(fact)[..1],
    });
    let counts = if history.tells(Fact::Gpus) { &[][..] } else { &[AllocCpus, NNodes] };
    [JobId, User, Account, Partition, ElapsedRaw]
        .iter()
        .chain(counts)
        .chain(told)
        .copied()
        .collect()
}

fn cell(
    job: &PastJob,
    column: Column,
    name: &mut impl FnMut(Option<Pseudonym>, Name) -> String,
) -> String {
    match column {
        Column::JobId => job.id.replace(['|', '\n'], ""),
        Column::User if job.user.is_empty() && job.id.is_empty() => "N/A".into(),
        Column::Partition if job.partition.is_empty() && job.id.is_empty() => "N/A".into(),
        Column::User => name(Some(Pseudonym::User), job.user),
        Column::Account => name(Some(Pseudonym::Account), job.account),
        Column::Partition => name(None, job.partition),
        Column::Reservation => name(Some(Pseudonym::Reservation), job.reservation),
        Column::ElapsedRaw => shown(job.elapsed.map(|elapsed| elapsed.0)),
        Column::Eligible => shown(job.eligible.map(Time::epoch)),
        Column::Start => shown(job.start.map(Time::epoch)),
        Column::Timelimit => shown(job.time_limit),
        Column::Priority => job.priority.to_string(),
        Column::AllocCpus => job.tres.cpus.to_string(),
        Column::NNodes => job.tres.nodes.to_string(),
        Column::ReqMem => job.tres.memory.to_string(),
        Column::AllocTres => tres(&job.tres, &name(None, job.tres.gpu_type)),
        // Only the type that was asked for is kept of it.
        Column::ReqTres if job.wanted_type != job.tres.gpu_type => {
            tres(&job.tres, &name(None, job.wanted_type))
        }
        _ => String::new(),
    }
}

fn shown(value: Option<impl fmt::Display>) -> String {
    value.iter().join("")
}

fn tres(tres: &Tres, gpu_type: &str) -> String {
    let Tres { nodes, cpus, gpus, memory, .. } = tres;
    let colon = if gpu_type.is_empty() { "" } else { ":" };
    let gpus = shown((*gpus > 0).then(|| format!(",gres/gpu{colon}{gpu_type}={gpus}")));
    format!("cpu={cpus}{gpus},mem={memory},node={nodes}")
}
