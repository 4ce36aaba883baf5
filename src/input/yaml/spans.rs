//! Where each key and value of a YAML text begins and ends, for editing it in place.

use std::ops::Range;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle};

/// A value with its place in the text, in bytes.
pub(super) struct SpannedValue {
    pub span: Range<usize>,
    /// Whether it is written in brackets, and not as indented lines.
    pub is_flow: bool,
    /// The keys of a mapping, without those that it merges.
    pub members: Vec<SpannedMember>,
}

pub(super) struct SpannedMember {
    name: String,
    pub key: Range<usize>,
    pub value: SpannedValue,
}

type SpannedEvent<'t> = (Event<'t>, Range<usize>);

impl SpannedValue {
    /// The text's top-level mapping.
    pub fn parse(text: &str) -> Option<Self> {
        let mut events = events(text)?.into_iter();
        let first = events.find(|(event, _)| matches!(event, Event::MappingStart(..)))?;
        Self::read(text, first, &mut events)
    }

    /// Reads the value that begins with `first`, and takes the rest of it from `events`.
    fn read<'t>(
        text: &str,
        (first, mut span): SpannedEvent<'t>,
        events: &mut impl Iterator<Item = SpannedEvent<'t>>,
    ) -> Option<Self> {
        let mut members = Vec::new();
        let is_mapping = matches!(first, Event::MappingStart(..));
        if !is_mapping && !matches!(first, Event::SequenceStart(..)) {
            return Some(Self { span, is_flow: false, members });
        }
        let is_flow = text[span.start..].starts_with(['{', '[']);
        loop {
            match events.next()? {
                (Event::MappingEnd | Event::SequenceEnd, bracket) => {
                    if is_flow {
                        span.end = (bracket.start + 1).min(text.len());
                    }
                    return Some(Self { span, is_flow, members });
                }
                (Event::Scalar(name, ..), key) if is_mapping => {
                    let value = Self::read(text, events.next()?, events)?;
                    span.end = value.span.end;
                    members.push(SpannedMember { name: name.into_owned(), key, value });
                }
                item => span.end = Self::read(text, item, events)?.span.end,
            }
        }
    }

    pub fn member(&self, name: &str) -> Option<&SpannedMember> {
        self.members.iter().find(|member| member.name == name)
    }
}

fn events(text: &str) -> Option<Vec<SpannedEvent<'_>>> {
    // The parser counts characters, and edits need bytes.
    let offsets: Vec<usize> = text.char_indices().map(|(offset, _)| offset).collect();
    let offset = |marker: Marker| offsets.get(marker.index()).copied().unwrap_or(text.len());
    let mut events = Vec::new();
    for parsed in Parser::new_from_str(text) {
        let (event, span) = parsed.ok()?;
        let start = offset(span.start);
        let length = match &event {
            Event::Scalar(_, ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted, ..) => {
                quoted_length(&text[start..])?
            }
            Event::Scalar(..) | Event::Alias(_) => text[start..offset(span.end)].trim_end().len(),
            _ => 0,
        };
        events.push((event, start..start + length));
    }
    Some(events)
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
