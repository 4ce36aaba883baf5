//! Sections inside sections, and sections made from others, as studies have them.

use schemars::JsonSchema;
use serde_yaml::{Mapping, Value};

use super::{Section, lines_with, scalar};
use crate::input::{InputError, schema};

impl<'a> Section<'a> {
    pub(super) fn path(&self) -> Vec<String> {
        self.within.iter().chain([&self.name]).cloned().collect()
    }

    pub fn entries(&self) -> &'a Mapping {
        self.entries
    }

    /// The mapping under `key`, whose keys are the user's own words.
    pub fn table(&self, key: &str) -> Result<Option<Self>, InputError> {
        let Some(value) = self.entries.get(key) else { return Ok(None) };
        let entries =
            value.as_mapping().ok_or_else(|| self.error(key, "expected indented keys under it"))?;
        Ok(Some(Self {
            source: self.source,
            name: key.to_owned(),
            within: self.path(),
            line: self.line_of(key),
            entries,
        }))
    }

    /// The mapping under `key`, with the keys of `Keys`.
    pub fn section<Keys: JsonSchema>(&self, key: &str) -> Result<Option<Self>, InputError> {
        self.table(key)?.map(Self::checked::<Keys>).transpose()
    }

    /// As [`Self::sections`], and none if the key is absent.
    pub fn any_sections<Keys: JsonSchema>(&self, key: &str) -> Result<Vec<Self>, InputError> {
        if self.has(key) { self.sections::<Keys>(key) } else { Ok(Vec::new()) }
    }

    pub fn checked<Keys: JsonSchema>(self) -> Result<Self, InputError> {
        self.allow_only(&schema::keys::<Keys>()).map(|()| self)
    }

    /// Each key as text, with its value.
    pub fn pairs(&self) -> Result<Vec<(String, &'a Value)>, InputError> {
        let pair = |(key, value)| {
            Ok((scalar(key).map_err(|_| self.error("", "a key must be a word"))?, value))
        };
        self.entries.iter().map(pair).collect()
    }

    /// Other entries in this section's place, so that errors point here.
    pub fn with<'e>(&self, name: String, entries: &'e Mapping) -> Section<'e>
    where
        'a: 'e,
    {
        Section { source: self.source, name, within: self.within.clone(), line: self.line, entries }
    }

    /// Other entries as a section inside this one.
    pub fn holding<'e>(&self, name: &str, entries: &'e Mapping) -> Section<'e>
    where
        'a: 'e,
    {
        let line = lines_with(self.source, name, self.line).next().unwrap_or(self.line);
        Section { source: self.source, name: name.to_owned(), within: self.path(), line, entries }
    }
}
