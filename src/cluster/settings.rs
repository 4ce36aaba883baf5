//! The parts of slurm.conf that decide what a reservation gets.

use super::{GpuType, IdSet, Megabytes, NodeId, Release, Seconds, TresAmounts};

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// `SelectType`, such as `select/cons_tres`.
    pub selector: String,
    /// `TopologyPlugin`, unless the network is flat.
    pub topology: Option<String>,
    /// The first switch that has nodes directly under it.
    pub leaf_switch: Option<String>,
    /// Where the controller keeps its slurm.conf.
    pub conf_file: Option<String>,
    /// `SchedulerType` is not `sched/builtin`.
    pub backfills: bool,
    pub consumable: Consumable,
    pub tracks_memory: bool,
    /// `CR_CORE_DEFAULT_DIST_BLOCK`.
    pub block_distribution: bool,
    /// `CR_ONE_TASK_PER_CORE`.
    pub one_task_per_core: bool,
    pub defaults: Defaults,
    /// `SelectTypeParameters` and `SchedulerParameters`, word by word and in lower case.
    pub parameters: Vec<String>,
    /// `MaxMemPerCPU` or `MaxMemPerNode`.
    pub max_memory: Option<MemoryDefault>,
    /// `EnforcePartLimits`: a job beyond its partition's limits is rejected instead of left
    /// pending.
    pub enforces_partition_limits: bool,
    /// `AccountingStorageEnforce`, word by word.
    pub accounting_enforces: Vec<String>,
    /// `PreemptMode`, unless it is off.
    pub preemption: Option<String>,
    /// `PreemptType`, unless it is none.
    pub preempt_type: Option<String>,
    /// `JobSubmitPlugins`, which can change or reject any job.
    pub submit_plugins: Option<String>,
    /// `AccountingStorageTRES`, in lower case. A GPU can be reserved only under a name listed here.
    pub tracked: Vec<String>,
    /// `AccountingStorageType` is slurmdbd. `None` if the state does not say.
    pub has_slurmdbd: Option<bool>,
    /// `OverTimeLimit`, unless it is 0. `UNLIMITED` is a year.
    pub over_time_limit: Option<Seconds>,
    /// `SelectTypeParameters`, word by word as slurm.conf takes them.
    pub select_parameters: Vec<String>,
    /// `gres/shard` or `gres/mps`, whichever comes last in `GresTypes`.
    pub last_sharing_tres: Option<String>,
    /// The statements of gres.conf in order, each on one line and without comments. Empty if the
    /// state lacks it.
    pub gres_conf: Vec<String>,
    /// Whether every node is listed, so that a core's place in the cluster-wide numbering is known.
    pub all_nodes_listed: bool,
    /// `MaxNodeCount` leaves room for nodes in the state `FUTURE`, which `scontrol` does not list.
    pub may_have_future_nodes: bool,
    /// `GresTypes`. `None` if the state does not say.
    pub gres_types: Option<Vec<String>>,
    /// `Licenses`, which lacks those that slurmdbd serves. `None` if the state does not say.
    pub licenses: Option<TresAmounts>,
    /// `PrivateData` keeps reservations from ordinary users.
    pub hides_reservations: bool,
    /// `PrivateData` keeps other users' jobs from ordinary users.
    pub hides_jobs: bool,
}

impl Settings {
    /// slurm.conf has neither the licences of a server, such as `matlab@flex`, nor those of nodes.
    pub fn license_total(&self, name: &str) -> Option<u64> {
        let local = self.licenses.as_ref().filter(|_| !name.contains(['@', '(']))?;
        Some(local.get(name).copied().unwrap_or(0))
    }

    /// The path of a file that lies beside slurm.conf.
    pub fn conf_path(&self, file: &str) -> String {
        let folder = self.conf_file.as_deref().and_then(|path| path.rsplit_once('/'));
        format!("{}/{file}", folder.map_or("/etc/slurm", |(folder, _)| folder))
    }

    fn enforces(&self, words: &[&str]) -> bool {
        self.accounting_enforces.iter().any(|word| word == "all" || words.contains(&word.as_str()))
    }

    /// Whether the limits of a QOS or an association bind jobs.
    pub fn enforces_limits(&self) -> bool {
        self.enforces(&["limits", "safe"])
    }

    /// Whether a job needs an association, which most other words of `AccountingStorageEnforce`
    /// imply.
    pub fn enforces_associations(&self) -> bool {
        self.enforces(&["associations", "limits", "qos", "safe", "wckeys", "1", "2"])
    }

    /// Whether a job's QOS must be one of its association's.
    pub fn enforces_qos(&self) -> bool {
        self.enforces(&["qos"])
    }

    /// Whether the selector can give out part of a node.
    pub fn shares_nodes(&self) -> bool {
        matches!(self.selector.as_str(), "select/cons_tres" | "select/cons_res")
    }

    pub fn has_parameter(&self, word: &str) -> bool {
        self.parameters.iter().any(|parameter| parameter == word)
    }

    pub fn tracks(&self, kind: &GpuType) -> bool {
        self.tracks_tres(&kind.tres())
    }

    pub fn tracks_tres(&self, name: &str) -> bool {
        self.tracked.iter().any(|tracked| tracked.eq_ignore_ascii_case(name))
    }

    /// A type that accounting does not track cannot be named, so such GPUs are reserved without it.
    pub fn reservable_as(&self, kind: &GpuType) -> GpuType {
        if self.tracks(kind) { kind.clone() } else { GpuType(None) }
    }
}

/// The unit of `SelectTypeParameters`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Consumable {
    Cpu,
    Core,
    Socket,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemoryDefault {
    PerCpu(Megabytes),
    PerNode(Megabytes),
}

/// What a job gets unless it says otherwise. The controller applies these to reservations too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Defaults {
    pub memory: Option<MemoryDefault>,
    pub memory_per_gpu: Option<Megabytes>,
    pub cpus_per_gpu: Option<usize>,
}

/// What a partition allows one job. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Limits {
    /// `MaxCPUsPerNode`, which covers all of the partition's jobs together.
    pub cpus_per_node: Option<usize>,
    /// `MaxCPUsPerSocket`, likewise.
    pub cpus_per_socket: Option<usize>,
    pub min_nodes: usize,
    pub max_nodes: Option<usize>,
    pub max_time: Option<Seconds>,
    pub default_time: Option<Seconds>,
    pub max_memory: Option<MemoryDefault>,
    /// `ReqResv`.
    pub needs_reservation: bool,
    /// `State=DRAIN` or `INACTIVE`.
    pub refuses_new_jobs: bool,
}

impl Limits {
    pub fn caps_cpus(&self) -> bool {
        self.cpus_per_node.or(self.cpus_per_socket).is_some()
    }
}

/// A partition's `OverSubscribe`. `YES` counts as `No` here, and differs only in
/// [`Partition::jobs_per_core`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Sharing {
    #[default]
    No,
    Exclusive,
    Force,
}

/// Who may submit to a partition. An empty list keeps nobody out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PartitionAccess {
    pub allow_groups: Vec<String>,
    pub allow_accounts: Vec<String>,
    pub deny_accounts: Vec<String>,
    pub allow_qos: Vec<String>,
    pub deny_qos: Vec<String>,
    pub root_only: bool,
    /// `DisableRootJobs`.
    pub denies_root: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Partition {
    pub name: String,
    pub nodes: IdSet<NodeId>,
    pub is_default: bool,
    pub is_up: bool,
    pub is_hidden: bool,
    pub access: PartitionAccess,
    /// `ExclusiveUser`, which newer releases print as `Exclusive=USER`.
    pub exclusive_user: bool,
    pub defaults: Defaults,
    pub sharing: Sharing,
    pub jobs_per_core: usize,
    pub limits: Limits,
    /// `LLN`: the least loaded nodes are taken first.
    pub least_loaded: bool,
    /// The partition's own `SelectTypeParameters`, if it has any.
    pub consumable: Option<Consumable>,
    pub qos: Option<String>,
    pub priority_tier: usize,
    /// What happens to its jobs when they are preempted, in upper case. `None` is the cluster's
    /// `PreemptMode`.
    pub preempt_mode: Option<String>,
    pub grace_time: Option<Seconds>,
    /// Its own `OverTimeLimit`, which may be 0. `UNLIMITED` is a year.
    pub over_time_limit: Option<Seconds>,
    /// The name of its [`Topology`](super::Topology), if that is not the default one.
    pub topology: Option<String>,
    /// The keys and values after `PartitionName=` with which slurm.conf would define it as it is
    /// now.
    pub conf: Vec<(String, String)>,
}

impl Partition {
    /// Whether ordinary jobs that name no reservation start in it.
    pub fn takes_outsiders(&self) -> bool {
        self.is_up && !self.limits.needs_reservation && !self.access.root_only
    }

    /// Whether one of its jobs keeps another job off its node, given whether that one has
    /// `OverSubscribe=FORCE` (rule `shared-node`).
    pub fn keeps_off(&self, is_oversubscribed: bool, release: Release) -> bool {
        match self.sharing {
            Sharing::Force => {
                !is_oversubscribed
                    && (self.jobs_per_core > 1 || release.force_one_keeps_others_off())
            }
            Sharing::No | Sharing::Exclusive => is_oversubscribed,
        }
    }

    pub fn is_open_to_all(&self) -> bool {
        self.access
            == PartitionAccess {
                denies_root: self.access.denies_root,
                ..PartitionAccess::default()
            }
    }
}
