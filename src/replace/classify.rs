//! Decides for each request whether its reservation stays as it is, is updated, or is replaced.

use itertools::Itertools;

use super::amend::Updater;
use super::draft::Draft;
use super::replacement::{Keep, ReplaceError, Replacement, is_about_nodes};
use super::{entries, jobs};
use crate::cluster::{Cluster, Flag, Job, Reservation};
use crate::command::{ReadBack, Step, Upkeep};
use crate::plan::{Means, Planner, existing};
use crate::request::{Batch, Request, Start};

const LIST_KEYS: [&str; 3] = ["qos", "allowed_partitions", "licenses"];

/// How things stand once everything that can be updated has been.
pub(super) struct Classified {
    /// It has the updates.
    pub draft: Draft,
    pub replacements: Vec<Replacement>,
    /// The requests, with the starts of the replacements brought up to date.
    pub batch: Batch,
}

/// `may_move` lets an update change the nodes of a whole-node reservation.
pub(super) fn classify(
    planner: Planner<'_>,
    mut draft: Draft,
    mut batch: Batch,
    keep: Keep,
    may_move: bool,
) -> Result<Classified, ReplaceError> {
    let mut replacements = Vec::<Replacement>::new();
    for request in &mut batch.requests {
        let old = draft.cluster.reservation_or_stand_in(&request.name);
        // An entry with several reservations is left in the batch only if they all meet it.
        let is_one = |_: &&Reservation| {
            !request.has_parts() || request.total.is_some_and(|total| total.one_job)
        };
        let Some(mut old) = old.filter(is_one).cloned() else { continue };
        // One that is made again keeps away by itself, so this one need not move as well.
        let mut staying = request.clone();
        staying.apart_from.retain(|name| replacements.iter().all(|other| other.name != *name));
        let mut differences = existing::differences(&draft.cluster, &staying, &old);
        let lists = differences.extract_if(.., |one| LIST_KEYS.contains(&one.key)).collect_vec();
        if !lists.is_empty() {
            let planner = Planner { cluster: &draft.cluster, ..planner };
            let keys = lists.iter().map(|one| one.key).collect_vec();
            let (line, new) = Updater { planner, request, old: &old }.amend_lists(&keys)?;
            let settings = request.settings();
            let read_back = Some(ReadBack { settings, ..ReadBack::of(&draft.cluster, &new) });
            draft.steps.push(Step { read_back, ..Step::of([Upkeep::Amend(line.into())]) });
            draft.record(&request.name, Means::Update, lists, Vec::new());
            draft.put(new.clone());
            old = new;
        }
        if keep == Keep::Most && differences.is_empty() {
            continue;
        }
        let planner = Planner { cluster: &draft.cluster, ..planner };
        let updater = Updater { planner, request, old: &old };
        let update = (keep == Keep::Most).then(|| updater.amend(&differences, may_move)).flatten();
        if let Some((line, new)) = update {
            let notes = jobs::notes(&draft.move_jobs(&old, Some((&new).into()))?);
            let read_back = Some(ReadBack::of(&draft.cluster, &new));
            draft.steps.push(Step { read_back, ..Step::of([Upkeep::Amend(line.into())]) });
            draft.record(&request.name, Means::Update, differences, notes);
            draft.put(new);
            continue;
        }
        *request = from_now_on(&draft.cluster, request, &old).map_err(ReplaceError::BadRequest)?;
        request.label = request.label.over(&old.label);
        if !can_have_stand_in(request, &old) {
            let notes = jobs::notes(&draft.retire(&old, None)?);
            draft.record(&request.name, Means::Replace, differences, notes);
            draft.warnings.push(entries::gap_warning(&request.name));
            continue;
        }
        draft.record(&request.name, Means::Replace, differences.clone(), Vec::new());
        replacements.push(Replacement {
            name: request.name.clone(),
            in_use: jobs::nodes_in_use(&draft.cluster, &old.name),
            old,
            request: request.clone(),
            differences,
        });
    }
    Ok(Classified { draft, replacements, batch })
}

/// A stand-in has the same share of each of its nodes, at a fixed time.
fn can_have_stand_in(request: &Request, old: &Reservation) -> bool {
    request.total.is_none()
        && !request.has_only_licenses()
        && !request.is_maintenance()
        && !request.flags.contains(&Flag::TimeFloat)
        && !old.nodes.is_empty()
}

impl Classified {
    /// Whether any reservation has had nodes chosen for it, so that a no proves nothing.
    pub fn chose_nodes(&self) -> bool {
        let mut differences = self.draft.changes.iter().flat_map(|change| &change.differences);
        !self.replacements.is_empty() || differences.any(is_about_nodes)
    }

    /// The cluster without the old reservations and their jobs. Whether the requests fit is decided
    /// on this.
    pub fn vacated(&self) -> Cluster {
        let olds = self.replacements.iter().map(|replacement| &replacement.old);
        vacated(&self.draft.cluster, &olds.collect_vec())
    }
}

/// The cluster without these reservations and their jobs.
pub(super) fn vacated(cluster: &Cluster, olds: &[&Reservation]) -> Cluster {
    let is_own = |job: &Job| {
        olds.iter().any(|old| {
            job.runs_in(&old.name) && job.shares.iter().any(|share| old.nodes.contains(&share.node))
        })
    };
    let kept =
        cluster.reservations.iter().filter(|held| olds.iter().all(|old| old.name != held.name));
    cluster.rebuilt(
        cluster.jobs.iter().filter(|job| !is_own(job)).cloned().collect(),
        kept.cloned().collect(),
    )
}

/// The request as it can be made today. Its replacement must not be left out, and cannot start in
/// the past.
pub(super) fn from_now_on(
    cluster: &Cluster,
    request: &Request,
    old: &Reservation,
) -> Result<Request, String> {
    let clock = &cluster.clock;
    let request = Request { optional: None, ..request.clone() };
    let start = match request.start {
        _ if request.flags.contains(&Flag::TimeFloat) || request.is_series() => return Ok(request),
        Start::At(start) => start,
        // These were relative to an earlier now, and the reservation has the time that they stood
        // for.
        _ if request.recurrence.is_some() && old.schedule.recurrence.is_some() => {
            old.schedule.start
        }
        Start::After(delay) => old.schedule.start.clamp(clock.now, clock.now + delay),
        Start::Earliest if old.schedule.start > clock.now => return Ok(request),
        Start::Now | Start::Earliest => clock.now,
    };
    let is_over = || format!("{} cannot be made again: its end has passed", request.name);
    let start = if start == clock.now { Start::Now } else { Start::At(start) };
    Request { start, ..request.clone() }.resumed(clock).ok_or_else(is_over)
}
