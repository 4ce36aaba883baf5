//! Plans Slurm reservations of cores and GPUs, and gives the `scontrol` commands that make them.
//!
//! A [`State`] is a cluster at one moment. [`State::plan`] turns it and a file of requests into an
//! integer program over each node's cores, memory and GPUs, and solves that by branch and price
//! on [HiGHS](https://highs.dev). The commands of a placement are then replayed on a model of
//! slurmctld, and what fails there goes back to the solver as a cut. [`State::explain`],
//! [`State::capacity`] and [`State::audit`] are the commands of the same names.
//!
//! ```
//! use std::time::Duration;
//!
//! let state = scarve::State::parse("cluster.txt", include_str!("../examples/cluster.txt"))?;
//! let requests = "reservations: {gateway: {users: llmgw, gpus: 'h200:4', cores: 48}}";
//! let plan = state.plan("requests.yaml", requests, Duration::from_secs(30))?;
//!
//! assert_eq!(plan.status(), scarve::Status::Placed);
//! assert_eq!(plan.placements()[0].gpu_ids.len(), 4);
//! assert!(plan.commands()[0].starts_with("scontrol create reservation"));
//! # Ok::<(), scarve::Error>(())
//! ```
//!
//! The feature `cli`, which is on by default, only adds what the `scarve` command needs.

#![forbid(unsafe_code)]
#![warn(missing_docs)]
// Snapshots, exports and what-if studies are reached only through the command.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod api;
mod audit;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod cluster;
mod command;
mod controller;
mod deadline;
mod explain;
mod input;
mod plan;
mod planning;
mod replace;
mod report;
mod request;
mod scheduler;
mod search;
mod solver;
mod study;
mod wording;
mod workload;

/// The example in the manual is compiled and run with the other documentation tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Manual;

pub use api::{
    Answer, Audit, AuditOptions, AuditVerdict, Capacity, CapacityOptions, Count, Error,
    ExplainOptions, Explanation, Finding, Fix, Placement, Plan, PlanOptions, ReadOptions, Severity,
    Solver, State, Status, Verdict, Warning,
};
