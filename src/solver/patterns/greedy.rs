//! Hardest first, each on the nodes where it costs least. It starts the search, and finishes what
//! rounding leaves.

use std::cmp::Reverse;

use itertools::Itertools;

use super::catalogue::ItemId;
use super::classes::{Class, Pattern};
use super::component::{ClassId, Component, Counts};
use crate::request::DemandId;
use crate::solver::{Goal, NodeCost};

/// Nodes of one class that have the same items so far.
struct Group {
    class: ClassId,
    pattern: Pattern,
    nodes: usize,
}

/// A group that has space for an item, and what its nodes would then cost.
type GroupChoice = (usize, NodeCost);

/// Adds what the demands lack, as far as it fits.
pub(super) fn complete(component: &Component<'_>, counts: Counts) -> Counts {
    let catalogue = component.catalogue;
    let coverage = component.coverage(&counts);
    let unused = |(class, all): (ClassId, &Class)| Group {
        class,
        pattern: Pattern {
            items: Vec::new(),
            cost: NodeCost { stranded_gpus: all.stranded_before, split: 0 },
        },
        nodes: all.nodes.len(),
    };
    let mut groups = component.classes.iter().enumerate().map(unused).collect_vec();
    for ((class, pattern), nodes) in counts {
        groups[class].nodes -= nodes;
        groups.push(Group { class, pattern, nodes });
    }
    for demand in hardest_first(component) {
        let needed = component.demand(demand).node_count;
        let optional = component.demand(demand).optional.is_some();
        let items = catalogue.items_of(demand).filter(|&item| component.supply[item] > 0);
        if items.clone().any(|item| coverage[item] >= needed) {
            continue;
        }
        // Once a demand has nodes of one type and span, it stays with that.
        let begun =
            items.clone().max_by_key(|&item| coverage[item]).filter(|&item| coverage[item] > 0);
        let choices = items.filter(|&item| begun.is_none_or(|begun| begun == item)).map(|item| {
            let group_choices = group_choices(component, &groups, item);
            (
                group_choices.iter().map(|&(group, _)| groups[group].nodes).sum::<usize>(),
                item,
                group_choices,
            )
        });
        let is_shared = |group_choices: &[GroupChoice]| {
            group_choices.first().is_some_and(|&(group, _)| !groups[group].pattern.items.is_empty())
        };
        let best = choices.max_by_key(|(usable_nodes, item, group_choices)| {
            (*usable_nodes >= needed, is_shared(group_choices), *usable_nodes, Reverse(*item))
        });
        let Some((usable_nodes, item, group_choices)) = best else { continue };
        let mut missing = needed - coverage[item];
        if optional && usable_nodes < missing {
            continue;
        }
        for (group, cost) in group_choices {
            let nodes = missing.min(groups[group].nodes);
            if nodes == 0 {
                break;
            }
            let items = groups[group].pattern.items.iter().copied().merge([item]).collect();
            groups[group].nodes -= nodes;
            groups.push(Group {
                class: groups[group].class,
                pattern: Pattern { items, cost },
                nodes,
            });
            missing -= nodes;
        }
    }
    let mut counts = Counts::new();
    for group in
        groups.into_iter().filter(|group| group.nodes > 0 && !group.pattern.items.is_empty())
    {
        *counts.entry((group.class, group.pattern)).or_default() += group.nodes;
    }
    counts
}

/// Required before optional, and then by the share of its possible nodes that a demand needs, and
/// by its size.
fn hardest_first(component: &Component<'_>) -> Vec<DemandId> {
    let hardness = |&id: &DemandId| {
        let demand = component.demand(id);
        let supply =
            component.catalogue.items_of(id).map(|item| component.supply[item]).max().unwrap_or(0);
        let is_pressed = 2 * demand.node_count > supply;
        let size = (
            demand.shape.whole_node,
            demand.shape.gpu_count(),
            demand.shape.cores,
            demand.node_count,
        );
        let scarcity = if is_pressed { supply * 1000 / demand.node_count } else { usize::MAX };
        (demand.optional.map(Reverse), scarcity, Reverse(size))
    };
    component.demands.iter().copied().sorted_by_cached_key(hardness).collect()
}

/// Cheapest first. Among equals, nodes in use are filled up, and of new ones the roomiest are
/// opened.
fn group_choices(component: &Component<'_>, groups: &[Group], item: ItemId) -> Vec<GroupChoice> {
    let catalogue = component.catalogue;
    let mut group_choices = Vec::new();
    let counts_nodes = catalogue.goals.contains(&Goal::Nodes);
    let nodes_first =
        catalogue.goals.iter().find(|goal| matches!(goal, Goal::Nodes | Goal::StrandedGpus))
            == Some(&Goal::Nodes);
    let mut load = component.classes[0].load(catalogue);
    for (position, group) in groups.iter().enumerate().filter(|(_, group)| group.nodes > 0) {
        let class = &component.classes[group.class];
        if class.items.binary_search(&item).is_err() {
            continue;
        }
        class.enter(&mut load);
        let Some(packed) = load
            .push_all(&group.pattern.items)
            .then(|| load.with(item))
            .flatten()
            .filter(|packed| packed.decided)
        else {
            continue;
        };
        let stranded =
            packed.cost.stranded_gpus as isize - group.pattern.cost.stranded_gpus as isize;
        let opens = counts_nodes && class.capacity.untouched && group.pattern.items.is_empty();
        let [gpus, cores, _] =
            load.left[class.capacity.limit_table.own_limits[catalogue.items[item].window][0]];
        // Cores that are taken beside GPUs are missing when those are wanted.
        let crowds_gpus =
            catalogue.items[item].gpus == 0 && !class.capacity.hardware.gpu_groups.is_empty();
        let fit = if opens { (-gpus, -cores) } else { (gpus, cores) };
        let split = packed.cost.split > group.pattern.cost.split;
        group_choices.push((
            (nodes_first && opens, stranded, opens, split, crowds_gpus, fit),
            (position, packed.cost),
        ));
    }
    group_choices.sort_unstable();
    group_choices.into_iter().map(|(_, group_choice)| group_choice).collect()
}
