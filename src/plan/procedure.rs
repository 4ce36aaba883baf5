//! What has to be true still when a plan is run.

use itertools::Itertools;

use super::{Outcome, Placement, Plan};
use crate::cluster::Cluster;
use crate::command::{Command, Procedure};
use crate::request::lateness_allowed;

impl Plan {
    /// `None` unless it is placed.
    pub fn procedure(&self, cluster: &Cluster) -> Option<Procedure> {
        let Outcome::Placed(placed) = &self.outcome else { return None };
        let new = || placed.placements.iter().filter(|placement| !placement.existing);
        let created =
            placed.commands().filter_map(Command::as_create).map(|create| create.schedule);
        let schedules = created.chain(new().map(|placement| placement.schedule));
        let named_times = schedules
            .flat_map(|schedule| [schedule.start, schedule.end])
            .filter(|&time| time > cluster.now());
        let from_now = new()
            .map(|placement| placement.schedule)
            .filter(|schedule| schedule.start == cluster.now() && !schedule.is_permanent());
        let too_short = from_now.map(|schedule| {
            (
                schedule.start + lateness_allowed(schedule.length()),
                "it would now end too soon after its start",
            )
        });
        let is_altered = |placement: &&Placement| {
            self.changes.iter().any(|change| change.name == placement.request)
        };
        let touched = new().chain(placed.placements.iter().filter(is_altered));
        // Older releases reserve GPUs that are in use without a word.
        let with_gpus = new().filter(|placement| {
            !placement.whole_node
                && !placement.holding.gpus.is_empty()
                && !cluster.release.checks_start()
        });
        let idle_gpus = with_gpus.map(|placement| {
            let node = &cluster.nodes[placement.node];
            let busy = cluster.held_by_jobs(placement.node, |_, _| true).gpus;
            let at_stake =
                if placement.exact { placement.holding.gpus.clone() } else { node.all_gpus() };
            (placement.node, at_stake.without(&busy))
        });
        Some(Procedure {
            steps: placed.steps.clone(),
            before: self.before.clone(),
            nodes: touched.map(|placement| placement.node).sorted().dedup().collect(),
            expiry: named_times
                .map(|time| (time, "a time in it has passed"))
                .chain(too_short)
                .min(),
            idle_gpus: idle_gpus.filter(|(_, gpus)| !gpus.is_empty()).collect(),
        })
    }
}
