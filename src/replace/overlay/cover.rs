//! Placeholders that cover given amounts of one node, whichever ids its reservations hold.

use itertools::Itertools;

use crate::cluster::{Cluster, GpuCount, GpuType, Holding, NodeId, Time};
use crate::command::{Amount, Command, Create, Spelling, Update};
use crate::controller::{Controller, outlasts_start};
use crate::plan::shards;

/// Placeholders with the same times and purpose.
pub(super) struct Layer {
    /// Its name is the start of their names, and it has neither nodes nor an amount.
    pub template: Create,
    /// The end that an update gives them, where maintenance would refuse it at first (rule
    /// `overlap-and-maint`).
    pub extended_to: Option<Time>,
    pub holds_shards: bool,
}

impl Layer {
    pub fn name(&self, number: usize) -> String {
        format!("{}-{number}", self.template.name)
    }

    pub fn commands(&self, number: usize, nodes: Vec<NodeId>, amount: &Amount) -> Vec<Command> {
        let name = self.name(number);
        let update = self.extended_to.map(|end| Update {
            name: name.clone(),
            end: Some(end),
            ..Update::default()
        });
        let create = Create { name, nodes, amount: Some(amount.clone()), ..self.template.clone() };
        [Command::Create(create)].into_iter().chain(update.map(Command::Update)).collect()
    }
}

/// At most this much, except that each GPU brings a core. `usize::MAX` takes whatever is free.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub cores: usize,
    pub gpus: usize,
    /// `None` is every type.
    pub gpu_type: Option<&'a GpuType>,
}

impl Wanted<'_> {
    pub const ALL: Self = Self { cores: usize::MAX, gpus: usize::MAX, gpu_type: None };
}

/// The controller in each state that one node could be in, the likeliest first.
pub(super) struct Possibilities<'a> {
    cluster: &'a Cluster,
    node: NodeId,
    all: Vec<Controller<'a>>,
    /// How many placeholders have been made.
    count: usize,
}

impl<'a> Possibilities<'a> {
    pub fn on(cluster: &'a Cluster, node: NodeId) -> Self {
        Self { cluster, node, all: Controller::every_possibility(cluster, node), count: 0 }
    }

    /// `None` if the command is refused in any.
    pub fn apply(&mut self, command: &Command) -> Option<()> {
        self.all.iter_mut().try_for_each(|possibility| possibility.apply(command).ok())
    }

    /// What no job or other reservation would keep from a placeholder.
    fn free(&self, possibility: &Controller<'_>, layer: &Layer) -> Holding {
        let hardware = &self.cluster.nodes[self.node];
        let schedule = &layer.template.schedule;
        let mut taken =
            self.cluster.held_by_jobs(self.node, |job, _| outlasts_start(job, schedule));
        let others =
            possibility.bookings(self.node).filter(|booking| possibility.avoids(schedule, booking));
        others.for_each(|booking| taken.add(&booking.share.holding));
        Holding {
            cores: hardware.usable_cores().without(&taken.cores),
            gpus: hardware.all_gpus().without(&taken.gpus),
        }
    }

    /// Makes placeholders, the largest first, until they hold what is wanted or the controller
    /// accepts no more. Returns each one's amount, with its ids in the likeliest possibility.
    pub fn cover(&mut self, layer: &Layer, mut wanted: Wanted<'_>) -> Vec<(Amount, Holding)> {
        let mut made = Vec::new();
        while let Some((amount, holding)) = self
            .candidates(layer, wanted)
            .into_iter()
            .find_map(|amount| self.attempt(layer, amount))
        {
            wanted.cores = wanted.cores.saturating_sub(holding.cores.len());
            wanted.gpus = wanted.gpus.saturating_sub(holding.gpus.len());
            made.push((amount, holding));
        }
        made
    }

    /// Cores come only from the sockets that supply the GPUs (rule `socket-fit`), so each count of
    /// GPUs is tried with all the cores and with the fewest.
    fn candidates(&self, layer: &Layer, wanted: Wanted<'_>) -> Vec<Amount> {
        let cluster = self.cluster;
        let hardware = &self.cluster.nodes[self.node];
        let free = self.free(&self.all[0], layer);
        let all_cores = free.cores.len().min(wanted.cores);
        let mut amounts = Vec::new();
        let kinds = hardware
            .gpu_types()
            .into_iter()
            .filter(|kind| wanted.gpu_type.is_none_or(|own| own == *kind));
        for kind in kinds.filter(|_| cluster.release.reserves_gpus()) {
            let most = hardware
                .gpus_of(kind)
                .within(&free.gpus)
                .len()
                .min(wanted.gpus)
                .min(free.cores.len());
            for count in (1..=most).rev() {
                let own_shards =
                    layer.holds_shards.then(|| shards(cluster, hardware, kind, count)).flatten();
                let choices = [own_shards, None].into_iter().dedup();
                for (shards, cores) in
                    choices.cartesian_product([all_cores.max(count), count].into_iter().dedup())
                {
                    let gpus = Some(GpuCount { kind: cluster.settings.reservable_as(kind), count });
                    amounts.push(Amount { cores, gpus, shards, spelling: Spelling::PerNode });
                }
            }
        }
        let cores_alone =
            |cores| Amount { cores, gpus: None, shards: None, spelling: Spelling::PerNode };
        amounts.extend((1..=all_cores).rev().map(cores_alone));
        amounts
    }

    /// Some releases hand out GPUs that are in use, and a placeholder on those covers nothing.
    fn attempt(&mut self, layer: &Layer, amount: Amount) -> Option<(Amount, Holding)> {
        let name = layer.name(self.count);
        let commands = layer.commands(self.count, vec![self.node], &amount);
        let after = |possibility: &Controller<'a>| {
            let free = self.free(possibility, layer);
            let mut possibility = possibility.clone();
            commands.iter().try_for_each(|command| possibility.apply(command).ok())?;
            let held = &possibility.booking(self.node, &name)?.share.holding;
            (held.cores.is_subset(&free.cores) && held.gpus.is_subset(&free.gpus))
                .then_some(possibility)
        };
        self.all = self.all.iter().map(after).collect::<Option<_>>()?;
        self.count += 1;
        Some((amount, self.all[0].booking(self.node, &name)?.share.holding.clone()))
    }
}
