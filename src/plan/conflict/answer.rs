//! The whole answer when there is no placement.

use super::repair::{self, Repair};
use crate::plan::{Failure, Outcome, Plan, Planner, Progress, SearchOptions, UndecidedReason};
use crate::request::{Batch, Problem};
use crate::wording::counted;

pub(in crate::plan) fn explain(
    planner: &Planner<'_>,
    batch: &Batch,
    problem: &Problem<'_>,
    failure: Failure,
    options: SearchOptions<'_>,
) -> Outcome {
    let repairs = |suspects: &[String]| {
        if !options.repairs {
            return Vec::new();
        }
        (options.watcher)(Progress::Repairs);
        let repairs = repair::find(planner, batch, suspects);
        tracing::info!("repairs: {} found", repairs.len());
        log_time_limit(planner);
        repairs
    };
    match failure {
        Failure::Infeasible(proof) => {
            tracing::info!("plan: infeasible, by {}", proof.stage.in_words());
            (options.watcher)(Progress::Conflict);
            let conflict = super::find(planner, problem, proof);
            tracing::info!("conflict: {}", counted(conflict.needs.len(), "request"));
            log_time_limit(planner);
            let repairs = repairs(&conflict.requests());
            match conflict.undecided(problem) {
                Some(undecided) => Outcome::Unknown { undecided, repairs },
                None => Outcome::Infeasible { repairs, conflict, others: Vec::new() },
            }
        }
        Failure::Unknown(undecided) => {
            tracing::info!("plan: unknown");
            let could_repair = undecided.why == UndecidedReason::NoCommandFound;
            let repairs = if could_repair { repairs(&undecided.requests) } else { Vec::new() };
            Outcome::Unknown { undecided, repairs }
        }
    }
}

fn log_time_limit(planner: &Planner<'_>) {
    if planner.deadline.has_passed() {
        tracing::info!("limit: the time ran out during that search");
    }
}

impl Plan {
    /// Every change that it offers.
    pub fn repairs_mut(&mut self) -> Vec<&mut Repair> {
        match &mut self.outcome {
            Outcome::Infeasible { repairs, .. } | Outcome::Unknown { repairs, .. } => {
                repairs.iter_mut().collect()
            }
            Outcome::Placed(_) => self.alternatives.iter_mut().collect(),
        }
    }
}
