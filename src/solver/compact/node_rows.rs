//! The variables and rows of one node. In the formulas, `x` is 1 if a request is on the node,
//! `y[g]` if it takes GPU `g`, and `z[k]` is how many cores it takes of kind `k`, a kind being the
//! cores of one socket that the same requests could use.

use std::collections::{BTreeMap, BTreeSet};

use good_lp::{Expression, Variable};
use indexmap::IndexMap;
use itertools::Itertools;

use super::candidates::Candidate;
use super::program::{Program, number};
use crate::cluster::time::CYCLE;
use crate::cluster::{
    CoreSet, GpuId, GpuSet, HiddenIds, Holding, Id, Node, NodeId, Reservation, Time,
};
use crate::request::{Affinity, Demand, Problem};
use crate::solver::Tenant;

/// What the rest of the model needs of a node.
pub(super) struct NodeVariables {
    pub tenants: Vec<(Tenant, Variable)>,
    pub stranded_gpus: Variable,
    pub split: Variable,
    /// Loads on `x` alone, each with its limit. Scaled by "the node is used", they give a strong
    /// bound on nodes.
    pub capacities: Vec<(Expression, f64)>,
}

/// A request, or the hidden part of an existing reservation. The solver may put that part wherever
/// it could be, so "infeasible" holds whatever the true ids are.
enum Holder<'a> {
    Request(&'a Demand<'a>, &'a Candidate, Variable),
    Existing(&'a Reservation, &'a HiddenIds),
}

struct Claim<'a> {
    holder: Holder<'a>,
    /// `z`, by position in [`NodeModel::kinds`].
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
    kinds: Vec<CoreSet>,
    claims: Vec<Claim<'a>>,
}

pub(super) fn add_node(
    program: &mut Program,
    problem: &Problem<'_>,
    overlaps: &[Vec<bool>],
    socket_fit: bool,
    id: NodeId,
    candidates: &[Candidate],
) -> NodeVariables {
    let node = &problem.cluster.nodes[id];
    let requests = candidates.iter().map(|candidate| {
        let demand = &problem.demands[candidate.tenant.demand];
        let kind = suffix(&candidate.tenant);
        Holder::Request(
            demand,
            candidate,
            program.binary(|| format!("place.{}.{}{kind}", demand.name(), node.name)),
        )
    });
    let existing = problem
        .cluster
        .hidden_ids_on(id)
        .filter(|(held, _)| problem.counts(held) && !held.is_whole());
    let holders = requests
        .chain(existing.map(|(held, hidden_ids)| Holder::Existing(held, hidden_ids)))
        .collect_vec();
    let kinds = core_kinds(node, &holders);
    let claims = holders.into_iter().map(|holder| claim(program, node, holder, &kinds)).collect();
    let model = NodeModel { problem, overlaps, id, node, kinds, claims };
    model.amounts(program);
    if socket_fit {
        model.socket_fit(program);
    }
    let mut capacities = model.no_double_booking(program);
    let memory = model.memory();
    for (topic, rows) in [("totals", &capacities), ("memory", &memory)] {
        model.topic(program, topic);
        rows.iter().for_each(|(load, limit)| program.at_most(load.clone(), *limit));
    }
    capacities.extend(memory);
    NodeVariables {
        capacities,
        tenants: model
            .requests()
            .map(|(_, _, candidate, x)| (candidate.tenant.clone(), x))
            .collect(),
        split: model.affinity(program),
        stranded_gpus: model.stranded_gpus(program),
    }
}

/// What tells the tenant from the others of its request, in the name of a variable.
pub(super) fn suffix(tenant: &Tenant) -> String {
    let kind = tenant.gpu_type.iter().map(|kind| format!(".{kind}"));
    kind.chain(tenant.span.map(|span| format!(".span_{span}"))).collect()
}

impl Holder<'_> {
    fn name(&self) -> &str {
        match self {
            Self::Request(demand, ..) => demand.name(),
            Self::Existing(held, _) => &held.name,
        }
    }

    /// The ids among which it has a choice.
    fn choice(&self) -> Holding {
        match self {
            Self::Request(demand, ..) if demand.shape.whole_node => Holding::default(),
            Self::Request(_, candidate, _) => candidate.free.clone(),
            Self::Existing(_, hidden_ids) => Holding {
                cores: hidden_ids.cores.among.clone(),
                gpus: hidden_ids.gpus.iter().flat_map(|missing| missing.among.iter()).collect(),
            },
        }
    }
}

fn core_kinds(node: &Node, holders: &[Holder<'_>]) -> Vec<CoreSet> {
    let choices = holders.iter().map(|holder| holder.choice().cores).collect_vec();
    let mut kinds: IndexMap<_, CoreSet> = IndexMap::new();
    for core in node.usable_cores().iter() {
        let users = choices.iter().map(|choice| choice.contains(core)).collect_vec();
        kinds
            .entry((node.socket_of(core), node.restricted.cores.contains(core), users))
            .or_default()
            .insert(core);
    }
    kinds.into_values().collect()
}

fn claim<'a>(
    program: &mut Program,
    node: &Node,
    holder: Holder<'a>,
    kinds: &[CoreSet],
) -> Claim<'a> {
    let choice = holder.choice();
    let name = |what: &str| format!("{what}.{}.{}", holder.name(), node.name);
    let usable = kinds.iter().enumerate().filter(|(_, kind)| kind.is_subset(&choice.cores));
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
    fn gpus_among(&self, gpus: &GpuSet) -> Expression {
        self.gpus.iter().filter(|(gpu, _)| gpus.contains(**gpu)).map(|(_, y)| y).sum()
    }
}

impl<'a> NodeModel<'a> {
    fn requests(
        &self,
    ) -> impl Iterator<Item = (&Claim<'a>, &'a Demand<'a>, &'a Candidate, Variable)> + Clone {
        self.claims.iter().filter_map(|claim| match claim.holder {
            Holder::Request(demand, candidate, x) => Some((claim, demand, candidate, x)),
            Holder::Existing(..) => None,
        })
    }

    fn topic(&self, program: &mut Program, what: &str) {
        program.topic(|| self.name(what));
    }

    fn name(&self, what: &str) -> String {
        format!("{what}.{}", self.node.name)
    }

    fn cores_among(&self, claim: &Claim<'_>, cores: &CoreSet) -> Expression {
        claim.cores.iter().filter(|(kind, _)| self.kinds[**kind].meets(cores)).map(|(_, z)| z).sum()
    }

    /// `sum z = cores * x`, `sum y = gpus * x`, and `restricted z <= RestrictedCoresPerGPU * gpus *
    /// x`.
    fn amounts(&self, program: &mut Program) {
        for claim in &self.claims {
            program.topic(|| self.name(&format!("amounts.{}", claim.holder.name())));
            let cores: Expression = claim.cores.values().sum();
            match claim.holder {
                Holder::Request(demand, ..) if demand.shape.whole_node => {}
                Holder::Request(demand, _, x) => {
                    program.equal(cores, number(demand.shape.cores) * x);
                    program.equal(
                        claim.gpus.values().sum::<Expression>(),
                        number(demand.shape.gpu_count()) * x,
                    );
                    // From the request as written, so that dropping its GPUs never makes it harder
                    // to place.
                    let allowance = self.node.restricted.per_gpu * demand.request.shape.gpu_count();
                    program.at_most(
                        self.cores_among(claim, &self.node.restricted.cores),
                        number(allowance) * x,
                    );
                }
                Holder::Existing(_, hidden_ids) => {
                    let gpus = hidden_ids
                        .gpus
                        .iter()
                        .map(|missing| (claim.gpus_among(&missing.among), &missing.count));
                    for (taken, count) in gpus.chain([(cores, &hidden_ids.cores.count)]) {
                        program.at_most(number(*count.start()), taken.clone());
                        program.at_most(taken, number(*count.end()));
                    }
                }
            }
        }
    }

    /// Whether two claims must not share an id. Ids are held for life, so any overlap in time
    /// counts.
    fn compete(&self, first: &Claim<'_>, second: &Claim<'_>) -> bool {
        match (&first.holder, &second.holder) {
            (Holder::Request(_, one, _), Holder::Request(_, other, _)) => {
                self.overlaps[one.tenant.demand][other.tenant.demand]
            }
            (Holder::Request(demand, ..), Holder::Existing(held, _))
            | (Holder::Existing(held, _), Holder::Request(demand, ..)) => {
                self.problem.reservation_blocks(held, demand)
            }
            (Holder::Existing(one, first), Holder::Existing(other, second)) => {
                first.exclusive
                    && second.exclusive
                    && one.schedule.overlaps(&other.schedule, &self.problem.cluster.clock)
            }
        }
    }

    /// Over each largest set of mutual competitors: `sum y[g] <= 1` and `sum z[k] <= size of k`. A
    /// whole node or `apart_from` makes it `x + x' <= 1`. Returns each set's totals.
    fn no_double_booking(&self, program: &mut Program) -> Vec<(Expression, f64)> {
        self.topic(program, "no_double_booking");
        let mut capacities = Vec::new();
        let competitors = |first: &Claim<'_>| {
            self.claims.iter().map(|second| self.compete(first, second)).collect_vec()
        };
        let competitors = self.claims.iter().map(competitors).collect_vec();
        for clique in maximal_cliques(&competitors) {
            let members = clique.iter().map(|&position| &self.claims[position]).collect_vec();
            for (position, kind) in self.kinds.iter().enumerate() {
                let taken: Expression =
                    members.iter().filter_map(|claim| claim.cores.get(&position)).sum();
                program.at_most(taken, number(kind.len()));
            }
            for gpu in self.node.all_gpus().iter() {
                program.at_most(
                    members.iter().filter_map(|claim| claim.gpus.get(&gpu)).sum::<Expression>(),
                    1,
                );
            }
            capacities.extend(self.totals(&members));
        }
        for [(one, first, _, x), (other, second, _, x_other)] in
            self.requests().array_combinations()
        {
            let whole = first.shape.whole_node || second.shape.whole_node;
            if first.avoids(second)
                || std::ptr::eq(first, second)
                || (whole && self.compete(one, other))
            {
                capacities.push((x + x_other, 1.0));
            }
        }
        capacities
    }

    /// `sum gpus * x <= GPUs` and `sum cores * x <= cores`. The rows above imply these, but in this
    /// form HiGHS sees which requests exclude each other without trying every GPU. Under
    /// `CR_Socket`, the cores are rounded up here.
    fn totals(&self, members: &[&Claim<'_>]) -> [(Expression, f64); 2] {
        let mut gpus = Expression::default();
        let mut cores = Expression::default();
        let mut offer = Holding::default();
        for claim in members {
            if let Holder::Request(demand, _, x) = claim.holder
                && !demand.shape.whole_node
            {
                gpus += number(demand.shape.gpu_count()) * x;
                cores += number(
                    demand.shape.cores.next_multiple_of(self.problem.core_multiple(self.node)),
                ) * x;
                offer.add(&claim.holder.choice());
            }
        }
        [(gpus, number(offer.gpus.len())), (cores, number(offer.cores.len()))]
    }

    /// At each instant where something begins: `sum memory * x <= usable - budgets - jobs`.
    fn memory(&self) -> Vec<(Expression, f64)> {
        let cluster = self.problem.cluster;
        let clock = &self.problem.cluster.clock;
        let wanting = self
            .requests()
            .filter_map(|(_, demand, _, x)| Some((demand, demand.shape.memory?, x)))
            .collect_vec();
        let budgeted = cluster
            .reservations_on(self.id)
            .filter(|held| held.budget().is_some())
            .map(|held| held.schedule);
        let schedules =
            wanting.iter().map(|(demand, ..)| demand.schedule).chain(budgeted).collect_vec();
        let firsts = schedules.iter().map(|schedule| schedule.start.max(clock.now));
        let firsts: BTreeSet<Time> =
            firsts.chain(wanting.iter().map(|(demand, ..)| demand.whole_from)).collect();
        let repeats = firsts.iter().cartesian_product(&schedules).flat_map(|(&from, schedule)| {
            let starts =
                schedule.occurrences(from, clock).map(move |occurrence| occurrence.start.max(from));
            starts.take_while(move |&start| start <= from + CYCLE)
        });
        let mut tightest = BTreeMap::new();
        for instant in repeats.chain(firsts.iter().copied()).collect::<BTreeSet<Time>>() {
            let active = wanting.iter().positions(|(demand, ..)| {
                demand.whole_from <= instant && demand.schedule.covers(instant, clock)
            });
            let used =
                cluster.memory_in_use(self.id, instant, self.problem.counts_jobs(), |held| {
                    self.problem.counts(held)
                });
            let limit = self.node.usable_memory().less(used);
            tightest
                .entry(active.collect_vec())
                .and_modify(|least| *least = limit.min(*least))
                .or_insert(limit);
        }
        let asked = |active: Vec<usize>| {
            active.into_iter().map(|one| wanting[one].1.0 as f64 * wanting[one].2).sum()
        };
        tightest.into_iter().map(|(active, limit)| (asked(active), limit.0 as f64)).collect()
    }

    /// `local`: for the GPUs near each socket, `sum z >= floor(cores / gpus) * sum y`.
    /// `prefer-local` may pay one unit of the returned count to be excused. `one-socket`: `z` and
    /// `y` only on the one socket chosen.
    fn affinity(&self, program: &mut Program) -> Variable {
        let mut excuses = Expression::default();
        for (claim, demand, _, x) in
            self.requests().filter(|(_, demand, ..)| !demand.shape.whole_node)
        {
            let shape = &demand.shape;
            program.topic(|| self.name(&format!("affinity.{}", demand.name())));
            match shape.affinity {
                Affinity::OneSocket => self.one_socket(program, claim, demand, x),
                Affinity::Local | Affinity::PreferLocal if shape.cores_per_gpu() > 0 => {
                    let name = || self.name(&format!("not_local.{}", demand.name()));
                    let excuse =
                        (shape.affinity == Affinity::PreferLocal).then(|| program.binary(name));
                    let slack: Expression =
                        excuse.iter().map(|&excuse| number(shape.cores) * excuse).sum();
                    excuses += excuse.iter().sum::<Expression>();
                    for (gpus, near) in self.node.neighbourhoods() {
                        let owed = claim.gpus_among(&gpus) * number(shape.cores_per_gpu());
                        program.at_most(owed, self.cores_among(claim, &near) + slack.clone());
                    }
                }
                _ => {}
            }
        }
        self.topic(program, "count_split");
        let split = program.integer(self.claims.len(), || self.name("split"));
        program.at_most(excuses, split);
        split
    }

    fn one_socket(
        &self,
        program: &mut Program,
        claim: &Claim<'_>,
        demand: &Demand<'_>,
        x: Variable,
    ) {
        let name = |socket| format!("socket.{}.{}.{socket}", demand.name(), self.node.name);
        let chosen =
            self.node.socket_ids().map(|socket| program.binary(|| name(socket))).collect_vec();
        program.equal(chosen.iter().sum::<Expression>(), x);
        for (socket, &here) in self.node.socket_ids().zip(&chosen) {
            program.at_most(
                self.cores_among(claim, &self.node.cores_on(socket)),
                number(demand.shape.cores) * here,
            );
        }
        for (&gpu, &y) in
            claim.gpus.iter().filter(|(gpu, _)| !self.node.gpu(**gpu).affinity.is_empty())
        {
            let near = self.node.gpu(gpu).affinity.iter().map(|socket| chosen[socket.index()]);
            program.at_most(y, near.sum::<Expression>());
        }
    }

    /// `z <= cores * taken` on each socket, with `taken` 0 where no GPU is free and
    /// `sum taken <= gpus`, and `y <= z` on each GPU's socket.
    fn socket_fit(&self, program: &mut Program) {
        for (claim, demand, candidate, _) in
            self.requests().filter(|(claim, ..)| !claim.gpus.is_empty())
        {
            if candidate.free.gpus.iter().any(|gpu| self.node.gpu(gpu).affinity.len() != 1) {
                continue;
            }
            let mut sockets = Expression::default();
            for socket in self.node.socket_ids() {
                let gpus = self.node.gpus_on(socket).within(&candidate.free.gpus);
                let cores = self.cores_among(claim, &self.node.cores_on(socket));
                let taken = program.integer(gpus.len().min(1), || self.name("taken"));
                program.at_most(claim.gpus_among(&gpus), cores.clone() * number(gpus.len()));
                program.at_most(cores, number(demand.shape.cores) * taken);
                sockets += taken;
            }
            program.at_most(sockets, number(demand.shape.gpu_count()));
        }
    }

    /// For the GPUs near each socket, at the latest start: `driven <= unreserved cores` and
    /// `stranded >= unreserved GPUs - driven`. A whole node that was asked for without GPUs strands
    /// them all.
    fn stranded_gpus(&self, program: &mut Program) -> Variable {
        let cluster = self.problem.cluster;
        let instant = self.problem.latest_start();
        let mut known = Holding::default();
        let active = cluster
            .hidden_ids_on(self.id)
            .filter(|(held, _)| held.schedule.covers(instant, &cluster.clock));
        active.for_each(|(_, hidden_ids)| known.add(&hidden_ids.known));
        let mut total = Expression::default();
        self.topic(program, "count_stranded");
        for (gpus, near) in self.node.neighbourhoods() {
            let gpus = gpus.without(&known.gpus);
            let near = near.without(&known.cores);
            let mut spare_gpus = Expression::from(number(gpus.len()));
            let mut spare_cores = Expression::from(number(near.len()));
            for claim in &self.claims {
                let (schedule, whole) = match claim.holder {
                    Holder::Request(demand, _, x) => {
                        (demand.schedule, demand.shape.whole_node.then_some(x))
                    }
                    Holder::Existing(held, _) => (held.schedule, None),
                };
                if schedule.covers(instant, &cluster.clock) {
                    spare_gpus -=
                        whole.map_or_else(|| claim.gpus_among(&gpus), |x| number(gpus.len()) * x);
                    spare_cores -= self.cores_among(claim, &near);
                }
            }
            let name = |what: &str| format!("{}.gpus_{gpus}", self.name(what));
            let has_core = program.binary(|| name("has_core"));
            let driven = program.integer(gpus.len(), || name("driven"));
            let stranded = program.integer(gpus.len(), || name("stranded"));
            // `has_core` keeps the rows true where double-booked reservations make the count of
            // cores negative.
            program.at_most(
                driven,
                spare_cores + number(self.claims.len() * self.node.core_count()) * (1 - has_core),
            );
            program.at_most(driven, number(gpus.len()) * has_core);
            program.at_most(spare_gpus - driven, stranded);
            total += stranded;
        }
        let stranded = program.integer(self.node.gpus.len(), || self.name("stranded"));
        program.at_most(total, stranded);
        for (_, demand, _, x) in self.requests() {
            if demand.request.shape.locks_gpus() && demand.schedule.covers(instant, &cluster.clock)
            {
                program.at_most(number(self.node.gpus.len()) * x, stranded);
            }
        }
        stranded
    }
}

/// Bron and Kerbosch's search, with a pivot.
fn maximal_cliques(linked: &[Vec<bool>]) -> Vec<Vec<usize>> {
    let mut cliques = Vec::new();
    let mut stack = vec![(Vec::new(), (0..linked.len()).collect_vec(), Vec::new())];
    while let Some((clique, mut open, mut done)) = stack.pop() {
        let near = |one: usize, among: &[usize]| {
            among.iter().copied().filter(|&other| other != one && linked[one][other]).collect_vec()
        };
        let Some(&pivot) = open.iter().chain(&done).max_by_key(|&&one| near(one, &open).len())
        else {
            cliques.push(clique);
            continue;
        };
        for next in open.clone().into_iter().filter(|&one| one == pivot || !linked[pivot][one]) {
            stack.push((
                [clique.as_slice(), &[next]].concat(),
                near(next, &open),
                near(next, &done),
            ));
            open.retain(|&one| one != next);
            done.push(next);
        }
    }
    cliques
}
