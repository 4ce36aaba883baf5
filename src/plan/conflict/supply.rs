//! The arithmetic behind a conflict: what the nodes in question have, and who holds it.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use crate::cluster::{
    CoreSet, GpuSet, GpuType, Holding, Id, IdSet, JobId, Megabytes, Node, NodeId, Schedule, Time,
};
use crate::plan::limits::MAX_SOLVED_SUPPLIES;
use crate::plan::{Part, Planner};
use crate::request::{Demand, DemandId, Hindrance, Problem};
use crate::solver::{SolveMode, SolveResult};

/// Up to this many nodes, an admin wants to hear of each.
pub(crate) const MAX_NODES_DESCRIBED: usize = 4;

/// What a node offers, and to which demands.
type Stocks = Vec<(Stock, Vec<DemandId>)>;

/// Nodes of which the same can be said.
#[derive(Debug)]
pub(crate) struct Supply {
    pub nodes: Vec<NodeId>,
    /// What they offer, and to which requests. Requests at different times can find different
    /// things free.
    pub stocks: Vec<(Vec<String>, Stock)>,
    /// How many of the conflict's requests one such node can take.
    pub takes: Option<usize>,
}

/// What one node has for one request. Only the resources that take part in the conflict are filled
/// in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Stock {
    pub closed: Option<Closure>,
    pub gpus: Vec<(GpuType, Tally)>,
    pub cores: Option<Tally>,
    /// Free cores that only work with GPUs may use, and how many each GPU unlocks.
    pub restricted: Option<(usize, usize)>,
    /// Usable, and in use by jobs and budgets.
    pub memory: Option<(Megabytes, Megabytes)>,
    /// Free GPUs and free cores of each socket, where affinity takes part.
    pub sockets: Vec<(usize, usize)>,
}

/// Why a node is closed to a request, whatever it has free.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Closure {
    State(String),
    ReservedWhole(String),
    /// Only a request for the whole node minds these.
    PartlyReserved(String),
    RunsJobs,
    ApartFrom,
    /// The conflict gives the reason for each request.
    Barred,
    Hindered(Hindrance),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tally {
    pub total: usize,
    pub in_jobs: usize,
    /// Reserved, and not in a job as well.
    pub reserved: usize,
}

impl Tally {
    fn of<T: Id>(all: &IdSet<T>, in_jobs: &IdSet<T>, reserved: &IdSet<T>) -> Self {
        Self {
            total: all.len(),
            in_jobs: all.within(in_jobs).len(),
            reserved: all.within(reserved).without(in_jobs).len(),
        }
    }

    pub fn free(self) -> usize {
        self.total - self.in_jobs - self.reserved
    }
}

/// The nodes on which any of a conflict's requests fits alone.
#[derive(Debug)]
pub(crate) struct Pool {
    pub nodes: IdSet<NodeId>,
    /// For each resource of the conflict, if its requests all hold theirs at one moment.
    pub balances: Vec<Balance>,
}

/// GPUs, cores or megabytes, over all requests and all nodes of a pool.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Balance {
    pub part: Part,
    pub needed: u64,
    pub free: u64,
}

impl Pool {
    pub(super) fn of(problem: &Problem<'_>, nodes: IdSet<NodeId>, supplies: &[Supply]) -> Self {
        let last = problem.latest_start();
        let is_together = problem.demands.iter().all(|demand| {
            !demand.shape.whole_node && demand.schedule.covers(last, &problem.cluster.clock)
        });
        let balance = |part: Part| {
            let needed = problem
                .demands
                .iter()
                .map(|demand| part.amount(&demand.shape).saturating_mul(demand.node_count as u64));
            let free = supplies.iter().map(|supply| {
                let most = supply.stocks.iter().map(|(_, stock)| stock.free(part)).max();
                let count = supply.nodes.iter().filter(|&&node| nodes.contains(node)).count();
                most.unwrap_or(0) * count as u64
            });
            Balance { part, needed: needed.fold(0, u64::saturating_add), free: free.sum() }
        };
        let balances = Part::AMOUNTS.into_iter().filter(|_| is_together).map(balance);
        Self { balances: balances.filter(|balance| balance.needed > 0).collect(), nodes }
    }
}

/// For each demand, the nodes that are worth explaining: those that would do on the empty cluster.
/// If they are too few, those that have its type of GPU or that it names are the explanation.
pub(super) fn concerned(problem: &Problem<'_>, on_empty: &[IdSet<NodeId>]) -> Vec<IdSet<NodeId>> {
    let of_demand = |(demand, on_empty): (&Demand<'_>, &IdSet<NodeId>)| {
        if on_empty.len() >= demand.fewest_nodes() && demand.allowed.len() > MAX_NODES_DESCRIBED {
            return on_empty.clone();
        }
        demand.allowed.filter(|node| {
            let gpus = &problem.cluster.nodes[node].gpus;
            let wanted = demand.shape.gpus.as_ref();
            wanted.is_none_or(|wanted| gpus.iter().any(|gpu| wanted.accepts(&gpu.kind)))
                || demand.request.nodes.as_ref().is_some_and(|named| named.contains(node))
        })
    };
    problem.demands.iter().zip(on_empty).map(of_demand).collect()
}

pub(super) fn jobs_in_the_way(problem: &Problem<'_>, concerned: &[IdSet<NodeId>]) -> Vec<JobId> {
    let mut jobs = Vec::new();
    for node in problem.cluster.nodes.ids() {
        let here = problem.demands.iter().zip(concerned).filter(|(_, nodes)| nodes.contains(node));
        let in_the_way = problem.cluster.jobs_on(node).filter(|(job, share)| {
            here.clone().any(|(demand, _)| {
                let shape = &demand.shape;
                let any_job_matters = shape.whole_node
                    || shape.cores > 0
                    || shape.memory.is_some()
                    || problem.hindrance(demand, node).is_some();
                problem.job_blocks(job, demand) && (any_job_matters || !share.gpus.is_empty())
            })
        });
        jobs.extend(in_the_way.map(|(job, _)| job.id));
    }
    jobs.into_iter().sorted().dedup().collect()
}

/// All of a demand that its stock on one node depends on.
#[derive(PartialEq)]
struct StockKey {
    schedules: Vec<Schedule>,
    shares_with: Vec<String>,
    whole_from: Time,
    whole_node: bool,
    may_use: bool,
    hindrance: Option<Hindrance>,
}

/// A stock is worked out once for all demands with the same key, since there can be hundreds.
fn stocks_on(problem: &Problem<'_>, concerned: &[IdSet<NodeId>], node: NodeId) -> Stocks {
    let mut stocks = IndexMap::<Stock, Vec<DemandId>>::new();
    let mut positions: Vec<(StockKey, usize)> = Vec::new();
    for (id, demand) in problem.demands.iter().enumerate() {
        if !concerned[id].contains(node) {
            continue;
        }
        let key = StockKey {
            schedules: demand.schedules().copied().collect(),
            shares_with: demand.shares_with.clone(),
            whole_from: demand.whole_from,
            whole_node: demand.shape.whole_node,
            may_use: demand.may_use(node),
            hindrance: problem.hindrance(demand, node),
        };
        if let Some(&(_, position)) = positions.iter().find(|(other, _)| *other == key) {
            stocks[position].push(id);
        } else {
            let entry = stocks.entry(Stock::of(problem, demand, node));
            positions.push((key, entry.index()));
            entry.or_default().push(id);
        }
    }
    stocks.into_iter().collect()
}

/// The nodes that the conflict concerns, grouped by what they offer.
pub(super) fn of(
    planner: &Planner<'_>,
    problem: &Problem<'_>,
    concerned: &[IdSet<NodeId>],
) -> Vec<Supply> {
    let nodes = problem.cluster.nodes.ids().collect_vec();
    let mut groups = IndexMap::<_, Vec<NodeId>>::new();
    let stocks: Vec<Stocks> =
        nodes.par_iter().map(|&node| stocks_on(problem, concerned, node)).collect();
    for (node, stocks) in nodes.iter().zip(stocks) {
        if !stocks.is_empty() {
            groups.entry(stocks).or_default().push(*node);
        }
    }
    let worth_a_solve = groups.len() <= MAX_SOLVED_SUPPLIES
        && problem.demands.len() > 1
        && !problem.demands.iter().any(Demand::is_total);
    let supply = |(stocks, nodes): (Stocks, Vec<NodeId>)| {
        let stocks = stocks.into_iter().map(|(stock, ids)| (problem.names(&ids), stock)).collect();
        Supply {
            takes: worth_a_solve.then(|| takes(problem, nodes[0], planner)).flatten(),
            nodes,
            stocks,
        }
    };
    groups.into_iter().map(supply).collect()
}

/// The most of the requests that fit the node together, if that is proved in time.
fn takes(problem: &Problem<'_>, node: NodeId, planner: &Planner<'_>) -> Option<usize> {
    let only_here = problem.demands.iter().map(|demand| Demand {
        allowed: demand.allowed.filter(|other| other == node && problem.admits(demand, node)),
        node_count: 1,
        needs_licenses: false,
        optional: Some(0),
        usability: Arc::default(),
        ..demand.clone()
    });
    let problem = problem.with_demands(only_here.collect());
    match planner.solve_request(&problem, SolveMode::Most).solve() {
        SolveResult::Placed(most) if most.is_proved() => {
            Some(most.nodes.get(&node).map_or(0, |(tenants, _)| tenants.len()))
        }
        _ => None,
    }
}

fn closure(problem: &Problem<'_>, demand: &Demand<'_>, node: NodeId) -> Option<Closure> {
    let cluster = problem.cluster;
    let mut blocking =
        cluster.reservations_on(node).filter(|held| problem.reservation_blocks(held, demand));
    if !problem.is_available(node) {
        Some(Closure::State(cluster.nodes[node].describe_state()))
    } else if demand.must_avoid(node) {
        Some(Closure::ApartFrom)
    } else if !demand.may_use(node) {
        Some(Closure::Barred)
    } else if let Some(hindrance) = problem.hindrance(demand, node) {
        Some(Closure::Hindered(hindrance))
    } else if let Some(held) = blocking.clone().find(|held| held.is_whole()) {
        Some(Closure::ReservedWhole(held.name.clone()))
    } else if !demand.shape.whole_node {
        None
    } else if let Some(held) = blocking.next() {
        Some(Closure::PartlyReserved(held.name.clone()))
    } else {
        cluster
            .jobs_on(node)
            .any(|(job, _)| problem.job_blocks(job, demand))
            .then_some(Closure::RunsJobs)
    }
}

impl Stock {
    /// In the unit of [`Part::amount`].
    fn free(&self, part: Part) -> u64 {
        match part {
            Part::Gpus => self.gpus.iter().map(|(_, gpus)| gpus.free() as u64).sum(),
            Part::Cores => self.cores.map_or(0, |cores| cores.free() as u64),
            Part::Memory => self.memory.map_or(0, |(usable, used)| usable.less(used).0),
            _ => 0,
        }
    }

    /// What the demand finds on the node.
    pub fn of(problem: &Problem<'_>, demand: &Demand<'_>, id: NodeId) -> Self {
        if let closed @ Some(_) = closure(problem, demand, id) {
            return Self { closed, ..Self::default() };
        }
        let cluster = problem.cluster;
        let node = &problem.cluster.nodes[id];
        let in_jobs = problem.held_by_jobs(demand, id);
        let mut reserved = Holding::default();
        let blocking =
            cluster.estimate_on(id).filter(|(held, _)| problem.reservation_blocks(held, demand));
        blocking.for_each(|(_, holding)| reserved.add(holding));
        let shapes = || problem.demands.iter().map(|demand| &demand.shape);
        let wanted = shapes().filter_map(|shape| shape.gpus.as_ref());
        let mut named = wanted.clone().filter_map(|gpus| gpus.kind.as_ref());
        let present = node
            .gpu_types()
            .into_iter()
            .filter(|kind| wanted.clone().any(|gpus| gpus.accepts(kind)));
        let mut kinds = present.cloned().collect_vec();
        if kinds.is_empty() && wanted.clone().next().is_some() {
            kinds.push(named.next().cloned().unwrap_or_default());
        }
        let free_cores = node.usable_cores().without(&in_jobs.cores).without(&reserved.cores);
        let free_gpus = node
            .gpus_where(|gpu| kinds.contains(&gpu.kind))
            .without(&in_jobs.gpus)
            .without(&reserved.gpus);
        let wants_cores = shapes().any(|shape| shape.cores > 0);
        let restricted = free_cores.within(&node.restricted.cores).len();
        let instant = demand.whole_from;
        let used = |instant| {
            cluster.memory_in_use(id, instant, problem.counts_jobs(), |held| problem.counts(held))
        };
        let later_budgets = cluster
            .reservations_on(id)
            .filter_map(|held| held.schedule.first_overlap(&demand.schedule, &cluster.clock));
        let peak =
            later_budgets.map(|window| window.start.max(instant)).chain([instant]).map(used).max();
        Self {
            closed: None,
            gpus: kinds
                .iter()
                .map(|kind| {
                    (kind.clone(), Tally::of(&node.gpus_of(kind), &in_jobs.gpus, &reserved.gpus))
                })
                .collect(),
            cores: wants_cores
                .then(|| Tally::of(&node.usable_cores(), &in_jobs.cores, &reserved.cores)),
            restricted: (wants_cores && restricted > 0)
                .then_some((restricted, node.restricted.per_gpu)),
            memory: shapes()
                .any(|shape| shape.memory.is_some())
                .then(|| (node.usable_memory(), peak.unwrap_or_default())),
            sockets: if shapes().any(|shape| shape.affinity.is_required()) {
                by_socket(node, &free_gpus, &free_cores)
            } else {
                Vec::new()
            },
        }
    }
}

fn by_socket(node: &Node, gpus: &GpuSet, cores: &CoreSet) -> Vec<(usize, usize)> {
    node.socket_ids()
        .map(|socket| node.gpus_on(socket).within(gpus).len())
        .zip(node.split(cores))
        .collect()
}
