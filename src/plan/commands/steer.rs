//! The search, on one node, for an order and spellings with which the controller gives every tenant
//! what it needs. `scontrol` takes counts and the controller picks the ids, so the only handles are
//! the order of creation, the two spellings, and placeholders that make a socket look busy for a
//! moment (rule `steering`).

mod force;
mod placeholders;
mod replay;

use std::collections::HashSet;

use itertools::Itertools;

use super::route::{Placeholder, Route, Steering};
use crate::cluster::{Node, NodeId, Rule};
use crate::command::{Command, Spelling};
use crate::controller::{Controller, Refusal, Share};
use crate::deadline::Deadline;
use crate::plan::limits::{Attempt, CONFIRMATIONS_PER_REPLAY, QUICK_ATTEMPTS, THOROUGH_ATTEMPTS};
use crate::request::{DemandId, Problem};
use crate::solver::{Fitter, NodeCost};
pub(in crate::plan) use force::SteeringCache;
use placeholders::Placeholders;
use replay::ReplayState;
pub(in crate::plan) use replay::{Move, Steered};

/// No placeholder gets around a refusal by one of these.
const UNSTEERABLE_RULES: [Rule; 7] = [
    Rule::CoresOnly,
    Rule::DefaultMemory,
    Rule::JobsAtStart,
    Rule::NodeState,
    Rule::PrivateDataHides,
    Rule::TopologySpan,
    Rule::TrialJob,
];

/// One node, and the requests that it is to get.
pub(in crate::plan) struct NodeTask<'a, 'r> {
    pub problem: &'r Problem<'a>,
    pub node: NodeId,
    /// As this node sees them. Those that span nodes have to be made in the order given.
    pub routes: &'r [Route],
    /// The search stops at this cost. `None` takes the first that works.
    pub target: Option<NodeCost>,
    /// For a plan on few nodes, where each can have a long search.
    pub thorough: bool,
    pub deadline: Deadline,
}

impl<'a> NodeTask<'a, '_> {
    pub fn run(
        &self,
        fitter: &mut Fitter<'_>,
        cache: &mut SteeringCache,
    ) -> Result<Steered, Refusal> {
        let mut search = SteeringSearch {
            task: self,
            best: None,
            refusal: None,
            replays_left: 0,
            seen: HashSet::new(),
            steerable: false,
        };
        let start = ReplayState::before(self.problem.cluster, self.node);
        let attempts = if self.thorough { &THOROUGH_ATTEMPTS[..] } else { &QUICK_ATTEMPTS[..] };
        for &attempt in attempts {
            search.seen.clear();
            match attempt {
                Attempt::Search { placeholders, max_replays } => {
                    search.replays_left = max_replays;
                    search.extend(&start, placeholders);
                }
                Attempt::Force => search.force(&start, fitter, cache),
            }
            if search.is_done()
                || (search.best.is_none() && search.refusal.is_some() && !search.steerable)
            {
                break;
            }
        }
        let gave_up = || {
            Refusal::Refused(
                Rule::Steering.says("no order of the commands was found that fits them all"),
            )
        };
        search.best.ok_or_else(|| search.refusal.unwrap_or_else(gave_up))
    }

    fn hardware(&self) -> &'a Node {
        &self.problem.cluster.nodes[self.node]
    }
}

struct SteeringSearch<'a, 't> {
    task: &'t NodeTask<'a, 't>,
    best: Option<Steered>,
    /// The first obstacle met, which is that of the plainest command.
    refusal: Option<Refusal>,
    replays_left: usize,
    /// States already expanded, as each tenant's share in the likeliest possibility.
    seen: HashSet<Vec<(DemandId, Share)>>,
    /// Whether any obstacle was one that a placeholder could get around.
    steerable: bool,
}

impl<'a> SteeringSearch<'a, '_> {
    fn is_over(&self) -> bool {
        self.is_done() || self.replays_left == 0
    }

    fn is_done(&self) -> bool {
        let good_enough =
            |best: &Steered| self.task.target.is_none_or(|target| best.cost <= target);
        self.best.as_ref().is_some_and(good_enough) || self.task.deadline.has_passed()
    }

    fn count_replay(&mut self) {
        self.replays_left = self.replays_left.saturating_sub(1);
    }

    /// Keeps a state with every tenant in it, if it is the best so far.
    fn finish(&mut self, state: &ReplayState<'a>) {
        let found = state.finished(self.task);
        if self.best.as_ref().is_none_or(|best| found.cost < best.cost) {
            self.best = Some(found);
        }
    }

    fn extend(&mut self, state: &ReplayState<'a>, placeholders: usize) {
        let is_made =
            |route: &Route| state.moves.iter().any(|(demand, _)| *demand == route.tenant.demand);
        let waiting = self.task.routes.iter().filter(|route| !is_made(route)).collect_vec();
        if waiting.is_empty() {
            return self.finish(state);
        }
        // Stranded GPUs are known only at the end, so the target's count stands in for them until
        // then.
        let hoped = NodeCost { split: state.split, ..self.task.target.unwrap_or_default() };
        if self.best.as_ref().is_some_and(|best| best.cost <= hoped) {
            return;
        }
        // Only the first of those that span nodes may come next, and of requests that are alike it
        // makes no odds which.
        let problem = self.task.problem;
        let equivalence = |route: &&Route| {
            let demand = &problem.demands[route.tenant.demand];
            (route.node_count == 1).then(|| {
                (
                    &demand.shape,
                    demand.schedule,
                    demand.whole_from,
                    route.tenant.gpu_type.clone(),
                    route.create.partition.clone(),
                    route.is_leak_free,
                    &demand.shares_with,
                )
            })
        };
        for route in waiting.into_iter().unique_by(equivalence) {
            let mut opened = state.possibilities[0].clone();
            if route.opening(false).is_none_or(|command| opened.apply(&command).is_ok()) {
                self.steer(state, route, &opened, &mut Placeholders::at_most(placeholders));
            }
        }
    }

    /// Tries the route after the placeholders `held`, which `likeliest` has already replayed, and
    /// then with more.
    fn steer(
        &mut self,
        state: &ReplayState<'a>,
        route: &Route,
        likeliest: &Controller<'a>,
        held: &mut Placeholders,
    ) {
        for (shields, spelling) in
            (0..held.amounts.len().max(1)).cartesian_product(self.spellings(route))
        {
            if self.is_over() {
                return;
            }
            // Shields have only kept the others off a socket, and go before the request is made.
            let placeholder = |(number, amount)| Placeholder {
                amount,
                deleted_before: usize::from(number < shields),
            };
            let placeholders = held.amounts.iter().cloned().enumerate().map(placeholder).collect();
            let steering = Steering { placeholders, spelling, in_scratch: false };
            if let Some(next) = self.advance(state, route, likeliest, steering) {
                self.extend(&next, held.most);
            }
        }
        if held.amounts.len() == held.most || route.create.amount.is_none() {
            return;
        }
        for amount in
            placeholders::worth_trying(self.task.problem, self.task.node, route, likeliest)
        {
            if self.is_over() {
                return;
            }
            let mut holding = likeliest.clone();
            self.count_replay();
            let accepted = holding
                .apply(&route.placeholder(held.amounts.len(), vec![self.task.node], &amount, false))
                .is_ok();
            if accepted && held.leads_somewhere_new(&holding, self.task.node) {
                held.amounts.push(amount);
                self.steer(state, route, &holding, held);
                held.amounts.pop();
            }
        }
    }

    fn spellings(&self, route: &Route) -> Vec<Spelling> {
        let cluster = self.task.problem.cluster;
        let node = self.task.hardware();
        let even = route.create.amount.as_ref().is_some_and(|amount| {
            amount.gpus.as_ref().is_some_and(|gpus| amount.cores.is_multiple_of(gpus.count))
        });
        let plain = node.has_pinned_gpus_of_one_type()
            && node.restricted.per_gpu == 0
            && (!node.wiring.linked || node.has_links());
        let plain = plain && node.sharing_tres().is_none();
        let total_is_predictable =
            even && plain && route.node_count == 1 && cluster.release.checks_start();
        let own = route.unsteered().spelling;
        let has_choice = total_is_predictable || own == Spelling::Total;
        [own].into_iter().chain(has_choice.then(|| own.other())).collect()
    }

    /// The state after this move, if it works in every possibility and leads somewhere new.
    fn advance(
        &mut self,
        state: &ReplayState<'a>,
        route: &Route,
        likeliest: &Controller<'a>,
        steering: Steering,
    ) -> Option<ReplayState<'a>> {
        let node = self.task.node;
        let commands = route.commands(self.task.problem.cluster, &[(node, &steering)]);
        let replayed = usize::from(route.uses_scratch()) + steering.placeholders.len();
        let first = self.replay(likeliest, route, &commands[replayed..], 0)?;
        let made =
            state.moves.iter().map(|(demand, _)| *demand).chain([route.tenant.demand]).sorted();
        let share = |id: DemandId| {
            first
                .booking(node, self.task.problem.demands[id].name())
                .map(|booking| (id, booking.share.clone()))
        };
        let key = made.filter_map(share).collect_vec();
        if self.seen.contains(&key) {
            return None;
        }
        let next = self.confirm(state, route, first, &commands, steering)?;
        self.seen.insert(key);
        Some(next)
    }

    /// The state after commands that have led to `likeliest`, if they work in the other
    /// possibilities too.
    fn confirm(
        &mut self,
        state: &ReplayState<'a>,
        route: &Route,
        likeliest: Controller<'a>,
        commands: &[Command],
        steering: Steering,
    ) -> Option<ReplayState<'a>> {
        let others = state
            .possibilities
            .iter()
            .enumerate()
            .skip(1)
            .map(|(number, possibility)| self.replay(possibility, route, commands, number));
        let possibilities =
            std::iter::once(Some(likeliest)).chain(others).collect::<Option<_>>()?;
        Some(state.after(self.task, route.tenant.demand, steering, possibilities))
    }

    fn replay(
        &mut self,
        possibility: &Controller<'a>,
        route: &Route,
        commands: &[Command],
        number: usize,
    ) -> Option<Controller<'a>> {
        // Confirming a move in the other possibilities is not searching, and must not use up the
        // search.
        if number.is_multiple_of(CONFIRMATIONS_PER_REPLAY) {
            self.count_replay();
        }
        let mut possibility = possibility.clone();
        let result = commands
            .iter()
            .try_for_each(|command| {
                self.task.check_even_share(&possibility, route, command)?;
                possibility.apply(command)
            })
            .and_then(|()| self.task.as_asked(&possibility, route));
        let Err(refusal) = result else { return Some(possibility) };
        self.steerable |= !UNSTEERABLE_RULES.contains(&refusal.cause().rule);
        self.refusal.get_or_insert_with(|| {
            if number == 0 { refusal } else { self.task.only_if_unlikely(&refusal) }
        });
        None
    }
}
