//! Checks an overlay's commands on the model of the controller, for every set of ids that the
//! nodes' reservations could have.

use std::collections::{BTreeMap, HashMap};

use rayon::prelude::*;

use super::change::Change;
use crate::cluster::time::SECOND;
use crate::cluster::{Flag, Holding, Job, NodeId, Time};
use crate::command::{Command, Create, Update};
use crate::controller::Controller;
use crate::replace::replacement::IdPolicy;

impl Change<'_> {
    /// What the new one holds on each node in each possibility. The nodes are replayed one by one,
    /// and then together.
    pub fn replay(
        &self,
        name: &str,
        policy: IdPolicy,
        move_end: &Update,
        commands: &[Command],
    ) -> Option<BTreeMap<NodeId, Vec<Holding>>> {
        let cluster = self.cluster;
        let nodes = &self.target.nodes;
        let commands = [&[Command::Update(move_end.clone())], commands].concat();
        let holding = |possibility: &Controller<'_>, node| {
            Some(possibility.booking(node, name)?.share.holding.clone())
        };
        let on_node = |(node, commands): (NodeId, Vec<Command>)| {
            let in_possibility = |(number, mut possibility): (usize, Controller<'_>)| {
                let own = possibility
                    .booking(node, &self.old.name)
                    .map(|booking| booking.share.holding.clone());
                match commands.iter().try_for_each(|command| possibility.apply(command)) {
                    Ok(()) => holding(&possibility, node),
                    // The stand-in was itself picked for these amounts, so it has no ids that they
                    // are refused on.
                    Err(_) => own.filter(|_| policy == IdPolicy::Renames && number > 0),
                }
            };
            let possibilities =
                Controller::every_possibility(cluster, node).into_iter().enumerate();
            Some((node, possibilities.map(in_possibility).collect::<Option<Vec<_>>>()?))
        };
        let held: BTreeMap<_, _> =
            by_node(nodes, &commands).into_par_iter().map(on_node).collect::<Option<_>>()?;
        let mut together = Controller::new(cluster, nodes.iter().copied());
        commands.iter().try_for_each(|command| together.apply(command).ok())?;
        nodes
            .iter()
            .all(|&node| holding(&together, node).as_ref() == held[&node].first())
            .then_some(held)
    }

    /// From when the new one has its ids to itself, which the controller does not check on an
    /// update. `None` if it would take what others hold, or miss its request.
    pub fn whole_from(
        &self,
        held: &BTreeMap<NodeId, Vec<Holding>>,
        policy: IdPolicy,
    ) -> Option<Time> {
        let cluster = self.cluster;
        let target = self.target;
        let old = self.old;
        let clock = &cluster.clock;
        let shape = &target.request.shape;
        let from = target.whole_from.max(target.schedule.start);
        let is_outside = |job: &Job| !job.runs_in(&old.name) && job.end > from;
        let mut whole_from = from;
        for (&node, holdings) in held {
            let possibilities = &cluster.hidden(node).possibilities;
            let busy = cluster.held_by_jobs(node, |job, _| is_outside(job));
            for (number, (new, possibility)) in
                holdings.iter().zip(possibilities.iter().cycle()).enumerate()
            {
                let others = || cluster.reservations_on(node).zip(possibility);
                // In a possibility that is not the likeliest, the old one's own ids can seem to be
                // someone else's.
                let is_excused =
                    number > 0 || matches!(policy, IdPolicy::WaitsForOwnIds | IdPolicy::Renames);
                let own = others().find(|(other, _)| is_excused && other.name == old.name);
                let own = own.map(|(_, holding)| holding.clone()).unwrap_or_default();
                let gained = Holding {
                    cores: new.cores.without(&own.cores),
                    gpus: new.gpus.without(&own.gpus),
                };
                let double_books = others().any(|(other, theirs)| {
                    let was_beside = other.schedule.overlaps(&old.schedule, clock);
                    other.name != old.name
                        && !other.has(Flag::Maintenance)
                        && other.schedule.overlaps(&target.schedule, clock)
                        && theirs.meets(if was_beside { &gained } else { new })
                });
                let is_as_asked = new.cores.len() == holdings[0].cores.len()
                    && (shape.whole_node || shape.affinity.is_met(&cluster.nodes[node], new));
                if double_books || gained.meets(&busy) || !is_as_asked {
                    return None;
                }
            }
            let in_the_way = cluster.jobs_on(node).filter(|(job, share)| {
                is_outside(job)
                    && (share.cores.meets(&holdings[0].cores)
                        || share.gpus.meets(&holdings[0].gpus))
            });
            whole_from = in_the_way.map(|(job, _)| job.end + SECOND).fold(whole_from, Ord::max);
        }
        Some(whole_from)
    }
}

/// The commands as each node sees them.
fn by_node(nodes: &[NodeId], commands: &[Command]) -> BTreeMap<NodeId, Vec<Command>> {
    let mut own: BTreeMap<NodeId, Vec<Command>> =
        nodes.iter().map(|&node| (node, Vec::new())).collect();
    let mut places: HashMap<&str, &[NodeId]> = HashMap::new();
    for command in commands {
        if let Command::Create(create) = command {
            places.insert(&create.name, &create.nodes);
            let detached = Create { nodes: Vec::new(), ..create.clone() };
            for &node in &create.nodes {
                own.entry(node)
                    .or_default()
                    .push(Command::Create(Create { nodes: vec![node], ..detached.clone() }));
            }
            continue;
        }
        let place = match command {
            Command::Delete(name) | Command::Update(Update { name, .. }) => {
                places.get(name.as_str()).copied()
            }
            _ => None,
        };
        place
            .unwrap_or(nodes)
            .iter()
            .for_each(|&node| own.entry(node).or_default().push(command.clone()));
    }
    own
}
