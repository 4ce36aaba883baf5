//! Whether reservations leave a pending job the nodes and the licences to run.

use std::collections::HashMap;

use itertools::Itertools;

use crate::cluster::{Cluster, Flag, IdSet, NodeId, Partition, Reservation};
use crate::command::{JobLine, Origin, Per};
use crate::controller::{FitLimit, Submission};
use crate::wording::counted;

/// Judges many jobs on one cluster.
pub(crate) struct Judge<'c> {
    cluster: &'c Cluster,
    /// By partition and number of nodes, the partition with only that many of each build.
    samples: HashMap<(&'c str, usize), Partition>,
    known: HashMap<JobLine, bool>,
}

impl<'c> Judge<'c> {
    pub fn new(cluster: &'c Cluster) -> Self {
        Self { cluster, samples: HashMap::new(), known: HashMap::new() }
    }

    /// Whether some partition has room for the job, and there are licences for it, once all other
    /// jobs have ended.
    pub fn has_room(&mut self, job: &JobLine) -> bool {
        let shape = JobLine { origin: Origin::default(), ..job.clone() };
        if let Some(&known) = self.known.get(&shape) {
            return known;
        }
        let cluster = self.cluster;
        let has_nodes = Submission::all(cluster, job).into_iter().any(|submission| {
            let partition = cluster.partition(&submission.partition.name);
            let partition = partition.expect("a submission is to a partition of the cluster");
            let nodes = submission.node_range().1.next_power_of_two();
            // Nearly every job fits a few unreserved nodes, which saves a look at thousands.
            let sample = self.samples.entry((&partition.name, nodes));
            let sample = sample.or_insert_with(|| sample_of(cluster, partition, nodes));
            Submission { partition: sample, ..submission }.fits(FitLimit::LASTING)
                || submission.fits(FitLimit::LASTING)
        });
        let has_room = has_nodes && license_culprits(cluster, job).is_empty();
        self.known.insert(shape, has_room);
        has_room
    }

    /// Whether it is other people's reservations, and nothing else, that keep the job from ever
    /// starting. A job that names several reservations is not judged.
    pub fn is_starved(&mut self, job: &JobLine) -> bool {
        !names_several(job)
            && !self.has_room(job)
            && Submission::all(self.cluster, job)
                .iter()
                .any(|submission| submission.fits(WITHOUT_RESERVATIONS) && is_allowed(submission))
    }

    /// Whether nothing keeps the job from starting some day.
    pub fn can_start(&mut self, job: &JobLine) -> bool {
        !names_several(job)
            && self.has_room(job)
            && Submission::all(self.cluster, job).iter().any(is_allowed)
    }
}

const WITHOUT_RESERVATIONS: &[FitLimit] =
    FitLimit::LASTING.split_at(FitLimit::StandingReservations as usize).0;

fn names_several(job: &JobLine) -> bool {
    job.reservation.as_ref().is_some_and(|list| list.contains(','))
}

fn is_allowed(submission: &Submission<'_>) -> bool {
    submission.check().bars.iter().all(|bar| bar.passes)
}

fn sample_of(cluster: &Cluster, partition: &Partition, each: usize) -> Partition {
    let is_open = |node: &NodeId| {
        partition.nodes.contains(*node) && cluster.reservations_on(*node).next().is_none()
    };
    let builds = cluster.nodes.hardware_index().builds.iter();
    let nodes = builds.flat_map(|(_, nodes)| nodes.iter().filter(is_open).take(each)).collect();
    Partition { nodes, ..partition.clone() }
}

/// The nodes that could take a part of the job if they had no reservations.
pub(crate) fn suitable_nodes(cluster: &Cluster, job: &JobLine) -> IdSet<NodeId> {
    let mut nodes = IdSet::default();
    for submission in Submission::all(cluster, job) {
        let is_named = job.required_nodes.len() >= submission.node_range().1;
        nodes.add(&submission.partition.nodes.filter(|node| {
            !job.excluded_nodes.contains(&node)
                && (!is_named || job.required_nodes.contains(&node))
                && submission.capacity_of(node, WITHOUT_RESERVATIONS).is_some()
        }));
    }
    nodes
}

/// The reservations that leave a starved job less of a node, each with those nodes.
pub(crate) fn culprits<'c>(
    cluster: &'c Cluster,
    job: &'c JobLine,
) -> Vec<(&'c Reservation, Vec<NodeId>)> {
    let suitable = suitable_nodes(cluster, job);
    let mut found = Vec::new();
    for submission in Submission::all(cluster, job) {
        for node in suitable.within(&submission.partition.nodes).iter() {
            let room =
                |limits| submission.capacity_of(node, limits).map(|one| (one.tasks, one.gpus));
            if room(FitLimit::LASTING) != room(WITHOUT_RESERVATIONS) {
                let others =
                    submission.reservations_in_the_way(node, FitLimit::StandingReservations);
                found.extend(others.map(|(held, _)| (held, node)));
            }
        }
    }
    found.sort_by_key(|(held, node)| (&held.name, *node));
    let each = found.chunk_by(|(one, _), (other, _)| one.name == other.name);
    each.map(|all| (all[0].0, all.iter().map(|(_, node)| *node).dedup().collect())).collect()
}

/// The lasting reservations that leave the job too few licences. A magnetic one may draw the job in
/// and give it its own, so then none is blamed.
pub(crate) fn license_culprits<'c>(cluster: &'c Cluster, job: &'c JobLine) -> Vec<&'c Reservation> {
    let lasting = [FitLimit::StandingReservations];
    let submissions = (!job.licenses.is_empty()).then(|| Submission::all(cluster, job));
    let holders = submissions.into_iter().flatten().map(|submission| {
        let holders = submission.license_holders(&lasting);
        let is_sure = holders.iter().all(|held| !held.has(Flag::Magnetic));
        if is_sure && submission.reserved_licenses(&lasting).is_some() {
            holders
        } else {
            Vec::new()
        }
    });
    holders.min_by_key(Vec::len).unwrap_or_default()
}

/// `2 x 8 h200`, for a sentence about the job.
pub(crate) fn shape_in_words(cluster: &Cluster, job: &JobLine) -> String {
    let Some(submission) = Submission::all(cluster, job).into_iter().next() else {
        return String::new();
    };
    let nodes = submission.node_range().0;
    let cpus = counted(submission.tasks() * submission.cpus_per_task(), "CPU");
    match &job.gpus {
        Some((Per::Node, gpus)) if nodes > 1 => {
            format!("{nodes} x {}", gpus.kind.counted(gpus.count))
        }
        Some((Per::Task, gpus)) => gpus.kind.counted(gpus.count * submission.tasks()),
        Some((_, gpus)) => format!("{} and {cpus}", gpus.kind.counted(gpus.count)),
        None if submission.is_exclusive() => counted(nodes, "whole node"),
        None => cpus,
    }
}
