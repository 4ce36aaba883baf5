//! What the model counts, and sets of the places where it counts them.

use std::ops::{Add, Sub};

/// A node's further types of GPU are left out. MIG has no more profiles than this on one node.
pub(super) const GPU_TYPES_PER_NODE: usize = 8;

/// It is signed, since reservations can overlap each other and the jobs that ran before them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Amount {
    pub cpus: i32,
    pub megabytes: i64,
    /// For each of the slot's types.
    pub gpus: [i16; GPU_TYPES_PER_NODE],
}

impl Amount {
    pub fn all_gpus(&self) -> i32 {
        self.gpus.iter().map(|&gpus| i32::from(gpus.max(0))).sum()
    }

    pub fn least(self, other: Self) -> Self {
        Self {
            cpus: self.cpus.min(other.cpus),
            megabytes: self.megabytes.min(other.megabytes),
            gpus: std::array::from_fn(|kind| self.gpus[kind].min(other.gpus[kind])),
        }
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            cpus: self.cpus.wrapping_add(other.cpus),
            megabytes: self.megabytes.wrapping_add(other.megabytes),
            gpus: std::array::from_fn(|kind| self.gpus[kind].wrapping_add(other.gpus[kind])),
        }
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            cpus: self.cpus.wrapping_sub(other.cpus),
            megabytes: self.megabytes.wrapping_sub(other.megabytes),
            gpus: std::array::from_fn(|kind| self.gpus[kind].wrapping_sub(other.gpus[kind])),
        }
    }
}

/// A node, or a reservation's share of one.
pub(super) type SlotId = usize;

/// A set of slots. Its words are open, so that several sets can be intersected without a copy.
#[derive(Clone, Debug)]
pub(super) struct Mask(pub Vec<u64>);

impl Mask {
    pub fn empty(slots: usize) -> Self {
        Self(vec![0; slots.div_ceil(64)])
    }

    pub fn fill(&mut self) {
        self.0.fill(u64::MAX);
    }

    pub fn set(&mut self, slot: SlotId, is_member: bool) {
        let word = &mut self.0[slot / 64];
        *word = *word & !(1 << (slot % 64)) | u64::from(is_member) << (slot % 64);
    }

    pub fn contains(&self, slot: SlotId) -> bool {
        self.0[slot / 64] >> (slot % 64) & 1 == 1
    }

    pub fn remove(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word &= !other);
    }
}

/// The members of the set with these words, in order.
pub(super) fn members(words: impl Iterator<Item = u64>) -> impl Iterator<Item = SlotId> {
    words.enumerate().flat_map(|(position, mut word)| {
        std::iter::from_fn(move || {
            let lowest = (word != 0).then(|| word.trailing_zeros() as usize)?;
            word &= word - 1;
            Some(64 * position + lowest)
        })
    })
}
