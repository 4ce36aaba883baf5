//! A cluster's state, and where it comes from.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Error;
use super::values::DEFAULT_TIME_LIMIT;
use crate::cluster::{Access, Cluster};
use crate::deadline::Deadline;
use crate::input::{self, HistorySources, InputError, QueuedJob, Reading, Source};

/// A cluster at one moment.
#[derive(Clone, Debug)]
pub struct State {
    pub(crate) cluster: Cluster,
    pub(crate) queue: Vec<QueuedJob>,
    notes: Vec<String>,
}

/// How a state is read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReadOptions {
    /// Takes this time as the present, as `--now` does.
    pub now: Option<String>,
    /// The zone of the state's times, such as `Europe/Berlin`, as `--timezone` gives it.
    pub timezone: Option<String>,
    /// How long a live controller may take to answer. The default is 30 seconds.
    pub time_limit: Duration,
    /// Files with the output of `sacct`, as `--history` gives them. A length such as `30d` that is
    /// no file's name asks the live cluster.
    pub history: Vec<PathBuf>,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self { now: None, timezone: None, time_limit: DEFAULT_TIME_LIMIT, history: Vec::new() }
    }
}

impl ReadOptions {
    /// Without `paths` it asks the live cluster, and looks up the `owners` there.
    pub(crate) fn read(
        &self,
        paths: &[PathBuf],
        owners: impl FnOnce() -> Access,
    ) -> Result<Reading, InputError> {
        let deadline = Deadline::after(self.time_limit);
        let zone = |name: &String| Source::new("--timezone", &format!("export TZ={name}"));
        let mut sources: Vec<Source> = self.timezone.iter().map(zone).collect();
        sources.extend(input::read_state_files(paths)?);
        if paths.is_empty() {
            sources.push(Source::new("scontrol", &input::snapshot(self.time_limit, &owners())?));
        }
        let saved = input::take_histories(&mut sources);
        let mut reading = input::read_state(&sources, self.now.as_deref())?;
        drop(sources);
        reading.add_history(HistorySources::gather(&self.history, saved, deadline)?)?;
        let cluster = &reading.cluster;
        tracing::info!(
            release = %cluster.release,
            nodes = cluster.nodes.ids().count(),
            reservations = cluster.reservations.len(),
            pending_jobs = reading.queue.len(),
            "read the state"
        );
        Ok(reading)
    }
}

impl State {
    /// Reads a snapshot, or any other text that `--state` takes, but follows no `Include`. Errors
    /// call it `name`.
    pub fn parse(name: &str, snapshot: &str) -> Result<Self, Error> {
        let (source, history) = input::saved_state(Source::new(name, snapshot));
        let mut reading = input::read_state(&[source], None).map_err(Error)?;
        reading.add_history(HistorySources::of(Vec::from_iter(history))).map_err(Error)?;
        Self::of(reading).map_err(Error)
    }

    /// Reads the files and folders that together describe one cluster, as `--state` does.
    pub fn read(paths: &[impl AsRef<Path>], options: &ReadOptions) -> Result<Self, Error> {
        if paths.is_empty() {
            return Err(Error(InputError::new("the state", "no file was given")));
        }
        let paths: Vec<PathBuf> = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        options.read(&paths, Access::default).and_then(Self::of).map_err(Error)
    }

    /// Asks the cluster that `scontrol` reaches, with commands that only read. If the text of a
    /// request file is given, it also looks up whether the users and groups in it exist.
    pub fn live(requests: Option<&str>, options: &ReadOptions) -> Result<Self, Error> {
        let requests = requests.map(|text| Source::new("the requests", text));
        let owners = || requests.as_ref().map(input::named_owners).unwrap_or_default();
        options.read(&[], owners).and_then(Self::of).map_err(Error)
    }

    /// What the snapshot left open or contradicted.
    pub fn warnings(&self) -> &[String] {
        &self.notes
    }

    /// The warning that names the lines of a request file which are skipped, such as those of a
    /// mail around its YAML. Every call that takes the file skips the same ones.
    pub fn skipped_lines(name: &str, requests: &str) -> Option<String> {
        input::skipped_in_requests(&Source::new(name, requests))
    }

    pub(crate) fn of(reading: Reading) -> Result<Self, InputError> {
        let notes = reading.notes.clone();
        let (cluster, queue) = reading.into_plannable_with_queue()?;
        Ok(Self { cluster, queue, notes })
    }
}
