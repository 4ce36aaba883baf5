//! Nodes that cannot take work: reserved ones that are drained or down, and those under no switch.

use itertools::Itertools;

use super::{Auditor, Finding, FindingLog, Severity, only_name};
use crate::cluster::{Cluster, Flag, IdSet, Node, NodeId, Rule};
use crate::command::{Command, Remedy, pair, quote, word};

pub(super) fn check(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    let cluster = auditor.cluster;
    let is_being_mended = |node: NodeId| {
        cluster
            .reservations_on(node)
            .any(|other| other.has(Flag::Maintenance) && auditor.is_active(other))
    };
    // A site keeps jobs off a broken node by reserving it for root, so that is no fault.
    for reservation in
        auditor.job_reservations().filter(|reservation| !reservation.access.is_root_only())
    {
        let lost = reservation
            .nodes
            .iter()
            .copied()
            .filter(|&node| !cluster.nodes[node].available && !is_being_mended(node));
        let lost: IdSet<NodeId> = lost.collect();
        if lost.is_empty() {
            continue;
        }
        let severity =
            if auditor.is_active(reservation) { Severity::Error } else { Severity::Warning };
        let message = format!(
            "{} cannot run jobs on {}, being drained or down.",
            reservation.name,
            cluster.nodes.hostlist(lost.iter())
        );
        let finding = Finding::new(Rule::NodeState, severity, &reservation.name, message)
            .with_names(only_name(lost.iter().map(|node| &cluster.nodes[node].name)))
            .with_evidence([auditor.describe(reservation)])
            .with_evidence(states(cluster, &lost));
        log.add(finding, || {
            auditor.moved(reservation, &lost).into_iter().chain([resume(cluster, &lost)]).collect()
        });
    }
    for node in
        auditor.in_time(cluster.nodes.iter()).filter(|node| node.outside_topology && node.available)
    {
        let (severity, effect) = if cluster.release.uses_nodes_outside_topology() {
            (Severity::Warning, "takes only one-node jobs that do not name it")
        } else {
            (Severity::Error, "looks usable and can never be scheduled")
        };
        let message = format!("{} is under no switch of the topology, so it {effect}.", node.name);
        let evidence =
            format!("Its state is {}, and `scontrol show topology` does not list it.", node.state);
        let finding = Finding::new(Rule::NodeOutsideTopology, severity, &node.name, message)
            .with_evidence([evidence]);
        log.add(finding, || Vec::from_iter(attach(cluster, node)));
    }
}

pub(super) fn states(cluster: &Cluster, nodes: &IdSet<NodeId>) -> Vec<String> {
    let by_state = nodes
        .iter()
        .into_group_map_by(|&node| cluster.nodes[node].describe_state())
        .into_iter()
        .sorted();
    by_state
        .map(|(state, nodes)| format!("The state of {} is {state}.", cluster.nodes.hostlist(nodes)))
        .collect()
}

pub(super) fn resume(cluster: &Cluster, nodes: &IdSet<NodeId>) -> Remedy {
    let list = cluster.nodes.hostlist(nodes.iter());
    let commands =
        [Command::Resume(nodes.iter().collect()), Command::AwaitResponse(nodes.iter().collect())];
    let summary =
        format!("Once the cause that `sinfo -R` gives is mended and slurmd runs, resume {list}.");
    Remedy::new(summary, commands.iter().map(|command| command.line(cluster)))
}

fn attach(cluster: &Cluster, node: &Node) -> Option<Remedy> {
    let settings = &cluster.settings;
    let name = &node.name;
    if !cluster.release.lists_dynamic_nodes_in_topology() && node.state.contains("DYNAMIC") {
        let edit = format!(
            "sed -i.bak 's/^ *TopologyPlugin *=/#&/I' {}",
            word(&settings.conf_path("slurm.conf"))
        );
        let summary =
            "Turn the topology off, since this release cannot put a dynamic node under a switch.";
        let remedy = Remedy::new(summary, [edit, "systemctl restart slurmctld".into()]);
        return Some(remedy.with_effect(
            "Jobs are no longer packed by switch. Every copy of slurm.conf needs the change.",
        ));
    }
    let switch = settings.leaf_switch.as_ref()?;
    let summary = format!("Put {name} under {switch}, or under the switch that it is cabled to.");
    if cluster.release.updates_node_topology() && node.state.contains("DYNAMIC") {
        let command = format!(
            "scontrol update {} {}",
            pair("NodeName", name),
            pair("Topology", &format!("default:{switch}"))
        );
        let effect = format!(
            "To keep it there when it registers anew, add Topology=default:{switch} to its slurmd \
             --conf."
        );
        return Some(Remedy::new(summary, [command]).with_effect(effect));
    }
    // The names go into a sed program.
    let is_plain = |text: &str| {
        text.chars().all(|character| character.is_ascii_alphanumeric() || "_-.".contains(character))
    };
    let program = format!("s/^ *SwitchName={switch}\\s.*\\bNodes=/&{name},/I");
    let edit =
        format!("sed -i.bak {} {}", quote(&program), word(&settings.conf_path("topology.conf")));
    let remedy = Remedy::new(summary, [edit, "scontrol reconfigure".into()]);
    (is_plain(switch) && is_plain(name))
        .then(|| remedy.with_effect("Every copy of topology.conf needs the change."))
}
