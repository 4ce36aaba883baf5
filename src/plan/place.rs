//! Solve, replay, cut and solve again, until the controller would make what the solver chose.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::realise::{Obstacle, Realised, Realiser};
use super::route::Route;
use super::starts::Verdict;
use super::steer::Task;
use super::{Doubt, Why};
use crate::cluster::NodeId;
use crate::controller::Refusal;
use crate::request::{DemandId, Problem};
use crate::solver::{self, Aim, Assignment, Cut, Deadline, Goal, Likeness, Solved, Tenant};

/// Once there is a plan, how many more solves may go into a better one.
const MOST_IMPROVEMENTS: usize = 40;
/// How many obstacles an `unknown` names.
const MOST_CAUSES: usize = 4;

pub(super) struct Layout {
    pub realised: Realised,
    pub optimal: bool,
}

pub(super) enum Placing {
    Placed(Layout),
    Infeasible,
    Unknown(Doubt),
}

impl Placing {
    pub fn verdict(self, problem: &Problem<'_>) -> Verdict {
        match self {
            Self::Placed(Layout { realised, .. }) => {
                let is_placed = |name: &str| realised.placements.iter().any(|placement| placement.request == name);
                Verdict::with(problem.demands.iter().filter(|demand| is_placed(demand.name())))
            }
            Self::Infeasible => Verdict::No,
            Self::Unknown(doubt) => Verdict::Unsure(doubt),
        }
    }
}

pub(super) fn place(problem: &Problem<'_>, aim: Aim, deadline: Deadline) -> Placing {
    let mut lessons =
        Lessons { problem, deadline, cuts: Vec::new(), refusals: Vec::new(), screened: HashSet::new(), kinds: None };
    let (mut bound, mut best, mut improvements) = (None, None::<(Vec<usize>, Realised)>, 0);
    let out_of_time = loop {
        let (assignment, proved) = match solver::solve(problem, aim, &lessons.cuts, deadline) {
            Solved::Optimal(assignment) => (assignment, true),
            Solved::Feasible(assignment) => (assignment, false),
            // A failed replay proves nothing, so only the model without cuts can say no.
            Solved::Infeasible if lessons.cuts.is_empty() => return Placing::Infeasible,
            Solved::Infeasible => break false,
            Solved::Unknown => break true,
        };
        let expected = assignment.score.iter().map(|(_, cost)| *cost).collect_vec();
        if proved && lessons.cuts.is_empty() {
            // Locality is a tie-break, and no part of the objective.
            bound = Some(
                assignment.score.iter().filter(|(goal, _)| *goal != Goal::Split).map(|(_, cost)| *cost).collect_vec(),
            );
        }
        if best.as_ref().is_some_and(|(score, _)| *score <= expected) {
            break false;
        }
        match (Realiser { problem, assignment: &assignment, optimise: aim == Aim::Best, deadline }).run() {
            Ok(realised) => {
                let score = achieved(&assignment, &realised);
                let as_expected = score <= expected;
                if !as_expected {
                    lessons.learn_costs(&assignment, &realised);
                }
                best = best.filter(|(lowest, _)| *lowest <= score).or(Some((score, realised)));
                if as_expected {
                    break false;
                }
            }
            Err(obstacles) => obstacles.into_iter().for_each(|obstacle| lessons.learn(obstacle)),
        }
        improvements += usize::from(best.is_some());
        if deadline.has_passed() || improvements > MOST_IMPROVEMENTS {
            break deadline.has_passed();
        }
    };
    match best {
        Some((score, realised)) => {
            let optimal = bound.is_some_and(|bound| score[..bound.len()] <= bound[..]);
            Placing::Placed(Layout { realised, optimal })
        }
        None if out_of_time => Placing::Unknown(Doubt::time_limit()),
        None => Placing::Unknown(lessons.doubt()),
    }
}

/// The solver's score, with each node's replayed cost in place of the expected one.
fn achieved(assignment: &Assignment, realised: &Realised) -> Vec<usize> {
    let score = assignment.score.iter().map(|&(goal, total)| {
        let part = |cost: &solver::NodeCost| match goal {
            Goal::StrandedGpus => cost.stranded_gpus,
            Goal::Split => cost.split,
            Goal::LeftOut(_) | Goal::Nodes => 0,
        };
        let expected: usize = assignment.nodes.values().map(|(_, cost)| part(cost)).sum();
        total - expected + realised.costs.values().map(part).sum::<usize>()
    });
    score.collect()
}

/// What failed replays have taught, as cuts for the solver and as causes for the admin.
struct Lessons<'a, 'r> {
    problem: &'r Problem<'a>,
    deadline: Deadline,
    cuts: Vec<Cut>,
    refusals: Vec<(Vec<DemandId>, Refusal)>,
    /// Tenants that have been tried alone on every kind of node.
    screened: HashSet<Tenant>,
    /// The nodes, grouped with those that the controller cannot tell from them.
    kinds: Option<Vec<Vec<NodeId>>>,
}

impl Lessons<'_, '_> {
    fn kinds(&mut self) -> &[Vec<NodeId>] {
        let problem = self.problem;
        self.kinds.get_or_insert_with(|| {
            let kinds: HashMap<_, _> =
                problem.cluster.nodes.ids().into_group_map_by(|&node| Likeness::of(problem, node));
            kinds.into_values().sorted().collect()
        })
    }

    fn alike(&mut self, node: NodeId) -> Vec<NodeId> {
        self.kinds().iter().find(|kind| kind.contains(&node)).cloned().unwrap_or_default()
    }

    fn learn_costs(&mut self, assignment: &Assignment, realised: &Realised) {
        for (&node, (tenants, expected)) in &assignment.nodes {
            let cost = realised.costs[&node];
            if Task::rank(self.problem, cost) > Task::rank(self.problem, *expected) {
                let alike = self.alike(node);
                self.cuts.extend(alike.into_iter().map(|node| Cut::Costs { node, tenants: tenants.clone(), cost }));
            }
        }
    }

    fn learn(&mut self, Obstacle { placements, mut refusal }: Obstacle) {
        let mut tenants = placements.iter().map(|(_, tenant)| tenant.clone()).unique().collect_vec();
        let Ok(node) = placements.iter().map(|(node, _)| *node).all_equal_value() else {
            self.refusals.push((tenants.iter().map(|tenant| tenant.demand).collect(), refusal));
            return self.cuts.push(Cut::Together(placements));
        };
        // The fewer tenants a cut names, the more choices it rules out.
        for tenant in tenants.clone() {
            let rest = tenants.iter().filter(|other| **other != tenant).cloned().collect_vec();
            if let Some(still) = self.refusal(node, &rest).filter(|_| !rest.is_empty()) {
                (tenants, refusal) = (rest, still);
            }
        }
        self.refuse(node, &tenants, refusal);
        if let [tenant] = tenants.as_slice()
            && self.screened.insert(tenant.clone())
        {
            let firsts = self.kinds().iter().filter(|kind| !kind.contains(&node)).map(|kind| kind[0]).collect_vec();
            for other in firsts.into_iter().filter(|&other| solver::fits_alone(self.problem, tenant, other)) {
                if let Some(refusal) = self.refusal(other, &tenants) {
                    self.refuse(other, &tenants, refusal);
                }
            }
        }
    }

    fn refuse(&mut self, node: NodeId, tenants: &[Tenant], refusal: Refusal) {
        let alike = self.alike(node);
        self.cuts.extend(alike.into_iter().map(|node| Cut::Refused { node, tenants: tenants.to_vec() }));
        self.refusals.push((tenants.iter().map(|tenant| tenant.demand).collect(), refusal));
    }

    fn refusal(&self, node: NodeId, tenants: &[Tenant]) -> Option<Refusal> {
        let with = |force_scratch| {
            let routes =
                tenants.iter().map(|tenant| Route::new(self.problem, tenant, &[node], force_scratch)).collect_vec();
            Task { problem: self.problem, node, routes: &routes, target: None, deadline: self.deadline }.run().err()
        };
        with(false).filter(|_| !Route::scratch_could_help(self.problem.cluster) || with(true).is_some())
    }

    fn doubt(&self) -> Doubt {
        let name = |&demand: &DemandId| self.problem.demands[demand].name().to_owned();
        let all_unmodelled = self.refusals.iter().all(|(_, refusal)| matches!(refusal, Refusal::NotModelled(_)));
        let causes = self.refusals.iter().map(|(demands, refusal)| {
            refusal.cause().rule.says(format!(
                "{}: {}",
                demands.iter().map(name).join(" with "),
                refusal.cause().message
            ))
        });
        Doubt {
            why: if all_unmodelled { Why::NotModelled } else { Why::NoCommandFound },
            requests: self.refusals.iter().flat_map(|(demands, _)| demands).sorted().dedup().map(name).collect(),
            causes: causes.unique().take(MOST_CAUSES).collect(),
            always_refused: matches!(
                solver::solve(self.problem, Aim::Fit, &[Cut::SocketFit], self.deadline),
                Solved::Infeasible
            ),
        }
    }
}
