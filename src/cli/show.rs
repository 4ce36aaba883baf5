//! `scarve show`.

use std::io;

use clap::{Args, ValueEnum};

use super::output::print;
use super::state::StateArguments;
use super::{Exit, time_limit};
use crate::cluster::{Cluster, IdSet, NodeId, hostlist};
use crate::deadline::Deadline;
use crate::input::{InputError, suggestion};
use crate::plan::Planner;
use crate::report::html;
use crate::report::show::{self, Shown};
use crate::report::text::Detail;
use crate::study;

/// Show who has the GPUs of each kind of node, and what is on each node by socket
#[derive(Args)]
#[command(after_help = "Example:\n  scarve show 'gpu[49-52]' --state cluster.txt")]
pub(super) struct Arguments {
    /// Only these nodes, as a hostlist
    nodes: Option<String>,
    #[command(flatten)]
    state: StateArguments,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Draw every node, however many there are
    #[arg(long)]
    full: bool,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Html,
}

impl Arguments {
    pub fn run(&self, deadline: Deadline) -> Result<Exit, InputError> {
        let reading = self.state.read(deadline)?;
        let cluster = &reading.cluster;
        let nodes = chosen_nodes(cluster, self.nodes.as_deref())?;
        let output = time_limit::within(deadline, "drawing the nodes", || {
            let planner =
                reading.unfit_for_plans.is_none().then(|| Planner::new(cluster, deadline));
            let kinds = study::by_kind(cluster, &nodes, planner.as_ref());
            let shown = Shown { cluster, nodes: &nodes, kinds: &kinds };
            match self.format {
                Format::Text => {
                    show::text(&shown, Detail::of_flag(self.full || self.nodes.is_some()))
                }
                Format::Json => show::json(&shown),
                Format::Html => html::show(&shown),
            }
        });
        match self.format {
            Format::Text => print(anstream::stdout(), &output)?,
            Format::Json | Format::Html => print(io::stdout(), &output)?,
        }
        // The process is about to end, and freeing a large cluster piece by piece takes a while.
        std::mem::forget(reading);
        Ok(Exit::Yes)
    }
}

fn chosen_nodes(cluster: &Cluster, list: Option<&str>) -> Result<IdSet<NodeId>, InputError> {
    let Some(list) = list else { return Ok(cluster.nodes.ids().collect()) };
    let find = |name: &String| {
        let known = cluster.nodes.iter().map(|node| node.name.as_str());
        cluster
            .nodes
            .find(name)
            .ok_or_else(|| format!("there is no node `{name}`{}", suggestion(name, known)))
    };
    hostlist::expand(list)
        .and_then(|names| names.iter().map(find).collect())
        .map_err(|cause| InputError::new(list, cause))
}
