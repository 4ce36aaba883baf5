//! The keys of a scenario that change the cluster.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::keys::scenario::{
    ADD_MAINTENANCE, ADD_NODES, DATE, DRAIN_NODES, DROP_RESERVATIONS, END_JOBS, EXTEND_JOBS,
    REMOVE_NODES, RESUME_NODES, SETTINGS,
};
use super::keys::settings::{
    CORE_SPEC_COUNT, DEF_CPU_PER_GPU, DEF_MEM_PER_CPU, RESTRICTED_CORES_PER_GPU,
};
use super::keys::{addition, extension, maintenance, settings};
use super::models::Models;
use super::values::{future, new_node_count, nodes};
use crate::cluster::{Access, Cluster, Extent, Flag, IdSet, JobId, NodeId, Reservation, Schedule};
use crate::input::yaml::Section;
use crate::input::{InputError, names, values};
use crate::request::study::{Change, NewNodes, Setting};

/// The new nodes. They are added first, so that the other keys can name them.
pub(super) fn additions(
    scenario: &Section<'_>,
    models: &Models,
    cluster: &Cluster,
) -> Result<Vec<Change>, InputError> {
    let mut added: Vec<NewNodes> = Vec::new();
    for section in scenario.optional_sections(ADD_NODES, &addition::KEYS)? {
        let count = section.value(addition::COUNT, new_node_count)?.unwrap_or(1);
        added.push(models.new_nodes(&section, count, cluster, &added)?);
    }
    Ok(added.into_iter().map(Change::AddNodes).collect())
}

/// This serves a limit that is checked before any node is made. Mistakes are left for
/// [`additions`] to report.
pub(super) fn count_added_nodes(scenario: &Section<'_>) -> usize {
    let sections = scenario.optional_sections(ADD_NODES, &addition::KEYS).unwrap_or_default();
    let count = |section: &Section<'_>| section.value(addition::COUNT, new_node_count).ok()?;
    sections.iter().map(|section| count(section).unwrap_or(1)).sum()
}

/// The other changes, in the order in which they apply. The date moves last, and so meets the jobs
/// with their new ends.
pub(super) fn others(scenario: &Section<'_>, cluster: &Cluster) -> Result<Vec<Change>, InputError> {
    let mut changes = Vec::new();
    changes.extend(nodes(scenario, RESUME_NODES, cluster)?.map(Change::Resume));
    changes.extend(nodes(scenario, DRAIN_NODES, cluster)?.map(Change::Drain));
    changes.extend(nodes(scenario, REMOVE_NODES, cluster)?.map(Change::Remove));
    changes.extend(jobs(scenario, END_JOBS, cluster)?.map(Change::EndJobs));
    if let Some(section) = scenario.section(EXTEND_JOBS, &extension::KEYS)? {
        let every_job = || cluster.jobs.iter().map(|job| job.id).collect();
        let extended = jobs(&section, extension::JOBS, cluster)?.unwrap_or_else(every_job);
        let extra_time = section.required(extension::BY, values::duration)?;
        changes.push(Change::ExtendJobs(extended, extra_time));
    }
    let dropped = scenario
        .comma_list(DROP_RESERVATIONS, |name| names::reservation(cluster, name))?
        .unwrap_or_default();
    changes.extend(dropped.iter().cloned().map(Change::DropReservation));
    for section in scenario.optional_sections(ADD_MAINTENANCE, &maintenance::KEYS)? {
        if cluster.reservation(&section.name).is_some() && !dropped.contains(&section.name) {
            return Err(section.own_error("a reservation of this name exists"));
        }
        changes.push(Change::AddMaintenance(Box::new(read_maintenance(&section, cluster)?)));
    }
    if let Some(section) = scenario.section(SETTINGS, &settings::KEYS)? {
        changes.extend(read_settings(&section, cluster)?.into_iter().map(Change::Set));
    }
    changes.extend(scenario.value(DATE, |text| future(text, cluster))?.map(Change::MoveTo));
    Ok(changes)
}

fn jobs(
    section: &Section<'_>,
    key: &str,
    cluster: &Cluster,
) -> Result<Option<BTreeSet<JobId>>, InputError> {
    let lists = section.comma_list(key, |name| jobs_named(name, cluster))?;
    Ok(lists.map(|lists| lists.into_iter().flatten().collect()))
}

/// `all`, a job's id, or a task of an array such as `12_3`.
fn jobs_named(name: &str, cluster: &Cluster) -> Result<Vec<JobId>, String> {
    let is_all = name.eq_ignore_ascii_case("all");
    let named = cluster.jobs.iter().filter(|job| {
        is_all || job.id.to_string() == name || job.array_task.as_deref() == Some(name)
    });
    let ids = named.map(|job| job.id).collect_vec();
    if ids.is_empty() && !is_all {
        return Err(format!("no running job has the id `{name}`"));
    }
    Ok(ids)
}

fn nodes_or_all(
    section: &Section<'_>,
    key: &str,
    cluster: &Cluster,
) -> Result<IdSet<NodeId>, InputError> {
    Ok(nodes(section, key, cluster)?.unwrap_or_else(|| cluster.nodes.ids().collect()))
}

fn read_maintenance(section: &Section<'_>, cluster: &Cluster) -> Result<Reservation, InputError> {
    let start = section.required(maintenance::START, |text| future(text, cluster))?;
    let length = section.required(maintenance::DURATION, values::duration)?;
    if length.0 == 0 {
        return Err(section.error(maintenance::DURATION, "must be more than 0"));
    }
    Ok(Reservation {
        name: names::usable(&section.name).map_err(|cause| section.own_error(cause))?,
        schedule: Schedule::once(start, start + length),
        nodes: nodes_or_all(section, maintenance::NODES, cluster)?.iter().collect(),
        extent: Extent::WholeNodes,
        flags: [Flag::Maintenance].into(),
        access: Access { users: vec!["root".into()], ..Access::default() },
        partition: None,
        comment: None,
        shards: 0,
        label: Default::default(),
        trimmings: Default::default(),
        planned_ids: Default::default(),
    })
}

fn read_settings(section: &Section<'_>, cluster: &Cluster) -> Result<Vec<Setting>, InputError> {
    let nodes = nodes_or_all(section, settings::NODES, cluster)?;
    let partition = section.value(settings::PARTITION, |name| names::partition(cluster, name))?;
    check_scope(section, settings::NODES, [RESTRICTED_CORES_PER_GPU, CORE_SPEC_COUNT])?;
    check_scope(section, settings::PARTITION, [DEF_MEM_PER_CPU, DEF_CPU_PER_GPU])?;
    let hardware = || nodes.iter().map(|id| &cluster.nodes[id]);

    let mut changed = Vec::new();
    if let Some(count) = section.value(CORE_SPEC_COUNT, values::count)? {
        if let Some(node) = hardware().find(|node| node.core_count() <= count) {
            let cause = format!("{} has only {} cores", node.name, node.core_count());
            return Err(section.error(CORE_SPEC_COUNT, cause));
        }
        changed.push(Setting::CoreSpecCount(nodes.clone(), count));
    }
    if let Some(count) = section.value(RESTRICTED_CORES_PER_GPU, values::count)? {
        if let Some(node) = hardware().find(|node| node.core_count() < count * node.gpus.len()) {
            let cause = format!("{} has too few cores for its {} GPUs", node.name, node.gpus.len());
            return Err(section.error(RESTRICTED_CORES_PER_GPU, cause));
        }
        let with_gpus = nodes.filter(|id| !cluster.nodes[id].gpus.is_empty());
        changed.push(Setting::RestrictedCoresPerGpu(with_gpus, count));
    }
    if let Some(size) = section.value(DEF_MEM_PER_CPU, values::memory)? {
        changed.push(Setting::DefMemPerCpu(partition.clone(), (size.0 > 0).then_some(size)));
    }
    if let Some(count) = section.value(DEF_CPU_PER_GPU, values::count)? {
        changed.push(Setting::DefCpuPerGpu(partition, (count > 0).then_some(count)));
    }
    changed.extend(section.value(settings::RELEASE, str::parse)?.map(Setting::Release));
    Ok(changed)
}

/// A key that only confines two others is a mistake without either of them.
fn check_scope(section: &Section<'_>, scope: &str, confined: [&str; 2]) -> Result<(), InputError> {
    let [first, second] = confined;
    if section.has(scope) && !section.has(first) && !section.has(second) {
        return Err(section.error(scope, format!("applies only to {first} and {second}")));
    }
    Ok(())
}
