//! The search, on one node, for an order and spellings with which the controller gives every tenant what it needs.
//! `scontrol` takes counts and the controller picks the ids, so the only handles are the order of creation, the two
//! spellings, and placeholders that make a socket look busy for a moment (rule `steering`).

mod placeholders;

use std::collections::HashSet;

use itertools::Itertools;

use super::route::{Route, Steering};
use crate::cluster::{Holding, Node, NodeId, Rule};
use crate::command::{Command, Spelling};
use crate::controller::{Controller, Refusal, Share};
use crate::request::{Demand, DemandId, Locality, Objective, Problem};
use crate::solver::{Deadline, NodeCost};
use placeholders::Placeholders;

/// For each number of placeholders. Counted in replays, not seconds, so that the same input gives the same plan.
const MOST_REPLAYS: usize = 3_000;
const MOST_PLACEHOLDERS: usize = 3;

/// The tenants in creation order, and the controller's possible states afterwards.
#[derive(Clone)]
pub(super) struct Steered<'a> {
    pub moves: Vec<(DemandId, Steering)>,
    pub worlds: Vec<Controller<'a>>,
    pub cost: NodeCost,
}

pub(super) struct Task<'a, 'r> {
    pub problem: &'r Problem<'a>,
    pub node: NodeId,
    /// As this node sees them. Those that span nodes have to be made in the order given.
    pub routes: &'r [Route],
    /// The search stops at this cost. `None` takes the first that works.
    pub target: Option<NodeCost>,
    pub deadline: Deadline,
}

impl<'a> Task<'a, '_> {
    pub fn run(&self) -> Result<Steered<'a>, Refusal> {
        let mut search =
            Search { task: self, best: None, refusal: None, replays: 0, seen: HashSet::new(), steerable: false };
        let worlds = Controller::every_world(self.problem.cluster, self.node);
        let start = Steered { moves: Vec::new(), worlds, cost: NodeCost::default() };
        for placeholders in 0..=MOST_PLACEHOLDERS {
            search.seen.clear();
            search.replays = 0;
            search.extend(&start, placeholders);
            if search.is_done() || (search.best.is_none() && !search.steerable) {
                break;
            }
        }
        let gave_up = || Refusal::Refused(Rule::Steering.says("no order of the commands was found that fits them all"));
        search.best.ok_or_else(|| search.refusal.unwrap_or_else(gave_up))
    }

    /// A cost in the order in which the problem minimises it.
    pub fn rank(problem: &Problem<'_>, cost: NodeCost) -> (usize, usize) {
        (if problem.objectives.contains(&Objective::StrandedGpus) { cost.stranded_gpus } else { 0 }, cost.split)
    }
}

struct Search<'a, 't> {
    task: &'t Task<'a, 't>,
    best: Option<Steered<'a>>,
    /// The first obstacle met, which is that of the plainest command.
    refusal: Option<Refusal>,
    replays: usize,
    /// States already expanded, as each tenant's share in the likeliest world.
    seen: HashSet<Vec<(DemandId, Share)>>,
    /// Whether any obstacle was one that a placeholder could get around.
    steerable: bool,
}

impl<'a> Search<'a, '_> {
    fn node(&self) -> &'a Node {
        &self.task.problem.cluster.nodes[self.task.node]
    }

    fn rank(&self, cost: NodeCost) -> (usize, usize) {
        Task::rank(self.task.problem, cost)
    }

    fn is_over(&self) -> bool {
        self.is_done() || self.replays >= MOST_REPLAYS
    }

    fn is_done(&self) -> bool {
        let good_enough =
            |best: &Steered<'_>| self.task.target.is_none_or(|target| self.rank(best.cost) <= self.rank(target));
        self.best.as_ref().is_some_and(good_enough) || self.task.deadline.has_passed()
    }

    fn extend(&mut self, state: &Steered<'a>, placeholders: usize) {
        let routes = self.task.routes;
        let is_made = |route: &Route| state.moves.iter().any(|(demand, _)| *demand == route.tenant.demand);
        let waiting = routes.iter().filter(|route| !is_made(route)).collect_vec();
        // Stranded GPUs are known only at the end, so the target's count stands in for them until then.
        let stranded_gpus = self.task.target.map_or(0, |target| target.stranded_gpus);
        let cost = NodeCost {
            stranded_gpus: if waiting.is_empty() { self.stranded_gpus(state) } else { stranded_gpus },
            ..state.cost
        };
        if self.best.as_ref().is_some_and(|best| self.rank(best.cost) <= self.rank(cost)) {
            return;
        }
        if waiting.is_empty() {
            self.best = Some(Steered { cost, ..state.clone() });
            return;
        }
        // Only the first of those that span nodes may come next, and of requests that are alike it makes no odds which.
        let problem = self.task.problem;
        let likeness = |route: &&Route| {
            let demand = &problem.demands[route.tenant.demand];
            (route.node_count == 1).then(|| {
                (
                    &demand.shape,
                    demand.schedule,
                    demand.whole_from,
                    route.tenant.gpu_type.clone(),
                    route.create.partition.clone(),
                )
            })
        };
        for route in waiting.into_iter().unique_by(likeness) {
            let mut opened = state.worlds[0].clone();
            if route.opening().is_none_or(|command| opened.apply(&command).is_ok()) {
                self.steer(state, route, &opened, &mut Placeholders::at_most(placeholders));
            }
        }
    }

    /// Tries the route after the placeholders `held`, which `likeliest` has already replayed, and then with more.
    fn steer(&mut self, state: &Steered<'a>, route: &Route, likeliest: &Controller<'a>, held: &mut Placeholders) {
        for (shields, spelling) in (0..held.amounts.len().max(1)).cartesian_product(self.spellings(route)) {
            if self.is_over() {
                return;
            }
            let steering = Steering { placeholders: held.amounts.clone(), shields, spelling };
            if let Some(next) = self.advance(state, route, likeliest, steering) {
                self.extend(&next, held.most);
            }
        }
        if held.amounts.len() == held.most || route.create.amount.is_none() {
            return;
        }
        for amount in placeholders::worth_trying(self.task.problem, self.task.node, route, likeliest) {
            if self.is_over() {
                return;
            }
            let mut holding = likeliest.clone();
            self.replays += 1;
            let accepted = holding.apply(&route.placeholder(held.amounts.len(), self.task.node, &amount)).is_ok();
            if accepted && held.leads_somewhere_new(&holding, self.task.node) {
                held.amounts.push(amount);
                self.steer(state, route, &holding, held);
                held.amounts.pop();
            }
        }
    }

    fn spellings(&self, route: &Route) -> Vec<Spelling> {
        let (cluster, node) = (self.task.problem.cluster, self.node());
        let even = route
            .create
            .amount
            .as_ref()
            .is_some_and(|amount| amount.gpus.as_ref().is_some_and(|gpus| amount.cores.is_multiple_of(gpus.count)));
        let plain = node.has_pinned_gpus_of_one_type() && node.restricted.per_gpu == 0 && !node.wiring.linked;
        let total_is_predictable = even && plain && route.node_count == 1 && cluster.release.checks_start();
        [Spelling::PerNode].into_iter().chain(total_is_predictable.then_some(Spelling::Total)).collect()
    }

    /// The state after this move, if it works in every world and leads somewhere new.
    fn advance(
        &mut self,
        state: &Steered<'a>,
        route: &Route,
        likeliest: &Controller<'a>,
        steering: Steering,
    ) -> Option<Steered<'a>> {
        let (node, demand) = (self.task.node, &self.task.problem.demands[route.tenant.demand]);
        let first = self.replay(likeliest, route, &route.closing(&[(node, &steering)]), 0)?;
        let made = state.moves.iter().map(|(demand, _)| *demand).chain([route.tenant.demand]).sorted();
        let share = |id: DemandId| {
            first.booking(node, self.task.problem.demands[id].name()).map(|booking| (id, booking.share.clone()))
        };
        let key = made.filter_map(share).collect_vec();
        if self.seen.contains(&key) {
            return None;
        }
        let commands = route.commands(&[(node, &steering)]);
        let others =
            state.worlds.iter().enumerate().skip(1).map(|(number, world)| self.replay(world, route, &commands, number));
        let worlds: Vec<Controller<'a>> = std::iter::once(Some(first)).chain(others).collect::<Option<_>>()?;
        self.seen.insert(key);
        let cost = NodeCost {
            split: state.cost.split + usize::from(is_split(self.node(), node, demand, &worlds)),
            ..state.cost
        };
        let moves = state.moves.iter().cloned().chain([(route.tenant.demand, steering)]).collect();
        Some(Steered { moves, worlds, cost })
    }

    fn replay(
        &mut self,
        world: &Controller<'a>,
        route: &Route,
        commands: &[Command],
        number: usize,
    ) -> Option<Controller<'a>> {
        // Confirming a move in the other worlds is not searching, and must not use up the search.
        self.replays += usize::from(number.is_multiple_of(8));
        let mut world = world.clone();
        let result =
            commands.iter().try_for_each(|command| world.apply(command)).and_then(|()| self.as_asked(&world, route));
        let Err(refusal) = result else { return Some(world) };
        let fixed = [
            Rule::CoresOnly,
            Rule::DefaultMemory,
            Rule::JobsAtStart,
            Rule::NodeState,
            Rule::PrivateDataHides,
            Rule::TrialJob,
        ];
        self.steerable |= !fixed.contains(&refusal.cause().rule);
        self.refusal.get_or_insert_with(|| if number == 0 { refusal } else { only_if_unlikely(self.task, &refusal) });
        None
    }

    /// "Reservation created" is not enough: it has to hold the amounts asked for, and nobody else's ids.
    fn as_asked(&self, world: &Controller<'a>, route: &Route) -> Result<(), Refusal> {
        let (problem, id, node) = (self.task.problem, self.task.node, self.node());
        let (cluster, demand) = (problem.cluster, &problem.demands[route.tenant.demand]);
        let Some(booking) = world.booking(id, demand.name()).filter(|booking| !booking.whole) else { return Ok(()) };
        let (holding, shape) = (&booking.share.holding, &demand.shape);
        let fault = |rule: Rule, what: String| {
            Err(Refusal::Refused(rule.says(format!("on {}, the controller would {what}", node.name))))
        };
        if holding.cores.len() != shape.cores {
            return fault(
                Rule::NodeLayout,
                format!("hold {} cores, one on each socket that it uses", holding.cores.len()),
            );
        }
        if holding.gpus.iter().any(|gpu| Some(&node.gpu(gpu).kind) != route.tenant.gpu_type.as_ref()) {
            return fault(
                Rule::TypedAndUntyped,
                "pick GPUs of another type, since AccountingStorageTRES lacks this one".into(),
            );
        }
        if !shape.locality.is_met(node, holding) {
            let split = node.split(&holding.cores).iter().join(" + ");
            return fault(Rule::Pick, format!("spread the cores as {split}, which is not {}", shape.locality.name()));
        }
        let jobs = cluster.jobs_on(id).filter(|(job, _)| problem.job_blocks(job, demand));
        if let Some((job, _)) =
            jobs.into_iter().find(|(_, share)| share.gpus.meets(&holding.gpus) || share.cores.meets(&holding.cores))
        {
            return fault(Rule::OldAdmission, format!("pick GPUs that job {} is using", job.describe(&cluster.clock)));
        }
        let rivals =
            world.bookings(id).filter(|other| other.name != booking.name && other.share.holding.meets(holding));
        let mut rivals = rivals.filter(|other| other.schedule.overlaps(&demand.schedule, &cluster.clock));
        match rivals.find(|other| cluster.reservation(&other.name).is_none_or(|held| !demand.outlasts(held, cluster))) {
            Some(other) => {
                let misled = cluster.release.confuses_gres_lines() && !other.share.holding.cores.meets(&holding.cores);
                fault(
                    if misled { Rule::GresLines } else { Rule::TimeOverlap },
                    format!("pick ids that {} holds", other.name),
                )
            }
            None => Ok(()),
        }
    }

    fn stranded_gpus(&self, state: &Steered<'a>) -> usize {
        let (problem, mut reserved) = (self.task.problem, Holding::default());
        let active = state.worlds[0].bookings(self.task.node);
        let active = active.filter(|booking| booking.schedule.covers(problem.latest_start(), &problem.cluster.clock));
        active.for_each(|booking| reserved.add(&booking.share.holding));
        self.node().stranded_gpus(&reserved.cores, &reserved.gpus)
    }
}

/// A refusal that happens only if the hidden facts are not the likeliest ones.
fn only_if_unlikely(task: &Task<'_, '_>, refusal: &Refusal) -> Refusal {
    let cluster = task.problem.cluster;
    let uncertain = cluster.unseen_on(task.node).filter(|(_, unseen)| !unseen.is_certain()).collect_vec();
    let (rule, hidden) = if uncertain.is_empty() {
        (Rule::GresLines, "how gres.conf lists the GPUs, which the state does not show".to_owned())
    } else {
        let cores_shown = uncertain.iter().all(|(_, unseen)| unseen.cores.is_certain());
        let names = uncertain.iter().map(|(held, _)| &held.name).join(", ");
        let rule = if cores_shown { Rule::IndicesInvisible } else { Rule::CoreIdsIncomplete };
        (rule, format!("the ids of {names}, which Slurm does not show"))
    };
    Refusal::Refused(rule.says(format!("it depends on {hidden}; it may be that {}", refusal.cause().message)))
}

/// Whether a `prefer-local` request misses that in any world.
pub(super) fn is_split(node: &Node, id: NodeId, demand: &Demand<'_>, worlds: &[Controller<'_>]) -> bool {
    let mut bookings = worlds.iter().filter_map(|world| world.booking(id, demand.name()));
    demand.shape.locality == Locality::PreferLocal
        && bookings.any(|booking| !booking.whole && !Locality::Local.is_met(node, &booking.share.holding))
}
