//! Commands that alter an existing reservation, or hand its jobs over to its replacement.

use super::{Command, ReservationLine, Update};
use crate::cluster::time::HOUR;
use crate::cluster::{NodeId, Seconds, Time};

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
}

impl From<Upkeep> for Command {
    fn from(upkeep: Upkeep) -> Self {
        Self::Upkeep(upkeep)
    }
}
