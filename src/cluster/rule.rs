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
    AffinityAssumed = "affinity-assumed",
    CoreIdsIncomplete = "core-ids-incomplete",
    CoresNotCpus = "cores-not-cpus",
    CoresOnly = "cores-only",
    DefCpuPerGpu = "def-cpu-per-gpu",
    DefaultMemory = "default-memory",
    GpuCountOnly = "gpu-count-only",
    GpuHoldByRelease = "gpu-hold-by-release",
    GresLines = "gres-lines",
    IndicesInvisible = "indices-invisible",
    JobsAtStart = "jobs-at-start",
    MemoryNotHeld = "memory-not-held",
    MultiNode = "multi-node",
    NodeChoice = "node-choice",
    NodeLayout = "node-layout",
    NodeOutsideTopology = "node-outside-topology",
    NodeState = "node-state",
    OldAdmission = "old-admission",
    OverlapAndMaint = "overlap-and-maint",
    OversubscribeInside = "oversubscribe-inside",
    PartitionIsALabel = "partition-is-a-label",
    PartitionLimits = "partition-limits",
    Pick = "pick",
    PrivateDataHides = "private-data-hides",
    PullForward = "pull-forward",
    RestrictedCores = "restricted-cores",
    SocketFit = "socket-fit",
    SplitSockets = "split-sockets",
    Steering = "steering",
    StrandedGpus = "stranded-gpus",
    TimeOverlap = "time-overlap",
    TrialJob = "trial-job",
    TypedAndUntyped = "typed-and-untyped",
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

    #[test]
    fn the_manual_lists_exactly_these_rules() {
        let rows = include_str!("../../docs/rules.md").lines().filter_map(|line| line.strip_prefix("| `"));
        let mut documented: Vec<&str> = rows.map(|row| row.split('`').next().unwrap()).collect();
        let mut ids: Vec<&str> = Rule::ALL.iter().map(|rule| rule.id()).collect();
        documented.sort_unstable();
        ids.sort_unstable();
        assert_eq!(documented, ids);
    }
}
