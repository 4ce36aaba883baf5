//! Whether a set of requests fits one node.

pub(super) mod build;
pub(super) mod capacity;
pub(super) mod fitter;
pub(super) mod load;
pub(super) mod packing;
pub(super) mod packing_cache;
