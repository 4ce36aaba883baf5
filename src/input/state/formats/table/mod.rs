//! The tables of `sinfo` and `squeue`, with their columns in any order and with any separator.

mod cells;
mod columns;
mod rows;

use itertools::Itertools;

use crate::cluster::{GapStatus, Topic};
use crate::input::InputError;
use crate::input::state::findings::NODES;
use crate::input::state::record::{Kind, Place};
use crate::input::state::records::RawRecords;
use crate::input::text::offset_in;
use cells::{Column, Layout};
use columns::Meaning;

pub(super) struct Table {
    kind: Kind,
    layout: Layout,
    /// Nothing but rows has come since the header or the last row.
    is_unbroken: bool,
}

impl Table {
    pub fn from_header(text: &str, place: Place<'_>) -> Option<Self> {
        if text.len() > 10_000 || text.contains('=') {
            return None;
        }
        let words = columns::headings(text);
        let has = |wanted: &[&str]| {
            words.iter().any(|word| wanted.iter().any(|name| word.eq_ignore_ascii_case(name)))
        };
        let kind = if has(&["JOBID"]) {
            Kind::Job
        } else if has(&["RESV_NAME"]) {
            Kind::Reservation
        } else {
            has(&["NODELIST", "HOSTNAMES", "NODE_ADDR"]).then_some(Kind::Node)?
        };
        let meanings = words.iter().map(|word| Meaning::of(kind, word)).collect_vec();
        let known = meanings.iter().filter(|meaning| **meaning != Meaning::Other).count();
        let is_sentence = text.contains(char::is_lowercase) && known * 4 < words.len() * 3;
        // `sinfo -R` lists only the nodes that have a reason, and says nothing else of them.
        if is_sentence || known < 2 {
            return None;
        }
        let line = whole_line(place, text);
        let columns = words
            .iter()
            .zip(meanings)
            .map(|(word, meaning)| Column::new(meaning, line, word))
            .collect();
        Some(Self { kind, layout: Layout::new(columns, line, &words), is_unbroken: true })
    }

    /// An empty `squeue` still prints its header.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Returns whether the line was part of the table.
    pub fn add_row<'a>(
        &mut self,
        text: &'a str,
        place: Place<'a>,
        after_break: bool,
        raw: &mut RawRecords<'a>,
    ) -> Result<bool, InputError> {
        if !text.contains(char::is_alphanumeric) {
            return Ok(true);
        }
        let follows_row = std::mem::take(&mut self.is_unbroken) && !after_break;
        match self.layout.split(whole_line(place, text)) {
            // Any two words would fit a table of nodes and partitions.
            Ok(cells)
                if !follows_row && !cells.iter().any(|cell| cell.meaning.is_distinctive()) =>
            {
                Ok(false)
            }
            Ok(cells) => {
                self.is_unbroken = true;
                rows::add(self.kind, &cells, place, raw)?;
                Ok(true)
            }
            Err(cause) if self.layout.resembles_row(text, follows_row) => Err(place.error(cause)),
            Err(_) => Ok(false),
        }
    }
}

/// `text` with the spaces before it, which line the columns up.
fn whole_line<'a>(place: Place<'a>, text: &'a str) -> &'a str {
    let all = place.source.text.as_str();
    let from = offset_in(&place.source.text, text);
    let indented = all[..from].trim_end_matches([' ', '\t']).len();
    let end = from + text.len();
    &all[indented..end + all[end..].bytes().take_while(|byte| *byte == b'\t').count()]
}

/// A row of `sinfo -h`, if it holds only what is unmistakable without a header: nodes, GRES and a
/// state.
pub(super) fn add_bare_row<'a>(
    text: &'a str,
    place: Place<'a>,
    raw: &mut RawRecords<'a>,
) -> Result<bool, InputError> {
    let mut words = text
        .split(|character: char| character.is_whitespace() || character == '|')
        .filter(|word| !word.is_empty());
    let Some(name) = words.next().filter(|name| {
        Meaning::Nodes.admits(name) && name.contains(|digit: char| digit.is_ascii_digit())
    }) else {
        return Ok(false);
    };
    let mut cells = vec![cells::Cell::whole(Meaning::Nodes, name)];
    for word in words {
        let is_free = |meaning: &Meaning| {
            cells.iter().all(|cell| cell.meaning != *meaning) && meaning.admits(word)
        };
        let choices: &[Meaning] = if word.contains("IDX:") {
            &[Meaning::GresUsed]
        } else {
            &[Meaning::NodeState, Meaning::Gres, Meaning::GresUsed]
        };
        let Some(meaning) = choices.iter().copied().find(is_free) else { return Ok(false) };
        cells.push(cells::Cell::whole(meaning, word));
    }
    if cells.iter().all(|cell| cell.meaning != Meaning::Gres) {
        return Ok(false);
    }
    let message = format!(
        "{}: the table has no header, so its columns are taken for node, GRES, GRES in use and \
         state",
        place.source.name
    );
    raw.findings.note(Topic::Hardware, GapStatus::Assumed, message, Some(NODES));
    rows::add(Kind::Node, &cells, place, raw).map(|()| true)
}
