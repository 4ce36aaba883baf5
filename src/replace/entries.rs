//! Changes to an entry that has several reservations. It is planned as if it had none, on its old
//! nodes if they will do. Each reservation of that plan then becomes a request of its own, tied to
//! those nodes, which is updated or replaced like any other.

mod parts;

use std::collections::HashMap;

use itertools::Itertools;

use super::classify::{from_now_on, vacated};
use super::draft::Draft;
use super::replacement::{Keep, ReplaceError};
use super::{Replacer, Replanned, is_placed, no_commands, with_changes};
use crate::cluster::{Cluster, Flag, IdSet, Reservation, Rule, Warning};
use crate::plan::{Outcome, Placed, SearchOptions, existing};
use crate::request::{Batch, Request};
use crate::wording::listed;

const SURPLUS: &str = "Its entry no longer asks for it.";

/// An entry that is not as its reservations are.
struct Changed<'c> {
    request: &'c Request,
    /// Those that it may change. A date or a wave that has begun is left to end.
    olds: Vec<&'c Reservation>,
    /// It is, or has been, more than one plain reservation.
    has_parts: bool,
}

pub(super) fn search(
    replacer: &Replacer<'_>,
    tidy: Draft,
    batch: &Batch,
    keep: Keep,
) -> Result<Replanned, ReplaceError> {
    let may_have_parts = |request: &Request| request.has_parts() || request.is_maintenance();
    let is_part = |held: &Reservation| held.label.entry.is_some();
    if !batch.requests.iter().any(may_have_parts) && !tidy.cluster.reservations.iter().any(is_part)
    {
        return replacer.search(tidy, batch, keep);
    }
    let cluster = tidy.cluster.clone();
    let changed = batch.requests.iter().filter_map(|request| Changed::of(&cluster, batch, request));
    let changed = changed.collect_vec();
    if !changed.iter().any(|one| one.has_parts) {
        return replacer.search(tidy, batch, keep);
    }
    let olds = changed.iter().flat_map(|one| one.olds.iter().copied()).collect_vec();
    let emptied = vacated(&cluster, &olds);
    let afresh = as_if_new(&cluster, batch, &changed, false)?;
    let staying = replacer.on(&emptied).best(&as_if_new(&cluster, batch, &changed, true)?);
    let placed = match staying {
        Ok(placed) => placed,
        Err(_) => {
            let plan = replacer.answer(&emptied, &afresh)?;
            let Outcome::Placed(placed) = plan.outcome else {
                return Ok(Replanned {
                    plan: with_changes(plan, &tidy),
                    cluster: emptied,
                    batch: afresh,
                });
            };
            placed
        }
    };
    let mut flat = Batch { objectives: batch.objectives.clone(), requests: Vec::new() };
    let mut surplus = Vec::new();
    for request in &batch.requests {
        let Some(one) =
            changed.iter().find(|one| one.has_parts && one.request.name == request.name)
        else {
            flat.requests.push(request.clone());
            continue;
        };
        let parts = parts::of(&cluster, batch, request, &one.olds, &placed);
        let is_surplus =
            |old: &&Reservation| parts.iter().all(|part| part.name != old.final_name());
        surplus.extend(one.olds.iter().copied().filter(is_surplus));
        flat.requests.extend(parts);
    }
    let mut replanned = with_surplus_deleted(replacer, tidy, &flat, keep, &surplus)?;
    complete(replacer, &mut replanned, batch, placed);
    Ok(replanned)
}

impl<'c> Changed<'c> {
    fn of(cluster: &'c Cluster, batch: &Batch, request: &'c Request) -> Option<Self> {
        let is_anothers = |held: &Reservation| {
            held.final_name() != request.name
                && batch.requests.iter().any(|other| other.name == held.final_name())
        };
        let own =
            cluster.reservations.iter().filter(|held| request.owns(held) && !is_anothers(held));
        let is_left =
            own.clone().any(|held| held.is_unfinished() || held.stands_in_for().is_some());
        if !is_left && existing::of_entry(cluster, batch, request).is_empty() {
            return None;
        }
        let has_parts = request.has_parts()
            || request.is_maintenance()
            || own.clone().any(|held| held.final_name() != request.name);
        let is_left_to_end = |held: &Reservation| {
            (request.is_series() || request.is_maintenance())
                && held.final_name() != request.name
                && held.schedule.recurrence.is_none()
                && held.schedule.start <= cluster.now()
        };
        Some(Self { request, olds: own.filter(|held| !is_left_to_end(held)).collect(), has_parts })
    }
}

/// The batch in which the changed entries can be made today. With `stays`, those that have parts
/// are kept to their old nodes.
fn as_if_new(
    cluster: &Cluster,
    batch: &Batch,
    changed: &[Changed<'_>],
    stays: bool,
) -> Result<Batch, ReplaceError> {
    let mut requests = Vec::new();
    for request in &batch.requests {
        let Some(one) = changed.iter().find(|one| one.request.name == request.name) else {
            requests.push(request.clone());
            continue;
        };
        // What is left to end would not meet the entry, so the entry goes on without it.
        let rest = parts::still_to_do(cluster, request);
        let Some(mut new) = rest else { continue };
        if let Some(first) =
            one.olds.iter().min_by_key(|old| old.schedule.start).filter(|_| new.at_most.is_none())
        {
            new = from_now_on(cluster, &new, first).map_err(ReplaceError::BadRequest)?;
        }
        if stays && one.has_parts && !new.is_maintenance() {
            let own: IdSet<_> = one.olds.iter().flat_map(|old| old.nodes.iter().copied()).collect();
            new = new.with_units(new.units());
            new.exclude.add(&new.allowed_nodes(cluster).without(&own));
        }
        requests.push(new);
    }
    Ok(Batch { objectives: batch.objectives.clone(), requests })
}

/// The surplus goes last, unless it is in the way.
fn with_surplus_deleted(
    replacer: &Replacer<'_>,
    mut tidy: Draft,
    flat: &Batch,
    keep: Keep,
    surplus: &[&Reservation],
) -> Result<Replanned, ReplaceError> {
    let has_no_gap = |replanned: &Replanned| {
        is_placed(replanned)
            && replanned.plan.warnings.iter().all(|one| one.rule != Rule::HandoverGap)
    };
    let quiet =
        Replacer { options: SearchOptions { repairs: false, ..replacer.options }, ..*replacer };
    // Maintenance is in the way of no other, and a single window would take old waves for its own.
    let mut unhindered = tidy.clone();
    unhindered.forget(|held| {
        held.has(Flag::Maintenance) && surplus.iter().any(|old| old.name == held.name)
    });
    let beside = quiet.search(unhindered, flat, keep);
    if surplus.is_empty() {
        return beside;
    }
    if let Some(mut replanned) = beside.ok().filter(has_no_gap) {
        let mut last = Draft::new(&tidy.cluster, &tidy.pending);
        surplus.iter().try_for_each(|old| last.delete(old, SURPLUS))?;
        replanned.plan.before.extend(replacer.before(&last));
        replanned.plan.changes.append(&mut last.changes);
        if let Outcome::Placed(placed) = &mut replanned.plan.outcome {
            placed.steps.append(&mut last.steps);
        }
        replanned.cluster = replanned
            .cluster
            .without_reservations(|held| surplus.iter().any(|old| old.name == held.name));
        return Ok(replanned);
    }
    surplus.iter().try_for_each(|old| tidy.delete(old, SURPLUS))?;
    tidy.warnings.push(gap_warning(&listed(surplus.iter().map(|old| old.entry()).unique())));
    quiet.search(tidy, flat, keep)
}

pub(super) fn gap_warning(names: &str) -> Warning {
    Rule::HandoverGap.says(format!(
        "for {names}, the old is deleted before the new is made. If the commands stop in between, \
         the owner lacks it until the next plan is run."
    ))
}

/// Adds what is said of whole entries. `afresh` has shown that they fit, so a no is no proof.
fn complete(replacer: &Replacer<'_>, replanned: &mut Replanned, batch: &Batch, afresh: Placed) {
    let plan = &mut replanned.plan;
    match &mut plan.outcome {
        Outcome::Placed(placed) => {
            placed.maintenance = afresh.maintenance;
            for downtime in &mut placed.maintenance {
                let own = placed.placements.iter().filter(|made| made.entry() == downtime.entry);
                let names = own.map(|made| (made.node, &made.request)).collect::<HashMap<_, _>>();
                downtime
                    .waves
                    .iter_mut()
                    .for_each(|wave| wave.name.clone_from(names[&wave.nodes[0]]));
            }
            let of_entries = replacer.on(&replanned.cluster).guarantees(batch, placed);
            plan.warnings = plan.warnings.drain(..).chain(of_entries).unique().collect();
        }
        Outcome::Infeasible { .. } => {
            let cause = Rule::NoResize.says(
                "the changed entries fit once their reservations and jobs are gone, and no way was \
                 found to get there. Wait for those jobs, or delete the reservations first.",
            );
            plan.outcome = Outcome::Unknown { undecided: no_commands(cause), repairs: Vec::new() };
        }
        Outcome::Unknown { .. } => {}
    }
}
