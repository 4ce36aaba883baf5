//! Which nodes a new reservation may use, and what other reservations and jobs keep from it there.

use itertools::Itertools;

use super::overlap::notices;
use super::trial::{Candidate, TrialJob};
use super::{
    Booking, Controller, Obstacle, Refusal, ReservationSpec, Share, outlasts_start, select,
    sequential,
};
use crate::cluster::{
    Cluster, Flag, GpuType, Id, IdSet, Job, Network, Node, NodeId, Partition, Rule, Schedule,
};

/// What a reservation gets on each of its nodes, in the controller's order of nodes.
pub(crate) type Grant = Vec<(NodeId, Share)>;

/// How much regard the controller has for others. After a refusal it tries the next level, as far
/// as the flags let it (rule `overlap-and-maint`).
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    /// Every other reservation is avoided.
    Unreserved,
    /// Reservations that allow it are taken over.
    Yielding,
    /// With `OVERLAP` or `MAINT`, all of them are.
    Reserved,
    /// With `MAINT`, so are drained and down nodes.
    Unavailable,
}

impl Controller<'_> {
    /// Returns what the controller gives a new reservation, or why it refuses.
    pub fn admit(&self, spec: &ReservationSpec<'_>) -> Result<Grant, Refusal> {
        if spec.is_without_nodes() {
            return Ok(Grant::new());
        }
        self.check_named_nodes(spec)?;
        // Whole nodes that are named leave nothing to choose, so there is no trial job.
        if !spec.nodes.is_empty() && spec.is_whole() {
            let whole = |&node: &NodeId| (node, Share::whole(&self.cluster.nodes[node]));
            return Ok(spec.nodes.iter().map(whole).collect());
        }
        let partition = self.partition_of(spec)?;
        self.check_modelled(spec)?;
        let pool = pool_of(self.cluster, spec);
        let mut trial = TrialJob::new(self, spec, partition);
        let mut first_refusal = None;
        let levels = self.levels(spec, &pool, &trial);
        self.check_features(spec, &pool, levels[levels.len() - 1])?;
        for level in levels {
            // A trial job that asks for all memory does so again on each try.
            trial.sized_by_gpus &= self.cluster.release.uses_default_memory();
            let candidates = pool.iter().map(|&node| self.candidate(spec, node, level));
            if let Some(grant) =
                sequential::on_last_node(self, spec, candidates.clone().filter_map(Result::ok))
            {
                return Ok(grant);
            }
            // A node that is closed to it is skipped, unless the node is named.
            let candidates = if spec.nodes.is_empty() {
                Ok(candidates.filter_map(Result::ok).collect())
            } else {
                candidates.collect()
            };
            match candidates.and_then(|candidates| self.choose_beside_jobs(&mut trial, candidates))
            {
                Err(refusal @ Refusal::Refused(_)) if trial.sized_by_gpus => {
                    first_refusal = Some(refusal)
                }
                Err(refusal @ Refusal::Refused(_)) => {
                    first_refusal = first_refusal.or(Some(refusal))
                }
                decided => return decided,
            }
        }
        Err(first_refusal.expect("there is always a first look"))
    }

    /// The controller looks for whole-node reservations and jobs on the named nodes before it looks
    /// at amounts.
    pub(super) fn check_named_nodes(&self, spec: &ReservationSpec<'_>) -> Result<(), Refusal> {
        let may_overlap = spec.has(Flag::Overlap) || spec.has(Flag::Maintenance);
        if !may_overlap && self.considers(Obstacle::WholeNodeReservations) {
            let schedule = spec.compared_schedule(self.cluster.now());
            for &node in spec.nodes {
                clear_of_whole_nodes(self.cluster, &schedule, self.bookings(node))?;
            }
        }
        if spec.cores.is_empty() { self.clear_of_jobs(spec) } else { Ok(()) }
    }

    /// A named node without `CoreCnt` must be free of jobs (rules `nothing-means-all`,
    /// `no-core-count`).
    fn clear_of_jobs(&self, spec: &ReservationSpec<'_>) -> Result<(), Refusal> {
        if spec.has(Flag::IgnoreJobs) || !self.considers(Obstacle::Jobs) {
            return Ok(());
        }
        for &node in spec.nodes {
            let hardware = &self.cluster.nodes[node];
            let mut running = self.cluster.jobs_on(node).map(|(job, _)| job);
            if let Some(job) = running.find(|job| !job.suspended && job.end > spec.schedule.start) {
                let message =
                    format!("job {} runs on {}", job.describe(&self.cluster.clock), hardware.name);
                return Err(Refusal::by(Rule::JobsAtStart, message));
            }
            check_listed(hardware)?;
        }
        Ok(())
    }

    /// Returns the partition whose defaults the trial job gets, which is the default one unless
    /// another is named.
    pub fn partition_of(&self, spec: &ReservationSpec<'_>) -> Result<&Partition, Refusal> {
        let found = match spec.partition.or(spec.allowed_partition) {
            Some(name) => self
                .scratch
                .as_deref()
                .filter(|scratch| scratch.name == name)
                .or(self.cluster.partition(name)),
            None => self.cluster.default_partition(),
        };
        found.ok_or_else(|| {
            Refusal::by(
                Rule::PartitionIsALabel,
                "no partition is named, and the cluster has no default one",
            )
        })
    }

    /// Refuses what the release cannot do, and gives up on settings that the model does not cover.
    fn check_modelled(&self, spec: &ReservationSpec<'_>) -> Result<(), Refusal> {
        let settings = &self.cluster.settings;
        let release = self.cluster.release;
        if !spec.gpus.is_empty() && !release.reserves_gpus() {
            return Err(Refusal::by(
                Rule::CoresOnly,
                format!("Slurm {release} cannot reserve GPUs"),
            ));
        }
        if let Some(kind) =
            spec.gpus.iter().map(|gpus| &gpus.kind).find(|kind| !settings.tracks(kind))
        {
            return Err(untracked(kind));
        }
        if !settings.shares_nodes() {
            let message = format!(
                "with SelectType={}, only whole nodes that are named are modelled",
                settings.selector
            );
            return Err(Refusal::unknown(Rule::TrialJob, message));
        }
        if let Network::Unknown(name) = self.cluster.network(self.partition_of(spec)?)
            && spec.nodes.len() != 1
        {
            let message = format!(
                "the state does not show which nodes one reservation can span under {name}"
            );
            return Err(Refusal::unknown(Rule::TopologySpan, message));
        }
        let is_gang_scheduled =
            settings.preemption.as_deref().is_some_and(|mode| mode.contains("GANG"));
        if is_gang_scheduled
            && spec.has(Flag::IgnoreJobs)
            && !spec.is_whole()
            && release.uses_trial_job()
        {
            return Err(Refusal::unknown(
                Rule::IgnoreJobs,
                "with PreemptMode=GANG, IGNORE_JOBS may share running jobs' cores, which is not \
                 modelled",
            ));
        }
        for node in
            spec.nodes.iter().map(|&node| &self.cluster.nodes[node]).filter(|node| node.available)
        {
            check_listed(node)?;
            if node.outside_topology {
                let message = format!("{} is under no switch of the topology", node.name);
                return Err(Refusal::unknown(Rule::NodeOutsideTopology, message));
            }
        }
        Ok(())
    }

    /// Too few nodes with the features is the one shortage that is not reported as busy.
    fn check_features(
        &self,
        spec: &ReservationSpec<'_>,
        pool: &[NodeId],
        level: Level,
    ) -> Result<(), Refusal> {
        let Some(features) = spec.features else { return Ok(()) };
        if features.counts_nodes() {
            return Err(Refusal::unknown(
                Rule::NodeChoice,
                "Features= with counts of nodes is not modelled",
            ));
        }
        let open = pool.iter().filter(|&&node| self.candidate(spec, node, level).is_ok()).count();
        let Some(wanted) = spec.node_count.filter(|&wanted| open < wanted) else { return Ok(()) };
        Err(Refusal::by(
            Rule::AbsentFeature,
            format!("it needs {wanted} of the nodes with {features}, and {open} are open to it"),
        ))
    }

    /// Returns the levels that can turn out differently, since each costs a run of the trial job.
    fn levels(
        &self,
        spec: &ReservationSpec<'_>,
        pool: &[NodeId],
        trial: &TrialJob<'_>,
    ) -> Vec<Level> {
        let any_yields =
            pool.iter().flat_map(|&node| self.bookings(node)).any(|booking| self.yields(booking));
        let wanted = [
            (Level::Unreserved, true),
            (Level::Yielding, any_yields || trial.gpu_memory().is_some()),
            (Level::Reserved, spec.has(Flag::Overlap) || spec.has(Flag::Maintenance)),
            (Level::Unavailable, spec.has(Flag::Maintenance)),
        ];
        wanted.into_iter().filter_map(|(level, wanted)| wanted.then_some(level)).collect()
    }

    /// Whether a new reservation may take over what this one holds, once nothing else is left.
    fn yields(&self, booking: &Booking) -> bool {
        let release = self.cluster.release;
        (booking.flags.contains(&Flag::Overlap) && release.takes_over_overlap())
            || (booking.flags.contains(&Flag::Maintenance) && !release.maintenance_blocks())
    }

    /// Returns the reservations that keep anything from this one, even at the last level.
    pub fn blockers(
        &self,
        spec: &ReservationSpec<'_>,
        node: NodeId,
    ) -> impl Iterator<Item = &Booking> {
        let schedule = spec.compared_schedule(self.cluster.now());
        let forced = spec.has(Flag::Overlap) || spec.has(Flag::Maintenance);
        self.bookings(node).filter(move |booking| {
            !forced && !self.yields(booking) && self.avoids(&schedule, booking)
        })
    }

    /// Returns the node with the union of everything that overlaps the new reservation at any
    /// moment, since its ids never change (rule `time-overlap`).
    fn candidate(
        &self,
        spec: &ReservationSpec<'_>,
        node: NodeId,
        level: Level,
    ) -> Result<Candidate, Refusal> {
        let hardware = &self.cluster.nodes[node];
        if !hardware.available && level < Level::Unavailable && self.considers(Obstacle::NodeState)
        {
            return Err(Refusal::by(
                Rule::NodeState,
                format!("{} is {}", hardware.name, hardware.describe_state()),
            ));
        }
        let schedule = spec.compared_schedule(self.cluster.now());
        let must_avoid = |booking: &&Booking| {
            let is_firm =
                level == Level::Unreserved || (level == Level::Yielding && !self.yields(booking));
            is_firm && self.considers(booking.obstacle()) && self.avoids(&schedule, booking)
        };
        let mut excluded = Share::default();
        for booking in self.bookings(node).filter(must_avoid) {
            if booking.whole {
                let message = format!("{} holds all of {}", booking.name, hardware.name);
                return Err(Refusal::by(Rule::OverlapAndMaint, message));
            }
            excluded.add(&booking.share);
        }
        self.check_gres(spec, node)?;
        if spec.cores.is_empty() {
            // Without `CoreCnt`, nobody looks at other reservations' cores (rule `no-core-count`).
            excluded.holding.cores = IdSet::default();
        } else if !spec.has(Flag::IgnoreJobs) && self.considers(Obstacle::Jobs) {
            let jobs =
                self.cluster.held_by_jobs(node, |job, _| outlasts_start(job, &spec.schedule));
            excluded.holding.cores.add(&jobs.cores);
        }
        Ok(Candidate { node, excluded })
    }

    /// Without `CoreCnt`, nodes with jobs are left out. `IGNORE_JOBS` lets them in, one job's nodes
    /// at a time.
    fn choose_beside_jobs(
        &self,
        trial: &mut TrialJob<'_>,
        candidates: Vec<Candidate>,
    ) -> Result<Grant, Refusal> {
        let spec = trial.spec;
        let ignores_jobs = spec.has(Flag::IgnoreJobs);
        // Asked for more nodes than are open to it, 22.05 silently settles for those.
        let settles = !self.cluster.release.uses_trial_job() && spec.nodes.is_empty();
        let wanted =
            spec.least_nodes().min(if settles { candidates.len().max(1) } else { usize::MAX });
        let no_choice = ignores_jobs && candidates.len() <= spec.node_count.unwrap_or(0);
        if !spec.cores.is_empty() || no_choice || !self.considers(Obstacle::Jobs) {
            return self.choose(trial, &candidates.iter().collect_vec(), wanted);
        }
        let blocks = |job: &Job| outlasts_start(job, &spec.schedule);
        let nodes = candidates.iter().map(|candidate| candidate.node);
        let mut open: IdSet<NodeId> = nodes.clone().collect();
        let mut closed = open.filter(|node| self.cluster.jobs_on(node).any(|(job, _)| blocks(job)));
        open.remove(&closed);
        let mut attempt = |open: &IdSet<NodeId>| {
            self.choose(
                trial,
                &candidates.iter().filter(|candidate| open.contains(candidate.node)).collect_vec(),
                wanted,
            )
        };
        let mut outcome = attempt(&open);
        let jobs = self.cluster.jobs.iter().filter(|job| ignores_jobs && blocks(job));
        for job in jobs.sorted_by_key(|job| job.id.index()) {
            let opened =
                job.shares.iter().map(|share| share.node).collect::<IdSet<_>>().within(&closed);
            if matches!(outcome, Err(Refusal::Refused(_))) && !opened.is_empty() {
                closed.remove(&opened);
                open.add(&opened);
                outcome = attempt(&open);
            }
        }
        outcome
    }

    fn choose(
        &self,
        trial: &mut TrialJob<'_>,
        candidates: &[&Candidate],
        wanted: usize,
    ) -> Result<Grant, Refusal> {
        let spec = trial.spec;
        let release = self.cluster.release;
        if candidates.len() < wanted {
            let found = candidates.len();
            return Err(Refusal::by(
                Rule::MultiNode,
                format!("{found} nodes are left for it, and it needs {wanted}"),
            ));
        }
        let in_node_order =
            spec.is_whole() && spec.has(Flag::IgnoreJobs) && release.takes_lowest_nodes_over_jobs();
        let mut grant = if !release.uses_trial_job() || in_node_order {
            sequential::choose(self, spec, candidates)?
        } else {
            self.run_within_a_span(trial, candidates)?
        };
        for (node, share) in &mut grant {
            check_listed(&self.cluster.nodes[*node])?;
            if spec.is_whole() {
                *share = Share::whole(&self.cluster.nodes[*node]);
            }
        }
        Ok(grant)
    }

    /// The trial job is bound by the topology like any other (rule `topology-span`).
    fn run_within_a_span(
        &self,
        trial: &mut TrialJob<'_>,
        candidates: &[&Candidate],
    ) -> Result<Grant, Refusal> {
        let network = self.cluster.network(trial.partition);
        let count = trial.spec.least_nodes();
        let open: IdSet<NodeId> = candidates.iter().map(|candidate| candidate.node).collect();
        let Some(spans) = network.spans(count, &|node| open.contains(node).then_some(1)) else {
            return select::run(trial, candidates);
        };
        let mut first_refusal = None;
        for span in spans.sets {
            let inside = candidates
                .iter()
                .copied()
                .filter(|candidate| span.contains(candidate.node))
                .collect_vec();
            match (inside.len() >= count).then(|| select::run(trial, &inside)) {
                Some(Err(refusal @ Refusal::Refused(_))) => {
                    first_refusal = first_refusal.or(Some(refusal))
                }
                Some(decided) => return decided,
                None => {}
            }
        }
        let apart = || {
            Refusal::by(Rule::TopologySpan, format!("its {count} nodes must be {}", network.rule()))
        };
        Err(first_refusal.unwrap_or_else(apart))
    }
}

/// Returns the named nodes, or else the partition's, as far as they have the features.
pub(crate) fn pool_of(cluster: &Cluster, spec: &ReservationSpec<'_>) -> Vec<NodeId> {
    let partition = spec.partition.or(spec.allowed_partition);
    let partition = partition.map_or(cluster.default_partition(), |name| cluster.partition(name));
    let mut pool = match spec.nodes {
        [] => partition
            .iter()
            .flat_map(|partition| partition.nodes.iter())
            .filter(|node| !spec.except.contains(node))
            .collect(),
        named => named.iter().copied().sorted().collect_vec(),
    };
    if let Some(features) = spec.features.filter(|_| spec.nodes.is_empty() || !spec.is_whole()) {
        // Nodes that would have to reboot for a feature count only if the others are too few.
        let active = pool
            .iter()
            .copied()
            .filter(|&node| features.is_met_by(&cluster.nodes[node].active_features))
            .collect_vec();
        pool.retain(|&node| features.is_met_by(&cluster.nodes[node].features));
        if active.len() >= spec.node_count.unwrap_or(0) {
            pool = active;
        }
    }
    pool
}

fn untracked(kind: &GpuType) -> Refusal {
    let message =
        format!("{} cannot be reserved until it is added to AccountingStorageTRES", kind.tres());
    Refusal::by(Rule::TrialJob, message)
}

/// Nothing can be predicted on a node that runs jobs which the state hides.
pub(super) fn check_listed(node: &Node) -> Result<(), Refusal> {
    let message = || format!("{} is in use by jobs that the state does not list", node.name);
    if node.unlisted_use {
        Err(Refusal::unknown(Rule::PrivateDataHides, message()))
    } else {
        Ok(())
    }
}

/// Refuses a schedule that overlaps a reservation of the whole node (rule `whole-over-partial`).
pub(super) fn clear_of_whole_nodes<'a>(
    cluster: &Cluster,
    schedule: &Schedule,
    mut bookings: impl Iterator<Item = &'a Booking>,
) -> Result<(), Refusal> {
    let is_firm = |booking: &Booking| booking.obstacle() == Obstacle::WholeNodeReservations;
    match bookings.find(|booking| is_firm(booking) && notices(cluster, schedule, booking)) {
        Some(booking) => {
            let when = cluster.clock.say_schedule(&booking.schedule);
            Err(Refusal::by(
                Rule::WholeOverPartial,
                format!("{} holds the whole node ({when})", booking.name),
            ))
        }
        None => Ok(()),
    }
}
