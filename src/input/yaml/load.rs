//! The second of two passes over a YAML text, which builds its tree.
//!
//! `serde_yaml` gives a value's text as it was typed only to a caller that asks for a string, so
//! the first pass has found which values are scalars. It lends that text out of the source itself,
//! and so the text's address gives its exact line.

use std::cell::{Cell, RefCell};
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::outline::{self, Fault, Kind};
use super::tree::{Mapping, Member, Node};
use crate::input::text::offset_in;

const MERGE_KEY: &str = "<<";

pub(super) fn load(text: &str) -> Result<Node, Fault> {
    let kinds = outline::kinds(text)?;
    if kinds.is_empty() {
        return Ok(Node::Null(String::new()));
    }
    let loader = Loader {
        text,
        line_ends: memchr::memchr_iter(b'\n', text.as_bytes()).collect(),
        kinds: RefCell::new(kinds.into_iter()),
        line_at_fault: Cell::new(None),
    };
    match (&loader).deserialize(serde_yaml::Deserializer::from_str(text)) {
        Ok(root) => Ok(root.node),
        Err(error) => Err(match loader.line_at_fault.get() {
            Some(line) => Fault::Invalid { message: error.to_string(), line: Some(line) },
            None => error.into(),
        }),
    }
}

struct Loader<'t> {
    text: &'t str,
    line_ends: Vec<usize>,
    /// The kinds of the values that are still to come.
    kinds: RefCell<std::vec::IntoIter<Kind>>,
    /// `serde_yaml` would blame the start of the mapping for a mistake in one of its keys.
    line_at_fault: Cell<Option<usize>>,
}

/// A node, with its line if it is a scalar that stands in the text letter for letter.
struct Located {
    node: Node,
    line: Option<usize>,
}

impl Loader<'_> {
    fn next_kind(&self) -> Option<Kind> {
        self.kinds.borrow_mut().next()
    }

    fn line_of(&self, part: &str) -> Option<usize> {
        if !self.text.as_bytes().as_ptr_range().contains(&part.as_ptr()) {
            return None;
        }
        let offset = offset_in(self.text, part);
        Some(self.line_ends.partition_point(|&end| end < offset))
    }

    fn error_at<E: de::Error>(&self, line: Option<usize>, message: impl fmt::Display) -> E {
        self.line_at_fault.set(line);
        E::custom(message)
    }

    /// Adds the keys that `<<` names and the mapping lacks. What it names has been loaded before,
    /// so its own merges are already applied.
    fn apply_merge<E: de::Error>(&self, mapping: &mut Mapping) -> Result<(), E> {
        // The last key takes the place of `<<`, as in `serde_yaml`'s own merge. Files rely on the
        // order of their entries, so it must not change.
        let Some(merge) = mapping.swap_remove(MERGE_KEY) else { return Ok(()) };
        let sources = match merge.value {
            Node::List(items) => items,
            single => vec![single],
        };
        for source in sources {
            let Node::Mapping(members) = source else {
                let cause = "`<<` takes an alias of a mapping, such as *base, or a list of those";
                return Err(self.error_at(merge.line, cause));
            };
            for (key, member) in members {
                mapping.entry(key).or_insert(member);
            }
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &Loader<'_> {
    type Value = Located;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Located, D::Error> {
        let mut kind = self.next_kind();
        let has_tag = kind == Some(Kind::Tag);
        if has_tag {
            kind = self.next_kind();
        }
        match kind {
            Some(Kind::List) => deserializer.deserialize_seq(self),
            Some(Kind::Mapping) => deserializer.deserialize_map(self),
            _ => {
                let is_null = kind == Some(Kind::Null);
                deserializer.deserialize_str(ScalarVisitor { loader: self, is_null, has_tag })
            }
        }
    }
}

impl<'de> Visitor<'de> for &Loader<'_> {
    type Value = Located;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a mapping")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Located, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(self)? {
            items.push(item.node);
        }
        Ok(Located { node: Node::List(items), line: None })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Located, A::Error> {
        let mut mapping = Mapping::new();
        while let Some(Located { node, line }) = access.next_key_seed(self)? {
            let (Node::Scalar(key) | Node::Null(key)) = node else {
                return Err(de::Error::custom("a key must be a word"));
            };
            if mapping.contains_key(&key) {
                return Err(self.error_at(line, format!("duplicate entry with key {key:?}")));
            }
            let value = access.next_value_seed(self)?.node;
            mapping.insert(key, Member { line, value });
        }
        self.apply_merge(&mut mapping)?;
        Ok(Located { node: Node::Mapping(mapping), line: None })
    }
}

struct ScalarVisitor<'l, 't> {
    loader: &'l Loader<'t>,
    is_null: bool,
    has_tag: bool,
}

impl Visitor<'_> for ScalarVisitor<'_, '_> {
    type Value = Located;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a single value")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Located, E> {
        // Without this, `comment: !urgent fix` would lose its first word.
        if self.has_tag {
            return Err(E::custom("a value that begins with `!` needs quotes"));
        }
        let line = self.loader.line_of(text);
        let text = text.to_owned();
        let node = if self.is_null { Node::Null(text) } else { Node::Scalar(text) };
        Ok(Located { node, line })
    }
}
