//! Headings, paragraphs and tables, which the terminal and the page each draw in their own way.

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, presets};
use itertools::Itertools;

use crate::report::{printable, wrapped};

const WIDTH: u16 = 80;
const LONGEST_UNBROKEN_NAME: usize = 28;
/// A folded table has no more rows than this.
pub(super) const MAX_ROWS: usize = 20;

pub(in crate::report) enum Block {
    Heading(String),
    Paragraph(String),
    /// A name, and what there is to say of it.
    Note(String, String),
    Table(Table),
}

pub(in crate::report) struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        Self {
            header: header.iter().map(|&title| title.to_owned()).collect(),
            rows: rows.into_iter().collect(),
        }
    }

    /// Without the columns that have nothing in them.
    pub fn trimmed(self) -> Self {
        let is_used = (0..self.header.len())
            .map(|column| self.rows.iter().any(|row| !row[column].is_empty()));
        let is_used = is_used.collect_vec();
        let kept = |row: Vec<String>| {
            row.into_iter().zip(&is_used).filter(|(_, used)| **used).map(|(cell, _)| cell).collect()
        };
        Self { header: kept(self.header), rows: self.rows.into_iter().map(kept).collect() }
    }

    /// The first column names the rows, whatever it holds.
    pub fn is_numeric(&self, column: usize) -> bool {
        let is_number = |cell: &str| {
            cell.chars().all(|character| character.is_ascii_digit() || "+,.%?".contains(character))
        };
        column > 0 && self.rows.iter().all(|row| is_number(&row[column]))
    }

    pub fn text(&self) -> String {
        let clean = |row: &Vec<String>| {
            row.iter().map(|cell| printable(cell).replace('\n', " ")).collect_vec()
        };
        // A heading over numbers is stacked, so that the words in the other columns keep their
        // room.
        let stacked = |(column, title): (usize, String)| {
            if self.is_numeric(column) { title.replace(' ', "\n") } else { title }
        };
        let mut table = comfy_table::Table::new();
        table
            .load_style(presets::NOTHING)
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(WIDTH);
        table
            .set_header(clean(&self.header).into_iter().enumerate().map(stacked))
            .add_rows(self.rows.iter().map(clean));
        for (position, column) in table.column_iter_mut().enumerate() {
            column.set_padding((2, 0));
            if position == 0 && self.rows.iter().all(|row| row[0].len() <= LONGEST_UNBROKEN_NAME) {
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
            if self.is_numeric(position) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        table.trim_fmt() + "\n"
    }
}

pub(in crate::report) fn text(blocks: &[Block]) -> String {
    let mut text = String::new();
    for (position, block) in blocks.iter().enumerate() {
        let follows_table = position > 0 && matches!(blocks[position - 1], Block::Table(_));
        if position > 0 && (follows_table || matches!(block, Block::Heading(_))) {
            text.push('\n');
        }
        text += &match block {
            Block::Heading(words) => wrapped("", &format!("{words}:")),
            Block::Paragraph(words) => wrapped(if position == 0 { "" } else { "  " }, words),
            Block::Note(name, words) => wrapped("  - ", &format!("{name}: {words}")),
            Block::Table(table) => table.text(),
        };
    }
    text
}
