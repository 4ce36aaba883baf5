//! `scarve init`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::Exit;
use super::output::{deliver, tell};
use crate::command::word;
use crate::input::InputError;

const TEMPLATE: &str = include_str!("../../examples/template.yaml");
const EXAMPLE_REQUESTS: &str = include_str!("../../examples/gateway.yaml");
const EXAMPLE_STATE: &str = include_str!("../../examples/cluster.txt");

/// Write a commented request file to start from
#[derive(Args)]
#[command(after_help = "Examples:
  scarve init
  scarve init --example && scarve plan requests.yaml --state cluster.txt")]
pub(super) struct Arguments {
    /// The file to write, or - for standard output; one that exists is never overwritten
    #[arg(value_name = "FILE", default_value = "requests.yaml")]
    file: PathBuf,
    /// Write the bundled example instead, with its made-up cluster as cluster.txt beside it
    #[arg(long)]
    example: bool,
}

impl Arguments {
    pub fn run(&self) -> Result<Exit, InputError> {
        let state = self.file.with_file_name("cluster.txt");
        if self.example && state == self.file {
            return Err(InputError::new(
                "cluster.txt",
                "is the name of the example's state; choose another",
            ));
        }
        let mut files =
            vec![(self.file.as_path(), if self.example { EXAMPLE_REQUESTS } else { TEMPLATE })];
        files.extend(self.example.then_some((state.as_path(), EXAMPLE_STATE)));
        // An empty file is what `scarve init > requests.yaml` has just made.
        let is_taken = |path: &Path| {
            path != Path::new("-") && path.metadata().is_ok_and(|found| found.len() > 0)
        };
        if let Some((path, _)) = files.iter().find(|(path, _)| is_taken(path)) {
            return Err(InputError::new(
                path.display().to_string(),
                "exists already, and is left as it is",
            ));
        }
        files.iter().try_for_each(|(path, text)| deliver(Some(path), text))?;
        if self.file != Path::new("-") {
            let [file, state] = [&self.file, &state].map(|path| word(&path.to_string_lossy()));
            let state = if self.example { format!(" --state {state}") } else { String::new() };
            tell("note", &format!("wrote {file}; next: scarve plan {file}{state}"));
        }
        Ok(Exit::Yes)
    }
}
