//! The library's public face. Every item here is a promise to users, so details go through the JSON
//! instead.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use crate::cluster::Cluster;
use crate::deadline::Deadline;
use crate::input::commands::queued_jobs;
use crate::input::{self, InputError, QueuedJob, Source};
use crate::plan::{self, Outcome, Planner, SearchOptions};
use crate::planning::{self, Permits, Planned};
use crate::report::{json, script};

/// Bad input. Its message names the file, the place and the cause.
#[derive(Clone, Debug)]
pub struct Error(InputError);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}

/// A cluster at one moment.
#[derive(Clone, Debug)]
pub struct State {
    cluster: Cluster,
    queue: Vec<QueuedJob>,
    notes: Vec<String>,
}

impl State {
    /// Reads a snapshot, or any other text that `--state` takes, but follows no `Include`. Errors
    /// call it `name`.
    pub fn parse(name: &str, snapshot: &str) -> Result<Self, Error> {
        let reading = input::read_state(&[Source::new(name, snapshot)], None).map_err(Error)?;
        let notes = reading.notes.clone();
        let (cluster, queue) = reading.into_plannable_with_queue().map_err(Error)?;
        Ok(Self { cluster, queue, notes })
    }

    /// What the snapshot left open or contradicted.
    pub fn warnings(&self) -> &[String] {
        &self.notes
    }

    /// Plans the text of a request file. Errors call it `name`.
    pub fn plan(
        &self,
        name: &str,
        requests: &str,
        time_limit: Duration,
    ) -> Result<Plan<'_>, Error> {
        let cluster = &self.cluster;
        let deadline = Deadline::after(time_limit);
        let planner = Planner { cluster, deadline, pull_forward: false };
        let source = Source::new(name, requests);
        let options = SearchOptions { repairs: true, watcher: &drop };
        let queue = || queued_jobs(&self.queue, cluster);
        let Planned { plan, altered, .. } =
            planning::plan_file(planner, &source, queue, Permits::default(), options)
                .map_err(Error)?;
        Ok(Plan { cluster: altered.map_or(Cow::Borrowed(cluster), Cow::Owned), plan })
    }
}

/// The answer to a request file.
#[derive(Debug)]
pub struct Plan<'a> {
    cluster: Cow<'a, Cluster>,
    plan: plan::Plan,
}

/// Whether the requests fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// They do, and there are commands for them.
    Placed,
    /// It is proved that they do not.
    Infeasible,
    /// There is neither a plan nor a proof.
    Unknown,
}

impl Plan<'_> {
    /// Whether the requests fit.
    pub fn status(&self) -> Status {
        match self.plan.outcome {
            Outcome::Placed(_) => Status::Placed,
            Outcome::Infeasible { .. } => Status::Infeasible,
            Outcome::Unknown { .. } => Status::Unknown,
        }
    }

    /// The shell lines to run, in order. There are none unless something new is placed.
    pub fn commands(&self) -> Vec<String> {
        match &self.plan.outcome {
            Outcome::Placed(placed) => {
                placed.commands().map(|command| command.line(&self.cluster)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// What `scarve plan --format json` prints.
    pub fn to_json(&self) -> String {
        json::plan(&self.cluster, &self.plan)
    }

    /// What `scarve plan --format script` prints.
    pub fn to_script(&self) -> String {
        script::plan(&self.cluster, &self.plan)
    }
}
