//! Arguments in; output and an exit status out. Each command has a file with its arguments and its
//! wiring.

mod audit;
mod explain;
mod export;
mod init;
mod log;
mod manual;
mod output;
mod plan;
mod replay;
mod schema;
mod show;
mod snapshot;
mod state;
mod study;
mod time_limit;
mod usage;

use std::process::ExitCode;
use std::time::Duration;

use clap::{ArgAction, Parser, Subcommand};

use crate::deadline::Deadline;

#[derive(Clone, Copy)]
enum Exit {
    Yes = 0,
    No = 1,
    BadInput = 2,
    Unknown = 3,
    /// Yes, and there are commands to run.
    Commands = 4,
}

/// Plans Slurm reservations of cores and GPUs, and prints scontrol commands that work.
///
/// scarve never changes a cluster.
#[derive(Parser)]
#[command(
    version,
    after_help = "Example:
  scarve init --example
  scarve plan requests.yaml --state cluster.txt

Exit status: 0 yes, 1 no, 2 bad input or usage, 3 unknown."
)]
struct Cli {
    #[command(subcommand)]
    action: Action,
    /// Give up after this long, reading the state included
    #[arg(long, global = true, value_name = "SECONDS", default_value = "30")]
    #[arg(value_parser = seconds)]
    time_limit: Duration,
    /// Log each stage, bound, cut and limit to standard error; twice, log their steps too
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Action {
    Snapshot(snapshot::Arguments),
    Show(show::Arguments),
    Plan(plan::Arguments),
    Explain(explain::Arguments),
    #[command(flatten)]
    Study(study::Action),
    Audit(audit::Arguments),
    Usage(usage::Arguments),
    Replay(replay::Arguments),
    Export(export::Arguments),
    Init(init::Arguments),
    Schema(schema::Arguments),
    Completions(manual::Completions),
    Man(manual::Man),
}

fn seconds(text: &str) -> Result<Duration, String> {
    let limit = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    limit.ok_or("expected a number of seconds".into())
}

/// Runs the `scarve` command with this process's arguments.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let deadline = Deadline::after(cli.time_limit);
    if !matches!(&cli.action, Action::Audit(arguments) if arguments.is_quiet()) {
        log::start(cli.verbose);
    }
    let result = match &cli.action {
        Action::Snapshot(arguments) => arguments.run(deadline),
        Action::Show(arguments) => arguments.run(deadline),
        Action::Plan(arguments) => arguments.run(deadline),
        Action::Explain(arguments) => arguments.run(deadline),
        Action::Study(action) => action.run(deadline),
        Action::Audit(arguments) => arguments.run(deadline, cli.verbose > 0),
        Action::Usage(arguments) => arguments.run(deadline),
        Action::Replay(arguments) => arguments.run(deadline),
        Action::Export(arguments) => arguments.run(deadline),
        Action::Init(arguments) => arguments.run(),
        Action::Schema(arguments) => arguments.run(),
        Action::Completions(arguments) => arguments.run(),
        Action::Man(arguments) => arguments.run(),
    };
    let exit = result.unwrap_or_else(|error| {
        output::tell("error", &error.to_string());
        Exit::BadInput
    });
    tracing::info!(status = exit as u8, "exiting");
    ExitCode::from(exit as u8)
}
