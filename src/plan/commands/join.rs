//! One reservation for a total whose nodes have unequal shares. No command can state those, so the
//! controller is given the total and the nodes, and its own split counts if it is as good as the
//! solver's (rule `multi-node`).

mod enclose;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::realise::{Realised, Realiser};
use super::route::{Placeholder, Route, Steering, Tactic};
use super::split::{Part, Split};
use crate::cluster::{Consumable, GpuCount, Holding, IdSet, NodeId, Warning};
use crate::command::{Amount, Command, ReadBack, Spelling, Step};
use crate::controller::{Controller, Share, Submission};
use crate::plan::limits::MAX_ENCLOSED_NODES;
use crate::plan::outcome::leftover;
use crate::plan::owner::{Home, for_total};
use crate::plan::{Placement, enforcement};
use crate::request::{Affinity, Demand, Problem, Request};
use crate::solver::{Assignment, Fitter, NodeCost, Tenant};

/// Replaces the parts of each total by one reservation, where that works.
pub(super) fn totals(
    realiser: &Realiser<'_>,
    split: &Split,
    assignment: &Assignment,
    realised: &mut Realised,
) {
    let name = |part: &Part| part.total.as_ref().map(|total| total.name.clone());
    let mut tenants: BTreeMap<NodeId, Vec<Tenant>> =
        assignment.nodes.iter().map(|(&node, (tenants, _))| (node, tenants.clone())).collect();
    for parts in split.parts.chunk_by(|one, other| name(one) == name(other)) {
        let Some(total) = parts[0].total.as_ref().filter(|_| parts.len() > 1) else { continue };
        // What exists of it stays, so it is several reservations in any case.
        if total.made(realiser.problem.cluster).is_empty() && !realiser.deadline.has_passed() {
            Join { realiser, parts, total, tenants: &mut tenants }.run(realised);
        }
    }
}

struct Join<'j> {
    realiser: &'j Realiser<'j>,
    parts: &'j [Part],
    total: &'j Request,
    /// What each node has, with the sizes that the controller has given to earlier totals.
    tenants: &'j mut BTreeMap<NodeId, Vec<Tenant>>,
}

/// How much of the nodes placeholders take before the one command, the least first.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trim {
    Nothing,
    /// The GPUs that the plan leaves to others.
    Gpus,
    /// All but the very cores and GPUs of the parts.
    Rest,
}

/// What a joined reservation gets on each of its nodes.
type Joined = Vec<(Placement, NodeCost)>;

impl<'j> Join<'j> {
    fn demand(&self) -> &'j Demand<'j> {
        &self.realiser.problem.demands[self.parts[0].origin]
    }

    fn is_part(&self, name: &str) -> bool {
        self.parts.iter().any(|part| part.request.name == name)
    }

    fn is_own(&self, step: &Step) -> bool {
        step.read_back.as_ref().is_some_and(|made| self.is_part(&made.name))
    }

    fn run(&mut self, realised: &mut Realised) -> Option<()> {
        let whole = self.realiser.problem;
        let cluster = whole.cluster;
        let first = &self.parts[0];
        let nodes = self.parts.iter().flat_map(|part| &part.nodes).copied().sorted().collect_vec();
        let problem = whole.with_demands(vec![Demand {
            request: self.total,
            schedule: first.schedule,
            later: Vec::new(),
            whole_from: self.demand().whole_from.max(first.schedule.start),
            ..self.demand().clone()
        }]);
        let tenant = Tenant::new(0, first.gpu_type.clone());
        let around = bearing_on(&realised.steps, &nodes);
        let own =
            around.iter().copied().filter(|&at| self.is_own(&realised.steps[at])).collect_vec();
        let places = [own[own.len() - 1], own[0]];
        let routes = Tactic::all(cluster, &nodes).map(|tactic| {
            let mut route = Route::new(&problem, &tenant, &nodes, tactic);
            route.make_total(self.total.units());
            route.owner = Arc::new(self.home(&route));
            route
        });
        let tries = routes.cartesian_product(places).collect_vec();
        // The rest takes several commands for each node, so it comes last and only for a few.
        let is_small = nodes.len() <= MAX_ENCLOSED_NODES;
        let rounds = [&[Trim::Nothing, Trim::Gpus][..], &[Trim::Rest][..usize::from(is_small)]];
        for (trims, &(ref route, place)) in rounds.into_iter().cartesian_product(&tries) {
            if route.owner.is_err() && !cluster.partitions.is_empty() {
                return None;
            }
            for &trim in trims {
                let Some((commands, controller)) =
                    self.replay(route, &realised.steps, &around, place, trim, &realised.placements)
                else {
                    continue;
                };
                let Some(joined) = self.judge(&problem, route, controller, realised) else {
                    continue;
                };
                self.replace(route, commands, joined, place, realised);
                return Some(());
            }
        }
        None
    }

    /// The partition of the route has been tried with one GPU on each node, and limits on the
    /// whole job are still to be checked.
    fn home(&self, route: &Route) -> Result<Home, Vec<Warning>> {
        let cluster = self.realiser.problem.cluster;
        let home = route.owner.as_ref().clone()?;
        let mut job = home.job.clone();
        for_total(&mut job, self.total.units(), Some(route.node_count));
        let bars = Submission { job: &job, ..home.submission(cluster) }.check().bars;
        if bars.is_empty() {
            Ok(home)
        } else {
            Err(bars.into_iter().map(|bar| bar.cause).collect())
        }
    }

    /// Replays the steps `around` with the one command in the `place` of one part's, and without
    /// the other parts'.
    fn replay(
        &self,
        route: &Route,
        steps: &[Step],
        around: &[usize],
        place: usize,
        trim: Trim,
        placements: &[Placement],
    ) -> Option<(Vec<Command>, Controller<'j>)> {
        let cluster = self.realiser.problem.cluster;
        let read_backs = around.iter().filter_map(|&at| steps[at].read_back.as_ref());
        let nodes = read_backs.flat_map(|made| made.nodes.iter().copied()).unique();
        let mut controller = Controller::new(cluster, nodes);
        let mut own = Vec::new();
        for &at in around.iter().filter(|&&at| at == place || !self.is_own(&steps[at])) {
            if at == place && trim == Trim::Rest {
                let parts = around.iter().map(|&at| &steps[at]).filter(|step| self.is_own(step));
                own = route.enclosed(self.demand(), controller.clone(), &parts.collect_vec())?;
            } else if at == place {
                let planned = placements
                    .iter()
                    .filter(|made| trim == Trim::Gpus && self.is_part(&made.request));
                let steering = route.create.nodes.iter().map(|&node| {
                    let planned = planned.clone().find(|made| made.node == node);
                    (node, route.leaving(self.demand(), &controller, planned))
                });
                let steering = steering.collect_vec();
                let steering = steering.iter().map(|(node, steering)| (*node, steering));
                own = route.commands(cluster, &steering.collect_vec());
            }
            let commands = if at == place { &own } else { &steps[at].commands };
            commands.iter().try_for_each(|command| controller.apply(command)).ok()?;
        }
        Some((own, controller))
    }

    /// The placements of the one reservation, if it holds what was asked for, leaves every other
    /// as it was planned, and costs no more than its parts.
    fn judge(
        &self,
        problem: &Problem<'_>,
        route: &Route,
        controller: Controller<'_>,
        realised: &Realised,
    ) -> Option<Joined> {
        let whole = self.realiser.problem;
        let cluster = whole.cluster;
        let name = &route.create.name;
        let possibilities = [controller];
        let share = |node: NodeId, name: &str| Some(&possibilities[0].booking(node, name)?.share);
        let mut fitter = Fitter::new(&self.realiser.catalogue);
        let mut joined = Joined::new();
        for &node in &route.create.nodes {
            let here = realised.placements.iter().filter(|made| made.node == node);
            let (parts, others): (Vec<_>, Vec<_>) =
                here.partition(|made| self.is_part(&made.request));
            let own = share(node, name)?;
            let holding = &own.holding;
            let is_as_planned = |made: &&Placement| {
                share(node, &made.request).is_some_and(|share| share.holding == made.holding)
            };
            // Where Slurm hides ids, only the planned ones have been tried against every
            // possibility.
            let is_sure = *holding == parts[0].holding
                || cluster.hidden_ids_on(node).all(|(_, hidden)| hidden.cores.is_certain());
            if !is_sure || !others.iter().all(is_as_planned) {
                return None;
            }
            self.check_share(problem, route, &possibilities[0], node, own)?;
            fitter.fits(node, &self.resized(node, holding.gpus.len()))?;
            let (gpus_enforced, leak) = enforcement::of_gpus(cluster, node, name, &possibilities);
            if leak.is_some() && parts[0].leak.is_none() {
                return None;
            }
            let shape = self.total.shape.times(holding.gpus.len());
            let placement = Placement {
                request: name.clone(),
                entry: self.total.label.entry.clone(),
                holding: holding.clone(),
                memory: shape.memory,
                split: shape.affinity == Affinity::PreferLocal
                    && !Affinity::Local.is_met(&cluster.nodes[node], holding),
                owner: route.owner.clone(),
                gpus_enforced,
                leak,
                ..parts[0].clone()
            };
            let all = others.iter().copied().chain([&placement]);
            let left = leftover(cluster, node, whole.latest_start(), all.clone());
            let cost =
                NodeCost::new(whole.objectives, &left, all.filter(|made| made.split).count());
            joined.push((placement, cost));
        }
        let gpus: usize = joined.iter().map(|(made, _)| made.holding.gpus.len()).sum();
        let before: NodeCost = joined.iter().map(|(made, _)| realised.costs[&made.node]).sum();
        let after: NodeCost = joined.iter().map(|(_, cost)| *cost).sum();
        let objectives = whole.objectives.iter();
        let in_order = |cost: NodeCost| objectives.clone().map(move |&one| cost.leftover[one]);
        let is_no_worse = in_order(after).le(in_order(before));
        let must_be_one = self.total.total.is_some_and(|total| total.one_job);
        (gpus == self.total.units() && (is_no_worse || must_be_one)).then_some(joined)
    }

    /// Whether each GPU of the share has its cores, and nobody else has any of them.
    fn check_share(
        &self,
        problem: &Problem<'_>,
        route: &Route,
        controller: &Controller<'_>,
        id: NodeId,
        share: &Share,
    ) -> Option<()> {
        let cluster = problem.cluster;
        let demand = &problem.demands[0];
        let node = &cluster.nodes[id];
        let holding = &share.holding;
        let shape = self.total.shape.times(holding.gpus.len());
        let partition = route.create.partition.as_deref().and_then(|name| cluster.partition(name));
        let is_rounded = cluster.consumable(partition) == Consumable::Socket;
        let mut others = controller.bookings(id).filter(|other| {
            other.name != route.create.name
                && other.schedule.overlaps(&demand.schedule, &cluster.clock)
                && cluster
                    .reservation(&other.name)
                    .is_none_or(|held| !demand.outlasts(held, cluster))
        });
        let is_right = !holding.gpus.is_empty()
            && (holding.cores.len() == shape.cores
                || (is_rounded && holding.cores.len() > shape.cores))
            && share.untyped.len() == holding.gpus.len()
            && holding
                .gpus
                .iter()
                .all(|gpu| Some(&node.gpu(gpu).kind) == route.tenant.gpu_type.as_ref())
            && shape.affinity.is_met(node, holding)
            && (!shape.needs_links() || node.linked_sets(&holding.gpus).len() == 1)
            && !problem.held_by_jobs(demand, id).meets(holding)
            && !others.any(|other| other.share.holding.meets(holding));
        is_right.then_some(())
    }

    /// The node's tenants, with the total at this size.
    fn resized(&self, node: NodeId, units: usize) -> Vec<Tenant> {
        let mut tenants = self.tenants[&node].clone();
        let own = tenants.iter_mut().filter(|tenant| tenant.demand == self.parts[0].origin);
        own.for_each(|tenant| tenant.units = units);
        tenants
    }

    fn replace(
        &mut self,
        route: &Route,
        mut commands: Vec<Command>,
        joined: Joined,
        place: usize,
        realised: &mut Realised,
    ) {
        let cluster = self.realiser.problem.cluster;
        let largest =
            joined.iter().map(|(made, _)| made).max_by_key(|made| made.holding.cores.len());
        let largest = largest.expect("a total has a node");
        for command in &mut commands {
            if let Command::Create(create) = command
                && let Some(comment) = &mut create.comment
            {
                comment.memory = largest.memory;
                comment.for_cores = largest.memory.map(|_| largest.holding.cores.len());
            }
        }
        let made = joined.iter().map(|(made, _)| made);
        // Slurm prints only the sum of the GPUs, so the cores are what shows how it has split them.
        let known = made.clone().filter(|made| !cluster.nodes[made.node].wiring.affinity_assumed);
        let splits = known.map(|made| {
            (made.node, BTreeSet::from([cluster.nodes[made.node].split(&made.holding.cores)]))
        });
        let read_back = ReadBack {
            schedule: self.parts[0].schedule,
            partition: route.partition().cloned(),
            scratch: route.create.partition.clone().filter(|_| route.uses_scratch()),
            cores: made.clone().map(|made| made.holding.cores.len()).sum(),
            gpus: route.create.amount.as_ref().and_then(|amount| amount.gpus.clone()),
            splits: splits.collect(),
            ..ReadBack::of_create(cluster, &route.create)
        };
        realised.steps[place] = Step { commands, read_back: Some(read_back) };
        realised.steps.retain(|step| !self.is_own(step));
        realised.placements.retain(|made| !self.is_part(&made.request));
        for (placement, cost) in joined {
            let resized = self.resized(placement.node, placement.holding.gpus.len());
            self.tenants.insert(placement.node, resized);
            realised.costs.insert(placement.node, cost);
            realised.placements.push(placement);
        }
    }
}

/// The positions of the steps that share a node with these, directly or through other steps.
fn bearing_on(steps: &[Step], nodes: &[NodeId]) -> Vec<usize> {
    let mut reached: IdSet<NodeId> = nodes.iter().copied().collect();
    loop {
        let is_reached = |made: &ReadBack| made.nodes.iter().any(|&node| reached.contains(node));
        let found = steps.iter().positions(|step| step.read_back.as_ref().is_some_and(is_reached));
        let found = found.collect_vec();
        let made = found.iter().filter_map(|&at| steps[at].read_back.as_ref());
        let wider: IdSet<NodeId> = made.flat_map(|made| made.nodes.iter().copied()).collect();
        if wider == reached {
            return found;
        }
        reached = wider;
    }
}

impl Route {
    /// Turns the route of one unit on each node into that of so many in all.
    fn make_total(&mut self, units: usize) {
        self.must_take_all = false;
        self.create.amount = self.create.amount.take().map(|each| Amount {
            cores: each.cores * units,
            gpus: each.gpus.map(|gpus| GpuCount { count: units, ..gpus }),
            shards: None,
            spelling: Spelling::Total,
        });
    }

    /// What jobs and other reservations keep from it on the node.
    fn taken(&self, demand: &Demand<'_>, controller: &Controller<'_>, node: NodeId) -> Holding {
        let mut taken =
            controller.cluster().held_by_jobs(node, |job, _| job.end > demand.whole_from);
        let bookings = controller.bookings(node);
        let avoided = bookings.filter(|booking| controller.avoids(&self.create.schedule, booking));
        avoided.for_each(|booking| taken.add(&booking.share.holding));
        taken
    }

    /// A placeholder after which the node has only as many GPUs free as were `planned`, if it has
    /// more.
    fn leaving(
        &self,
        demand: &Demand<'_>,
        controller: &Controller<'_>,
        planned: Option<&Placement>,
    ) -> Steering {
        let surplus = planned.and_then(|planned| {
            let cluster = controller.cluster();
            let kind = self.tenant.gpu_type.as_ref()?;
            let node = &cluster.nodes[planned.node];
            let count = node
                .gpus_of(kind)
                .without(&self.taken(demand, controller, planned.node).gpus)
                .len();
            let count = count.checked_sub(planned.holding.gpus.len()).filter(|&count| count > 0)?;
            let gpus = Some(GpuCount { kind: cluster.settings.reservable_as(kind), count });
            let spelling = Spelling::preferred(cluster.release, 1);
            Some(Amount { cores: count, gpus, shards: None, spelling })
        });
        let placeholders = surplus.map(|amount| Placeholder { amount, deleted_before: 0 });
        Steering { placeholders: Vec::from_iter(placeholders), ..self.unsteered() }
    }
}
