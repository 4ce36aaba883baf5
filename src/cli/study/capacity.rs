//! `scarve capacity`.

use std::io;
use std::path::PathBuf;

use clap::Args;

use super::Format;
use super::progress::with_bar;
use crate::cli::Exit;
use crate::cli::output::print;
use crate::cli::plan::waiting;
use crate::cli::state::StateArguments;
use crate::deadline::Deadline;
use crate::input::{self, InputError, Source};
use crate::report::{html, study as report};
use crate::study;

/// Count how many copies of each request fit, and say what binds
#[derive(Args)]
#[command(after_help = "Example:\n  scarve capacity requests.yaml --by now+7days\n\nExit status: \
                        0 if a copy of any request fits today, 1 if none does, 3 if that is \
                        unknown or time ran out.")]
pub(in crate::cli) struct Arguments {
    /// The request file, or - for standard input
    #[arg(value_name = "REQUESTS.yaml")]
    requests: PathBuf,
    #[command(flatten)]
    state: StateArguments,
    /// Also count what fits from this time, such as now+7days or 2027-01-04
    #[arg(long, value_name = "TIME")]
    by: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Arguments {
    pub fn run(&self, deadline: Deadline) -> Result<Exit, InputError> {
        waiting::stop_at_interrupt();
        self.state.share_input_with(&self.requests)?;
        let source = Source::read(&self.requests)?;
        let cluster = self.state.read(deadline)?.into_plannable()?;
        let batch = input::read_hypothetical_requests(&source, &cluster)?;
        let date = self.by.as_deref().map(|text| input::study::future(text, &cluster)).transpose();
        let date = date.map_err(|cause| InputError::new("--by", cause))?;
        let capacity = with_bar(|meter| study::capacity(&cluster, &batch, date, deadline, meter));
        let output = match self.format {
            Format::Text => report::capacity::text(&cluster, &capacity),
            Format::Json => report::json::capacity(&cluster, &capacity),
            Format::Csv => report::csv::capacity(&cluster, &capacity),
            Format::Html => html::capacity(&cluster, &capacity),
        };
        print(io::stdout(), &output).map(|()| capacity.answer().into())
    }
}
