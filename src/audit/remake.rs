//! Fixes that come from the planner: a reservation moved, or made again.

use std::sync::Arc;

use itertools::Itertools;

use super::Auditor;
use super::lasting::{LASTING, is_infinite};
use crate::cluster::{Flag, IdSet, Node, NodeId, Reservation, Rule};
use crate::command::{Command, Constraint, Remedy, Upkeep};
use crate::plan::export;
use crate::plan::{Outcome, Placed, Plan, Planner, SearchOptions};
use crate::replace::{Keep, Replacer};
use crate::request::{Affinity, Batch, Length, Objective, Request};

/// One fix gets this share of the time that is left, so that a hard one leaves time for the others.
const SHARE_FOR_ONE_FIX: f64 = 0.3;

pub(super) struct PlannedFix {
    pub placed: Placed,
    /// It has no summary yet.
    pub remedy: Remedy,
}

impl PlannedFix {
    pub fn nodes(&self) -> IdSet<NodeId> {
        self.placed.placements.iter().map(|made| made.node).collect()
    }

    pub fn with_summary(self, summary: impl Into<String>) -> Remedy {
        Remedy { summary: summary.into(), ..self.remedy }
    }

    fn is_whole_from_its_start(&self) -> bool {
        self.placed
            .placements
            .iter()
            .all(|made| made.existing || made.whole_from <= made.schedule.start)
    }

    fn keeps_its_jobs(&self) -> bool {
        let takes_out = |command: &Command| match command {
            Command::Upkeep(Upkeep::MoveJobs { to, .. }) => to.is_empty(),
            _ => false,
        };
        !self.placed.commands().any(takes_out)
    }
}

impl Auditor<'_> {
    pub(super) fn replan(self, batch: &Batch, keep: Keep) -> Option<PlannedFix> {
        self.replan_with(batch, keep, false)
    }

    /// Makes it again over other people's jobs, which keep their part until they end.
    pub(super) fn remake_over_jobs(self, request: Request) -> Option<PlannedFix> {
        let batch = Batch { objectives: Objective::DEFAULT.to_vec(), requests: vec![request] };
        let mut planned =
            self.replan_with(&batch, Keep::Nothing, true).filter(PlannedFix::keeps_its_jobs)?;
        planned
            .remedy
            .side_effects
            .push("Running jobs keep their part of it until they end.".into());
        Some(planned)
    }

    fn replan_with(self, batch: &Batch, keep: Keep, pull_forward: bool) -> Option<PlannedFix> {
        if self.deadline.has_passed() {
            return None;
        }
        let deadline = self.deadline.share(SHARE_FOR_ONE_FIX);
        let planner = Planner { pull_forward, ..Planner::new(self.cluster, deadline) };
        let options = SearchOptions { repairs: false, watcher: &drop };
        let replanned = Replacer { planner, pending: self.pending, options, prunes: None }
            .plan(batch, keep)
            .ok()?;
        let procedure = replanned.plan.procedure(&replanned.cluster).map(Arc::new);
        let Plan { outcome: Outcome::Placed(placed), changes, warnings, .. } = replanned.plan
        else {
            return None;
        };
        let commands =
            placed.commands().map(|command| command.line(&replanned.cluster)).collect_vec();
        let gaps = warnings.into_iter().filter(|warning| warning.rule == Rule::HandoverGap);
        let notes = changes.into_iter().flat_map(|change| change.notes).unique();
        let side_effects =
            gaps.map(|gap| format!("Beware: {}", gap.message)).chain(notes).collect();
        let remedy = Remedy { commands, side_effects, procedure, ..Remedy::default() };
        (!remedy.commands.is_empty()).then_some(PlannedFix { placed, remedy })
    }

    /// The request that the reservation meets, with the affinity of the request file, which the
    /// state does not show.
    pub(super) fn request_for(self, reservation: &Reservation) -> Option<Request> {
        let mut plain = reservation.clone();
        // A fix takes from nobody unless the file allows it, and names its nodes.
        let filed = self.request_in_file(reservation);
        let is_filed = |flag: &Flag| filed.is_some_and(|filed| filed.flags.contains(flag));
        plain.flags.retain(|flag| {
            !Flag::REPLACING.contains(flag) && (*flag != Flag::Overlap || is_filed(flag))
        });
        let is_special = [Flag::AnyNodes, Flag::Flex, Flag::Maintenance, Flag::TimeFloat];
        if is_special
            .iter()
            .any(|flag| plain.has(*flag) && !(*flag == Flag::Flex && is_filed(flag)))
        {
            return None;
        }
        let mut request =
            export::request_of(self.cluster, &plain).ok().filter(|one| one.total.is_none())?;
        request.label.entry.clone_from(&reservation.label.entry);
        // Made again for its last weeks, it would no longer look like one that was meant to last.
        if is_infinite(reservation) && reservation.schedule.end.since(self.cluster.now()) < LASTING
        {
            request.length = Length::Permanent;
        }
        if let Some(filed) = filed {
            request.may_overlap.clone_from(&filed.may_overlap);
            request.together = filed.together;
            request.shape.gpus.iter_mut().for_each(|gpus| gpus.linked = filed.shape.needs_links());
            request.shape.affinity = filed.shape.affinity;
            request.apart_from.clone_from(&filed.apart_from);
        }
        Some(request)
    }

    pub(super) fn request_in_file(&self, reservation: &Reservation) -> Option<&Request> {
        let mut requests = self.batch?.requests.iter();
        let namesake = requests.clone().find(|request| request.name == reservation.final_name());
        namesake.or_else(|| requests.find(|request| request.owns(reservation)))
    }

    /// Plans the request in place of its reservation. Returns `None` unless that keeps the
    /// reservation's own jobs in it, and gives it everything from its start.
    pub(super) fn remake(self, request: Request, keep: Keep) -> Option<PlannedFix> {
        let batch = Batch { objectives: Objective::DEFAULT.to_vec(), requests: vec![request] };
        self.replan(&batch, keep)
            .filter(PlannedFix::keeps_its_jobs)
            .filter(PlannedFix::is_whole_from_its_start)
    }

    /// Returns its request, made free to take other nodes that are as good as the `troubled` ones.
    pub(super) fn with_other_nodes(
        self,
        reservation: &Reservation,
        troubled: &IdSet<NodeId>,
    ) -> Option<Request> {
        let cluster = self.cluster;
        let request = self.request_for(reservation)?;
        let features = reservation.trimmings.features.as_deref().and_then(Constraint::parse);
        let mut nodes = IdSet::default();
        for partition in cluster.partitions.iter().filter(|one| one.nodes.meets(troubled)) {
            nodes.add(&partition.nodes);
        }
        if let Some(filed) = self
            .request_in_file(reservation)
            .filter(|filed| filed.node_count.is_some() || filed.nodes.is_none())
        {
            nodes = nodes.within(&filed.allowed_nodes(cluster));
        }
        let kind = |&node: &NodeId| {
            (cluster.nodes.hardware_index().twin(node), cluster.nodes[node].usable_memory())
        };
        let kinds = troubled.iter().unique_by(kind).collect_vec();
        let mut nodes = nodes.filter(|id| {
            let node = &cluster.nodes[id];
            features.iter().all(|wanted| wanted.is_met_by(&node.features))
                && !node.outside_topology
                && (!reservation.is_whole()
                    || kinds.iter().all(|&old| is_as_good(node, &cluster.nodes[old])))
        });
        nodes.add(&reservation.nodes.iter().copied().collect());
        Some(Request { nodes: Some(nodes), node_count: Some(reservation.nodes.len()), ..request })
    }

    /// Gets the reservation off what it holds of the `troubled` nodes. Part of a node can give way
    /// to another part.
    pub(super) fn moved(
        self,
        reservation: &Reservation,
        troubled: &IdSet<NodeId>,
    ) -> Option<Remedy> {
        let request = self.with_other_nodes(reservation, troubled)?;
        if reservation.is_whole() {
            self.moved_off(reservation, request, troubled)
        } else {
            self.moved_as(reservation, request, Keep::Nodes)
        }
    }

    pub(super) fn moved_off(
        self,
        reservation: &Reservation,
        request: Request,
        troubled: &IdSet<NodeId>,
    ) -> Option<Remedy> {
        let request =
            Request { nodes: request.nodes.map(|nodes| nodes.without(troubled)), ..request };
        let has_enough = request.allowed_nodes(self.cluster).len() >= reservation.nodes.len();
        has_enough.then(|| self.moved_as(reservation, request, Keep::Most))?
    }

    /// Gives it its nodes whole, which holds on any site and release.
    pub(super) fn made_whole(self, reservation: &Reservation) -> Option<Remedy> {
        let mut whole = self.request_for(reservation).filter(|_| !reservation.is_whole())?;
        whole.shape.whole_node = true;
        whole.shape.affinity = Affinity::default();
        let planned =
            self.remake(whole.clone(), Keep::Nodes).or_else(|| self.remake_over_jobs(whole))?;
        let remedy = planned.with_summary(format!(
            "Give {} its nodes whole, which holds on any release.",
            reservation.name
        ));
        Some(remedy.with_effect("Nobody else can use the rest of them."))
    }

    pub(super) fn moved_as(
        self,
        reservation: &Reservation,
        request: Request,
        keep: Keep,
    ) -> Option<Remedy> {
        let cluster = self.cluster;
        let planned = self.remake(request, keep)?;
        let old = reservation.nodes.iter().copied().collect::<IdSet<_>>();
        let new = planned.nodes();
        let [lost, gained] = [old.without(&new), new.without(&old)]
            .map(|nodes| cluster.nodes.hostlist(nodes.iter()));
        let mut remedy = planned.with_summary(if gained.is_empty() {
            format!("Make {} again, on another part of the same nodes.", reservation.name)
        } else {
            format!("Give {} {gained} in place of {lost}.", reservation.name)
        });
        if self
            .request_in_file(reservation)
            .is_some_and(|filed| !new.is_subset(&filed.allowed_nodes(cluster)))
        {
            remedy.side_effects.push(format!("Its request needs to allow {gained} too."));
        }
        Some(remedy)
    }
}

fn is_as_good(new: &Node, old: &Node) -> bool {
    new.cpus >= old.cpus
        && new.usable_memory() >= old.usable_memory()
        && old
            .gpu_types()
            .into_iter()
            .all(|kind| new.gpus_of(kind).len() >= old.gpus_of(kind).len())
}
