//! Tests against real Slurm daemons. They are `#[ignore]`d, and `scripts/test-slurm` runs them.

mod batches;
pub mod lab;
pub mod random;
mod scenarios;
pub mod sites;
mod tickets;
mod verify;
