//! Which nodes are worth modelling, and for which requests.

use std::collections::HashMap;

use super::{Deadline, Tenant};
use crate::cluster::{
    Comment, CoreSet, Flag, Gpu, GpuSet, Holding, Megabytes, NodeId, Restricted, Schedule, Time, Unseen, Wiring,
};
use crate::request::{Demand, DemandId, Problem};

/// Everything that tells one node from another, for the model and for the controller.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Likeness<'a> {
    layout: [usize; 3],
    cores: (&'a CoreSet, &'a Restricted),
    gpus: (&'a [Gpu], Wiring),
    memory: Megabytes,
    state: [bool; 4],
    partitions: Vec<bool>,
    allowed: Vec<bool>,
    jobs: Vec<JobLikeness<'a>>,
    reservations: Vec<ReservationLikeness<'a>>,
}

type JobLikeness<'a> = (&'a CoreSet, &'a GpuSet, Megabytes, Time, &'a str, Option<&'a str>);
type ReservationLikeness<'a> = (&'a Unseen, Schedule, Vec<Flag>, Option<Comment>, [bool; 2]);

impl<'a> Likeness<'a> {
    pub fn of(problem: &Problem<'a>, id: NodeId) -> Self {
        let (cluster, node) = (problem.cluster, &problem.cluster.nodes[id]);
        let jobs = cluster.jobs_on(id).map(|(job, share)| {
            (&share.cores, &share.gpus, share.memory, job.end, job.partition.as_str(), job.reservation.as_deref())
        });
        let reservations = cluster.unseen_on(id).map(|(held, unseen)| {
            let flags = held.flags.iter().copied().collect();
            (unseen, held.schedule, flags, held.comment, [held.is_whole(), problem.counts(held)])
        });
        Self {
            layout: [node.sockets, node.cores_per_socket, node.cpus],
            cores: (&node.specialised_cores, &node.restricted),
            gpus: (&node.gpus, node.wiring),
            memory: node.usable_memory(),
            state: [node.available, node.unlisted_use, node.outside_topology, node.is_powered_off()],
            partitions: cluster.partitions.iter().map(|partition| partition.nodes.contains(id)).collect(),
            allowed: problem.demands.iter().map(|demand| demand.may_use(id)).collect(),
            jobs: jobs.collect(),
            reservations: reservations.collect(),
        }
    }
}

/// A request that fits a node on its own, and what it could use there.
pub(super) struct Candidate {
    pub tenant: Tenant,
    pub free: Holding,
}

/// A node, and the requests that it could take.
pub(super) type Offers = (NodeId, Vec<Candidate>);

/// Of identical nodes, only as many are kept as the requests could fill. `None` if time runs out.
pub(super) fn candidates(problem: &Problem<'_>, deadline: Deadline) -> Option<Vec<Offers>> {
    let mut seen: HashMap<Likeness<'_>, usize> = HashMap::new();
    let mut kept = Vec::new();
    for node in problem.cluster.nodes.ids().filter(|&node| problem.is_available(node)) {
        if deadline.has_passed() {
            return None;
        }
        let users = problem.demands.iter().filter(|demand| demand.may_use(node));
        let fillable: usize = users.map(|demand| demand.node_count).sum();
        if fillable == 0 {
            continue;
        }
        let alike = seen.entry(Likeness::of(problem, node)).or_default();
        *alike += 1;
        if *alike <= fillable {
            let here: Vec<Candidate> = (0..problem.demands.len()).flat_map(|id| offers(problem, id, node)).collect();
            kept.extend((!here.is_empty()).then_some((node, here)));
        }
    }
    Some(kept)
}

/// Whether the node's totals leave room for the tenant.
pub(crate) fn fits_alone(problem: &Problem<'_>, tenant: &Tenant, node: NodeId) -> bool {
    problem.is_available(node) && offers(problem, tenant.demand, node).iter().any(|offer| offer.tenant == *tenant)
}

fn offers(problem: &Problem<'_>, id: DemandId, node: NodeId) -> Vec<Candidate> {
    let (demand, hardware) = (&problem.demands[id], &problem.cluster.nodes[node]);
    let shape = &demand.shape;
    if !demand.may_use(node) || is_shut_out(problem, demand, node) {
        return Vec::new();
    }
    let taken = problem.taken(demand, node);
    let cores = hardware.usable_cores().without(&taken.cores);
    if cores.len() < shape.cores || shape.memory.unwrap_or_default() > hardware.usable_memory() {
        return Vec::new();
    }
    let candidate = |gpu_type, gpus| Candidate {
        tenant: Tenant { demand: id, gpu_type },
        free: Holding { cores: cores.clone(), gpus },
    };
    let Some(wanted) = &shape.gpus else { return vec![candidate(None, GpuSet::default())] };
    let kinds = hardware.gpu_types().into_iter().filter(|kind| wanted.accepts(kind));
    let free = kinds.map(|kind| (kind, hardware.gpus_of(kind).without(&taken.gpus)));
    free.filter(|(_, gpus)| gpus.len() >= wanted.count)
        .map(|(kind, gpus)| candidate(Some(kind.clone()), gpus))
        .collect()
}

/// Whether the node is closed to the demand, whatever cores and GPUs are free.
fn is_shut_out(problem: &Problem<'_>, demand: &Demand<'_>, node: NodeId) -> bool {
    let (cluster, whole) = (problem.cluster, demand.shape.whole_node);
    let mut reservations = cluster.reservations_on(node).filter(|held| whole || held.is_whole());
    reservations.any(|held| problem.reservation_blocks(held, demand))
        || (whole && cluster.jobs_on(node).any(|(job, _)| problem.job_blocks(job, demand)))
        || (!whole && demand.shape.gpus.is_some() && !cluster.release.reserves_gpus())
}
