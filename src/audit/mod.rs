//! Finds existing reservations that are not what they seem.
//!
//! [`Auditor::audit`] runs the checks. Each has a file with a function `check`, which adds its
//! [`Finding`]s to a log and words their fixes. `remake` gets the fixes that need the planner. A
//! new rule has to be listed in [`RULES`] and in `docs/audit.md`.

mod clashes;
mod drift;
mod expiry;
mod idle;
mod intruders;
mod lasting;
mod leaks;
mod memory;
mod nodes;
mod owners;
mod queue;
mod remains;
mod remake;
mod sharing;
mod starved;
mod stranded;

use serde::Serialize;

use crate::cluster::{Cluster, Flag, GapStatus, Reservation, Rule, Seconds, Time, Topic, Warning};
use crate::command::{JobLine, Remedy};
use crate::deadline::Deadline;
use crate::request::Batch;
use crate::wording::{licenses_in_words, listed};

/// Fixes are worked out only within this share of the time limit.
const SHARE_FOR_FIXES: f64 = 0.6;

/// The rules that findings cite, in the order in which they are shown.
pub(crate) const RULES: [Rule; 36] = [
    Rule::UnfinishedChange,
    Rule::ExtensionIgnoresReservations,
    Rule::DoubleBooked,
    Rule::WholeOverPartial,
    Rule::TimeOverlap,
    Rule::InfiniteIsAYear,
    Rule::ExpiryKills,
    Rule::PurgeComp,
    Rule::NodeState,
    Rule::PartitionAccess,
    Rule::PartitionIsALabel,
    Rule::PartitionLimits,
    Rule::AccountingLimits,
    Rule::ExclusivePartition,
    Rule::ExclusiveUser,
    Rule::TopologySpan,
    Rule::JobShape,
    Rule::OverTimeLimit,
    Rule::MemoryNotHeld,
    Rule::GpuHoldByRelease,
    Rule::GresLines,
    Rule::TypedAndUntyped,
    Rule::GpuCountOnly,
    Rule::SharedGpus,
    Rule::LayoutUnknown,
    Rule::OversubscribeInside,
    Rule::Drift,
    Rule::StarvesJob,
    Rule::IdleReservation,
    Rule::StrandedGpus,
    Rule::NodeOutsideTopology,
    Rule::ExclusiveMultipliesMemory,
    Rule::AbsentFeature,
    Rule::SharedNode,
    Rule::AccessUnknown,
    Rule::PullForward,
];

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Severity {
    /// It does harm now, or certainly will.
    Error,
    Warning,
    /// It was intended, or is far off, or cannot be told.
    Info,
}

impl Severity {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    /// What it is about, and then anything else by which it can be silenced.
    pub names: Vec<String>,
    pub message: String,
    pub evidence: Vec<String>,
    /// Alternatives, the gentlest first.
    pub fixes: Vec<Remedy>,
}

impl Finding {
    fn new(rule: Rule, severity: Severity, name: &str, message: String) -> Self {
        Self {
            rule,
            severity,
            names: vec![name.to_owned()],
            message,
            evidence: Vec::new(),
            fixes: Vec::new(),
        }
    }

    fn with_names(mut self, names: impl IntoIterator<Item = impl ToString>) -> Self {
        self.names.extend(names.into_iter().map(|name| name.to_string()));
        self
    }

    fn with_evidence(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }
}

/// One `--ignore`.
#[derive(Clone, Debug)]
pub(crate) struct Silence {
    pub rule: Rule,
    /// Empty for all of the rule's findings.
    pub names: Vec<String>,
}

impl Silence {
    fn covers(&self, finding: &Finding) -> bool {
        self.rule == finding.rule
            && (self.names.is_empty() || finding.names.iter().any(|name| self.names.contains(name)))
    }
}

#[derive(Debug)]
pub(crate) struct Audit {
    pub findings: Vec<Finding>,
    pub silenced: usize,
    /// False if the state hides something that a check needs, or time ran out.
    pub is_complete: bool,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum AuditStatus {
    Clean,
    Findings,
    Unknown,
}

impl Audit {
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    pub fn verdict(&self) -> AuditStatus {
        if self.count(Severity::Info) < self.findings.len() {
            AuditStatus::Findings
        } else if self.is_complete {
            AuditStatus::Clean
        } else {
            AuditStatus::Unknown
        }
    }
}

/// Everything that the checks look at.
#[derive(Clone, Copy)]
pub(crate) struct Auditor<'a> {
    pub cluster: &'a Cluster,
    pub pending: &'a [JobLine],
    pub batch: Option<&'a Batch>,
    pub silences: &'a [Silence],
    /// How long before its end a lasting reservation is warned of.
    pub notice: Seconds,
    pub wants_fixes: bool,
    pub deadline: Deadline,
}

/// Takes findings from the checks. Fixes can need the planner, so they are worked out only for
/// those that are shown.
struct FindingLog<'a> {
    auditor: Auditor<'a>,
    audit: Audit,
    /// After this no fix is worked out, so that the checks have the rest of the time.
    fix_deadline: Deadline,
    lacks_fixes: bool,
}

impl FindingLog<'_> {
    fn add(&mut self, finding: Finding, fixes: impl FnOnce() -> Vec<Remedy>) {
        if self.auditor.silences.iter().any(|silence| silence.covers(&finding)) {
            self.audit.silenced += 1;
        } else {
            let is_late = self.auditor.wants_fixes && self.fix_deadline.has_passed();
            self.lacks_fixes |= is_late;
            let fixes = if self.auditor.wants_fixes && !is_late { fixes() } else { Vec::new() };
            self.audit.findings.push(Finding { fixes, ..finding });
        }
    }
}

impl<'a> Auditor<'a> {
    pub fn audit(self) -> Audit {
        let audit = Audit {
            findings: Vec::new(),
            silenced: 0,
            is_complete: self.sees_all(),
            warnings: Vec::new(),
        };
        let fix_deadline = self.deadline.share(SHARE_FOR_FIXES);
        let mut log = FindingLog { auditor: self, audit, fix_deadline, lacks_fixes: false };
        let checks = [
            remains::check,
            queue::check,
            intruders::check,
            clashes::check,
            expiry::check,
            nodes::check,
            owners::check,
            memory::check,
            leaks::check,
            sharing::check,
            drift::check,
            stranded::check,
            starved::check,
            idle::check,
        ];
        for check in self.in_time(checks) {
            check(self, &mut log);
        }
        let mut audit = log.audit;
        audit.findings.sort_by_key(|finding| {
            (finding.severity, RULES.iter().position(|&rule| rule == finding.rule))
        });
        if self.deadline.has_passed() {
            audit.is_complete = false;
            let message = "time ran out before everything was checked. Raise --time-limit.";
            audit.warnings.push(Rule::NotModelled.says(message));
        } else if log.lacks_fixes {
            let message = "time ran short, so some fixes are missing. Raise --time-limit.";
            audit.warnings.push(Rule::NotModelled.says(message));
        }
        audit
    }

    /// The items, until the time is up. Every long loop of a check goes through this.
    fn in_time<T>(self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        let deadline = self.deadline;
        items.into_iter().take_while(move |_| !deadline.has_passed())
    }

    /// Whether the state shows everything that the checks need.
    fn sees_all(self) -> bool {
        let has_dynamic_nodes =
            || self.cluster.nodes.iter().any(|node| node.state.contains("DYNAMIC"));
        !self.cluster.gaps.iter().any(|gap| match gap.topic {
            Topic::PrivateDataHides | Topic::Truncated | Topic::Reservations | Topic::Jobs => {
                gap.status == GapStatus::Missing
            }
            Topic::Topology => has_dynamic_nodes(),
            _ => false,
        })
    }

    /// The reservations that are there to run jobs in, which maintenance and placeholders are not.
    fn job_reservations(self) -> impl Iterator<Item = &'a Reservation> {
        let is_for_jobs = |reservation: &&Reservation| {
            !reservation.has(Flag::Maintenance) && !reservation.is_placeholder()
        };
        self.in_time(&self.cluster.reservations)
            .filter(is_for_jobs)
            .filter(|reservation| !reservation.nodes.is_empty())
    }

    /// Whether scarve made it. On a release without comments, the only signs are the request file
    /// and scarve's own end for `permanent`.
    fn was_planned(self, reservation: &Reservation) -> bool {
        let looks_planned = || {
            self.request_in_file(reservation).is_some()
                || reservation.schedule.end == Time::PERMANENT
        };
        reservation.comment.is_some() || (!self.cluster.release.has_comments() && looks_planned())
    }

    fn is_active(self, reservation: &Reservation) -> bool {
        reservation.schedule.covers(self.cluster.now(), &self.cluster.clock)
    }

    /// The pending jobs that name the reservation, and that nobody holds back.
    fn waiting_for(self, reservation: &'a Reservation) -> impl Iterator<Item = &'a JobLine> {
        self.pending.iter().filter(|job| job.names(&reservation.name) && !job.is_held())
    }

    /// Whether a running or a pending job names the reservation.
    fn is_in_use(self, reservation: &Reservation) -> bool {
        self.cluster.jobs.iter().any(|job| job.runs_in(&reservation.name))
            || self.pending.iter().any(|job| job.names(&reservation.name))
    }

    /// A fix that is one `scontrol update` of the reservation.
    fn updating(self, reservation: &Reservation, summary: String, line: String) -> Remedy {
        let (name, release) = (&reservation.name, self.cluster.release);
        let remedy = Remedy::new(summary, [line]);
        match release.refuses_updates_with_jobs() && self.is_in_use(reservation) {
            true => remedy.with_effect(format!(
                "Slurm {release} refuses this until {name} has no running or pending job. 23.11.5 \
                 corrects that."
            )),
            false => remedy,
        }
    }

    /// Writes a line of evidence such as `gw has n[1-2], permanent.`
    fn describe(self, reservation: &Reservation) -> String {
        let cluster = self.cluster;
        let when = cluster.clock.say_schedule(&reservation.current(&cluster.clock));
        let nodes = cluster.nodes.hostlist(reservation.nodes.iter().copied());
        let part = if reservation.is_whole() { "" } else { "part of " };
        let nodes = (!nodes.is_empty()).then(|| format!("{part}{nodes}"));
        let licenses = reservation.licenses();
        let licenses = (!licenses.is_empty()).then(|| licenses_in_words(&licenses));
        match listed(nodes.into_iter().chain(licenses)) {
            held if held.is_empty() => format!("{} has no nodes, {when}.", reservation.name),
            held => format!("{} has {held}, {when}.", reservation.name),
        }
    }
}

/// Returns the name if there is just one, since silencing one of several must not silence the rest.
fn only_name<T: PartialEq>(names: impl IntoIterator<Item = T>) -> Option<T> {
    let mut names = names.into_iter();
    names.next().filter(|first| names.all(|other| other == *first))
}
