//! What the controller holds on one node as its tenants are made, and whether that is what they
//! asked for.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::NodeTask;
use crate::cluster::{Cluster, Consumable, NodeId, Rule};
use crate::command::{Command, Create};
use crate::controller::{Controller, Refusal, Share, has_unknown_socket_order};
use crate::plan::commands::route::{Route, Steering};
use crate::plan::outcome::leftover;
use crate::plan::owner::Owner;
use crate::plan::{Placement, enforcement};
use crate::request::{Affinity, Demand, DemandId};
use crate::solver::NodeCost;

/// The tenants so far in creation order, and the controller's possible states afterwards.
#[derive(Clone)]
pub(super) struct ReplayState<'a> {
    pub moves: Vec<(DemandId, Steering)>,
    pub possibilities: Vec<Controller<'a>>,
    pub split: usize,
}

/// Commands that give a node all its tenants.
pub(in crate::plan) struct Steered {
    /// In creation order.
    pub moves: Vec<Move>,
    pub cost: NodeCost,
}

pub(in crate::plan) struct Move {
    pub demand: DemandId,
    pub steering: Steering,
    /// What it holds in the likeliest possibility.
    pub share: Share,
    /// Its cores per socket in each possibility.
    pub splits: BTreeSet<Vec<usize>>,
    pub placement: Placement,
}

impl<'a> ReplayState<'a> {
    pub fn before(cluster: &'a Cluster, node: NodeId) -> Self {
        Self {
            moves: Vec::new(),
            possibilities: Controller::every_possibility(cluster, node),
            split: 0,
        }
    }

    pub fn after(
        &self,
        task: &NodeTask<'_, '_>,
        demand: DemandId,
        steering: Steering,
        possibilities: Vec<Controller<'a>>,
    ) -> Self {
        let mut next = Self { moves: self.moves.clone(), possibilities, split: self.split };
        next.moves.push((demand, steering));
        next.split += usize::from(next.is_split(task, &task.problem.demands[demand]));
        next
    }

    /// What the demand holds in each possibility.
    pub fn shares<'s>(
        &'s self,
        node: NodeId,
        demand: &'s Demand<'_>,
    ) -> impl Iterator<Item = &'s Share> + Clone {
        self.possibilities
            .iter()
            .filter_map(move |possibility| possibility.booking(node, demand.name()))
            .map(|booking| &booking.share)
    }

    /// Whether a `prefer-local` request misses that in any possibility.
    fn is_split(&self, task: &NodeTask<'_, '_>, demand: &Demand<'_>) -> bool {
        demand.shape.affinity == Affinity::PreferLocal
            && !demand.shape.whole_node
            && self
                .shares(task.node, demand)
                .any(|share| !Affinity::Local.is_met(task.hardware(), &share.holding))
    }

    pub fn finished(&self, task: &NodeTask<'_, '_>) -> Steered {
        let problem = task.problem;
        let moves = self
            .moves
            .iter()
            .map(|(demand, steering)| self.outcome(task, *demand, steering))
            .collect_vec();
        let placements = moves.iter().map(|made| &made.placement);
        let left = leftover(problem.cluster, task.node, problem.latest_start(), placements);
        Steered { cost: NodeCost::new(problem.objectives, &left, self.split), moves }
    }

    fn outcome(&self, task: &NodeTask<'_, '_>, id: DemandId, steering: &Steering) -> Move {
        let problem = task.problem;
        let node = task.node;
        let hardware = task.hardware();
        let cluster = problem.cluster;
        let demand = &problem.demands[id];
        let shares = self.shares(node, demand);
        let whole_node = demand.shape.whole_node;
        let share = shares.clone().next().expect("it was made in every possibility").clone();
        // The possibilities have missing cores only at either end of a socket, and they could be
        // anywhere between.
        let sockets = || hardware.cores_on_all(hardware.sockets_of(&share.holding.cores).iter());
        let mut competitors = cluster
            .hidden_ids_on(node)
            .filter(|(held, _)| problem.reservation_blocks(held, demand));
        let guessed = !cluster.release.is_verified()
            || (demand.shape.gpus.is_some() && enforcement::hides_devices(hardware))
            || (demand.shape.gpus.is_some() && has_unknown_socket_order(cluster, &[node]))
            || competitors.any(|(_, hidden_ids)| {
                !hidden_ids.cores.is_certain() && hidden_ids.cores.among.meets(&sockets())
            });
        let (gpus_enforced, leak) =
            enforcement::of_gpus(cluster, node, demand.name(), &self.possibilities);
        let route = task.routes.iter().find(|route| route.tenant.demand == id);
        let placement = Placement {
            request: demand.name().to_owned(),
            entry: demand.request.label.entry.clone(),
            node,
            holding: share.holding.clone(),
            whole_node,
            memory: demand.shape.memory,
            schedule: demand.schedule,
            whole_from: demand.whole_from,
            exact: whole_node
                || (!guessed && shares.clone().map(|share| &share.holding).all_equal()),
            split: self.split > 0 && self.is_split(task, demand),
            existing: false,
            locks_gpus: demand.request.shape.locks_gpus(),
            owner: Arc::clone(&route.expect("each move has its route").owner),
            gpus_enforced,
            leak,
        };
        let splits = shares.map(|share| hardware.split(&share.holding.cores)).collect();
        Move { demand: id, steering: steering.clone(), share, splits, placement }
    }
}

impl<'a> NodeTask<'a, '_> {
    /// The replay sees one node of a command. Where a total of cores would be split unevenly, it
    /// counts only if the node could not give one core more.
    pub(super) fn check_even_share(
        &self,
        possibility: &Controller<'a>,
        route: &Route,
        command: &Command,
    ) -> Result<(), Refusal> {
        let is_own = |create: &&Create| route.must_take_all && create.name == route.create.name;
        let Some(mut larger) = command.as_create().filter(is_own).cloned() else { return Ok(()) };
        larger.amount.iter_mut().for_each(|amount| amount.cores += 1);
        if possibility.clone().apply(&Command::Create(larger)).is_err() {
            return Ok(());
        }
        Err(Refusal::Refused(Rule::MultiNode.says(format!(
            "Slurm {} takes cores only as a total, and would split it unevenly over the nodes",
            self.problem.cluster.release
        ))))
    }

    /// "Reservation created" is not enough: it has to hold the amounts asked for, and nobody else's
    /// ids.
    pub(super) fn as_asked(
        &self,
        possibility: &Controller<'a>,
        route: &Route,
    ) -> Result<(), Refusal> {
        let problem = self.problem;
        let id = self.node;
        let node = self.hardware();
        let cluster = problem.cluster;
        let demand = &problem.demands[route.tenant.demand];
        let home = match route.owner.as_ref() {
            Ok(home) => Some(home),
            Err(_) if Owner::of_request(cluster, demand.request).is_exempt() => None,
            Err(bars) => return Err(Refusal::Refused(bars[0].clone())),
        };
        let Some(booking) = possibility.booking(id, demand.name()).filter(|booking| !booking.whole)
        else {
            return Ok(());
        };
        let holding = &booking.share.holding;
        let shape = &demand.shape;
        let fault = |rule: Rule, what: String| {
            Err(Refusal::Refused(
                rule.says(format!("on {}, the controller would {what}", node.name)),
            ))
        };
        let is_by_socket = cluster
            .consumable(route.create.partition.as_deref().and_then(|name| cluster.partition(name)))
            == Consumable::Socket;
        let with_gpus =
            node.socket_ids().filter(|&socket| node.gpus_on(socket).meets(&holding.gpus)).count();
        let in_sockets =
            shape.cores.div_ceil(node.cores_per_socket).max(with_gpus) * node.cores_per_socket;
        let most_cores =
            if is_by_socket && cluster.release.reserves_gpus() { in_sockets } else { shape.cores };
        if !(shape.cores..=most_cores).contains(&holding.cores.len()) {
            return fault(
                Rule::NodeLayout,
                format!("hold {} cores, one on each socket that it uses", holding.cores.len()),
            );
        }
        if holding
            .gpus
            .iter()
            .any(|gpu| Some(&node.gpu(gpu).kind) != route.tenant.gpu_type.as_ref())
        {
            return fault(
                Rule::TypedAndUntyped,
                "pick GPUs of another type, since AccountingStorageTRES lacks this one".into(),
            );
        }
        if route.is_leak_free
            && !booking.share.typed.is_empty()
            && booking.share.typed != booking.share.untyped
        {
            return fault(
                Rule::TypedAndUntyped,
                "hold other devices against jobs that name no type".into(),
            );
        }
        if let Some(bar) = home.and_then(|home| home.bar_in(cluster, id, holding)) {
            return Err(Refusal::Refused(
                bar.rule.says(format!("the owner's job would not start in it: {}", bar.message)),
            ));
        }
        if shape.needs_links() && node.linked_sets(&holding.gpus).len() > 1 {
            return fault(
                Rule::GpuLinks,
                format!("pick GPUs {}, which are not linked", holding.gpus),
            );
        }
        if shape.needs_links()
            && !cluster.release.picks_gpus_by_cores()
            && node.linked_sets(&node.all_gpus()).len() > 1
            && holding.gpus.len() > 1
        {
            let message =
                format!("how Slurm {} picks among linked GPUs is not modelled", cluster.release);
            return Err(Refusal::NotModelled(Rule::GpuLinks.says(message)));
        }
        if !shape.affinity.is_met(node, holding) {
            let split = node.split(&holding.cores).iter().join(" + ");
            return fault(
                Rule::Pick,
                format!("spread the cores as {split}, which is not {}", shape.affinity.name()),
            );
        }
        let jobs = cluster.jobs_on(id).filter(|(job, _)| problem.job_blocks(job, demand));
        if let Some((job, _)) = jobs
            .into_iter()
            .find(|(_, share)| share.gpus.meets(&holding.gpus) || share.cores.meets(&holding.cores))
        {
            return fault(
                Rule::OldAdmission,
                format!("pick GPUs that job {} is using", job.describe(&cluster.clock)),
            );
        }
        let competitors = possibility
            .bookings(id)
            .filter(|other| other.name != booking.name && other.share.holding.meets(holding));
        let mut competitors =
            competitors.filter(|other| other.schedule.overlaps(&demand.schedule, &cluster.clock));
        let is_allowed = |name: &str| match cluster.reservation(name) {
            Some(held) => demand.outlasts(held, cluster) || demand.may_share(held),
            None => problem
                .demands
                .iter()
                .any(|other| other.name() == name && !demand.competes_with(other, &cluster.clock)),
        };
        match competitors.find(|other| !is_allowed(&other.name)) {
            Some(other) => {
                let misled = cluster.release.confuses_gres_lines()
                    && !other.share.holding.cores.meets(&holding.cores);
                fault(
                    if misled { Rule::GresLines } else { Rule::TimeOverlap },
                    format!("pick ids that {} holds", other.name),
                )
            }
            None => Ok(()),
        }
    }

    /// A refusal that happens only if the hidden facts are not the likeliest ones.
    pub(super) fn only_if_unlikely(&self, refusal: &Refusal) -> Refusal {
        let cluster = self.problem.cluster;
        let uncertain = cluster
            .hidden_ids_on(self.node)
            .filter(|(_, hidden_ids)| !hidden_ids.is_certain())
            .collect_vec();
        let (rule, hidden) = if has_unknown_socket_order(cluster, &[self.node]) {
            (
                Rule::SocketOrder,
                format!("the order in which Slurm {} tries sockets", cluster.release),
            )
        } else if uncertain.is_empty() {
            (
                Rule::GresLines,
                "how gres.conf lists the GPUs, which the state does not show".to_owned(),
            )
        } else {
            let cores_shown = uncertain.iter().all(|(_, hidden_ids)| hidden_ids.cores.is_certain());
            let names = uncertain.iter().map(|(held, _)| &held.name).join(", ");
            let rule = if cores_shown { Rule::IndicesInvisible } else { Rule::CoreIdsIncomplete };
            (rule, format!("the ids of {names}, which Slurm does not show"))
        };
        Refusal::Refused(
            rule.says(format!(
                "it depends on {hidden}; it may be that {}",
                refusal.cause().message
            )),
        )
    }
}
