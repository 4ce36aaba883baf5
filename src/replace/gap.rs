//! The last resort, for reservations that can be made only once the old ones are gone, such as two
//! that trade places on full nodes (rule `handover-gap`). Their jobs wait in a stand-in that lies
//! in the far future and holds nothing.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::draft::Draft;
use super::handover;
use super::jobs::{JobMove, Successor};
use super::replacement::{Creation, ReplaceError, Replacement, Target};
use crate::cluster::temporary::{FENCE, stand_in_name};
use crate::cluster::time::{DAY, HOUR};
use crate::cluster::{Cluster, Comment, Extent, Flag, NodeId, Reservation, Rule, Schedule, Time};
use crate::command::{Command, Create, Step, Upkeep};
use crate::controller::Controller;
use crate::plan::{Means, Placed, Placement, Planner};
use crate::request::{Batch, Objective};
use crate::wording::listed;

/// Deletes the old reservations and then makes the new ones. Of `planner`, only the settings are
/// used.
pub(super) fn replace(
    planner: Planner<'_>,
    objectives: &[Objective],
    mut draft: Draft,
    changes: &[(&Replacement, &Target)],
) -> Result<Draft, ReplaceError> {
    let names = listed(changes.iter().map(|(replacement, _)| &replacement.name));
    let no_commands = || {
        let flag = if planner.pull_forward { "" } else { ", or with --pull-forward" };
        ReplaceError::NoCommands(Rule::HandoverGap.says(format!(
            "no commands were found that replace {names}. If running jobs are in the way, plan \
             again once they have ended{flag}."
        )))
    };
    let vacated = draft
        .cluster
        .without_reservations(|held| changes.iter().any(|(one, _)| one.old.name == held.name));
    let (batch, mut placed) = remade(Planner { cluster: &vacated, ..planner }, objectives, changes)
        .ok_or_else(no_commands)?;
    let nodes = changes
        .iter()
        .flat_map(|(replacement, target)| replacement.old.nodes.iter().chain(&target.nodes));
    let nodes = nodes.copied().sorted().dedup().collect_vec();
    let fence = is_fence_harmless(&vacated, &placed, &nodes)
        .then(|| Upkeep::Fence { name: FENCE.into(), nodes });
    let meanwhile = if fence.is_some() {
        "No job starts on the nodes"
    } else {
        "Other jobs can take the resources"
    };
    draft.warnings.push(Rule::HandoverGap.says(format!(
        "no way without a gap was found for {names}: the old is deleted before the new is made. \
         {meanwhile} meanwhile. If the commands stop in between, the owner has no reservation \
         until the next plan is run."
    )));
    draft.steps.extend(fence.clone().map(|fence| Step::of([fence])));
    for (replacement, target) in changes {
        let job_moves = park(&mut draft, replacement, target).ok_or_else(no_commands)??;
        let notes = handover::notes(&draft.cluster, &replacement.old, target, &job_moves);
        draft.record(&replacement.name, Means::Replace, Vec::new(), notes);
    }
    draft.steps.append(&mut placed.steps.clone());
    for request in &batch.requests {
        let is_own =
            |step: &Step| step.read_back.as_ref().is_some_and(|made| made.name == request.name);
        let steps = placed.steps.extract_if(.., |step| is_own(step)).collect();
        let placements =
            placed.placements.extract_if(.., |made| made.request == request.name).collect();
        let made = Creation::of(&vacated, Placed { steps, placements, ..placed.clone() }, request);
        let parked = draft.cluster.stand_in(&request.name).expect("each has been parked").clone();
        draft.put(made.reservation.clone());
        draft.retire(&parked, Some((&made.reservation).into()))?;
        draft.placements.extend(made.placements);
    }
    draft.steps.extend(fence.map(|_| Step::of([Command::Delete(FENCE.into())])));
    Ok(draft)
}

/// The controller gives a new reservation nothing that a running job holds, even a job of its
/// owner. So where those are in the way, it is pulled forward over them.
fn remade(
    planner: Planner<'_>,
    objectives: &[Objective],
    changes: &[(&Replacement, &Target)],
) -> Option<(Batch, Placed)> {
    let cluster = planner.cluster;
    let requests = changes
        .iter()
        .map(|(one, target)| target.request_as(&one.name, target.schedule, cluster.now()));
    let batch = Batch { objectives: objectives.to_vec(), requests: requests.collect() };
    let mut placed = Planner { pull_forward: true, ..planner }.best(&batch).ok()?;
    let meets_others = |made: &Placement| {
        cluster.jobs_on(made.node).any(|(job, share)| {
            let is_own = changes.iter().any(|(replacement, _)| {
                job.runs_in(&replacement.old.name) && replacement.name == made.request
            });
            let is_on_it =
                share.cores.meets(&made.holding.cores) || share.gpus.meets(&made.holding.gpus);
            !is_own && is_on_it && job.end > made.schedule.start
        })
    };
    let waiting: BTreeSet<String> = placed
        .placements
        .iter()
        .filter(|made| meets_others(made))
        .map(|made| made.request.clone())
        .collect();
    // One that was pulled over none but its own jobs is whole from its start.
    let whole = placed.placements.iter_mut().filter(|made| !waiting.contains(&made.request));
    whole.for_each(|made| made.whole_from = made.schedule.start);
    (planner.pull_forward || waiting.is_empty()).then_some((batch, placed))
}

/// Moves the jobs to a stand-in and deletes the old one. `None` if a stand-in that is in force has
/// the name already.
fn park(
    draft: &mut Draft,
    replacement: &Replacement,
    target: &Target,
) -> Option<Result<Vec<JobMove>, ReplaceError>> {
    let old = &replacement.old;
    let request = &target.request;
    if old.stands_in_for().is_some() {
        return (old.schedule.start > Time::PERMANENT).then(|| Ok(Vec::new()));
    }
    let start = Time::PERMANENT + DAY;
    let create = Create {
        name: stand_in_name(&replacement.name),
        access: request.access.clone(),
        nodes: target.nodes.clone(),
        partition: request.partition.clone(),
        schedule: Schedule::once(start, start + HOUR),
        amount: None,
        flags: [Flag::Overlap].into(),
        settings: request.settings().into_iter().filter(|(key, _)| *key != "Licenses").collect(),
        comment: draft.cluster.release.has_comments().then(Comment::default),
        label: request.label.clone(),
    };
    draft.put(Reservation {
        name: create.name.clone(),
        schedule: create.schedule,
        nodes: create.nodes.clone(),
        extent: Extent::WholeNodes,
        flags: create.flags.clone(),
        access: create.access.clone(),
        trimmings: Default::default(),
        ..old.clone()
    });
    let successor = Successor {
        name: &create.name,
        access: &request.access,
        schedule: target.schedule,
        nodes: &target.nodes,
    };
    draft.steps.push(Step::of([Command::Create(create.clone())]));
    Some(draft.retire(old, Some(successor)).map_err(ReplaceError::from))
}

/// Whether the controller gives the same with a fence up. 22.05 refuses cores behind one.
fn is_fence_harmless(cluster: &Cluster, placed: &Placed, nodes: &[NodeId]) -> bool {
    // The fence starts when the script is run, which can be any time, so it may meet each new
    // reservation.
    let starts =
        placed.commands().filter_map(Command::as_create).map(|create| create.schedule.start);
    let end = starts.fold(cluster.now(), Ord::max) + Upkeep::FENCE_LASTS;
    let fence = Command::Create(Create {
        flags: [Flag::Overlap, Flag::IgnoreJobs].into(),
        ..Create::for_root(FENCE.into(), nodes.to_vec(), Schedule::once(cluster.now(), end))
    });
    // Left to choose nodes, the controller would avoid the fenced ones.
    if placed.commands().filter_map(Command::as_create).any(Create::leaves_choice_of_nodes) {
        return false;
    }
    let replayed = |first: Option<&Command>| {
        let mut controller = Controller::new(cluster, nodes.iter().copied());
        first
            .into_iter()
            .chain(placed.commands())
            .try_for_each(|command| controller.apply(command))
            .ok()?;
        let share =
            |made: &Placement| Some(controller.booking(made.node, &made.request)?.share.clone());
        placed.placements.iter().map(share).collect::<Option<Vec<_>>>()
    };
    replayed(Some(&fence)).is_some_and(|fenced| Some(fenced) == replayed(None))
}
