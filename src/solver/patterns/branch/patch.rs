//! A patch places what a cut has taken off a few of many nodes. It is a large neighbourhood search:
//! most nodes keep their patterns, and a dive fills the rest. That is quicker than a fresh solve,
//! and leaves few nodes to replay again.

use itertools::Itertools;

use super::{BranchAndPrice, rounded_up};
use crate::solver::Stage;
use crate::solver::limits::{MAX_PATCH_ROUNDS, MIN_NODES_PER_MOVED_NODE, NODES_MOVED_BY_A_PATCH};
use crate::solver::patterns::component::{Component, Counts};

/// What stays of the counts: all but the nodes that have a cut, and an even sample of the others.
/// `None` if they are so few that a fresh solve is as quick.
pub(in crate::solver::patterns) fn staying(
    component: &Component<'_>,
    counts: &Counts,
) -> Option<Counts> {
    let one_in = counts.values().sum::<usize>() / NODES_MOVED_BY_A_PATCH;
    let mut seen = 0;
    let staying = counts.iter().filter_map(|(key, &nodes)| {
        let sampled = (seen + nodes) / one_in - seen / one_in;
        seen += nodes;
        let stays = nodes > sampled && component.classes[key.0].class_cuts.is_empty();
        stays.then(|| (key.clone(), nodes - sampled))
    });
    (one_in >= MIN_NODES_PER_MOVED_NODE).then(|| staying.collect())
}

impl BranchAndPrice<'_> {
    /// Looks for a better incumbent that has these counts. It proves nothing.
    pub(in crate::solver::patterns) fn patch(&mut self, staying: &Counts) {
        let component = self.component;
        self.master.add(staying.keys().cloned());
        let kept = self.master.columns.iter().map(|key| staying.get(key).copied().unwrap_or(0));
        let kept = kept.collect_vec();
        for (column, &nodes) in kept.iter().enumerate().filter(|(_, nodes)| **nodes > 0) {
            self.master.take_at_least(column, nodes);
        }
        // A demand keeps the type and the span that it has.
        let coverage = component.coverage(staying);
        let allowed = component.alternatives.iter().map(|alternative| {
            let mut own = component.catalogue.items_of(alternative.demand);
            own.all(|item| coverage[item] == 0)
                || alternative.items.iter().any(|&item| coverage[item] > 0)
        });
        self.master.allow(&allowed.collect_vec());
        let lp = self.with_new_patterns(&kept, self.trivial_bound, MAX_PATCH_ROUNDS);
        if let Some(lp) = lp.filter(|lp| rounded_up(lp.value) < self.value()) {
            self.dive(lp, self.trivial_bound, Stage::Dive);
        }
    }
}
