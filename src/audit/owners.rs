//! Reservations in which their owners' jobs cannot run, by the same check that a plan has to pass.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Auditor, Finding, FindingLog, Severity};
use crate::cluster::{Cluster, Flag, GpuType, IdSet, NodeId, Reservation, Rule, Warning};
use crate::command::{Remedy, pair};
use crate::controller::Submission;
use crate::plan::Owner;
use crate::plan::existing::possible_holdings;
use crate::replace::Keep;
use crate::request::{Affinity, Gpus, Request, Shape};
use crate::wording::listed;

/// What the state leaves open about owners' access, each with the reservations that it bears on. It
/// is mostly the same for all of them, so it is said once.
type UnknownAccess<'a> = IndexMap<Warning, Vec<&'a str>>;

pub(super) fn check(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    // The jobs of these are not kept to the reservation's nodes, or there are none.
    let loose = [Flag::AnyNodes, Flag::Flex, Flag::TimeFloat];
    let mut unknown = UnknownAccess::new();
    for reservation in auditor.job_reservations() {
        if !loose.iter().any(|&flag| reservation.has(flag)) && !reservation.access.is_root_only() {
            check_one(auditor, reservation, &mut unknown, log);
        }
    }
    for (doubt, names) in unknown {
        let message =
            format!("The owner's job may not start in {}: {}", listed(&names), doubt.message);
        let finding = Finding::new(doubt.rule, Severity::Info, names[0], message);
        log.add(finding.with_names(names[1..].iter().copied()), Vec::new);
    }
}

fn check_one<'a>(
    auditor: Auditor<'_>,
    reservation: &'a Reservation,
    unknown: &mut UnknownAccess<'a>,
    log: &mut FindingLog<'_>,
) {
    let cluster = auditor.cluster;
    let name = &reservation.name;
    let (shape, kind) = shape_of(cluster, reservation);
    let nodes = reservation.nodes.iter().copied().collect::<IdSet<_>>();
    let when = reservation.current(&cluster.clock);
    let owner = Owner {
        cluster,
        reservation: name,
        access: &reservation.access,
        shape: &shape,
        node_count: nodes.len(),
        partition: None,
        request: None,
    };
    if owner.is_exempt() {
        return;
    }
    // What running jobs do to it is for other checks to find.
    let home = |owner: Owner<'_>| owner.home(&nodes, kind.as_ref(), &when, when.end);
    let finding = |severity: Severity, cause: &Warning, what: &str| {
        let rule = if super::RULES.contains(&cause.rule) { cause.rule } else { Rule::JobShape };
        Finding::new(rule, severity, name, format!("{what}: {}", cause.message))
            .with_evidence([auditor.describe(reservation)])
    };

    // The job has to run in some partition.
    let best = match home(owner) {
        Ok(best) => best,
        Err(bars) => {
            let smallest = Shape { cores: 1, gpus: None, memory: None, ..shape.clone() };
            let one_core = Owner { shape: &smallest, node_count: 1, ..owner };
            let (severity, what) = if one_core.closed_among(&nodes) == nodes {
                (Severity::Error, format!("The owner cannot count on any job running in {name}"))
            } else {
                (Severity::Warning, format!("No one job of the owner can use all of {name}"))
            };
            let others = bars[1..].iter().map(|bar| format!("Also, {}", bar.message));
            let finding = finding(severity, &bars[0], &what).with_evidence(others);
            return log.add(finding, || elsewhere(auditor, reservation, &nodes));
        }
    };

    // It also has to run in the reservation's own partition, where it goes without `-p`.
    let own = reservation.partition.as_deref().filter(|own| cluster.partition(own).is_some());
    let home = match own.map(|own| home(Owner { partition: Some(own), ..owner })) {
        None => best,
        Some(Ok(home)) => home,
        Some(Err(bars)) => {
            let what =
                format!("The owner's jobs go to the partition of {name}, where they cannot use it");
            let finding = finding(Severity::Warning, &bars[0], &what);
            return log.add(finding, || vec![move_to(reservation, &best.partition)]);
        }
    };

    // A pending job that is refused settles what would otherwise be only doubts.
    if let Some((job, cause)) = refused_job(auditor, reservation) {
        let what = format!("Job {job} waits for {name}, and can never start");
        return log.add(finding(Severity::Warning, &cause, &what).with_names([job]), Vec::new);
    }
    for doubt in &home.doubts {
        let severity = match doubt.rule {
            Rule::NotModelled => continue,
            Rule::AccessUnknown => {
                unknown.entry(doubt.clone()).or_default().push(name);
                continue;
            }
            Rule::PartitionAccess => Severity::Warning,
            _ => Severity::Info,
        };
        let what = format!("The owner's job may not start in {name}");
        log.add(finding(severity, doubt, &what), Vec::new);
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
    let gpus = (count > 0).then(|| Gpus::new(kind.clone(), count));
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
        .map(|request| Request { partition: None, ..request });
    let moved = anywhere.and_then(|request| auditor.moved_as(reservation, request, Keep::Nothing));
    moved.into_iter().chain(auditor.made_whole(reservation)).collect()
}
