//! Which items a node takes alone. Every solve asks that of every class, so the plain cases are
//! settled by arithmetic, and demands with the same rules about nodes are asked once.

use itertools::Itertools;

use super::catalogue::ItemId;
use super::node::capacity::{Availability, Count};
use super::node::load::Load;
use crate::request::{Affinity, Demand, Problem};
use crate::solver::CoreSockets;

/// One demand for each different answer to which nodes it may have.
pub(super) fn restricted_demands<'p>(problem: &'p Problem<'p>) -> Vec<&'p Demand<'p>> {
    let restricted = problem.demands.iter().filter(|demand| !demand.may_use_all(problem.cluster));
    let rules = |demand: &&'p Demand<'p>| {
        let usability = &*demand.usability;
        let sharing = (&usability.only_oversubscribed, &usability.only_unshared);
        let by_jobs = (!usability.hindered.is_empty()).then_some((
            &usability.hindered,
            sharing,
            demand.whole_from,
        ));
        let apart = demand.keeps_apart.then_some(&demand.apart_nodes);
        (
            &demand.allowed,
            apart,
            &usability.barred,
            by_jobs,
            // Which GPUs are free and linked depends on all of the demand.
            demand.shape.needs_links().then(|| demand.name()),
            demand.spans().map(|spans| &spans.sets),
        )
    };
    restricted.unique_by(rules).collect()
}

/// Whether the item fits the empty load, which has no cuts unless it `has_cuts`.
pub(super) fn fits(load: &mut Load<'_>, item: ItemId, has_cuts: bool) -> bool {
    let settled = if has_cuts { None } else { by_arithmetic(load, item) };
    settled.unwrap_or_else(|| load.with(item).is_some())
}

/// A no where a total is too small, and a yes where every GPU can have its cores beside it.
fn by_arithmetic(load: &Load<'_>, item: ItemId) -> Option<bool> {
    let item = &load.catalogue.items[item];
    let capacity = load.capacity;
    let hardware = &capacity.hardware;
    let stock = capacity.stock(capacity.limit_table.own_limits[item.window][0]);
    let budgets = &capacity.limit_table.budgets_of[item.window];
    let memory = item.memory.unwrap_or_default();
    if !capacity.is_plain() || item.whole_node || item.gpus == 0 {
        return None;
    }
    let groups = hardware.gpu_groups.iter().zip(stock);
    let groups = groups.filter(|(group, _)| Some(group.kind) == item.kind);
    if capacity.availabilities[item.window] == Availability::Nothing
        || budgets.iter().any(|&budget| capacity.budgets[budget] < memory)
        || groups.clone().map(|(_, gpus)| gpus).sum::<Count>() < item.gpus
    {
        return Some(false);
    }
    let each = (item.cores + item.gpus - 1) / item.gpus;
    let mut local = 0;
    for (group, &gpus) in groups {
        let cores = stock[hardware.cores_at(group.socket?)];
        local += gpus.min(cores.checked_div(each).unwrap_or(gpus));
    }
    let holds_a_core_each =
        item.cores >= item.gpus || load.catalogue.core_sockets == CoreSockets::AnySocket;
    let has_one_group_a_socket =
        hardware.gpu_groups.iter().is_sorted_by(|one, other| one.socket < other.socket);
    let is_sure =
        holds_a_core_each && has_one_group_a_socket && item.affinity != Affinity::OneSocket;
    (is_sure && local >= item.gpus).then_some(true)
}
