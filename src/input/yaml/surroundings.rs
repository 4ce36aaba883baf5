//! Tells a file's YAML from the text around it, such as mail headers, code fences and a signature.
//!
//! No line is dropped in silence. One that could be a key is an error, and the others are named in
//! a warning.

use std::ops::Range;

use itertools::Itertools;

use super::keys::Keys;
use crate::input::{InputError, Source};
use crate::wording::near_miss;

/// These look like keys, and some are keys of a study too, but with a capital they begin a mail.
const MAIL_HEADERS: [&str; 8] = ["Cc", "Date", "From", "Re", "Sent", "Subject", "Title", "To"];
/// A signature's links begin like keys.
const LINK_SCHEMES: [&str; 2] = ["mailto", "tel"];
/// Ordinary words are one slip away from a shorter key, as `Notes` is from `nodes`.
const SHORTEST_DISTINCTIVE_KEY: usize = 6;
const QUOTES: [char; 2] = ['"', '\''];
/// What people type after a key by mistake for a colon. The last is the colon of Asian keyboards.
const WRONG_SEPARATORS: [char; 5] = ['=', ';', '[', '{', '\u{ff1a}'];
/// The warning quotes this many characters of the first line that was skipped.
const LONGEST_QUOTE: usize = 60;

pub(super) struct Parts {
    /// The text with spaces for tabs and with the skipped lines left blank.
    pub yaml: String,
    pub warning: Option<String>,
}

/// `keys` are those of the file's top level.
pub(super) fn split(source: &Source, keys: &Keys, tab_width: usize) -> Result<Parts, InputError> {
    let mut lines = source.text.lines().map(|line| without_tabs(line, tab_width)).collect_vec();
    let http_headers = http_header_count(&lines);
    let yaml = yaml_lines(&lines, http_headers, &keys.names());
    let outside = (0..yaml.start).chain(yaml.end..lines.len());
    let skipped = outside.clone().filter(|&number| says_something(&lines[number])).collect_vec();
    if !skipped.is_empty() {
        let known = keys.names_at_any_depth();
        for &number in skipped.iter().filter(|&&number| number >= http_headers) {
            if let Some(cause) = objection(lines[number].trim(), &known) {
                return Err(source.error_at(number, cause));
            }
        }
    }
    let warning = warning(&source.name, &lines, &skipped);
    for number in outside {
        lines[number].clear();
    }
    Ok(Parts { yaml: lines[..yaml.end].join("\n"), warning })
}

/// HTTP/2 spells its headers as YAML spells keys, so only their place tells them apart.
fn http_header_count(lines: &[String]) -> usize {
    if !lines.first().is_some_and(|line| line.starts_with("HTTP/")) {
        return 0;
    }
    lines.iter().position(|line| line.trim().is_empty()).unwrap_or(0)
}

/// The YAML runs from the first top-level key to the first line at that margin which is not YAML.
/// Where more YAML lies beyond either end, nothing is cut there, and the parser names the mistake.
fn yaml_lines(lines: &[String], http_headers: usize, top_keys: &[&str]) -> Range<usize> {
    let has_top_key = |line: &String| {
        key_of(line).is_some_and(|key| top_keys.iter().any(|top| top.eq_ignore_ascii_case(key)))
    };
    let Some(first) = lines.iter().position(has_top_key) else { return 0..lines.len() };
    let margin = indent(&lines[first]);
    let continues_yaml = |line: &String| {
        let text = line.trim();
        indent(line) > margin
            || text.is_empty()
            || text.starts_with(['#', '}', ']'])
            || text.starts_with("- ")
            || looks_like_yaml(line)
            || has_top_key(line)
    };
    let end = first + lines[first..].iter().take_while(|line| continues_yaml(line)).count();
    let holds_yaml = |lines: &[String]| lines.iter().any(|line| looks_like_yaml(line));
    let start = if holds_yaml(&lines[http_headers.min(first)..first]) { 0 } else { first };
    let end = if holds_yaml(&lines[end..]) { lines.len() } else { end };
    start..end
}

/// Blank lines, comments and the marks around a YAML document say nothing that could be lost.
fn says_something(line: &str) -> bool {
    let text = line.trim();
    !matches!(text, "" | "---" | "...") && !text.starts_with('#') && !text.starts_with("%YAML")
}

/// Why this line outside the YAML cannot be skipped, if it could be meant as a key.
fn objection(line: &str, known: &[&str]) -> Option<String> {
    let line = line.trim_start_matches(QUOTES);
    let is_part_of_word = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
    let (word, rest) = line.split_at(line.find(|c| !is_part_of_word(c)).unwrap_or(line.len()));
    if !word.starts_with(char::is_alphabetic) {
        return None;
    }
    let same = known.iter().copied().find(|key| key.eq_ignore_ascii_case(word));
    let rest = rest.trim_start_matches(QUOTES).trim_start();
    let Some(value) = rest.strip_prefix(':') else {
        // `memory=800G` and `memory 800G` are keys, while `set this up, please` is a sentence.
        // `set -e` is a line of the script that wrote the file.
        let is_terse =
            known.contains(&word) && rest.split_whitespace().count() <= 1 && !rest.starts_with('-');
        let key = same.filter(|_| rest.starts_with(WRONG_SEPARATORS) || is_terse)?;
        return Some(format!("{word}: a key needs a colon and a space after it, as in `{key}: `"));
    };
    if MAIL_HEADERS.contains(&word) || LINK_SCHEMES.contains(&word) {
        return None;
    }
    let distinctive = known.iter().copied().filter(|key| key.len() >= SHORTEST_DISTINCTIVE_KEY);
    let meant = same.or_else(|| near_miss(word, distinctive));
    // Sentences and mail headers begin with a capital, and are not all in brackets.
    let is_in_brackets = value.trim().starts_with(['[', '{']) && value.ends_with([']', '}']);
    let is_prose = word.starts_with(char::is_uppercase) && !is_in_brackets;
    // A path follows the colon in a shell's prompt and in a link.
    let is_prompt =
        value.starts_with(['~', '/', '\\']) || value.contains("$ ") || value.ends_with('$');
    match meant {
        Some(key) if key == word => Some(format!(
            "{word}: a key needs a space after its colon, and the indent of the keys beside it"
        )),
        Some(key) => Some(format!("{word}: unknown key; did you mean `{key}`?")),
        None if is_prose || is_prompt => None,
        None => Some(format!("{word}: unknown key; if the line is a remark, begin it with `#`")),
    }
}

fn warning(name: &str, lines: &[String], skipped: &[usize]) -> Option<String> {
    let first: String = lines[*skipped.first()?].trim().chars().take(LONGEST_QUOTE).collect();
    let runs = skipped.chunk_by(|earlier, later| earlier + 1 == *later);
    let ranges = runs
        .map(|run| match run {
            [first, .., last] => format!("{}-{}", first + 1, last + 1),
            _ => (run[0] + 1).to_string(),
        })
        .join(", ");
    Some(match skipped {
        [_] => format!("{name}: line {ranges} is skipped, as text outside the YAML: `{first}`"),
        _ => format!(
            "{name}: lines {ranges} are skipped, as text outside the YAML; the first is `{first}`"
        ),
    })
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn without_tabs(line: &str, tab_width: usize) -> String {
    let (margin, rest) = line.split_at(indent(line));
    let mut column = 0;
    for character in margin.chars() {
        column += if character == '\t' { tab_width - column % tab_width } else { 1 };
    }
    " ".repeat(column) + &rest.replace('\t', " ")
}

/// The one word before a colon that ends the line or has a space after it.
fn key_of(line: &str) -> Option<&str> {
    let (key, rest) = line.trim_start().split_once(':')?;
    let key = key.trim_end();
    let is_word = !key.is_empty() && !key.contains(' ');
    (is_word && (rest.is_empty() || rest.starts_with(' '))).then_some(key)
}

/// Keys are in lower case, where mail headers and sentences begin with a capital.
fn looks_like_yaml(line: &str) -> bool {
    let is_key = |text: &str| key_of(text).is_some_and(|key| !key.starts_with(char::is_uppercase));
    let is_comment = line.trim_start().starts_with('#');
    !is_comment && (is_key(line) || line.trim() == "{" || line.split('{').skip(1).any(is_key))
}
