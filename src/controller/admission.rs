//! The checks on a new reservation that come before any core is picked.

use super::overlap::notices;
use super::trial::Trial;
use super::{Booking, Controller, Refusal, Share};
use crate::cluster::{Cluster, Consumable, Flag, GpuType, Holding, NodeId, Partition, Rule, Schedule};
use crate::command::{Amount, Create};

impl Controller<'_> {
    /// What the reservation gets on each of its nodes.
    pub(super) fn admit(&self, create: &Create) -> Result<Vec<Share>, Refusal> {
        for &node in &create.nodes {
            clear_of_whole_nodes(self.cluster, &create.schedule, self.bookings(node))?;
        }
        let Some(amount) = &create.amount else {
            return create.nodes.iter().map(|&node| self.whole_node(create, node)).collect();
        };
        let partition = self.partition_of(create)?;
        self.check_request(create, amount, partition)?;
        let attempt = |shuns: &dyn Fn(&Booking) -> bool| {
            let reserved = create.nodes.iter().map(|&node| self.reserved(create, node, shuns));
            let reserved = reserved.collect::<Result<_, _>>()?;
            Trial { cluster: self.cluster, create, amount, partition, reserved, ranged_lines: self.ranged_lines }.run()
        };
        // If that fails, the controller takes over reservations that allow it (rule `overlap-and-maint`).
        let yields = |booking: &Booking| {
            (booking.flags.contains(&Flag::Overlap) && self.cluster.release.reserves_gpus())
                || (booking.flags.contains(&Flag::Maintenance) && !self.cluster.release.maintenance_blocks())
        };
        attempt(&|_| true).or_else(|refusal| {
            let any_yields = create.nodes.iter().flat_map(|&node| self.bookings(node)).any(yields);
            if any_yields { attempt(&|booking| !yields(booking)) } else { Err(refusal) }
        })
    }

    /// Other reservations' cores are no obstacle to a whole node (rule `whole-over-partial`).
    fn whole_node(&self, create: &Create, node: NodeId) -> Result<Share, Refusal> {
        let hardware = &self.cluster.nodes[node];
        if hardware.unlisted_use {
            return Err(unlisted(&hardware.name));
        }
        let running = self.cluster.jobs_on(node).find(|(job, _)| job.end > create.schedule.start);
        if let Some((job, _)) = running.filter(|_| !create.flags.contains(&Flag::IgnoreJobs)) {
            let message = format!("job {} runs on {}", job.describe(&self.cluster.clock), hardware.name);
            return Err(Refusal::by(Rule::JobsAtStart, message));
        }
        let holding = Holding { cores: hardware.all_cores(), gpus: hardware.all_gpus() };
        Ok(Share { typed: holding.gpus.clone(), untyped: holding.gpus.clone(), holding })
    }

    fn partition_of(&self, create: &Create) -> Result<&Partition, Refusal> {
        let found = match create.partition.as_deref() {
            Some(name) => {
                self.scratch.as_deref().filter(|scratch| scratch.name == name).or(self.cluster.partition(name))
            }
            None => self.cluster.default_partition(),
        };
        found.ok_or_else(|| {
            Refusal::by(Rule::PartitionIsALabel, "part of a node cannot be reserved without a partition")
        })
    }

    fn check_request(&self, create: &Create, amount: &Amount, partition: &Partition) -> Result<(), Refusal> {
        let (settings, release) = (&self.cluster.settings, self.cluster.release);
        if let Some(gpus) = &amount.gpus {
            if !release.reserves_gpus() {
                return Err(Refusal::by(Rule::CoresOnly, format!("Slurm {release} cannot reserve GPUs")));
            }
            if let Some(kind) = [&gpus.kind, &GpuType(None)].into_iter().find(|kind| !settings.tracks(kind)) {
                let message = format!("{} cannot be reserved until it is added to AccountingStorageTRES", kind.tres());
                return Err(Refusal::by(Rule::TrialJob, message));
            }
        }
        if !matches!(settings.selector.as_str(), "select/cons_tres" | "select/cons_res") {
            let message = format!("with SelectType={}, only whole nodes are modelled", settings.selector);
            return Err(Refusal::unknown(Rule::TrialJob, message));
        }
        if release.reserves_gpus() && partition.consumable.unwrap_or(settings.consumable) == Consumable::Socket {
            let message = "CR_Socket rounds a reservation up to whole sockets, which is not modelled";
            return Err(Refusal::unknown(Rule::CoresNotCpus, message));
        }
        if let Some(plugin) = settings.topology.as_deref().filter(|plugin| *plugin != "topology/tree") {
            let message = format!("with TopologyPlugin={plugin}, only whole nodes are modelled");
            return Err(Refusal::unknown(Rule::TrialJob, message));
        }
        for node in create.nodes.iter().map(|&node| &self.cluster.nodes[node]) {
            if !node.available {
                return Err(Refusal::by(Rule::NodeState, format!("{} is {}", node.name, node.state)));
            }
            if node.unlisted_use {
                return Err(unlisted(&node.name));
            }
            if node.is_powered_off() {
                return Err(Refusal::unknown(
                    Rule::NodeState,
                    format!("{} is {}, where only whole nodes are modelled", node.name, node.state),
                ));
            }
            if node.outside_topology {
                let message = format!("{} is under no switch of the topology", node.name);
                return Err(Refusal::unknown(Rule::NodeOutsideTopology, message));
            }
        }
        Ok(())
    }

    /// The union of everything that overlaps the new reservation at any moment (rule `time-overlap`).
    fn reserved(&self, create: &Create, node: NodeId, shuns: &dyn Fn(&Booking) -> bool) -> Result<Share, Refusal> {
        let mut reserved = Share::default();
        for booking in self.bookings(node).filter(|booking| shuns(booking)) {
            if !notices(self.cluster, &create.schedule, booking) {
                continue;
            }
            if booking.whole {
                let message = format!("{} holds all of {}", booking.name, self.cluster.nodes[node].name);
                return Err(Refusal::by(Rule::OverlapAndMaint, message));
            }
            reserved.add(&booking.share);
        }
        Ok(reserved)
    }
}

fn unlisted(node: &str) -> Refusal {
    Refusal::unknown(Rule::PrivateDataHides, format!("{node} is in use by jobs that the state does not list"))
}

pub(super) fn clear_of_whole_nodes<'a>(
    cluster: &Cluster,
    schedule: &Schedule,
    mut bookings: impl Iterator<Item = &'a Booking>,
) -> Result<(), Refusal> {
    let firm =
        |booking: &Booking| !booking.flags.contains(&Flag::Maintenance) && !booking.flags.contains(&Flag::Overlap);
    match bookings.find(|booking| booking.whole && firm(booking) && notices(cluster, schedule, booking)) {
        Some(booking) => Err(Refusal::by(Rule::WholeOverPartial, format!("{} holds the whole node", booking.name))),
        None => Ok(()),
    }
}
