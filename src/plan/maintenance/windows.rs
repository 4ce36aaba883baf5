//! From an entry of maintenance to the solver's problem, and from its answer to commands.

use std::sync::Arc;

use itertools::Itertools;

use crate::cluster::time::{CYCLE, DAY, HOUR, MINUTE, YEAR};
use crate::cluster::{
    Cluster, Comment, Flag, Holding, IdSet, Job, NodeId, Reservation, Rule, Schedule, Seconds,
    Time, Warning,
};
use crate::command::{Command, Create, ReadBack, Step};
use crate::controller::describe_jobs;
use crate::plan::commands::route::settings;
use crate::plan::{Enforced, OptimalityGap, Placed, Placement, Planner};
use crate::request::{Length, Numbered, Request, Start};
use crate::solver::Goal;
use crate::solver::waves::{CarveOut, Draining, Order, Rolling};

/// An entry with the start of each of its nodes.
pub(super) struct Scheduled<'r> {
    pub request: &'r Request,
    pub rolling: Rolling,
    pub order: Order,
    /// In the order of time.
    pub waves: Vec<Wave>,
}

#[derive(Clone, Debug)]
pub(crate) struct Wave {
    pub name: String,
    pub nodes: Vec<NodeId>,
    pub schedule: Schedule,
}

impl Wave {
    /// The jobs that have not ended when it starts.
    pub fn jobs_left<'c>(&self, cluster: &'c Cluster) -> impl Iterator<Item = &'c Job> {
        let jobs = self.nodes.iter().flat_map(|&node| cluster.jobs_on(node)).map(|(job, _)| job);
        jobs.filter(|job| job.end > self.schedule.start)
    }
}

impl<'r> Scheduled<'r> {
    /// `None` if running jobs leave it no time that it allows.
    pub fn find(planner: &Planner<'_>, request: &'r Request) -> Option<Self> {
        let rolling = rolling(planner, request);
        let order = match request.at_most {
            Some(_) => rolling.solve(planner.deadline),
            None => rolling.at_once(),
        }?;
        let nodes = request.allowed_nodes(planner.cluster);
        let by_start = order.starts.iter().copied().zip(nodes.iter()).into_group_map();
        let wave = |((start, nodes), number)| Wave {
            name: match request.at_most {
                Some(_) => Numbered::Wave.name(&request.name, number),
                None => request.name.clone(),
            },
            nodes,
            schedule: request.schedule_from(start),
        };
        let waves = by_start.into_iter().sorted().zip(1..).map(wave).collect();
        Some(Self { request, rolling, order, waves })
    }

    /// Named whole nodes with `MAINT` are refused only for jobs, so there is nothing to replay.
    pub fn write(&self, cluster: &Cluster, placed: &mut Placed) {
        for wave in &self.waves {
            let part = self.request.part(wave.name.clone());
            let free_at = wave.jobs_left(cluster).map(|job| job.end).max();
            let asked = part.flags.iter().copied().filter(|&flag| flag != Flag::IgnoreJobs);
            let create = Create {
                access: part.access.clone(),
                flags: asked.chain(free_at.map(|_| Flag::IgnoreJobs)).collect(),
                partition: part.partition.clone(),
                settings: settings(&part),
                comment: cluster.release.has_comments().then(Comment::default),
                label: part.label.clone(),
                ..Create::for_root(wave.name.clone(), wave.nodes.clone(), wave.schedule)
            };
            let read_back = Some(ReadBack::of_create(cluster, &create));
            placed.steps.push(Step { commands: vec![Command::Create(create)], read_back });
            placed.placements.extend(wave.nodes.iter().map(|&id| Placement {
                request: wave.name.clone(),
                entry: part.label.entry.clone(),
                node: id,
                holding: Holding {
                    cores: cluster.nodes[id].all_cores(),
                    gpus: cluster.nodes[id].all_gpus(),
                },
                whole_node: true,
                memory: None,
                schedule: wave.schedule,
                whole_from:
                    cluster.jobs_on(id).map(|(job, _)| job.end).fold(wave.schedule.start, Ord::max),
                exact: true,
                split: false,
                existing: false,
                locks_gpus: false,
                owner: Arc::new(Err(Vec::new())),
                gpus_enforced: Enforced::Yes,
                leak: None,
            }));
        }
    }

    pub fn gap(&self) -> Option<OptimalityGap> {
        let Order { waste, bound, .. } = self.order;
        let (goal, reached, at_least) = match waste.gpu_seconds > bound.gpu_seconds {
            true => (Goal::IdleGpus, waste.gpu_seconds, bound.gpu_seconds),
            false => {
                (Goal::IdleNodes, waste.node_seconds, bound.node_seconds.min(waste.node_seconds))
            }
        };
        let [reached, at_least] =
            [reached + HOUR.0 - 1, at_least].map(|seconds| (seconds / HOUR.0) as usize);
        (waste > bound).then_some(OptimalityGap { goal, reached, at_least })
    }

    pub fn warnings(&self, cluster: &Cluster) -> Vec<Warning> {
        let name = &self.request.name;
        let mut warnings = Vec::new();
        let jobs = describe_jobs(
            self.waves.iter().flat_map(|wave| wave.jobs_left(cluster)),
            &cluster.clock,
        );
        if !jobs.is_empty() {
            warnings.push(Rule::IgnoreJobs.says(format!(
                "{name}: it starts over {jobs}. Slurm ends no job for it, so those nodes are not \
                 empty unless you do."
            )));
        }
        let may_overrun = |wave: &Wave| {
            let start = wave.schedule.start;
            let jobs =
                wave.nodes.iter().flat_map(|&node| cluster.jobs_on(node)).map(|(job, _)| job);
            jobs.filter(|job| job.end <= start && job.end + cluster.overtime(job) > start)
                .collect_vec()
        };
        let jobs = describe_jobs(self.waves.iter().flat_map(may_overrun), &cluster.clock);
        if !jobs.is_empty() {
            let message = format!("{name}: OverTimeLimit can keep {jobs} running into it.");
            warnings.push(Rule::Draining.says(message));
        }
        warnings
    }
}

/// What the solver is given for the entry, with its nodes in the order of their ids.
pub(super) fn rolling(planner: &Planner<'_>, request: &Request) -> Rolling {
    let cluster = planner.cluster;
    let ids = request.allowed_nodes(cluster);
    let first = request.first_start(cluster.now());
    let length = match request.length {
        Length::For(length) => length,
        _ => request.schedule_from(first).length(),
    };
    let last_start = match request.length {
        _ if super::is_fixed(request) => Some(first),
        Length::Until(end) => Some(end - MINUTE),
        _ => request.end_by.map(|end| end - length),
    };
    let goes_over_jobs = request.flags.contains(&Flag::IgnoreJobs)
        || (planner.pull_forward && request.start != Start::Earliest);
    // A job without a time limit is not waited for, so it is either gone over or in the way.
    let free_from = |node| {
        let jobs = cluster.jobs_on(node).map(|(job, _)| job);
        let ends = jobs.filter(|job| !(goes_over_jobs && job.is_open_ended()));
        ends.map(|job| if job.is_open_ended() && job.end > first { Time::LATEST } else { job.end })
            .fold(first, Ord::max)
    };
    let node = |id| Draining {
        free_from: free_from(id),
        gpus: cluster.nodes[id].gpus.len(),
        bookings: Vec::new(),
    };
    let mut rolling = Rolling {
        nodes: ids.iter().map(node).collect(),
        bookings: Vec::new(),
        carve_outs: Vec::new(),
        length,
        at_most: request.at_most.unwrap_or(ids.len()),
        last_start,
    };
    if let Some(last_start) = last_start.filter(|_| goes_over_jobs) {
        wait_only_while_there_is_time(&mut rolling, first, last_start);
    }
    if rolling.nodes.iter().any(|node| node.free_from == Time::LATEST) {
        rolling.last_start = last_start.or(Some(Time::PERMANENT));
    } else {
        add_owners(cluster, &ids, &mut rolling);
    }
    rolling
}

/// The nodes that are free last get the last waves that are in time, so the fewest jobs are hit.
fn wait_only_while_there_is_time(rolling: &mut Rolling, first: Time, last_start: Time) {
    let Rolling { nodes, length, at_most, .. } = rolling;
    let latest_first = nodes.iter_mut().sorted_by_key(|node| std::cmp::Reverse(node.free_from));
    for (position, node) in latest_first.enumerate() {
        let latest = last_start - Seconds((position / *at_most) as i64 * length.0);
        node.free_from = node.free_from.min(latest).max(first);
    }
}

/// A short reservation would be spoilt, so it is a booking to keep clear of, as other maintenance
/// is. A long one is only paused, and is a carve-out that should keep a node.
fn add_owners(cluster: &Cluster, ids: &IdSet<NodeId>, rolling: &mut Rolling) {
    let ids = ids.iter().collect_vec();
    let length = rolling.length;
    let first = rolling.nodes.iter().map(|node| node.free_from).min().expect("there is a node");
    let horizon = rolling.soonest_last_start() + CYCLE;
    let met =
        ids.iter().flat_map(|&node| cluster.reservations_on(node)).unique_by(|held| &held.name);
    let met = met.filter(|held| !held.has(Flag::TimeFloat));
    let is_booking = |held: &&Reservation| {
        let own = held.schedule.length();
        let leaves_room =
            held.schedule.recurrence.is_none_or(|next| own.0 + length.0 <= next.step().0);
        leaves_room && (own <= length.max(DAY) || (held.has(Flag::Maintenance) && own < YEAR))
    };
    let (bookings, lasting): (Vec<_>, Vec<_>) = met.partition(is_booking);
    for held in bookings {
        let occurrences = held.schedule.occurrences(first, &cluster.clock);
        let occurrences = occurrences.take_while(|next| next.start < horizon).collect_vec();
        let own = held.nodes.iter().filter_map(|node| ids.binary_search(node).ok());
        own.for_each(|position| rolling.nodes[position].bookings.push(rolling.bookings.len()));
        rolling.bookings.push(occurrences);
    }
    let lasting = lasting.into_iter().filter(|held| !held.has(Flag::Maintenance));
    for held in lasting.unique_by(|held| held.entry()) {
        let parts = cluster.reservations.iter().filter(|other| other.entry() == held.entry());
        let nodes =
            parts.flat_map(|part| &part.nodes).unique().map(|node| ids.binary_search(node).ok());
        let end =
            if held.schedule.recurrence.is_some() { Time::PERMANENT } else { held.schedule.end };
        let during = Schedule::once(held.schedule.start, end);
        // One with a node that stays up cannot be all down, and one with a single node has to be.
        if let Some(nodes) = nodes.collect::<Option<Vec<_>>>().filter(|nodes| nodes.len() > 1) {
            rolling.carve_outs.push(CarveOut { nodes, during });
        }
    }
}
