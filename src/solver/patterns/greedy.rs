//! The greedy start, which places the hardest demand first, each on the nodes where it costs least.
//! It also completes what a dive's rounding leaves.

mod by_cost;

use std::cmp::Reverse;

use itertools::Itertools;
use strum::EnumCount;

use super::catalogue::ItemId;
use super::classes::{Class, Pattern};
use super::component::{ClassId, Component, Counts};
use super::node::capacity::Count;
use super::node::load::Load;
use crate::request::{DemandId, Objective};
use crate::solver::NodeCost;
pub(super) use by_cost::improved;

/// Nodes of one class that have the same items so far.
struct Group {
    class: ClassId,
    pattern: Pattern,
    nodes: usize,
}

/// A group that has space for an item, and what its nodes would then cost.
type GroupChoice = (usize, NodeCost);

/// Where one of a demand's items could go.
struct ItemChoice {
    item: ItemId,
    /// The cheapest comes first.
    groups: Vec<GroupChoice>,
    /// How many nodes those groups have.
    nodes: usize,
}

/// Adds what the demands lack, as far as it fits.
pub(super) fn complete(component: &Component<'_>, counts: Counts) -> Counts {
    complete_while(component, counts, || true)
}

/// The same for a start, which with thousands of demands could outlast the time limit.
pub(super) fn start(component: &Component<'_>, counts: Counts) -> Counts {
    complete_while(component, counts, || !component.catalogue.is_late())
}

fn complete_while(
    component: &Component<'_>,
    mut counts: Counts,
    has_time: impl Fn() -> bool,
) -> Counts {
    by_cost::take_out_unfinished(component, &mut counts);
    let coverage = component.coverage(&counts);
    let unused = |(class, all): (ClassId, &Class)| Group {
        class,
        pattern: Pattern { items: Vec::new(), cost: all.cost_before },
        nodes: all.nodes.len(),
    };
    let mut groups = component.classes.iter().enumerate().map(unused).collect_vec();
    for ((class, pattern), nodes) in counts {
        groups[class].nodes -= nodes;
        groups.push(Group { class, pattern, nodes });
    }
    for demand in hardest_first(component).into_iter().take_while(|_| has_time()) {
        if by_cost::is_for(component.demand(demand)) {
            by_cost::place(component, &mut groups, &coverage, demand);
            continue;
        }
        let Some(choice) = best_item(component, &groups, &coverage, demand) else { continue };
        let demand = component.demand(demand);
        let missing = demand.node_count - coverage[choice.item];
        if demand.optional.is_none() || choice.nodes >= missing {
            add_to_groups(&mut groups, choice, missing);
        }
    }
    let mut counts = Counts::new();
    for Group { class, pattern, nodes } in groups {
        if nodes > 0 && !pattern.items.is_empty() {
            *counts.entry((class, pattern)).or_default() += nodes;
        }
    }
    counts
}

/// The GPU type and span to go on with, or `None` if the demand has its nodes or can get none.
fn best_item(
    component: &Component<'_>,
    groups: &[Group],
    coverage: &[usize],
    demand: DemandId,
) -> Option<ItemChoice> {
    let needed = component.demand(demand).node_count;
    let items = component.catalogue.items_of(demand).filter(|&item| component.supply[item] > 0);
    if items.clone().any(|item| coverage[item] >= needed) {
        return None;
    }
    // Once a demand has nodes of one type and span, it stays with that.
    let begun = items.clone().max_by_key(|&item| coverage[item]).filter(|&item| coverage[item] > 0);
    let choices = items.filter(|&item| begun.is_none_or(|begun| begun == item)).map(|item| {
        let possible = group_choices(component, groups, item);
        let nodes = possible.iter().map(|&(group, _)| groups[group].nodes).sum();
        ItemChoice { item, groups: possible, nodes }
    });
    choices.max_by_key(|choice| {
        let cheapest = choice.groups.first().map(|&(group, _)| &groups[group]);
        let shares_a_node = cheapest.is_some_and(|group| !group.pattern.items.is_empty());
        (choice.nodes >= needed, shares_a_node, choice.nodes, Reverse(choice.item))
    })
}

/// Puts the item on up to `missing` nodes, which leave their groups for new ones.
fn add_to_groups(groups: &mut Vec<Group>, choice: ItemChoice, mut missing: usize) {
    for (position, cost) in choice.groups {
        let group = &mut groups[position];
        let nodes = missing.min(group.nodes);
        if nodes == 0 {
            break;
        }
        group.nodes -= nodes;
        missing -= nodes;
        let items = group.pattern.items.iter().copied().merge([choice.item]).collect();
        let class = group.class;
        groups.push(Group { class, pattern: Pattern { items, cost }, nodes });
    }
}

/// Required before optional, and then by the share of its possible nodes that a demand needs, and
/// by its size.
fn hardest_first(component: &Component<'_>) -> Vec<DemandId> {
    let hardness = |&id: &DemandId| {
        let demand = component.demand(id);
        let supply =
            component.catalogue.items_of(id).map(|item| component.supply[item]).max().unwrap_or(0);
        let is_pressed = 2 * demand.fewest_nodes() > supply;
        let size = (
            demand.shape.whole_node,
            demand.shape.gpu_count(),
            demand.shape.cores,
            demand.node_count,
        );
        let scarcity = if is_pressed { supply * 1000 / demand.fewest_nodes() } else { usize::MAX };
        (demand.optional.map(Reverse), scarcity, Reverse(size))
    };
    component.demands.iter().copied().sorted_by_cached_key(hardness).collect()
}

/// Cheapest first. Among equals, nodes in use are filled up, and of new ones the largest are
/// opened.
fn group_choices(component: &Component<'_>, groups: &[Group], item: ItemId) -> Vec<GroupChoice> {
    let mut load = component.classes[0].load(component.catalogue);
    let with_nodes = groups.iter().enumerate().filter(|(_, group)| group.nodes > 0);
    let choices = with_nodes.filter_map(|(position, group)| {
        let (order, cost) = addition(component, &mut load, group, item)?;
        Some((order, (position, cost)))
    });
    choices.sorted_unstable().map(|(_, group_choice)| group_choice).collect()
}

/// What speaks against adding an item to a node, the weightiest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Drawbacks {
    /// What each objective gains, in their order.
    added: [isize; Objective::COUNT],
    is_split: bool,
    /// Cores that are taken beside GPUs are missing when those are wanted.
    crowds_gpus: bool,
    fit: (Count, Count),
}

/// `None` if the item does not fit the group's nodes, and otherwise also what they would then cost.
fn addition<'l>(
    component: &'l Component<'l>,
    load: &mut Load<'l>,
    group: &Group,
    item: ItemId,
) -> Option<(Drawbacks, NodeCost)> {
    let catalogue = component.catalogue;
    let class = &component.classes[group.class];
    class.items.binary_search(&item).ok()?;
    class.enter(load);
    let packed = load.push_all(&group.pattern.items).then(|| load.with(item)).flatten();
    let packed = packed.filter(|packed| packed.decided)?;
    let is_empty = group.pattern.items.is_empty();
    let mut added = [0; Objective::COUNT];
    for (added, &objective) in added.iter_mut().zip(&catalogue.objectives) {
        let so_far = if is_empty { 0 } else { class.added_cost(objective, group.pattern.cost) };
        *added = class.added_cost(objective, packed.cost) - so_far;
    }
    let opens = is_empty && class.capacity.opening_costs.0.iter().any(|&cost| cost > 0);
    let [gpus, cores, _] =
        load.left[class.capacity.limit_table.own_limits[catalogue.items[item].window][0]];
    let drawbacks = Drawbacks {
        added,
        is_split: packed.cost.split > group.pattern.cost.split,
        crowds_gpus: catalogue.items[item].gpus == 0
            && !class.capacity.hardware.gpu_groups.is_empty(),
        fit: if opens { (-gpus, -cores) } else { (gpus, cores) },
    };
    Some((drawbacks, packed.cost))
}
