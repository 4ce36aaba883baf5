//! A scenario written once for each value of one or two of its keys.

use itertools::Itertools;
use serde_yaml::{Mapping, Value};

use crate::input::yaml::Section;
use crate::input::{InputError, limits, values};

/// A key such as `requests.gateway.cores`, with its values.
pub(super) type Axis = (String, Vec<String>);

pub(super) struct Point {
    /// Each axis's key and value.
    pub values: Vec<(String, String)>,
    /// The scenario with those filled in.
    pub keys: Mapping,
}

pub(super) fn axes(scenario: &Section<'_>) -> Result<Vec<Axis>, InputError> {
    let Some(sweep) = scenario.table("sweep")? else { return Ok(Vec::new()) };
    let axis = |(key, _): (String, _)| match sweep.list(&key, expanded)?.unwrap_or_default() {
        _ if key.split('.').next() == Some("sweep") => {
            Err(sweep.error(&key, "a sweep cannot sweep itself"))
        }
        values if values.is_empty() => {
            Err(sweep.error(&key, "expected values, or a range such as 8..64 step 8"))
        }
        values if !values.iter().all_unique() => Err(sweep.error(&key, "a value is listed twice")),
        values => Ok((key, values)),
    };
    let axes: Vec<Axis> = sweep.pairs()?.into_iter().map(axis).try_collect()?;
    match axes.iter().map(|(_, values)| values.len()).product::<usize>() {
        _ if !(1..=2).contains(&axes.len()) => {
            Err(sweep.error("", "expected one or two keys, each with its values"))
        }
        points if points > limits::SCENARIOS => Err(sweep.error(
            "",
            format!("{points} points are more than the limit of {}", limits::SCENARIOS),
        )),
        _ => Ok(axes),
    }
}

/// `8..32 step 8` is 8, 16, 24 and 32. Anything else is itself.
fn expanded(text: &str) -> Result<Vec<String>, String> {
    let Some((first, rest)) = text.split_once("..") else { return Ok(vec![text.to_owned()]) };
    let (last, step) = rest.split_once("step").unwrap_or((rest, "1"));
    let number = |text: &str| {
        values::count(text.trim()).map_err(|cause| format!("{cause}; list other values one by one"))
    };
    let first = number(first)?;
    let last = number(last)?;
    let step = number(step)?;
    if first > last || step == 0 {
        return Err("a range goes upwards, as in 8..64 step 8".into());
    }
    if (last - first) / step >= limits::SCENARIOS {
        return Err(format!("the range has more than the limit of {} values", limits::SCENARIOS));
    }
    Ok((first..=last).step_by(step).map(|value| value.to_string()).collect())
}

/// Without axes, there is one point.
pub(super) fn points(scenario: &Section<'_>, axes: &[Axis]) -> Result<Vec<Point>, InputError> {
    let each =
        axes.iter().map(|(key, values)| values.iter().map(|value| (key.clone(), value.clone())));
    let point = |values: Vec<(String, String)>| {
        let mut keys = scenario.entries().clone();
        keys.remove("sweep");
        for (path, value) in &values {
            let misplaced = || {
                scenario.error(
                    "sweep",
                    format!("`{path}` goes through a key that has no keys under it"),
                )
            };
            set(&mut keys, path, value).ok_or_else(misplaced)?;
        }
        Ok(Point { values, keys })
    };
    each.multi_cartesian_product().map(point).collect()
}

/// A path has at most three parts, so the name in the middle may hold dots.
fn set(mut keys: &mut Mapping, path: &str, value: &str) -> Option<()> {
    let (outer, last) = path.rsplit_once('.').unwrap_or(("", path));
    for part in outer.splitn(2, '.').filter(|part| !part.is_empty()) {
        keys = keys.entry(part.into()).or_insert_with(|| Mapping::new().into()).as_mapping_mut()?;
    }
    keys.insert(last.into(), Value::from(value));
    Some(())
}
