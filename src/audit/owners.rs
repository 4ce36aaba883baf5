//! Reservations in which their owners' jobs cannot run, by the same check that a plan has to pass.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Auditor, Finding, FindingLog, Severity};
use crate::cluster::{Cluster, Flag, GpuType, IdSet, NodeId, Reservation, Rule, Warning};
use crate::command::{Remedy, pair};
use crate::controller::Submission;
use crate::plan::Owner;
use crate::plan::existing::possible_holdings;
use crate::request::{Affinity, Gpus, Shape};
use crate::wording::listed;

pub(super) fn check(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    let cluster = auditor.cluster;
    // The jobs of these are not kept to the reservation's nodes, or there are none.
    let is_loose = |reservation: &Reservation| {
        [Flag::AnyNodes, Flag::Flex, Flag::TimeFloat].iter().any(|&flag| reservation.has(flag))
    };
    // What the state lacks is mostly the same for every reservation, and is said once.
    let mut unknown = IndexMap::<Warning, Vec<&str>>::new();
    for reservation in auditor
        .job_reservations()
        .filter(|reservation| !is_loose(reservation) && !reservation.access.is_root_only())
    {
        let (shape, kind) = shape_of(cluster, reservation);
        let nodes = reservation.nodes.iter().copied().collect::<IdSet<_>>();
        let when = reservation.current(&cluster.clock);
        let owner = Owner {
            cluster,
            reservation: &reservation.name,
            access: &reservation.access,
            shape: &shape,
            node_count: nodes.len(),
            partition: None,
        };
        // What running jobs do to it is for other checks to find.
        let home = |owner: Owner<'_>| owner.home(&nodes, kind.as_ref(), &when, when.end);
        let own = reservation.partition.as_deref().filter(|name| cluster.partition(name).is_some());
        let finding = |severity: Severity, cause: &Warning, what: &str| {
            let rule = if super::RULES.contains(&cause.rule) { cause.rule } else { Rule::JobShape };
            Finding::new(rule, severity, &reservation.name, format!("{what}: {}", cause.message))
                .with_evidence([auditor.describe(reservation)])
        };
        match (home(owner), own.map(|name| home(Owner { partition: Some(name), ..owner }))) {
            _ if owner.is_exempt() => {}
            (Err(bars), _) => {
                let smallest = Shape {
                    whole_node: shape.whole_node,
                    cores: 1,
                    gpus: None,
                    memory: None,
                    ..shape.clone()
                };
                let one_core = Owner { shape: &smallest, node_count: 1, ..owner };
                let (severity, what) = match one_core.closed_among(&nodes) == nodes {
                    true => (
                        Severity::Error,
                        format!(
                            "The owner cannot count on any job running in {}",
                            reservation.name
                        ),
                    ),
                    false => (
                        Severity::Warning,
                        format!("No one job of the owner can use all of {}", reservation.name),
                    ),
                };
                let others = bars[1..].iter().map(|bar| format!("Also, {}", bar.message));
                log.add(finding(severity, &bars[0], &what).with_evidence(others), || {
                    elsewhere(auditor, reservation, &nodes)
                });
            }
            (Ok(best), Some(Err(bars))) => {
                let what = format!(
                    "The owner's jobs go to the partition of {}, where they cannot use it",
                    reservation.name
                );
                log.add(finding(Severity::Warning, &bars[0], &what), || {
                    vec![move_to(reservation, &best.partition)]
                });
            }
            (Ok(best), own) => {
                let home = own.and_then(Result::ok).unwrap_or(best);
                let refused = refused_job(auditor, reservation);
                if let Some((job, cause)) = &refused {
                    let what =
                        format!("Job {job} waits for {}, and can never start", reservation.name);
                    log.add(finding(Severity::Warning, cause, &what).with_names([job]), Vec::new);
                }
                for doubt in home
                    .doubts
                    .iter()
                    .filter(|doubt| refused.is_none() && doubt.rule != Rule::NotModelled)
                {
                    if doubt.rule == Rule::AccessUnknown {
                        unknown.entry(doubt.clone()).or_default().push(&reservation.name);
                        continue;
                    }
                    let severity = if doubt.rule == Rule::PartitionAccess {
                        Severity::Warning
                    } else {
                        Severity::Info
                    };
                    log.add(
                        finding(
                            severity,
                            doubt,
                            &format!("The owner's job may not start in {}", reservation.name),
                        ),
                        Vec::new,
                    );
                }
            }
        }
    }
    for (doubt, names) in unknown {
        let message =
            format!("The owner's job may not start in {}: {}", listed(&names), doubt.message);
        let finding = Finding::new(doubt.rule, Severity::Info, names[0], message);
        log.add(finding.with_names(names[1..].iter().copied()), Vec::new);
    }
}

/// What it holds on the smallest of its nodes.
fn shape_of(cluster: &Cluster, reservation: &Reservation) -> (Shape, Option<GpuType>) {
    let shares = reservation
        .nodes
        .iter()
        .map(|&node| (node, possible_holdings(cluster, reservation, node)[0]))
        .collect_vec();
    let whole = Shape {
        whole_node: true,
        cores: 0,
        gpus: None,
        memory: reservation.budget(),
        affinity: Affinity::default(),
    };
    if reservation.is_whole() {
        return (whole, None);
    }
    let cores = shares.iter().map(|(_, share)| share.cores.len()).min().unwrap_or(0);
    let kinds = shares
        .iter()
        .flat_map(|(node, share)| share.gpus.iter().map(|gpu| &cluster.nodes[*node].gpu(gpu).kind));
    let kind = kinds.dedup().exactly_one().ok().cloned();
    let count = shares.iter().map(|(_, share)| share.gpus.len()).min().unwrap_or(0);
    let gpus = (count > 0).then(|| Gpus { kind: kind.clone(), count });
    (Shape { whole_node: false, cores, gpus, ..whole }, kind)
}

/// The first pending job of the reservation that none of its partitions admits, and why.
fn refused_job(auditor: Auditor<'_>, reservation: &Reservation) -> Option<(String, Warning)> {
    auditor.waiting_for(reservation).find_map(|job| {
        let is_about_access =
            |cause: &Warning| matches!(cause.rule, Rule::PartitionAccess | Rule::AccountingLimits);
        let bar = |one: &Submission<'_>| {
            one.check().bars.into_iter().map(|bar| bar.cause).find(is_about_access)
        };
        let causes: Option<Vec<Warning>> =
            Submission::all(auditor.cluster, job).iter().map(bar).collect();
        Some((job.id()?.to_owned(), causes?.into_iter().next()?))
    })
}

fn move_to(reservation: &Reservation, partition: &str) -> Remedy {
    let update = format!(
        "scontrol update {} {} Flags=IGNORE_JOBS",
        pair("ReservationName", &reservation.name),
        pair("Partition", partition)
    );
    Remedy::new(format!("Give {} the partition {partition}.", reservation.name), [update])
        .with_effect("Jobs that are already pending keep their partition.")
}

fn elsewhere(
    auditor: Auditor<'_>,
    reservation: &Reservation,
    nodes: &IdSet<NodeId>,
) -> Vec<Remedy> {
    let anywhere = auditor
        .with_other_nodes(reservation, nodes)
        .map(|request| crate::request::Request { partition: None, ..request });
    let moved = anywhere
        .and_then(|request| auditor.moved_as(reservation, request, crate::replace::Keep::Nothing));
    moved.into_iter().chain(auditor.made_whole(reservation)).collect()
}
