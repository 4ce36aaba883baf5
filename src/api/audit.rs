//! Auditing the reservations that a cluster has.

use std::num::NonZeroUsize;
use std::time::Duration;

use super::values::DEFAULT_TIME_LIMIT;
use super::{Error, Fix, State};
use crate::audit::{self, Auditor, RULES, Silence};
use crate::cluster::time::DAY;
use crate::cluster::{Cluster, Seconds, hostlist};
use crate::command::Remedy;
use crate::deadline::Deadline;
use crate::input::commands::queued_jobs;
use crate::input::{self, InputError, Purpose, Source, suggestion};
use crate::report::{audit as report, metrics};

/// The flags of `scarve audit`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AuditOptions {
    /// After this long the checks that are left are skipped. The default is 30 seconds.
    pub time_limit: Duration,
    /// The findings to silence, each as `RULE` or `RULE:NAME`, as `--ignore` takes them.
    pub ignore: Vec<String>,
    /// How many days ahead a long reservation's end is warned of. The default is 30.
    pub expiry_days: u16,
    /// Works out the fixes, which can take a plan each. It is on by default.
    pub fixes: bool,
}

impl Default for AuditOptions {
    fn default() -> Self {
        Self { time_limit: DEFAULT_TIME_LIMIT, ignore: Vec::new(), expiry_days: 30, fixes: true }
    }
}

impl State {
    /// Finds the reservations that are no longer what they seem.
    pub fn audit(&self, options: &AuditOptions) -> Result<Audit<'_>, Error> {
        self.audit_source(None, options).map_err(Error)
    }

    /// The same, and also finds how the cluster differs from the text of a request file. Errors
    /// call it `name`.
    pub fn audit_against(
        &self,
        name: &str,
        requests: &str,
        options: &AuditOptions,
    ) -> Result<Audit<'_>, Error> {
        self.audit_source(Some(&Source::new(name, requests)), options).map_err(Error)
    }

    pub(crate) fn audit_source(
        &self,
        requests: Option<&Source>,
        options: &AuditOptions,
    ) -> Result<Audit<'_>, InputError> {
        let cluster = &self.cluster;
        let deadline = Deadline::after(options.time_limit);
        let silences: Result<Vec<Silence>, String> =
            options.ignore.iter().map(|text| silence(text)).collect();
        let silences = silences.map_err(|cause| InputError::new("--ignore", cause))?;
        let entries = requests.map(|source| input::read_entries(source, cluster, Purpose::Audit));
        let entries = entries.transpose()?;
        let auditor = Auditor {
            cluster,
            pending: &queued_jobs(&self.queue, cluster),
            batch: entries.as_ref().map(|entries| &entries.batch),
            silences: &silences,
            notice: Seconds(i64::from(options.expiry_days) * DAY.0),
            wants_fixes: options.fixes,
            deadline,
        };
        Ok(Audit { cluster, result: auditor.audit() })
    }
}

/// Reads `RULE` or `RULE:NAME`.
pub(crate) fn silence(text: &str) -> Result<Silence, String> {
    let (id, names) = text.split_once(':').map_or((text, None), |(id, names)| (id, Some(names)));
    let rule = RULES.into_iter().find(|rule| rule.id() == id).ok_or_else(|| {
        format!("audits have no rule `{id}`{}", suggestion(id, RULES.map(|rule| rule.id())))
    })?;
    let names = match names {
        None => Vec::new(),
        Some("") => return Err("expected a name after the colon".into()),
        Some(list) => {
            // A reservation's name need not be a hostlist, so the text also counts as it is.
            let mut names = hostlist::expand(list).unwrap_or_default();
            names.push(list.to_owned());
            names
        }
    };
    Ok(Silence { rule, names })
}

/// What an audit found.
#[derive(Debug)]
pub struct Audit<'a> {
    cluster: &'a Cluster,
    result: audit::Audit,
}

/// An audit in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AuditVerdict {
    /// Everything was checked, and there is no error or warning.
    Clean,
    /// There is an error or a warning.
    Findings,
    /// Nothing was found, but not everything could be checked.
    Unknown,
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// It does harm now, or certainly will.
    Error,
    /// It can do harm.
    Warning,
    /// It was intended, is far off, or cannot be told.
    Info,
}

/// One thing that an audit found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The id under which `docs/audit.md` lists it.
    pub rule: &'static str,
    /// How much it matters.
    pub severity: Severity,
    /// What it is about, and then any other names by which it can be silenced.
    pub names: Vec<String>,
    /// What is wrong, in words that can change between releases.
    pub message: String,
    /// Alternatives, the gentlest first. The JSON also has their conf lines and side effects.
    pub fixes: Vec<Fix>,
}

impl Finding {
    fn of(finding: &audit::Finding) -> Self {
        let fix = |remedy: &Remedy| Fix {
            summary: remedy.summary.clone(),
            commands: remedy.commands.clone(),
        };
        Self {
            rule: finding.rule.id(),
            severity: match finding.severity {
                audit::Severity::Error => Severity::Error,
                audit::Severity::Warning => Severity::Warning,
                audit::Severity::Info => Severity::Info,
            },
            names: finding.names.clone(),
            message: finding.message.clone(),
            fixes: finding.fixes.iter().map(fix).collect(),
        }
    }
}

impl Audit<'_> {
    /// The audit in one word.
    pub fn verdict(&self) -> AuditVerdict {
        match self.result.verdict() {
            audit::AuditStatus::Clean => AuditVerdict::Clean,
            audit::AuditStatus::Findings => AuditVerdict::Findings,
            audit::AuditStatus::Unknown => AuditVerdict::Unknown,
        }
    }

    /// The findings that are not silenced, the most severe first.
    pub fn findings(&self) -> Vec<Finding> {
        self.result.findings.iter().map(Finding::of).collect()
    }

    /// What `scarve audit` prints.
    pub fn to_text(&self) -> String {
        report::text(self.cluster, &self.result, false)
    }

    /// What `scarve audit --verbose` prints on standard output.
    pub fn to_full_text(&self) -> String {
        report::text(self.cluster, &self.result, true)
    }

    /// What `scarve audit --format json` prints.
    pub fn to_json(&self) -> String {
        report::json(self.cluster, &self.result)
    }

    /// What `scarve audit --format script --fix NUMBER` prints. Fixes are counted from 1.
    pub fn to_script(&self, fix: NonZeroUsize) -> String {
        report::script(self.cluster, &self.result, fix.get())
    }

    /// What `scarve audit --format prometheus` prints.
    pub fn to_prometheus(&self) -> String {
        metrics::prometheus(self.cluster, &self.result)
    }
}
