//! Where a reservation is not what its command seems to ask for.

use indexmap::IndexMap;
use itertools::Itertools;

use super::case::Case;
use crate::cluster::{
    Cluster, Consumable, Flag, Gres, Holding, Network, NodeId, Rule, Schedule, Sharing, Warning,
};
use crate::command::{Length, ReservationLine, Spelling};
use crate::controller::{
    self, Controller, Grant, Obstacle, Obstacles, Share, describe_jobs, has_unknown_socket_order,
};
use crate::plan::gpu_enforcement;
use crate::wording::counted;

/// Returns the warnings that follow from the line alone, and so hold for a refusal too.
pub(super) fn of_line(case: &Case<'_>) -> Vec<Warning> {
    let line = case.line;
    let spec = case.spec;
    let mut found = Vec::new();
    let mut warn = |rule: Rule, message: String| found.push(rule.says(message));
    let idle = line.tres.iter().flat_map(|tres| &tres.idle).join(" and ");
    if let Some(memory) = line
        .tres
        .as_ref()
        .and_then(|tres| tres.memory)
        .filter(|_| !spec.is_whole() || !idle.is_empty() || line.cores.is_empty())
    {
        let effect = if spec.is_whole() {
            ""
        } else {
            ", so other users' jobs can still take that memory. A partition QOS that caps theirs \
             (GrpTRES=mem=) prevents it"
        };
        warn(Rule::MemoryNotHeld, format!("mem={memory} is accepted and dropped{effect}."));
    }
    let read_past =
        if idle.is_empty() { String::new() } else { format!("Slurm reads past {idle}. ") };
    let all = format!(
        "{read_past}With no cores and no GPUs named, it reserves whole nodes, with all their \
         cores and GPUs."
    );
    if spec.is_whole()
        && !spec.is_without_nodes()
        && (line.tres.is_some() || !line.cores.is_empty())
    {
        warn(Rule::NothingMeansAll, all);
    }
    let has_gpus = case.pool.iter().any(|&node| !case.cluster.nodes[node].gpus.is_empty());
    let none = format!("{read_past}It holds no GPU, so anyone's job can still take them all.");
    if has_gpus
        && spec.gpus.is_empty()
        && !spec.is_whole()
        && !spec.gres.iter().any(Gres::shares_gpus)
    {
        warn(Rule::NoGpusHeld, none);
    }
    let release = case.cluster.release;
    let is_per_node = spec.spelling == Some(Spelling::PerNode);
    let effect = if !release.raises_cores_for_gpus() {
        "only one core"
    } else if is_per_node {
        "only one core on each socket that it uses"
    } else {
        "all free cores of the GPUs' sockets"
    };
    if spec.cores.is_empty() && !spec.gpus.is_empty() {
        warn(Rule::NoCoreCount, format!("without CoreCnt=, it takes {effect}."));
    }
    let is_total = spec.cores_per_node().is_none() && spec.cores.len() < 2 && !spec.is_whole();
    if is_total && spec.least_nodes() > 1 && release.has_tres_per_node() {
        let uneven = if release.has_cores_per_node() {
            "TRES= and CoreCnt= are totals, split unevenly over the nodes. TRESPerNode= with cpu= \
             gives each the same."
                .into()
        } else {
            format!(
                "on Slurm {release}, cores are a total even beside TRESPerNode=, and can be split \
                 unevenly over the nodes."
            )
        };
        warn(Rule::MultiNode, uneven);
    }
    if is_per_node && release.crashes_after_tres_per_node() {
        let message = format!(
            "scontrol {release} crashes after TRESPerNode=, whatever the controller has done. \
             Look at the reservation, and not at the exit status."
        );
        warn(Rule::ScontrolCrashes, message);
    }
    if !spec.gpus.is_empty() && has_unknown_socket_order(case.cluster, case.pool) {
        let message =
            format!("Slurm {release} tries sockets in no reliable order, so it can take others.");
        warn(Rule::SocketOrder, message);
    }
    let ignored =
        line.node_count.filter(|&count| !spec.nodes.is_empty() && count != spec.nodes.len());
    if ignored.is_some() {
        warn(Rule::MultiNode, "NodeCnt= is ignored beside Nodes=.".into());
    }
    let threads =
        case.pool.iter().map(|&node| case.cluster.nodes[node].cpus_per_core()).max().unwrap_or(1);
    let as_cpus = line.tres.as_ref().and_then(|tres| tres.cores).filter(|_| threads > 1);
    if as_cpus.is_some() {
        warn(
            Rule::CoresNotCpus,
            format!("cpu= counts cores, and each has up to {threads} CPUs here."),
        );
    }
    if spec.has(Flag::TimeFloat) {
        let ahead = spec.schedule.start.max(case.cluster.now()).since(case.cluster.now());
        let message = format!(
            "it always lies {ahead} ahead and admits no job, so no job with a longer time limit \
             starts on what it holds."
        );
        warn(Rule::TimeFloat, message);
    }
    if let Some(gres) = spec.gres.iter().find(|gres| gres.shares_gpus() && spec.gpus.is_empty()) {
        let message =
            format!("it holds {gres} but no GPU, so a job for whole GPUs still takes the device.");
        warn(Rule::SharedGpus, message);
    }
    if has_unknown_cores(case) && !is_per_node {
        let message = "beside a generic resource, TRES= can take more cores than it names.";
        warn(Rule::TresRoundsUp, message.into());
    }
    found.extend(controller::access::warnings(case.cluster, line));
    found.extend(controller::overnight_recurrence(case.cluster, &spec.schedule));
    found.extend(untyped(case));
    found.extend(of_duration(case.cluster, line, &spec.schedule));
    found
}

pub(in crate::explain) fn of_duration(
    cluster: &Cluster,
    line: &ReservationLine,
    schedule: &Schedule,
) -> Option<Warning> {
    line.duration.filter(|(_, length)| *length == Length::Infinite).map(|_| {
        let end = cluster.clock.say(schedule.end);
        Rule::InfiniteIsAYear.says(format!(
            "infinite is 365 days, so it ends {end} and its jobs are killed. EndTime=2099-12-31 \
             lasts."
        ))
    })
}

/// Whether other generic resources than GPUs bear on the cores. Shards draw them to their GPU's
/// socket, and older releases round them up as they do beside GPUs. Neither is modelled.
pub(super) fn has_unknown_cores(case: &Case<'_>) -> bool {
    let in_tres = case.line.tres.as_ref().and_then(|tres| tres.cores);
    let names_cores = in_tres.is_some() || !case.line.cores.is_empty();
    let may_round_up = !case.cluster.release.caps_tasks_at_request() || !names_cores;
    case.spec.gpus.is_empty()
        && case.spec.gres.iter().any(|gres| may_round_up || gres.shares_gpus())
}

/// A hold stops only the jobs that are spelled like it.
fn untyped(case: &Case<'_>) -> Option<Warning> {
    let gpus = &case.spec.gpus;
    let release = case.cluster.release;
    let (typed, plain): (Vec<_>, Vec<_>) = gpus.iter().partition(|gpus| gpus.kind.is_named());
    let kinds = case
        .pool
        .iter()
        .flat_map(|&node| case.cluster.nodes[node].gpu_types())
        .filter(|kind| kind.is_named());
    let kinds = kinds.unique().map(|kind| format!("gpu:{kind}")).join(" or ");
    match (typed.as_slice(), plain.as_slice()) {
        ([], [_]) if !kinds.is_empty() => {
            let owner = if release.confines_owner_to_gpus() {
                ", while such a job of the owner's pends"
            } else {
                ""
            };
            Some(Rule::TypedAndUntyped.says(format!(
                "gres/gpu without a type does not stop other users' jobs that ask for \
                 {kinds}{owner}. Name the type."
            )))
        }
        ([_, ..], []) => Some(Rule::TypedAndUntyped.says(format!(
            "on Slurm {release}, a GPU type alone does not stop other users' jobs that ask for \
             just gpu. Add gres/gpu={}.",
            case.asked_gpus()
        ))),
        _ => None,
    }
}

/// A refused request for whole nodes would still double-book them, once whatever refuses it is
/// gone.
pub(super) fn of_refusal(case: &Case<'_>) -> Vec<Warning> {
    let on_node = |&id: &NodeId| {
        let node = &case.cluster.nodes[id];
        let all = Holding { cores: node.all_cores(), gpus: node.all_gpus() };
        let clashes =
            double_bookings(case.controller, case.cluster, id, "", &case.spec.schedule, &all)
                .into_iter();
        clashes.filter(|clash| clash.rule == Rule::WholeOverPartial).map(move |clash| (id, clash))
    };
    by_nodes(case, case.spec.nodes.iter().filter(|_| case.spec.is_whole()).flat_map(on_node))
        .collect()
}

/// One warning for each message, with its nodes folded.
fn by_nodes(
    case: &Case<'_>,
    warnings: impl Iterator<Item = (NodeId, Warning)>,
) -> impl Iterator<Item = Warning> {
    let mut by_message: IndexMap<Warning, Vec<NodeId>> = IndexMap::new();
    for (node, warning) in warnings {
        by_message.entry(warning).or_default().push(node);
    }
    by_message.into_iter().map(|(warning, nodes)| {
        warning.rule.says(format!("on {}, {}", case.hostlist(nodes), warning.message))
    })
}

/// Returns the warnings that follow from what the reservation gets.
pub(super) fn of_grant(case: &Case<'_>, grant: &Grant) -> Vec<Warning> {
    // No real reservation can have this name.
    const NAME: &str = "";
    let mut booked = [case.controller.clone()];
    booked[0].book(NAME, case.spec, grant.clone());

    let on_each = grant.iter().flat_map(|(node, share)| {
        let others = double_bookings(
            case.controller,
            case.cluster,
            *node,
            NAME,
            &case.spec.schedule,
            &share.holding,
        );
        let leak = gpu_enforcement(case.cluster, *node, NAME, &booked)
            .1
            .filter(|_| untyped(case).is_none());
        on_node(case, *node, share)
            .into_iter()
            .chain(others)
            .chain(leak)
            .map(|warning| (*node, warning))
    });
    let with_gpus = grant.iter().filter(|_| !case.spec.gpus.is_empty()).map(|(node, _)| *node);
    let general = [
        other_amounts(case, grant),
        other_node_order(case),
        case.cluster.assumed_affinity(with_gpus),
    ];
    general.into_iter().flatten().chain(by_nodes(case, on_each)).collect()
}

/// Warns if it holds other amounts than it asks for, and finds the setting that is to blame.
fn other_amounts(case: &Case<'_>, grant: &Grant) -> Option<Warning> {
    let totals = |grant: &Grant| {
        grant.iter().fold((0, 0), |(cores, gpus), (_, share)| {
            (cores + share.holding.cores.len(), gpus + share.holding.gpus.len())
        })
    };
    let spec = case.spec;
    let nodes = if spec.spelling == Some(Spelling::PerNode) { grant.len() } else { 1 };
    let held = totals(grant);
    let asked = (spec.total_cores(), case.asked_gpus() * nodes);
    let as_asked = |(cores, gpus): (usize, usize)| {
        asked.0.is_none_or(|asked| asked == cores) && gpus == asked.1
    };
    if grant.len() < spec.least_nodes() {
        let held = counted(grant.len(), "node");
        let asked = spec.least_nodes();
        return Some(Rule::CoresOnly.says(format!(
            "it holds {held} where it asks for {asked}: this release leaves out those that it \
             cannot use."
        )));
    }
    if spec.is_whole() || as_asked(held) {
        return None;
    }
    let suspects = [
        (Obstacle::DefCpuPerGpu, Rule::DefCpuPerGpu, "DefCpuPerGPU sets the cores for each GPU"),
        (
            Obstacle::PartitionLimits,
            Rule::PartitionLimits,
            "the partition's OverSubscribe=EXCLUSIVE takes all cores",
        ),
        (
            Obstacle::RestrictedCores,
            Rule::RestrictedCores,
            "RestrictedCoresPerGPU ties cores and GPUs together",
        ),
        (Obstacle::DefaultMemory, Rule::DefaultMemory, "the default memory for more is not free"),
    ];
    let helps = |obstacle: Obstacle| {
        case.controller
            .considering_only(Obstacles::ALL.without(obstacle))
            .admit(spec)
            .is_ok_and(|grant| as_asked(totals(&grant)))
    };
    let partition = case.controller.partition_of(spec).ok()?;
    let sockets: usize = grant
        .iter()
        .map(|(node, share)| case.cluster.nodes[*node].sockets_of(&share.holding.cores).len())
        .sum();
    let (rule, reason) = match suspects.into_iter().find(|(obstacle, ..)| helps(*obstacle)) {
        Some((_, rule, reason)) => (rule, reason),
        None if case.cluster.consumable(Some(partition)) == Consumable::Socket => {
            (Rule::CoresNotCpus, "CR_Socket gives whole sockets")
        }

        None if held.0 == sockets => {
            (Rule::NodeLayout, "it takes a core on each socket that it uses")
        }
        None if grant.len() > 1 => (Rule::MultiNode, "each node is sized on its own"),
        None => (
            Rule::TresRoundsUp,
            "TRES= takes all free cores of its sockets unless they divide evenly among the GPUs",
        ),
    };
    let amounts = |cores: Option<usize>, gpus: usize| {
        (gpus > 0)
            .then(|| counted(gpus, "GPU"))
            .into_iter()
            .chain(cores.map(|cores| counted(cores, "core")))
            .join(" and ")
    };
    Some(rule.says(format!(
        "it holds {} where it asks for {}: {reason}.",
        amounts(Some(held.0), held.1),
        amounts(asked.0, asked.1)
    )))
}

/// Warns of settings under which the controller walks the nodes in an order that is not modelled.
pub(super) fn other_node_order(case: &Case<'_>) -> Option<Warning> {
    let settings = &case.cluster.settings;
    let release = case.cluster.release;
    if case.spec.overruns() {
        return Some(Rule::CoresOnly.says(format!(
            "without Nodes=, Slurm {release} can hold more cores and nodes than these."
        )));
    }
    let by_load = settings.has_parameter("cr_lln")
        || case.controller.partition_of(case.spec).is_ok_and(|partition| partition.least_loaded);
    let is_first_fit = case.spec.node_count == Some(1) && case.cluster.release.takes_first_node();
    let has_own_topology = case
        .controller
        .partition_of(case.spec)
        .is_ok_and(|partition| !matches!(case.cluster.network(partition), Network::Flat));
    let setting = by_load
        .then_some("LLN")
        .or(settings.topology.as_deref())
        .or(has_own_topology.then_some("a topology"))
        .filter(|_| case.spec.nodes.is_empty() && !is_first_fit)?;
    Some(Rule::NodeChoice.says(format!(
        "with {setting}, Slurm may choose other nodes than these. Nodes= leaves it no choice."
    )))
}

fn on_node(case: &Case<'_>, id: NodeId, share: &Share) -> Vec<Warning> {
    let cluster = case.cluster;
    let spec = case.spec;
    let node = &case.cluster.nodes[id];
    let holding = &share.holding;
    let mut found = Vec::new();
    let mut warn = |rule: Rule, message: String| found.push(rule.says(message));
    let running = cluster.jobs_on(id).filter(|(job, _)| job.end > spec.schedule.start);
    let inside = running
        .filter(|(_, used)| used.cores.meets(&holding.cores) || used.gpus.meets(&holding.gpus));
    let jobs = describe_jobs(inside.map(|(job, _)| job), &cluster.clock);
    let rule = if spec.has(Flag::IgnoreJobs) { Rule::IgnoreJobs } else { Rule::OldAdmission };
    if !jobs.is_empty() {
        warn(rule, format!("part of it stays in use by {jobs}, so the owner waits for that."));
    }
    if !node.available {
        warn(Rule::NodeState, format!("no job can run while the node is {}.", node.state));
    }
    if spec.is_whole() {
        return found;
    }
    let gpus = node
        .socket_ids()
        .map(|socket| node.gpus_on(socket).within(&holding.gpus).len())
        .join(" + ");
    let split = format!(
        "some GPUs lack their share of cores on their own socket (GPUs {gpus}, cores {}).",
        node.split(&holding.cores).iter().join(" + ")
    );
    if !node.is_local(&holding.cores, &holding.gpus) {
        warn(Rule::SplitSockets, split);
    }
    let stranded = node.stranded_gpus(&holding.cores, &holding.gpus);
    if stranded > 0 {
        warn(
            Rule::StrandedGpus,
            format!(
                "it leaves {} without an unreserved core nearby to drive each.",
                counted(stranded, "unreserved GPU")
            ),
        );
    }
    if let Ok(partition) = case.controller.partition_of(spec) {
        let lacks = format!(
            "the owner's jobs fail without -p, since they are sent to partition {}, which lacks \
             the node.",
            partition.name
        );
        if !partition.nodes.contains(id) {
            warn(Rule::PartitionIsALabel, lacks);
        }
    }
    for partition in cluster
        .partitions
        .iter()
        .filter(|partition| partition.nodes.contains(id) && partition.sharing == Sharing::Force)
    {
        let shared = format!(
            "partition {} lets {} of the owner's jobs share each core.",
            partition.name, partition.jobs_per_core
        );
        if partition.jobs_per_core > 1 {
            warn(Rule::OversubscribeInside, shared);
        }
    }
    found
}

/// Warns of each reservation other than `name` that holds some of the same ids at the same time.
pub(in crate::explain) fn double_bookings(
    controller: &Controller<'_>,
    cluster: &Cluster,
    node: NodeId,
    name: &str,
    schedule: &Schedule,
    holding: &Holding,
) -> Vec<Warning> {
    let others = controller
        .bookings(node)
        .filter(|other| other.name != name && other.schedule.overlaps(schedule, &cluster.clock));
    let clashes = others.filter(|other| other.share.holding.meets(holding)).map(|other| {
        let theirs = &other.share.holding;
        let when = cluster.clock.say_schedule(&other.schedule);
        if other.flags.contains(&Flag::Maintenance) {
            return Rule::OverlapAndMaint.says(format!(
                "it lasts across the maintenance {} ({when}), during which its jobs cannot run.",
                other.name
            ));
        }
        let shared = [
            (theirs.gpus.within(&holding.gpus).len(), "GPU"),
            (theirs.cores.within(&holding.cores).len(), "core"),
        ];
        let shared = shared
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, noun)| counted(count, noun))
            .join(" and ");
        let is_whole = holding.cores.len() == cluster.nodes[node].core_count();
        let rule =
            if is_whole && !other.whole { Rule::WholeOverPartial } else { Rule::DoubleBooked };
        rule.says(format!(
            "it double-books {shared} that {} holds ({when}), and Slurm does not say so.",
            other.name
        ))
    });
    clashes.collect()
}
