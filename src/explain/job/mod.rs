//! `sbatch`, `srun`, `salloc` and pending jobs: whether this shape can ever run here. The queue is
//! not predicted.

mod delays;
mod fixes;

use itertools::Itertools;

use super::{Explanation, Kind, SlurmVerdict, independent};
use crate::cluster::{Cluster, Rule, Warning};
use crate::command::{JobLine, Origin, Script, submission_failed};
use crate::controller::job::{Bar, Response, UNAVAILABLE, causes};
use crate::controller::{FitLimit, Submission};

pub(super) fn explain(cluster: &Cluster, job: &JobLine, has_faults: bool) -> Explanation {
    match job.reservation.as_deref().filter(|list| list.contains(',')) {
        Some(list) => in_any_of(cluster, job, list, has_faults),
        None => in_one(cluster, job, has_faults),
    }
}

/// A job with a list of reservations has to be admitted to all of them, and runs in one. It is not
/// sent to their partitions.
fn in_any_of(cluster: &Cluster, job: &JobLine, list: &str, has_faults: bool) -> Explanation {
    let partitions =
        Submission::all(cluster, job).iter().map(|one| one.partition.name.clone()).collect_vec();
    let each = list.split(',').map(|name| {
        let reservation = Some(name.to_owned());
        in_one(
            cluster,
            &JobLine { reservation, partitions: partitions.clone(), ..job.clone() },
            has_faults,
        )
    });
    let rank = |one: &Explanation| match one.verdict {
        _ if one.error.as_ref().is_some_and(|error| error.contains("Access denied")) => 0,
        SlurmVerdict::Accepted => 1,
        SlurmVerdict::Unknown => 2,
        SlurmVerdict::Refused => 4 - usize::from(one.queued),
    };
    each.min_by_key(rank).unwrap_or_default()
}

fn in_one(cluster: &Cluster, job: &JobLine, has_faults: bool) -> Explanation {
    let submissions = Submission::all(cluster, job);
    let mut by_partition =
        submissions.iter().map(|submission| (submission, bars(submission))).collect_vec();
    let mut explanation = Explanation { warnings: caveats(cluster, job), ..Explanation::default() };
    if let Some((submission, _)) = by_partition.iter().find(|(_, bars)| bars.is_empty()) {
        explanation.verdict = SlurmVerdict::Accepted;
        explanation
            .warnings
            .splice(..0, delays::of(submission).into_iter().chain(unchecked(submission)));
    } else {
        let mut bars = by_partition.drain(..).flat_map(|(_, bars)| bars).collect_vec();
        let has_no_partition = bars.is_empty();
        bars.extend(has_no_partition.then(|| {
            let cause = Rule::PartitionIsALabel
                .says("it names no partition, and the cluster has no default one.");
            Bar::lasting(
                cause,
                Response::Error("No partition specified or system default partition"),
            )
        }));
        let error = bars
            .iter()
            .find(|bar| matches!(bar.response, Response::Error(_)))
            .unwrap_or(&bars[0])
            .response
            .clone();
        let (error, queued) = match (&job.origin, error) {
            (Origin::Queue { reason, .. }, _) => (reason.clone(), true),
            (Origin::Typed { program, .. }, Response::Error(text)) => {
                (Some(format!("{}{text}", submission_failed(program))), false)
            }
            (_, Response::Reason(reason)) => (Some(reason), true),
        };
        explanation.error = error;
        explanation.queued = queued;
        explanation.kind = Some(if has_no_partition {
            Kind::Spelling
        } else if bars.iter().all(|bar| bar.passes) {
            Kind::NotNow
        } else {
            Kind::Never
        });
        explanation.causes = bars.into_iter().map(|bar| bar.cause).unique().collect();
        explanation.verdict = SlurmVerdict::Refused;
    }
    if let Origin::Queue { reason, .. } = &job.origin {
        explanation.pending_reason.clone_from(reason);
    }
    explanation.fixes = fixes::search(cluster, job, &explanation, has_faults);
    match doubt(cluster, job, explanation.verdict) {
        Some(doubt) => {
            Explanation { warnings: explanation.warnings, ..Explanation::unknown(doubt) }
        }
        None => explanation,
    }
}

/// An option that is not modelled can only be one more obstacle, unless it changes what the others
/// mean.
fn doubt(cluster: &Cluster, job: &JobLine, verdict: SlurmVerdict) -> Option<Warning> {
    let widens = |option: &&String| {
        ["-O", "--overc", "-M", "--clusters", "-S", "--core-spec"]
            .iter()
            .any(|start| option.starts_with(start))
    };
    let is_odd = job
        .constraint
        .as_ref()
        .filter(|constraint| constraint.counts_nodes() || constraint.must_match());
    let odd = is_odd.filter(|_| {
        verdict == SlurmVerdict::Accepted
            && Submission::all(cluster, job).iter().any(|found| found.node_range().0 > 1)
    });
    let option = job
        .unmodelled
        .iter()
        .find(|option| verdict == SlurmVerdict::Accepted || widens(option))
        .cloned();
    let selector = Some(&cluster.settings.selector)
        .filter(|_| !cluster.settings.shares_nodes())
        .map(|plugin| format!("SelectType={plugin}"));
    let layout = || match verdict {
        SlurmVerdict::Accepted => {
            Submission::all(cluster, job).iter().find_map(unmodelled_layout).map(str::to_owned)
        }
        _ => None,
    };
    let what = option
        .or(odd.map(|constraint| format!("--constraint={constraint}")))
        .or(selector)
        .or_else(layout);
    let doubt = what.map(|what| {
        Rule::NotModelled
            .says(format!("{what} can decide whether the job fits, and is not modelled."))
    });
    doubt.or_else(|| Submission::all(cluster, job).iter().find_map(Submission::resource_doubt))
}

fn unmodelled_layout(submission: &Submission<'_>) -> Option<&'static str> {
    if binds_erratically(submission) {
        return Some(
            "Enforced binding under CR_ONE_TASK_PER_CORE, with tasks that leave part of a core \
             unused,",
        );
    }
    may_spread_to_unpaid_sockets(submission).then_some(
        "How tasks are dealt over sockets, when CR_Socket charges memory per CPU for whole \
         sockets,",
    )
}

/// Slurm accepts such a job, and leaves it pending if its tasks land on more sockets than memory
/// pays for.
fn may_spread_to_unpaid_sockets(submission: &Submission<'_>) -> bool {
    submission.tasks() > submission.node_range().0
        && submission.partition.nodes.iter().any(|node| {
            submission.cores_of_paid_sockets(&submission.cluster.nodes[node]).is_some()
                && submission.capacity_of(node, FitLimit::LASTING).is_some()
        })
}

/// Slurm refuses many such jobs on an idle node, and each release refuses different ones.
fn binds_erratically(submission: &Submission<'_>) -> bool {
    let Submission { cluster, job, partition } = *submission;
    let cpus = submission.cpus_per_task();
    let gpus = job.gpus.as_ref().map_or(0, |(_, gpus)| gpus.count);
    cluster.settings.one_task_per_core
        && submission.enforces_binding()
        && submission.cpus_per_gpu().is_none()
        && (cpus, gpus) != (1, 1)
        && partition
            .nodes
            .iter()
            .any(|node| !cpus.is_multiple_of(cluster.nodes[node].cpus_per_core()))
}

fn caveats(cluster: &Cluster, job: &JobLine) -> Vec<Warning> {
    let settings = &cluster.settings;
    let script = match &job.origin {
        Origin::Typed { script: Script::Missing(path), .. } => {
            Some(format!("{path} cannot be read here, so its #SBATCH lines are not counted."))
        }
        _ => None,
    };
    let plugins =
        settings.submit_plugins.as_ref().filter(|_| matches!(job.origin, Origin::Typed { .. }));
    let plugins =
        plugins.map(|plugins| format!("JobSubmitPlugins={plugins} can change or reject any job."));
    [script, plugins].into_iter().flatten().map(|message| Rule::NotModelled.says(message)).collect()
}

/// What the state leaves open about a job that nothing is known to bar.
fn unchecked(submission: &Submission<'_>) -> Vec<Warning> {
    let mut doubts = submission.check().doubts;
    let is_typed_by_someone = submission.job.id().is_none() && submission.job.user.is_some();
    doubts.extend(submission.reservation_doubt().filter(|_| is_typed_by_someone));
    if submission.job.user.is_none() && doubts.iter().any(|doubt| doubt.rule == Rule::AccessUnknown)
    {
        doubts.push(Rule::AccessUnknown.says("--uid=USER or `sudo -u USER` says who submits."));
    }
    doubts
}

fn can_run(cluster: &Cluster, job: &JobLine) -> bool {
    Submission::all(cluster, job).iter().any(|submission| {
        submission.check().bars.is_empty()
            && submission.stacking_bar().is_none()
            && submission.resource_doubt().is_none()
            && submission.fits(FitLimit::LASTING)
            && unmodelled_layout(submission).is_none()
    })
}

/// Returns everything that keeps the job from ever running in this partition.
fn bars(submission: &Submission<'_>) -> Vec<Bar> {
    let Submission { cluster, job, partition } = *submission;
    let mut bars = submission.check().bars;
    bars.extend(submission.stacking_bar().filter(|_| job.id().is_none()));
    let absent = causes::absent_features(cluster, job);
    let nodes = partition.nodes.len();
    let cpus = partition.nodes.iter().map(|node| cluster.nodes[node].cpus).sum::<usize>();
    let most_cpus = partition.limits.cpus_per_node.map_or(cpus, |cap| cpus.min(cap * nodes));
    let beyond_partition = submission.tasks() * submission.cpus_per_task() > most_cpus;
    let waits = cluster.release.queues_jobs_beyond_partition()
        && !cluster.settings.enforces_partition_limits;
    let mut standing = partition
        .nodes
        .iter()
        .flat_map(|node| submission.reservations_in_the_way(node, FitLimit::StandingReservations));
    let response = if submission.fits(FitLimit::AT_SUBMISSION) {
        let is_shut_out = standing.any(|(other, _)| other.is_whole() || submission.is_exclusive());
        Response::Reason(if is_shut_out { "ReqNodeNotAvail" } else { "Resources" }.into())
    } else if !absent.is_empty() {
        if cluster.settings.has_parameter("ignore_constraint_validation") {
            Response::Reason("BadConstraints".into())
        } else {
            Response::Error("Invalid feature specification")
        }
    } else if waits && submission.node_range().0 > nodes {
        Response::Reason("PartitionNodeLimit".into())
    } else if waits && beyond_partition {
        Response::Reason("PartitionConfig".into())
    } else {
        Response::Error(UNAVAILABLE)
    };
    for set in independent::causes(FitLimit::LASTING, |limits| !submission.fits(limits)) {
        let passes = set.contains(&FitLimit::StandingReservations);
        let found = causes::of_limits(submission, &set).into_iter();
        bars.extend(found.map(|cause| Bar { cause, response: response.clone(), passes }));
    }
    bars
}
