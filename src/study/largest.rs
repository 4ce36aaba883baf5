//! The largest reservation in a request's proportions, and how that grows as running jobs end.

use itertools::Itertools;
use rayon::prelude::*;

use super::copies::{Original, batch_of};
use super::limits::MAX_CARVE_OUT_SIZES;
use crate::cluster::{Megabytes, Time};
use crate::plan::{Placed, Planner};
use crate::request::{Gpus, Length, Request, Shape, Start};
use crate::search::last_that;

#[derive(Debug)]
pub(crate) struct Growth {
    pub request: String,
    /// Each is larger and later than the one before.
    pub steps: Vec<CarveOut>,
}

impl Growth {
    pub fn by(&self, time: Time) -> Option<&CarveOut> {
        self.steps.iter().rfind(|step| step.from <= time)
    }
}

#[derive(Debug)]
pub(crate) struct CarveOut {
    /// The first start that replays.
    pub from: Time,
    pub shape: Shape,
    /// `shape` is over all its nodes, and not on each.
    pub is_total: bool,
    pub node_count: usize,
    pub placed: Placed,
}

/// The largest now and at `date` are exact, whatever the number of sizes. `None` for a request
/// whose size is not one of nodes, GPUs or cores, or whose time cannot move.
pub(super) fn growth(
    planner: &Planner<'_>,
    original: &Original,
    date: Option<Time>,
) -> Option<Growth> {
    let cluster = planner.cluster;
    let request = &original.request;
    if request.has_only_licenses() || request.shards.is_some() || request.is_series() {
        return None;
    }
    if planner.deadline.has_passed() {
        return Some(Growth { request: request.name.clone(), steps: Vec::new() });
    }
    let shape = &original.request.shape;
    let nodes = original.allowed.iter().map(|id| &cluster.nodes[id]);
    let most = match &shape.gpus {
        _ if shape.whole_node => nodes.filter(|node| original.most_on(node) > 0).count(),
        Some(_) if request.total.is_some() => {
            let of_each = nodes.flat_map(|node| {
                original.types_on(node).into_iter().map(|kind| (kind, node.gpus_of(kind).len()))
            });
            of_each.into_grouping_map().sum().into_values().max().unwrap_or(0)
        }
        Some(_) => {
            let of_each_type = nodes.flat_map(|node| {
                original.types_on(node).into_iter().map(|kind| node.gpus_of(kind))
            });
            of_each_type.map(|gpus| gpus.len()).max().unwrap_or(0)
        }
        None => nodes.map(|node| node.usable_cores().len()).max().unwrap_or(0),
    };
    let attempt = |size: usize, start: Start| {
        let request = resized(original, size, start, cluster.now());
        let is_total = request.total.is_some();
        let shape = request.shape.times(if is_total { size } else { 1 });
        let placed = planner.trial(&batch_of([request]))?;
        let node_count = placed.placements.iter().map(|made| made.node).unique().count();
        Some(CarveOut {
            from: placed.placements.first()?.schedule.start,
            shape,
            is_total,
            node_count,
            placed,
        })
    };
    let mut sizes = (1..=MAX_CARVE_OUT_SIZES)
        .map(|step| (step * most).div_ceil(MAX_CARVE_OUT_SIZES))
        .collect_vec();
    if most > MAX_CARVE_OUT_SIZES {
        let starts = [Start::Now].into_iter().chain(date.map(Start::At));
        sizes.extend(starts.map(|start| last_that(0, most, |size| attempt(size, start).is_some())));
    }
    let mut sizes = sizes.into_iter().filter(|&size| size > 0).sorted().dedup().collect_vec();
    // Nothing smaller than what fits now is of interest.
    let now = sizes
        .iter()
        .enumerate()
        .rev()
        .find_map(|(position, &size)| Some((position, attempt(size, Start::Now)?)));
    let larger = sizes.split_off(now.as_ref().map_or(0, |(position, _)| position + 1));
    let later: Vec<CarveOut> =
        larger.into_par_iter().filter_map(|size| attempt(size, Start::Earliest)).collect();
    let mut steps: Vec<CarveOut> = Vec::new();
    for step in now.map(|(_, step)| step).into_iter().chain(later) {
        steps.retain(|smaller| smaller.from < step.from);
        steps.push(step);
    }
    Some(Growth { request: request.name.clone(), steps })
}

/// `size` counts whole nodes, or else GPUs, or else cores. The other amounts keep their proportion,
/// rounded up.
fn resized(original: &Original, size: usize, start: Start, now: Time) -> Request {
    let request = &original.request;
    let length = match request.length {
        Length::Until(end) => Length::For(end.since(request.fixed_start(now).unwrap_or(now))),
        length => length,
    };
    if request.shape.whole_node || request.total.is_some() {
        return Request { start, length, ..original.copy(0, size) };
    }
    let shape = &request.shape;
    let unit = shape.gpus.as_ref().map_or(shape.cores, |gpus| gpus.count);
    let shape = Shape {
        cores: (shape.cores * size).div_ceil(unit),
        gpus: shape.gpus.clone().map(|gpus| Gpus { count: size, ..gpus }),
        memory: shape.memory.map(|memory| Megabytes(memory.times(size).0.div_ceil(unit as u64))),
        ..shape.clone()
    };
    Request { shape, start, length, ..original.copy(0, request.units()) }
}
