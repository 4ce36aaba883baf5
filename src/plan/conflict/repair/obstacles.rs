//! Ways out in which what is on the cluster gives way: running jobs, nodes that are out of service,
//! and other reservations.

use itertools::Itertools;

use super::edits::fewest;
use super::replan::{Extent, Replanner};
use super::search::WaySearch;
use super::way::{Checked, Way};
use crate::cluster::{Flag, Node, NodeId};
use crate::plan::Placed;
use crate::plan::limits::MAX_PULLED_OF_HUGE_BATCH;
use crate::request::{Blocker, Demand, Edit, Start};

impl WaySearch<'_> {
    pub fn pulled_forward(&self) -> Option<Checked> {
        self.pulling(Way::default())
    }

    fn pulling(&self, way: Way) -> Option<Checked> {
        let could_help = !self.planner.pull_forward
            && self.involves(&Blocker::Jobs)
            && self.batch.requests.iter().any(|request| request.start == Start::Now);
        let is_quick = !self.is_huge || self.group.len() <= MAX_PULLED_OF_HUGE_BATCH;
        (could_help && is_quick).then(|| self.check(Way { pulls_forward: true, ..way }))?
    }

    /// For a site that holds only whole nodes, on which jobs without a time limit run.
    pub fn whole_over_jobs(&self) -> Option<Checked> {
        let problem = self.planner.problem(self.batch);
        let is_barred = |demand: &&Demand<'_>| {
            !demand.shape.whole_node && demand.usability.barred.meets(&demand.allowed)
        };
        let names = problem.demands.iter().filter(is_barred).map(|demand| &demand.request.name);
        let names = names.filter(|name| self.group.contains(name)).unique();
        let changes = names.map(|name| (name.clone(), vec![Edit::WholeNode])).collect_vec();
        if changes.is_empty() || self.planner.pull_forward {
            return None;
        }
        self.check(Way { pulls_forward: true, ..Way::editing(changes) })
    }

    fn out_of_service(&self, is_wanted: impl Fn(&Node) -> bool) -> Vec<NodeId> {
        let all = &self.planner.cluster.nodes;
        all.ids().filter(|&node| !all[node].available && is_wanted(&all[node])).collect()
    }

    pub fn resumed(&self) -> Option<Checked> {
        let resumed = self.out_of_service(Node::is_only_drained);
        (self.involves(&Blocker::UnavailableNodes) && !resumed.is_empty())
            .then(|| self.least_of(Way { resumed, ..Way::default() }))?
    }

    /// For a conflict in which a drained node and something else both have to give way.
    pub fn resumed_and_edited(&self) -> Vec<Checked> {
        let resumed = self.out_of_service(Node::is_only_drained);
        if resumed.is_empty() {
            return Vec::new();
        }
        let resuming = Way { resumed, ..Way::default() };
        let found = resuming.taken(self.planner, self.batch, |planner, _| {
            self.on(planner, &Replanner::default()).by_editing()
        });
        let found = found.into_iter().filter(|checked| !checked.way.only_leaves_out());
        found.filter_map(|checked| self.least_of(Way::joined([&resuming, &checked.way]))).collect()
    }

    /// The last resort: nodes that are down come back, and others' reservations go. Slurm deletes
    /// none that is in use, and the file would only make its own again.
    pub fn cleared(&self) -> Option<Checked> {
        let cluster = self.planner.cluster;
        let can_go = |name: &String| {
            cluster.reservation(name).is_some_and(|held| !held.has(Flag::Maintenance))
                && cluster.jobs.iter().all(|job| !job.runs_in(name))
                && cluster.reservation(name).is_some_and(|held| {
                    !self.batch.requests.iter().any(|request| request.owns(held))
                })
        };
        let way = Way {
            resumed: self.out_of_service(|node| !node.is_invalid()),
            deleted: self.reservations_in_the_way().into_iter().filter(can_go).collect(),
            ..Way::default()
        };
        (!way.only_edits()).then(|| self.least_of(way))?
    }

    /// The way with as few nodes resumed and reservations deleted as will do, if that is any.
    fn least_of(&self, mut way: Way) -> Option<Checked> {
        let place = |way: &Way| -> Option<Placed> {
            let extent = Extent::Competitors;
            Replanner::default().place(self.planner, self.batch, way, &self.group, extent)
        };
        let used = place(&way)?.placements.into_iter().map(|placement| placement.node);
        let used = used.sorted().dedup().collect_vec();
        let is_used = |node: &NodeId| used.binary_search(node).is_ok();
        way.resumed.retain(is_used);
        way.deleted.retain(|name| {
            self.planner
                .cluster
                .reservation(name)
                .is_some_and(|held| held.nodes.iter().any(is_used))
        });
        way.deleted = fewest(way.deleted.clone(), |deleted| {
            place(&Way { deleted: deleted.to_vec(), ..way.clone() }).is_some()
        });
        way.resumed = fewest(way.resumed.clone(), |resumed| {
            place(&Way { resumed: resumed.to_vec(), ..way.clone() }).is_some()
        });
        (!way.only_edits()).then(|| self.check(way))?
    }
}
