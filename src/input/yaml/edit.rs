//! Changes the entries of a request file in place, so that its comments and layout stay as they
//! are.

use std::ops::Range;

use itertools::Itertools;
use serde_yaml::Value;

use super::load::load;
use super::spans::{SpannedMember, SpannedValue};
use super::tree::{Member, Node};

const BYTE_ORDER_MARK: &str = "\u{feff}";
/// The keys at the top of the file under which entries stand.
const LISTS: [&str; 2] = ["reservations", "maintenance"];

/// Sets or removes one key of an entry, or without a key removes the entry.
#[derive(Clone, Debug)]
pub(crate) struct KeyEdit {
    pub entry: String,
    pub key: Option<String>,
    /// `None` removes the key.
    pub value: Option<Value>,
}

/// Puts `text` in the place of these bytes.
struct Splice {
    range: Range<usize>,
    text: String,
}

/// The edited text, or `None` unless it means exactly what the edits ask for. An edit to an anchor,
/// for instance, would also change the entries that merge it.
pub(crate) fn edit_entries(text: &str, edits: &[KeyEdit]) -> Option<String> {
    let mark = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { "" };
    let mut edited = text[mark.len()..].to_owned();
    let mut expected = load(&edited).ok()?;
    for edit in edits {
        edit_tree(&mut expected, edit)?;
    }
    // Two removals can share a comma, so each is made alone. All other edits are independent.
    let (settings, removals): (Vec<_>, Vec<_>) =
        edits.iter().partition(|edit| edit.value.is_some());
    edit_text(&mut edited, &settings)?;
    for removal in removals {
        edit_text(&mut edited, &[removal])?;
    }
    let is_as_asked = load(&edited).ok()?.meaning() == expected.meaning();
    is_as_asked.then(|| format!("{mark}{edited}"))
}

fn edit_tree(root: &mut Node, edit: &KeyEdit) -> Option<()> {
    let lists = root.as_mapping_mut()?.iter_mut().filter(|(key, _)| LISTS.contains(&key.as_str()));
    let mut lists = lists.filter_map(|(_, list)| list.value.as_mapping_mut());
    let entries = lists.find(|entries| entries.contains_key(&edit.entry))?;
    let Some(key) = &edit.key else { return entries.shift_remove(&edit.entry).map(drop) };
    let keys = entries.get_mut(&edit.entry)?.value.as_mapping_mut()?;
    match &edit.value {
        Some(value) => {
            let value = load(&written(value)).ok()?;
            keys.insert(key.clone(), Member { line: None, value })
        }
        None => keys.shift_remove(key),
    };
    Some(())
}

fn edit_text(text: &mut String, edits: &[&KeyEdit]) -> Option<()> {
    let root = SpannedValue::parse(text)?;
    let lists = LISTS.iter().filter_map(|key| root.member(key));
    let splices =
        edits.iter().map(|edit| lists.clone().find_map(|list| splice(text, &list.value, edit)));
    let mut splices: Vec<Splice> = splices.collect::<Option<_>>()?;
    splices.sort_by_key(|splice| splice.range.start);
    // From the end, so that the places of the others stay true.
    for splice in splices.into_iter().rev() {
        text.replace_range(splice.range, &splice.text);
    }
    Some(())
}

fn splice(text: &str, entries: &SpannedValue, edit: &KeyEdit) -> Option<Splice> {
    let entry = entries.member(&edit.entry)?;
    let Some(key) = &edit.key else { return Some(removal(text, entries, entry)) };
    let keys = &entry.value;
    match (keys.member(key), &edit.value) {
        (Some(member), Some(value)) => Some(replacement(text, member, value)),
        (Some(member), None) => Some(removal(text, keys, member)),
        (None, Some(value)) => addition(text, keys, key, value),
        (None, None) => Some(Splice { range: 0..0, text: String::new() }),
    }
}

fn replacement(text: &str, member: &SpannedMember, value: &Value) -> Splice {
    let old = member.value.span.clone();
    // A block list starts on the next line, and its replacement goes beside the key.
    if text[member.key.end..old.start].contains('\n') {
        return Splice { range: member.key.end..old.end, text: format!(": {}", written(value)) };
    }
    Splice { range: old, text: written(value) }
}

/// Adds a key after the last one.
fn addition(text: &str, mapping: &SpannedValue, key: &str, value: &Value) -> Option<Splice> {
    let last = mapping.members.last()?;
    let pair = format!("{key}: {}", written(value));
    if mapping.is_flow {
        let end = last.value.span.end;
        return Some(Splice { range: end..end, text: format!(", {pair}") });
    }
    let indent = &text[line_start(text, last.key.start)..last.key.start];
    let end = line_end(text, last.value.span.end);
    Some(Splice { range: end..end, text: format!("{}{indent}{pair}", line_break(text)) })
}

/// Removes a member's lines from a block, or the member and one comma from `{...}`.
fn removal(text: &str, mapping: &SpannedValue, member: &SpannedMember) -> Splice {
    let start = member.key.start;
    let end = member.value.span.end;
    let range = if mapping.is_flow {
        let others = || mapping.members.iter();
        let next_start = others().map(|other| other.key.start).find(|&other| other > start);
        let previous_end = others().map(|other| other.value.span.end).rfind(|&other| other < end);
        match next_start {
            Some(next_start) => start..next_start,
            None => previous_end.unwrap_or(start)..end,
        }
    } else {
        let next_line = line_end(text, end) + line_break(text).len();
        line_start(text, start)..next_line.min(text.len())
    };
    Splice { range, text: String::new() }
}

fn line_break(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |end| end + 1)
}

fn line_end(text: &str, at: usize) -> usize {
    text[at..].find(['\r', '\n']).map_or(text.len(), |length| at + length)
}

/// The value on one line, in a form that is safe inside `{...}` too. A name that YAML would take
/// for a number gets quotes, so that other programs read it as scarve does.
fn written(value: &Value) -> String {
    let needs_no_quotes = |text: &str| {
        text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.:+".contains(letter))
            && serde_yaml::from_str::<Value>(text).is_ok_and(|read| read == *value)
    };
    match value {
        Value::String(text) if needs_no_quotes(text) => text.clone(),
        Value::Sequence(items) => format!("[{}]", items.iter().map(written).join(", ")),
        other => serde_json::to_string(other).expect("a request's values are plain"),
    }
}
