//! The first of two passes over a YAML text. It finds the kind of each value, and refuses a text
//! that would be costly to load, since `serde_yaml` expands aliases without limit.

use std::cell::{Cell, RefCell};
use std::fmt;

use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, IgnoredAny, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

use crate::input::limits;

/// A long text counts as one more value for each so many bytes.
const BYTES_PER_VALUE: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Scalar,
    Null,
    List,
    Mapping,
    /// A `!tag`. The kind of the value that it stands on comes next.
    Tag,
}

/// Why a text cannot be loaded.
pub(super) enum Fault {
    /// It passes the limit that this message names.
    TooLarge(String),
    /// It is not valid YAML. The line counts from 0.
    Invalid { message: String, line: Option<usize> },
}

impl From<serde_yaml::Error> for Fault {
    fn from(error: serde_yaml::Error) -> Self {
        let line = error.location().map(|place| place.line().saturating_sub(1));
        Self::Invalid { message: error.to_string(), line }
    }
}

/// For a caller that gives the text to `serde_yaml` itself, and gets any other error from there.
pub(in crate::input) fn check_limits(text: &str) -> Result<(), String> {
    match kinds(text) {
        Err(Fault::TooLarge(cause)) => Err(cause),
        _ => Ok(()),
    }
}

/// The kind of each key and value in the order of the text, with aliases expanded.
pub(super) fn kinds(text: &str) -> Result<Vec<Kind>, Fault> {
    check_depth(text)?;
    // `serde_yaml` scans all of a text before it gives a value. To refuse a long list cheaply, ever
    // longer beginnings are tried first: up to the comma that passes the limit, then twice as far.
    let commas = memchr::memchr_iter(b',', text.as_bytes());
    for (step, comma) in commas.step_by(limits::YAML_VALUES + 1).enumerate() {
        if step.is_power_of_two()
            && let Err(fault @ Fault::TooLarge(_)) = walk(&text[..comma])
        {
            return Err(fault);
        }
    }
    walk(text)
}

/// This comes before parsing, which takes time quadratic in the depth.
fn check_depth(text: &str) -> Result<(), Fault> {
    let limit = limits::YAML_DEPTH;
    let mut depth = 0_usize;
    for byte in text.bytes() {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > limit {
            let cause = format!("brackets are nested deeper than the limit of {limit}");
            return Err(Fault::TooLarge(cause));
        }
    }
    Ok(())
}

fn walk(text: &str) -> Result<Vec<Kind>, Fault> {
    let outline = Outline::default();
    let walked = (&outline).deserialize(serde_yaml::Deserializer::from_str(text));
    let limit = limits::YAML_VALUES;
    if outline.values.get() > limit {
        return Err(Fault::TooLarge(format!(
            "with its aliases expanded, it has more than the limit of {limit} values"
        )));
    }
    walked?;
    Ok(outline.kinds.into_inner())
}

#[derive(Default)]
struct Outline {
    kinds: RefCell<Vec<Kind>>,
    values: Cell<usize>,
}

impl Outline {
    /// Records a value that counts as `weight` values. The error only serves to stop the walk.
    fn add<E: de::Error>(&self, kind: Kind, weight: usize) -> Result<(), E> {
        self.kinds.borrow_mut().push(kind);
        self.values.set(self.values.get() + weight);
        if self.values.get() > limits::YAML_VALUES {
            return Err(E::custom("too many values"));
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &Outline {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

/// Defines the visitor's methods for values that are just one scalar.
macro_rules! visit_scalars {
    ($($method:ident($value:ty)),*) => {
        $(fn $method<E: de::Error>(self, _: $value) -> Result<(), E> {
            self.add(Kind::Scalar, 1)
        })*
    };
}

impl<'de> Visitor<'de> for &Outline {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    visit_scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_i128(i128),
        visit_u128(u128),
        visit_f64(f64)
    );

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.add(Kind::Scalar, 1 + text.len() / BYTES_PER_VALUE)
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.add(Kind::Null, 1)
    }

    /// The text holds no document, so there is no value to record.
    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.add(Kind::List, 1)?;
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.add(Kind::Mapping, 1)?;
        while entries.next_entry_seed(self, self)?.is_some() {}
        Ok(())
    }

    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<(), A::Error> {
        self.add(Kind::Tag, 1)?;
        let (IgnoredAny, value) = tagged.variant()?;
        value.newtype_variant_seed(self)
    }
}
