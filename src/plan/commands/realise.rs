//! From the solver's choice of nodes to commands that replay, or to the obstacles that rule that
//! choice out.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::route::{Route, Tactic};
use super::split::Split;
use super::steer::{Move, NodeTask, Steered, SteeringCache};
use super::{chosen_nodes, join, licenses};
use crate::cluster::{Flag, GpuCount, NodeId, Rule, Schedule};
use crate::command::{Command, ReadBack, Step, Update};
use crate::controller::{Controller, Refusal};
use crate::deadline::Deadline;
use crate::plan::limits::{MAX_CREATION_ORDERS, is_small_batch};
use crate::plan::{LicenseHold, Placement};
use crate::request::{DemandId, Problem};
use crate::solver::{
    self, Assignment, Catalogue, CoreSockets, Fitter, NodeCost, SolveMode, Tenant,
};

/// Nodes are shared out among threads in pieces of this many. Each piece has a cache of its own,
/// so the result does not depend on the threads.
const NODES_PER_PIECE: usize = 96;

#[derive(Default)]
pub(in crate::plan) struct Realised {
    pub placements: Vec<Placement>,
    pub license_holds: Vec<LicenseHold>,
    pub steps: Vec<Step>,
    pub costs: BTreeMap<NodeId, NodeCost>,
}

/// A node whose tenants got no commands.
pub(in crate::plan) type Obstacle = (NodeId, Refusal);

/// All that the search for one node's commands depends on.
#[derive(PartialEq, Eq, Hash)]
struct NodeSearchKey {
    node: NodeId,
    target: Option<NodeCost>,
    /// The node's tenants, in the order in which they are first tried.
    sequence: Vec<RouteKey>,
}

/// The part of a route that matters on one node.
#[derive(PartialEq, Eq, Hash)]
struct RouteKey {
    tenant: Tenant,
    partition: Option<String>,
    schedule: Schedule,
    is_leak_free: bool,
}

type Searched = Result<Arc<Steered>, Refusal>;

pub(in crate::plan) struct Realiser<'r> {
    pub problem: &'r Problem<'r>,
    pub catalogue: Catalogue<'r>,
    pub mode: SolveMode,
    pub thorough: bool,
    pub deadline: Deadline,
    /// Kept from one assignment to the next, most of whose nodes stay as they were.
    searched: FxHashMap<NodeSearchKey, Searched>,
}

/// Nodes that share requests, solved together.
struct Group {
    routes: BTreeMap<DemandId, Route>,
    /// The multi-node requests, in creation order.
    order: Vec<DemandId>,
    nodes: BTreeMap<NodeId, Arc<Steered>>,
}

/// What one order of a group's multi-node requests gives.
struct OrderResult {
    order: Vec<DemandId>,
    nodes: BTreeMap<NodeId, Arc<Steered>>,
    cost: NodeCost,
}

impl<'r> Realiser<'r> {
    pub fn new(
        problem: &'r Problem<'r>,
        mode: SolveMode,
        thorough: bool,
        deadline: Deadline,
    ) -> Self {
        let catalogue = Catalogue::new(problem, mode, CoreSockets::SupplyingSockets);
        Self { problem, catalogue, mode, thorough, deadline, searched: FxHashMap::default() }
    }

    /// Whether to search until each node costs what the solver expects, or only until it works.
    fn optimises(&self) -> bool {
        self.mode == SolveMode::Best
    }

    /// The same for the parts of the problem's requests.
    pub fn of_parts<'p>(&self, parts: &'p Problem<'p>) -> Realiser<'p> {
        Realiser::new(parts, self.mode, self.thorough && is_small_batch(parts), self.deadline)
    }

    pub fn run(&mut self, assignment: &Assignment) -> Result<Realised, Vec<Obstacle>> {
        let mut realised = match Split::of(self.problem, &assignment.nodes) {
            None => self.reservations(assignment)?,
            Some(split) => {
                let parts = split.problem(self.problem);
                let nodes = split.nodes(&assignment.nodes);
                let mut realised = self
                    .of_parts(&parts)
                    .reservations(&Assignment { nodes, ..assignment.clone() })?;
                join::totals(self, &split, assignment, &mut realised);
                realised
            }
        };
        licenses::add(self.problem, &mut realised);
        add_magnetic(self.problem, &mut realised.steps);
        mark_unfinished(&mut realised.steps);
        Ok(realised)
    }

    /// For demands that are one reservation each.
    fn reservations(&mut self, assignment: &Assignment) -> Result<Realised, Vec<Obstacle>> {
        let groups = self.connected_nodes(assignment).into_iter().map(|nodes| {
            let mut group = Err(Vec::new());
            for tactic in Tactic::all(self.problem.cluster, &nodes) {
                group = group.or_else(|_| self.group(assignment, &nodes, tactic));
            }
            group
        });
        let groups = all_or_obstacles(groups.collect())?;
        let mut realised = Realised::default();
        let written = all_or_obstacles(groups.par_iter().map(|group| self.write(group)).collect())?;
        for (group, steps) in groups.iter().zip(written) {
            // A node's search can be one that was made for other fellow nodes, and so for another
            // job.
            let moves = group.nodes.values().flat_map(|steered| &steered.moves);
            let with_owner = |made: &Move| Placement {
                owner: Arc::clone(&group.routes[&made.demand].owner),
                ..made.placement.clone()
            };
            realised.placements.extend(moves.map(with_owner));
            realised.costs.extend(group.nodes.iter().map(|(&node, steered)| (node, steered.cost)));
            realised.steps.extend(steps);
        }
        Ok(realised)
    }

    /// In the order of their first requests.
    fn connected_nodes(&self, assignment: &Assignment) -> Vec<Vec<NodeId>> {
        let sharing = assignment
            .nodes
            .values()
            .map(|(tenants, _)| tenants.iter().map(|tenant| tenant.demand));
        let labels = self.problem.component_labels(sharing);
        let groups =
            assignment.nodes.iter().map(|(&node, (tenants, _))| (labels[tenants[0].demand], node));
        groups.into_group_map().into_iter().sorted().map(|(_, nodes)| nodes).collect()
    }

    /// The order in which the fewest picks need steering: requests with the least choice go first.
    pub fn rank(&self, id: DemandId) -> impl Ord + use<> {
        let demand = &self.problem.demands[id];
        (solver::precedence(demand), Reverse(demand.shape.gpu_count()), id)
    }

    fn group(
        &mut self,
        assignment: &Assignment,
        nodes: &[NodeId],
        tactic: Tactic,
    ) -> Result<Group, Vec<Obstacle>> {
        let tenants = |node: &NodeId| assignment.nodes[node].0.iter();
        let by_tenant = nodes
            .iter()
            .flat_map(|node| tenants(node).map(|tenant| (tenant, *node)))
            .into_group_map();
        let route = |(tenant, nodes): (&Tenant, Vec<NodeId>)| {
            (tenant.demand, Route::new(self.problem, tenant, &nodes, tactic))
        };
        let routes: BTreeMap<DemandId, Route> = by_tenant.into_par_iter().map(route).collect();
        let detached: BTreeMap<DemandId, Route> =
            routes.iter().map(|(&id, route)| (id, route.detached())).collect();
        let shared = routes
            .keys()
            .copied()
            .filter(|id| routes[id].node_count > 1)
            .sorted_by_key(|&id| self.rank(id))
            .collect_vec();
        let expected: NodeCost = nodes.iter().map(|node| assignment.nodes[node].1).sum();
        let mut best: Option<OrderResult> = None;
        let mut fewest: Option<Vec<Obstacle>> = None;
        let max_orders = if self.thorough { MAX_CREATION_ORDERS } else { 1 };
        for order in shared.iter().copied().permutations(shared.len()).take(max_orders) {
            let key = |&node: &NodeId| self.search_key(assignment, node, &routes, &order);
            let keys = nodes.iter().map(key).collect_vec();
            let results = nodes.iter().zip(self.search(keys, &detached));
            let (steered, obstacles): (BTreeMap<_, _>, Vec<_>) = results
                .map(|(&node, result)| {
                    result.map(|found| (node, found)).map_err(|refusal| (node, refusal))
                })
                .partition_result();
            if !obstacles.is_empty() {
                if fewest.as_ref().is_none_or(|fewest| obstacles.len() < fewest.len()) {
                    fewest = Some(obstacles);
                }
                continue;
            }
            let cost: NodeCost = steered.values().map(|found| found.cost).sum();
            if best.as_ref().is_none_or(|best| cost < best.cost) {
                best = Some(OrderResult { order, nodes: steered, cost });
            }
            if !self.optimises() || cost <= expected {
                break;
            }
        }
        match best {
            Some(OrderResult { order, nodes, .. }) => Ok(Group { routes, order, nodes }),
            None => Err(fewest.unwrap_or_default()),
        }
    }

    /// The multi-node requests keep their `order`, and the node's own go between them by rank.
    fn search_key(
        &self,
        assignment: &Assignment,
        node: NodeId,
        routes: &BTreeMap<DemandId, Route>,
        order: &[DemandId],
    ) -> NodeSearchKey {
        let (tenants, expected) = &assignment.nodes[&node];
        let demands = tenants.iter().map(|tenant| tenant.demand);
        let (mut spanning, mut own): (Vec<_>, Vec<_>) =
            demands.partition(|id| routes[id].node_count > 1);
        spanning.sort_by_key(|id| order.iter().position(|other| other == id));
        own.sort_by_key(|&id| self.rank(id));
        let merged =
            own.into_iter().merge_by(spanning, |&one, &other| self.rank(one) <= self.rank(other));
        let sequence = merged.map(|id| &routes[&id]).map(|route| RouteKey {
            tenant: route.tenant.clone(),
            partition: route.create.partition.clone(),
            schedule: route.create.schedule,
            is_leak_free: route.is_leak_free,
        });
        let target = self.optimises().then_some(*expected);
        NodeSearchKey { node, target, sequence: sequence.collect() }
    }

    fn search(
        &mut self,
        keys: Vec<NodeSearchKey>,
        routes: &BTreeMap<DemandId, Route>,
    ) -> Vec<Searched> {
        let Self { problem, thorough, deadline, .. } = *self;
        let batch = |keys: &[NodeSearchKey]| {
            let mut fitter = Fitter::new(&self.catalogue);
            let mut cache = SteeringCache::default();
            let search = |key @ NodeSearchKey { node, target, sequence }: &NodeSearchKey| {
                self.searched.get(key).cloned().unwrap_or_else(|| {
                    let routes = sequence
                        .iter()
                        .map(|route| routes[&route.tenant.demand].on(*node))
                        .collect_vec();
                    NodeTask {
                        problem,
                        node: *node,
                        routes: &routes,
                        target: *target,
                        thorough,
                        deadline,
                    }
                    .run(&mut fitter, &mut cache)
                    .map(Arc::new)
                })
            };
            keys.iter().map(search).collect_vec()
        };
        let results: Vec<Searched> = keys
            .par_chunks(if thorough { 1 } else { NODES_PER_PIECE })
            .flat_map_iter(batch)
            .collect();
        self.searched.extend(keys.into_iter().zip(results.iter().cloned()));
        results
    }

    /// Merges the nodes' sequences into one, and replays that as the controller will see it.
    fn write(&self, group: &Group) -> Result<Vec<Step>, Vec<Obstacle>> {
        let cluster = self.problem.cluster;
        let mut controller = Controller::new(cluster, group.nodes.keys().copied());
        let step = |demand: DemandId| {
            let route = &group.routes[&demand];
            let made =
                |node: &NodeId| group.nodes[node].moves.iter().find(|made| made.demand == demand);
            let moves = route.create.nodes.iter().filter_map(made).collect_vec();
            let commands = route.commands(
                cluster,
                &moves.iter().map(|made| (made.placement.node, &made.steering)).collect_vec(),
            );
            let applied = commands.iter().try_for_each(|command| controller.apply(command));
            if let Err(doubt @ Refusal::NotModelled(_)) = &applied {
                return Err(route.create.nodes.iter().map(|&node| (node, doubt.clone())).collect());
            }
            let accepted = applied.is_ok();
            // On older releases one node can make the controller wait for jobs on the others too.
            let differs = |made: &&&Move| {
                controller
                    .booking(made.placement.node, &route.create.name)
                    .is_none_or(|booking| booking.share != made.share)
            };
            let differing = moves
                .iter()
                .filter(differs)
                .take(if accepted { usize::MAX } else { 1 })
                .map(|made| made.placement.node);
            let differing =
                differing.chain((!accepted).then_some(route.create.nodes[0])).dedup().collect_vec();
            if differing.is_empty() {
                let commands = chosen_nodes::steered(cluster, route, commands)
                    .map_err(|refusal| vec![(route.create.nodes[0], refusal)])?;
                return Ok(Step { commands, read_back: Some(self.read_back(route, &moves)) });
            }
            let names = cluster.nodes.hostlist(route.create.nodes.iter().copied());
            let cause = Rule::MultiNode
                .says(format!("no one command was found that serves all of {names}"));
            Err(differing.into_iter().map(|node| (node, Refusal::Refused(cause.clone()))).collect())
        };
        creation_order(group).into_iter().map(step).collect()
    }

    fn read_back(&self, route: &Route, moves: &[&Move]) -> ReadBack {
        let create = &route.create;
        // Where the sockets of the GPUs are only assumed, other cores than the predicted ones are
        // no fault.
        let demand = &self.problem.demands[route.tenant.demand];
        let is_guessed = |node: NodeId| {
            demand.shape.gpus.is_some() && self.problem.cluster.nodes[node].wiring.affinity_assumed
        };
        let is_checked = |made: &&&Move| {
            create.amount.is_some()
                && (demand.shape.affinity.is_required() || !is_guessed(made.placement.node))
        };
        let splits =
            moves.iter().filter(is_checked).map(|made| (made.placement.node, made.splits.clone()));
        let gpus = create.amount.as_ref().and_then(|amount| amount.gpus.clone());
        ReadBack {
            name: create.name.clone(),
            nodes: create.nodes.clone(),
            schedule: self.problem.demands[route.tenant.demand].schedule,
            partition: route.partition().cloned(),
            scratch: create.partition.clone().filter(|_| route.uses_scratch()),
            cores: moves.iter().map(|made| made.share.holding.cores.len()).sum(),
            gpus: gpus.map(|each| GpuCount { count: each.count * create.nodes.len(), ..each }),
            shards: create
                .amount
                .iter()
                .flat_map(|amount| &amount.shards)
                .map(|each| each.count * create.nodes.len())
                .sum(),
            settings: demand.request.settings(),
            floats: create.flags.contains(&Flag::TimeFloat),
            splits: splits.collect(),
        }
    }
}

/// It is added last, since it draws jobs in, and a reservation in use cannot be rolled back.
fn add_magnetic(problem: &Problem<'_>, steps: &mut Vec<Step>) {
    let requests = problem.demands.iter().map(|demand| demand.request);
    let mut updates = Vec::new();
    for request in requests.filter(|request| request.flags.contains(&Flag::Magnetic)) {
        let creates = steps.iter().flat_map(|step| &step.commands).filter_map(Command::as_create);
        let own = creates.filter(|create| {
            create.access == request.access
                && (create.name == request.name || request.could_name(&create.name))
        });
        updates.extend(own.map(|create| {
            let update = Update { name: create.name.clone(), magnetic: true, ..Update::default() };
            Step::of([Command::Update(update)])
        }));
    }
    steps.extend(updates);
}

/// A reservation that updates complete says so in its comment until the last of them, so that a
/// later plan can tell it from one that differs from its request (rule `unfinished-change`). A
/// start or a partition that has yet to be changed tells that by itself.
fn mark_unfinished(steps: &mut [Step]) {
    let mut last_updates = FxHashMap::default();
    for command in steps.iter_mut().flat_map(|step| &mut step.commands).rev() {
        match command {
            Command::Update(update) => {
                last_updates.entry(update.name.clone()).or_insert(update);
            }
            Command::Create(create) if create.comment.is_some() => {
                let shows_anyway =
                    |update: &&mut Update| update.start.is_some() || update.partition.is_some();
                if let Some(update) =
                    last_updates.remove(&create.name).filter(|update| !shows_anyway(update))
                {
                    update.comment = Some(create.label.text(create.comment));
                    create.label.is_unfinished = true;
                }
            }
            _ => {}
        }
    }
}

fn all_or_obstacles<T>(results: Vec<Result<T, Vec<Obstacle>>>) -> Result<Vec<T>, Vec<Obstacle>> {
    let (done, obstacles): (Vec<_>, Vec<_>) = results.into_iter().partition_result();
    if obstacles.is_empty() { Ok(done) } else { Err(obstacles.concat()) }
}

/// Each multi-node request, preceded by whatever its nodes make before it.
fn creation_order(group: &Group) -> Vec<DemandId> {
    let sequence = |node: &NodeId| group.nodes[node].moves.iter().map(|made| made.demand);
    let before = |&shared: &DemandId| {
        let nodes = group.routes[&shared].create.nodes.iter();
        nodes
            .flat_map(move |node| sequence(node).take_while(move |&demand| demand != shared))
            .chain([shared])
    };
    group
        .order
        .iter()
        .flat_map(before)
        .chain(group.nodes.keys().flat_map(sequence))
        .unique()
        .collect()
}
