//! A last look at a finished plan, in plain integer arithmetic. It shares no code with the model or
//! the replay, so that a mistake in them is caught here instead of on the cluster.

use itertools::Itertools;
use rayon::prelude::*;

use super::Placement;
use crate::cluster::time::CYCLE;
use crate::cluster::{
    Cluster, Consumable, Flag, Holding, Id, IdSet, Node, NodeId, Reservation, Schedule, Time,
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
    let mut accounted = 0;
    for entry in batch.requests.iter().filter(|request| !request.is_maintenance()) {
        let shunning = batch.requests.iter().filter(|other| other.avoids(entry));
        let shunned =
            shunning.map(Request::entry).chain(entry.apart_from.iter().map(String::as_str));
        let sharing = batch
            .requests
            .iter()
            .filter(|other| other.may_overlap.iter().any(|name| name == entry.entry()));
        let sharing =
            sharing.map(Request::entry).chain(entry.may_overlap.iter().map(String::as_str));
        let names = Names { shunned: shunned.collect(), sharing: sharing.collect() };
        for request in entry.missing_parts(cluster) {
            let own = match request.total {
                Some(_) => {
                    placements.iter().filter(|made| request.is_made_as(&made.request)).collect()
                }
                None => by_request.get(&request.name).cloned().unwrap_or_default(),
            };
            accounted += own.len();
            if own.is_empty() && request.optional.is_some() {
                continue;
            }
            extent(cluster, &request, &own)?;
            let check_one = |placement: &&Placement| {
                let here = &by_node[&placement.node];
                let copies = here.iter().filter(|other| other.request == placement.request).count();
                require(copies == 1, placement, "is on a node twice")?;
                let may_use = admits(cluster, &request, placement.node);
                require(may_use, placement, "is on a node that it may not use")?;
                require(placement.schedule == own[0].schedule, placement, "has two schedules")?;
                let units = request.total.map_or(1, |_| placement.holding.gpus.len());
                let shape = request.shape.times(units);
                times(cluster, &request, placement)?;
                amounts(cluster, &shape, placement, own[0])?;
                affinity(&cluster.nodes[placement.node], &shape, placement)?;
                neighbours(cluster, &names, placement, here)?;
                memory(cluster, placement, here)
            };
            let results = own.par_iter().with_min_len(PLACEMENTS_PER_THREAD).map(check_one);
            results.find_first(Result::is_err).transpose()?;
        }
    }
    if accounted != placements.len() {
        return Err("a placement belongs to no request".into());
    }
    Ok(())
}

/// The entries that one entry stays apart from, and those that it may overlap.
struct Names<'n> {
    shunned: Vec<&'n str>,
    sharing: Vec<&'n str>,
}

/// What its placements have to meet together.
fn extent(cluster: &Cluster, request: &Request, own: &[&Placement]) -> Checked {
    let gpus: usize = own.iter().map(|made| made.holding.gpus.len()).sum();
    let has_enough = match request.total {
        Some(total) => total.gpus == gpus && total.max_nodes.is_none_or(|most| own.len() <= most),
        None => own.len() == request.units(),
    };
    if !has_enough {
        return Err(format!("{} is on {} nodes, with {gpus} GPUs", request.name, own.len()));
    }
    let has_all = |set: &IdSet<NodeId>| own.iter().all(|made| set.contains(made.node));
    match request.close_sets(cluster) {
        Some(sets) if !sets.iter().any(has_all) => Err(format!("{} is not together", request.name)),
        _ => Ok(()),
    }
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
        total: _,
        together: _,
        may_overlap: _,
        not_before: _,
        end_by: _,
        // A part has none of these.
        shards: _,
        calendar: _,
        at_most: _,
        // These go into the command as they are, and have no bearing on a placement.
        access: _,
        qos: _,
        allowed_partitions: _,
        licenses: _,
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
        _ if request.flags.contains(&Flag::TimeFloat) => Time::PERMANENT.epoch(),
        Length::Permanent => Time::PERMANENT.epoch(),
        Length::For(length) => start.epoch() + length.0,
        Length::Until(end) => end.epoch(),
    };
    let on_time = request.fixed_start(cluster.now()).is_none_or(|asked| asked == start)
        && start >= request.not_before.unwrap_or(start).max(cluster.now())
        && request.end_by.is_none_or(|bound| end <= bound);
    require(
        on_time && start < end && end.epoch() == asked_end && recurrence == request.recurrence,
        placement,
        "is at the wrong time",
    )
}

/// `first` is the request's first placement, whose type of GPU all the others must have.
fn amounts(cluster: &Cluster, shape: &Shape, placement: &Placement, first: &Placement) -> Checked {
    let node = &cluster.nodes[placement.node];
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
    let is_linked = !shape.needs_links() || node.linked_sets(gpus).len() == 1;
    require(is_linked, placement, "has GPUs that are not linked")?;
    let restricted = cores.iter().filter(|&core| node.restricted.cores.contains(core)).count();
    require(
        restricted <= node.restricted.per_gpu * gpus.len(),
        placement,
        "has too many restricted cores",
    )
}

fn affinity(node: &Node, shape: &Shape, placement: &Placement) -> Checked {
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
    let share = shape.cores / gpus.len().max(1);
    let met = match shape.affinity {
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
    names: &Names<'_>,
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
        let name = held.label.entry.as_ref().unwrap_or(&held.name);
        let is_shared = names.sharing.iter().any(|name| held.answers_to(name));
        let name = if names.shunned.contains(&held.name.as_str()) { &held.name } else { name };
        (name.as_str(), held.schedule, holding, is_shared || is_a_pause(cluster, held, placement))
    });
    let planned = here.iter().filter(|other| other.request != placement.request);
    let planned = planned.map(|other| {
        (other.entry(), other.schedule, &other.holding, names.sharing.contains(&other.entry()))
    });
    for (name, schedule, theirs, may_meet) in existing.chain(planned) {
        require(!names.shunned.contains(&name), placement, "shares a node in spite of apart_from")?;
        let shared = theirs.cores.iter().any(|core| mine.cores.contains(core))
            || theirs.gpus.iter().any(|gpu| mine.gpus.contains(gpu));
        require(
            may_meet || !shared || !schedule.overlaps(&placement.schedule, clock),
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
    let existing = cluster.reservations_on(placement.node).map(|held| {
        (&held.name, held.schedule, held.schedule.start, held.budget_on(placement.node))
    });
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
