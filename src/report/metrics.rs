//! Prometheus metrics, and an audit as such.

use std::fmt;

use itertools::Itertools;

use super::audit::SEVERITIES;
use crate::audit::{Audit, Finding, RULES, Severity};
use crate::cluster::Cluster;

type Labels<'a> = Vec<(&'static str, &'a str)>;

pub(super) struct Gauge<'a, Value = i64> {
    /// It is left out if it is empty.
    pub cluster: &'a str,
    pub name: &'static str,
    pub help: &'static str,
    pub samples: Vec<(Labels<'a>, Value)>,
}

/// The samples have no timestamps, because node_exporter's textfile collector rejects those.
pub(crate) fn prometheus(cluster: &Cluster, audit: &Audit) -> String {
    let gauge = |name, help, samples| Gauge { cluster: &cluster.name, name, help, samples };
    let only = |value: i64| vec![(Labels::new(), value)];
    let gauges = [
        gauge("audit_findings", "Findings by severity.", by_severity(audit)),
        gauge("audit_problems", "Errors and warnings by rule.", by_rule(audit)),
        gauge("audit_finding", "Findings about one reservation, node or job.", by_name(audit)),
        gauge("audit_silenced", "Findings that --ignore silenced.", only(audit.silenced as i64)),
        gauge(
            "audit_complete",
            "1 if everything could be checked.",
            only(audit.is_complete.into()),
        ),
        gauge(
            "audit_state_timestamp_seconds",
            "The time of the audited state.",
            only(cluster.now().epoch()),
        ),
        gauge(
            "reservation_end_timestamp_seconds",
            "When a reservation that does not recur ends.",
            ends(cluster),
        ),
    ];
    gauges.iter().join("")
}

fn by_severity(audit: &Audit) -> Vec<(Labels<'_>, i64)> {
    let sample =
        |severity: Severity| (vec![("severity", severity.name())], audit.count(severity) as i64);
    SEVERITIES.map(sample).into()
}

/// Every rule has a sample, so that an alert sees a problem end.
fn by_rule(audit: &Audit) -> Vec<(Labels<'_>, i64)> {
    let problems = audit.findings.iter().filter(|finding| finding.severity != Severity::Info);
    let count = |rule| problems.clone().filter(|finding| finding.rule == rule).count() as i64;
    RULES.map(|rule| (vec![("rule", rule.id())], count(rule))).into()
}

fn by_name(audit: &Audit) -> Vec<(Labels<'_>, i64)> {
    fn labels(finding: &Finding) -> Labels<'_> {
        vec![
            ("rule", finding.rule.id()),
            ("severity", finding.severity.name()),
            ("name", &finding.names[0]),
        ]
    }
    let counts = audit.findings.iter().map(labels).counts();
    counts.into_iter().map(|(labels, count)| (labels, count as i64)).sorted().collect()
}

fn ends(cluster: &Cluster) -> Vec<(Labels<'_>, i64)> {
    let ending = cluster.reservations.iter().filter(|held| held.schedule.recurrence.is_none());
    ending.map(|held| (vec![("name", held.name.as_str())], held.schedule.end.epoch())).collect()
}

impl<Value: fmt::Display> fmt::Display for Gauge<'_, Value> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cluster, name, help, samples } = self;
        writeln!(out, "# HELP scarve_{name} {help}")?;
        writeln!(out, "# TYPE scarve_{name} gauge")?;
        for (labels, value) in samples {
            let labels_of_all = Some(("cluster", *cluster)).filter(|_| !cluster.is_empty());
            let labels = labels_of_all.into_iter().chain(labels.iter().copied());
            let labels = labels.map(|(key, text)| format!("{key}=\"{}\"", escaped(text))).join(",");
            let braced = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
            writeln!(out, "scarve_{name}{braced} {value}")?;
        }
        Ok(())
    }
}

fn escaped(label: &str) -> String {
    label.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}
