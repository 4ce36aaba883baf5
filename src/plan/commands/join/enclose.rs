//! Leaves a total no choice but the planned cores and GPUs. Its parts are made as placeholders,
//! others take all that is left beside them, and the parts then give way to the one reservation.

use itertools::Itertools;

use crate::cluster::GpuCount;
use crate::command::{Amount, Command, Create, Spelling, Step};
use crate::controller::Controller;
use crate::plan::commands::route::Route;
use crate::request::Demand;

impl Route {
    /// `parts` are the steps that make it as several reservations.
    pub(super) fn enclosed(
        &self,
        demand: &Demand<'_>,
        mut controller: Controller<'_>,
        parts: &[&Step],
    ) -> Option<Vec<Command>> {
        let kind = self.tenant.gpu_type.as_ref().filter(|_| !self.uses_scratch())?;
        let steps = parts.iter().flat_map(|part| &part.commands);
        // The parts have placeholders of their own, which are numbered from the first.
        let mut numbers = steps.filter_map(Command::as_create).count()..;
        let mut commands = Vec::new();
        let mut inside = Vec::new();
        for part in parts {
            let own = &part.read_back.as_ref()?.name;
            let name = self.placeholder_name(numbers.next()?);
            commands.extend(part.commands.iter().filter_map(|command| match command {
                Command::Create(create) if create.name == *own => Some(Command::Create(Create {
                    partition: create.partition.clone(),
                    amount: create.amount.clone(),
                    ..Create::for_root(name.clone(), create.nodes.clone(), self.create.schedule)
                })),
                Command::Update(_) => None,
                other => Some(other.clone()),
            }));
            inside.push(Command::Delete(name));
        }
        commands.iter().try_for_each(|command| controller.apply(command)).ok()?;

        let cluster = controller.cluster();
        let mut amounts = [Vec::new(), Vec::new()];
        for &id in &self.create.nodes {
            let (node, taken) = (&cluster.nodes[id], self.taken(demand, &controller, id));
            let count = node.gpus_of(kind).without(&taken.gpus).len();
            let cores = node.usable_cores().without(&taken.cores).len().checked_sub(count)?;
            amounts[0].extend((count > 0).then_some(((count, count), id)));
            amounts[1].extend((cores > 0).then_some(((cores, 0), id)));
        }
        let mut outside = Vec::new();
        let alike = amounts
            .into_iter()
            .flat_map(|each| each.into_iter().into_group_map().into_iter().sorted());
        for ((cores, count), nodes) in alike {
            let gpus =
                (count > 0).then(|| GpuCount { kind: cluster.settings.reservable_as(kind), count });
            let spelling = Spelling::preferred(cluster.release, nodes.len());
            let number = numbers.next()?;
            commands.push(self.placeholder(
                number,
                nodes,
                &Amount { cores, gpus, shards: None, spelling },
                false,
            ));
            outside.push(Command::Delete(self.placeholder_name(number)));
        }
        let unsteered = self.unsteered();
        let steering = self.create.nodes.iter().map(|&node| (node, &unsteered)).collect_vec();
        let mut own = self.commands(cluster, &steering);
        own.splice(1..1, outside);
        Some([commands, inside, own].concat())
    }
}
