//! From the solver's answer for whole requests to one demand for each reservation.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::cluster::{GpuType, IdSet, NodeId, Schedule};
use crate::plan::Owner;
use crate::request::{Demand, DemandId, Numbered, Problem, Request};
use crate::solver::{NodeCost, Tenant};

pub(in crate::plan) type Tenancies = BTreeMap<NodeId, (Vec<Tenant>, NodeCost)>;

/// One reservation of a request that has been given its nodes.
pub(super) struct Part {
    pub origin: DemandId,
    pub request: Request,
    /// The total that it is a part of.
    pub total: Option<Arc<Request>>,
    pub nodes: Vec<NodeId>,
    pub gpu_type: Option<GpuType>,
    pub schedule: Schedule,
}

pub(in crate::plan) struct Split {
    pub(super) parts: Vec<Part>,
}

impl Split {
    /// `None` if every tenant is one reservation already.
    pub fn of(problem: &Problem<'_>, nodes: &Tenancies) -> Option<Self> {
        let placed = nodes.iter().flat_map(|(&node, (tenants, _))| {
            tenants.iter().map(move |tenant| (tenant.demand, (node, tenant)))
        });
        placed.clone().find(|(id, _)| problem.demands[*id].request.has_parts())?;
        let by_demand = placed.into_group_map().into_iter().sorted_by_key(|(id, _)| *id);
        let parts = by_demand.flat_map(|(id, placed)| parts_of(problem, id, &placed));
        Some(Self { parts: parts.collect() })
    }

    /// Its demands are in the order of the parts.
    pub fn problem<'s>(&'s self, whole: &Problem<'s>) -> Problem<'s> {
        let demand = |part: &'s Part| {
            let origin = &whole.demands[part.origin];
            Demand {
                request: &part.request,
                shape: part.request.shape.clone(),
                allowed: part.nodes.iter().copied().collect(),
                node_count: part.nodes.len(),
                most_on_a_node: 1,
                max_nodes: None,
                is_even: false,
                schedule: part.schedule,
                later: Vec::new(),
                whole_from: origin.whole_from.max(part.schedule.start),
                optional: None,
                // The solver has seen to that, and for the whole request.
                usability: Arc::default(),
                shares_with: origin.shares_with.clone(),
                needs_licenses: false,
                keeps_apart: false,
                apart_nodes: IdSet::default(),
                forbids_leaks: origin.forbids_leaks,
            }
        };
        whole.with_demands(self.parts.iter().map(demand).collect())
    }

    /// The same nodes at the same costs, with the parts for tenants.
    pub fn nodes(&self, whole: &Tenancies) -> Tenancies {
        let mut nodes: Tenancies =
            whole.iter().map(|(&node, (_, cost))| (node, (Vec::new(), *cost))).collect();
        for (demand, part) in self.parts.iter().enumerate() {
            let gpu_type = part.gpu_type.clone().filter(|_| part.request.shape.gpus.is_some());
            for node in &part.nodes {
                let tenants = &mut nodes.get_mut(node).expect("a part has its request's nodes").0;
                tenants.push(Tenant::new(demand, gpu_type.clone()));
            }
        }
        nodes
    }
}

fn parts_of(problem: &Problem<'_>, origin: DemandId, placed: &[(NodeId, &Tenant)]) -> Vec<Part> {
    let cluster = problem.cluster;
    let demand = &problem.demands[origin];
    let mut parts = Vec::new();
    for fixed in demand.request.missing_parts(cluster) {
        let schedule = match demand.request.is_series() {
            true => fixed.schedule_from(fixed.first_start(cluster.now())),
            false => demand.schedule,
        };
        let whole = Part {
            origin,
            request: fixed.into_owned(),
            total: None,
            nodes: placed.iter().map(|(node, _)| *node).collect(),
            gpu_type: placed[0].1.gpu_type.clone(),
            schedule,
        };
        match whole.request.total {
            Some(_) => parts.extend(parts_of_total(problem, &whole, placed)),
            None => parts.push(whole),
        }
    }
    parts
}

/// One command gives all of its nodes the same, so the nodes with equal shares make a part, if one
/// job can span them. The largest shares come first.
fn parts_of_total(problem: &Problem<'_>, whole: &Part, placed: &[(NodeId, &Tenant)]) -> Vec<Part> {
    let cluster = problem.cluster;
    let total = Arc::new(whole.request.clone());
    let even = |units: usize, nodes: &[NodeId]| Request {
        shape: total.shape.times(units),
        total: None,
        nodes: Some(nodes.iter().copied().collect()),
        node_count: None,
        ..whole.request.clone()
    };
    let whole_from = problem.demands[whole.origin].whole_from;
    let by_size = placed.iter().map(|(node, tenant)| (tenant.units, *node)).into_group_map();
    let groups = by_size.into_iter().sorted().rev().flat_map(|(units, nodes)| {
        let together = even(units, &nodes);
        let owner = Owner::of_request(cluster, &together);
        let set = nodes.iter().copied().collect();
        let has_home = owner.is_exempt()
            || owner.home(&set, whole.gpu_type.as_ref(), &whole.schedule, whole_from).is_ok();
        // Older releases deal cores unevenly even then (rule `multi-node`).
        let size = if has_home && cluster.release.has_cores_per_node() { nodes.len() } else { 1 };
        nodes.chunks(size).map(|nodes| (units, nodes.to_vec())).collect_vec()
    });
    let groups = groups.collect_vec();
    let has_one_name = groups.len() == 1 && total.made(cluster).is_empty();
    let numbered = (1..).map(|number| Numbered::OfTotal.name(&total.name, number));
    let names = has_one_name.then(|| total.name.clone()).into_iter().chain(numbered);
    let names = names.filter(|name| cluster.reservation(name).is_none());
    let part = |(position, ((units, nodes), name)): (usize, ((usize, Vec<NodeId>), String))| {
        let mut request = even(units, &nodes).part(name);
        // The licences are held once.
        if position > 0 || !total.made(cluster).is_empty() {
            request.licenses.clear();
        }
        let gpu_type = whole.gpu_type.clone();
        Part { request, total: Some(Arc::clone(&total)), nodes, gpu_type, ..*whole }
    };
    groups.into_iter().zip(names).enumerate().map(part).collect()
}
