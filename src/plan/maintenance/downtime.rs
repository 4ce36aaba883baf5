//! What maintenance costs, and whom.

use itertools::Itertools;

use super::windows::{Scheduled, Wave};
use crate::cluster::{Cluster, Flag, IdSet, NodeId, Reservation, Schedule, Seconds, Time};
use crate::solver::waves::{Order, Rolling};

#[derive(Clone, Debug)]
pub(crate) struct Downtime {
    pub entry: String,
    pub waves: Vec<Wave>,
    pub rolling: Rolling,
    pub order: Order,
    /// Those that lose all their nodes come first.
    pub owners: Vec<OwnerDown>,
    /// In the order of time.
    pub long_jobs: Vec<LongJobs>,
}

/// The reservations of one entry, whose jobs cannot run on the nodes that are down.
#[derive(Clone, Debug)]
pub(crate) struct OwnerDown {
    pub name: String,
    pub owners: String,
    pub node_count: usize,
    /// For each wave that it meets, its nodes there and the time that it loses.
    pub losses: Vec<(Vec<NodeId>, Schedule)>,
    /// The most of its nodes that are down at one time.
    pub most_down: usize,
}

/// A job starts only where it can be over before the maintenance (rule `draining`).
#[derive(Clone, Debug)]
pub(crate) struct LongJobs {
    pub partition: String,
    /// `None` if it has none.
    pub max_time: Option<Seconds>,
    /// The start of the first wave on its nodes.
    pub first_wave: Time,
    /// From then on, a job of `max_time` cannot start on that wave's nodes.
    pub from: Time,
}

impl Downtime {
    pub(super) fn of(cluster: &Cluster, scheduled: &Scheduled<'_>) -> Self {
        let Scheduled { request, rolling, order, waves } = scheduled;
        let nodes = waves.iter().flat_map(|wave| &wave.nodes);
        let met =
            nodes.flat_map(|&node| cluster.reservations_on(node)).unique_by(|held| &held.name);
        let met = met.filter(|held| !held.has(Flag::Maintenance) && !held.has(Flag::TimeFloat));
        let by_entry = met.into_group_map_by(|held| held.entry());
        let owners = by_entry.values().filter_map(|parts| OwnerDown::of(cluster, parts, waves));
        let owners = owners.sorted_by_key(|owner| {
            (!owner.is_all_down(), owner.losses[0].1.start, owner.name.clone())
        });
        let long_jobs = cluster.partitions.iter().filter_map(|partition| {
            let is_on_it =
                |wave: &&Wave| wave.nodes.iter().any(|&node| partition.nodes.contains(node));
            let first_wave = waves.iter().find(is_on_it)?.schedule.start;
            let max_time = partition.limits.max_time;
            let from =
                max_time.map_or(cluster.now(), |most| (first_wave - most).max(cluster.now()));
            Some(LongJobs { partition: partition.name.clone(), max_time, first_wave, from })
        });
        Self {
            entry: request.entry().to_owned(),
            waves: waves.clone(),
            rolling: rolling.clone(),
            order: order.clone(),
            owners: owners.collect(),
            long_jobs: long_jobs.sorted_by_key(|jobs| jobs.from).collect(),
        }
    }
}

impl OwnerDown {
    /// `None` if no wave meets them.
    fn of(cluster: &Cluster, parts: &[&Reservation], waves: &[Wave]) -> Option<Self> {
        let name = parts[0].entry();
        let loss = |wave: &Wave| {
            let met = parts.iter().filter_map(|part| {
                let own = part.schedule.first_overlap(&wave.schedule, &cluster.clock)?;
                let down = wave.schedule.first_overlap(&own, &cluster.clock)?;
                let nodes = part.nodes.iter().copied().filter(|node| wave.nodes.contains(node));
                Some((
                    nodes.collect_vec(),
                    Schedule::once(own.start.max(down.start), own.end.min(down.end)),
                ))
            });
            let met = met.filter(|(nodes, _)| !nodes.is_empty()).collect_vec();
            let nodes = met.iter().flat_map(|(nodes, _)| nodes.iter().copied()).sorted().dedup();
            Some((nodes.collect_vec(), met.first()?.1))
        };
        let losses = waves.iter().filter_map(loss).collect_vec();
        let down_at = |instant: Time| {
            let lasting = losses.iter().filter(|(_, lost)| lost.covers(instant, &cluster.clock));
            lasting.map(|(nodes, _)| nodes.len()).sum()
        };
        let most_down = losses.iter().map(|(_, lost)| down_at(lost.start)).max()?;
        let at_once = cluster.reservations.iter().filter(|other| {
            other.entry() == name && other.schedule.overlaps(&losses[0].1, &cluster.clock)
        });
        let nodes: IdSet<NodeId> = at_once.flat_map(|part| part.nodes.iter().copied()).collect();
        let access =
            parts.iter().map(|part| &part.access).min_by_key(|access| access.is_root_only())?;
        let owners = match access.is_everyone() {
            true => "everyone".to_owned(),
            false => access.lists().iter().flat_map(|(_, names)| *names).join(","),
        };
        Some(Self { name: name.to_owned(), owners, node_count: nodes.len(), losses, most_down })
    }

    pub fn is_all_down(&self) -> bool {
        self.most_down >= self.node_count
    }
}
