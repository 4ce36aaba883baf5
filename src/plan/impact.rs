//! What a plan costs those who have no part in it. `crate::impact` works it out.

use serde::Serialize;

use crate::cluster::{GpuType, Seconds};

#[derive(Clone, Debug, Default)]
pub(crate) struct Impact {
    /// Those that never start come first, and then the longest delays.
    pub pending: Vec<PendingImpact>,
    pub sizes: Vec<LostSize>,
    /// False if the queue was too long, or the time too short, to follow every job.
    pub is_complete: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct PendingImpact {
    pub job: String,
    pub user: Option<String>,
    pub effect: Effect,
    /// `None` if it never starts, or only once a node that is down has come back.
    pub delay: Option<Seconds>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Effect {
    Never,
    Delayed,
}

/// Jobs with this many GPUs on each node can no longer have as many nodes.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct LostSize {
    pub gpu_type: GpuType,
    pub gpus_per_node: usize,
    pub nodes_before: usize,
    pub nodes_after: usize,
}
