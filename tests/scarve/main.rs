//! One test binary, because each further one would link HiGHS again.

mod auditing;
mod bad_input;
mod conflicts;
mod examples;
mod explaining;
mod history;
mod library;
mod live;
mod manual;
mod planning;
mod properties;
mod reading;
mod real_slurm;
mod released;
mod releases;
mod replacing;
mod reports;
mod script;
mod shipping;
mod show;
mod sites;
mod studying;
mod support;
mod tickets;
mod transcript;
