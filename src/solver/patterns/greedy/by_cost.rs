//! The greedy start for totals, and for demands that seek their closest span. What these cost
//! depends much on the choice, so each choice is filled for a trial and the cheapest is kept.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;
use strum::EnumCount;

use super::{Drawbacks, Group, ItemChoice, add_to_groups, addition, complete};
use crate::request::{Demand, DemandId, Objective};
use crate::solver::NodeCost;
use crate::solver::limits::MAX_DEMANDS_PLACED_AGAIN;
use crate::solver::patterns::catalogue::ItemId;
use crate::solver::patterns::component::{Component, Counts, Solution};

/// Sizes are compared by their cost for one unit, in so many parts.
const PARTS: isize = 1 << 20;

/// An item that fits the nodes of a group.
#[derive(Clone, Copy)]
struct Offer {
    group: usize,
    item: ItemId,
    units: usize,
    drawbacks: Drawbacks,
    cost: NodeCost,
}

/// Offers with how many nodes take each.
type Fill = Vec<(Offer, usize)>;

pub(super) fn is_for(demand: &Demand<'_>) -> bool {
    demand.is_total() || demand.has_levels()
}

/// A total that is short is placed afresh, since it may need larger shares of the nodes it has.
pub(super) fn take_out_unfinished(component: &Component<'_>, counts: &mut Counts) {
    let mut own =
        component.demands.iter().copied().filter(|&id| is_for(component.demand(id))).peekable();
    let Some(coverage) = own.peek().map(|_| component.coverage(counts)) else { return };
    for id in own.filter(|&id| !is_served(component, &coverage, id)) {
        component
            .catalogue
            .items_of(id)
            .for_each(|item| component.take_out(counts, item, coverage[item]));
    }
}

fn is_served(component: &Component<'_>, coverage: &[usize], id: DemandId) -> bool {
    let demand = component.demand(id);
    component.catalogue.choices_of(id).any(|choice| {
        let nodes: usize = coverage[choice.clone()].iter().sum();
        component.units(coverage, choice) >= demand.node_count
            && demand.max_nodes.is_none_or(|most| nodes <= most)
    })
}

/// Places each such demand again beside all the others, and keeps that where it is better.
pub(in crate::solver::patterns) fn improved(
    component: &Component<'_>,
    mut best: Solution,
) -> Solution {
    let own = component.demands.iter().copied().filter(|&id| is_for(component.demand(id)));
    let has_goals = !component.catalogue.goals.is_empty();
    for id in own.filter(|_| has_goals).take(MAX_DEMANDS_PLACED_AGAIN) {
        let mut counts = best.counts.clone();
        let coverage = component.coverage(&counts);
        component
            .catalogue
            .items_of(id)
            .for_each(|item| component.take_out(&mut counts, item, coverage[item]));
        let again = component.solution(complete(component, counts));
        best = again.filter(|again| again.score < best.score).unwrap_or(best);
    }
    best
}

/// Gives the demand all its units, or none.
pub(super) fn place(
    component: &Component<'_>,
    groups: &mut Vec<Group>,
    coverage: &[usize],
    id: DemandId,
) {
    if is_served(component, coverage, id) {
        return;
    }
    let demand = component.demand(id);
    let catalogue = component.catalogue;
    let mut offers = offers(component, groups, id);
    let mut fills = Vec::new();
    for choice in catalogue.choices_of(id) {
        let Some(offers) = offers.get_mut(&choice.start) else { continue };
        let for_a_unit =
            |offer: &Offer| offer.drawbacks.added.map(|added| added * PARTS / offer.units as isize);
        let rank = |offer: &Offer| component.classes[groups[offer.group].class].capacity.rank;
        offers.sort_by_cached_key(|offer| {
            (
                for_a_unit(offer),
                offer.drawbacks.is_split,
                Reverse(offer.units),
                rank(offer),
                offer.drawbacks.fit,
            )
        });
        fills.extend(fill(demand, groups, offers));
        if demand.is_total() {
            // Small shares that cost nothing are no gain if a node has to be opened for the rest.
            offers.sort_by_key(|offer| {
                (
                    offer.drawbacks.added[0] > 0 && catalogue.objectives.len() > 1,
                    Reverse(offer.units),
                )
            });
            fills.extend(fill(demand, groups, offers));
        }
    }
    let cheapest = fills.into_iter().min_by_key(|fill| {
        let sum = |value: &dyn Fn(&Offer) -> isize| {
            fill.iter().map(|(offer, nodes)| value(offer) * *nodes as isize).sum::<isize>()
        };
        let added: [isize; Objective::COUNT] =
            std::array::from_fn(|at| sum(&|offer| offer.drawbacks.added[at]));
        let level = demand.level(catalogue.items[fill[0].0.item].span);
        (added, sum(&|offer| offer.drawbacks.is_split.into()), level, sum(&|_| 1))
    });
    for (Offer { group, item, cost, .. }, nodes) in cheapest.unwrap_or_default() {
        add_to_groups(groups, ItemChoice { item, groups: vec![(group, cost)], nodes }, nodes);
    }
}

/// Under the first item of each choice, all that fits.
fn offers(
    component: &Component<'_>,
    groups: &[Group],
    id: DemandId,
) -> FxHashMap<ItemId, Vec<Offer>> {
    let catalogue = component.catalogue;
    let Range { start, end } = catalogue.items_of(id);
    let mut offers = FxHashMap::<_, Vec<_>>::default();
    let Some(first_class) = component.classes.first() else { return offers };
    let mut load = first_class.load(catalogue);
    for (position, group) in groups.iter().enumerate().filter(|(_, group)| group.nodes > 0) {
        let items = &component.classes[group.class].items;
        let own = &items[items.partition_point(|&item| item < start)
            ..items.partition_point(|&item| item < end)];
        // The span changes nothing on one node.
        let mut known = Vec::new();
        for &item in own {
            let details = &catalogue.items[item];
            let position_known = known.iter().position(|(key, _)| *key == details.symmetry_key);
            let at = position_known.unwrap_or_else(|| {
                known.push((details.symmetry_key, addition(component, &mut load, group, item)));
                known.len() - 1
            });
            let offer = known[at].1.map(|(drawbacks, cost)| Offer {
                group: position,
                item,
                units: details.units,
                drawbacks,
                cost,
            });
            offers.entry(details.first_of_choice).or_default().extend(offer);
        }
    }
    offers
}

/// Takes the offers in order, as far as each is no more than is missing and leaves enough nodes.
fn fill(demand: &Demand<'_>, groups: &[Group], offers: &[Offer]) -> Option<Fill> {
    let mut missing = demand.node_count;
    let mut nodes_left = demand.max_nodes.unwrap_or(usize::MAX);
    let mut taken = FxHashMap::<usize, usize>::default();
    let mut fill = Fill::new();
    for offer in offers {
        if offer.units.saturating_mul(nodes_left) < missing {
            continue;
        }
        let taken = taken.entry(offer.group).or_default();
        let nodes = (groups[offer.group].nodes - *taken).min(missing / offer.units).min(nodes_left);
        fill.extend((nodes > 0).then_some((*offer, nodes)));
        *taken += nodes;
        nodes_left -= nodes;
        missing -= nodes * offer.units;
        if missing == 0 {
            return Some(fill);
        }
    }
    None
}
