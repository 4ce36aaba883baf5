//! Demands that compete for the same nodes, and what it means to place them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;

use super::catalogue::{Catalogue, ItemId};
use super::classes::{self, Class, Pattern};
use super::timeline::WindowId;
use crate::request::objective::Known;
use crate::request::{Demand, DemandId};
use crate::solver::limits::{MAX_CLASSES_SEARCHED_FULLY, MAX_DEMANDS_FOR_A_FINE_GOAL};
use crate::solver::{Goal, Score};

/// A position in [`Component::classes`].
pub(super) type ClassId = usize;

/// How many nodes of each class take each pattern.
pub(super) type Counts = BTreeMap<(ClassId, Pattern), usize>;

/// Every required demand is on exactly its number of nodes, and every optional one on that many or
/// none.
#[derive(Clone)]
pub(super) struct Solution {
    pub counts: Counts,
    pub score: Score,
}

/// A GPU type and span for a demand, or leaving it out. A demand takes exactly one of these.
pub(super) struct Alternative {
    pub demand: DemandId,
    /// Any of these counts towards its units. There are none if this alternative is to leave it
    /// out.
    pub items: Vec<ItemId>,
}

pub(super) struct Component<'c> {
    pub catalogue: &'c Catalogue<'c>,
    pub classes: Vec<Class>,
    /// They are sorted by demand.
    pub alternatives: Vec<Alternative>,
    pub demands: Vec<DemandId>,
    /// For each item, the nodes that it fits alone.
    pub supply: Vec<usize>,
}

impl<'c> Component<'c> {
    pub fn new(catalogue: &'c Catalogue<'c>, demands: Vec<DemandId>, classes: Vec<Class>) -> Self {
        let supply = classes::supply(catalogue, &classes);
        let mut alternatives = Vec::new();
        for &id in &demands {
            let demand = &catalogue.problem.demands[id];
            let alternative = |items| Alternative { demand: id, items };
            let possible =
                |items: Range<ItemId>| items.filter(|&item| supply[item] > 0).collect_vec();
            // On a single node, the type needs no deciding of its own.
            let choices = match demand.node_count {
                1 => vec![possible(catalogue.items_of(id))],
                _ => catalogue.choices_of(id).map(possible).collect(),
            };
            alternatives
                .extend(choices.into_iter().filter(|items| !items.is_empty()).map(alternative));
            alternatives.extend(demand.optional.map(|_| alternative(Vec::new())));
        }
        Self { catalogue, classes, alternatives, demands, supply }
    }

    pub fn demand(&self, id: DemandId) -> &'c Demand<'c> {
        &self.catalogue.problem.demands[id]
    }

    /// Positions in [`Self::alternatives`].
    pub fn alternatives_of(&self, demand: DemandId) -> Range<usize> {
        self.alternatives.partition_point(|alternative| alternative.demand < demand)
            ..self.alternatives.partition_point(|alternative| alternative.demand <= demand)
    }

    pub fn is_vast(&self) -> bool {
        self.classes.len() > MAX_CLASSES_SEARCHED_FULLY
    }

    /// Whether the goal counts in such small parts, for so many demands, that no search would close
    /// its gap to the last part.
    pub fn is_too_fine(&self, goal: Goal) -> bool {
        goal.parts() > 1 && self.demands.len() > MAX_DEMANDS_FOR_A_FINE_GOAL
    }

    /// A required demand that fits too few nodes even alone.
    pub fn demand_without_nodes(&self) -> Option<DemandId> {
        self.demands.iter().copied().find(|&demand| self.alternatives_of(demand).is_empty())
    }

    /// What one node with this pattern adds to the goal.
    pub fn node_cost(&self, goal: Goal, class: ClassId, pattern: &Pattern) -> isize {
        let class = &self.classes[class];
        match goal {
            Goal::LeftOut(_) | Goal::Spread | Goal::IdleGpus | Goal::IdleNodes => 0,
            Goal::Objective(objective) => class.added_cost(objective, pattern.cost),
            Goal::Split => pattern.cost.split as isize,
            Goal::Pieces | Goal::NodesOf(_) => {
                pattern.items.iter().map(|&item| self.catalogue.item_cost(goal, item)).sum()
            }
            Goal::Rank => class.capacity.rank as isize,
        }
    }

    pub fn alternative_cost(&self, goal: Goal, alternative: &Alternative) -> isize {
        let demand = self.demand(alternative.demand);
        match alternative.items.first() {
            None => isize::from(demand.optional.map(Goal::LeftOut) == Some(goal)),
            Some(&item) if goal == Goal::Spread => {
                demand.level(self.catalogue.items[item].span) as isize
            }
            Some(_) => 0,
        }
    }

    /// A lower bound on the goal by counting alone.
    pub fn trivial_bound(&self, goal: Goal) -> isize {
        match goal {
            Goal::LeftOut(_) | Goal::Spread => {
                let cost = |alternative: usize| {
                    self.alternative_cost(goal, &self.alternatives[alternative])
                };
                self.demands
                    .iter()
                    .filter_map(|&demand| self.alternatives_of(demand).map(cost).min())
                    .sum()
            }
            Goal::Pieces => {
                let totals = self.demands.iter().filter(|&&id| self.demand(id).is_total());
                totals.map(|&id| self.fewest_nodes(id) as isize).sum()
            }
            Goal::Objective(objective) => objective.lower_bound(&Known {
                cost_before: self.sum_over_nodes(|class| class.cost_before.leftover[objective]),
                fewest_untouched_nodes: &|| self.fewest_untouched_nodes(),
            }),
            Goal::Split | Goal::NodesOf(_) | Goal::IdleGpus | Goal::IdleNodes => 0,
            Goal::Rank => {
                let lowest = self.classes.iter().map(|class| class.capacity.rank).min();
                (lowest.unwrap_or(0) * self.largest_node_count()) as isize
            }
        }
    }

    fn sum_over_nodes(&self, value: impl Fn(&Class) -> usize) -> usize {
        self.classes.iter().map(|class| class.nodes.len() * value(class)).sum()
    }

    fn largest_node_count(&self) -> usize {
        self.demands.iter().map(|&id| self.fewest_nodes(id)).max().unwrap_or(0)
    }

    /// The fewest nodes that the demand can be on, which is none if it is optional.
    fn fewest_nodes(&self, id: DemandId) -> usize {
        let demand = self.demand(id);
        let possible = self.catalogue.items_of(id).filter(|&item| self.supply[item] > 0);
        let largest = possible.map(|item| self.catalogue.items[item].units).max().unwrap_or(1);
        if demand.optional.is_some() { 0 } else { demand.node_count.div_ceil(largest) }
    }

    /// How many untouched nodes the required demands need by their node counts and GPUs alone.
    fn fewest_untouched_nodes(&self) -> usize {
        let touched = self.sum_over_nodes(|class| usize::from(!class.capacity.untouched));
        let by_count = self.largest_node_count().saturating_sub(touched);
        let timeline = &self.catalogue.timeline;
        let windows = self.required().into_group_map_by(|demand| timeline.window_of(demand));
        let by_gpus = windows.iter().map(|(&window, demands)| self.nodes_for_gpus(window, demands));
        by_gpus.fold(by_count, usize::max)
    }

    fn required(&self) -> impl Iterator<Item = &'c Demand<'c>> {
        self.demands.iter().map(|&id| self.demand(id)).filter(|demand| demand.optional.is_none())
    }

    /// How many untouched nodes it takes just to have enough GPUs for demands of one window.
    fn nodes_for_gpus(&self, window: WindowId, demands: &[&Demand<'_>]) -> usize {
        let free = |Class { capacity, .. }: &Class| {
            capacity.hardware.totals(capacity.stock(capacity.limit_table.own_limits[window][0]))[0]
                as usize
        };
        let mut missing: usize =
            demands.iter().map(|demand| demand.shape.gpu_count() * demand.node_count).sum();
        let most_gpus_first = self
            .classes
            .iter()
            .sorted_by_cached_key(|class| (class.capacity.untouched, Reverse(free(class))));
        let opened = most_gpus_first.filter(|class| free(class) > 0).map(|class| {
            let nodes = missing.div_ceil(free(class)).min(class.nodes.len());
            missing = missing.saturating_sub(nodes * free(class));
            nodes * usize::from(class.capacity.untouched)
        });
        opened.sum()
    }

    /// For each item, the nodes that have it.
    pub fn coverage(&self, counts: &Counts) -> Vec<usize> {
        let mut coverage = vec![0; self.catalogue.items.len()];
        for ((_, pattern), count) in counts {
            pattern.items.iter().for_each(|&item| coverage[item] += count);
        }
        coverage
    }

    /// The units that these items have between them.
    pub fn units(&self, coverage: &[usize], items: Range<ItemId>) -> usize {
        items.map(|item| coverage[item] * self.catalogue.items[item].units).sum()
    }

    /// Takes out what no demand needs. `None` if a required one has too few units.
    pub fn solution(&self, mut counts: Counts) -> Option<Solution> {
        let coverage = self.coverage(&counts);
        let mut taken = Vec::new();
        for &demand in &self.demands {
            let needed = self.demand(demand).node_count;
            let alternatives = &self.alternatives[self.alternatives_of(demand)];
            let served = self.catalogue.choices_of(demand).find(|choice| {
                self.units(&coverage, choice.clone()) >= needed
                    && self.trim(&mut counts, &coverage, choice.clone()).is_some()
            });
            taken.push(alternatives.iter().find(|alternative| match &served {
                Some(choice) => alternative.items.iter().any(|item| choice.contains(item)),
                None => alternative.items.is_empty(),
            })?);
            let unused =
                |item: &ItemId| served.as_ref().is_none_or(|choice| !choice.contains(item));
            for item in self.catalogue.items_of(demand).filter(unused) {
                self.take_out(&mut counts, item, coverage[item]);
            }
        }
        let total = |&goal: &Goal| {
            let nodes = counts.iter().map(|((class, pattern), &count)| {
                self.node_cost(goal, *class, pattern) * count as isize
            });
            nodes
                .chain(taken.iter().map(|alternative| self.alternative_cost(goal, alternative)))
                .sum()
        };
        Some(Solution { score: self.catalogue.goals.iter().map(total).collect(), counts })
    }

    /// Leaves the choice exactly its demand's units, by taking out its smallest items and then
    /// making one smaller. `None`, with nothing changed, if that leaves it on too many nodes or
    /// none can be.
    fn trim(&self, counts: &mut Counts, coverage: &[usize], choice: Range<ItemId>) -> Option<()> {
        let demand = self.catalogue.demand(choice.start);
        let units = |item: ItemId| self.catalogue.items[item].units;
        let mut surplus = self.units(coverage, choice.clone()) - demand.node_count;
        let mut nodes: usize = coverage[choice.clone()].iter().sum();
        let mut removed = Vec::new();
        for item in choice.clone() {
            let count = coverage[item].min(surplus / units(item));
            surplus -= count * units(item);
            nodes -= count;
            removed.push((item, count));
        }
        if demand.max_nodes.is_some_and(|most| nodes > most) {
            return None;
        }
        let mut before = (surplus > 0).then(|| counts.clone());
        removed.into_iter().for_each(|(item, count)| self.take_out(counts, item, count));
        let Some(before) = before.take() else { return Some(()) };
        let smaller = counts.keys().filter_map(|key @ (class, pattern)| {
            let own = pattern.items.iter().position(|item| choice.contains(item))?;
            let mut items = pattern.items.clone();
            items[own] = items[own].checked_sub(surplus).filter(|item| choice.contains(item))?;
            self.classes[*class].items.binary_search(&items[own]).ok()?;
            Some((key.clone(), (*class, self.pattern(*class, items)?)))
        });
        let cheapest = smaller.min_by_key(|((_, old), (_, new))| (new.cost > old.cost, new.cost));
        let Some((old, new)) = cheapest else {
            *counts = before;
            return None;
        };
        remove(counts, old, 1);
        *counts.entry(new).or_default() += 1;
        Some(())
    }

    /// Takes the item off this many nodes, first where it is alone or costs most.
    pub fn take_out(&self, counts: &mut Counts, item: ItemId, mut nodes: usize) {
        while nodes > 0 {
            let holders = counts.keys().filter(|(_, pattern)| pattern.items.contains(&item));
            let gain = |(class, pattern): &&(ClassId, Pattern)| {
                (pattern.items.len() == 1 && self.classes[*class].capacity.untouched, pattern.cost)
            };
            let (class, pattern) =
                holders.max_by_key(gain).expect("the item is on that many nodes").clone();
            let items = pattern.items.iter().copied().filter(|&other| other != item).collect_vec();
            let moved = remove(counts, (class, pattern), nodes);
            nodes -= moved;
            if !items.is_empty() {
                let smaller = self.pattern(class, items).expect("fewer items fit too");
                *counts.entry((class, smaller)).or_default() += moved;
            }
        }
    }

    pub fn pattern(&self, class: ClassId, items: Vec<ItemId>) -> Option<Pattern> {
        let cost = self.classes[class].load(self.catalogue).cost_of(&items)?;
        Some(Pattern { items, cost })
    }
}

/// Returns how many went, which is at most `most`.
fn remove(counts: &mut Counts, key: (ClassId, Pattern), most: usize) -> usize {
    let before = counts.remove(&key).unwrap_or(0);
    if before > most {
        counts.insert(key, before - most);
    }
    before.min(most)
}
