//! Questions that take many plans to answer: how much fits, what if, what to buy, and what a loss
//! would break.

mod capacity;
mod copies;
mod grouped_copies;
mod headroom;
mod independent_parts;
mod largest;
mod leftover;
mod limits;
mod node_bound;
mod overview;
mod purchase;
mod resilience;
mod scenarios;
mod waits;
mod whatif;

pub(crate) use capacity::{Capacity, Moment, View, capacity};
pub(crate) use copies::{Bottleneck, Count};
pub(crate) use largest::CarveOut;
pub(crate) use leftover::Leftover;
pub(crate) use overview::{Largest, NodeKind, by_kind};
pub(crate) use purchase::{Bought, LaterPurchase, Purchase};
pub(crate) use resilience::{LossOutcome, Losses, Resilience};
pub(crate) use scenarios::{Headroom, Row};
pub(crate) use waits::ScenarioWaits;
pub(crate) use whatif::{Findings, whatif};

/// A progress bar, which is told how many pieces of work have been added, and how many
/// have finished.
pub(crate) trait Meter: Sync {
    fn expect(&self, pieces: usize);
    fn finish(&self, pieces: usize);
}

/// A whole result in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Answer {
    Yes,
    No,
    Unknown,
}
