//! The values that several parts of a study take.

use itertools::Itertools;

use crate::cluster::{Cluster, IdSet, NodeId, Time};
use crate::input::requests::read_time;
use crate::input::yaml::Section;
use crate::input::{InputError, limits, names, suggestion, values};
use crate::request::study::Scenario;

/// A time between the state's own and the end of all plans.
pub(crate) fn future(text: &str, cluster: &Cluster) -> Result<Time, String> {
    let time = read_time(text, &cluster.clock)?;
    if time < cluster.now() {
        Err(format!("{text} has passed; the state is from {}", cluster.now()))
    } else if time >= Time::PERMANENT {
        Err(format!("nothing is planned beyond {}", Time::PERMANENT))
    } else {
        Ok(time)
    }
}

pub(super) fn count_up_to(limit: usize, text: &str) -> Result<usize, String> {
    let count = values::count(text)?;
    if count > limit {
        return Err(format!("the limit is {limit}"));
    }
    Ok(count)
}

pub(super) fn new_node_count(text: &str) -> Result<usize, String> {
    count_up_to(limits::NEW_NODES, text)
}

/// The nodes that the key lists, or `None` if it is absent.
pub(super) fn nodes(
    section: &Section<'_>,
    key: &str,
    cluster: &Cluster,
) -> Result<Option<IdSet<NodeId>>, InputError> {
    Ok(section.list(key, |list| names::nodes(cluster, list))?.map(IdSet::from_iter))
}

/// The position of the scenario that the key names. The default is the baseline, which is first.
pub(super) fn scenario_position(
    section: &Section<'_>,
    key: &str,
    scenarios: &[Scenario],
) -> Result<usize, InputError> {
    let find = |name: &str| match scenarios.iter().position(|scenario| scenario.name == name) {
        Some(position) if scenarios[position].values.is_empty() => Ok(position),
        Some(_) => Err(format!("`{name}` is a sweep; name a single scenario")),
        None => {
            let known = scenarios.iter().map(|scenario| scenario.name.as_str()).dedup();
            Err(format!("there is no scenario `{name}`{}", suggestion(name, known)))
        }
    };
    Ok(section.value(key, find)?.unwrap_or(0))
}
