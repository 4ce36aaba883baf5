//! A no: each conflict with its reasons and its ways out.

use itertools::Itertools;

use super::{Detail, unfolding};
use crate::cluster::Cluster;
use crate::plan::{Conflict, Repair};
use crate::report::conflict::Wording;
use crate::report::wrapped;

/// What stands over several conflicts.
pub(in crate::report) fn lead(conflicts: &[&Conflict]) -> String {
    let at_least = if conflicts.iter().any(|one| one.hides_more) { "more than " } else { "" };
    let count = format!("The requests have {at_least}{} separate conflicts.", conflicts.len());
    match conflicts.iter().all(|conflict| !conflict.ways_out.is_empty()) {
        true => format!("{count} Take any one way out of each, and they fit."),
        false => count,
    }
}

pub(super) fn text(cluster: &Cluster, conflicts: &[&Conflict], detail: Detail) -> String {
    let is_alone = conflicts.len() == 1;
    let mut text = if is_alone { String::new() } else { wrapped("", &lead(conflicts)) };
    let mut has_more = false;
    for (conflict, number) in conflicts.iter().zip(1..) {
        let wording = Wording { cluster, conflict };
        let reasons = wording.reasons_in(detail);
        has_more |= detail == Detail::Folded && wording.folds();
        if is_alone {
            text += &wrapped("", &wording.headline());
        } else {
            text += &format!(
                "\n{}",
                wrapped("", &format!("Conflict {number}: {}", wording.headline()))
            );
        }
        text.extend(reasons.iter().map(|reason| wrapped("  ", reason)));
        text += &ways_out(&conflict.ways_out, is_alone);
        text.extend(wording.kind().map(|kind| wrapped("", kind)));
    }
    text + &unfolding(has_more.then(|| "each node and job in question".to_owned()))
}

pub(in crate::report) fn ways_title(count: usize, is_alone: bool) -> &'static str {
    match (count, is_alone) {
        (1, true) => "This works",
        (_, true) => "Any one of these works",
        (1, false) => "The way out",
        (_, false) => "Ways out, cheapest first",
    }
}

/// `is_alone` is false if other conflicts need a way out too.
pub(super) fn ways_out(repairs: &[Repair], is_alone: bool) -> String {
    let lines = repairs.iter().zip(1..);
    let lines =
        lines.map(|(repair, number)| wrapped(&format!("  {number}. "), &repair.summary)).join("");
    if lines.is_empty() {
        lines
    } else {
        format!("{}:\n{lines}", ways_title(repairs.len(), is_alone))
    }
}
