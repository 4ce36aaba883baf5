//! Where the cluster's state comes from.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use jiff::tz::TimeZone;

use super::output::tell;
use super::time_limit::within;
use crate::ReadOptions;
use crate::cluster::time::DAY;
use crate::cluster::{Access, Cluster, History, Seconds, Time};
use crate::deadline::Deadline;
use crate::input::{self, HistorySources, InputError, Reading, STALE_AFTER, Source};
use crate::wording::listed;

/// What `usage` and `replay` ask a live cluster about, unless they are told otherwise.
pub(super) const DEFAULT_HISTORY: Seconds = Seconds(30 * DAY.0);

#[derive(Args, Clone)]
pub(super) struct StateArguments {
    /// A snapshot, Slurm's JSON, a conf file, an sinfo, squeue or sacctmgr table, a cluster in
    /// YAML, a folder of those, or - for standard input; may be repeated [default: ask scontrol]
    #[arg(long = "state", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Take this as the present instead of the state's own time, such as 2027-01-04T08:00
    #[arg(long, value_name = "TIME")]
    now: Option<String>,
    /// The zone of the times in the state and the requests, such as Europe/Berlin, if the state
    /// does not name it
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// Saved output of sacct or of `sacctmgr show reservation`, or a length such as 30d to ask them
    /// for; may be repeated
    #[arg(long, value_name = "PATH")]
    history: Vec<PathBuf>,
}

impl StateArguments {
    /// Checks that standard input is read only once, given the command's other input.
    pub fn share_input_with(&self, other: &Path) -> Result<(), InputError> {
        let paths = self.paths.iter().chain(&self.history).map(PathBuf::as_path).chain([other]);
        match paths.filter(|path| *path == Path::new("-")).count() {
            0 | 1 => Ok(()),
            _ => Err(InputError::new("standard input", "can supply only one file")),
        }
    }

    /// On a live cluster, the users and groups of `requests` are looked up too.
    pub fn read_quietly(
        &self,
        requests: Option<&Source>,
        deadline: Deadline,
    ) -> Result<Reading, InputError> {
        self.look_up(|| requests.map(input::named_owners).unwrap_or_default(), deadline)
    }

    fn look_up(
        &self,
        owners: impl FnOnce() -> Access,
        deadline: Deadline,
    ) -> Result<Reading, InputError> {
        let options = ReadOptions {
            now: self.now.clone(),
            timezone: self.timezone.clone(),
            time_limit: deadline.left(),
            history: self.history.clone(),
        };
        self.in_time(self.paths.is_empty(), deadline, || options.read(&self.paths, owners))
    }

    fn in_time<T>(&self, is_live: bool, deadline: Deadline, read: impl FnOnce() -> T) -> T {
        // Slurm's clients are stopped at the deadline, which gives a better message.
        if is_live || self.history.iter().any(|path| input::live_length(path).is_some()) {
            return read();
        }
        let paths = self.paths.iter().chain(&self.history);
        let names = listed(paths.map(|path| Source::name_of(path)));
        within(deadline, &format!("reading {names}"), read)
    }

    /// If no file is given at all, the live cluster is asked for the history of this `length`.
    pub fn or_live_history(&self, length: Seconds) -> Self {
        let is_live = self.paths.is_empty() && self.history.is_empty();
        let asked = is_live.then(|| PathBuf::from(format!("{}seconds", length.0)));
        Self { history: self.history.iter().cloned().chain(asked).collect(), ..self.clone() }
    }

    /// The zone that `--timezone` names.
    pub fn zone(&self) -> Result<Option<TimeZone>, InputError> {
        let zone = self.timezone.as_deref().map(input::zone).transpose();
        zone.map_err(|cause| InputError::new("--timezone", cause))
    }

    /// The time that `--now` names.
    pub fn now(&self, zone: &TimeZone) -> Result<Option<Time>, InputError> {
        let now = self.now.as_deref().map(|text| input::time(text, zone)).transpose();
        now.map_err(|cause| InputError::new("--now", cause))
    }

    /// The history, if that is all that the arguments name. No Slurm is asked then.
    pub fn read_history_alone(&self, deadline: Deadline) -> Result<Option<History>, InputError> {
        let are_files = self.history.iter().all(|path| input::live_length(path).is_none());
        if !self.paths.is_empty() || !are_files {
            return Ok(None);
        }
        let zone = self.zone()?.unwrap_or(TimeZone::UTC);
        let (history, notes) = self.in_time(false, deadline, || {
            HistorySources::gather(&self.history, Vec::new(), deadline)?.read(&zone, None)
        })?;
        notes.iter().for_each(|note| tell("warning", note));
        Ok(history)
    }

    pub fn read(&self, deadline: Deadline) -> Result<Reading, InputError> {
        self.read_for(None, deadline)
    }

    /// Also warns of what the state leaves open, and of lines in `requests` that are skipped.
    pub fn read_for(
        &self,
        requests: Option<&Source>,
        deadline: Deadline,
    ) -> Result<Reading, InputError> {
        if let Some(requests) = requests {
            warn_of_skipped_lines(requests);
        }
        self.read_with(|| requests.map(input::named_owners).unwrap_or_default(), deadline)
    }

    /// Looks up the `owners` on a live cluster, and warns of what the state leaves open.
    pub fn read_with(
        &self,
        owners: impl FnOnce() -> Access,
        deadline: Deadline,
    ) -> Result<Reading, InputError> {
        let reading = self.look_up(owners, deadline)?;
        for note in &reading.notes {
            tell("warning", note);
        }
        if let Some(taken_at) = reading.taken_at.filter(|_| self.now.is_none()) {
            warn_if_stale(taken_at);
        }
        Ok(reading)
    }
}

pub(super) fn history_of(cluster: &Cluster) -> Result<Arc<History>, InputError> {
    let cause =
        || format!("it has no history. Give one with --history. {}", input::history::advice());
    cluster.history.clone().ok_or_else(|| InputError::new("the state", cause()))
}

pub(super) fn warn_of_skipped_lines(requests: &Source) {
    if let Some(warning) = input::skipped_in_requests(requests) {
        tell("warning", &warning);
    }
}

/// This is no part of the result, which must not depend on when it is asked for.
fn warn_if_stale(taken_at: Time) {
    let age = Seconds(jiff::Timestamp::now().as_second() - taken_at.epoch());
    if age >= STALE_AFTER {
        let remedy = "and \"now\" means that moment; `scarve snapshot` takes a new one";
        tell("warning", &format!("the state is stale: it is from {taken_at}, {remedy} [stale]"));
    }
}
