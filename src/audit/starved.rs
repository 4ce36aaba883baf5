//! Pending jobs for which lasting reservations leave too few nodes or licences.

use itertools::Itertools;

use super::queue::{explained_fixes, never_starts};
use super::{Auditor, FindingLog, Severity};
use crate::cluster::{IdSet, Rule};
use crate::wording::{abridged, licenses_in_words, listed};
use crate::workload::starvation::{self, Judge};

/// A fix that moves a reservation takes a plan, so it is looked for only for this many jobs.
const MOST_WITH_FIXES: usize = 10;
const MOST_NAMED: usize = 3;

pub(super) fn check(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    let cluster = auditor.cluster;
    if cluster.reservations.is_empty() {
        return;
    }
    let mut judge = Judge::new(cluster);
    let mut found = 0;
    for job in auditor.in_time(auditor.pending) {
        if !judge.is_starved(job) {
            continue;
        }
        found += 1;
        let holders = starvation::license_culprits(cluster, job);
        if !holders.is_empty() {
            let names = holders.iter().map(|held| &held.name);
            let why = format!(
                "can never start: it needs {}, and too few are left beside {}",
                licenses_in_words(&job.licenses),
                abridged(names.clone())
            );
            let finding = never_starts(Rule::StarvesJob, Severity::Warning, job, &why)
                .with_names(names)
                .with_evidence(holders.iter().take(MOST_NAMED).map(|held| auditor.describe(held)));
            log.add(finding, || explained_fixes(auditor, job));
            continue;
        }
        let culprits = starvation::culprits(cluster, job);
        let named = &culprits[..culprits.len().min(MOST_NAMED)];
        let others = (culprits.len() > named.len()).then(|| "other reservations".to_owned());
        let names = listed(named.iter().map(|(held, _)| held.name.clone()).chain(others));
        let nodes = culprits.iter().flat_map(|(_, nodes)| nodes).copied().sorted().dedup();
        let shape = starvation::shape_in_words(cluster, job);
        let why = format!(
            "can never start: it needs {shape}, and too little of {} is left beside {names}",
            cluster.nodes.brief(nodes)
        );
        let finding = never_starts(Rule::StarvesJob, Severity::Warning, job, &why)
            .with_names(culprits.iter().map(|(held, _)| &held.name))
            .with_evidence(named.iter().map(|(held, _)| auditor.describe(held)));
        log.add(finding, || {
            if found > MOST_WITH_FIXES {
                return Vec::new();
            }
            // Moving one of several reservations need not be enough.
            let moved = culprits.iter().exactly_one().ok().and_then(|(held, nodes)| {
                let troubled: IdSet<_> = nodes.iter().copied().collect();
                let request = auditor.with_other_nodes(held, &troubled)?;
                auditor.moved_off(held, request, &starvation::suitable_nodes(cluster, job))
            });
            moved.into_iter().chain(explained_fixes(auditor, job)).collect()
        });
    }
}
