//! The rows that measure what a node has left, for the objectives that depend on that.

use good_lp::{Expression, Variable};

use super::{Holder, NodeModel, RequestClaim};
use crate::cluster::{CoreSet, GpuSet, Holding, Schedule};
use crate::request::{Demand, Objective};
use crate::solver::compact::program::{Program, number};

impl NodeModel<'_> {
    /// Adds a variable that is at least the node's cost. An opening cost needs none.
    pub(super) fn add_cost(&self, program: &mut Program, objective: Objective) -> Option<Variable> {
        match objective {
            Objective::StrandedGpus => Some(self.add_stranded_gpus(program)),
            Objective::LostCapacity => self.add_lost_capacity(program),
            Objective::Nodes => None,
        }
    }

    /// Each step of the job mix is worth its GPUs while the node has room for it.
    ///
    /// - For GPUs, cores and memory, `reached` implies `sum taken * x <= spare - needed`.
    /// - `usable before - sum worth * reached <= lost`.
    fn add_lost_capacity(&self, program: &mut Program) -> Option<Variable> {
        let problem = self.problem;
        let is_minimised = problem.objectives.contains(&Objective::LostCapacity);
        let spare =
            is_minimised.then(|| problem.cluster.spare(self.id, problem.latest_start()))??;
        self.topic(program, "count_lost");
        let active = self.requests().filter(|one| self.is_active(one.demand));
        // `most` is what all the requests could take, so a step that is not reached binds nothing.
        let require = |reached: Variable,
                       needed: usize,
                       spare: usize,
                       taken: &dyn Fn(&RequestClaim<'_, '_>) -> usize,
                       program: &mut Program| {
            let amounts = active
                .clone()
                .map(|one| (if one.demand.shape.whole_node { spare } else { taken(&one) }, one.x));
            let most: usize = amounts.clone().map(|(amount, _)| amount).sum();
            if needed > 0 && needed + most > spare {
                let total: Expression = amounts.map(|(amount, x)| number(amount) * x).sum();
                program.at_most(total + number(needed + most - spare) * reached, number(most));
            }
        };
        let mut usable = Expression::default();
        for (position, step) in spare.steps().iter().enumerate() {
            let reached = program.binary(|| format!("{}.{position}", self.name("fits_job")));
            let kind = step.gpu_type.map(|slot| &spare.gpu_types()[slot]);
            let gpus = |one: &RequestClaim<'_, '_>| {
                let is_of_kind = kind.is_none() || one.candidate.tenant.gpu_type.as_ref() == kind;
                if is_of_kind { one.demand.shape.gpu_count() } else { 0 }
            };
            let cores = |one: &RequestClaim<'_, '_>| {
                one.demand.shape.cores.next_multiple_of(problem.core_multiple(self.node))
            };
            let memory =
                |one: &RequestClaim<'_, '_>| one.demand.shape.memory.unwrap_or_default().0 as usize;
            let spare_gpus = step.gpu_type.map_or(spare.gpus.iter().sum(), |slot| spare.gpus[slot]);
            require(reached, step.gpus, spare_gpus, &gpus, program);
            require(reached, step.cores, spare.cores, &cores, program);
            require(reached, step.memory.0 as usize, spare.memory.0 as usize, &memory, program);
            usable += number(step.worth) * reached;
        }
        let lost = program.integer(spare.usable, || self.name("lost"));
        program.at_most(number(spare.usable) - usable, lost);
        Some(lost)
    }

    /// Whether something with this schedule is in force when the leftover is measured.
    fn covers_latest_start(&self, schedule: &Schedule) -> bool {
        schedule.covers(self.problem.latest_start(), &self.problem.cluster.clock)
    }

    fn is_active(&self, demand: &Demand<'_>) -> bool {
        demand.schedules().any(|schedule| self.covers_latest_start(schedule))
    }

    /// How many of these GPUs and of these cores no claim takes at the latest start.
    fn unreserved(&self, gpus: &GpuSet, cores: &CoreSet) -> (Expression, Expression) {
        let mut gpus_left = Expression::from(number(gpus.len()));
        let mut cores_left = Expression::from(number(cores.len()));
        for claim in &self.claims {
            let is_active = match claim.holder {
                Holder::Request { demand, .. } => self.is_active(demand),
                Holder::Existing(held, _) => self.covers_latest_start(&held.schedule),
            };
            if !is_active {
                continue;
            }
            gpus_left -= match claim.holder {
                Holder::Request { demand, x, .. } if demand.shape.whole_node => {
                    number(gpus.len()) * x
                }
                _ => claim.gpus_among(gpus),
            };
            cores_left -= self.cores_among(claim, cores);
        }
        (gpus_left, cores_left)
    }

    /// An unreserved GPU needs an unreserved core on its socket to drive it.
    ///
    /// - On each socket, `driven <= unreserved cores` and `unreserved GPUs - driven <= stranded`.
    /// - A whole node that was asked for without GPUs strands them all: `GPUs * x <= stranded`.
    fn add_stranded_gpus(&self, program: &mut Program) -> Variable {
        let mut known = Holding::default();
        for (held, hidden_ids) in self.problem.cluster.hidden_ids_on(self.id) {
            if self.covers_latest_start(&held.schedule) {
                known.add(&hidden_ids.known);
            }
        }
        self.topic(program, "count_stranded");
        let mut total = Expression::default();
        for (gpus, near) in self.node.neighbourhoods() {
            let gpus = gpus.without(&known.gpus);
            let (gpus_left, cores_left) = self.unreserved(&gpus, &near.without(&known.cores));
            let name = |what: &str| format!("{}.gpus_{gpus}", self.name(what));
            let has_core = program.binary(|| name("has_core"));
            let driven = program.integer(gpus.len(), || name("driven"));
            let stranded = program.integer(gpus.len(), || name("stranded"));
            // Existing reservations can be double-booked, which makes the count of cores negative.
            // `has_core` switches the row off in that case.
            let big_m = number(self.claims.len() * self.node.core_count());
            program.at_most(driven, cores_left + big_m * (1 - has_core));
            program.at_most(driven, number(gpus.len()) * has_core);
            program.at_most(gpus_left - driven, stranded);
            total += stranded;
        }
        let stranded = program.integer(self.node.gpus.len(), || self.name("stranded"));
        program.at_most(total, stranded);
        for RequestClaim { demand, x, .. } in self.requests() {
            if demand.request.shape.locks_gpus() && self.is_active(demand) {
                program.at_most(number(self.node.gpus.len()) * x, stranded);
            }
        }
        stranded
    }
}
