//! What the admin asks for, validated against a cluster.

mod calendar;
mod demand;
mod edit;
mod gpus;
mod licenses;
pub(crate) mod objective;
mod parts;
pub(crate) mod study;
mod usability;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use calendar::{Calendar, MAX_DATES, weekday_name};
pub(crate) use demand::{Blocker, Demand, DemandId, Problem};
pub(crate) use edit::Edit;
pub(crate) use gpus::{GpuChoice, Gpus};
pub(crate) use licenses::LicenseRow;
pub(crate) use objective::Objective;
pub(crate) use parts::Numbered;
pub(crate) use usability::{Hindrance, SpanId, Spans, Usability};

use crate::cluster::time::{HOUR, MINUTE};
use crate::cluster::{
    Access, Cluster, Flag, Holding, IdSet, Label, Megabytes, Network, Node, NodeId, Recurrence,
    Schedule, Seconds, Time, TresAmounts,
};

/// Requests that are planned together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Batch {
    pub objectives: Vec<Objective>,
    pub requests: Vec<Request>,
}

/// One entry of a request file, or one of the reservations that an entry becomes. Most fields are
/// the key of that name in the file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    pub name: String,
    pub access: Access,
    pub qos: Vec<String>,
    pub allowed_partitions: Vec<String>,
    /// With a total, this is what goes with each GPU.
    pub shape: Shape,
    pub total: Option<Total>,
    /// On each node. `shape` then has the GPUs that they take.
    pub shards: Option<usize>,
    pub licenses: TresAmounts,
    pub nodes: Option<IdSet<NodeId>>,
    pub node_count: Option<usize>,
    pub partition: Option<String>,
    pub features: Vec<String>,
    pub exclude: IdSet<NodeId>,
    pub together: Option<Together>,
    pub apart_from: Vec<String>,
    pub may_overlap: Vec<String>,
    pub start: Start,
    pub not_before: Option<Time>,
    pub end_by: Option<Time>,
    pub length: Length,
    pub recurrence: Option<Recurrence>,
    pub calendar: Calendar,
    /// For maintenance, how many nodes may be down at a time.
    pub at_most: Option<usize>,
    pub flags: BTreeSet<Flag>,
    /// The priority of an optional request, and `None` for one that must be placed.
    pub optional: Option<i32>,
    pub label: Label,
}

/// GPUs over any nodes, evenly or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Total {
    pub gpus: usize,
    pub max_nodes: Option<usize>,
    /// One job must be able to use all of it, so it must be one reservation.
    pub one_job: bool,
}

impl Total {
    pub fn of(gpus: usize) -> Self {
        Self { gpus, max_nodes: None, one_job: false }
    }
}

/// How close a request's nodes must be. Without it, they are as close as costs nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Together {
    Switch,
    Block,
    Any,
}

impl Together {
    /// The network that has such switches or blocks for the request, if the state shows one.
    pub fn network<'c>(self, cluster: &'c Cluster, request: &Request) -> Option<&'c Network> {
        cluster.networks(request.partition.as_deref()).find(|network| match network {
            Network::Tree { switches, .. } => self != Self::Block && !switches.is_empty(),
            Network::Blocks { .. } => self != Self::Switch,
            Network::Flat | Network::Unknown(_) => false,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Switch => "switch",
            Self::Block => "block",
            Self::Any => "any",
        }
    }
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

    /// So many of it on one node.
    pub fn times(&self, units: usize) -> Self {
        Self {
            cores: self.cores * units,
            gpus: self.gpus.as_ref().map(|gpus| gpus.with_count(gpus.count * units)),
            memory: self.memory.map(|memory| memory.times(units)),
            ..*self
        }
    }

    pub fn needs_links(&self) -> bool {
        self.gpus.as_ref().is_some_and(|gpus| gpus.linked)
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
            qos: Vec::new(),
            allowed_partitions: Vec::new(),
            shape: Shape::default(),
            total: None,
            shards: None,
            licenses: TresAmounts::new(),
            nodes: None,
            node_count: None,
            partition: None,
            features: Vec::new(),
            exclude: IdSet::default(),
            together: None,
            apart_from: Vec::new(),
            may_overlap: Vec::new(),
            start: Start::Now,
            not_before: None,
            end_by: None,
            length: Length::Permanent,
            recurrence: None,
            calendar: Calendar::default(),
            at_most: None,
            flags: BTreeSet::new(),
            optional: None,
            label: Label::default(),
        }
    }

    /// How many *units* it needs, a unit being its shape once. That is one on each of its nodes,
    /// except that a total can have several on a node, and that licences alone need none.
    pub fn units(&self) -> usize {
        let listed = || self.nodes.as_ref().map(|nodes| nodes.without(&self.exclude).len());
        match self.total {
            Some(total) => total.gpus,
            None if self.has_only_licenses() => 0,
            None => self.node_count.or_else(listed).unwrap_or(1),
        }
    }

    /// The same with so many units, of the nodes that it allows.
    pub fn with_units(&self, units: usize) -> Self {
        match self.total {
            Some(total) => Self { total: Some(Total { gpus: units, ..total }), ..self.clone() },
            None if self.has_only_licenses() || self.is_maintenance() => self.clone(),
            None => Self { node_count: Some(units), ..self.clone() },
        }
    }

    /// How many units any one node could take.
    pub fn most_on_a_node(&self, cluster: &Cluster) -> usize {
        let Some(gpus) = self.shape.gpus.as_ref().filter(|_| self.total.is_some()) else {
            return 1;
        };
        let kinds = cluster.nodes.hardware_index().builds.iter();
        let examples = kinds.filter_map(|(_, nodes)| nodes.highest()).map(|id| &cluster.nodes[id]);
        examples
            .map(|node| node.gpus_where(|gpu| gpus.accepts(&gpu.kind)).len())
            .fold(1, usize::max)
    }

    /// The sets of nodes of which `together` lets it have one, or `None` if any nodes will do.
    /// Blocks are of the smallest size that could hold it, as they are for a job.
    pub fn close_sets(&self, cluster: &Cluster) -> Option<Vec<IdSet<NodeId>>> {
        let together = self.together.filter(|&together| together != Together::Any)?;
        let mut levels = together.network(cluster, self)?.levels();
        let fewest = self.units().div_ceil(self.most_on_a_node(cluster));
        let holds_it = |level: &Vec<IdSet<NodeId>>| {
            together == Together::Switch || level.iter().any(|block| block.len() >= fewest)
        };
        Some(levels.iter().position(holds_it).map_or(Vec::new(), |level| levels.swap_remove(level)))
    }

    pub fn has_only_licenses(&self) -> bool {
        !self.licenses.is_empty() && self.shape.cores == 0 && !self.shape.whole_node
    }

    /// Whether it takes down every node that it allows. One that leaves a choice of nodes is an
    /// ordinary request with a flag.
    pub fn is_maintenance(&self) -> bool {
        self.flags.contains(&Flag::Maintenance) && self.nodes.is_some() && self.node_count.is_none()
    }

    /// Whether Slurm is to choose its nodes, and to go on choosing (rule `replaced-nodes`).
    pub fn leaves_choice_of_nodes(&self) -> bool {
        Flag::REPLACING.iter().any(|flag| self.flags.contains(flag))
    }

    /// The name that it has in its file.
    pub fn entry(&self) -> &str {
        self.label.entry.as_ref().unwrap_or(&self.name)
    }

    /// Its lists that Slurm takes as they are, under the keys of `scontrol`.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let licenses = self.licenses.iter().map(|(name, count)| format!("{name}:{count}"));
        let all = [
            ("AllowedPartitions", self.allowed_partitions.join(",")),
            ("Licenses", licenses.collect::<Vec<_>>().join(",")),
            ("QOS", self.qos.join(",")),
        ];
        all.into_iter().filter(|(_, list)| !list.is_empty()).collect()
    }

    /// The nodes that every key admits. This is the one place where a key filters nodes, for the
    /// solver, for repairs and for comparing a reservation with its request.
    pub fn allowed_nodes(&self, cluster: &Cluster) -> IdSet<NodeId> {
        let listed = self.nodes.clone().unwrap_or_else(|| IdSet::range(0..cluster.nodes.len()));
        let mut allowed = listed.without(&self.exclude);
        if self.has_only_licenses() {
            return IdSet::default();
        }
        if self.shards.is_some() {
            allowed =
                allowed.filter(|node| cluster.nodes[node].sharing_tres() == Some("gres/shard"));
        }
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
            // It moves with the clock, so it is never over (rule `time-float`).
            _ if self.flags.contains(&Flag::TimeFloat) => Time::PERMANENT,
            Length::Permanent => Time::PERMANENT,
            Length::For(length) => start + length,
            Length::Until(end) => end,
        };
        Schedule { start, end, recurrence: self.recurrence }
    }

    /// The first start that it could have.
    pub fn first_start(&self, now: Time) -> Time {
        self.fixed_start(now).unwrap_or(self.not_before.map_or(now, |time| time.max(now)))
    }

    /// Whether it has one fixed start, which an edit could move.
    pub fn can_start_later(&self) -> bool {
        self.start != Start::Earliest && !self.is_series() && !self.flags.contains(&Flag::TimeFloat)
    }

    pub fn can_start_at(&self, start: Time) -> bool {
        let end = self.schedule_from(start).end;
        (start < end || self.recurrence.is_some()) && self.end_by.is_none_or(|bound| end <= bound)
    }

    pub fn avoids(&self, other: &Self) -> bool {
        let names =
            |one: &Self, other: &Self| one.apart_from.iter().any(|name| name == other.entry());
        names(self, other) || names(other, self)
    }
}
