//! The layers of placeholders that leave a successor nothing to pick but the wanted ids.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;

use super::change::Change;
use super::cover::{Layer, Possibilities, Wanted};
use crate::cluster::temporary::{GAIN, REST, SCRATCH};
use crate::cluster::time::SECOND;
use crate::cluster::{
    Cluster, Comment, Extent, Flag, Holding, NodeId, Reservation, Schedule, Time,
};
use crate::command::{Amount, Command, Create, Update, scratch_cpus_per_gpu};
use crate::plan;
use crate::replace::cutover::{LEAD, WINDOW};

/// How much of what is free the new one may choose from, besides the old one's ids. The less, the
/// more it keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gain {
    /// The GPUs that it lacks, and this many times the cores, since those may land on other sockets
    /// than its GPUs.
    Shortfall(usize),
    /// The GPUs that it lacks, and every core that is not needed to cover the other GPUs.
    AllCores,
    All,
    /// Also what its own jobs hold outside it, as they do after it has shrunk.
    AllAndOwnJobs,
    /// No placeholders at all, for sites on which they mislead the controller (rule `gres-lines`).
    Uncovered,
}

/// The placeholders of one node, layer by layer, each with its likeliest ids.
pub(super) type Covered = Vec<Vec<(Amount, Holding)>>;

/// One attempt's layers, and the commands that come before the first placeholder.
pub(super) struct Layers<'a> {
    change: Change<'a>,
    gain: Gain,
    pub cutover: Time,
    /// It makes the old reservation end at the cutover.
    pub move_end: Update,
    /// It makes the temporary partition, in which no default or limit resizes a placeholder.
    pub scratch: Option<Command>,
    /// The last one is the rest.
    layers: Vec<Layer>,
}

/// The commands that make some placeholders, and those that delete them.
pub(super) struct Placeholders {
    pub create: Vec<Command>,
    pub delete: Vec<Command>,
}

impl<'a> Layers<'a> {
    pub fn new(change: Change<'a>, cutover: Time, gain: Gain) -> Self {
        let Change { cluster, old, target } = change;
        let from = target.whole_from.max(target.schedule.start).min(cutover - LEAD);
        let first_node = target.nodes[0];
        let named = target.request.partition.iter().chain(&old.partition);
        let real_partition = named
            .filter_map(|name| cluster.partition(name))
            .chain(&cluster.partitions)
            .find(|partition| partition.nodes.contains(first_node));
        let has_shards = target.gpu_type.as_ref().is_some_and(|kind| {
            plan::shards(cluster, &cluster.nodes[first_node], kind, 1).is_some()
        });
        let scratch_name = plan::unused_name(SCRATCH, |name| cluster.partition(name).is_some());
        let scratch = cluster.release.reserves_gpus().then(|| Command::CreateScratchPartition {
            name: scratch_name.clone(),
            oversubscribed: plan::runs_only_oversubscribed_jobs(cluster, &target.nodes, from),
            cpus_per_gpu: scratch_cpus_per_gpu(cluster.release, has_shards),
            topology: real_partition.and_then(|partition| partition.topology.clone()),
        });
        let partition = match scratch {
            Some(_) => Some(scratch_name),
            None => real_partition.map(|partition| partition.name.clone()),
        };

        let gained = |start| layer(change, GAIN, Schedule::once(start, cutover), &partition);
        let rest = || Layer {
            holds_shards: has_shards,
            ..layer(change, REST, Schedule::once(cutover - LEAD, cutover + WINDOW), &partition)
        };
        let own_jobs = cluster.jobs.iter().filter(|job| job.runs_in(&old.name));
        let after_own_jobs = (gain == Gain::AllAndOwnJobs)
            .then(|| own_jobs.map(|job| job.end + SECOND).max())
            .flatten()
            .filter(|&end| from < end && end <= cutover - LEAD);
        let layers = match gain {
            Gain::AllCores => vec![gained(from), rest(), gained(from), rest()],
            _ => [from].into_iter().chain(after_own_jobs).map(gained).chain([rest()]).collect(),
        };
        // Only a reservation with `OVERLAP` lets another onto its whole nodes, and only a stand-in
        // can be given that.
        let overlaps = old.is_whole() && old.stands_in_for().is_some();
        let move_end =
            Update { name: old.name.clone(), end: Some(cutover), overlaps, ..Update::default() };
        Self { change, gain, cutover, move_end, scratch, layers }
    }

    fn is_rest(&self, layer: &Layer) -> bool {
        layer.template.schedule.end > self.cutover
    }

    /// Sizes the placeholders of one node. `None` if the commands before them are refused.
    pub fn cover(&self, node: NodeId) -> Option<Covered> {
        let shape = &self.change.target.request.shape;
        let hardware = &self.change.cluster.nodes[node];
        let held = self.change.held(node);
        let mut possibilities = Possibilities::on(self.change.cluster, node);
        possibilities.apply(&Command::Update(self.move_end.clone()))?;
        self.scratch.iter().try_for_each(|command| possibilities.apply(command))?;
        let gpu_type = self.change.target.gpu_type.as_ref();
        let own_gpus = gpu_type.map_or(0, |kind| hardware.gpus_of(kind).within(&held.gpus).len());
        let gpus = shape.gpu_count().saturating_sub(own_gpus);
        let cores = shape.cores.saturating_sub(held.cores.len()).max(gpus * shape.cores_per_gpu());
        let wanted = match self.gain {
            Gain::Shortfall(times) => {
                vec![Wanted { cores: cores * times, gpus, gpu_type }, Wanted::ALL]
            }
            Gain::AllCores => vec![
                Wanted { cores: 0, gpus, gpu_type },
                Wanted { cores: 0, ..Wanted::ALL },
                Wanted { gpus: 0, ..Wanted::ALL },
                Wanted::ALL,
            ],
            Gain::All | Gain::AllAndOwnJobs => vec![Wanted::ALL; self.layers.len()],
            Gain::Uncovered => return Some(vec![Vec::new(); self.layers.len()]),
        };
        let cover = |(layer, wanted): (&Layer, Wanted<'_>)| {
            if shape.whole_node && self.is_rest(layer) {
                Vec::new()
            } else {
                possibilities.cover(layer, wanted)
            }
        };
        Some(self.layers.iter().zip(wanted).map(cover).collect())
    }

    /// The cluster as the controller sees it after the cutover.
    pub fn cluster_at_cutover(&self, covered: &[Covered]) -> Cluster {
        let mut cluster =
            self.change.cluster.without_reservations(|held| held.name == self.change.old.name);
        let on_node = |(&node, layers): (&NodeId, &Covered)| {
            let mut all = Holding::default();
            let rests = self.layers.iter().zip(layers).filter(|(layer, _)| self.is_rest(layer));
            rests.flat_map(|(_, made)| made).for_each(|(_, holding)| all.add(holding));
            (!all.cores.is_empty()).then_some((node, all))
        };
        let planned_ids: BTreeMap<_, _> =
            self.change.target.nodes.iter().zip(covered).filter_map(on_node).collect();
        let cores = planned_ids.values().map(|holding| holding.cores.len()).sum();
        let rest = &self.layers[self.layers.len() - 1];
        let with_shards =
            covered.iter().flatten().flatten().filter_map(|(amount, _)| amount.shards.as_ref());
        cluster.add_reservation(Reservation {
            name: rest.name(0),
            schedule: rest.template.schedule,
            nodes: planned_ids.keys().copied().collect(),
            extent: Extent::Partial { cores, core_ids: BTreeMap::new(), gpus: Vec::new() },
            shards: with_shards.map(|shards| shards.count).sum(),
            flags: BTreeSet::new(),
            access: rest.template.access.clone(),
            partition: None,
            comment: Some(Comment::default()),
            label: Default::default(),
            trimmings: Default::default(),
            planned_ids,
        });
        cluster
    }

    /// With `shares_commands`, nodes that need the same placeholder get it from one command.
    pub fn placeholders(&self, covered: &[Covered], shares_commands: bool) -> Placeholders {
        let mut alike = IndexMap::<_, (&Amount, Vec<NodeId>)>::new();
        for (&node, layers) in self.change.target.nodes.iter().zip(covered) {
            for (layer, amounts) in layers.iter().enumerate() {
                for (position, (amount, _)) in amounts.iter().enumerate() {
                    let size = (amount.cores, &amount.gpus, &amount.shards);
                    let only_for = (!shares_commands).then_some(node);
                    let key = ((layer, position), (size, only_for));
                    alike.entry(key).or_insert((amount, Vec::new())).1.push(node);
                }
            }
        }
        alike.sort_by_key(|(order, _), _| *order);
        let mut create = Vec::from_iter(self.scratch.clone());
        let mut delete = Vec::new();
        for ((key, (amount, nodes)), number) in alike.into_iter().zip(1..) {
            let ((layer, _), _) = key;
            create.extend(self.layers[layer].commands(number, nodes, amount));
            delete.push(Command::Delete(self.layers[layer].name(number)));
        }
        if let Some(Command::CreateScratchPartition { name, .. }) = &self.scratch {
            delete.push(Command::DeletePartition(name.clone()));
        }
        Placeholders { create, delete }
    }
}

/// A layer whose names start with `stem`. Where maintenance would refuse its placeholders, they are
/// made up to its start and then extended.
fn layer(change: Change<'_>, stem: &str, schedule: Schedule, partition: &Option<String>) -> Layer {
    let cluster = change.cluster;
    let others = change.target.nodes.iter().flat_map(|&node| cluster.reservations_on(node));
    let maintenance_start = others
        .filter(|held| held.has(Flag::Maintenance) && cluster.release.maintenance_blocks())
        .filter_map(|held| held.schedule.first_overlap(&schedule, &cluster.clock))
        .map(|overlap| overlap.start)
        .filter(|&start| start > schedule.start)
        .min();
    let is_taken = |stem: &str| cluster.reservations.iter().any(|held| held.name.starts_with(stem));
    let until_maintenance =
        Schedule::once(schedule.start, maintenance_start.unwrap_or(schedule.end));
    let template = Create {
        partition: partition.clone(),
        // One that is left behind would keep free GPUs from everybody, so Slurm is to delete it
        // when idle.
        flags: (stem == GAIN).then_some(Flag::PurgeComp).into_iter().collect(),
        ..Create::for_root(plan::unused_name(stem, is_taken), Vec::new(), until_maintenance)
    };
    Layer { template, extended_to: maintenance_start.map(|_| schedule.end), holds_shards: false }
}
