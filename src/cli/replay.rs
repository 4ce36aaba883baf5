//! `scarve replay`.

use std::path::PathBuf;

use clap::Args;

use super::output::{deliver, tell};
use super::state::{DEFAULT_HISTORY, StateArguments, history_of};
use super::study::Format;
use super::{Exit, time_limit};
use crate::deadline::Deadline;
use crate::input::{InputError, history};
use crate::plan::Outcome;
use crate::report::workload::replay as report;
use crate::workload::replay::{Addition, Workload};
use crate::{PlanOptions, State};

/// The rest of the time limit is for the replay.
const SHARE_FOR_PLANNING: f64 = 0.5;

/// Run the history's jobs through a model of the scheduler, without and with planned reservations
#[derive(Args)]
#[command(after_help = "Examples:
  scarve replay requests.yaml
  scarve replay requests.yaml --state cluster.txt --history sacct.txt --format html -o waits.html

With no --state or --history, it asks the live cluster about the last 30 days. If the requests do
not fit, it prints what `scarve plan` does, with that exit status.")]
pub(super) struct Arguments {
    /// The request file, or - for standard input [default: only the baseline]
    #[arg(value_name = "REQUESTS.yaml")]
    requests: Option<PathBuf>,
    #[command(flatten)]
    state: StateArguments,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file instead of standard output, replacing it in one step
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Plan as `plan --pull-forward` does
    #[arg(long)]
    pull_forward: bool,
    /// Plan as `plan --replace` does
    #[arg(long)]
    replace: bool,
    /// Plan as `plan --prune` does
    #[arg(long)]
    prune: bool,
    /// Show every partition and account in the text
    #[arg(long)]
    full: bool,
}

impl Arguments {
    pub fn run(&self, deadline: Deadline) -> Result<Exit, InputError> {
        self.state.share_input_with(self.requests.as_deref().unwrap_or("".as_ref()))?;
        let source = self.requests.as_deref().map(|path| time_limit::read(path, deadline));
        let source = source.transpose()?;
        let arguments = self.state.or_live_history(DEFAULT_HISTORY);
        let state = State::of(arguments.read_for(source.as_ref(), deadline)?)?;
        let cluster = &state.cluster;
        let history = history_of(cluster)?;
        history::require_for_replay(&history, cluster)?;
        let workload = Workload::of(&history, cluster, deadline);

        let options = PlanOptions {
            time_limit: deadline.share(SHARE_FOR_PLANNING).left(),
            pull_forward: self.pull_forward,
            replace: self.replace,
            prune: self.prune,
            ..PlanOptions::default()
        };
        let plan = source.map(|source| state.plan_source(&source, &options, &drop)).transpose()?;
        let addition = match plan.as_ref().map(|plan| (plan, &plan.plan.outcome)) {
            None => None,
            Some((plan, Outcome::Placed(placed))) => Some(Addition {
                cluster: &plan.cluster,
                batch: &plan.entries.batch,
                placements: &placed.placements,
            }),
            Some((plan, outcome)) => {
                tell("note", "the requests have no placement, so nothing was replayed");
                let output = match self.format {
                    Format::Json => plan.to_json(),
                    Format::Html => plan.to_html(),
                    Format::Text | Format::Csv => plan.to_text(),
                };
                deliver(self.output.as_deref(), &output)?;
                let is_proved = matches!(outcome, Outcome::Infeasible { .. });
                return Ok(if is_proved { Exit::No } else { Exit::Unknown });
            }
        };
        let Some(replay) = workload.replay(cluster, addition, deadline) else {
            tell("error", "the time ran out while replaying the history. Raise --time-limit.");
            return Ok(Exit::Unknown);
        };
        let output = match self.format {
            Format::Text => report::text(cluster, &replay, self.full),
            Format::Json => {
                report::json(cluster, &replay, plan.as_ref().map(|plan| plan.commands()))
            }
            Format::Csv => report::csv(&replay),
            Format::Html => report::html(cluster, &replay),
        };
        deliver(self.output.as_deref(), &output)?;
        Ok(Exit::Yes)
    }
}
