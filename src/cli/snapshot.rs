//! `scarve snapshot`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;

use super::Exit;
use super::output::{print, tell};
use crate::input::{self, InputError, Source};
use crate::solver::Deadline;

/// Save the live cluster's state as one transcript
#[derive(Args)]
#[command(after_help = "Example:\n  scarve snapshot -o cluster.txt")]
pub(super) struct Arguments {
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace users, accounts, groups, job names, commands and paths, so that it can go into a public ticket
    #[arg(long)]
    anonymize: bool,
    /// Anonymize this saved snapshot instead of the live cluster; may be repeated
    #[arg(long = "state", value_name = "PATH", requires = "anonymize")]
    saved: Vec<PathBuf>,
}

impl Arguments {
    pub fn run(&self, deadline: Deadline) -> Result<Exit, InputError> {
        let live = self.saved.is_empty().then(|| input::snapshot(deadline.left())).transpose()?;
        let mut sources = Source::read_all(&self.saved)?;
        sources.extend(live.iter().map(|transcript| Source::new("scontrol", transcript)));
        // Reading it now finds out here, on the cluster, whether it will open elsewhere.
        input::read_state(&sources, None)?.notes.iter().for_each(|note| tell("warning", note));
        let (transcript, warning) = match live {
            Some(transcript) if !self.anonymize => (transcript, None),
            _ => input::anonymize(&sources)?,
        };
        warning.iter().for_each(|warning| tell("warning", warning));
        match &self.output {
            Some(path) if path != Path::new("-") => save(path, &transcript)?,
            _ => print(io::stdout(), &transcript)?,
        }
        Ok(Exit::Yes)
    }
}

/// Through a temporary file, so that a failure cannot leave half a snapshot in place of a whole one.
fn save(path: &Path, text: &str) -> Result<(), InputError> {
    let write = || {
        if path.exists() && !path.is_file() {
            return std::fs::write(path, text);
        }
        // A link is followed, and a file that only its owner may read stays so.
        let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
        if let Ok(earlier) = path.metadata() {
            file.as_file().set_permissions(earlier.permissions())?;
        }
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|error| InputError::new(path.display().to_string(), format!("cannot be written: {error}")))
}
