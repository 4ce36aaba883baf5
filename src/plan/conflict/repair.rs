//! Ways out of a conflict. Each is planned again in full before it is offered.

mod edits;

use itertools::Itertools;
use rayon::prelude::*;

use crate::cluster::time::SECOND;
use crate::cluster::{Cluster, NodeId, Time};
use crate::command::Command;
use crate::input::KeyEdit;
use crate::plan::limits::{MAX_REPAIRED_REQUESTS, is_small_batch};
use crate::plan::place::Purpose;
use crate::plan::{Enforced, Placed, Planner, owner};
use crate::request::{Batch, Demand, Edit, Start};
use crate::solver::SolveMode;
use crate::wording::listed;
use edits::{EditSearch, Judge, RepairKind, fewest};

/// How many of the drained nodes' reasons a repair quotes.
const MAX_QUOTED_REASONS: usize = 3;

/// A change after which the requests plan.
#[derive(Clone, Debug, Default)]
pub(crate) struct Repair {
    pub summary: String,
    /// The edited requests, unless the change is to the cluster.
    pub batch: Option<Batch>,
    /// The keys of the user's file that make those edits.
    pub edits: Vec<KeyEdit>,
    /// That file with them, if they can be made in place.
    pub file: Option<String>,
    pub commands: Vec<Command>,
}

/// Edits to one request.
type Change = (String, Vec<Edit>);

/// `suspects` are the requests of the conflict, in file order.
pub(in crate::plan) fn find(
    planner: &Planner<'_>,
    batch: &Batch,
    suspects: &[String],
) -> Vec<Repair> {
    let by_editing = || {
        let repairs = single_edits(planner, batch, suspects);
        if repairs.is_empty() { rebuilt(planner, batch) } else { repairs }
    };
    let without_editing =
        || rayon::join(|| pulled_forward(planner, batch), || resumed(planner, batch));
    let (mut repairs, (by_pulling_forward, by_resuming)) = rayon::join(by_editing, without_editing);
    if repairs.is_empty() && by_pulling_forward.is_none() {
        repairs.extend(whole_over_jobs(planner, batch, suspects));
    }
    // Leaving a request out is the last resort, so the other kinds of repair go before it.
    let leaves_out = repairs.iter().position(|repair| {
        repair.batch.as_ref().is_some_and(|edited| edited.requests.len() < batch.requests.len())
    });
    let position = leaves_out.unwrap_or(repairs.len());
    repairs.splice(position..position, by_pulling_forward.into_iter().chain(by_resuming));
    repairs
}

/// Whole nodes for the requests whose GPUs leak, which hold on any site as it is.
pub(in crate::plan) fn without_leaks(
    planner: &Planner<'_>,
    batch: &Batch,
    placed: &Placed,
) -> Option<Repair> {
    let leaking = placed
        .placements
        .iter()
        .filter(|made| !made.existing && made.leak.is_some() && made.gpus_enforced == Enforced::No);
    let names = leaking.map(|made| &made.request).dedup().collect_vec();
    if !(1..=MAX_REPAIRED_REQUESTS).contains(&names.len()) {
        return None;
    }
    let mut changes = Vec::new();
    for name in names {
        let so_far = apply(planner.cluster, batch, &changes);
        let (edits, _) = EditSearch::new(planner, &so_far, name, Judge::Replay)?.whole_nodes()?;
        changes.push((name.clone(), edits));
    }
    edited(planner, batch, &changes)
}

/// With many placements the model alone searches, and replays take over only if what it found does
/// not plan. `search` gives `None` if it finds no edit, and `Some(None)` if its edit does not plan.
fn judged<T>(
    planner: &Planner<'_>,
    batch: &Batch,
    search: impl Fn(Judge) -> Option<Option<T>>,
) -> Option<T> {
    let by_model =
        if is_small_batch(&planner.problem(batch)) { None } else { search(Judge::Model)? };
    by_model.or_else(|| search(Judge::Replay)?)
}

/// For each kind of repair, the smallest change to one of the suspects.
fn single_edits(planner: &Planner<'_>, batch: &Batch, suspects: &[String]) -> Vec<Repair> {
    // No edit to a request helps if the rest fails without it.
    let could_help = |name: &&String| {
        EditSearch::new(planner, batch, name, Judge::Model)
            .is_some_and(|search| search.could_help())
    };
    let suspects = suspects.iter().rev().take(MAX_REPAIRED_REQUESTS).collect_vec();
    let suspects: Vec<_> = suspects.into_par_iter().filter(could_help).collect();
    let find_edits = |repair_kind: RepairKind| {
        judged(planner, batch, |judge| {
            let mut smallest = None;
            for name in &suspects {
                let loss = smallest.as_ref().map(|(_, (_, loss))| *loss);
                if loss.is_none() || repair_kind.has_degrees() {
                    let found = EditSearch::new(planner, batch, name, judge)?
                        .losing_less_than(loss)
                        .find_edits(repair_kind);
                    smallest = found.map(|found| (*name, found)).or(smallest);
                }
            }
            smallest.map(|(name, (edits, _))| edited(planner, batch, &[(name.clone(), edits)]))
        })
    };
    let shrink = RepairKind::ALL
        .iter()
        .position(|&repair_kind| repair_kind == RepairKind::Shrink)
        .unwrap_or_default();
    let found = RepairKind::ALL.par_iter().with_max_len(1).map(|&repair_kind| {
        (repair_kind != RepairKind::Shrink).then(|| find_edits(repair_kind)).flatten()
    });
    let mut repairs: Vec<_> = found.collect();
    // Cutting several amounts is several changes, so it is offered only if no single cut works.
    if repairs[..shrink].iter().all(Option::is_none) {
        repairs[shrink] = find_edits(RepairKind::Shrink);
    }
    repairs.into_iter().flatten().collect()
}

/// For a file with several conflicts, or one that no single change resolves: keeps as many requests
/// as fit as they are, and brings the others back one by one.
fn rebuilt(planner: &Planner<'_>, batch: &Batch) -> Vec<Repair> {
    let mut relaxed = planner.problem(batch).required();
    relaxed.demands.iter_mut().for_each(|demand| demand.optional = Some(0));
    let Ok((relaxed, replayed)) =
        planner.settle_and_place(&relaxed, SolveMode::Most, Purpose::Trial)
    else {
        return Vec::new();
    };
    let placed = replayed.placed(&relaxed).map(|demand| demand.name()).collect_vec();
    let wanted = batch.requests.iter().filter(|request| {
        request.optional.is_none() && planner.cluster.reservation(&request.name).is_none()
    });
    let missing = wanted
        .map(|request| request.name.as_str())
        .filter(|name| !placed.contains(name))
        .collect_vec();
    let by = |repair_kinds: &[RepairKind], judge| {
        let mut changes =
            missing.iter().map(|&name| (name.to_owned(), vec![Edit::Drop])).collect_vec();
        for position in 0..changes.len() {
            if planner.deadline.has_passed() {
                return None;
            }
            changes[position].1.clear();
            let so_far = apply(planner.cluster, batch, &changes);
            let search = EditSearch::new(planner, &so_far, missing[position], judge)?;
            changes[position].1 = repair_kinds
                .iter()
                .find_map(|&repair_kind| search.find_edits(repair_kind))
                .map_or(vec![Edit::Drop], |(edits, _)| edits);
        }
        Some(edited(planner, batch, &changes))
    };
    let smaller = [
        RepairKind::Gpus,
        RepairKind::Cores,
        RepairKind::Memory,
        RepairKind::Affinity,
        RepairKind::NodeCount,
        RepairKind::Apart,
        RepairKind::Release,
        RepairKind::WholeNodes,
        RepairKind::Shrink,
    ];
    let styles: [&[RepairKind]; 3] = [&smaller, &[RepairKind::Nodes, RepairKind::Later], &[]];
    let repairs: Vec<_> = styles
        .par_iter()
        .filter_map(|repair_kinds| judged(planner, batch, |judge| by(repair_kinds, judge)))
        .collect();
    repairs.into_iter().unique_by(|repair| repair.summary.clone()).collect()
}

fn apply(cluster: &Cluster, batch: &Batch, changes: &[Change]) -> Batch {
    let mut edited = batch.clone();
    for (name, edits) in changes {
        edits.iter().for_each(|edit| edit.apply(&mut edited, name, cluster));
    }
    edited
}

/// The repair that makes these changes, if the whole file then plans.
fn edited(planner: &Planner<'_>, batch: &Batch, changes: &[Change]) -> Option<Repair> {
    let after = apply(planner.cluster, batch, changes);
    // Giving up on everything is no way out.
    let placed = planner
        .placed(&after, SolveMode::Best, Purpose::Repair)
        .ok()
        .filter(|placed| !placed.placements.is_empty())?;
    let describe = |(name, edits): &Change| {
        let before = batch.requests.iter().find(|request| request.name == *name)?;
        let nodes = placed.nodes_of(name).collect_vec();
        let mut words = edits.iter().map(|edit| match edit {
            Edit::StartAt(time) => {
                let verb = if edits.len() > 1 { "free from" } else { "start" };
                format!(
                    "{verb} {}{}",
                    planner.cluster.clock.say(*time),
                    what_ends(planner.cluster, &nodes, *time)
                )
            }
            _ => edit.describe(before, planner.cluster),
        });
        Some(format!("{name}: {}", words.join(", ")))
    };
    Some(Repair {
        file: None,
        edits: Vec::new(),
        summary: changes.iter().filter_map(describe).join("; "),
        batch: Some(after),
        commands: placed.commands().cloned().collect(),
    })
}

/// ` (when job 8812 ends)`, if something on these nodes does.
fn what_ends(cluster: &Cluster, nodes: &[NodeId], time: Time) -> String {
    let jobs = nodes
        .iter()
        .flat_map(|&node| cluster.jobs_on(node))
        .filter(|(job, _)| job.end + SECOND == time);
    let mut reservations = nodes.iter().flat_map(|&node| cluster.reservations_on(node));
    let ending = reservations.find(|held| {
        held.schedule
            .occurrences(time - SECOND, &cluster.clock)
            .next()
            .is_some_and(|next| next.end == time)
    });
    let cause = jobs
        .map(|(job, _)| format!("job {}", job.id))
        .next()
        .or(ending.map(|held| format!("reservation {}", held.name)));
    cause.map_or(String::new(), |cause| format!(" (when {cause} ends)"))
}

/// The repair that changes no request, and plans with `--pull-forward`.
fn pulled_forward(planner: &Planner<'_>, batch: &Batch) -> Option<Repair> {
    if planner.pull_forward || batch.requests.iter().all(|request| request.start != Start::Now) {
        return None;
    }
    let cluster = planner.cluster;
    let placed = Planner { pull_forward: true, ..*planner }
        .placed(batch, SolveMode::Best, Purpose::Repair)
        .ok()?;
    let pulled = placed
        .placements
        .iter()
        .filter(|placement| !placement.existing && placement.whole_from > placement.schedule.start);
    let by_request = pulled.chunk_by(|placement| (&placement.request, placement.whole_from));
    let mut preempts = false;
    let words = by_request.into_iter().map(|((name, from), placements)| {
        let placements = placements.collect_vec();
        let nodes = placements.iter().map(|placement| placement.node).collect_vec();
        if let Some(when) = owner::when_usable(cluster, &placements) {
            preempts = true;
            return format!(
                "{name}: pull-forward on {}, where {when}",
                cluster.nodes.hostlist(nodes)
            );
        }
        let open_ended = nodes
            .iter()
            .flat_map(|&node| cluster.jobs_on(node))
            .find(|(job, _)| job.end + SECOND == from && job.is_open_ended());
        let when = match open_ended {
            Some((job, _)) => format!("once job {} ends, which has no time limit", job.id),
            None => format!("from {}{}", cluster.clock.say(from), what_ends(cluster, &nodes, from)),
        };
        format!("{name}: pull-forward on {}, fully usable {when}", cluster.nodes.hostlist(nodes))
    });
    let words = words.collect_vec();
    let loss = if preempts { "" } else { " and kills no job" };
    let summary =
        format!("{}. It locks others out now{loss}; plan with --pull-forward", words.join("; "));
    (!words.is_empty()).then(|| Repair {
        summary,
        batch: None,
        file: None,
        edits: Vec::new(),
        commands: placed.commands().cloned().collect(),
    })
}

/// For a site that holds only whole nodes, on which jobs without a time limit run.
fn whole_over_jobs(planner: &Planner<'_>, batch: &Batch, suspects: &[String]) -> Option<Repair> {
    let problem = planner.problem(batch);
    let is_barred = |demand: &&Demand<'_>| {
        !demand.shape.whole_node && demand.usability.barred.meets(&demand.allowed)
    };
    let names = problem
        .demands
        .iter()
        .filter(is_barred)
        .map(Demand::name)
        .filter(|name| suspects.iter().any(|suspect| suspect == name));
    let changes = names.map(|name| (name.to_owned(), vec![Edit::WholeNode])).collect_vec();
    if changes.is_empty() {
        return None;
    }
    let repair = pulled_forward(planner, &apply(planner.cluster, batch, &changes))?;
    let names = listed(changes.iter().map(|(name, _)| name));
    Some(Repair {
        summary: format!("give {names} the whole node (whole_node: true); {}", repair.summary),
        ..repair
    })
}

/// The repair that resumes as few drained nodes as it can.
fn resumed(planner: &Planner<'_>, batch: &Batch) -> Option<Repair> {
    let all = &planner.cluster.nodes;
    let drained = all.ids().filter(|&node| all[node].is_only_drained()).collect_vec();
    if drained.is_empty() {
        return None;
    }
    let mut cluster = planner.cluster.clone();
    let mut with = |resumed: &[NodeId]| {
        for &node in &drained {
            cluster.nodes[node].available = resumed.binary_search(&node).is_ok();
        }
        let planner = Planner { cluster: &cluster, ..*planner };
        planner.placed(batch, SolveMode::Best, Purpose::Repair).ok()
    };
    let used = with(&drained)?.placements.into_iter().map(|placement| placement.node);
    let used = used.filter(|node| drained.binary_search(node).is_ok()).sorted().dedup().collect();
    let needed = fewest(used, |nodes| with(nodes).is_some());
    let placed = with(&needed)?;
    let reasons = needed.iter().filter_map(|&node| all[node].reason.as_ref());
    let reasons = reasons.unique().take(MAX_QUOTED_REASONS).join("; ");
    let quoted = if reasons.is_empty() { reasons } else { format!(" ({reasons})") };
    let summary = format!(
        "resume {}, if the reason for draining is gone{quoted}",
        planner.cluster.nodes.hostlist(needed.iter().copied())
    );
    let commands = [Command::Resume(needed.clone()), Command::AwaitResponse(needed.clone())]
        .into_iter()
        .chain(placed.commands().cloned())
        .collect();
    (!needed.is_empty()).then_some(Repair {
        summary,
        batch: None,
        file: None,
        edits: Vec::new(),
        commands,
    })
}
