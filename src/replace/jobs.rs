//! Which of a reservation's jobs can follow it through a change. None is ever held, released or
//! requeued.

use itertools::Itertools;

use crate::cluster::{Access, Cluster, IdSet, Job, NodeId, Reservation, Rule, Schedule, Warning};
use crate::command::{JobLine, Origin};
use crate::wording::listed;

/// So many jobs are named, and the rest are counted.
const MOST_NAMED: usize = 20;

/// What becomes of one unfinished job that names the reservation.
pub(super) struct JobMove {
    /// What `scontrol update` takes for this job and no other.
    pub address: String,
    /// The id of the job, or of its array.
    pub job_or_array: String,
    /// The reservations that it names now, and those that it is to name, each as a list.
    pub from: String,
    pub to: String,
    /// Why it cannot be in the reservation as that is to be.
    pub left_out: Option<&'static str>,
    /// It loses the other reservations of its list.
    is_narrowed: bool,
    /// Why Slurm refuses to move it.
    stuck: Option<&'static str>,
}

/// The reservation after the change.
#[derive(Clone, Copy)]
pub(super) struct Successor<'a> {
    pub name: &'a str,
    pub access: &'a Access,
    pub schedule: Schedule,
    pub nodes: &'a [NodeId],
}

impl<'a> From<&'a Reservation> for Successor<'a> {
    fn from(held: &'a Reservation) -> Self {
        Self { name: &held.name, access: &held.access, schedule: held.schedule, nodes: &held.nodes }
    }
}

const DELETED: &str = "it is deleted";
const NOT_ADMITTED: &str = "it may no longer admit them";
const OTHER_NODES: &str = "it has other nodes";

/// One for each running or pending job of the old reservation. Without a successor, all are left
/// out.
pub(super) fn job_moves(
    cluster: &Cluster,
    pending: &[JobLine],
    old: &Reservation,
    new: Option<Successor<'_>>,
) -> Vec<JobMove> {
    let change = Change { cluster, old, new };
    let running =
        cluster.jobs.iter().filter(|job| job.runs_in(&old.name)).map(|job| change.running(job));
    running
        .chain(
            pending.iter().filter(|job| job.names(&old.name)).filter_map(|job| change.waiting(job)),
        )
        .collect()
}

pub(super) fn address(job: &Job) -> String {
    job.array_task.clone().or(job.component.clone()).unwrap_or(job.id.to_string())
}

struct Change<'a> {
    cluster: &'a Cluster,
    old: &'a Reservation,
    new: Option<Successor<'a>>,
}

impl Change<'_> {
    fn running(&self, job: &Job) -> JobMove {
        let cluster = self.cluster;
        let clock = &self.cluster.clock;
        let old = self.old;
        let from = job.reservation.as_deref().unwrap_or_default();
        let runs_elsewhere = from != old.name && !is_within(job, &old.nodes);
        let left_out = match self.new {
            None => Some(DELETED),
            Some(new)
                if !still_admits(
                    &old.access,
                    new.access,
                    Some(&job.user),
                    job.account.as_ref(),
                ) =>
            {
                Some(NOT_ADMITTED)
            }
            Some(_) if runs_elsewhere && cluster.release.updates_reservation_lists() => None,
            Some(new) if !new.schedule.covers(clock.now, clock) => Some("it is not active now"),
            Some(new) if new.schedule.end < job.end.min(old.current(clock).end) => {
                Some("its earlier end would kill them")
            }
            Some(new) => (!is_within(job, new.nodes)).then_some(OTHER_NODES),
        };
        // Slurm ties a running job to the oldest reservation of a new list, and kills it when that
        // one ends.
        let is_harmless =
            |other: &Reservation| runs_elsewhere || other.current(clock).end >= job.end;
        let job_move =
            self.job_move(address(job), &job.id.to_string(), from, left_out, is_harmless);
        let is_moved = job_move.to != job_move.from;
        let stuck = self.needs_one(&job_move, std::slice::from_ref(&job.partition));
        JobMove { stuck: (job.suspended && is_moved).then_some("suspended").or(stuck), ..job_move }
    }

    fn waiting(&self, job: &JobLine) -> Option<JobMove> {
        let Origin::Queue { id, address, .. } = &job.origin else { return None };
        let left_out = match self.new {
            None => Some(DELETED),
            Some(new)
                if !still_admits(
                    &self.old.access,
                    new.access,
                    job.user.as_ref(),
                    job.account.as_ref(),
                ) =>
            {
                Some(NOT_ADMITTED)
            }
            Some(new) => job
                .required_nodes
                .iter()
                .any(|node| !new.nodes.contains(node))
                .then_some(OTHER_NODES),
        };
        let job_move =
            self.job_move(address.clone(), id, job.reservation.as_deref()?, left_out, |_| true);
        Some(JobMove { stuck: self.needs_one(&job_move, &job.partitions), ..job_move })
    }

    /// `may_stay` is asked of the other reservations in its list.
    fn job_move(
        &self,
        address: String,
        id: &str,
        from: &str,
        left_out: Option<&'static str>,
        may_stay: impl Fn(&Reservation) -> bool,
    ) -> JobMove {
        let successor = self.new.filter(|_| left_out.is_none()).map(|new| new.name);
        let renamed = from
            .split(',')
            .filter_map(|name| if name == self.old.name { successor } else { Some(name) });
        let all = renamed.unique().collect_vec();
        let stays = |name: &&str| match self.cluster.reservation(name) {
            _ if Some(*name) == successor => true,
            Some(other) => {
                may_stay(other)
                    && (successor.is_none() || self.cluster.release.updates_reservation_lists())
            }
            None => false,
        };
        let is_in_place = successor == Some(&self.old.name);
        let kept = all.iter().copied().filter(|name| is_in_place || stays(name)).collect_vec();
        JobMove {
            job_or_array: address.split_once('_').map_or(id, |(array, _)| array).to_owned(),
            address,
            from: from.to_owned(),
            to: kept.join(","),
            left_out,
            is_narrowed: kept.len() < all.len(),
            stuck: None,
        }
    }

    fn needs_one(&self, job_move: &JobMove, partitions: &[String]) -> Option<&'static str> {
        let mut partitions = partitions.iter().filter_map(|name| self.cluster.partition(name));
        (job_move.to.is_empty() && partitions.any(|partition| partition.limits.needs_reservation))
            .then_some("in a partition with ReqResv")
    }
}

/// The nodes on which the reservation's jobs run.
pub(super) fn nodes_in_use(cluster: &Cluster, name: &str) -> IdSet<NodeId> {
    let own = cluster.jobs.iter().filter(|job| job.runs_in(name));
    own.flat_map(|job| &job.shares).map(|share| share.node).collect()
}

fn is_within(job: &Job, nodes: &[NodeId]) -> bool {
    job.shares.iter().any(|share| nodes.contains(&share.node))
}

/// Only if that is certain, since Slurm refuses to keep or put a job where it is not admitted. The
/// state shows neither the members of groups nor which accounts lie under which.
fn still_admits(
    old: &Access,
    new: &Access,
    user: Option<&String>,
    account: Option<&String>,
) -> bool {
    old.lists().into_iter().zip(new.lists()).zip([user, account, None]).all(
        |(((_, old), (_, new)), own)| {
            let has_all = !old.is_empty() && old.iter().all(|name| new.contains(name));
            new.is_empty() || has_all || own.is_some_and(|name| new.contains(name))
        },
    )
}

/// Why the reservation cannot be left, if Slurm refuses to move some of its jobs.
pub(super) fn obstacle(name: &str, job_moves: &[JobMove]) -> Option<Warning> {
    let why = job_moves.iter().find_map(|job_move| job_move.stuck)?;
    let jobs = named(job_moves.iter().filter(|job_move| job_move.stuck == Some(why)));
    let remedy = if why == "suspended" { "is resumed or has ended" } else { "has ended" };
    Some(Rule::JobStaysPut.says(format!(
        "{name} stays as it is, since a job that is {why} cannot be moved out of it: {jobs}. Plan \
         again once each {remedy}."
    )))
}

/// A sentence for each reason that jobs are left out for, and one on lists that are cut.
pub(super) fn notes(job_moves: &[JobMove]) -> Vec<String> {
    let note = |why: &str| {
        let jobs = named(job_moves.iter().filter(|job_move| job_move.left_out == Some(why)));
        format!("Taken out, to run on or wait as ordinary jobs, since {why}: {jobs}.")
    };
    let mut narrowed = job_moves.iter().filter(|job_move| job_move.is_narrowed).peekable();
    let narrowed = narrowed.peek().is_some().then(|| {
        format!(
            "Slurm would cut a list of reservations short, or end a running job with another of \
             them, so only this one is kept for {}.",
            named(narrowed)
        )
    });
    job_moves
        .iter()
        .filter_map(|job_move| job_move.left_out)
        .unique()
        .map(note)
        .chain(narrowed)
        .collect()
}

pub(super) fn named<'a>(job_moves: impl IntoIterator<Item = &'a JobMove>) -> String {
    let all = job_moves.into_iter().map(|job_move| job_move.address.clone()).unique().collect_vec();
    let rest = all.len().checked_sub(MOST_NAMED + 1).map(|more| format!("{} more", more + 1));
    let noun = if all.len() == 1 && !all[0].contains('[') { "job" } else { "jobs" };
    format!("{noun} {}", listed(all.into_iter().take(MOST_NAMED).chain(rest)))
}
