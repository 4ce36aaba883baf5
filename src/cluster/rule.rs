//! The ids of the Slurm behaviours that results cite. `docs/rules.md` describes each.

/// A rule's id is its name in kebab case. Ids are part of the output, so a variant must not be
/// renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[cfg_attr(test, derive(strum::VariantArray))]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Rule {
    AbsentFeature,
    AccessUnknown,
    AccountingLimits,
    AffinityAssumed,
    CoreIdsIncomplete,
    CoresNotCpus,
    CoresOnly,
    CountedGres,
    DefCpuPerGpu,
    DefaultMemory,
    DoubleBooked,
    Draining,
    Drift,
    DuplicateName,
    DurationArithmetic,
    EndPlusOne,
    ExclusiveMultipliesMemory,
    ExclusivePartition,
    ExclusiveUser,
    ExpiryKills,
    ExtensionIgnoresReservations,
    Flex,
    GpuCountOnly,
    GpuHoldByRelease,
    GpuLinks,
    GpuMemory,
    GpusPerNode,
    GresLines,
    HandoverGap,
    IdleReservation,
    IgnoreJobs,
    IndicesInvisible,
    InfiniteIsAYear,
    InvalidCommand,
    JobShape,
    JobStaysPut,
    JobsAtStart,
    LayoutUnknown,
    Licenses,
    MaxTime,
    MemoryNotHeld,
    MultiNode,
    NoComments,
    NoCoreCount,
    NoDefaultMemory,
    NoGpusHeld,
    NoResize,
    NodeChoice,
    NodeLayout,
    NodeOutsideTopology,
    NodeState,
    NotModelled,
    NothingMeansAll,
    OldAdmission,
    OverTimeLimit,
    OverlapAndMaint,
    OvernightRecurrence,
    OversubscribeInside,
    OwnerConfinement,
    PartitionAccess,
    PartitionIsALabel,
    PartitionLimits,
    Pick,
    PrivateDataHides,
    PullForward,
    PurgeComp,
    ReplacedNodes,
    ReservationAccess,
    RestrictedCores,
    ScontrolCrashes,
    SeveralReservations,
    ShardsPerDevice,
    SharedGpus,
    SharedNode,
    SocketFit,
    SocketOrder,
    SplitCore,
    SplitSockets,
    StartInPast,
    StarvesJob,
    Steering,
    StrandedGpus,
    TasksPerSocket,
    TimeFloat,
    TimeLimitMeetsReservation,
    TimeOverlap,
    TopologySpan,
    TresRoundsUp,
    TrialJob,
    TypedAndUntyped,
    UnfinishedChange,
    UnknownName,
    UnverifiedRelease,
    UpdateLimits,
    WholeOverPartial,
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
    pub fn id(self) -> &'static str {
        self.into()
    }

    /// Makes a statement that cites this rule.
    pub fn says(self, message: impl Into<String>) -> Warning {
        Warning { rule: self, message: message.into() }
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;
    use crate::cluster::Topic;

    /// Returns the part of the manual on rules, and the part on gaps.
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
        let mut ids: Vec<&str> = Rule::VARIANTS.iter().map(|rule| rule.id()).collect();
        documented.sort_unstable();
        ids.sort_unstable();
        assert_eq!(documented, ids);
    }
}
