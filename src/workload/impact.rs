//! What a plan does to the jobs in the queue.

use std::cmp::Reverse;
use std::collections::HashSet;

use itertools::{Itertools, chain, izip};

use super::queue::{self, PendingJob};
use super::starvation::{self, Judge};
use super::{bookings, sizes};
use crate::cluster::time::MINUTE;
use crate::cluster::{Cluster, Extent, Reservation, Rule, Seconds, Warning};
use crate::command::JobLine;
use crate::deadline::Deadline;
use crate::plan::{Effect, Impact, PendingImpact, Placed};
use crate::request::Batch;
use crate::scheduler::Booking;
use crate::wording::{abridged, licenses_in_words, listed};

/// Delays are worked out for this many jobs from the head of the queue. Those further back wait so
/// long that the jobs which are yet to be submitted decide when they start.
const MOST_FOLLOWED: usize = 2000;
/// A shorter delay is within what the model can tell.
const LEAST_DELAY: Seconds = MINUTE;
/// One warning names this many jobs.
const MOST_NAMED: usize = 5;

/// A plan, with the cluster that it starts from.
#[derive(Clone, Copy)]
pub(crate) struct Change<'a> {
    pub before: &'a Cluster,
    /// What the placements go on top of, which differs if reservations are replaced or deleted.
    pub base: &'a Cluster,
    pub batch: &'a Batch,
    pub placed: &'a Placed,
}

impl Change<'_> {
    fn after(&self) -> Cluster {
        let mut after = self.base.clone();
        let mut licensed = Vec::new();
        if self.batch.requests.iter().any(|request| !request.licenses.is_empty()) {
            licensed.extend(self.placed.reservations().filter(|made| !made.licenses().is_empty()));
        }
        for booking in bookings::planned(self.base, &self.placed.placements) {
            let own = licensed.iter().find(|made| made.name == booking.name);
            let trimmings = own.map(|made| made.trimmings.clone()).unwrap_or_default();
            after.add_reservation(Reservation { trimmings, ..self.reservation(booking) });
        }
        for alone in licensed.into_iter().filter(|made| made.nodes.is_empty()) {
            after.add_reservation(alone);
        }
        after
    }

    fn reservation(&self, Booking { name, schedule, shares }: Booking) -> Reservation {
        let own = self.placed.placements.iter().find(|placement| placement.request == name);
        let request = self
            .batch
            .requests
            .iter()
            .find(|request| own.is_some_and(|own| bookings::is_of(own, request)));
        let extent = match own.is_some_and(|placement| placement.whole_node) {
            true => Extent::WholeNodes,
            false => Extent::Partial { cores: 0, core_ids: Default::default(), gpus: Vec::new() },
        };
        Reservation {
            schedule,
            nodes: shares.iter().map(|share| share.node).collect(),
            extent,
            shards: 0,
            flags: request.map(|request| request.flags.clone()).unwrap_or_default(),
            access: request.map(|request| request.access.clone()).unwrap_or_default(),
            partition: None,
            comment: None,
            label: Default::default(),
            trimmings: Default::default(),
            planned_ids: shares.into_iter().map(|share| (share.node, share.holding)).collect(),
            name,
        }
    }

    /// The jobs that the plan's choice of nodes keeps from ever starting, as far as time allows.
    pub(super) fn starved<'p>(
        &self,
        pending: &'p [PendingJob],
        deadline: Deadline,
    ) -> Vec<&'p PendingJob> {
        if pending.is_empty() {
            return Vec::new();
        }
        let after = self.after();
        let mut starved = self.starved_on(&after, pending, deadline);
        starved.retain(|job| starvation::license_culprits(&after, &job.line).is_empty());
        starved
    }

    /// Those that can start without the plan and not with it.
    fn starved_on<'p>(
        &self,
        after: &Cluster,
        pending: &'p [PendingJob],
        deadline: Deadline,
    ) -> Vec<&'p PendingJob> {
        let mut before = Judge::new(self.before);
        let mut after = Judge::new(after);
        let in_time = pending.iter().take_while(|_| !deadline.has_passed());
        in_time.filter(|job| !after.has_room(&job.line) && before.can_start(&job.line)).collect()
    }

    /// Returns the impact, and warnings for the jobs that are starved.
    pub fn impact(&self, pending: &[PendingJob], deadline: Deadline) -> (Impact, Vec<Warning>) {
        let mut impact = Impact { is_complete: true, ..Impact::default() };
        if self.placed.steps.is_empty() {
            return (impact, Vec::new());
        }
        let old = bookings::existing(self.before);
        let mut new = bookings::existing(self.base);
        new.extend(bookings::planned(self.base, &self.placed.placements));
        impact.sizes = sizes::lost(self.before, &old, &new);
        if pending.is_empty() {
            return (impact, Vec::new());
        }
        let after = self.after();
        let mut starved = self
            .starved_on(&after, pending, deadline)
            .into_iter()
            .map(|job| job.line.clone())
            .collect_vec();
        let is_starved: HashSet<_> =
            starved.iter().filter_map(|job| job.id().map(str::to_owned)).collect();

        let waiting = pending.iter().filter(|job| job.eligible.is_some());
        let mut followed = waiting.sorted_by_key(|job| Reverse(job.priority)).collect_vec();
        let copies =
            followed.iter().scan(0, |sum, job| Some(std::mem::replace(sum, *sum + job.copies)));
        let count = copies.take_while(|&before| before < MOST_FOLLOWED).count();
        impact.is_complete = count == followed.len();
        followed.truncate(count);
        let (without, with) = rayon::join(
            || queue::starts(self.before, &old, &followed, deadline),
            || queue::starts(&after, &new, &followed, deadline),
        );
        impact.is_complete &= !deadline.has_passed();
        let last_start = self.placed.placements.iter().map(|one| one.schedule.start).max();
        let mut judge = Judge::new(&after);
        let mut delayed = Vec::new();
        for (job, without, with) in
            izip!(followed, without.unwrap_or_default(), with.unwrap_or_default())
        {
            let Some(without) =
                without.filter(|_| !is_starved.contains(job.line.id().unwrap_or_default()))
            else {
                continue;
            };
            let delay = with.map(|with| with.since(without));
            // It would fit if it started now, but its turn comes only once the plan is in force.
            let late = JobLine { begin: last_start, ..job.line.clone() };
            if delay.is_none() && !judge.has_room(&late) {
                starved.push(late);
            } else if delay.is_none_or(|delay| delay >= LEAST_DELAY) {
                delayed.push(entry(&job.line, Effect::Delayed, delay));
            }
        }
        delayed.sort_by_key(|one| (one.delay.is_some(), Reverse(one.delay)));
        impact.pending =
            starved.iter().map(|job| entry(job, Effect::Never, None)).chain(delayed).collect();
        let (of_nodes, of_licenses): (Vec<_>, Vec<_>) = starved
            .into_iter()
            .partition(|job| starvation::license_culprits(&after, job).is_empty());
        let warnings =
            chain(self.node_warning(&after, &of_nodes), license_warning(&after, &of_licenses));
        (impact, warnings.collect())
    }

    fn node_warning(&self, after: &Cluster, starved: &[JobLine]) -> Option<Warning> {
        let named = &starved[..starved.len().min(MOST_NAMED)];
        let culprits = named.iter().flat_map(|job| starvation::culprits(after, job));
        let is_planned = |name: &str| self.placed.placements.iter().any(|one| one.request == name);
        let culprits = culprits.filter(|(held, _)| is_planned(&held.name)).collect_vec();
        let nodes = after
            .nodes
            .brief(culprits.iter().flat_map(|(_, nodes)| nodes).copied().sorted().dedup());
        let who = match listed(culprits.iter().map(|(held, _)| &held.name).unique()) {
            names if names.is_empty() => "this plan".to_owned(),
            names => format!("{names} on {nodes}"),
        };
        let shape = |job: &JobLine| starvation::shape_in_words(after, job);
        never_start(&who, starved, shape, "nodes with enough left")
    }
}

fn license_warning(after: &Cluster, starved: &[JobLine]) -> Option<Warning> {
    let culprits = starved.iter().flat_map(|job| starvation::license_culprits(after, job));
    let who = abridged(culprits.map(|held| &held.name).unique());
    let needs = |job: &JobLine| licenses_in_words(&job.licenses);
    never_start(&who, starved, needs, "licences that are not reserved")
}

fn never_start(
    who: &str,
    starved: &[JobLine],
    needs: impl Fn(&JobLine) -> String,
    lacking: &str,
) -> Option<Warning> {
    let named = starved.iter().take(MOST_NAMED);
    let named = named.map(|job| format!("{} ({})", job.id().unwrap_or_default(), needs(job)));
    let more = (starved.len() > MOST_NAMED).then(|| format!("{} more", starved.len() - MOST_NAMED));
    let jobs = if starved.len() == 1 { "job" } else { "jobs" };
    (!starved.is_empty()).then(|| {
        Rule::StarvesJob.says(format!(
            "{who}: pending {jobs} {} can then never start, for want of {lacking}.",
            listed(named.chain(more))
        ))
    })
}

fn entry(job: &JobLine, effect: Effect, delay: Option<Seconds>) -> PendingImpact {
    let id = job.id().unwrap_or_default().to_owned();
    PendingImpact { job: id, user: job.user.clone(), effect, delay }
}
