//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

/// Plans Slurm reservations of cores and GPUs, and prints scontrol commands that work.
///
/// scarve never changes a cluster.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 yes, 1 no, 2 bad input or usage, 3 unknown.")]
pub(super) struct Cli {
    #[command(subcommand)]
    pub action: Action,

    /// Give up after this long, reading the state included
    #[arg(long, global = true, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    pub time_limit: Duration,
}

#[derive(Subcommand)]
pub(super) enum Action {
    /// Save the live cluster's state as one transcript
    #[command(after_help = "Example:\n  scarve snapshot -o cluster.txt")]
    Snapshot {
        /// Write to this file instead of standard output
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Show what is on each node, by socket
    #[command(after_help = "Example:\n  scarve show 'gpu[49-52]' --state cluster.txt")]
    Show {
        /// Only these nodes, as a hostlist
        nodes: Option<String>,
        #[command(flatten)]
        state: StateArgs,
        #[arg(long, value_enum, default_value_t)]
        format: ShowFormat,
    },
    /// Place reservations and print their commands, or the smallest conflict and ways out
    #[command(after_help = "Example:\n  scarve plan requests.yaml --format script > apply.sh")]
    Plan {
        /// The request file, or - for standard input
        #[arg(value_name = "REQUESTS.yaml")]
        requests: PathBuf,
        #[command(flatten)]
        state: StateArgs,
        #[arg(long, value_enum, default_value_t)]
        format: PlanFormat,
        /// Reserve over running jobs that block a start of now: others are locked out at once, and no job is killed
        #[arg(long)]
        pull_forward: bool,
    },
}

#[derive(Args)]
pub(super) struct StateArgs {
    /// A snapshot or gres.conf, a folder of them, or - for standard input; may be repeated [default: ask scontrol]
    #[arg(long = "state", value_name = "PATH")]
    pub paths: Vec<PathBuf>,

    /// Take this as the present instead of the state's own time, such as 2027-01-04T08:00
    #[arg(long, value_name = "TIME")]
    pub now: Option<String>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(super) enum ShowFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(super) enum PlanFormat {
    #[default]
    Text,
    Json,
    Script,
}

fn seconds(text: &str) -> Result<Duration, String> {
    let limit = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    limit.ok_or("expected a number of seconds".into())
}
