//! Finds the YAML in a paste, between mail headers, prompts, code fences and signatures.

use itertools::Itertools;

/// The text with what surrounds the YAML blanked, and with spaces for tabs. `keys` are those of its
/// top level. Nothing that looks like a part of the document is dropped, so that a mistake in it is
/// still an error.
pub(super) fn extract(text: &str, keys: &[String], tab_width: usize) -> String {
    let lines = text.lines().map(|line| without_tabs(line, tab_width)).collect_vec();
    let begins = |line: &String| {
        key_of(line).is_some_and(|key| keys.iter().any(|known| known.eq_ignore_ascii_case(key)))
    };
    let Some(first) = lines.iter().position(begins) else { return lines.join("\n") };
    let margin = indent(&lines[first]);
    // HTTP/2 spells its headers as YAML would.
    let headers = if lines[0].starts_with("HTTP/") {
        lines.iter().position(|line| line.trim().is_empty()).unwrap_or(0)
    } else {
        0
    };
    let start = if lines[headers.min(first)..first].iter().any(|line| looks_like_yaml(line)) {
        0
    } else {
        first
    };
    let is_outside = |line: &String| {
        let text = line.trim();
        let is_yaml = text.is_empty()
            || text.starts_with(['#', '}', ']'])
            || text.starts_with("- ")
            || looks_like_yaml(line)
            || begins(line);
        indent(line) <= margin && !is_yaml
    };
    let end = lines
        .iter()
        .skip(first)
        .position(is_outside)
        .map_or(lines.len(), |position| first + position);
    let end = if lines[end..].iter().any(|line| looks_like_yaml(line)) { lines.len() } else { end };
    lines[..end]
        .iter()
        .enumerate()
        .map(|(number, line)| if number < start { "" } else { line })
        .join("\n")
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn without_tabs(line: &str, tab_width: usize) -> String {
    let (margin, rest) = line.split_at(indent(line));
    let width = margin.chars().fold(0, |column, character| {
        if character == '\t' { (column / tab_width + 1) * tab_width } else { column + 1 }
    });
    " ".repeat(width) + &rest.replace('\t', " ")
}

fn key_of(line: &str) -> Option<&str> {
    let (key, rest) = line.trim_start().split_once(':')?;
    (!key.is_empty() && !key.trim_end().contains(' ') && (rest.is_empty() || rest.starts_with(' ')))
        .then_some(key.trim_end())
}

/// Keys are in lower case, where mail headers and sentences begin with a capital.
fn looks_like_yaml(line: &str) -> bool {
    let is_key = |text: &str| key_of(text).is_some_and(|key| !key.starts_with(char::is_uppercase));
    !line.trim_start().starts_with('#')
        && (is_key(line) || line.trim() == "{" || line.split('{').skip(1).any(is_key))
}
