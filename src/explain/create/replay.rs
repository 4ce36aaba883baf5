//! A fix as commands, and its trial in the model of the controller.

use crate::cluster::time::YEAR;
use crate::cluster::{Cluster, Flag, NodeId, Schedule, Sharing, Time};
use crate::command::{Command, ReservationLine, Spelling, Update, scratch_cpus_per_gpu};
use crate::controller::{
    Controller, Grant, Obstacle, Obstacles, ReservationSpec, Share, named_nodes, objections,
    pool_of,
};

/// One way to get a reservation: a line, and what has to be done around it.
#[derive(Clone)]
pub(super) struct CreateSequence {
    /// The reservation as it is to end up.
    pub line: ReservationLine,
    /// If set, it is made in a hidden partition with the smallest defaults, and then moved to its
    /// own (rule `default-memory`).
    pub scratch: Option<Sharing>,
    /// If set, it is made to start then, and pulled forward (rule `pull-forward`).
    pub first_start: Option<Time>,
    /// If set, it is made to end then, and extended across maintenance (rule `overlap-and-maint`).
    pub first_end: Option<Time>,
    /// Drained nodes that are resumed first.
    pub resumed: Vec<NodeId>,
}

struct Steps {
    before: Vec<Command>,
    /// The line as it is first given, which `after` may then update.
    first: ReservationLine,
    after: Vec<Command>,
}

/// Whether the line by itself gives what it asks for, and nothing that is someone else's.
pub(super) fn is_sound(cluster: &Cluster, line: &ReservationLine) -> bool {
    let named = named_nodes(cluster, line);
    let spec = ReservationSpec::typed(cluster, line, &named);
    let is_protected = spec.gpus.is_empty()
        || spec.gpus.len() > 1
        || pool_of(cluster, &spec)
            .iter()
            .all(|&node| cluster.nodes[node].gpus.iter().all(|gpu| !gpu.kind.is_named()));
    is_protected && CreateSequence::plain(line.clone()).works(cluster)
}

impl CreateSequence {
    pub fn plain(line: ReservationLine) -> Self {
        Self { line, scratch: None, first_start: None, first_end: None, resumed: Vec::new() }
    }

    pub fn schedule(&self, cluster: &Cluster) -> Schedule {
        ReservationSpec::typed(cluster, &self.line, &[]).schedule
    }

    /// Returns `None` if it needs an update and the line lacks the name or the partition for that.
    fn steps(&self, cluster: &Cluster) -> Option<Steps> {
        let mut first = self.line.clone();
        let wanted = self.schedule(cluster);
        let mut before = Vec::new();
        let mut after = Vec::new();
        if !self.resumed.is_empty() {
            before.extend([
                Command::Resume(self.resumed.clone()),
                Command::AwaitResponse(self.resumed.clone()),
            ]);
        }
        let mut update =
            Update { name: self.line.name.clone().unwrap_or_default(), ..Update::default() };
        if self.first_start.is_some() || self.first_end.is_some() {
            let start = self.first_start.unwrap_or(wanted.start);
            let end = self.first_end.unwrap_or(if start < wanted.end {
                wanted.end
            } else {
                start + wanted.length().min(YEAR)
            });
            first.start = Some(start);
            first.end = Some(end);
            first.duration = None;
            update.start = self.first_start.map(|_| wanted.start);
            update.end = Some(wanted.end);
        }
        if let Some(sharing) = self.scratch {
            let name = (1..)
                .map(|number| format!("scarve-tmp{number}"))
                .find(|name| cluster.partition(name).is_none())?;
            before.push(Command::CreateScratchPartition {
                topology: None,
                cpus_per_gpu: scratch_cpus_per_gpu(cluster.release, false),
                name: name.clone(),
                oversubscribed: sharing == Sharing::Force,
            });
            update.partition = Some(first.partition.replace(name.clone())?);
            after.push(Command::DeletePartition(name));
        }
        if update.end.is_some() || update.partition.is_some() {
            // An update needs the name, and Slurm makes one up if the line has none.
            self.line.name.as_ref()?;
            after.insert(0, Command::Update(update));
        }
        Some(Steps { before, first, after })
    }

    pub fn commands(&self, cluster: &Cluster) -> Vec<String> {
        let Some(Steps { before, first, after }) = self.steps(cluster) else { return Vec::new() };
        let lines =
            |commands: Vec<Command>| commands.into_iter().map(|command| command.line(cluster));
        lines(before).chain([first.create_line(cluster)]).chain(lines(after)).collect()
    }

    /// Whether the commands work, whichever ids the existing reservations hold.
    pub fn works(&self, cluster: &Cluster) -> bool {
        let Some(Steps { before, first, after }) = self.steps(cluster) else { return false };
        let named = named_nodes(cluster, &self.line);
        let spec = ReservationSpec::typed(cluster, &first, &named);
        let pool = pool_of(cluster, &spec);
        // The model has no command that resumes a node, so it overlooks the nodes' states instead.
        let obstacles = if self.resumed.is_empty() {
            Obstacles::ALL
        } else {
            Obstacles::ALL.without(Obstacle::NodeState)
        };
        let is_modelled =
            |command: &&Command| !matches!(command, Command::Resume(_) | Command::AwaitResponse(_));
        let replays = |controller: Controller<'_>| {
            let mut controller = controller.considering_only(obstacles);
            if before.iter().filter(is_modelled).any(|command| controller.apply(command).is_err()) {
                return false;
            }
            let Ok(grant) = controller.admit(&spec) else { return false };
            if !is_as_asked(&spec, &grant) || !self.is_clear(cluster, &controller, &spec, &grant) {
                return false;
            }
            controller.book(first.name.as_deref().unwrap_or_default(), &spec, grant);
            after.iter().all(|command| controller.apply(command).is_ok())
        };
        // Most candidates fail in the likeliest state, which spares making the others.
        objections(cluster, &first, &spec).is_empty()
            && !spec.overruns()
            && spec.schedule.start < spec.schedule.end
            && replays(Controller::likeliest(cluster, &pool))
            && Controller::possible(cluster, &pool).into_iter().skip(1).all(replays)
    }

    /// Whether the grant takes nothing of anyone else's, which Slurm itself often lets pass.
    fn is_clear(
        &self,
        cluster: &Cluster,
        controller: &Controller<'_>,
        spec: &ReservationSpec<'_>,
        grant: &Grant,
    ) -> bool {
        let wanted = self.schedule(cluster);
        let over_jobs = spec.has(Flag::IgnoreJobs);
        let over_reservations = spec.has(Flag::Maintenance) || spec.has(Flag::Overlap);
        grant.iter().all(|(node, share)| {
            let jobs = cluster.held_by_jobs(*node, |job, _| job.end > spec.schedule.start);
            let mut others = controller
                .bookings(*node)
                .filter(|other| !other.flags.contains(&Flag::Maintenance));
            let clashes = others.any(|other| {
                other.schedule.overlaps(&wanted, &cluster.clock)
                    && other.share.holding.meets(&share.holding)
            });
            (!jobs.meets(&share.holding) || (over_jobs && spec.gpus.is_empty()))
                && (!clashes || (over_reservations && spec.is_whole()))
        })
    }
}

fn is_as_asked(spec: &ReservationSpec<'_>, grant: &Grant) -> bool {
    let count = |of: fn(&Share) -> usize| grant.iter().map(|(_, share)| of(share)).sum::<usize>();
    let nodes = if spec.spelling == Some(Spelling::PerNode) { grant.len() } else { 1 };
    let gpus = spec.own_gpus().map(|gpus| gpus.count * nodes).sum::<usize>();
    let has_amounts = spec.is_whole()
        || (spec.total_cores() == Some(count(|share| share.holding.cores.len()))
            && gpus == count(|share| share.holding.gpus.len()));
    has_amounts && grant.len() >= spec.least_nodes()
}
