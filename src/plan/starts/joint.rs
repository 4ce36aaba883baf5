//! Starts that are settled together, so that the order of the file only breaks ties.
//!
//! The search is a branch and bound for the least sum of starts. Each request begins at the first
//! start that it could have alone. While they do not fit, one of those in conflict has to move on
//! to the next moment at which anything ends, and each choice is a branch.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::{FitVerdict, Scan, moments};
use crate::cluster::{Rule, Time};
use crate::plan::limits::{MAX_JOINT_SOLVES, MAX_JOINT_SOLVES_IF_LARGE, is_small_batch};
use crate::plan::{Proof, Undecided, UndecidedReason};
use crate::request::{Demand, DemandId, Length, Start};
use crate::solver::SolveMode;

/// The sum of the starts, and then the starts in the order of the file. Less is better.
type Starts = (i64, Vec<Time>);

/// Settles the `open` demands, or leaves the scan where it got stuck.
pub(super) fn settle(scan: &mut Scan<'_, '_>, open: &[DemandId]) -> Result<(), FitVerdict> {
    let demands = &scan.problem.demands;
    let is_bounded =
        |&id: &DemandId| demands[id].request.not_before.or(demands[id].request.end_by).is_some();
    let has_window = open.iter().any(is_bounded);
    let mut base = scan.clone();
    let in_file_order = in_turn(scan, open);
    let (earliest, pulled): (Vec<DemandId>, Vec<DemandId>) =
        open.iter().partition(|&&id| demands[id].request.start == Start::Earliest);
    // Only what has a last end or no end at all can be shut out by going late.
    let by_urgency = |&id: &DemandId| {
        (
            last_end(&demands[id]),
            demands[id].schedule.is_permanent() || demands[id].schedule.recurrence.is_some(),
        )
    };
    let urgent_first = earliest.iter().copied().sorted_by_key(by_urgency).collect_vec();
    let could_gain = has_window || (in_file_order.is_err() && urgent_first != earliest);
    if earliest.len() < 2 || !could_gain || in_turn(&mut base, &pulled).is_err() {
        return in_file_order;
    }
    let shortest_first =
        earliest.iter().copied().sorted_by_key(|&id| demands[id].schedule.length());
    let others = [urgent_first.clone(), shortest_first.collect_vec()];
    let others = others.iter().dedup().filter(|order| **order != earliest).filter_map(|order| {
        let mut tried = base.clone();
        in_turn(&mut tried, order).is_ok().then_some(tried)
    });
    let found = others.chain(in_file_order.is_ok().then(|| scan.clone()));
    let best = match found.min_by_key(|tried| starts_of(tried, &earliest)) {
        Some(best) => best,
        None => match with_deadlines_first(&base, &urgent_first) {
            Ok(best) => best,
            Err(verdict) => {
                // The ones so far could have fitted in another order, so all are to blame.
                for &id in &earliest {
                    scan.settled[id].get_or_insert_with(|| demands[id].clone());
                }
                return Err(verdict);
            }
        },
    };
    let to_beat = starts_of(&best, &earliest);
    let better = has_window.then(|| Search::new(&base, &earliest).run(Some(to_beat)).ok());
    *scan = better.flatten().unwrap_or(best);
    Ok(())
}

fn in_turn(scan: &mut Scan<'_, '_>, order: &[DemandId]) -> Result<(), FitVerdict> {
    order.iter().try_for_each(|&id| scan.find(id, None))
}

/// The time by which it must be over, which is [`Time::LATEST`] if there is none.
fn last_end(demand: &Demand<'_>) -> Time {
    match demand.request.length {
        Length::Until(end) => end,
        _ => demand.request.end_by.unwrap_or(Time::LATEST),
    }
}

/// The others can always come after those that have a last end, so only these need a search.
fn with_deadlines_first<'a, 's>(
    base: &Scan<'a, 's>,
    urgent_first: &[DemandId],
) -> Result<Scan<'a, 's>, FitVerdict> {
    let count =
        urgent_first.partition_point(|&id| last_end(&base.problem.demands[id]) < Time::LATEST);
    let (urgent, others) = urgent_first.split_at(count);
    let mut scan = Search::new(base, urgent).run(None)?;
    in_turn(&mut scan, others).map(|()| scan)
}

fn starts_of(scan: &Scan<'_, '_>, ids: &[DemandId]) -> Starts {
    ranked(
        ids.iter().flat_map(|&id| &scan.settled[id]).map(|demand| demand.schedule.start).collect(),
    )
}

fn ranked(starts: Vec<Time>) -> Starts {
    (starts.iter().map(|start| start.epoch()).sum(), starts)
}

struct Search<'b, 'a, 's> {
    base: &'b Scan<'a, 's>,
    ids: &'b [DemandId],
    /// For a demand and a moment, the first start from then on that it could have alone.
    alone: HashMap<(DemandId, Time), Option<Time>>,
    solves: usize,
    /// Why a branch was given up without a proof.
    doubt: Option<Undecided>,
}

impl<'b, 'a, 's> Search<'b, 'a, 's> {
    fn new(base: &'b Scan<'a, 's>, ids: &'b [DemandId]) -> Self {
        Self { base, ids, alone: HashMap::new(), solves: 0, doubt: None }
    }

    /// The best starts, if any are better than `to_beat`.
    fn run(mut self, to_beat: Option<Starts>) -> Result<Scan<'a, 's>, FitVerdict> {
        let (base, ids) = (self.base, self.ids);
        let is_small = is_small_batch(base.problem);
        let max_solves = if is_small { MAX_JOINT_SOLVES } else { MAX_JOINT_SOLVES_IF_LARGE };
        let firsts = ids.iter().map(|&id| self.alone_from(id, base.first_start(id)));
        let mut open = BTreeSet::from_iter(firsts.collect::<Option<_>>().map(ranked));
        let mut seen = HashSet::new();
        while let Some((_, starts)) =
            open.pop_first().filter(|next| to_beat.as_ref().is_none_or(|best| next < best))
        {
            if base.starts.planner.deadline.has_passed() {
                return Err(FitVerdict::Unsure(Undecided::time_limit()));
            }
            if self.solves > max_solves {
                return Err(FitVerdict::Unsure(self.too_many_orders()));
            }
            let scan = self.at(&starts, &(0..ids.len()).collect_vec());
            let Some(blamed) = self.conflict(&starts) else { return Ok(scan) };
            let all = scan.current();
            for position in blamed {
                let ends = moments(&all, &base.problem.demands[ids[position]], false);
                let next = ends.into_iter().find(|&end| end > starts[position]);
                let Some(next) = next.and_then(|next| self.alone_from(ids[position], next)) else {
                    continue;
                };
                let mut moved = starts.clone();
                moved[position] = next;
                if seen.insert(moved.clone()) {
                    open.insert(ranked(moved));
                }
            }
        }
        Err(self.doubt.map_or(FitVerdict::No(Proof::default()), FitVerdict::Unsure))
    }

    /// The base with the demands at these positions settled.
    fn at(&self, starts: &[Time], positions: &[usize]) -> Scan<'a, 's> {
        let mut scan = self.base.clone();
        for (id, start) in positions.iter().map(|&position| (self.ids[position], starts[position]))
        {
            let demand = &scan.problem.demands[id];
            let schedule = demand.request.schedule_from(start);
            scan.settled[id] = Some(Demand { schedule, whole_from: start, ..demand.clone() });
        }
        scan
    }

    fn alone_from(&mut self, id: DemandId, from: Time) -> Option<Time> {
        *self.alone.entry((id, from)).or_insert_with(|| {
            self.solves += 1;
            let mut scan = self.base.clone();
            match scan.find_from(id, from, None) {
                Ok(()) => return scan.settled[id].as_ref().map(|demand| demand.schedule.start),
                Err(FitVerdict::Unsure(undecided)) => self.doubt = Some(undecided),
                Err(_) => {}
            }
            None
        })
    }

    /// The positions of a few demands that do not fit at these starts, or `None` if all fit.
    fn conflict(&mut self, starts: &[Time]) -> Option<Vec<usize>> {
        let mut blamed = (0..starts.len()).collect_vec();
        let named = self.refusal(starts, &blamed)?;
        let demands = &self.base.problem.demands;
        blamed.retain(|&position| {
            named.is_empty() || named.contains(&demands[self.ids[position]].request.name)
        });
        // The latest go first, since a conflict among early ones leads to the fewest branches.
        for position in blamed.clone().into_iter().sorted_by_key(|&position| starts[position]).rev()
        {
            let rest = blamed.iter().copied().filter(|&other| other != position).collect_vec();
            if rest.len() > 1 && self.refusal(starts, &rest).is_some() {
                blamed = rest;
            }
        }
        Some(blamed)
    }

    /// `None` if they fit, and else the requests that a proof names, if it names any.
    fn refusal(&mut self, starts: &[Time], positions: &[usize]) -> Option<Vec<String>> {
        self.solves += 1;
        let ids = positions.iter().map(|&position| self.ids[position]).collect_vec();
        match (self.base.starts.judge)(&self.at(starts, positions).around(&ids), SolveMode::Fit) {
            FitVerdict::Yes(_) => None,
            FitVerdict::No(proof) => Some(proof.requests),
            FitVerdict::Unsure(undecided) => {
                self.doubt = Some(undecided);
                Some(Vec::new())
            }
        }
    }

    fn too_many_orders(&self) -> Undecided {
        let cause = Rule::TimeOverlap.says(
            "no order of these requests was found in which each ends in time, and there are too \
             many to try them all",
        );
        Undecided::because(
            UndecidedReason::NotModelled,
            self.base.problem.names(self.ids),
            vec![cause],
        )
    }
}
