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
}

impl Arguments {
    pub fn run(&self, deadline: Deadline) -> Result<Exit, InputError> {
        let transcript = input::snapshot(deadline.left())?;
        // Reading it now finds out here, on the cluster, whether it will open elsewhere.
        let reading = input::read_state(&[Source::new("scontrol", &transcript)], None)?;
        reading.notes.iter().for_each(|note| tell("warning", note));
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
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
        file.write_all(text.as_bytes())?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|error| InputError::new(path.display().to_string(), format!("cannot be written: {error}")))
}
