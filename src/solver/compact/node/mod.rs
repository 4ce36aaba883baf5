//! The variables of one node in the compact model. In the formulas of this folder:
//!
//! - `x` is 1 if a request is on the node;
//! - `y[g]` is 1 if it takes GPU `g`;
//! - `z[k]` is how many cores it takes of the core group `k`. A core group is those cores of one
//!   socket that the same holders could use, so that it makes no difference which are taken.

mod affinity;
mod objectives;
mod resources;

use std::borrow::Cow;
use std::collections::BTreeMap;

use good_lp::{Expression, Variable};
use indexmap::IndexMap;
use itertools::Itertools;

use super::candidates::Candidate;
use super::program::Program;
use crate::cluster::{CoreSet, GpuId, GpuSet, HiddenIds, Holding, Node, NodeId, Reservation};
use crate::request::objective::PerObjective;
use crate::request::{Demand, Problem};
use crate::solver::{CoreSockets, Tenant};

/// The left and right side of a row `load <= limit`, in which the load has only variables `x`.
type CapacityRow = (Expression, f64);

/// What the rest of the model needs of a node.
pub(super) struct NodeVariables {
    /// Each request that could go here, with its `x`.
    pub tenants: Vec<(Tenant, Variable)>,
    /// For each objective that depends on what the node has left, a variable that is at least its
    /// cost.
    pub leftover_costs: PerObjective<Option<Variable>>,
    /// At least the number of `prefer-local` requests that are not local.
    pub split: Variable,
    /// Scaled by "the node is used", these give a strong bound on the number of nodes.
    pub capacities: Vec<CapacityRow>,
}

/// A request, or the hidden part of an existing reservation. The solver may put that part wherever
/// it could be, so "infeasible" holds whatever the true ids are.
enum Holder<'a> {
    Request { demand: &'a Demand<'a>, candidate: &'a Candidate, x: Variable },
    Existing(&'a Reservation, &'a HiddenIds),
}

/// A holder with its variables for cores and GPUs.
struct Claim<'a> {
    holder: Holder<'a>,
    /// `z`, by position in [`NodeModel::core_groups`].
    cores: BTreeMap<usize, Variable>,
    /// `y`.
    gpus: BTreeMap<GpuId, Variable>,
}

struct NodeModel<'a> {
    problem: &'a Problem<'a>,
    /// Which pairs of demands overlap in time.
    overlaps: &'a [Vec<bool>],
    id: NodeId,
    node: &'a Node,
    core_groups: Vec<CoreSet>,
    claims: Vec<Claim<'a>>,
}

/// Adds the variables and constraints of one node. `overlaps` says which pairs of demands overlap
/// in time.
pub(super) fn add_node(
    program: &mut Program,
    problem: &Problem<'_>,
    overlaps: &[Vec<bool>],
    core_sockets: CoreSockets,
    id: NodeId,
    candidates: &[Candidate],
) -> NodeVariables {
    let node = &problem.cluster.nodes[id];
    let mut holders = Vec::new();
    // A candidate of a total is a demand of that size as far as this node goes.
    let sized = |Candidate { tenant, .. }: &Candidate| {
        let demand = &problem.demands[tenant.demand];
        match tenant.units {
            1 => Cow::Borrowed(demand),
            units => Cow::Owned(Demand { shape: demand.shape.times(units), ..demand.clone() }),
        }
    };
    let demands = candidates.iter().map(sized).collect_vec();
    for (candidate, demand) in candidates.iter().zip(&demands) {
        let name = || format!("place.{}.{}{}", demand.name(), node.name, suffix(&candidate.tenant));
        holders.push(Holder::Request { demand, candidate, x: program.binary(name) });
    }
    for (held, hidden_ids) in problem.cluster.hidden_ids_on(id) {
        if problem.counts(held) && !held.is_whole() {
            holders.push(Holder::Existing(held, hidden_ids));
        }
    }
    let core_groups = core_groups(node, &holders);
    let claims = holders.into_iter().map(|holder| claim(program, node, holder, &core_groups));
    let claims = claims.collect();
    let model = NodeModel { problem, overlaps, id, node, core_groups, claims };

    model.add_amounts(program);
    if core_sockets != CoreSockets::AnySocket {
        model.add_socket_fit(program);
    }
    let cliques = model.competing_sets();
    model.add_no_double_booking(program, &cliques);
    let mut capacities = model.totals(&cliques);
    capacities.extend(model.exclusions());
    let memory = model.memory();
    for (topic, rows) in [("totals", &capacities), ("memory", &memory)] {
        model.topic(program, topic);
        for (load, limit) in rows {
            program.at_most(load.clone(), *limit);
        }
    }
    capacities.extend(memory);
    let split = model.add_affinity(program);
    let leftover_costs = PerObjective::of_all(|objective| model.add_cost(program, objective));

    let tenants = model.requests().map(|request| (request.candidate.tenant.clone(), request.x));
    NodeVariables { tenants: tenants.collect(), leftover_costs, split, capacities }
}

/// What tells the tenant from the others of its request, in the name of a variable.
pub(super) fn suffix(tenant: &Tenant) -> String {
    let kind = tenant.gpu_type.iter().map(|kind| format!(".{kind}"));
    let size = (tenant.units > 1).then(|| format!(".gpus_{}", tenant.units));
    kind.chain(tenant.span.map(|span| format!(".span_{span}"))).chain(size).collect()
}

impl Holder<'_> {
    fn name(&self) -> &str {
        match self {
            Self::Request { demand, .. } => demand.name(),
            Self::Existing(held, _) => &held.name,
        }
    }

    /// The ids among which it has a choice.
    fn choice(&self) -> Holding {
        match self {
            Self::Request { demand, .. } if demand.shape.whole_node => Holding::default(),
            Self::Request { candidate, .. } => candidate.free.clone(),
            Self::Existing(_, hidden_ids) => Holding {
                cores: hidden_ids.cores.among.clone(),
                gpus: hidden_ids.gpus.iter().flat_map(|missing| missing.among.iter()).collect(),
            },
        }
    }
}

/// Groups the usable cores by socket, by whether they are restricted, and by who could take them.
fn core_groups(node: &Node, holders: &[Holder<'_>]) -> Vec<CoreSet> {
    let choices = holders.iter().map(|holder| holder.choice().cores).collect_vec();
    let mut core_groups: IndexMap<_, CoreSet> = IndexMap::new();
    for core in node.usable_cores().iter() {
        let users = choices.iter().map(|choice| choice.contains(core)).collect_vec();
        core_groups
            .entry((node.socket_of(core), node.restricted.cores.contains(core), users))
            .or_default()
            .insert(core);
    }
    core_groups.into_values().collect()
}

/// Adds the holder's `z` and `y`, for those ids among which it has a choice.
fn claim<'a>(
    program: &mut Program,
    node: &Node,
    holder: Holder<'a>,
    core_groups: &[CoreSet],
) -> Claim<'a> {
    let choice = holder.choice();
    let name = |what: &str| format!("{what}.{}.{}", holder.name(), node.name);
    let usable = core_groups.iter().enumerate().filter(|(_, kind)| kind.is_subset(&choice.cores));
    let cores = usable.map(|(position, kind)| {
        (position, program.integer(kind.len(), || format!("{}.{kind}", name("cores"))))
    });
    let cores = cores.collect();
    let gpus = choice
        .gpus
        .iter()
        .map(|gpu| (gpu, program.binary(|| format!("{}.{gpu}", name("gpu")))))
        .collect();
    Claim { holder, cores, gpus }
}

impl Claim<'_> {
    /// `sum y` over these GPUs.
    fn gpus_among(&self, gpus: &GpuSet) -> Expression {
        self.gpus.iter().filter(|(gpu, _)| gpus.contains(**gpu)).map(|(_, y)| y).sum()
    }
}

/// A claim that is a request's, with what its constraints need.
#[derive(Clone, Copy)]
struct RequestClaim<'c, 'a> {
    claim: &'c Claim<'a>,
    demand: &'a Demand<'a>,
    candidate: &'a Candidate,
    x: Variable,
}

impl<'a> NodeModel<'a> {
    fn requests(&self) -> impl Iterator<Item = RequestClaim<'_, 'a>> + Clone {
        self.claims.iter().filter_map(|claim| match claim.holder {
            Holder::Request { demand, candidate, x } => {
                Some(RequestClaim { claim, demand, candidate, x })
            }
            Holder::Existing(..) => None,
        })
    }

    /// Names the rows that follow.
    fn topic(&self, program: &mut Program, what: &str) {
        program.topic(|| self.name(what));
    }

    fn name(&self, what: &str) -> String {
        format!("{what}.{}", self.node.name)
    }

    /// `sum z` over the claim's groups that lie among these cores.
    fn cores_among(&self, claim: &Claim<'_>, cores: &CoreSet) -> Expression {
        let groups = claim.cores.iter().filter(|(group, _)| self.core_groups[**group].meets(cores));
        groups.map(|(_, z)| z).sum()
    }
}
