//! Commands that alter an existing reservation, or hand its jobs over to its replacement.

use super::print::pair;
use super::{Command, ReservationLine, Update};
use crate::cluster::time::HOUR;
use crate::cluster::{Cluster, NodeId, Seconds, Time};

#[derive(Clone, Debug)]
pub(crate) enum Upkeep {
    Amend(Box<ReservationLine>),
    /// Moves the end of a reservation that is about to be replaced. A script that fails puts it
    /// back to `was`.
    MoveEnd {
        update: Update,
        was: Time,
    },
    /// Root's, on whole nodes, so that no job starts there. `OVERLAP` lets new reservations
    /// through.
    Fence {
        name: String,
        nodes: Vec<NodeId>,
    },
    /// `to` is a list of reservations, which may be empty.
    MoveJobs {
        jobs: Vec<String>,
        to: String,
    },
    /// Deletes a reservation of someone's, as opposed to a placeholder.
    Retire(String),
}

impl Upkeep {
    /// A fence that is left behind goes away by itself after this long.
    pub const FENCE_LASTS: Seconds = HOUR;

    pub(super) fn line(&self, cluster: &Cluster) -> String {
        match self {
            Self::Amend(line) => line.update_line(cluster),
            Self::MoveEnd { update, .. } => Command::Update(update.clone()).line(cluster),
            Self::Fence { name, nodes } => format!(
                "scontrol create reservation {} Users=root {} StartTime=now Duration={} \
                 Flags=OVERLAP,IGNORE_JOBS",
                pair("ReservationName", name),
                pair("Nodes", &cluster.nodes.hostlist(nodes.iter().copied())),
                Self::FENCE_LASTS,
            ),
            Self::MoveJobs { jobs, to } => {
                let to = if to.is_empty() {
                    "ReservationName=".into()
                } else {
                    pair("ReservationName", to)
                };
                format!("scontrol update {} {to}", pair("JobId", &jobs.join(",")))
            }
            Self::Retire(name) => Command::Delete(name.clone()).line(cluster),
        }
    }
}

impl From<Upkeep> for Command {
    fn from(upkeep: Upkeep) -> Self {
        Self::Upkeep(upkeep)
    }
}
