//! A scenario written once for each value of one or two of its keys.

use itertools::Itertools;

use super::keys::scenario::SWEEP;
use crate::input::yaml::{Mapping, Member, Node, Section};
use crate::input::{InputError, limits, values};

/// A key such as `requests.gateway.cores`, with its values.
pub(super) type Axis = (String, Vec<String>);

pub(super) struct Point {
    /// Each axis's key and value.
    pub values: Vec<(String, String)>,
    /// The scenario with those filled in.
    pub keys: Mapping,
}

/// The axes of the scenario's sweep, or none if it has no sweep.
pub(super) fn axes(scenario: &Section<'_>) -> Result<Vec<Axis>, InputError> {
    let Some(sweep) = scenario.table(SWEEP)? else { return Ok(Vec::new()) };
    let axes: Vec<Axis> = sweep.members.keys().map(|key| axis(&sweep, key)).try_collect()?;
    if !(1..=2).contains(&axes.len()) {
        return Err(sweep.own_error("expected one or two keys, each with its values"));
    }
    let points: usize = axes.iter().map(|(_, values)| values.len()).product();
    let limit = limits::SCENARIOS;
    if points > limit {
        return Err(sweep.own_error(format!("{points} points are more than the limit of {limit}")));
    }
    Ok(axes)
}

fn axis(sweep: &Section<'_>, key: &str) -> Result<Axis, InputError> {
    let values = sweep.list(key, expanded)?.unwrap_or_default();
    if key.split('.').next() == Some(SWEEP) {
        Err(sweep.error(key, "a sweep cannot sweep itself"))
    } else if values.is_empty() {
        Err(sweep.error(key, "expected values, or a range such as 8..64 step 8"))
    } else if !values.iter().all_unique() {
        Err(sweep.error(key, "a value is listed twice"))
    } else {
        Ok((key.to_owned(), values))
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

/// Every combination of the axes' values. Without axes, there is one point.
pub(super) fn points(scenario: &Section<'_>, axes: &[Axis]) -> Result<Vec<Point>, InputError> {
    let sweep = scenario.table(SWEEP)?;
    let choices =
        axes.iter().map(|(key, values)| values.iter().map(|value| (key.clone(), value.clone())));
    let mut points = Vec::new();
    for values in choices.multi_cartesian_product() {
        let mut keys = scenario.members.clone();
        keys.shift_remove(SWEEP);
        for (path, value) in &values {
            let line = sweep.as_ref().map(|sweep| sweep.line_of(path));
            if set(&mut keys, path, Member { line, value: Node::Scalar(value.clone()) }).is_none() {
                let cause = format!("`{path}` goes through a key that has no keys under it");
                return Err(scenario.error(SWEEP, cause));
            }
        }
        points.push(Point { values, keys });
    }
    Ok(points)
}

/// A path has at most three parts, so the name in the middle may hold dots.
fn set(mut keys: &mut Mapping, path: &str, member: Member) -> Option<()> {
    let (outer, last) = path.rsplit_once('.').unwrap_or(("", path));
    for part in outer.splitn(2, '.').filter(|part| !part.is_empty()) {
        let empty = || Member { line: member.line, value: Node::Mapping(Mapping::new()) };
        keys = keys.entry(part.to_owned()).or_insert_with(empty).value.as_mapping_mut()?;
    }
    keys.insert(last.to_owned(), member);
    Some(())
}
