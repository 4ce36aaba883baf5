//! How the history's jobs would have fared in a scenario.

use serde::Serialize;

use crate::cluster::Cluster;
use crate::deadline::Deadline;
use crate::plan::{Outcome, Plan};
use crate::request::Batch;
use crate::request::study::{WaitTarget, WaitingJobs};
use crate::workload::replay::{Addition, Workload, supply};
use crate::workload::waits::{Figures, Run, Waits, rounded};

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct ScenarioWaits {
    #[serde(flatten)]
    pub all: Figures,
    pub gpu_jobs: Waits,
    /// False where the requests have no placement, so that the jobs have the cluster to themselves.
    pub with_requests: bool,
    /// The share of its jobs that start within the wait which `buy` aims at.
    pub within_target: Option<f64>,
}

/// There is no answer if time runs out.
pub(super) fn of(
    workload: &Workload<'_>,
    cluster: &Cluster,
    batch: &Batch,
    plan: &Plan,
    target: Option<WaitTarget>,
    deadline: Deadline,
) -> Option<ScenarioWaits> {
    let addition = match &plan.outcome {
        Outcome::Placed(placed) => {
            Some(Addition { cluster, batch, placements: &placed.placements })
        }
        _ => None,
    };
    let runs = workload.runs(cluster, addition, deadline)?;
    let runs_of = |jobs: WaitingJobs| {
        runs.iter().copied().filter(move |run| jobs == WaitingJobs::All || run.job.tres.gpus > 0)
    };
    let within_target = target.map(|target| {
        let is_in_time = |run: &Run<'_>| run.wait().is_some_and(|wait| wait <= target.within);
        match runs_of(target.jobs).count() {
            0 => 1.0,
            all => rounded(runs_of(target.jobs).filter(is_in_time).count() as f64 / all as f64),
        }
    });
    let supply = supply(cluster, cluster.nodes.ids());
    Some(ScenarioWaits {
        all: Figures::of(runs.iter().copied(), supply, workload.period(&runs)),
        gpu_jobs: Waits::of(runs_of(WaitingJobs::Gpu)),
        with_requests: addition.is_some(),
        within_target,
    })
}
