//! What forbids a job, and how Slurm reports it.

use super::Submission;

use crate::cluster::Warning;

/// Something that keeps a job from running, and how Slurm reports it.
#[derive(Clone, Debug)]
pub(crate) struct Bar {
    pub cause: Warning,
    pub response: Response,
    /// It may go away with nobody changing the job or the site's rules.
    pub passes: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Response {
    Error(&'static str),
    /// The job is taken, and waits with this reason.
    Reason(String),
}

/// What the controller has against a job, and what the state leaves open about it.
#[derive(Default)]
pub(crate) struct Checked {
    pub bars: Vec<Bar>,
    pub doubts: Vec<Warning>,
}

impl Bar {
    pub fn lasting(cause: Warning, response: Response) -> Self {
        Self { cause, response, passes: false }
    }
}

impl Submission<'_> {
    /// `EnforcePartLimits` decides whether a job beyond a partition's limit is rejected or left
    /// pending.
    pub(super) fn over_limit(&self, reason: &str, error: &'static str) -> Response {
        if self.cluster.settings.enforces_partition_limits {
            Response::Error(error)
        } else {
            Response::Reason(reason.into())
        }
    }
}
