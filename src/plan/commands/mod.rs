//! From a placement to `scontrol` commands that replay.

pub(super) mod realise;
pub(super) mod route;
pub(super) mod steer;
