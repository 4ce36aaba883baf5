//! Keeps the comments of nodes and reservations on one line each. `scontrol` prints them as they
//! are, so their line breaks look like its own.

use std::borrow::Cow;
use std::io;
use std::process::Command;

use itertools::Itertools;

use super::client::{Budget, command, fresh_word};

/// `scontrol` indents the further lines of a node's reason like this.
const MORE_OF_REASON: &str = "\n          ";

/// Without what a terminal or the reader of a state would take for the end of a line.
pub(super) fn on_one_line(text: &str) -> Cow<'_, str> {
    if text.contains(char::is_control) {
        text.replace(char::is_control, " ").into()
    } else {
        text.into()
    }
}

/// The output with a fresh word after each time that Slurm itself printed, and that word.
pub(super) fn with_marked_times(
    budget: Budget,
    query: &mut Command,
) -> io::Result<(String, String)> {
    let mark = fresh_word();
    Ok((budget.output(query.env("SLURM_TIME_FORMAT", format!("%s{mark}")))?, mark))
}

/// Only a reservation's first line has times, and its comment comes last.
pub(super) fn reservations(budget: Budget, query: &mut Command) -> io::Result<String> {
    let (output, mark) = with_marked_times(budget, query)?;
    if !output.contains(&mark) {
        return Ok(output);
    }
    let lines = output.split('\n').collect_vec();
    let record = |lines: &[&str]| {
        let (fields, comment) = lines.split_at(
            lines.iter().position(|line| line.starts_with("   Comment=")).unwrap_or(lines.len()),
        );
        format!(
            "{}\n\n",
            format!("{}\n{}", fields.join("\n"), on_one_line(&comment.join(" "))).trim_end()
        )
    };
    Ok(lines.chunk_by(|_, next| !next.contains(&mark)).map(record).join("").replace(&mark, ""))
}

/// A node need not have any time. But with `-o`, only Slurm's own line breaks change, which shows
/// where a text ends.
pub(super) fn nodes(budget: Budget, query: &mut Command) -> io::Result<String> {
    let long = budget.output(query)?;
    let short = next_comment(&long)
        .and_then(|_| budget.output(&mut command("scontrol -a -d -o show nodes")).ok());
    let mut rest = long.as_str();
    let mut short = short.as_deref().unwrap_or_default();
    let mut text = String::new();
    let fields = |text: &str| {
        text.replace(MORE_OF_REASON, " ")
            .replace(|letter: char| letter.is_control() && letter != '\n', " ")
    };
    while let Some((at, key)) = next_comment(rest) {
        let (before, comment) = rest.split_at(at + "\n  ".len());
        // A reason can hold the key too, so a few places are tried.
        let ends = short
            .match_indices(key)
            .take(4)
            .find_map(|(start, _)| Some((start, shared_text(comment, &short[start..])?)));
        let length = ends.map(|(_, length)| length).or(comment.find('\n')).unwrap_or(comment.len());
        short = &short[ends.map_or(0, |(start, length)| start + length)..];
        text += &(fields(before) + &on_one_line(&comment[..length]));
        rest = &comment[length..];
    }
    Ok(text + &fields(rest))
}

/// Where the next line with a node's comment or extra data begins, and its key with the space
/// before it.
fn next_comment(text: &str) -> Option<(usize, &'static str)> {
    let key_at = |at: usize| {
        [" Comment=", " Extra="].into_iter().find(|key| text[at + "\n  ".len()..].starts_with(key))
    };
    text.match_indices("\n   ").find_map(|(at, _)| Some((at, key_at(at)?)))
}

/// The length of what both begin with, if a line of `long` ends there.
fn shared_text(long: &str, short: &str) -> Option<usize> {
    let length = long.bytes().zip(short.bytes()).take_while(|(one, other)| one == other).count();
    // Both have a line break at the end of a record.
    long.get(length..)?
        .starts_with('\n')
        .then(|| long[..length].strip_suffix('\n').map_or(length, str::len))
}
