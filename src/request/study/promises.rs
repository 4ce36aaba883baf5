//! Requests as time passes and nodes are lost.

use itertools::Itertools;

use crate::cluster::time::MINUTE;
use crate::cluster::{Clock, Cluster, Flag, IdSet, NodeId, Reservation, TresAmounts};
use crate::request::{Affinity, Batch, Gpus, Length, Request, Shape, Start};

impl Request {
    /// What is left of it if its start has passed: the rest of its time, or its next occurrence.
    /// `None` if nothing is.
    pub fn resumed(self, clock: &Clock) -> Option<Self> {
        let schedule = self.schedule_from(self.fixed_start(clock.now).unwrap_or(clock.now));
        // A series finds its coming dates by itself.
        if self.is_series() {
            return Some(self);
        }
        if schedule.start >= clock.now {
            return (schedule.end > clock.now).then_some(self);
        }
        let mut coming = schedule.occurrences(clock.now + MINUTE, clock);
        let next = coming.find(|next| self.recurrence.is_none() || next.start >= clock.now)?;
        let length =
            if schedule.is_permanent() { Length::Permanent } else { Length::Until(next.end) };
        Some(Self {
            start: if next.start > clock.now { Start::At(next.start) } else { Start::Now },
            length,
            ..self
        })
    }
}

impl Batch {
    pub fn required(&self) -> Self {
        let requests =
            self.requests.iter().filter(|request| request.optional.is_none()).cloned().collect();
        Self { objectives: self.objectives.clone(), requests }
    }

    /// Each request needs as many nodes as before, but none of these.
    pub fn avoiding(mut self, nodes: &IdSet<NodeId>) -> Self {
        for request in &mut self.requests {
            *request = request.with_units(request.units());
            request.exclude.add(nodes);
        }
        self
    }
}

/// For each existing reservation on the lost nodes, a request for what it had there, on nodes that
/// it does not have.
pub(crate) fn relocations(cluster: &Cluster, batch: &Batch, lost: &IdSet<NodeId>) -> Vec<Request> {
    let relocation = |held: &Reservation| {
        let gone: Vec<NodeId> =
            held.nodes.iter().copied().filter(|&node| lost.contains(node)).collect();
        let own =
            batch.requests.iter().find(|request| request.name == held.name && !request.has_parts());
        let mut request = own.cloned().unwrap_or(described(cluster, held, *gone.first()?));
        let gpus_on = |&node: &NodeId| described(cluster, held, node).shape.gpu_count();
        let mut units = gone.len();
        // Uneven shares are a total, which any nodes can make up.
        if !held.is_whole() && !gone.iter().map(gpus_on).all_equal() {
            request = request.as_total();
            units = gone.iter().map(gpus_on).sum();
        }
        let is_taken = |name: &String| {
            cluster.reservation(name).is_some()
                || batch.requests.iter().any(|other| other.name == *name)
        };
        let avoided = batch.requests.iter().filter(|other| other.apart_from.contains(&held.name));
        request.apart_from.extend(avoided.map(|other| other.name.clone()));
        held.nodes
            .iter()
            .filter(|node| !gone.contains(node))
            .for_each(|&node| request.exclude.insert(node));
        let mut names = (0..).map(|tries| format!("{}-moved{}", held.name, "x".repeat(tries)));
        let request = Request {
            name: names.find(|name| !is_taken(name))?,
            start: Start::At(held.schedule.start),
            length: Length::Until(held.schedule.end),
            optional: None,
            not_before: None,
            end_by: None,
            licenses: TresAmounts::new(),
            ..request.with_units(units)
        };
        request.resumed(&cluster.clock)
    };
    cluster
        .reservations
        .iter()
        .filter(|held| !held.has(Flag::Maintenance))
        .filter_map(relocation)
        .collect()
}

/// What the reservation holds on the node, as a request for any node of its partition.
fn described(cluster: &Cluster, held: &Reservation, id: NodeId) -> Request {
    let node = &cluster.nodes[id];
    let holding = cluster
        .estimate_on(id)
        .find(|(other, _)| other.name == held.name)
        .map(|(_, holding)| holding.clone());
    let holding = holding.expect("a reservation is listed on each of its nodes");
    let gpus = holding.gpus.iter().next().map(|first| {
        let kind = &node.gpu(first).kind;
        Gpus::new(Some(kind.clone()), node.gpus_of(kind).within(&holding.gpus).len())
    });
    let cores = holding.cores.within(&node.usable_cores()).len().max(1);
    let home = held
        .partition
        .as_deref()
        .and_then(|name| cluster.partition(name))
        .filter(|home| home.nodes.contains(id));
    Request {
        access: held.access.clone(),
        shape: Shape {
            whole_node: held.is_whole(),
            cores,
            gpus,
            memory: held.budget_on(id),
            affinity: Affinity::default(),
        },
        partition: home.map(|home| home.name.clone()),
        recurrence: held.schedule.recurrence,
        ..Request::named(&held.name)
    }
}
