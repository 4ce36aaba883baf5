//! Reserved GPUs that other users' jobs can take, on this release and with this spelling.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Auditor, Finding, FindingLog, Severity};
use crate::cluster::{Cluster, Extent, Flag, NodeId, Reservation, Rule, Warning};
use crate::command::{Remedy, pair, quote, word};
use crate::controller::{Controller, describe_jobs};
use crate::plan::existing::possible_holdings;
use crate::plan::{Enforced, gpu_enforcement};
use crate::replace::Keep;
use crate::request::Request;

/// This awk program prints a GPU line of gres.conf once for each device in its `File=...[0-3,6]`,
/// and any other line as it is.
const SPLIT_LINES: &str = concat!(
    r"!/^ *#/ && /Name=gpu/ && match($0, /File=[^ \t]*\[[0-9,-]+\]/) { head = substr($0, 1, ",
    r"RSTART + RLENGTH - 2); tail = substr($0, RSTART + RLENGTH); list = head; sub(/.*\[/, ",
    r#""", list); sub(/\[[^[]*$/, "", head); n = split(list, spans, ","); for (s = 1; s <= n;"#,
    r#" s++) { m = split(spans[s], ends, "-"); for (i = ends[1] + 0; i <= ends[m] + 0; i++) {"#,
    r#" line = head i tail; sub(/Count=[0-9]+/, "", line); print line } } next } { print }"#,
);

pub(super) fn check(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    let cluster = auditor.cluster;
    for reservation in auditor.job_reservations().filter(|reservation| reservation.has_gpus()) {
        let mut leaks: IndexMap<(Severity, Warning), Vec<NodeId>> = IndexMap::new();
        for &node in &reservation.nodes {
            for leak in on_node(cluster, reservation, node) {
                leaks.entry(leak).or_default().push(node);
            }
        }
        for ((severity, leak), nodes) in leaks {
            let taken =
                nodes.iter().filter_map(|&node| taken_on(auditor, reservation, node)).collect_vec();
            let severity = if taken.is_empty() { severity } else { Severity::Error };
            let message = format!(
                "The GPUs of {} on {} can leak: {}",
                reservation.name,
                cluster.nodes.hostlist(nodes),
                leak.message
            );
            let shown = format!(
                "Slurm is {}, and shows its GPUs as {}.",
                cluster.release,
                tres(reservation)
            );
            let finding = Finding::new(leak.rule, severity, &reservation.name, message)
                .with_evidence([shown])
                .with_evidence(taken);
            log.add(finding, || fixes(auditor, reservation, leak.rule));
        }
    }
}

fn tres(reservation: &Reservation) -> String {
    let Extent::Partial { gpus, .. } = &reservation.extent else { return String::new() };
    gpus.iter().map(|gpus| format!("{}={}", gpus.kind.tres(), gpus.count)).join(",")
}

fn on_node(cluster: &Cluster, reservation: &Reservation, node: NodeId) -> Vec<(Severity, Warning)> {
    let (enforced, leak) =
        gpu_enforcement(cluster, node, &reservation.name, &[Controller::new(cluster, [node])]);
    let is_blind = cluster.nodes[node].wiring.unknown_until_boot;
    let severity =
        if enforced == Enforced::No || is_blind { Severity::Warning } else { Severity::Info };
    // A doubt that a neighbour casts is reported once, for that neighbour.
    let mut leaks = Vec::from_iter(
        leak.filter(|leak| leak.rule != Rule::GpuHoldByRelease).map(|leak| (severity, leak)),
    );
    if reservation.comment.is_none()
        && !cluster.release.adds_untyped_twin()
        && tres(reservation).contains(':')
    {
        let doubt = "unless it was made with gres/gpu=N beside the type, jobs that name no type \
                     can take them. Slurm shows both spellings alike.";
        leaks.push((Severity::Warning, Rule::GpuHoldByRelease.says(doubt)));
    }
    leaks
}

/// Returns proof of a leak: jobs that started after the reservation have more of the node's GPUs
/// than it leaves.
fn taken_on(auditor: Auditor<'_>, reservation: &Reservation, node: NodeId) -> Option<String> {
    let cluster = auditor.cluster;
    let hardware = &auditor.cluster.nodes[node];
    let outside = cluster
        .jobs_on(node)
        .filter(|(job, share)| !job.runs_in(&reservation.name) && !share.gpus.is_empty());
    let in_use = outside.clone().map(|(_, share)| share.gpus.len()).sum::<usize>();
    let reserved =
        possible_holdings(cluster, reservation, node).iter().map(|own| own.gpus.len()).min()?;
    let since = reservation.current(&cluster.clock).start.max(reservation.whole_from());
    let is_proof = in_use + reserved > hardware.gpus.len()
        && outside.clone().any(|(job, _)| job.start >= since);
    let jobs = describe_jobs(outside.map(|(job, _)| job), &cluster.clock);
    is_proof.then(|| {
        format!(
            "On {}, {reserved} of {} are reserved, and {in_use} are in use by {jobs}.",
            hardware.name,
            hardware.gpus.len()
        )
    })
}

fn fixes(auditor: Auditor<'_>, reservation: &Reservation, rule: Rule) -> Vec<Remedy> {
    let cluster = auditor.cluster;
    let Some(request) = auditor.request_for(reservation) else {
        return Vec::from_iter(of_settings(cluster, reservation, rule));
    };
    let remake = |request: &Request| {
        auditor
            .remake(request.clone(), Keep::Nodes)
            .or_else(|| auditor.remake_over_jobs(request.clone()))
    };
    let is_spelling = matches!(rule, Rule::GpuHoldByRelease | Rule::SharedGpus)
        || (rule == Rule::TypedAndUntyped && !tres(reservation).contains(':'));
    let respelled = is_spelling.then(|| remake(&request)).flatten().filter(|planned| {
        planned
            .placed
            .placements
            .iter()
            .all(|made| made.leak.as_ref().is_none_or(|leak| leak.rule != rule))
    });
    let how = if rule == Rule::SharedGpus {
        "with the shards of its GPUs"
    } else {
        "naming both the type and gres/gpu"
    };
    let respelled = respelled
        .map(|planned| planned.with_summary(format!("Make {} again, {how}.", reservation.name)));
    let whole = respelled.is_none().then(|| auditor.made_whole(reservation)).flatten();
    [respelled, of_settings(cluster, reservation, rule), whole].into_iter().flatten().collect()
}

/// Returns the fix that changes the site and not the reservation, if the rule has one.
fn of_settings(cluster: &Cluster, reservation: &Reservation, rule: Rule) -> Option<Remedy> {
    let nodes = reservation.nodes.iter().map(|&node| &cluster.nodes[node]);
    if rule == Rule::GresLines
        && nodes.clone().all(|node| !node.wiring.lines_unknown && !node.wiring.detected)
    {
        let path = cluster.settings.conf_path("gres.conf");
        let file = word(&path);
        let copy = word(&format!("{path}.bak"));
        let commands = [
            format!("cp {file} {copy}"),
            format!("awk {} {copy} >{file}", quote(SPLIT_LINES)),
            "scontrol reconfigure".into(),
        ];
        let remedy = Remedy::new("Give each GPU a line of its own in gres.conf.", commands);
        return Some(remedy.with_effect(
            "The nodes' copies of gres.conf need the change before the last command.",
        ));
    }
    let flex = cluster
        .reservations
        .iter()
        .filter(|other| other.has(Flag::Flex) && rule == Rule::TypedAndUntyped);
    let commands = flex.map(|other| {
        format!(
            "scontrol update {} Flags=IGNORE_JOBS Flags-=FLEX",
            pair("ReservationName", &other.name)
        )
    });
    let remedy = Remedy::new("Take FLEX off.", commands)
        .with_effect("Jobs can then use only what their reservation holds.");
    (!remedy.commands.is_empty() && tres(reservation).contains(':')).then_some(remedy)
}
