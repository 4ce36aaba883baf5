//! `scarve usage`.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, ValueEnum};
use itertools::Itertools;
use jiff::tz::TimeZone;

use super::Exit;
use super::output::deliver;
use super::state::{DEFAULT_HISTORY, StateArguments, history_of};
use super::time_limit::within;
use crate::cluster::history::{Fact, Period};
use crate::cluster::{Clock, Cluster, History, Time};
use crate::deadline::Deadline;
use crate::input::history::{lacks, require};
use crate::input::{self, InputError, suggestion};
use crate::report::workload::usage::UsageReport;
use crate::wording::listed;
use crate::workload::suggestion::suggest;
use crate::workload::usage::Meter;

/// Show how much of each reservation was used, and suggest a smaller size or shorter hours
#[derive(Args)]
#[command(after_help = "Examples:
  scarve usage
  scarve usage serving --history sacct.txt --from 2027-01-01 --format html -o usage.html

With no file at all, it asks the live cluster about the last 30 days, or the time since --from.")]
pub(super) struct Arguments {
    /// The reservations to report on [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Count only what lies after this time, such as 2027-01-04 or now-7d
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Count only what lies before this time
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    #[command(flatten)]
    state: StateArguments,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file instead of standard output, replacing it in one step
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show every reservation and user in the text
    #[arg(long)]
    full: bool,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Csv,
    Prometheus,
    Html,
}

/// `now`, `now-7d`, or a date and time.
fn time(flag: &str, text: Option<&str>, clock: &Clock) -> Result<Option<Time>, InputError> {
    let read = |text: &str| match text.strip_prefix("now") {
        Some("") => Ok(clock.now),
        Some(rest) if rest.starts_with('-') => Ok(clock.now - input::duration(&rest[1..])?),
        _ => input::time(text, &clock.zone),
    };
    text.map(read).transpose().map_err(|cause: String| InputError::new(flag, cause))
}

impl Arguments {
    pub fn run(&self, deadline: Deadline) -> Result<Exit, InputError> {
        self.state.share_input_with("".as_ref())?;
        let now = Time::from_epoch(jiff::Timestamp::now().as_second()).unwrap_or(Time::EARLIEST);
        let here = Clock { now, zone: self.state.zone()?.unwrap_or_else(TimeZone::system) };
        let since = time("--from", self.from.as_deref(), &here).ok().flatten();
        let length = since.map(|from| now.since(from)).filter(|length| length.0 > 0);
        let state = self.state.or_live_history(length.unwrap_or(DEFAULT_HISTORY));
        let (history, cluster) = match state.read_history_alone(deadline)? {
            Some(history) => (Arc::new(history), None),
            None => {
                let cluster = state.read(deadline)?.cluster;
                (history_of(&cluster)?, Some(cluster))
            }
        };
        let period = history.period();
        let clock = match &cluster {
            Some(cluster) => cluster.clock.clone(),
            None => {
                let zone = state.zone()?.unwrap_or(TimeZone::UTC);
                Clock {
                    now: state.now(&zone)?.or(period.map(|period| period.to)).unwrap_or(now),
                    zone,
                }
            }
        };
        let output = within(deadline, "measuring the reservations", || {
            let report = self.report(&history, cluster.as_ref(), period, &clock)?;
            Ok(match self.format {
                Format::Text => report.text(self.full || !self.names.is_empty()),
                Format::Json => report.json(),
                Format::Csv => report.csv(),
                Format::Prometheus => report.prometheus(),
                Format::Html => report.html(),
            })
        });
        deliver(self.output.as_deref(), &output?)?;
        Ok(Exit::Yes)
    }

    fn report<'a>(
        &self,
        history: &'a History,
        cluster: Option<&'a Cluster>,
        covered: Option<Period>,
        clock: &'a Clock,
    ) -> Result<UsageReport<'a>, InputError> {
        let mut notes = Vec::new();
        let window = self.window(history, covered, clock)?;
        let has_times =
            history.jobs.iter().any(|job| job.start.is_some()) || history.asked.is_some();
        let period = window.or(covered.filter(|_| has_times));
        let meter = Meter { history, cluster, period, is_window: window.is_some() };
        if window.zip(history.asked).is_some_and(|(window, asked)| window.within(asked) != window) {
            notes.push(
                "The window reaches beyond the history, and that part counts as idle.".into(),
            );
        }
        if !history.tells(Fact::Gpus) {
            notes.push(format!("GPU-hours are unknown, since {}", lacks(Fact::Gpus, "for them")));
        }
        let purpose = "to tell in which reservation a job ran";
        let names = if !self.names.is_empty() {
            require(history, Fact::Reservation, purpose)?;
            self.checked_names(&meter)?
        } else if history.tells(Fact::Reservation) {
            meter.names()
        } else {
            let why = lacks(Fact::Reservation, purpose);
            notes.push(format!("No reservation is measured, since {why}"));
            Vec::new()
        };
        let measured = meter.measure(&names);
        let unsized_ones = measured
            .iter()
            .filter(|usage| usage.reserved.is_none_or(|hours| hours.gpu_hours.is_none()));
        let unsized_ones = listed(unsized_ones.take(5).map(|usage| &usage.name));
        if !unsized_ones.is_empty() && period.is_none() {
            notes.push(format!(
                "What was reserved is unknown, since {}",
                lacks(Fact::Start, "for that")
            ));
        } else if !unsized_ones.is_empty() {
            notes.push(format!(
                "The size of {unsized_ones} is not wholly known. Add --state, or a --history with \
                 the output of:\n  {}",
                input::history::reservations_line()
            ));
        }
        let assumed = measured.iter().filter(|usage| usage.is_from_state).take(5);
        let assumed = listed(assumed.map(|usage| &usage.name));
        if !assumed.is_empty() {
            notes.push(format!(
                "{assumed}: the size and hours of today are taken to have held throughout."
            ));
        }
        let with_suggestions = measured.into_iter().map(|usage| {
            let suggestion = suggest(&usage, cluster, clock);
            (usage, suggestion)
        });
        let reservations = with_suggestions.collect();
        Ok(UsageReport { meter, clock, totals: meter.totals(), reservations, notes })
    }

    fn window(
        &self,
        history: &History,
        covered: Option<Period>,
        clock: &Clock,
    ) -> Result<Option<Period>, InputError> {
        let from = time("--from", self.from.as_deref(), clock)?;
        let to = time("--to", self.to.as_deref(), clock)?;
        if from.or(to).is_none() {
            return Ok(None);
        }
        if history.jobs.iter().all(|job| job.start.is_none()) {
            require(history, Fact::Start, "for --from and --to")?;
        }
        if from.zip(to).is_some_and(|(from, to)| to <= from) {
            return Err(InputError::new("--to", "it is not after --from"));
        }
        let covered = covered.unwrap_or(Period { from: clock.now, to: clock.now });
        let from = from.unwrap_or(covered.from.min(to.unwrap_or(Time::LATEST)));
        Ok(Some(Period { from, to: to.unwrap_or(covered.to.max(from)) }))
    }

    fn checked_names<'n>(&'n self, meter: &Meter<'_>) -> Result<Vec<&'n str>, InputError> {
        let whole = Meter { is_window: false, ..*meter };
        let known = whole.all_names().chain(whole.names()).unique().collect_vec();
        match self.names.iter().find(|name| !known.contains(&name.as_str())) {
            None => Ok(self.names.iter().map(String::as_str).unique().collect()),
            Some(name) => {
                let cause = format!("it has no reservation `{name}`{}", suggestion(name, known));
                Err(InputError::new(&meter.history.origin, cause))
            }
        }
    }
}
