//! Short answers, for searches that ask about many batches.

use super::limits::is_small_batch;
use super::place::Purpose;
use super::starts::FitVerdict;
use super::{Placed, Planner, conflict, preferences};
use crate::request::Batch;
use crate::solver::SolveMode;

impl Planner<'_> {
    /// A replayed and checked placement, if one is found: thoroughly on few nodes, and with a fixed
    /// effort on many.
    pub fn trial(&self, batch: &Batch) -> Option<Placed> {
        if self.deadline.has_passed() {
            return None;
        }
        let purpose =
            if is_small_batch(&self.problem(batch)) { Purpose::Repair } else { Purpose::Trial };
        self.placed(batch, SolveMode::Fit, purpose).ok()
    }

    /// Whether the model alone has room for the required requests, unless time runs out. A no is a
    /// proof.
    pub fn admits(&self, batch: &Batch) -> Option<bool> {
        let dated = preferences::date_by_date(self.cluster, batch);
        match conflict::fits(self, &self.problem(dated.as_ref().unwrap_or(batch))).0 {
            FitVerdict::Yes(_) => Some(true),
            FitVerdict::No(_) => Some(false),
            FitVerdict::Unsure(_) => None,
        }
    }
}
