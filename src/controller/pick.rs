//! Which cores and GPUs the controller takes from those that are free (rules `pick` and `restricted-cores`).

use std::cmp::Reverse;

use itertools::Itertools;

use super::{Refusal, Share};
use crate::cluster::{CoreSet, GpuCount, GpuSet, Holding, Id, Node, Release, Rule, SocketId};
use crate::command::{Amount, Spelling};

pub(super) struct Free {
    pub cores: CoreSet,
    pub typed: GpuSet,
    pub untyped: GpuSet,
}

/// How a request without GPUs gets its cores.
#[derive(Clone, Copy)]
pub(super) enum Order {
    Lowest,
    /// One from each socket in turn.
    Dealt,
    /// From the tightest socket that has them all, or else from the fullest sockets first.
    Packed,
}

pub(super) fn cores(node: &Node, free: &CoreSet, count: usize, order: Order) -> Result<Share, Refusal> {
    if free.len() < count {
        let message = format!("{} has {} free cores for it, and it needs {count}", node.name, free.len());
        return Err(Refusal::by(Rule::JobsAtStart, message));
    }
    let mut left = node.split(free);
    let mut taken = vec![0; node.sockets];
    for _ in 0..count {
        let open = (0..node.sockets).filter(|&socket| left[socket] > 0);
        let socket = match order {
            Order::Lowest => open.min(),
            Order::Dealt => open.min_by_key(|&socket| taken[socket]),
            Order::Packed => open.min_by_key(|&socket| {
                let enough = left[socket] >= count;
                (taken[socket] == 0, !enough, if enough { left[socket] } else { usize::MAX - left[socket] })
            }),
        };
        let socket = socket.expect("enough cores are free");
        left[socket] -= 1;
        taken[socket] += 1;
    }
    let holding = Holding { cores: lowest_of_each_socket(node, free, &taken), gpus: GpuSet::default() };
    Ok(Share { holding, ..Share::default() })
}

fn lowest_of_each_socket(node: &Node, free: &CoreSet, counts: &[usize]) -> CoreSet {
    let mut cores = CoreSet::default();
    for (socket, &count) in node.socket_ids().zip(counts) {
        cores.add(&free.within(&node.cores_on(socket)).lowest(count));
    }
    cores
}

pub(super) fn with_gpus(
    node: &Node,
    release: Release,
    free: &Free,
    amount: &Amount,
    wanted: &GpuCount,
    cpus_per_gpu: Option<usize>,
) -> Result<Share, Refusal> {
    check_layout(node, amount)?;
    let named = wanted.kind.is_named();
    let gpus = if named { free.typed.within(&node.gpus_of(&wanted.kind)) } else { free.untyped.clone() };
    if gpus.len() < wanted.count {
        let message =
            format!("{} offers {}, and it needs {}", node.name, wanted.kind.counted(gpus.len()), wanted.count);
        return Err(Refusal::by(Rule::JobsAtStart, message));
    }
    let usable = free.cores.without(&incomplete_groups(node, &free.cores));
    let search =
        Search { node, release, cores: &usable, gpus: &gpus, core_count: amount.cores, gpu_count: wanted.count };
    let even_share = amount.spelling == Spelling::Total && amount.cores.is_multiple_of(wanted.count);
    let evenly = even_share.then(|| search.with_even_share(amount.cores / wanted.count)).flatten();
    let cores = evenly.map_or_else(|| search.cores(cpus_per_gpu), Ok)?;
    if node.restricted.per_gpu > 0 && cpus_per_gpu.is_some_and(|each| !search.serves(&cores, each)) {
        let message =
            format!("on {}, restricted cores meet a DefCpuPerGPU that not every socket's GPUs get", node.name);
        return Err(Refusal::unknown(Rule::RestrictedCores, message));
    }
    let first = devices(node, &cores, &gpus, wanted.count)?;
    // The untyped twin is picked on its own, and can land on other devices.
    let (typed, untyped) = if named {
        (first.clone(), devices(node, &cores, &free.untyped, wanted.count)?)
    } else {
        (GpuSet::default(), first.clone())
    };
    Ok(Share { holding: Holding { cores, gpus: first }, typed, untyped })
}

fn check_layout(node: &Node, amount: &Amount) -> Result<(), Refusal> {
    let spans = node.gpus.iter().map(|gpu| gpu.affinity.len()).unique().collect_vec();
    if spans.len() > 1 || spans.iter().any(|&sockets| sockets > 1) {
        let message = format!("on {}, a GPU's Cores= spans several sockets but not all", node.name);
        return Err(Refusal::unknown(Rule::NodeLayout, message));
    }
    let plain = node.has_pinned_gpus_of_one_type() && amount.spelling == Spelling::PerNode;
    if node.restricted.per_gpu > 0 && !plain {
        let message = format!("{} has restricted cores, with mixed or unpinned GPUs", node.name);
        return Err(Refusal::unknown(Rule::RestrictedCores, message));
    }
    Ok(())
}

/// Restricted cores are lent one GPU's worth at a time from each gres.conf line, so a remainder is of no use.
fn incomplete_groups(node: &Node, free: &CoreSet) -> CoreSet {
    let (size, mut unassigned, mut leftovers) =
        (node.restricted.per_gpu, node.restricted.cores.clone(), CoreSet::default());
    for line in node.gpus.chunk_by(|first, second| first.line == second.line).filter(|_| size > 0) {
        let own = unassigned.filter(|core| line[0].affinity.contains(node.socket_of(core))).lowest(size * line.len());
        unassigned.remove(&own);
        let idle = own.within(free);
        leftovers.add(&idle.without(&idle.lowest(idle.len() - idle.len() % size)));
    }
    leftovers
}

struct Search<'a> {
    node: &'a Node,
    release: Release,
    cores: &'a CoreSet,
    gpus: &'a GpuSet,
    core_count: usize,
    gpu_count: usize,
}

impl Search<'_> {
    /// What `TRES=` tries first: count only the GPUs that have their share of cores beside them.
    fn with_even_share(&self, share: usize) -> Option<CoreSet> {
        self.cores(Some(share)).ok().filter(|cores| self.serves(cores, share))
    }

    /// Whether enough free GPUs have `share` of these cores beside them.
    fn serves(&self, cores: &CoreSet, share: usize) -> bool {
        let split = self.node.split(cores);
        self.node.socket_ids().map(|socket| self.countable(socket, &split, Some(share))).sum::<usize>()
            >= self.gpu_count
    }

    fn countable(&self, socket: SocketId, free: &[usize], cores_each: Option<usize>) -> usize {
        let here = self.node.gpus_on(socket).within(self.gpus).len();
        here.min(cores_each.map_or(usize::MAX, |each| free[socket.index()] / each.max(1)))
    }

    /// Sockets in order of free cores until they have the GPUs. No other set is tried, even one that would fit.
    fn sockets(&self, cores_each: Option<usize>) -> Result<Vec<SocketId>, Refusal> {
        let free = self.node.split(self.cores);
        let open = self.node.socket_ids().filter(|socket| free[socket.index()] > 0);
        if self.gpus.iter().all(|gpu| self.node.gpu(gpu).affinity.is_empty()) {
            return Ok(open.collect());
        }
        let (mut taken, mut found) = (Vec::new(), 0);
        for socket in open.sorted_by_key(|socket| Reverse(free[socket.index()])) {
            let here = self.countable(socket, &free, cores_each);
            if found < self.gpu_count && here > 0 {
                taken.push(socket);
                found += here;
            }
        }
        if found < self.gpu_count {
            let message =
                format!("only {found} of the free GPUs on {} have free cores on their socket", self.node.name);
            return Err(Refusal::by(Rule::SocketFit, message));
        }
        Ok(taken)
    }

    fn cores(&self, cores_each: Option<usize>) -> Result<CoreSet, Refusal> {
        let (node, sockets) = (self.node, self.sockets(cores_each)?);
        let mut offered = self.cores.within(&node.cores_on_all(sockets.iter().copied()));
        let restricted = offered.within(&node.restricted.cores);
        let excess = restricted.len().saturating_sub(self.gpu_count * node.restricted.per_gpu);
        let is_barren = |socket| self.countable(socket, &node.split(self.cores), cores_each) == 0;
        if excess > 0 && self.release.miscounts_restricted_cores() && node.socket_ids().any(is_barren) {
            let effect = "can take restricted cores beyond its share, and their GPUs with them";
            let message =
                format!("a socket of {} has no GPU for it, and then Slurm {} {effect}", node.name, self.release);
            return Err(Refusal::unknown(Rule::RestrictedCores, message));
        }
        offered.remove(&restricted.lowest(excess));
        let count = self.core_count.max(sockets.len());
        if offered.len() < count {
            let message = format!(
                "cores come only from the sockets that supply the GPUs; \
                 on {} those have {} for it, and it needs {count}",
                node.name,
                offered.len()
            );
            return Err(Refusal::by(Rule::SocketFit, message));
        }
        let mut kept = node.split(&offered);
        for _ in count..offered.len() {
            let fullest = kept.iter().position_min_by_key(|&left| Reverse(left)).expect("a node has a socket");
            kept[fullest] -= 1;
        }
        Ok(lowest_of_each_socket(node, &offered, &kept))
    }
}

/// GPUs for these cores: those that restricted cores oblige, each socket's share, then the rest in socket order.
fn devices(node: &Node, cores: &CoreSet, free: &GpuSet, count: usize) -> Result<GpuSet, Refusal> {
    let (split, mut picked) = (node.split(cores), GpuSet::default());
    let take = |picked: &mut GpuSet, among: &GpuSet, most: usize| {
        picked.add(&among.within(free).without(picked).lowest(most));
    };
    if node.restricted.per_gpu > 0 {
        for (socket, used) in node.socket_ids().zip(node.split(&cores.within(&node.restricted.cores))) {
            let (obliged, before) = (used.div_ceil(node.restricted.per_gpu), picked.len());
            take(&mut picked, &node.gpus_on(socket), obliged);
            if picked.len() < before + obliged || picked.len() > count {
                let message = format!("on {}, it would take restricted cores of GPUs that it does not get", node.name);
                return Err(Refusal::unknown(Rule::RestrictedCores, message));
            }
        }
    }
    // In floating point, as the controller has it, since 49 x (1 / 49) rounds down to 0.
    let per_core = (count - picked.len()) as f64 / cores.len() as f64;
    let used = node.socket_ids().filter(|socket| split[socket.index()] > 0);
    let shares = used.clone().map(|socket| (node.gpus_on(socket), (split[socket.index()] as f64 * per_core) as usize));
    let anywhere = (node.gpus_where(|gpu| gpu.affinity.is_empty()), count);
    for (among, most) in shares.chain([anywhere]).chain(used.map(|socket| (node.gpus_on(socket), count))) {
        let most = most.min(count - picked.len());
        take(&mut picked, &among, most);
    }
    if picked.len() < count {
        let message = format!("on {}, too few GPUs beside its cores are free of untyped reservations", node.name);
        return Err(Refusal::by(Rule::TypedAndUntyped, message));
    }
    Ok(picked)
}
