//! A whole request file.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::SchemaGenerator;

use super::context::{Allowances, Context};
use super::keys::{MAINTENANCE_KEYS, REQUEST_KEYS};
use super::{ended, gpus, request};
use crate::cluster::{Access, Cluster, Megabytes};
use crate::input::yaml::{self, Document, Form, Section, declare_keys, optional, word};
use crate::input::{InputError, Source, names};
use crate::request::{Batch, Entries, Objective};
use top_level::{GPU_MEMORY, MAINTENANCE, OBJECTIVE, RESERVATIONS, SET};

/// The form of the key `objective`.
pub(in crate::input) const OBJECTIVES: Form =
    Form::List(&Form::Schema(SchemaGenerator::subschema_for::<Objective>));

declare_keys! {
    /// Reservations for scarve to plan.
    pub(in crate::input) mod top_level as "scarve request file" {
        /// Marks the reservations that this file manages, so that several files can share a
        /// cluster.
        SET = optional("set", Form::Text);
        /// What to minimise, in this order. The default is [stranded-gpus, nodes].
        OBJECTIVE = optional("objective", OBJECTIVES);
        /// The memory of the site's own types of GPU, such as {a100: 80G}.
        GPU_MEMORY = optional("gpu_memory", Form::Table(&Form::Amount));
        /// Each request, under the name that its reservation gets.
        RESERVATIONS = optional("reservations", Form::Sections(&REQUEST_KEYS));
        /// Each window or rolling series of maintenance, under its name.
        MAINTENANCE = optional("maintenance", Form::Sections(&MAINTENANCE_KEYS));
    }
}

/// How an exported file begins. Such a file may have no requests.
pub(crate) const EXPORTED: &str = "# Exported by scarve";

/// A file with one of these keys is a study that was given to the wrong command.
const KEYS_OF_A_STUDY: [&str; 3] = ["scenarios", "buy", "resilience"];

/// What a request file is read for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// To make what is missing. A start in the past is then a slip, unless the file names its set.
    Create,
    /// To keep the cluster in line with it, so it may name times that have passed.
    Keep,
    /// The same as `Keep`, and it may have no requests left.
    Prune,
    /// To compare the cluster with it.
    Audit,
    /// For a question about what would fit, whoever it is for.
    Hypothetical,
}

#[cfg(test)]
pub(crate) fn read_requests(source: &Source, cluster: &Cluster) -> Result<Batch, InputError> {
    Ok(read_entries(source, cluster, Purpose::Create)?.batch)
}

pub(crate) fn read_hypothetical_requests(
    source: &Source,
    cluster: &Cluster,
) -> Result<Batch, InputError> {
    Ok(read_entries(source, cluster, Purpose::Hypothetical)?.batch)
}

pub(crate) fn read_entries(
    source: &Source,
    cluster: &Cluster,
    purpose: Purpose,
) -> Result<Entries, InputError> {
    let document = Document::parse(source, &top_level::KEYS)?;
    if let Some(key) = KEYS_OF_A_STUDY.into_iter().find(|key| document.get(key).is_some()) {
        let cause = format!("has the key `{key}`, so it is a study; run `scarve whatif` on it");
        return Err(InputError::new(&source.name, cause));
    }
    let top = document.top(RESERVATIONS)?;
    let objectives = objectives(&top, cluster)?;
    let set = top.value(SET, names::usable)?;
    let may_be_empty =
        purpose == Purpose::Prune || set.is_some() || document.source.text.starts_with(EXPORTED);
    let sections = entry_sections(&top, may_be_empty)?;
    let names = sections.iter().map(|section| section.name.clone()).collect_vec();
    let gpu_memory = gpu_memory(&top)?;
    let allowances = Allowances {
        gpu_types: &[],
        gpu_memory: &gpu_memory,
        names: &names,
        resumes: set.is_some() || !matches!(purpose, Purpose::Create | Purpose::Hypothetical),
        needs_owners: !matches!(purpose, Purpose::Audit | Purpose::Hypothetical),
    };

    let mut current = Vec::new();
    let mut ended = Vec::new();
    let mut relative = BTreeMap::new();
    for section in sections {
        let context = Context { section: &section, cluster, request_names: &[], allowances };
        let timing = ended::timing(context)?;
        relative.insert(section.name.clone(), timing.relative_keys);
        match timing.ended {
            Some(time) if purpose != Purpose::Hypothetical => ended.push((section.name, time)),
            _ => current.push(section),
        }
    }
    let mut requests = request::read_all(&current, cluster, allowances)?;
    for request in &mut requests {
        request.label.set.clone_from(&set);
    }
    Ok(Entries { batch: Batch { objectives, requests }, set, ended, relative })
}

/// The entries under `reservations`, and then those under `maintenance`.
pub(in crate::input) fn entry_sections<'a>(
    top: &Section<'a>,
    may_be_empty: bool,
) -> Result<Vec<Section<'a>>, InputError> {
    let lists = [(RESERVATIONS, &REQUEST_KEYS), (MAINTENANCE, &MAINTENANCE_KEYS)];
    let has_entries = |key: &str| top.get(key).is_some_and(|list| !list.is_null());
    let may_be_null = may_be_empty || lists.iter().any(|(key, _)| has_entries(key));
    let mut sections: Vec<Section<'a>> = Vec::new();
    for (key, keys) in lists {
        if has_entries(key) || (top.has(key) && !may_be_null) {
            sections.extend(top.sections(key, keys)?);
        }
    }
    if let Some(second) = sections.iter().duplicates_by(|section| &section.name).next() {
        return Err(second.own_error("`reservations` and `maintenance` both have this name"));
    }
    if sections.is_empty() && !may_be_empty {
        return Err(top.error(RESERVATIONS, "there is nothing to plan"));
    }
    Ok(sections)
}

pub(in crate::input) fn gpu_memory(
    top: &Section<'_>,
) -> Result<Vec<(String, Megabytes)>, InputError> {
    let Some(table) = top.table(GPU_MEMORY)? else { return Ok(Vec::new()) };
    let size = |name: &String| Ok((name.clone(), table.required(name, gpus::memory)?));
    table.members.keys().map(size).collect()
}

pub(in crate::input) fn objectives(
    top: &Section<'_>,
    cluster: &Cluster,
) -> Result<Vec<Objective>, InputError> {
    let listed = top.comma_list(OBJECTIVE, word)?;
    let objectives =
        Objective::chosen(listed, cluster).map_err(|cause| top.error(OBJECTIVE, cause))?;
    if !objectives.iter().all_unique() {
        return Err(top.error(OBJECTIVE, "an objective is listed twice"));
    }
    Ok(objectives)
}

/// The warning that names the lines around a request file's YAML, if it has any.
pub(crate) fn skipped_in_requests(source: &Source) -> Option<String> {
    yaml::skipped_lines(source, &top_level::KEYS)
}

/// Everyone whom a request file names. Its mistakes are left for [`read_entries`], which has the
/// cluster to explain them.
pub(crate) fn named_owners(source: &Source) -> Access {
    let Ok(document) = Document::parse(source, &top_level::KEYS) else { return Access::default() };
    let top = document.top(RESERVATIONS);
    let sections = top.and_then(|top| entry_sections(&top, true)).unwrap_or_default();
    let named_by = |key: &str| {
        let list_of = |section: &Section<'_>| {
            section.comma_list(key, |name| names::usable(name.trim_start_matches('-'))).ok()?
        };
        sections.iter().filter_map(list_of).flatten().collect()
    };
    Access { users: named_by("users"), accounts: named_by("accounts"), groups: named_by("groups") }
}
