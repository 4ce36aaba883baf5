//! Other people's jobs that leave a reservation too little memory (rule `memory-not-held`).

use std::cmp::Reverse;

use itertools::Itertools;

use super::{Auditor, Finding, Log, Severity, sole};
use crate::cluster::{Cluster, Job, JobShare, Megabytes, MemoryDefault, NodeId, Reservation, Rule};
use crate::command::{Remedy, requeue};
use crate::controller::{Submission, describe_jobs};
use crate::plan::existing::possible_holdings;
use crate::plan::protect::{self, Budget};

/// How much the owner needs of one node, and how that is known.
struct Need {
    memory: Megabytes,
    severity: Severity,
    source: String,
}

/// A reservation on one of its nodes.
#[derive(Clone, Copy)]
struct Site<'a> {
    cluster: &'a Cluster,
    held: &'a Reservation,
    node: NodeId,
}

pub(super) fn check(auditor: Auditor<'_>, log: &mut Log<'_>) {
    let cluster = auditor.cluster;
    for held in auditor.working().filter(|held| !held.is_whole() && cluster.settings.tracks_memory)
    {
        let sites = held.nodes.iter().map(|&node| Site { cluster, held, node }).collect_vec();
        let budget = held.budget().or_else(|| auditor.filed(held)?.shape.memory);
        let mut waiting = auditor
            .waiting_for(held)
            .filter_map(|job| Submission::all(cluster, job).into_iter().next());
        let blocked = waiting.find(|job| {
            let short = sites.iter().filter(|site| site.of_job(job, budget).is_some()).count();
            short > 0 && sites.len() - short < job.node_range().0
        });
        let need = |site: &Site<'_>| match budget {
            _ if site.outsiders().next().is_none() => None,
            Some(memory) => {
                let own = Need { memory, severity: Severity::Warning, source: "its budget".into() };
                let job = blocked.and_then(|job| site.of_job(&job, budget));
                Some(job.map_or(own, |job| Need {
                    memory,
                    source: format!("its budget, while {}", job.source),
                    ..job
                }))
            }
            None => blocked
                .and_then(|job| site.of_job(&job, None))
                .or_else(|| site.by_default(auditor.was_planned(held))),
        };
        let short = sites
            .iter()
            .filter_map(|site| Some((*site, need(site).filter(|need| need.memory > site.left())?)))
            .collect_vec();
        let Some(severity) = short.iter().map(|(_, need)| need.severity).min() else { continue };
        let nodes = cluster.nodes.hostlist(short.iter().map(|(site, _)| site.node));
        let message = format!(
            "Other jobs leave {} too little memory on {nodes}, since Slurm holds none for it.",
            held.name
        );
        let finding = Finding::new(Rule::MemoryNotHeld, severity, &held.name, message)
            .also_about(sole(short.iter().map(|(site, _)| &cluster.nodes[site.node].name)))
            .shown_by(short.iter().map(|(site, need)| site.evidence(need)));
        log.add(finding, || fixes(auditor, held, &short));
    }
}

impl<'a> Site<'a> {
    /// Other people's jobs that are still there when it is meant to be whole.
    fn outsiders(self) -> impl Iterator<Item = (&'a Job, &'a JobShare)> {
        let from = self.held.current(&self.cluster.clock).start.max(self.held.whole_from());
        self.cluster
            .jobs_on(self.node)
            .filter(move |(job, _)| !job.runs_in(&self.held.name) && job.end > from)
    }

    fn usable(self) -> Megabytes {
        self.cluster.nodes[self.node].usable_memory()
    }

    fn left(self) -> Megabytes {
        self.usable().less(self.outsiders().map(|(_, share)| share.memory).sum())
    }

    fn cpus(self) -> usize {
        possible_holdings(self.cluster, self.held, self.node)[0].cores.len()
            * self.cluster.nodes[self.node].cpus_per_core()
    }

    /// What a pending job needs here with the owner's running ones, if other people's jobs are all
    /// that stops it.
    fn of_job(self, job: &Submission<'_>, budget: Option<Megabytes>) -> Option<Need> {
        let inside = self
            .cluster
            .jobs_on(self.node)
            .filter(|(job, _)| job.runs_in(&self.held.name))
            .map(|(_, share)| share);
        let busy = inside.clone().map(|share| share.cores.len()).sum::<usize>()
            * self.cluster.nodes[self.node].cpus_per_core();
        let has_cores = busy + job.tasks_per_node() * job.cpus_per_task() <= self.cpus();
        let beside = inside.filter(|_| has_cores).map(|share| share.memory).sum::<Megabytes>();
        let memory = job.memory_per_node().unwrap_or(self.usable()) + beside;
        let source = format!("its job {} waits", job.job.id()?);
        let is_owed = memory <= budget.unwrap_or(self.usable());
        (is_owed && memory > self.left()).then_some(Need {
            memory,
            severity: Severity::Error,
            source,
        })
    }

    /// What a job on all of its cores gets if it asks for nothing.
    fn by_default(self, was_planned: bool) -> Option<Need> {
        let cluster = self.cluster;
        let held = self.held;
        let home = held
            .partition
            .as_deref()
            .and_then(|name| cluster.partition(name))
            .or(cluster.default_partition());
        let memory =
            match home.and_then(|home| home.defaults.memory).or(cluster.settings.defaults.memory) {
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
            was_planned && self.outsiders().all(|(job, _)| job.start <= held.schedule.start);
        Some(Need {
            memory,
            severity: if was_known { Severity::Info } else { Severity::Warning },
            source: source.into(),
        })
    }

    fn evidence(self, need: &Need) -> String {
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
    fn evicted(self, need: &Need) -> Vec<&'a Job> {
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

fn fixes(auditor: Auditor<'_>, held: &Reservation, short: &[(Site<'_>, Need)]) -> Vec<Remedy> {
    let nodes = short.iter().map(|(site, _)| site.node).collect();
    let most = short.iter().map(|(_, need)| need.memory).max();
    let request = auditor.widened(held, &nodes).map(|mut request| {
        request.shape.memory = most;
        request
    });
    let moved = request.and_then(|request| auditor.moved_off(held, request, &nodes));
    let evicted = requeue(
        &short
            .iter()
            .flat_map(|(site, need)| site.evicted(need))
            .unique_by(|job| job.id)
            .collect_vec(),
    );
    let budgets = short.iter().map(|(site, need)| Budget {
        name: &held.name,
        node: site.node,
        memory: need.memory,
        schedule: held.schedule,
        partition: held.partition.as_deref(),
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
