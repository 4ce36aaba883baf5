//! The keys of a scenario that change the cluster.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::file::{AdditionEntry, ExtensionEntry, MaintenanceEntry, SettingsEntry};
use super::models::{Models, node_count};
use crate::cluster::{
    Access, Cluster, Extent, Flag, IdSet, JobId, NodeId, Reservation, Schedule, Time,
};
use crate::input::requests::{self, read_time, split};
use crate::input::yaml::Section;
use crate::input::{InputError, suggestion, values};
use crate::request::study::{Change, NewNodes, Setting};

/// These come first, so that the other keys can name the new nodes.
pub(super) fn additions(
    scenario: &Section<'_>,
    models: &Models,
    cluster: &Cluster,
) -> Result<Vec<Change>, InputError> {
    let mut added: Vec<NewNodes> = Vec::new();
    for section in scenario.any_sections::<AdditionEntry>("add_nodes")? {
        let count = section.value("count", node_count)?.unwrap_or(1);
        added.push(models.new_nodes(&section, count, cluster, &added)?);
    }
    Ok(added.into_iter().map(Change::AddNodes).collect())
}

/// For a limit that is checked before any node is made. Mistakes are reported when the scenario is
/// read.
pub(super) fn nodes_added(scenario: &Section<'_>) -> usize {
    let sections = scenario.any_sections::<AdditionEntry>("add_nodes").unwrap_or_default();
    sections
        .iter()
        .map(|section| section.value("count", node_count).ok().flatten().unwrap_or(1))
        .sum()
}

/// In the order in which they apply. The date moves last, and so meets the jobs with their new
/// ends.
pub(super) fn others(scenario: &Section<'_>, cluster: &Cluster) -> Result<Vec<Change>, InputError> {
    let nodes = |key| requests::nodes(scenario, key, cluster);
    let mut changes = Vec::from_iter(nodes("resume_nodes")?.map(Change::Resume));
    changes.extend(nodes("drain_nodes")?.map(Change::Drain));
    changes.extend(nodes("remove_nodes")?.map(Change::Remove));
    changes.extend(jobs(scenario, "end_jobs", cluster)?.map(Change::EndJobs));
    if let Some(section) = scenario.section::<ExtensionEntry>("extend_jobs")? {
        let extended = jobs(&section, "jobs", cluster)?
            .unwrap_or_else(|| cluster.jobs.iter().map(|job| job.id).collect());
        changes.push(Change::ExtendJobs(extended, section.required("by", values::duration)?));
    }
    let existing = |name: &str| {
        let known = cluster.reservations.iter().map(|held| held.name.as_str());
        let found = cluster.reservation(name).map(|held| held.name.clone());
        found.ok_or_else(|| format!("there is no reservation `{name}`{}", suggestion(name, known)))
    };
    let dropped = scenario
        .list("drop_reservations", |list| split(list).map(existing).collect())?
        .unwrap_or_default();
    changes.extend(dropped.iter().cloned().map(Change::DropReservation));
    for section in scenario.any_sections::<MaintenanceEntry>("add_maintenance")? {
        if cluster.reservation(&section.name).is_some() && !dropped.contains(&section.name) {
            return Err(section.error("", "a reservation of this name exists"));
        }
        changes.push(Change::AddMaintenance(Box::new(maintenance(&section, cluster)?)));
    }
    if let Some(section) = scenario.section::<SettingsEntry>("settings")? {
        changes.extend(settings(&section, cluster)?.into_iter().map(Change::Set));
    }
    changes.extend(scenario.value("date", |text| future(text, cluster))?.map(Change::MoveTo));
    Ok(changes)
}

pub(crate) fn future(text: &str, cluster: &Cluster) -> Result<Time, String> {
    match read_time(text, &cluster.clock)? {
        time if time < cluster.now() => {
            Err(format!("{text} has passed; the state is from {}", cluster.now()))
        }
        time if time >= Time::PERMANENT => {
            Err(format!("nothing is planned beyond {}", Time::PERMANENT))
        }
        time => Ok(time),
    }
}

fn jobs(
    section: &Section<'_>,
    key: &str,
    cluster: &Cluster,
) -> Result<Option<BTreeSet<JobId>>, InputError> {
    let named = |name: &str| {
        let is_all = name.eq_ignore_ascii_case("all");
        let jobs = cluster.jobs.iter();
        let jobs = jobs.filter(|job| {
            is_all || job.id.to_string() == name || job.array_task.as_deref() == Some(name)
        });
        let ids =
            Some(jobs.map(|job| job.id).collect_vec()).filter(|ids| is_all || !ids.is_empty());
        ids.ok_or_else(|| format!("no running job has the id `{name}`"))
    };
    Ok(section
        .list(key, |list| split(list).map(named).flatten_ok().collect())?
        .map(BTreeSet::from_iter))
}

fn nodes_or_all(section: &Section<'_>, cluster: &Cluster) -> Result<IdSet<NodeId>, InputError> {
    Ok(requests::nodes(section, "nodes", cluster)?.unwrap_or_else(|| cluster.nodes.ids().collect()))
}

fn maintenance(section: &Section<'_>, cluster: &Cluster) -> Result<Reservation, InputError> {
    let start = section.required("start", |text| future(text, cluster))?;
    let length = section.required("duration", values::duration)?;
    if length.0 == 0 {
        return Err(section.error("duration", "must be more than 0"));
    }
    Ok(Reservation {
        shards: 0,
        label: Default::default(),
        trimmings: Default::default(),
        planned_ids: Default::default(),
        name: requests::name(&section.name).map_err(|cause| section.error("", cause))?,
        schedule: Schedule::once(start, start + length),
        nodes: nodes_or_all(section, cluster)?.iter().collect(),
        extent: Extent::WholeNodes,
        flags: [Flag::Maintenance].into(),
        access: Access { users: vec!["root".into()], ..Access::default() },
        partition: None,
        comment: None,
    })
}

fn settings(section: &Section<'_>, cluster: &Cluster) -> Result<Vec<Setting>, InputError> {
    let nodes = nodes_or_all(section, cluster)?;
    let partition = section.value("partition", |name| requests::partition(cluster, name))?;
    let applies_to = [
        ("nodes", ["RestrictedCoresPerGPU", "CoreSpecCount"]),
        ("partition", ["DefMemPerCPU", "DefCpuPerGPU"]),
    ];
    for (scope, keys) in applies_to {
        if section.has(scope) && !keys.iter().any(|key| section.has(key)) {
            return Err(
                section.error(scope, format!("applies only to {} and {}", keys[0], keys[1]))
            );
        }
    }
    let hardware = || nodes.iter().map(|id| &cluster.nodes[id]);
    let specialised = section.value("CoreSpecCount", |text| {
        let count = values::count(text)?;
        let small = hardware().find(|node| node.core_count() <= count);
        small.map_or(Ok(count), |node| {
            Err(format!("{} has only {} cores", node.name, node.core_count()))
        })
    })?;
    let restricted = section.value("RestrictedCoresPerGPU", |text| {
        let count = values::count(text)?;
        let small = hardware().find(|node| node.core_count() < count * node.gpus.len());
        small.map_or(Ok(count), |node| {
            Err(format!("{} has too few cores for its {} GPUs", node.name, node.gpus.len()))
        })
    })?;
    let memory = section.value("DefMemPerCPU", values::memory)?;
    let cpus = section.value("DefCpuPerGPU", values::count)?;
    let each = [
        specialised.map(|count| Setting::CoreSpecCount(nodes.clone(), count)),
        restricted.map(|count| {
            Setting::RestrictedCoresPerGpu(
                nodes.filter(|id| !cluster.nodes[id].gpus.is_empty()),
                count,
            )
        }),
        memory.map(|size| {
            Setting::DefMemPerCpu(partition.clone(), Some(size).filter(|size| size.0 > 0))
        }),
        cpus.map(|count| {
            Setting::DefCpuPerGpu(partition.clone(), Some(count).filter(|&count| count > 0))
        }),
        section.value("release", str::parse)?.map(Setting::Release),
    ];
    Ok(each.into_iter().flatten().collect())
}
