//! Runs a history's jobs through the model of the scheduler, without and with a plan.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::bookings;
use super::waits::{Figures, Run, Supply, over_time};
use crate::cluster::history::{Fact, Name, PastJob, Period};
use crate::cluster::time::{DAY, SECOND, YEAR};
use crate::cluster::{
    Access, AccessList, Cluster, Flag, History, IdSet, Megabytes, NodeId, Partition, Seconds,
    Sharing, Time,
};
use crate::deadline::Deadline;
use crate::plan::Placement;
use crate::request::Batch;
use crate::scheduler::{self, Booking, Job, Need, Site};
use crate::wording::{counted, listed};

/// The baseline is trusted if its mean wait is within this share of the recorded one, or within
/// [`NEGLIGIBLE_WAIT`] of it.
const TRUSTED_ERROR: f64 = 0.25;
/// The backfill scheduler's default interval, by which any one start can be off.
const NEGLIGIBLE_WAIT: Seconds = Seconds(30);
/// Nor is it trusted if more than this share of the jobs cannot run in it.
const TRUSTED_NEVER_RAN: f64 = 0.02;
/// A job that starts later than this after an end was started by something else.
const LONGEST_TURNAROUND: Seconds = Seconds(10);
const JOBS_FOR_TURNAROUND: usize = 2000;
/// With few jobs, one second's difference in one end can move the mean wait by a tenth. So a small
/// history is replayed several times, with this many jobs in all, and the middle one is taken.
const JOBS_FOR_ATTEMPTS: usize = 5000;
const MOST_ATTEMPTS: usize = 15;
/// Recurring reservations go on for this long after the last arrival, while the queue empties.
const TIME_TO_DRAIN: Seconds = Seconds(400 * DAY.0);

/// What a plan adds to the cluster that its placements go on top of.
#[derive(Clone, Copy)]
pub(crate) struct Addition<'a> {
    pub cluster: &'a Cluster,
    pub batch: &'a Batch,
    pub placements: &'a [Placement],
}

#[derive(Debug)]
pub(crate) struct Replay {
    /// Utilisation is measured over this.
    pub period: Period,
    pub supply: Supply,
    pub recorded: Option<Side>,
    pub baseline: Side,
    pub planned: Option<Side>,
    /// What had to be assumed.
    pub notes: Vec<String>,
}

/// The jobs as they ran, or as they would have.
#[derive(Debug)]
pub(crate) struct Side {
    pub overall: Figures,
    /// For each of [`Grouping::ALL`]. The groups are the same on every side, the largest first.
    pub groups: [Vec<(String, Figures)>; 3],
    pub gpus_in_use: Vec<f64>,
    pub cpus_in_use: Vec<f64>,
    pub jobs_waiting: Vec<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Grouping {
    Partition,
    Size,
    Account,
}

impl Grouping {
    pub const ALL: [Self; 3] = [Self::Partition, Self::Size, Self::Account];
}

impl Replay {
    /// Whether the baseline is near enough to what was recorded. `None` if nothing was.
    pub fn is_trusted(&self) -> Option<bool> {
        let recorded = self.recorded.as_ref()?.overall.waits.mean_wait_seconds?;
        let baseline = self.baseline.overall.waits;
        let error = (baseline.mean_wait_seconds.unwrap_or(f64::INFINITY) - recorded).abs();
        let most_never_ran = TRUSTED_NEVER_RAN * baseline.jobs as f64;
        let most_error = (TRUSTED_ERROR * recorded).max(NEGLIGIBLE_WAIT.0 as f64);
        Some(error <= most_error && baseline.never_ran as f64 <= most_never_ran)
    }
}

/// The jobs of a history that can be replayed: those that ran, and whose arrival is known.
pub(crate) struct Workload<'h> {
    history: &'h History,
    jobs: Vec<&'h PastJob>,
    /// From the first arrival to the last.
    arrivals: Period,
    /// For how many seconds, on average, what a job has freed stays idle beyond what the model has
    /// by itself.
    turnaround: f64,
}

impl<'h> Workload<'h> {
    pub fn of(history: &'h History, cluster: &Cluster, deadline: Deadline) -> Self {
        let has_run = |job: &&PastJob| job.elapsed.is_some() && job.eligible.is_some();
        let jobs = history.jobs.iter().filter(has_run).collect_vec();
        let arrivals = jobs.iter().filter_map(|job| job.eligible).minmax().into_option();
        let (from, to) = arrivals.unwrap_or((Time::EARLIEST, Time::EARLIEST));
        let mut workload = Self { history, jobs, arrivals: Period { from, to }, turnaround: 0.0 };
        workload.turnaround = workload.missing_turnaround(cluster, deadline);
        workload
    }

    /// An epilog or a busy controller keeps what a job has freed idle for a moment. This compares
    /// that time in the record and in the model, for the first jobs.
    fn missing_turnaround(&self, cluster: &Cluster, deadline: Deadline) -> f64 {
        let jobs = self.jobs[..self.jobs.len().min(JOBS_FOR_TURNAROUND)].to_vec();
        let recorded =
            turnaround(&jobs.iter().map(|&job| Run { job, start: job.start }).collect_vec());
        let sample = Self { jobs, turnaround: 0.0, ..*self };
        let replayed = (recorded > 0.0).then(|| sample.runs(cluster, None, deadline)).flatten();
        replayed.map_or(0.0, |runs| (recorded - turnaround(&runs)).max(0.0))
    }

    /// There is no answer if time runs out.
    pub fn replay(
        &self,
        cluster: &Cluster,
        addition: Option<Addition<'_>>,
        deadline: Deadline,
    ) -> Option<Replay> {
        let (baseline, planned) = rayon::join(
            || self.runs(cluster, None, deadline),
            || addition.map(|added| self.runs(added.cluster, Some(added), deadline)),
        );
        let baseline = baseline?;
        let planned = planned.map_or(Some(None), |runs| runs.map(Some))?;
        let period = self.period(&baseline);
        let side = |runs: &[Run<'_>]| self.side(cluster, runs, period);
        let recorded = || {
            let runs = self.jobs.iter().map(|&job| Run { job, start: job.start }).collect_vec();
            self.history.tells(Fact::Start).then(|| side(&runs))
        };
        let (recorded, (baseline, planned)) =
            rayon::join(recorded, || (side(&baseline), planned.as_deref().map(side)));
        let supply = supply(cluster, cluster.nodes.ids());
        Some(Replay { period, supply, recorded, baseline, planned, notes: self.notes(cluster) })
    }

    /// From the first arrival to the last recorded end, or else to the last end of these runs.
    pub fn period(&self, runs: &[Run<'_>]) -> Period {
        let recorded = self.jobs.iter().filter_map(|job| job.run());
        let recorded = recorded.map(|run| run.to).max();
        let replayed = || runs.iter().filter_map(Run::period).map(|run| run.to).max();
        let to = recorded.or_else(replayed).unwrap_or(self.arrivals.to);
        Period { from: self.arrivals.from, to }
    }

    pub fn runs(
        &self,
        cluster: &Cluster,
        addition: Option<Addition<'_>>,
        deadline: Deadline,
    ) -> Option<Vec<Run<'h>>> {
        let mut bookings = bookings::during(cluster, self.history, self.arrivals);
        let mut magnetic = cluster
            .reservations
            .iter()
            .filter(|held| held.has(Flag::Magnetic))
            .map(|held| (held.name.as_str(), &held.access))
            .collect_vec();
        if let Some(Addition { batch, placements, .. }) = addition {
            let mut planned = bookings::planned(cluster, placements);
            bookings::move_into(&mut planned, cluster.now(), self.arrivals);
            // A plan that makes a reservation of the past again takes its place.
            bookings.retain(|old| planned.iter().all(|new| new.name != old.name));
            bookings.extend(planned);
            let drawing = batch.requests.iter().filter(|one| one.flags.contains(&Flag::Magnetic));
            magnetic.extend(drawing.flat_map(|request| {
                let own = placements.iter().filter(move |one| bookings::is_of(one, request));
                own.map(move |one| (one.request.as_str(), &request.access)).dedup()
            }));
        }
        let period = Period { to: self.arrivals.to + TIME_TO_DRAIN, ..self.arrivals };
        let mut builder = JobBuilder {
            site: Site::new(cluster, &bookings, period),
            history: self.history,
            bookings: bookings.iter().into_group_map_by(|booking| booking.name.as_str()),
            magnetic,
            routes: FxHashMap::default(),
        };
        let jobs = self.jobs.iter().map(|job| builder.job(job)).collect_vec();
        let attempt = |seed: u64| {
            // The model counts whole seconds, so each job's turnaround is rounded by lot.
            let mut lots = fastrand::Rng::with_seed(seed);
            let delayed = jobs.iter().map(|job| {
                let duration = Seconds(job.duration.0 + (self.turnaround + lots.f64()) as i64);
                Job { duration, limit: job.limit.max(duration), ..*job }
            });
            scheduler::starts(&builder.site, &delayed.collect_vec(), deadline)
        };
        let attempts =
            if self.turnaround > 0.0 { JOBS_FOR_ATTEMPTS / jobs.len().max(1) } else { 1 };
        let attempts = (0..attempts.clamp(1, MOST_ATTEMPTS) as u64).map(attempt);
        let mut attempts = attempts.collect::<Option<Vec<_>>>()?;
        attempts.sort_by_cached_key(|starts| {
            starts.iter().flatten().map(|start| start.epoch()).sum::<i64>()
        });
        let starts = attempts.swap_remove(attempts.len() / 2);
        Some(self.jobs.iter().zip(starts).map(|(&job, start)| Run { job, start }).collect())
    }

    fn side(&self, cluster: &Cluster, runs: &[Run<'_>], period: Period) -> Side {
        let all = supply(cluster, cluster.nodes.ids());
        let names = &self.history.names;
        let named = |name: Name| if name.is_empty() { "(none)" } else { &names[name] }.to_owned();
        let groups = Grouping::ALL.map(|grouping| {
            let mut groups = FxHashMap::<_, Vec<Run<'_>>>::default();
            for run in runs {
                let key = match grouping {
                    Grouping::Partition => (run.job.partition, 0),
                    Grouping::Account => (run.job.account, 0),
                    Grouping::Size => (Name::default(), size_class(run.job.tres.gpus)),
                };
                groups.entry(key).or_default().push(*run);
            }
            let ordered = groups
                .into_iter()
                .sorted_by_key(|((name, size), runs)| (*size, Reverse(runs.len()), *name));
            let figures = ordered.map(|((name, size), runs)| {
                let home =
                    cluster.partition(&names[name]).filter(|_| grouping == Grouping::Partition);
                let supply = home.map_or(all, |home| supply(cluster, home.nodes.iter()));
                let label = if grouping == Grouping::Size { size_name(size) } else { named(name) };
                (label, Figures::of(runs.iter().copied(), supply, period))
            });
            figures.collect()
        });
        let in_use = |amount: fn(&PastJob) -> u32| {
            over_time(runs.iter().filter_map(|run| Some((run.period()?, amount(run.job)))), period)
        };
        let waiting =
            runs.iter().filter_map(|run| Some(Period { from: run.job.eligible?, to: run.start? }));
        Side {
            overall: Figures::of(runs.iter().copied(), all, period),
            groups,
            gpus_in_use: in_use(|job| job.tres.gpus),
            cpus_in_use: in_use(|job| job.tres.cpus),
            jobs_waiting: over_time(waiting.map(|period| (period, 1)), period),
        }
    }

    fn notes(&self, cluster: &Cluster) -> Vec<String> {
        let history = self.history;
        let lacks = [
            (Fact::Priority, "Priority, so jobs are taken in the order of their submission"),
            (Fact::TimeLimit, "Timelimit, so each job's limit is taken to be its run time"),
            (Fact::Memory, "for memory, so memory keeps no job waiting"),
        ];
        let lacks = lacks.into_iter().filter(|(fact, _)| !history.tells(*fact));
        let mut notes =
            lacks.map(|(_, what)| format!("The history has no column {what}.")).collect_vec();
        let left_out = history.jobs.len() - self.jobs.len();
        if left_out > 0 {
            let jobs = counted(left_out, "job");
            notes.push(format!("Left out for want of a run time or a submission: {jobs}."));
        }
        let unknown = |name: fn(&PastJob) -> Name, is_known: &dyn Fn(&str) -> bool| {
            let all = self.jobs.iter().map(|job| name(job)).dedup().unique();
            let all = all.map(|name| &history.names[name]);
            let all = all.filter(|name| !name.is_empty() && !is_known(name)).collect_vec();
            let more = all.len().checked_sub(5).filter(|&more| more > 0);
            let named = all.iter().take(5).map(|name| name.to_string());
            listed(named.chain(more.map(|more| format!("{more} more"))))
        };
        let partitions = unknown(|job| job.partition, &|list| !homes(cluster, list).is_empty());
        if !partitions.is_empty() {
            notes.push(format!(
                "The state lacks the partition {partitions}, whose jobs run anywhere."
            ));
        }
        let bookings = bookings::during(cluster, history, self.arrivals);
        let is_booked = |name: &str| bookings.iter().any(|booking| booking.name == name);
        let reservations = unknown(|job| job.reservation, &is_booked);
        if !reservations.is_empty() {
            notes.push(format!(
                "The nodes of the reservation {reservations} are not known, so its jobs run like \
                 any others."
            ));
        }
        let down = cluster.nodes.ids().filter(|&node| !cluster.nodes[node].available).collect_vec();
        if !down.is_empty() {
            let nodes = cluster.nodes.brief(down);
            notes.push(format!("Unavailable in the state, and so throughout: {nodes}."));
        }
        notes
    }
}

/// For the jobs that waited, the mean seconds between the last end and their own start.
fn turnaround(runs: &[Run<'_>]) -> f64 {
    let ends =
        runs.iter().filter_map(Run::period).map(|run| run.to).sorted_unstable().collect_vec();
    let delays = runs.iter().filter_map(|run| {
        let start = run.start?;
        let last_end = ends[ends.partition_point(|&end| end <= start).checked_sub(1)?];
        let has_waited = run.job.eligible < Some(last_end);
        Some(start.since(last_end)).filter(|&delay| has_waited && delay <= LONGEST_TURNAROUND)
    });
    let (count, total) = delays.fold((0, 0), |(count, total), delay| (count + 1, total + delay.0));
    total as f64 / f64::from(count.max(1))
}

pub(crate) fn supply(cluster: &Cluster, nodes: impl Iterator<Item = NodeId>) -> Supply {
    let up = nodes.map(|node| &cluster.nodes[node]).filter(|node| node.available);
    up.fold(Supply::default(), |sum, node| Supply {
        gpus: sum.gpus + node.gpus.len(),
        cpus: sum.cpus + node.cpus,
    })
}

/// The most GPUs that a job of the class has: 0, 1, 2, 4, 8 and so on.
fn size_class(gpus: u32) -> u64 {
    if gpus == 0 { 0 } else { u64::from(gpus).next_power_of_two() }
}

fn size_name(most: u64) -> String {
    match most {
        0 => "no GPU".into(),
        1 | 2 => counted(most as usize, "GPU"),
        _ => format!("{}-{most} GPUs", most / 2 + 1),
    }
}

fn homes<'c>(cluster: &'c Cluster, list: &str) -> Vec<&'c Partition> {
    list.split(',').filter_map(|name| cluster.partition(name)).collect()
}

/// Turns the jobs of a history into those of the model.
struct JobBuilder<'a> {
    site: Site<'a>,
    history: &'a History,
    bookings: std::collections::HashMap<&'a str, Vec<&'a Booking>>,
    magnetic: Vec<(&'a str, &'a Access)>,
    /// By partition, reservation and the magnetic reservations that admit the job.
    routes: FxHashMap<(Name, Name, Vec<usize>), Route>,
}

#[derive(Clone, Copy)]
struct Route {
    pool: scheduler::PoolId,
    is_exclusive: bool,
    /// For a job with no limit of its own.
    time_limit: Seconds,
}

impl JobBuilder<'_> {
    fn job(&mut self, past: &PastJob) -> Job {
        let history = self.history;
        let arrival = past.eligible.unwrap_or(Time::EARLIEST);
        let duration = past.elapsed.unwrap_or(SECOND).max(SECOND);
        let route = self.route(past, past.start.unwrap_or(arrival));
        let unstated = if history.tells(Fact::TimeLimit) { route.time_limit } else { duration };
        let nodes = past.tres.nodes.max(1);
        let counts_memory = self.site.cluster.settings.tracks_memory;
        let need = Need {
            pool: route.pool,
            nodes,
            // Rounding down lets a job whose nodes were unlike each other fit again.
            cpus: past.tres.cpus / nodes,
            memory: Megabytes(if counts_memory {
                past.tres.memory.0 / u64::from(nodes)
            } else {
                0
            }),
            gpus: past.tres.gpus.div_ceil(nodes),
            gpu_type: self.site.gpu_type(&history.names[past.wanted_type]),
            is_exclusive: route.is_exclusive,
            takes_all_memory: false,
        };
        let limit = past.time_limit.unwrap_or(unstated).max(duration);
        Job { need, arrival, duration, limit, priority: past.priority }
    }

    fn route(&mut self, past: &PastJob, moment: Time) -> Route {
        let cluster = self.site.cluster;
        let names = &self.history.names;
        let own =
            (!past.reservation.is_empty()).then(|| self.bookings.get(&names[past.reservation]));
        let is_inside = own.flatten().is_some_and(|own| {
            own.iter().any(|booking| booking.schedule.covers(moment, &cluster.clock))
        });
        let admits = |list: &[String], name: Name| {
            AccessList::parse(list).admits(|listed| Some(listed == &names[name])) == Some(true)
        };
        let drawing = self.magnetic.iter().positions(|(_, access)| {
            access.groups.is_empty()
                && admits(&access.users, past.user)
                && admits(&access.accounts, past.account)
        });
        let reservation = if is_inside { past.reservation } else { Name::default() };
        let key = (past.partition, reservation, drawing.filter(|_| !is_inside).collect());
        *self.routes.entry(key).or_insert_with_key(|(.., drawing)| {
            let homes = homes(cluster, &names[past.partition]);
            let mut nodes = IdSet::range(0..if homes.is_empty() { cluster.nodes.len() } else { 0 });
            homes.iter().for_each(|home| nodes.add(&home.nodes));
            let drawing = drawing.iter().map(|&position| self.magnetic[position].0);
            let reservations = drawing.chain(is_inside.then(|| &names[reservation])).collect_vec();
            let home = homes.first();
            let tier = home.map_or(0, |home| home.priority_tier);
            Route {
                pool: self.site.add_pool(&nodes, &reservations, is_inside, tier),
                is_exclusive: home.is_some_and(|home| home.sharing == Sharing::Exclusive)
                    || !cluster.settings.shares_nodes(),
                time_limit: home.and_then(|home| home.limits.max_time).unwrap_or(YEAR),
            }
        })
    }
}
