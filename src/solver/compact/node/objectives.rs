//! The rows that measure what a node has left, for the objectives that depend on that.

use good_lp::{Expression, Variable};

use super::{Holder, NodeModel, RequestClaim};
use crate::cluster::{CoreSet, GpuSet, Holding, Schedule};
use crate::request::Objective;
use crate::solver::compact::program::{Program, number};

impl NodeModel<'_> {
    /// Adds a variable that is at least the node's cost. An opening cost needs none.
    pub(super) fn add_cost(&self, program: &mut Program, objective: Objective) -> Option<Variable> {
        if objective == Objective::StrandedGpus {
            return Some(self.add_stranded_gpus(program));
        }
        assert!(!objective.depends_on_leftover(), "{objective:?} needs its rows here");
        None
    }

    /// Whether something with this schedule is in force when the leftover is measured.
    fn covers_latest_start(&self, schedule: &Schedule) -> bool {
        schedule.covers(self.problem.latest_start(), &self.problem.cluster.clock)
    }

    /// How many of these GPUs and of these cores no claim takes at the latest start.
    fn unreserved(&self, gpus: &GpuSet, cores: &CoreSet) -> (Expression, Expression) {
        let mut gpus_left = Expression::from(number(gpus.len()));
        let mut cores_left = Expression::from(number(cores.len()));
        for claim in &self.claims {
            let schedule = match claim.holder {
                Holder::Request { demand, .. } => &demand.schedule,
                Holder::Existing(held, _) => &held.schedule,
            };
            if !self.covers_latest_start(schedule) {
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
            if demand.request.shape.locks_gpus() && self.covers_latest_start(&demand.schedule) {
                program.at_most(number(self.node.gpus.len()) * x, stranded);
            }
        }
        stranded
    }
}
