//! One scenario: its cluster, and the study's requests as it changes them.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_yaml::Mapping;

use super::changes;
use super::models::Models;
use crate::cluster::{Cluster, GpuType, IdSet, NodeId};
use crate::input::requests::{self, Leeway, RequestEntry, split};
use crate::input::yaml::Section;
use crate::input::{InputError, suggestion};
use crate::request::Batch;
use crate::request::study::{Change, Scenario, changed, stand_ins};

/// What every scenario starts from.
pub(super) struct Base<'b> {
    pub baseline: &'b Scenario,
    /// The baseline's requests as they were written.
    pub written: &'b [Section<'b>],
    pub models: &'b Models,
    pub gpu_types: &'b [GpuType],
}

pub(super) struct Changed {
    cluster: Arc<Cluster>,
    removed: IdSet<NodeId>,
}

impl Base<'_> {
    pub fn changed(&self, section: &Section<'_>) -> Result<Changed, InputError> {
        let apply = |cluster: &Arc<Cluster>, changes: &[Change]| match changes {
            [] => cluster.clone(),
            _ => Arc::new(changed(cluster, changes)),
        };
        let before = &self.baseline.cluster;
        let grown = apply(before, &changes::additions(section, self.models, before)?);
        let others = changes::others(section, &grown)?;
        let removed = others.iter().find_map(|change| {
            if let Change::Remove(nodes) = change { Some(nodes.clone()) } else { None }
        });
        Ok(Changed { cluster: apply(&grown, &others), removed: removed.unwrap_or_default() })
    }

    pub fn read(
        &self,
        section: &Section<'_>,
        name: &str,
        values: &[(String, String)],
        changed: &Changed,
    ) -> Result<Scenario, InputError> {
        let before = &self.baseline.cluster;
        let cluster = changed.cluster.clone();
        let new = section.any_sections::<RequestEntry>("add_reservations")?;
        let edited = self.edited_requests(section)?;
        if let Some(twice) = new
            .iter()
            .find(|new| cluster.reservation(&new.name).is_some() || edited.contains_key(&new.name))
        {
            return Err(twice.error("", "a reservation or a request has this name already"));
        }
        let names = new.iter().chain(self.written).map(|one| &one.name);
        let names =
            names.chain(before.reservations.iter().map(|held| &held.name)).cloned().collect_vec();
        let leeway = Leeway {
            gpu_types: self.gpu_types,
            names: &names,
            resumes: cluster.now() != before.now(),
            needs_owners: false,
        };
        let sections: Vec<_> = edited
            .iter()
            .map(|(name, keys)| section.holding(name, keys).checked::<RequestEntry>())
            .try_collect()?;
        let batch_of = |sections: &[Section<'_>]| {
            let objectives = self.baseline.batch.objectives.clone();
            Ok(Batch { objectives, requests: requests::requests(sections, &cluster, leeway)? })
        };
        let mut batch = batch_of(&sections)?;
        batch.requests.extend(stand_ins(&cluster, &batch, &changed.removed));
        Ok(Scenario {
            name: name.to_owned(),
            values: values.to_vec(),
            added: batch_of(&new)?,
            batch,
            cluster,
        })
    }

    fn edited_requests(
        &self,
        scenario: &Section<'_>,
    ) -> Result<IndexMap<String, Mapping>, InputError> {
        let mut requests: IndexMap<_, _> = self
            .written
            .iter()
            .map(|request| (request.name.clone(), request.entries().clone()))
            .collect();
        let unknown = |name: &str| {
            let known = self.written.iter().map(|request| request.name.as_str());
            format!("there is no request `{name}`{}", suggestion(name, known))
        };
        let known = |name: &str| {
            if requests.contains_key(name) { Ok(name.to_owned()) } else { Err(unknown(name)) }
        };
        for name in scenario
            .list("drop_requests", |list| split(list).map(known).collect())?
            .unwrap_or_default()
        {
            requests.shift_remove(&name);
        }
        for edit in scenario.any_sections::<RequestEntry>("requests")? {
            if !requests.contains_key(&edit.name)
                && !["users", "accounts", "groups"].iter().any(|key| edit.has(key))
            {
                return Err(edit.error(
                    "",
                    format!("a new request needs `users`, and {}", unknown(&edit.name)),
                ));
            }
            let keys = requests.entry(edit.name.clone()).or_default();
            for (given, replaced) in [("end", "duration"), ("duration", "end")] {
                if edit.has(given) {
                    keys.remove(replaced);
                }
            }
            keys.extend(edit.entries().clone());
            keys.retain(|key, _| edit.entries().get(key).is_none_or(|value| !value.is_null()));
        }
        Ok(requests)
    }
}

/// Scenarios in which these are the same share one cluster.
pub(super) fn cluster_keys(scenario: &Section<'_>) -> Mapping {
    let mut keys = scenario.entries().clone();
    keys.retain(|key, _| !matches!(key.as_str(), Some("requests" | "drop_requests")));
    keys
}
