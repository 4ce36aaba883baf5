//! One entry of a request file as a request, with the rules that involve several of its keys.

use itertools::Itertools;

use super::context::{Allowances, Context};
use super::{contradictions, gpus, keys, owners, timing};
use crate::cluster::time::MINUTE;
use crate::cluster::{Access, Cluster, Flag, Seconds};
use crate::input::yaml::Section;
use crate::input::{InputError, names};
use crate::request::{Request, Start};

/// A start may have passed by this much, as it may for Slurm. A pinned `now` has, a moment later.
const GRACE: Seconds = Seconds(10 * MINUTE.0);

/// The requests of these entries, without those whose time is over.
pub(in crate::input) fn read_all(
    sections: &[Section<'_>],
    cluster: &Cluster,
    allowances: Allowances<'_>,
) -> Result<Vec<Request>, InputError> {
    let request_names = sections.iter().map(|section| section.name.as_str()).collect_vec();
    let mut requests = Vec::new();
    for section in sections {
        requests.extend(read(Context {
            section,
            cluster,
            request_names: &request_names,
            allowances,
        })?);
    }
    check_names_of_parts(sections, &requests)?;
    Ok(requests)
}

/// `None` if nothing is left of its time.
fn read(context: Context<'_>) -> Result<Option<Request>, InputError> {
    let section = context.section;
    check_name(context)?;
    contradictions::check(section)?;
    let mut request = keys::read(context, |_| true)?;
    if context.is_maintenance() && request.access == Access::default() {
        request.access.users.push("root".into());
    }
    check_access(context, &request)?;
    adopt_anonymous_owners(context, &mut request.access);
    check_amounts(context, &request)?;
    check_nodes(context, &request)?;
    check_flags(section, &request)?;
    gpus::for_shards(&mut request, context.cluster)
        .map_err(|cause| section.error("shards", cause))?;
    let request = if resumes(context, &request) {
        request.resumed(&context.cluster.clock)
    } else {
        Some(request)
    };
    if let Some(request) = &request {
        timing::check(context, request)?;
    }
    Ok(request)
}

/// Two entries must not claim one reservation.
fn check_names_of_parts(sections: &[Section<'_>], requests: &[Request]) -> Result<(), InputError> {
    for request in requests.iter().filter(|request| request.has_parts()) {
        if let Some(other) = sections.iter().find(|other| request.could_name(&other.name)) {
            let cause = format!("one of the reservations of {} could get this name", request.name);
            return Err(other.own_error(cause));
        }
    }
    Ok(())
}

fn check_amounts(context: Context<'_>, request: &Request) -> Result<(), InputError> {
    let section = context.section;
    let on_nodes = ["gpus", "shards", "memory", "nodes", "node_count", "features", "together"];
    if request.shape.cores > 0 || request.shape.whole_node {
        Ok(())
    } else if request.licenses.is_empty() || on_nodes.iter().any(|key| section.has(key)) {
        Err(section.own_error("`cores` is required, unless `whole_node: true`"))
    } else {
        Ok(())
    }
}

/// What Slurm refuses beside a flag, or what makes the flag mean nothing.
fn check_flags(section: &Section<'_>, request: &Request) -> Result<(), InputError> {
    let has = |flag: &Flag| request.flags.contains(flag);
    let word = |flag: &Flag| flag.name().to_lowercase();
    let refuse = |cause: String| Err(section.error("flags", cause));
    let replacing = Flag::REPLACING.iter().find(|flag| has(flag));
    let of_whole_nodes = [Flag::Maintenance, Flag::TimeFloat].iter().find(|flag| has(flag));
    if let Some(flag) = replacing.or(of_whole_nodes).filter(|_| !request.shape.whole_node) {
        return refuse(format!("{} in `flags` needs `whole_node: true`", word(flag)));
    }
    let fixing = [Flag::StaticAlloc, Flag::Maintenance, Flag::IgnoreJobs, Flag::TimeFloat];
    if let Some((flag, other)) = replacing.zip(fixing.iter().find(|flag| has(flag))) {
        return refuse(format!("give {} or {}, but not both", word(flag), word(other)));
    }
    if let Some(flag) = replacing.filter(|_| has(&Flag::Overlap)) {
        return refuse(format!(
            "{} in `flags` cannot keep to the names in `may_overlap`",
            word(flag)
        ));
    }
    let series = ["days", "until", "skip"].into_iter().find(|key| section.has(key));
    if let Some(key) = series.filter(|_| has(&Flag::Maintenance)) {
        return refuse(format!("maint in `flags` does not go with `{key}`; `recur` alone does"));
    }
    if !has(&Flag::TimeFloat) {
        return Ok(());
    }
    let fixed = ["end", "recur", "days", "not_before", "end_by", "at_most"];
    match fixed.into_iter().find(|key| section.has(key)) {
        Some(key) => {
            refuse(format!("time_float in `flags` moves with the clock, and `{key}` does not"))
        }
        None if matches!(request.start, Start::After(_)) => Ok(()),
        None => refuse("time_float in `flags` needs a `start` such as now+2hours".into()),
    }
}

/// Slurm takes names with spaces. scarve makes no such reservation, but a file can describe one
/// that exists, as an export does.
fn check_name(context: Context<'_>) -> Result<(), InputError> {
    let name = &context.section.name;
    let exists = context.cluster.reservation(name).is_some();
    if exists && names::usable(&name.replace(' ', "_")).is_ok() {
        return Ok(());
    }
    names::usable(name).map(drop).map_err(|cause| context.section.own_error(cause))
}

fn check_access(context: Context<'_>, request: &Request) -> Result<(), InputError> {
    let Context { section, cluster, allowances, .. } = context;
    let access = &request.access;
    if *access == Access::default()
        && request.qos.is_empty()
        && request.allowed_partitions.is_empty()
    {
        let cause = "say who may use it, with `users`, `accounts` or `groups`, or `everyone: true`";
        return Err(section.own_error(cause));
    }
    if !access.users.is_empty() && !access.groups.is_empty() {
        return Err(section.error("groups", "Slurm takes `users` or `groups`, but not both"));
    }
    let slurm_took_them =
        cluster.reservation(&section.name).is_some_and(|held| held.access == *access);
    if !allowances.needs_owners || cluster.anonymized || slurm_took_them {
        return Ok(());
    }
    match owners::objection(access, cluster) {
        Some((key, cause)) => Err(section.error(key, cause)),
        None => Ok(()),
    }
}

/// The made-up names of an anonymized state cannot be compared with real ones. So where the
/// existing reservation has as many owners as its request, they count as the same.
fn adopt_anonymous_owners(context: Context<'_>, access: &mut Access) {
    let sizes = |access: &Access| access.lists().map(|(_, names)| names.len());
    if context.cluster.anonymized
        && let Some(held) = context.cluster.reservation(&context.section.name)
        && sizes(&held.access) == sizes(access)
    {
        access.clone_from(&held.access);
    }
}

fn check_nodes(context: Context<'_>, request: &Request) -> Result<(), InputError> {
    let section = context.section;
    if let Some(name) = request.may_overlap.iter().find(|name| request.apart_from.contains(name)) {
        let cause = format!("{name} is in both `apart_from` and `may_overlap`");
        return Err(section.error("may_overlap", cause));
    }
    if context.is_maintenance()
        && !["nodes", "partition", "features"].iter().any(|key| section.has(key))
    {
        return Err(section.own_error("`nodes` is required, and can be ALL"));
    }
    if request.is_maintenance() && request.allowed_nodes(context.cluster).is_empty() {
        return Err(section.error("nodes", "no node is listed, in the partition and not excluded"));
    }
    let Some(nodes) = &request.nodes else { return Ok(()) };
    let listed = nodes.without(&request.exclude).len();
    if listed == 0 {
        return Err(section.error("nodes", "no node is listed and not excluded"));
    }
    if let Some(count) = request.node_count.filter(|&count| count > listed) {
        let cause = format!("{count} is more than the {listed} of `nodes`");
        return Err(section.error("node_count", cause));
    }
    Ok(())
}

/// Whether a start in the past leaves the request the rest of its time, instead of being an error.
fn resumes(context: Context<'_>, request: &Request) -> bool {
    let now = context.cluster.now();
    let has_just_passed =
        matches!(request.start, Start::At(start) if (now - GRACE..now).contains(&start));
    let schedule = request.schedule_from(request.fixed_start(now).unwrap_or(now));
    let is_in_order = schedule.start < schedule.end;
    // A series finds its coming dates by itself.
    (context.allowances.resumes || has_just_passed)
        && !context.is_applied()
        && is_in_order
        && !request.is_series()
}
