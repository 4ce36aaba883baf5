//! Study files, checked against the cluster that they start from.

mod changes;
mod file;
mod models;
mod questions;
mod scenario;
mod sweep;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;
use serde_yaml::Mapping;

pub(crate) use changes::future;
pub(super) use file::{ModelFile, StudyFile};
pub(crate) use models::Models;

use super::requests::{self, Leeway, RequestEntry, RequestFile};
use super::yaml::{self, Section};
use super::{InputError, Source, limits, values};
use crate::cluster::Cluster;
use crate::request::Batch;
use crate::request::study::{Scenario, Study, Sweep};
use file::ScenarioEntry;
use scenario::{Base, Changed, cluster_keys};

const BASELINE: &str = "baseline";
const USUAL_HEADROOM: usize = 10;
const MOST_HEADROOM: usize = 10_000;

/// The paths in the study are taken from `folder`.
pub(crate) fn read_study(
    source: &Source,
    folder: &Path,
    cluster: Cluster,
) -> Result<Study, InputError> {
    let document = yaml::parse::<StudyFile>(source)?;
    let top = Section::top::<StudyFile>(source, &document, "scenarios")?;
    let beside = |path: &str| match path {
        "-" => Err("expected the path of a file".to_owned()),
        _ => Source::read(&folder.join(path)).map_err(|error| error.to_string()),
    };
    let files = top.list("model_files", |path| Ok(vec![beside(path)?]))?.unwrap_or_default();
    let mut models = Models::read(&files)?;
    models.add(&top)?;

    if top.has("requests") == top.has("reservations") {
        let cause = "give either the path of a request file as `requests`, or the requests under \
                     `reservations`";
        return Err(top.error("requests", cause));
    }
    if top.entries().get("requests").is_some_and(|value| value.is_mapping()) {
        return Err(top.error(
            "requests",
            "expected a path; requests in the study itself go under `reservations`",
        ));
    }
    let file = top.value("requests", beside)?;
    let parsed = file.as_ref().map(yaml::parse::<RequestFile>).transpose()?;
    let outside = file.as_ref().zip(parsed.as_ref());
    let outside = outside
        .map(|(file, parsed)| Section::top::<RequestFile>(file, parsed, "reservations"))
        .transpose()?;
    let home = outside.as_ref().unwrap_or(&top);
    let written = home.sections::<RequestEntry>("reservations")?;
    let gpu_types = models.gpu_types();
    if written.is_empty() {
        return Err(home.error("reservations", "there is nothing to plan"));
    }
    let objectives = requests::objectives(if top.has("objective") { &top } else { home })?;
    let requests = requests::requests(
        &written,
        &cluster,
        Leeway { gpu_types: &gpu_types, ..Leeway::default() },
    )?;
    let baseline = Scenario {
        name: BASELINE.into(),
        values: Vec::new(),
        cluster: Arc::new(cluster),
        added: Batch { objectives: objectives.clone(), requests: Vec::new() },
        batch: Batch { objectives, requests },
    };

    let base =
        Base { baseline: &baseline, written: &written, models: &models, gpu_types: &gpu_types };
    let (others, sweeps) = scenarios(&top, &base)?;
    let scenarios = [baseline].into_iter().chain(others).collect_vec();
    let headroom = |text: &str| {
        Some(values::count(text)?)
            .filter(|&most| most <= MOST_HEADROOM)
            .ok_or(format!("the limit is {MOST_HEADROOM}"))
    };
    Ok(Study {
        title: top.value("title", |text| Ok(text.to_owned()))?,
        most_headroom: top.value("headroom", headroom)?.unwrap_or(USUAL_HEADROOM),
        purchase: questions::shopping(&top, &scenarios, &models)?,
        resilience: questions::risks(&top, &scenarios)?,
        scenarios,
        sweeps,
    })
}

/// All but the baseline.
fn scenarios(
    top: &Section<'_>,
    base: &Base<'_>,
) -> Result<(Vec<Scenario>, Vec<Sweep>), InputError> {
    let sections = top.any_sections::<ScenarioEntry>("scenarios")?;
    let mut points = Vec::new();
    let mut sweeps = Vec::new();
    for section in &sections {
        if section.name == BASELINE {
            return Err(section
                .error("", "this is the name of the cluster as it is, which every study has"));
        }
        let axes = sweep::axes(section)?;
        let first = points.len() + 1;
        points.extend(sweep::points(section, &axes)?.into_iter().map(|point| (section, point)));
        if points.len() > limits::SCENARIOS {
            return Err(section.error(
                "",
                format!("the study has more than the limit of {} scenarios", limits::SCENARIOS),
            ));
        }
        sweeps.extend((!axes.is_empty()).then(|| Sweep {
            name: section.name.clone(),
            axes,
            points: first..points.len() + 1,
        }));
    }
    let sections = points.iter().map(|(section, point)| {
        let values =
            point.values.iter().map(|(key, value)| format!(" with {key} {value}")).join(",");
        section.with(format!("{}{values}", section.name), &point.keys).checked::<ScenarioEntry>()
    });
    let sections: Vec<Section<'_>> = sections.try_collect()?;
    let clusters = clusters(top, &sections, base)?;
    let read = points.par_iter().zip(&sections).map(|((whole, point), section)| {
        base.read(section, &whole.name, &point.values, &clusters[&cluster_keys(section)])
    });
    Ok((read.collect::<Vec<_>>().into_iter().try_collect()?, sweeps))
}

fn clusters(
    top: &Section<'_>,
    scenarios: &[Section<'_>],
    base: &Base<'_>,
) -> Result<HashMap<Mapping, Changed>, InputError> {
    let distinct = scenarios.iter().unique_by(|section| cluster_keys(section)).collect_vec();
    // The reservations that a scenario adds are made on a copy of its own.
    let copied = distinct
        .iter()
        .copied()
        .chain(scenarios.iter().filter(|section| section.has("add_reservations")));
    let nodes: usize = copied
        .map(|section| base.baseline.cluster.nodes.len() + changes::nodes_added(section))
        .sum();
    if nodes > limits::NODES_IN_SCENARIOS {
        let limit = limits::NODES_IN_SCENARIOS;
        return Err(top.error(
            "scenarios",
            format!("their changed clusters have {nodes} nodes in all, and the limit is {limit}"),
        ));
    }
    let changed =
        distinct.par_iter().map(|section| Ok((cluster_keys(section), base.changed(section)?)));
    changed.collect::<Vec<_>>().into_iter().collect()
}
