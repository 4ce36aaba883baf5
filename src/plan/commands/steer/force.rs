//! Steering by construction. The controller's pick depends only on what each socket has free, so
//! placeholders that leave free exactly what the model wants a request to take force that pick,
//! whatever order the requests come in. That is what lets one creation order serve every node.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;

use super::replay::ReplayState;
use super::{SteeringSearch, placeholders};
use crate::cluster::GpuCount;
use crate::command::{Amount, Spelling};
use crate::plan::commands::route::{Placeholder, Route, Steering};
use crate::solver::{Fitter, NodeCost, SocketShare};

/// What is done to a placeholder, which is known by its number.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Hold(usize, SocketShare),
    Release(usize),
}

/// What has worked on other nodes, by how their sockets compared. It is tried first, which saves
/// most replays.
#[derive(Default)]
pub(in crate::plan) struct SteeringCache(HashMap<Vec<SocketShape>, Vec<Recipe>>);

/// How what a socket has free compares with what the request is to take of it.
#[derive(PartialEq, Eq, Hash)]
struct SocketShape {
    has_gpus: bool,
    has_surplus_gpus: bool,
    has_surplus_cores: bool,
    /// The GPUs that it is to give, and one more if it is to give any cores.
    wanted: usize,
}

/// Which of the placeholders of [`isolate`] are made.
#[derive(Clone, PartialEq, Eq)]
struct Recipe {
    /// How many of the wanted sockets lose their surplus.
    trimmed: usize,
    /// The numbers of the placeholders that turned out not to be needed.
    dropped: Vec<usize>,
    in_scratch: bool,
}

/// The least that the node can still cost, and what the next tenant should take of each socket for
/// that.
type BestCase = (NodeCost, Vec<SocketShare>);

impl<'a> SteeringSearch<'a, '_> {
    /// Makes the tenants in the order given, and steers one only if its own pick would cost the
    /// node something.
    pub(super) fn force(
        &mut self,
        start: &ReplayState<'a>,
        fitter: &mut Fitter<'_>,
        cache: &mut SteeringCache,
    ) {
        let Some(best_case) = self.best_case(start, fitter) else { return };
        let mut reached = (start.clone(), best_case);
        for route in self.task.routes {
            let (state, (least, wanted)) = &reached;
            let allowed = self.task.target.map(|target| target.max(*least));
            let is_good = |(_, (cost, _)): &(ReplayState<'a>, BestCase)| {
                allowed.is_none_or(|allowed| *cost <= allowed)
            };
            let plain = self.attempt(state, route, route.unsteered(), fitter);
            let steered = if plain.as_ref().is_some_and(is_good) {
                None
            } else {
                self.force_pick(state, route, wanted, cache, &mut |search, steering| {
                    search.attempt(state, route, steering, fitter).filter(is_good)
                })
            };
            let Some(next) = steered.or(plain) else { return };
            reached = next;
        }
        self.finish(&reached.0);
    }

    fn best_case(&self, state: &ReplayState<'a>, fitter: &mut Fitter<'_>) -> Option<BestCase> {
        let problem = self.task.problem;
        let node = self.task.node;
        let tenants = self.task.routes.iter().map(|route| &route.tenant).collect_vec();
        let held = state
            .moves
            .iter()
            .filter_map(|(demand, _)| state.shares(node, &problem.demands[*demand]).next());
        let (cost, wanted) =
            fitter.next(node, &tenants, &held.map(|share| &share.holding).collect_vec())?;
        Some((NodeCost { split: cost.split + state.split, ..cost }, wanted))
    }

    fn attempt(
        &mut self,
        state: &ReplayState<'a>,
        route: &Route,
        steering: Steering,
        fitter: &mut Fitter<'_>,
    ) -> Option<(ReplayState<'a>, BestCase)> {
        let commands = route.commands(self.task.problem.cluster, &[(self.task.node, &steering)]);
        let likeliest = self.replay(&state.possibilities[0], route, &commands, 0)?;
        let next = self.confirm(state, route, likeliest, &commands, steering)?;
        self.best_case(&next, fitter).map(|best_case| (next, best_case))
    }

    /// The fewest placeholders found with which `attempt` succeeds.
    fn force_pick<T>(
        &mut self,
        state: &ReplayState<'a>,
        route: &Route,
        wanted: &[SocketShare],
        cache: &mut SteeringCache,
        attempt: &mut dyn FnMut(&mut Self, Steering) -> Option<T>,
    ) -> Option<T> {
        let problem = self.task.problem;
        let node = self.task.hardware();
        let cluster = problem.cluster;
        if wanted.is_empty()
            || !cluster.release.reserves_gpus()
            || (self.refusal.is_some() && !self.steerable)
        {
            return None;
        }
        let kind = route.tenant.gpu_type.as_ref().or(node.gpus.first().map(|gpu| &gpu.kind));
        let taken =
            placeholders::out_of_reach(problem, self.task.node, route, &state.possibilities[0]);
        let idle = node.gpus_where(|gpu| Some(&gpu.kind) == kind).without(&taken.gpus);
        let free = node.socket_ids().zip(node.split(&node.usable_cores().without(&taken.cores)));
        let free = free.map(|(socket, cores)| SocketShare {
            gpus: node.gpus_on(socket).within(&idle).len(),
            cores,
        });
        let free = free.collect_vec();
        let kind = kind.map(|kind| cluster.settings.reservable_as(kind));
        // Cores come off the fullest socket, so the one that is to give most can often be left as
        // it is.
        let used = (0..wanted.len()).filter(|&socket| wanted[socket].cores > 0);
        let used = used.sorted_by_key(|&socket| wanted[socket].cores).collect_vec();
        let actions = |recipe: &Recipe| {
            let mut actions =
                isolate(&free, wanted, &used[..recipe.trimmed], route.tenant.gpu_type.is_some());
            actions.retain(|action| !recipe.dropped.contains(&action.number()));
            actions
        };
        let mut attempt = |recipe: &Recipe| {
            let steering = steering(&actions(recipe), recipe.in_scratch, |count| {
                Some(GpuCount { kind: kind.clone()?, count })
            });
            (!steering.placeholders.is_empty()).then(|| attempt(self, steering)).flatten()
        };
        let fullest_first = free
            .iter()
            .zip(wanted)
            .filter(|(free, _)| free.cores > 0)
            .sorted_by_key(|(free, _)| Reverse(free.cores));
        let socket_shapes = fullest_first.map(|(free, wanted)| SocketShape {
            has_gpus: free.gpus > 0,
            has_surplus_gpus: free.gpus > wanted.gpus,
            has_surplus_cores: free.cores > wanted.cores,
            wanted: wanted.gpus + usize::from(wanted.cores > 0),
        });
        let known = cache.0.entry(socket_shapes.collect()).or_default();
        if let Some(found) =
            known.iter().filter(|recipe| recipe.trimmed <= used.len()).find_map(&mut attempt)
        {
            return Some(found);
        }

        let in_full = |trimmed| Recipe { trimmed, dropped: Vec::new(), in_scratch: true };
        let mut candidates =
            [0, used.len().saturating_sub(1), used.len()].into_iter().dedup().map(in_full);
        let (mut recipe, mut found) =
            candidates.find_map(|recipe| attempt(&recipe).map(|found| (recipe, found)))?;
        // A placeholder for a whole socket can want more default memory than is free, so the
        // scratch partition goes last.
        for dropped in
            actions(&recipe).iter().filter_map(Action::held).rev().map(Some).chain([None])
        {
            let mut simpler = recipe.clone();
            simpler.dropped.extend(dropped);
            simpler.in_scratch = dropped.is_some();
            if let Some(still) = attempt(&simpler) {
                recipe = simpler;
                found = still;
            }
        }
        known.push(recipe);
        Some(found)
    }
}

impl Action {
    fn number(&self) -> usize {
        let (Self::Hold(number, _) | Self::Release(number)) = *self;
        number
    }

    fn held(&self) -> Option<usize> {
        matches!(self, Self::Hold(..)).then(|| self.number())
    }
}

/// Covers every socket, opens the `trimmed` ones in turn to take their surplus, and opens those
/// that are wanted.
fn isolate(
    free: &[SocketShare],
    wanted: &[SocketShare],
    trimmed: &[usize],
    trims_gpus: bool,
) -> Vec<Action> {
    let mut actions = Vec::new();
    let mut covers = vec![None; free.len()];
    let hold = |actions: &mut Vec<Action>, gpus, cores| {
        actions.push(Action::Hold(actions.len(), SocketShare { gpus, cores }));
        Some(actions.len() - 1)
    };
    // With a GPU, a placeholder lands on the fullest socket that has one. Without, it takes what is
    // left.
    let open = (0..free.len())
        .filter(|&socket| free[socket].cores > 0)
        .sorted_by_key(|&socket| Reverse(free[socket].cores));
    let (with_gpus, without): (Vec<_>, Vec<_>) = open.partition(|&socket| free[socket].gpus > 0);
    for socket in with_gpus {
        covers[socket] = hold(&mut actions, 1, free[socket].cores);
    }
    if !without.is_empty() {
        let cover = hold(&mut actions, 0, without.iter().map(|&socket| free[socket].cores).sum());
        without.into_iter().for_each(|socket| covers[socket] = cover);
    }
    for &socket in trimmed.iter().filter(|&&socket| free[socket].cores > wanted[socket].cores) {
        let surplus = free[socket].cores - wanted[socket].cores;
        let gpus = if trims_gpus {
            free[socket].gpus.saturating_sub(wanted[socket].gpus).min(surplus)
        } else {
            0
        };
        actions.extend(covers[socket].map(Action::Release));
        hold(&mut actions, gpus, surplus);
        covers[socket] = hold(&mut actions, 0, wanted[socket].cores);
    }
    let opened = covers.iter().zip(wanted).filter(|(_, share)| share.cores > 0);
    actions.extend(opened.filter_map(|(cover, _)| cover.map(Action::Release)));
    // One that goes before anything else is made has no effect.
    while let Some(last) = actions
        .iter()
        .rev()
        .find_map(Action::held)
        .filter(|&last| actions.contains(&Action::Release(last)))
    {
        actions.retain(|action| action.number() != last);
    }
    actions
}

fn steering(
    actions: &[Action],
    in_scratch: bool,
    gpus: impl Fn(usize) -> Option<GpuCount>,
) -> Steering {
    let placeholders = actions.iter().filter_map(|action| {
        let &Action::Hold(number, share) = action else { return None };
        let released = actions.iter().position(|action| *action == Action::Release(number));
        let deleted_before = released
            .map_or(0, |released| 1 + actions[released..].iter().filter_map(Action::held).count());
        let amount = Amount {
            cores: share.cores,
            gpus: gpus(share.gpus).filter(|_| share.gpus > 0),
            shards: None,
            spelling: Spelling::PerNode,
        };
        Some(Placeholder { amount, deleted_before })
    });
    Steering { placeholders: placeholders.collect(), spelling: Spelling::PerNode, in_scratch }
}
