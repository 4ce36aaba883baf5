//! `scarve audit`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::Exit;
use super::output::deliver;
use super::state::StateArguments;
use crate::api::audit::silence;
use crate::deadline::Deadline;
use crate::input::InputError;
use crate::{AuditOptions, AuditVerdict, State};

/// Find reservations that are no longer what they seem, with commands that mend them
#[derive(Args)]
#[command(after_help = "Examples:
  scarve audit
  scarve audit requests.yaml --quiet --ignore stranded-gpus:gpu49
  scarve audit --format prometheus -o /var/lib/node_exporter/scarve.prom

--verbose also does what --full does.")]
pub(super) struct Arguments {
    /// Also report how the cluster differs from this request file
    #[arg(value_name = "REQUESTS.yaml")]
    requests: Option<PathBuf>,
    #[command(flatten)]
    state: StateArguments,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// With --format script, the fix to run, as the top of the script numbers them
    #[arg(long, value_name = "NUMBER", default_value = "1")]
    fix: NonZeroUsize,
    /// Write to this file instead of standard output, replacing it in one step
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Silence a rule, or its findings about a reservation, node, partition or job; may be repeated
    #[arg(long, visible_alias = "silence", value_name = "RULE[:NAME]", value_parser = checked)]
    ignore: Vec<String>,
    /// Print no text when all is well, so that cron sends no mail
    #[arg(short, long)]
    quiet: bool,
    /// Show every finding in full, also those that are only info
    #[arg(long)]
    full: bool,
    /// Warn of a long reservation's end this far ahead
    #[arg(long, value_name = "DAYS", default_value_t = 30)]
    expiry_days: u16,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// One fix, with the checks of a plan
    Script,
    Prometheus,
}

/// A mistyped rule is refused before the state is read, which can take a while.
fn checked(text: &str) -> Result<String, String> {
    silence(text).map(|_| text.to_owned())
}

impl Arguments {
    pub fn run(&self, deadline: Deadline, verbose: bool) -> Result<Exit, InputError> {
        self.requests.iter().try_for_each(|path| self.state.share_input_with(path))?;
        let read = |path| super::time_limit::read(path, deadline);
        let source = self.requests.as_deref().map(read).transpose()?;
        let reading = if self.quiet {
            self.state.read_quietly(source.as_ref(), deadline)
        } else {
            self.state.read_for(source.as_ref(), deadline)
        };
        let state = State::of(reading?)?;
        let options = AuditOptions {
            time_limit: deadline.left(),
            ignore: self.ignore.clone(),
            expiry_days: self.expiry_days,
            fixes: self.format != Format::Prometheus,
        };
        let audit = state.audit_source(source.as_ref(), &options)?;
        let output = match self.format {
            Format::Text if self.quiet && audit.verdict() == AuditVerdict::Clean => String::new(),
            Format::Text if verbose || self.full => audit.to_full_text(),
            Format::Text => audit.to_text(),
            Format::Json => audit.to_json(),
            Format::Script => audit.to_script(self.fix),
            Format::Prometheus => audit.to_prometheus(),
        };
        deliver(self.output.as_deref(), &output)?;
        Ok(match audit.verdict() {
            AuditVerdict::Clean => Exit::Yes,
            AuditVerdict::Findings => Exit::No,
            AuditVerdict::Unknown => Exit::Unknown,
        })
    }

    /// Cron mails whatever is printed, and a released `--quiet --verbose` prints nothing while all
    /// is well.
    pub fn is_quiet(&self) -> bool {
        self.quiet
    }
}
