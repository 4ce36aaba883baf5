//! The fields of `scontrol show` that are read. All others are dropped at once, which keeps a large
//! state small.

use std::sync::LazyLock;

use crate::input::state::queue;
use crate::input::state::record::Kind;

pub(super) const CONFIG: &str = "\
    AccountingStorageEnforce AccountingStorageTRES AccountingStorageType ClusterName \
    DefMemPerCPU DefMemPerNode DisableRootJobs EnforcePartLimits GresTypes JobDefaults \
    JobSubmitPlugins Licenses MaxMemPerCPU MaxMemPerNode MaxNodeCount OverTimeLimit PreemptMode \
    PreemptType PrivateData SchedulerParameters SchedulerType SelectType SelectTypeParameters \
    SLURM_CONF SLURM_VERSION TopologyPlugin";
const NODE: &str = "ActiveFeatures AllocMem AllocTRES AvailableFeatures CfgTRES CoresPerSocket \
                    CPUAlloc CPULoad CPUSpecList CPUTot CurrentWatts Gres GresUsed LastBusyTime \
                    MemSpecLimit Owner Partitions RealMemory Reason ReservationName \
                    RestrictedCoresPerGPU SlurmdStartTime Sockets State ThreadsPerCore Topology \
                    Version Weight";
const PARTITION: &str = "AllocNodes AllowAccounts AllowGroups AllowQos Alternate CpuBind Default \
                         DefaultTime DefMemPerCPU DefMemPerNode DenyAccounts DenyQos \
                         DisableRootJobs Exclusive ExclusiveTopo ExclusiveUser GraceTime Hidden \
                         JobDefaults LLN MaxCPUsPerNode MaxCPUsPerSocket MaxMemPerCPU \
                         MaxMemPerNode MaxNodes MaxTime MinNodes Nodes NodeSets OverSubscribe \
                         OverTimeLimit PowerDownOnIdle PreemptMode PriorityJobFactor PriorityTier \
                         QoS ReqResv ResumeTimeout RootOnly SelectTypeParameters State \
                         SuspendTime SuspendTimeout Topology TotalNodes TRESBillingWeights";
const RESERVATION: &str = "Accounts AllowedPartitions BurstBuffer Comment CoreCnt CoreIDs \
                           Duration EndTime Features Flags Groups Licenses MaxStartDelay NodeCnt \
                           NodeName Nodes PartitionName QOS StartTime State TRES Users";
const JOB: &str = "Account AllocTRES ArrayJobId ArrayTaskId Command CPU_IDs EndTime GRES GroupId \
                   HetJobId HetJobOffset JobName JobState Licenses Mem NodeList Nodes NumCPUs \
                   Partition Priority QOS Reservation RunTime StartTime StdErr StdIn StdOut \
                   SubmitTime TimeLimit UserId WorkDir";

/// What older releases call them.
const FORMER: [(Kind, &str, &str); 5] = [
    (Kind::Node, "Features", "AvailableFeatures"),
    (Kind::Partition, "Shared", "OverSubscribe"),
    (Kind::Job, "Name", "JobName"),
    (Kind::Job, "GRES_IDX", "GRES"),
    (Kind::Job, "TRES", "AllocTRES"),
];

/// Not kept, but they begin a line or a user's own text.
const LANDMARKS: [(Kind, &str); 4] = [
    (Kind::Job, "SubmitLine"),
    (Kind::Job, "Comment"),
    (Kind::Node, "Comment"),
    (Kind::Node, "Extra"),
];

const BUCKETS: usize = 4096;

#[derive(Clone)]
struct Known {
    kind: Kind,
    printed: &'static str,
    kept_as: Option<&'static str>,
    only_if_pending: bool,
}

static TABLE: LazyLock<Vec<Vec<Known>>> = LazyLock::new(|| {
    let lists = [
        (Kind::Config, CONFIG),
        (Kind::Node, NODE),
        (Kind::Partition, PARTITION),
        (Kind::Reservation, RESERVATION),
        (Kind::Job, JOB),
        (Kind::Switch, "Level Nodes Switches"),
        (Kind::Block, "AggregatedBlock BlockIndex BlockSize Nodes"),
    ];
    let own = lists
        .into_iter()
        .flat_map(|(kind, list)| list.split_whitespace().map(move |key| (kind, key, key)));
    let known = |(kind, printed, kept_as)| Known {
        kind,
        printed,
        kept_as: Some(kept_as),
        only_if_pending: false,
    };
    let of_pending_jobs =
        queue::KEPT.map(|key| Known { only_if_pending: true, ..known((Kind::Job, key, key)) });
    let landmarks = LANDMARKS.map(|(kind, key)| Known { kept_as: None, ..known((kind, key, key)) });
    let mut table = vec![Vec::new(); BUCKETS];
    for key in own.chain(FORMER).map(known).chain(of_pending_jobs).chain(landmarks) {
        table[bucket(key.kind, key.printed)].push(key);
    }
    table
});

/// Millions of words are looked up, so the hash is the cheapest that spreads these keys.
fn bucket(kind: Kind, key: &str) -> usize {
    let ends = key.bytes().next().zip(key.bytes().next_back()).unwrap_or_default();
    (kind as usize * 1543 + key.len() * 677 + usize::from(ends.0) * 29 + usize::from(ends.1))
        % BUCKETS
}

/// False for most of the fields that have no bearing on a record of this kind, and for no other.
#[inline]
pub(super) fn may_matter(kind: Kind, key: &str) -> bool {
    !matches!(kind, Kind::Job | Kind::Node) || !TABLE[bucket(kind, key)].is_empty()
}

/// The name under which the field is kept, if it is. What a job asks for matters only while it is
/// pending.
#[inline]
pub(super) fn kept(kind: Kind, key: &str, is_pending: bool) -> Option<&'static str> {
    let is_it = |known: &&Known| {
        known.kind == kind && (is_pending || !known.only_if_pending) && known.printed == key
    };
    TABLE[bucket(kind, key)].iter().find(is_it)?.kept_as
}

/// The word of `list` that is `key` in some letter case.
pub(super) fn among(list: &'static str, key: &str) -> Option<&'static str> {
    list.split_whitespace().find(|known| known.eq_ignore_ascii_case(key))
}
