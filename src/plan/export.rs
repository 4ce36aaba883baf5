//! Existing reservations as the requests that they meet.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::cluster::{Access, Cluster, Extent, Flag, IdSet, Label, Reservation};
use crate::plan::existing;
use crate::request::{Gpus, Length, Request, Shape, Start};
use crate::wording::listed;

/// The error says why no request describes it.
pub(crate) fn request_of(cluster: &Cluster, held: &Reservation) -> Result<Request, String> {
    let unsayable = [Flag::AnyNodes, Flag::Flex, Flag::Maintenance, Flag::Overlap, Flag::TimeFloat];
    let unsayable =
        unsayable.into_iter().filter(|&flag| held.has(flag)).map(Flag::name).collect_vec();
    if !unsayable.is_empty() {
        return Err(format!("it has {}, which scarve never sets", listed(unsayable)));
    } else if held.nodes.is_empty() {
        return Err("it has no nodes".into());
    } else if held.access == Access::default() {
        return Err("it names no users, accounts or groups".into());
    }
    let nodes = held.nodes.iter().copied().collect::<IdSet<_>>();
    let when = held.current(&cluster.clock);
    // In a request, the partition also limits the nodes.
    let has_the_nodes =
        |name: &String| cluster.partition(name).is_some_and(|home| nodes.is_subset(&home.nodes));
    let request = Request {
        access: held.access.clone(),
        shape: shape_of(held)?,
        partition: held.partition.clone().filter(has_the_nodes),
        nodes: Some(nodes),
        start: if when.start <= cluster.now() && when.recurrence.is_none() {
            Start::Now
        } else {
            Start::At(when.start)
        },
        length: if when.is_permanent() && when.recurrence.is_none() {
            Length::Permanent
        } else {
            Length::Until(when.end)
        },
        recurrence: when.recurrence,
        flags: held.flags.intersection(&BTreeSet::from(Flag::HARMLESS)).copied().collect(),
        label: Label { set: held.label.set.clone(), ..Label::default() },
        ..Request::named(held.final_name())
    };
    match existing::differences(cluster, &request, held)
        .iter()
        .find(|one| one.key != existing::UNFINISHED)
    {
        None => Ok(request),
        Some(difference) => {
            Err(format!("a request cannot ask for its {}, {}", difference.key, difference.found))
        }
    }
}

fn shape_of(held: &Reservation) -> Result<Shape, String> {
    let whole = Shape { whole_node: true, memory: held.budget(), ..Shape::default() };
    let Extent::Partial { cores, gpus, .. } = &held.extent else { return Ok(whole) };
    let each = |total: usize, what: &str| {
        if total == 0 || !total.is_multiple_of(held.nodes.len()) {
            return Err(format!("its {total} {what} are not the same number on each node"));
        }
        Ok(total / held.nodes.len())
    };
    let gpus = match gpus.as_slice() {
        [] => None,
        [all] => Some(Gpus {
            kind: Some(all.kind.clone()).filter(|kind| kind.is_named()),
            count: each(all.count, "GPUs")?,
        }),
        _ => return Err("it has GPUs of several types".into()),
    };
    Ok(Shape { whole_node: false, cores: each(*cores, "cores")?, gpus, ..whole })
}
