//! Reservations as the scheduler's model takes them, and where they fall in a history's time.

use itertools::Itertools;

use crate::cluster::history::{PastReservation, Period};
use crate::cluster::time::WEEK;
use crate::cluster::{
    Cluster, Flag, History, Holding, NodeId, Reservation, Schedule, Seconds, Time, hostlist,
};
use crate::plan::Placement;
use crate::request::Request;
use crate::scheduler::{Booking, Share};

/// A floating reservation never begins, and so holds nothing.
pub(super) fn existing(cluster: &Cluster) -> Vec<Booking> {
    let booking = |held: &Reservation| {
        let share = |&node: &NodeId| {
            let (_, holding) = cluster.estimate_on(node).find(|(one, _)| one.name == held.name)?;
            Some(Share { node, holding: holding.clone(), budget: held.budget() })
        };
        let shares = held.nodes.iter().filter_map(share).collect();
        Booking { name: held.name.clone(), schedule: held.schedule, shares }
    };
    cluster.reservations.iter().filter(|held| !held.has(Flag::TimeFloat)).map(booking).collect()
}

/// Whether the placement comes from this request, which a total turns into several reservations.
pub(super) fn is_of(placement: &Placement, request: &Request) -> bool {
    placement.request == request.name || placement.entry() == request.name
}

/// One for each reservation and time.
pub(super) fn planned(cluster: &Cluster, placements: &[Placement]) -> Vec<Booking> {
    let share = |placement: &&Placement| {
        let node = &cluster.nodes[placement.node];
        let holding = match placement.whole_node {
            true => Holding { cores: node.all_cores(), gpus: node.all_gpus() },
            false => placement.holding.clone(),
        };
        Share { node: placement.node, holding, budget: placement.memory }
    };
    let key = |one: &&Placement| (one.request.clone(), one.schedule.start, one.schedule.end);
    let new = placements.iter().filter(|one| !one.existing).sorted_by_cached_key(key).collect_vec();
    let booking = |alike: &[&Placement]| Booking {
        name: alike[0].request.clone(),
        schedule: alike[0].schedule,
        shares: alike.iter().map(share).collect(),
    };
    new.chunk_by(|one, other| key(one) == key(other)).map(booking).collect()
}

/// The reservations of the history that the state no longer has, where their nodes are known.
fn remembered(cluster: &Cluster, history: &History) -> Vec<Booking> {
    let booking = |past: &PastReservation| {
        let nodes = nodes_of(cluster, past)?;
        let kind = history.names.gpu_type(past.tres.gpu_type);
        let is_whole = is_whole(cluster, past, &nodes);
        let share = |&id: &NodeId| {
            let node = &cluster.nodes[id];
            let each = |total: u32| (total as usize).div_ceil(nodes.len());
            let gpus = Some(node.gpus_of(&kind)).filter(|gpus| !gpus.is_empty());
            let holding = match is_whole {
                true => Holding { cores: node.all_cores(), gpus: node.all_gpus() },
                false => Holding {
                    cores: node.usable_cores().lowest(each(past.tres.cpus) / node.cpus_per_core()),
                    gpus: gpus.unwrap_or(node.all_gpus()).lowest(each(past.tres.gpus)),
                },
            };
            Share { node: id, holding, budget: None }
        };
        Some(Booking {
            name: history.names[past.name].to_owned(),
            schedule: Schedule::once(past.period.from, past.period.to),
            shares: nodes.iter().map(share).collect(),
        })
    };
    history.reservations.iter().filter(|past| !past.is_in_state).filter_map(booking).collect()
}

pub(super) fn nodes_of(cluster: &Cluster, past: &PastReservation) -> Option<Vec<NodeId>> {
    let names = hostlist::expand(&past.nodes).ok().filter(|names| !names.is_empty())?;
    names.iter().map(|name| cluster.nodes.find(name)).collect()
}

/// Accounting lists only the CPUs of a reservation of whole nodes.
pub(super) fn is_whole(cluster: &Cluster, past: &PastReservation, nodes: &[NodeId]) -> bool {
    let usable = |&node: &NodeId| {
        cluster.nodes[node].usable_cores().len() * cluster.nodes[node].cpus_per_core()
    };
    past.tres.gpus == 0 && past.tres.cpus as usize >= nodes.iter().map(usable).sum()
}

/// The reservations in force while the history's jobs arrive, from `arrivals.from` to
/// `arrivals.to`. Those of the state keep their times, except that a lasting one which is newer
/// than the history is there throughout, since it is part of the cluster that a plan changes.
pub(super) fn during(cluster: &Cluster, history: &History, arrivals: Period) -> Vec<Booking> {
    let mut bookings = existing(cluster);
    for Booking { schedule, .. } in &mut bookings {
        if schedule.recurrence.is_some()
            || (schedule.is_permanent() && schedule.start >= arrivals.to.min(cluster.now()))
        {
            *schedule = throughout(schedule, arrivals.from);
        }
    }
    bookings.extend(remembered(cluster, history));
    bookings
}

/// Moves a plan's reservations into the history's time. Those that end keep their distance from
/// each other, and their weekday and hour if the history is long enough.
pub(super) fn move_into(planned: &mut [Booking], now: Time, arrivals: Period) {
    let lasts = |schedule: &Schedule| schedule.is_permanent() || schedule.recurrence.is_some();
    let ending = planned.iter().map(|booking| booking.schedule).filter(|one| !lasts(one));
    let first = ending.map(|schedule| schedule.start).min().unwrap_or(arrivals.from);
    let same_hour = arrivals.from + Seconds(first.since(arrivals.from).0.rem_euclid(WEEK.0));
    let is_inside = now <= arrivals.from && first <= arrivals.to;
    let target = match same_hour {
        _ if is_inside => first,
        time if time <= arrivals.to => time,
        _ => arrivals.from,
    };
    for Booking { schedule, .. } in planned {
        *schedule = match lasts(schedule) {
            true => throughout(schedule, arrivals.from),
            false => moved(schedule, target.since(first)),
        };
    }
}

/// A permanent or recurring schedule, as it would be had it begun by `from`.
pub(super) fn throughout(schedule: &Schedule, from: Time) -> Schedule {
    if schedule.recurrence.is_none() {
        return Schedule { start: from.min(schedule.start), ..*schedule };
    }
    // One week more, since a first occurrence counts even on a day that its recurrence leaves out.
    let weeks = schedule.end.since(from).0.max(0) / WEEK.0 + 1;
    moved(schedule, Seconds(-weeks * WEEK.0))
}

fn moved(schedule: &Schedule, by: Seconds) -> Schedule {
    Schedule { start: schedule.start + by, end: schedule.end + by, ..*schedule }
}
