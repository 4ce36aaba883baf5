//! The library. The `scarve` command is built on these same calls, so both give the same results.
//!
//! Every public item here is a promise to users. New types are `#[non_exhaustive]`, and details
//! that few programs need are left to the JSON.

pub(crate) mod audit;
mod capacity;
mod error;
mod explain;
mod plan;
mod state;
mod values;

pub use audit::{Audit, AuditOptions, AuditVerdict, Finding, Severity};
pub use capacity::{Capacity, CapacityOptions, Count};
pub use error::Error;
pub use explain::{ExplainOptions, Explanation, Verdict};
pub use plan::{Placement, Plan, PlanOptions, Status};
pub use state::{ReadOptions, State};
pub use values::{Answer, Fix, Warning};

pub use crate::solver::Solver;
