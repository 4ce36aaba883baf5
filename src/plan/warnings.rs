//! What an admin should know before relying on a result.

use indexmap::IndexMap;
use itertools::Itertools;

use super::outcome::{by_node, stranded_gpus};
use super::{Outcome, OwnerJob, Placed, Placement, Plan, owner};
use crate::cluster::{Cluster, Flag, NodeId, Rule, Sharing, Warning};
use crate::controller::{describe_jobs, overnight_recurrence};
use crate::request::{Batch, Length, Problem};
use crate::wording::{counted, listed};

pub(super) fn of_plan(problem: &Problem<'_>, batch: &Batch, plan: &Plan) -> Vec<Warning> {
    let mut warnings = about(problem, &plan.outcome);
    warnings.extend(of_names(problem.cluster, &plan.owner_jobs));
    warnings.extend(of_requests(problem.cluster, batch));
    let choices =
        batch.requests.iter().filter_map(|one| one.shape.gpus.as_ref()?.choice.as_deref());
    let assumed = choices.flat_map(|choice| &choice.assumptions).unique();
    warnings.extend(assumed.map(|assumption| Rule::GpuMemory.says(assumption)));
    warnings
}

fn of_requests(cluster: &Cluster, batch: &Batch) -> Vec<Warning> {
    let requests = || batch.requests.iter();
    let purged = requests()
        .filter(|one| one.flags.contains(&Flag::PurgeComp) && one.length == Length::Permanent);
    let purged = listed(purged.map(|request| &request.name));
    let labelled =
        requests().filter(|request| request.label.remark.is_some() || request.label.set.is_some());
    let labelled =
        listed(labelled.filter(|_| !cluster.release.has_comments()).map(|request| &request.name));
    let purge = "not permanent after all, since purge_comp makes Slurm delete a reservation once \
                 it has had no job for five minutes.";
    let comments = format!(
        "Slurm {} has no comments, so `comment` and `set` are not recorded.",
        cluster.release
    );
    let found = [(Rule::PurgeComp, purged, purge), (Rule::NoComments, labelled, &comments)];
    let found = found.into_iter().filter(|(_, names, _)| !names.is_empty());
    found.map(|(rule, names, message)| rule.says(format!("{names}: {message}"))).collect()
}

pub(super) fn about(problem: &Problem<'_>, outcome: &Outcome) -> Vec<Warning> {
    let cluster = problem.cluster;
    let release = problem.cluster.release;
    let mut warnings = Vec::new();
    if !release.is_verified() {
        warnings.push(Rule::UnverifiedRelease.says(release.caveat()));
    }
    warnings.extend(problem.demands.iter().filter_map(|demand| {
        let warning = overnight_recurrence(cluster, &demand.schedule)?;
        Some(warning.rule.says(format!("{}: {}", demand.name(), warning.message)))
    }));
    let with_gpus = problem
        .demands
        .iter()
        .filter(|demand| demand.shape.gpus.is_some() && !demand.shape.whole_node);
    let names = with_gpus.map(|demand| demand.name()).join(", ");
    if !release.reserves_gpus() && !names.is_empty() {
        let remedy = "Reserve whole nodes, or upgrade to 23.11 or later.";
        warnings.push(
            Rule::CoresOnly.says(format!("{names}: Slurm {release} cannot reserve GPUs. {remedy}")),
        );
    }
    let nodes = match outcome {
        Outcome::Placed(placed) => {
            warnings.extend(of_placements(cluster, placed));
            warnings.extend(of_commands(placed));
            warnings.extend(of_sockets(problem, placed));
            placed
                .placements
                .iter()
                .filter(|placement| !placement.whole_node && !placement.holding.gpus.is_empty())
                .map(|placement| placement.node)
                .collect_vec()
        }
        Outcome::Infeasible { conflict, .. } => {
            let by_socket = conflict
                .supplies
                .iter()
                .filter(|supply| supply.stocks.iter().any(|(_, stock)| !stock.sockets.is_empty()));
            by_socket.flat_map(|supply| supply.nodes.iter().copied()).collect()
        }
        Outcome::Unknown { .. } => Vec::new(),
    };
    warnings.extend(cluster.assumed_affinity(nodes));
    warnings
}

/// Without slurmdbd, nothing that Slurm shows says who exists.
fn of_names(cluster: &Cluster, jobs: &[OwnerJob]) -> Option<Warning> {
    let names = listed(jobs.iter().flat_map(|job| &job.not_checked).unique());
    let message = format!(
        "the site has no slurmdbd, so accounts, QOS and the spelling of {names} were not checked."
    );
    (cluster.settings.has_slurmdbd == Some(false) && !names.is_empty())
        .then(|| Rule::AccessUnknown.says(message))
}

fn of_sockets(problem: &Problem<'_>, placed: &Placed) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for demand in problem.demands.iter().filter(|one| !one.shape.whole_node && !one.is_total()) {
        let name = demand.name();
        let asked = demand.shape.cores;
        let own = placed.placements.iter().filter(|placement| placement.request == name);
        let held = own.map(|placement| placement.holding.cores.len()).max().unwrap_or(0);
        if held > asked {
            warnings.push(Rule::CoresNotCpus.says(format!(
                "{name}: CR_Socket holds whole sockets, so it takes {held} cores for {asked}."
            )));
        }
    }
    warnings
}

/// One warning for each request and message, with its nodes folded.
fn of_placements(cluster: &Cluster, placed: &Placed) -> Vec<Warning> {
    let mut folded: IndexMap<(&str, Warning), Vec<NodeId>> = IndexMap::new();
    let by_node = by_node(&placed.placements);
    for own in placed.placements.chunk_by(|one, other| one.entry() == other.entry()) {
        let is_even = own.iter().filter_map(|made| made.memory).all_equal();
        for placement in own {
            for warning in of_placement(cluster, placement, is_even, &by_node[&placement.node]) {
                folded.entry((placement.entry(), warning)).or_default().push(placement.node);
            }
        }
    }
    let prefixed = |((request, warning), nodes): ((&str, Warning), Vec<NodeId>)| {
        warning.rule.says(format!(
            "{request} on {}: {}",
            cluster.nodes.hostlist(nodes.into_iter().sorted().dedup()),
            warning.message
        ))
    };
    folded.into_iter().map(prefixed).collect()
}

/// `here` are all the placements on its node. Unless its entry `is_even`, its memory differs by
/// node.
fn of_placement(
    cluster: &Cluster,
    placement: &Placement,
    is_even: bool,
    here: &[&Placement],
) -> Vec<Warning> {
    let node = &cluster.nodes[placement.node];
    let clock = &cluster.clock;
    let mut warnings = Vec::from_iter(placement.leak.clone());
    warnings.extend(owner::warnings(cluster, placement));
    if let Some(memory) = placement.memory.filter(|_| !placement.whole_node) {
        let memory = if is_even { memory.to_string() } else { "budget".into() };
        let record = if cluster.release.has_comments() {
            ""
        } else {
            " This release has no comment to record it in, so later plans will not see it."
        };
        let message = format!(
            "Slurm does not hold memory, so other jobs can still take the {memory}. A QOS that \
             caps their memory prevents that.{record}"
        );
        warnings.push(Rule::MemoryNotHeld.says(message));
    }
    if placement.split {
        let counts = node
            .socket_ids()
            .map(|socket| node.gpus_on(socket).within(&placement.holding.gpus).len())
            .join(" + ");
        let cores = node.split(&placement.holding.cores).iter().join(" + ");
        let message = format!(
            "some GPUs may lack their share of cores on their own socket (GPUs {counts}, cores \
             {cores})."
        );
        warnings.push(Rule::SplitSockets.says(message));
    }
    let is_pulled = placement.whole_from > placement.schedule.start.max(clock.now);
    if is_pulled && owner::in_the_way(cluster, placement).next().is_some() {
        let until = clock.say(placement.whole_from);
        let locked =
            if placement.schedule.start > clock.now { "from its start" } else { "at once" };
        let message = match owner::when_usable(cluster, &[placement]) {
            Some(when) => format!("others are locked out {locked}, and {when}."),
            None => format!(
                "others are locked out {locked}, but running jobs keep part of it until \
                 {until}{}: {}.",
                if placement.whole_from < placement.schedule.end {
                    ""
                } else {
                    ", which is after its end"
                },
                describe_jobs(owner::in_the_way(cluster, placement), clock),
            ),
        };
        warnings.push(Rule::PullForward.says(message));
    }
    if placement.existing {
        return warnings;
    }
    let maintenance =
        cluster.reservations_on(placement.node).filter(|held| held.has(Flag::Maintenance));
    for held in maintenance.filter(|held| held.schedule.overlaps(&placement.schedule, clock)) {
        let message = format!(
            "it lasts across the maintenance {} ({}), during which its jobs cannot run.",
            held.name,
            held.say_when(clock)
        );
        warnings.push(Rule::OverlapAndMaint.says(message));
    }
    let homes =
        cluster.partitions.iter().filter(|partition| partition.nodes.contains(placement.node));
    for partition in
        homes.filter(|partition| partition.sharing == Sharing::Force && partition.jobs_per_core > 1)
    {
        let message = format!(
            "partition {} lets {} of the owner's jobs share each core.",
            partition.name, partition.jobs_per_core
        );
        warnings.push(Rule::OversubscribeInside.says(message));
    }
    let stranded = stranded_by(cluster, placement, here);
    if stranded > 0 {
        let message = match placement.locks_gpus {
            true => format!("it asks for no GPU, and locks all {stranded} of the node."),
            false => {
                format!(
                    "it leaves {} without an unreserved core nearby to drive each.",
                    counted(stranded, "unreserved GPU")
                )
            }
        };
        warnings.push(Rule::StrandedGpus.says(message));
    }
    warnings
}

/// How many more GPUs are stranded on the node with this placement than without it.
fn stranded_by(cluster: &Cluster, placement: &Placement, here: &[&Placement]) -> usize {
    let new = here.iter().copied().filter(|other| !other.existing);
    let node = placement.node;
    let instant = placement.schedule.start;
    let with = stranded_gpus(cluster, node, instant, new.clone());
    if with == 0 {
        return 0;
    }
    let others = new.filter(|other| other.request != placement.request);
    with.saturating_sub(stranded_gpus(cluster, node, instant, others))
}

fn of_commands(placed: &Placed) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for made in placed.steps.iter().filter_map(|step| step.read_back.as_ref()) {
        let name = &made.name;
        if let Some(scratch) = &made.scratch {
            let why =
                "its partition's default memory, DefCpuPerGPU or limits would refuse or resize it";
            let message = format!(
                "{name}: {why}, so it is made in the hidden, empty partition {scratch}, which is \
                 then deleted."
            );
            warnings.push(Rule::DefaultMemory.says(message));
        }
    }
    warnings
}
