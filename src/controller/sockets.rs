//! Narrows a node's offer to the sockets that supply its GPUs, and to the cores that go with them
//! (rules `pick`, `socket-fit` and `restricted-cores`).

use std::cmp::Reverse;

use itertools::Itertools;

use super::Refusal;
use super::offer::{GpuOffer, NodeOffer, no_cores_beside};
use super::trial::TrialJob;
use crate::cluster::{Consumable, CoreSet, GpuCount, Id, Node, Rule, SocketId};
use crate::command::Spelling;

/// The controller first tries to give each GPU an even share of the cores on its own socket, and
/// then does without.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BindingPass {
    Even,
    Any,
}

/// What is left of an offer once its sockets are chosen.
#[derive(Clone)]
pub(super) struct SocketFit {
    pub cores: CoreSet,
    /// How many of `cores` each socket keeps, lowest first.
    pub kept: Vec<usize>,
    pub cpus: usize,
    /// The cores that the GPUs hold on to, even beyond those asked for.
    pub bound_cores: usize,
    /// The most tasks that those cores are for, if it has GPUs.
    pub most_tasks: Option<usize>,
    /// There is one count for each GPU entry of the spec.
    pub gpus: Vec<usize>,
}

/// Chooses the sockets of one node. `rest` is how many GPUs of each entry the node may take and
/// still leave one for each node to come.
pub(super) fn fit(
    trial: &TrialJob<'_>,
    offer: &mut NodeOffer<'_>,
    pass: BindingPass,
    rest: &[usize],
) -> Result<SocketFit, Refusal> {
    let spec = trial.spec;
    let release = trial.release();
    let node = offer.hardware;
    let fit = SocketFit {
        cores: offer.cores.clone(),
        kept: node.split(&offer.cores),
        cpus: offer.cpus,
        bound_cores: 0,
        most_tasks: None,
        gpus: Vec::new(),
    };
    let least_tasks = spec.cores_per_node().unwrap_or(1);
    if offer.cpus < least_tasks {
        return Err(Refusal::by(
            Rule::MultiNode,
            format!("{} has too few cores left for it", node.name),
        ));
    }
    // Older releases start from all that the node has, and shrink only to a whole number of cores
    // for each GPU (rule `tres-rounds-up`).
    let asked = spec.total_cores().filter(|_| release.caps_tasks_at_request());
    let tasks = spec.cores_per_node().or(asked).unwrap_or(usize::MAX).min(offer.cpus);
    let mut selection = SocketSelection {
        trial,
        node,
        pass,
        fit,
        least_tasks,
        tasks,
        threads: if release.counts_threads_beside_gpus() { node.cpus_per_core() } else { 1 },
        chosen: vec![false; node.sockets],
    };
    let entries = spec.gpus.iter().zip(&mut offer.gpu_offers).zip(rest);
    let bound = entries.map(|((wanted, gpu_offer), &rest)| selection.add(wanted, gpu_offer, rest));
    let bound = bound.process_results(|counts| counts.min())?;
    let SocketSelection { mut fit, tasks, .. } = selection;
    fit.bound_cores = bound.unwrap_or(0);
    fit.most_tasks = bound.map(|_| tasks);
    if bound.is_some()
        && trial.cores_per_gpu().is_none()
        && !trial.cluster().settings.one_task_per_core
    {
        let least = if release.raises_cores_for_gpus() { fit.bound_cores } else { 0 };
        fit.cpus = fit.cpus.min(tasks.max(least));
    }
    Ok(fit)
}

/// The state of [`fit`] as it goes through the GPU entries.
struct SocketSelection<'a> {
    trial: &'a TrialJob<'a>,
    node: &'a Node,
    pass: BindingPass,
    fit: SocketFit,
    least_tasks: usize,
    /// The most tasks, at one for each core, that the node can still take.
    tasks: usize,
    /// How many CPUs a core counts for here.
    threads: usize,
    /// The sockets that any entry so far has chosen. A later entry has to make do with the first
    /// one's cores.
    chosen: Vec<bool>,
}

struct ChosenSockets {
    /// The GPUs on all sockets that have cores for them, chosen or not.
    found: usize,
    sockets: usize,
    /// A socket without GPUs was cleared, at which older releases lose count of restricted cores.
    lost_count: bool,
}

impl SocketSelection<'_> {
    /// Makes room for one GPU entry, and returns how many cores go with it.
    fn add(
        &mut self,
        wanted: &GpuCount,
        gpu_offer: &mut GpuOffer,
        rest: usize,
    ) -> Result<usize, Refusal> {
        let node = self.node;
        let per_node = self.trial.spec.spelling == Some(Spelling::PerNode);
        let share = self.trial.cores_per_gpu().or_else(|| self.even_share(wanted));
        let most = if per_node { gpu_offer.most } else { gpu_offer.most.min(rest) };
        let ChosenSockets { found, sockets, lost_count } =
            self.choose_sockets(gpu_offer, most, share);
        let gpus = found.min(most).min(share.map_or(usize::MAX, |each| self.fit.cpus / each));
        // With fewer cores for its GPUs than it has tasks, the controller forgets that it found too
        // few GPUs.
        let overlooks_shortage = share.is_some_and(|each| each * gpus < self.least_tasks);
        if gpus == 0 || (per_node && gpus < wanted.count && !overlooks_shortage) {
            return Err(no_cores_beside(node, gpus));
        }
        if let Some(each) = share {
            self.tasks =
                if overlooks_shortage { self.least_tasks } else { self.tasks.min(each * gpus) };
        }
        if self.tasks < self.least_tasks {
            return Err(self.too_few_cores(self.least_tasks));
        }
        let mut left = self.drop_other_sockets(sockets);
        if !gpu_offer.lent.is_empty() {
            left -= self.return_restricted_cores(gpu_offer, gpus, lost_count)?.min(left);
            self.fit.cpus = self.fit.cpus.max(left);
        }
        self.tasks = self.tasks.min(left).max(self.least_tasks - 1);
        let for_gpus = share.map(|each| each * if per_node { wanted.count } else { gpus });
        let needed = self.tasks.max(for_gpus.unwrap_or(0).div_ceil(self.threads)).max(sockets);
        self.tasks = self.tasks.min(for_gpus.unwrap_or(usize::MAX));
        if needed > left.min(self.fit.cpus) || self.tasks == 0 {
            return Err(self.too_few_cores(needed.max(self.least_tasks)));
        }
        if self.trial.consumable() != Consumable::Socket {
            self.level(left, needed);
        }
        if per_node
            && gpu_offer.unbound.len() + gpu_offer.by_socket.iter().sum::<usize>() < wanted.count
        {
            return Err(no_cores_beside(node, gpus));
        }
        // Older releases go on counting the GPUs of the sockets that they have given up.
        let counted = match share {
            _ if self.trial.release().settles_totals_by_node() => gpus,
            Some(each) => self.fit.cpus / each,
            None => usize::MAX,
        };
        self.fit.gpus.push(counted.min(gpu_offer.expected));
        Ok(needed)
    }

    /// Returns the cores for each GPU, if `TRES=` gives a total that divides evenly (rule
    /// `tres-rounds-up`).
    fn even_share(&self, wanted: &GpuCount) -> Option<usize> {
        let spec = self.trial.spec;
        let cores = spec
            .total_cores()
            .filter(|_| self.pass == BindingPass::Even && spec.spelling == Some(Spelling::Total))?;
        cores.is_multiple_of(wanted.count).then(|| (cores / wanted.count).div_ceil(self.threads))
    }

    /// Takes sockets in order of free cores until they have the GPUs. The controller tries no other
    /// set, even one that would fit.
    fn choose_sockets(
        &mut self,
        gpu_offer: &mut GpuOffer,
        most: usize,
        share: Option<usize>,
    ) -> ChosenSockets {
        let mut found = gpu_offer.unbound.len();
        let mut sockets = 0;
        let mut cleared = false;
        let mut all: usize = self.fit.kept.iter().sum();
        for socket in self.socket_order() {
            let cores = self.fit.kept[socket];
            let with_cores = share.map_or(usize::MAX, |each| cores * self.threads / each);
            let here = gpu_offer.by_socket[socket].min(with_cores);
            if here + gpu_offer.unbound.len() == 0 {
                // The second pass does not get these back.
                gpu_offer.by_socket[socket] = 0;
                if self.pass == BindingPass::Even && all > self.least_tasks {
                    cleared |= all - cores >= self.least_tasks;
                    all = (all - cores).max(self.least_tasks);
                    if cores > 0 {
                        self.fit.cpus = self.fit.cpus.min(all * self.threads);
                    }
                }
            } else if cores > 0 {
                if found < most || !gpu_offer.unbound.is_empty() {
                    self.chosen[socket] = true;
                    sockets += 1;
                }
                found += here;
            }
        }
        ChosenSockets { found, sockets, lost_count: cleared }
    }

    fn socket_order(&self) -> Vec<usize> {
        let mut order = (0..self.node.sockets).collect_vec();
        if !self.trial.release().misorders_sockets() {
            order.sort_by_key(|&socket| Reverse(self.fit.kept[socket]));
        } else if self.trial.controller.second_socket_first && order.len() > 1 {
            order.swap(0, 1);
        }
        order
    }

    /// Gives up the cores of the sockets that were not chosen, and returns how many cores are left.
    fn drop_other_sockets(&mut self, sockets: usize) -> usize {
        let before: usize = self.fit.kept.iter().sum();
        for socket in (0..self.node.sockets)
            .filter(|&socket| !self.chosen[socket] && sockets < self.node.sockets)
        {
            self.fit.cores.remove(&self.node.cores_on(SocketId::new(socket)));
            self.fit.kept[socket] = 0;
        }
        let left: usize = self.fit.kept.iter().sum();
        if left < before {
            self.fit.cpus = self.fit.cpus.min(left * self.threads);
        }
        left
    }

    /// Gives up the lowest restricted cores beyond those of its GPUs, and returns how many.
    fn return_restricted_cores(
        &mut self,
        gpu_offer: &GpuOffer,
        gpus: usize,
        lost_count: bool,
    ) -> Result<usize, Refusal> {
        let lent = gpu_offer.lent.within(&self.fit.cores);
        let release = self.trial.release();
        let excess = lent.lowest(lent.len().saturating_sub(gpus * self.node.restricted.per_gpu));
        let miscounts = release.miscounts_restricted_cores() && !excess.is_empty();
        if miscounts && self.trial.spec.planned && gpu_offer.by_socket.contains(&0) {
            let effect = "can take restricted cores beyond its share, and their GPUs with them";
            let message = format!(
                "a socket of {} has no GPU for it, and then Slurm {release} {effect}",
                self.node.name
            );
            return Err(Refusal::unknown(Rule::RestrictedCores, message));
        }
        if miscounts && lost_count {
            return Ok(0);
        }
        self.fit.cores.remove(&excess);
        for (kept, returned) in self.fit.kept.iter_mut().zip(self.node.split(&excess)) {
            *kept = kept.saturating_sub(returned);
        }
        Ok(excess.len())
    }

    /// Drops one core at a time from the socket that has most left.
    fn level(&mut self, left: usize, needed: usize) {
        for _ in needed..left {
            let fullest = self
                .fit
                .kept
                .iter()
                .position_min_by_key(|&kept| Reverse(kept))
                .expect("a node has a socket");
            self.fit.kept[fullest] -= 1;
            if self.fit.kept[fullest] == 0 {
                self.fit.cores.remove(&self.node.cores_on(SocketId::new(fullest)));
            }
        }
        if needed < left {
            self.fit.cpus = self.fit.cpus.min(needed * self.threads);
        }
    }

    fn too_few_cores(&self, needed: usize) -> Refusal {
        too_few_cores(self.node, self.fit.kept.iter().sum::<usize>().min(self.fit.cpus), needed)
    }
}

pub(super) fn too_few_cores(node: &Node, offered: usize, needed: usize) -> Refusal {
    let have = format!("on {} those have {offered} for it, and it needs {needed}", node.name);
    Refusal::by(
        Rule::SocketFit,
        format!("cores come only from the sockets that supply the GPUs; {have}"),
    )
}
