//! `scarve audit`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::Exit;
use super::output::deliver;
use super::state::StateArguments;
use crate::audit::{Auditor, RULES, Silence, Verdict};
use crate::cluster::time::DAY;
use crate::cluster::{Seconds, hostlist};
use crate::deadline::Deadline;
use crate::input::commands::queued_jobs;
use crate::input::{self, InputError, Purpose, Source, suggestion};
use crate::report::audit;

/// Find reservations that are no longer what they seem, with commands that mend them
#[derive(Args)]
#[command(after_help = "Examples:
  scarve audit
  scarve audit requests.yaml --quiet --ignore stranded-gpus:gpu49
  scarve audit --format prometheus -o /var/lib/node_exporter/scarve.prom")]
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
    #[arg(long, visible_alias = "silence", value_name = "RULE[:NAME]", value_parser = silence)]
    ignore: Vec<Silence>,
    /// Print no text when all is well, so that cron sends no mail
    #[arg(short, long)]
    quiet: bool,
    /// Show every finding in full, also those that are only info
    #[arg(short, long)]
    verbose: bool,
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

fn silence(text: &str) -> Result<Silence, String> {
    let (id, names) = text.split_once(':').map_or((text, None), |(id, names)| (id, Some(names)));
    let rule = RULES.into_iter().find(|rule| rule.id() == id);
    let rule = rule.ok_or_else(|| {
        format!("audits have no rule `{id}`{}", suggestion(id, RULES.map(|rule| rule.id())))
    })?;
    let names = match names {
        None => Vec::new(),
        Some("") => return Err("expected a name after the colon".into()),
        // A reservation's name need not be a hostlist.
        Some(list) => hostlist::expand(list)
            .unwrap_or_default()
            .into_iter()
            .chain([list.to_owned()])
            .collect(),
    };
    Ok(Silence { rule, names })
}

impl Arguments {
    pub fn run(&self, deadline: Deadline) -> Result<Exit, InputError> {
        self.requests.iter().try_for_each(|path| self.state.share_input_with(path))?;
        let source = self.requests.as_deref().map(Source::read).transpose()?;
        let (cluster, queue) = &if self.quiet {
            self.state.read_quietly(source.as_ref(), deadline)
        } else {
            self.state.read_for(source.as_ref(), deadline)
        }?
        .into_plannable_with_queue()?;
        let entries = source
            .map(|source| input::read_entries(&source, cluster, Purpose::Audit))
            .transpose()?;
        let result = Auditor {
            cluster,
            pending: &queued_jobs(queue, cluster),
            batch: entries.as_ref().map(|entries| &entries.batch),
            silences: &self.ignore,
            notice: Seconds(i64::from(self.expiry_days) * DAY.0),
            wants_fixes: self.format != Format::Prometheus,
            deadline,
        }
        .audit();
        let output = match self.format {
            Format::Text if self.quiet && result.verdict() == Verdict::Clean => String::new(),
            Format::Text => audit::text(cluster, &result, self.verbose),
            Format::Json => audit::json(cluster, &result),
            Format::Script => audit::script(cluster, &result, self.fix.get()),
            Format::Prometheus => audit::prometheus(cluster, &result),
        };
        deliver(self.output.as_deref(), &output)?;
        Ok(match result.verdict() {
            Verdict::Clean => Exit::Yes,
            Verdict::Findings => Exit::No,
            Verdict::Unknown => Exit::Unknown,
        })
    }
}
