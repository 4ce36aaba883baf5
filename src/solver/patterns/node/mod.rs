//! Whether a set of requests fits one node, and at what cost. These are the constraints of
//! `compact/node`, over counts in place of ids.
//!
//! [`build`] reduces a node to its [`capacity`]. A [`load`] checks the totals as items are added,
//! and [`packing`] then searches socket by socket.

pub(super) mod build;
pub(super) mod capacity;
pub(super) mod dominance;
pub(super) mod fitter;
pub(super) mod load;
pub(super) mod loss;
pub(super) mod packing;
pub(super) mod packing_cache;
