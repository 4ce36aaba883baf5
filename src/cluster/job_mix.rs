//! How many of a node's spare GPUs the site's own jobs can be expected to use.
//!
//! Jobs of one size can use `gpus * copies` of them, where `copies` is how many such jobs fit into
//! the spare GPUs, cores and memory. The expectation weighs each size by its share of the site's
//! GPU-hours. This is the counterpart of the fragmentation measure of Weng et al., "Beware of
//! Fragmentation" (USENIX ATC 2023).

use std::sync::Arc;

use by_address::ByAddress;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::history::{History, JobSize};
use super::{GpuType, Holding, Id, Megabytes, Node, NodeId, Partition};

/// The job mix as each node sees it. `None` for a node on which none of its jobs can run.
#[derive(Clone, Debug)]
pub(super) struct JobMix(Vec<Option<Arc<NodeMix>>>);

#[derive(Debug)]
struct NodeMix {
    gpu_types: Vec<GpuType>,
    steps: Vec<Step>,
}

/// The GPUs that one more copy of a job uses, if this much is spare.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    /// A position in [`Spare::gpu_types`], or `None` for any type.
    pub gpu_type: Option<usize>,
    pub gpus: usize,
    pub cores: usize,
    pub memory: Megabytes,
    /// The job's GPUs times its share, in [`PARTS`](super::history::PARTS) of a GPU.
    pub worth: usize,
}

/// What no reservation holds of a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spare {
    mix: ByAddress<Arc<NodeMix>>,
    /// For each of [`Self::gpu_types`].
    pub gpus: Vec<usize>,
    pub cores: usize,
    pub memory: Megabytes,
    /// What the mix can use of it.
    pub usable: usize,
}

/// What a new reservation takes of a node.
#[derive(Clone, Copy)]
pub(crate) struct Taken<'t> {
    pub whole_node: bool,
    pub gpus: Option<(&'t GpuType, usize)>,
    pub cores: usize,
    pub memory: Megabytes,
}

impl JobMix {
    pub fn new<'n>(
        history: &History,
        nodes: impl Iterator<Item = &'n Node>,
        partitions: &[Partition],
        counts_memory: bool,
    ) -> Self {
        let sizes = history.sizes();
        // A job whose partition is gone is taken to run anywhere.
        let homes = |size: &JobSize| {
            let names = history.names[size.partition].split(',').collect_vec();
            partitions.iter().positions(|home| names.contains(&home.name.as_str())).collect_vec()
        };
        let homes = sizes.iter().map(homes).collect_vec();
        let mut known = FxHashMap::default();
        let of_node = |(index, node): (usize, &'n Node)| {
            let is_home = |home: &Partition| home.nodes.contains(NodeId::new(index));
            let within = partitions.iter().map(is_home).collect_vec();
            let hardware = (node.core_count(), node.cpus, node.usable_memory(), &node.gpus);
            let mix = known.entry((hardware, within)).or_insert_with_key(|(_, within)| {
                let here = sizes.iter().zip(&homes).filter(|(_, homes)| {
                    homes.is_empty() || homes.iter().any(|&home| within[home])
                });
                let mix = NodeMix::new(history, here.map(|(size, _)| size), node, counts_memory);
                (!mix.steps.is_empty()).then(|| Arc::new(mix))
            });
            mix.clone()
        };
        Self(nodes.enumerate().map(of_node).collect())
    }

    pub fn spare(
        &self,
        id: NodeId,
        node: &Node,
        open: &Holding,
        memory: Megabytes,
    ) -> Option<Spare> {
        let mix = Arc::clone(self.0[id.index()].as_ref()?);
        let of_type =
            |kind: &GpuType| open.gpus.iter().filter(|&gpu| node.gpu(gpu).kind == *kind).count();
        let gpus = mix.gpu_types.iter().map(of_type).collect_vec();
        let cores = open.cores.len();
        let usable = mix.usable(|slot| gpus[slot], gpus.iter().sum(), cores, memory);
        Some(Spare { mix: ByAddress(mix), gpus, cores, memory, usable })
    }
}

impl NodeMix {
    fn new<'s>(
        history: &History,
        sizes: impl Iterator<Item = &'s JobSize>,
        node: &Node,
        counts_memory: bool,
    ) -> Self {
        let gpu_types = node.gpu_types().into_iter().cloned().collect_vec();
        let mut steps = Vec::new();
        for size in sizes {
            let wanted = history.names.gpu_type(size.gpu_type);
            let is_wanted = |kind: &GpuType| kind.tres().eq_ignore_ascii_case(&wanted.tres());
            let (gpu_type, gpus) = match gpu_types.iter().position(is_wanted) {
                _ if !wanted.is_named() => (None, node.gpus.len()),
                Some(slot) => (Some(slot), node.gpus_of(&gpu_types[slot]).len()),
                None => continue,
            };
            let copies = (1..=gpus / size.gpus).map(|copies| Step {
                // On a node with one type, the two come to the same.
                gpu_type: gpu_type.filter(|_| gpu_types.len() > 1),
                gpus: copies * size.gpus,
                cores: copies * size.cpus.div_ceil(node.cpus_per_core()),
                memory: size.memory.times(if counts_memory { copies } else { 0 }),
                worth: size.gpus * size.share,
            });
            steps.extend(copies.take_while(|step| {
                step.cores <= node.core_count() && step.memory <= node.usable_memory()
            }));
        }
        let needs = |step: &Step| (step.gpus, step.gpu_type, step.cores, step.memory);
        steps.sort_by_key(needs);
        let alike = steps.chunk_by(|one, other| needs(one) == needs(other));
        let merged =
            alike.map(|all| Step { worth: all.iter().map(|step| step.worth).sum(), ..all[0] });
        Self { gpu_types, steps: merged.collect() }
    }

    fn usable(
        &self,
        gpus_of: impl Fn(usize) -> usize,
        gpus: usize,
        cores: usize,
        memory: Megabytes,
    ) -> usize {
        let steps = self.steps.iter().take_while(|step| step.gpus <= gpus);
        let reached = steps.filter(|step| {
            step.cores <= cores
                && step.memory <= memory
                && step.gpu_type.is_none_or(|slot| step.gpus <= gpus_of(slot))
        });
        reached.map(|step| step.worth).sum()
    }
}

impl Spare {
    pub fn gpu_types(&self) -> &[GpuType] {
        &self.mix.gpu_types
    }

    pub fn steps(&self) -> &[Step] {
        &self.mix.steps
    }

    /// The GPUs, cores and memory that remain.
    fn less<'t>(&self, taken: impl Iterator<Item = Taken<'t>>) -> (usize, usize, Megabytes) {
        taken.fold(
            (self.gpus.iter().sum(), self.cores, self.memory),
            |(gpus, cores, memory), one| {
                let own_gpus =
                    if one.whole_node { gpus } else { one.gpus.map_or(0, |(_, count)| count) };
                (
                    gpus.saturating_sub(own_gpus),
                    cores.saturating_sub(one.cores),
                    memory.less(one.memory),
                )
            },
        )
    }

    /// How much less the mix can use once all this is taken.
    pub fn loss<'t>(&self, taken: impl Iterator<Item = Taken<'t>> + Clone) -> usize {
        let (gpus, cores, memory) = self.less(taken.clone());
        let gpus_of = |slot: usize| {
            let all = taken.clone().filter_map(|one| one.gpus);
            let of_type = all.filter(|(kind, _)| **kind == self.mix.gpu_types[slot]);
            self.gpus[slot].saturating_sub(of_type.map(|(_, count)| count).sum())
        };
        self.usable - self.mix.usable(gpus_of, gpus, cores, memory)
    }

    /// For each number of further GPUs, from none to all that remain, the least that is lost once
    /// those are taken too.
    pub fn least_losses<'t>(&self, taken: impl Iterator<Item = Taken<'t>>) -> Vec<usize> {
        let (gpus, cores, memory) = self.less(taken);
        let mut losses = vec![0; gpus + 1];
        let steps = self.mix.steps.iter().take_while(|step| step.gpus <= gpus);
        for step in steps.filter(|step| step.cores <= cores && step.memory <= memory) {
            losses[gpus - step.gpus] += step.worth;
        }
        let mut usable = 0;
        for loss in losses.iter_mut().rev() {
            usable += *loss;
            *loss = self.usable.saturating_sub(usable);
        }
        losses
    }
}
