//! The times at which a wave may start.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Rolling;
use crate::cluster::time::{MINUTE, SECOND};
use crate::cluster::{Seconds, Time};
use crate::solver::limits::{MAX_EXACT_STARTS, MAX_WAVES};

/// On a grid, a node may start this many lengths after its turn in a first-come order.
const SLACK_IN_LENGTHS: i64 = 2;

pub(super) struct Starts {
    /// In order. Every node can have one of them.
    pub times: Vec<Time>,
    pub step: Option<Seconds>,
}

impl Starts {
    /// `None` if no order meets [`Rolling::last_start`].
    pub fn of(rolling: &Rolling) -> Option<Self> {
        if rolling.last_start.is_some_and(|last| rolling.soonest_last_start() > last) {
            return None;
        }
        if let Some(times) = exact(rolling) {
            return Some(Self { times, step: None });
        }
        let first = rolling.nodes.iter().map(|node| node.free_from).min()?;
        // Counted back from the last start, a grid of whole lengths has room whenever anything has.
        let grids = steps(rolling.length).filter_map(|step| {
            let mut anchors = [first].into_iter().chain(rolling.last_start);
            let (times, waves) = anchors.find_map(|anchor| on_grid(rolling, anchor, step))?;
            Some((waves, Self { times, step: Some(step) }))
        });
        let mut fewest: Option<(usize, Self)> = None;
        for (waves, grid) in grids {
            if waves <= MAX_WAVES {
                return Some(grid);
            }
            fewest = fewest.filter(|(least, _)| *least <= waves).or(Some((waves, grid)));
        }
        fewest.map(|(_, grid)| grid)
    }
}

/// Every time at which a wave of a best order can start, unless those are too many. A wave that
/// could start no sooner starts when a node is free, a booking is over or another wave is.
fn exact(rolling: &Rolling) -> Option<Vec<Time>> {
    let Rolling { nodes, bookings, carve_outs, length, at_most, last_start } = rolling;
    // A wave waits for another only if all places are taken, or for the sake of a carve-out.
    let most_waited_for = ((nodes.len() - 1) / at_most + carve_outs.len()).min(nodes.len() - 1);
    let longest_wait = Seconds(length.0 * most_waited_for as i64);
    let releases = nodes.iter().map(|node| node.free_from);
    let (first, last) = releases.clone().minmax().into_option()?;
    let all_bookings = bookings.iter().flatten().collect_vec();
    let horizon = rolling.first_clear(&all_bookings, last + longest_wait) + longest_wait;
    let horizon = last_start.map_or(horizon, |last| last.min(horizon));
    let ends = all_bookings.iter().map(|booked| booked.end);
    let ends = ends.chain(carve_outs.iter().map(|carve_out| carve_out.during.end));
    let mut times = BTreeSet::new();
    for origin in releases.chain(ends).filter(|&origin| origin >= first).unique() {
        let chain = (0..=most_waited_for as i64).map(|waves| origin + Seconds(waves * length.0));
        times.extend(chain.take_while(|&time| time <= horizon));
        let has_few_waves = nodes.len().min(times.len()) <= MAX_WAVES.max(most_waited_for + 1);
        if times.len() > MAX_EXACT_STARTS.max(most_waited_for + 1) || !has_few_waves {
            return None;
        }
    }
    Some(times.into_iter().collect())
}

/// From fine to coarse. Each divides the length or is a multiple of it, so that a wave can start
/// just when another ends.
fn steps(length: Seconds) -> impl Iterator<Item = Seconds> {
    let parts = [36, 24, 12, 8, 6, 4, 3, 2].into_iter().map(move |parts| length.0 / parts);
    let parts = parts.filter(move |&step| step % MINUTE.0 == 0 && length.0 % step.max(1) == 0);
    parts.chain([1, 2, 3, 6, 12, 24].map(|times| length.0 * times)).map(Seconds)
}

/// The starts that lie whole steps from `anchor`, and how many waves a first-come order has there.
/// `None` if that order is too late.
fn on_grid(rolling: &Rolling, anchor: Time, step: Seconds) -> Option<(Vec<Time>, usize)> {
    let rounded_up = |time: Time| {
        anchor + Seconds((time.since(anchor).0 - SECOND.0).div_euclid(step.0) * step.0) + step
    };
    let nodes = rolling.nodes.iter().sorted_by_key(|node| node.free_from).collect_vec();
    let releases = nodes.iter().map(|node| rounded_up(node.free_from)).collect_vec();
    let turns = rolling.queued(&releases);
    let is_in_time = |time: &Time| rolling.last_start.is_none_or(|last| *time <= last);
    turns.last().copied().filter(is_in_time)?;
    let mut times = BTreeSet::new();
    let stride = step.min(rolling.length);
    let mut listed_to = releases[0];
    for ((node, &release), &turn) in nodes.iter().zip(&releases).zip(&turns) {
        let clear = rolling.first_clear(&rolling.bookings_of(node).collect_vec(), turn);
        let reach = clear + Seconds(SLACK_IN_LENGTHS * rolling.length.0);
        listed_to = listed_to.max(release);
        while listed_to <= reach && is_in_time(&listed_to) {
            times.insert(listed_to);
            listed_to = listed_to + stride;
        }
    }
    Some((times.into_iter().collect(), turns.iter().dedup().count()))
}
