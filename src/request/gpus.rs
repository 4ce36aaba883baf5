//! The GPUs that a request asks for.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;

use crate::cluster::{GpuType, Megabytes};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Gpus {
    /// `None` is any one type of the `choice`, and without that any one type of whole GPUs.
    pub kind: Option<GpuType>,
    pub count: usize,
    pub choice: Option<Arc<GpuChoice>>,
    /// On each node, links must lead from each of them to every other.
    pub linked: bool,
}

/// The types that `gpu_types`, `gpu_memory` or `shards` leave.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct GpuChoice {
    pub types: Vec<GpuType>,
    /// The types are those of `gpu_types`.
    pub is_listed: bool,
    /// `gpu_memory`.
    pub memory: Option<Megabytes>,
    /// What was assumed about the memory of the cluster's types.
    pub assumptions: Vec<String>,
}

impl Gpus {
    pub fn new(kind: Option<GpuType>, count: usize) -> Self {
        Self { kind, count, choice: None, linked: false }
    }

    pub fn with_count(&self, count: usize) -> Self {
        Self { count, ..self.clone() }
    }

    /// The same of this type, whatever choice there was.
    pub fn with_type(&self, kind: GpuType) -> Self {
        Self { kind: Some(kind), choice: None, ..self.clone() }
    }

    pub fn accepts(&self, kind: &GpuType) -> bool {
        match (&self.kind, &self.choice) {
            (Some(wanted), _) => wanted == kind,
            (None, Some(choice)) => choice.types.contains(kind),
            (None, None) => !kind.is_mig(),
        }
    }

    /// For example `4 h200`, `4 GPUs`, `4 a100 or h200` or `4 linked GPUs of at least 40G`.
    pub fn counted(&self) -> String {
        let plain = self.kind.clone().unwrap_or_default().counted(self.count);
        let words = match self.choice.as_deref().filter(|_| self.kind.is_none()) {
            Some(GpuChoice { memory: Some(memory), .. }) => format!("{plain} of at least {memory}"),
            Some(choice) if choice.is_listed => {
                format!("{} {}", self.count, choice.types.iter().join(" or "))
            }
            _ => plain,
        };
        if self.linked && self.count > 1 { words.replacen(' ', " linked ", 1) } else { words }
    }
}

/// As in a request file: `h200:4` or `4`.
impl fmt::Display for Gpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Some(kind) => write!(f, "{kind}:{}", self.count),
            None => self.count.fmt(f),
        }
    }
}
