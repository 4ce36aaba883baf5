//! Replaces one reservation with no gap. Slurm can neither resize nor rename one, so a stand-in of
//! the new size is made, takes over the jobs, and is then replaced under the old name. Each goes
//! only once its successor is there.

use itertools::Itertools;

use super::draft::Draft;
use super::jobs::{self, JobMove};
use super::overlay::Overlay;
use super::replacement::{Creation, IdPolicy, Keep, Replacement, SIZE_KEYS, Target};
use crate::cluster::temporary::stand_in_name;
use crate::cluster::{Cluster, Flag, NodeId, Reservation, Warning};
use crate::plan::{Means, Placement, Planner};
use crate::request::{Batch, Length, Objective};
use crate::wording::listed;

pub(super) struct Handover<'a> {
    /// Only its settings are used, since the cluster is the draft's.
    pub planner: Planner<'a>,
    pub objectives: &'a [Objective],
    pub keep: Keep,
    pub replacement: &'a Replacement,
    pub target: &'a Target,
}

impl Handover<'_> {
    /// The draft with the replacement made, or `None` if no way was found. The error names jobs
    /// that cannot move.
    pub fn after(&self, draft: &Draft) -> Result<Option<Draft>, Warning> {
        let old = &self.replacement.old;
        let name = &self.replacement.name;
        let first_name =
            if old.stands_in_for().is_some() { name.clone() } else { stand_in_name(name) };
        let Some(first) = self.successor(&draft.cluster, &first_name) else { return Ok(None) };
        let mut draft = draft.clone();
        let job_moves = take_over(&mut draft, old, &first)?;
        let mut placements = first.placements.clone();
        if first_name != *name {
            let Some(last) = self.renamed(&draft, &first) else { return Ok(None) };
            let stand_in = draft.cluster.stand_in(name).expect("it has just been made").clone();
            take_over(&mut draft, &stand_in, &last)?;
            placements = last.placements;
        }
        let mut notes = notes(&draft.cluster, old, self.target, &job_moves);
        notes
            .insert(1, format!("While the commands run, its jobs are in {}.", stand_in_name(name)));
        draft.record(name, Means::Replace, Vec::new(), notes);
        draft.placements.extend(placements.into_iter().map(|made| Placement {
            request: name.clone(),
            entry: self.target.request.label.entry.clone(),
            ..made
        }));
        Ok(Some(draft))
    }

    fn overlay<'c>(
        &'c self,
        cluster: &'c Cluster,
        old: &'c Reservation,
        target: &'c Target,
    ) -> Overlay<'c> {
        let planner = Planner { cluster, pull_forward: false, ..self.planner };
        Overlay { planner, objectives: self.objectives, old, target }
    }

    /// Makes the reservation that takes over, in the first way that works: on the old ids, beside
    /// them, or on old ids that other jobs have yet to leave.
    fn successor(&self, cluster: &Cluster, name: &str) -> Option<Creation> {
        let old = &self.replacement.old;
        let target = self.target;
        let overlay = self.overlay(cluster, old, target);
        if !target.nodes.iter().any(|node| old.nodes.contains(node)) {
            return self.beside(cluster, name);
        }
        let policy = if self.keep == Keep::Most { IdPolicy::KeepsIds } else { IdPolicy::PicksAnew };
        let waiting = || {
            (self.keep == Keep::Most)
                .then(|| overlay.make(name, IdPolicy::WaitsForOwnIds))
                .flatten()
        };
        let mut keys = self.replacement.differences.iter().map(|difference| difference.key);
        let is_same_size = keys.all(|key| key != "nodes" && !SIZE_KEYS.contains(&key));
        let only_renames =
            old.stands_in_for().is_some() && is_same_size && old.nodes == target.nodes;
        let renamed = only_renames.then(|| overlay.make(name, IdPolicy::Renames)).flatten();
        renamed
            .or_else(|| overlay.make(name, policy))
            .or_else(|| self.beside(cluster, name))
            .or_else(waiting)
    }

    /// An ordinary plan, for which the old one is in the way like any other.
    fn beside(&self, cluster: &Cluster, name: &str) -> Option<Creation> {
        let request = self.target.request_as(name, self.target.schedule, cluster.now());
        let batch = Batch { objectives: self.objectives.to_vec(), requests: vec![request] };
        let placed = Planner { cluster, ..self.planner }.best(&batch).ok()?;
        let is_in_time =
            placed.placements.iter().all(|made| made.whole_from <= self.target.whole_from);
        is_in_time.then(|| Creation::of(cluster, placed, &batch.requests[0]))
    }

    /// The same cores and GPUs as the stand-in has, under the real name. Failing that, it is
    /// resized to its own size.
    fn renamed(&self, draft: &Draft, stand_in: &Creation) -> Option<Creation> {
        let whole_from = stand_in.placements.iter().map(|made| made.whole_from).max()?;
        let target = Target { whole_from, ..self.target.clone() };
        let attempt = |cluster: &Cluster, policy| {
            let old = cluster.reservation(&stand_in.reservation.name)?;
            self.overlay(cluster, old, &target).make(&self.replacement.name, policy)
        };
        let Some(mut made) = attempt(&draft.cluster, IdPolicy::Renames) else {
            return attempt(&draft.cluster, IdPolicy::WaitsForOwnIds);
        };
        // It gets whatever the stand-in got, which may not be the likeliest.
        let first = stand_in.steps.iter().find_map(|step| step.read_back.as_ref())?;
        let last = made.steps.iter_mut().find_map(|step| step.read_back.as_mut())?;
        last.splits.clone_from(&first.splits);
        for (last, first) in made.placements.iter_mut().zip(&stand_in.placements) {
            last.holding.clone_from(&first.holding);
            last.exact = first.exact;
            last.split = first.split;
        }
        made.reservation.planned_ids.clone_from(&stand_in.reservation.planned_ids);
        Some(made)
    }
}

/// Makes the new reservation, moves the jobs into it, and deletes the old one.
fn take_over(
    draft: &mut Draft,
    old: &Reservation,
    new: &Creation,
) -> Result<Vec<JobMove>, Warning> {
    draft.steps.extend(new.steps.iter().cloned());
    draft.put(new.reservation.clone());
    draft.retire(old, Some((&new.reservation).into()))
}

/// Where it goes, and then what becomes of its jobs and anything that is lost.
pub(super) fn notes(
    cluster: &Cluster,
    old: &Reservation,
    new: &Target,
    job_moves: &[JobMove],
) -> Vec<String> {
    let hostlist = |nodes: &[NodeId]| cluster.nodes.hostlist(nodes.iter().copied());
    let clock = &cluster.clock;
    let mut notes = vec![match hostlist(&new.nodes) {
        same if same == hostlist(&old.nodes) => format!("It stays on {same}."),
        other => format!("It moves from {} to {other}.", hostlist(&old.nodes)),
    }];
    let mut following = job_moves.iter().filter(|job_move| job_move.left_out.is_none()).peekable();
    notes.extend(
        following
            .peek()
            .is_some()
            .then(|| format!("Moved into the new one: {}.", jobs::named(following))),
    );
    notes.extend(jobs::notes(job_moves));
    if old.schedule.covers(clock.now, clock) && !new.schedule.covers(clock.now, clock) {
        notes.push(format!(
            "It is active now, and the new one starts {}.",
            clock.say(new.schedule.start)
        ));
    } else if matches!(new.request.length, Length::For(_)) && new.schedule.end != old.schedule.end {
        notes.push(format!(
            "Its duration counts from the new start, so it ends {}.",
            clock.say(new.schedule.end)
        ));
    }
    let lost = [Flag::AnyNodes, Flag::PartNodes, Flag::Replace, Flag::ReplaceDown, Flag::TimeFloat];
    let lost = lost
        .into_iter()
        .filter(|flag| old.has(*flag) && !new.request.flags.contains(flag))
        .map(Flag::name)
        .collect_vec();
    if !lost.is_empty() {
        notes.push(format!(
            "The new one names its nodes and times, and so has no {}.",
            listed(lost)
        ));
    }
    let counted = listed(old.trimmings.gres.iter().filter(|gres| !gres.shares_gpus()));
    if !counted.is_empty() {
        notes.push(format!("A request cannot ask for {counted}, so the new one lacks that."));
    }
    if old.comment.is_none()
        && old.trimmings.printed_comment.is_some()
        && cluster.release.has_comments()
    {
        notes.push("scarve did not create the one that is deleted.".into());
    }
    notes
}
