//! `scontrol update reservation`.

mod ends;

use itertools::Itertools;

use self::ends::{meant_end, of_end};
use super::create::{double_bookings, of_duration};
use super::{Explanation, Fix, Holds, Kind, MENDED, Queue, SlurmVerdict};
use crate::cluster::{
    AccessKey, Cluster, Extent, Flag, Holding, NodeId, Reservation, Rule, Warning, licenses,
};
use crate::command::{JobLine, ReservationLine};
use crate::controller::{self, Controller, Updated, describe_jobs};
use crate::wording::listed;

pub(super) fn explain(
    cluster: &Cluster,
    line: &ReservationLine,
    queue: &dyn Queue,
    has_faults: bool,
) -> Explanation {
    let Some(reservation) = line.name.as_deref().and_then(|name| cluster.reservation(name)) else {
        return Explanation::default();
    };
    let jobs_matter =
        line.skips || !line.access.is_empty() || cluster.release.refuses_updates_with_jobs();
    let pending = if jobs_matter { queue.all() } else { Vec::new() };
    let mut new = updated(cluster, reservation, line, &pending);
    let wanted = line.licenses().and_then(|list| licenses(&list)).unwrap_or_default();
    new.doubt = new.doubt.or_else(|| controller::license_doubt(cluster, wanted.keys()));
    let mut explanation = match &new.doubt {
        Some(doubt) => Explanation::unknown(doubt.clone()),
        None => Explanation {
            verdict: SlurmVerdict::Accepted,
            holds: Some(holds(cluster, reservation, &new)),
            ..Explanation::default()
        },
    };
    explanation.warnings = warnings(cluster, reservation, line, &new);
    let loses_its_end = meant_end(cluster, reservation, line, &new).is_some();
    if has_faults || loses_its_end || !new.objections.is_empty() {
        explanation.fixes.extend(fix(cluster, reservation, line, &pending));
    }
    if !new.objections.is_empty() {
        let waits = new.objections.iter().all(|objection| {
            matches!(
                objection.cause.rule,
                Rule::WholeOverPartial | Rule::JobsAtStart | Rule::MultiNode
            ) || objection.error.ends_with("in use")
        });
        let loses_a_part = is_resize(&new)
            || (line.start.is_some() && reservation.schedule.start <= cluster.now());
        let keeps_all = !explanation.fixes.is_empty() && !loses_a_part;
        explanation.kind = Some(if keeps_all {
            Kind::Spelling
        } else if waits {
            Kind::NotNow
        } else {
            Kind::Never
        });
    }
    explanation.rejected(&new.objections)
}

fn updated(
    cluster: &Cluster,
    reservation: &Reservation,
    line: &ReservationLine,
    pending: &[JobLine],
) -> Updated {
    controller::update(cluster, reservation, line).beside_jobs(
        cluster,
        &reservation.name,
        line,
        pending,
    )
}

fn is_resize(new: &Updated) -> bool {
    new.objections.iter().any(|objection| objection.cause.rule == Rule::NoResize)
}

fn holding(cluster: &Cluster, reservation: &Reservation, node: NodeId) -> Holding {
    let whole =
        || Holding { cores: cluster.nodes[node].all_cores(), gpus: cluster.nodes[node].all_gpus() };
    cluster
        .estimate_on(node)
        .find(|(other, _)| other.name == reservation.name)
        .map_or_else(whole, |(_, holding)| holding.clone())
}

fn holds(cluster: &Cluster, reservation: &Reservation, new: &Updated) -> Holds {
    let mut hidden_ids = reservation
        .nodes
        .iter()
        .flat_map(|&node| cluster.hidden_ids_on(node))
        .filter(|(other, _)| other.name == reservation.name);
    Holds {
        schedule: new.schedule,
        whole_nodes: reservation.is_whole(),
        nodes: new.nodes.iter().map(|&node| (node, holding(cluster, reservation, node))).collect(),
        exact: hidden_ids.all(|(_, hidden_ids)| hidden_ids.is_certain()),
    }
}

/// Warns of an update that Slurm accepts, although it does not admit whom it seems to.
fn of_access(
    cluster: &Cluster,
    reservation: &Reservation,
    line: &ReservationLine,
    new: &Updated,
) -> Vec<Warning> {
    let before = reservation.access_lists();
    let mut found = controller::access::warnings(cluster, line);
    for key in [AccessKey::Users, AccessKey::Accounts] {
        let turned = before[key].names.iter().filter(|name| {
            before[key].denies && !new.access[key].denies && new.access[key].names.contains(name)
        });
        let turned = listed(turned);
        if !turned.is_empty() && !cluster.release.edits_deny_lists() {
            found.push(Rule::ReservationAccess.says(format!(
                "Slurm {} forgets that the list denies, so it then admits {turned}, and nobody who \
                 is not listed.",
                cluster.release
            )));
        }
    }
    found
}

fn warnings(
    cluster: &Cluster,
    reservation: &Reservation,
    line: &ReservationLine,
    new: &Updated,
) -> Vec<Warning> {
    let clock = &cluster.clock;
    let mut found = Vec::from_iter(of_end(cluster, reservation, line, new));
    found.extend(of_duration(cluster, line, &new.schedule));
    found.extend(of_access(cluster, reservation, line, new));
    let overbooked = controller::overbooked_licenses(cluster, line, new.schedule);
    found.extend(overbooked.filter(|_| new.objections.is_empty()));
    let is_rescheduled = new.schedule != reservation.schedule;
    found.extend(
        controller::overnight_recurrence(cluster, &new.schedule).filter(|_| is_rescheduled),
    );
    let mut warn = |rule: Rule, message: String| found.push(rule.says(message));
    let gpus = match &reservation.extent {
        Extent::Partial { gpus, .. } => gpus.iter().map(|gpus| gpus.count).sum(),
        Extent::WholeNodes => {
            reservation.nodes.iter().map(|&node| cluster.nodes[node].gpus.len()).sum::<usize>()
        }
    };
    if !line.gpus().is_empty() {
        warn(
            Rule::NoResize,
            format!(
                "Slurm prints \"Reservation updated.\" and leaves the GPUs as they are, at {gpus}."
            ),
        );
    }
    let has_memory = line.tres.as_ref().is_some_and(|tres| tres.memory.is_some());
    if has_memory {
        warn(Rule::MemoryNotHeld, "mem= is accepted and dropped.".into());
    }
    let jobs = || {
        new.nodes
            .iter()
            .flat_map(|&node| cluster.jobs_on(node).map(move |(job, share)| (node, job, share)))
    };
    let owners = reservation
        .nodes
        .iter()
        .flat_map(|&node| cluster.jobs_on(node))
        .map(|(job, _)| job)
        .filter(|job| job.runs_in(&reservation.name));
    let cut_off = describe_jobs(
        owners.filter(|job| {
            job.end > new.schedule.end && new.schedule.end < reservation.schedule.end
        }),
        clock,
    );
    if !cut_off.is_empty() {
        warn(
            Rule::ExpiryKills,
            format!("its new end, {}, kills {cut_off}.", clock.say(new.schedule.end)),
        );
    }
    let intruders = jobs().filter(|(node, job, share)| {
        let own = holding(cluster, reservation, *node);
        !job.runs_in(&reservation.name)
            && job.end > new.schedule.start
            && (share.cores.meets(&own.cores) || share.gpus.meets(&own.gpus))
    });
    let intruders = describe_jobs(intruders.map(|(_, job, _)| job), clock);
    let has_moved =
        new.schedule.start < reservation.schedule.start || new.nodes != reservation.nodes;
    if has_moved && !intruders.is_empty() {
        warn(
            Rule::PullForward,
            format!(
                "others are locked out from its start, but part of it stays in use by {intruders}."
            ),
        );
    }
    found.extend(new_clashes(cluster, reservation, new));
    found
}

fn new_clashes(cluster: &Cluster, reservation: &Reservation, new: &Updated) -> Vec<Warning> {
    let controller = Controller::new(cluster, new.nodes.iter().copied());
    let on_node = |&node: &NodeId| {
        let with = |schedule| {
            double_bookings(
                &controller,
                cluster,
                node,
                &reservation.name,
                schedule,
                &holding(cluster, reservation, node),
            )
        };
        let before = if reservation.nodes.contains(&node) {
            with(&reservation.schedule)
        } else {
            Vec::new()
        };
        let added =
            with(&new.schedule).into_iter().filter(move |warning| !before.contains(warning));
        added.map(move |warning| {
            warning.rule.says(format!("on {}, {}", cluster.nodes[node].name, warning.message))
        })
    };
    new.nodes.iter().flat_map(on_node).collect_vec()
}

/// Returns the line with `IGNORE_JOBS` and without what can never be changed, if anything is left
/// of it then.
fn fix(
    cluster: &Cluster,
    reservation: &Reservation,
    line: &ReservationLine,
    pending: &[JobLine],
) -> Option<Fix> {
    let outcome = |line: &ReservationLine| updated(cluster, reservation, line, pending);
    let mut new = line.clone();
    let mut changes = Vec::new();
    if is_resize(&outcome(&new)) {
        new.cores.clear();
        new.tres = None;
        if !reservation.is_whole() {
            new.nodes = None;
            new.node_count = None;
        }
        changes.push("Leave out the size, which cannot change");
    }
    if reservation.schedule.start <= cluster.now() && new.start.take().is_some() {
        changes.push("Leave out the start, which has passed");
    }
    if let Some(end) = meant_end(cluster, reservation, &new, &outcome(&new)) {
        let is_needed = new.start.is_some() || end != reservation.printed_schedule().end;
        new.end = is_needed.then_some(end);
        new.duration = None;
        changes.push("Give the end");
    }
    if new == (ReservationLine { name: line.name.clone(), ..ReservationLine::default() }) {
        return None;
    }
    if !outcome(&new).objections.is_empty() && new.flags.insert(Flag::IgnoreJobs) {
        changes.push("Add IGNORE_JOBS, which kills no job");
    }
    let updated = outcome(&new);
    let double_books = new_clashes(cluster, reservation, &updated)
        .iter()
        .any(|clash| clash.rule != Rule::OverlapAndMaint);
    let summary = if changes.is_empty() { MENDED.to_owned() } else { changes.join(". ") };
    (updated.objections.is_empty() && updated.doubt.is_none() && !double_books)
        .then(|| Fix { summary: summary + ".", commands: vec![new.update_line(cluster)] })
}
