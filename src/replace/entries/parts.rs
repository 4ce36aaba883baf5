//! The request of each reservation that a changed entry is to have.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::cluster::{Cluster, IdSet, NodeId, Reservation, Schedule};
use crate::plan::{Placed, Placement, existing, export, maintenance};
use crate::replace::replacement::{SIZE_KEYS, is_about_nodes};
use crate::request::{Batch, Numbered, Request, Start, Total};

/// The entry without the dates and waves that have begun, or `None` if that leaves nothing. It has
/// another name then, so that it does not claim those.
pub(super) fn still_to_do(cluster: &Cluster, request: &Request) -> Option<Request> {
    let mut rest = Request { optional: None, ..request.clone() };
    let now = cluster.now();
    let own =
        cluster.reservations.iter().filter(|held| request.owns(held) && held.name != request.name);
    let begun = own.filter(|held| held.schedule.start <= now && held.schedule.recurrence.is_none());
    if request.is_series() {
        rest.calendar
            .skip
            .extend(begun.map(|held| cluster.clock.local(held.schedule.start).date()));
    } else if request.is_maintenance() {
        let made = request.made(cluster);
        let coming =
            made.iter().filter(|wave| wave.schedule.start > now || wave.name == request.name);
        let mut nodes = maintenance::nodes_left(cluster, request, &made);
        nodes.add(&coming.flat_map(|wave| wave.nodes.iter().copied()).collect());
        rest.nodes = Some(nodes.within(&request.allowed_nodes(cluster)));
        if let Some(over) = begun.map(|wave| wave.schedule.end).max() {
            rest = rest.part(format!("{}-rest", request.name));
            rest.not_before = Some(request.first_start(now).max(over));
            rest.start = Start::Earliest;
        } else if request.first_start(now) < now && request.at_most.is_some() {
            rest.start = Start::Now;
        }
    }
    rest.nodes.as_ref().is_none_or(|nodes| !nodes.is_empty()).then_some(rest)
}

/// `placed` has the entry as if it were new, and `olds` are its reservations.
pub(super) fn of(
    cluster: &Cluster,
    batch: &Batch,
    request: &Request,
    olds: &[&Reservation],
    placed: &Placed,
) -> Vec<Request> {
    let new =
        placed.placements.iter().filter(|made| made.entry() == request.name && !made.existing);
    let new = new.collect_vec();
    if request.is_maintenance() {
        return waves(cluster, request, &new);
    }
    let request = Request { optional: None, ..request.clone() };
    let differences = existing::of_entry(cluster, batch, &request);
    let resizes = differences.iter().any(|one| {
        is_about_nodes(one)
            || SIZE_KEYS.contains(&one.key)
            || ["total_gpus", "max_nodes", "one_job"].contains(&one.key)
    });
    let of_part = |part: &Request| {
        let own = new.iter().copied().filter(|made| part.is_made_as(&made.request)).collect_vec();
        let olds =
            olds.iter().copied().filter(|old| part.is_made_as(old.final_name())).collect_vec();
        let is_whole = olds.iter().map(|old| old.gpu_count()).sum::<usize>() == part.units();
        match part.total {
            _ if own.is_empty() && !part.has_only_licenses() => Vec::new(),
            Some(_) if !resizes && is_whole => {
                olds.iter().map(|old| as_it_is(cluster, part, old)).collect()
            }
            Some(_) => shares(part, &olds, &own),
            // A date keeps its own nodes if they will do.
            None if part.has_only_licenses() || (!olds.is_empty() && !resizes) => {
                vec![part.clone()]
            }
            None => vec![on(part, own.iter().map(|made| made.node))],
        }
    };
    request.fixed_parts(cluster).iter().flat_map(|part| with_licenses_once(of_part(part))).collect()
}

fn on(request: &Request, nodes: impl Iterator<Item = NodeId>) -> Request {
    Request { nodes: Some(nodes.collect()), node_count: None, ..request.clone() }
}

/// `one_job` marks a total as one reservation.
fn as_one_total(request: Request, gpus: usize) -> Request {
    Request { total: Some(Total { one_job: true, ..Total::of(gpus) }), ..request }
}

/// A part of a total with the GPUs that it has.
fn as_it_is(cluster: &Cluster, total: &Request, old: &Reservation) -> Request {
    let part = on(&total.part(old.final_name().to_owned()), old.nodes.iter().copied());
    match export::request_of(cluster, old) {
        Ok(even) if even.total.is_none() => {
            Request { shape: total.shape.times(even.shape.gpu_count()), total: None, ..part }
        }
        _ => as_one_total(part, old.gpu_count()),
    }
}

/// One part for the nodes of each size, under the name of the old one that has most of them.
fn shares(total: &Request, olds: &[&Reservation], own: &[&Placement]) -> Vec<Request> {
    let by_size = own.iter().map(|made| (made.holding.gpus.len(), made.node)).into_group_map();
    let by_size =
        by_size.into_iter().sorted_by_key(|(size, nodes)| Reverse((size * nodes.len(), *size)));
    let by_size = by_size.collect_vec();
    // Jobs name the total itself, so a single reservation keeps that name even with uneven shares.
    let was_single = olds.iter().all(|old| old.final_name() == total.name);
    let needs_one = olds.is_empty() || total.total.is_some_and(|own| own.one_job);
    if by_size.len() > 1
        && needs_one
        && was_single
        && own.iter().map(|made| &made.request).all_equal()
    {
        return vec![as_one_total(on(total, own.iter().map(|made| made.node)), total.units())];
    }
    let mut unused = olds.to_vec();
    let numbered = (1..).map(|number| Numbered::OfTotal.name(&total.name, number));
    let mut fresh = numbered.filter(|name| olds.iter().all(|old| old.final_name() != name));
    let is_single = by_size.len() == 1;
    let part = |(size, nodes): (usize, Vec<NodeId>)| {
        let shared =
            |old: &&Reservation| nodes.iter().filter(|node| old.nodes.contains(node)).count();
        let name = match unused.iter().position_max_by_key(shared) {
            Some(position) => unused.swap_remove(position).final_name().to_owned(),
            None if is_single => total.name.clone(),
            None => fresh.next().expect("numbers do not run out"),
        };
        Request {
            shape: total.shape.times(size),
            total: None,
            ..on(&total.part(name), nodes.into_iter())
        }
    };
    by_size.into_iter().map(part).collect()
}

fn with_licenses_once(mut parts: Vec<Request>) -> Vec<Request> {
    parts.iter_mut().skip(1).for_each(|part| part.licenses.clear());
    parts
}

/// Each wave as a window of its own. The numbers go on from those that have begun.
fn waves(cluster: &Cluster, request: &Request, new: &[&Placement]) -> Vec<Request> {
    let made = request.made(cluster);
    let done = made.iter().filter_map(|wave| {
        let number = Numbered::Wave.number(&request.name, &wave.name)?;
        Some((wave.schedule.start <= cluster.now(), number))
    });
    let last_begun =
        done.clone().filter(|(has_begun, _)| *has_begun).map(|(_, number)| number).max();
    let before = last_begun.or(done.map(|(_, number)| number - 1).min()).unwrap_or(0);
    let by_time = new.iter().map(|made| (made.schedule, made.node)).into_group_map();
    let wave = |((schedule, nodes), number): ((Schedule, Vec<NodeId>), usize)| {
        let is_numbered = request.at_most.is_some() || last_begun.is_some();
        let name = if is_numbered {
            Numbered::Wave.name(&request.name, number)
        } else {
            request.name.clone()
        };
        let nodes: IdSet<NodeId> = nodes.into_iter().collect();
        let mut wave = Request {
            at_most: None,
            not_before: None,
            end_by: None,
            ..on(&request.part(name), nodes.iter())
        };
        let begun = cluster
            .reservation(&wave.name)
            .map(|old| old.schedule.start)
            .filter(|&start| start <= cluster.now());
        match begun.filter(|_| schedule.start == cluster.now()) {
            Some(start) if !matches!(request.start, Start::At(_)) => wave.start = Start::At(start),
            Some(_) => {}
            None if matches!(request.start, Start::After(_)) && schedule.is_permanent() => {}
            None if schedule.start == cluster.now() => wave.start = Start::Now,
            None => wave.start = Start::At(schedule.start),
        }
        wave
    };
    by_time
        .into_iter()
        .sorted_by_key(|(schedule, _)| schedule.start)
        .zip(before + 1..)
        .map(wave)
        .collect()
}
