//! Solve, replay, check; and when that fails, the smallest conflict and ways out.

mod check;
mod conflict;
mod enforcement;
mod existing;
mod outcome;
mod place;
mod realise;
mod repair;
mod route;
mod starts;
mod steer;
mod supply;
mod warnings;

use std::collections::BTreeSet;

use itertools::Itertools;

pub(crate) use conflict::{Conflict, Need, Part};
pub(crate) use existing::{Differences, lateness_allowed};
pub(crate) use outcome::{Doubt, Enforced, Outcome, Placed, Placement, Plan, ReadBack, Repair, Step, Totals, Why};
pub(crate) use supply::{Closure, Stock, Supply, Tally};

use crate::cluster::{Cluster, Rule};
use crate::request::{Batch, Demand, Problem, Request};
use crate::solver::{Aim, Deadline};
use place::{Layout, Placing};
use starts::{Settled, Verdict};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Planner<'a> {
    pub cluster: &'a Cluster,
    pub deadline: Deadline,
    /// Lets a `now` that running jobs block be made later and then moved to now (rule `pull-forward`).
    pub pull_forward: bool,
}

impl<'a> Planner<'a> {
    pub fn plan(&self, batch: &Batch) -> Result<Plan, Differences> {
        existing::check(self.cluster, batch)?;
        let problem = self.problem(batch);
        let outcome = match self.placed(batch) {
            Ok(placed) => Outcome::Placed(placed),
            Err(Failure::Infeasible) => {
                let conflict = conflict::find(self, &problem);
                let repairs = repair::find(self, batch, &conflict.requests());
                Outcome::Infeasible { conflict, repairs }
            }
            Err(Failure::Unknown(doubt)) => {
                let worth_trying = doubt.why == Why::NoCommandFound;
                let repairs = if worth_trying { repair::find(self, batch, &doubt.requests) } else { Vec::new() };
                Outcome::Unknown { doubt, repairs }
            }
        };
        Ok(Plan { warnings: warnings::about(&problem, &outcome), outcome })
    }

    /// The requests that are not on the cluster yet, with every `earliest` at now for the time being.
    fn problem<'b>(&self, batch: &'b Batch) -> Problem<'b>
    where
        'a: 'b,
    {
        let cluster = self.cluster;
        let demand = |request: &'b Request| {
            let start = request.fixed_start(cluster.now()).unwrap_or(cluster.now());
            let shunning = batch.requests.iter().filter(|other| other.avoids(request)).map(|other| &other.name);
            let shunned = shunning.chain(&request.apart_from).filter_map(|name| cluster.reservation(name));
            Demand {
                request,
                shape: request.shape.clone(),
                allowed: request.allowed_nodes(cluster),
                node_count: request.nodes_needed(),
                schedule: request.schedule_from(start),
                whole_from: start,
                keeps_apart: true,
                shunned: shunned.flat_map(|reservation| reservation.nodes.iter().copied()).collect(),
                optional: request.optional,
            }
        };
        let new = batch.requests.iter().filter(|request| cluster.reservation(&request.name).is_none());
        Problem { cluster, demands: new.map(demand).collect(), objectives: &batch.objectives, lifted: BTreeSet::new() }
    }

    /// Settles the starts and then places everything, with commands that replay.
    fn lay_out<'b>(&self, problem: &Problem<'b>, aim: Aim) -> Result<(Problem<'b>, Layout), Failure> {
        let verdict = |problem: &Problem<'_>, aim| place::place(problem, aim, self.deadline).verdict(problem);
        match starts::settle(problem, self.pull_forward, &verdict) {
            Settled::At(problem) => match place::place(&problem, aim, self.deadline) {
                Placing::Placed(layout) => Ok((problem, layout)),
                Placing::Infeasible => Err(Failure::Infeasible),
                Placing::Unknown(doubt) => Err(Failure::Unknown(doubt)),
            },
            Settled::Stuck(_, Verdict::Unsure(doubt)) => Err(Failure::Unknown(doubt)),
            // The starts that replayed may not be the ones that the model alone would take, and only it proves a no.
            Settled::Stuck(..) => match conflict::fits(self, problem).0 {
                Verdict::No => Err(Failure::Infeasible),
                Verdict::Unsure(doubt) => Err(Failure::Unknown(doubt)),
                Verdict::Yes(_) => {
                    let cause =
                        Rule::Pick.says("the starts that the controller accepts for some leave none for the rest");
                    let requests = problem.demands.iter().map(|demand| demand.name().to_owned()).collect();
                    Err(Failure::Unknown(Doubt::because(Why::NoCommandFound, requests, vec![cause])))
                }
            },
        }
    }

    fn placed(&self, batch: &Batch) -> Result<Placed, Failure> {
        let (problem, layout) = self.lay_out(&self.problem(batch), Aim::Best)?;
        let mut placements = layout.realised.placements;
        if let Err(fault) = check::check(self.cluster, batch, &placements) {
            let cause =
                Rule::Pick.says(format!("the plan failed scarve's own check, which is a bug in scarve: {fault}"));
            return Err(Failure::Unknown(Doubt::because(Why::NotModelled, Vec::new(), vec![cause])));
        }
        let totals = Totals::of(&problem, &placements);
        placements.extend(existing::placements(self.cluster, batch));
        let position = |name: &str| batch.requests.iter().position(|request| request.name == name);
        placements.sort_by_cached_key(|placement| (position(&placement.request), placement.node));
        let names = batch.requests.iter().map(|request| request.name.clone());
        let left_out = names.filter(|name| placements.iter().all(|placement| placement.request != *name)).collect_vec();
        Ok(Placed { placements, steps: layout.realised.steps, left_out, optimal: layout.optimal, totals })
    }
}

enum Failure {
    Infeasible,
    Unknown(Doubt),
}
