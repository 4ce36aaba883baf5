//! Pending jobs. They hold nothing, so their fields stay text until someone asks about one.

use itertools::Itertools;

use super::entry::Entry;

/// The fields that say what a job asks for, under the names that `scontrol show job` gives them.
pub(super) const KEPT: [&str; 38] = [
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
    "Priority",
    "EligibleTime",
];

/// All of these are pending to the controller. The others are flags that `scontrol` prints in its
/// place.
const WAITING: [&str; 6] =
    ["PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct QueuedJob {
    /// `123`, `123+1`, `123_4`, or for an array's waiting tasks the likes of `123_4-9%2`.
    pub name: String,
    fields: Vec<(&'static str, String)>,
}

impl QueuedJob {
    /// The field, unless it is absent or holds one of Slurm's words for nothing.
    pub fn field(&self, key: &str) -> Option<&str> {
        self.fields.iter().find(|(name, _)| *name == key).map(|(_, value)| value.as_str())
    }
}

pub(super) fn read(entries: &[Entry<'_>]) -> Vec<QueuedJob> {
    let pending = entries
        .iter()
        .filter(|entry| entry.text("JobState").is_some_and(|state| WAITING.contains(&state)));
    let kept = |entry: &Entry<'_>| {
        KEPT.iter().filter_map(|&key| Some((key, entry.text(key)?.to_owned()))).collect_vec()
    };
    pending.map(|entry| QueuedJob { name: entry.name.to_string(), fields: kept(entry) }).collect()
}
