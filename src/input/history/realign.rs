//! `sacct` quotes nothing, so a job's name can hold the delimiter, and so does every list if that
//! is a comma. This finds which cells of such a line belong together, by what each column can hold.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::columns::{Column, Heading, is_void};

pub(super) struct Realigned<'t> {
    pub cells: Vec<&'t str>,
    /// The delimiters could be in another column than the job's name too, and that would matter.
    pub is_ambiguous: bool,
}

/// `parts` are the stretches of `line` between its delimiters, of which there are too many.
pub(super) fn realign<'t>(
    line: &'t str,
    parts: &[Range<usize>],
    headings: &[Heading],
    delimiter: &str,
) -> Option<Realigned<'t>> {
    let search = |favours_name: bool| {
        let mut search = Alignment {
            line,
            parts,
            headings,
            delimiter,
            favours_name,
            cells: Vec::new(),
            dead_ends: FxHashSet::default(),
        };
        search.extend(0).then_some(search.cells)
    };
    let cells = search(true)?;
    let is_name = |heading: &Heading| *heading == Heading::Read(Column::JobName);
    let mut texts = headings.iter().zip(&cells).filter(|(heading, _)| heading.is_free_text());
    let other = texts.any(|(_, text)| text.contains(delimiter)).then(|| search(false)).flatten();
    let is_ambiguous = other.is_some_and(|other| {
        let mut pairs = headings.iter().zip(cells.iter().zip(other));
        pairs.any(|(heading, (one, other))| {
            heading.column().is_some() && !is_name(heading) && *one != other
        })
    });
    Some(Realigned { cells, is_ambiguous })
}

struct Alignment<'s, 't> {
    line: &'t str,
    parts: &'s [Range<usize>],
    headings: &'s [Heading],
    delimiter: &'s str,
    favours_name: bool,
    cells: Vec<&'t str>,
    /// A column and a part from which the rest cannot be aligned.
    dead_ends: FxHashSet<(usize, usize)>,
}

impl Alignment<'_, '_> {
    /// Gives the parts from `first` on to the columns that have no cell yet.
    fn extend(&mut self, first: usize) -> bool {
        let column = self.cells.len();
        let Some(&heading) = self.headings.get(column) else { return first == self.parts.len() };
        if self.dead_ends.contains(&(column, first)) {
            return false;
        }
        let surplus = (self.parts.len() - first) - (self.headings.len() - column);
        let (most, longest_first) = match heading {
            Heading::Read(Column::JobName) => (surplus, self.favours_name),
            Heading::Read(Column::AllocTres | Column::ReqTres | Column::Tres)
                if self.delimiter == "," =>
            {
                (self.tres_entries(first).saturating_sub(1).min(surplus), true)
            }
            Heading::FreeText => (surplus, !self.favours_name),
            _ if self.may_hold_delimiter(heading) => (surplus, false),
            _ => (0, false),
        };
        for step in 0..=most {
            let last = first + if longest_first { most - step } else { step };
            let cell = self.line[self.parts[first].start..self.parts[last].end].trim();
            if is_void(cell) || can_hold(heading, cell) {
                self.cells.push(cell);
                if self.extend(last + 1) {
                    return true;
                }
                self.cells.pop();
            }
        }
        self.dead_ends.insert((column, first));
        false
    }

    /// How many parts in a row can be one list of TRES. A key that comes again begins the next.
    fn tres_entries(&self, first: usize) -> usize {
        let mut keys = Vec::new();
        for part in &self.parts[first..] {
            match self.line[part.clone()].split_once('=') {
                Some((key, _)) if !keys.contains(&key) => keys.push(key),
                _ => break,
            }
        }
        keys.len()
    }

    fn may_hold_delimiter(&self, heading: Heading) -> bool {
        use Column::{AllocGres, NodeList, Partition, ReqGres, State};
        match heading {
            Heading::List | Heading::Read(Partition | AllocGres | ReqGres) => self.delimiter == ",",
            Heading::Read(NodeList) => matches!(self.delimiter, "," | " "),
            Heading::Read(State) => self.delimiter == " ",
            _ => false,
        }
    }
}

/// Only the look of the cell counts here. It is read in earnest later.
fn can_hold(heading: Heading, cell: &str) -> bool {
    use Column::*;
    let begins_with_digit = cell.starts_with(|first: char| first.is_ascii_digit());
    let column = match heading {
        Heading::Read(column) => column,
        Heading::Number => return cell.bytes().all(|byte| byte.is_ascii_digit()),
        Heading::Duration => return begins_with_digit && cell.contains(':'),
        _ => return true,
    };
    match column {
        JobName | Name | Reservation | AllocGres | ReqGres => true,
        Cluster | User | Account | Partition => !cell.contains([' ', '=', '[', ']']),
        NodeList => !cell.contains('=') && cell.matches('[').count() == cell.matches(']').count(),
        Submit | Eligible | Start | End => begins_with_digit && cell.len() >= 9,
        Elapsed => begins_with_digit && cell.contains(':') && !cell.contains('T'),
        Timelimit | TimelimitRaw if cell.starts_with(['U', 'P']) => true,
        Timelimit => begins_with_digit && cell.contains(':'),
        JobId | JobIdRaw | ReqMem => begins_with_digit && !cell.contains(':'),
        TimelimitRaw | ReservationId | Id | ElapsedRaw | Priority | AllocCpus | ReqCpus
        | CpuTimeRaw | NNodes => {
            cell.bytes().all(|byte| byte.is_ascii_digit() || b".K".contains(&byte))
        }
        State => cell.starts_with(char::is_alphabetic) && !cell.contains('='),
        AllocTres | ReqTres | Tres => cell.split(',').all(|entry| entry.contains('=')),
    }
}
