//! Pending jobs that no wait will help, and features that no node has.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Auditor, Finding, FindingLog, Severity, nodes};
use crate::cluster::{Cluster, IdSet, NodeId, Rule, Warning};
use crate::command::{Constraint, JobLine, Origin, Per, Remedy, pair};
use crate::controller::Submission;
use crate::explain::{self, Explanation};

pub(super) fn check(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    exclusive_jobs(auditor, log);
    features_of_jobs(auditor, log);
    features_of_reservations(auditor, log);
}

fn explained(auditor: Auditor<'_>, job: &JobLine) -> Explanation {
    explain::of_pending(auditor.cluster, job)
}

pub(super) fn explained_fixes(auditor: Auditor<'_>, job: &JobLine) -> Vec<Remedy> {
    let fixes =
        if auditor.deadline.has_passed() { Vec::new() } else { explained(auditor, job).fixes };
    fixes.into_iter().map(|fix| Remedy::new(fix.summary, fix.commands)).collect()
}

pub(super) fn never_starts(rule: Rule, severity: Severity, job: &JobLine, why: &str) -> Finding {
    let id = job.id().unwrap_or_default();
    let user = job.user.as_deref().unwrap_or("unknown user");
    let reason = job.pending_reason();
    Finding::new(rule, severity, id, format!("Job {id} ({user}) {why}."))
        .with_evidence(reason.map(|reason| format!("The queue gives the reason {reason}.")))
}

fn exclusive_jobs(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    let cluster = auditor.cluster;
    let rule = Rule::ExclusiveMultipliesMemory;
    let is_multiplied = |one: &Submission<'_>| {
        one.is_exclusive() && matches!(one.memory(), Some((Per::Cpu | Per::Gpu, _)))
    };
    // A long queue has few shapes, and each takes a look at every node.
    let mut by_shape: HashMap<JobLine, Option<Warning>> = HashMap::new();
    for job in auditor
        .in_time(auditor.pending)
        .filter(|job| Submission::all(cluster, job).iter().any(is_multiplied))
    {
        let shape = JobLine {
            origin: Origin::default(),
            user: None,
            account: None,
            time_limit: None,
            ..job.clone()
        };
        let cause = by_shape.entry(shape).or_insert_with(|| {
            explained(auditor, job).causes.into_iter().find(|cause| cause.rule == rule)
        });
        if let Some(cause) = cause {
            let finding = never_starts(
                rule,
                Severity::Warning,
                job,
                "can never start, since --exclusive multiplies its memory",
            );
            log.add(finding.with_evidence([format!("Here {}", cause.message)]), || {
                explained_fixes(auditor, job)
            });
        }
    }
}

fn having(cluster: &Cluster, constraint: &Constraint) -> IdSet<NodeId> {
    cluster
        .nodes
        .ids()
        .filter(|&node| constraint.is_met_by(&cluster.nodes[node].features))
        .collect()
}

/// `None` unless the constraint fails for want of a feature.
fn absent(cluster: &Cluster, constraint: &Constraint) -> Option<String> {
    let has = |name: &&str| {
        cluster.nodes.iter().any(|node| node.features.iter().any(|feature| feature == name))
    };
    let names = constraint.names().filter(|name| !has(name)).unique().join(" or ");
    (!names.is_empty() && having(cluster, constraint).is_empty()).then_some(names)
}

fn features_of_jobs(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    let cluster = auditor.cluster;
    let mut known = HashMap::new();
    for (job, wanted) in
        auditor.in_time(auditor.pending).filter_map(|job| Some((job, job.constraint.as_ref()?)))
    {
        let (absent, unusable) = known.entry(wanted).or_insert_with(|| {
            let nodes = having(cluster, wanted);
            let is_out =
                !nodes.is_empty() && nodes.iter().all(|node| !cluster.nodes[node].available);
            (absent(cluster, wanted), is_out.then_some(nodes))
        });
        let why = match (&absent, &unusable) {
            (Some(names), _) => format!("can never start, since no node has the feature {names}"),
            (_, Some(_)) => format!("waits for {wanted}, which no usable node has"),
            _ => continue,
        };
        let finding = never_starts(Rule::AbsentFeature, Severity::Warning, job, &why)
            .with_names(wanted.names())
            .with_evidence([format!("It asks for Features={wanted}.")])
            .with_evidence(unusable.iter().flat_map(|nodes| nodes::states(cluster, nodes)));
        log.add(finding, || {
            let update = format!(
                "scontrol update {} Features=",
                pair("JobId", job.id().unwrap_or_default())
            );
            let dropped = Remedy::new("Let it run without.", [update])
                .with_effect("It may land on a node that does not suit it.");
            let first = unusable.as_ref().map_or_else(
                || explained_fixes(auditor, job),
                |nodes| vec![nodes::resume(cluster, nodes)],
            );
            first.into_iter().chain([dropped]).collect()
        });
    }
}

fn features_of_reservations(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    let cluster = auditor.cluster;
    let existing = cluster.reservations.iter().filter_map(|reservation| {
        Some((&reservation.name, reservation.trimmings.features.clone()?, false))
    });
    let filed = auditor
        .batch
        .iter()
        .flat_map(|batch| &batch.requests)
        .map(|request| (&request.name, request.features.join("&"), true));
    for (name, text, is_filed) in existing.chain(filed) {
        let Some(wanted) = Constraint::parse(&text) else { continue };
        let Some(names) = absent(cluster, &wanted) else { continue };
        let whose = if is_filed { "Its request" } else { "The reservation" };
        let finding = Finding::new(
            Rule::AbsentFeature,
            Severity::Warning,
            name,
            format!("{name} asks for the feature {names}, which no node has."),
        )
        .with_names(wanted.names())
        .with_evidence([format!("{whose} has the features {wanted}.")]);
        log.add(finding, || {
            let own =
                cluster.reservation(name).into_iter().flat_map(|reservation| &reservation.nodes);
            let alike = own.copied().into_group_map_by(|&node| {
                (&cluster.nodes[node].features, &cluster.nodes[node].active_features)
            });
            let restore = alike.into_iter().sorted().map(|((all, active), nodes)| {
                let with = |old: &[String]| {
                    old.iter().map(String::as_str).chain(names.split(" or ")).unique().join(",")
                };
                let nodes = pair("NodeName", &cluster.nodes.hostlist(nodes));
                format!(
                    "scontrol update {nodes} {} {}",
                    pair("AvailableFeatures", &with(all)),
                    pair("ActiveFeatures", &with(active))
                )
            });
            let restore = Remedy::new("If its nodes still have that, say so again.", restore)
                .with_effect("slurm.conf needs it in their Features= too.");
            let update = format!(
                "scontrol update {} Features= Flags=IGNORE_JOBS",
                pair("ReservationName", name)
            );
            let dropped = (!is_filed)
                .then(|| Remedy::new("Take the features off the reservation.", [update]));
            dropped
                .into_iter()
                .chain([restore])
                .filter(|remedy| !remedy.commands.is_empty())
                .collect()
        });
    }
}
