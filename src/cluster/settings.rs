//! The parts of slurm.conf that decide what a reservation gets.

use super::{GpuType, IdSet, Megabytes, NodeId};

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// `SelectType`, such as `select/cons_tres`.
    pub selector: String,
    /// `TopologyPlugin`, unless the network is flat.
    pub topology: Option<String>,
    pub consumable: Consumable,
    pub tracks_memory: bool,
    /// `CR_CORE_DEFAULT_DIST_BLOCK`.
    pub block_distribution: bool,
    /// `CR_ONE_TASK_PER_CORE`.
    pub one_task_per_core: bool,
    pub defaults: Defaults,
    /// `AccountingStorageTRES`, in lower case. A GPU can be reserved only under a name listed here.
    pub tracked: Vec<String>,
    /// Whether every node is listed, so that a core's place in the cluster-wide numbering is known.
    pub all_nodes_listed: bool,
    /// `PrivateData` keeps reservations from ordinary users.
    pub hides_reservations: bool,
}

impl Settings {
    pub fn tracks(&self, kind: &GpuType) -> bool {
        self.tracked.contains(&kind.tres().to_lowercase())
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

/// A partition's `OverSubscribe`. `YES` counts as `No` here, and differs only in [`Partition::jobs_per_core`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Sharing {
    #[default]
    No,
    Exclusive,
    Force,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Partition {
    pub name: String,
    pub nodes: IdSet<NodeId>,
    pub is_default: bool,
    pub is_up: bool,
    /// No `AllowGroups`, `AllowAccounts` or `DenyAccounts` keeps anyone out.
    pub open_to_all: bool,
    pub defaults: Defaults,
    pub sharing: Sharing,
    pub jobs_per_core: usize,
    /// `MaxCPUsPerNode` or `MaxCPUsPerSocket` is set.
    pub limits_cpus: bool,
    /// The partition's own `SelectTypeParameters`, if it has any.
    pub consumable: Option<Consumable>,
}
