//! Jobs that hold resources.

use super::time::YEAR;
use super::{Clock, CoreSet, GpuSet, JobId, Megabytes, NodeId, Time, TresAmounts};

/// A running or suspended job.
#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub id: JobId,
    /// `123_4`, for a task of a job array.
    pub array_task: Option<String>,
    /// `123+1`, for a component of a heterogeneous job.
    pub component: Option<String>,
    pub user: String,
    pub account: Option<String>,
    pub qos: Option<String>,
    pub partition: String,
    /// A job that was submitted with a list of reservations goes on printing all of it.
    pub reservation: Option<String>,
    pub start: Time,
    /// A job with no time limit ends a year after its start, as far as the controller is concerned.
    pub end: Time,
    pub suspended: bool,
    pub licenses: TresAmounts,
    pub shares: Vec<JobShare>,
}

/// What a job holds on one node.
#[derive(Clone, Debug)]
pub(crate) struct JobShare {
    pub node: NodeId,
    pub cores: CoreSet,
    pub gpus: GpuSet,
    /// Those of `gpus` of which it has only shards or a part under MPS.
    pub shared_gpus: GpuSet,
    pub memory: Megabytes,
}

impl Job {
    pub fn is_open_ended(&self) -> bool {
        self.end.since(self.start) >= YEAR
    }

    pub fn runs_in(&self, reservation: &str) -> bool {
        self.reservation
            .as_ref()
            .is_some_and(|list| list.split(',').any(|name| name == reservation))
    }

    /// `8812 (alice, until Mon 14:30)`.
    pub fn describe(&self, clock: &Clock) -> String {
        let end = if self.is_open_ended() {
            "no time limit".into()
        } else {
            format!("until {}", clock.say(self.end))
        };
        format!("{} ({}, {end})", self.id, self.user)
    }
}
