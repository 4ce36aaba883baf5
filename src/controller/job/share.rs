//! Whether a job runs in a given share of a node, which need not be reserved yet.

use itertools::Itertools;

use super::{FitLimit, Submission, causes};
use crate::cluster::{Holding, NodeId, Warning};
use crate::command::JobLine;

impl Submission<'_> {
    /// Returns why the job cannot put its tasks into `held`, if it cannot. Only `limits` count, and
    /// the cause is one of a minimal set of them.
    pub fn bar_in(&self, id: NodeId, held: &Holding, limits: &[FitLimit]) -> Option<Warning> {
        let node = &self.cluster.nodes[id];
        if self.is_off_topology(id) {
            return Some(self.on_node(id, |alone| {
                causes::describe(alone, &[FitLimit::NodeList], FitLimit::Topology)
            }));
        }
        let fits = |limits: &[FitLimit]| self.capacity_in(node, held.clone(), limits).is_some();
        if fits(limits) {
            return None;
        }
        let mut needed = limits.to_vec();
        for limit in limits {
            let fewer = needed.iter().copied().filter(|other| other != limit).collect_vec();
            if !fits(&fewer) {
                needed = fewer;
            }
        }
        needed.push(FitLimit::NodeList);
        self.on_node(id, |alone| causes::of_limits(alone, &needed).into_iter().next())
    }

    /// Causes are worded for the nodes that a job names, so this is the job's part on one node.
    fn on_node<T>(&self, node: NodeId, work: impl FnOnce(&Submission<'_>) -> T) -> T {
        let job = JobLine { nodes: Some((1, 1)), required_nodes: vec![node], ..self.job.clone() };
        work(&Submission { job: &job, ..*self })
    }
}
