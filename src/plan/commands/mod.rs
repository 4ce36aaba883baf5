//! From a placement to `scontrol` commands that replay.
//!
//! A [`route`] is the commands for one request. They give only counts, so [`steer`] searches each
//! node for an order and for placeholders with which the controller picks well. [`realise`] joins
//! the nodes' results into one sequence, and replays that as a whole.
//!
//! Those three see one reservation for each request. Before them, [`split`] turns totals, series
//! and shards into such parts, and afterwards [`join`] makes one reservation of a total's parts
//! where the controller would hold that.

mod chosen_nodes;
mod join;
pub(super) mod licenses;
pub(super) mod realise;
pub(super) mod route;
pub(super) mod split;
pub(super) mod steer;
