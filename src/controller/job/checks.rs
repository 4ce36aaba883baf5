//! The checks that need no look at the nodes: the partition's state and limits, who submits the
//! job, and the limits of accounting.

use super::Submission;
use super::bars::{Bar, Checked, Response};
use crate::cluster::{MemoryDefault, Network, Rule};
use crate::command::Per;

impl Submission<'_> {
    /// Returns everything that can be said of the job without a look at the nodes.
    pub fn check(&self) -> Checked {
        let Submission { cluster, partition, .. } = *self;
        let mut checked = self.check_access();
        checked.bars.splice(..0, self.partition_bars());
        checked.bars.extend(self.reservation_bar());
        checked.bars.extend(self.yielding_bar());
        checked.bars.extend(self.license_bar());
        checked.bars.extend(self.accounting_bars());
        let is_said =
            cluster.settings.enforces_associations() && cluster.accounting.associations.is_none();
        if cluster.settings.enforces_limits() && self.qos().is_none() && !is_said {
            let lacks = if cluster.accounting.qos.is_none() {
                "lacks them"
            } else {
                "does not say which apply"
            };
            let message = format!(
                "limits of the QOS and the association are enforced, and the state {lacks}."
            );
            checked.doubts.push(Rule::AccessUnknown.says(message));
        }
        if let (Network::Unknown(name), 2..) = (cluster.network(partition), self.node_range().0) {
            let message =
                format!("the state does not show which nodes one job can span under {name}.");
            checked.doubts.push(Rule::TopologySpan.says(message));
        }
        checked
    }

    fn partition_bars(&self) -> Vec<Bar> {
        let Submission { job, partition, .. } = *self;
        let limits = &partition.limits;
        let name = &partition.name;
        let (nodes, most_nodes) = self.node_range();
        let bar = |response: Response, message: String| {
            Bar::lasting(Rule::PartitionLimits.says(message), response)
        };
        let mut bars = Vec::new();
        if limits.refuses_new_jobs {
            let response = Response::Error("Required partition not available (inactive or drain)");
            bars.push(bar(response, format!("partition {name} takes no new jobs.")));
        } else if !partition.is_up {
            let down =
                bar(Response::Reason("PartitionDown".into()), format!("partition {name} is down."));
            bars.push(Bar { passes: true, ..down });
        }
        if limits.needs_reservation && job.reservation.is_none() {
            let message =
                format!("partition {name} takes only jobs that name a reservation (ReqResv).");
            bars.push(bar(Response::Error("Access/permission denied"), message));
        }
        let node_limit =
            || self.over_limit("PartitionNodeLimit", "Node count specification invalid");
        if let Some(most) = limits.max_nodes.filter(|&most| nodes > most) {
            bars.push(bar(
                node_limit(),
                format!("it needs {nodes} nodes, and partition {name} has MaxNodes={most}."),
            ));
        }
        if job.nodes.is_some() && most_nodes < limits.min_nodes {
            let least = limits.min_nodes;
            let message = format!(
                "it takes at most {most_nodes} nodes, and partition {name} has MinNodes={least}."
            );
            bars.push(bar(node_limit(), message));
        }
        if let Some((asked, most)) =
            job.time_limit.zip(limits.max_time).filter(|(asked, most)| asked > most)
        {
            let error = "Requested time limit is invalid (missing or exceeds some limit)";
            let message =
                format!("its time limit is {asked}, and partition {name} has MaxTime={most}.");
            bars.push(bar(self.over_limit("PartitionTimeLimit", error), message));
        }
        let smallest =
            || partition.nodes.iter().map(|node| self.cluster.nodes[node].usable_memory()).min();
        let per_node = || match self.memory() {
            Some((Per::Node, asked)) => Some(asked),
            None => smallest().filter(|_| self.cluster.settings.tracks_memory),
            Some(_) => None,
        };
        if let Some(MemoryDefault::PerNode(most)) = self.max_memory()
            && let Some(asked) = per_node().filter(|&asked| asked > most)
        {
            let message = format!(
                "it asks for {} MB on a node, and partition {name} has MaxMemPerNode={}.",
                asked.0, most.0
            );
            bars.push(bar(
                self.over_limit("MaxMemPerLimit", "Memory required by task is not available"),
                message,
            ));
        }
        bars
    }
}
