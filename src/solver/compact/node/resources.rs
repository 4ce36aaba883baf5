//! The constraints on a node's cores, GPUs and memory.

use std::collections::{BTreeMap, BTreeSet};

use good_lp::Expression;
use itertools::Itertools;
use petgraph::algo::maximal_cliques;
use petgraph::graph::{NodeIndex, UnGraph};

use super::{CapacityRow, Claim, Holder, NodeModel};
use crate::cluster::time::CYCLE;
use crate::cluster::{Holding, Time};
use crate::request::Demand;
use crate::solver::compact::program::{Program, number};

impl<'a> NodeModel<'a> {
    /// Each holder gets exactly its amounts.
    ///
    /// - A request has `sum z = cores * x` and `sum y = gpus * x`.
    /// - Over the restricted cores, it has `sum z <= RestrictedCoresPerGPU * gpus * x`.
    /// - An existing reservation has `least <= sum <= most` for each count of hidden ids.
    pub(super) fn add_amounts(&self, program: &mut Program) {
        for claim in &self.claims {
            program.topic(|| self.name(&format!("amounts.{}", claim.holder.name())));
            let cores: Expression = claim.cores.values().sum();
            match claim.holder {
                Holder::Request { demand, .. } if demand.shape.whole_node => {}
                Holder::Request { demand, candidate, x } => {
                    let gpus: Expression = claim.gpus.values().sum();
                    program.equal(cores, number(demand.shape.cores) * x);
                    program.equal(gpus, number(demand.shape.gpu_count()) * x);
                    // This counts the GPUs of the request as written, so that a conflict search
                    // never makes it harder to place by dropping them.
                    let allowance = self.node.restricted.per_gpu
                        * demand.request.shape.gpu_count()
                        * candidate.tenant.units;
                    let restricted = self.cores_among(claim, &self.node.restricted.cores);
                    program.at_most(restricted, number(allowance) * x);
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
            (Holder::Request { candidate: one, .. }, Holder::Request { candidate: other, .. }) => {
                self.overlaps[one.tenant.demand][other.tenant.demand]
            }
            (Holder::Request { demand, .. }, Holder::Existing(held, _))
            | (Holder::Existing(held, _), Holder::Request { demand, .. }) => {
                self.problem.reservation_blocks(held, demand)
            }
            (Holder::Existing(one, first), Holder::Existing(other, second)) => {
                first.exclusive
                    && second.exclusive
                    && one.schedule.overlaps(&other.schedule, &self.problem.cluster.clock)
            }
        }
    }

    /// The maximal cliques of claims that compete with each other. They are sorted, because the
    /// order of the rows decides which of several equal optima HiGHS finds.
    pub(super) fn competing_sets(&self) -> Vec<Vec<&Claim<'a>>> {
        let mut graph = UnGraph::<&Claim<'a>, ()>::default();
        let vertices = self.claims.iter().map(|claim| graph.add_node(claim)).collect_vec();
        for [one, other] in vertices.into_iter().array_combinations() {
            if self.compete(graph[one], graph[other]) {
                graph.add_edge(one, other, ());
            }
        }
        let cliques = maximal_cliques(&graph).into_iter();
        let cliques = cliques.map(|clique| clique.into_iter().sorted().collect_vec()).sorted();
        let claims_of = |clique: Vec<NodeIndex>| clique.iter().map(|&at| graph[at]).collect();
        cliques.map(claims_of).collect()
    }

    /// Over each set of competitors, `sum z[k] <= size of k` and `sum y[g] <= 1`.
    pub(super) fn add_no_double_booking(&self, program: &mut Program, cliques: &[Vec<&Claim<'_>>]) {
        self.topic(program, "no_double_booking");
        for claims in cliques {
            for (position, group) in self.core_groups.iter().enumerate() {
                let taken = claims.iter().filter_map(|claim| claim.cores.get(&position));
                program.at_most(taken.sum::<Expression>(), number(group.len()));
            }
            for gpu in self.node.all_gpus().iter() {
                let taken = claims.iter().filter_map(|claim| claim.gpus.get(&gpu));
                program.at_most(taken.sum::<Expression>(), 1);
            }
        }
    }

    /// Over each set of competitors, `sum gpus * x <= GPUs` and `sum cores * x <= cores`.
    ///
    /// The rows against double booking imply these, but in this form HiGHS sees which requests
    /// exclude each other without trying every GPU. Under `CR_Socket`, this is also where cores are
    /// rounded up to whole sockets.
    pub(super) fn totals(&self, cliques: &[Vec<&Claim<'_>>]) -> Vec<CapacityRow> {
        let core_multiple = self.problem.core_multiple(self.node);
        let mut rows = Vec::new();
        for claims in cliques {
            let mut gpus = Expression::default();
            let mut cores = Expression::default();
            let mut free = Holding::default();
            for claim in claims {
                if let Holder::Request { demand, x, .. } = claim.holder
                    && !demand.shape.whole_node
                {
                    gpus += number(demand.shape.gpu_count()) * x;
                    cores += number(demand.shape.cores.next_multiple_of(core_multiple)) * x;
                    free.add(&claim.holder.choice());
                }
            }
            rows.push((gpus, number(free.gpus.len())));
            rows.push((cores, number(free.cores.len())));
        }
        rows
    }

    /// `x + x' <= 1` for two requests that stay apart, for two choices of the same request, and for
    /// two competitors of which one wants the whole node.
    pub(super) fn exclusions(&self) -> Vec<CapacityRow> {
        let mut rows = Vec::new();
        for [one, other] in self.requests().array_combinations() {
            let wants_whole_node = one.demand.shape.whole_node || other.demand.shape.whole_node;
            if one.demand.avoids(other.demand)
                || one.candidate.tenant.demand == other.candidate.tenant.demand
                || (wants_whole_node && self.compete(one.claim, other.claim))
            {
                rows.push((one.x + other.x, 1.0));
            }
        }
        rows
    }

    /// At each instant, `sum memory * x <= usable - budgets - jobs`. Of the instants at which the
    /// same requests are active, only the tightest gets a row.
    pub(super) fn memory(&self) -> Vec<CapacityRow> {
        let problem = self.problem;
        let cluster = problem.cluster;
        let requests = self.requests().filter(|request| request.demand.shape.memory.is_some());
        let requests = requests.collect_vec();
        let demands = requests.iter().map(|request| request.demand).collect_vec();
        let mut tightest = BTreeMap::new();
        for instant in self.memory_instants(&demands) {
            let active = demands.iter().positions(|demand| {
                demand.whole_from <= instant && demand.covers(instant, &cluster.clock)
            });
            let free = problem.memory_left(self.id, instant);
            let least = tightest.entry(active.collect_vec()).or_insert(free);
            *least = free.min(*least);
        }
        let load = |position: usize| {
            let memory = demands[position].shape.memory.unwrap_or_default();
            memory.0 as f64 * requests[position].x
        };
        let rows = tightest.into_iter();
        rows.map(|(active, free)| (active.into_iter().map(load).sum(), free.0 as f64)).collect()
    }

    /// The instants at which one of the demands or an existing budget begins, recurrences included.
    /// The use of memory rises at no other time.
    fn memory_instants(&self, demands: &[&Demand<'_>]) -> BTreeSet<Time> {
        let cluster = self.problem.cluster;
        let clock = &cluster.clock;
        let budgeted = cluster.reservations_on(self.id).filter(|held| held.budget().is_some());
        let schedules = demands.iter().flat_map(|demand| demand.schedules()).copied();
        let schedules = schedules.chain(budgeted.map(|held| held.schedule)).collect_vec();
        let starts = schedules.iter().map(|schedule| schedule.start.max(clock.now));
        let firsts: BTreeSet<Time> =
            starts.chain(demands.iter().map(|demand| demand.whole_from)).collect();
        let mut instants = firsts.clone();
        for (&from, schedule) in firsts.iter().cartesian_product(&schedules) {
            let starts = schedule.occurrences(from, clock).map(|next| next.start.max(from));
            instants.extend(starts.take_while(|&start| start <= from + CYCLE));
        }
        instants
    }
}
