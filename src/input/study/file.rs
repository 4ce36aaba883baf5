//! A whole study file.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::keys::scenario::{self as scenario_keys, ADD_RESERVATIONS};
use super::keys::study_file::{
    self, HEADROOM, MODEL_FILES, MODELS, OBJECTIVE, REQUESTS, RESERVATIONS, SCENARIOS, TITLE,
};
use super::models::Models;
use super::scenario::{Base, ChangedCluster, cluster_keys};
use super::sweep::{self, Point};
use super::{changes, purchase, resilience, values};
use crate::cluster::Cluster;
use crate::input::requests::{self, Allowances, top_level};
use crate::input::yaml::{Document, Node, Section};
use crate::input::{InputError, Source, history, limits};
use crate::request::Batch;
use crate::request::study::{Scenario, Study, Sweep};

/// The name of the scenario that changes nothing.
const BASELINE: &str = "baseline";
const DEFAULT_HEADROOM: usize = 10;

/// Returns the study, and a warning for each of its files that had text around its YAML. The paths
/// in the study are taken from `folder`.
pub(crate) fn read_study(
    source: &Source,
    folder: &Path,
    cluster: Cluster,
) -> Result<(Study, Vec<String>), InputError> {
    let document = Document::parse(source, &study_file::KEYS)?;
    let top = document.top(SCENARIOS)?;
    let mut models = Models::read(&model_files(&top, folder)?)?;
    models.add(&top, MODELS)?;
    let gpu_types = models.gpu_types();

    let unusable = cluster.history.as_ref().map(|all| history::require_for_replay(all, &cluster));
    let replays = matches!(unusable, Some(Ok(())));
    let unusable =
        unusable.and_then(Result::err).map(|cause| format!("no waits are shown: {cause}"));
    let request_file = request_file(&top, folder, replays)?;
    let requests_top = match &request_file {
        Some(document) => document.top(top_level::RESERVATIONS)?,
        None => top.clone(),
    };
    let written = requests::entry_sections(&requests_top, replays)?;
    let gpu_memory = requests::gpu_memory(&requests_top)?;
    let objectives =
        requests::objectives(if top.has(OBJECTIVE) { &top } else { &requests_top }, &cluster)?;
    let allowances =
        Allowances { gpu_types: &gpu_types, gpu_memory: &gpu_memory, ..Allowances::default() };
    let requests = requests::read_all(&written, &cluster, allowances)?;
    let baseline = Scenario {
        name: BASELINE.into(),
        values: Vec::new(),
        cluster: Arc::new(cluster),
        added: Batch { objectives: objectives.clone(), requests: Vec::new() },
        batch: Batch { objectives, requests },
    };

    let base = Base { baseline: &baseline, written: &written, models: &models, allowances };
    let (others, sweeps) = scenarios(&top, &base)?;
    let scenarios = [baseline].into_iter().chain(others).collect_vec();
    let title = top.text(TITLE)?;
    let headroom = top.value(HEADROOM, |text| values::count_up_to(limits::HEADROOM, text))?;
    let study = Study {
        title,
        most_headroom: if written.is_empty() { 0 } else { headroom.unwrap_or(DEFAULT_HEADROOM) },
        replays,
        purchase: purchase::read(&top, &scenarios, &models)?,
        resilience: resilience::read(&top, &scenarios)?,
        scenarios,
        sweeps,
    };
    let documents = [&document].into_iter().chain(&request_file);
    let skipped = documents.filter_map(|document| document.warning.clone());
    Ok((study, skipped.chain(models.skipped).chain(unusable).collect()))
}

fn read_beside(folder: &Path, path: &str) -> Result<Source, String> {
    if path == "-" {
        return Err("expected the path of a file".into());
    }
    Source::read(&folder.join(path)).map_err(|error| error.to_string())
}

fn model_files(top: &Section<'_>, folder: &Path) -> Result<Vec<Source>, InputError> {
    let files = top.list(MODEL_FILES, |path| Ok(vec![read_beside(folder, path)?]))?;
    Ok(files.unwrap_or_default())
}

/// `None` if the study has its requests in itself. One that `replays` a history needs none.
fn request_file(
    top: &Section<'_>,
    folder: &Path,
    replays: bool,
) -> Result<Option<Document>, InputError> {
    if top.has(REQUESTS) == top.has(RESERVATIONS) && (top.has(REQUESTS) || !replays) {
        let cause = "give either the path of a request file as `requests`, or the requests under \
                     `reservations`";
        return Err(top.error(REQUESTS, cause));
    }
    if matches!(top.get(REQUESTS), Some(Node::Mapping(_))) {
        let cause = "expected a path; requests in the study itself go under `reservations`";
        return Err(top.error(REQUESTS, cause));
    }
    let source = top.value(REQUESTS, |path| read_beside(folder, path))?;
    source.map(|source| Document::parse(&source, &top_level::KEYS)).transpose()
}

/// Every scenario but the baseline, with one for each point of a sweep.
fn scenarios(
    top: &Section<'_>,
    base: &Base<'_>,
) -> Result<(Vec<Scenario>, Vec<Sweep>), InputError> {
    let written = top.optional_sections(SCENARIOS, &scenario_keys::KEYS)?;
    let mut points: Vec<(&Section<'_>, Point)> = Vec::new();
    let mut sweeps = Vec::new();
    for section in &written {
        if section.name == BASELINE {
            let cause = "this is the name of the cluster as it is, which every study has";
            return Err(section.own_error(cause));
        }
        let axes = sweep::axes(section)?;
        // The baseline will come before all of these.
        let first = points.len() + 1;
        points.extend(sweep::points(section, &axes)?.into_iter().map(|point| (section, point)));
        let limit = limits::SCENARIOS;
        if points.len() > limit {
            let cause = format!("the study has more than the limit of {limit} scenarios");
            return Err(section.own_error(cause));
        }
        if !axes.is_empty() {
            let positions = first..points.len() + 1;
            sweeps.push(Sweep { name: section.name.clone(), axes, points: positions });
        }
    }

    let mut sections = Vec::new();
    for (section, point) in &points {
        let values = point.values.iter().map(|(key, value)| format!(" with {key} {value}"));
        let name = format!("{}{}", section.name, values.format(","));
        sections.push(section.replaced(name, &point.keys).checked(&scenario_keys::KEYS)?);
    }
    let clusters = clusters(top, &sections, base)?;
    let scenarios = points.par_iter().zip(&sections).map(|((written, point), section)| {
        base.read(section, &written.name, &point.values, &clusters[&cluster_keys(section)])
    });
    // All results are collected first, so that the error is the first in the file's order.
    let scenarios = scenarios.collect::<Vec<_>>().into_iter().try_collect()?;
    Ok((scenarios, sweeps))
}

/// One cluster for each distinct set of changes, under the keys that make those changes.
fn clusters(
    top: &Section<'_>,
    scenarios: &[Section<'_>],
    base: &Base<'_>,
) -> Result<HashMap<serde_yaml::Mapping, ChangedCluster>, InputError> {
    let distinct = scenarios.iter().unique_by(|section| cluster_keys(section)).collect_vec();
    // The reservations that a scenario adds are made on a further copy of its own.
    let adding = scenarios.iter().filter(|section| section.has(ADD_RESERVATIONS));
    let size = |section| base.baseline.cluster.nodes.len() + changes::count_added_nodes(section);
    let nodes: usize = distinct.iter().copied().chain(adding).map(size).sum();
    let limit = limits::NODES_IN_SCENARIOS;
    if nodes > limit {
        let cause =
            format!("their changed clusters have {nodes} nodes in all, and the limit is {limit}");
        return Err(top.error(SCENARIOS, cause));
    }
    let clusters =
        distinct.par_iter().map(|section| Ok((cluster_keys(section), base.cluster_of(section)?)));
    clusters.collect::<Vec<_>>().into_iter().collect()
}
