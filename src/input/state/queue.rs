//! Pending jobs. They hold nothing, so their fields stay text until someone asks about one.

use itertools::Itertools;

use super::entry::Entry;

/// The fields that say what a job asks for, under the names that `scontrol show job` gives them.
pub(super) const KEPT: [&str; 36] = [
    "JobId",
    "ArrayJobId",
    "ArrayTaskId",
    "UserId",
    "Account",
    "QOS",
    "Reason",
    "TimeLimit",
    "TimeMin",
    "Partition",
    "ReqNodeList",
    "ExcNodeList",
    "NumNodes",
    "NumCPUs",
    "NumTasks",
    "CPUs/Task",
    "ReqB:S:C:T",
    "Socks/Node",
    "NtasksPerN:B:S:C",
    "CoreSpec",
    "MinCPUsNode",
    "MinMemoryCPU",
    "MinMemoryNode",
    "Features",
    "Reservation",
    "OverSubscribe",
    "Exclusive",
    "GresEnforceBind",
    "CpusPerTres",
    "MemPerTres",
    "TresPerJob",
    "TresPerNode",
    "TresPerSocket",
    "TresPerTask",
    "NtasksPerTRES",
    "Licenses",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct QueuedJob(Vec<(&'static str, String)>);

impl QueuedJob {
    /// The field, unless it is absent or holds one of Slurm's words for nothing.
    pub fn field(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| *name == key).map(|(_, value)| value.as_str())
    }
}

pub(super) fn read(entries: &[Entry<'_>]) -> Vec<QueuedJob> {
    let pending = entries.iter().filter(|entry| entry.text("JobState") == Some("PENDING"));
    let kept =
        |entry: &Entry<'_>| KEPT.iter().filter_map(|&key| Some((key, entry.text(key)?.to_owned()))).collect_vec();
    pending.map(|entry| QueuedJob(kept(entry))).collect()
}
