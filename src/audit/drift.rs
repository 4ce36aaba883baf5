//! How the cluster differs from a request file.

use std::cell::OnceCell;

use itertools::Itertools;

use super::remake::PlannedFix;
use super::{Auditor, Finding, FindingLog, Severity};
use crate::cluster::{Reservation, Rule};
use crate::command::{Remedy, word};
use crate::plan::existing;
use crate::replace::Keep;
use crate::request::{Batch, Length, Request, Start};
use crate::wording::{counted, listed};

/// A series can lack hundreds of dates.
const MAX_NAMED_PARTS: usize = 5;

pub(super) fn check(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    let Some(batch) = auditor.batch else { return };
    let drifted = auditor
        .in_time(&batch.requests)
        .filter_map(|request| Some((request, of_request(auditor, batch, request)?)))
        .collect_vec();
    let names = drifted.iter().map(|(request, _)| &request.name).collect_vec();
    // Fixes that were planned apart could take the same place, so all get one plan if there is any.
    let together = OnceCell::new();
    for (request, finding) in drifted {
        log.add(finding, || {
            let fix = |planned: &PlannedFix| {
                let mut placed = names.clone();
                placed.retain(|&name| planned.placed.has(name));
                let summary = format!(
                    "Bring {} into line, as `scarve plan --replace` does.",
                    listed(&placed)
                );
                placed
                    .contains(&&request.name)
                    .then(|| Remedy { summary, ..planned.remedy.clone() })
            };
            let alone =
                Batch { objectives: batch.objectives.clone(), requests: vec![request.clone()] };
            Vec::from_iter(match together.get_or_init(|| auditor.replan(batch, Keep::Most)) {
                Some(planned) => fix(planned),
                None => auditor.replan(&alone, Keep::Most).as_ref().and_then(fix),
            })
        });
    }
    for reservation in auditor.job_reservations().filter(|reservation| {
        auditor.request_in_file(reservation).is_none() && !is_of_another_set(batch, reservation)
    }) {
        let finding = Finding::new(
            Rule::Drift,
            Severity::Info,
            &reservation.name,
            format!("{} is not in the request file.", reservation.name),
        );
        let export = format!("scarve export -- {}", word(&reservation.name));
        log.add(finding.with_evidence([auditor.describe(reservation)]), || {
            vec![Remedy::new("Print its request, to add to the file.", [export])]
        });
    }
}

fn is_of_another_set(batch: &Batch, reservation: &Reservation) -> bool {
    reservation.label.set.is_some()
        && batch.requests.first().is_some_and(|request| request.label.set != reservation.label.set)
}

fn of_request(auditor: Auditor<'_>, batch: &Batch, request: &Request) -> Option<Finding> {
    let name = &request.name;
    let cluster = auditor.cluster;
    let severity = if request.optional.is_some() { Severity::Info } else { Severity::Error };
    if !cluster.reservations.iter().any(|held| request.owns(held)) {
        let message = format!("{name} is in the request file, and missing from the cluster.");
        let evidence = format!(
            "No reservation is called {name}: it has ended, was deleted, or was never made."
        );
        let may_be_over =
            matches!(request.length, Length::For(_)) && !matches!(request.start, Start::At(_));
        let advice =
            (may_be_over && auditor.cluster.accounting.reservations.is_none()).then(|| {
                "Its time counts from now, and the state has no accounting record to show whether \
                 that is over. `scarve plan --pin` writes the times of a file's entries into it."
                    .to_owned()
            });
        return Some(
            Finding::new(Rule::Drift, severity, name, message)
                .with_evidence([evidence])
                .with_evidence(advice),
        );
    }
    let differences =
        match cluster.reservation(name).is_none().then(|| cluster.stand_in(name)).flatten() {
            Some(stand_in) => existing::differences(cluster, request, stand_in),
            None => existing::of_entry(cluster, batch, request),
        };
    let missing = request.missing_parts(cluster);
    if differences.is_empty() && !missing.is_empty() {
        let lacks = |part: &Request| match part.total {
            Some(total) => format!("{} lacks {}.", part.name, counted(total.gpus, "GPU")),
            None => format!("No reservation is called {}.", part.name),
        };
        let message = format!("part of {name} is missing from the cluster.");
        let evidence = missing.iter().take(MAX_NAMED_PARTS).map(|part| lacks(part));
        return Some(Finding::new(Rule::Drift, severity, name, message).with_evidence(evidence));
    }
    let message = format!(
        "{name} differs from its request, in {}.",
        listed(differences.iter().map(|one| one.key).unique())
    );
    let finding = Finding::new(Rule::Drift, Severity::Warning, name, message);
    (!differences.is_empty())
        .then(|| finding.with_evidence(differences.iter().map(|one| format!("{one}."))))
}
