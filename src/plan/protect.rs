//! The two measures that keep other jobs off a reservation's memory (rule `memory-protection`).
//! Both let the owners in through a partition of their own, which takes only jobs that name a
//! reservation.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::cluster::{Cluster, IdSet, Megabytes, NodeId, Partition, Schedule};
use crate::command::{JobLine, Remedy, pair, word};
use crate::plan::commands::route::unused_partition_name;
use crate::plan::{Outcome, Plan};
use crate::wording::listed;

/// A QOS sums over its whole partition, so each node needs its own. Beyond this many, nobody would
/// want that.
const MAX_CAPPED_NODES: usize = 16;

/// `scontrol` takes these only within `JobDefaults=`, and the others not at all.
const JOB_DEFAULTS: [&str; 2] = ["DefCpuPerGPU", "DefMemPerGPU"];
const CONF_ONLY: [&str; 6] = [
    "MaxCPUsPerSocket",
    "PowerDownOnIdle",
    "ResumeTimeout",
    "SelectTypeParameters",
    "SuspendTime",
    "SuspendTimeout",
];

/// The memory that one reservation counts on, on one node.
#[derive(Clone, Copy)]
pub(crate) struct Budget<'a> {
    pub name: &'a str,
    pub node: NodeId,
    pub memory: Megabytes,
    pub schedule: Schedule,
    /// The one through which its owner's jobs come.
    pub partition: Option<&'a str>,
}

pub(crate) fn of_plan(cluster: &Cluster, pending: &[JobLine], plan: &Plan) -> Vec<Remedy> {
    let Outcome::Placed(placed) = &plan.outcome else { return Vec::new() };
    let budgets = placed.placements.iter().filter(|made| !made.whole_node).filter_map(|made| {
        let partition = made.home().map(|home| home.partition.as_str());
        Some(Budget {
            name: &made.request,
            node: made.node,
            memory: made.memory?,
            schedule: made.schedule,
            partition,
        })
    });
    of_budgets(cluster, pending, budgets)
}

/// The budgets that are already recorded on the same nodes are protected along with these.
pub(crate) fn of_budgets<'a>(
    cluster: &'a Cluster,
    pending: &'a [JobLine],
    budgets: impl Iterator<Item = Budget<'a>>,
) -> Vec<Remedy> {
    let mut by_node: BTreeMap<NodeId, Vec<Budget<'_>>> =
        budgets.into_group_map_by(|one| one.node).into_iter().collect();
    by_node.retain(|&node, _| cluster.settings.tracks_memory && !is_protected(cluster, node));
    for (&node, budgets) in &mut by_node {
        for held in cluster.reservations_on(node).filter(|held| !held.is_whole()) {
            let memory =
                held.budget().filter(|_| budgets.iter().all(|budget| budget.name != held.name));
            let name = &held.name;
            let schedule = held.schedule;
            let partition = held.partition.as_deref();
            budgets.extend(memory.map(|memory| Budget { name, node, memory, schedule, partition }));
        }
    }
    let budgeted =
        BudgetedNodes { cluster, pending, nodes: by_node.keys().copied().collect(), by_node };
    if budgeted.homes().next().is_none() {
        return Vec::new();
    }
    let cap = (budgeted.nodes.len() <= MAX_CAPPED_NODES).then(|| budgeted.cap());
    let can_preempt = cluster
        .settings
        .preempt_type
        .as_deref()
        .is_none_or(|kind| kind == "preempt/partition_prio");
    let warned = |offer: Remedy| {
        let warning = "Put its lines into slurm.conf first: a reconfigure or restart deletes a \
                       reservation whose partition is not in that file, and says so only in the \
                       log.";
        Remedy { summary: format!("{} {warning}", offer.summary), ..offer }
    };
    cap.into_iter().chain(can_preempt.then(|| budgeted.preemption())).map(warned).collect()
}

/// Whether one of the measures seems to be in place. The state does not show a QOS's limits.
fn is_protected(cluster: &Cluster, node: NodeId) -> bool {
    let homes = cluster.partitions.iter().filter(|home| home.nodes.contains(node));
    let (owners, others): (Vec<&Partition>, Vec<_>) =
        homes.partition(|home| home.limits.needs_reservation);
    let is_capped = |home: &&Partition| home.qos.is_some() && home.nodes.len() == 1;
    let yields =
        |home: &&Partition| owners.iter().any(|own| own.priority_tier > home.priority_tier);
    let preempts = cluster.settings.preempt_type.as_deref() == Some("preempt/partition_prio");
    !owners.is_empty()
        && ((cluster.settings.enforces_limits() && others.iter().all(is_capped))
            || (preempts && others.iter().all(yields)))
}

/// The nodes whose budgets are not protected yet.
struct BudgetedNodes<'a> {
    cluster: &'a Cluster,
    pending: &'a [JobLine],
    nodes: IdSet<NodeId>,
    by_node: BTreeMap<NodeId, Vec<Budget<'a>>>,
}

impl BudgetedNodes<'_> {
    /// The partitions through which other users reach the nodes.
    fn homes(&self) -> impl Iterator<Item = &Partition> {
        self.cluster
            .partitions
            .iter()
            .filter(|home| home.nodes.meets(&self.nodes) && !home.limits.needs_reservation)
    }

    fn names(&self) -> Vec<&str> {
        self.by_node.values().flatten().map(|budget| budget.name).unique().collect()
    }

    /// What is left for others while the most budgets are in force.
    fn left_on(&self, node: NodeId) -> Megabytes {
        let budgets = &self.by_node[&node];
        let clock = &self.cluster.clock;
        let beside = |one: &Budget<'_>| {
            budgets
                .iter()
                .filter(|other| other.schedule.overlaps(&one.schedule, clock))
                .map(|other| other.memory)
                .sum()
        };
        self.cluster.nodes[node]
            .usable_memory()
            .less(budgets.iter().map(beside).max().unwrap_or_default())
    }

    /// The first measure caps other jobs' memory with a QOS.
    fn cap(&self) -> Remedy {
        let cluster = self.cluster;
        let mut offer = Remedy::default();
        let qos = |node: NodeId| format!("cap-{}", cluster.nodes[node].name).to_lowercase();
        for node in self.nodes.iter() {
            offer.commands.push(format!(
                "sacctmgr -i add qos {} GrpTRES=mem={}",
                word(&qos(node)),
                self.left_on(node).0
            ));
        }
        if !cluster.settings.enforces_limits() {
            let words = cluster
                .settings
                .accounting_enforces
                .iter()
                .map(String::as_str)
                .chain(["limits", "qos"]);
            offer.slurm_conf.push(format!("AccountingStorageEnforce={}", words.unique().join(",")));
            offer.side_effects.push(
                "The cap binds only once slurmctld is restarted with AccountingStorageEnforce. \
                 Every other limit then binds too, and users who are not in the accounting \
                 database cannot submit."
                    .into(),
            );
        }
        self.admit_owners(&mut offer, None);
        for home in self.homes() {
            let taken = home.nodes.within(&self.nodes);
            let rest = home.nodes.without(&self.nodes);
            if let Ok(only) = home.nodes.iter().exactly_one() {
                offer.set_in_partition(&home.name, "QOS", &qos(only));
                offer.side_effects.extend(
                    home.qos.as_ref().map(|old| format!("{} loses its QOS, {old}.", home.name)),
                );
                continue;
            }
            let parts = taken.iter().map(|node| {
                (
                    node,
                    unused_partition_name(
                        cluster,
                        &format!("{}-{}", home.name, cluster.nodes[node].name),
                    ),
                )
            });
            let parts = parts.collect_vec();
            for (node, name) in &parts {
                create_partition(
                    &mut offer,
                    name,
                    &cluster.nodes[*node].name,
                    home,
                    vec![("QOS", qos(*node))],
                    &[],
                );
            }
            offer.set_in_partition(&home.name, "Nodes", &cluster.nodes.hostlist(rest.iter()));
            offer.side_effects.push(format!(
                "A QOS sums over its partition, so {} leaves {home}. Other jobs get there only \
                 with -p {home},{}. They have the access rules, tier and limits of {home}{}.",
                cluster.nodes.hostlist(taken.iter()),
                parts.iter().map(|(_, name)| name).join(","),
                home.qos.as_ref().map_or(String::new(), |qos| format!(", but not its QOS, {qos}")),
                home = home.name,
            ));
        }
        offer.side_effects.push(
            "Running jobs keep what they have, and the cap holds even while the owner is idle."
                .into(),
        );
        let alike =
            self.nodes.iter().into_group_map_by(|&node| self.left_on(node)).into_iter().sorted();
        let caps =
            alike.map(|(left, nodes)| format!("{left} on {}", cluster.nodes.hostlist(nodes)));
        Remedy {
            summary: format!("Cap other jobs' memory with a QOS, at {}.", listed(caps)),
            ..offer
        }
    }

    /// The second measure lets the owners' jobs preempt the others.
    fn preemption(&self) -> Remedy {
        let settings = &self.cluster.settings;
        let mut offer = Remedy::default();
        if settings.preempt_type.is_none() {
            offer.slurm_conf.extend([
                "PreemptType=preempt/partition_prio".into(),
                "PreemptMode=REQUEUE".into(),
            ]);
            offer.side_effects.push(
                "It works only once slurmctld is restarted with PreemptType. Any partition then \
                 preempts those of a lower PriorityTier."
                    .into(),
            );
        }
        self.admit_owners(&mut offer, self.homes().map(|home| home.priority_tier.max(1) + 1).max());
        offer
            .side_effects
            .push("A job in the owner's way is evicted and loses its progress.".into());
        Remedy {
            summary: "Let the owner's jobs preempt others, so that idle memory stays usable."
                .into(),
            ..offer
        }
    }

    fn admit_owners(&self, offer: &mut Remedy, tier: Option<usize>) {
        let cluster = self.cluster;
        let names = self.names();
        let partition = unused_partition_name(cluster, "reserved");
        // The owners' jobs go to this partition, so it needs all their nodes, and not only the
        // unprotected ones.
        let mut nodes = self.nodes.clone();
        let existing = names.iter().filter_map(|name| cluster.reservation(name));
        existing.flat_map(|held| &held.nodes).for_each(|&node| nodes.insert(node));
        let theirs = self
            .by_node
            .values()
            .flatten()
            .map(|budget| budget.partition)
            .all_equal_value()
            .ok()
            .flatten();
        let theirs = theirs.and_then(|name| cluster.partition(name));
        let like = theirs
            .or(self.homes().min_by_key(|home| !home.is_default))
            .expect("protections need a partition");
        // One partition's lists could shut out the owners who come through another. The
        // reservations admit no others.
        let lists =
            ["AllowAccounts", "AllowGroups", "AllowQos", "DenyAccounts", "DenyQos", "RootOnly"];
        let tier = tier.map(|tier| ("PriorityTier", tier.to_string()));
        let settings = [("ReqResv", "YES".to_owned())].into_iter().chain(tier).collect();
        let dropped = if theirs.is_some() { &[][..] } else { &lists };
        create_partition(
            offer,
            &partition,
            &cluster.nodes.hostlist(nodes.iter()),
            like,
            settings,
            dropped,
        );
        offer.commands.extend(names.iter().map(|name| {
            format!(
                "scontrol update {} {} Flags=IGNORE_JOBS",
                pair("ReservationName", name),
                pair("Partition", &partition)
            )
        }));
        let waiting = self.pending.iter().filter(|job| names.iter().any(|name| job.names(name)));
        let waiting = waiting.filter_map(JobLine::id).join(",");
        if !waiting.is_empty() {
            offer.commands.push(format!(
                "scontrol update {} {}",
                pair("JobId", &waiting),
                pair("Partition", &partition)
            ));
        }
        offer.side_effects.push(format!(
            "Jobs of {} must use --reservation, and no -p other than {partition}. Any `partition` \
             in the request file must say so too.",
            listed(names)
        ));
    }
}

/// It is `like` another, but for its `own` settings and those that are `dropped`.
fn create_partition(
    offer: &mut Remedy,
    name: &str,
    nodes: &str,
    like: &Partition,
    own: Vec<(&'static str, String)>,
    dropped: &[&str],
) {
    let named = [("PartitionName", name.to_owned()), ("Nodes", nodes.to_owned())];
    let own = named.into_iter().chain(own).collect_vec();
    let is_among =
        |keys: &[&str], key: &str| keys.iter().any(|other| other.eq_ignore_ascii_case(key));
    let own_keys = own
        .iter()
        .map(|(key, _)| *key)
        .chain(["Default"])
        .chain(dropped.iter().copied())
        .collect_vec();
    let copied = like.conf.iter().filter(|(key, _)| !is_among(&own_keys, key));
    let fields = own
        .iter()
        .cloned()
        .chain(copied.map(|(key, value)| (key.as_str(), value.clone())))
        .collect_vec();
    offer.slurm_conf.push(fields.iter().map(|(key, value)| format!("{key}={value}")).join(" "));
    let (per_gpu, plain): (Vec<_>, Vec<_>) =
        fields.iter().partition(|(key, _)| is_among(&JOB_DEFAULTS, key));
    let per_gpu = per_gpu.iter().map(|(key, value)| format!("{key}={value}")).join(",");
    let plain = plain.iter().filter(|(key, _)| !is_among(&CONF_ONLY, key));
    let words = plain.map(|(key, value)| pair(key, value.trim_matches('"')));
    let words = words.chain((!per_gpu.is_empty()).then(|| format!("JobDefaults={per_gpu}")));
    offer.commands.push(format!("scontrol create {}", words.format(" ")));
}
