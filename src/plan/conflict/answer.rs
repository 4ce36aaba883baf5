//! The whole answer when there is no placement.

use itertools::chain;

use super::repair::{self, Repair};
use super::separate;
use crate::plan::limits::SHARE_FOR_CONFLICTS;
use crate::plan::{Failure, Outcome, Plan, Planner, Progress, SearchOptions, UndecidedReason};
use crate::request::{Batch, Problem};

pub(in crate::plan) fn explain(
    planner: &Planner<'_>,
    batch: &Batch,
    problem: &Problem<'_>,
    failure: Failure,
    options: SearchOptions<'_>,
) -> Outcome {
    let repairs = |find: &mut dyn FnMut() -> Vec<Repair>| {
        if !options.repairs {
            return Vec::new();
        }
        (options.watcher)(Progress::Repairs);
        let repairs = find();
        tracing::info!("repairs: {} found", repairs.len());
        log_time_limit(planner);
        repairs
    };
    match failure {
        Failure::Infeasible(proof) => {
            tracing::info!("plan: infeasible, by {}", proof.stage.in_words());
            (options.watcher)(Progress::Conflict);
            let share = if options.repairs { SHARE_FOR_CONFLICTS } else { 1.0 };
            let first = Planner { deadline: planner.deadline.share(share), ..*planner };
            let mut conflicts = separate::conflicts(&first, problem, proof);
            log_time_limit(&first);
            let repairs = repairs(&mut || repair::of_conflicts(planner, batch, &mut conflicts));
            // One conflict that is a proof is enough.
            let is_proof = |one: &super::Conflict| one.undecided(problem).is_none();
            let conflict = conflicts.remove(conflicts.iter().position(is_proof).unwrap_or(0));
            match conflict.undecided(problem) {
                Some(undecided) => Outcome::Unknown { undecided, repairs },
                None => Outcome::Infeasible { conflict, others: conflicts, repairs },
            }
        }
        Failure::Unknown(undecided) => {
            tracing::info!("plan: unknown");
            let repairs = match undecided.why {
                UndecidedReason::NoCommandFound => {
                    repairs(&mut || repair::of_refusal(planner, batch, &undecided.requests))
                }
                _ => Vec::new(),
            };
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
            Outcome::Infeasible { conflict, others, repairs } => {
                let ways_out = chain([conflict], others).flat_map(|one| &mut one.ways_out);
                ways_out.chain(repairs).collect()
            }
            Outcome::Unknown { repairs, .. } => repairs.iter_mut().collect(),
            Outcome::Placed(_) => self.alternatives.iter_mut().collect(),
        }
    }
}
