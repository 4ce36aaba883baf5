//! What failed replays have shown, as cuts for the solver and as causes for the admin.
//!
//! A cut says that some requests cannot be together on one kind of node, or that they cost more
//! there than the model thinks. It rests on a search for commands that may have missed some, so it
//! guides the solver and is never part of a proof.

use std::cell::OnceCell;
use std::collections::HashMap;

use itertools::Itertools;
use rayon::prelude::*;

use super::commands::realise::{Obstacle, Realised, Realiser};
use super::commands::route::{Route, Tactic};
use super::commands::split::Split;
use super::commands::steer::{NodeTask, SteeringCache};
use super::limits::{FAILURES_BEFORE_SCREENING, MAX_KINDS_SCREENED, RARE_ONE_IN};
use super::{Undecided, UndecidedReason};
use crate::cluster::NodeId;
use crate::controller::Refusal;
use crate::request::{DemandId, Problem};
use crate::solver::{Assignment, Cut, EquivalentNodes, Fitter, LogLevel, NodeCost, Tenant, log};
use crate::wording::counted;

/// How many obstacles an `unknown` names.
const MAX_CAUSES: usize = 4;

#[derive(Default)]
pub(super) struct ReplayCuts {
    pub cuts: Vec<Cut>,
    refusals: Vec<(Vec<DemandId>, Refusal)>,
    /// On how many kinds of node each set of tenants has failed.
    failures: HashMap<Vec<Tenant>, usize>,
    equivalent: OnceCell<EquivalentNodes>,
}

/// Tenants for which no commands were found on a node.
struct FailedNode {
    node: NodeId,
    tenants: Vec<Tenant>,
    refusal: Refusal,
}

impl ReplayCuts {
    /// Adds a cut for each node that has cost more in the replay than the solver expected.
    pub fn learn_costs(
        &mut self,
        problem: &Problem<'_>,
        assignment: &Assignment,
        realised: &Realised,
        log_level: LogLevel,
    ) {
        for (&node, (tenants, expected)) in &assignment.nodes {
            let cost = realised.costs[&node];
            if cost > *expected {
                let nodes = self.equivalent.get_or_init(|| EquivalentNodes::of(problem)).to(node);
                let cut = Cut { nodes: nodes.to_vec(), tenants: tenants.clone(), cost: Some(cost) };
                log!(log_level, "cut: {} costs more than expected", describe(problem, &cut));
                self.cuts.push(cut);
            }
        }
    }

    /// Adds a cut for each kind of node on which the assignment got no commands.
    pub fn learn(
        &mut self,
        realiser: &Realiser<'_>,
        assignment: &Assignment,
        obstacles: Vec<Obstacle>,
        log_level: LogLevel,
    ) {
        let problem = realiser.problem;
        let equivalent = self.equivalent.get_or_init(|| EquivalentNodes::of(problem));
        let tenants_on = |node: NodeId| &assignment.nodes[&node].0;
        let refused = obstacles.iter().flat_map(|&(node, _)| tenants_on(node));
        let refused = refused.counts_by(|tenant| tenant.demand);
        let distinct = obstacles
            .into_iter()
            .unique_by(|&(node, _)| (equivalent.to(node)[0], tenants_on(node)))
            .map(|(node, refusal)| FailedNode { node, tenants: tenants_on(node).clone(), refusal });
        let fitter = || Fitter::new(&realiser.catalogue);
        let mut failed: Vec<FailedNode> = distinct
            .collect_vec()
            .into_par_iter()
            .map_init(fitter, |fitter, one| with_fewest_tenants(realiser, fitter, one))
            .collect();

        let mut screened = Vec::new();
        for one in &failed {
            let failures = self.failures.entry(one.tenants.clone()).or_default();
            *failures += 1;
            let are_few = equivalent.groups.len() <= MAX_KINDS_SCREENED;
            let is_due = match &one.tenants[..] {
                [alone] => {
                    let nodes = problem.demands[alone.demand].fewest_nodes();
                    *failures == 1 && (are_few || refused[&alone.demand] * RARE_ONE_IN > nodes)
                }
                [_, _] => *failures == FAILURES_BEFORE_SCREENING && are_few,
                _ => false,
            };
            if is_due {
                screened.extend(screen(realiser, equivalent, one));
            }
        }
        failed.extend(screened);

        for FailedNode { node, tenants, refusal } in failed {
            let demands = tenants.iter().map(|tenant| tenant.demand).collect();
            let cut = Cut { nodes: equivalent.to(node).to_vec(), tenants, cost: None };
            log!(log_level, "cut: not {}: {}", describe(problem, &cut), refusal.cause().message);
            self.refusals.push((demands, refusal));
            self.cuts.push(cut);
        }
    }

    /// The refusals so far, as the reason why there is no plan.
    pub fn undecided(&self, problem: &Problem<'_>) -> Undecided {
        let is_unmodelled =
            |(_, refusal): &(_, Refusal)| matches!(refusal, Refusal::NotModelled(_));
        let why = if !self.refusals.is_empty() && self.refusals.iter().all(is_unmodelled) {
            UndecidedReason::NotModelled
        } else {
            UndecidedReason::NoCommandFound
        };
        let causes = self.refusals.iter().map(|(demands, refusal)| {
            let names = problem.names(demands).join(" with ");
            refusal.cause().rule.says(format!("{names}: {}", refusal.cause().message))
        });
        let demands = self.refusals.iter().flat_map(|(demands, _)| demands);
        let requests = problem.names(&demands.copied().sorted().dedup().collect_vec());
        Undecided::because(why, requests, causes.unique().take(MAX_CAUSES).collect())
    }
}

/// For the log, such as `train with serve on gpu01 and 3 nodes like it`.
fn describe(problem: &Problem<'_>, cut: &Cut) -> String {
    let names = cut.tenants.iter().map(|tenant| problem.demands[tenant.demand].name());
    let first = &problem.cluster.nodes[cut.nodes[0]].name;
    let others = match cut.nodes.len() - 1 {
        0 => String::new(),
        count => format!(" and {} like it", counted(count, "node")),
    };
    format!("{} on {first}{others}", names.format(" with "))
}

/// Drops each tenant without which the node still fails, since the fewer tenants a cut names, the
/// more choices it rules out.
fn with_fewest_tenants(
    realiser: &Realiser<'_>,
    fitter: &mut Fitter<'_>,
    mut failed: FailedNode,
) -> FailedNode {
    for tenant in failed.tenants.clone() {
        let rest = failed.tenants.iter().filter(|other| **other != tenant).cloned().collect_vec();
        if !rest.is_empty()
            && let Some(refusal) = refusal(realiser, fitter, failed.node, &rest)
        {
            failed = FailedNode { tenants: rest, refusal, ..failed };
        }
    }
    failed
}

/// Replays the same tenants on one node of every other kind, and returns those that fail too.
fn screen(
    realiser: &Realiser<'_>,
    equivalent: &EquivalentNodes,
    failed: &FailedNode,
) -> Vec<FailedNode> {
    let others = equivalent.groups.par_iter().filter(|group| !group.contains(&failed.node));
    let fitter = || Fitter::new(&realiser.catalogue);
    let results = others.map_init(fitter, |fitter, group| {
        let node = group[0];
        fitter.fits(node, &failed.tenants)?;
        let refusal = refusal(realiser, fitter, node, &failed.tenants)?;
        Some(FailedNode { node, tenants: failed.tenants.clone(), refusal })
    });
    results.flatten().collect()
}

/// Why the node cannot have these tenants, in any order.
fn refusal(
    realiser: &Realiser<'_>,
    fitter: &mut Fitter<'_>,
    node: NodeId,
    tenants: &[Tenant],
) -> Option<Refusal> {
    let alone = [(node, (tenants.to_vec(), NodeCost::default()))].into();
    if let Some(split) = Split::of(realiser.problem, &alone) {
        let parts = split.problem(realiser.problem);
        let realiser = realiser.of_parts(&parts);
        let (tenants, _) = &split.nodes(&alone)[&node];
        return refusal(&realiser, &mut Fitter::new(&realiser.catalogue), node, tenants);
    }
    let Realiser { problem, thorough, deadline, .. } = *realiser;
    let mut with = |tactic| {
        let ranked = tenants.iter().sorted_by_key(|tenant| realiser.rank(tenant.demand));
        let routes =
            ranked.map(|tenant| Route::new(problem, tenant, &[node], tactic)).collect_vec();
        NodeTask { problem, node, routes: &routes, target: None, thorough, deadline }
            .run(fitter, &mut SteeringCache::default())
            .err()
    };
    let refusals: Option<Vec<Refusal>> =
        Tactic::all(problem.cluster, &[node]).map(&mut with).collect();
    refusals?.into_iter().next()
}
