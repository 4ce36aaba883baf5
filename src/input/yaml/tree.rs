//! A YAML document as its writer typed it.
//!
//! YAML would read the name `2027.10` as the number 2027.1, so no value is interpreted here. The
//! reader of each key decides what its text means.

use indexmap::IndexMap;

/// The keys of a mapping in their order, with `<<` merges applied.
pub(in crate::input) type Mapping = IndexMap<String, Member>;

#[derive(Clone, Debug)]
pub(in crate::input) struct Member {
    /// The line of the key, counted from 0. A merged key has the line on which it was written.
    pub line: Option<usize>,
    pub value: Node,
}

#[derive(Clone, Debug)]
pub(in crate::input) enum Node {
    /// The text of a single value, without its quotes.
    Scalar(String),
    /// What YAML takes for no value: nothing at all, `~` or `null`. It keeps its text, because
    /// `null` can also be a name.
    Null(String),
    List(Vec<Node>),
    Mapping(Mapping),
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null(_))
    }

    pub fn as_mapping(&self) -> Option<&Mapping> {
        match self {
            Self::Mapping(mapping) => Some(mapping),
            _ => None,
        }
    }

    pub fn as_mapping_mut(&mut self) -> Option<&mut Mapping> {
        match self {
            Self::Mapping(mapping) => Some(mapping),
            _ => None,
        }
    }

    /// The node without its lines, which can be compared and hashed.
    pub fn meaning(&self) -> serde_yaml::Value {
        match self {
            Self::Scalar(text) => text.as_str().into(),
            Self::Null(_) => serde_yaml::Value::Null,
            Self::List(items) => items.iter().map(Self::meaning).collect(),
            Self::Mapping(mapping) => meaning_of(mapping).into(),
        }
    }
}

/// The mapping without its lines, which can be compared and hashed whatever its order.
pub(in crate::input) fn meaning_of(mapping: &Mapping) -> serde_yaml::Mapping {
    mapping.iter().map(|(key, member)| (key.as_str().into(), member.value.meaning())).collect()
}
