//! What a pattern costs in `lost-capacity`. That follows from its totals, so it takes no search.

use super::capacity::NodeCapacity;
use crate::cluster::Taken;
use crate::solver::patterns::catalogue::{Catalogue, ItemId};

pub(super) fn lost_capacity(
    catalogue: &Catalogue<'_>,
    capacity: &NodeCapacity,
    items: &[ItemId],
) -> usize {
    let Some(spare) = &capacity.spare else { return 0 };
    let items = items.iter().map(|&item| &catalogue.items[item]);
    let active = items.filter(|item| catalogue.timeline.covers_latest_start[item.window]);
    spare.loss(active.map(|item| Taken {
        whole_node: item.whole_node,
        gpus: item.kind.map(|kind| (catalogue.kinds[kind], item.gpus as usize)),
        cores: (item.cores as usize).next_multiple_of(capacity.hardware.core_multiple as usize),
        memory: item.memory.unwrap_or_default(),
    }))
}
