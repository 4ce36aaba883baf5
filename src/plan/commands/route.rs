//! The commands that make one request, apart from steering. Most need one `create`. Where the
//! controller would refuse that, a route makes something that it accepts and then updates it, since
//! an update never picks again.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::cluster::time::SECOND;
use crate::cluster::{Cluster, Comment, Flag, GpuCount, GpuType, NodeId, Schedule, Sharing, Time};
use crate::command::{Amount, Command, Create, Shards, Spelling, Update, scratch_cpus_per_gpu};
use crate::controller::partition_interferes;
use crate::plan::enforcement;
use crate::plan::owner::{Owner, OwnerCheck};
use crate::request::{Demand, Length, Problem, Request};
use crate::solver::Tenant;

/// The commands for one request on the nodes that the solver has chosen.
#[derive(Clone, Debug)]
pub(in crate::plan) struct Route {
    pub tenant: Tenant,
    pub create: Create,
    /// How many nodes the real command names, since a search looks at them one at a time.
    pub node_count: usize,
    pub owner: OwnerCheck,
    /// It counts only if every kind of job is kept off its GPUs, as far as the site can do that.
    pub is_leak_free: bool,
    /// Its nodes get equal shares of its total of cores only if each has no more to give.
    pub must_take_all: bool,
    update: Option<Update>,
    scratch: ScratchPartition,
    /// The start of the names that placeholders take.
    placeholder_prefix: String,
}

/// A short-lived partition without defaults or limits, for a `create` that the owner's partition
/// would refuse or resize.
#[derive(Clone, Debug)]
struct ScratchPartition {
    name: String,
    oversubscribed: bool,
    cpus_per_gpu: usize,
    /// The topology of the partition that it stands in for.
    topology: Option<String>,
}

/// Placeholders of different nodes that have the same key are made by one command.
#[derive(PartialEq, Eq, Hash)]
struct PlaceholderKey<'a> {
    /// How many of the node's reservations are made after it, the request's own included.
    made_before: usize,
    deleted_before: usize,
    in_scratch: bool,
    cores: usize,
    gpus: &'a Option<GpuCount>,
    /// This is set where nodes cannot share a command.
    only_node: Option<NodeId>,
}

/// One way to go about the requests that share some nodes.
#[derive(Clone, Copy)]
pub(in crate::plan) struct Tactic {
    force_scratch: bool,
    /// GPUs may leak to jobs that ask for shards, or for no type, unless a request forbids leaks.
    may_leak: bool,
}

impl Tactic {
    /// Those that could turn out differently on these nodes, the best first.
    pub fn all(cluster: &Cluster, nodes: &[NodeId]) -> impl Iterator<Item = Self> + use<> {
        // `DefCpuPerGPU` also decides which GPUs count as usable, so the scratch partition can
        // succeed where it fails.
        let mut defaults = cluster
            .partitions
            .iter()
            .map(|partition| &partition.defaults)
            .chain([&cluster.settings.defaults]);
        let scratch_could_help = cluster.release.reserves_gpus()
            && defaults.any(|defaults| defaults.cpus_per_gpu.is_some());
        let mut hardware = nodes.iter().map(|&node| &cluster.nodes[node]);
        let could_leak =
            hardware.any(|node| node.sharing_tres().is_some() || node.gpu_types().len() > 1);
        let either = |has_choice: bool| [false, true].into_iter().take(1 + usize::from(has_choice));
        let both = either(could_leak).cartesian_product(either(scratch_could_help));
        both.map(|(may_leak, force_scratch)| Self { force_scratch, may_leak })
    }
}

/// How to make the controller pick as the plan needs on one node (rule `steering`).
#[derive(Clone, Debug)]
pub(in crate::plan) struct Steering {
    /// Reserved first, in this order.
    pub placeholders: Vec<Placeholder>,
    pub spelling: Spelling,
    /// The placeholders are made in the scratch partition even if the request is not.
    pub in_scratch: bool,
}

#[derive(Clone, Debug)]
pub(in crate::plan) struct Placeholder {
    pub amount: Amount,
    /// How many of the node's reservations are made after this one is deleted. With 0 it stands in
    /// the request's way, and otherwise it only shields a socket from other placeholders.
    pub deleted_before: usize,
}

impl Route {
    pub fn new(problem: &Problem<'_>, tenant: &Tenant, nodes: &[NodeId], tactic: Tactic) -> Self {
        let cluster = problem.cluster;
        let demand = &problem.demands[tenant.demand];
        let request = demand.request;
        let whole = demand.shape.whole_node;
        let owner = Owner::of_request(cluster, request);
        let kind = tenant.gpu_type.as_ref();
        let owner = Arc::new(owner.home(
            &nodes.iter().copied().collect(),
            kind,
            &demand.schedule,
            demand.whole_from,
        ));
        let home = owner.as_ref().as_ref().ok().and_then(|home| cluster.partition(&home.partition));
        // The owner's jobs go to the reservation's partition unless they name one (rule
        // `partition-is-a-label`).
        let is_chosen = request.leaves_choice_of_nodes();
        let needs_naming = home.filter(|home| !whole || !home.is_default || is_chosen);
        let needs_naming = needs_naming.map(|home| home.name.clone());
        let is_leak_free = demand.forbids_leaks || !tactic.may_leak;
        let wanted = demand.schedule;
        let admitted = admitted_schedule(problem, demand, nodes);
        let whole_from = demand.is_pulled_forward().then_some(demand.whole_from);
        let shards = kind
            .filter(|_| is_leak_free)
            .and_then(|kind| shards_on_all(cluster, nodes, kind, demand.shape.gpu_count()));
        let has_shards = shards.is_some();
        let spelling = if has_shards {
            Spelling::PerNode
        } else {
            Spelling::preferred(cluster.release, nodes.len())
        };
        let mut create = Create {
            name: request.name.clone(),
            access: request.access.clone(),
            nodes: nodes.to_vec(),
            partition: request.partition.clone().or(needs_naming),
            schedule: admitted,
            amount: (!whole).then(|| Amount {
                cores: demand.shape.cores,
                gpus: tenant.gpu_type.as_ref().map(|kind| GpuCount {
                    kind: cluster.settings.reservable_as(kind),
                    count: demand.shape.gpu_count(),
                }),
                shards,
                spelling,
            }),
            flags: flags_at_creation(demand),
            settings: settings(request),
            comment: cluster.release.has_comments().then_some(Comment {
                memory: demand.shape.memory,
                for_cores: None,
                whole_from,
            }),
            label: request.label.clone(),
        };
        let mut update = Update::default();
        if admitted != wanted {
            update.start = (admitted.start != wanted.start).then_some(wanted.start);
            update.end = Some(wanted.end);
            update.recurrence = wanted.recurrence.filter(|_| admitted.recurrence.is_none());
        }
        let needs_scratch =
            !whole && (tactic.force_scratch || partition_interferes(cluster, &create).is_some());
        let scratch = unused_name("scarve-tmp", |name| cluster.partition(name).is_some());
        if needs_scratch && home.is_some() {
            update.partition = create.partition.replace(scratch.clone());
        }
        let scratch = ScratchPartition {
            name: scratch,
            oversubscribed: runs_only_oversubscribed_jobs(cluster, nodes, admitted.start),
            cpus_per_gpu: scratch_cpus_per_gpu(cluster.release, has_shards),
            topology: home.and_then(|home| home.topology.clone()),
        };
        let update =
            (update != Update::default()).then(|| Update { name: request.name.clone(), ..update });
        let names = || {
            cluster
                .reservations
                .iter()
                .map(|held| held.name.as_str())
                .chain(problem.demands.iter().map(Demand::name))
        };
        let placeholder_prefix =
            unused_name("scarve-hold", |prefix| names().any(|name| name.starts_with(prefix)));
        Self {
            tenant: tenant.clone(),
            must_take_all: is_dealt_unevenly(cluster, &create),
            create,
            node_count: nodes.len(),
            owner,
            is_leak_free,
            update,
            scratch,
            placeholder_prefix,
        }
    }

    /// Its own commands, with no placeholder.
    pub fn unsteered(&self) -> Steering {
        let spelling =
            self.create.amount.as_ref().map_or(Spelling::PerNode, |amount| amount.spelling);
        Steering { placeholders: Vec::new(), spelling, in_scratch: false }
    }

    pub fn uses_scratch(&self) -> bool {
        self.create.partition.as_ref() == Some(&self.scratch.name)
    }

    /// The partition that the reservation ends up with.
    pub fn partition(&self) -> Option<&String> {
        self.update
            .as_ref()
            .and_then(|update| update.partition.as_ref())
            .or(self.create.partition.as_ref())
    }

    /// The same route with no nodes, to be given one at a time.
    pub fn detached(&self) -> Self {
        Self { create: Create { nodes: Vec::new(), ..self.create.clone() }, ..self.clone() }
    }

    /// A [`Self::detached`] route as one of its nodes sees it.
    pub fn on(&self, node: NodeId) -> Self {
        let mut route = self.clone();
        route.create.nodes = vec![node];
        route
    }

    /// The command that makes the scratch partition, if the request or its placeholders need it.
    pub fn opening(&self, in_scratch: bool) -> Option<Command> {
        let ScratchPartition { name, oversubscribed, cpus_per_gpu, topology } = &self.scratch;
        (in_scratch || self.uses_scratch()).then(|| Command::CreateScratchPartition {
            name: name.clone(),
            oversubscribed: *oversubscribed,
            cpus_per_gpu: *cpus_per_gpu,
            topology: topology.clone(),
        })
    }

    pub fn placeholder(
        &self,
        number: usize,
        nodes: Vec<NodeId>,
        amount: &Amount,
        in_scratch: bool,
    ) -> Command {
        Command::Create(Create {
            partition: if in_scratch {
                Some(self.scratch.name.clone())
            } else {
                self.create.partition.clone()
            },
            amount: Some(amount.clone()),
            ..Create::for_root(self.placeholder_name(number), nodes, self.create.schedule)
        })
    }

    pub fn placeholder_name(&self, number: usize) -> String {
        format!("{}-{}", self.placeholder_prefix, number + 1)
    }

    /// The nodes count down to the request in step, so that those with the same placeholder can
    /// share its command.
    pub fn commands(&self, cluster: &Cluster, steering: &[(NodeId, &Steering)]) -> Vec<Command> {
        let placeholders = shared_placeholders(cluster, steering);
        let in_scratch = placeholders.keys().any(|key| key.in_scratch);
        let mut commands = Vec::from_iter(self.opening(in_scratch));
        let deletions = |to_come: usize| {
            let numbers = placeholders.keys().positions(move |key| key.deleted_before == to_come);
            numbers.map(|number| Command::Delete(self.placeholder_name(number)))
        };
        let longest = placeholders.first().map_or(0, |(key, _)| key.made_before);
        for to_come in (1..=longest).rev() {
            for (number, (key, (amount, nodes))) in placeholders.iter().enumerate() {
                if key.made_before == to_come {
                    commands.push(self.placeholder(number, nodes.clone(), amount, key.in_scratch));
                }
            }
            commands.extend(deletions(to_come));
        }
        let amount = self
            .create
            .amount
            .clone()
            .map(|amount| Amount { spelling: steering[0].1.spelling, ..amount });
        commands.push(Command::Create(Create { amount, ..self.create.clone() }));
        commands.extend(deletions(0));
        commands.extend(self.update.clone().map(Command::Update));
        commands.extend(
            self.opening(in_scratch).map(|_| Command::DeletePartition(self.scratch.name.clone())),
        );
        commands
    }
}

/// Whole nodes need no pick, so they can be made over running jobs at once (rule `ignore-jobs`).
fn ignores_jobs(demand: &Demand<'_>) -> bool {
    let is_chosen = demand.request.leaves_choice_of_nodes();
    demand.shape.whole_node && demand.is_pulled_forward() && !is_chosen
}

fn flags_at_creation(demand: &Demand<'_>) -> BTreeSet<Flag> {
    // Jobs would enter a magnetic reservation at once, and one in use cannot be deleted on failure.
    let asked = demand.request.flags.iter().copied();
    let asked = asked.filter(|flag| !matches!(flag, Flag::Magnetic | Flag::IgnoreJobs));
    asked.chain(ignores_jobs(demand).then_some(Flag::IgnoreJobs)).collect()
}

/// The keys of a `create` that the request gives as they are.
pub(in crate::plan) fn settings(request: &Request) -> Vec<(&'static str, String)> {
    let mut settings = request.settings();
    if let (true, Length::For(length)) = (request.flags.contains(&Flag::TimeFloat), request.length)
    {
        settings.push(("Duration", length.to_string()));
    }
    // Slurm goes by these when it replaces a node.
    let is_chosen = request.leaves_choice_of_nodes();
    if is_chosen && !request.features.is_empty() {
        settings.push(("Features", request.features.join("&")));
    }
    settings
}

/// Each distinct placeholder with its amount and its nodes, in the order in which they are made.
fn shared_placeholders<'a>(
    cluster: &Cluster,
    steering: &[(NodeId, &'a Steering)],
) -> IndexMap<PlaceholderKey<'a>, (&'a Amount, Vec<NodeId>)> {
    let mut shared = IndexMap::<_, (&Amount, Vec<NodeId>)>::new();
    for &(node, own) in steering {
        for (placeholder, made_before) in own.placeholders.iter().rev().zip(1..) {
            let Placeholder { amount, deleted_before } = placeholder;
            let key = PlaceholderKey {
                made_before,
                deleted_before: *deleted_before,
                in_scratch: own.in_scratch,
                cores: amount.cores,
                gpus: &amount.gpus,
                // On older releases one node can make the controller wait for jobs on the others.
                only_node: (!cluster.release.checks_start()).then_some(node),
            };
            shared.entry(key).or_insert((amount, Vec::new())).1.push(node);
        }
    }
    shared.sort_by_key(|key, _| Reverse(key.made_before));
    shared
}

pub(crate) fn unused_name(stem: &str, taken: impl Fn(&str) -> bool) -> String {
    let mut names = (0..).map(|tries| format!("{stem}{}", "x".repeat(tries)));
    names.find(|name| !taken(name)).expect("only so many names are taken")
}

/// The stem, or else the first free one of `stem2`, `stem3` and so on, for a partition that stays.
pub(in crate::plan) fn unused_partition_name(cluster: &Cluster, stem: &str) -> String {
    let numbered = (2..).map(|number| format!("{stem}{number}"));
    let mut names = [stem.to_owned()].into_iter().chain(numbered);
    names.find(|name| cluster.partition(name).is_none()).expect("only so many names are taken")
}

/// Older releases take cores only as a total (rule `multi-node`). Without GPUs, the first node
/// gives all that it has. With them, cores are dealt one to a node for two rounds, and then as many
/// at a time as a core has threads.
fn is_dealt_unevenly(cluster: &Cluster, create: &Create) -> bool {
    let release = cluster.release;
    let is_total =
        release.uses_trial_job() && !release.has_cores_per_node() && create.nodes.len() > 1;
    let Some(amount) = create.amount.as_ref().filter(|_| is_total) else { return false };
    let mut threads = create.nodes.iter().map(|&node| cluster.nodes[node].cpus_per_core());
    let ends_a_round = |threads| amount.cores.saturating_sub(2).is_multiple_of(threads);
    amount.gpus.is_none() || !threads.all_equal_value().is_ok_and(ends_a_round)
}

/// One command serves all the nodes, so they must have the same shards.
fn shards_on_all(
    cluster: &Cluster,
    nodes: &[NodeId],
    kind: &GpuType,
    count: usize,
) -> Option<Shards> {
    nodes
        .iter()
        .map(|&node| enforcement::shards(cluster, &cluster.nodes[node], kind, count))
        .all_equal_value()
        .ok()?
}

/// The controller keeps oversubscribed and unshared work apart, so the scratch partition has to
/// match the jobs.
pub(crate) fn runs_only_oversubscribed_jobs(
    cluster: &Cluster,
    nodes: &[NodeId],
    start: Time,
) -> bool {
    let jobs = nodes.iter().flat_map(|&node| cluster.jobs_on(node)).map(|(job, _)| job);
    let present = jobs.filter(|job| job.end > start || !cluster.release.checks_start());
    let mut sharing = present
        .filter_map(|job| cluster.partition(&job.partition))
        .map(|home| home.sharing)
        .peekable();
    sharing.peek().is_some() && sharing.all(|sharing| sharing == Sharing::Force)
}

/// The stretch of time to name in the `create`.
fn admitted_schedule(problem: &Problem<'_>, demand: &Demand<'_>, nodes: &[NodeId]) -> Schedule {
    let cluster = problem.cluster;
    let wanted = demand.schedule;
    if ignores_jobs(demand) {
        return wanted;
    }
    let partial = !demand.shape.whole_node;
    let mut start = demand.whole_from;
    // A job's cores are still taken in the second that it ends (rule `end-plus-one`).
    while partial
        && start > cluster.now()
        && nodes.iter().flat_map(|&node| cluster.jobs_on(node)).any(|(job, _)| job.end == start)
    {
        start = start + SECOND;
    }
    let outlasted = nodes
        .iter()
        .flat_map(|&node| cluster.reservations_on(node))
        .filter(|held| demand.outlasts(held, cluster));
    let pause = outlasted
        .clone()
        .filter_map(|held| held.schedule.first_overlap(&wanted, &cluster.clock))
        .map(|window| window.start)
        .min();
    match pause.filter(|_| partial && cluster.release.maintenance_blocks()) {
        // Where it has to recur from the start, it is made for after the maintenance instead.
        Some(_) if wanted.recurrence.is_some() && !cluster.release.adds_recurrence_by_update() => {
            let over = outlasted.map(|held| held.schedule.end).fold(start, Ord::max);
            let start = wanted.start_from(over, &cluster.clock);
            Schedule { start, end: start + wanted.length(), ..wanted }
        }
        Some(pause) => Schedule::once(start, wanted.end.min(pause)),
        None => Schedule { start, ..wanted },
    }
}
