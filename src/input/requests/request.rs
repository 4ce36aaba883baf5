//! One entry of a request file as a request, with the rules that involve several of its keys.

use itertools::Itertools;

use super::context::{Allowances, Context};
use super::{keys, owners, times};
use crate::cluster::time::MINUTE;
use crate::cluster::{Access, Cluster, Seconds, Time};
use crate::input::yaml::Section;
use crate::input::{InputError, names};
use crate::request::{Length, Request, Start};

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
    Ok(requests)
}

/// `None` if nothing is left of its time.
fn read(context: Context<'_>) -> Result<Option<Request>, InputError> {
    check_name(context)?;
    let mut request = keys::read(context, |_| true)?;
    check_access(context, &request.access)?;
    adopt_anonymous_owners(context, &mut request.access);
    if request.shape.cores == 0 && !request.shape.whole_node {
        return Err(context.section.own_error("`cores` is required, unless `whole_node: true`"));
    }
    check_nodes(context.section, &request)?;
    let request = if resumes(context, &request) {
        request.resumed(&context.cluster.clock)
    } else {
        Some(request)
    };
    if let Some(request) = &request {
        check_times(context, request)?;
    }
    Ok(request)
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

fn check_access(context: Context<'_>, access: &Access) -> Result<(), InputError> {
    let Context { section, cluster, allowances, .. } = context;
    if *access == Access::default() {
        return Err(section.own_error("say who may use it, with `users`, `accounts` or `groups`"));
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

fn check_nodes(section: &Section<'_>, request: &Request) -> Result<(), InputError> {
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
    (context.allowances.resumes || has_just_passed) && !context.is_applied() && is_in_order
}

fn check_times(context: Context<'_>, request: &Request) -> Result<(), InputError> {
    let Context { section, cluster, .. } = context;
    if request.recurrence.is_some() && request.length == Length::Permanent {
        return Err(section.error("recur", "give the `duration` or `end` of one occurrence"));
    }
    // A file that has been applied may well name times that have passed since.
    if context.is_applied() {
        return Ok(());
    }
    let now = cluster.now();
    let schedule = request.schedule_from(request.fixed_start(now).unwrap_or(now));
    let end_key = if section.has("end") { "end" } else { "duration" };
    let too_far = || format!("nothing is planned beyond {}", Time::PERMANENT);
    if schedule.start < now {
        let start = cluster.clock.say(schedule.start);
        let now = times::written(cluster, now);
        Err(section.error("start", format!("{start} has passed; the state is from {now}")))
    } else if schedule.start >= Time::PERMANENT {
        Err(section.error("start", too_far()))
    } else if schedule.end > Time::PERMANENT {
        Err(section.error(end_key, too_far()))
    } else if schedule.length() < MINUTE {
        Err(section.error(end_key, "a reservation has to end at least a minute after it starts"))
    } else {
        Ok(())
    }
}
