//! The ways out of one conflict.

use std::cmp::Reverse;

use itertools::Itertools;
use rayon::prelude::*;

use super::edits::{EditSearch, Judge, RepairKind};
use super::replan::{Extent, Replanner, has, part_of};
use super::way::{Checked, Way};
use crate::plan::Planner;
use crate::plan::conflict::{Conflict, Part, size};
use crate::plan::limits::{
    MAX_EDITED_TOGETHER, MAX_REPAIRED_OF_HUGE_BATCH, MAX_REPAIRED_REQUESTS,
    MAX_REQUESTS_SEARCHED_FULLY, SHARE_FOR_WAYS_OUT, is_huge_batch, is_small_batch,
};
use crate::request::{Batch, Blocker, Edit, Problem, Request};
use crate::solver::with_competitors;

/// What a search asks first, since the plan that checks its result costs far more.
#[derive(Clone)]
struct Stage {
    batch: Batch,
    judge: Judge,
}

#[derive(Clone)]
pub(super) struct WaySearch<'a> {
    pub planner: &'a Planner<'a>,
    pub batch: &'a Batch,
    /// There is none if the amounts fit and the controller refuses them.
    conflict: Option<&'a Conflict>,
    /// The requests that may have to give way.
    pub group: Vec<String>,
    /// Those on which each kind of edit is tried, the likeliest first.
    pub suspects: Vec<String>,
    pub is_huge: bool,
    /// The quickest comes first. What one rules out, all the later ones would too.
    stages: Vec<Stage>,
    replanner: &'a Replanner,
    extent: Extent,
}

fn is_huge(problem: &Problem<'_>) -> bool {
    is_huge_batch(problem) || problem.demands.len() > MAX_REQUESTS_SEARCHED_FULLY
}

impl<'a> WaySearch<'a> {
    pub fn new(
        planner: &'a Planner<'a>,
        batch: &'a Batch,
        conflict: &'a Conflict,
        replanner: &'a Replanner,
        extent: Extent,
    ) -> Self {
        let plain = Self::of_refusal(planner, batch, &conflict.requests(), replanner);
        let mut search =
            Self { conflict: Some(conflict), group: conflict.with_rivals(), extent, ..plain };
        // The conflict's own requests nearly always give the answer. A huge one leaves no room
        // beside it, so its competitors count too, but only with the parts that are in it.
        let is_own = |request: &Request| search.group.contains(&request.name);
        let mut own = part_of(planner, batch, is_own);
        let is_huge = is_huge(&planner.problem(&own));
        if is_huge {
            let all = planner.problem(batch).required();
            let near = with_competitors(&all, |demand| is_own(demand.request));
            own = part_of(planner, batch, |request| has(&near, request));
        }
        search.is_huge = is_huge;
        let is_idle = |part: Part| {
            search.is_huge && conflict.needs.iter().all(|need| !need.parts.contains(&part))
        };
        let judge = Judge::Model(Part::RELAXABLE.map(is_idle));
        if search.stages.len() > 1 && !conflict.hides_more {
            // No request but a competitor has a bearing on what the model says.
            if is_huge {
                search.stages[0].batch = own.clone();
            }
            let Stage { batch, .. } = &search.stages[0];
            if own.requests.len() < batch.requests.len() || judge != Judge::MODEL {
                search.stages.insert(0, Stage { batch: own, judge });
            }
        }
        search
    }

    pub fn of_refusal(
        planner: &'a Planner<'a>,
        batch: &'a Batch,
        suspects: &[String],
        replanner: &'a Replanner,
    ) -> Self {
        let mut problem = planner.problem(batch);
        let judges = if is_small_batch(&problem) { &[][..] } else { &[Judge::MODEL] };
        let judges = judges.iter().copied().chain([Judge::Replay]);
        problem.demands.retain(|demand| suspects.contains(&demand.request.name));
        let is_huge = is_huge(&problem);
        let most = if is_huge { MAX_REPAIRED_OF_HUGE_BATCH } else { MAX_REPAIRED_REQUESTS };
        // The end of the file is likeliest to be new, and the largest to be enough alone.
        problem.demands.reverse();
        if problem.demands.len() > most {
            problem.demands.sort_by_cached_key(|demand| Reverse(size(demand)));
        }
        let names = problem.demands.iter().map(|demand| demand.request.name.clone());
        Self {
            planner,
            batch,
            conflict: None,
            group: suspects.to_vec(),
            suspects: names.unique().take(most).collect(),
            is_huge,
            stages: judges.map(|judge| Stage { batch: batch.clone(), judge }).collect(),
            replanner,
            extent: Extent::WholeFile,
        }
    }

    /// The cheapest comes first.
    pub fn run(&self) -> Vec<Checked> {
        let deadline = self.planner.deadline.share(SHARE_FOR_WAYS_OUT);
        let hurried = Planner { deadline, ..*self.planner };
        let mut found = WaySearch { planner: &hurried, ..self.clone() }.searched();
        if found.is_empty() {
            found.extend(self.planned(Way::leaving_out(&self.group)).map(|(checked, _)| checked));
        }
        found.sort_by(|one, other| one.cost.total_cmp(&other.cost));
        found.into_iter().unique_by(|checked| checked.summary.clone()).collect()
    }

    fn searched(&self) -> Vec<Checked> {
        let without_editing = || rayon::join(|| self.pulled_forward(), || self.resumed());
        let (mut found, (pulled, resumed)) = rayon::join(|| self.by_editing(), without_editing);
        found.extend(pulled.into_iter().chain(resumed));
        let is_stuck = |found: &[Checked]| {
            self.group.len() <= MAX_REQUESTS_SEARCHED_FULLY
                && found.iter().all(|one| one.way.only_leaves_out())
        };
        if is_stuck(&found) {
            found.extend(self.whole_over_jobs());
            found.extend(self.loosened());
            found.extend(self.resumed_and_edited());
        }
        if is_stuck(&found) {
            found.extend(self.cleared());
        }
        found
    }

    /// Only a change to something that is in the conflict can end it.
    pub fn involves(&self, blocker: &Blocker) -> bool {
        self.conflict.is_none_or(|conflict| conflict.blockers.contains(blocker))
    }

    fn could_end(&self, name: &str, repair_kind: RepairKind) -> bool {
        let mut needs = self.conflict.into_iter().flat_map(|conflict| &conflict.needs);
        needs
            .find(|need| need.name == name)
            .is_none_or(|need| repair_kind.could_change(&need.parts))
    }

    /// The way if it plans, and whether anything is then placed.
    fn planned(&self, way: Way) -> Option<(Checked, bool)> {
        let Self { planner, batch, extent, .. } = *self;
        let placed = self.replanner.place(planner, batch, &way, &self.group, extent)?;
        let is_of_use = extent == Extent::Competitors || !placed.is_empty();
        let checked = Checked::new(planner, batch, way, placed);
        (!checked.summary.is_empty()).then_some((checked, is_of_use))
    }

    /// Giving up on everything is no way out while there could be another.
    pub fn check(&self, way: Way) -> Option<Checked> {
        self.planned(way).filter(|(_, is_of_use)| *is_of_use).map(|(checked, _)| checked)
    }

    /// What the first stage finds, unless that does not plan and the next has to search.
    pub fn judged(&self, search: impl Fn(&Batch, Judge) -> Option<Way>) -> Option<Checked> {
        let mut failed = None;
        for Stage { batch, judge } in &self.stages {
            let way = Some(search(batch, *judge).filter(|_| !self.planner.deadline.has_passed())?);
            if way != failed
                && let Some(checked) = self.check(way.clone()?)
            {
                return Some(checked);
            }
            failed = way;
        }
        None
    }

    pub fn by_editing(&self) -> Vec<Checked> {
        // No edit to a request helps if the rest fails without it.
        let Stage { batch, judge } = &self.stages[0];
        let could_help = |name: &&String| {
            EditSearch::new(self.planner, batch, name, *judge).is_some_and(|one| one.could_help())
        };
        let suspects: Vec<_> = self.suspects.par_iter().filter(could_help).collect();
        let found = self.single_edits(&suspects);
        // A refusal names only the first request that failed, and so there can be more.
        let is_alone = self.conflict.is_some() && suspects.len() == 1 && self.group.len() == 1;
        if found.is_empty() && !is_alone { self.rebuilt() } else { found }
    }

    /// For each kind of repair, the smallest change to one of the suspects.
    fn single_edits(&self, suspects: &[&String]) -> Vec<Checked> {
        let of_kind = |repair_kind: RepairKind| {
            self.judged(|batch, judge| {
                let mut smallest = None;
                for &name in suspects.iter().filter(|name| self.could_end(name, repair_kind)) {
                    let loss = smallest.as_ref().map(|(_, (_, loss))| *loss);
                    if loss.is_none() || repair_kind.has_degrees() {
                        let found = EditSearch::new(self.planner, batch, name, judge)?
                            .losing_less_than(loss)
                            .find_edits(repair_kind);
                        smallest = found.map(|found| (name, found)).or(smallest);
                    }
                }
                smallest.map(|(name, (edits, _))| Way::editing(vec![(name.clone(), edits)]))
            })
        };
        let shrink = RepairKind::ALL.iter().position(|&one| one == RepairKind::Shrink);
        let shrink = shrink.unwrap_or_default();
        let found = RepairKind::ALL.par_iter().with_max_len(1).map(|&repair_kind| {
            (repair_kind != RepairKind::Shrink).then(|| of_kind(repair_kind)).flatten()
        });
        let mut found: Vec<_> = found.collect();
        // Cutting several amounts is several changes, so it is offered only if no single cut works.
        if found[..shrink].iter().all(Option::is_none) {
            found[shrink] = of_kind(RepairKind::Shrink);
        }
        found.into_iter().flatten().collect()
    }

    /// Where no change to one request is enough: leaves out as many as it takes, and brings those
    /// back one by one.
    fn rebuilt(&self) -> Vec<Checked> {
        let first = &self.stages[0];
        let first_missing = self.to_leave_out(&first.batch, first.judge);
        let by = |repair_kinds: &[RepairKind], batch: &Batch, judge: Judge| {
            let missing = match std::ptr::eq(batch, &first.batch) {
                true => first_missing.clone()?,
                false => self.to_leave_out(batch, judge)?,
            };
            if self.is_huge && repair_kinds.contains(&RepairKind::Later) {
                return super::several::later_together(self.planner, batch, &missing, judge);
            }
            let mut way = Way::leaving_out(&missing);
            // The first edit of a huge batch takes up all the room that there is.
            let most = if self.is_huge { 1 } else { MAX_EDITED_TOGETHER };
            for (position, name) in missing.iter().enumerate().take(most) {
                way.changes[position].1.clear();
                let so_far = way.edited(self.planner.cluster, batch);
                let search = EditSearch::new(self.planner, &so_far, name, judge)?;
                let mut kinds = repair_kinds.iter().filter(|&&kind| self.could_end(name, kind));
                let found = kinds.find_map(|&repair_kind| search.find_edits(repair_kind));
                way.changes[position].1 = found.map_or(vec![Edit::Drop], |(edits, _)| edits);
            }
            // Leaving them all out is a style of its own.
            (repair_kinds.is_empty() || !way.only_leaves_out()).then_some(way)
        };
        let smaller = [
            RepairKind::NodeCount,
            RepairKind::Gpus,
            RepairKind::Cores,
            RepairKind::Memory,
            RepairKind::Affinity,
            RepairKind::Apart,
            RepairKind::Release,
            RepairKind::WholeNodes,
            RepairKind::Shrink,
        ];
        let styles: [&[RepairKind]; 3] = [&[], &smaller, &[RepairKind::Nodes, RepairKind::Later]];
        let found = styles.par_iter().with_max_len(1);
        found.filter_map(|kinds| self.judged(|batch, judge| by(kinds, batch, judge))).collect()
    }

    /// Requests without which the rest works, in the order of the file. The
    /// largest of those that each failure is blamed on goes next, so that few are needed.
    fn to_leave_out(&self, batch: &Batch, judge: Judge) -> Option<Vec<String>> {
        let planner = self.planner;
        let problem = planner.problem(batch).required();
        let warm_start = Default::default();
        let blamed = |missing: &[String]| {
            let rest = Way::leaving_out(missing).edited(planner.cluster, batch);
            judge.blamed(planner, &rest, &warm_start)
        };
        let mut missing = Vec::new();
        while let Some(blamed) = blamed(&missing) {
            let left =
                problem.demands.iter().filter(|demand| !missing.contains(&demand.request.name));
            let next = left.max_by_key(|demand| {
                let name = &demand.request.name;
                (self.group.contains(name), blamed.contains(name), size(demand))
            });
            missing.push(next.filter(|_| !planner.deadline.has_passed())?.request.name.clone());
        }
        let doubtful = if self.is_huge { 0 } else { missing.len().saturating_sub(1) };
        for position in (0..doubtful).rev() {
            let name = missing.remove(position);
            if blamed(&missing).is_some() {
                missing.insert(position, name);
            }
        }
        let names = batch.requests.iter().map(|request| &request.name);
        Some(names.filter(|name| missing.contains(name)).cloned().collect())
    }

    /// Several edits to one request, where no single one is enough.
    fn loosened(&self) -> Option<Checked> {
        self.suspects.iter().find_map(|name| {
            self.judged(|batch, judge| {
                let edits = super::several::edits(self.planner, batch, name, judge)?;
                Some(Way::editing(vec![(name.clone(), edits)]))
            })
        })
    }

    /// The same search on a changed cluster.
    pub fn on<'p>(&self, planner: &'p Planner<'p>, replanner: &'p Replanner) -> WaySearch<'p>
    where
        'a: 'p,
    {
        WaySearch { planner, replanner, conflict: None, ..self.clone() }
    }

    pub fn reservations_in_the_way(&self) -> Vec<String> {
        let all = self.planner.cluster.reservations.iter();
        let near = all.filter(|held| {
            let wanted = self.batch.requests.iter().filter(|one| self.group.contains(&one.name));
            wanted
                .map(|one| one.allowed_nodes(self.planner.cluster))
                .any(|allowed| held.nodes.iter().any(|&node| allowed.contains(node)))
        });
        near.map(|held| held.name.clone()).collect()
    }
}
