//! Finds the tables in a text, among titles and prompts, and cuts their lines into cells.

use std::ops::Range;

use itertools::Itertools;
use memchr::memmem::Finder;

use super::columns::{self, Heading, Row};
use super::realign::realign;
use super::rows::RowReader;
use super::section;
use crate::input::text::{lines, offset_in};
use crate::input::{InputError, Source, limits};

/// A user's own text in a cell is followed over this many line breaks.
const MOST_BREAKS_IN_A_ROW: usize = 200;

struct Table {
    headings: Vec<Heading>,
    layout: Layout,
}

enum Layout {
    Delimited {
        delimiter: String,
        finder: Box<Finder<'static>>,
    },
    /// The bytes of each column, as the dashes under the header show them.
    Padded(Vec<Range<usize>>),
    /// Runs of spaces, as `column -t` leaves them.
    Spaced,
}

pub(super) fn read(source: &Source, reader: &mut RowReader<'_>) -> Result<(), InputError> {
    let text = &source.text;
    let mut table: Option<Table> = None;
    let mut parts = Vec::new();
    let mut numbered = lines(text).enumerate().peekable();
    while let Some((number, mut line)) = numbered.next() {
        let refusal = |cause: String| source.error_at(number, cause);
        // Every row has a digit, and so most lines need no closer look.
        if table.is_none() || !line.bytes().any(|byte| byte.is_ascii_digit()) {
            let next = numbered.peek().map_or("", |(_, next)| next);
            if let Some(found) = Table::from_header(line, next) {
                reader
                    .begin_table(&found.row(found.headings.iter().map(|_| "")))
                    .map_err(refusal)?;
                table = Some(found);
                continue;
            }
            if !line.contains(char::is_alphanumeric) {
                continue;
            }
        }
        if let Some(period) = section::asked_period(line) {
            reader.was_asked_about(period);
            continue;
        }
        let Some(table) = &table else { continue };
        table.cut(line, &mut parts);
        if table.is_short(line, &parts) && is_chatter(line, parts.len()) {
            continue;
        }
        let may_break = matches!(table.layout, Layout::Delimited { .. })
            && parts.len() < table.headings.len()
            && table.headings.iter().any(|heading| heading.is_free_text());
        let first_parts = parts.len();
        for _ in 0..if may_break { MOST_BREAKS_IN_A_ROW } else { 0 } {
            let Some((_, next)) = numbered.next_if(|_| parts.len() < table.headings.len()) else {
                break;
            };
            line = &text[offset_in(text, line)..offset_in(text, next) + next.len()];
            table.cut(line, &mut parts);
        }
        // What follows a row that was cut short is no continuation, and does not add up with it.
        if may_break && parts.len() != table.headings.len() {
            return Err(refusal(table.miscount(first_parts)));
        }
        table.add(line, &parts, reader).map_err(refusal)?;
    }
    if table.is_some() {
        return Ok(());
    }
    let cause = "holds neither a table of `sacct` or `sacctmgr show reservation` with its header, \
                 nor the output of `sacct --json`.";
    Err(InputError::new(&source.name, format!("{cause} {}", columns::advice())))
}

/// A prompt, a comment or a message, as opposed to a row that is cut short.
fn is_chatter(line: &str, parts: usize) -> bool {
    let line = line.trim_start();
    let first_word = line.split(' ').next().unwrap_or_default();
    line.starts_with(['$', '#', '['])
        || first_word.starts_with("sacct")
        || first_word.contains('@')
        || (parts == 1 && line.contains(' ') && line.starts_with(char::is_alphabetic))
}

impl Table {
    fn from_header(line: &str, next: &str) -> Option<Self> {
        let is_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        if line.len() > limits::HISTORY_HEADER_BYTES {
            return None;
        }
        let between = line.trim_matches(|letter| !is_word(letter)).split(is_word);
        let between = between.filter(|text| !text.is_empty()).collect_vec();
        let marks = between.iter().map(|text| text.trim_matches([' ', '"']));
        let delimiter = marks.filter(|mark| !mark.is_empty()).min_by_key(|mark| mark.len());
        let is_underlined = next.contains('-') && next.bytes().all(|byte| b" -".contains(&byte));
        let delimited = |delimiter: &str| Layout::Delimited {
            delimiter: delimiter.to_owned(),
            finder: Box::new(Finder::new(delimiter).into_owned()),
        };
        let layout = match delimiter {
            _ if is_underlined && delimiter.is_none_or(|mark| mark == "+") => {
                let dashes = next.split(' ').filter(|run| !run.is_empty());
                let spans =
                    dashes.map(|run| offset_in(next, run)..offset_in(next, run) + run.len());
                Layout::Padded(spans.collect())
            }
            Some(delimiter) => delimited(delimiter),
            None if between.iter().all(|text| *text == " ") => delimited(" "),
            None => Layout::Spaced,
        };
        let mut table = Self { headings: Vec::new(), layout };
        let mut parts = Vec::new();
        table.cut(line, &mut parts);
        let names = parts.iter().map(|part| line[part.clone()].trim_matches([' ', '"', '\t', '#']));
        let is_heading = |name: &str| name.chars().all(|letter| is_word(letter) || letter == '+');
        table.headings = names.clone().map(Heading::of).collect();
        let known = table.headings.iter().filter_map(|heading| heading.column()).count();
        // A title such as "Jobs by user and account" has such words too, but mostly others.
        let is_prose = delimiter.is_none() && !is_underlined && 2 * known <= parts.len();
        (known >= 2 && !is_prose && names.into_iter().all(is_heading)).then_some(table)
    }

    fn cut(&self, line: &str, parts: &mut Vec<Range<usize>>) {
        parts.clear();
        match &self.layout {
            Layout::Delimited { delimiter, finder } => {
                let mut start = 0;
                let mut end_at = |end: usize| {
                    parts.push(start..end);
                    start = end + delimiter.len();
                };
                match delimiter.as_bytes() {
                    &[byte] => memchr::memchr_iter(byte, line.as_bytes()).for_each(&mut end_at),
                    _ => finder.find_iter(line.as_bytes()).for_each(&mut end_at),
                }
                end_at(line.len());
            }
            Layout::Padded(spans) => {
                // `sacct` counts bytes, and may have cut a letter in two.
                let at = |offset: usize| {
                    (offset..line.len()).find(|&at| line.is_char_boundary(at)).unwrap_or(line.len())
                };
                parts.extend(spans.iter().map(|span| at(span.start)..at(span.end)));
            }
            Layout::Spaced => {
                let words = line.split_ascii_whitespace();
                parts.extend(
                    words.map(|word| offset_in(line, word)..offset_in(line, word) + word.len()),
                );
            }
        }
    }

    fn is_short(&self, line: &str, parts: &[Range<usize>]) -> bool {
        match &self.layout {
            Layout::Padded(_) => !is_aligned(line, parts) || parts[parts.len() - 1].is_empty(),
            _ => parts.len() < self.headings.len(),
        }
    }

    fn row<'t>(&self, cells: impl IntoIterator<Item = &'t str>) -> Row<'t> {
        let pairs = self.headings.iter().zip(cells);
        Row::of(pairs.filter_map(|(heading, cell)| Some((heading.column()?, cell.trim_ascii()))))
    }

    fn add(
        &self,
        line: &str,
        parts: &[Range<usize>],
        reader: &mut RowReader<'_>,
    ) -> Result<(), String> {
        let columns = self.headings.len();
        let cells = parts.iter().map(|part| &line[part.clone()]);
        let delimiter = match &self.layout {
            Layout::Delimited { delimiter, .. } => delimiter,
            Layout::Padded(_) if !is_aligned(line, parts) => {
                let cause = "this row is not in line with the dashes under its header.";
                return Err(format!("{cause} {}", columns::advice()));
            }
            _ if parts.len() == columns => return reader.add(&self.row(cells)),
            _ => return Err(self.miscount(parts.len())),
        };
        if let Some(record) = unquoted(line, delimiter).filter(|record| record.len() == columns) {
            return reader.add(&self.row(&record));
        }
        if parts.len() == columns {
            return reader.add(&self.row(cells));
        }
        let may_realign = (columns..=columns + limits::DELIMITERS_IN_CELLS).contains(&parts.len());
        let found = may_realign.then(|| realign(line, parts, &self.headings, delimiter)).flatten();
        let found = found.ok_or_else(|| self.miscount(parts.len()))?;
        reader.ambiguous_rows += usize::from(found.is_ambiguous);
        reader.add(&self.row(found.cells))
    }

    fn miscount(&self, cells: usize) -> String {
        let columns = self.headings.len();
        let question = if cells < columns {
            "is it wrapped or cut short?"
        } else {
            "no column of it can hold the delimiters that are too many."
        };
        format!("this row has {cells} cells and its header {columns}; {question}")
    }
}

/// Whether there is a space between each two columns.
fn is_aligned(line: &str, parts: &[Range<usize>]) -> bool {
    let mut gaps = parts.iter().tuple_windows().map(|(one, next)| &line[one.end..next.start]);
    gaps.all(|gap| gap.trim_ascii().is_empty())
}

/// The cells of a line that a spreadsheet has saved, if it has quoted any.
fn unquoted(line: &str, delimiter: &str) -> Option<csv::StringRecord> {
    let &[delimiter] = delimiter.as_bytes() else { return None };
    memchr::memchr(b'"', line.as_bytes())?;
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).delimiter(delimiter).buffer_capacity(line.len() + 1);
    builder.from_reader(line.as_bytes()).into_records().next()?.ok()
}
