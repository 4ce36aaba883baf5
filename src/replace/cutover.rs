//! The cutover is the moment at which an old reservation is made to end, so that its successor can
//! be created right after it.

use itertools::Itertools;

use super::replacement::Target;
use crate::cluster::time::{HOUR, MINUTE};
use crate::cluster::{Cluster, Reservation, Schedule, Seconds, Time};
use crate::command::{Command, Update};
use crate::controller::Controller;
use crate::plan::existing::possible_holdings;

/// The placeholders on the rest of a node start this long before the cutover.
pub(super) const LEAD: Seconds = MINUTE;
/// The successor is first made this long.
pub(super) const WINDOW: Seconds = Seconds(5 * MINUTE.0);
/// Minutes from the old end. A later cutover is tried first, so that a killed script takes none of
/// the owner's time.
const SHIFTS: [i64; 10] = [2, 10, 20, 30, 0, -7, -15, -30, -60, -120];

/// It lies after the jobs on the old one's ids, and is near enough to its end to do no harm if it
/// stays.
pub(super) fn find(cluster: &Cluster, old: &Reservation, target: &Target) -> Option<Time> {
    let clock = &cluster.clock;
    let holders = old.nodes.iter().flat_map(|&node| {
        let possible = possible_holdings(cluster, old, node);
        cluster.jobs_on(node).filter(move |(job, share)| {
            job.runs_in(&old.name) || possible.iter().any(|own| own.cores.meets(&share.cores))
        })
    });
    let last_job = holders.map(|(job, _)| job.end).fold(cluster.now() + LEAD, Ord::max);
    let earliest =
        last_job.max(old.schedule.start).max(target.whole_from.min(old.schedule.end)) + LEAD;
    let recurs = old.schedule.recurrence.or(target.schedule.recurrence).is_some();
    let end = if recurs { old.schedule.end } else { old.schedule.end.max(target.schedule.end) };
    // Permanent neighbours are still there then, and the old one still counts as permanent.
    let end = end.max(earliest).min(Time::PERMANENT - Seconds(12 * HOUR.0));

    let neighbours = target.nodes.iter().flat_map(|&node| cluster.reservations_on(node));
    let neighbours = neighbours
        .filter(|other| other.name != old.name)
        .unique_by(|other| &other.name)
        .collect_vec();
    let is_quiet = |cutover: Time| {
        let span = Schedule::once(cutover - LEAD, cutover + WINDOW);
        // Ids that are let go within the span would be neither covered nor free now.
        let is_steady = |other: &&Reservation| {
            let is_throughout = |instant| other.schedule.covers(instant, clock);
            !other.schedule.overlaps(&span, clock)
                || (!other.is_whole()
                    && other.schedule.overlaps(&target.schedule, clock)
                    && is_throughout(span.start)
                    && is_throughout(span.end))
        };
        let mut jobs =
            target.nodes.iter().flat_map(|&node| cluster.jobs_on(node)).map(|(job, _)| job);
        neighbours.iter().all(is_steady)
            && !jobs.any(|job| !job.runs_in(&old.name) && (span.start..=cutover).contains(&job.end))
    };
    let is_accepted = |cutover: Time| {
        let update = Update { name: old.name.clone(), end: Some(cutover), ..Update::default() };
        Controller::new(cluster, old.nodes.iter().copied()).apply(&Command::Update(update)).is_ok()
    };
    let cutovers = SHIFTS.into_iter().map(|minutes| end + Seconds(minutes * MINUTE.0));
    cutovers
        .filter(|&cutover| cutover >= earliest)
        .find(|&cutover| is_quiet(cutover) && is_accepted(cutover))
}
