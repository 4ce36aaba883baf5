//! One reservation that is to be made again: what it is, what it is to become, and the commands.

use crate::cluster::{
    Cluster, Comment, Flag, GpuType, IdSet, NodeId, Reservation, Schedule, Time, Warning,
};
use crate::command::Step;
use crate::plan::existing::Difference;
use crate::plan::{Placed, Placement};
use crate::request::{Length, Request, Start};

/// How much of what exists is to be kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keep {
    /// Whatever meets its request, and of the rest as much as possible.
    Most,
    /// Each is made again, even if it meets its request, on as many of its nodes as possible.
    Nodes,
    /// Each is made again wherever the objective is best.
    Nothing,
}

/// How closely a successor must follow the cores and GPUs of the old reservation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IdPolicy {
    /// It keeps as many of the old ids as it can.
    KeepsIds,
    /// The same, even where other people's jobs are on them.
    WaitsForOwnIds,
    /// The old one is a stand-in of the same size, and it takes exactly those ids.
    Renames,
    /// Any ids will do that are the old one's or free.
    PicksAnew,
}

/// A reservation that no update can bring into line with its request.
pub(super) struct Replacement {
    pub name: String,
    /// After a script that did not finish, this is the stand-in, which has another name.
    pub old: Reservation,
    pub request: Request,
    pub differences: Vec<Difference>,
    /// The nodes on which its jobs run.
    pub in_use: IdSet<NodeId>,
}

/// The keys of the differences that take other cores or GPUs to mend.
pub(super) const SIZE_KEYS: [&str; 7] =
    ["whole_node", "cores", "gpus", "affinity", "linked_gpus", "cores_per_gpu", "memory_per_gpu"];

pub(super) fn is_about_nodes(difference: &Difference) -> bool {
    matches!(
        difference.key,
        "nodes" | "apart_from" | "together" | "not_before" | "end_by" | "may_overlap"
    )
}

/// What a replacement is to become.
#[derive(Clone)]
pub(super) struct Target {
    /// The request, with `nodes` set to the chosen ones.
    pub request: Request,
    pub nodes: Vec<NodeId>,
    pub schedule: Schedule,
    /// Other people's jobs that end by this time are no obstacle.
    pub whole_from: Time,
    pub gpu_type: Option<GpuType>,
}

impl Target {
    /// Its request at fixed times, under another name.
    pub fn request_as(&self, name: &str, schedule: Schedule, now: Time) -> Request {
        let mut request = Request {
            name: name.to_owned(),
            start: if schedule.start <= now { Start::Now } else { Start::At(schedule.start) },
            length: if schedule.end == Time::PERMANENT {
                Length::Permanent
            } else {
                Length::Until(schedule.end)
            },
            recurrence: schedule.recurrence,
            apart_from: Vec::new(),
            ..self.request.clone()
        };
        request.not_before = None;
        request.end_by = None;
        // Jobs that a stand-in drew in would keep it from being deleted, and its successor has to
        // find it on the same nodes. The old one still has the licences.
        if name != self.request.name {
            request.flags.retain(|flag| *flag != Flag::Magnetic && !Flag::REPLACING.contains(flag));
        }
        request.licenses.clear();
        request
    }
}

/// A reservation with the commands that make it.
pub(super) struct Creation {
    pub steps: Vec<Step>,
    pub reservation: Reservation,
    pub placements: Vec<Placement>,
}

impl Creation {
    /// `placed` must be a plan for this request alone.
    pub fn of(cluster: &Cluster, placed: Placed, request: &Request) -> Self {
        let mut reservation = placed.reservations().next().expect("a new reservation is read back");
        reservation.flags.clone_from(&request.flags);
        reservation.label.clone_from(&request.label);
        let pulled = placed
            .placements
            .iter()
            .map(|made| made.whole_from)
            .find(|&from| from > reservation.schedule.start);
        let comment = Comment { memory: request.shape.memory, for_cores: None, whole_from: pulled };
        reservation.comment = cluster.release.has_comments().then_some(comment);
        let exact = placed.placements.iter().filter(|made| made.exact);
        reservation.planned_ids = exact.map(|made| (made.node, made.holding.clone())).collect();
        Self { steps: placed.steps, reservation, placements: placed.placements }
    }
}

/// Why there is no plan, although the requests may fit.
pub(super) enum ReplaceError {
    BadRequest(String),
    NoCommands(Warning),
}

impl From<Warning> for ReplaceError {
    fn from(obstacle: Warning) -> Self {
        Self::NoCommands(obstacle)
    }
}
