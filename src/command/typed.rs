//! A command that someone typed, and what Slurm's own programs find wrong with it.

use super::{Change, JobLine, Length, ReservationLine};
use crate::cluster::{Time, Warning};

/// How the controller's errors begin.
pub(crate) const CREATE_FAILED: &str = "Error creating the reservation: ";
pub(crate) const UPDATE_FAILED: &str = "slurm_update error: ";

pub(crate) fn submission_failed(program: &str) -> &'static str {
    match program {
        "sbatch" => "sbatch: error: Batch job submission failed: ",
        "srun" => "srun: error: Unable to allocate resources: ",
        _ => "salloc: error: Job submit/allocate failed: ",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Typed {
    Create(ReservationLine),
    Update(ReservationLine),
    Submit(JobLine),
    Extend(Extension),
    /// A real command, with something in it that scarve cannot follow.
    Beyond(Warning),
}

/// `scontrol update job ID TimeLimit=...`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Extension {
    pub job: String,
    pub until: Until,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Until {
    Limit(Change, Length),
    End(Time),
}

/// A no, in Slurm's words and in scarve's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rejection {
    pub error: String,
    pub cause: Warning,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Line {
    /// Where there are faults, what was most likely meant.
    pub command: Typed,
    /// In the order in which Slurm meets them.
    pub faults: Vec<Rejection>,
    /// False if a fault leaves the meaning open.
    pub understood: bool,
}
