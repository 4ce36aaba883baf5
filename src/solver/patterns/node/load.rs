//! A node capacity as items are put into it and taken out again.

use super::capacity::{Availability, Count, NodeCapacity};
use super::packing::{Packed, Packer};
use crate::cluster::Megabytes;
use crate::solver::NodeCost;
use crate::solver::limits::MAX_PACKING_STEPS;
use crate::solver::patterns::catalogue::{Catalogue, Item, ItemId};

/// A [`Cut`](crate::solver::Cut) as one node capacity sees it, in which equivalent items count as
/// the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::solver::patterns) struct ClassCut {
    /// In order.
    pub symmetry_key: Vec<usize>,
    pub cost: Option<NodeCost>,
}

pub(in crate::solver::patterns) struct Load<'l> {
    pub catalogue: &'l Catalogue<'l>,
    pub capacity: &'l NodeCapacity,
    class_cuts: &'l [ClassCut],
    pub items: Vec<ItemId>,
    /// For each limit: GPUs, cores and unrestricted cores.
    pub left: Vec<[Count; 3]>,
    pub memory_left: Vec<Megabytes>,
    pub packer: Packer,
    symmetry_key: Vec<usize>,
}

impl<'l> Load<'l> {
    pub fn new(
        catalogue: &'l Catalogue<'l>,
        capacity: &'l NodeCapacity,
        class_cuts: &'l [ClassCut],
    ) -> Self {
        let mut load = Self {
            catalogue,
            capacity,
            class_cuts,
            items: Vec::new(),
            left: Vec::new(),
            memory_left: Vec::new(),
            packer: Packer::default(),
            symmetry_key: Vec::new(),
        };
        load.move_to(capacity, class_cuts);
        load
    }

    /// Starts again in another node capacity, which saves the allocations of a new load.
    pub fn move_to(&mut self, capacity: &'l NodeCapacity, class_cuts: &'l [ClassCut]) {
        self.capacity = capacity;
        self.class_cuts = class_cuts;
        self.items.clear();
        self.memory_left.clone_from(&capacity.budgets);
        self.left.clear();
        self.left.extend(
            (0..capacity.limits()).map(|limit| capacity.hardware.totals(capacity.stock(limit))),
        );
        for (hidden_claim, limits) in capacity
            .hidden_claims
            .iter()
            .zip(&capacity.limit_table.limits_of[capacity.availabilities.len()..])
        {
            for &limit in limits {
                self.left[limit][0] -= hidden_claim.gpus;
                self.left[limit][1] -= hidden_claim.cores;
            }
        }
    }

    /// GPUs, cores and unrestricted cores.
    pub fn size(&self, item: &Item) -> [Count; 3] {
        let hardware = &self.capacity.hardware;
        if item.whole_node {
            return hardware.totals(&hardware.all);
        }
        let restricted = item.gpus_as_written.saturating_mul(hardware.restricted_per_gpu);
        let held = (item.cores + hardware.core_multiple - 1) / hardware.core_multiple
            * hardware.core_multiple;
        [item.gpus, held, (item.cores - restricted).max(0)]
    }

    /// Adds the item if the totals allow it. [`Self::pack`] has the last word.
    pub fn push(&mut self, id: ItemId) -> bool {
        let catalogue = self.catalogue;
        let limit_table = &*self.capacity.limit_table;
        let item = &catalogue.items[id];
        let hardware = &self.capacity.hardware;
        let size = self.size(item);
        let memory = item.memory.unwrap_or_default();
        let clashes = |other: &Item| {
            other.demand == item.demand
                || item.avoids.contains(&other.demand)
                || ((item.whole_node || other.whole_node)
                    && catalogue.timeline.overlaps[item.window][other.window])
        };
        let has_type = || {
            let gpu_groups = hardware
                .gpu_groups
                .iter()
                .zip(&hardware.all)
                .filter(|(gpu_group, _)| Some(gpu_group.kind) == item.kind);
            gpu_groups.map(|(_, gpus)| gpus).sum::<Count>() >= item.gpus
        };
        let has_capacity =
            |&limit: &usize| (0..3).all(|part| size[part] <= self.left[limit][part].max(0));
        let fits = limit_table.limits_of[item.window].iter().all(has_capacity)
            && limit_table.budgets_of[item.window]
                .iter()
                .all(|&budget| memory <= self.memory_left[budget])
            && match self.capacity.availabilities[item.window] {
                Availability::Nothing => false,
                availability => {
                    !item.whole_node
                        || (availability == Availability::Whole
                            && item.cores <= size[1]
                            && has_type())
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
        for &limit in &self.capacity.limit_table.limits_of[item.window] {
            (0..3).for_each(|part| self.left[limit][part] += size[part]);
        }
        for &budget in &self.capacity.limit_table.budgets_of[item.window] {
            self.memory_left[budget] = memory(self.memory_left[budget]);
        }
    }

    /// `None` if the items do not fit, and then no more do.
    pub fn pack(&mut self) -> Option<Packed> {
        let mut least = NodeCost::default();
        if !self.class_cuts.is_empty() {
            self.symmetry_key.clear();
            self.symmetry_key
                .extend(self.items.iter().map(|&item| self.catalogue.items[item].symmetry_key));
            self.symmetry_key.sort_unstable();
        }
        for class_cut in self.class_cuts {
            // Both lists are sorted, so one pass shows whether the load has all of the cut's items.
            let mut present = self.symmetry_key.iter();
            let is_present = |wanted: &usize| present.any(|key| key == wanted);
            match class_cut.cost {
                None if class_cut.symmetry_key.iter().all(is_present) => return None,
                Some(cost) if class_cut.symmetry_key == self.symmetry_key => {
                    least = least.max(cost)
                }
                _ => {}
            }
        }
        let packed =
            self.packer.pack(self.catalogue, self.capacity, &self.items, &[], MAX_PACKING_STEPS)?;
        Some(Packed {
            cost: packed.cost.max(least),
            sure: packed.sure && self.capacity.regular,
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
        self.move_to(self.capacity, self.class_cuts);
        Some(packed?.cost)
    }

    pub fn push_all(&mut self, items: &[ItemId]) -> bool {
        items.iter().all(|&item| self.push(item))
    }
}
