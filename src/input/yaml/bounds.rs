//! Refuses YAML that would be costly to load. `serde_yaml` expands aliases without limit.

use std::cell::Cell;
use std::fmt;

use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use crate::input::limits;

/// A long text counts as one more value for each so many bytes.
const BYTES_PER_VALUE: usize = 100;

pub(in crate::input) fn check(text: &str) -> Result<(), String> {
    let mut depths = text.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(matches!(byte, b'[' | b'{')))
            .saturating_sub(usize::from(matches!(byte, b']' | b'}')));
        Some(*depth)
    });
    // Before parsing, which is quadratic in the depth.
    if depths.any(|depth| depth > limits::YAML_DEPTH) {
        return Err(format!("brackets are nested deeper than the limit of {}", limits::YAML_DEPTH));
    }
    // `serde_yaml` scans all of a text before it gives a value, so a long list is refused from its
    // beginning.
    let commas =
        memchr::memchr_iter(b',', text.as_bytes()).step_by(limits::YAML_VALUES + 1).enumerate();
    let mut lengths =
        commas.filter(|(step, _)| step.is_power_of_two()).map(|(_, at)| at).chain([text.len()]);
    match lengths.any(|length| has_too_many_values(&text[..length])) {
        true => Err(format!(
            "with its aliases expanded, it has more than the limit of {} values",
            limits::YAML_VALUES
        )),
        false => Ok(()),
    }
}

fn has_too_many_values(text: &str) -> bool {
    let count = Cell::new(0);
    // Any other error comes up again when the text is loaded.
    let _ = Counter(&count).deserialize(serde_yaml::Deserializer::from_str(text));
    count.get() > limits::YAML_VALUES
}

#[derive(Clone, Copy)]
struct Counter<'c>(&'c Cell<usize>);

impl Counter<'_> {
    fn add<E: de::Error>(self, values: usize) -> Result<(), E> {
        self.0.set(self.0.get() + values);
        if self.0.get() > limits::YAML_VALUES { Err(E::custom("too many values")) } else { Ok(()) }
    }
}

impl<'de> DeserializeSeed<'de> for Counter<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.add(1).and_then(|()| deserializer.deserialize_any(self))
    }
}

macro_rules! accept {
    ($($method:ident($($value:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $value)?) -> Result<(), E> {
            Ok(())
        })*
    };
}

impl<'de> Visitor<'de> for Counter<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    accept!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_i128(i128),
        visit_u128(u128),
        visit_f64(f64),
        visit_unit(),
        visit_none()
    );

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.add(text.len() / BYTES_PER_VALUE)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while entries.next_entry_seed(self, self)?.is_some() {}
        Ok(())
    }

    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<(), A::Error> {
        tagged.variant_seed(self)?.1.newtype_variant_seed(self)
    }
}
