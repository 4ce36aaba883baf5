//! Plans Slurm reservations of cores and GPUs, and gives the `scontrol` commands that make them.
//!
//! ```
//! use std::time::Duration;
//!
//! let state = scarve::State::parse("cluster.txt", include_str!("../examples/cluster.txt"))?;
//! let requests = "reservations: {gateway: {users: llmgw, gpus: 'h200:4', cores: 48}}";
//! let plan = state.plan("requests.yaml", requests, Duration::from_secs(30))?;
//!
//! assert_eq!(plan.status(), scarve::Status::Placed);
//! assert!(plan.commands()[0].starts_with("scontrol create reservation"));
//! # Ok::<(), scarve::Error>(())
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod api;
mod audit;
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
mod solver;
mod study;
mod wording;

pub use api::{Error, Plan, State, Status};
