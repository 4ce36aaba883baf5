//! The fields of `scontrol show` that are read. All others are dropped at once, which keeps a large state small.

use std::sync::LazyLock;

use crate::input::state::queue;
use crate::input::state::record::Kind;

pub(in crate::input::state) const CONFIG: &str = "AccountingStorageEnforce AccountingStorageTRES ClusterName \
    DefMemPerCPU DefMemPerNode EnforcePartLimits JobDefaults JobSubmitPlugins MaxMemPerCPU MaxMemPerNode MaxNodeCount \
    PreemptMode PrivateData SchedulerParameters SelectType SelectTypeParameters SLURM_VERSION TopologyPlugin";
const NODE: &str = "ActiveFeatures AllocMem AllocTRES AvailableFeatures CfgTRES CoresPerSocket CPUAlloc CPULoad \
    CPUSpecList CPUTot CurrentWatts Gres GresUsed LastBusyTime MemSpecLimit Partitions RealMemory ReservationName \
    RestrictedCoresPerGPU SlurmdStartTime Sockets State ThreadsPerCore Version Weight";
const PARTITION: &str = "AllocNodes AllowAccounts AllowGroups Default DefaultTime DefMemPerCPU DefMemPerNode \
    DenyAccounts Exclusive JobDefaults LLN MaxCPUsPerNode MaxCPUsPerSocket MaxMemPerCPU MaxMemPerNode MaxNodes MaxTime \
    MinNodes Nodes OverSubscribe ReqResv SelectTypeParameters State TotalNodes";
const RESERVATION: &str = "Accounts Comment CoreCnt CoreIDs Duration EndTime Flags Groups NodeCnt NodeName Nodes \
    PartitionName StartTime State TRES Users";
const JOB: &str = "Account AllocTRES ArrayJobId ArrayTaskId Command CPU_IDs EndTime GRES GroupId HetJobId HetJobOffset \
    JobName JobState Mem NodeList Nodes NumCPUs Partition Priority Reservation RunTime StartTime StdErr StdIn StdOut \
    SubmitTime TimeLimit UserId WorkDir";

/// What older releases call them.
const FORMER: [(Kind, &str, &str); 5] = [
    (Kind::Node, "Features", "AvailableFeatures"),
    (Kind::Partition, "Shared", "OverSubscribe"),
    (Kind::Job, "Name", "JobName"),
    (Kind::Job, "GRES_IDX", "GRES"),
    (Kind::Job, "TRES", "AllocTRES"),
];

const BUCKETS: usize = 1024;

#[derive(Clone)]
struct Known {
    kind: Kind,
    printed: &'static str,
    kept_as: &'static str,
    only_if_pending: bool,
}

/// Millions of words are looked up, so the hash is the cheapest that spreads these keys.
fn bucket(key: &str) -> usize {
    let ends = key.bytes().next().zip(key.bytes().next_back()).unwrap_or_default();
    (key.len() * 67 + usize::from(ends.0) * 29 + usize::from(ends.1)) % BUCKETS
}

/// The name under which the field is kept, if it is. What a job asks for matters only while it is pending.
pub(super) fn kept(kind: Kind, key: &str, is_pending: bool) -> Option<&'static str> {
    static TABLE: LazyLock<Vec<Vec<Known>>> = LazyLock::new(|| {
        let lists = [
            (Kind::Config, CONFIG),
            (Kind::Node, NODE),
            (Kind::Partition, PARTITION),
            (Kind::Reservation, RESERVATION),
            (Kind::Job, JOB),
            (Kind::Switch, "Level Nodes"),
        ];
        let own = lists.into_iter().flat_map(|(kind, list)| list.split_whitespace().map(move |key| (kind, key, key)));
        let mut table = vec![Vec::new(); BUCKETS];
        let wishes = queue::KEPT.map(|key| ((Kind::Job, key, key), true));
        for ((kind, printed, kept_as), only_if_pending) in own.chain(FORMER).map(|key| (key, false)).chain(wishes) {
            table[bucket(printed)].push(Known { kind, printed, kept_as, only_if_pending });
        }
        table
    });
    let is_it = |known: &&Known| known.kind == kind && (is_pending || !known.only_if_pending) && known.printed == key;
    TABLE[bucket(key)].iter().find(is_it).map(|known| known.kept_as)
}
