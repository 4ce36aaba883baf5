//! How much of each request fits, and of all together: today, from a date, and on the empty
//! cluster.

pub(super) mod joint;
mod single;

use std::cell::LazyCell;

use itertools::Itertools;

use super::copies::{Count, Original, with_maintenance};
use super::largest::{Growth, growth};
use super::{Answer, Leftover, Meter};
use crate::cluster::{Cluster, Rule, Time, Warning};
use crate::deadline::Deadline;
use crate::plan::Planner;
use crate::request::{Batch, Length, Request, Start};
use joint::JointCount;

/// The rest of the time is for counting all the requests together.
const SHARE_BEFORE_THE_MIX: f64 = 0.6;
/// The rest of the time limit is for writing the result out.
const SHARE_FOR_COUNTING: f64 = 0.9;

#[derive(Debug)]
pub(crate) struct Capacity {
    /// Today's comes first.
    pub views: Vec<View>,
    pub growth: Vec<Growth>,
    /// Otherwise time ran out, and larger carve-outs may exist.
    pub growth_is_complete: bool,
    pub date: Option<Time>,
    pub warnings: Vec<Warning>,
    pub timed_out: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    Today,
    /// Requests that would start sooner start then.
    From(Time),
    /// No job, no reservation, and every node up.
    Empty,
}

#[derive(Debug)]
pub(crate) struct View {
    pub moment: Moment,
    pub shapes: Vec<Count>,
    /// `None` if there is only one request, whose count it would repeat.
    pub several: Option<Count>,
}

impl View {
    pub fn mix(&self) -> Option<&Count> {
        self.several.as_ref().or(self.shapes.first())
    }

    pub fn counts(&self) -> impl Iterator<Item = &Count> {
        self.shapes.iter().chain(&self.several)
    }
}

impl Capacity {
    /// Whether anything fits today.
    pub fn answer(&self) -> Answer {
        let shapes = &self.views[0].shapes;
        if self.timed_out {
            Answer::Unknown
        } else if shapes.iter().any(|count| count.copies > 0) {
            Answer::Yes
        } else if shapes.iter().all(|count| count.upper_bound == 0) {
            Answer::No
        } else {
            Answer::Unknown
        }
    }
}

pub(crate) fn capacity(
    cluster: &Cluster,
    batch: &Batch,
    date: Option<Time>,
    deadline: Deadline,
    meter: &dyn Meter,
) -> Capacity {
    let deadline = deadline.share(SHARE_FOR_COUNTING);
    let empty = emptied(cluster);
    let cluster = &*with_maintenance(&Planner::new(cluster, deadline), batch);
    let moments =
        [Some(Moment::Today), date.map(Moment::From), Some(Moment::Empty)].into_iter().flatten();
    let planner = |moment: Moment| {
        Planner::new(if moment == Moment::Empty { &empty } else { cluster }, deadline)
    };
    let originals = moments
        .map(|moment| (moment, originals(planner(moment).cluster, batch, moment)))
        .collect_vec();
    meter.expect(
        originals.iter().map(|(_, each)| each.len() + 1).sum::<usize>() + originals[0].1.len(),
    );
    // The cheap answers come first, so that a time limit costs as few as can be. They leave some
    // time for the mix, which is the first thing that is said.
    let early = deadline.share(if batch.requests.len() > 1 { SHARE_BEFORE_THE_MIX } else { 1.0 });
    let hurried = |moment: Moment| Planner { deadline: early, ..planner(moment) };
    let mut views = Vec::new();
    for (moment, each) in &originals {
        let planner = hurried(*moment);
        let untouched = LazyCell::new(|| Leftover::after(planner.cluster, &[]));
        let shapes = each.iter().map(|original| match early.has_passed() {
            true => Count::not_begun(
                vec![original.request.name.clone()],
                original.most(planner.cluster),
                *untouched,
            ),
            false => single::count(&planner, original),
        });
        let shapes = shapes.inspect(|count| log_count(*moment, count));
        views.push(View {
            moment: *moment,
            shapes: shapes.inspect(|_| meter.finish(1)).collect(),
            several: None,
        });
    }
    let growth =
        originals[0].1.iter().map(|original| growth(&hurried(Moment::Today), original, date));
    let growth = growth.inspect(|_| meter.finish(1)).flatten().collect();
    let growth_is_complete = !early.has_passed();
    for (view, (moment, each)) in views.iter_mut().zip(&originals) {
        if each.len() > 1 {
            let planner = planner(*moment);
            let bound = view.shapes.iter().map(|count| count.upper_bound).min().unwrap_or(0);
            let members = each.iter().map(|original| (original, 0)).collect();
            let count = JointCount::new(&planner, members).count(bound);
            log_count(*moment, &count);
            view.several = Some(count);
        }
        meter.finish(1);
    }
    let timed_out =
        !growth_is_complete || views.iter().flat_map(View::counts).any(|count| count.timed_out);
    Capacity {
        warnings: warnings(cluster, &views[0]),
        views,
        growth,
        growth_is_complete,
        date,
        timed_out,
    }
}

fn log_count(moment: Moment, count: &Count) {
    let when = match moment {
        Moment::Today => "today",
        Moment::From(_) => "from the date",
        Moment::Empty => "on the empty cluster",
    };
    let Count { requests, copies, upper_bound, .. } = count;
    tracing::info!("capacity: {} {when}: {copies}, bound {upper_bound}", requests.join(" with "));
    if count.timed_out {
        tracing::info!("limit: the time ran out during that count");
    }
}

fn originals(cluster: &Cluster, batch: &Batch, moment: Moment) -> Vec<Original> {
    let delayed = |request: &Request| {
        let Moment::From(date) = moment else { return Some(request.clone()) };
        if request.is_series() {
            let mut later = request.clone();
            let starts =
                request.dates(cluster).into_iter().map(|one| one.first_start(cluster.now()));
            let sooner =
                starts.filter(|&start| start < date).map(|start| cluster.clock.local(start).date());
            later.calendar.skip.extend(sooner);
            return (!later.dates(cluster).is_empty()).then_some(later);
        }
        let start = request.first_start(cluster.now()).max(date);
        let is_over = matches!(request.length, Length::Until(end) if end <= start);
        (!is_over).then(|| Request { start: Start::At(start), ..request.clone() })
    };
    batch
        .requests
        .iter()
        .filter_map(|request| Original::of(&delayed(request)?, batch, cluster))
        .collect()
}

fn emptied(cluster: &Cluster) -> Cluster {
    let mut empty = cluster.rebuilt(Vec::new(), Vec::new());
    cluster.nodes.ids().for_each(|id| empty.nodes[id].make_idle());
    empty
}

/// One for each way in which Slurm would not hold what is counted.
fn warnings(cluster: &Cluster, today: &View) -> Vec<Warning> {
    let placements = today
        .counts()
        .flat_map(|count| &count.made.placements)
        .filter(|one| !one.whole_node)
        .collect_vec();
    let release = cluster.release;
    let unverified = (!release.is_verified()).then(|| {
        Rule::UnverifiedRelease.says(format!("scarve has not been tried against Slurm {release}"))
    });
    let leaks = placements
        .iter()
        .filter_map(|one| Some((one.node, one.leak.as_ref()?)))
        .unique_by(|(_, leak)| leak.rule);
    let leaks = leaks.map(|(node, leak)| {
        leak.rule.says(format!("on {}: {}", cluster.nodes[node].name, leak.message))
    });
    let memory = placements.iter().any(|one| one.memory.is_some());
    let memory = memory.then(|| {
        Rule::MemoryNotHeld.says("Memory is counted as a budget, but Slurm does not hold it.")
    });
    let with_gpus = placements
        .iter()
        .filter(|one| !one.holding.gpus.is_empty())
        .map(|one| one.node)
        .sorted()
        .dedup();
    unverified
        .into_iter()
        .chain(leaks)
        .chain(memory)
        .chain(cluster.assumed_affinity(with_gpus))
        .collect()
}
