//! One scenario: its cluster, and the study's requests as it changes them.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::changes;
use super::keys::scenario::{ADD_RESERVATIONS, DROP_REQUESTS, REQUESTS};
use super::models::Models;
use crate::cluster::{Cluster, IdSet, NodeId};
use crate::input::requests::{self, Allowances, EDIT_KEYS, REQUEST_KEYS};
use crate::input::yaml::{Mapping, Section, meaning_of};
use crate::input::{InputError, suggestion};
use crate::request::Batch;
use crate::request::study::{Change, Scenario, changed, relocations};

/// What every scenario starts from.
pub(super) struct Base<'b> {
    pub baseline: &'b Scenario,
    /// The baseline's requests as they were written.
    pub written: &'b [Section<'b>],
    pub models: &'b Models,
    pub allowances: Allowances<'b>,
}

pub(super) struct ChangedCluster {
    cluster: Arc<Cluster>,
    removed_nodes: IdSet<NodeId>,
}

/// The keys of a request once a scenario's edits are made.
#[derive(Default)]
struct EditedRequest {
    keys: Mapping,
    /// The line on which the scenario names the request, if it does.
    line: Option<usize>,
}

impl Base<'_> {
    pub fn cluster_of(&self, section: &Section<'_>) -> Result<ChangedCluster, InputError> {
        let apply = |cluster: &Arc<Cluster>, changes: &[Change]| match changes {
            [] => Arc::clone(cluster),
            _ => Arc::new(changed(cluster, changes)),
        };
        let before = &self.baseline.cluster;
        let grown = apply(before, &changes::additions(section, self.models, before)?);
        let others = changes::others(section, &grown)?;
        let removed = others.iter().find_map(|change| match change {
            Change::Remove(nodes) => Some(nodes.clone()),
            _ => None,
        });
        let removed_nodes = removed.unwrap_or_default();
        Ok(ChangedCluster { cluster: apply(&grown, &others), removed_nodes })
    }

    /// `values` has each swept key with its value, if the scenario is a point of a sweep.
    pub fn read(
        &self,
        section: &Section<'_>,
        name: &str,
        values: &[(String, String)],
        changed: &ChangedCluster,
    ) -> Result<Scenario, InputError> {
        let before = &self.baseline.cluster;
        let cluster = Arc::clone(&changed.cluster);
        let added = section.optional_sections(ADD_RESERVATIONS, &REQUEST_KEYS)?;
        let edited = self.edited_requests(section)?;
        let is_taken =
            |name: &str| cluster.reservation(name).is_some() || edited.contains_key(name);
        if let Some(clashing) = added.iter().find(|added| is_taken(&added.name)) {
            return Err(clashing.own_error("a reservation or a request has this name already"));
        }
        let entries = added.iter().chain(self.written).map(|entry| &entry.name);
        let existing = before.reservations.iter().map(|held| &held.name);
        let names = entries.chain(existing).cloned().collect_vec();
        let allowances =
            Allowances { names: &names, resumes: cluster.now() != before.now(), ..self.allowances };
        let batch_of = |sections: &[Section<'_>]| {
            let objectives = self.baseline.batch.objectives.clone();
            Ok(Batch { objectives, requests: requests::read_all(sections, &cluster, allowances)? })
        };

        let mut sections = Vec::new();
        for (name, request) in &edited {
            let line = request.line.unwrap_or(section.line);
            let keys = requests::keys_like(self.written.iter().find(|entry| entry.name == *name));
            sections.push(section.inner(name, line, &request.keys).checked(keys)?);
        }
        let mut batch = batch_of(&sections)?;
        batch.requests.extend(relocations(&cluster, &batch, &changed.removed_nodes));
        let added = batch_of(&added)?;
        Ok(Scenario { name: name.to_owned(), values: values.to_vec(), added, batch, cluster })
    }

    fn edited_requests(
        &self,
        scenario: &Section<'_>,
    ) -> Result<IndexMap<String, EditedRequest>, InputError> {
        let mut requests: IndexMap<_, _> =
            self.written.iter().map(|request| (request.name.clone(), inherited(request))).collect();
        let unknown = |name: &str| {
            let known = self.written.iter().map(|request| request.name.as_str());
            format!("there is no request `{name}`{}", suggestion(name, known))
        };
        let known = |name: &str| {
            if requests.contains_key(name) { Ok(name.to_owned()) } else { Err(unknown(name)) }
        };
        for name in scenario.comma_list(DROP_REQUESTS, known)?.unwrap_or_default() {
            requests.shift_remove(&name);
        }
        for edit in scenario.optional_sections(REQUESTS, &EDIT_KEYS)? {
            // Without owners it is more likely a misspelt name than a new request.
            let owners = ["users", "accounts", "groups", "everyone", "qos", "allowed_partitions"];
            let has_owners = owners.iter().any(|key| edit.has(key));
            if !has_owners && !requests.contains_key(&edit.name) {
                let cause = format!("a new request needs `users`, and {}", unknown(&edit.name));
                return Err(edit.own_error(cause));
            }
            requests.entry(edit.name.clone()).or_default().apply(&edit);
        }
        Ok(requests)
    }
}

/// The baseline's keys were right for the baseline, and may stand in another file. So they lose
/// their lines, and an error in one of them points at the scenario that made it wrong.
fn inherited(request: &Section<'_>) -> EditedRequest {
    let mut keys = request.members.clone();
    for member in keys.values_mut() {
        member.line = None;
    }
    EditedRequest { keys, line: None }
}

impl EditedRequest {
    fn apply(&mut self, edit: &Section<'_>) {
        self.line = Some(edit.line);
        for (given, replaced) in [("end", "duration"), ("duration", "end")] {
            if edit.has(given) {
                self.keys.shift_remove(replaced);
            }
        }
        for (key, member) in edit.members {
            if member.value.is_null() {
                self.keys.shift_remove(key);
            } else {
                self.keys.insert(key.clone(), member.clone());
            }
        }
    }
}

/// The keys that change the cluster. Scenarios in which these are the same share one cluster.
pub(super) fn cluster_keys(scenario: &Section<'_>) -> serde_yaml::Mapping {
    let mut keys = meaning_of(scenario.members);
    keys.remove(REQUESTS);
    keys.remove(DROP_REQUESTS);
    keys
}
