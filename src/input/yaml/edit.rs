//! Changes the entries of a request file in place, so that its comments and layout stay as they
//! are.

use std::ops::Range;

use saphyr_parser::{Event, Parser, ScalarStyle};
use serde_yaml::Value;

/// Sets or removes one key of an entry under `reservations`, or without a key removes the entry.
#[derive(Clone, Debug)]
pub(crate) struct KeyEdit {
    pub entry: String,
    pub key: Option<String>,
    pub value: Option<Value>,
}

/// `None` unless the edited text means exactly what the edits ask for, which anchors and merges can
/// prevent.
pub(crate) fn edit_entries(text: &str, edits: &[KeyEdit]) -> Option<String> {
    let (mark, body) =
        text.split_at(if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 });
    let mut expected = meaning(body)?;
    for KeyEdit { entry, key, value } in edits {
        let entries = expected.get_mut("reservations")?.as_mapping_mut()?;
        let name = entries
            .keys()
            .find(|name| super::scalar(name).is_ok_and(|name| name == *entry))?
            .clone();
        match (key, value) {
            (Some(key), Some(value)) => {
                entries[&name].as_mapping_mut()?.insert(key.as_str().into(), value.clone())
            }
            (Some(key), None) => entries[&name].as_mapping_mut()?.shift_remove(key.as_str()),
            (None, _) => entries.shift_remove(&name),
        };
    }
    // Removals can share a comma, so each is made alone. All other edits are independent, and are
    // made in one pass.
    let (settings, removals): (Vec<_>, Vec<_>) =
        edits.iter().partition(|edit| edit.value.is_some());
    let mut edited = body.to_owned();
    for group in [&settings[..]].into_iter().chain(removals.chunks(1)) {
        let root = Node::parse(&edited)?;
        let entries = &root.member("reservations")?.value;
        let mut splices: Vec<_> =
            group.iter().map(|edit| splice(&edited, entries, edit)).collect::<Option<_>>()?;
        splices.sort_by_key(|(range, _)| range.start);
        splices.into_iter().rev().for_each(|(range, text)| edited.replace_range(range, &text));
    }
    (meaning(&edited)? == expected).then(|| format!("{mark}{edited}"))
}

fn meaning(text: &str) -> Option<Value> {
    let mut value: Value = serde_yaml::from_str(text).ok()?;
    value.apply_merge().ok().map(|()| value)
}

fn splice(text: &str, entries: &Node, edit: &KeyEdit) -> Option<(Range<usize>, String)> {
    let entry = entries.member(&edit.entry)?;
    let Some(key) = &edit.key else { return Some((removal(text, entries, entry), String::new())) };
    let keys = &entry.value;
    match (keys.member(key), &edit.value) {
        (Some(member), None) => Some((removal(text, keys, member), String::new())),
        (None, None) => Some((0..0, String::new())),
        // A block list starts on the next line, and its replacement goes beside the key.
        (Some(member), Some(value))
            if text[member.key.end..member.value.span.start].contains('\n') =>
        {
            Some((member.key.end..member.value.span.end, format!(": {}", written(value))))
        }
        (Some(member), Some(value)) => Some((member.value.span.clone(), written(value))),
        (None, Some(value)) => {
            let last = keys.members.last()?;
            if keys.is_flow {
                return Some((
                    last.value.span.end..last.value.span.end,
                    format!(", {key}: {}", written(value)),
                ));
            }
            let indent = &text[line_start(text, last.key.start)..last.key.start];
            let end = line_end(text, last.value.span.end);
            let line_break = line_break(text);
            Some((end..end, format!("{line_break}{indent}{key}: {}", written(value))))
        }
    }
}

/// A member's lines in a block, or the member with one comma in `{...}`.
fn removal(text: &str, mapping: &Node, member: &Member) -> Range<usize> {
    let start = member.key.start;
    let end = member.value.span.end;
    if !mapping.is_flow {
        return line_start(text, start)
            ..(line_end(text, end) + line_break(text).len()).min(text.len());
    }
    let next = mapping.members.iter().map(|other| other.key.start).find(|&other| other > start);
    let previous =
        mapping.members.iter().map(|other| other.value.span.end).rfind(|&other| other < end);
    next.map_or(previous.unwrap_or(start)..end, |next| start..next)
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

/// On one line, and in a form that is safe inside `{...}` too.
fn written(value: &Value) -> String {
    let is_plain = |text: &str| {
        text.chars().all(|one| one.is_ascii_alphanumeric() || "-_.:+".contains(one))
            && serde_yaml::from_str::<Value>(text).is_ok_and(|read| read == *value)
    };
    match value {
        Value::String(text) if is_plain(text) => text.clone(),
        Value::Sequence(items) => {
            format!("[{}]", items.iter().map(written).collect::<Vec<_>>().join(", "))
        }
        other => serde_json::to_string(other).expect("a request's values are plain"),
    }
}

/// A value with its place in the text, in bytes.
struct Node {
    span: Range<usize>,
    is_flow: bool,
    members: Vec<Member>,
}

struct Member {
    name: String,
    key: Range<usize>,
    value: Node,
}

type Events<'t> = std::vec::IntoIter<(Event<'t>, Range<usize>)>;

impl Node {
    fn parse(text: &str) -> Option<Self> {
        // The parser counts characters.
        let offsets: Vec<usize> =
            text.char_indices().map(|(offset, _)| offset).chain([text.len()]).collect();
        let offset = |marker: saphyr_parser::Marker| {
            offsets.get(marker.index()).copied().unwrap_or(text.len())
        };
        let events = Parser::new_from_str(text).map(|event| {
            let (event, span) = event.ok()?;
            let start = offset(span.start);
            let end = offset(span.end);
            let length = match &event {
                Event::Scalar(_, ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted, ..) => {
                    quoted_length(&text[start..])?
                }
                Event::Scalar(..) | Event::Alias(_) => text[start..end].trim_end().len(),
                _ => 0,
            };
            Some((event, start..start + length))
        });
        let mut events = events.collect::<Option<Vec<_>>>()?.into_iter();
        let first = events.find(|(event, _)| matches!(event, Event::MappingStart(..)))?;
        Self::read(text, first, &mut events)
    }

    fn read(
        text: &str,
        (first, mut span): (Event<'_>, Range<usize>),
        events: &mut Events<'_>,
    ) -> Option<Self> {
        let is_flow = text[span.start..].starts_with(['{', '[']);
        let mut members = Vec::new();
        if !matches!(first, Event::MappingStart(..) | Event::SequenceStart(..)) {
            return Some(Self { span, is_flow: false, members });
        }
        loop {
            match events.next()? {
                (Event::MappingEnd | Event::SequenceEnd, end) => {
                    span.end = if is_flow { (end.start + 1).min(text.len()) } else { span.end };
                    break;
                }
                (Event::Scalar(name, ..), key) if matches!(first, Event::MappingStart(..)) => {
                    let value = Self::read(text, events.next()?, events)?;
                    span.end = value.span.end;
                    members.push(Member { name: name.into_owned(), key, value });
                }
                item => span.end = Self::read(text, item, events)?.span.end,
            }
        }
        Some(Self { span, is_flow, members })
    }

    fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name == name)
    }
}

/// The parser's span of a quoted value can take in the comment after it.
fn quoted_length(text: &str) -> Option<usize> {
    let mut characters = text.char_indices().peekable();
    let (_, quote) = characters.next()?;
    while let Some((offset, character)) = characters.next() {
        let is_doubled = quote == '\''
            && character == quote
            && characters.peek().is_some_and(|next| next.1 == quote);
        if is_doubled || (quote == '"' && character == '\\') {
            characters.next();
        } else if character == quote {
            return Some(offset + 1);
        }
    }
    None
}
