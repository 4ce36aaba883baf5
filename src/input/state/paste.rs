//! Mends a state that was copied from a terminal or a mail. Every line keeps its number.
//!
//! A terminal wraps a line at its last column, even in the middle of a number, and the first half
//! would be read as the whole. Finding such breaks takes a guess, so only saved states come through
//! here. Live output, request files and typed commands never do.

use itertools::Itertools;

use super::formats::{holds_scontrol_records, is_field};
use crate::input::Source;
use crate::input::text::lines;

/// The text as Slurm printed it, as far as that can be told.
pub(super) fn pasted_state(source: Source) -> Source {
    if !may_have_broken_words(&source.text) || !holds_scontrol_records(&source.text) {
        return source;
    }
    match mend_broken_words(&source.text) {
        Some(text) => Source { text, ..source },
        None => source,
    }
}

/// Whether a line would be broken if it were the widest.
fn may_have_broken_words(text: &str) -> bool {
    let mut pairs = lines(text).tuple_windows();
    pairs.any(|(line, next)| {
        !line.is_empty() && !next.starts_with(' ') && is_broken(line, next, columns(line))
    })
}

/// Moves the rest of each broken word back up. `None` if no word is broken.
fn mend_broken_words(text: &str) -> Option<String> {
    let width = terminal_width(text);
    if !is_wrapped_at(text, width) {
        return None;
    }
    let mut mended = String::with_capacity(text.len());
    // The line breaks inside a word go after it, so that later lines keep their numbers.
    let mut owed_breaks = 0;
    let mut previous = String::new();
    for (number, line) in lines(text).enumerate() {
        let previous_is_full = columns(&previous) >= width;
        let (tail, rest) = if is_broken(&previous, line, width) {
            line.split_at(line.find(char::is_whitespace).unwrap_or(line.len()))
        } else {
            ("", line)
        };
        mended.push_str(tail);
        owed_breaks += usize::from(number > 0);
        if !tail.is_empty() && rest.is_empty() && previous_is_full && columns(line) == width {
            // The word goes on for yet another line. The `=` makes this line count as a value.
            previous = format!("={}", line.chars().skip(1).collect::<String>());
            continue;
        }
        mended.extend(std::iter::repeat_n('\n', std::mem::take(&mut owed_breaks)));
        mended.push_str(rest);
        line.clone_into(&mut previous);
    }
    Some(mended)
}

/// If the text was wrapped at all, its widest line of fields is as wide as the terminal.
fn terminal_width(text: &str) -> usize {
    let widest = |width: usize, line: &str| {
        if line.len() > width && line.contains('=') { width.max(columns(line)) } else { width }
    };
    lines(text).fold(0, widest)
}

fn is_wrapped_at(text: &str, width: usize) -> bool {
    let mut breaks = lines(text)
        .tuple_windows()
        .filter(|(line, next)| !next.starts_with(' ') && is_broken(line, next, width));
    let Some((_, after_first)) = breaks.next() else { return false };
    // One capitalised word after the longest line is more likely the mail's own text.
    !after_first.starts_with(|first: char| first.is_ascii_uppercase()) || breaks.next().is_some()
}

fn columns(line: &str) -> usize {
    if line.is_ascii() { line.len() } else { line.chars().count() }
}

/// Whether the last word of `line` goes on at the start of `next`.
fn is_broken(line: &str, next: &str, width: usize) -> bool {
    let first = next.split(char::is_whitespace).next().unwrap_or_default();
    // In the configuration, a capital begins the next setting.
    let is_setting = || {
        next.contains(" = ")
            && first.starts_with(|first: char| first.is_ascii_uppercase() || first == '=')
    };
    // A table of `sacctmgr` follows its command or its own rows, however long those are.
    let are_rows = || {
        first.contains('|')
            && (line.contains("sacctmgr ")
                || line.split(' ').next().is_some_and(|row| row.contains('|')))
    };
    if first.is_empty()
        || first.starts_with(['$', '#', '`', '{', '}'])
        || is_setting()
        || are_rows()
    {
        return false;
    }
    let last = line.rsplit(char::is_whitespace).next().unwrap_or_default();
    let begins_statement = ["name=", "nodename=", "autodetect="]
        .iter()
        .any(|key| first.to_ascii_lowercase().starts_with(key));
    let full =
        columns(line) == width && !last.is_empty() && !last.ends_with('\\') && !stands_alone(next);
    if last.contains(['=', ',']) || line.contains(" = ") {
        // Word processors also break after a hyphen or a comma.
        (full || (last.ends_with(['-', ',']) && is_field(last)))
            && !is_field(first)
            && !begins_statement
            && last != "="
    } else {
        full && if is_field(first) {
            is_split_key(last, first)
        } else {
            first.contains('=') && !begins_statement
        }
    }
}

/// Whether the line is a command or a message of its own, and so continues nothing.
fn stands_alone(line: &str) -> bool {
    line.starts_with("No ")
        || ["scontrol ", "]# ", "$ ", "Gres Name="].iter().any(|sign| line.contains(sign))
}

/// `Alloc` and `Mem=4` are one field, but a job called `Two Words` ends before `UserId=`.
fn is_split_key(last: &str, first: &str) -> bool {
    let follows_free_text =
        ["UserId=", "SLUID=", "WorkDir=", "RealMemory=", "NodeName=", "JobId=", "Std"];
    is_field(&format!("{last}{first}"))
        && (matches!(last, "Array" | "Het")
            || !follows_free_text.iter().any(|key| first.starts_with(key)))
}
