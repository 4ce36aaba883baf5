//! What a script that did not finish has left (rule `unfinished-change`).

use itertools::Itertools;

use super::{Auditor, Finding, FindingLog, Severity};
use crate::cluster::{Reservation, Rule};
use crate::replace::Keep;
use crate::request::{Batch, Objective};
use crate::wording::listed;

/// A finding names at most this many of them, so that it stays readable.
const MAX_SHOWN: usize = 10;

pub(super) fn check(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    let cluster = auditor.cluster;
    let (unfinished, others): (Vec<&Reservation>, Vec<_>) = cluster
        .reservations
        .iter()
        .partition(|reservation| reservation.is_unfinished() && !reservation.is_placeholder());
    let left = unfinished
        .iter()
        .copied()
        .chain(others.into_iter().filter(|reservation| reservation.is_placeholder()))
        .collect_vec();
    let partitions = cluster.partitions.iter().filter(|partition| partition.is_scratch());
    let names = left
        .iter()
        .map(|reservation| &reservation.name)
        .chain(partitions.clone().map(|one| &one.name))
        .collect_vec();
    let Some(first) = names.first() else { return };
    let rest = (names.len() > MAX_SHOWN).then(|| format!("{} more", names.len() - MAX_SHOWN));
    let message = format!(
        "A change has not finished, and has left {}. Unless its script is still running, plan its \
         file again.",
        listed(names.iter().copied().take(MAX_SHOWN).chain(&rest)),
    );
    let severity = if unfinished.is_empty() { Severity::Warning } else { Severity::Error };
    let finding = Finding::new(Rule::UnfinishedChange, severity, first, message)
        .with_names(
            unfinished
                .iter()
                .map(|reservation| reservation.final_name())
                .filter(|name| name != *first),
        )
        .with_evidence(left.iter().take(MAX_SHOWN).map(|reservation| auditor.describe(reservation)))
        .with_evidence(
            partitions.map(|partition| format!("The partition {} has no nodes.", partition.name)),
        );
    log.add(finding, || {
        // Without its request, a reservation can only be kept as whichever of it and its stand-in
        // starts first.
        let request = |reservation: &&Reservation| {
            let both = [
                cluster.reservation(reservation.final_name()),
                cluster.stand_in(reservation.final_name()),
            ];
            let first = both
                .into_iter()
                .flatten()
                .min_by_key(|one| one.schedule.start.max(cluster.now()))?;
            auditor
                .request_in_file(reservation)
                .cloned()
                .or_else(|| reservation.stands_in_for().and_then(|_| auditor.request_for(first)))
        };
        let Some(requests) = unfinished
            .iter()
            .unique_by(|reservation| reservation.final_name())
            .map(request)
            .collect()
        else {
            return Vec::new();
        };
        let planned = auditor
            .replan(&Batch { objectives: Objective::DEFAULT.to_vec(), requests }, Keep::Most);
        planned.map(|planned| planned.with_summary("Clear what it left.")).into_iter().collect()
    });
}
