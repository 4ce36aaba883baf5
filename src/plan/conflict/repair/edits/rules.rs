//! Edits to the keys that only some requests have.

use itertools::Itertools;
use jiff::civil::Date;

use super::{EditSearch, Edits, Judge};
use crate::cluster::time::YEAR;
use crate::cluster::{Flag, Time};
use crate::plan::conflict::filter::all_blockers;
use crate::plan::place::Purpose;
use crate::request::{Edit, MAX_DATES, Request, Start, Total};
use crate::search::last_that;
use crate::solver::{SolveMode, fitting_nodes};

impl EditSearch<'_> {
    /// Only for a request that too few nodes can hold even without the others.
    pub(super) fn as_total(&self) -> Option<Edits> {
        let request = self.request;
        let is_per_node =
            request.total.is_none() && request.shards.is_none() && !request.shape.whole_node;
        // Over several nodes, its GPUs would no longer be linked.
        if !is_per_node || request.shape.gpu_count() < 2 || request.shape.needs_links() {
            return None;
        }
        let mut alone = self.planner.problem(self.batch);
        alone.demands.retain(|demand| demand.name() == request.name);
        if request.start == Start::Earliest {
            alone.ignored.extend(all_blockers(alone.cluster));
        }
        let lacks_nodes = fitting_nodes(&alone).first()?.len() < request.units();
        self.first(lacks_nodes.then(|| (vec![Edit::AsTotal], 0)))
    }

    pub(super) fn spread(&self) -> Option<Edits> {
        let total = self.request.total?;
        let edits = |total: Total| vec![Edit::Total(total)];
        let more_nodes = total.max_nodes.and_then(|asked| {
            let on = |most: usize| edits(Total { max_nodes: Some(most), ..total });
            let too_few = |most: usize| !self.works(&on(most));
            (!too_few(total.gpus)).then(|| (on(last_that(asked, total.gpus, too_few) + 1), 0))
        });
        let several =
            || self.first(total.one_job.then(|| (edits(Total { one_job: false, ..total }), 0)));
        more_nodes.or_else(several)
    }

    pub(super) fn fewer_shards(&self) -> Option<Edits> {
        let asked = self.request.shards?;
        // Shards take whole GPUs, so only the numbers that fill those are worth a try.
        let gpus = self.request.shape.gpu_count();
        let counts = (1..gpus).rev().map(|fewer| asked * fewer / gpus);
        self.first(counts.map(|shards| (vec![Edit::Shards(shards)], (asked - shards) as u64)))
    }

    pub(super) fn fewer_licenses(&self) -> Option<Edits> {
        self.request.licenses.iter().find_map(|(name, &asked)| {
            let edits = |count: usize| vec![Edit::Licenses(name.clone(), count as u64)];
            Some((edits(self.most(1, asked as usize, u64::MAX, edits)?), 0))
        })
    }

    /// A start of now has `--pull-forward` for this.
    pub(super) fn over_jobs(&self) -> Option<Edits> {
        let request = self.request;
        let cluster = self.planner.cluster;
        let start = request.fixed_start(cluster.now()).filter(|&start| start > cluster.now())?;
        let could_help = !self.planner.pull_forward
            && !request.flags.contains(&Flag::IgnoreJobs)
            && !request.leaves_choice_of_nodes()
            && cluster.job_ends().last().is_some_and(|&end| end > start);
        self.first(could_help.then(|| (vec![Edit::OverJobs], 0)))
    }

    /// The end that it has if nothing bounds it, after all that have a bound.
    pub(super) fn later_end_by(&self) -> Option<Edits> {
        let asked = self.request.end_by?;
        let batch = self.with(&[Edit::EndBy(None)]);
        let problem = Judge::Replay.problem(self.planner, &batch);
        let (settled, _) =
            self.planner.settle_and_place(&problem, SolveMode::Fit, Purpose::Trial).ok()?;
        let end =
            settled.demands.iter().find(|demand| demand.name() == self.request.name)?.schedule.end;
        self.first([(vec![Edit::EndBy(Some(end))], end.since(asked).0.unsigned_abs())])
    }

    /// Skips every date that anything could be in the way of, and then takes back all that fit.
    pub(super) fn skipping(&self) -> Option<Edits> {
        let request = Some(self.request).filter(|request| request.is_series())?;
        let cluster = self.planner.cluster;
        let now = cluster.now();
        let problem = self.planner.problem(self.batch);
        let planned = problem.demands.iter().flat_map(|demand| demand.schedules());
        let ends = cluster.reservations.iter().map(|held| &held.schedule).chain(planned);
        let ends = ends.map(|schedule| schedule.end).chain(cluster.job_ends().iter().copied());
        let horizon = ends.filter(|&end| end < now + YEAR).max().unwrap_or(Time::PERMANENT);
        let own = problem.demands.iter().find(|demand| demand.name() == request.name)?;
        let starts = own.schedules().flat_map(|schedule| {
            let starts = schedule.occurrences(now, &cluster.clock).map(|next| next.start);
            starts.take_while(|&start| start < horizon).take(MAX_DATES)
        });
        let mut skipped =
            starts.map(|start| cluster.clock.local(start).date()).sorted().dedup().collect_vec();
        let works = |dates: &[Date]| self.works(&[Edit::Skip(dates.to_vec())]);
        let mut stretches = vec![skipped.clone()];
        if skipped.len() > MAX_DATES || !works(&skipped) {
            return None;
        }
        while let Some(stretch) = stretches.pop() {
            let rest = skipped.iter().copied().filter(|date| !stretch.contains(date)).collect_vec();
            if works(&rest) {
                skipped = rest;
            } else if stretch.len() > 1 {
                stretches.extend(stretch.chunks(stretch.len().div_ceil(2)).map(<[Date]>::to_vec));
            }
        }
        let edits = vec![Edit::Skip(skipped)];
        let is_left = |one: &Request| one.name == request.name && one.is_missing(cluster);
        self.with(&edits).requests.iter().any(is_left).then_some((edits, 0))
    }
}
