//! Questions that take many plans to answer: how much fits, what if, what to buy, and what a loss
//! would break.

mod alone;
mod capacity;
mod copies;
mod districts;
mod gauge;
mod headroom;
mod largest;
mod layers;
mod leftover;
mod mix;
mod purchase;
mod resilience;
mod search;
mod whatif;

pub(crate) use capacity::{Capacity, Moment, View, capacity};
pub(crate) use copies::{Count, Limit};
pub(crate) use headroom::Headroom;
pub(crate) use largest::CarveOut;
pub(crate) use leftover::Leftover;
pub(crate) use purchase::{Bought, Purchase};
pub(crate) use resilience::{Fate, Losses, Resilience};
pub(crate) use whatif::{Findings, Row, whatif};

/// Told how many pieces of work have been added, and how many finished.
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
