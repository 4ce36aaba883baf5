//! Prices as a proof that nothing fits: the demands are worth more than all the nodes can earn.

use super::classes::{self, Pattern};
use super::component::{ClassId, Component};
use super::pricing::{Prices, price};
use crate::request::DemandId;
use crate::solver::limits::{MAX_WARM_PROOF_STEPS, MIN_CLASSES_FOR_COUNTING};

/// The share by which the demands must be worth more, which is far above any rounding.
const MARGIN: f64 = 1e-6;

pub(super) struct PriceProof {
    /// The demands that it rests on.
    pub demands: Vec<DemandId>,
    /// The price of each item, or none if the proof needed no prices.
    pub prices: Vec<f64>,
}

/// The demands that have a price.
pub(super) fn priced(component: &Component<'_>, prices: &[f64]) -> Vec<DemandId> {
    let is_priced = |item: usize| prices[item] > 0.0 && component.supply[item] > 0;
    component
        .demands
        .iter()
        .copied()
        .filter(|&demand| component.catalogue.items_of(demand).any(is_priced))
        .collect()
}

/// The proof, if these prices are one, and otherwise each class's best pattern at them.
pub(super) fn try_prices(
    component: &Component<'_>,
    items: &[f64],
) -> Result<Vec<(ClassId, Pattern)>, PriceProof> {
    let worth = worth(component, items);
    if worth <= 0.0 {
        return Ok(Vec::new());
    }
    let prices = Prices::of_items(items.to_vec());
    let best = classes::for_each(component.catalogue, &component.classes, |id, load| {
        price(&component.classes[id], load, &prices, 0.0, MAX_WARM_PROOF_STEPS)
    });
    let earned = component
        .classes
        .iter()
        .zip(&best)
        .map(|(class, best)| class.nodes.len() as f64 * (best.pricing_bound + MARGIN));
    if worth * (1.0 - MARGIN) > earned.sum() {
        return Err(PriceProof { demands: priced(component, items), prices: prices.items });
    }
    let by_class = best.into_iter().enumerate();
    Ok(by_class.filter_map(|(class, best)| Some((class, best.pattern?))).collect())
}

/// The least that the demands pay at these prices.
fn worth(component: &Component<'_>, items: &[f64]) -> f64 {
    let cheapest = |&demand: &DemandId| {
        let alternatives = &component.alternatives[component.alternatives_of(demand)];
        let each = alternatives.iter().map(|alternative| {
            let for_a_unit =
                |&item: &usize| items[item] / component.catalogue.items[item].units as f64;
            alternative.items.iter().map(for_a_unit).reduce(f64::min).unwrap_or(0.0)
        });
        each.fold(f64::INFINITY, f64::min) * component.demand(demand).node_count as f64
    };
    component.demands.iter().map(cheapest).sum()
}

/// The proof in which every GPU has the same price, if the demands need more than are ever free.
pub(super) fn by_counting(component: &Component<'_>) -> Option<PriceProof> {
    if component.classes.len() < MIN_CLASSES_FOR_COUNTING {
        return None;
    }
    let gpus: Vec<f64> = component.catalogue.items.iter().map(|item| item.gpus.into()).collect();
    let free = component.classes.iter().map(|class| {
        let capacity = &class.capacity;
        let each =
            (0..capacity.limits()).map(|limit| capacity.hardware.totals(capacity.stock(limit))[0]);
        f64::from(each.max().unwrap_or(0)) * class.nodes.len() as f64
    });
    // Demands at different times can take the same GPU, so the sum only says what is worth a try.
    (worth(component, &gpus) > free.sum()).then(|| try_prices(component, &gpus).err())?
}
