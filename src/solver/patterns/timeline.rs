//! The stretches of time that the requests cover, and which of them compete for ids and memory.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;

use crate::cluster::time::CYCLE;
use crate::cluster::{Schedule, Time};
use crate::request::{Demand, Problem};

/// A position in [`Timeline::windows`].
pub(super) type WindowId = usize;

pub(super) struct Timeline<'p> {
    problem: &'p Problem<'p>,
    /// One demand for each distinct time, in the order in which ids are best handed out.
    pub windows: Vec<&'p Demand<'p>>,
    pub overlaps: Vec<Vec<bool>>,
    pub latest_start: Time,
    /// Whether each window covers the latest start, at which stranded GPUs are counted.
    pub covers_latest_start: Vec<bool>,
}

/// Running jobs only ever free ids, so whatever starts first has the least choice and should choose
/// first.
pub(crate) fn precedence(demand: &Demand<'_>) -> impl Ord + use<> {
    let Schedule { start, end, recurrence } = demand.schedule;
    // These do not compete as others of the same start do, so each has a window of its own.
    let is_apart = !demand.later.is_empty() || !demand.shares_with.is_empty();
    let own = is_apart.then(|| (!demand.request.may_overlap.is_empty(), demand.name().to_owned()));
    (demand.whole_from, Reverse(end), start, recurrence.map(|recurrence| recurrence.name()), own)
}

impl<'p> Timeline<'p> {
    pub fn of(problem: &'p Problem<'p>) -> Self {
        let mut windows =
            problem.demands.iter().sorted_by_key(|demand| precedence(demand)).collect_vec();
        windows.dedup_by_key(|demand| precedence(demand));
        let clock = &problem.cluster.clock;
        let latest_start = problem.latest_start();
        let overlapping = |one: &&Demand<'_>| {
            windows.iter().map(|other| one.competes_with(other, clock)).collect()
        };
        let overlaps = windows.iter().map(overlapping).collect();
        let covers_latest_start =
            windows.iter().map(|window| window.covers(latest_start, clock)).collect();
        Self { problem, windows, overlaps, latest_start, covers_latest_start }
    }

    pub fn window_of(&self, demand: &Demand<'_>) -> WindowId {
        self.windows.partition_point(|window| precedence(window) < precedence(demand))
    }

    /// Each instant at which one of the windows or of the `budgets` begins, with the windows that
    /// cover it.
    pub fn instants(&self, budgets: &[Schedule]) -> Vec<(Time, Vec<WindowId>)> {
        let clock = &self.problem.cluster.clock;
        let schedules = self.windows.iter().flat_map(|window| window.schedules()).chain(budgets);
        let firsts = schedules.clone().map(|schedule| schedule.start.max(clock.now));
        let firsts: BTreeSet<Time> =
            firsts.chain(self.windows.iter().map(|window| window.whole_from)).collect();
        let mut instants = firsts.clone();
        for (schedule, &from) in
            schedules.filter(|schedule| schedule.recurrence.is_some()).cartesian_product(&firsts)
        {
            let starts =
                schedule.occurrences(from, clock).map(|occurrence| occurrence.start.max(from));
            instants.extend(starts.take_while(|&start| start <= from + CYCLE));
        }
        let covering = |instant: Time| {
            let covers = |window: &&Demand<'_>| {
                window.whole_from <= instant && window.covers(instant, clock)
            };
            (instant, self.windows.iter().positions(covers).collect_vec())
        };
        instants.into_iter().map(covering).filter(|(_, windows)| !windows.is_empty()).collect()
    }
}
