//! The part of one node that a job or a reservation holds.

use super::{CoreSet, GpuSet};

/// Cores and GPUs of one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Holding {
    pub cores: CoreSet,
    pub gpus: GpuSet,
}

impl Holding {
    pub fn add(&mut self, other: &Self) {
        self.cores.add(&other.cores);
        self.gpus.add(&other.gpus);
    }

    pub fn meets(&self, other: &Self) -> bool {
        self.cores.meets(&other.cores) || self.gpus.meets(&other.gpus)
    }
}
