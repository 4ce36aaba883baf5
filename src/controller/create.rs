//! From a typed `scontrol create reservation` to a [`ReservationSpec`], with the checks that need
//! no look at the nodes.

use super::spec::with_untyped_twin;
use super::{Controller, Objection, ReservationSpec, access, counted};
use crate::cluster::time::{MINUTE, YEAR};
use crate::cluster::{AccessKey, Cluster, Flag, NodeId, Rule, Schedule, Seconds, Warning};
use crate::command::{CREATE_FAILED, NodeList, Rejection, ReservationLine, Spelling};

/// The length that stands in for a line that gives neither an end nor a duration.
const ENDLESS: Seconds = Seconds(100 * YEAR.0);
/// Slurm accepts a start that lies this far in the past.
const GRACE: Seconds = Seconds(10 * MINUTE.0);

// These are Slurm's own words for its errors.
pub(super) const BUSY: &str = "Requested nodes are busy";
pub(super) const OVERLAP: &str = "Requested reservation overlaps with another reservation";
pub(super) const INVALID_TIME: &str = "Invalid time specified";
pub(super) const UNSUPPORTED: &str = "Requested operation not supported on this system";
const INVALID_NODE: &str = "Invalid node name specified";
const INCONSISTENT_CORES: &str = "Core count for reservation node list is not consistent!";

/// Returns the nodes that the line names. With a partition, `ALL` means that partition's.
pub(crate) fn named_nodes(cluster: &Cluster, line: &ReservationLine) -> Vec<NodeId> {
    match (&line.nodes, line.partition.as_deref().and_then(|name| cluster.partition(name))) {
        (Some((_, NodeList::Named(nodes))), _) => nodes.clone(),
        (Some((_, NodeList::All)), Some(partition)) => partition.nodes.iter().collect(),
        (Some((_, NodeList::All)), None) => cluster.nodes.ids().collect(),
        (None, _) => Vec::new(),
    }
}

impl<'a> ReservationSpec<'a> {
    /// Reads the line as the cluster's release does. `nodes` must be those of [`named_nodes`].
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
        if spelling == Some(Spelling::PerNode) && release.has_cores_per_node() {
            let factor =
                in_tres.and(given_count).unwrap_or(1) * if more_named { nodes.len() } else { 1 };
            cores.iter_mut().for_each(|count| *count = count.saturating_mul(factor));
        }
        // Other resources, and GPUs in capitals that are not found, still make it a reservation of
        // part of a node.
        if cores.is_empty()
            && line.gpus().is_empty()
            && tres.is_some_and(|tres| tres.has_miscased_gpus || !tres.gres.is_empty())
        {
            cores.push(nodes.len().max(given_count.unwrap_or(1)));
        }
        let start = line.start.unwrap_or(cluster.now());
        let length =
            line.duration.map(|(_, length)| length.seconds()).filter(|length| length.0 > 0);
        let gpus = line.gpus().to_vec();
        let allowed = line.access.iter().filter(|(key, ..)| *key == AccessKey::Partitions);
        let allowed =
            allowed.flat_map(|(.., names)| names).map(|name| name.trim_start_matches('-'));
        Self {
            release,
            nodes,
            except: &[],
            node_count: if more_named { Some(nodes.len()) } else { given_count },
            features: line.features.as_ref(),
            partition: line.partition.as_deref(),
            schedule: Schedule {
                start,
                end: line.end.unwrap_or(start + length.unwrap_or(ENDLESS)),
                recurrence: line.recurrences.first().copied(),
            },
            allowed_partition: allowed.min(),
            has_duration: line.duration.is_some(),
            gres: line.gres(),
            flags: &line.flags,
            cores,
            gpus: if release.adds_untyped_twin() { with_untyped_twin(gpus) } else { gpus },
            spelling,
            planned: false,
        }
    }
}

/// Returns what the controller has against the line before it picks anything, in the order in which
/// it looks.
pub(crate) fn objections(
    cluster: &Cluster,
    line: &ReservationLine,
    spec: &ReservationSpec<'_>,
) -> Vec<Rejection> {
    let mut found = Vec::from_iter(against_times(cluster, spec));
    found.extend(against_flags(cluster, line, spec));
    let of_names = access::created(cluster, line).1.into_iter();
    let of_licenses = counted::against_licenses(cluster, line, Some(spec.schedule));
    found.extend(of_names.chain(of_licenses).map(in_words));
    found.extend(against_amounts(cluster, line, spec));
    found
}

fn in_words((error, cause): Objection) -> Rejection {
    Rejection { error: format!("{CREATE_FAILED}{error}"), cause }
}

fn rejection(error: &'static str, rule: Rule, message: impl Into<String>) -> Rejection {
    in_words((error, rule.says(message)))
}

fn against_times(cluster: &Cluster, spec: &ReservationSpec<'_>) -> Option<Rejection> {
    let Schedule { start, end, .. } = spec.schedule;
    let earliest = cluster.now() - GRACE;
    let may_have_started = spec.has(Flag::TimeFloat) || spec.has(Flag::ForceStart);
    let is_past = end < earliest || (start < earliest && !may_have_started);
    is_past.then(|| {
        let start = cluster.clock.say(start);
        let message = format!("it starts {start}, and Slurm allows at most ten minutes ago");
        rejection(INVALID_TIME, Rule::StartInPast, message)
    })
}

fn against_flags(
    cluster: &Cluster,
    line: &ReservationLine,
    spec: &ReservationSpec<'_>,
) -> Vec<Rejection> {
    let mut found = Vec::new();
    let mut object = |error: &'static str, message: &str| {
        found.push(rejection(error, Rule::InvalidCommand, message))
    };
    let checks_flags = cluster.release.refuses_contradictory_flags();
    if line.recurrences.len() > 1 && checks_flags {
        object(UNSUPPORTED, "it can recur in only one way");
    }
    if spec.has(Flag::Replace) || spec.has(Flag::ReplaceDown) {
        let by_count =
            "REPLACE and REPLACE_DOWN are only for whole nodes that are asked for with NodeCnt=";
        if !spec.nodes.is_empty() {
            object(INVALID_NODE, by_count);
        } else if !spec.cores.is_empty() {
            object("CPU count specification invalid", by_count);
        }
        if (spec.has(Flag::StaticAlloc) || spec.has(Flag::Maintenance)) && checks_flags {
            object(UNSUPPORTED, "REPLACE and REPLACE_DOWN do not go with STATIC_ALLOC or MAINT");
        }
    }
    if spec.has(Flag::TimeFloat) && spec.schedule.recurrence.is_some() {
        object(UNSUPPORTED, "a floating reservation cannot recur");
    }
    found
}

fn against_amounts(
    cluster: &Cluster,
    line: &ReservationLine,
    spec: &ReservationSpec<'_>,
) -> Option<Rejection> {
    let release = cluster.release;
    if spec.is_without_nodes() {
        let holds_something = line.licenses().is_some()
            || line.other("BurstBuffer").is_some()
            || (spec.spelling.is_some() && release.takes_any_tres_without_nodes());
        let error = if !spec.cores.is_empty() {
            "CPU count specification invalid"
        } else if !holds_something {
            "Requested reservation is invalid"
        } else {
            return None;
        };
        let message = "with ANY_NODES, Slurm chooses no nodes; name them, or reserve only licences";
        return Some(rejection(error, Rule::Licenses, message));
    }
    let has_place = !spec.nodes.is_empty() || spec.node_count.is_some();
    if !has_place && spec.is_whole() && line.licenses().is_some() {
        let message = "licences without nodes need Flags=ANY_NODES";
        return Some(rejection(INVALID_NODE, Rule::Licenses, message));
    }
    if !has_place && spec.is_whole() {
        let message = "it names no nodes, cores or GPUs";
        return Some(rejection(INVALID_NODE, Rule::NothingMeansAll, message));
    }
    let nodes = spec.least_nodes();
    if release.lists_core_counts() {
        (1..spec.nodes.len()).contains(&spec.cores.len()).then(|| {
            let message = format!(
                "Slurm {release} needs a count for each of the {nodes} named nodes, as in \
                 CoreCnt=4,8"
            );
            rejection(INCONSISTENT_CORES, Rule::CoresOnly, message)
        })
    } else {
        // Older releases take a trial job with `TRES=` and no cores for one of a single core.
        let has_trial_job = spec.spelling.is_some() && (spec.nodes.is_empty() || !spec.is_whole());
        let implied = (has_trial_job && !release.has_cores_per_node()).then_some(1);
        let has_too_few = spec.total_cores().or(implied).is_some_and(|cores| cores < nodes);
        let gets_so_far =
            || Controller::new(cluster, spec.nodes.iter().copied()).check_named_nodes(spec).is_ok();
        (has_too_few && gets_so_far()).then(|| {
            let message =
                format!("CoreCnt= is a total, and too small for a core on each of {nodes} nodes");
            rejection(INCONSISTENT_CORES, Rule::MultiNode, message)
        })
    }
}

/// Returns what the controller has against the line once it has picked: its name and its owners'
/// associations.
pub(crate) fn last_objections(cluster: &Cluster, line: &ReservationLine) -> Vec<Rejection> {
    let of_owners = access::against_associations(cluster, &access::created(cluster, line).0);
    duplicate(cluster, line).into_iter().chain(of_owners.map(in_words)).collect()
}

fn duplicate(cluster: &Cluster, line: &ReservationLine) -> Option<Rejection> {
    let existing = cluster.reservation(line.name.as_deref()?)?;
    let place = cluster.nodes.hostlist(existing.nodes.iter().copied());
    let message = format!(
        "{} exists already, on {place} ({})",
        existing.name,
        existing.say_when(&cluster.clock)
    );
    Some(rejection("Duplicate reservation name", Rule::DuplicateName, message))
}

impl Controller<'_> {
    /// Returns Slurm's words for a refusal by [`Controller::admit`].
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
