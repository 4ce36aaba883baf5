//! `scarve plan`.

pub(super) mod waiting;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::{Args, ValueEnum};

use super::output::{print, save, tell};
use super::state::StateArguments;
use super::{Exit, time_limit};
use crate::deadline::Deadline;
use crate::input::{InputError, Source};
use crate::plan::{Outcome, Planner};
use crate::planning;
use crate::report::text::{self, Detail};
use crate::solver::ModelFormat;
use crate::{Plan, PlanOptions, Solver, State};

/// A plan that takes all its time would leave none for writing its model.
const SHARE_BEFORE_EXPORT: f64 = 0.7;

/// Place reservations and print their commands, or the smallest conflict and ways out
#[derive(Args)]
#[command(after_help = "Examples:\n  scarve plan requests.yaml --format script > apply.sh\n  \
                        scarve plan requests.yaml --replace --prune")]
pub(super) struct Arguments {
    /// The request file, or - for standard input
    #[arg(value_name = "REQUESTS.yaml")]
    requests: PathBuf,
    #[command(flatten)]
    state: StateArguments,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Leave nothing out of the text: every node, job, command and recipe
    #[arg(long)]
    full: bool,
    /// Reserve over running jobs that block a start of now: others are locked out at once, and no
    /// job is killed
    #[arg(long)]
    pull_forward: bool,
    /// Change reservations that differ from their requests: update them, or make them again and
    /// move their jobs
    #[arg(long)]
    replace: bool,
    /// Also delete scarve's reservations of this file's set that the file no longer has
    #[arg(long)]
    prune: bool,
    /// Rewrite the file's relative times as the planned ones, keeping its comments and layout
    #[arg(long)]
    pin: bool,
    /// Exit with 4 in place of 0 when there are commands to run
    #[arg(long)]
    detailed_exit_code: bool,
    /// When nothing fits, stop at the conflict and look for no ways out
    #[arg(long)]
    no_repairs: bool,
    /// Which program answers
    #[arg(long, value_enum, default_value_t)]
    solver: SolverName,
    /// Also write the integer program, for another solver to check; the name ends in .lp or .mps
    #[arg(long, value_name = "FILE", value_parser = model_file)]
    export_model: Option<(PathBuf, ModelFormat)>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Script,
    Html,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum SolverName {
    /// Branch and price, which scales to large clusters
    #[default]
    Auto,
    /// The integer program with a variable for each GPU, on HiGHS alone: a check for small inputs
    Compact,
}

fn model_file(name: &str) -> Result<(PathBuf, ModelFormat), &'static str> {
    match Path::new(name).extension().map(|extension| extension.to_ascii_lowercase()) {
        Some(extension) if extension == "lp" => Ok((name.into(), ModelFormat::Lp)),
        Some(extension) if extension == "mps" => Ok((name.into(), ModelFormat::Mps)),
        _ => Err("expected a name that ends in .lp or .mps"),
    }
}

impl Arguments {
    fn pin(&self, source: &Source, plan: &Plan<'_>) -> Result<(), InputError> {
        let refusal = |cause: &str| InputError::new(&source.name, cause);
        // As it was saved, since reading a source evens out line ends and the like.
        let text = std::fs::read_to_string(&self.requests)
            .map_err(|_| refusal("--pin needs a file in UTF-8"))?;
        let pinned = planning::pinned(&plan.cluster, &text, &plan.entries, &plan.plan);
        if let Some(pinned) = pinned.map_err(refusal)? {
            save(&self.requests, &pinned)?;
            tell("note", &format!("{} now has the planned times", source.name));
        }
        Ok(())
    }

    pub fn run(&self, deadline: Deadline) -> Result<Exit, InputError> {
        let began = Instant::now();
        waiting::stop_at_interrupt();
        self.state.share_input_with(&self.requests)?;
        if self.pin && self.requests == Path::new("-") {
            return Err(InputError::new(
                "--pin",
                "it rewrites the request file, so that cannot be standard input",
            ));
        }
        let source = time_limit::read(&self.requests, deadline)?;
        let state = State::of(self.state.read_for(Some(&source), deadline)?)?;
        let share = if self.export_model.is_some() { SHARE_BEFORE_EXPORT } else { 1.0 };
        let options = || PlanOptions {
            time_limit: deadline.share(share).left(),
            pull_forward: self.pull_forward,
            replace: self.replace,
            prune: self.prune,
            repairs: !self.no_repairs,
            solver: match self.solver {
                SolverName::Auto => Solver::Auto,
                SolverName::Compact => Solver::Compact,
            },
            pin: self.pin,
        };
        let plan =
            waiting::watched(began, |watcher| state.plan_source(&source, &options(), watcher))?;
        if self.pin {
            self.pin(&source, &plan)?;
        }
        let output = match self.format {
            Format::Text if self.full => text::plan_in(Detail::Full, &plan.cluster, &plan.plan),
            Format::Text => plan.to_coloured_text(),
            Format::Json => plan.to_json(),
            Format::Script => plan.to_script(),
            Format::Html => plan.to_html(),
        };
        let deliver = || match self.format {
            Format::Text => print(anstream::stdout(), &output),
            _ => print(io::stdout(), &output),
        };
        if let Some((path, format)) = &self.export_model {
            let planner = Planner { deadline, ..options().planner(&plan.cluster) };
            let model = || planner.model(&plan.entries.batch, &plan.plan, *format);
            let doing = format!("building the model, so {} was not written", path.display());
            save(path, &time_limit::within_or(deadline, &doing, model, || drop(deliver())))?;
        }
        deliver()?;
        let exit = match &plan.plan.outcome {
            Outcome::Placed(placed) if self.detailed_exit_code && !placed.steps.is_empty() => {
                Exit::Commands
            }
            Outcome::Placed(_) => Exit::Yes,
            Outcome::Infeasible { .. } => Exit::No,
            Outcome::Unknown { .. } => Exit::Unknown,
        };
        // The process is about to end, and freeing a large cluster piece by piece takes a while.
        std::mem::forget(plan);
        std::mem::forget(state);
        Ok(exit)
    }
}
