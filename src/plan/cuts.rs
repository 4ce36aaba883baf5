//! What replays have taught, as cuts for the solver and as causes for the admin.

use std::cell::OnceCell;
use std::collections::HashMap;

use itertools::Itertools;
use rayon::prelude::*;

use super::commands::realise::{Obstacle, Realised, Realiser};
use super::commands::route::{Route, Tactic};
use super::commands::steer::{NodeTask, SteeringCache};
use super::{Undecided, UndecidedReason};
use crate::cluster::NodeId;
use crate::controller::Refusal;
use crate::request::{DemandId, Problem};
use crate::solver::{Assignment, Cut, EquivalentNodes, Fitter, Tenant};

/// How many obstacles an `unknown` names.
const MOST_CAUSES: usize = 4;
/// Tenants that have failed together on this many kinds of node are tried on all the others.
const FAILURES_BEFORE_SCREENING: usize = 3;

#[derive(Default)]
pub(super) struct ReplayCuts {
    pub cuts: Vec<Cut>,
    refusals: Vec<(Vec<DemandId>, Refusal)>,
    /// On how many kinds of node each set of tenants has failed.
    failures: HashMap<Vec<Tenant>, usize>,
    equivalent: OnceCell<EquivalentNodes>,
}

impl ReplayCuts {
    pub fn learn_costs(
        &mut self,
        problem: &Problem<'_>,
        assignment: &Assignment,
        realised: &Realised,
    ) {
        for (&node, (tenants, _)) in
            assignment.nodes.iter().filter(|(node, (_, expected))| realised.costs[node] > *expected)
        {
            let nodes =
                self.equivalent.get_or_init(|| EquivalentNodes::of(problem)).to(node).to_vec();
            self.cuts.push(Cut {
                nodes,
                tenants: tenants.clone(),
                cost: Some(realised.costs[&node]),
            });
        }
    }

    pub fn learn(
        &mut self,
        realiser: &Realiser<'_>,
        assignment: &Assignment,
        obstacles: Vec<Obstacle>,
    ) {
        let equivalent = self.equivalent.get_or_init(|| EquivalentNodes::of(realiser.problem));
        let distinct = obstacles
            .into_iter()
            .unique_by(|(node, _)| (equivalent.to(*node)[0], &assignment.nodes[node].0));
        let fitter = || Fitter::new(&realiser.catalogue);
        let fewest =
            distinct.collect_vec().into_par_iter().map_init(fitter, |fitter, (node, mut why)| {
                // The fewer tenants a cut names, the more choices it rules out.
                let mut tenants = assignment.nodes[&node].0.clone();
                for tenant in tenants.clone() {
                    let rest =
                        tenants.iter().filter(|other| **other != tenant).cloned().collect_vec();
                    if let Some(still) =
                        (!rest.is_empty()).then(|| refusal(realiser, fitter, node, &rest)).flatten()
                    {
                        (tenants, why) = (rest, still);
                    }
                }
                (node, tenants, why)
            });
        let mut found: Vec<_> = fewest.collect();
        for position in 0..found.len() {
            let (node, tenants, _) = found[position].clone();
            let failures = self.failures.entry(tenants.clone()).or_default();
            *failures += 1;
            if *failures == if tenants.len() == 1 { 1 } else { FAILURES_BEFORE_SCREENING }
                && tenants.len() <= 2
            {
                let others = equivalent
                    .groups
                    .par_iter()
                    .filter(|group| !group.contains(&node))
                    .map(|group| group[0]);
                let screened = others.map_init(fitter, |fitter, other| {
                    fitter.fits(other, &tenants)?;
                    Some((other, tenants.clone(), refusal(realiser, fitter, other, &tenants)?))
                });
                found.extend(screened.flatten().collect::<Vec<_>>());
            }
        }
        for (node, tenants, refusal) in found {
            self.refusals.push((tenants.iter().map(|tenant| tenant.demand).collect(), refusal));
            self.cuts.push(Cut { nodes: equivalent.to(node).to_vec(), tenants, cost: None });
        }
    }

    pub fn doubt(&self, problem: &Problem<'_>) -> Undecided {
        let is_unmodelled =
            |(_, refusal): &(_, Refusal)| matches!(refusal, Refusal::NotModelled(_));
        let all_unmodelled = !self.refusals.is_empty() && self.refusals.iter().all(is_unmodelled);
        let causes = self.refusals.iter().map(|(demands, refusal)| {
            refusal.cause().rule.says(format!(
                "{}: {}",
                problem.names(demands).join(" with "),
                refusal.cause().message
            ))
        });
        let demands = self
            .refusals
            .iter()
            .flat_map(|(demands, _)| demands)
            .copied()
            .sorted()
            .dedup()
            .collect_vec();
        let why = if all_unmodelled {
            UndecidedReason::NotModelled
        } else {
            UndecidedReason::NoCommandFound
        };
        Undecided::because(
            why,
            problem.names(&demands),
            causes.unique().take(MOST_CAUSES).collect(),
        )
    }
}

/// Why the node cannot have these tenants, in any order.
fn refusal(
    realiser: &Realiser<'_>,
    fitter: &mut Fitter<'_>,
    node: NodeId,
    tenants: &[Tenant],
) -> Option<Refusal> {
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
