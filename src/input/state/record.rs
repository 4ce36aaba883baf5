//! What one source says of one thing. Every format is turned into these, under the field names of
//! `scontrol show`.

use std::borrow::Cow;
use std::fmt;

use crate::input::{InputError, Source};

/// A line of a source, counted from 0.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub source: &'a Source,
    pub line: usize,
}

impl Place<'_> {
    pub fn error(&self, message: impl Into<String>) -> InputError {
        self.source.error_at(self.line, message)
    }

    pub fn shares_source_with(&self, other: &Self) -> bool {
        std::ptr::eq(self.source, other.source)
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.source.name, self.line + 1)
    }
}

/// The kinds of source, from the one that is believed first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Form {
    Scontrol,
    Json,
    Table,
    /// slurm.conf or a cluster description, which say what should be and not what is.
    Conf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Config,
    Node,
    Partition,
    Reservation,
    Job,
    Switch,
    Block,
}

#[derive(Clone)]
pub(super) struct Field<'a> {
    pub key: &'static str,
    pub value: Cow<'a, str>,
    pub place: Place<'a>,
}

impl Field<'_> {
    pub fn error(&self, cause: impl AsRef<str>) -> InputError {
        self.place
            .error(format!("{}: {}", self.key, cause.as_ref()))
            .around(&format!("{}={}", self.key, self.value))
    }

    pub fn parse<T>(&self, read: impl FnOnce(&str) -> Result<T, String>) -> Result<T, InputError> {
        read(&self.value).map_err(|cause| self.error(cause))
    }

    /// Whether it holds one of Slurm's words for nothing.
    #[inline]
    pub fn is_void(&self) -> bool {
        matches!(
            &*self.value,
            "" | "(null)" | "N/A" | "n/a" | "None" | "NONE" | "UNLIMITED" | "Unknown"
        )
    }
}

#[derive(Clone)]
pub(super) struct Record<'a> {
    pub form: Form,
    /// The first one names it. A node's name may be a hostlist.
    pub fields: Vec<Field<'a>>,
}

impl<'a> Record<'a> {
    pub fn new(form: Form, kind: Kind, name: impl Into<Cow<'a, str>>, place: Place<'a>) -> Self {
        let key = match kind {
            Kind::Config => "Configuration",
            Kind::Node => "NodeName",
            Kind::Partition => "PartitionName",
            Kind::Reservation => "ReservationName",
            Kind::Job => "JobId",
            Kind::Switch => "SwitchName",
            Kind::Block => "BlockName",
        };
        Self { form, fields: vec![Field { key, value: name.into(), place }] }
    }

    /// A record of the settings of the whole cluster.
    pub fn config(form: Form, place: Place<'a>) -> Self {
        Self::new(form, Kind::Config, "the configuration", place)
    }

    pub fn name(&self) -> &Field<'a> {
        &self.fields[0]
    }

    pub fn place(&self) -> Place<'a> {
        self.name().place
    }

    pub fn add(&mut self, key: &'static str, value: impl Into<Cow<'a, str>>) {
        self.add_at(self.place(), key, value);
    }

    pub fn add_some(&mut self, key: &'static str, value: Option<impl Into<Cow<'a, str>>>) {
        if let Some(value) = value {
            self.add(key, value);
        }
    }

    pub fn add_at(&mut self, place: Place<'a>, key: &'static str, value: impl Into<Cow<'a, str>>) {
        self.fields.push(Field { key, value: value.into(), place });
    }

    #[inline]
    pub fn find(&self, key: &str) -> Option<&Field<'a>> {
        self.fields.iter().find(|field| {
            // The lengths and first letters settle most comparisons without a call.
            field.key.len() == key.len()
                && field.key.bytes().next() == key.bytes().next()
                && field.key == key
        })
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.find(key).map(|field| &*field.value)
    }
}
