//! From a typed `scontrol create reservation` to a [`ReservationSpec`], with the checks that need no look at the
//! nodes.

use super::spec::with_untyped_twin;
use super::{Controller, ReservationSpec};
use crate::cluster::time::{MINUTE, YEAR};
use crate::cluster::{Cluster, Flag, NodeId, Rule, Schedule, Seconds, Warning};
use crate::command::{CREATE_FAILED, NodeList, Rejection, ReservationLine, Spelling};

/// How far in the past a start may lie.
const GRACE: Seconds = Seconds(10 * MINUTE.0);
pub(super) const BUSY: &str = "Requested nodes are busy";
pub(super) const OVERLAP: &str = "Requested reservation overlaps with another reservation";
pub(super) const INVALID_TIME: &str = "Invalid time specified";
pub(super) const UNSUPPORTED: &str = "Requested operation not supported on this system";

/// The nodes that the line names. With a partition, `ALL` means that partition's.
pub(crate) fn named_nodes(cluster: &Cluster, line: &ReservationLine) -> Vec<NodeId> {
    match (&line.nodes, line.partition.as_deref().and_then(|name| cluster.partition(name))) {
        (Some((_, NodeList::Named(nodes))), _) => nodes.clone(),
        (Some((_, NodeList::All)), Some(partition)) => partition.nodes.iter().collect(),
        (Some((_, NodeList::All)), None) => cluster.nodes.ids().collect(),
        (None, _) => Vec::new(),
    }
}

impl<'a> ReservationSpec<'a> {
    /// `nodes` are those of [`named_nodes`].
    pub fn typed(cluster: &Cluster, line: &'a ReservationLine, nodes: &'a [NodeId]) -> Self {
        let tres = line.tres.as_ref();
        let release = cluster.release;
        let spelling = tres.map(|tres| tres.spelling).filter(|_| release.uses_trial_job());
        let given_count = line.node_count.or(tres.and_then(|tres| tres.nodes));
        let in_tres = tres.and_then(|tres| tres.cores);
        let mut cores = in_tres.map_or(line.cores.clone(), |count| vec![count]);
        cores.retain(|&count| count > 0);
        // `TRESPerNode=` multiplies `cpu=` by `NodeCnt=`, and any count by named nodes beyond that
        // (rule `multi-node`).
        let more_named = given_count.unwrap_or(0) < nodes.len();
        if spelling == Some(Spelling::PerNode) {
            let factor =
                in_tres.and(given_count).unwrap_or(1) * if more_named { nodes.len() } else { 1 };
            cores.iter_mut().for_each(|count| *count = count.saturating_mul(factor));
        }
        // GPUs in capitals are not found, but still make it a reservation of part of a node.
        if cores.is_empty()
            && line.gpus().is_empty()
            && tres.is_some_and(|tres| tres.has_miscased_gpus)
        {
            cores.push(nodes.len().max(given_count.unwrap_or(1)));
        }
        let start = line.start.unwrap_or(cluster.now());
        let length =
            line.duration.map(|(_, length)| length.seconds()).filter(|length| length.0 > 0);
        let gpus = line.gpus().to_vec();
        Self {
            nodes,
            except: &[],
            node_count: if more_named { Some(nodes.len()) } else { given_count },
            features: line.features.as_ref(),
            partition: line.partition.as_deref(),
            schedule: Schedule {
                start,
                end: line.end.unwrap_or(start + length.unwrap_or(Seconds(100 * YEAR.0))),
                recurrence: line.recurrences.first().copied(),
            },
            flags: &line.flags,
            cores,
            gpus: if release.adds_untyped_twin() { with_untyped_twin(gpus) } else { gpus },
            spelling,
            planned: false,
        }
    }
}

/// What the controller has against the line before it picks anything, in the order in which it
/// looks.
pub(crate) fn objections(
    cluster: &Cluster,
    line: &ReservationLine,
    spec: &ReservationSpec<'_>,
) -> Vec<Rejection> {
    let mut found = Vec::new();
    let mut object = |applies: bool, error: &str, rule: Rule, message: &str| {
        found.extend(applies.then(|| Rejection {
            error: format!("{CREATE_FAILED}{error}"),
            cause: rule.says(message),
        }));
    };
    let schedule = spec.schedule;
    let earliest = cluster.now() - GRACE;
    let checks_flags = cluster.release.refuses_contradictory_flags();
    let lists_cores = cluster.release.lists_core_counts();
    let may_have_started = spec.has(Flag::TimeFloat) || spec.has(Flag::ForceStart);
    let past = format!(
        "it starts {}, and Slurm allows at most ten minutes ago",
        cluster.clock.say(schedule.start)
    );
    object(
        schedule.end < earliest || (schedule.start < earliest && !may_have_started),
        INVALID_TIME,
        Rule::StartInPast,
        &past,
    );
    object(
        line.recurrences.len() > 1 && checks_flags,
        UNSUPPORTED,
        Rule::InvalidCommand,
        "it can recur in only one way",
    );
    let replaces = spec.has(Flag::Replace) || spec.has(Flag::ReplaceDown);
    let by_count =
        "REPLACE and REPLACE_DOWN are only for whole nodes that are asked for with NodeCnt=";
    object(
        replaces && !spec.nodes.is_empty(),
        "Invalid node name specified",
        Rule::InvalidCommand,
        by_count,
    );
    object(
        replaces && spec.nodes.is_empty() && !spec.cores.is_empty(),
        "CPU count specification invalid",
        Rule::InvalidCommand,
        by_count,
    );
    let stays = spec.has(Flag::StaticAlloc) || spec.has(Flag::Maintenance);
    object(
        replaces && stays && checks_flags,
        UNSUPPORTED,
        Rule::InvalidCommand,
        "REPLACE and REPLACE_DOWN do not go with STATIC_ALLOC or MAINT",
    );
    object(
        spec.has(Flag::TimeFloat) && schedule.recurrence.is_some(),
        UNSUPPORTED,
        Rule::InvalidCommand,
        "a floating reservation cannot recur",
    );
    let has_nothing = spec.nodes.is_empty()
        && spec.node_count.is_none()
        && spec.is_whole()
        && !spec.has(Flag::AnyNodes);
    object(
        has_nothing,
        "Invalid node name specified",
        Rule::NothingMeansAll,
        "it names no nodes, cores or GPUs",
    );
    let nodes = spec.least_nodes();
    let inconsistent = "Core count for reservation node list is not consistent!";
    let too_few = format!("CoreCnt= is a total, and too small for a core on each of {nodes} nodes");
    object(
        !lists_cores && spec.total_cores().is_some_and(|cores| cores < nodes),
        inconsistent,
        Rule::MultiNode,
        &too_few,
    );
    let one_each = format!(
        "Slurm {} needs a count for each of the {nodes} named nodes, as in CoreCnt=4,8",
        cluster.release
    );
    object(
        lists_cores && (1..spec.nodes.len()).contains(&spec.cores.len()),
        inconsistent,
        Rule::CoresOnly,
        &one_each,
    );
    found
}

/// The controller looks at the name last of all.
pub(crate) fn duplicate(cluster: &Cluster, line: &ReservationLine) -> Option<Rejection> {
    let existing = cluster.reservation(line.name.as_deref()?)?;
    let place = cluster.nodes.hostlist(existing.nodes.iter().copied());
    let message = format!(
        "{} exists already, on {place} ({})",
        existing.name,
        cluster.clock.say_schedule(&existing.schedule)
    );
    Some(Rejection {
        error: format!("{CREATE_FAILED}Duplicate reservation name"),
        cause: Rule::DuplicateName.says(message),
    })
}

impl Controller<'_> {
    /// Slurm's words for a refusal by [`Controller::admit`].
    pub fn error(&self, refusal: &Warning) -> String {
        let text = match refusal.rule {
            Rule::WholeOverPartial => OVERLAP,
            Rule::PartitionIsALabel => "No partition specified or system default partition",
            Rule::AbsentFeature => "Requested node configuration is not available",
            _ => BUSY,
        };
        format!("{CREATE_FAILED}{text}")
    }
}
