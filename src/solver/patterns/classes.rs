//! Nodes grouped by what the requests can use of them, and requests grouped by the nodes that they
//! compete for.

use std::sync::Mutex;

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use super::catalogue::{Catalogue, ItemId};
use super::node::build::CapacityBuilder;
use super::node::capacity::NodeCapacity;
use super::node::dominance;
use super::node::load::{ClassCut, Load};
use super::node::packing_cache::PackingCache;
use crate::cluster::{Id, IdSet, NodeId};
use crate::request::objective::PerObjective;
use crate::request::{DemandId, Objective};
use crate::solver::components::candidate_nodes;
use crate::solver::{Cut, NodeCost};

/// Work is shared out among threads in pieces of this many classes.
pub(super) const BATCH: usize = 64;

/// Items that fit one node together.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Pattern {
    /// They are sorted.
    pub items: Vec<ItemId>,
    pub cost: NodeCost,
}

/// Patterns, stored end to end to keep pricing within the processor's cache. Each is its leftover
/// costs, its split requests, the number of its items, and then those.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct PatternList(Vec<u32>);

impl PatternList {
    pub fn iter(&self) -> impl Iterator<Item = (NodeCost, &[u32])> {
        let mut rest = self.0.as_slice();
        std::iter::from_fn(move || {
            let (leftover, after) = rest.split_first_chunk()?;
            let (&[split, length], after) = after.split_first_chunk()?;
            let (items, after) = after.split_at(length as usize);
            rest = after;
            let leftover = PerObjective(leftover.map(|cost| cost as usize));
            Some((NodeCost { leftover, split: split as usize }, items))
        })
    }

    fn push(&mut self, cost: NodeCost, items: &[ItemId]) {
        let head = cost.leftover.0.into_iter().chain([cost.split, items.len()]);
        self.0.extend(head.chain(items.iter().copied()).map(|number| number as u32));
    }

    pub fn pattern((cost, items): (NodeCost, &[u32])) -> Pattern {
        Pattern { items: items.iter().map(|&item| item as ItemId).collect(), cost }
    }

    /// Every pattern of the load's node capacity, unless the steps run out.
    pub fn of(load: &mut Load<'_>, items: &[ItemId], steps_left: &mut usize) -> Option<Self> {
        let mut pattern_list = Self::default();
        pattern_list.extend(load, items, steps_left).map(|()| pattern_list)
    }

    fn extend(
        &mut self,
        load: &mut Load<'_>,
        items: &[ItemId],
        steps_left: &mut usize,
    ) -> Option<()> {
        for (position, &item) in items.iter().enumerate() {
            if !load.push(item) {
                continue;
            }
            let packed = load.pack();
            *steps_left = steps_left
                .checked_sub(load.packer.steps)
                .filter(|_| packed.is_none_or(|packed| packed.decided))?;
            if let Some(packed) = packed {
                self.push(packed.cost, &load.items);
                self.extend(load, &items[position + 1..], steps_left)?;
            }
            load.pop();
        }
        Some(())
    }
}

/// Nodes that take the same patterns at the same costs.
pub(super) struct Class {
    /// What any one of the nodes has left.
    pub capacity: NodeCapacity,
    pub class_cuts: Vec<ClassCut>,
    /// The items that fit such a node alone, in order.
    pub items: Vec<ItemId>,
    /// They are sorted.
    pub nodes: Vec<NodeId>,
    /// What each node costs before anything is placed.
    pub cost_before: NodeCost,
    /// All of its patterns, once they have been found to be few.
    pub pattern_list: Option<PatternList>,
    pub packing_cache: Mutex<PackingCache>,
}

impl Class {
    /// What one node with a pattern of this cost adds to the objective.
    pub fn added_cost(&self, objective: Objective, cost: NodeCost) -> isize {
        let after = self.capacity.opening_costs[objective] + cost.leftover[objective];
        after as isize - self.cost_before.leftover[objective] as isize
    }

    pub fn load<'l>(&'l self, catalogue: &'l Catalogue<'l>) -> Load<'l> {
        Load::new(catalogue, &self.capacity, &self.class_cuts)
    }

    pub fn enter<'l>(&'l self, load: &mut Load<'l>) {
        load.move_to(&self.capacity, &self.class_cuts);
    }
}

/// What `work` makes of each class, in order. It gets an empty load in the class's node capacity.
pub(super) fn for_each<'l, T: Send>(
    catalogue: &'l Catalogue<'l>,
    classes: &'l [Class],
    work: impl Fn(usize, &mut Load<'l>) -> T + Sync,
) -> Vec<T> {
    for_each_with(catalogue, classes, (), |class, load, ()| work(class, load))
}

/// The same, with notes that each piece of the work starts afresh.
fn for_each_with<'l, T: Send, Notes: Copy + Sync>(
    catalogue: &'l Catalogue<'l>,
    classes: &'l [Class],
    notes: Notes,
    work: impl Fn(usize, &mut Load<'l>, &mut Notes) -> T + Sync,
) -> Vec<T> {
    let batch = |(number, batch): (usize, &'l [Class])| {
        let mut load = batch[0].load(catalogue);
        let mut notes = notes;
        let each = batch.iter().zip(number * BATCH..).map(|(class, position)| {
            class.enter(&mut load);
            work(position, &mut load, &mut notes)
        });
        each.collect_vec()
    };
    classes.par_chunks(BATCH).enumerate().flat_map_iter(batch).collect()
}

/// The nodes on which anything fits, grouped with those that have the same node capacity, requests
/// and cuts.
pub(super) fn by_capacity(catalogue: &Catalogue<'_>, cuts: &[Cut]) -> Vec<Class> {
    let problem = catalogue.problem;
    let mut builder = CapacityBuilder::new(catalogue);
    let surplus = super::surplus::Surplus::of(catalogue);
    let mut class_cuts =
        vec![Vec::new(); if cuts.is_empty() { 0 } else { problem.cluster.nodes.len() }];
    for cut in cuts {
        let symmetry_key =
            cut.tenants.iter().map(|tenant| catalogue.items[catalogue.item(tenant)].symmetry_key);
        let class_cut = ClassCut { symmetry_key: symmetry_key.sorted().collect(), cost: cut.cost };
        cut.nodes.iter().for_each(|node| class_cuts[node.index()].push(class_cut.clone()));
    }
    let restricted_demands = super::alone::restricted_demands(problem);
    let mut groups = IndexMap::<_, Vec<NodeId>, FxBuildHasher>::default();
    let mut wanted = IdSet::default();
    problem.demands.iter().for_each(|demand| wanted.add(&candidate_nodes(problem, demand)));
    let nodes = wanted.iter().filter(|&node| problem.is_available(node)).collect_vec();
    let capacities = builder.capacities(&nodes, |capacity| {
        surplus.iter().for_each(|surplus| surplus.forget(capacity));
        capacity.sort_sockets();
    });
    for (node, capacity) in nodes.into_iter().zip(capacities) {
        let admitted = restricted_demands
            .iter()
            .map(|demand| problem.admits(demand, node).then(|| demand.spans_at(node)))
            .collect_vec();
        let class_cuts = class_cuts.get_mut(node.index()).map(std::mem::take).unwrap_or_default();
        groups.entry((capacity, admitted, class_cuts)).or_default().push(node);
    }
    // Pricing by `lost-capacity` is dear, and a busy cluster has nearly as many classes as nodes.
    if catalogue.objectives.contains(&Objective::LostCapacity) {
        let classes = groups
            .iter()
            .map(|((capacity, admitted, cuts), nodes)| (capacity, (admitted, cuts), nodes.len()));
        let most_used = problem.demands.iter().map(|demand| demand.node_count).sum();
        let mut is_needed = dominance::needed(classes, most_used).into_iter();
        groups.retain(|_, _| is_needed.next() == Some(true));
    }
    let class = |((capacity, _, class_cuts), nodes)| Class {
        capacity,
        class_cuts,
        items: Vec::new(),
        nodes,
        cost_before: NodeCost::default(),
        pattern_list: None,
        packing_cache: Mutex::default(),
    };
    let mut classes = groups.into_iter().map(class).collect_vec();
    let alone = for_each(catalogue, &classes, |class, load| {
        if catalogue.is_late() {
            return Default::default();
        }
        let node = classes[class].nodes[0];
        let is_in_span = |item: ItemId| {
            catalogue.items[item]
                .span
                .is_none_or(|span| catalogue.demand(item).spans_at(node).contains(&span))
        };
        let has_cuts = !classes[class].class_cuts.is_empty();
        let mut verdicts = vec![None; catalogue.items.len()];
        let mut fits = |item: ItemId| {
            *verdicts[catalogue.items[item].symmetry_key]
                .get_or_insert_with(|| super::alone::fits(load, item, has_cuts))
        };
        let is_admitted = |item: ItemId| problem.admits(catalogue.demand(item), node);
        let items = (0..catalogue.items.len())
            .filter(|&item| is_in_span(item) && fits(item) && is_admitted(item))
            .collect_vec();
        (items, load.pack().map(|packed| packed.cost).unwrap_or_default())
    });
    for (class, found) in classes.iter_mut().zip(alone) {
        (class.items, class.cost_before) = found;
    }
    // One command names one GPU type, so a type with too few nodes is no choice at all.
    let reach = reach(catalogue, &classes);
    for class in &mut classes {
        class.items.retain(|&item| {
            reach[catalogue.items[item].first_of_choice] >= catalogue.demand(item).node_count
        });
    }
    classes.retain(|class| !class.items.is_empty());
    classes
}

/// At the first item of each choice, the most units that the demand could have by it.
fn reach(catalogue: &Catalogue<'_>, classes: &[Class]) -> Vec<usize> {
    let mut largest_on = vec![0; catalogue.items.len()];
    let choice = |item: &ItemId| catalogue.items[*item].first_of_choice;
    for class in classes {
        for sizes in class.items.chunk_by(|one, other| choice(one) == choice(other)) {
            largest_on[sizes[sizes.len() - 1]] += class.nodes.len();
        }
    }
    let mut reach = vec![0; catalogue.items.len()];
    let mut nodes_taken = vec![0; catalogue.items.len()];
    for (item, nodes) in largest_on.into_iter().enumerate().rev() {
        let most = catalogue.demand(item).max_nodes.unwrap_or(usize::MAX);
        let nodes = nodes.min(most - nodes_taken[choice(&item)]);
        nodes_taken[choice(&item)] += nodes;
        reach[choice(&item)] += nodes * catalogue.items[item].units;
    }
    reach
}

/// For each item, the nodes that it fits alone.
pub(super) fn supply(catalogue: &Catalogue<'_>, classes: &[Class]) -> Vec<usize> {
    let mut supply = vec![0; catalogue.items.len()];
    for class in classes {
        class.items.iter().for_each(|&item| supply[item] += class.nodes.len());
    }
    supply
}

/// Lists the patterns of each class that takes at most `max_steps`, and joins classes whose lists
/// are the same. Returns where each class went.
pub(super) fn merge(
    catalogue: &Catalogue<'_>,
    classes: &mut Vec<Class>,
    max_steps: usize,
) -> Vec<usize> {
    // Failures cost most, so a class is not tried if it looks larger than one that has failed.
    let pattern_lists =
        for_each_with(catalogue, classes, usize::MAX, |class, load, least_failed| {
            let items = &classes[class].items;
            let gpus = load.left.iter().map(|[gpus, ..]| *gpus).max().unwrap_or(0);
            let size = items.len() * (1 + gpus.max(0) as usize);
            let pattern_list = (size <= *least_failed)
                .then(|| PatternList::of(load, items, &mut max_steps.clone()))?;
            *least_failed = if pattern_list.is_none() { size - 1 } else { *least_failed };
            pattern_list
        });
    let mut merged = IndexMap::<_, Class, FxBuildHasher>::default();
    let mut moved = Vec::new();
    for (position, (class, pattern_list)) in classes.drain(..).zip(pattern_lists).enumerate() {
        let entry = merged.entry((
            pattern_list.ok_or(position),
            class.capacity.untouched,
            class.capacity.opening_costs,
            class.capacity.rank,
            class.cost_before,
        ));
        moved.push(entry.index());
        entry.and_modify(|first| first.nodes.extend(&class.nodes)).or_insert(class);
    }
    classes.extend(
        merged
            .into_iter()
            .map(|((pattern_list, ..), class)| Class { pattern_list: pattern_list.ok(), ..class }),
    );
    classes.iter_mut().for_each(|class| class.nodes.sort_unstable());
    moved
}

/// Demands with the classes that only they can use. No choice in one component affects another.
pub(super) fn components(
    catalogue: &Catalogue<'_>,
    classes: Vec<Class>,
) -> Vec<(Vec<DemandId>, Vec<Class>)> {
    let sharing =
        classes.iter().map(|class| class.items.iter().map(|&item| catalogue.items[item].demand));
    let labels = catalogue.problem.component_labels(sharing);
    let mut components = IndexMap::<_, (Vec<_>, Vec<_>)>::new();
    let needs_nodes =
        |(demand, _): &(DemandId, _)| catalogue.problem.demands[*demand].node_count > 0;
    for (demand, &label) in labels.iter().enumerate().filter(needs_nodes) {
        components.entry(label).or_default().0.push(demand);
    }
    for class in classes {
        components[&labels[catalogue.items[class.items[0]].demand]].1.push(class);
    }
    components.into_values().collect()
}
