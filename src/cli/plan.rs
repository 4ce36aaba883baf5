//! `scarve plan`.

pub(super) mod waiting;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::{Args, ValueEnum};

use super::Exit;
use super::output::{print, save};
use super::state::StateArguments;
use crate::input::lines::queued_jobs;
use crate::input::{self, InputError, Source};
use crate::plan::{Extras, Outcome, Planner};
use crate::protect;
use crate::replace::{Keep, Replacer};
use crate::report::{html, json, script, text};
use crate::solver::{Deadline, ModelFormat};

/// Place reservations and print their commands, or the smallest conflict and ways out
#[derive(Args)]
#[command(
    after_help = "Examples:\n  scarve plan requests.yaml --format script > apply.sh\n  scarve plan requests.yaml --replace"
)]
pub(super) struct Arguments {
    /// The request file, or - for standard input
    #[arg(value_name = "REQUESTS.yaml")]
    requests: PathBuf,
    #[command(flatten)]
    state: StateArguments,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Reserve over running jobs that block a start of now: others are locked out at once, and no job is killed
    #[arg(long)]
    pull_forward: bool,
    /// Change reservations that differ from their requests: update them, or make them again and move their jobs
    #[arg(long)]
    replace: bool,
    /// When nothing fits, stop at the conflict and look for no ways out
    #[arg(long)]
    no_repairs: bool,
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

fn model_file(name: &str) -> Result<(PathBuf, ModelFormat), &'static str> {
    match Path::new(name).extension().map(|extension| extension.to_ascii_lowercase()) {
        Some(extension) if extension == "lp" => Ok((name.into(), ModelFormat::Lp)),
        Some(extension) if extension == "mps" => Ok((name.into(), ModelFormat::Mps)),
        _ => Err("expected a name that ends in .lp or .mps"),
    }
}

impl Arguments {
    pub fn run(&self, deadline: Deadline) -> Result<Exit, InputError> {
        let began = Instant::now();
        waiting::stop_at_interrupt();
        self.state.share_input_with(&self.requests)?;
        let source = Source::read(&self.requests)?;
        let (cluster, queue) = self.state.read_for(Some(&source), deadline)?.into_plannable_with_queue()?;
        let batch = input::read_requests(&source, &cluster)?;
        let planner = Planner { cluster: &cluster, deadline, pull_forward: self.pull_forward };
        let concerns_jobs = self.replace || batch.requests.iter().any(|request| request.shape.memory.is_some());
        let pending = if concerns_jobs { queued_jobs(&queue, &cluster) } else { Vec::new() };
        let planned = waiting::watched(began, |watcher| {
            let extras = Extras { repairs: !self.no_repairs, watcher };
            if self.replace {
                let replanned = Replacer { planner, pending: &pending, extras }.plan(&batch, Keep::Most)?;
                return Ok((replanned.plan, Some(replanned.cluster)));
            }
            Ok((planner.plan_with(&batch, extras).map_err(|differences| text::differences(&differences))?, None))
        });
        let (mut plan, altered) = planned.map_err(|cause: String| InputError::new(&source.name, cause))?;
        let cluster = altered.unwrap_or(cluster);
        plan.protections = protect::of_plan(&cluster, &pending, &plan);
        if let Some((path, format)) = &self.export_model {
            let planner = Planner { cluster: &cluster, deadline, pull_forward: self.pull_forward };
            save(path, &planner.model(&batch, &plan, *format))?;
        }
        match self.format {
            Format::Text => print(anstream::stdout(), &text::plan(&cluster, &plan))?,
            Format::Json => print(io::stdout(), &json::plan(&cluster, &plan))?,
            Format::Script => print(io::stdout(), &script::plan(&cluster, &plan))?,
            Format::Html => print(io::stdout(), &html::plan(&cluster, &plan))?,
        }
        let exit = match plan.outcome {
            Outcome::Placed(_) => Exit::Yes,
            Outcome::Infeasible { .. } => Exit::No,
            Outcome::Unknown { .. } => Exit::Unknown,
        };
        // The process is about to end, and freeing a large cluster piece by piece takes a while.
        std::mem::forget((plan, cluster));
        Ok(exit)
    }
}
