//! A plan's placements folded into few rows, however many dates, parts and nodes it has.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{counted, listed};
use crate::cluster::{Cluster, Flag, NodeId, Schedule};
use crate::plan::{Enforced, LicenseHold, Placed, Placement};
use crate::wording::licenses_in_words;

/// More times than this are given as the first and the last.
const MAX_LISTED_TIMES: usize = 2;

/// Reservations of one entry that have the same share of the same nodes.
pub(super) struct Row<'p> {
    pub nodes: Vec<NodeId>,
    pub placements: Vec<&'p Placement>,
}

/// The rows of each entry, without new maintenance, which has a report of its own.
pub(super) fn by_entry(placed: &Placed) -> Vec<Vec<Row<'_>>> {
    let size = |made: &Placement| {
        (!made.whole_node).then(|| (made.holding.gpus.len(), made.holding.cores.len()))
    };
    let entries = placed.placements.chunk_by(|one, other| one.entry() == other.entry());
    let entries =
        entries.filter(|own| placed.maintenance.iter().all(|one| one.entry != own[0].entry()));
    entries
        .map(|own| {
            let mut rows = IndexMap::<_, Vec<&Placement>>::new();
            for reservation in own.chunk_by(|one, other| one.request == other.request) {
                for share in reservation.iter().map(size).unique().sorted().rev() {
                    let alike = reservation.iter().filter(|made| size(made) == share);
                    let nodes = alike.clone().map(|made| made.node).collect_vec();
                    rows.entry((nodes, share, reservation[0].existing)).or_default().extend(alike);
                }
            }
            rows.into_iter().map(|((nodes, ..), placements)| Row { nodes, placements }).collect()
        })
        .collect()
}

impl<'p> Row<'p> {
    pub fn joining(rows: &[Self]) -> Self {
        let placements = rows.iter().flat_map(|row| row.placements.iter().copied()).collect_vec();
        Self { nodes: placements.iter().map(|made| made.node).unique().collect(), placements }
    }

    pub fn first(&self) -> &'p Placement {
        self.placements[0]
    }

    pub fn name(&self) -> String {
        name_of(self.placements.iter().map(|made| made.request.as_str()), self.first().existing)
    }

    pub fn when(&self, cluster: &Cluster) -> String {
        match cluster.reservation(&self.first().request).filter(|held| held.has(Flag::TimeFloat)) {
            Some(held) if self.first().existing => held.say_when(&cluster.clock),
            _ => times_of(cluster, self.placements.iter().map(|made| made.schedule)),
        }
    }

    /// Its GPUs, cores and memory on each node.
    pub fn amounts(&self, cluster: &Cluster) -> Vec<String> {
        let Placement { holding, memory, .. } = self.first();
        let cores = counted(holding.cores.len(), "core");
        let gpus = gpus_of(cluster, self.first(), holding.gpus.len());
        gpus.into_iter().chain([cores]).chain(memory.map(|memory| memory.to_string())).collect()
    }

    /// Whether Slurm holds its GPUs, or `None` if it has none.
    pub fn gpus_held(&self) -> Option<&'static str> {
        let with_gpus = self.placements.iter().filter(|made| !made.holding.gpus.is_empty());
        let has = |level| with_gpus.clone().any(|made| made.gpus_enforced == level);
        let worst = [(Enforced::No, "no"), (Enforced::Unknown, "unknown")];
        let worst = worst.into_iter().find(|(level, _)| has(*level));
        with_gpus.clone().next().map(|_| worst.map_or("yes", |(_, word)| word))
    }
}

/// So many GPUs of the placement's type.
pub(super) fn gpus_of(cluster: &Cluster, made: &Placement, count: usize) -> Option<String> {
    Some(cluster.nodes[made.node].gpu(made.holding.gpus.iter().next()?).kind.counted(count))
}

fn name_of<'n>(names: impl Iterator<Item = &'n str>, exists: bool) -> String {
    let name = match &names.dedup().collect_vec()[..] {
        [first, _, .., last] => format!("{first} to {last}"),
        few => listed(few),
    };
    if exists { format!("{name} (exists)") } else { name }
}

fn times_of(cluster: &Cluster, schedules: impl Iterator<Item = Schedule>) -> String {
    let say = |schedule: &Schedule| cluster.clock.say_schedule(schedule);
    match &schedules.unique_by(Schedule::occasion).collect_vec()[..] {
        all @ [first, .., last] if all.len() > MAX_LISTED_TIMES => {
            let [from, to] = [first.start, last.start].map(|start| cluster.clock.say(start));
            let then = last
                .recurrence
                .map_or(String::new(), |next| format!(", which recurs {}", next.name()));
            format!(
                "{} times for {}, from {from} to {to}{then}",
                all.len(),
                first.length().roughly()
            )
        }
        few => listed(few.iter().map(say)),
    }
}

/// For each entry of licences alone, its name, its licences and its times.
pub(super) fn of_licenses(cluster: &Cluster, placed: &Placed) -> Vec<[String; 3]> {
    let row = |holds: &[LicenseHold]| {
        [
            name_of(holds.iter().map(|hold| hold.name.as_str()), holds[0].existing),
            licenses_in_words(&holds[0].licenses),
            times_of(cluster, holds.iter().map(|hold| hold.schedule)),
        ]
    };
    let is_alike = |one: &LicenseHold, other: &LicenseHold| {
        one.entry == other.entry && one.existing == other.existing
    };
    placed.license_holds.chunk_by(is_alike).map(row).collect()
}

/// The placements that a picture of the nodes should show: no maintenance, which is all of each
/// node, and of a series only its first time on each node.
pub(super) fn pictured(cluster: &Cluster, placed: &Placed) -> Vec<Placement> {
    let is_maintenance = |made: &Placement| {
        placed.maintenance.iter().any(|downtime| downtime.entry == made.entry())
            || cluster.reservation(&made.request).is_some_and(|held| held.has(Flag::Maintenance))
    };
    let mut firsts = IndexMap::new();
    let is_first = |made: &&Placement| {
        made.entry.is_none()
            || *firsts.entry((made.entry.clone(), made.node)).or_insert(made.schedule.occasion())
                == made.schedule.occasion()
    };
    placed
        .placements
        .iter()
        .filter(|made| !is_maintenance(made))
        .filter(is_first)
        .cloned()
        .collect()
}
