//! What a pattern costs in `lost-capacity`. That follows from its totals, so it takes no search.

use super::capacity::NodeCapacity;
use crate::cluster::Taken;
use crate::solver::patterns::catalogue::{Catalogue, ItemId};

fn taken<'t>(
    catalogue: &'t Catalogue<'_>,
    capacity: &'t NodeCapacity,
    items: &'t [ItemId],
) -> impl Iterator<Item = Taken<'t>> + Clone {
    let items = items.iter().map(|&item| &catalogue.items[item]);
    let active = items.filter(|item| catalogue.timeline.covers_latest_start[item.window]);
    active.map(|item| Taken {
        whole_node: item.whole_node,
        gpus: item.kind.map(|kind| (catalogue.kinds[kind], item.gpus as usize)),
        cores: (item.cores as usize).next_multiple_of(capacity.hardware.core_multiple as usize),
        memory: item.memory.unwrap_or_default(),
    })
}

pub(in crate::solver::patterns) fn lost_capacity(
    catalogue: &Catalogue<'_>,
    capacity: &NodeCapacity,
    items: &[ItemId],
) -> usize {
    capacity.spare.as_ref().map_or(0, |spare| spare.loss(taken(catalogue, capacity, items)))
}

/// An item earns about as much as it loses, so a bound on earnings alone would cut off nothing.
/// This is the most that a pattern with these `items` can gain from further ones, less all that it
/// then loses at this `price`. `earnings` is the most that further items with so many GPUs earn.
pub(in crate::solver::patterns) fn gain_after_loss(
    catalogue: &Catalogue<'_>,
    capacity: &NodeCapacity,
    items: &[ItemId],
    price: f64,
    earnings: impl Fn(usize) -> f64,
) -> f64 {
    let Some(spare) = capacity.spare.as_ref().filter(|_| price > 0.0) else {
        return earnings(usize::MAX);
    };
    let losses = spare.least_losses(taken(catalogue, capacity, items));
    // An item of another time takes GPUs, and loses nothing.
    let all_count = catalogue.timeline.covers_latest_start.iter().all(|&covers| covers);
    let last = if all_count { losses.len() - 1 } else { 0 };
    let gain = |gpus: usize| {
        earnings(if gpus == last { usize::MAX } else { gpus }) - price * losses[gpus] as f64
    };
    (0..=last).map(gain).fold(f64::NEG_INFINITY, f64::max)
}
