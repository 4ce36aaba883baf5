//! When the pending jobs start, if every job runs until its time limit and no other is submitted.

use std::collections::HashMap;

use itertools::Itertools;

use crate::cluster::history::Period;
use crate::cluster::time::{DAY, SECOND};
use crate::cluster::{Cluster, Flag, IdSet, Megabytes, Partition, Reservation, Seconds, Time};
use crate::command::{JobLine, Per};
use crate::controller::Submission;
use crate::deadline::Deadline;
use crate::input::QueuedJob;
use crate::input::commands::queued_jobs;
use crate::scheduler::{self, Booking, Job, Need, PoolId, Site};

/// Recurring reservations are followed this far ahead.
const HORIZON: Seconds = Seconds(400 * DAY.0);
/// An array counts as at most this many jobs.
const MOST_TASKS: usize = 100;

/// A job of the queue, with what decides its turn.
#[derive(Clone, Debug)]
pub(crate) struct PendingJob {
    pub line: JobLine,
    pub priority: u32,
    /// More than one for the waiting tasks of an array.
    pub copies: usize,
    /// When it may start. `None` if that is not known, as for one that is held or depends on another.
    pub eligible: Option<Time>,
}

pub(crate) fn pending_jobs(queue: &[QueuedJob], cluster: &Cluster) -> Vec<PendingJob> {
    let records = queue.iter().filter(|record| record.field("JobId").is_some());
    let pending = |(record, line): (&QueuedJob, JobLine)| {
        let reason = line.pending_reason().unwrap_or_default();
        let eligible = match record.eligible(&cluster.clock.zone) {
            _ if line.is_held() || reason.starts_with("Dependency") => None,
            None if reason == "BeginTime" => None,
            stated => Some(stated.unwrap_or(cluster.now()).max(cluster.now())),
        };
        let priority = record.field("Priority").and_then(|text| text.parse().ok()).unwrap_or(0);
        PendingJob { line, priority, copies: record.tasks_at_once().min(MOST_TASKS), eligible }
    };
    records.zip(queued_jobs(queue, cluster)).map(pending).collect()
}

/// For each job, when its last copy starts. There is no answer if time runs out.
pub(super) fn starts(
    cluster: &Cluster,
    bookings: &[Booking],
    pending: &[&PendingJob],
    deadline: Deadline,
) -> Option<Vec<Option<Time>>> {
    let period = Period { from: cluster.now(), to: cluster.now() + HORIZON };
    let mut site = Site::new(cluster, bookings, period);
    site.add_running_jobs();
    let magnetic = cluster.reservations.iter().filter(|held| held.has(Flag::Magnetic)).collect();
    let mut builder = JobBuilder { site, magnetic, pools: HashMap::new(), largest: HashMap::new() };
    let jobs = pending.iter().map(|job| builder.job(job)).collect_vec();
    let copies = jobs.iter().zip(pending).flat_map(|(job, pending)| {
        job.iter().flat_map(|&job| std::iter::repeat_n(job, pending.copies))
    });
    let mut starts = scheduler::starts(&builder.site, &copies.collect_vec(), deadline)?.into_iter();
    let last_start = |(job, pending): (&Option<Job>, &&PendingJob)| {
        let own = starts.by_ref().take(job.map_or(0, |_| pending.copies)).collect_vec();
        own.into_iter().collect::<Option<Vec<Time>>>()?.into_iter().max()
    };
    Some(jobs.iter().zip(pending).map(last_start).collect())
}

struct JobBuilder<'c> {
    site: Site<'c>,
    magnetic: Vec<&'c Reservation>,
    /// By a job that has only the options which choose its nodes, and the reservations that draw
    /// it in.
    pools: HashMap<(JobLine, Vec<&'c str>), PoolId>,
    /// By partition, the most CPUs and GPUs that one of its nodes has.
    largest: HashMap<String, [usize; 2]>,
}

impl JobBuilder<'_> {
    fn job(&mut self, pending: &PendingJob) -> Option<Job> {
        let cluster = self.site.cluster;
        let line = &pending.line;
        let submissions = Submission::all(cluster, line);
        let first = submissions.first()?;
        let cpus = first.tasks() * first.cpus_per_task();
        let spread_gpus = match &line.gpus {
            Some((Per::Task, gpus)) => gpus.count * first.tasks(),
            Some((Per::Job, gpus)) => gpus.count,
            _ => 0,
        };
        let [most_cpus, most_gpus] = self.largest(first.partition);
        let (least, most) = first.node_range();
        let nodes = cpus
            .div_ceil(most_cpus)
            .max(spread_gpus.div_ceil(most_gpus))
            .clamp(least.max(1), most.max(1));
        let gpus = match &line.gpus {
            Some((Per::Node, gpus)) => gpus.count,
            _ => spread_gpus.div_ceil(nodes),
        };
        let for_gpus = first.cpus_per_gpu().unwrap_or(0) * gpus;
        let cpus = cpus.div_ceil(nodes).max(for_gpus).max(line.cpus_per_node.unwrap_or(1));
        let memory = match first.memory().filter(|_| cluster.settings.tracks_memory) {
            Some((Per::Cpu, each)) => each.times(cpus),
            Some((Per::Gpu, each)) => each.times(gpus),
            memory => memory.map_or(Megabytes(0), |(_, all)| all),
        };
        let takes_all_memory = cluster.settings.tracks_memory && first.memory().is_none();
        let kind = line.gpus.as_ref().and_then(|(_, gpus)| gpus.kind.0.as_deref());
        let small = |count: usize| count.min(u32::MAX as usize) as u32;
        let need = Need {
            pool: self.pool(line, &submissions),
            nodes: small(nodes),
            cpus: small(cpus),
            memory,
            gpus: small(gpus),
            gpu_type: self.site.gpu_type(kind.unwrap_or_default()),
            is_exclusive: first.is_exclusive(),
            takes_all_memory,
        };
        let limit = first.time_limit().max(SECOND);
        let priority = pending.priority;
        Some(Job { need, arrival: pending.eligible?, duration: limit, limit, priority })
    }

    fn largest(&mut self, partition: &Partition) -> [usize; 2] {
        let nodes = &self.site.cluster.nodes;
        *self.largest.entry(partition.name.clone()).or_insert_with(|| {
            partition.nodes.iter().fold([1, 1], |[cpus, gpus], node| {
                [cpus.max(nodes[node].cpus), gpus.max(nodes[node].gpus.len())]
            })
        })
    }

    fn pool(&mut self, line: &JobLine, submissions: &[Submission<'_>]) -> PoolId {
        let cluster = self.site.cluster;
        let names_all = line.required_nodes.len() >= submissions[0].node_range().0;
        let key = JobLine {
            partitions: line.partitions.clone(),
            reservation: line.reservation.clone(),
            constraint: line.constraint.clone(),
            required_nodes: if names_all { line.required_nodes.clone() } else { Vec::new() },
            excluded_nodes: line.excluded_nodes.clone(),
            ..JobLine::default()
        };
        let drawing = self.magnetic.iter().filter(|held| {
            line.reservation.is_none() && submissions[0].may_use(held) != Some(false)
        });
        let drawing = drawing.map(|held| held.name.as_str()).collect();
        *self.pools.entry((key, drawing)).or_insert_with_key(|(key, drawing)| {
            let mut nodes = IdSet::default();
            let open = submissions.iter().filter(|one| one.partition.is_up);
            open.for_each(|one| nodes.add(&one.partition.nodes));
            let nodes = nodes.filter(|node| {
                let features = &cluster.nodes[node].features;
                (key.required_nodes.is_empty() || key.required_nodes.contains(&node))
                    && !key.excluded_nodes.contains(&node)
                    && key.constraint.as_ref().is_none_or(|wanted| wanted.is_met_by(features))
            });
            let named = key.reservation.iter().flat_map(|list| list.split(','));
            let named = named.filter(|name| self.site.has_reservation(name)).collect_vec();
            let tier = submissions[0].partition.priority_tier;
            self.site.add_pool(&nodes, &[&named[..], drawing].concat(), !named.is_empty(), tier)
        })
    }
}
