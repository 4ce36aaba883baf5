//! `scarve whatif`.

use std::io;
use std::path::{Path, PathBuf};

use clap::Args;

use super::Format;
use super::progress::with_bar;
use crate::cli::Exit;
use crate::cli::output::{print, tell};
use crate::cli::plan::waiting;
use crate::cli::state::StateArguments;
use crate::deadline::Deadline;
use crate::input::InputError;
use crate::input::study::read_study;
use crate::report::{html, study as report, text};
use crate::study;

/// Compare the same requests on changed clusters, find what to buy, and try the loss of nodes
#[derive(Args)]
#[command(after_help = "Example:\n  scarve whatif study.yaml --format html > report.html\n\nExit \
                        status: 1 if a loss breaks a promise, no purchase is enough or the \
                        requests fit in no scenario;\notherwise 3 if any answer is unknown, and \
                        0 if none is.")]
pub(in crate::cli) struct Arguments {
    /// The study, or - for standard input
    #[arg(value_name = "STUDY.yaml")]
    study: PathBuf,
    #[command(flatten)]
    state: StateArguments,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Leave no scenario and no conflict out of the text
    #[arg(long)]
    full: bool,
}

impl Arguments {
    pub fn run(&self, deadline: Deadline) -> Result<Exit, InputError> {
        waiting::stop_at_interrupt();
        self.state.share_input_with(&self.study)?;
        let source = crate::cli::time_limit::read(&self.study, deadline)?;
        let cluster = self.state.read(deadline)?.into_plannable()?;
        let folder = self.study.parent().unwrap_or(Path::new(""));
        let (study, skipped) = read_study(&source, folder, cluster)?;
        skipped.iter().for_each(|warning| tell("warning", warning));
        let findings = with_bar(|meter| study::whatif(&study, deadline, meter)).map_err(
            |(scenario, differences)| {
                InputError::new(
                    &source.name,
                    format!("{}: {}", scenario.label(), text::differences(&differences)),
                )
            },
        )?;
        let output = match self.format {
            Format::Text => report::whatif::text(text::Detail::of_flag(self.full), &findings),
            Format::Json => report::json::whatif(&findings),
            Format::Csv => report::csv::whatif(&findings),
            Format::Html => html::whatif(&findings),
        };
        print(io::stdout(), &output).map(|()| findings.answer().into())
    }
}
