//! A large transcript in pieces that threads read ahead. Each begins at what looks like a node or a
//! job, and its records count only if the scanner, arriving there in order, would have begun the
//! same record.

use itertools::Itertools;
use rayon::prelude::*;

use super::scontrol::OpenRecord;
use super::{Scanner, ahead};
use crate::input::state::record::{Kind, Place, Record};
use crate::input::state::records::RawRecords;
use crate::input::{Source, saved};

/// Small, since a piece with anything unusual in it is read again.
const BYTES: usize = 32 * 1024;
const KINDS: [(Kind, &str); 2] = [(Kind::Job, "JobId"), (Kind::Node, "NodeName")];

pub(super) struct Piece<'a> {
    /// Whole lines, without the last line's break.
    pub text: &'a str,
    place: Place<'a>,
    run: Option<Run<'a>>,
}

/// Whole records of one kind and nothing else, with the scanner's state after them.
struct Run<'a> {
    closed: Vec<Record<'a>>,
    last: OpenRecord<'a>,
    after_break: bool,
}

pub(super) fn of(source: &Source, is_transcript: bool) -> Vec<Piece<'_>> {
    let mut texts = Vec::new();
    let mut rest = source.text.as_str();
    while let Some(cut) = is_transcript.then(|| next_cut(rest)).flatten() {
        texts.push(&rest[..cut]);
        rest = &rest[cut + 1..];
    }
    texts.push(rest);
    let lines =
        texts.par_iter().map(|text| memchr::memchr_iter(b'\n', text.as_bytes()).count() + 1);
    let firsts = lines
        .collect::<Vec<_>>()
        .into_iter()
        .scan(0, |line, count| Some(std::mem::replace(line, *line + count)));
    let piece = |(text, line)| Piece { text, place: Place { source, line }, run: None };
    let mut pieces = texts.into_iter().zip(firsts).map(piece).collect_vec();
    pieces[1..].par_iter_mut().for_each(|piece| piece.run = piece.read_ahead());
    pieces
}

fn next_cut(text: &str) -> Option<usize> {
    let breaks = memchr::memchr_iter(b'\n', text.as_bytes().get(BYTES..)?);
    breaks.map(|at| BYTES + at).find(|at| heading_at(&text[at + 1..]).is_some())
}

fn heading_at(text: &str) -> Option<(Kind, &'static str)> {
    KINDS
        .into_iter()
        .find(|(_, key)| text.strip_prefix(key).is_some_and(|rest| rest.starts_with('=')))
}

impl<'a> Piece<'a> {
    pub fn lines(&self) -> impl Iterator<Item = (&'a str, Place<'a>)> + use<'a> {
        let Place { source, line } = self.place;
        saved::lines(self.text)
            .zip(line..)
            .map(move |(text, line)| (text.trim_ascii(), Place { source, line }))
    }

    fn read_ahead(&self) -> Option<Run<'a>> {
        let (kind, key) = heading_at(self.text)?;
        let mut raw = RawRecords::default();
        let mut scanner = Scanner::new(&mut raw, true);
        if scanner.heading(key, ahead(self.place, self.text), true).is_none()
            || memchr::memchr(b'$', self.text.as_bytes()).is_some()
        {
            return None;
        }
        // So that any record that is cut short leaves a note.
        scanner.complete.push(kind);
        for (text, place) in self.lines() {
            scanner
                .plain_line(
                    Some(text).filter(|text| text.is_empty() || saved::is_field(text))?,
                    place,
                )
                .ok()?;
            scanner.open.as_ref().filter(|open| open.kind == kind)?;
        }
        let last = scanner.open.filter(|_| scanner.config.is_none())?;
        let after_break = scanner.after_break;
        let closed = raw.take(kind);
        (raw.size() == 0 && raw.findings.gaps.is_empty()).then_some(Run {
            closed,
            last,
            after_break,
        })
    }
}

impl<'a> Scanner<'a, '_> {
    /// Takes over what was read ahead, and returns whether it could.
    pub(super) fn adopt(&mut self, piece: &mut Piece<'a>) -> bool {
        let begins_here =
            |(kind, key)| self.heading(key, ahead(piece.place, piece.text), true) == Some(kind);
        let is_due = self.open.is_some() && heading_at(piece.text).is_some_and(begins_here);
        let Some(Run { closed, last, after_break }) = piece.run.take().filter(|_| is_due) else {
            return false;
        };
        self.close(false);
        if !closed.is_empty() && !self.complete.contains(&last.kind) {
            self.complete.push(last.kind);
        }
        closed.into_iter().for_each(|record| self.raw.add(last.kind, record));
        (self.open, self.table, self.after_break) = (Some(last), None, after_break);
        true
    }
}
