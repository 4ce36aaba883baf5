//! The commands that make one request, apart from steering. Most need one `create`. Where the controller would
//! refuse that, a route makes something that it accepts and then updates it, since an update never picks again.

use itertools::Itertools;

use crate::cluster::time::SECOND;
use crate::cluster::{Access, Cluster, Comment, Flag, GpuCount, NodeId, Partition, Schedule, Sharing, Time};
use crate::command::{Amount, Command, Create, Spelling, Update};
use crate::controller::partition_interferes;
use crate::request::{Demand, Problem};
use crate::solver::Tenant;

#[derive(Clone, Debug)]
pub(super) struct Route {
    pub tenant: Tenant,
    pub create: Create,
    /// How many nodes the real command names, since a search looks at them one at a time.
    pub node_count: usize,
    update: Option<Update>,
    /// The partition to create first and delete last, and whether it oversubscribes.
    scratch: Option<(String, bool)>,
    /// The start of the names that placeholders take.
    placeholder_prefix: String,
}

/// How to make the controller pick as the plan needs on one node (rule `steering`).
#[derive(Clone, Debug)]
pub(super) struct Steering {
    /// Reserved first, in this order, and deleted once the request has its ids.
    pub placeholders: Vec<Amount>,
    /// How many of the first are deleted sooner, having only kept the others off a socket. That is the one way to
    /// take cores without GPUs from a single socket.
    pub shields: usize,
    pub spelling: Spelling,
}

impl Route {
    pub fn new(problem: &Problem<'_>, tenant: &Tenant, nodes: &[NodeId], force_scratch: bool) -> Self {
        let (cluster, demand) = (problem.cluster, &problem.demands[tenant.demand]);
        let (request, whole) = (demand.request, demand.shape.whole_node);
        let home = home_partition(cluster, demand, nodes);
        let (wanted, admitted) = (demand.schedule, admitted_schedule(problem, demand, nodes));
        let whole_from = demand.is_pulled_forward().then_some(demand.whole_from);
        let mut create = Create {
            name: request.name.clone(),
            access: request.access.clone(),
            nodes: nodes.to_vec(),
            partition: if whole { request.partition.clone() } else { home.map(|home| home.name.clone()) },
            schedule: admitted,
            amount: (!whole).then(|| Amount {
                cores: demand.shape.cores,
                gpus: tenant.gpu_type.as_ref().map(|kind| GpuCount {
                    kind: cluster.settings.reservable_as(kind),
                    count: demand.shape.gpu_count(),
                }),
                spelling: Spelling::PerNode,
            }),
            // Jobs would enter a magnetic reservation at once, and one in use cannot be deleted on failure.
            flags: request.flags.iter().copied().filter(|&flag| flag != Flag::Magnetic).collect(),
            comment: cluster.release.has_comments().then_some(Comment { memory: demand.shape.memory, whole_from }),
        };
        let mut update = Update::default();
        if admitted != wanted {
            update.start = (admitted.start != wanted.start).then_some(wanted.start);
            update.end = Some(wanted.end);
            update.recurrence = wanted.recurrence.filter(|_| admitted.recurrence.is_none());
        }
        let needs_scratch = !whole && (force_scratch || partition_interferes(cluster, &create).is_some());
        let scratch = home.filter(|_| needs_scratch).map(|_| {
            let name = unused_name("scarve-tmp", |name| cluster.partition(name).is_some());
            update.partition = create.partition.replace(name.clone());
            (name, runs_only_oversubscribed_jobs(cluster, nodes, admitted.start))
        });
        let update = (update != Update::default()).then(|| Update { name: request.name.clone(), ..update });
        let names = || {
            cluster.reservations.iter().map(|held| held.name.as_str()).chain(problem.demands.iter().map(Demand::name))
        };
        let placeholder_prefix = unused_name("scarve-hold", |prefix| names().any(|name| name.starts_with(prefix)));
        Self { tenant: tenant.clone(), create, node_count: nodes.len(), update, scratch, placeholder_prefix }
    }

    /// `DefCpuPerGPU` also decides which GPUs count as usable, so the scratch partition can succeed where it fails.
    pub fn scratch_could_help(cluster: &Cluster) -> bool {
        let mut defaults =
            cluster.partitions.iter().map(|partition| &partition.defaults).chain([&cluster.settings.defaults]);
        cluster.release.reserves_gpus() && defaults.any(|defaults| defaults.cpus_per_gpu.is_some())
    }

    pub fn uses_scratch(&self) -> bool {
        self.scratch.is_some()
    }

    /// The same route as one of its nodes sees it.
    pub fn on(&self, node: NodeId) -> Self {
        Self { create: Create { nodes: vec![node], ..self.create.clone() }, ..self.clone() }
    }

    pub fn opening(&self) -> Option<Command> {
        self.scratch.clone().map(|(name, oversubscribed)| Command::CreateScratchPartition { name, oversubscribed })
    }

    pub fn placeholder(&self, number: usize, node: NodeId, amount: &Amount) -> Command {
        Command::Create(Create {
            name: self.placeholder_name(number),
            access: Access { users: vec!["root".into()], ..Access::default() },
            nodes: vec![node],
            partition: self.create.partition.clone(),
            schedule: self.create.schedule,
            amount: Some(amount.clone()),
            flags: Default::default(),
            comment: None,
        })
    }

    fn placeholder_name(&self, number: usize) -> String {
        format!("{}-{}", self.placeholder_prefix, number + 1)
    }

    /// Everything after the placeholders have been made.
    pub fn closing(&self, steering: &[(NodeId, &Steering)]) -> Vec<Command> {
        let is_shield =
            steering.iter().flat_map(|(_, own)| (0..own.placeholders.len()).map(|number| number < own.shields));
        let delete = |shields: bool| {
            let numbers = is_shield.clone().positions(move |is_shield| is_shield == shields);
            numbers.map(|number| Command::Delete(self.placeholder_name(number)))
        };
        let amount = self.create.amount.clone().map(|amount| Amount { spelling: steering[0].1.spelling, ..amount });
        let create = Command::Create(Create { amount, ..self.create.clone() });
        let mut commands = delete(true).chain([create]).chain(delete(false)).collect_vec();
        commands.extend(self.update.clone().map(Command::Update));
        commands.extend(self.scratch.clone().map(|(name, _)| Command::DeletePartition(name)));
        commands
    }

    pub fn commands(&self, steering: &[(NodeId, &Steering)]) -> Vec<Command> {
        let held = steering.iter().flat_map(|(node, own)| own.placeholders.iter().map(move |amount| (*node, amount)));
        let placeholders = held.enumerate().map(|(number, (node, amount))| self.placeholder(number, node, amount));
        self.opening().into_iter().chain(placeholders).chain(self.closing(steering)).collect()
    }
}

fn unused_name(stem: &str, taken: impl Fn(&str) -> bool) -> String {
    let mut names = (0..).map(|tries| format!("{stem}{}", "x".repeat(tries)));
    names.find(|name| !taken(name)).expect("only so many names are taken")
}

/// The owner's jobs go to this partition unless they name another (rule `partition-is-a-label`).
fn home_partition<'a>(cluster: &'a Cluster, demand: &Demand<'_>, nodes: &[NodeId]) -> Option<&'a Partition> {
    if let Some(name) = &demand.request.partition {
        return cluster.partition(name);
    }
    cluster.partitions.iter().min_by_key(|partition| {
        let lacking = nodes.iter().filter(|&&node| !partition.nodes.contains(node)).count();
        (lacking, !partition.is_up, !partition.open_to_all, !partition.is_default)
    })
}

/// The controller keeps oversubscribed and unshared work apart, so the scratch partition has to match the jobs.
fn runs_only_oversubscribed_jobs(cluster: &Cluster, nodes: &[NodeId], start: Time) -> bool {
    let jobs = nodes.iter().flat_map(|&node| cluster.jobs_on(node)).map(|(job, _)| job);
    let present = jobs.filter(|job| job.end > start || !cluster.release.checks_start());
    let mut sharing = present.filter_map(|job| cluster.partition(&job.partition)).map(|home| home.sharing).peekable();
    sharing.peek().is_some() && sharing.all(|sharing| sharing == Sharing::Force)
}

/// The stretch of time to name in the `create`.
fn admitted_schedule(problem: &Problem<'_>, demand: &Demand<'_>, nodes: &[NodeId]) -> Schedule {
    let (cluster, wanted) = (problem.cluster, demand.schedule);
    let partial = !demand.shape.whole_node;
    let mut start = demand.whole_from;
    // A job's cores are still taken in the second that it ends (rule `end-plus-one`).
    while partial
        && start > cluster.now()
        && nodes.iter().flat_map(|&node| cluster.jobs_on(node)).any(|(job, _)| job.end == start)
    {
        start = start + SECOND;
    }
    let outlasted =
        nodes.iter().flat_map(|&node| cluster.reservations_on(node)).filter(|held| demand.outlasts(held, cluster));
    let pause = outlasted
        .filter_map(|held| held.schedule.first_overlap(&wanted, &cluster.clock))
        .map(|window| window.start)
        .min();
    match pause.filter(|_| partial && cluster.release.maintenance_blocks()) {
        Some(pause) => Schedule::once(start, wanted.end.min(pause)),
        None => Schedule { start, ..wanted },
    }
}
