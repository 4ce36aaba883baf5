//! Compares what each node says is in use with the jobs that are listed. Whatever the jobs do not
//! explain is never taken to be free.

use super::entry::Entry;
use super::findings::{Findings, JOBS, NODES};
use super::gres::{self, Use};
use super::record::Form;
use crate::cluster::{
    Cluster, CoreSet, GapStatus, GpuSet, Id, Job, Megabytes, Node, NodeId, Topic,
};
use crate::input::{InputError, values};

/// The two sides of the comparison for one node.
#[derive(Default)]
struct NodeUsage {
    // What the node reports.
    cpus: Option<usize>,
    memory: Option<Megabytes>,
    gpus: Use,
    gpu_count: usize,
    /// It has all the totals that a controller gives, so one that is too low is a disagreement too.
    is_complete: bool,
    knows_layout: bool,
    /// slurm.conf has it, but the controller's list does not.
    is_unreported: bool,
    /// Its `CfgTRES` has fewer CPUs than are known to be usable.
    hides_specialised: bool,

    // What the jobs add up to, those that have just ended included.
    job_cpus: usize,
    job_memory: Megabytes,
    job_gpus: GpuSet,
    /// Of running jobs only.
    running_cores: CoreSet,
    has_job_without_ids: bool,
}

pub(super) struct Usage {
    nodes: Vec<NodeUsage>,
    /// The nodes come from `scontrol`, which could therefore ask about them when it printed the
    /// jobs.
    pub nodes_were_printed: bool,
}

impl Usage {
    /// `entries` are those of the cluster's nodes, in order.
    pub fn open(cluster: &mut Cluster, entries: &[Entry<'_>]) -> Result<Self, InputError> {
        let is_live = entries.iter().any(|entry| entry.form() != Form::Conf);
        let mut nodes = Vec::with_capacity(entries.len());
        for (id, entry) in cluster.nodes.ids().zip(entries) {
            let node = &mut cluster.nodes[id];
            let gpus = entry.optional("GresUsed", |list| Use::on(node, list))?;
            node.busy_gpus = gpus
                .as_ref()
                .filter(|used| used.unnumbered.is_empty() && !used.unplaced_shares)
                .map(|used| used.gpus.clone());
            let total = |key: &str, name: &str| {
                entry.text(key).and_then(|list| gres::tres(list, name)?.parse::<usize>().ok())
            };
            nodes.push(NodeUsage {
                cpus: entry.optional("CPUAlloc", values::count)?,
                memory: entry.optional("AllocMem", values::memory)?,
                gpu_count: gpus
                    .as_ref()
                    .map(Use::count)
                    .or(total("AllocTRES", "gres/gpu"))
                    .unwrap_or(0),
                gpus: gpus.unwrap_or_default(),
                is_complete: entry.has("CPUAlloc") && entry.has("AllocMem"),
                knows_layout: entry.has("CoresPerSocket") && entry.has("ThreadsPerCore"),
                is_unreported: is_live && entry.form() == Form::Conf,
                hides_specialised: entry.form() == Form::Json
                    && total("CfgTRES", "cpu").is_some_and(|cpus| cpus < node.cpus)
                    && node.specialised_cores.is_empty(),
                ..NodeUsage::default()
            });
        }
        Ok(Self {
            nodes,
            nodes_were_printed: entries.iter().any(|entry| entry.form() == Form::Scontrol),
        })
    }

    /// Without the node's layout, a job's CPU ids cannot be turned into cores.
    pub fn knows_layout(&self, node: NodeId) -> bool {
        self.nodes[node.index()].knows_layout
    }

    /// The first `placed` of the job's shares have their ids.
    pub fn enter(&mut self, cluster: &Cluster, job: &Job, holding: bool, placed: usize) {
        for (position, share) in job.shares.iter().enumerate() {
            let node_usage = &mut self.nodes[share.node.index()];
            node_usage.job_cpus += share.cores.len() * cluster.nodes[share.node].cpus_per_core();
            node_usage.job_memory = node_usage.job_memory + share.memory;
            node_usage.job_gpus.add(&share.gpus);
            node_usage.has_job_without_ids |= holding && position >= placed;
            if holding && !job.suspended {
                node_usage.running_cores.add(&share.cores);
            }
        }
    }

    pub fn close(self, cluster: &mut Cluster, jobs_are_listed: bool, findings: &mut Findings) {
        let tracks_memory = cluster.settings.tracks_memory;
        let mismatches: Vec<_> = cluster
            .nodes
            .iter()
            .zip(&self.nodes)
            .map(|(node, node_usage)| node_usage.mismatch(node, tracks_memory))
            .collect();
        for (id, mismatch) in cluster.nodes.ids().zip(&mismatches) {
            cluster.nodes[id].unlisted_use |=
                mismatch.is_some_and(|mismatch| mismatch != Mismatch::Overlisted);
        }
        let unlisted = match (cluster.settings.hides_jobs, jobs_are_listed) {
            (true, _) => "PrivateData hides other users' jobs from all but operators",
            (_, true) => {
                "the node's totals disagree with the jobs, which are truncated, from another \
                 moment, or hidden by PrivateData"
            }
            _ => "the state has no jobs",
        };
        let unlisted = format!(
            "in use by jobs or reservations that the state does not list, so nothing is planned \
             there: {unlisted}"
        );
        let hidden = if cluster.settings.hides_jobs {
            Topic::PrivateDataHides
        } else if jobs_are_listed {
            Topic::TotalsDisagree
        } else {
            Topic::Jobs
        };
        let reports = [
            (Mismatch::Unlisted, hidden, GapStatus::Missing, unlisted.as_str(), JOBS),
            (
                Mismatch::WithoutIds,
                Topic::JobIds,
                GapStatus::Missing,
                "the jobs are listed without the cores and GPUs that they hold, so nothing is \
                 planned there",
                JOBS,
            ),
            (
                Mismatch::Overlisted,
                Topic::TotalsDisagree,
                GapStatus::Conflicting,
                "the listed jobs hold more than the node's totals, which disagree with them; the \
                 jobs are believed",
                NODES,
            ),
            (
                Mismatch::Unreported,
                Topic::ConflictingSources,
                GapStatus::Conflicting,
                "in slurm.conf but not in the controller's list of nodes, so nothing is planned \
                 there",
                NODES,
            ),
            (
                Mismatch::Specialised,
                Topic::Hardware,
                GapStatus::Missing,
                "some cores are specialised and the state does not say which, so nothing is \
                 planned there",
                NODES,
            ),
        ];
        for (wanted, topic, status, fact, command) in reports {
            let nodes = cluster
                .nodes
                .iter()
                .zip(&mismatches)
                .filter(|(_, mismatch)| **mismatch == Some(wanted));
            findings.note_on(
                nodes.map(|(node, _)| node.name.as_str()),
                topic,
                status,
                fact,
                Some(command),
            );
        }
    }
}

/// How a node's own totals and its listed jobs fail to agree.
#[derive(Clone, Copy, PartialEq)]
enum Mismatch {
    /// More is in use than the jobs hold.
    Unlisted,
    /// A job does not say which cores and GPUs it holds.
    WithoutIds,
    /// The jobs hold more than is in use.
    Overlisted,
    /// Only slurm.conf has the node.
    Unreported,
    /// Some cores are specialised, and the state does not say which.
    Specialised,
}

impl NodeUsage {
    fn mismatch(&self, node: &Node, tracks_memory: bool) -> Option<Mismatch> {
        let looks_busy = node.state.contains("ALLOCATED") || node.state.contains("MIXED");
        let more_cpus =
            self.cpus.map_or(looks_busy && self.job_cpus == 0, |cpus| cpus > self.job_cpus);
        let more_gpus = self.gpu_count > self.job_gpus.len()
            || !self.gpus.gpus.is_subset(&self.job_gpus)
            || (self.gpus.unplaced_shares && self.job_gpus.is_empty());
        // Totals that Slurm prints in gigabytes are rounded.
        let more_memory = tracks_memory
            && self.memory.is_some_and(|memory| memory.0 - memory.0 / 100 > self.job_memory.0);
        let fewer_cpus = self.is_complete
            && self.cpus.is_some_and(|cpus| cpus < self.running_cores.len() * node.cpus_per_core());
        [
            (self.is_unreported, Mismatch::Unreported),
            (self.has_job_without_ids, Mismatch::WithoutIds),
            (more_cpus || more_gpus || more_memory, Mismatch::Unlisted),
            (self.hides_specialised, Mismatch::Specialised),
            (fewer_cpus, Mismatch::Overlisted),
        ]
        .into_iter()
        .find_map(|(applies, mismatch)| applies.then_some(mismatch))
    }
}
