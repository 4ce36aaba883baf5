//! An audit as text, as JSON and as the script of a fix.

use itertools::Itertools;
use serde_json::json;

use super::frame::{caveats, document, with_times};
use super::{changes, counted, listed, wrapped};
use crate::audit::{Audit, AuditStatus, Finding, Severity};
use crate::cluster::Cluster;

/// Only so many findings of a rule are shown, so that a mail from cron stays short.
const MOST_SHOWN: usize = 3;
/// With more errors and warnings than this, a line for each rule comes first.
const MOST_WITHOUT_SUMMARY: usize = 3;
const MOST_NAMED: usize = 5;
const MOST_EVIDENCE: usize = 4;
pub(super) const SEVERITIES: [Severity; 3] = [Severity::Error, Severity::Warning, Severity::Info];

/// Unless `verbose`, an `info` gets only a sentence, and each rule only its first findings.
pub(crate) fn text(cluster: &Cluster, audit: &Audit, verbose: bool) -> String {
    let mut text = wrapped("", &heading(cluster, audit));
    let kind = |finding: &Finding| (finding.severity, finding.rule);
    let groups = audit.findings.chunk_by(|one, other| kind(one) == kind(other));
    if audit.findings.len() - audit.count(Severity::Info) > MOST_WITHOUT_SUMMARY {
        let problems = groups.clone().filter(|alike| alike[0].severity != Severity::Info);
        text.extend(problems.map(summary));
    }
    for alike in groups {
        let limit = if verbose { alike.len() } else { alike.len().min(MOST_SHOWN) };
        let (shown, rest) = alike.split_at(limit);
        let is_brief = !verbose && alike[0].severity == Severity::Info;
        if is_brief && audit.verdict() == AuditStatus::Findings {
            text.push('\n');
        }
        let show = |one| if is_brief { sentence(one) } else { in_full(one, verbose) };
        text.extend(shown.iter().map(show));
        if let Some(next) = rest.first() {
            let rule = next.rule.id();
            text += &format!("... and {} more [{rule}]; --full shows all.\n", rest.len());
        }
    }
    with_times(&cluster.clock, &text) + &caveats(cluster, &audit.warnings)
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

/// For findings of one rule and severity: how many there are, and what they are about.
fn summary(alike: &[Finding]) -> String {
    let names = alike.iter().map(|finding| &finding.names[0]).unique().collect_vec();
    let more = (names.len() > MOST_NAMED).then(|| format!("{} more", names.len() - MOST_NAMED));
    let names = listed(names.into_iter().take(MOST_NAMED).chain(&more));
    let count = counted(alike.len(), alike[0].severity.name());
    wrapped("  - ", &format!("{count} [{}]: {names}", alike[0].rule.id()))
}

fn sentence(finding: &Finding) -> String {
    wrapped(
        "",
        &format!("{}: {} [{}]", finding.severity.name(), finding.message, finding.rule.id()),
    )
}

fn in_full(finding: &Finding, verbose: bool) -> String {
    let mut text = format!("\n{}", sentence(finding));
    let all = finding.evidence.len();
    let shown = if verbose || all <= MOST_EVIDENCE + 1 { all } else { MOST_EVIDENCE };
    text.extend(finding.evidence[..shown].iter().map(|line| wrapped("  - ", line)));
    text.extend((shown < all).then(|| format!("  - ... and {} more.\n", all - shown)));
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
