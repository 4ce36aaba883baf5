//! What every page has, and the parts that pages are made of.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::cluster::{Cluster, StateGap, Warning};
use crate::report::frame::{Detail, merged_warnings};
use crate::report::printable;
use crate::report::study::sheet::{Block, Table};

/// The browser itself then refuses to load anything.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
/// A longer list is folded after this many.
const ITEMS_SHOWN: usize = 8;

pub(in crate::report) struct Page<'p> {
    pub cluster: &'p Cluster,
    pub title: &'p str,
    /// The answer, in a sentence or two.
    pub lead: &'p str,
    pub warnings: &'p [Warning],
}

impl Page<'_> {
    pub fn around(&self, body: Markup) -> String {
        let cluster = self.cluster;
        let when = cluster.clock.local(cluster.now()).strftime("%a %Y-%m-%d %H:%M %:z").to_string();
        let gaps = cluster.gaps.iter().map(StateGap::cited).collect();
        let context = format!("{}, Slurm {}, as of {when}", cluster.name, cluster.release);
        let body = html! {
            (body)
            (list("Warnings", merged_warnings(self.warnings, Detail::Folded)))
            (list("Assumed or missing", gaps))
        };
        frame(self.title, &cluster.name, &context, self.lead, body)
    }
}

/// A whole page. `subject` follows the title in the browser's tab, and `context` stands above it.
pub(in crate::report) fn frame(
    title: &str,
    subject: &str,
    context: &str,
    lead: &str,
    body: Markup,
) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " - " (subject) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header { p.context { (context) } h1 { (title) } p.lead { (lead) } }
                main { (body) }
                footer {
                    "Made by scarve " (env!("CARGO_PKG_VERSION"))
                    ", which has changed nothing on the cluster."
                }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    // The page may well be sent to a terminal by mistake.
    printable(&page.into_string()) + "\n"
}

fn list(title: &str, items: Vec<String>) -> Markup {
    let (shown, folded) = items.split_at(items.len().min(ITEMS_SHOWN));
    html! {
        @if !items.is_empty() { h2 { (title) } ul { @for item in shown { li { (item) } } } }
        @if !folded.is_empty() {
            details {
                summary { (folded.len()) " more" }
                ul { @for item in folded { li { (item) } } }
            }
        }
    }
}

pub(in crate::report) fn blocks(blocks: &[Block]) -> Markup {
    html! {
        @for block in blocks {
            @match block {
                Block::Heading(words) => h2 { (words) },
                Block::Paragraph(words) => p { (words) },
                Block::Note(name, words) => p.note { b { (name) ":" } " " (words) },
                Block::Table(rows) => (table(rows)),
            }
        }
    }
}

pub(super) fn table(table: &Table) -> Markup {
    let is_numeric: Vec<bool> =
        (0..table.header.len()).map(|column| table.is_numeric(column)).collect();
    html! {
        div.scroll { table {
            thead { tr {
                @for (title, &numeric) in table.header.iter().zip(&is_numeric) {
                    th.number[numeric] { (title) }
                }
            } }
            tbody { @for row in &table.rows { tr {
                @for (column, cell) in row.iter().enumerate() {
                    @if column == 0 {
                        th scope="row" { (cell) }
                    } @else if table.header[column] == "Fits" {
                        td { (verdict(cell)) }
                    } @else {
                        td.number[is_numeric[column]] { (cell) }
                    }
                }
            } } }
        } }
    }
}

/// `yes`, `no` or `unknown`, told apart by a sign as well as by colour.
pub(super) fn verdict(word: &str) -> Markup {
    html! { span.verdict.(word) { (word) } }
}

pub(in crate::report) fn commands(lines: &[String]) -> Markup {
    html! { div.commands { button type="button" hidden { "Copy" } pre { (lines.join("\n")) } } }
}

/// A share of a width, for a `style`.
pub(super) fn percent(part: f64, whole: f64) -> String {
    format!("{:.2}%", 100.0 * part / whole.max(1.0))
}
