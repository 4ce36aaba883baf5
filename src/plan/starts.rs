//! Starts that have to be searched for: `earliest`, and a fixed one that may be pulled forward.

mod joint;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::limits::MAX_STARTS_TRIED_SINGLY;
use super::{Planner, Proof, Undecided, UndecidedReason};
use crate::cluster::time::{CYCLE, SECOND, YEAR};
use crate::cluster::{Flag, Reservation, Schedule, Time};
use crate::request::{Blocker, Demand, DemandId, Problem, Start};
use crate::search::last_that;
use crate::solver::{
    Assignment, CoreSockets, Effort, SolveMode, SolveRequest, SolveResult, WarmStart,
    with_competitors,
};

/// Whether some requests fit together.
#[derive(Clone, Debug)]
pub(super) enum FitVerdict {
    /// With the priorities of the optional requests that were placed, highest first, so that
    /// greater is better.
    Yes(Vec<i32>),
    No(Proof),
    Unsure(Undecided),
}

impl FitVerdict {
    /// What the model says, without a replay.
    pub fn of(solved: SolveResult, problem: &Problem<'_>) -> Self {
        match solved {
            SolveResult::Placed(_) => Self::Yes(Vec::new()),
            SolveResult::Infeasible(proof) => Self::No(Proof::of(problem, &proof)),
            SolveResult::Unknown => Self::Unsure(Undecided::time_limit()),
        }
    }

    fn leaves_hope(&self) -> bool {
        matches!(self, Self::Unsure(undecided) if !undecided.always_refused)
    }

    /// A yes in which these demands were placed.
    pub fn with<'d>(placed: impl Iterator<Item = &'d Demand<'d>>) -> Self {
        Self::Yes(
            placed
                .filter_map(|demand| demand.optional)
                .sorted_by_key(|&priority| Reverse(priority))
                .collect(),
        )
    }
}

pub(super) enum Settled<'a> {
    /// Every start is fixed. Optional requests for which none works are gone.
    At(Problem<'a>),
    /// The required requests so far, the last of them at the last start tried.
    Stuck(Problem<'a>, FitVerdict),
}

#[derive(Clone, Copy)]
pub(super) struct StartSearch<'s> {
    pub planner: &'s Planner<'s>,
    /// The judge accepts nothing that the model rules out with this.
    pub core_sockets: CoreSockets,
    pub judge: &'s dyn Fn(&Problem<'_>, SolveMode) -> FitVerdict,
}

/// Those that supply the GPUs, as the controller takes them. A search that has taken the cores off
/// a demand leaves none to hold there.
pub(super) fn likely_sockets(problem: &Problem<'_>) -> CoreSockets {
    let lacks_cores = |demand: &Demand<'_>| demand.shape.cores == 0 && !demand.shape.whole_node;
    match problem.demands.iter().any(|demand| demand.shape.gpus.is_some() && lacks_cores(demand)) {
        true => CoreSockets::AnySocket,
        false => CoreSockets::SupplyingSockets,
    }
}

/// What the model says with a fixed effort, and with cores from the likely sockets.
fn proposal(planner: &Planner<'_>, problem: &Problem<'_>, warm_start: &WarmStart) -> SolveResult {
    let request = SolveRequest {
        core_sockets: likely_sockets(problem),
        effort: Effort::Bounded,
        warm_start: Some(warm_start),
        ..planner.solve_request(problem, SolveMode::Fit)
    };
    request.propose()
}

/// Settles required requests by the model alone.
pub(super) fn by_model<'a>(
    planner: &Planner<'_>,
    problem: &Problem<'a>,
    warm_start: &WarmStart,
) -> Settled<'a> {
    let judge =
        |problem: &Problem<'_>, _| FitVerdict::of(proposal(planner, problem, warm_start), problem);
    StartSearch { planner, core_sockets: likely_sockets(problem), judge: &judge }.settle(problem)
}

/// Settles and places them by the model alone, or else gives the requests that a proof blames.
pub(super) fn placed_by_model<'a>(
    planner: &Planner<'_>,
    problem: &Problem<'a>,
    warm_start: &WarmStart,
) -> Result<(Problem<'a>, Assignment), Vec<String>> {
    let problem = match by_model(planner, problem, warm_start) {
        Settled::At(problem) => problem,
        Settled::Stuck(_, FitVerdict::No(proof)) => return Err(proof.requests),
        Settled::Stuck(..) => return Err(Vec::new()),
    };
    match proposal(planner, &problem, warm_start) {
        SolveResult::Placed(assignment) => Ok((problem, assignment)),
        SolveResult::Infeasible(proof) => Err(problem.names(&proof.demands)),
        SolveResult::Unknown => Err(Vec::new()),
    }
}

impl StartSearch<'_> {
    /// Fixed starts come first. Then each of the others, in file order, takes the first time that
    /// the judge accepts. Where that is not good enough, [`joint`] settles them together.
    pub fn settle<'a>(self, problem: &Problem<'a>) -> Settled<'a> {
        let judge = self.judge;
        let floats = |demand: &Demand<'_>| self.planner.floats(demand);
        if !problem.demands.iter().any(floats) {
            return Settled::At(problem.clone());
        }
        let ids = |optional: bool, floating: bool| {
            problem.demands.iter().positions(move |demand| {
                demand.optional.is_some() == optional && floats(demand) == floating
            })
        };
        let mut scan = Scan { problem, starts: self, settled: vec![None; problem.demands.len()] };
        ids(false, false).for_each(|id| scan.settled[id] = Some(problem.demands[id].clone()));
        match judge(&scan.current(), SolveMode::Fit) {
            FitVerdict::Yes(_) => {}
            other => return Settled::Stuck(scan.current(), other),
        }
        // Those that fit now go first, or one that is pulled forward could take their place and
        // make them wait too.
        scan.admit(
            &ids(false, true)
                .filter(|&id| problem.demands[id].request.start != Start::Earliest)
                .collect_vec(),
        );
        let open = ids(false, true).filter(|&id| scan.settled[id].is_none()).collect_vec();
        if let Err(verdict) = joint::settle(&mut scan, &open) {
            return Settled::Stuck(scan.current(), verdict);
        }
        ids(true, false).for_each(|id| scan.settled[id] = Some(problem.demands[id].clone()));
        for id in ids(true, true) {
            let found = match judge(&scan.current(), SolveMode::Most) {
                FitVerdict::Yes(without) => scan.find(id, Some(&without)),
                other => Err(other),
            };
            match found {
                Err(FitVerdict::Unsure(undecided))
                    if undecided.why == UndecidedReason::TimeLimit =>
                {
                    return Settled::Stuck(scan.current(), FitVerdict::Unsure(undecided));
                }
                Err(_) => scan.settled[id] = None,
                Ok(()) => {}
            }
        }
        Settled::At(scan.current())
    }
}

/// The starts that a search has settled so far.
#[derive(Clone)]
struct Scan<'a, 's> {
    problem: &'s Problem<'a>,
    starts: StartSearch<'s>,
    settled: Vec<Option<Demand<'a>>>,
}

impl<'a> Scan<'a, '_> {
    fn current(&self) -> Problem<'a> {
        self.problem.with_demands(self.settled.iter().flatten().cloned().collect())
    }

    /// What is settled so far, as far as it bears on these demands.
    fn around(&self, ids: &[DemandId]) -> Problem<'a> {
        with_competitors(&self.current(), |demand| {
            ids.iter().any(|&id| self.problem.demands[id].name() == demand.name())
        })
    }

    fn first_start(&self, id: DemandId) -> Time {
        self.problem.demands[id].request.first_start(self.problem.cluster.now())
    }

    /// Settles each in turn as it is, if it fits. They are tried by halves, since most do.
    fn admit(&mut self, ids: &[DemandId]) {
        ids.iter().for_each(|&id| self.settled[id] = Some(self.problem.demands[id].clone()));
        if ids.is_empty() {
            return;
        }
        let verdict = (self.starts.judge)(&self.around(ids), SolveMode::Fit);
        if matches!(verdict, FitVerdict::Yes(_)) {
            return;
        }
        ids.iter().for_each(|&id| self.settled[id] = None);
        // One that fails alone fails in any company, so it needs no halving to find.
        if let FitVerdict::No(Proof { requests, .. }) = verdict
            && let [name] = &requests[..]
            && ids.iter().any(|&id| self.problem.demands[id].name() == name)
        {
            let others = ids.iter().copied().filter(|&id| self.problem.demands[id].name() != name);
            return self.admit(&others.collect_vec());
        }
        if ids.len() > 1 {
            ids.chunks(ids.len().div_ceil(2)).for_each(|half| self.admit(half));
        }
    }

    /// Acceptance is not monotone in time, so every moment that the model leaves open is tried in
    /// turn. An optional request has to improve on the optional ones placed `without` it.
    fn find(&mut self, id: DemandId, without: Option<&Vec<i32>>) -> Result<(), FitVerdict> {
        self.find_from(id, self.first_start(id), without)
    }

    fn find_from(
        &mut self,
        id: DemandId,
        from: Time,
        without: Option<&Vec<i32>>,
    ) -> Result<(), FitVerdict> {
        let demand = &self.problem.demands[id];
        let others = self.current();
        let StartSearch { planner, core_sockets, judge } = self.starts;
        let pulled = demand.request.start != Start::Earliest;
        let at = |moment: Time| {
            let schedule =
                if pulled { demand.schedule } else { demand.request.schedule_from(moment) };
            Demand { schedule, whole_from: moment, ..demand.clone() }
        };
        // Whole nodes can be made over a job that outlasts them, and nothing else can.
        let is_in_time = |moment: &Time| {
            let end = at(*moment).schedule.end;
            (*moment < end || (pulled && demand.shape.whole_node))
                && demand.request.end_by.is_none_or(|bound| end <= bound)
        };
        let later = moments(&others, demand, pulled).into_iter().filter(|&moment| moment > from);
        let moments = [from].into_iter().chain(later).take_while(is_in_time).collect_vec();
        let mut failure = FitVerdict::No(Proof::default());
        for moment in open_moments(planner, core_sockets, &others, &moments, at) {
            self.settled[id] = Some(at(moment));
            let verdict = match without {
                Some(_) => judge(&self.current(), SolveMode::Most),
                None => judge(&self.around(&[id]), SolveMode::Fit),
            };
            match verdict {
                FitVerdict::Yes(with) if without.is_none_or(|without| with > *without) => {
                    return Ok(());
                }
                FitVerdict::Unsure(undecided) if undecided.why == UndecidedReason::TimeLimit => {
                    return Err(FitVerdict::Unsure(undecided));
                }
                // The reason to report is the first that leaves hope, if there is any.
                unsure @ FitVerdict::Unsure(_) if !failure.leaves_hope() => failure = unsure,
                _ => {}
            }
        }
        self.settled[id] = moments.last().map(|&moment| at(moment));
        Err(failure)
    }
}

/// The moments in order, less whole stretches in which the demand cannot fit beside the required
/// `others`. A busy cluster has thousands, and one solve rules out a stretch: the demand then holds
/// only the time that all its starts would hold, and meets only the jobs that its last start would
/// meet.
pub(super) fn open_moments<'m, 'a: 'm>(
    planner: &'m Planner<'_>,
    core_sockets: CoreSockets,
    others: &'m Problem<'a>,
    moments: &'m [Time],
    at: impl Fn(Time) -> Demand<'a> + 'm,
) -> impl Iterator<Item = Time> + 'm {
    let warm_start = WarmStart::default();
    let is_closed = move |stretch: &[Time], is_alone: bool| {
        let first = at(stretch[0]);
        let last = at(stretch[stretch.len() - 1]);
        let schedule = Schedule::once(last.schedule.start, first.schedule.end);
        if last.whole_from >= schedule.end || planner.deadline.has_passed() {
            return false;
        }
        let mut easiest =
            if is_alone { others.with_demands(Vec::new()) } else { others.required() };
        // A shorter reservation can meet maintenance that a longer one would outlast.
        let maintenance =
            others.cluster.reservations.iter().filter(|held| held.has(Flag::Maintenance));
        let pauses = maintenance.filter(|held| {
            held.schedule.start > first.whole_from || held.schedule.recurrence.is_some()
        });
        easiest.ignored.extend(pauses.map(|held| Blocker::Reservation(held.name.clone())));
        let request = last.request;
        easiest.demands.push(Demand { schedule, optional: None, ..last });
        let easiest = with_competitors(&easiest, |demand| demand.name() == request.name);
        let solve_request = SolveRequest {
            core_sockets,
            effort: Effort::Bounded,
            warm_start: (!is_alone).then_some(&warm_start),
            ..planner.solve_request(&easiest, SolveMode::Fit)
        };
        matches!(solve_request.propose(), SolveResult::Infeasible(_))
    };
    let is_long = moments.len() > MAX_STARTS_TRIED_SINGLY;
    // Alone, a solve is far quicker, and the first moment that is open then is often the answer.
    let is_closed_alone = |count: usize| is_closed(&moments[..count], true);
    let closed = match is_long && !others.demands.is_empty() && is_closed_alone(1) {
        true => last_that(1, moments.len(), is_closed_alone),
        false => 0,
    };
    let moments = &moments[closed..];
    let mut stretches = vec![moments];
    std::iter::from_fn(move || {
        loop {
            match stretches.pop()? {
                [] => {}
                [moment] => return Some(*moment),
                stretch if is_long && is_closed(stretch, false) => {}
                stretch => {
                    // The very first moment goes alone, since it is the likeliest.
                    let middle = if stretch.len() == moments.len() { 1 } else { stretch.len() / 2 };
                    let (sooner, later) = stretch.split_at(middle);
                    stretches.extend([later, sooner]);
                }
            }
        }
    })
}

/// Now, and each moment after which something has let go of the demand's nodes. An end a year or
/// more after its own start is not waited for, unless nobody waits because the start is `pulled`
/// forward.
pub(super) fn moments(others: &Problem<'_>, demand: &Demand<'_>, pulled: bool) -> BTreeSet<Time> {
    let cluster = others.cluster;
    let now = others.cluster.now();
    let first = demand.request.not_before.map_or(now, |bound| bound.max(now));
    let jobs = demand.allowed.iter().flat_map(|node| cluster.jobs_on(node)).map(|(job, _)| job);
    let jobs = jobs.filter(|job| others.counts_jobs() && (pulled || !job.is_open_ended()));
    let holds_licenses = |held: &&Reservation| demand.needs_licenses && !held.licenses().is_empty();
    let existing = demand
        .allowed
        .iter()
        .flat_map(|node| cluster.reservations_on(node))
        .chain(cluster.reservations.iter().filter(holds_licenses))
        .filter(|held| others.counts(held));
    let planned = others
        .demands
        .iter()
        .filter(|other| other.name() != demand.name())
        .flat_map(|other| other.schedules().copied());
    let schedules = existing
        .map(|held| held.schedule)
        .chain(planned)
        .unique()
        .filter(|schedule| !pulled && schedule.length() < YEAR);
    let ends = schedules.flat_map(|schedule| {
        let horizon = schedule.end.max(first) + CYCLE;
        schedule
            .occurrences(first, &cluster.clock)
            .map(|occurrence| occurrence.end)
            .take_while(move |&end| end <= horizon)
    });
    jobs.map(|job| job.end + SECOND)
        .chain(ends)
        .filter(|&moment| moment > now)
        .chain([now])
        .collect()
}
