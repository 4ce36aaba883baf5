//! Which cores and GPUs the reservation gets on the nodes that were taken (rules `pick` and
//! `restricted-cores`).

use itertools::{Itertools, izip};

use super::links::{self, ByLinks};
use super::offer::{GpuOffer, NodeOffer};
use super::sockets::{SocketFit, too_few_cores};
use super::trial::TrialJob;
use super::{Grant, Obstacle, Refusal, Share};
use crate::cluster::{Consumable, CoreSet, GpuSet, Id, Node, Rule, Sharing};
use crate::command::Spelling;

/// A node that the trial job takes, with what is left of its offer.
pub(super) struct SelectedNode<'a> {
    pub offer: NodeOffer<'a>,
    pub fit: SocketFit,
}

/// Returns what `DefCpuPerGPU` comes to on this many nodes. The untyped twin counts as GPUs of its
/// own.
pub(super) fn cpus_for_gpus(trial: &TrialJob<'_>, nodes: usize) -> usize {
    let gpus: usize = trial.spec.gpus.iter().map(|gpus| gpus.count).sum();
    let repeats = if trial.spec.spelling == Some(Spelling::PerNode) { nodes } else { 1 };
    trial.cores_per_gpu().unwrap_or(0) * gpus * repeats
}

/// Picks the cores first, and then for each GPU entry the devices beside those cores.
pub(super) fn grant(trial: &TrialJob<'_>, taken: Vec<SelectedNode<'_>>) -> Result<Grant, Refusal> {
    let cores = cores(trial, &taken)?;
    let mut shares = cores.into_iter().map(Share::of_cores).collect_vec();
    for (entry, wanted) in trial.spec.gpus.iter().enumerate() {
        let picked = match trial.spec.spelling {
            Some(Spelling::PerNode) => on_each_node(trial, &taken, &shares, entry)?,
            _ => over_all_nodes(trial, &taken, &shares, entry)?,
        };
        let is_own = trial.spec.own_gpus().contains(wanted);
        for (share, gpus) in shares.iter_mut().zip(picked) {
            // The untyped twin is picked on its own, and can land on other devices.
            if wanted.kind.is_named() {
                share.typed.add(&gpus);
            } else {
                share.untyped.add(&gpus);
            }
            if is_own {
                share.holding.gpus.add(&gpus);
            }
        }
    }
    Ok(taken.iter().map(|taken| taken.offer.node).zip(shares).collect())
}

/// Picks the cores on each node. The trial job has one task for each core that is asked for.
fn cores(trial: &TrialJob<'_>, taken: &[SelectedNode<'_>]) -> Result<Vec<CoreSet>, Refusal> {
    let spec = trial.spec;
    let raises_cores = trial.release().raises_cores_for_gpus();
    let for_gpus = cpus_for_gpus(trial, taken.len());
    let tasks = match spec.cores_per_node() {
        Some(each) if raises_cores => each * taken.len(),
        Some(each) => for_gpus.max(each * taken.len()),
        None => for_gpus.max(spec.total_cores().unwrap_or(0).max(taken.len())),
    };
    if trial.is_exclusive() || trial.sharing() == Sharing::Exclusive {
        return all_cores(trial, taken, tasks);
    }
    let mut pools = Vec::with_capacity(taken.len());
    let mut room = Vec::with_capacity(taken.len());
    for SelectedNode { offer, fit } in taken {
        let pool = lowest_of_each_socket(offer.hardware, &fit.cores, &fit.kept);
        room.push(offer.cpus.min(pool.len() * offer.hardware.cpus_per_core()));
        pools.push(pool);
    }
    let distributed = distribute_tasks(trial, taken, &room, tasks);
    let distributed = match tasks - distributed.iter().sum::<usize>() {
        0 => distributed,
        _ if raises_cores => return Err(too_many_tasks(trial, tasks)),
        left => oversubscribe(taken, &room, distributed, left),
    };
    let mut picked = Vec::with_capacity(taken.len());
    for (SelectedNode { offer, fit }, pool, room, tasks) in izip!(taken, pools, room, distributed) {
        let unit = trial.cpus_per_core(offer.hardware);
        let least = if raises_cores { room.min(fit.bound_cores * unit) } else { 0 };
        let count = tasks.max(least).div_ceil(unit);
        if count > pool.len() {
            return Err(too_few_cores(offer.hardware, pool.len(), count));
        }
        picked.push(pick_cores(trial, offer.hardware, &pool, count));
    }
    Ok(picked)
}

/// An exclusive trial job takes every usable core of its nodes.
fn all_cores(
    trial: &TrialJob<'_>,
    taken: &[SelectedNode<'_>],
    tasks: usize,
) -> Result<Vec<CoreSet>, Refusal> {
    let keeps_restricted = trial.is_exclusive()
        || !trial.spec.gpus.is_empty()
        || !trial.considers(Obstacle::RestrictedCores);
    let on_node = |node: &Node| {
        let usable = trial.controller.usable_cores(node);
        if keeps_restricted { usable } else { usable.without(&node.restricted.cores) }
    };
    let all = taken.iter().map(|taken| on_node(taken.offer.hardware)).collect_vec();
    if all.iter().map(CoreSet::len).sum::<usize>() < tasks {
        return Err(too_many_tasks(trial, tasks));
    }
    Ok(all)
}

fn too_many_tasks(trial: &TrialJob<'_>, tasks: usize) -> Refusal {
    match trial.cores_per_gpu() {
        Some(each) => Refusal::by(
            Rule::DefCpuPerGpu,
            format!("with DefCpuPerGPU={each}, it needs {tasks} cores and is offered fewer"),
        ),
        None => Refusal::by(
            Rule::MultiNode,
            format!("the nodes that it takes have no room for {tasks} cores"),
        ),
    }
}

/// Gives one task to each node, and then deals the rest round by round, as many at a time as a core
/// has threads. Tasks for which the nodes have no room are left over.
fn distribute_tasks(
    trial: &TrialJob<'_>,
    taken: &[SelectedNode<'_>],
    room: &[usize],
    tasks: usize,
) -> Vec<usize> {
    // Newer releases lift the limit that the GPUs set, once it is in the way.
    let is_limited = !trial.release().raises_cores_for_gpus();
    let within_limits = |(&room, taken): (&usize, &SelectedNode<'_>)| {
        let limits = [trial.spec.cores_per_node(), taken.fit.most_tasks.filter(|_| is_limited)];
        limits.into_iter().flatten().fold(room, usize::min)
    };
    let room = room.iter().zip(taken).map(within_limits).collect_vec();
    if room.iter().sum::<usize>() <= tasks {
        return room;
    }
    if taken.len() == 1 {
        return vec![tasks];
    }
    let mut distributed = vec![0; taken.len()];
    let mut left = tasks;
    for round in 0.. {
        for ((distributed, room), taken) in distributed.iter_mut().zip(&room).zip(taken) {
            let threads = taken.offer.hardware.cpus_per_core();
            let step = match round {
                0 => 1,
                1 => usize::from(threads > 1),
                _ => threads,
            };
            let step = step.min(room - *distributed).min(left);
            *distributed += step;
            left -= step;
        }
        if left == 0 {
            break;
        }
    }
    distributed
}

/// Older releases deal the tasks that are `left` past every limit. A node gets a CPU for each of
/// them as far as it has room.
fn oversubscribe(
    taken: &[SelectedNode<'_>],
    room: &[usize],
    mut distributed: Vec<usize>,
    mut left: usize,
) -> Vec<usize> {
    for position in (0..taken.len()).cycle() {
        let step = taken[position].offer.hardware.cpus_per_core().min(left);
        distributed[position] = (distributed[position] + step).min(room[position]);
        left -= step;
        if left == 0 {
            break;
        }
    }
    distributed
}

/// Takes one core from each socket in turn. Where jobs are packed, it takes the tightest socket
/// that has them all, or else the sockets with most free cores first.
fn pick_cores(trial: &TrialJob<'_>, node: &Node, pool: &CoreSet, count: usize) -> CoreSet {
    let packed =
        trial.cluster().settings.block_distribution || trial.consumable() == Consumable::Cpu;
    let mut left = node.split(pool);
    let mut taken = vec![0; node.sockets];
    if count == pool.len() {
        std::mem::swap(&mut left, &mut taken);
    }
    let mut needed = count - taken.iter().sum::<usize>();
    while needed > 0 {
        let open = (0..node.sockets).filter(|&socket| left[socket] > 0);
        let socket = if packed {
            open.min_by_key(|&socket| (left[socket] < count, left[socket].abs_diff(count)))
        } else {
            open.min_by_key(|&socket| taken[socket])
        };
        let socket = socket.expect("enough cores are free");
        let step = if packed { left[socket].min(needed) } else { 1 };
        left[socket] -= step;
        taken[socket] += step;
        needed -= step;
    }
    let mut cores = lowest_of_each_socket(node, pool, &taken);
    if trial.consumable() == Consumable::Socket {
        for socket in node.sockets_of(&cores).iter().collect_vec() {
            let highest = cores.within(&node.cores_on(socket)).iter().last();
            cores.add(&node.cores_on(socket).filter(|core| Some(core) > highest));
        }
    }
    cores
}

fn lowest_of_each_socket(node: &Node, free: &CoreSet, counts: &[usize]) -> CoreSet {
    let mut cores = CoreSet::default();
    for (socket, &count) in node.socket_ids().zip(counts).filter(|(_, count)| **count > 0) {
        cores.add(&free.within(&node.cores_on(socket)).lowest(count));
    }
    cores
}

/// Picks the GPUs of one `TRESPerNode=` entry.
fn on_each_node(
    trial: &TrialJob<'_>,
    taken: &[SelectedNode<'_>],
    shares: &[Share],
    entry: usize,
) -> Result<Vec<GpuSet>, Refusal> {
    let count = trial.spec.gpus[entry].count;
    let on_node = |(SelectedNode { offer, .. }, share): (&SelectedNode<'_>, &Share)| {
        let mut picker =
            GpuPicker::new(offer.hardware, &offer.gpu_offers[entry], &share.holding.cores);
        let for_restricted = picker.take_for_restricted_cores();
        picker.by_links = ByLinks::on(trial, offer.hardware, &offer.gpu_offers[entry].free);
        // With more than it asked for, it loses count and goes for all.
        let rest = count.checked_sub(for_restricted).unwrap_or(offer.hardware.gpus.len());
        // In floating point, as the controller has it, since 49 x (1 / 49) rounds down to 0.
        let per_core = rest as f64 / share.holding.cores.len() as f64;
        let found = if trial.release().picks_gpus_by_cores() {
            picker.take_near_cores(rest, |cores| (cores as f64 * per_core) as usize)
        } else {
            let near = picker.take_near_cores(rest, |_| 1);
            near + picker.take(&offer.hardware.all_gpus(), rest - near)
        };
        if found < rest && trial.release().refuses_too_few_gpus() {
            let message = format!(
                "on {}, too few GPUs are left beside the cores that it takes",
                offer.hardware.name
            );
            let rule =
                if for_restricted > count { Rule::RestrictedCores } else { Rule::TypedAndUntyped };
            return Err(Refusal::by(rule, message));
        }
        Ok(picker.picked)
    };
    taken.iter().zip(shares).map(on_node).collect()
}

/// Picks the GPUs of one `TRES=` entry. Each node gives what it was counted for, and at least one.
/// What is then missing comes from any socket.
fn over_all_nodes(
    trial: &TrialJob<'_>,
    taken: &[SelectedNode<'_>],
    shares: &[Share],
    entry: usize,
) -> Result<Vec<GpuSet>, Refusal> {
    let mut needed = trial.spec.gpus[entry].count;
    let mut nodes = Vec::new();
    for (position, (SelectedNode { offer, fit }, share)) in taken.iter().zip(shares).enumerate() {
        let mut picker =
            GpuPicker::new(offer.hardware, &offer.gpu_offers[entry], &share.holding.cores);
        let spare = needed.saturating_sub(taken.len() - position - 1);
        let most = spare.min(fit.gpus[entry]);
        let mut counted = picker.take_for_restricted_cores();
        if !trial.release().picks_gpus_by_cores() {
            counted += picker.take_near_cores(spare.max(1), |_| 0);
        } else if counted == 0 || counted < most {
            let rest = (most - counted).max(1);
            let per_core = rest as f32 / share.holding.cores.len() as f32;
            if rest > 1 && offer.hardware.has_links() {
                picker.take_near_cores(offer.hardware.gpus.len(), |_| 0);
                links::keep_best_linked(offer.hardware, &mut picker.picked, counted + rest);
                counted = picker.picked.len();
            } else {
                counted += picker.take_near_cores(rest, |cores| (cores as f32 * per_core) as usize);
            }
        }
        needed = needed.saturating_sub(counted);
        nodes.push(picker);
    }
    for picker in &mut nodes {
        needed -= picker.take(&picker.node.all_gpus(), needed);
    }
    if needed > 0 {
        return Err(Refusal::by(
            Rule::SocketFit,
            format!("{needed} of its GPUs are not found beside the cores that it takes"),
        ));
    }
    Ok(nodes.into_iter().map(|picker| picker.picked).collect())
}

/// Takes one entry's GPUs on one node, lowest free index first.
struct GpuPicker<'a> {
    node: &'a Node,
    gpu_offer: &'a GpuOffer,
    cores: &'a CoreSet,
    picked: GpuSet,
    by_links: Option<ByLinks>,
}

impl<'a> GpuPicker<'a> {
    fn new(node: &'a Node, gpu_offer: &'a GpuOffer, cores: &'a CoreSet) -> Self {
        Self { node, gpu_offer, cores, picked: GpuSet::default(), by_links: None }
    }

    fn take(&mut self, among: &GpuSet, most: usize) -> usize {
        let open = among.within(&self.gpu_offer.free).without(&self.picked);
        let found = match &mut self.by_links {
            Some(by_links) => by_links.take(self.node, &open, most),
            None => open.lowest(most),
        };
        self.picked.add(&found);
        found.len()
    }

    /// Returns how many GPUs the restricted cores stand for, whether or not that many were free.
    fn take_for_restricted_cores(&mut self) -> usize {
        let node = self.node;
        let mut for_restricted = 0;
        for (socket, used) in node
            .socket_ids()
            .zip(node.split(&self.cores.within(&self.gpu_offer.lent)))
            .filter(|(_, used)| *used > 0)
        {
            let count = used.div_ceil(node.restricted.per_gpu);
            self.take(&node.gpus_on(socket), count);
            for_restricted += count;
        }
        for_restricted
    }

    /// Takes each socket's share for its cores, then GPUs that go with any core, and then the rest
    /// in socket order. Returns how many it found.
    fn take_near_cores(&mut self, count: usize, share: impl Fn(usize) -> usize) -> usize {
        let node = self.node;
        let unbound = &self.gpu_offer.unbound;
        let split = self.node.split(self.cores);
        let used = node.socket_ids().filter(|socket| split[socket.index()] > 0);
        let used = used
            .map(|socket| (self.gpu_offer.near[socket.index()].clone(), split[socket.index()]))
            .collect_vec();
        let mut found = 0;
        for (gpus, cores) in &used {
            found += self.take(gpus, share(*cores).min(count - found));
        }
        found += self.take(unbound, count - found);
        for (gpus, _) in &used {
            found += self.take(gpus, count - found);
        }
        found
    }
}
