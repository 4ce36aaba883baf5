//! `REPLACE` and `REPLACE_DOWN` go only with nodes that the controller chooses (rule
//! `replaced-nodes`). A placeholder on all others leaves it the solver's choice.

use super::route::Route;
use crate::cluster::{Cluster, Flag, IdSet, NodeId, Rule};
use crate::command::{Command, Create};
use crate::controller::{Controller, Refusal, ReservationSpec};

/// The route's commands with that placeholder around them, if it needs one.
pub(super) fn steered(
    cluster: &Cluster,
    route: &Route,
    mut commands: Vec<Command>,
) -> Result<Vec<Command>, Refusal> {
    let create = &route.create;
    if !create.leaves_choice_of_nodes() {
        return Ok(commands);
    }
    let own: IdSet<NodeId> = create.nodes.iter().copied().collect();
    let named = create.partition.as_deref().and_then(|name| cluster.partition(name));
    let mut partitions =
        named.into_iter().chain(cluster.default_partition()).chain(&cluster.partitions);
    let Some(partition) = partitions.find(|partition| own.is_subset(&partition.nodes)) else {
        let cause = "Slurm chooses nodes within one partition, and none has all of these";
        return Err(Refusal::Refused(Rule::ReplacedNodes.says(cause)));
    };
    let others: Vec<NodeId> = partition.nodes.without(&own).iter().collect();
    let spec = ReservationSpec {
        nodes: &[],
        except: &others,
        partition: Some(&partition.name),
        ..ReservationSpec::of(create, cluster.release)
    };
    Controller::new(cluster, own.iter()).admit(&spec)?;
    for command in &mut commands {
        if let Command::Create(create) = command {
            create.partition = Some(partition.name.clone());
        }
    }
    if !others.is_empty() {
        let name = route.placeholder_name(0);
        let placeholder = Create {
            flags: [Flag::Overlap, Flag::IgnoreJobs].into(),
            ..Create::for_root(name.clone(), others, create.schedule)
        };
        commands.insert(0, Command::Create(placeholder));
        commands.insert(2, Command::Delete(name));
    }
    Ok(commands)
}
