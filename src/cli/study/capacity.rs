//! `scarve capacity`.

use std::io;
use std::path::PathBuf;

use clap::Args;

use super::Format;
use super::progress::with_bar;
use crate::cli::output::print;
use crate::cli::plan::waiting;
use crate::cli::state::{StateArguments, warn_of_skipped_lines};
use crate::cli::{Exit, time_limit};
use crate::deadline::Deadline;
use crate::input::InputError;
use crate::report::study::capacity::text_in;
use crate::report::text::Detail;
use crate::{Answer, CapacityOptions, State};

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
    /// Leave no row out of the text
    #[arg(long)]
    full: bool,
}

impl Arguments {
    pub fn run(&self, deadline: Deadline) -> Result<Exit, InputError> {
        waiting::stop_at_interrupt();
        self.state.share_input_with(&self.requests)?;
        let source = time_limit::read(&self.requests, deadline)?;
        warn_of_skipped_lines(&source);
        let state = State::of(self.state.read(deadline)?)?;
        let options = CapacityOptions { time_limit: deadline.left(), by: self.by.clone() };
        let capacity = with_bar(|meter| state.capacity_of_source(&source, &options, meter))?;
        let output = match self.format {
            Format::Text if self.full => text_in(Detail::Full, capacity.cluster, &capacity.result),
            Format::Text => capacity.to_text(),
            Format::Json => capacity.to_json(),
            Format::Csv => capacity.to_csv(),
            Format::Html => capacity.to_html(),
        };
        print(io::stdout(), &output)?;
        Ok(match capacity.answer() {
            Answer::Yes => Exit::Yes,
            Answer::No => Exit::No,
            Answer::Unknown => Exit::Unknown,
        })
    }
}
