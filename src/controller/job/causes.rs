//! What keeps a job off the nodes, in numbers.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{FitLimit, Submission};
use crate::cluster::{
    Cluster, Gres, Holding, MemoryDefault, Node, NodeId, Partition, Reservation, Rule, Warning,
};
use crate::command::{JobLine, Per};
use crate::wording::{counted, listed};

/// A message names at most this many kinds of node, or reservations, so that it stays readable.
const MAX_NAMED: usize = 4;

/// Returns the features that the job needs and that no node has.
pub(crate) fn absent_features<'a>(cluster: &Cluster, job: &'a JobLine) -> Vec<&'a str> {
    let is_absent = |name: &&str| {
        !cluster.nodes.iter().any(|node| node.features.iter().any(|feature| feature == name))
    };
    job.constraint
        .iter()
        .flat_map(|constraint| constraint.names())
        .filter(is_absent)
        .unique()
        .collect()
}

/// Returns one cause for each limit of a set that is enough to keep the job from running.
pub(crate) fn of_limits(submission: &Submission<'_>, set: &[FitLimit]) -> Vec<Warning> {
    // These only narrow the nodes down, and the other causes name the nodes that are left.
    let narrows = |limit: &FitLimit| {
        matches!(limit, FitLimit::Features | FitLimit::NodeList | FitLimit::ReservationNodes)
    };
    let is_multiplied = set.contains(&FitLimit::Exclusive) && set.contains(&FitLimit::Memory);
    let own = set
        .iter()
        .copied()
        .filter(|limit| !(narrows(limit) || (is_multiplied && *limit == FitLimit::Memory)));
    let own = own.filter(|&limit| limit != FitLimit::Exclusive || is_multiplied).collect_vec();
    match (own.as_slice(), set) {
        ([], []) => vec![Rule::JobShape.says(format!(
            "{}, and {}.",
            needs(submission),
            has(submission, &submission.partition.nodes.iter().collect_vec())
        ))],
        ([], _) => set.iter().map(|&limit| describe(submission, set, limit)).collect(),
        _ => own.into_iter().map(|limit| describe(submission, set, limit)).collect(),
    }
}

/// Writes the job's shape, as in `it needs 8 CPUs on 1 node`.
fn needs(submission: &Submission<'_>) -> String {
    let job = submission.job;
    let (least, most) = submission.node_range();
    let gpus = job.gpus.as_ref().map(|(per, gpus)| {
        let per = match per {
            Per::Node if most > 1 => " on each node",
            Per::Task => " for each task",
            _ => "",
        };
        format!(" and {}{per}", gpus.kind.counted(gpus.count))
    });
    let nodes =
        if least == most { counted(least, "node") } else { format!("{least} to {most} nodes") };
    let tasks = submission.tasks();
    let each = counted(submission.cpus_per_task(), "CPU");
    let cpus = if tasks == 1 { each } else { format!("{tasks} tasks of {each}") };
    let at_least = job
        .cpus_per_node
        .filter(|&cpus| cpus > submission.tasks_per_node() * submission.cpus_per_task());
    let at_least = at_least.map(|cpus| format!(" of at least {cpus} CPUs"));
    format!(
        "it needs {cpus}{} on {nodes}{}",
        gpus.unwrap_or_default(),
        at_least.unwrap_or_default()
    )
}

/// Describes the nodes, largest first, and folds those that get the same text into one list.
fn by_kind(
    cluster: &Cluster,
    nodes: &[NodeId],
    text: impl Fn(NodeId, &Node) -> Option<String>,
) -> String {
    let described =
        nodes.iter().filter_map(|&id| Some((text(id, &cluster.nodes[id])?, id))).into_group_map();
    let kinds = described
        .into_iter()
        .sorted_by_key(|(_, nodes)| (std::cmp::Reverse(cluster.nodes[nodes[0]].cpus), nodes[0]));
    kinds
        .take(MAX_NAMED)
        .map(|(text, nodes)| {
            format!(
                "{} {} {text}",
                cluster.nodes.hostlist(nodes.iter().copied()),
                if nodes.len() == 1 { "has" } else { "each have" }
            )
        })
        .join("; ")
}

fn has(submission: &Submission<'_>, nodes: &[NodeId]) -> String {
    let hardware = by_kind(submission.cluster, nodes, |_, node| {
        let gpus = node
            .gpu_types()
            .into_iter()
            .map(|kind| format!(" and {}", kind.counted(node.gpus_of(kind).len())))
            .join("");
        let none =
            if gpus.is_empty() && submission.job.gpus.is_some() { " and no GPUs" } else { "" };
        Some(format!(
            "{}{gpus}{none}",
            counted(node.core_count() * submission.threads(node), "CPU")
        ))
    });
    let name = &submission.partition.name;
    if nodes.is_empty() {
        format!("partition {name} has no such node")
    } else {
        format!("in partition {name}, {hardware}")
    }
}

/// Puts one limit of the set into words, for the nodes that the rest of the set leaves.
pub(crate) fn describe(submission: &Submission<'_>, set: &[FitLimit], limit: FitLimit) -> Warning {
    let Submission { cluster, job, partition } = *submission;
    let needs = needs(submission);
    let narrowing = set
        .iter()
        .copied()
        .filter(|limit| matches!(limit, FitLimit::Features | FitLimit::ReservationNodes))
        .collect_vec();
    let is_listed = |node: &NodeId| {
        job.required_nodes.len() < submission.node_range().1
            || job.required_nodes.contains(node)
            || !set.contains(&FitLimit::NodeList)
    };
    let nodes = partition
        .nodes
        .iter()
        .filter(|node| is_listed(node) && submission.capacity_of(*node, &narrowing).is_some())
        .collect_vec();
    let each = |text: &dyn Fn(NodeId, &Node) -> Option<String>| by_kind(cluster, &nodes, text);
    let list = |nodes: &[NodeId]| cluster.nodes.hostlist(nodes.iter().copied());
    match limit {
        FitLimit::Features => features(submission, &needs),
        FitLimit::NodeList => {
            let (inside, outside): (Vec<NodeId>, Vec<NodeId>) =
                job.required_nodes.iter().partition(|&&node| partition.nodes.contains(node));
            Rule::JobShape.says(match (inside.is_empty(), outside.is_empty()) {
                (_, false) => format!(
                    "it names {}, which partition {} lacks.",
                    list(&outside),
                    partition.name
                ),
                (false, _) => {
                    format!("{needs}, among them {}; {}.", list(&inside), has(submission, &inside))
                }
                _ => format!("{needs}, and it excludes {}.", list(&job.excluded_nodes)),
            })
        }
        FitLimit::Memory | FitLimit::Exclusive => memory(submission, &nodes, limit, &needs),
        FitLimit::CpusPerGpu => {
            let setting =
                if job.cpus_per_gpu.is_some() { "--cpus-per-gpu" } else { "DefCpuPerGPU" };
            Rule::DefCpuPerGpu.says(format!(
                "{needs}, and {setting}={} adds that many CPUs for each GPU; {}.",
                submission.cpus_per_gpu().unwrap_or(0),
                has(submission, &nodes)
            ))
        }
        FitLimit::Binding => {
            let sockets = each(&|_, node| {
                let gpus = node.socket_ids().map(|socket| node.gpus_on(socket).len()).join(" + ");
                Some(format!(
                    "{} CPUs on a socket, and {gpus} GPUs",
                    node.cores_per_socket * submission.threads(node)
                ))
            });
            Rule::SocketFit.says(format!(
                "{needs}. With enforce-binding, CPUs come only from as many sockets as it takes \
                 to supply the GPUs; {sockets}."
            ))
        }
        FitLimit::SplitCore => Rule::SplitCore.says(format!(
            "{needs}. With enforce-binding and memory per CPU, Slurm fills a node with tasks of \
             {}, and gives it up if they end in the middle of a core; {}.",
            counted(submission.cpus_per_task(), "CPU"),
            each(&|_, node| {
                let threads = submission.threads(node);
                Some(format!("{} CPUs, {threads} to a core", node.usable_cores().len() * threads))
            })
        )),
        FitLimit::TasksPerSocket => {
            let steps = if job.gpus.is_some() {
                " With GPUs, a node's tasks must also be a multiple of that."
            } else {
                ""
            };
            let tasks = job.tasks_per_socket.unwrap_or(0);
            let sockets = each(&|_, node| Some(counted(node.sockets, "socket")));
            Rule::TasksPerSocket.says(format!(
                "{needs}, but --ntasks-per-socket={tasks} allows only {} on a socket; \
                 {sockets}.{steps}",
                counted(tasks, "task")
            ))
        }
        FitLimit::SpecialisedCores => Rule::NodeLayout.says(format!(
            "{needs}; {}.",
            each(&|_, node| {
                let kept = node.specialised_cores.len();
                let left = node.usable_cores().len() * submission.threads(node);
                (kept > 0).then(|| {
                    format!(
                        "{} kept for the system (CoreSpecCount or CpuSpecList), which leaves \
                         {left} CPUs",
                        counted(kept, "core")
                    )
                })
            })
        )),
        FitLimit::RestrictedCores => Rule::RestrictedCores.says(format!(
            "{needs}; {}.",
            each(&|_, node| {
                let cores = node.restricted.cores.len();
                let each = node.restricted.per_gpu;
                (each > 0).then(|| {
                    format!(
                        "{cores} of {} cores kept for GPU work, of which a job gets {each} for \
                         each of its GPUs",
                        node.core_count()
                    )
                })
            })
        )),
        FitLimit::PartitionCpus => {
            let caps = cpu_caps(partition);
            Rule::PartitionLimits.says(format!(
                "{needs}{}, and partition {} has {caps}.",
                if submission.counts_every_cpu() { ", exclusively" } else { "" },
                partition.name
            ))
        }
        FitLimit::Gres => Rule::CountedGres.says(format!(
            "it needs {} on each node; {}.",
            listed(&job.gres),
            each(&|id, _| {
                let most = |wanted: &Gres| Gres {
                    count: submission.most_gres(id, wanted),
                    ..wanted.clone()
                };
                let there = listed(job.gres.iter().map(most).filter(|most| most.count > 0));
                Some(if there.is_empty() {
                    "none".into()
                } else {
                    format!("at most {there} for one job")
                })
            })
        )),
        FitLimit::SharedGpu => Rule::CountedGres
            .says("a job gets its shards, or its part under MPS, from a single GPU."),
        FitLimit::Topology => outside_topology(cluster, &nodes),
        FitLimit::Span => {
            let count = submission.node_range().0;
            let rule = cluster.network(partition).rule();
            Rule::TopologySpan.says(format!(
                "its {count} nodes must be {rule}, and no such {count} are open to it."
            ))
        }
        FitLimit::ReservationNodes | FitLimit::ReservationShare => {
            own_reservation(submission, &needs)
        }
        FitLimit::StandingReservations | FitLimit::NextReservations => {
            other_reservations(submission, &nodes, limit, &needs)
        }
        FitLimit::NodeState => Rule::NodeState.says(format!(
            "it waits for nodes to come back: {}.",
            each(&|_, node| (!node.available)
                .then(|| format!("the state {}", node.describe_state())))
        )),
    }
}

fn outside_topology(cluster: &Cluster, nodes: &[NodeId]) -> Warning {
    let outside = nodes.iter().copied().filter(|&node| cluster.nodes[node].outside_topology);
    let remedy = if cluster.release.updates_node_topology() {
        "`scontrol update NodeName=NODE Topology=default:SWITCH` attaches it"
    } else if cluster.release.lists_dynamic_nodes_in_topology() {
        "Add it to topology.conf and reconfigure"
    } else {
        "On this release, only a restart without TopologyPlugin helps"
    };
    Rule::NodeOutsideTopology.says(format!(
        "{} would suit the job, but is under no switch of the topology, so it does not get the \
         job even while it is idle. {remedy}.",
        cluster.nodes.hostlist(outside)
    ))
}

fn other_reservations(
    submission: &Submission<'_>,
    nodes: &[NodeId],
    limit: FitLimit,
    needs: &str,
) -> Warning {
    let cluster = submission.cluster;
    let mut by_name = BTreeMap::<&str, (&Reservation, Vec<NodeId>)>::new();
    for &node in nodes {
        for (reservation, _) in submission.reservations_in_the_way(node, limit) {
            by_name.entry(&reservation.name).or_insert((reservation, Vec::new())).1.push(node);
        }
    }
    let in_the_way = by_name
        .into_values()
        .sorted_by_key(|(reservation, _)| reservation.schedule.start)
        .collect_vec();
    let describe = |(reservation, nodes): &(&Reservation, Vec<NodeId>)| {
        let part = if reservation.is_whole() { "" } else { "part of " };
        let nodes = cluster.nodes.hostlist(nodes.iter().copied());
        let when = reservation.say_when(&cluster.clock);
        format!("{} on {part}{nodes} ({when})", reservation.name)
    };
    let named = in_the_way.iter().take(MAX_NAMED).map(describe).join(", ");
    let outcome = if limit == FitLimit::NextReservations {
        "It cannot start until that is over"
    } else {
        "No wait gets past that"
    };
    let start = submission.schedule().start;
    if in_the_way.iter().any(|(reservation, _)| reservation.schedule.start > start) {
        return Rule::TimeLimitMeetsReservation.says(format!(
            "with a time limit of {}, it would run into {named}. {outcome}.",
            submission.time_limit()
        ));
    }
    if let Some(own) = submission.reservation() {
        return Rule::OverlapAndMaint.says(format!(
            "{needs}, and {named} keeps the jobs of {} off too. {outcome}.",
            own.name
        ));
    }
    let exclusive = if submission.is_exclusive() {
        " An exclusive job stays off any node with a reservation."
    } else {
        ""
    };
    Rule::TimeOverlap
        .says(format!("{needs}, and too little is left beside {named}.{exclusive} {outcome}."))
}

fn features(submission: &Submission<'_>, needs: &str) -> Warning {
    let Submission { cluster, job, partition } = *submission;
    let constraint = job.constraint.as_ref().map(ToString::to_string).unwrap_or_default();
    let absent = absent_features(cluster, job).join(" or ");
    if absent.is_empty() {
        let nodes = partition.nodes.iter().filter(|&node| {
            job.constraint
                .iter()
                .all(|constraint| constraint.is_met_by(&cluster.nodes[node].features))
        });
        let nodes = nodes.collect_vec();
        let rule = if nodes.is_empty() { Rule::AbsentFeature } else { Rule::JobShape };
        return rule.says(format!("{needs} with {constraint}, and {}.", has(submission, &nodes)));
    }
    let gpus = if job.gpus.is_some() { " Its GPUs must be in gres.conf before that." } else { "" };
    let room = if cluster.settings.all_nodes_listed {
        " That needs a higher MaxNodeCount in slurm.conf first."
    } else {
        ""
    };
    let remedy = "To let such jobs wait for a dynamic node, give it a placeholder: `scontrol \
                  create NodeName=NODE ... State=CLOUD`, set down until `slurmd -Z` registers.";
    Rule::AbsentFeature.says(format!("no node has the feature {absent}. {remedy}{room}{gpus}"))
}

fn memory(submission: &Submission<'_>, nodes: &[NodeId], limit: FitLimit, needs: &str) -> Warning {
    let cluster = submission.cluster;
    let (per, size) = submission.memory().unwrap_or((Per::Node, Default::default()));
    let default = match per {
        Per::Cpu => "DefMemPerCPU",
        Per::Gpu => "DefMemPerGPU",
        _ => "DefMemPerNode",
    };
    let asked = format!(
        "{}={}",
        if submission.job.memory.is_some() { JobLine::memory_option(per) } else { default },
        size.0
    );
    if limit == FitLimit::Exclusive {
        let charged = by_kind(cluster, nodes, |_, node| {
            let (count, unit) = if per == Per::Gpu {
                (node.gpus.len(), "GPU")
            } else {
                (node.usable_cores().len() * submission.threads(node), "CPU")
            };
            let usable = node.usable_memory().0;
            let most = node.usable_memory().0.checked_div(count as u64)?;
            Some(format!(
                "{} and {usable} MB, so it comes to {} MB, and {most} is the most that runs",
                counted(count, unit),
                size.times(count).0
            ))
        });
        return Rule::ExclusiveMultipliesMemory.says(format!(
            "an exclusive job is charged {asked} for the whole node, whatever its tasks: \
             {charged}."
        ));
    }
    let memory =
        by_kind(cluster, nodes, |_, node| Some(format!("{} MB for jobs", node.usable_memory().0)));
    let more_cpus = match submission.max_memory() {
        Some(MemoryDefault::PerCpu(most)) => {
            format!(" MaxMemPerCPU={} makes it take a CPU for each such amount.", most.0)
        }
        _ => String::new(),
    };
    let by_socket =
        nodes.iter().any(|&node| submission.cores_of_paid_sockets(&cluster.nodes[node]).is_some());
    let sockets = if by_socket {
        " CR_Socket charges it for every CPU of each socket that it touches."
    } else {
        ""
    };
    Rule::JobShape.says(format!("{needs}, with {asked}; {memory}.{more_cpus}{sockets}"))
}

fn own_reservation(submission: &Submission<'_>, needs: &str) -> Warning {
    let Submission { cluster, partition, .. } = *submission;
    let Some(own) = submission.reservation() else { return Rule::OwnerConfinement.says(needs) };
    if !own.nodes.iter().any(|&node| partition.nodes.contains(node)) {
        let nodes = cluster.nodes.hostlist(own.nodes.iter().copied());
        return Rule::PartitionIsALabel.says(format!(
            "the job goes to partition {}, which has none of the nodes of {}, {nodes}.",
            partition.name, own.name
        ));
    }
    let held = by_kind(cluster, &own.nodes, |id, node| {
        let (_, Holding { cores, gpus }) =
            cluster.estimate_on(id).find(|(held, _)| held.name == own.name)?;
        Some(format!(
            "{} and {} in it",
            counted(cores.len() * submission.threads(node), "CPU"),
            counted(gpus.len(), "GPU")
        ))
    });
    let exclusive = if submission.is_exclusive() && !own.is_whole() {
        " An exclusive job needs the whole node."
    } else {
        ""
    };
    Rule::OwnerConfinement.says(format!(
        "{needs}, and a job is kept to its reservation, {}: {held}.{exclusive}",
        own.name
    ))
}

/// Writes a partition's caps on CPUs as slurm.conf has them.
pub(crate) fn cpu_caps(partition: &Partition) -> String {
    let caps = [
        ("MaxCPUsPerNode", partition.limits.cpus_per_node),
        ("MaxCPUsPerSocket", partition.limits.cpus_per_socket),
    ];
    listed(caps.into_iter().filter_map(|(key, cap)| Some(format!("{key}={}", cap?))))
}
