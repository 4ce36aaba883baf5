//! Commands with all that a script checks before and after them.

use std::collections::BTreeSet;

use super::{Command, Create};
use crate::cluster::{
    Cluster, Extent, Flag, GpuCount, GpuSet, NodeId, Reservation, Schedule, Time,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Procedure {
    pub steps: Vec<Step>,
    pub before: Vec<Before>,
    /// No reservation may have appeared on these.
    pub nodes: Vec<NodeId>,
    /// When it is too late to run it, and why.
    pub expiry: Option<(Time, &'static str)>,
    /// No job may have taken these.
    pub idle_gpus: Vec<(NodeId, GpuSet)>,
}

/// A reservation that is to be changed or deleted, as the controller must still show it when the
/// script starts.
#[derive(Clone, Debug)]
pub(crate) struct Before {
    pub reservation: Reservation,
    /// If its jobs are to be moved, the id of each job or array with the reservations that it
    /// names.
    pub jobs: Option<BTreeSet<(String, String)>>,
}

/// Commands, and what the controller must show once they have run.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub commands: Vec<Command>,
    pub read_back: Option<ReadBack>,
}

impl Step {
    pub fn of(commands: impl IntoIterator<Item = impl Into<Command>>) -> Self {
        Self { commands: commands.into_iter().map(Into::into).collect(), read_back: None }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ReadBack {
    pub name: String,
    pub nodes: Vec<NodeId>,
    pub schedule: Schedule,
    pub partition: Option<String>,
    /// The partition that it is made in first, if that is another.
    pub scratch: Option<String>,
    /// Over all nodes, as `scontrol` prints them.
    pub cores: usize,
    pub gpus: Option<GpuCount>,
    pub shards: usize,
    /// Lists such as `Licenses`, under the keys that `scontrol` prints.
    pub settings: Vec<(&'static str, String)>,
    /// Its times move with the clock.
    pub floats: bool,
    /// For each node, the cores per socket that the plan allows for. Empty for whole nodes.
    pub splits: Vec<(NodeId, BTreeSet<Vec<usize>>)>,
}

impl ReadBack {
    /// What a `create` of whole nodes, or of none, has to show.
    pub fn of_create(cluster: &Cluster, create: &Create) -> Self {
        Self {
            name: create.name.clone(),
            nodes: create.nodes.clone(),
            schedule: create.schedule,
            partition: create.partition.clone(),
            scratch: None,
            cores: create.nodes.iter().map(|&node| cluster.nodes[node].core_count()).sum(),
            gpus: None,
            shards: 0,
            settings: create
                .settings
                .iter()
                .filter(|(key, _)| *key != "Duration")
                .cloned()
                .collect(),
            floats: create.flags.contains(&Flag::TimeFloat),
            splits: Vec::new(),
        }
    }

    /// An existing reservation's nodes, cores and times.
    pub fn of(cluster: &Cluster, reservation: &Reservation) -> Self {
        let cores = match reservation.extent {
            Extent::Partial { cores, .. } => cores,
            Extent::WholeNodes => {
                reservation.nodes.iter().map(|&node| cluster.nodes[node].core_count()).sum()
            }
        };
        Self {
            name: reservation.name.clone(),
            nodes: reservation.nodes.clone(),
            schedule: reservation.schedule,
            partition: reservation.partition.clone(),
            scratch: None,
            cores,
            gpus: None,
            shards: 0,
            settings: Vec::new(),
            floats: reservation.has(Flag::TimeFloat),
            splits: Vec::new(),
        }
    }
}
