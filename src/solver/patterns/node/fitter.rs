//! The pattern model's view of a single node, for a replay to aim at.

use itertools::Itertools;

use super::build::CapacityBuilder;
use super::capacity::{Count, NodeCapacity};
use super::load::Load;
use super::packing::Packer;
use crate::cluster::{Holding, NodeId};
use crate::solver::limits::MAX_FITTER_STEPS;
use crate::solver::patterns::catalogue::Catalogue;
use crate::solver::{NodeCost, Tenant};

/// What a request takes of one socket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct SocketShare {
    pub gpus: usize,
    pub cores: usize,
}

pub(crate) struct Fitter<'c> {
    catalogue: &'c Catalogue<'c>,
    builder: CapacityBuilder<'c, 'c>,
    packer: Packer,
    last: Option<(NodeId, NodeCapacity)>,
}

impl<'c> Fitter<'c> {
    pub fn new(catalogue: &'c Catalogue<'c>) -> Self {
        Self {
            catalogue,
            builder: CapacityBuilder::new(catalogue),
            packer: Packer::default(),
            last: None,
        }
    }

    fn visit(&mut self, node: NodeId) -> NodeCapacity {
        self.last
            .take()
            .filter(|(last, _)| *last == node)
            .map_or_else(|| self.builder.capacity(node), |(_, capacity)| capacity)
    }

    /// `None` if the model keeps these tenants off the node, and otherwise whether counting proves
    /// that they fit.
    pub fn fits(&mut self, node: NodeId, tenants: &[Tenant]) -> Option<bool> {
        let problem = self.catalogue.problem;
        let capacity = self.visit(node);
        let mut load = Load::new(self.catalogue, &capacity, &[]);
        let admitted = |tenant: &Tenant| {
            problem.admits(&problem.demands[tenant.demand], node)
                && self.catalogue.find(tenant).is_some_and(|item| load.push(item))
        };
        let fits = problem.is_available(node) && tenants.iter().all(admitted);
        // Counts do not show which GPUs are linked.
        let is_counted = |tenant: &Tenant| !problem.demands[tenant.demand].shape.needs_links();
        fits.then(|| load.pack())
            .flatten()
            .map(|packed| packed.sure && tenants.iter().all(is_counted))
    }

    /// What the node costs before anything is placed.
    pub fn cost_before(&mut self, node: NodeId) -> NodeCost {
        let capacity = self.visit(node);
        let packed = self.packer.pack(self.catalogue, &capacity, &[], &[], MAX_FITTER_STEPS);
        packed.map(|packed| packed.cost).unwrap_or_default()
    }

    /// Given what the first tenants hold, the least that the node can still cost, with the splits
    /// of the other tenants only, and what the next one should take of each socket for that.
    pub fn next(
        &mut self,
        node: NodeId,
        tenants: &[&Tenant],
        held: &[&Holding],
    ) -> Option<(NodeCost, Vec<SocketShare>)> {
        let capacity = self.visit(node);
        let mut fixed = Vec::new();
        held.iter().for_each(|holding| self.builder.count(node, holding, &mut fixed));
        // Only totals of unrestricted cores are kept, and those are not the packer's concern.
        fixed.chunks_mut(capacity.hardware.width()).for_each(|stock| stock[stock.len() - 1] = 0);
        let items = tenants.iter().map(|tenant| self.catalogue.item(tenant)).collect_vec();
        let packed = self.packer.pack(self.catalogue, &capacity, &items, &fixed, MAX_FITTER_STEPS);
        let shares = self.packer.stock_of(&capacity, held.len()).map_or(Vec::new(), |stock| {
            let share = |socket| {
                let near = capacity
                    .hardware
                    .gpu_groups
                    .iter()
                    .zip(stock)
                    .filter(|(gpu_group, _)| gpu_group.socket == Some(socket));
                let gpus: Count = near.map(|(_, gpus)| gpus).sum();
                SocketShare {
                    gpus: gpus as usize,
                    cores: stock[capacity.hardware.cores_at(socket)] as usize,
                }
            };
            (0..capacity.hardware.sockets).map(share).collect()
        });
        self.last = Some((node, capacity));
        Some((packed?.cost, shares))
    }
}
