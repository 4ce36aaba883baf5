//! `scarve plan`.

use std::io;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::Exit;
use super::output::print;
use super::state::StateArguments;
use crate::input::{self, InputError, Source};
use crate::plan::{Outcome, Planner};
use crate::report::{json, script, text};
use crate::solver::Deadline;

/// Place reservations and print their commands, or the smallest conflict and ways out
#[derive(Args)]
#[command(after_help = "Example:\n  scarve plan requests.yaml --format script > apply.sh")]
pub(super) struct Arguments {
    /// The request file, or - for standard input
    #[arg(value_name = "REQUESTS.yaml")]
    requests: PathBuf,
    #[command(flatten)]
    state: StateArguments,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Reserve over running jobs that block a start of now: others are locked out at once, and no job is killed
    #[arg(long)]
    pull_forward: bool,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Script,
}

impl Arguments {
    pub fn run(&self, deadline: Deadline) -> Result<Exit, InputError> {
        self.state.share_input_with(&self.requests)?;
        let source = Source::read(&self.requests)?;
        let cluster = self.state.read(deadline)?.into_plannable()?;
        let batch = input::read_requests(&source, &cluster)?;
        let plan = Planner { cluster: &cluster, deadline, pull_forward: self.pull_forward }.plan(&batch);
        let plan = plan.map_err(|differences| InputError::new(&source.name, text::differences(&differences)))?;
        match self.format {
            Format::Text => print(anstream::stdout(), &text::plan(&cluster, &plan))?,
            Format::Json => print(io::stdout(), &json::plan(&cluster, &plan))?,
            Format::Script => print(io::stdout(), &script::plan(&cluster, &plan))?,
        }
        Ok(match plan.outcome {
            Outcome::Placed(_) => Exit::Yes,
            Outcome::Infeasible { .. } => Exit::No,
            Outcome::Unknown { .. } => Exit::Unknown,
        })
    }
}
