//! A room as items are put into it and taken out again.

use super::catalogue::{Catalogue, Item, ItemId};
use super::packing::{Packed, Packer};
use super::room::{Count, Opening, Room};
use crate::cluster::Megabytes;
use crate::solver::NodeCost;

/// For one packing. A node with few requests takes a small part of this.
const MOST_STEPS: usize = 1500;

/// A [`Cut`](crate::solver::Cut) as one room sees it, in which twins count as the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Ban {
    /// In order.
    pub twins: Vec<usize>,
    pub cost: Option<NodeCost>,
}

pub(super) struct Load<'l> {
    pub catalogue: &'l Catalogue<'l>,
    pub room: &'l Room,
    bans: &'l [Ban],
    pub items: Vec<ItemId>,
    /// For each limit: GPUs, cores and unrestricted cores.
    pub left: Vec<[Count; 3]>,
    pub memory_left: Vec<Megabytes>,
    pub packer: Packer,
    twins: Vec<usize>,
}

impl<'l> Load<'l> {
    pub fn new(catalogue: &'l Catalogue<'l>, room: &'l Room, bans: &'l [Ban]) -> Self {
        let (items, left, memory_left, packer, twins) = Default::default();
        let mut load = Self { catalogue, room, bans, items, left, memory_left, packer, twins };
        load.move_to(room, bans);
        load
    }

    /// Starts again in another room, which saves the allocations of a new load.
    pub fn move_to(&mut self, room: &'l Room, bans: &'l [Ban]) {
        (self.room, self.bans) = (room, bans);
        self.items.clear();
        self.memory_left.clone_from(&room.budgets);
        self.left.clear();
        self.left.extend((0..room.limits()).map(|limit| room.hardware.totals(room.stock(limit))));
        for (lodger, limits) in
            room.lodgers.iter().zip(&room.frame.limits_of[room.openings.len()..])
        {
            for &limit in limits {
                self.left[limit][0] -= lodger.gpus;
                self.left[limit][1] -= lodger.cores;
            }
        }
    }

    /// GPUs, cores and unrestricted cores.
    pub fn size(&self, item: &Item) -> [Count; 3] {
        let hardware = &self.room.hardware;
        if item.whole_node {
            return hardware.totals(&hardware.all);
        }
        let restricted = item.gpus_as_written.saturating_mul(hardware.restricted_per_gpu);
        let held = (item.cores + hardware.granule - 1) / hardware.granule * hardware.granule;
        [item.gpus, held, (item.cores - restricted).max(0)]
    }

    /// Adds the item if the totals allow it. [`Self::pack`] has the last word.
    pub fn push(&mut self, id: ItemId) -> bool {
        let catalogue = self.catalogue;
        let frame = &*self.room.frame;
        let item = &catalogue.items[id];
        let hardware = &self.room.hardware;
        let size = self.size(item);
        let memory = item.memory.unwrap_or_default();
        let clashes = |other: &Item| {
            other.demand == item.demand
                || item.avoids.contains(&other.demand)
                || ((item.whole_node || other.whole_node)
                    && catalogue.timeline.overlaps[item.window][other.window])
        };
        let has_type = || {
            let banks = hardware
                .banks
                .iter()
                .zip(&hardware.all)
                .filter(|(bank, _)| Some(bank.kind) == item.kind);
            banks.map(|(_, gpus)| gpus).sum::<Count>() >= item.gpus
        };
        let has_room =
            |&limit: &usize| (0..3).all(|part| size[part] <= self.left[limit][part].max(0));
        let fits = frame.limits_of[item.window].iter().all(has_room)
            && frame.budgets_of[item.window]
                .iter()
                .all(|&budget| memory <= self.memory_left[budget])
            && match self.room.openings[item.window] {
                Opening::Nothing => false,
                opening => {
                    !item.whole_node
                        || (opening == Opening::Whole && item.cores <= size[1] && has_type())
                }
            }
            && !self.items.iter().any(|&other| clashes(&catalogue.items[other]));
        if fits {
            self.items.push(id);
            self.shift(item, size.map(|amount| -amount), |left| left.less(memory));
        }
        fits
    }

    pub fn pop(&mut self) {
        let item = &self.catalogue.items[self.items.pop().expect("an item was pushed")];
        self.shift(item, self.size(item), |left| left + item.memory.unwrap_or_default());
    }

    fn shift(&mut self, item: &Item, size: [Count; 3], memory: impl Fn(Megabytes) -> Megabytes) {
        for &limit in &self.room.frame.limits_of[item.window] {
            (0..3).for_each(|part| self.left[limit][part] += size[part]);
        }
        for &budget in &self.room.frame.budgets_of[item.window] {
            self.memory_left[budget] = memory(self.memory_left[budget]);
        }
    }

    /// `None` if the items do not fit, and then no more do.
    pub fn pack(&mut self) -> Option<Packed> {
        let mut least = NodeCost::default();
        if !self.bans.is_empty() {
            self.twins.clear();
            self.twins.extend(self.items.iter().map(|&item| self.catalogue.items[item].twins));
            self.twins.sort_unstable();
        }
        for ban in self.bans {
            let mut present = self.twins.iter();
            match ban.cost {
                None if ban.twins.iter().all(|banned| present.any(|twins| twins == banned)) => {
                    return None;
                }
                Some(cost) if ban.twins == self.twins => least = least.max(cost),
                _ => {}
            }
        }
        let packed = self.packer.pack(self.catalogue, self.room, &self.items, &[], MOST_STEPS)?;
        Some(Packed {
            cost: packed.cost.max(least),
            sure: packed.sure && self.room.regular,
            ..packed
        })
    }

    /// The result of adding the item, which is then taken out again.
    pub fn with(&mut self, item: ItemId) -> Option<Packed> {
        if !self.push(item) {
            return None;
        }
        let packed = self.pack();
        self.pop();
        packed
    }

    /// What these items cost together in the empty load, if they fit. It is left empty.
    pub fn cost_of(&mut self, items: &[ItemId]) -> Option<NodeCost> {
        let packed = self.push_all(items).then(|| self.pack()).flatten();
        self.move_to(self.room, self.bans);
        Some(packed?.cost)
    }

    pub fn push_all(&mut self, items: &[ItemId]) -> bool {
        items.iter().all(|&item| self.push(item))
    }
}
