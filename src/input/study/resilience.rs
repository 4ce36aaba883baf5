//! A study's `resilience`.

use std::collections::BTreeMap;

use super::keys::resilience::{FEATURE_PREFIX, GROUPS, KEYS, NODES, SCENARIO};
use super::keys::study_file::RESILIENCE;
use super::values::{nodes, scenario_position};
use crate::cluster::{Cluster, IdSet, NodeId};
use crate::input::yaml::{Node, Section};
use crate::input::{InputError, limits};
use crate::request::study::{ResilienceQuestion, Scenario};

/// Nodes that are lost together, under their name.
type Group = (String, IdSet<NodeId>);

pub(super) fn read(
    top: &Section<'_>,
    scenarios: &[Scenario],
) -> Result<Option<ResilienceQuestion>, InputError> {
    let Some(section) = top.section(RESILIENCE, &KEYS)? else { return Ok(None) };
    let scenario = scenario_position(&section, SCENARIO, scenarios)?;
    let cluster = &scenarios[scenario].cluster;
    let each_of = single_nodes(&section, cluster)?;
    let mut groups = listed_groups(&section, cluster)?;
    let by_feature = section.value(FEATURE_PREFIX, |prefix| groups_by_feature(prefix, cluster))?;
    groups.extend(by_feature.into_iter().flatten());
    let limit = limits::SCENARIOS;
    if groups.len() > limit {
        return Err(section.own_error(format!("there are more groups than the limit of {limit}")));
    }
    if each_of.is_empty() && groups.is_empty() {
        return Err(section.error(NODES, "there is no node and no group to lose"));
    }
    Ok(Some(ResilienceQuestion { scenario, each_of, groups }))
}

/// The nodes to lose one at a time.
fn single_nodes(section: &Section<'_>, cluster: &Cluster) -> Result<IdSet<NodeId>, InputError> {
    let listed = match section.get(NODES) {
        Some(Node::Scalar(word)) if word.eq_ignore_ascii_case("all") => None,
        Some(Node::Scalar(word)) if word.eq_ignore_ascii_case("none") => Some(IdSet::default()),
        _ => nodes(section, NODES, cluster)?,
    };
    Ok(listed.unwrap_or_else(|| cluster.nodes.ids().collect()))
}

fn listed_groups(section: &Section<'_>, cluster: &Cluster) -> Result<Vec<Group>, InputError> {
    let Some(table) = section.table(GROUPS)? else { return Ok(Vec::new()) };
    let mut groups = Vec::new();
    for name in table.members.keys() {
        let members = nodes(&table, name, cluster)?.unwrap_or_default();
        if members.is_empty() {
            return Err(table.error(name, "expected a name that is a word, and its nodes"));
        }
        groups.push((name.clone(), members));
    }
    Ok(groups)
}

fn groups_by_feature(prefix: &str, cluster: &Cluster) -> Result<Vec<Group>, String> {
    let mut groups = BTreeMap::<String, IdSet<NodeId>>::new();
    for id in cluster.nodes.ids() {
        for feature in cluster.nodes[id].features.iter().filter(|name| name.starts_with(prefix)) {
            groups.entry(feature.clone()).or_default().insert(id);
        }
    }
    if groups.is_empty() {
        return Err(format!("no node has a feature that starts with `{prefix}`"));
    }
    Ok(groups.into_iter().collect())
}
