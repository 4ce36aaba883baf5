//! The values that several kinds of result have.

use std::time::Duration;

use crate::cluster;

/// The time limit of every call whose options do not set one.
pub(super) const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(30);

/// The answer to a question that scarve cannot always decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// It is so.
    Yes,
    /// It is not so.
    No,
    /// scarve cannot tell.
    Unknown,
}

/// A warning or a cause, with the behaviour of Slurm that is behind it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// The id under which `docs/rules.md` lists that behaviour, such as `memory-not-held`.
    pub rule: &'static str,
    /// What it means here, in words that can change between releases.
    pub message: String,
}

impl Warning {
    pub(super) fn all(warnings: &[cluster::Warning]) -> Vec<Self> {
        let one = |warning: &cluster::Warning| Self {
            rule: warning.rule.id(),
            message: warning.message.clone(),
        };
        warnings.iter().map(one).collect()
    }
}

/// One way to put something right.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fix {
    /// What it does.
    pub summary: String,
    /// The shell lines to run, in order.
    pub commands: Vec<String>,
}
