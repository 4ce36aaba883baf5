//! Validated studies: scenarios, nodes on offer, and losses to try.

mod change;
mod promises;

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;

pub(crate) use change::{Change, NewNodes, Setting, changed, is_removed};
pub(crate) use promises::relocations;

use super::Batch;
use crate::cluster::{Cluster, IdSet, Node, NodeId, Seconds};

#[derive(Debug)]
pub(crate) struct Study {
    pub title: Option<String>,
    /// The baseline comes first, and a sweep has one for each of its points.
    pub scenarios: Vec<Scenario>,
    pub sweeps: Vec<Sweep>,
    /// How many further copies of the requests are looked for.
    pub most_headroom: usize,
    /// The cluster has a history that can be replayed.
    pub replays: bool,
    pub purchase: Option<PurchaseQuestion>,
    pub resilience: Option<ResilienceQuestion>,
}

#[derive(Debug)]
pub(crate) struct Scenario {
    pub name: String,
    /// At a point of a sweep, each swept key with its value.
    pub values: Vec<(String, String)>,
    /// Shared with the baseline unless it is changed.
    pub cluster: Arc<Cluster>,
    /// Reservations that are made before the requests are planned.
    pub added: Batch,
    pub batch: Batch,
}

impl Scenario {
    /// `growth`, or `growth (2, 48)` at a point of a sweep.
    pub fn label(&self) -> String {
        match self.values.iter().map(|(_, value)| value).join(", ") {
            values if values.is_empty() => self.name.clone(),
            values => format!("{} ({values})", self.name),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Sweep {
    pub name: String,
    /// One or two keys, each with its values. The last changes fastest.
    pub axes: Vec<(String, Vec<String>)>,
    /// Positions in [`Study::scenarios`].
    pub points: std::ops::Range<usize>,
}

/// A kind of server.
#[derive(Clone, Debug)]
pub(crate) struct Model {
    /// An idle node with the model's name.
    pub node: Node,
    pub description: Option<String>,
    pub source: Option<String>,
}

#[derive(Debug)]
pub(crate) struct PurchaseQuestion {
    /// A position in [`Study::scenarios`].
    pub scenario: usize,
    pub offers: Vec<Offer>,
    pub purchase_objective: PurchaseObjective,
    pub wait: Option<WaitTarget>,
}

/// At least `share` of these jobs start `within` this time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WaitTarget {
    pub within: Seconds,
    pub share: f64,
    pub jobs: WaitingJobs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum WaitingJobs {
    Gpu,
    All,
}

/// `95% of GPU jobs start within 4 h`.
impl fmt::Display for WaitTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let jobs = if self.jobs == WaitingJobs::Gpu { "GPU jobs" } else { "all jobs" };
        let percent = (1e4 * self.share).round() / 100.0;
        write!(f, "{percent}% of {jobs} start within {}", self.within.roughly())
    }
}

#[derive(Debug)]
pub(crate) struct Offer {
    pub name: String,
    /// As many as may be bought.
    pub nodes: NewNodes,
    pub price: Option<Price>,
}

/// What a purchase minimises. The other breaks ties.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PurchaseObjective {
    Cost,
    Nodes,
}

/// In the user's currency.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Price {
    pub cents: u64,
}

impl Price {
    pub fn times(self, count: usize) -> Self {
        Self { cents: self.cents * count as u64 }
    }

    pub fn amount(self) -> f64 {
        self.cents as f64 / 100.0
    }
}

impl std::iter::Sum for Price {
    fn sum<I: Iterator<Item = Self>>(prices: I) -> Self {
        Self { cents: prices.map(|price| price.cents).sum() }
    }
}

/// `1,250,000` or `99.50`.
impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = (self.cents / 100).to_string();
        write!(
            f,
            "{}",
            digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).format(",")
        )?;
        if self.cents.is_multiple_of(100) { Ok(()) } else { write!(f, ".{:02}", self.cents % 100) }
    }
}

#[derive(Debug)]
pub(crate) struct ResilienceQuestion {
    /// A position in [`Study::scenarios`].
    pub scenario: usize,
    /// Each is lost alone.
    pub each_of: IdSet<NodeId>,
    pub groups: Vec<(String, IdSet<NodeId>)>,
}
