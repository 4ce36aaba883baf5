//! A last look at a finished plan, in plain integer arithmetic. It shares no code with the model or
//! the replay, so that a mistake in them is caught here instead of on the cluster.

use itertools::Itertools;
use rayon::prelude::*;

use super::Placement;
use crate::cluster::time::CYCLE;
use crate::cluster::{
    Cluster, Consumable, Flag, Holding, Id, Node, NodeId, Reservation, Schedule, Time,
};
use crate::request::{Affinity, Batch, Length, Request, Shape};

/// A check takes so little time that a thread is worth starting only for this many.
const PLACEMENTS_PER_THREAD: usize = 100;

/// The error says which rule a placement breaks.
type Checked = Result<(), String>;

fn require(holds: bool, placement: &Placement, what: &str) -> Checked {
    if holds { Ok(()) } else { Err(format!("{} {what}", placement.request)) }
}

/// `placements` are those of the new reservations.
pub(super) fn check(cluster: &Cluster, batch: &Batch, placements: &[Placement]) -> Checked {
    let by_request = placements.iter().into_group_map_by(|placement| &placement.request);
    let by_node = placements.iter().into_group_map_by(|placement| placement.node);
    let is_new = |request: &&Request| cluster.reservation(&request.name).is_none();
    let mut accounted = 0;
    for request in batch.requests.iter().filter(is_new) {
        let own = by_request.get(&request.name).map_or(&[][..], Vec::as_slice);
        accounted += own.len();
        let is_left_out = own.is_empty() && request.optional.is_some();
        if own.len() != request.nodes_needed() && !is_left_out {
            return Err(format!("{} is on {} nodes", request.name, own.len()));
        }
        let shunning =
            batch.requests.iter().filter(|other| other.apart_from.contains(&request.name));
        let shunned = shunning.map(|other| &other.name).chain(&request.apart_from).collect_vec();
        let check_one = |placement: &&Placement| {
            let here = &by_node[&placement.node];
            let copies = here.iter().filter(|other| other.request == request.name).count();
            require(copies == 1, placement, "is on a node twice")?;
            let may_use = admits(cluster, request, placement.node);
            require(may_use, placement, "is on a node that it may not use")?;
            require(placement.schedule == own[0].schedule, placement, "has two schedules")?;
            times(cluster, request, placement)?;
            amounts(cluster, request, placement, own[0])?;
            affinity(&cluster.nodes[placement.node], request, placement)?;
            neighbours(cluster, &shunned, placement, here)?;
            memory(cluster, placement, here)
        };
        let results = own.par_iter().with_min_len(PLACEMENTS_PER_THREAD).map(check_one);
        results.find_first(Result::is_err).transpose()?;
    }
    if accounted != placements.len() {
        return Err("a placement belongs to no request".into());
    }
    Ok(())
}

/// Whether the request may use the node.
fn admits(cluster: &Cluster, request: &Request, id: NodeId) -> bool {
    // Every field is named, so that a new key does not compile until its check is decided.
    let Request {
        nodes,
        exclude,
        partition,
        features,
        // The other functions of this file check these.
        name: _,
        shape: _,
        node_count: _,
        apart_from: _,
        start: _,
        length: _,
        recurrence: _,
        optional: _,
        // These go into the command as they are, and have no bearing on a placement.
        access: _,
        flags: _,
        label: _,
    } = request;
    let node = &cluster.nodes[id];
    let partition = partition.as_deref().and_then(|name| cluster.partition(name));
    node.available
        && nodes.as_ref().is_none_or(|listed| listed.contains(id))
        && !exclude.contains(id)
        && partition.is_none_or(|partition| partition.nodes.contains(id))
        && features.iter().all(|feature| node.features.contains(feature))
}

fn times(cluster: &Cluster, request: &Request, placement: &Placement) -> Checked {
    let Schedule { start, end, recurrence } = placement.schedule;
    let asked_end = match request.length {
        Length::Permanent => Time::PERMANENT.epoch(),
        Length::For(length) => start.epoch() + length.0,
        Length::Until(end) => end.epoch(),
    };
    let on_time = request.fixed_start(cluster.now()).is_none_or(|asked| asked == start)
        && start >= cluster.now();
    require(
        on_time && start < end && end.epoch() == asked_end && recurrence == request.recurrence,
        placement,
        "is at the wrong time",
    )
}

/// `first` is the request's first placement, whose type of GPU all the others must have.
fn amounts(
    cluster: &Cluster,
    request: &Request,
    placement: &Placement,
    first: &Placement,
) -> Checked {
    let node = &cluster.nodes[placement.node];
    let shape = &request.shape;
    let Shape { whole_node, cores: asked_cores, gpus: asked_gpus, memory, affinity: _ } = shape;
    let cores = &placement.holding.cores;
    let gpus = &placement.holding.gpus;
    let real = cores.iter().all(|core| core.index() < node.sockets * node.cores_per_socket)
        && gpus.iter().all(|gpu| gpu.index() < node.gpus.len());
    require(real, placement, "has ids that the node lacks")?;
    require(
        placement.whole_node == *whole_node && placement.memory == *memory,
        placement,
        "has another shape",
    )?;
    let wanted = gpus.iter().filter(|gpu| {
        asked_gpus.as_ref().is_some_and(|asked| asked.accepts(&node.gpus[gpu.index()].kind))
    });
    let usable = cores.iter().filter(|&core| !node.specialised_cores.contains(core)).count();
    if *whole_node {
        let all =
            cores.len() == node.sockets * node.cores_per_socket && gpus.len() == node.gpus.len();
        return require(
            all && usable >= *asked_cores && wanted.count() >= shape.gpu_count(),
            placement,
            "lacks part of its node",
        );
    }
    // Under `CR_Socket`, the controller rounds the cores up.
    let mut units = cluster
        .partitions
        .iter()
        .filter_map(|partition| partition.consumable)
        .chain([cluster.settings.consumable]);
    let is_rounded = usable > *asked_cores && units.any(|unit| unit == Consumable::Socket);
    require(
        is_rounded || (cores.len() == *asked_cores && usable == *asked_cores),
        placement,
        "has the wrong cores",
    )?;
    require(
        gpus.len() == shape.gpu_count() && wanted.count() == gpus.len(),
        placement,
        "has the wrong GPUs",
    )?;
    let first_type = first
        .holding
        .gpus
        .iter()
        .next()
        .and_then(|gpu| cluster.nodes[first.node].gpus.get(gpu.index()));
    require(
        gpus.iter()
            .all(|gpu| first_type.is_some_and(|first| first.kind == node.gpus[gpu.index()].kind)),
        placement,
        "mixes GPU types",
    )?;
    let restricted = cores.iter().filter(|&core| node.restricted.cores.contains(core)).count();
    require(
        restricted <= node.restricted.per_gpu * gpus.len(),
        placement,
        "has too many restricted cores",
    )
}

fn affinity(node: &Node, request: &Request, placement: &Placement) -> Checked {
    let Holding { cores, gpus } = &placement.holding;
    let cores_by_socket = cores.iter().counts_by(|core| core.index() / node.cores_per_socket);
    // A GPU can be near several sockets, and any of their cores will do for it.
    let gpus_by_sockets = gpus
        .iter()
        .map(|gpu| node.gpus[gpu.index()].affinity.iter().map(Id::index).collect_vec())
        .filter(|sockets| !sockets.is_empty())
        .counts();
    let cores_on = |sockets: &[usize]| -> usize {
        sockets.iter().filter_map(|socket| cores_by_socket.get(socket)).sum()
    };
    let share = request.shape.cores / gpus.len().max(1);
    let met = match request.shape.affinity {
        _ if placement.whole_node => true,
        Affinity::Any => true,
        Affinity::PreferLocal if placement.split => true,
        Affinity::Local | Affinity::PreferLocal => {
            gpus_by_sockets.iter().all(|(sockets, gpus)| cores_on(sockets) >= gpus * share)
        }
        Affinity::OneSocket => {
            cores_by_socket.len() == 1 && gpus_by_sockets.keys().all(|near| cores_on(near) > 0)
        }
    };
    require(met, placement, "breaks its affinity")
}

/// Whether the reservation is maintenance that the placement is allowed to span.
fn is_a_pause(cluster: &Cluster, reservation: &Reservation, placement: &Placement) -> bool {
    let own = placement.schedule;
    let window = reservation.schedule.first_overlap(&own, &cluster.clock);
    reservation.has(Flag::Maintenance)
        && window.is_some_and(|window| {
            window.start > own.start
                && (window.end < own.end || own.is_permanent() || own.recurrence.is_some())
        })
}

/// `here` are all the placements on its node.
fn neighbours(
    cluster: &Cluster,
    shunned: &[&String],
    placement: &Placement,
    here: &[&Placement],
) -> Checked {
    let mine = &placement.holding;
    let clock = &cluster.clock;
    for (_, share) in
        cluster.jobs_on(placement.node).filter(|(job, _)| job.end > placement.whole_from)
    {
        let shared = share.cores.iter().any(|core| mine.cores.contains(core))
            || share.gpus.iter().any(|gpu| mine.gpus.contains(gpu));
        require(!shared, placement, "has ids of a running job")?;
    }
    let existing = cluster.estimate_on(placement.node).map(|(held, holding)| {
        (&held.name, held.schedule, holding, is_a_pause(cluster, held, placement))
    });
    let planned = here.iter().filter(|other| other.request != placement.request);
    for (name, schedule, theirs, pause) in
        existing.chain(planned.map(|other| (&other.request, other.schedule, &other.holding, false)))
    {
        require(!shunned.contains(&name), placement, "shares a node in spite of apart_from")?;
        let shared = theirs.cores.iter().any(|core| mine.cores.contains(core))
            || theirs.gpus.iter().any(|gpu| mine.gpus.contains(gpu));
        require(
            pause || !shared || !schedule.overlaps(&placement.schedule, clock),
            placement,
            "has ids of another reservation",
        )?;
    }
    Ok(())
}

/// Use rises only when something starts, so those instants are the ones to add up.
fn memory(cluster: &Cluster, placement: &Placement, here: &[&Placement]) -> Checked {
    let node = &cluster.nodes[placement.node];
    let clock = &cluster.clock;
    if placement.memory.is_none() {
        return Ok(());
    }
    let planned =
        here.iter().map(|other| (&other.request, other.schedule, other.whole_from, other.memory));
    let existing = cluster
        .reservations_on(placement.node)
        .map(|held| (&held.name, held.schedule, held.schedule.start, held.budget()));
    let budgets: Vec<_> = planned.chain(existing).collect();
    let mut instants = Vec::new();
    for from in budgets.iter().map(|&(_, _, from, _)| from.max(placement.whole_from)) {
        for (_, schedule, ..) in &budgets {
            let starts =
                schedule.occurrences(from, clock).map(|occurrence| occurrence.start.max(from));
            instants.extend(starts.take_while(|&start| start <= from + CYCLE));
        }
    }
    for instant in instants
        .into_iter()
        .sorted()
        .dedup()
        .filter(|&instant| placement.schedule.covers(instant, clock))
    {
        let running = || cluster.jobs_on(placement.node).filter(|(job, _)| job.end > instant);
        let mut used: u64 = running().map(|(_, share)| share.memory.0).sum();
        for (name, _, _, budget) in budgets
            .iter()
            .filter(|(_, schedule, from, _)| *from <= instant && schedule.covers(instant, clock))
        {
            let inside: u64 = running()
                .filter(|(job, _)| job.runs_in(name))
                .map(|(_, share)| share.memory.0)
                .sum();
            used = used.saturating_add(budget.map_or(0, |budget| budget.0.saturating_sub(inside)));
        }
        require(
            used.saturating_add(node.specialised_memory.0) <= node.memory.0,
            placement,
            "overdraws the node's memory",
        )?;
    }
    Ok(())
}

#[cfg(test)]
mod tests;
