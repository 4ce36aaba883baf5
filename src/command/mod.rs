//! Slurm commands as data.
//!
//! A [`Command`] is one that scarve writes, and a [`Procedure`] is a series of them with the checks
//! of a script. A [`Line`] is one that somebody typed, which can have keys and faults that scarve
//! never writes.

mod adjust;
mod constraint;
mod job_line;
mod print;
mod procedure;
mod remedy;
mod reservation_line;
mod typed;
mod upkeep;

use std::collections::BTreeSet;

pub(crate) use adjust::{end_job_at, placeholder_node, requeue, update_job};
pub(crate) use constraint::Constraint;
pub(crate) use job_line::{JobLine, Origin, Per, Script};
pub(crate) use print::{OR_READ_BACK, pair, quote, word};
pub(crate) use procedure::{Before, Procedure, ReadBack, Step};
pub(crate) use remedy::Remedy;
pub(crate) use reservation_line::{Change, Length, NodeList, ReservationLine, Tres};
pub(crate) use typed::{
    CREATE_FAILED, Extension, Line, Rejection, Typed, UPDATE_FAILED, Until, submission_failed,
};
pub(crate) use upkeep::Upkeep;

use crate::cluster::{
    Access, Comment, Flag, GpuCount, Label, NodeId, Recurrence, Release, Schedule, Time,
};

#[derive(Clone, Debug)]
#[expect(
    clippy::large_enum_variant,
    reason = "most commands are creates, so a box would save nothing"
)]
pub(crate) enum Command {
    Create(Create),
    Update(Update),
    Delete(String),
    /// A hidden partition with no nodes and the smallest possible defaults (rule `default-memory`).
    CreateScratchPartition {
        name: String,
        oversubscribed: bool,
        /// It comes from [`scratch_cpus_per_gpu`].
        cpus_per_gpu: usize,
        /// That of the partition which it stands in for, if that has its own.
        topology: Option<String>,
    },
    DeletePartition(String),
    Resume(Vec<NodeId>),
    /// A resumed node counts as not responding, and is refused, until it has answered a ping.
    AwaitResponse(Vec<NodeId>),
    Upkeep(Upkeep),
    /// Shell text, for a fix that the planner did not make.
    Line(String),
}

/// The `DefCpuPerGPU` of a scratch partition. 1 lets the most GPUs count as usable. Shards and
/// older releases need 0, which lifts the setting (rule `def-cpu-per-gpu`).
pub(crate) fn scratch_cpus_per_gpu(release: Release, has_shards: bool) -> usize {
    usize::from(release.raises_cores_for_gpus() && !has_shards)
}

impl Command {
    pub fn as_create(&self) -> Option<&Create> {
        if let Self::Create(create) = self { Some(create) } else { None }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Create {
    pub name: String,
    pub access: Access,
    pub nodes: Vec<NodeId>,
    pub partition: Option<String>,
    /// A start equal to the state's own time is printed as `now`.
    pub schedule: Schedule,
    /// `None` reserves whole nodes.
    pub amount: Option<Amount>,
    pub flags: BTreeSet<Flag>,
    /// Further keys that do not bear on the pick, such as `Licenses`.
    pub settings: Vec<(&'static str, String)>,
    pub comment: Option<Comment>,
    pub label: Label,
}

impl Create {
    /// Whole nodes for root, with no word of scarve's in the comment.
    pub fn for_root(name: String, nodes: Vec<NodeId>, schedule: Schedule) -> Self {
        Self {
            name,
            access: Access { users: vec!["root".into()], ..Access::default() },
            nodes,
            partition: None,
            schedule,
            amount: None,
            flags: BTreeSet::new(),
            settings: Vec::new(),
            comment: None,
            label: Label::default(),
        }
    }

    /// Slurm refuses named nodes beside these flags, so the command gives only their number.
    pub fn leaves_choice_of_nodes(&self) -> bool {
        Flag::REPLACING.iter().any(|flag| self.flags.contains(flag))
    }
}

/// Part of each node, or with [`Spelling::Total`] of all its nodes together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Amount {
    pub cores: usize,
    pub gpus: Option<GpuCount>,
    /// All shards of those GPUs (rule `shared-gpus`).
    pub shards: Option<Shards>,
    pub spelling: Spelling,
}

/// `gres/shard` or `gres/mps`, on each node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shards {
    /// The name with the GPUs' type and the one without, since each stops only jobs that are
    /// spelled like it.
    pub names: Vec<String>,
    pub count: usize,
}

/// The two keys that can name GPUs. They make the controller pick differently (rule `pick`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spelling {
    PerNode,
    /// `TRES=`, which the controller splits over several nodes as it sees fit.
    Total,
}

impl Spelling {
    /// The one to try first for GPUs on this many nodes. A total is predictable only on one.
    pub fn preferred(release: Release, nodes: usize) -> Self {
        if release.crashes_after_tres_per_node() && nodes == 1 {
            Self::Total
        } else {
            Self::PerNode
        }
    }

    pub fn other(self) -> Self {
        match self {
            Self::PerNode => Self::Total,
            Self::Total => Self::PerNode,
        }
    }

    pub fn key(self) -> &'static str {
        match self {
            Self::PerNode => "TRESPerNode",
            Self::Total => "TRES",
        }
    }
}

/// An update of a reservation. It always carries `IGNORE_JOBS`, without which any job on the node
/// refuses it (rule `update-limits`).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Update {
    pub name: String,
    pub start: Option<Time>,
    pub end: Option<Time>,
    pub recurrence: Option<Recurrence>,
    pub partition: Option<String>,
    pub magnetic: bool,
    /// Adds `OVERLAP`, which cannot be taken off again.
    pub overlaps: bool,
    pub comment: Option<String>,
}
