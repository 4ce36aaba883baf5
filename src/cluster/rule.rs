//! The ids of the Slurm behaviours that results cite. `docs/rules.md` describes each.

macro_rules! rules {
    ($($variant:ident = $id:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Rule {
            $($variant,)*
        }

        impl Rule {
            #[cfg(test)]
            const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn id(self) -> &'static str {
                match self {
                    $(Self::$variant => $id,)*
                }
            }
        }
    };
}

rules! {
    AbsentFeature = "absent-feature",
    AccessUnknown = "access-unknown",
    AccountingLimits = "accounting-limits",
    AffinityAssumed = "affinity-assumed",
    CoreIdsIncomplete = "core-ids-incomplete",
    CoresNotCpus = "cores-not-cpus",
    CoresOnly = "cores-only",
    DefCpuPerGpu = "def-cpu-per-gpu",
    DefaultMemory = "default-memory",
    DoubleBooked = "double-booked",
    Drift = "drift",
    DuplicateName = "duplicate-name",
    EndPlusOne = "end-plus-one",
    ExclusiveMultipliesMemory = "exclusive-multiplies-memory",
    ExclusivePartition = "exclusive-partition",
    ExclusiveUser = "exclusive-user",
    ExpiryKills = "expiry-kills",
    ExtensionIgnoresReservations = "extension-ignores-reservations",
    GpuCountOnly = "gpu-count-only",
    GpuHoldByRelease = "gpu-hold-by-release",
    GresLines = "gres-lines",
    HandoverGap = "handover-gap",
    IgnoreJobs = "ignore-jobs",
    IndicesInvisible = "indices-invisible",
    InfiniteIsAYear = "infinite-is-a-year",
    InvalidCommand = "invalid-command",
    JobShape = "job-shape",
    JobStaysPut = "job-stays-put",
    JobsAtStart = "jobs-at-start",
    LayoutUnknown = "layout-unknown",
    MaxTime = "max-time",
    MemoryNotHeld = "memory-not-held",
    MultiNode = "multi-node",
    NoComments = "no-comments",
    NoCoreCount = "no-core-count",
    NoDefaultMemory = "no-default-memory",
    NoGpusHeld = "no-gpus-held",
    NoResize = "no-resize",
    NodeChoice = "node-choice",
    NodeLayout = "node-layout",
    NodeOutsideTopology = "node-outside-topology",
    NodeState = "node-state",
    NotModelled = "not-modelled",
    NothingMeansAll = "nothing-means-all",
    OldAdmission = "old-admission",
    OverTimeLimit = "over-time-limit",
    OverlapAndMaint = "overlap-and-maint",
    OversubscribeInside = "oversubscribe-inside",
    OwnerConfinement = "owner-confinement",
    PartitionAccess = "partition-access",
    PartitionIsALabel = "partition-is-a-label",
    PartitionLimits = "partition-limits",
    Pick = "pick",
    PrivateDataHides = "private-data-hides",
    PullForward = "pull-forward",
    PurgeComp = "purge-comp",
    RestrictedCores = "restricted-cores",
    SharedGpus = "shared-gpus",
    SharedNode = "shared-node",
    SocketFit = "socket-fit",
    SplitCore = "split-core",
    SplitSockets = "split-sockets",
    StartInPast = "start-in-past",
    Steering = "steering",
    StrandedGpus = "stranded-gpus",
    TasksPerSocket = "tasks-per-socket",
    TimeLimitMeetsReservation = "time-limit-meets-reservation",
    TimeOverlap = "time-overlap",
    TopologySpan = "topology-span",
    TresRoundsUp = "tres-rounds-up",
    TrialJob = "trial-job",
    TypedAndUntyped = "typed-and-untyped",
    UnfinishedChange = "unfinished-change",
    UnknownName = "unknown-name",
    UnverifiedRelease = "unverified-release",
    UpdateLimits = "update-limits",
    WholeOverPartial = "whole-over-partial",
}

impl serde::Serialize for Rule {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.id())
    }
}

/// A statement about this cluster, with the rule behind it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub(crate) struct Warning {
    pub rule: Rule,
    pub message: String,
}

impl Rule {
    pub fn says(self, message: impl Into<String>) -> Warning {
        Warning { rule: self, message: message.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Topic;

    /// The parts on Slurm's rules, and on gaps.
    fn manual() -> (&'static str, &'static str) {
        include_str!("../../docs/rules.md").split_once("## Gaps in the state").unwrap()
    }

    #[test]
    fn the_manual_lists_exactly_the_topics_of_gaps() {
        let first_cells =
            manual().1.lines().filter_map(|line| line.strip_prefix("| `")?.split("` | ").next());
        let mut documented: Vec<&str> = first_cells.flat_map(|cell| cell.split("`, `")).collect();
        documented.sort_unstable();
        assert_eq!(schemars::schema_for!(Topic).get("enum"), Some(&serde_json::json!(documented)));
    }

    #[test]
    fn the_manual_lists_exactly_these_rules() {
        let rows = manual().0.lines().filter_map(|line| line.strip_prefix("| `"));
        assert!(
            rows.clone().all(|row| row.split(" | ").filter(|cell| cell.len() > 2).count() == 4),
            "a row lacks its releases, meaning or remedy"
        );
        let mut documented: Vec<&str> = rows.map(|row| row.split('`').next().unwrap()).collect();
        let mut ids: Vec<&str> = Rule::ALL.iter().map(|rule| rule.id()).collect();
        documented.sort_unstable();
        ids.sort_unstable();
        assert_eq!(documented, ids);
    }
}
