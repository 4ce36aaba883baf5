//! Starts that have to be searched for: `earliest`, and a `now` that may be pulled forward.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Doubt, Why};
use crate::cluster::Time;
use crate::cluster::time::{CYCLE, SECOND, YEAR};
use crate::request::{Demand, DemandId, Problem, Start};
use crate::solver::Aim;

#[derive(Clone, Debug)]
pub(super) enum Verdict {
    /// With the priorities of the optional requests that were placed, highest first, so that greater is better.
    Yes(Vec<i32>),
    No,
    Unsure(Doubt),
}

impl Verdict {
    pub fn with<'d>(placed: impl Iterator<Item = &'d Demand<'d>>) -> Self {
        Self::Yes(placed.filter_map(|demand| demand.optional).sorted_by_key(|&priority| Reverse(priority)).collect())
    }
}

pub(super) enum Settled<'a> {
    /// Every start is fixed. Optional requests for which none works are gone.
    At(Problem<'a>),
    /// The required requests so far, the last of them at the last start tried.
    Stuck(Problem<'a>, Verdict),
}

pub(super) type Judge<'j> = &'j dyn Fn(&Problem<'_>, Aim) -> Verdict;

/// Fixed starts come first. Then each of the others, in file order, takes the first time that the judge accepts.
pub(super) fn settle<'a>(problem: &Problem<'a>, pull_forward: bool, judge: Judge<'_>) -> Settled<'a> {
    let floats = |demand: &Demand<'_>| {
        demand.request.start == Start::Earliest || (pull_forward && demand.request.start == Start::Now)
    };
    if !problem.demands.iter().any(floats) {
        return Settled::At(problem.clone());
    }
    let ids = |optional: bool, floating: bool| {
        problem
            .demands
            .iter()
            .positions(move |demand| demand.optional.is_some() == optional && floats(demand) == floating)
    };
    let mut scan = Scan { problem, judge, settled: vec![None; problem.demands.len()] };
    ids(false, false).for_each(|id| scan.settled[id] = Some(problem.demands[id].clone()));
    match judge(&scan.current(), Aim::Fit) {
        Verdict::Yes(_) => {}
        other => return Settled::Stuck(scan.current(), other),
    }
    // Those that fit now go first, or one that is pulled forward could take their place and make them wait too.
    for id in ids(false, true).filter(|&id| problem.demands[id].request.start == Start::Now) {
        scan.settled[id] = Some(problem.demands[id].clone());
        if !matches!(judge(&scan.current(), Aim::Fit), Verdict::Yes(_)) {
            scan.settled[id] = None;
        }
    }
    for id in ids(false, true).filter(|&id| scan.settled[id].is_none()).collect_vec() {
        if let Err(verdict) = scan.find(id, None) {
            return Settled::Stuck(scan.current(), verdict);
        }
    }
    ids(true, false).for_each(|id| scan.settled[id] = Some(problem.demands[id].clone()));
    for id in ids(true, true) {
        let found = match judge(&scan.current(), Aim::Most) {
            Verdict::Yes(without) => scan.find(id, Some(&without)),
            other => Err(other),
        };
        match found {
            Err(Verdict::Unsure(doubt)) if doubt.why == Why::TimeLimit => {
                return Settled::Stuck(scan.current(), Verdict::Unsure(doubt));
            }
            Err(_) => scan.settled[id] = None,
            Ok(()) => {}
        }
    }
    Settled::At(scan.current())
}

struct Scan<'a, 's> {
    problem: &'s Problem<'a>,
    judge: Judge<'s>,
    settled: Vec<Option<Demand<'a>>>,
}

impl<'a> Scan<'a, '_> {
    fn current(&self) -> Problem<'a> {
        self.problem.with_demands(self.settled.iter().flatten().cloned().collect())
    }

    /// Acceptance is not monotone in time, so every moment is tried in turn. An optional request has to improve on
    /// the optional ones placed `without` it.
    fn find(&mut self, id: DemandId, without: Option<&Vec<i32>>) -> Result<(), Verdict> {
        let demand = &self.problem.demands[id];
        let pulled = demand.request.start == Start::Now;
        let mut failure = Verdict::No;
        for moment in moments(&self.current(), demand, pulled) {
            let schedule = if pulled { demand.schedule } else { demand.request.schedule_from(moment) };
            if moment >= schedule.end {
                break;
            }
            self.settled[id] = Some(Demand { schedule, whole_from: moment, ..demand.clone() });
            match (self.judge)(&self.current(), if without.is_some() { Aim::Most } else { Aim::Fit }) {
                Verdict::Yes(with) if without.is_none_or(|without| with > *without) => return Ok(()),
                Verdict::Unsure(doubt) if doubt.why == Why::TimeLimit => return Err(Verdict::Unsure(doubt)),
                // The doubt to report is one that leaves hope, if there is any.
                Verdict::Unsure(_) if matches!(&failure, Verdict::Unsure(earlier) if !earlier.always_refused) => {}
                unsure @ Verdict::Unsure(_) => failure = unsure,
                _ => {}
            }
        }
        Err(failure)
    }
}

/// Now, and each moment after which something has let go of the demand's nodes. An end a year or more after its own
/// start is not waited for, unless nobody waits because the start is `pulled` forward.
pub(super) fn moments(others: &Problem<'_>, demand: &Demand<'_>, pulled: bool) -> BTreeSet<Time> {
    let (cluster, now) = (others.cluster, others.cluster.now());
    let jobs = demand.allowed.iter().flat_map(|node| cluster.jobs_on(node)).map(|(job, _)| job);
    let jobs = jobs.filter(|job| others.counts_jobs() && (pulled || !job.is_open_ended()));
    let existing =
        demand.allowed.iter().flat_map(|node| cluster.reservations_on(node)).filter(|held| others.counts(held));
    let planned = others.demands.iter().filter(|other| other.name() != demand.name()).map(|other| other.schedule);
    let schedules = existing
        .map(|held| held.schedule)
        .chain(planned)
        .unique()
        .filter(|schedule| !pulled && schedule.length() < YEAR);
    let ends = schedules.flat_map(|schedule| {
        let horizon = schedule.end.max(now) + CYCLE;
        schedule
            .occurrences(now, &cluster.clock)
            .map(|occurrence| occurrence.end)
            .take_while(move |&end| end <= horizon)
    });
    jobs.map(|job| job.end + SECOND).chain(ends).filter(|&moment| moment > now).chain([now]).collect()
}
