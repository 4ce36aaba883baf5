//! Where a request would be of use to its owner, in the form in which the solver takes it.

use crate::cluster::{Cluster, Id, IdSet, Job, Megabytes, Node, NodeId};

/// With less memory free than both this and that part of the node's, the owner's job has nothing
/// sensible to ask for.
const LEAST_MEMORY: Megabytes = Megabytes(Megabytes::GIGABYTE);
const LEAST_PART_OF_MEMORY: u64 = 64;

/// Nodes that lack the request's amounts are in none of these sets, since the solver rules them out
/// by arithmetic.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usability {
    /// The site cannot hold the request here, or the owner's job could not run in it.
    pub barred: IdSet<NodeId>,
    /// Here nothing about the owner's job is in doubt, and the GPUs can really be held.
    pub sound: IdSet<NodeId>,
    /// All of the request's nodes must lie in one of these, which one job can span. `None` is no
    /// limit.
    pub spans: Option<Spans>,
    /// The topology allows too many to list, so that a no proves nothing.
    pub has_more_spans: bool,
    /// Here every partition that the owner can use has `OverSubscribe=FORCE`.
    pub only_oversubscribed: IdSet<NodeId>,
    /// Here none has.
    pub only_unshared: IdSet<NodeId>,
    /// The nodes on which the running jobs could be a [`Hindrance`].
    pub hindered: IdSet<NodeId>,
}

/// A position in [`Spans::sets`].
pub(crate) type SpanId = usize;

#[derive(Clone, Debug)]
pub(crate) struct Spans {
    pub sets: Vec<IdSet<NodeId>>,
    /// For each set, how far apart its nodes can be: 0 under one leaf switch or in one base block.
    /// It is empty unless the closest set is sought.
    pub levels: Vec<usize>,
    /// For each node, the sets that have it.
    of_node: Vec<Vec<SpanId>>,
}

impl Spans {
    pub fn new(sets: Vec<IdSet<NodeId>>, cluster: &Cluster) -> Self {
        let mut of_node = vec![Vec::new(); cluster.nodes.len()];
        for (span, nodes) in sets.iter().enumerate() {
            nodes.iter().for_each(|node| of_node[node.index()].push(span));
        }
        Self { sets, levels: Vec::new(), of_node }
    }

    pub fn with_levels(self, levels: Vec<usize>) -> Self {
        Self { levels, ..self }
    }

    pub fn containing(&self, node: NodeId) -> &[SpanId] {
        &self.of_node[node.index()]
    }
}

/// How running jobs keep the owner's job off a node, whatever cores and GPUs they leave.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Hindrance {
    NoMemory,
    OwnedBy(String),
    /// They are of this partition, whose `OverSubscribe` does not go with the owner's.
    Sharing(String),
}

impl Hindrance {
    pub fn leave_no_memory(cluster: &Cluster, node: &Node, in_use: Megabytes) -> bool {
        let least =
            LEAST_MEMORY.min(Megabytes(node.usable_memory().0.div_ceil(LEAST_PART_OF_MEMORY)));
        cluster.settings.tracks_memory && node.usable_memory().less(in_use) < least
    }
}

impl Usability {
    pub fn restricts(&self) -> bool {
        !self.barred.is_empty() || self.spans.is_some() || !self.hindered.is_empty()
    }

    /// `counts` picks the jobs that are still there when the reservation is meant to be whole.
    pub fn hindrance(
        &self,
        cluster: &Cluster,
        id: NodeId,
        counts: impl Fn(&Job) -> bool,
    ) -> Option<Hindrance> {
        if !self.hindered.contains(id) {
            return None;
        }
        let node = &cluster.nodes[id];
        let jobs = cluster.jobs_on(id).filter(|(job, _)| counts(job)).collect::<Vec<_>>();
        let in_use = jobs.iter().map(|(_, share)| share.memory).sum();
        if Hindrance::leave_no_memory(cluster, node, in_use) {
            return Some(Hindrance::NoMemory);
        }
        if let Some(owner) =
            node.owner.as_ref().filter(|owner| jobs.iter().any(|(job, _)| job.user == **owner))
        {
            return Some(Hindrance::OwnedBy(owner.clone()));
        }
        let is_oversubscribed = self.only_oversubscribed.contains(id);
        let has_no_choice = is_oversubscribed || self.only_unshared.contains(id);
        let mut homes = jobs.iter().filter_map(|(job, _)| cluster.partition(&job.partition));
        let clashing =
            homes.find(|home| has_no_choice && home.keeps_off(is_oversubscribed, cluster.release));
        clashing.map(|home| Hindrance::Sharing(home.name.clone()))
    }
}
