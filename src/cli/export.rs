//! `scarve export`.

use std::path::PathBuf;

use clap::Args;
use itertools::Itertools;

use super::Exit;
use super::output::{deliver, tell};
use super::state::StateArguments;
use crate::cluster::{Cluster, Reservation};
use crate::deadline::Deadline;
use crate::input::{self, InputError, Source, suggestion};
use crate::plan::export::request_of;
use crate::report::requests;
use crate::request::{Batch, Objective, Request};

/// Write the cluster's existing reservations as a request file
#[derive(Args)]
#[command(after_help = "Example:\n  scarve export -o requests.yaml")]
pub(super) struct Arguments {
    /// Only these reservations [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    state: StateArguments,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Arguments {
    pub fn run(&self, deadline: Deadline) -> Result<Exit, InputError> {
        let cluster = &self.state.read(deadline)?.into_plannable()?;
        if let Some(name) = self.names.iter().find(|name| cluster.reservation(name).is_none()) {
            let known = cluster.reservations.iter().map(|held| held.name.as_str());
            return Err(InputError::new(
                name,
                format!("there is no such reservation{}", suggestion(name, known)),
            ));
        }
        let chosen = cluster
            .reservations
            .iter()
            .filter(|held| self.names.is_empty() || self.names.contains(&held.name));
        let (requests, skipped): (Vec<_>, Vec<_>) = chosen
            .map(|held| readable(cluster, held).map_err(|why| (held.name.clone(), why)))
            .partition_result();
        for (name, why) in &skipped {
            tell("warning", &format!("{name} is left out: {why}"));
        }
        let file = requests::exported(cluster, input::EXPORTED, &batch_of(requests), &skipped);
        deliver(self.output.as_deref(), &file)?;
        Ok(Exit::Yes)
    }
}

fn batch_of(requests: Vec<Request>) -> Batch {
    Batch { objectives: Objective::DEFAULT.to_vec(), requests }
}

/// Slurm takes names that a request file does not, such as one with a `$`, and one of those
/// would spoil the whole file.
fn readable(cluster: &Cluster, held: &Reservation) -> Result<Request, String> {
    if held.is_placeholder() || held.stands_in_for().is_some() {
        return Err("it is left from a change that did not finish".into());
    }
    let request = request_of(cluster, held)?;
    let text = requests::yaml(cluster, &batch_of(vec![request.clone()]));
    let Err(error) = input::read_hypothetical_requests(&Source::new("export", &text), cluster)
    else {
        return Ok(request);
    };
    Err(error.message.trim_start_matches(&format!("{}: ", held.name)).to_owned())
}
