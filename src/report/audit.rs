//! An audit as text, JSON and Prometheus metrics.

use itertools::Itertools;
use serde_json::json;

use super::frame::{caveats, document};
use super::{changes, counted, listed, wrapped};
use crate::audit::{Audit, Finding, RULES, Severity, Verdict};
use crate::cluster::Cluster;

/// A mail from cron shows this many findings of a rule.
const MOST_SHOWN: usize = 10;
const SEVERITIES: [Severity; 3] = [Severity::Error, Severity::Warning, Severity::Info];

/// An `info` is only a sentence, unless `verbose`.
pub(crate) fn text(cluster: &Cluster, audit: &Audit, verbose: bool) -> String {
    let mut text = wrapped("", &heading(cluster, audit));
    for alike in audit
        .findings
        .chunk_by(|one, other| (one.severity, one.rule) == (other.severity, other.rule))
    {
        let (shown, rest) =
            alike.split_at(if verbose { alike.len() } else { alike.len().min(MOST_SHOWN) });
        let is_brief = !verbose && alike[0].severity == Severity::Info;
        text.extend((is_brief && audit.verdict() == Verdict::Findings).then_some("\n"));
        text.extend(shown.iter().map(if is_brief { sentence } else { in_full }));
        text.extend(rest.first().map(|next| {
            format!("... and {} more [{}]; --verbose shows all.\n", rest.len(), next.rule.id())
        }));
    }
    text + &caveats(cluster, &audit.warnings)
}

fn heading(cluster: &Cluster, audit: &Audit) -> String {
    let counts =
        SEVERITIES.into_iter().filter(|&severity| audit.count(severity) > 0).map(|severity| {
            match severity {
                Severity::Info => format!("{} info", audit.count(severity)),
                _ => counted(audit.count(severity), severity.name()),
            }
        });
    let counts =
        listed(counts.chain((audit.silenced > 0).then(|| format!("{} silenced", audit.silenced))));
    let scope =
        format!("{}, with {}", cluster.name, counted(cluster.reservations.len(), "reservation"));
    let besides = if counts.is_empty() { String::new() } else { format!(" ({counts})") };
    match audit.verdict() {
        Verdict::Clean => format!("All is well on {scope}{besides}."),
        Verdict::Findings => format!("Found {counts} on {scope}."),
        Verdict::Unknown => {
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
        audit.verdict() == Verdict::Clean,
    )
}

/// The text format, without timestamps, which the textfile collector rejects.
pub(crate) fn prometheus(cluster: &Cluster, audit: &Audit) -> String {
    let by_severity = SEVERITIES
        .map(|severity| (label("severity", severity.name()), audit.count(severity) as i64));
    let by_rule = RULES.map(|rule| {
        let found = audit
            .findings
            .iter()
            .filter(|finding| finding.rule == rule && finding.severity != Severity::Info);
        (label("rule", rule.id()), found.count() as i64)
    });
    let labels = |finding: &Finding| {
        label("rule", finding.rule.id())
            + &label("severity", finding.severity.name())
            + &label("name", &finding.names[0])
    };
    let each = audit
        .findings
        .iter()
        .map(labels)
        .counts()
        .into_iter()
        .map(|(labels, count)| (labels, count as i64));
    let ending = cluster.reservations.iter().filter(|held| held.schedule.recurrence.is_none());
    let ends = ending.map(|held| (label("name", &held.name), held.schedule.end.epoch()));
    let only = |value: i64| vec![(String::new(), value)];
    let gauges = [
        ("audit_findings", "Findings by severity.", by_severity.to_vec()),
        ("audit_problems", "Errors and warnings by rule.", by_rule.to_vec()),
        ("audit_finding", "Findings about one reservation, node or job.", each.sorted().collect()),
        ("audit_silenced", "Findings that --ignore silenced.", only(audit.silenced as i64)),
        ("audit_complete", "1 if everything could be checked.", only(audit.is_complete.into())),
        (
            "audit_state_timestamp_seconds",
            "The time of the audited state.",
            only(cluster.now().epoch()),
        ),
        (
            "reservation_end_timestamp_seconds",
            "When a reservation that does not recur ends.",
            ends.collect(),
        ),
    ];
    let cluster = label("cluster", &cluster.name);
    let gauge = |(name, help, samples): (&str, &str, Vec<(String, i64)>)| {
        let samples = samples
            .iter()
            .map(|(labels, value)| format!("scarve_{name}{{{}{labels}}} {value}\n", &cluster[1..]));
        format!("# HELP scarve_{name} {help}\n# TYPE scarve_{name} gauge\n{}", samples.format(""))
    };
    gauges.into_iter().map(gauge).join("")
}

/// With the comma that goes before it.
fn label(key: &str, value: &str) -> String {
    format!(",{key}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}
