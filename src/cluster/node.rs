//! One node's hardware and state.

use std::fmt;
use std::ops::Range;

use itertools::Itertools;

use super::{CoreId, CoreSet, GpuId, GpuSet, Id, IdSet, Megabytes, NodeGres, SocketId};
use crate::search::component_labels;

/// A GPU's `Type=`. Slurm treats "no type" as a type of its own, and so does this.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub(crate) struct GpuType(pub Option<String>);

impl GpuType {
    /// The name under which Slurm accounts for and reserves these GPUs.
    pub fn tres(&self) -> String {
        self.0.as_ref().map_or("gres/gpu".into(), |name| format!("gres/gpu:{name}"))
    }

    pub fn is_named(&self) -> bool {
        self.0.is_some()
    }

    /// Whether it names a MIG profile, such as `1g.10gb` or `nvidia_a100_3g.39gb`, and so a slice
    /// of a GPU.
    pub fn is_mig(&self) -> bool {
        let name = self.0.as_deref().unwrap_or_default().to_lowercase();
        let is_digit = |character: char| character.is_ascii_digit();
        name.match_indices('g').any(|(at, _)| {
            let size = name[at + 1..]
                .strip_prefix(['.', '_', '-'])
                .filter(|size| size.starts_with(is_digit));
            name[..at].ends_with(is_digit)
                && size.is_some_and(|size| size.trim_start_matches(is_digit).starts_with("gb"))
        })
    }

    /// `4 h200`, or `4 GPUs` where there is no type.
    pub fn counted(&self, count: usize) -> String {
        format!("{count} {}", self.0.as_deref().unwrap_or(if count == 1 { "GPU" } else { "GPUs" }))
    }
}

impl fmt::Display for GpuType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_deref().unwrap_or("GPU"))
    }
}

/// The sockets whose cores are near a GPU. Empty means that Slurm ties it to none.
pub(crate) type SocketSet = IdSet<SocketId>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Gpu {
    pub kind: GpuType,
    pub affinity: SocketSet,
    /// Which of the node's gres.conf lines defines it, counted from 0 (rule `gres-lines`).
    pub line: usize,
    /// How many of the node's `gres/shard` or `gres/mps` are parts of it.
    pub shards: usize,
    /// `Links=`: its number of links to each GPU of the node. It is empty if nothing says.
    pub links: Vec<u8>,
}

/// How much is known about the GPUs beyond their number and types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Wiring {
    /// Which GPU sits on which socket was inferred from `(S:0-1)`.
    pub affinity_assumed: bool,
    /// No gres.conf describes the node, so its lines may hold one GPU each or several.
    pub lines_unknown: bool,
    /// slurmd finds the GPUs itself (`AutoDetect`).
    pub detected: bool,
    /// `Links=` is set, or may be by `AutoDetect`. It reorders the GPUs that the controller picks.
    pub linked: bool,
    /// Neither `Type=` nor `Cores=`: Slurm reserves a number of GPUs, but no devices.
    pub count_only: bool,
    /// The node is powered down, and nothing shows that the controller knows its devices before it
    /// boots.
    pub unknown_until_boot: bool,
    /// The node has `gres/mps`.
    pub has_mps: bool,
}

/// `RestrictedCoresPerGPU`: cores that only work with GPUs may use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Restricted {
    pub per_gpu: usize,
    pub cores: CoreSet,
}

/// The hardware that the node's sources do not give, as when a table lacks the column. Its fields
/// hold stand-ins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Unstated {
    pub cpus: bool,
    pub memory: bool,
    pub gpus: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub name: String,
    pub sockets: usize,
    pub cores_per_socket: usize,
    pub threads_per_core: usize,
    pub cpus: usize,
    pub memory: Megabytes,
    pub specialised_memory: Megabytes,
    pub specialised_cores: CoreSet,
    pub restricted: Restricted,
    pub gpus: Vec<Gpu>,
    pub wiring: Wiring,
    /// Its generic resources other than GPUs.
    pub gres: Vec<NodeGres>,
    pub features: Vec<String>,
    /// Those of `features` that need no reboot.
    pub active_features: Vec<String>,
    /// Lighter nodes are taken first.
    pub weight: u32,
    /// As Slurm prints it, such as `MIXED+DRAIN`.
    pub state: String,
    /// Why it is drained or down, without the `[root@time]` that Slurm adds.
    pub reason: Option<String>,
    /// The user whose jobs have the node to themselves, by `ExclusiveUser` or `--exclusive=user`.
    pub owner: Option<String>,
    /// Neither drained, down nor silent.
    pub available: bool,
    /// The node reports use that no listed job accounts for, so what is free on it is not known.
    pub unlisted_use: bool,
    /// The GPUs that the node itself says are in use, wholly or by shards or MPS, if it names them.
    pub busy_gpus: Option<GpuSet>,
    pub unstated: Unstated,
    /// A topology plugin is in use and lists the node under no switch.
    pub outside_topology: bool,
}

impl Node {
    pub fn core_count(&self) -> usize {
        self.sockets * self.cores_per_socket
    }

    /// This is 1 where `CPUs=` counts cores although the hardware has threads.
    pub fn cpus_per_core(&self) -> usize {
        (self.cpus / self.core_count()).max(1)
    }

    /// Powered down to save energy, or on its way down or up.
    pub fn is_powered_off(&self) -> bool {
        self.state.contains("POWER")
    }

    /// The controller has refused the node's hardware, and only a change to the configuration mends
    /// that.
    pub fn is_invalid(&self) -> bool {
        self.state.contains("INVAL")
    }

    /// It is unavailable, and comes back with nobody doing anything.
    pub fn is_returning(&self) -> bool {
        let lasts = ["DOWN", "DRAIN", "FAIL", "INVAL", "FUTURE"];
        !self.state.split('+').any(|word| lasts.iter().any(|lasting| word.starts_with(lasting)))
    }

    /// Its state, with the reason that was given for it.
    pub fn describe_state(&self) -> String {
        self.reason
            .as_ref()
            .map_or(self.state.clone(), |reason| format!("{} (Reason: {reason})", self.state))
    }

    /// The resource through which jobs share its GPUs, if it has one (rule `shared-gpus`).
    pub fn sharing_tres(&self) -> Option<&'static str> {
        let name = if self.wiring.has_mps { "gres/mps" } else { "gres/shard" };
        (self.wiring.has_mps || self.gpus.iter().any(|gpu| gpu.shards > 0)).then_some(name)
    }

    /// Resuming such a node makes it available at once.
    pub fn is_only_drained(&self) -> bool {
        let harmless = ["IDLE", "MIXED", "ALLOCATED", "DRAIN", "RESERVED", "PLANNED"];
        !self.available && self.state.split('+').all(|word| harmless.contains(&word))
    }

    /// Makes the node as it would be if it were up and nothing ran on it.
    pub fn make_idle(&mut self) {
        self.state = "IDLE".into();
        self.available = true;
        self.unlisted_use = false;
        self.busy_gpus = None;
        self.reason = None;
        self.owner = None;
    }

    pub fn usable_memory(&self) -> Megabytes {
        self.memory.less(self.specialised_memory)
    }

    pub fn all_cores(&self) -> CoreSet {
        CoreSet::range(0..self.core_count())
    }

    pub fn usable_cores(&self) -> CoreSet {
        self.all_cores().without(&self.specialised_cores)
    }

    /// Returns the cores that `CoreSpecCount` takes: the last core of each socket in turn, from the
    /// last socket down.
    pub fn last_cores(&self, count: usize, from_first: bool) -> CoreSet {
        let in_turn = (0..self.cores_per_socket).cartesian_product(0..self.sockets);
        let cores = in_turn.take(count).map(|(core, socket)| socket * self.cores_per_socket + core);
        cores
            .map(|core| CoreId::new(if from_first { core } else { self.core_count() - 1 - core }))
            .collect()
    }

    /// What `RestrictedCoresPerGPU` takes: for each GPU in turn, the first free cores near it.
    pub fn restricted_by(&self, per_gpu: usize) -> Restricted {
        let mut cores = CoreSet::default();
        for gpu in &self.gpus {
            let near = self.cores_on_all(gpu.affinity.iter()).within(&self.usable_cores());
            cores.add(&near.without(&cores).lowest(per_gpu));
        }
        Restricted { per_gpu, cores }
    }

    pub fn socket_ids(&self) -> impl Iterator<Item = SocketId> + Clone + use<> {
        (0..self.sockets).map(SocketId::new)
    }

    pub fn socket_of(&self, core: CoreId) -> SocketId {
        SocketId::new(core.index() / self.cores_per_socket)
    }

    pub fn sockets_of(&self, cores: &CoreSet) -> IdSet<SocketId> {
        self.socket_ids().filter(|&socket| cores.count_in(self.core_range(socket)) > 0).collect()
    }

    fn core_range(&self, socket: SocketId) -> Range<usize> {
        socket.index() * self.cores_per_socket..(socket.index() + 1) * self.cores_per_socket
    }

    pub fn cores_on(&self, socket: SocketId) -> CoreSet {
        CoreSet::range(self.core_range(socket))
    }

    pub fn cores_on_all(&self, sockets: impl IntoIterator<Item = SocketId>) -> CoreSet {
        let mut cores = CoreSet::default();
        sockets.into_iter().for_each(|socket| cores.insert_range(self.core_range(socket)));
        cores
    }

    /// How many of `cores` lie on each socket.
    pub fn split(&self, cores: &CoreSet) -> Vec<usize> {
        self.socket_ids().map(|socket| cores.count_in(self.core_range(socket))).collect()
    }

    pub fn gpu(&self, gpu: GpuId) -> &Gpu {
        &self.gpus[gpu.index()]
    }

    pub fn gpus_where(&self, wanted: impl Fn(&Gpu) -> bool) -> GpuSet {
        (0..self.gpus.len()).map(GpuId::new).filter(|&gpu| wanted(self.gpu(gpu))).collect()
    }

    pub fn all_gpus(&self) -> GpuSet {
        GpuSet::range(0..self.gpus.len())
    }

    pub fn gpus_of(&self, kind: &GpuType) -> GpuSet {
        self.gpus_where(|gpu| gpu.kind == *kind)
    }

    pub fn gpus_on(&self, socket: SocketId) -> GpuSet {
        self.gpus_where(|gpu| gpu.affinity.contains(socket))
    }

    pub fn gpu_types(&self) -> Vec<&GpuType> {
        distinct(self.gpus.iter().map(|gpu| &gpu.kind))
    }

    pub fn has_pinned_gpus_of_one_type(&self) -> bool {
        self.gpus.iter().all(|gpu| gpu.affinity.len() == 1) && self.gpu_types().len() == 1
    }

    pub fn has_one_line_per_gpu(&self) -> bool {
        !self.wiring.lines_unknown
            && self.gpus.iter().enumerate().all(|(index, gpu)| gpu.line == index)
    }

    /// Whether the state shows the links between all of its GPUs.
    pub fn has_links(&self) -> bool {
        self.gpus.iter().all(|gpu| gpu.links.len() == self.gpus.len())
    }

    /// Splits the GPUs into the sets within which links lead from each to every other.
    pub fn linked_sets(&self, gpus: &GpuSet) -> Vec<GpuSet> {
        let is_linked = |one: GpuId, other: GpuId| {
            self.gpu(one).links.get(other.index()).is_some_and(|&links| links > 0)
        };
        let pairs = gpus.iter().cartesian_product(gpus.iter().collect_vec());
        let edges = pairs.filter(|&(one, other)| is_linked(one, other));
        let edges = edges.map(|(one, other)| (one.index(), other.index()));
        let labels = component_labels(self.gpus.len(), edges);
        let firsts = gpus.iter().map(|gpu| labels[gpu.index()]).unique();
        firsts.map(|label| gpus.filter(|gpu| labels[gpu.index()] == label)).collect()
    }

    /// The GPUs grouped by the cores near them, with those cores.
    pub fn neighbourhoods(&self) -> Vec<(GpuSet, CoreSet)> {
        let affinities = distinct(self.gpus.iter().map(|gpu| &gpu.affinity)).into_iter();
        let near = |affinity: &SocketSet| {
            let near = if affinity.is_empty() {
                self.all_cores()
            } else {
                self.cores_on_all(affinity.iter())
            };
            near.without(&self.specialised_cores)
        };
        affinities
            .map(|affinity| (self.gpus_where(|gpu| gpu.affinity == *affinity), near(affinity)))
            .collect()
    }

    /// Whether every GPU has its even share of the cores on its own socket.
    pub fn is_local(&self, cores: &CoreSet, gpus: &GpuSet) -> bool {
        let share = cores.len().checked_div(gpus.len()).unwrap_or(0);
        let enough = |(group, near): &(GpuSet, CoreSet)| {
            cores.within(near).len() >= gpus.within(group).len() * share
        };
        self.neighbourhoods().iter().all(enough)
    }

    pub fn is_on_one_socket(&self, cores: &CoreSet, gpus: &GpuSet) -> bool {
        let sockets = self.sockets_of(cores);
        let mut affinities = gpus.iter().map(|gpu| &self.gpu(gpu).affinity);
        sockets.len() <= 1 && affinities.all(|near| near.is_empty() || near.meets(&sockets))
    }

    /// Whether GPUs could be stranded with nothing reserved.
    pub fn may_lack_cores(&self) -> bool {
        self.cores_per_socket < self.gpus.len() + self.specialised_cores.len()
    }

    /// Counts the GPUs outside `gpus` that would have no core near them outside `cores`, since each
    /// needs one to drive it.
    pub fn stranded_gpus(&self, cores: &CoreSet, gpus: &GpuSet) -> usize {
        let spare_gpus = self.gpus.len().saturating_sub(gpus.len());
        if cores.len() + self.specialised_cores.len() + spare_gpus <= self.cores_per_socket {
            return 0;
        }
        let beyond = |(group, near): (GpuSet, CoreSet)| {
            group.without(gpus).len().saturating_sub(near.without(cores).len())
        };
        self.neighbourhoods().into_iter().map(beyond).sum()
    }
}

/// This scans and does not hash, which is faster for the few items that a node has.
fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut found = Vec::new();
    for item in items {
        if !found.contains(&item) {
            found.push(item);
        }
    }
    found
}
