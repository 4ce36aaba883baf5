//! The existing reservations of an entry that can have several, each with its own request.

use std::borrow::Cow;

use itertools::Itertools;

use super::{Difference, differences};
use crate::cluster::{Cluster, Extent, Flag, IdSet, Megabytes, NodeId, Reservation};
use crate::plan::maintenance;
use crate::request::{Batch, Numbered, Request, Start, Total};
use crate::wording::{counted, listed};

/// Each reservation that exists for the batch, with the request that it has to meet by itself.
pub(crate) fn pairs<'a>(
    cluster: &'a Cluster,
    batch: &'a Batch,
) -> impl Iterator<Item = (Cow<'a, Request>, &'a Reservation)> {
    batch.requests.iter().flat_map(|request| pairs_of(cluster, request))
}

pub(crate) fn pairs_of<'a>(
    cluster: &'a Cluster,
    request: &'a Request,
) -> Vec<(Cow<'a, Request>, &'a Reservation)> {
    let of_part = |part: Cow<'a, Request>| {
        let made = part.made(cluster).into_iter();
        made.map(move |held| (as_made(cluster, &part, held), held))
    };
    request.fixed_parts(cluster).into_iter().flat_map(of_part).collect()
}

/// A part of a total is a total of what it has, and a wave is maintenance of the nodes that it has.
fn as_made<'a>(cluster: &Cluster, part: &Cow<'a, Request>, held: &Reservation) -> Cow<'a, Request> {
    let mut own = match part.total {
        Some(_) => {
            Request { total: Some(Total::of(held.gpu_count())), ..part.part(held.name.clone()) }
        }
        None if held.name == part.name && part.at_most.is_none() => return part.clone(),
        None => {
            let nodes: IdSet<NodeId> = held.nodes.iter().copied().collect();
            let first = if let Start::At(start) = part.start { Some(start) } else { None };
            Request {
                nodes: Some(nodes.within(&part.allowed_nodes(cluster))),
                start: Start::Earliest,
                not_before: first.or(part.not_before),
                at_most: None,
                ..part.part(held.name.clone())
            }
        }
    };
    // Of a total's parts only one has the licences.
    if held.licenses().is_empty() && part.made(cluster).iter().any(|one| !one.licenses().is_empty())
    {
        own.licenses.clear();
    }
    Cow::Owned(own)
}

/// The reservations that were made for the entry, and that it no longer asks for. A date that has
/// begun ends by itself.
pub(crate) fn surplus<'c>(
    cluster: &'c Cluster,
    batch: &Batch,
    request: &Request,
) -> Vec<&'c Reservation> {
    let mut own = cluster.reservations.iter().filter(|held| request.owns(held)).collect_vec();
    if own.iter().all(|held| held.final_name() == request.name) && !request.is_series() {
        return Vec::new();
    }
    let parts = request.fixed_parts(cluster);
    own.retain(|held| {
        let is_wanted = parts.iter().any(|part| part.is_made_as(held.final_name()));
        let is_anothers = batch
            .requests
            .iter()
            .any(|other| other.name == held.name && other.name != request.name);
        let has_begun = held.final_name() != request.name
            && request.is_series()
            && held.schedule.recurrence.is_none()
            && held.schedule.start <= cluster.now();
        !is_wanted && !is_anothers && !has_begun
    });
    own
}

/// All that differs between an entry and its reservations, each difference once.
pub(crate) fn of_entry(cluster: &Cluster, batch: &Batch, request: &Request) -> Vec<Difference> {
    let own = pairs_of(cluster, request);
    let mut found =
        own.iter().flat_map(|(part, held)| differences(cluster, part, held)).collect_vec();
    for part in request.fixed_parts(cluster).iter().filter(|_| !own.is_empty()) {
        found.extend(of_total(cluster, part, request.is_series()));
        found.extend(of_waves(cluster, part));
    }
    let surplus = surplus(cluster, batch, request);
    if !surplus.is_empty() {
        let names = listed(surplus.iter().map(|held| &held.name));
        found.push(Difference { key: "reservations", wanted: "other ones".into(), found: names });
    }
    found.into_iter().unique_by(|difference| difference.key).collect()
}

/// What the parts of a total have to meet together. Numbered parts that fall short are what a
/// script has left that did not finish, and the next plan adds the rest.
pub(crate) fn of_total(
    cluster: &Cluster,
    request: &Request,
    must_be_whole: bool,
) -> Vec<Difference> {
    let made = request.made(cluster);
    let Some(total) = request.total.filter(|_| !made.is_empty()) else { return Vec::new() };
    let gpus: usize = made.iter().map(|held| held.gpu_count()).sum();
    let nodes: IdSet<NodeId> = made.iter().flat_map(|held| held.nodes.iter().copied()).collect();
    let may_grow =
        !must_be_whole && !total.one_job && made.iter().all(|held| held.name != request.name);
    let is_apart = |sets: Vec<IdSet<NodeId>>| !sets.iter().any(|set| nodes.is_subset(set));
    let hostlist = cluster.nodes.hostlist(nodes.iter());
    let all = [
        (
            gpus > total.gpus || (gpus < total.gpus && !may_grow),
            "total_gpus",
            total.gpus.to_string(),
            gpus.to_string(),
        ),
        (
            total.max_nodes.is_some_and(|most| nodes.len() > most),
            "max_nodes",
            total.max_nodes.iter().join(""),
            nodes.len().to_string(),
        ),
        (
            total.one_job && made.len() > 1,
            "one_job",
            "one reservation".into(),
            made.len().to_string(),
        ),
        (
            request.close_sets(cluster).is_some_and(is_apart),
            "together",
            "close nodes".into(),
            hostlist,
        ),
    ];
    let differing = all.into_iter().filter(|(differs, ..)| *differs);
    differing.map(|(_, key, wanted, found)| Difference { key, wanted, found }).collect()
}

/// What the waves of maintenance have to meet together.
fn of_waves(cluster: &Cluster, request: &Request) -> Vec<Difference> {
    let made = request.made(cluster);
    if !request.is_maintenance() || made.is_empty() {
        return Vec::new();
    }
    let mut found = Vec::new();
    let left = maintenance::nodes_left(cluster, request, &made);
    if !left.is_empty() {
        let wanted = format!("{} too", cluster.nodes.brief(left.iter()));
        found.push(Difference { key: "nodes", wanted, found: "no wave for them".into() });
    }
    let down_at = |start| {
        let waves = made.iter().filter(|held| held.schedule.covers(start, &cluster.clock));
        waves.map(|held| held.nodes.len()).sum::<usize>()
    };
    let to_come = made.iter().filter(|held| held.schedule.start > cluster.now());
    let most = to_come.map(|held| down_at(held.schedule.start)).max().unwrap_or(0);
    let is_rolling =
        made.iter().any(|held| Numbered::Wave.number(&request.name, &held.name).is_some());
    if request.at_most.map_or(is_rolling, |allowed| most > allowed) {
        let wanted = request.at_most.map_or("all at once".into(), |allowed| allowed.to_string());
        found.push(Difference {
            key: "at_most",
            wanted,
            found: format!("{} at a time", counted(most, "node")),
        });
    }
    found
}

pub(crate) fn budget_per_gpu(held: &Reservation) -> Option<Megabytes> {
    let Extent::Partial { cores, .. } = held.extent else { return None };
    let for_cores = held.comment?.for_cores.unwrap_or(cores / held.nodes.len().max(1));
    Some(Megabytes(held.budget()?.times(cores).0 / (for_cores * held.gpu_count()).max(1) as u64))
}

/// The other reservations of which it surely has a core or a GPU at some time, maintenance aside.
pub(crate) fn overlapped<'c>(cluster: &'c Cluster, held: &Reservation) -> Vec<&'c Reservation> {
    let on_node = |&node: &NodeId| {
        let all = cluster.hidden_ids_on(node);
        let own = all.clone().find(|(other, _)| other.name == held.name);
        let others = all.filter(move |(other, theirs)| {
            let meets = own.is_some_and(|(_, own)| own.known.meets(&theirs.known));
            other.name != held.name && (held.is_whole() || other.is_whole() || meets)
        });
        others.map(|(other, _)| other)
    };
    let others = held.nodes.iter().flat_map(on_node).unique_by(|other| &other.name);
    let is_met = |other: &&Reservation| {
        other.schedule.overlaps(&held.schedule, &cluster.clock) && !other.has(Flag::Maintenance)
    };
    others.filter(is_met).collect()
}
