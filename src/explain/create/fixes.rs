//! Commands that work, as close as possible to the one that does not.

mod other_amounts;

use itertools::Itertools;

use super::super::{Fix, MENDED};
use super::replay::CreateSequence;
use super::spellings;
use crate::cluster::time::{DAY, SECOND, YEAR};
use crate::cluster::{Cluster, Flag, Job, NodeId, Partition, Reservation, Schedule, Sharing, Time};
use crate::command::{NodeList, ReservationLine};
use crate::controller::{ReservationSpec, describe_jobs, named_nodes, pool_of};
use crate::deadline::Deadline;

/// The search is bounded in steps and not in seconds, so that the answer is the same each time.
const MAX_TIMES_TRIED: usize = 48;

pub(super) struct FoundFixes {
    pub fixes: Vec<Fix>,
    /// The only fix gives the same at the same time, and waits for no job.
    pub respelled: bool,
}

/// Few enough to try each with every spelling. The default and open partitions come first.
const MAX_PARTITIONS_TRIED: usize = 3;

/// Commands that work, with a phrase for each thing that they do differently.
type Workaround = (CreateSequence, Vec<String>);

/// Another way to ask for the same is the only fix if there is one. Otherwise each fix gives
/// something up.
pub(super) fn search(
    cluster: &Cluster,
    line: &ReservationLine,
    has_faults: bool,
    deadline: Deadline,
) -> FoundFixes {
    let named = named_nodes(cluster, line);
    let spec = ReservationSpec::typed(cluster, line, &named);
    let search = ReservationFixSearch {
        cluster,
        line,
        named: &named,
        pool: pool_of(cluster, &spec),
        wanted: spec.schedule,
        deadline,
    };
    let as_meant = Some((CreateSequence::plain(line.clone()), Vec::new()))
        .filter(|(sequence, _)| has_faults && super::replay::is_sound(cluster, &sequence.line));
    if let Some(workaround) = as_meant.or_else(|| search.workaround(line, None)) {
        let summary = if has_faults { MENDED } else { "The same, asked for differently" };
        return FoundFixes { fixes: vec![search.fix(summary.into(), workaround)], respelled: true };
    }
    // The fixes that give up least come first.
    let fixes = [
        search.later(),
        search.pulled_forward(),
        search.elsewhere(),
        search.resumed(),
        search.shorter(),
        search.fewer_cores(),
        search.fewer_gpus(),
        search.fewer_nodes(),
    ];
    FoundFixes { fixes: fixes.into_iter().flatten().collect(), respelled: false }
}

/// Something whose end frees part of a node.
enum Occupant<'a> {
    Job(&'a Job),
    Reservation(&'a Reservation),
}

/// Which ends are worth waiting for.
#[derive(Clone, Copy, PartialEq)]
enum Waiting {
    /// For jobs with a time limit, and for reservations.
    ForRealStart,
    /// For any job, since the start is then pulled forward.
    ForPullForward,
}

struct ReservationFixSearch<'a> {
    cluster: &'a Cluster,
    line: &'a ReservationLine,
    named: &'a [NodeId],
    pool: Vec<NodeId>,
    wanted: Schedule,
    deadline: Deadline,
}

impl ReservationFixSearch<'_> {
    fn fix(&self, summary: String, (sequence, changes): Workaround) -> Fix {
        let changes =
            if changes.is_empty() { String::new() } else { format!(" ({})", changes.join(", ")) };
        Fix { summary: format!("{summary}{changes}."), commands: sequence.commands(self.cluster) }
    }

    /// Returns the plainest way to get this line's amounts on its nodes. With `first_start`, the
    /// reservation is made for then and pulled forward.
    fn workaround(&self, line: &ReservationLine, first_start: Option<Time>) -> Option<Workaround> {
        let cluster = self.cluster;
        let named = named_nodes(self.cluster, line);
        let spec = ReservationSpec::typed(cluster, line, &named);
        let start = first_start.unwrap_or(spec.schedule.start);
        let maintenance =
            pool_of(cluster, &spec).into_iter().flat_map(|node| cluster.reservations_on(node));
        let maintenance = maintenance.filter(|reservation| {
            reservation.has(Flag::Maintenance) && line.recurrences.is_empty() && !spec.is_whole()
        });
        let next = maintenance.filter_map(|reservation| {
            Some((
                reservation
                    .schedule
                    .first_overlap(&Schedule::once(start, spec.schedule.end), &cluster.clock)?,
                reservation,
            ))
        });
        let crossing = next
            .filter(|(next, _)| next.end < spec.schedule.end)
            .min_by_key(|(next, _)| next.start);
        let ends = [None].into_iter().chain(crossing.map(Some));
        let partitions = self.partitions(line, &named, spec.is_whole());
        let workarounds =
            ends.cartesian_product(partitions).cartesian_product(spellings::all(cluster, line));
        let mut workarounds =
            workarounds.map(|((crossing, (partition, scratch)), (mut new, mut changes))| {
                if partition != line.partition && scratch.is_none() {
                    changes.extend(partition.iter().map(|name| format!("name partition {name}")));
                }
                changes.extend(scratch.map(|_| {
                    "make it in a temporary partition that has no defaults or limits".to_owned()
                }));
                changes.extend(crossing.map(|(_, reservation)| {
                    format!("end it before the maintenance {} and then extend it", reservation.name)
                }));
                new.partition = partition;
                (
                    CreateSequence {
                        scratch,
                        first_start,
                        first_end: crossing.map(|(next, _)| next.start),
                        ..CreateSequence::plain(new)
                    },
                    changes,
                )
            });
        workarounds.find(|(sequence, _)| !self.deadline.left().is_zero() && sequence.works(cluster))
    }

    /// Returns the partitions to try: the line's own or one that has the nodes, and then the same
    /// by way of a temporary partition with this `OverSubscribe`.
    fn partitions(
        &self,
        line: &ReservationLine,
        named: &[NodeId],
        whole: bool,
    ) -> Vec<(Option<String>, Option<Sharing>)> {
        let cluster = self.cluster;
        let has_nodes = |partition: &&Partition| {
            partition.is_up && named.iter().all(|&node| partition.nodes.contains(node))
        };
        let others = cluster
            .partitions
            .iter()
            .filter(has_nodes)
            .filter(|partition| !named.is_empty() || partition.is_default);
        let others = others
            .sorted_by_key(|partition| (!partition.is_default, !partition.is_open_to_all()))
            .take(MAX_PARTITIONS_TRIED)
            .map(|partition| partition.name.clone());
        let is_all = matches!(line.nodes, Some((_, NodeList::All)));
        let partitions = if line.partition.is_some() || is_all || (whole && !named.is_empty()) {
            Vec::from_iter(line.partition.clone())
        } else {
            others.collect()
        };
        let forces = cluster.partitions.iter().any(|partition| partition.sharing == Sharing::Force);
        let scratches = [Sharing::No].into_iter().chain(forces.then_some(Sharing::Force));
        let scratches = scratches
            .filter(|_| !named.is_empty() && !whole && !is_all && cluster.release.uses_trial_job());
        let by_scratch = scratches
            .filter_map(|sharing| Some((Some(partitions.first()?.clone()), Some(sharing))))
            .collect_vec();
        let as_typed = Some(line.partition.clone()).filter(|_| {
            partitions.is_empty()
                || cluster.default_partition().is_some_and(|default| has_nodes(&default))
        });
        as_typed
            .into_iter()
            .chain(partitions.into_iter().map(Some))
            .unique()
            .map(|name| (name, None))
            .chain(by_scratch)
            .collect()
    }

    /// Returns the moments after its start at which something on its nodes ends, each with what
    /// that is.
    fn ends(&self, waiting: Waiting) -> Vec<(Time, String)> {
        let cluster = self.cluster;
        let clock = &self.cluster.clock;
        let jobs = self
            .pool
            .iter()
            .flat_map(|&node| cluster.jobs_on(node))
            .map(|(job, _)| job)
            .filter(|job| waiting == Waiting::ForPullForward || !job.is_open_ended());
        let reservation = self.pool.iter().flat_map(|&node| cluster.reservations_on(node)).filter(
            |reservation| waiting == Waiting::ForRealStart && !reservation.schedule.is_permanent(),
        );
        let reservation = reservation.filter_map(|reservation| {
            Some((
                reservation.schedule.occurrences(self.wanted.start, clock).next()?.end,
                Occupant::Reservation(reservation),
            ))
        });
        let ends = jobs
            .map(|job| (job.end + SECOND, Occupant::Job(job)))
            .chain(reservation)
            .filter(|(time, _)| *time > self.wanted.start);
        let ends = ends
            .sorted_by_key(|(time, _)| *time)
            .dedup_by(|one, other| one.0 == other.0)
            .collect_vec();
        // With too many, the last ones are thinned out, so that the answer is late rather than
        // missing.
        let step = (ends.len() / (MAX_TIMES_TRIED / 2)).max(1);
        let kept = ends.iter().enumerate().filter(|(position, _)| {
            *position < MAX_TIMES_TRIED / 2 || (ends.len() - 1 - position) % step == 0
        });
        let what = |occupant: &Occupant<'_>| match *occupant {
            Occupant::Job(job) => describe_jobs([job], clock),
            Occupant::Reservation(reservation) => format!("reservation {}", reservation.name),
        };
        kept.map(|(_, (time, end))| (*time, what(end))).collect()
    }

    /// Acceptance is not monotone in time, so the starts are tried in order.
    fn later(&self) -> Option<Fix> {
        let too_far = self.cluster.now() + YEAR - DAY;
        let ends = self.ends(Waiting::ForRealStart).into_iter();
        let starts =
            ends.map(|(end, what)| (self.wanted.start_from(end, &self.cluster.clock), what));
        starts.filter(|(start, _)| *start < too_far).find_map(|(start, what)| {
            let keeps_its_end = |&end: &Time| end > start && self.wanted.recurrence.is_none();
            let moved = start + self.wanted.length();
            let end = self.line.end.map(|end| Some(end).filter(keeps_its_end).unwrap_or(moved));
            let duration = self.line.duration.filter(|_| end.is_none());
            let workaround = self.workaround(
                &ReservationLine { start: Some(start), end, duration, ..self.line.clone() },
                None,
            )?;
            Some(
                self.fix(
                    format!("Start {}, after {what}", self.cluster.clock.say(start)),
                    workaround,
                ),
            )
        })
    }

    /// Makes it for a time when it fits, and then moves its start back (rule `pull-forward`).
    fn pulled_forward(&self) -> Option<Fix> {
        let cluster = self.cluster;
        let line = self.line;
        let effect = "Others are locked out from its start and no job is killed";
        if ReservationSpec::typed(cluster, line, self.named).is_whole() {
            let flags = line.flags.iter().copied().chain([Flag::IgnoreJobs]).collect();
            let workaround = self.workaround(&ReservationLine { flags, ..line.clone() }, None)?;
            return Some(self.fix(format!("Add IGNORE_JOBS. {effect}"), workaround));
        }
        let ends = self
            .ends(Waiting::ForPullForward)
            .into_iter()
            .filter(|(start, _)| *start < self.wanted.end + DAY);
        // Slurm takes a floating reservation for one that has started, so its start cannot move.
        let can_move = line.recurrences.is_empty() && !line.flags.contains(&Flag::TimeFloat);
        ends.filter(|_| can_move).find_map(|(start, _)| {
            let workaround = self.workaround(line, Some(start))?;
            let whole_from = cluster.clock.say(start);
            Some(self.fix(
                format!(
                    "Make it for {whole_from} and pull it forward. {effect}; running jobs keep \
                     part of it until then"
                ),
                workaround,
            ))
        })
    }

    fn resumed(&self) -> Option<Fix> {
        let cluster = self.cluster;
        let (drained, others): (Vec<NodeId>, Vec<NodeId>) =
            self.named.iter().partition(|&&node| cluster.nodes[node].is_only_drained());
        if drained.is_empty() || others.iter().any(|&node| !cluster.nodes[node].available) {
            return None;
        }
        let workarounds = spellings::all(cluster, self.line).into_iter();
        let workaround = workarounds
            .map(|(line, changes)| {
                (
                    CreateSequence { resumed: drained.clone(), ..CreateSequence::plain(line) },
                    changes,
                )
            })
            .find(|(sequence, _)| sequence.works(cluster))?;
        Some(self.fix(
            format!(
                "If what {} was drained for is over, resume it first",
                cluster.nodes.hostlist(drained)
            ),
            workaround,
        ))
    }

    /// Ends it when another reservation starts, as late as possible.
    fn shorter(&self) -> Option<Fix> {
        let cluster = self.cluster;
        let clock = &self.cluster.clock;
        let reservation = self
            .pool
            .iter()
            .flat_map(|&node| cluster.reservations_on(node))
            .filter(|_| self.line.recurrences.is_empty());
        let next = reservation.filter_map(|reservation| {
            Some((
                reservation.schedule.first_overlap(&self.wanted, clock)?.start,
                &reservation.name,
            ))
        });
        let ends = next
            .filter(|(start, _)| *start > self.wanted.start)
            .sorted()
            .rev()
            .dedup()
            .take(MAX_TIMES_TRIED);
        ends.into_iter().find_map(|(end, name)| {
            let workaround = self.workaround(
                &ReservationLine { end: Some(end), duration: None, ..self.line.clone() },
                None,
            )?;
            Some(self.fix(format!("End {}, when {name} starts", clock.say(end)), workaround))
        })
    }
}
