//! What the admin asks for, validated against a cluster.

mod demand;
mod edit;
mod objective;
pub(crate) mod study;
mod usability;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

pub(crate) use demand::{Blocker, Demand, DemandId, Problem};
pub(crate) use edit::Edit;
pub(crate) use objective::Objective;
pub(crate) use usability::{Hindrance, SpanId, Spans, Usability};

use crate::cluster::time::{HOUR, MINUTE};
use crate::cluster::{
    Access, Cluster, Flag, GpuType, Holding, IdSet, Label, Megabytes, Node, NodeId, Recurrence,
    Schedule, Seconds, Time,
};

/// Requests that are planned together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Batch {
    pub objectives: Vec<Objective>,
    pub requests: Vec<Request>,
}

/// One reservation to be made. Most fields are the key of that name in a request file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    pub name: String,
    pub access: Access,
    pub shape: Shape,
    pub nodes: Option<IdSet<NodeId>>,
    pub node_count: Option<usize>,
    pub partition: Option<String>,
    pub features: Vec<String>,
    pub exclude: IdSet<NodeId>,
    pub apart_from: Vec<String>,
    pub start: Start,
    pub length: Length,
    pub recurrence: Option<Recurrence>,
    pub flags: BTreeSet<Flag>,
    /// The priority of an optional request, and `None` for one that must be placed.
    pub optional: Option<i32>,
    pub label: Label,
}

/// What a request file says.
#[derive(Clone, Debug)]
pub(crate) struct Entries {
    /// Without the entries that have ended.
    pub batch: Batch,
    pub set: Option<String>,
    /// The entries whose time is over, each with that time.
    pub ended: Vec<(String, Schedule)>,
    /// By entry, the keys whose times count from the present. So does a `start` that is left out
    /// before an end.
    pub relative: BTreeMap<String, Vec<&'static str>>,
}

/// What a request takes of each of its nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    /// With a whole node, the other amounts are the least that the node must have.
    pub whole_node: bool,
    pub cores: usize,
    pub gpus: Option<Gpus>,
    pub memory: Option<Megabytes>,
    pub affinity: Affinity,
}

impl Shape {
    pub fn gpu_count(&self) -> usize {
        self.gpus.as_ref().map_or(0, |gpus| gpus.count)
    }

    /// Whether it takes every GPU of its nodes although it has asked for none.
    pub fn locks_gpus(&self) -> bool {
        self.whole_node && self.gpus.is_none()
    }

    /// The cores that `local` wants beside each GPU.
    pub fn cores_per_gpu(&self) -> usize {
        self.cores.checked_div(self.gpu_count()).unwrap_or(0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Gpus {
    /// `None` is any one type of whole GPUs.
    pub kind: Option<GpuType>,
    pub count: usize,
}

impl Gpus {
    pub fn accepts(&self, kind: &GpuType) -> bool {
        self.kind.as_ref().map_or_else(|| !kind.is_mig(), |wanted| wanted == kind)
    }

    /// `4 h200`, or `4 GPUs`.
    pub fn counted(&self) -> String {
        self.kind.clone().unwrap_or_default().counted(self.count)
    }
}

/// As in a request file: `h200:4` or `4`.
impl fmt::Display for Gpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Some(kind) => write!(f, "{kind}:{}", self.count),
            None => self.count.fmt(f),
        }
    }
}

/// Where a request's cores are, relative to its GPUs.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Affinity {
    Local,
    OneSocket,
    Any,
    #[default]
    PreferLocal,
}

impl Affinity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::OneSocket => "one-socket",
            Self::Any => "any",
            Self::PreferLocal => "prefer-local",
        }
    }

    /// Whether a node's share satisfies this, a preference being always satisfied.
    pub fn is_met(self, node: &Node, holding: &Holding) -> bool {
        match self {
            Self::Local => node.is_local(&holding.cores, &holding.gpus),
            Self::OneSocket => node.is_on_one_socket(&holding.cores, &holding.gpus),
            Self::Any | Self::PreferLocal => true,
        }
    }

    pub fn is_required(self) -> bool {
        matches!(self, Self::Local | Self::OneSocket)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Start {
    Now,
    Earliest,
    After(Seconds),
    At(Time),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Length {
    Permanent,
    For(Seconds),
    Until(Time),
}

/// A reservation from `now` has a fixed end, so it is shorter by the time between plan and script.
/// The script stops beyond this much, and within it the reservation still meets its request.
pub(crate) fn lateness_allowed(length: Seconds) -> Seconds {
    Seconds(length.0 / 10).clamp(Seconds(5 * MINUTE.0), HOUR)
}

impl Request {
    /// A request in which every key has its default.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            access: Access::default(),
            shape: Shape::default(),
            nodes: None,
            node_count: None,
            partition: None,
            features: Vec::new(),
            exclude: IdSet::default(),
            apart_from: Vec::new(),
            start: Start::Now,
            length: Length::Permanent,
            recurrence: None,
            flags: BTreeSet::new(),
            optional: None,
            label: Label::default(),
        }
    }

    pub fn nodes_needed(&self) -> usize {
        let listed = self.nodes.as_ref().map(|nodes| nodes.without(&self.exclude).len());
        self.node_count.or(listed).unwrap_or(1)
    }

    /// The nodes that every key admits. This is the one place where a key filters nodes, for the
    /// solver, for repairs and for comparing a reservation with its request.
    pub fn allowed_nodes(&self, cluster: &Cluster) -> IdSet<NodeId> {
        let listed = self.nodes.clone().unwrap_or_else(|| IdSet::range(0..cluster.nodes.len()));
        let mut allowed = listed.without(&self.exclude);
        if let Some(partition) = self.partition.as_deref().and_then(|name| cluster.partition(name))
        {
            allowed = allowed.within(&partition.nodes);
        }
        for feature in &self.features {
            allowed = allowed.filter(|node| cluster.nodes[node].features.contains(feature));
        }
        allowed
    }

    /// `None` for `earliest`, whose start has to be searched for.
    pub fn fixed_start(&self, now: Time) -> Option<Time> {
        match self.start {
            Start::Now => Some(now),
            Start::Earliest => None,
            Start::After(delay) => Some(now + delay),
            Start::At(time) => Some(time),
        }
    }

    pub fn schedule_from(&self, start: Time) -> Schedule {
        let end = match self.length {
            Length::Permanent => Time::PERMANENT,
            Length::For(length) => start + length,
            Length::Until(end) => end,
        };
        Schedule { start, end, recurrence: self.recurrence }
    }

    pub fn avoids(&self, other: &Self) -> bool {
        self.apart_from.contains(&other.name) || other.apart_from.contains(&self.name)
    }
}
