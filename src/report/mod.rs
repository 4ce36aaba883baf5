//! Results as text, JSON, CSV, HTML, metrics and shell scripts. Nothing is decided here.

pub(crate) mod audit;
mod changes;
mod conflict;
pub(crate) mod explanation;
mod frame;
pub(crate) mod html;
mod impact;
pub(crate) mod json;
mod maintenance;
mod mark;
pub(crate) mod metrics;
mod owner;
mod picture;
pub(crate) mod requests;
mod rows;
pub(crate) mod script;
pub(crate) mod show;
pub(crate) mod study;
pub(crate) mod text;
pub(crate) mod workload;

use crate::wording::{counted, listed};

/// Names from the state can hold control characters, which a terminal would obey.
pub(crate) fn printable(text: &str) -> String {
    text.chars()
        .map(|character| if character.is_control() && character != '\n' { '?' } else { character })
        .collect()
}

/// A paragraph within 80 columns. `lead` starts its first line, and as many spaces start the
/// others.
fn wrapped(lead: &str, text: &str) -> String {
    let indent = " ".repeat(lead.chars().count());
    let options = textwrap::Options::new(80)
        .initial_indent(lead)
        .subsequent_indent(&indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&printable(text), options) + "\n"
}

/// Commands and conf lines are not wrapped, so that each can be copied whole.
fn lines<'a>(indent: &str, lines: impl IntoIterator<Item = &'a String>) -> String {
    lines.into_iter().map(|line| format!("{indent}{}\n", printable(line))).collect()
}

fn precision(exact: bool) -> &'static str {
    if exact { "exact" } else { "estimated" }
}
