//! The constraints on which sockets a request's cores and GPUs come from.

use good_lp::{Expression, Variable};
use itertools::Itertools;

use super::{NodeModel, RequestClaim};
use crate::cluster::Id;
use crate::request::Affinity;
use crate::solver::compact::program::{Program, number};

impl NodeModel<'_> {
    /// Adds each request's affinity. Returns a variable `split` with `sum not_local <= split`.
    pub(super) fn add_affinity(&self, program: &mut Program) -> Variable {
        let mut not_local = Expression::default();
        for request in self.requests().filter(|request| !request.demand.shape.whole_node) {
            let shape = &request.demand.shape;
            program.topic(|| self.name(&format!("affinity.{}", request.demand.name())));
            if shape.needs_links() {
                self.add_links(program, request);
            }
            match shape.affinity {
                Affinity::OneSocket => self.add_one_socket(program, request),
                Affinity::Local | Affinity::PreferLocal if shape.cores_per_gpu() > 0 => {
                    not_local += self.add_local(program, request);
                }
                _ => {}
            }
        }
        self.topic(program, "count_split");
        let split = program.integer(self.claims.len(), || self.name("split"));
        program.at_most(not_local, split);
        split
    }

    /// `y + y' <= 1` for two free GPUs between which no links lead.
    fn add_links(&self, program: &mut Program, request: RequestClaim<'_, '_>) {
        let sets = self.node.linked_sets(&request.candidate.free.gpus);
        for [one, other] in sets.iter().array_combinations() {
            for (one, other) in one.iter().cartesian_product(other.iter().collect_vec()) {
                program.at_most(request.claim.gpus[&one] + request.claim.gpus[&other], 1);
            }
        }
    }

    /// For the GPUs and cores of each socket,
    /// `floor(cores / gpus) * sum y <= sum z + cores * not_local`.
    ///
    /// Returns `not_local`, which is a binary for `prefer-local` and 0 for `local`.
    fn add_local(&self, program: &mut Program, request: RequestClaim<'_, '_>) -> Expression {
        let RequestClaim { claim, demand, .. } = request;
        let shape = &demand.shape;
        let mut not_local = Expression::default();
        if shape.affinity == Affinity::PreferLocal {
            not_local += program.binary(|| self.name(&format!("not_local.{}", demand.name())));
        }
        for (gpus, near) in self.node.neighbourhoods() {
            let needed = claim.gpus_among(&gpus) * number(shape.cores_per_gpu());
            let slack = not_local.clone() * number(shape.cores);
            program.at_most(needed, self.cores_among(claim, &near) + slack);
        }
        not_local
    }

    /// A binary `s` for each socket chooses it, with `sum s = x`.
    ///
    /// - On each socket, `sum z <= cores * s`.
    /// - For each GPU that is tied to sockets, `y <= sum s` over those.
    fn add_one_socket(&self, program: &mut Program, request: RequestClaim<'_, '_>) {
        let RequestClaim { claim, demand, x, .. } = request;
        let name = |socket| format!("socket.{}.{}.{socket}", demand.name(), self.node.name);
        let chosen =
            self.node.socket_ids().map(|socket| program.binary(|| name(socket))).collect_vec();
        program.equal(chosen.iter().sum::<Expression>(), x);
        for (socket, &s) in self.node.socket_ids().zip(&chosen) {
            let cores = self.cores_among(claim, &self.node.cores_on(socket));
            program.at_most(cores, number(demand.shape.cores) * s);
        }
        for (&gpu, &y) in &claim.gpus {
            let sockets = &self.node.gpu(gpu).affinity;
            if !sockets.is_empty() {
                let near = sockets.iter().map(|socket| chosen[socket.index()]);
                program.at_most(y, near.sum::<Expression>());
            }
        }
    }

    /// The controller's rule `socket-fit`, which is no part of a proof. A variable `taken` for each
    /// socket is at most 1, and is 0 if the socket has no free GPU.
    ///
    /// - On each socket, `sum y <= free GPUs * sum z` and `sum z <= cores * taken`.
    /// - Over the sockets, `sum taken <= gpus`.
    pub(super) fn add_socket_fit(&self, program: &mut Program) {
        for RequestClaim { claim, demand, candidate, .. } in self.requests() {
            let free = &candidate.free.gpus;
            let are_tied = free.iter().all(|gpu| self.node.gpu(gpu).affinity.len() == 1);
            if claim.gpus.is_empty() || !are_tied || demand.request.shards.is_some() {
                continue;
            }
            let mut sockets = Expression::default();
            for socket in self.node.socket_ids() {
                let gpus = self.node.gpus_on(socket).within(free);
                let cores = self.cores_among(claim, &self.node.cores_on(socket));
                let taken = program.integer(gpus.len().min(1), || self.name("taken"));
                program.at_most(claim.gpus_among(&gpus), cores.clone() * number(gpus.len()));
                program.at_most(cores, number(demand.shape.cores) * taken);
                sockets += taken;
            }
            program.at_most(sockets, number(demand.shape.gpu_count()));
        }
    }
}
