//! `scarve models`.

use std::io;
use std::path::PathBuf;

use clap::Args;
use itertools::Itertools;

use crate::cli::Exit;
use crate::cli::output::{Format, print, tell};
use crate::deadline::Deadline;
use crate::input::study::Models;
use crate::input::{InputError, Source};
use crate::report::study::models as report;

/// List the servers that a study can add or buy
#[derive(Args)]
#[command(after_help = "Example:\n  scarve models our-quotes.yaml")]
pub(in crate::cli) struct Arguments {
    /// Model files to check and list with the built-in models
    #[arg(value_name = "MODELS.yaml")]
    files: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Arguments {
    pub fn run(&self, deadline: Deadline) -> Result<Exit, InputError> {
        let read = |path: &PathBuf| crate::cli::time_limit::read(path, deadline);
        let files: Vec<Source> = self.files.iter().map(read).try_collect()?;
        let models = Models::read(&files)?;
        models.skipped.iter().for_each(|warning| tell("warning", warning));
        let output = match self.format {
            Format::Text => report::text(models.iter()),
            Format::Json => report::json(models.iter()),
        };
        print(io::stdout(), &output).map(|()| Exit::Yes)
    }
}
