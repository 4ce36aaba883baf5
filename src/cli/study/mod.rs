//! The commands of what-if studies.

mod capacity;
mod models;
mod progress;
mod whatif;

use clap::{Subcommand, ValueEnum};

use super::Exit;
use crate::deadline::Deadline;
use crate::input::InputError;
use crate::study::Answer;

#[derive(Subcommand)]
pub(super) enum Action {
    Capacity(capacity::Arguments),
    Whatif(whatif::Arguments),
    Models(models::Arguments),
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
    Csv,
    Html,
}

impl Action {
    pub fn run(&self, deadline: Deadline) -> Result<Exit, InputError> {
        match self {
            Self::Capacity(arguments) => arguments.run(deadline),
            Self::Whatif(arguments) => arguments.run(deadline),
            Self::Models(arguments) => arguments.run(deadline),
        }
    }
}

impl From<Answer> for Exit {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Yes => Self::Yes,
            Answer::No => Self::No,
            Answer::Unknown => Self::Unknown,
        }
    }
}
