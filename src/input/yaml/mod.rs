//! A YAML mapping whose errors name a line. `serde_yaml` keeps no positions in its values, so a
//! key's line is found again in the text.

mod bounds;
pub(super) mod edit;
mod nested;
mod pasted;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_yaml::{Mapping, Value};

pub(super) use bounds::check as check_bounds;

use crate::input::error::suggestion;
use crate::input::{InputError, Source, limits, schema};

pub(super) struct Section<'a> {
    source: &'a Source,
    /// What messages call it, such as a request's name. Empty at the top.
    pub name: String,
    /// The names of the sections around it.
    within: Vec<String>,
    /// The line of its own key, counted from 0.
    line: usize,
    entries: &'a Mapping,
}

/// As a `Value`, because that refuses duplicate keys and can apply `<<` merges.
pub(super) fn parse<Keys: JsonSchema>(source: &Source) -> Result<Value, InputError> {
    if source.text.len() as u64 > limits::TYPED_FILE_BYTES {
        let limit = limits::TYPED_FILE_BYTES / limits::MIB;
        return Err(InputError::new(
            &source.name,
            format!("is larger than the limit of {limit} MiB for a YAML file"),
        ));
    }
    let load = |tab_width: usize| {
        let text = pasted::extract(&source.text, &schema::keys::<Keys>(), tab_width);
        bounds::check(&text).map_err(|cause| InputError::new(&source.name, cause))?;
        Ok(serde_yaml::from_str::<Value>(&text)
            .and_then(|mut value| value.apply_merge().map(|()| value)))
    };
    let mut parsed = load(8)?;
    // Among spaces, a tab is as wide as its writer's editor showed it. A wrong width leaves a key
    // where it is unknown, which is still an error.
    for tab_width in [4, 2] {
        if parsed.is_err() && source.text.contains("\n\t") {
            parsed = load(tab_width)?.or(parsed);
        }
    }
    parsed.map_err(|error| {
        let Some(place) = error.location() else {
            return InputError::new(&source.name, error.to_string());
        };
        let mut line = place.line().saturating_sub(1);
        // A duplicate is reported at the start of its mapping.
        if let Some(key) = error
            .to_string()
            .split("duplicate entry with key \"")
            .nth(1)
            .and_then(|rest| rest.split('"').next())
        {
            line = lines_with(source, key, line).nth(1).unwrap_or(line);
        }
        let hint = match source.text.lines().nth(line).unwrap_or_default() {
            _ if source.text.contains("\n\t") && source.text.contains("\n ") => {
                "; the file is indented with both tabs and spaces"
            }
            text if text.contains(['[', '{']) => {
                "; inside [...] or {...}, put a node list such as \"gpu[01-04]\" in quotes"
            }
            _ => "",
        };
        source.error_at(line, format!("{error}{hint}"))
    })
}

fn lines_with<'a>(
    source: &'a Source,
    key: &'a str,
    from: usize,
) -> impl Iterator<Item = usize> + 'a {
    let has_key = move |text: &str| {
        let mut starts = text.split('#').next().unwrap_or_default().split(['{', ',']);
        starts.any(|start| {
            start
                .split_once(':')
                .is_some_and(|(found, _)| found.trim().trim_matches(['"', '\'']) == key)
        })
    };
    source
        .text
        .lines()
        .enumerate()
        .skip(from)
        .filter(move |(_, text)| has_key(text))
        .map(|(number, _)| number)
}

fn scalar(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.trim().to_owned()),
        Value::Number(number) => Ok(number.to_string()),
        Value::Bool(truth) => Ok(truth.to_string()),
        Value::Null => Err("a value is missing".into()),
        _ => Err("expected a single value".into()),
    }
}

impl<'a> Section<'a> {
    /// `Keys` has the keys that it may have, of which `main_key` is the one that matters.
    pub fn top<Keys: JsonSchema>(
        source: &'a Source,
        value: &'a Value,
        main_key: &str,
    ) -> Result<Self, InputError> {
        let expected = || {
            InputError::new(&source.name, format!("expected a YAML file with a `{main_key}:` key"))
        };
        let top = Self {
            source,
            name: String::new(),
            within: Vec::new(),
            line: 0,
            entries: value.as_mapping().ok_or_else(expected)?,
        };
        top.allow_only(&schema::keys::<Keys>()).map(|()| top)
    }

    /// The line of the key, or of the section itself if it has no such key.
    pub fn line_of(&self, key: &str) -> usize {
        self.has(key)
            .then(|| lines_with(self.source, key, self.line).next())
            .flatten()
            .unwrap_or(self.line)
    }

    pub fn error(&self, key: &str, cause: impl AsRef<str>) -> InputError {
        let place = self
            .within
            .iter()
            .map(String::as_str)
            .chain([self.name.as_str(), key])
            .filter(|part| !part.is_empty());
        self.source.error_at(
            self.line_of(key),
            place.chain([cause.as_ref()]).collect::<Vec<_>>().join(": "),
        )
    }

    pub fn has(&self, key: &str) -> bool {
        self.entries.keys().any(|found| scalar(found).is_ok_and(|found| found == key))
    }

    fn allow_only(&self, known: &[String]) -> Result<(), InputError> {
        for key in self.entries.keys() {
            let key = scalar(key).map_err(|_| self.error("", "a key must be a word"))?;
            if !known.contains(&key) {
                return Err(self.error(
                    &key,
                    format!("unknown key{}", suggestion(&key, known.iter().map(String::as_str))),
                ));
            }
        }
        Ok(())
    }

    /// The mappings under `key`, each named by its own key and with the keys of `Keys`.
    pub fn sections<Keys: JsonSchema>(&self, key: &str) -> Result<Vec<Self>, InputError> {
        let expected =
            || self.error(key, "expected names, each followed by a colon and its indented keys");
        let entries = self.entries.get(key).and_then(Value::as_mapping).ok_or_else(expected)?;
        if entries.len() > limits::YAML_ENTRIES {
            return Err(self
                .error(key, format!("there are more than the limit of {}", limits::YAML_ENTRIES)));
        }
        let mut line = self.line_of(key);
        let known = schema::keys::<Keys>();
        let section = |(name, value): (&Value, &'a Value)| {
            let name = name
                .as_str()
                .map_or_else(|| scalar(name), |name| Ok(name.to_owned()))
                .map_err(|_| expected())?;
            line = lines_with(self.source, &name, line).next().unwrap_or(line);
            let entries = value.as_mapping().ok_or_else(|| {
                self.source.error_at(
                    line,
                    format!("{name}: expected keys such as `{}:` under it", known[0]),
                )
            })?;
            let section = Self { source: self.source, name, within: self.path(), line, entries };
            section.allow_only(&known).map(|()| section)
        };
        entries.iter().map(section).collect()
    }

    pub fn value<T>(
        &self,
        key: &str,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, InputError> {
        let value = self.entries.get(key).map(|value| read(&scalar(value)?));
        value.transpose().map_err(|cause| self.error(key, cause))
    }

    pub fn required<T>(
        &self,
        key: &str,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<T, InputError> {
        self.value(key, read)?.ok_or_else(|| self.error("", format!("`{key}` is required")))
    }

    /// A YAML list, or one value standing for a list of one. `read` may find several items in each.
    pub fn list<T>(
        &self,
        key: &str,
        read: impl Fn(&str) -> Result<Vec<T>, String>,
    ) -> Result<Option<Vec<T>>, InputError> {
        let Some(value) = self.entries.get(key) else { return Ok(None) };
        let items = value.as_sequence().map_or(std::slice::from_ref(value), Vec::as_slice);
        let mut found = Vec::new();
        for item in items {
            found.extend(
                scalar(item)
                    .and_then(|text| read(&text))
                    .map_err(|cause| self.error(key, cause))?,
            );
            if found.len() > limits::NODES {
                return Err(self.error(
                    key,
                    format!("the list is longer than the limit of {}", limits::NODES),
                ));
            }
        }
        Ok(Some(found))
    }
}

/// One of an enum's words, in any letter case.
pub(super) fn word<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let value = Value::String(text.to_lowercase().replace('_', "-"));
    serde_yaml::from_value(value).map_err(|error| error.to_string().replace("variant", "value"))
}
