//! What Slurm does with one command, why, and what would work instead.
//!
//! The verdict comes from the model in `controller`. The causes of a refusal are found by asking
//! that model again with obstacles left out (`independent`). A fix is a changed command that the
//! model accepts. There is a module for each kind of command: `create`, `update`, `job` and
//! `extension`.

mod create;
mod extension;
mod independent;
mod job;
mod update;

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::cluster::{Cluster, Holding, NodeId, Rule, Schedule, Seconds, Time, Warning};
use crate::command::{JobLine, Line, Rejection, Typed};

use crate::deadline::Deadline;

/// The summary of a fix that only puts a faulty line right.
const MENDED: &str = "The same, mended";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SlurmVerdict {
    Accepted,
    Refused,
    #[default]
    Unknown,
}

/// Which kind of no it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    /// Not on the empty cluster either.
    Never,
    NotNow,
    /// The same can be had at the same time, by asking differently.
    Spelling,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Subject {
    #[default]
    Reservation,
    Update,
    Job,
    Extension,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Explanation {
    pub subject: Subject,
    pub verdict: SlurmVerdict,
    pub kind: Option<Kind>,
    /// The error is in Slurm's words.
    pub error: Option<String>,
    /// Slurm takes the job although it cannot run, and `error` is the reason that the queue shows.
    pub queued: bool,
    /// What the queue shows for a pending job.
    pub pending_reason: Option<String>,
    pub causes: Vec<Warning>,
    /// These are often suspected, and are not the cause here.
    pub ruled_out: Vec<Warning>,
    pub warnings: Vec<Warning>,
    pub holds: Option<Holds>,
    pub extension: Option<Extended>,
    pub fixes: Vec<Fix>,
}

/// What an accepted reservation or a running job holds.
#[derive(Clone, Debug)]
pub(crate) struct Holds {
    pub schedule: Schedule,
    pub whole_nodes: bool,
    pub nodes: BTreeMap<NodeId, Holding>,
    /// False where the ids turn on something that Slurm does not show.
    pub exact: bool,
}

/// What a new time limit comes to.
#[derive(Clone, Debug)]
pub(crate) struct Extended {
    pub end: Time,
    /// The reservations that the job would run into.
    pub reservations: Vec<String>,
    /// The latest end that meets no reservation, with its time limit. `None` if any end is
    /// harmless.
    pub harmless: Option<(Time, Seconds)>,
}

#[derive(Clone, Debug, serde::Serialize)]
pub(crate) struct Fix {
    pub summary: String,
    pub commands: Vec<String>,
}

impl Explanation {
    fn unknown(cause: Warning) -> Self {
        Self { causes: vec![cause], ..Self::default() }
    }

    /// Makes this a refusal if there are any rejections, and puts them before the other causes.
    /// Slurm reports only the first.
    fn rejected(mut self, rejections: &[Rejection]) -> Self {
        let Some(first) = rejections.first() else { return self };
        let others = if self.verdict == SlurmVerdict::Refused { self.causes } else { Vec::new() };
        self.causes = rejections
            .iter()
            .map(|rejection| rejection.cause.clone())
            .chain(others)
            .unique()
            .collect();
        Self {
            verdict: SlurmVerdict::Refused,
            error: Some(first.error.clone()),
            queued: false,
            holds: None,
            extension: None,
            ..self
        }
    }

    /// Adds a warning if the cluster's release is not a verified one.
    fn on_release(mut self, cluster: &Cluster) -> Self {
        let release = Some(cluster.release).filter(|release| !release.is_verified());
        self.warnings.extend(release.map(|release| Rule::UnverifiedRelease.says(release.caveat())));
        self
    }

    /// The `DebugFlags` under which slurmctld logs what the causes rest on.
    pub fn debug_flags(&self) -> Vec<&'static str> {
        let for_cause = |cause: &Warning| -> &[&str] {
            match cause.rule {
                Rule::TimeOverlap
                | Rule::OverlapAndMaint
                | Rule::WholeOverPartial
                | Rule::NodeState
                | Rule::EndPlusOne => &["Reservation"],
                Rule::NothingMeansAll | Rule::NoCoreCount | Rule::AbsentFeature
                    if self.subject == Subject::Reservation =>
                {
                    &["Reservation"]
                }
                Rule::DefaultMemory
                | Rule::PartitionLimits
                | Rule::CoresNotCpus
                | Rule::ExclusiveMultipliesMemory => &["SelectType"],
                Rule::JobsAtStart | Rule::MultiNode => &["Reservation", "SelectType"],
                Rule::DefCpuPerGpu
                | Rule::SocketFit
                | Rule::RestrictedCores
                | Rule::GresLines
                | Rule::TypedAndUntyped => &["SelectType", "Gres"],
                Rule::TrialJob | Rule::NodeLayout | Rule::JobShape | Rule::TasksPerSocket => {
                    &["SelectType"]
                }
                _ => &[],
            }
        };
        self.causes
            .iter()
            .filter(|_| self.verdict == SlurmVerdict::Refused)
            .flat_map(for_cause)
            .copied()
            .unique()
            .collect()
    }
}

/// The pending jobs, which are read only when a command bears on them.
pub(crate) trait Queue {
    fn find(&self, id: &str) -> Option<JobLine>;
    fn all(&self) -> Vec<JobLine>;
}

/// Explains a typed line. If it has faults, the fixes start from what was most likely meant.
pub(crate) fn of_line(
    cluster: &Cluster,
    line: &Line,
    queue: &dyn Queue,
    deadline: Deadline,
) -> Explanation {
    let has_faults = !line.faults.is_empty();
    let as_pending = match &line.command {
        Typed::Extend(extension) => queue
            .find(&extension.job)
            .map(|job| Typed::Submit(extension::applied_to_pending(cluster, extension, job))),
        _ => None,
    };
    let command = as_pending.as_ref().unwrap_or(&line.command);
    let mut explanation = match command {
        Typed::Beyond(cause) => Explanation::unknown(cause.clone()),
        _ if !line.understood => Explanation::default(),
        Typed::Create(create) => create::explain(cluster, create, has_faults, deadline),
        Typed::Update(update) => update::explain(cluster, update, queue, has_faults),
        Typed::Submit(job) => job::explain(cluster, job, has_faults),
        Typed::Extend(extension) => extension::explain(cluster, extension, has_faults),
    };
    explanation.subject = match command {
        Typed::Create(_) | Typed::Beyond(_) => Subject::Reservation,
        Typed::Update(_) => Subject::Update,
        Typed::Submit(_) => Subject::Job,
        Typed::Extend(_) => Subject::Extension,
    };
    if line.faults.iter().any(|fault| fault.cause.rule == Rule::CoresOnly) {
        explanation.kind = Some(Kind::Never);
        for fix in &mut explanation.fixes {
            let rest = if fix.summary == format!("{MENDED}.") { "" } else { &fix.summary };
            fix.summary =
                format!("Without what this release cannot reserve. {rest}").trim_end().to_owned();
        }
    } else if has_faults && explanation.verdict != SlurmVerdict::Refused {
        explanation.kind = Some(Kind::Spelling);
    }
    explanation.on_release(cluster).rejected(&line.faults)
}

/// Explains a job that waits in the queue.
pub(crate) fn of_pending(cluster: &Cluster, job: &JobLine) -> Explanation {
    Explanation { subject: Subject::Job, ..job::explain(cluster, job, false) }.on_release(cluster)
}

/// Explains a job of the state. Returns `None` if the job is neither running nor pending.
pub(crate) fn of_job(cluster: &Cluster, id: &str, queue: &dyn Queue) -> Option<Explanation> {
    if let Some(job) = queue.find(id) {
        return Some(of_pending(cluster, &job));
    }
    let job = extension::find(cluster, id)?;
    let nodes = job.shares.iter().map(|share| {
        (share.node, Holding { cores: share.cores.clone(), gpus: share.gpus.clone() })
    });
    let holds = Holds {
        schedule: Schedule::once(job.start, job.end),
        whole_nodes: false,
        nodes: nodes.collect(),
        exact: true,
    };
    let warnings = extension::warnings(cluster, job, job.end);
    Some(Explanation {
        subject: Subject::Job,
        verdict: SlurmVerdict::Accepted,
        holds: Some(holds),
        warnings,
        ..Explanation::default()
    })
}
