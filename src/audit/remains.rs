//! What a script that did not finish has left (rule `unfinished-change`).

use itertools::Itertools;

use super::{Auditor, Finding, Log, Severity};
use crate::cluster::{Reservation, Rule};
use crate::replace::Keep;
use crate::request::{Batch, Objective};
use crate::wording::listed;

/// So many of them get a line of evidence.
const MOST_SHOWN: usize = 10;

pub(super) fn check(auditor: Auditor<'_>, log: &mut Log<'_>) {
    let cluster = auditor.cluster;
    let (unfinished, others): (Vec<&Reservation>, Vec<_>) = cluster
        .reservations
        .iter()
        .partition(|held| held.is_unfinished() && !held.is_placeholder());
    let left = unfinished
        .iter()
        .copied()
        .chain(others.into_iter().filter(|held| held.is_placeholder()))
        .collect_vec();
    let partitions = cluster.partitions.iter().filter(|partition| partition.is_scratch());
    let names = left
        .iter()
        .map(|held| &held.name)
        .chain(partitions.clone().map(|one| &one.name))
        .collect_vec();
    let Some(first) = names.first() else { return };
    let rest = names.len().checked_sub(MOST_SHOWN + 1).map(|more| format!("{} more", more + 1));
    let message = format!(
        "A change has not finished, and has left {}. Unless its script is still running, plan its \
         file again.",
        listed(names.iter().copied().take(MOST_SHOWN).chain(&rest)),
    );
    let severity = if unfinished.is_empty() { Severity::Warning } else { Severity::Error };
    let finding = Finding::new(Rule::UnfinishedChange, severity, first, message)
        .also_about(unfinished.iter().map(|held| held.final_name()).filter(|name| name != *first))
        .shown_by(left.iter().take(MOST_SHOWN).map(|held| auditor.describe(held)))
        .shown_by(
            partitions.map(|partition| format!("The partition {} has no nodes.", partition.name)),
        );
    log.add(finding, || {
        // Without its request, a reservation can only be kept as whichever of it and its stand-in
        // starts first.
        let request = |held: &&Reservation| {
            let both =
                [cluster.reservation(held.final_name()), cluster.stand_in(held.final_name())];
            let first = both
                .into_iter()
                .flatten()
                .min_by_key(|one| one.schedule.start.max(cluster.now()))?;
            auditor
                .filed(held)
                .cloned()
                .or_else(|| held.stands_in_for().and_then(|_| auditor.request_for(first)))
        };
        let Some(requests) =
            unfinished.iter().unique_by(|held| held.final_name()).map(request).collect()
        else {
            return Vec::new();
        };
        let remade = auditor
            .replan(&Batch { objectives: Objective::DEFAULT.to_vec(), requests }, Keep::Most);
        remade.map(|remade| remade.called("Clear what it left.")).into_iter().collect()
    });
}
