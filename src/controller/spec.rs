//! A new reservation as the controller sees it, once the spelling of the command no longer matters.

use std::collections::BTreeSet;

use crate::cluster::{Flag, GpuCount, GpuType, Gres, NodeId, Release, Schedule, Seconds, Time};
use crate::command::{Constraint, Create, Spelling};

#[derive(Clone, Debug)]
pub(crate) struct ReservationSpec<'a> {
    /// The release that reads the command.
    pub release: Release,
    /// If this is empty, the controller chooses the nodes.
    pub nodes: &'a [NodeId],
    /// Nodes that the controller may not choose.
    pub except: &'a [NodeId],
    pub node_count: Option<usize>,
    pub features: Option<&'a Constraint>,
    pub partition: Option<&'a str>,
    /// The first of `AllowedPartitions=`, which takes the place of the default partition.
    pub allowed_partition: Option<&'a str>,
    pub schedule: Schedule,
    /// The line gives `Duration=`, and not `EndTime=`.
    pub has_duration: bool,
    pub flags: &'a BTreeSet<Flag>,
    /// This is one total, or on releases that list them a count for each node. It is empty if no
    /// cores are asked for.
    pub cores: Vec<usize>,
    /// These include the untyped twin, if it is written or the release adds it.
    pub gpus: Vec<GpuCount>,
    /// The other generic resources of a typed line.
    pub gres: &'a [Gres],
    /// `None` without `TRES=` and `TRESPerNode=`.
    pub spelling: Option<Spelling>,
    /// scarve wrote the command, so an outcome that rests on one of the controller's miscounts
    /// counts as unknown.
    pub planned: bool,
}

impl<'a> ReservationSpec<'a> {
    /// Returns what a planned command comes to when it is printed and Slurm reads it.
    pub fn of(create: &'a Create, release: Release) -> Self {
        let nodes = create.nodes.len();
        let mut spec = Self {
            release,
            nodes: &create.nodes,
            except: &[],
            node_count: Some(nodes),
            features: None,
            partition: create.partition.as_deref(),
            allowed_partition: None,
            schedule: create.schedule,
            has_duration: false,
            gres: &[],
            flags: &create.flags,
            cores: Vec::new(),
            gpus: Vec::new(),
            spelling: None,
            planned: true,
        };
        let Some(amount) = &create.amount else { return spec };
        spec.spelling = amount
            .gpus
            .as_ref()
            .map(|_| amount.spelling)
            .or((nodes > 1 && release.has_cores_per_node()).then_some(Spelling::PerNode));
        spec.cores = match spec.spelling {
            _ if release.lists_core_counts() => vec![amount.cores; nodes],
            Some(Spelling::Total) => vec![amount.cores],
            _ => vec![amount.cores * nodes],
        };
        spec.gpus = with_untyped_twin(Vec::from_iter(amount.gpus.clone()));
        spec
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.flags.contains(&flag)
    }

    /// The schedule that the controller compares with those of other reservations. It adds the
    /// present to the start of a floating one, which is not yet relative to it (rule `time-float`).
    pub fn compared_schedule(&self, now: Time) -> Schedule {
        if !self.has(Flag::TimeFloat) || !self.release.misplaces_new_floating() {
            return self.schedule;
        }
        let start = self.schedule.start + Seconds(now.epoch());
        let end =
            if self.has_duration { start + self.schedule.length() } else { self.schedule.end };
        // It takes a start after the end for an overlap with everything.
        if start > end { Schedule::once(now, Time::LATEST) } else { Schedule::once(start, end) }
    }

    pub fn total_cores(&self) -> Option<usize> {
        (!self.cores.is_empty()).then(|| self.cores.iter().sum())
    }

    /// Without cores and GPUs, whole nodes are reserved, whatever else `TRES=` holds (rule
    /// `nothing-means-all`).
    pub fn is_whole(&self) -> bool {
        self.cores.is_empty() && self.gpus.is_empty()
    }

    /// Left to choose the nodes for cores, 22.05 can take more of both than it is asked for (rule
    /// `cores-only`).
    pub fn overruns(&self) -> bool {
        !self.release.uses_trial_job() && self.nodes.is_empty() && !self.cores.is_empty()
    }

    /// With `ANY_NODES` and no `Nodes=`, the controller chooses none, whatever `NodeCnt=` says.
    pub fn is_without_nodes(&self) -> bool {
        self.has(Flag::AnyNodes) && self.nodes.is_empty() && self.except.is_empty()
    }

    pub fn least_nodes(&self) -> usize {
        if self.is_without_nodes() {
            0
        } else if self.nodes.is_empty() {
            self.node_count.unwrap_or(1)
        } else {
            self.nodes.len()
        }
    }

    /// The cores that `TRESPerNode=` gives each node, on releases where it does.
    pub fn cores_per_node(&self) -> Option<usize> {
        let each = self
            .total_cores()
            .zip(self.node_count)
            .map_or(1, |(cores, nodes)| cores / nodes.max(1));
        (self.spelling == Some(Spelling::PerNode) && self.release.has_cores_per_node())
            .then_some(each.max(1))
    }

    /// Returns the GPU entries without the untyped twin, which only repeats them.
    pub fn own_gpus(&self) -> impl Iterator<Item = &GpuCount> {
        let typed = self.gpus.iter().any(|gpus| gpus.kind.is_named());
        self.gpus.iter().filter(move |gpus| gpus.kind.is_named() == typed)
    }
}

/// Adds the *untyped twin* to typed GPUs: a plain `gres/gpu` entry with the same count, without
/// which jobs that name no type can take them (rule `typed-and-untyped`).
pub(crate) fn with_untyped_twin(mut gpus: Vec<GpuCount>) -> Vec<GpuCount> {
    if !gpus.is_empty() && gpus.iter().all(|entry| entry.kind.is_named()) {
        gpus.push(GpuCount {
            kind: GpuType(None),
            count: gpus.iter().map(|entry| entry.count).sum(),
        });
    }
    gpus
}
