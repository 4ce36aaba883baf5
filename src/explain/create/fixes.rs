//! Commands that work, as close as possible to the one that does not.

mod other_amounts;

use itertools::Itertools;

use super::super::{Fix, MENDED};
use super::replay::Route;
use super::spellings;
use crate::cluster::time::{DAY, SECOND, YEAR};
use crate::cluster::{Cluster, Flag, NodeId, Partition, Reservation, Schedule, Sharing, Time};
use crate::command::{NodeList, ReservationLine};
use crate::controller::{ReservationSpec, describe_jobs, named_nodes, pool_of};
use crate::deadline::Deadline;

/// A bound on the search, in steps and not seconds so that the answer is the same each time.
const MOST_STARTS: usize = 48;

pub(super) struct Found {
    pub fixes: Vec<Fix>,
    /// The first gives the same at the same time, and waits for no job.
    pub respelled: bool,
}

/// A route, with what it does differently.
type Way = (Route, Vec<String>);

pub(super) fn search(
    cluster: &Cluster,
    line: &ReservationLine,
    faulty: bool,
    deadline: Deadline,
) -> Found {
    let named = named_nodes(cluster, line);
    let order = ReservationSpec::typed(cluster, line, &named);
    let search = Search {
        cluster,
        line,
        named: &named,
        pool: pool_of(cluster, &order),
        wanted: order.schedule,
        deadline,
    };
    let as_meant = Some((Route::plain(line.clone()), Vec::new()))
        .filter(|(route, _)| faulty && super::replay::is_sound(cluster, &route.line));
    if let Some(way) = as_meant.or_else(|| search.way(line, None)) {
        let summary = if faulty { MENDED } else { "The same, asked for differently" };
        return Found { fixes: vec![search.fix(summary.into(), way)], respelled: true };
    }
    let steps: [fn(&Search<'_>) -> Option<Fix>; 8] = [
        |search| search.later(),
        |search| search.pulled_forward(),
        |search| search.elsewhere(),
        |search| search.resumed(),
        |search| search.shorter(),
        |search| search.fewer_cores(),
        |search| search.fewer_gpus(),
        |search| search.fewer_nodes(),
    ];
    Found { fixes: steps.iter().filter_map(|step| step(&search)).collect(), respelled: false }
}

#[derive(Clone, Copy, PartialEq)]
enum Waiting {
    /// For jobs with a time limit, and for reservations.
    InEarnest,
    /// For any job, since the start is then pulled forward.
    OnlyOnPaper,
}

struct Search<'a> {
    cluster: &'a Cluster,
    line: &'a ReservationLine,
    named: &'a [NodeId],
    pool: Vec<NodeId>,
    wanted: Schedule,
    deadline: Deadline,
}

impl Search<'_> {
    fn fix(&self, summary: String, (route, changes): Way) -> Fix {
        let changes =
            if changes.is_empty() { String::new() } else { format!(" ({})", changes.join(", ")) };
        Fix { summary: format!("{summary}{changes}."), commands: route.commands(self.cluster) }
    }

    /// The plainest way to get this line's amounts on its nodes.
    fn way(&self, line: &ReservationLine, first_start: Option<Time>) -> Option<Way> {
        let cluster = self.cluster;
        let named = named_nodes(self.cluster, line);
        let order = ReservationSpec::typed(cluster, line, &named);
        let start = first_start.unwrap_or(order.schedule.start);
        let maintenance =
            pool_of(cluster, &order).into_iter().flat_map(|node| cluster.reservations_on(node));
        let maintenance = maintenance.filter(|held| {
            held.has(Flag::Maintenance) && line.recurrences.is_empty() && !order.is_whole()
        });
        let next = maintenance.filter_map(|held| {
            Some((
                held.schedule
                    .first_overlap(&Schedule::once(start, order.schedule.end), &cluster.clock)?,
                held,
            ))
        });
        let crossing = next
            .filter(|(next, _)| next.end < order.schedule.end)
            .min_by_key(|(next, _)| next.start);
        let ends = [None].into_iter().chain(crossing.map(Some));
        let homes = self.partitions(line, &named, order.is_whole());
        let ways = ends.cartesian_product(homes).cartesian_product(spellings::all(cluster, line));
        let mut ways = ways.map(|((crossing, (partition, scratch)), (mut new, mut changes))| {
            if partition != line.partition && scratch.is_none() {
                changes.extend(partition.iter().map(|name| format!("name partition {name}")));
            }
            changes.extend(scratch.map(|_| {
                "make it in a temporary partition that has no defaults or limits".to_owned()
            }));
            changes.extend(crossing.map(|(_, held)| {
                format!("end it before the maintenance {} and then extend it", held.name)
            }));
            new.partition = partition;
            (
                Route {
                    scratch,
                    first_start,
                    first_end: crossing.map(|(next, _)| next.start),
                    ..Route::plain(new)
                },
                changes,
            )
        });
        ways.find(|(route, _)| !self.deadline.left().is_zero() && route.works(cluster))
    }

    /// The line's own partition, or one that has the nodes, and then the same by way of a scratch
    /// partition.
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
            .take(3)
            .map(|partition| partition.name.clone());
        let is_all = matches!(line.nodes, Some((_, NodeList::All)));
        let homes = if line.partition.is_some() || is_all || (whole && !named.is_empty()) {
            Vec::from_iter(line.partition.clone())
        } else {
            others.collect()
        };
        let forces = cluster.partitions.iter().any(|partition| partition.sharing == Sharing::Force);
        let scratches = [Sharing::No].into_iter().chain(forces.then_some(Sharing::Force));
        let scratches = scratches
            .filter(|_| !named.is_empty() && !whole && !is_all && cluster.release.reserves_gpus());
        let by_scratch = scratches
            .filter_map(|sharing| Some((Some(homes.first()?.clone()), Some(sharing))))
            .collect_vec();
        let as_typed = Some(line.partition.clone()).filter(|_| {
            homes.is_empty()
                || cluster.default_partition().is_some_and(|default| has_nodes(&default))
        });
        as_typed
            .into_iter()
            .chain(homes.into_iter().map(Some))
            .unique()
            .map(|name| (name, None))
            .chain(by_scratch)
            .collect()
    }

    /// The moments after its start at which something on its nodes ends, each with what that is.
    fn ends(&self, waiting: Waiting) -> Vec<(Time, String)> {
        let cluster = self.cluster;
        let clock = &self.cluster.clock;
        let jobs = self
            .pool
            .iter()
            .flat_map(|&node| cluster.jobs_on(node))
            .map(|(job, _)| job)
            .filter(|job| waiting == Waiting::OnlyOnPaper || !job.is_open_ended());
        let held = self
            .pool
            .iter()
            .flat_map(|&node| cluster.reservations_on(node))
            .filter(|held| waiting == Waiting::InEarnest && !held.schedule.is_permanent());
        let held = held.filter_map(|held| {
            Some((held.schedule.occurrences(self.wanted.start, clock).next()?.end, Err(held)))
        });
        let ends = jobs
            .map(|job| (job.end + SECOND, Ok(job)))
            .chain(held)
            .filter(|(time, _)| *time > self.wanted.start);
        let ends = ends
            .sorted_by_key(|(time, _)| *time)
            .dedup_by(|one, other| one.0 == other.0)
            .collect_vec();
        // With too many, the last ones are thinned out, so that the answer is late rather than
        // missing.
        let step = (ends.len() / (MOST_STARTS / 2)).max(1);
        let kept = ends.iter().enumerate().filter(|(position, _)| {
            *position < MOST_STARTS / 2 || (ends.len() - 1 - position) % step == 0
        });
        let what = |end: &Result<&_, &Reservation>| {
            end.map_or_else(
                |held| format!("reservation {}", held.name),
                |job| describe_jobs([job], clock),
            )
        };
        kept.map(|(_, (time, end))| (*time, what(end))).collect()
    }

    /// Acceptance is not monotone in time, so the starts are tried in order.
    fn later(&self) -> Option<Fix> {
        let too_far = self.cluster.now() + YEAR - DAY;
        self.ends(Waiting::InEarnest).into_iter().filter(|(start, _)| *start < too_far).find_map(
            |(start, what)| {
                let end = self
                    .line
                    .end
                    .map(|end| if end > start { end } else { start + self.wanted.length() });
                let duration = self.line.duration.filter(|_| end.is_none());
                let way = self.way(
                    &ReservationLine { start: Some(start), end, duration, ..self.line.clone() },
                    None,
                )?;
                Some(
                    self.fix(format!("Start {}, after {what}", self.cluster.clock.say(start)), way),
                )
            },
        )
    }

    fn pulled_forward(&self) -> Option<Fix> {
        let cluster = self.cluster;
        let line = self.line;
        let effect = "Others are locked out from its start and no job is killed";
        if ReservationSpec::typed(cluster, line, self.named).is_whole() {
            let flags = line.flags.iter().copied().chain([Flag::IgnoreJobs]).collect();
            let way = self.way(&ReservationLine { flags, ..line.clone() }, None)?;
            return Some(self.fix(format!("Add IGNORE_JOBS. {effect}"), way));
        }
        let ends = self
            .ends(Waiting::OnlyOnPaper)
            .into_iter()
            .filter(|(start, _)| *start < self.wanted.end + DAY);
        ends.filter(|_| line.recurrences.is_empty()).find_map(|(start, _)| {
            let way = self.way(line, Some(start))?;
            let whole_from = cluster.clock.say(start);
            Some(self.fix(
                format!(
                    "Make it for {whole_from} and pull it forward. {effect}; running jobs keep \
                     part of it until then"
                ),
                way,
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
        let ways = spellings::all(cluster, self.line).into_iter();
        let way = ways
            .map(|(line, changes)| {
                (Route { resumed: drained.clone(), ..Route::plain(line) }, changes)
            })
            .find(|(route, _)| route.works(cluster))?;
        Some(self.fix(
            format!(
                "If what {} was drained for is over, resume it first",
                cluster.nodes.hostlist(drained)
            ),
            way,
        ))
    }

    fn shorter(&self) -> Option<Fix> {
        let cluster = self.cluster;
        let clock = &self.cluster.clock;
        let held = self
            .pool
            .iter()
            .flat_map(|&node| cluster.reservations_on(node))
            .filter(|_| self.line.recurrences.is_empty());
        let next = held.filter_map(|held| {
            Some((held.schedule.first_overlap(&self.wanted, clock)?.start, &held.name))
        });
        let ends = next
            .filter(|(start, _)| *start > self.wanted.start)
            .sorted()
            .rev()
            .dedup()
            .take(MOST_STARTS);
        ends.into_iter().find_map(|(end, name)| {
            let way = self.way(
                &ReservationLine { end: Some(end), duration: None, ..self.line.clone() },
                None,
            )?;
            Some(self.fix(format!("End {}, when {name} starts", clock.say(end)), way))
        })
    }
}
