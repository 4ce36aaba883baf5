//! `scarve show`.

use std::io;

use clap::{Args, ValueEnum};

use super::Exit;
use super::output::print;
use super::state::StateArguments;
use crate::cluster::{Cluster, IdSet, NodeId, hostlist};
use crate::deadline::Deadline;
use crate::input::{InputError, suggestion};
use crate::report::{html, show};

/// Show what is on each node, by socket
#[derive(Args)]
#[command(after_help = "Example:\n  scarve show 'gpu[49-52]' --state cluster.txt")]
pub(super) struct Arguments {
    /// Only these nodes, as a hostlist
    nodes: Option<String>,
    #[command(flatten)]
    state: StateArguments,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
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
        let cluster = self.state.read(deadline)?.cluster;
        let nodes = chosen_nodes(&cluster, self.nodes.as_deref())?;
        match self.format {
            Format::Text => print(anstream::stdout(), &show::text(&cluster, &nodes))?,
            Format::Json => print(io::stdout(), &show::json(&cluster, &nodes))?,
            Format::Html => print(io::stdout(), &html::show(&cluster, &nodes))?,
        }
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
