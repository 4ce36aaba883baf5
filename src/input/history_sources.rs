//! Where a history comes from: files, a snapshot, or the live cluster.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::{InputError, Reading, Source, history, live, values};
use crate::cluster::history::Fact;
use crate::cluster::{Cluster, History, Seconds};
use crate::deadline::Deadline;

pub(crate) struct HistorySources {
    sources: Vec<Source>,
    notes: Vec<String>,
}

/// The length that an argument such as `30d` names, unless there is such a file.
pub(crate) fn live_length(argument: &Path) -> Option<Seconds> {
    let text = argument.to_str().filter(|text| text.ends_with(char::is_alphabetic))?;
    values::duration(text).ok().filter(|length| length.0 > 0 && !argument.exists())
}

impl HistorySources {
    pub fn of(sources: Vec<Source>) -> Self {
        Self { sources, notes: Vec::new() }
    }

    /// `arguments` are those of `--history`, and `saved` the histories that snapshots had.
    pub fn gather(
        arguments: &[PathBuf],
        saved: Vec<Source>,
        deadline: Deadline,
    ) -> Result<Self, InputError> {
        let mut all = Self::of(saved);
        for argument in arguments {
            match live_length(argument) {
                Some(length) => {
                    let (sources, warning) = live::history::ask(length, deadline.left())?;
                    all.sources.extend(sources);
                    all.notes.extend(warning);
                }
                None => all.sources.push(history::read_file(argument)?),
            }
        }
        Ok(all)
    }

    /// Returns the history, unless there are no sources, and notes for standard error.
    pub fn read(
        mut self,
        zone: &TimeZone,
        cluster: Option<&Cluster>,
    ) -> Result<(Option<History>, Vec<String>), InputError> {
        if self.sources.is_empty() {
            return Ok((None, self.notes));
        }
        let (history, notes) = history::read(&self.sources, zone, cluster)?;
        self.notes.extend(notes);
        Ok((Some(history), self.notes))
    }
}

impl Reading {
    pub fn add_history(&mut self, sources: HistorySources) -> Result<(), InputError> {
        let (history, notes) = sources.read(&self.cluster.clock.zone, Some(&self.cluster))?;
        if history.is_some() && self.cluster.settings.hides_jobs {
            let note = "PrivateData covers jobs, so the history has other users' only if an \
                        operator took it";
            self.notes.push(note.into());
        }
        let has_gpus = !self.cluster.nodes.hardware_index().by_gpu_type.is_empty();
        if let Some(history) = history.as_ref().filter(|all| has_gpus && !all.tells(Fact::Gpus)) {
            let cause = history::lacks(Fact::Gpus, "to place by it");
            self.notes.push(format!("{}: {cause}", history.origin));
        }
        self.notes.extend(notes);
        self.cluster.history = history.map(Arc::new);
        Ok(())
    }
}
