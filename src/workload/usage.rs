//! How much of each reservation its owner has used.

use std::collections::HashSet;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::bookings;
use super::waits::{Run, Waits, over_time, rounded};
use crate::cluster::history::{Fact, Name, PastJob, PastReservation, Period};
use crate::cluster::time::HOUR;
use crate::cluster::{Cluster, Flag, GpuType, History, NodeId, Reservation, Seconds, Time};

/// What is measured, and where.
#[derive(Clone, Copy)]
pub(crate) struct Meter<'a> {
    pub history: &'a History,
    pub cluster: Option<&'a Cluster>,
    /// `None` if the history has no times.
    pub period: Option<Period>,
    /// The user has asked for the period, so that a job counts only with its part in it.
    pub is_window: bool,
}

/// Resources times time. GPUs are `None` where nothing says how many there were.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Hours {
    pub gpu_hours: Option<f64>,
    pub cpu_hours: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Totals {
    /// A job that was requeued is one job, with several runs.
    pub jobs: usize,
    pub runs: usize,
    #[serde(flatten)]
    pub used: Hours,
}

/// A time in which a reservation had the same size.
#[derive(Clone, Debug)]
pub(crate) struct Stretch {
    pub period: Period,
    pub cpus: u32,
    pub gpus: Option<u32>,
    pub gpu_type: GpuType,
    /// `None` if the source does not list them.
    pub nodes: Option<usize>,
}

pub(crate) struct Usage<'a> {
    pub name: String,
    /// Within the period. `None` if neither the history nor the state has the reservation.
    pub stretches: Option<Vec<Stretch>>,
    /// The stretches are those that today's reservation would have had.
    pub is_from_state: bool,
    pub jobs: Vec<&'a PastJob>,
    pub totals: Totals,
    pub reserved: Option<Hours>,
    /// The heaviest first.
    pub users: Vec<(&'a str, Totals)>,
    /// The most GPUs and CPUs in use at once, if the history has start times.
    pub peak: Option<[u64; 2]>,
    /// Of the jobs outside that wanted the same kind of GPU while it was in force.
    pub outsiders: Option<Waits>,
}

impl Usage<'_> {
    pub fn idle(&self) -> Option<Hours> {
        let less = |reserved: f64, used: f64| rounded((reserved - used).max(0.0));
        let used = self.totals.used;
        self.reserved.map(|reserved| Hours {
            gpu_hours: reserved.gpu_hours.zip(used.gpu_hours).map(|(all, used)| less(all, used)),
            cpu_hours: less(reserved.cpu_hours, used.cpu_hours),
        })
    }

    /// Whether GPUs are what it is measured by.
    pub fn has_gpus(&self) -> bool {
        self.stretches.iter().flatten().any(|stretch| stretch.gpus > Some(0))
            || self.totals.used.gpu_hours > Some(0.0)
    }

    /// Whether [`Self::over_time`] and the share in use count GPUs. Otherwise they count CPUs.
    pub fn counts_gpus(&self) -> bool {
        self.has_gpus() && self.reserved.is_none_or(|reserved| reserved.gpu_hours.is_some())
    }

    pub fn share_used(&self) -> Option<f64> {
        let [reserved, used] = [self.reserved?, self.totals.used]
            .map(|hours| if self.counts_gpus() { hours.gpu_hours } else { Some(hours.cpu_hours) });
        Some(rounded(used? / reserved.filter(|&hours| hours > 0.0)?))
    }

    /// What was reserved, and what was in use.
    pub fn over_time(&self, period: Period) -> [Vec<f64>; 2] {
        let by_gpus = self.counts_gpus();
        let amount = |gpus: u32, cpus: u32| if by_gpus { gpus } else { cpus };
        let stretches = self.stretches.iter().flatten();
        let reserved = stretches.map(|one| (one.period, amount(one.gpus.unwrap_or(0), one.cpus)));
        let used = self
            .jobs
            .iter()
            .filter_map(|job| Some((job.run()?, amount(job.tres.gpus, job.tres.cpus))));
        [over_time(reserved, period), over_time(used, period)]
    }
}

impl<'a> Meter<'a> {
    /// How long the job ran within the window.
    fn time_of(&self, job: &PastJob) -> Seconds {
        match self.period.filter(|_| self.is_window) {
            Some(window) => job.run().map_or(Seconds(0), |run| run.within(window).length()),
            None => job.elapsed.unwrap_or(Seconds(0)),
        }
    }

    fn counts(&self, job: &PastJob) -> bool {
        self.period.filter(|_| self.is_window).is_none_or(|window| {
            self.time_of(job).0 > 0
                || job.start.or(job.eligible).is_some_and(|time| window.contains(time))
        })
    }

    pub fn totals(&self) -> Totals {
        self.totals_of(self.history.jobs.iter().filter(|job| self.counts(job)))
    }

    fn totals_of<'j>(&self, jobs: impl Iterator<Item = &'j PastJob>) -> Totals {
        let mut ids = HashSet::with_capacity_and_hasher(
            jobs.size_hint().1.unwrap_or(0),
            rustc_hash::FxBuildHasher,
        );
        let mut totals = Totals { jobs: 0, runs: 0, used: Hours::default() };
        let mut seconds = [0.0; 2];
        for job in jobs {
            let has_no_id = job.id.is_empty() || job.id.ends_with('+');
            totals.jobs += usize::from(has_no_id || ids.insert(&*job.id));
            totals.runs += usize::from(job.elapsed.is_some());
            let time = self.time_of(job).0 as f64;
            seconds[0] += time * f64::from(job.tres.gpus);
            seconds[1] += time * f64::from(job.tres.cpus);
        }
        let [gpu_hours, cpu_hours] = seconds.map(|seconds| rounded(seconds / HOUR.0 as f64));
        let gpu_hours = self.history.tells(Fact::Gpus).then_some(gpu_hours);
        Totals { used: Hours { gpu_hours, cpu_hours }, ..totals }
    }

    /// Every reservation that was in force or had a job, maintenance aside, in the order of their
    /// names.
    pub fn names(&self) -> Vec<&'a str> {
        let history = self.history;
        let of_jobs =
            history.jobs.iter().filter(|job| !job.reservation.is_empty() && self.counts(job));
        let of_jobs =
            of_jobs.map(|job| job.reservation).dedup().unique().map(|name| &history.names[name]);
        let in_force = self.all_names().filter(|name| {
            let held = self.cluster.and_then(|cluster| cluster.reservation(name));
            held.is_none_or(|held| !held.has(Flag::Maintenance) && !held.is_placeholder())
                && self.stretches(name).0.is_some_and(|stretches| !stretches.is_empty())
        });
        in_force.chain(of_jobs).sorted().dedup().collect()
    }

    /// Those that accounting or the state lists, whenever they were.
    pub fn all_names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let history = self.history;
        let of_state = self.cluster.into_iter().flat_map(|cluster| &cluster.reservations);
        let of_history = history.reservations.iter().map(|past| &history.names[past.name]);
        of_state.map(|held| held.name.as_str()).chain(of_history).unique()
    }

    pub fn measure(&self, names: &[&str]) -> Vec<Usage<'a>> {
        let history = self.history;
        let mut inside = FxHashMap::<Name, Vec<&PastJob>>::default();
        for job in history.jobs.iter().filter(|job| !job.reservation.is_empty() && self.counts(job))
        {
            inside.entry(job.reservation).or_default().push(job);
        }
        let usage = |&name: &&str| {
            let jobs =
                history.names.find(name).and_then(|name| inside.remove(&name)).unwrap_or_default();
            self.usage(name, jobs)
        };
        names.iter().map(usage).collect()
    }

    fn usage(&self, name: &str, jobs: Vec<&'a PastJob>) -> Usage<'a> {
        let history = self.history;
        let (mut stretches, is_from_state) = self.stretches(name);
        // Accounting lists no GPUs for whole nodes, which only its jobs can then give away.
        if jobs.iter().any(|job| job.tres.gpus > 0) && !is_from_state {
            let without = stretches.iter_mut().flatten().filter(|one| one.gpus == Some(0));
            without.filter(|_| self.cluster.is_none()).for_each(|stretch| stretch.gpus = None);
        }
        let reserved = stretches.as_ref().map(|all| {
            let hours =
                |one: &Stretch, amount: u32| one.period.length().hours() * f64::from(amount);
            let gpu_hours: Option<f64> = all.iter().map(|one| Some(hours(one, one.gpus?))).sum();
            let cpu_hours = all.iter().map(|one| hours(one, one.cpus)).sum();
            Hours { gpu_hours: gpu_hours.map(rounded), cpu_hours: rounded(cpu_hours) }
        });
        let by_user = jobs.iter().copied().into_group_map_by(|job| &history.names[job.user]);
        let users =
            by_user.into_iter().map(|(user, jobs)| (user, self.totals_of(jobs.into_iter())));
        let weight = |totals: &Totals| (totals.used.gpu_hours, totals.used.cpu_hours);
        let users = users.sorted_by(|(one, first), (other, second)| {
            weight(second)
                .partial_cmp(&weight(first))
                .unwrap_or(one.cmp(other))
                .then(one.cmp(other))
        });
        let mut usage = Usage {
            name: name.to_owned(),
            totals: self.totals_of(jobs.iter().copied()),
            users: users.collect(),
            peak: self
                .period
                .filter(|_| history.tells(Fact::Start))
                .map(|period| peak(&jobs, period)),
            stretches,
            is_from_state,
            reserved,
            jobs,
            outsiders: None,
        };
        usage.outsiders = self.outsiders(&usage);
        usage
    }

    /// Also returns whether they are taken from the state.
    fn stretches(&self, name: &str) -> (Option<Vec<Stretch>>, bool) {
        let Some(period) = self.period else { return (None, false) };
        let history = self.history;
        let held = self.cluster.and_then(|cluster| Some((cluster, cluster.reservation(name)?)));
        let own = history.names.find(name);
        let past = history.reservations.iter().filter(|past| Some(past.name) == own).collect_vec();
        let all = match held {
            _ if !past.is_empty() => {
                // A row that was still open when it was listed ends where the next one begins.
                let ends = past.iter().skip(1).map(|next| next.period.from).chain([Time::LATEST]);
                past.iter().zip(ends).map(|(past, end)| self.remembered(past, end)).collect_vec()
            }
            Some((cluster, held)) => of_state(cluster, held, period),
            None => return (None, false),
        };
        let within =
            all.into_iter().map(|one| Stretch { period: one.period.within(period), ..one });
        (Some(within.filter(|one| one.period.length().0 > 0).collect()), past.is_empty())
    }

    fn remembered(&self, past: &PastReservation, end: Time) -> Stretch {
        let mut stretch = Stretch {
            period: Period { to: past.period.to.min(end), ..past.period },
            cpus: past.tres.cpus,
            gpus: Some(past.tres.gpus),
            gpu_type: self.history.names.gpu_type(past.tres.gpu_type),
            nodes: crate::cluster::hostlist::count(&past.nodes).ok().filter(|&count| count > 0),
        };
        let Some(cluster) = self.cluster else { return stretch };
        let today = || Some(cluster.reservation(&self.history.names[past.name])?.nodes.clone());
        match bookings::nodes_of(cluster, past).or_else(today) {
            Some(nodes) if bookings::is_whole(cluster, past, &nodes) => {
                let gpus = nodes.iter().flat_map(|&node| &cluster.nodes[node].gpus);
                stretch.gpus = Some(gpus.clone().count() as u32);
                stretch.gpu_type = only_type(gpus.map(|gpu| &gpu.kind));
            }
            None if past.tres.gpus == 0 => stretch.gpus = None,
            _ => {}
        }
        stretch
    }

    fn outsiders(&self, usage: &Usage<'_>) -> Option<Waits> {
        let history = self.history;
        let stretches = usage.stretches.as_ref()?;
        if !history.tells(Fact::Start) || !history.tells(Fact::Submission) {
            return None;
        }
        let kind = stretches.last()?.gpu_type.0.as_deref().map(|kind| history.names.find(kind));
        let has_gpus = usage.has_gpus();
        let is_alike = |job: &PastJob| {
            (job.tres.gpus > 0) == has_gpus
                && (job.tres.gpu_type.is_empty()
                    || kind.is_none_or(|kind| kind == Some(job.tres.gpu_type)))
        };
        let is_meanwhile = |time: Time| {
            let next = stretches.partition_point(|stretch| stretch.period.to <= time);
            stretches.get(next).is_some_and(|stretch| stretch.period.contains(time))
        };
        let outside = history.jobs.iter().filter(|job| job.reservation.is_empty() && is_alike(job));
        let meanwhile = outside.filter(|job| job.eligible.is_some_and(is_meanwhile));
        Some(Waits::of(meanwhile.map(|job| Run { job, start: job.start })))
    }
}

fn only_type<'k>(mut kinds: impl Iterator<Item = &'k GpuType>) -> GpuType {
    kinds.all_equal_value().cloned().unwrap_or_default()
}

/// The state shows only the next occurrence of a recurring reservation, and not the first.
fn of_state(cluster: &Cluster, held: &Reservation, period: Period) -> Vec<Stretch> {
    let holding = |&node: &NodeId| {
        let (_, holding) = cluster.estimate_on(node).find(|(one, _)| one.name == held.name)?;
        Some((&cluster.nodes[node], holding))
    };
    let holdings = held.nodes.iter().filter_map(holding).collect_vec();
    let cpus: usize =
        holdings.iter().map(|(node, held)| held.cores.len() * node.cpus_per_core()).sum();
    let kinds =
        holdings.iter().flat_map(|(node, held)| held.gpus.iter().map(|gpu| &node.gpu(gpu).kind));
    let kinds = kinds.collect_vec();
    let stretch = Stretch {
        period,
        cpus: cpus as u32,
        gpus: Some(kinds.len() as u32),
        gpu_type: only_type(kinds.into_iter()),
        nodes: Some(held.nodes.len()),
    };
    let schedule = match held.schedule.recurrence {
        Some(_) => bookings::throughout(&held.schedule, period.from),
        None if held.has(Flag::TimeFloat) => return Vec::new(),
        None => held.schedule,
    };
    let occurrences = schedule.occurrences(period.from, &cluster.clock);
    let occurrences = occurrences.take_while(|one| one.start < period.to);
    occurrences
        .map(|one| Stretch { period: Period { from: one.start, to: one.end }, ..stretch.clone() })
        .collect()
}

fn peak(jobs: &[&PastJob], period: Period) -> [u64; 2] {
    let runs = jobs.iter().filter_map(|job| Some((job.run()?.within(period), job.tres)));
    let changes = runs.filter(|(run, _)| run.length().0 > 0).flat_map(|(run, tres)| {
        let amounts = [tres.gpus, tres.cpus].map(i64::from);
        [(run.from, amounts), (run.to, amounts.map(|amount| -amount))]
    });
    let mut level = [0; 2];
    let mut peak = [0; 2];
    // At one moment the ends come first, since they are negative.
    for (_, amounts) in changes.sorted_unstable() {
        for part in 0..2 {
            level[part] += amounts[part];
            peak[part] = level[part].max(peak[part]);
        }
    }
    peak.map(|amount| amount as u64)
}
