//! Splits a row into cells. Slurm neither quotes nor escapes, so a cell can be empty, hold the
//! separator, or run into the next one. A split is taken only if every cell is of its column's
//! kind, and no other split would read differently.

use std::ops::Range;

use itertools::Itertools;

use super::columns::Meaning;
use crate::input::text::offset_in;

/// Trying every split is exponential, so a row that needs more than this many steps is given up on.
const MOST_STEPS: usize = 20_000;

/// The width of a column of `-O` unless another is asked for.
const DEFAULT_WIDTH: usize = 20;
/// No value of Slurm's has more separators in it than this.
const MOST_PIECES_IN_A_CELL: usize = 64;

pub(super) struct Column {
    meaning: Meaning,
    heading: String,
    /// Of the heading, in characters.
    span: Range<usize>,
}

impl Column {
    pub fn new(meaning: Meaning, line: &str, heading: &str) -> Self {
        let start = line[..offset_in(line, heading)].chars().count();
        Self { meaning, heading: heading.to_owned(), span: start..start + heading.len() }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub meaning: Meaning,
    pub text: &'a str,
    /// It takes up the whole width of its column, at which Slurm cuts a value short.
    pub is_full: bool,
}

impl<'a> Cell<'a> {
    pub fn whole(meaning: Meaning, text: &'a str) -> Self {
        Self { meaning, text, is_full: false }
    }
}

pub(super) struct Layout {
    columns: Vec<Column>,
    /// Empty if only spaces part the columns.
    separators: Vec<char>,
    /// Spaces line the cells up under their headings.
    is_padded: bool,
}

impl Layout {
    pub fn new(mut columns: Vec<Column>, line: &str, words: &[&str]) -> Self {
        let gaps = words
            .iter()
            .tuple_windows()
            .map(|(word, next)| &line[offset_in(line, word) + word.len()..offset_in(line, next)]);
        let separators = gaps
            .clone()
            .flat_map(str::chars)
            .filter(|character| !matches!(character, ' ' | '"'))
            .unique()
            .collect_vec();
        // `squeue -o %all` of some releases has a column without a heading.
        for (position, gap) in gaps.clone().enumerate().collect_vec().into_iter().rev() {
            for _ in 1..gap.matches('|').count() {
                let span = columns[position].span.clone();
                columns.insert(
                    position + 1,
                    Column { meaning: Meaning::Other, heading: String::new(), span },
                );
            }
        }
        Self {
            columns,
            is_padded: separators.is_empty()
                && (gaps.clone().any(|gap| gap.len() > 1) || line.starts_with(' ')),
            separators,
        }
    }

    pub fn split<'a>(&self, line: &'a str) -> Result<Vec<Cell<'a>>, String> {
        let pieces = self.pieces(line);
        let fits = |cells: &Vec<&str>| self.misfit(cells).is_none();
        let one_each = Some(pieces.iter().map(|piece| bare(piece)).collect_vec())
            .filter(|cells| cells.len() == self.columns.len());
        let lined_up = self.is_padded.then(|| self.by_position(line)).flatten();
        // Words parted by spaces can be right in number by chance, when one cell is empty and
        // another has two.
        let by_words = || {
            self.is_padded.then(|| self.by_nearest_heading(line, &pieces)).flatten().filter(fits)
        };
        let cells =
            match by_words().or(one_each.clone().filter(fits)).or(lined_up.clone().filter(fits)) {
                Some(cells) => cells,
                None => self.by_kinds(line, &pieces).map_err(|cause| {
                    let likeliest =
                        one_each.or(lined_up.filter(|_| pieces.len() < self.columns.len()));
                    likeliest.and_then(|cells| self.misfit(&cells)).unwrap_or(cause)
                })?,
            };
        let cell = |(position, (column, text)): (usize, (&Column, &'a str))| {
            let width =
                self.columns.get(position + 1).map(|next| next.span.start - column.span.start);
            let is_cut_heading = column.heading == "AVAIL_FE" && text.len() == column.heading.len();
            let is_full = self.is_padded
                && width.map_or(text.len() == DEFAULT_WIDTH, |width| {
                    text.len() + usize::from(width != DEFAULT_WIDTH) >= width
                        && width > column.span.len() + 1
                });
            Cell { meaning: column.meaning, text, is_full: is_full || is_cut_heading }
        };
        Ok(self.columns.iter().zip(cells).enumerate().map(cell).collect())
    }

    /// Whether a line that cannot be split is a damaged row, and not text that follows the table.
    pub fn resembles_row(&self, text: &str, follows_row: bool) -> bool {
        let pieces = self.pieces(text);
        let is_cell = |piece: &&&str| {
            let mut meanings = self.columns.iter().map(|column| column.meaning);
            !piece.is_empty()
                && meanings.any(|meaning| meaning.is_distinctive() && meaning.admits(bare(piece)))
        };
        let found = pieces.iter().filter(is_cell).count();
        let has_digit = text.contains(|character: char| character.is_ascii_digit());
        let words = pieces.iter().filter(|piece| piece.chars().all(char::is_lowercase)).count();
        let is_sentence = words > 3 || (words > 1 && text.starts_with(char::is_uppercase));
        let is_pair = text.split([' ', '|']).next().is_some_and(|first| first.contains('='));
        let distinctive =
            self.columns.iter().filter(|column| column.meaning.is_distinctive()).count();
        let begins_as_row = pieces.first().is_some_and(|first| {
            self.columns[0].meaning.admits(bare(first))
                && (!is_sentence || first.contains(char::is_numeric))
        });
        !is_pair
            && has_digit
            && ((follows_row && !is_sentence)
                || (begins_as_row && found > 1 && found * 2 >= distinctive))
    }

    fn misfit(&self, cells: &[&str]) -> Option<String> {
        let (column, cell) =
            self.columns.iter().zip(cells).find(|(column, cell)| !column.meaning.admits(cell))?;
        Some(format!(
            "`{cell}` cannot be a value of {}; is it cut short? A separator keeps values whole, \
             as in `-o '%N|%G'` or `-O 'NodeList:|,Gres:|'`",
            column.heading
        ))
    }

    /// The row, cut at each separator outside brackets and quotes.
    fn pieces<'a>(&self, line: &'a str) -> Vec<&'a str> {
        if self.separators.is_empty() {
            return line.split_whitespace().collect();
        }
        let nests = self.separators.iter().any(|separator| ",:".contains(*separator));
        let mut depth = 0_usize;
        let mut quoted = false;
        let is_separator = |character: char| {
            match character {
                '(' | '[' if nests => depth += 1,
                ')' | ']' => depth = depth.saturating_sub(1),
                '"' if nests => quoted = !quoted,
                _ => {}
            }
            depth == 0 && !quoted && self.separators.contains(&character)
        };
        let mut pieces = line.split(is_separator).collect_vec();
        // A table can have a border.
        pieces.pop_if(|last| last.trim().is_empty());
        if self.columns[0].span.start > 0
            && pieces.len() > self.columns.len()
            && pieces[0].trim().is_empty()
        {
            pieces.remove(0);
        }
        pieces.extend(
            (pieces.len() + 1 == self.columns.len()
                && line.trim_end_matches(' ').ends_with(self.separators.as_slice()))
            .then(|| &line[line.len()..]),
        );
        pieces
    }

    /// Cuts at the start of each heading, which is right for `-O`, whose cells can touch. `None` if
    /// that would cut a word that does not fill its column, as it does where cells are aligned to
    /// the right.
    fn by_position<'a>(&self, line: &'a str) -> Option<Vec<&'a str>> {
        let byte = |column: &Column| {
            line.char_indices().nth(column.span.start).map_or(line.len(), |(at, _)| at)
        };
        let cuts = [0].into_iter().chain(self.columns[1..].iter().map(byte)).chain([line.len()]);
        let cell = |(start, end): (usize, usize)| {
            let cuts_word = !line[start..end].ends_with(' ')
                && line[end..].starts_with(|next: char| next != ' ');
            (!cuts_word || !line[start..end].contains(' ')).then(|| line[start..end].trim())
        };
        cuts.tuple_windows().map(cell).collect()
    }

    /// Gives each cell the words that start or end where its heading does. `None` if a word does
    /// neither.
    fn by_nearest_heading<'a>(&self, line: &'a str, words: &[&'a str]) -> Option<Vec<&'a str>> {
        let mut cells = vec![""; self.columns.len()];
        for word in words.iter().filter(|_| line.is_ascii()) {
            let span = offset_in(line, word)..offset_in(line, word) + word.len();
            let position = self.columns.iter().position(|column| {
                column.span.start == span.start || column.span.end == span.end
            })?;
            let runs_on =
                self.columns.get(position + 1).is_some_and(|next| span.end > next.span.start);
            if runs_on || !std::mem::replace(&mut cells[position], word).is_empty() {
                return None;
            }
        }
        line.is_ascii().then_some(cells)
    }

    fn by_kinds<'a>(&self, line: &'a str, pieces: &[&'a str]) -> Result<Vec<&'a str>, String> {
        let mut search = SplitSearch { layout: self, line, steps: 0, found: Vec::new() };
        search.extend(&mut Vec::new(), pieces);
        let differs = |one: &[&str], other: &[&str]| {
            self.columns
                .iter()
                .zip(one.iter().zip(other))
                .any(|(column, (one, other))| column.meaning.is_read() && one != other)
        };
        // A cell is taken to be empty only where nothing else will do.
        let fullest = search
            .found
            .into_iter()
            .min_set_by_key(|cells| cells.iter().filter(|cell| cell.is_empty()).count());
        match fullest.split_first() {
            Some((first, others))
                if search.steps < MOST_STEPS
                    && others.iter().all(|other| !differs(first, other)) =>
            {
                Ok(first.clone())
            }
            Some(_) => Err("this row can be split into the header's columns in more than one \
                            way; print it with | between them"
                .into()),
            None => Err(format!(
                "this row does not fit the header's {} columns; is it cut short or wrapped?",
                self.columns.len()
            )),
        }
    }
}

fn bare(piece: &str) -> &str {
    piece.trim().trim_matches('"')
}

/// Tries each way to deal a row's pieces out to its columns.
struct SplitSearch<'l, 'a> {
    layout: &'l Layout,
    line: &'a str,
    steps: usize,
    found: Vec<Vec<&'a str>>,
}

impl<'a> SplitSearch<'_, 'a> {
    fn extend(&mut self, cells: &mut Vec<&'a str>, pieces: &[&'a str]) {
        let Some(column) = self.layout.columns.get(cells.len()) else {
            return self.found.extend(pieces.is_empty().then(|| cells.clone()));
        };
        let by_spaces = self.layout.separators.is_empty();
        let may_be_empty = by_spaces
            && matches!(column.meaning, Meaning::NodesOrReason | Meaning::Nodes | Meaning::Other);
        let is_single = matches!(
            column.meaning,
            Meaning::Word("Partitions" | "PartitionState" | "UserId" | "Account" | "Version")
        );
        let most = if is_single { 1 } else { MOST_PIECES_IN_A_CELL };
        for taken in usize::from(!may_be_empty)..=pieces.len().min(most) {
            let span = pieces[..taken].first().zip(pieces[..taken].last());
            let cell = span.map_or("", |(first, last)| {
                bare(
                    &self.line
                        [offset_in(self.line, first)..offset_in(self.line, last) + last.len()],
                )
            });
            self.steps += 1;
            if self.steps < MOST_STEPS && column.meaning.admits(cell) {
                cells.push(cell);
                self.extend(cells, &pieces[taken..]);
                cells.pop();
            }
        }
    }
}
