//! What one solve of a search passes on to the next, which differs little. Neither hint is
//! trusted: prices are checked as a proof from scratch, and a placement node by node.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use itertools::Itertools;

use super::catalogue::Catalogue;
use crate::cluster::GpuType;
use crate::request::Problem;
use crate::solver::{Assignment, Tenant};

/// One search's own. If threads shared it, the answers would depend on their timing.
#[derive(Default)]
pub(crate) struct WarmStart(Mutex<Hints>);

impl Clone for WarmStart {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.hints().clone()))
    }
}

#[derive(Clone, Default)]
struct Hints {
    /// Those of the last proof that nothing fits, by request and GPU type.
    prices: HashMap<ItemKey, f64>,
    /// The last placement, with the names of its demands.
    placed: Option<(Assignment, Vec<String>)>,
}

type ItemKey = (String, Option<GpuType>, usize);

fn key(catalogue: &Catalogue<'_>, item: usize) -> ItemKey {
    let Tenant { gpu_type, units, .. } = catalogue.tenant(item);
    (catalogue.demand(item).name().to_owned(), gpu_type, units)
}

impl WarmStart {
    fn hints(&self) -> MutexGuard<'_, Hints> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For each item.
    pub(super) fn prices(&self, catalogue: &Catalogue<'_>) -> Vec<f64> {
        let hints = self.hints();
        (0..catalogue.items.len())
            .map(|item| hints.prices.get(&key(catalogue, item)).copied().unwrap_or(0.0))
            .collect()
    }

    pub(super) fn note_prices(&self, catalogue: &Catalogue<'_>, prices: &[f64]) {
        self.hints().prices =
            prices.iter().enumerate().map(|(item, &price)| (key(catalogue, item), price)).collect();
    }

    /// The last placement, less the tenants that this problem does not have or has fewer of.
    pub(super) fn placement(&self, catalogue: &Catalogue<'_>) -> Option<Assignment> {
        let (mut assignment, names) = self.hints().placed.clone()?;
        let demands = &catalogue.problem.demands;
        let ids = names
            .iter()
            .map(|name| demands.iter().position(|demand| demand.name() == name))
            .collect_vec();
        let mut missing = demands.iter().map(|demand| demand.node_count).collect_vec();
        let mut is_wanted = |tenant: &Tenant| {
            let is_wanted = missing[tenant.demand] > 0 && catalogue.find(tenant).is_some();
            missing[tenant.demand] -= usize::from(is_wanted);
            is_wanted
        };
        for (tenants, _) in assignment.nodes.values_mut() {
            let renumbered = tenants
                .drain(..)
                .filter_map(|old| Some(Tenant { demand: ids[old.demand]?, ..old }));
            *tenants = renumbered.filter(&mut is_wanted).sorted().collect();
        }
        Some(assignment)
    }

    pub(super) fn note_placement(&self, problem: &Problem<'_>, assignment: &Assignment) {
        let names = problem.demands.iter().map(|demand| demand.name().to_owned()).collect();
        self.hints().placed = Some((assignment.clone(), names));
    }
}
