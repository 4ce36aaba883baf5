//! Where the cluster's state comes from.

use std::path::{Path, PathBuf};

use clap::Args;

use super::output::tell;
use crate::input::{self, InputError, Reading, Source};
use crate::solver::Deadline;

#[derive(Args)]
pub(super) struct StateArguments {
    /// A snapshot or gres.conf, a folder of them, or - for standard input; may be repeated [default: ask scontrol]
    #[arg(long = "state", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Take this as the present instead of the state's own time, such as 2027-01-04T08:00
    #[arg(long, value_name = "TIME")]
    now: Option<String>,
}

impl StateArguments {
    /// Checks that standard input is read only once, given the command's other input.
    pub fn share_input_with(&self, other: &Path) -> Result<(), InputError> {
        let paths = self.paths.iter().map(PathBuf::as_path).chain([other]);
        match paths.filter(|path| *path == Path::new("-")).count() {
            0 | 1 => Ok(()),
            _ => Err(InputError::new("standard input", "can supply only one file")),
        }
    }

    pub fn read(&self, deadline: Deadline) -> Result<Reading, InputError> {
        let mut sources = Vec::new();
        for path in &self.paths {
            sources.extend(Source::read_all(path)?);
        }
        if self.paths.is_empty() {
            sources.push(Source::new("scontrol", &input::snapshot(deadline.left())?));
        }
        let reading = input::read_state(&sources, self.now.as_deref())?;
        reading.notes.iter().for_each(|note| tell("warning", note));
        Ok(reading)
    }
}
