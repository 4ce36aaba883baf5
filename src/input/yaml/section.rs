//! Reading one mapping of a YAML file, with errors that name the file, the line and the key.

use itertools::Itertools;
use serde::de::DeserializeOwned;

use super::keys::{Form, Keys};
use super::tree::{Mapping, Node};
use crate::input::error::suggestion;
use crate::input::{InputError, Source, limits};

/// A mapping, together with its place in its file.
#[derive(Clone)]
pub(in crate::input) struct Section<'a> {
    source: &'a Source,
    /// What messages call it, such as a request's name. It is empty at the top level.
    pub name: String,
    /// The names of the sections around it, from the outermost.
    within: Vec<String>,
    /// The line of its own key, counted from 0.
    pub line: usize,
    pub members: &'a Mapping,
    /// `None` where the keys are names that the user chooses.
    keys: Option<&'static Keys>,
}

impl<'a> Section<'a> {
    pub(super) fn top(source: &'a Source, members: &'a Mapping) -> Self {
        Self { source, name: String::new(), within: Vec::new(), line: 0, members, keys: None }
    }

    /// Refuses any key that is not one of `keys`.
    pub fn checked(self, keys: &'static Keys) -> Result<Self, InputError> {
        let known = keys.names();
        match self.members.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(self.error(key, format!("unknown key{}", suggestion(key, known)))),
            None => Ok(Self { keys: Some(keys), ..self }),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.members.contains_key(key)
    }

    /// Whether it may have the key.
    pub fn takes(&self, key: &str) -> bool {
        self.keys.is_some_and(|keys| keys.form_of(key).is_some())
    }

    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.members.get(key).map(|member| &member.value)
    }

    /// The line of the key, or of the section itself if it has no such key.
    pub fn line_of(&self, key: &str) -> usize {
        self.members.get(key).and_then(|member| member.line).unwrap_or(self.line)
    }

    /// An error in one key.
    pub fn error(&self, key: &str, cause: impl AsRef<str>) -> InputError {
        let names = self.within.iter().map(String::as_str).chain([self.name.as_str(), key]);
        let message = names.filter(|name| !name.is_empty()).chain([cause.as_ref()]).join(": ");
        self.source.error_at(self.line_of(key), message)
    }

    /// An error in the section as a whole.
    pub fn own_error(&self, cause: impl AsRef<str>) -> InputError {
        self.error("", cause)
    }

    /// The key's single value as `read` understands it, or `None` if the key is absent.
    pub fn value<T>(
        &self,
        key: &str,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, InputError> {
        let Some(node) = self.get(key) else { return Ok(None) };
        let value = text_of(node, self.form_of(key)).and_then(|text| read(&text));
        value.map(Some).map_err(|cause| self.error(key, cause))
    }

    pub fn text(&self, key: &str) -> Result<Option<String>, InputError> {
        self.value(key, |text| Ok(text.to_owned()))
    }

    pub fn required<T>(
        &self,
        key: &str,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<T, InputError> {
        self.value(key, read)?.ok_or_else(|| self.own_error(format!("`{key}` is required")))
    }

    /// A YAML list, or one value that stands for a list of one. `read` may find several items in
    /// each value, as in a hostlist.
    pub fn list<T>(
        &self,
        key: &str,
        read: impl Fn(&str) -> Result<Vec<T>, String>,
    ) -> Result<Option<Vec<T>>, InputError> {
        let nodes = match self.get(key) {
            None => return Ok(None),
            Some(Node::List(nodes)) => nodes.as_slice(),
            Some(single) => std::slice::from_ref(single),
        };
        let form = self.form_of(key);
        let is_list = matches!(self.get(key), Some(Node::List(_)));
        let limit = limits::NODES;
        let mut items = Vec::new();
        for node in nodes {
            let found = match node {
                // Nobody lists a missing value, so this is a name.
                Node::Null(text) if is_list && spells_null(text) => read(text),
                _ => text_of(node, form).and_then(|text| read(&text)),
            };
            items.extend(found.map_err(|cause| self.error(key, cause))?);
            if items.len() > limit {
                let cause = format!("the list is longer than the limit of {limit}");
                return Err(self.error(key, cause));
            }
        }
        Ok(Some(items))
    }

    /// A list whose values may also hold several items with commas between them.
    pub fn comma_list<T>(
        &self,
        key: &str,
        read: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<Vec<T>>, InputError> {
        self.list(key, |value| value.split(',').map(|item| read(item.trim())).collect())
    }

    fn form_of(&self, key: &str) -> Form {
        self.keys.and_then(|keys| keys.form_of(key)).map_or(Form::Text, Form::of_items)
    }

    /// The mapping under `key`, whose own keys are names that the user chooses.
    pub fn table(&self, key: &str) -> Result<Option<Self>, InputError> {
        let Some(node) = self.get(key) else { return Ok(None) };
        let members =
            node.as_mapping().ok_or_else(|| self.error(key, "expected indented keys under it"))?;
        Ok(Some(self.inner(key, self.line_of(key), members)))
    }

    /// The mapping under `key`, which may have `keys`.
    pub fn section(&self, key: &str, keys: &'static Keys) -> Result<Option<Self>, InputError> {
        self.table(key)?.map(|section| section.checked(keys)).transpose()
    }

    /// The named mappings under `key`, each of which may have `keys`.
    pub fn sections(&self, key: &str, keys: &'static Keys) -> Result<Vec<Self>, InputError> {
        let Some(named) = self.get(key).and_then(Node::as_mapping) else {
            let cause = "expected names, each followed by a colon and its indented keys";
            return Err(self.error(key, cause));
        };
        let limit = limits::YAML_ENTRIES;
        if named.len() > limit {
            return Err(self.error(key, format!("there are more than the limit of {limit}")));
        }
        let mut sections = Vec::new();
        for (name, member) in named {
            let line = member.line.unwrap_or_else(|| self.line_of(key));
            let Some(members) = member.value.as_mapping() else {
                let example = keys.names()[0];
                let message = format!("{name}: expected keys such as `{example}:` under it");
                return Err(self.source.error_at(line, message));
            };
            sections.push(self.inner(name, line, members).checked(keys)?);
        }
        Ok(sections)
    }

    /// The same as [`Self::sections`], except that the key may be absent.
    pub fn optional_sections(
        &self,
        key: &str,
        keys: &'static Keys,
    ) -> Result<Vec<Self>, InputError> {
        if self.has(key) { self.sections(key, keys) } else { Ok(Vec::new()) }
    }

    /// Any mapping as a section inside this one. A study puts such mappings together itself.
    pub fn inner(&self, name: &str, line: usize, members: &'a Mapping) -> Self {
        let within = self.within.iter().chain([&self.name]).cloned().collect();
        Self { source: self.source, name: name.to_owned(), within, line, members, keys: None }
    }

    /// Any mapping in the place of this one.
    pub fn replaced(&self, name: String, members: &'a Mapping) -> Self {
        Self { name, members, keys: None, ..self.clone() }
    }
}

/// The text that a key's reader gets. Only where a number is expected does YAML's own reading of
/// one apply, so that `cores: 0x10` is 16 while `users: 0x10` is a name.
fn text_of(node: &Node, form: Form) -> Result<String, String> {
    match (node, form) {
        (Node::Scalar(text), Form::AtLeast(_) | Form::Amount | Form::Truth) => {
            let number = text.parse::<serde_yaml::Number>();
            Ok(number.map_or_else(|_| text.trim().to_owned(), |number| number.to_string()))
        }
        (Node::Scalar(text), _) => Ok(text.trim().to_owned()),
        (Node::Null(text), Form::Text) if spells_null(text) => {
            Err(format!("a value is missing; if `{text}` is meant as a word, put it in quotes"))
        }
        (Node::Null(_), _) => Err("a value is missing".into()),
        (Node::List(_) | Node::Mapping(_), _) => Err("expected a single value".into()),
    }
}

fn spells_null(text: &str) -> bool {
    text.eq_ignore_ascii_case("null")
}

/// One of an enum's words, in any letter case and with `_` or `-`.
pub(in crate::input) fn word<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let value = serde_yaml::Value::String(text.to_lowercase().replace('_', "-"));
    serde_yaml::from_value(value).map_err(|error| error.to_string().replace("variant", "value"))
}
