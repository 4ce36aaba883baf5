//! An audit as text, as JSON and as the script of a fix.

use itertools::Itertools;
use serde_json::json;

use super::frame::{caveats, document};
use super::{changes, counted, listed, wrapped};
use crate::audit::{Audit, AuditStatus, Finding, Severity};
use crate::cluster::Cluster;

/// Only so many findings of a rule are shown, so that a mail from cron stays short.
const MOST_SHOWN: usize = 10;
pub(super) const SEVERITIES: [Severity; 3] = [Severity::Error, Severity::Warning, Severity::Info];

/// Unless `verbose`, an `info` gets only a sentence, and each rule only its first findings.
pub(crate) fn text(cluster: &Cluster, audit: &Audit, verbose: bool) -> String {
    let mut text = wrapped("", &heading(cluster, audit));
    let kind = |finding: &Finding| (finding.severity, finding.rule);
    for alike in audit.findings.chunk_by(|one, other| kind(one) == kind(other)) {
        let limit = if verbose { alike.len() } else { alike.len().min(MOST_SHOWN) };
        let (shown, rest) = alike.split_at(limit);
        let is_brief = !verbose && alike[0].severity == Severity::Info;
        if is_brief && audit.verdict() == AuditStatus::Findings {
            text.push('\n');
        }
        text.extend(shown.iter().map(if is_brief { sentence } else { in_full }));
        if let Some(next) = rest.first() {
            let rule = next.rule.id();
            text += &format!("... and {} more [{rule}]; --verbose shows all.\n", rest.len());
        }
    }
    text + &caveats(cluster, &audit.warnings)
}

fn heading(cluster: &Cluster, audit: &Audit) -> String {
    let mut counts = Vec::new();
    for severity in SEVERITIES {
        match audit.count(severity) {
            0 => {}
            count if severity == Severity::Info => counts.push(format!("{count} info")),
            count => counts.push(counted(count, severity.name())),
        }
    }
    if audit.silenced > 0 {
        counts.push(format!("{} silenced", audit.silenced));
    }
    let counts = listed(counts);
    let reservations = counted(cluster.reservations.len(), "reservation");
    let scope = format!("{}, with {reservations}", cluster.name);
    let besides = if counts.is_empty() { String::new() } else { format!(" ({counts})") };
    match audit.verdict() {
        AuditStatus::Clean => format!("All is well on {scope}{besides}."),
        AuditStatus::Findings => format!("Found {counts} on {scope}."),
        AuditStatus::Unknown => {
            format!("Unknown: nothing was found on {scope}{besides}, but not all could be checked.")
        }
    }
}

fn sentence(finding: &Finding) -> String {
    wrapped(
        "",
        &format!("{}: {} [{}]", finding.severity.name(), finding.message, finding.rule.id()),
    )
}

fn in_full(finding: &Finding) -> String {
    let mut text = format!("\n{}", sentence(finding));
    text.extend(finding.evidence.iter().map(|line| wrapped("  - ", line)));
    match finding.fixes.len() {
        0 => text,
        1 => format!("{text}  To fix it:\n{}", changes::remedies(&finding.fixes)),
        _ => format!("{text}  To fix it, do one of these:\n{}", changes::remedies(&finding.fixes)),
    }
}

pub(crate) fn json(cluster: &Cluster, audit: &Audit) -> String {
    let Audit { findings, silenced, warnings, .. } = audit;
    let fields = json!({
        "status": audit.verdict(),
        "findings": findings,
        "silenced": silenced,
        "warnings": warnings,
    });
    document(cluster, fields)
}

pub(crate) fn script(cluster: &Cluster, audit: &Audit, number: usize) -> String {
    let problems = audit.findings.iter().filter(|finding| finding.severity != Severity::Info);
    let fixes = problems
        .flat_map(|finding| finding.fixes.iter().map(|fix| (finding.message.as_str(), fix)));
    let verdict = wrapped("", &heading(cluster, audit));
    super::script::fix(
        cluster,
        &verdict,
        &fixes.collect_vec(),
        number,
        audit.verdict() == AuditStatus::Clean,
    )
}
