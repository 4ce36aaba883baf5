//! Ways out of a conflict. Each is planned again in full before it is offered.

mod mend;

use itertools::Itertools;

use super::{Planner, Repair};
use crate::cluster::time::SECOND;
use crate::cluster::{Cluster, NodeId, Time};
use crate::command::Command;
use crate::request::{Batch, Edit, Start};
use crate::solver::Aim;
use mend::{Lever, Mender};

/// How many of the conflict's requests each lever is tried on, from the end of the file.
const MOST_SUSPECTS: usize = 6;

/// Edits to one request.
type Change = (String, Vec<Edit>);

/// `suspects` are the requests of the conflict, in file order.
pub(super) fn find(planner: &Planner<'_>, batch: &Batch, suspects: &[String]) -> Vec<Repair> {
    let suspects = suspects.iter().rev().take(MOST_SUSPECTS).collect_vec();
    let mut repairs = Vec::new();
    for lever in Lever::ALL {
        // Cutting several amounts is several changes, so it is offered only if no single cut works.
        if lever == Lever::Shrink && !repairs.is_empty() {
            continue;
        }
        let mended = suspects.iter().filter_map(|name| Some((*name, Mender::new(planner, batch, name)?.pull(lever)?)));
        let gentlest =
            if lever.has_degrees() { mended.min_by_key(|(_, (_, harm))| *harm) } else { mended.into_iter().next() };
        repairs.extend(gentlest.and_then(|(name, (edits, _))| edited(planner, batch, &[(name.clone(), edits)])));
    }
    if repairs.is_empty() {
        repairs = rebuilt(planner, batch);
    }
    let leaves_out = repairs
        .iter()
        .position(|repair| repair.batch.as_ref().is_some_and(|edited| edited.requests.len() < batch.requests.len()));
    let position = leaves_out.unwrap_or(repairs.len());
    repairs.splice(position..position, pulled_forward(planner, batch).into_iter().chain(resumed(planner, batch)));
    repairs
}

/// For a file with several conflicts, or one that no single change resolves: keeps as many requests as fit as they
/// are, and brings the others back one by one.
fn rebuilt(planner: &Planner<'_>, batch: &Batch) -> Vec<Repair> {
    let mut relaxed = planner.problem(batch).required();
    relaxed.demands.iter_mut().for_each(|demand| demand.optional = Some(0));
    let Ok((_, layout)) = planner.lay_out(&relaxed, Aim::Most) else { return Vec::new() };
    let is_placed = |name: &&str| layout.realised.placements.iter().any(|placement| placement.request == *name);
    let missing = relaxed.demands.iter().map(|demand| demand.name()).filter(|name| !is_placed(name)).collect_vec();
    let by = |levers: &[Lever]| {
        let mut changes = missing.iter().map(|&name| (name.to_owned(), vec![Edit::Drop])).collect_vec();
        for position in 0..changes.len() {
            changes[position].1.clear();
            let so_far = apply(planner.cluster, batch, &changes);
            let mender = Mender::new(planner, &so_far, missing[position])?;
            changes[position].1 =
                levers.iter().find_map(|&lever| mender.pull(lever)).map_or(vec![Edit::Drop], |(edits, _)| edits);
        }
        edited(planner, batch, &changes)
    };
    let smaller = [
        Lever::Gpus,
        Lever::Cores,
        Lever::Memory,
        Lever::Locality,
        Lever::NodeCount,
        Lever::Apart,
        Lever::Release,
        Lever::Shrink,
    ];
    let styles: [&[Lever]; 3] = [&smaller, &[Lever::Nodes, Lever::Later], &[]];
    styles.into_iter().filter_map(by).unique_by(|repair| repair.summary.clone()).collect()
}

fn apply(cluster: &Cluster, batch: &Batch, changes: &[Change]) -> Batch {
    let mut edited = batch.clone();
    for (name, edits) in changes {
        edits.iter().for_each(|edit| edit.apply(&mut edited, name, cluster));
    }
    edited
}

fn edited(planner: &Planner<'_>, batch: &Batch, changes: &[Change]) -> Option<Repair> {
    let after = apply(planner.cluster, batch, changes);
    // Giving up on everything is no way out.
    let placed = planner.placed(&after).ok().filter(|placed| !placed.placements.is_empty())?;
    let describe = |(name, edits): &Change| {
        let before = batch.requests.iter().find(|request| request.name == *name)?;
        let nodes = placed
            .placements
            .iter()
            .filter(|placement| placement.request == *name)
            .map(|placement| placement.node)
            .collect_vec();
        let mut words = edits.iter().map(|edit| match edit {
            Edit::StartAt(time) => {
                let verb = if edits.len() > 1 { "free from" } else { "start" };
                format!("{verb} {}{}", planner.cluster.clock.say(*time), what_ends(planner.cluster, &nodes, *time))
            }
            _ => edit.describe(before, planner.cluster),
        });
        Some(format!("{name}: {}", words.join(", ")))
    };
    Some(Repair {
        summary: changes.iter().filter_map(describe).join("; "),
        batch: Some(after),
        commands: placed.commands().cloned().collect(),
    })
}

/// ` (when job 8812 ends)`, if something on these nodes does.
fn what_ends(cluster: &Cluster, nodes: &[NodeId], time: Time) -> String {
    let jobs = nodes.iter().flat_map(|&node| cluster.jobs_on(node)).filter(|(job, _)| job.end + SECOND == time);
    let mut reservations = nodes.iter().flat_map(|&node| cluster.reservations_on(node));
    let ending = reservations.find(|held| {
        held.schedule.occurrences(time - SECOND, &cluster.clock).next().is_some_and(|next| next.end == time)
    });
    let cause = jobs
        .map(|(job, _)| format!("job {}", job.id))
        .next()
        .or(ending.map(|held| format!("reservation {}", held.name)));
    cause.map_or(String::new(), |cause| format!(" (when {cause} ends)"))
}

fn pulled_forward(planner: &Planner<'_>, batch: &Batch) -> Option<Repair> {
    if planner.pull_forward || batch.requests.iter().all(|request| request.start != Start::Now) {
        return None;
    }
    let cluster = planner.cluster;
    let placed = Planner { pull_forward: true, ..*planner }.placed(batch).ok()?;
    let pulled = placed
        .placements
        .iter()
        .filter(|placement| !placement.existing && placement.whole_from > placement.schedule.start);
    let by_request = pulled.chunk_by(|placement| (&placement.request, placement.whole_from));
    let words = by_request.into_iter().map(|((name, from), placements)| {
        let nodes = placements.map(|placement| placement.node).collect_vec();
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
    let summary = format!("{}. It locks others out now and kills no job; plan with --pull-forward", words.join("; "));
    (!words.is_empty()).then(|| Repair { summary, batch: None, commands: placed.commands().cloned().collect() })
}

fn resumed(planner: &Planner<'_>, batch: &Batch) -> Option<Repair> {
    let drained =
        planner.cluster.nodes.ids().filter(|&node| planner.cluster.nodes[node].is_only_drained()).collect_vec();
    let with = |nodes: &[NodeId]| {
        let mut cluster = planner.cluster.clone();
        nodes.iter().for_each(|&node| cluster.nodes[node].available = true);
        Planner { cluster: &cluster, ..*planner }.placed(batch).ok()
    };
    let mut placed = with(Some(&drained).filter(|nodes| !nodes.is_empty())?)?;
    let mut needed = drained
        .into_iter()
        .filter(|&node| placed.placements.iter().any(|placement| placement.node == node))
        .collect_vec();
    for node in needed.clone() {
        let rest = needed.iter().copied().filter(|&other| other != node).collect_vec();
        if let Some(without) = with(&rest) {
            (needed, placed) = (rest, without);
        }
    }
    let summary = format!(
        "resume {}, if the reason for draining is gone",
        planner.cluster.nodes.hostlist(needed.iter().copied())
    );
    let commands = [Command::Resume(needed.clone()), Command::AwaitResponse(needed.clone())]
        .into_iter()
        .chain(placed.commands().cloned())
        .collect();
    (!needed.is_empty()).then_some(Repair { summary, batch: None, commands })
}
