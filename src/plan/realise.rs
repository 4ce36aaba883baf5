//! From the solver's choice of nodes to commands that replay, or to the cuts that rule that choice out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use itertools::Itertools;

use super::route::Route;
use super::steer::{Steered, Task, is_split};
use super::{Placement, ReadBack, Step, enforcement};
use crate::cluster::{Flag, GpuCount, NodeId, Rule};
use crate::command::{Command, Update};
use crate::controller::{Controller, Refusal};
use crate::request::{DemandId, Problem};
use crate::solver::{Assignment, Deadline, NodeCost, Tenant};

/// How many orders of the multi-node requests are tried for each connected group of them.
const MOST_ORDERS: usize = 24;

pub(super) struct Realised {
    pub placements: Vec<Placement>,
    pub steps: Vec<Step>,
    pub costs: BTreeMap<NodeId, NodeCost>,
}

/// Placements for which no commands were found: those of one node, or of several that need different orders.
pub(super) struct Obstacle {
    pub placements: Vec<(NodeId, Tenant)>,
    pub refusal: Refusal,
}

pub(super) struct Realiser<'a, 'r> {
    pub problem: &'r Problem<'a>,
    pub assignment: &'r Assignment,
    /// Whether to search until each node costs what the solver expects, or only until it works.
    pub optimise: bool,
    pub deadline: Deadline,
}

/// Nodes that share requests, solved together.
struct Group<'a> {
    routes: BTreeMap<DemandId, Route>,
    /// The multi-node requests, in creation order.
    order: Vec<DemandId>,
    nodes: BTreeMap<NodeId, Rc<Steered<'a>>>,
}

impl<'a> Realiser<'a, '_> {
    pub fn run(&self) -> Result<Realised, Vec<Obstacle>> {
        let (mut realised, mut obstacles) =
            (Realised { placements: Vec::new(), steps: Vec::new(), costs: BTreeMap::new() }, Vec::new());
        for nodes in self.connected_nodes() {
            let mut group = self.group(&nodes, false);
            if group.is_err() && Route::scratch_could_help(self.problem.cluster) {
                group = self.group(&nodes, true).or(group);
            }
            match group {
                Ok(group) => obstacles.extend(self.write(&group, &mut realised).err()),
                Err(found) => obstacles.extend(found),
            }
        }
        let placed = realised.placements.iter().map(|placement| placement.request.as_str()).collect::<BTreeSet<_>>();
        let magnetic = self.problem.demands.iter().filter(|demand| demand.request.flags.contains(&Flag::Magnetic));
        for demand in magnetic.filter(|demand| placed.contains(demand.name())) {
            let update = Update { name: demand.name().to_owned(), magnetic: true, ..Update::default() };
            realised.steps.push(Step { commands: vec![Command::Update(update)], read_back: None });
        }
        if obstacles.is_empty() { Ok(realised) } else { Err(obstacles) }
    }

    fn tenants(&self, node: NodeId) -> &[Tenant] {
        &self.assignment.nodes[&node].0
    }

    fn placements(&self, nodes: &[NodeId]) -> Vec<(NodeId, Tenant)> {
        nodes.iter().flat_map(|&node| self.tenants(node).iter().map(move |tenant| (node, tenant.clone()))).collect()
    }

    fn connected_nodes(&self) -> Vec<Vec<NodeId>> {
        let mut groups: Vec<(BTreeSet<DemandId>, Vec<NodeId>)> = Vec::new();
        for &node in self.assignment.nodes.keys() {
            let mut merged =
                (self.tenants(node).iter().map(|tenant| tenant.demand).collect::<BTreeSet<_>>(), vec![node]);
            for (demands, nodes) in groups.extract_if(.., |(demands, _)| !demands.is_disjoint(&merged.0)).collect_vec()
            {
                merged.0.extend(demands);
                merged.1.extend(nodes);
            }
            groups.push(merged);
        }
        groups.into_iter().sorted().map(|(_, nodes)| nodes.into_iter().sorted().collect()).collect()
    }

    fn group(&self, nodes: &[NodeId], force_scratch: bool) -> Result<Group<'a>, Vec<Obstacle>> {
        let by_tenant = self.placements(nodes).into_iter().map(|(node, tenant)| (tenant, node)).into_group_map();
        let route = |(tenant, nodes): (&Tenant, &Vec<NodeId>)| {
            (tenant.demand, Route::new(self.problem, tenant, nodes, force_scratch))
        };
        let routes: BTreeMap<DemandId, Route> = by_tenant.iter().map(route).collect();
        let shared = routes.iter().filter(|(_, route)| route.node_count > 1).map(|(&demand, _)| demand).collect_vec();
        let mut searched = HashMap::new();
        // For each node, why it failed if it did so under every order.
        let mut stubborn: BTreeMap<NodeId, Option<Refusal>> = BTreeMap::new();
        let mut best: Option<((usize, usize), Group<'a>)> = None;
        for order in shared.iter().copied().permutations(shared.len()).take(MOST_ORDERS) {
            let mut steered = BTreeMap::new();
            for &node in nodes {
                let here = |demand: &DemandId| self.tenants(node).iter().any(|tenant| tenant.demand == *demand);
                let own =
                    self.tenants(node).iter().map(|tenant| tenant.demand).filter(|demand| !shared.contains(demand));
                let sequence = own.merge(order.iter().copied().filter(here)).collect_vec();
                let result = searched.entry((node, sequence)).or_insert_with_key(|(_, sequence)| {
                    let routes = sequence.iter().map(|demand| routes[demand].on(node)).collect_vec();
                    let target = self.optimise.then_some(self.assignment.nodes[&node].1);
                    Task { problem: self.problem, node, routes: &routes, target, deadline: self.deadline }
                        .run()
                        .map(Rc::new)
                });
                match result {
                    Ok(found) => {
                        stubborn.insert(node, None);
                        steered.insert(node, Rc::clone(found));
                    }
                    Err(refusal) => {
                        stubborn.entry(node).or_insert(Some(refusal.clone()));
                    }
                }
            }
            if steered.len() < nodes.len() {
                continue;
            }
            let rank = self.rank(steered.values().map(|found| found.cost));
            if best.as_ref().is_none_or(|(lowest, _)| rank < *lowest) {
                best = Some((rank, Group { routes: routes.clone(), order, nodes: steered }));
            }
            if !self.optimise || rank <= self.rank(nodes.iter().map(|node| self.assignment.nodes[node].1)) {
                break;
            }
        }
        best.map(|(_, group)| group).ok_or_else(|| self.obstacles(nodes, stubborn))
    }

    fn rank(&self, costs: impl Iterator<Item = NodeCost>) -> (usize, usize) {
        costs.map(|cost| Task::rank(self.problem, cost)).fold((0, 0), |sum, rank| (sum.0 + rank.0, sum.1 + rank.1))
    }

    fn obstacles(&self, nodes: &[NodeId], stubborn: BTreeMap<NodeId, Option<Refusal>>) -> Vec<Obstacle> {
        let alone = stubborn
            .into_iter()
            .filter_map(|(node, refusal)| Some(Obstacle { placements: self.placements(&[node]), refusal: refusal? }));
        let mut obstacles = alone.collect_vec();
        if obstacles.is_empty() {
            obstacles.push(self.no_common_order(nodes));
        }
        obstacles
    }

    fn no_common_order(&self, nodes: &[NodeId]) -> Obstacle {
        let names = self.problem.cluster.nodes.hostlist(nodes.iter().copied());
        let cause = Rule::MultiNode.says(format!("no one order of the commands was found that serves all of {names}"));
        Obstacle { placements: self.placements(nodes), refusal: Refusal::Refused(cause) }
    }

    /// Merges the nodes' sequences into one, and replays that as the controller will see it.
    fn write(&self, group: &Group<'a>, realised: &mut Realised) -> Result<(), Obstacle> {
        let nodes = group.nodes.keys().copied().collect_vec();
        let mut controller = Controller::new(self.problem.cluster, nodes.iter().copied());
        for demand in creation_order(group) {
            let route = &group.routes[&demand];
            let steering = route.create.nodes.iter().flat_map(|node| {
                let moves = group.nodes[node].moves.iter();
                moves.filter(|(made, _)| *made == demand).map(|(_, steering)| (*node, steering))
            });
            let commands = route.commands(&steering.collect_vec());
            let accepted = commands.iter().try_for_each(|command| controller.apply(command)).is_ok();
            // On older releases one node can make the controller wait for jobs on the others too.
            let as_searched = |&node: &NodeId| {
                let share = |world: &Controller<'_>| {
                    world.booking(node, &route.create.name).map(|booking| booking.share.clone())
                };
                share(&controller) == share(&group.nodes[&node].worlds[0])
            };
            if !accepted || !route.create.nodes.iter().all(as_searched) {
                return Err(self.no_common_order(&nodes));
            }
            realised
                .placements
                .extend(route.create.nodes.iter().map(|&node| self.placement(demand, node, &group.nodes[&node])));
            realised.steps.push(Step { commands, read_back: Some(self.read_back(route, group)) });
        }
        realised.costs.extend(group.nodes.iter().map(|(&node, steered)| (node, steered.cost)));
        Ok(())
    }

    fn placement(&self, demand: DemandId, node: NodeId, steered: &Steered<'_>) -> Placement {
        let (cluster, demand) = (self.problem.cluster, &self.problem.demands[demand]);
        let (hardware, whole_node) = (&cluster.nodes[node], demand.shape.whole_node);
        let bookings = steered.worlds.iter().filter_map(|world| world.booking(node, demand.name()));
        let holdings = bookings.map(|booking| &booking.share.holding).collect_vec();
        let guessed =
            !cluster.release.is_verified() || (demand.shape.gpus.is_some() && enforcement::hides_devices(hardware));
        // The worlds have missing cores only at either end of a socket, and they could be anywhere between.
        let sockets = hardware.cores_on_all(hardware.sockets_of(&holdings[0].cores).iter());
        let mut rivals = cluster.unseen_on(node).filter(|(held, _)| self.problem.reservation_blocks(held, demand));
        let guessed =
            guessed || rivals.any(|(_, unseen)| !unseen.cores.is_certain() && unseen.cores.among.meets(&sockets));
        let (gpus_enforced, leak) = enforcement::of_gpus(cluster, node, demand.name(), &steered.worlds);
        Placement {
            request: demand.name().to_owned(),
            node,
            holding: holdings[0].clone(),
            whole_node,
            memory: demand.shape.memory,
            schedule: demand.schedule,
            whole_from: demand.whole_from,
            exact: whole_node || (!guessed && holdings.iter().all_equal()),
            split: is_split(hardware, node, demand, &steered.worlds),
            existing: false,
            gpus_enforced,
            leak,
        }
    }

    fn read_back(&self, route: &Route, group: &Group<'_>) -> ReadBack {
        let (cluster, create) = (self.problem.cluster, &route.create);
        let splits = create.nodes.iter().filter(|_| create.amount.is_some()).map(|&node| {
            let bookings = group.nodes[&node].worlds.iter().filter_map(|world| world.booking(node, &create.name));
            (node, bookings.map(|booking| cluster.nodes[node].split(&booking.share.holding.cores)).collect())
        });
        let cores =
            |&node: &NodeId| create.amount.as_ref().map_or(cluster.nodes[node].core_count(), |amount| amount.cores);
        let gpus = create.amount.as_ref().and_then(|amount| amount.gpus.clone());
        ReadBack {
            name: create.name.clone(),
            nodes: create.nodes.clone(),
            schedule: self.problem.demands[route.tenant.demand].schedule,
            cores: create.nodes.iter().map(cores).sum(),
            gpus: gpus.map(|each| GpuCount { count: each.count * create.nodes.len(), ..each }),
            splits: splits.collect(),
        }
    }
}

/// Each multi-node request, preceded by whatever its nodes make before it.
fn creation_order(group: &Group<'_>) -> Vec<DemandId> {
    let sequences = || group.nodes.values().map(|steered| steered.moves.iter().map(|(demand, _)| *demand));
    let mut order = Vec::new();
    for &shared in &group.order {
        let with_it = sequences().filter(|sequence| sequence.clone().contains(&shared));
        order.extend(with_it.flat_map(|sequence| sequence.take_while(move |&demand| demand != shared)));
        order.push(shared);
    }
    order.into_iter().chain(sequences().flatten()).unique().collect()
}
