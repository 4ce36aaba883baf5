//! A proof that nothing fits, turned into what more nodes would have to be worth for it to fail.

use itertools::Itertools;

use super::catalogue::Catalogue;
use super::classes;
use super::pricing::{Prices, price};
use super::warm_start::WarmStart;
use crate::cluster::Id;
use crate::deadline::Deadline;
use crate::request::Problem;
use crate::solver::limits::MAX_SHORTAGE_STEPS;
use crate::solver::{CoreSockets, SolveMode, SolveRequest, SolveResult};

/// A share that is far above any rounding.
const MARGIN: f64 = 1e-7;

/// The demands fit no set of nodes whose worth is less than what is `needed`.
pub(crate) struct Shortage {
    pub needed: f64,
    /// For each node.
    pub worth: Vec<f64>,
}

/// `short` does not fit, and `ample` has the same demands with more nodes allowed. The prices come
/// from the proof for the one, and every node of the other is valued at them. Any prices give a
/// true result, and these a telling one.
pub(crate) fn shortage(
    short: &Problem<'_>,
    ample: &Problem<'_>,
    deadline: Deadline,
) -> Option<Shortage> {
    let warm_start = WarmStart::default();
    let solve_request = SolveRequest {
        warm_start: Some(&warm_start),
        ..SolveRequest::new(short, SolveMode::Fit, deadline)
    };
    let SolveResult::Infeasible(proof) = solve_request.propose() else { return None };
    let catalogue = Catalogue::new(ample, SolveMode::Fit, CoreSockets::AnySocket);
    let classes = classes::by_capacity(&catalogue, &[]);
    let mut items = warm_start.prices(&catalogue);
    let supply = classes::supply(&catalogue, &classes);
    for demand in 0..ample.demands.len() {
        let own = catalogue.items_of(demand);
        if !proof.demands.contains(&demand) {
            items[own].fill(0.0);
            continue;
        }
        // A proof may have no price for a type of GPU that only new nodes have, or none at all.
        let units = |item: usize| catalogue.items[item].units as f64;
        let for_a_unit = own.clone().map(|item| items[item] / units(item));
        let dearest = for_a_unit.filter(|&price| price > 0.0).reduce(f64::max).unwrap_or(1.0);
        for item in own {
            items[item] = if items[item] > 0.0 { items[item] } else { dearest * units(item) };
        }
    }
    let cheapest = |demand: usize| {
        let prices = catalogue.items_of(demand).filter(|&item| supply[item] > 0);
        let prices = prices.map(|item| items[item] / catalogue.items[item].units as f64);
        prices.reduce(f64::min).unwrap_or(0.0) * ample.demands[demand].node_count as f64
    };
    let needed = (0..ample.demands.len()).map(cheapest).sum::<f64>() * (1.0 - MARGIN);
    let prices = Prices::of_items(items);
    let best = classes::for_each(&catalogue, &classes, |id, load| {
        price(&classes[id], load, &prices, 0.0, MAX_SHORTAGE_STEPS)
    });
    let mut worth = vec![0.0; ample.cluster.nodes.len()];
    for (class, best) in classes.iter().zip_eq(best) {
        class.nodes.iter().for_each(|node| worth[node.index()] = best.pricing_bound + MARGIN);
    }
    Some(Shortage { needed, worth })
}
