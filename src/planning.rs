//! From a request file to its plan, for the command and the library alike.

use itertools::Itertools;

use crate::cluster::{Cluster, Flag, Schedule};
use crate::input::{self, InputError, KeyEdit, Purpose, Source};
use crate::plan::protect;
use crate::plan::{Differences, Outcome, Plan, Planner, SearchOptions, existing};
use crate::replace::{Keep, Replacer};
use crate::report::text;
use crate::request::{Batch, Entries, Length, Request};
use crate::wording::listed;
use crate::workload::PendingJob;
use crate::workload::impact::Change;
use crate::workload::sparing::sparing;

/// What a plan may do besides making what is missing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Permits {
    pub replace: bool,
    pub prune: bool,
    /// The file's relative times are about to be rewritten.
    pub pin: bool,
}

pub(crate) struct Planned {
    pub entries: Entries,
    pub plan: Plan,
    /// What the placements go on top of, if that is not the cluster as it is.
    pub altered: Option<Cluster>,
}

/// One plan of a batch.
struct Answer {
    plan: Plan,
    altered: Option<Cluster>,
    /// The requests that the plan answers, which a replacement may have edited.
    batch: Batch,
}

impl Answer {
    fn change<'a>(&'a self, before: &'a Cluster) -> Option<Change<'a>> {
        let Outcome::Placed(placed) = &self.plan.outcome else { return None };
        let base = self.altered.as_ref().unwrap_or(before);
        Some(Change { before, base, batch: &self.batch, placed })
    }

    /// `equal` had fewer nodes to choose from, so only this plan's bound holds for the requests.
    fn take_if_placed(&mut self, mut equal: Self) {
        if let (Outcome::Placed(old), Outcome::Placed(new)) =
            (&self.plan.outcome, &mut equal.plan.outcome)
        {
            new.gap = old.gap;
            new.stages.bound_by = old.stages.bound_by;
            *self = equal;
        }
    }
}

/// The requests, each also kept off the nodes that its namesake in `other` excludes.
fn with_exclusions(batch: &Batch, other: &Batch) -> Batch {
    let mut batch = batch.clone();
    for request in &mut batch.requests {
        let namesake = other.requests.iter().find(|one| one.name == request.name);
        namesake.iter().for_each(|namesake| request.exclude.add(&namesake.exclude));
    }
    batch
}

pub(crate) fn plan_file(
    planner: Planner<'_>,
    source: &Source,
    queue: &[PendingJob],
    permits: Permits,
    options: SearchOptions<'_>,
) -> Result<Planned, InputError> {
    let cluster = planner.cluster;
    let bad = |cause: String| InputError::new(&source.name, cause);
    let purpose = match permits {
        Permits { prune: true, .. } => Purpose::Prune,
        Permits { replace: true, .. } | Permits { pin: true, .. } => Purpose::Keep,
        _ => Purpose::Create,
    };
    let entries = input::read_entries(source, cluster, purpose)?;
    let batch = &entries.batch;
    for request in &batch.requests {
        check_set(cluster, batch, request).map_err(bad)?;
        check_spaced_name(cluster, request).map_err(bad)?;
    }
    let may_alter = permits.replace || permits.prune || cluster.has_remains();
    let concerns_jobs =
        may_alter || batch.requests.iter().any(|request| request.shape.memory.is_some());
    let pending =
        if concerns_jobs { queue.iter().map(|job| job.line.clone()).collect() } else { Vec::new() };
    let differing = |differences: Differences| bad(text::differences(&differences));
    if !permits.replace {
        existing::check_entries(cluster, &finished(cluster, batch)).map_err(differing)?;
    }
    let answer = |batch: &Batch| {
        if !may_alter {
            let plan = planner.plan_with(batch, options).map_err(differing)?;
            return Ok(Answer { plan, altered: None, batch: batch.clone() });
        }
        let prunes = permits.prune.then_some(&entries);
        let replacer = Replacer { planner, pending: &pending, options, prunes };
        let replanned = replacer.plan(batch, Keep::Most).map_err(bad)?;
        Ok(Answer {
            plan: replanned.plan,
            altered: Some(replanned.cluster),
            batch: replanned.batch,
        })
    };
    let mut found = answer(batch)?;
    if let Some(kept_off) = found.change(cluster).and_then(|change| sparing(planner, change, queue))
    {
        found.take_if_placed(answer(&with_exclusions(batch, &kept_off))?);
    }
    let impact = found.change(cluster).map(|change| change.impact(queue, planner.deadline));
    let Answer { mut plan, altered, batch: answered } = found;
    if let Some((impact, warnings)) = impact {
        plan.impact = Some(impact);
        plan.warnings.splice(..0, warnings);
    }
    plan.protections = protect::of_plan(altered.as_ref().unwrap_or(cluster), &pending, &plan);
    plan.ended = entries.ended.iter().map(|(name, _)| name.clone()).collect();
    plan.notes = notes(cluster, &entries, &plan, permits);
    write_repairs(cluster, source, &answered, &mut plan);
    Ok(Planned { entries, plan, altered })
}

/// Two files that both claim a name would undo each other's work at every run.
fn check_set(cluster: &Cluster, batch: &Batch, request: &Request) -> Result<(), String> {
    let own = cluster.reservations.iter().filter(|held| request.owns(held));
    let mut foreign = own.filter(|held| held.label.set != request.label.set);
    let Some((held, theirs)) = foreign.find_map(|held| Some((held, held.label.set.as_ref()?)))
    else {
        return Ok(());
    };
    let is_met = || match cluster.reservation_or_stand_in(&request.name) {
        Some(held) if !request.has_parts() => {
            existing::differences(cluster, request, held).is_empty()
        }
        _ => existing::of_entry(cluster, batch, request).is_empty(),
    };
    if request.label.set.is_none() && is_met() {
        return Ok(());
    }
    Err(format!(
        "the reservation {} belongs to the set `{theirs}`, and this file does not. Give the \
         request another name, or take `set={theirs}` out of the reservation's comment to hand it \
         over.",
        held.final_name()
    ))
}

/// A script that undoes its work splits names at spaces, and could then delete another reservation.
/// So a file may describe a reservation with such a name, but not change it.
fn check_spaced_name(cluster: &Cluster, request: &Request) -> Result<(), String> {
    let Some(held) = cluster.reservation(&request.name).filter(|held| held.name.contains(' '))
    else {
        return Ok(());
    };
    match existing::differences(cluster, request, held).first() {
        None => Ok(()),
        Some(difference) => Err(format!(
            "{}: {difference}. scarve changes no reservation whose name has a space; change it \
             with scontrol, or give the request another name.",
            request.name
        )),
    }
}

/// Without the requests whose last change did not finish. Finishing those needs no permit.
fn finished(cluster: &Cluster, batch: &Batch) -> Batch {
    let left = cluster
        .reservations
        .iter()
        .filter(|held| held.is_unfinished() || held.stands_in_for().is_some());
    let left = left.collect_vec();
    let is_finished = |request: &&Request| !left.iter().any(|held| request.owns(held));
    Batch {
        objectives: batch.objectives.clone(),
        requests: batch.requests.iter().filter(is_finished).cloned().collect(),
    }
}

fn notes(cluster: &Cluster, entries: &Entries, plan: &Plan, permits: Permits) -> Vec<String> {
    let mut notes = Vec::new();
    let lingering = listed(plan.ended.iter().filter(|name| cluster.reservation(name).is_some()));
    if !lingering.is_empty() {
        notes.push(format!(
            "Ended by the file, but still on the cluster: {lingering}. To delete a reservation, \
             take its entry out and plan with --prune."
        ));
    }
    let would_return = |request: &&Request| {
        let relative = &entries.relative[&request.name];
        let end_moves = match request.length {
            Length::Permanent => false,
            Length::For(_) => relative.contains(&"start"),
            Length::Until(_) => relative.contains(&"end"),
        };
        let ends = request.recurrence.is_none()
            && !request.is_series()
            && !request.flags.contains(&Flag::TimeFloat);
        end_moves && ends && request.is_missing(cluster)
    };
    let names =
        listed(entries.batch.requests.iter().filter(would_return).map(|request| &request.name));
    let is_placed = matches!(plan.outcome, Outcome::Placed(_));
    if !names.is_empty() && is_placed && !permits.pin && cluster.accounting.reservations.is_none() {
        notes.push(format!(
            "{names}: the time counts from now, and the state has no accounting record to show \
             when it is over, so a plan after that makes it again. --pin writes the planned time \
             into the file."
        ));
    }
    notes
}

/// Makes each repair's edits in the user's own file.
fn write_repairs(cluster: &Cluster, source: &Source, batch: &Batch, plan: &mut Plan) {
    let repairs = plan.repairs_mut();
    if repairs.is_empty() {
        return;
    }
    let file = source.clone().into_plain();
    for repair in repairs {
        let Some(repaired) = &repair.batch else { continue };
        let edits = batch.requests.iter().flat_map(|old| {
            let new = repaired.requests.iter().find(|new| new.name == old.name);
            edits_between(cluster, old, new)
        });
        repair.edits = edits.collect();
        repair.file = input::edit_entries(&file.text, &repair.edits);
    }
}

/// The edits that turn the entry of `old` into that of `new`, or remove it if there is no `new`.
fn edits_between(cluster: &Cluster, old: &Request, new: Option<&Request>) -> Vec<KeyEdit> {
    let entry = &old.name;
    let Some(new) = new else {
        return vec![KeyEdit { entry: entry.clone(), key: None, value: None }];
    };
    if new == old {
        return Vec::new();
    }
    let old_keys = input::written_keys(cluster, old);
    let new_keys = input::written_keys(cluster, new);
    let mut changed = Vec::new();
    for key in new_keys.keys().chain(old_keys.keys()).filter_map(|key| key.as_str()) {
        if old_keys.get(key) != new_keys.get(key) {
            changed.push(key);
            // The file may spell out the default `duration`, and cannot have it beside an `end`.
            changed.extend((key == "end").then_some("duration"));
        }
    }
    let edit = |key: &str| KeyEdit {
        entry: entry.clone(),
        key: Some(key.to_owned()),
        value: new_keys.get(key).cloned(),
    };
    changed.into_iter().unique().map(edit).collect()
}

/// The `text` of the file with its relative times as the planned ones. `None` if it has none to
/// rewrite.
pub(crate) fn pinned(
    cluster: &Cluster,
    text: &str,
    entries: &Entries,
    plan: &Plan,
) -> Result<Option<String>, &'static str> {
    let Outcome::Placed(placed) = &plan.outcome else { return Ok(None) };
    let Entries { batch, ended, relative, .. } = entries;
    let of_request = |request: &Request| {
        let mut schedule = placed.schedule_of(&request.name)?;
        // What floats has to go on counting from now.
        if request.flags.contains(&Flag::TimeFloat) {
            return None;
        }
        // One that was made a little after its plan has kept its end.
        if let Length::For(length) = request.length {
            schedule.start = schedule.start.min(schedule.end - length);
        }
        Some((request.name.clone(), schedule))
    };
    let times = batch.requests.iter().filter_map(of_request).chain(ended.iter().cloned());
    let edits = times.flat_map(|(name, Schedule { start, end, .. })| {
        relative[&name].iter().map(move |&key| KeyEdit {
            entry: name.clone(),
            key: Some(key.to_owned()),
            value: Some(
                input::written_time(cluster, if key == "start" { start } else { end }).into(),
            ),
        })
    });
    let edits = edits.collect_vec();
    let cause = "--pin cannot rewrite its times in place. Write each entry out, without aliases, \
                 and indent with spaces.";
    (!edits.is_empty()).then(|| input::edit_entries(text, &edits).ok_or(cause)).transpose()
}
