//! From the requests of a batch to the demands that the solver places.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::{Owner, Planner, owner};
use crate::cluster::{Cluster, IdSet, NodeId};
use crate::request::{Batch, Demand, Problem, Request, Shape};

impl<'a> Planner<'a> {
    /// What the cluster lacks of the requests, with every `earliest` at its first possible start
    /// for the time being. Maintenance is no part of it.
    pub fn problem<'b>(&self, batch: &'b Batch) -> Problem<'b>
    where
        'a: 'b,
    {
        let cluster = self.cluster;
        let site = owner::Site::of(cluster);
        let mut known = HashMap::new();
        let mut demands = Vec::new();
        for request in batch.requests.iter().filter(|request| !request.is_maintenance()) {
            let missing = request.missing_parts(cluster);
            let Some(last) = missing.last() else { continue };
            let owner = Owner::of_request(cluster, request);
            let usability = known.entry(owner.key());
            let usability =
                Arc::clone(usability.or_insert_with(|| Arc::new(site.usability(&owner))));
            let schedule_of = |part: &Request| part.schedule_from(part.first_start(cluster.now()));
            let mut schedules = missing.iter().map(|part| schedule_of(part)).dedup();
            let schedule = schedules.next().expect("a part is missing");
            let at_once = missing.iter().filter(|part| schedule_of(part) == schedule_of(last));
            let mut allowed = request.allowed_nodes(cluster);
            if request.has_parts() {
                beside_existing_parts(cluster, request, &mut allowed);
            }
            let avoiding = batch.requests.iter().filter(|other| other.avoids(request));
            let apart =
                avoiding.map(Request::entry).chain(request.apart_from.iter().map(String::as_str));
            let apart = apart.flat_map(|name| {
                cluster.reservations.iter().filter(move |held| held.answers_to(name))
            });
            let sharing = batch
                .requests
                .iter()
                .filter(|other| other.may_overlap.iter().any(|name| name == request.entry()));
            let sharing = sharing.map(|other| other.entry().to_owned());
            demands.push(Demand {
                request,
                shape: match request.shards {
                    Some(_) => together(at_once.map(|part| &part.shape)),
                    None => request.shape.clone(),
                },
                allowed,
                node_count: last.units(),
                most_on_a_node: request.most_on_a_node(cluster),
                max_nodes: last.total.and_then(|total| total.max_nodes),
                is_even: false,
                schedule,
                later: schedules.collect(),
                whole_from: schedule.start,
                shares_with: request.may_overlap.iter().cloned().chain(sharing).collect(),
                needs_licenses: !last.licenses.is_empty(),
                keeps_apart: true,
                apart_nodes: apart.flat_map(|held| held.nodes.iter().copied()).collect(),
                optional: request.optional,
                usability,
                forbids_leaks: false,
            });
        }
        Problem { cluster, demands, objectives: &batch.objectives, ignored: BTreeSet::new() }
    }
}

/// The parts behind shards are all on the same nodes, so the solver takes them as one.
fn together<'s>(parts: impl Iterator<Item = &'s Shape> + Clone) -> Shape {
    let gpus = parts.clone().filter_map(|part| part.gpus.as_ref());
    Shape {
        cores: parts.clone().map(|part| part.cores).sum(),
        gpus: gpus.clone().next().map(|one| one.with_count(gpus.count())),
        memory: parts.clone().find_map(|part| part.memory),
        affinity: parts.map(|part| part.affinity).next().unwrap_or_default(),
        whole_node: false,
    }
}

/// What a script that did not finish has made decides where the rest can go.
fn beside_existing_parts(cluster: &Cluster, request: &Request, allowed: &mut IdSet<NodeId>) {
    let own = cluster.reservations.iter().filter(|held| request.owns(held) && !request.is_series());
    let nodes: IdSet<NodeId> = own.flat_map(|held| held.nodes.iter().copied()).collect();
    if nodes.is_empty() {
        return;
    }
    if request.shards.is_some() {
        *allowed = allowed.within(&nodes);
    }
    if let Some(sets) = request.close_sets(cluster) {
        let shared = sets.iter().find(|set| nodes.is_subset(set));
        *allowed = shared.map_or(IdSet::default(), |set| allowed.within(set));
    }
}
