//! `scontrol create reservation` and `scontrol update reservation`, with everything that can be
//! typed.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Spelling;
use super::print::{despite_crash, flag_list, pair, time};
use crate::cluster::time::YEAR;
use crate::cluster::{
    AccessKey, Cluster, Flag, GpuCount, Gres, Megabytes, NodeId, Recurrence, Seconds, Time,
};

/// A key that may be written with `=`, `+=` or `-=`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Set,
    Add,
    Remove,
}

impl Change {
    fn key(self, name: &str) -> String {
        match self {
            Self::Set => name.to_owned(),
            Self::Add => format!("{name}+"),
            Self::Remove => format!("{name}-"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ReservationLine {
    pub name: Option<String>,
    /// The names are as they were typed, each with any sign of its own.
    pub access: Vec<(AccessKey, Change, Vec<String>)>,
    pub nodes: Option<(Change, NodeList)>,
    /// Those that go while `nodes` adds others, as in `Nodes=+n2,-n3`.
    pub dropped_nodes: Vec<NodeId>,
    pub node_count: Option<usize>,
    pub features: Option<super::Constraint>,
    pub partition: Option<String>,
    pub start: Option<Time>,
    pub end: Option<Time>,
    pub duration: Option<(Change, Length)>,
    /// `CoreCnt`, which only 22.05 takes as a list.
    pub cores: Vec<usize>,
    pub tres: Option<Tres>,
    pub flags: BTreeSet<Flag>,
    pub recurrences: Vec<Recurrence>,
    pub dropped_flags: BTreeSet<Flag>,
    pub dropped_recurrences: Vec<Recurrence>,
    pub skips: bool,
    /// Keys that do not bear on nodes, cores or GPUs, kept so that a fix loses none.
    pub others: Vec<(&'static str, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum NodeList {
    All,
    Named(Vec<NodeId>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Length {
    Infinite,
    Of(Seconds),
}

impl Length {
    /// Rule `infinite-is-a-year`.
    pub fn seconds(self) -> Seconds {
        match self {
            Self::Infinite => YEAR,
            Self::Of(length) => length,
        }
    }
}

/// `TRES=` or `TRESPerNode=`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tres {
    pub spelling: Spelling,
    /// `cpu=`, which counts cores (rule `cores-not-cpus`).
    pub cores: Option<usize>,
    pub nodes: Option<usize>,
    pub memory: Option<Megabytes>,
    pub gpus: Vec<GpuCount>,
    /// GPU entries that Slurm reads past, as they were typed.
    pub idle: Vec<String>,
    /// One of those has a count, and capitals in `gres/gpu`.
    pub has_miscased_gpus: bool,
    /// Generic resources other than GPUs.
    pub gres: Vec<Gres>,
    /// Licences, burst buffers and other resources, as they were typed.
    pub others: Vec<String>,
}

impl Tres {
    pub fn new(spelling: Spelling) -> Self {
        Self {
            spelling,
            cores: None,
            nodes: None,
            memory: None,
            gpus: Vec::new(),
            idle: Vec::new(),
            has_miscased_gpus: false,
            gres: Vec::new(),
            others: Vec::new(),
        }
    }

    pub fn key(&self) -> &'static str {
        self.spelling.key()
    }

    /// The entries that count.
    pub fn entries(&self) -> Vec<String> {
        let gpus = self.gpus.iter().map(|gpus| format!("{}={}", gpus.kind.tres(), gpus.count));
        let memory = self.memory.map(|memory| format!("mem={memory}"));
        let counts = [("cpu", self.cores), ("node", self.nodes)];
        let counts =
            counts.into_iter().filter_map(|(key, count)| Some(format!("{key}={}", count?)));
        let gres = self.gres.iter();
        let gres = gres.map(|gres| format!("gres/{}={}", gres.label(), Gres::amount(gres.count)));
        let others = self.others.iter().cloned();
        memory.into_iter().chain(gpus).chain(gres).chain(counts).chain(others).collect()
    }
}

impl ReservationLine {
    pub fn gpus(&self) -> &[GpuCount] {
        self.tres.as_ref().map_or(&[], |tres| &tres.gpus)
    }

    pub fn gres(&self) -> &[Gres] {
        self.tres.as_ref().map_or(&[], |tres| &tres.gres)
    }

    /// The licences in `TRES=`, in the form that `Licenses=` takes.
    pub fn licenses_in_tres(&self) -> Option<String> {
        let entries = self.tres.iter().flat_map(|tres| &tres.others);
        let list = entries.filter_map(|entry| entry.strip_prefix("license/")).join(",");
        Some(list).filter(|list| !list.is_empty())
    }

    /// Its list of licences under either key.
    pub fn licenses(&self) -> Option<String> {
        self.other("Licenses").map(str::to_owned).or_else(|| self.licenses_in_tres())
    }

    pub fn other(&self, key: &str) -> Option<&str> {
        self.others.iter().find(|(name, _)| *name == key).map(|(_, value)| value.as_str())
    }

    pub fn create_line(&self, cluster: &Cluster) -> String {
        let line = format!("scontrol create reservation {}", self.words(cluster).join(" "));
        let spelling = self.tres.as_ref().map(|tres| tres.spelling);
        despite_crash(line, self.name.as_deref(), spelling, cluster)
    }

    pub fn update_line(&self, cluster: &Cluster) -> String {
        format!("scontrol update {}", self.words(cluster).join(" "))
    }

    fn words(&self, cluster: &Cluster) -> Vec<String> {
        let mut words = Vec::new();
        let mut put = |key: &str, value: Option<String>| {
            words.extend(value.filter(|value| !value.is_empty()).map(|value| pair(key, &value)));
        };
        put("ReservationName", self.name.clone());
        for (key, change, names) in &self.access {
            put(&change.key(key.name()), Some(names.join(",")));
        }
        match &self.nodes {
            Some((_, NodeList::All)) => put("Nodes", Some("ALL".into())),
            Some((_, NodeList::Named(added))) if !self.dropped_nodes.is_empty() => {
                let signed = |sign: char, nodes: &[NodeId]| {
                    nodes
                        .iter()
                        .map(|&node| format!("{sign}{}", cluster.nodes[node].name))
                        .join(",")
                };
                put(
                    "Nodes",
                    Some(format!("{},{}", signed('+', added), signed('-', &self.dropped_nodes))),
                )
            }
            Some((change, NodeList::Named(nodes))) => {
                put(&change.key("Nodes"), Some(cluster.nodes.hostlist(nodes.iter().copied())))
            }
            None => {}
        }
        put("NodeCnt", self.node_count.map(|count| count.to_string()));
        put("Features", self.features.as_ref().map(ToString::to_string));
        put("Partition", self.partition.clone());
        put("StartTime", self.start.map(|start| time(start, cluster)));
        put("EndTime", self.end.map(|end| time(end, cluster)));
        match self.duration {
            Some((change, Length::Of(length))) => {
                put(&change.key("Duration"), Some(length.to_string()))
            }
            Some((_, Length::Infinite)) => put("Duration", Some("infinite".into())),
            None => {}
        }
        if let Some(tres) = &self.tres {
            put(tres.key(), Some(tres.entries().join(",")));
        }
        put("CoreCnt", Some(self.cores.iter().join(",")));
        put("Flags", Some(flag_list(self.flags.iter().copied(), self.recurrences.iter().copied())));
        put(
            "Flags-",
            Some(flag_list(
                self.dropped_flags.iter().copied(),
                self.dropped_recurrences.iter().copied(),
            )),
        );
        for (key, value) in &self.others {
            put(key, Some(value.clone()));
        }
        words.extend(self.skips.then(|| "Skip".to_owned()));
        words
    }
}
