//! `scarve snapshot`.

use std::path::PathBuf;

use clap::Args;

use super::Exit;
use super::output::{deliver, tell};
use crate::cluster::Access;
use crate::deadline::Deadline;
use crate::input::{self, HistorySources, InputError, Source};

/// Save the live cluster's state as one transcript
#[derive(Args)]
#[command(
    after_help = "Examples:\n  scarve snapshot -o cluster.txt\n  scarve snapshot --history 30d --anonymize"
)]
pub(super) struct Arguments {
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace users, accounts, groups, job names, commands and paths, so that it can go into a
    /// public ticket
    #[arg(long)]
    anonymize: bool,
    /// Anonymize this saved snapshot instead of the live cluster; may be repeated
    #[arg(long = "state", value_name = "PATH", requires = "anonymize")]
    saved: Vec<PathBuf>,
    /// Add the jobs of this length of time, such as 30d, or those of a saved output of sacct; may
    /// be repeated
    #[arg(long, value_name = "LENGTH|PATH")]
    history: Vec<PathBuf>,
}

impl Arguments {
    pub fn run(&self, deadline: Deadline) -> Result<Exit, InputError> {
        let live = self
            .saved
            .is_empty()
            .then(|| input::snapshot(deadline.left(), &Access::default()))
            .transpose()?;
        let mut sources = input::read_state_files(&self.saved)?;
        sources.extend(live.iter().map(|transcript| Source::new("scontrol", transcript)));
        let saved = input::take_histories(&mut sources);
        // Reading it now finds out here, on the cluster, whether it will open elsewhere.
        let mut reading = input::read_state(&sources, None)?;
        reading.add_history(HistorySources::gather(&self.history, saved, deadline)?)?;
        reading.notes.iter().for_each(|note| tell("warning", note));
        let history = reading.cluster.history.as_deref();
        let (transcript, warning) = match live {
            Some(mut transcript) if !self.anonymize => {
                let as_it_is = |history| input::history::written(history, |_, name| name.into());
                transcript.extend(history.map(as_it_is));
                (transcript, None)
            }
            _ => input::anonymize(&sources, history)?,
        };
        warning.iter().for_each(|warning| tell("warning", warning));
        deliver(self.output.as_deref(), &transcript)?;
        Ok(Exit::Yes)
    }
}
