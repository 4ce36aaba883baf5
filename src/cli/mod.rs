//! Arguments in; output and an exit status out.

mod args;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

use crate::cluster::{Cluster, IdSet, NodeId, hostlist};
use crate::input::{self, InputError, Reading, Source};
use crate::plan::{Outcome, Planner};
use crate::report::{self, json, script, text};
use crate::solver::Deadline;
use args::{Action, Cli, PlanFormat, ShowFormat, StateArgs};

const YES: u8 = 0;
const NO: u8 = 1;
const BAD_INPUT: u8 = 2;
const UNKNOWN: u8 = 3;

/// Runs the `scarve` command with this process's arguments.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let status = run(&cli.action, Deadline::after(cli.time_limit)).unwrap_or_else(|error| {
        tell("error", &error.to_string());
        BAD_INPUT
    });
    ExitCode::from(status)
}

fn run(action: &Action, deadline: Deadline) -> Result<u8, InputError> {
    match action {
        Action::Snapshot { output } => {
            let transcript = input::snapshot(deadline.left())?;
            // Reading it now finds out here, on the cluster, whether it will open elsewhere.
            let reading = input::read_state(&[Source::new("scontrol", &transcript)], None)?;
            reading.notes.iter().for_each(|note| tell("warning", note));
            match output {
                Some(path) if path != Path::new("-") => save(path, &transcript)?,
                _ => print(io::stdout(), &transcript)?,
            }
            Ok(YES)
        }
        Action::Show { nodes, state, format } => {
            let Reading { cluster, unfit_for_plans, .. } = read_state(state, deadline)?;
            unfit_for_plans.iter().for_each(|gap| tell("warning", &gap.to_string()));
            let nodes = chosen_nodes(&cluster, nodes.as_deref())?;
            match format {
                ShowFormat::Text => print(anstream::stdout(), &text::show(&cluster, &nodes))?,
                ShowFormat::Json => print(io::stdout(), &json::show(&cluster, &nodes))?,
            }
            Ok(YES)
        }
        Action::Plan { requests, state, format, pull_forward } => {
            if state.paths.iter().chain([requests]).filter(|path| *path == Path::new("-")).count() > 1 {
                return Err(InputError::new("standard input", "can supply only one file"));
            }
            let source = Source::read(requests)?;
            let cluster = read_state(state, deadline)?.into_plannable()?;
            let batch = input::read_requests(&source, &cluster)?;
            let plan = Planner { cluster: &cluster, deadline, pull_forward: *pull_forward }.plan(&batch);
            let plan = plan.map_err(|differences| InputError::new(&source.name, text::differences(&differences)))?;
            match format {
                PlanFormat::Text => print(anstream::stdout(), &text::plan(&cluster, &plan))?,
                PlanFormat::Json => print(io::stdout(), &json::plan(&cluster, &plan))?,
                PlanFormat::Script => print(io::stdout(), &script::plan(&cluster, &plan))?,
            }
            Ok(match plan.outcome {
                Outcome::Placed(_) => YES,
                Outcome::Infeasible { .. } => NO,
                Outcome::Unknown { .. } => UNKNOWN,
            })
        }
    }
}

fn read_state(state: &StateArgs, deadline: Deadline) -> Result<Reading, InputError> {
    let mut sources = Vec::new();
    for path in &state.paths {
        sources.extend(Source::read_all(path)?);
    }
    if state.paths.is_empty() {
        sources.push(Source::new("scontrol", &input::snapshot(deadline.left())?));
    }
    let reading = input::read_state(&sources, state.now.as_deref())?;
    reading.notes.iter().for_each(|note| tell("warning", note));
    Ok(reading)
}

fn chosen_nodes(cluster: &Cluster, list: Option<&str>) -> Result<IdSet<NodeId>, InputError> {
    let Some(list) = list else { return Ok(cluster.nodes.ids().collect()) };
    let find = |name: &String| cluster.nodes.find(name).ok_or(format!("there is no node `{name}`"));
    hostlist::expand(list)
        .and_then(|names| names.iter().map(find).collect())
        .map_err(|cause| InputError::new(list, cause))
}

fn tell(level: &str, message: &str) {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "scarve: {level}: {}", report::printable(message));
}

fn print(mut stream: impl Write, output: &str) -> Result<(), InputError> {
    match stream.write_all(output.as_bytes()).and_then(|()| stream.flush()) {
        // A reader such as `head` has seen all that it wants.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(InputError::new("standard output", error.to_string()))
        }
        _ => Ok(()),
    }
}

/// Through a temporary file, so that a failure cannot leave half a snapshot in place of a whole one.
fn save(path: &Path, text: &str) -> Result<(), InputError> {
    let write = || {
        if path.exists() && !path.is_file() {
            return std::fs::write(path, text);
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
        file.write_all(text.as_bytes())?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|error| InputError::new(path.display().to_string(), format!("cannot be written: {error}")))
}
