//! From a placement to `scontrol` commands that replay.
//!
//! A [`route`] is the commands for one request. They give only counts, so [`steer`] searches each
//! node for an order and for placeholders with which the controller picks well. [`realise`] joins
//! the nodes' results into one sequence, and replays that as a whole.

pub(super) mod realise;
pub(super) mod route;
pub(super) mod steer;
