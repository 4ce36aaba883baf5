//! Explaining one command, or one job.

use std::num::NonZeroUsize;
use std::time::Duration;

use super::values::DEFAULT_TIME_LIMIT;
use super::{Error, Fix, State, Warning};
use crate::cluster::Cluster;
use crate::command::JobLine;
use crate::deadline::Deadline;
use crate::explain;
use crate::input::commands::{Words, queued_job, queued_jobs, read_line};
use crate::input::{InputError, Source};
use crate::report::explanation;
use crate::report::text::Detail;

/// The flags of `scarve explain`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExplainOptions {
    /// After this long the search for fixes ends. The default is 30 seconds.
    pub time_limit: Duration,
}

impl Default for ExplainOptions {
    fn default() -> Self {
        Self { time_limit: DEFAULT_TIME_LIMIT }
    }
}

impl State {
    /// Says what Slurm does with a line of `scontrol`, `sbatch`, `srun` or `salloc`.
    pub fn explain(
        &self,
        command: &str,
        options: &ExplainOptions,
    ) -> Result<Explanation<'_>, Error> {
        Words::of_text(&Source::new("the command", command))
            .and_then(|words| self.explain_words(&words, options))
            .map_err(Error)
    }

    /// Says why a pending job waits, or what a running one holds, as `--job` does.
    pub fn explain_job(
        &self,
        id: &str,
        _options: &ExplainOptions,
    ) -> Result<Explanation<'_>, Error> {
        let cluster = &self.cluster;
        match explain::of_job(cluster, id, &Pending(self)) {
            Some(result) => Ok(Explanation { cluster, result }),
            None => {
                let cause = format!("the state has no running or pending job {id}");
                Err(Error(InputError::new("--job", cause)))
            }
        }
    }

    pub(crate) fn explain_words(
        &self,
        words: &Words,
        options: &ExplainOptions,
    ) -> Result<Explanation<'_>, InputError> {
        let cluster = &self.cluster;
        let line = read_line(words, cluster)?;
        let deadline = Deadline::after(options.time_limit);
        Ok(Explanation {
            cluster,
            result: explain::of_line(cluster, &line, &Pending(self), deadline),
        })
    }
}

/// Lends the pending jobs to `explain`, which cannot read their fields itself.
struct Pending<'a>(&'a State);

impl explain::Queue for Pending<'_> {
    fn find(&self, id: &str) -> Option<JobLine> {
        queued_job(&self.0.queue, id, &self.0.cluster)
    }

    fn all(&self) -> Vec<JobLine> {
        queued_jobs(&self.0.queue, &self.0.cluster)
    }
}

/// What Slurm does with one command or job, why, and what works instead.
#[derive(Debug)]
pub struct Explanation<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) result: explain::Explanation,
}

/// What Slurm does with a command or a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Slurm takes the command, or the job can run.
    Accepted,
    /// Slurm refuses the command, or the job never starts.
    Refused,
    /// scarve cannot tell.
    Unknown,
}

impl Explanation<'_> {
    /// What Slurm does.
    pub fn verdict(&self) -> Verdict {
        match self.result.verdict {
            explain::SlurmVerdict::Accepted => Verdict::Accepted,
            explain::SlurmVerdict::Refused => Verdict::Refused,
            explain::SlurmVerdict::Unknown => Verdict::Unknown,
        }
    }

    /// The refusal, in Slurm's words.
    pub fn error(&self) -> Option<&str> {
        self.result.error.as_deref()
    }

    /// Why it is refused or unknown.
    pub fn causes(&self) -> Vec<Warning> {
        Warning::all(&self.result.causes)
    }

    /// What its author may not expect of it.
    pub fn warnings(&self) -> Vec<Warning> {
        Warning::all(&self.result.warnings)
    }

    /// Alternatives that work, the closest first.
    pub fn fixes(&self) -> Vec<Fix> {
        let fixes = self.result.fixes.iter();
        fixes
            .map(|fix| Fix { summary: fix.summary.clone(), commands: fix.commands.clone() })
            .collect()
    }

    /// What `scarve explain` prints.
    pub fn to_text(&self) -> String {
        explanation::text(Detail::Folded, self.cluster, &self.result)
    }

    /// What `scarve explain --format json` prints.
    pub fn to_json(&self) -> String {
        explanation::json(self.cluster, &self.result)
    }

    /// What `scarve explain --format script --fix NUMBER` prints. Fixes are counted from 1.
    pub fn to_script(&self, fix: NonZeroUsize) -> String {
        explanation::script(self.cluster, &self.result, fix.get())
    }
}
