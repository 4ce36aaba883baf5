//! The values in Slurm's JSON, as `scontrol` would print them.

use itertools::Itertools;
use serde_json::Value;

use crate::input::state::record::Record;

/// Slurm's value for "not set" in a field of 32 bits. The next one up means "no limit".
pub(super) const NO_VAL: u32 = 0xffff_fffe;

/// The value as `scontrol` would print it. Since v0.0.39 most numbers come as
/// `{set, infinite, number}`.
pub(super) fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        Value::Array(items) => Some(items.iter().filter_map(text).join(",")),
        Value::Object(_) if value["infinite"] == true => Some("UNLIMITED".into()),
        Value::Object(_) => text(value.get("number").filter(|_| value["set"] != false)?),
        // A program that keeps all numbers as floats writes 4 as 4.0.
        Value::Number(number) if number.is_f64() => number.as_f64().map(|float| float.to_string()),
        other => Some(other.to_string()),
    }
}

/// The first of these paths, such as `maximums/time`, that has a value.
pub(super) fn first_of(item: &Value, paths: &[&str]) -> Option<String> {
    paths.iter().find_map(|path| text(path.split('/').try_fold(item, |inner, key| inner.get(key))?))
}

/// Adds each field that the item has. The paths of one field are parted by spaces.
pub(super) fn copy(record: &mut Record<'_>, item: &Value, fields: &[(&'static str, &str)]) {
    for (key, paths) in fields {
        record.add_some(key, paths.split(' ').find_map(|path| first_of(item, &[path])));
    }
}

/// A number of minutes, or Slurm's values for none and for no limit, as `scontrol` prints a
/// duration.
pub(super) fn minutes(item: &Value, paths: &[&str]) -> Option<String> {
    let value = first_of(item, paths)?;
    Some(match value.parse::<u32>() {
        Ok(minutes @ 1..NO_VAL) => crate::cluster::Seconds(i64::from(minutes) * 60).to_string(),
        _ => "UNLIMITED".into(),
    })
}
