//! What each key that loosens a reservation gives up, and what it means that an entry is several
//! reservations.

use itertools::Itertools;

use super::{Placed, Placement};
use crate::cluster::{Cluster, Flag, Rule, Warning};
use crate::controller::{describe_jobs, license_doubt};
use crate::request::{Batch, Request, Start};
use crate::wording::{abridged, counted, listed};

pub(super) fn of_plan(cluster: &Cluster, batch: &Batch, placed: &Placed) -> Vec<Warning> {
    let by_entry = placed.placements.iter().into_group_map_by(|made| made.entry());
    let mut warnings = Vec::new();
    let requests = batch.requests.iter().unique_by(|request| request.entry());
    for request in requests.filter(|request| !placed.left_out.contains(&request.name)) {
        let own = by_entry.get(request.entry()).map_or(&[][..], Vec::as_slice);
        let found = [
            of_flags(request),
            Vec::from_iter(of_access(request)),
            Vec::from_iter(of_total(request, own)),
            Vec::from_iter(of_series(cluster, request, own)),
            Vec::from_iter(of_shards(cluster, request, own)),
            Vec::from_iter(of_slices(cluster, request, own)),
            Vec::from_iter(of_overlap(cluster, request, own, placed)),
            of_licenses(cluster, request, placed),
        ];
        let named = |warning: Warning| {
            warning.rule.says(format!("{}: {}", request.entry(), warning.message))
        };
        warnings.extend(found.concat().into_iter().map(named));
    }
    warnings
}

fn of_flags(request: &Request) -> Vec<Warning> {
    let others =
        "Slurm takes any node of the partition with its `features`, whatever its other keys say";
    let of_flag = |flag: &Flag| match (flag, request.start) {
        (Flag::Flex, _) => Some(Rule::Flex.says(
            "with flex, its jobs can run before it, after it and on other nodes, and can take the \
             GPUs of other reservations. It still keeps outsiders off its own.",
        )),
        (Flag::Replace, _) => Some(Rule::ReplacedNodes.says(format!(
            "with replace, each node that gets a job or fails is traded for an idle one, so its \
             owners can come to use far more than it holds. {others}."
        ))),
        (Flag::ReplaceDown, _) => Some(Rule::ReplacedNodes.says(format!(
            "with replace_down, a node that fails is traded for another, so its nodes can change. \
             {others}."
        ))),
        (Flag::TimeFloat, Start::After(delay)) => Some(Rule::TimeFloat.says(format!(
            "with time_float it never starts, and no job can run in it. It only keeps jobs longer \
             than {delay} off its nodes, until it is deleted."
        ))),
        _ => None,
    };
    request.flags.iter().filter_map(of_flag).collect()
}

/// A reservation that names nobody keeps nobody in particular out.
fn of_access(request: &Request) -> Option<Warning> {
    let lists = request.access.lists();
    if lists.iter().flat_map(|(_, names)| *names).any(|name| !name.starts_with('-')) {
        return None;
    }
    let denied = lists.iter().flat_map(|(_, names)| *names).map(|name| &name[1..]);
    let denied = listed(denied.filter(|name| *name != "root"));
    let who = if denied.is_empty() { "anyone".into() } else { format!("anyone but {denied}") };
    let limits = [("QOS", &request.qos), ("partition", &request.allowed_partitions)];
    let limits = limits.iter().filter(|(_, names)| !names.is_empty()).map(|(what, _)| what);
    let job = match listed(limits) {
        limits if limits.is_empty() => "any job".into(),
        limits => format!("a job whose {limits} it admits"),
    };
    Some(Rule::ReservationAccess.says(format!(
        "{who} can fill it with {job}, so no one user can count on finding it free."
    )))
}

fn of_total(request: &Request, own: &[&Placement]) -> Option<Warning> {
    let first = own.first().filter(|_| request.total.is_some())?;
    let at_once = own.iter().filter(|made| made.schedule.occasion() == first.schedule.occasion());
    let names = at_once.map(|made| &made.request).dedup().collect_vec();
    (names.len() > 1).then(|| {
        Rule::SeveralReservations.says(format!(
            "it is {}, since no one command was found for these shares. A job runs in only one of \
             them, and --reservation={} takes whichever has room first.",
            counted(names.len(), "reservation"),
            names.iter().join(",")
        ))
    })
}

/// Says so if its dates are not all on the same nodes.
fn of_series(cluster: &Cluster, request: &Request, own: &[&Placement]) -> Option<Warning> {
    let dates = own.chunk_by(|one, other| one.schedule.occasion() == other.schedule.occasion());
    let nodes_of =
        |date: &&[&Placement]| date.iter().map(|made| made.node).sorted().dedup().collect_vec();
    let by_nodes = dates.filter(|_| !request.is_maintenance()).into_group_map_by(nodes_of);
    let mut by_nodes =
        by_nodes.into_iter().sorted_by_key(|(nodes, dates)| (dates.len(), nodes.clone()));
    let (usual, _) = by_nodes.next_back()?;
    let moved = by_nodes.flat_map(|(_, dates)| dates).map(|date| date[0].schedule.start).sorted();
    let moved = moved.map(|start| cluster.clock.local(start).date()).collect_vec();
    (!moved.is_empty()).then(|| {
        Rule::SeveralReservations.says(format!(
            "no nodes are free on all of its dates. It is on {}, but on others on {}.",
            cluster.nodes.hostlist(usual),
            abridged(moved)
        ))
    })
}

fn of_shards(cluster: &Cluster, request: &Request, own: &[&Placement]) -> Option<Warning> {
    let shards = request.shards?;
    let first = own.iter().find(|made| !made.holding.gpus.is_empty())?;
    let each = cluster.nodes[first.node].gpu(first.holding.gpus.iter().next()?).shards;
    let gpus = request.shape.gpu_count();
    Some(Rule::ShardsPerDevice.says(format!(
        "its {shards} shards take {} with {} shards on each node, and one more core for each GPU, \
         in reservations of root's. The owner's jobs are not kept to those GPUs, and can take any \
         free shards of the node, reserved ones too.",
        counted(gpus, "whole GPU"),
        gpus * each,
    )))
}

/// `gpu_memory` takes any type that has enough, and not everybody expects a slice.
fn of_slices(cluster: &Cluster, request: &Request, own: &[&Placement]) -> Option<Warning> {
    request.shape.gpus.as_ref()?.choice.as_ref()?.memory?;
    let first = own.first().filter(|made| !made.whole_node)?;
    let kind = &cluster.nodes[first.node].gpu(first.holding.gpus.iter().next()?).kind;
    kind.is_mig().then(|| {
        Rule::GpuMemory
            .says(format!("{kind} is a slice of a GPU. `gpu_types` can ask for whole ones."))
    })
}

fn of_overlap(
    cluster: &Cluster,
    request: &Request,
    own: &[&Placement],
    placed: &Placed,
) -> Option<Warning> {
    if !request.flags.contains(&Flag::Overlap) || request.is_maintenance() {
        return None;
    }
    let clock = &cluster.clock;
    let taken_from = own.iter().flat_map(|made| {
        let existing = cluster
            .estimate_on(made.node)
            .map(|(held, holding)| (held.entry(), held.schedule, holding));
        let planned = placed.placements.iter().filter(|other| other.node == made.node);
        let planned = planned.map(|other| (other.entry(), other.schedule, &other.holding));
        existing.chain(planned).filter(|(name, schedule, holding)| {
            *name != made.entry()
                && holding.meets(&made.holding)
                && schedule.overlaps(&made.schedule, clock)
        })
    });
    let names = listed(taken_from.map(|(name, ..)| name).unique());
    let effect = match request.shape.whole_node {
        _ if names.is_empty() => "it takes nothing from another reservation now".to_owned(),
        true => format!(
            "while it lasts, the jobs of {names} cannot start on its nodes, unless that has \
             OVERLAP too"
        ),
        false => format!("it has cores or GPUs of {names}, which go to whichever job comes first"),
    };
    Some(Rule::OverlapAndMaint.says(format!(
        "{effect}. With the flag OVERLAP, Slurm also lets reservations that are made by hand take \
         what it holds."
    )))
}

/// Slurm makes a reservation of licences whatever running jobs have of them.
fn of_licenses(cluster: &Cluster, request: &Request, placed: &Placed) -> Vec<Warning> {
    let mut warnings = Vec::from_iter(license_doubt(cluster, request.licenses.keys()));
    let is_new = !request.licenses.is_empty() && request.is_missing(cluster);
    let Some(schedule) = is_new.then(|| placed.schedule_of(request.entry())).flatten() else {
        return warnings;
    };
    for (name, wanted) in &request.licenses {
        let jobs = cluster.jobs.iter().filter(|job| job.end > schedule.start);
        let jobs = jobs.filter(|job| job.licenses.contains_key(name));
        let used: u64 = jobs.clone().map(|job| job.licenses[name]).sum();
        if cluster.settings.license_total(name).is_some_and(|total| used + wanted > total) {
            let jobs = describe_jobs(jobs, &cluster.clock);
            let message = format!(
                "it lacks some of its {name} licences at first, since {used} are in {jobs}."
            );
            warnings.push(Rule::Licenses.says(message));
        }
    }
    warnings
}
