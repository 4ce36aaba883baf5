//! Pending jobs. They hold nothing, so their fields stay text until someone asks about one.

use itertools::Itertools;
use jiff::tz::TimeZone;

use super::entry::Entry;
use super::times;
use crate::cluster::Time;
use crate::input::values;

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

    pub fn eligible(&self, zone: &TimeZone) -> Option<Time> {
        times::printed(self.field("EligibleTime")?, zone).ok()
    }

    /// How many jobs it stands for: those of an array's waiting tasks that may run side by side.
    pub fn tasks_at_once(&self) -> usize {
        let list = self.field("ArrayTaskId").unwrap_or_default();
        let (list, throttle) = list.split_once('%').unwrap_or((list, ""));
        let tasks = list.split(',').filter_map(|range| {
            let (range, step) = range.split_once(':').unwrap_or((range, "1"));
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let [low, high, step] = [low, high, step].map(|text| values::count(text).ok());
            Some(high?.checked_sub(low?)? / step?.max(1) + 1)
        });
        tasks.sum::<usize>().min(values::count(throttle).unwrap_or(usize::MAX)).max(1)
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
