//! `scarve snapshot`.

use std::path::PathBuf;

use clap::Args;

use super::Exit;
use super::output::{deliver, tell};
use crate::cluster::Access;
use crate::deadline::Deadline;
use crate::input::{self, InputError, Source};

/// Save the live cluster's state as one transcript
#[derive(Args)]
#[command(after_help = "Example:\n  scarve snapshot -o cluster.txt")]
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
        // Reading it now finds out here, on the cluster, whether it will open elsewhere.
        input::read_state(&sources, None)?.notes.iter().for_each(|note| tell("warning", note));
        let (transcript, warning) = match live {
            Some(transcript) if !self.anonymize => (transcript, None),
            _ => input::anonymize(&sources)?,
        };
        warning.iter().for_each(|warning| tell("warning", warning));
        deliver(self.output.as_deref(), &transcript)?;
        Ok(Exit::Yes)
    }
}
