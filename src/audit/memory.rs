//! Other people's jobs that leave a reservation too little memory (rule `memory-not-held`).

use std::cmp::Reverse;

use itertools::Itertools;

use super::{Auditor, Finding, FindingLog, Severity, only_name};
use crate::cluster::{Cluster, Job, JobShare, Megabytes, MemoryDefault, NodeId, Reservation, Rule};
use crate::command::{Remedy, requeue};
use crate::controller::{Submission, describe_jobs};
use crate::plan::existing::possible_holdings;
use crate::plan::protect::{self, Budget};

/// How much the owner needs of one node, and how that is known.
struct MemoryNeed {
    memory: Megabytes,
    severity: Severity,
    source: String,
}

/// A reservation on one of its nodes.
#[derive(Clone, Copy)]
struct ReservedNode<'a> {
    cluster: &'a Cluster,
    reservation: &'a Reservation,
    node: NodeId,
}

pub(super) fn check(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    let cluster = auditor.cluster;
    for reservation in auditor
        .job_reservations()
        .filter(|reservation| !reservation.is_whole() && cluster.settings.tracks_memory)
    {
        let reserved_nodes = reservation
            .nodes
            .iter()
            .map(|&node| ReservedNode { cluster, reservation, node })
            .collect_vec();
        let budget =
            reservation.budget().or_else(|| auditor.request_in_file(reservation)?.shape.memory);
        let mut waiting = auditor
            .waiting_for(reservation)
            .filter_map(|job| Submission::all(cluster, job).into_iter().next());
        let blocked = waiting.find(|job| {
            let short = reserved_nodes
                .iter()
                .filter(|reserved| reserved.of_job(job, budget).is_some())
                .count();
            short > 0 && reserved_nodes.len() - short < job.node_range().0
        });
        let need = |reserved: &ReservedNode<'_>| match budget {
            _ if reserved.outsiders().next().is_none() => None,
            Some(memory) => {
                let own =
                    MemoryNeed { memory, severity: Severity::Warning, source: "its budget".into() };
                let job = blocked.and_then(|job| reserved.of_job(&job, budget));
                Some(job.map_or(own, |job| MemoryNeed {
                    memory,
                    source: format!("its budget, while {}", job.source),
                    ..job
                }))
            }
            None => blocked
                .and_then(|job| reserved.of_job(&job, None))
                .or_else(|| reserved.by_default(auditor.was_planned(reservation))),
        };
        let short = reserved_nodes
            .iter()
            .filter_map(|reserved| {
                Some((*reserved, need(reserved).filter(|need| need.memory > reserved.left())?))
            })
            .collect_vec();
        let Some(severity) = short.iter().map(|(_, need)| need.severity).min() else { continue };
        let nodes = cluster.nodes.hostlist(short.iter().map(|(reserved, _)| reserved.node));
        let message = format!(
            "Other jobs leave {} too little memory on {nodes}, since Slurm holds none for it.",
            reservation.name
        );
        let finding = Finding::new(Rule::MemoryNotHeld, severity, &reservation.name, message)
            .with_names(only_name(
                short.iter().map(|(reserved, _)| &cluster.nodes[reserved.node].name),
            ))
            .with_evidence(short.iter().map(|(reserved, need)| reserved.evidence(need)));
        log.add(finding, || fixes(auditor, reservation, &short));
    }
}

impl<'a> ReservedNode<'a> {
    /// Other people's jobs that are still there when it is meant to be whole.
    fn outsiders(self) -> impl Iterator<Item = (&'a Job, &'a JobShare)> {
        let from =
            self.reservation.current(&self.cluster.clock).start.max(self.reservation.whole_from());
        self.cluster
            .jobs_on(self.node)
            .filter(move |(job, _)| !job.runs_in(&self.reservation.name) && job.end > from)
    }

    fn usable(self) -> Megabytes {
        self.cluster.nodes[self.node].usable_memory()
    }

    fn left(self) -> Megabytes {
        self.usable().less(self.outsiders().map(|(_, share)| share.memory).sum())
    }

    fn cpus(self) -> usize {
        possible_holdings(self.cluster, self.reservation, self.node)[0].cores.len()
            * self.cluster.nodes[self.node].cpus_per_core()
    }

    /// What a pending job needs here with the owner's running ones, if other people's jobs are all
    /// that stops it.
    fn of_job(self, job: &Submission<'_>, budget: Option<Megabytes>) -> Option<MemoryNeed> {
        let inside = self
            .cluster
            .jobs_on(self.node)
            .filter(|(job, _)| job.runs_in(&self.reservation.name))
            .map(|(_, share)| share);
        let busy = inside.clone().map(|share| share.cores.len()).sum::<usize>()
            * self.cluster.nodes[self.node].cpus_per_core();
        let has_cores = busy + job.tasks_per_node() * job.cpus_per_task() <= self.cpus();
        let beside = inside.filter(|_| has_cores).map(|share| share.memory).sum::<Megabytes>();
        let memory = job.memory_per_node().unwrap_or(self.usable()) + beside;
        let source = format!("its job {} waits", job.job.id()?);
        let is_owed = memory <= budget.unwrap_or(self.usable());
        (is_owed && memory > self.left()).then_some(MemoryNeed {
            memory,
            severity: Severity::Error,
            source,
        })
    }

    /// What a job on all of its cores gets if it asks for nothing.
    fn by_default(self, was_planned: bool) -> Option<MemoryNeed> {
        let cluster = self.cluster;
        let reservation = self.reservation;
        let partition = reservation
            .partition
            .as_deref()
            .and_then(|name| cluster.partition(name))
            .or(cluster.default_partition());
        let memory = match partition
            .and_then(|partition| partition.defaults.memory)
            .or(cluster.settings.defaults.memory)
        {
            Some(MemoryDefault::PerCpu(each)) => each.times(self.cpus()),
            Some(MemoryDefault::PerNode(all)) => all,
            None => Megabytes(0),
        };
        let (memory, source) = match memory {
            _ if memory.0 > 0 && memory <= self.usable() => (memory, "the default for its cores"),
            _ => (Megabytes(1), "the least for any job"),
        };
        // A plan without `memory` is made beside whatever runs, knowingly.
        let was_known =
            was_planned && self.outsiders().all(|(job, _)| job.start <= reservation.schedule.start);
        Some(MemoryNeed {
            memory,
            severity: if was_known { Severity::Info } else { Severity::Warning },
            source: source.into(),
        })
    }

    fn evidence(self, need: &MemoryNeed) -> String {
        let jobs = describe_jobs(self.outsiders().map(|(job, _)| job), &self.cluster.clock);
        let name = &self.cluster.nodes[self.node].name;
        let left = self.left().0;
        let usable = self.usable().0;
        format!(
            "On {name}, {left} of {usable} MB are left beside {jobs}. It needs {} MB ({}).",
            need.memory.0, need.source
        )
    }

    /// The fewest jobs that free enough, and of equal ones the youngest.
    fn evicted(self, need: &MemoryNeed) -> Vec<&'a Job> {
        let mut left = self.left();
        let by_size = self.outsiders().sorted_by_key(|(job, share)| {
            (job.reservation.is_some(), Reverse((share.memory, job.start)))
        });
        let needed = by_size.take_while(|(_, share)| {
            let before = left;
            left = left + share.memory;
            before < need.memory
        });
        needed.map(|(job, _)| job).collect()
    }
}

fn fixes(
    auditor: Auditor<'_>,
    reservation: &Reservation,
    short: &[(ReservedNode<'_>, MemoryNeed)],
) -> Vec<Remedy> {
    let nodes = short.iter().map(|(reserved, _)| reserved.node).collect();
    let most = short.iter().map(|(_, need)| need.memory).max();
    let request = auditor.with_other_nodes(reservation, &nodes).map(|mut request| {
        request.shape.memory = most;
        request
    });
    let moved = request.and_then(|request| auditor.moved_off(reservation, request, &nodes));
    let evicted = requeue(
        &short
            .iter()
            .flat_map(|(reserved, need)| reserved.evicted(need))
            .unique_by(|job| job.id)
            .collect_vec(),
    );
    let budgets = short.iter().map(|(reserved, need)| Budget {
        name: &reservation.name,
        node: reserved.node,
        memory: need.memory,
        schedule: reservation.schedule,
        partition: reservation.partition.as_deref(),
    });
    let protections = protect::of_budgets(auditor.cluster, auditor.pending, budgets)
        .into_iter()
        .map(|mut remedy| {
            remedy.summary = format!("{} {}", remedy.summary, evicted.summary);
            remedy.commands.extend(evicted.commands.iter().cloned());
            remedy.side_effects.extend(evicted.side_effects.iter().cloned());
            remedy
        });
    let protections = protections.collect_vec();
    let for_now =
        moved.into_iter().chain([evicted]).map(|remedy| remedy.with_effect("It can happen again."));
    for_now.chain(protections).collect()
}
