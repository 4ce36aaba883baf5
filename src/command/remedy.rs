//! Commands that mend something, with what an admin should know before running them.

use std::sync::Arc;

use super::{Procedure, pair};

#[derive(Clone, Debug, Default, serde::Serialize)]
pub(crate) struct Remedy {
    pub summary: String,
    pub commands: Vec<String>,
    /// Lines that slurm.conf needs as well, or else a restart undoes the commands.
    pub slurm_conf: Vec<String>,
    pub side_effects: Vec<String>,
    /// The same commands with their checks, if the planner made them.
    #[serde(skip)]
    pub procedure: Option<Arc<Procedure>>,
}

impl Remedy {
    pub fn new(summary: impl Into<String>, commands: impl IntoIterator<Item = String>) -> Self {
        Self {
            summary: summary.into(),
            commands: commands.into_iter().collect(),
            ..Self::default()
        }
    }

    pub fn with_effect(mut self, effect: impl Into<String>) -> Self {
        self.side_effects.push(effect.into());
        self
    }

    /// Sets one key of a partition, now and in slurm.conf.
    pub fn set_in_partition(&mut self, partition: &str, key: &str, value: &str) {
        self.commands.push(format!(
            "scontrol update {} {}",
            pair("PartitionName", partition),
            pair(key, value)
        ));
        let value = if value.is_empty() { "\"\"" } else { value };
        self.slurm_conf
            .push(format!("PartitionName={partition} {key}={value} # and the rest as it is"));
    }
}
