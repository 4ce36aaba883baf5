//! When each node of a rolling maintenance goes down. Nodes that go down at the same time are a
//! *wave*, and a wave can start while others still last.
//!
//! This is scheduling on parallel machines with release dates and equal lengths. [`starts`] lists
//! the times at which a wave may start, and [`model`] is the time-indexed integer program over
//! them. It is solved first without bookings and carve-outs, which gives a bound. Then [`serial`]
//! moves the few nodes that meet one of those. The whole program is solved only if that has cost
//! something, and if it is small.

mod model;
mod serial;
mod starts;
#[cfg(test)]
mod tests;

use itertools::Itertools;

use super::limits::MAX_WAVE_VARIABLES;
use crate::cluster::{Schedule, Seconds, Time};
use crate::deadline::Deadline;
pub(super) use model::Model;
use starts::Starts;

#[derive(Clone, Debug)]
pub(crate) struct Rolling {
    pub nodes: Vec<Draining>,
    /// For each reservation that no wave should meet, its occurrences.
    pub bookings: Vec<Vec<Schedule>>,
    pub carve_outs: Vec<CarveOut>,
    pub length: Seconds,
    pub at_most: usize,
    pub last_start: Option<Time>,
}

/// A node that is to go down.
#[derive(Clone, Debug)]
pub(crate) struct Draining {
    /// It can go down from this time on, and stands idle until it does.
    pub free_from: Time,
    pub gpus: usize,
    /// Positions in [`Rolling::bookings`].
    pub bookings: Vec<usize>,
}

/// Nodes that should never be down all at once.
#[derive(Clone, Debug)]
pub(crate) struct CarveOut {
    /// Positions in [`Rolling::nodes`].
    pub nodes: Vec<usize>,
    pub during: Schedule,
}

/// What an order costs. Less is better, and the first difference decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Waste {
    /// The nodes that are down during one of their bookings.
    pub clashes: usize,
    pub carve_outs_down: usize,
    pub gpu_seconds: i64,
    pub node_seconds: i64,
}

#[derive(Clone, Debug)]
pub(crate) struct Order {
    /// For each of [`Rolling::nodes`].
    pub starts: Vec<Time>,
    pub waste: Waste,
    /// No order over the same possible starts wastes less.
    pub bound: Waste,
    /// The waste if the nodes went down in the order in which they are free.
    pub first_come: Waste,
    /// Set if there were so many possible starts that only its multiples count.
    pub step: Option<Seconds>,
}

impl Rolling {
    /// `None` if they cannot all have started by [`Self::last_start`].
    pub fn solve(&self, deadline: Deadline) -> Option<Order> {
        let starts = Starts::of(self)?;
        let times = &starts.times;
        let by_release = self.in_order_of(|node| self.nodes[node].free_from);
        let plain = self.without_owners();
        let heedless = serial::in_turn(&plain, times, &by_release).expect("the starts allow it");
        let first_come = serial::in_turn(self, times, &by_release).unwrap_or(heedless);
        let mut orders = vec![first_come.clone()];
        let mut bound = Waste::default();
        if let Some((relaxed, is_optimal)) = Model::new(&plain, times).solve(deadline) {
            bound = if is_optimal { plain.waste(&relaxed) } else { bound };
            orders.extend(serial::in_turn(self, times, &self.in_order_of(|node| relaxed[node])));
            orders.push(relaxed);
        }
        let is_open = orders.iter().all(|order| self.waste(order) > bound);
        let is_small = Model::size(self, times) <= MAX_WAVE_VARIABLES;
        let whole = (is_open && is_small).then(|| Model::new(self, times).solve(deadline));
        if let Some((order, is_optimal)) = whole.flatten() {
            bound = if is_optimal { self.waste(&order) } else { bound };
            orders.push(order);
        }
        let waves = |order: &[Time]| order.iter().unique().count();
        let best = orders.into_iter().min_by_key(|order| (self.waste(order), waves(order)))?;
        let first_come = self.waste(&first_come);
        Some(Order { waste: self.waste(&best), starts: best, bound, first_come, step: starts.step })
    }

    /// All nodes in one wave, at the first time that meets no booking or else at the very first.
    pub fn at_once(&self) -> Option<Order> {
        let is_in_time = |&start: &Time| self.last_start.is_none_or(|last| start <= last);
        let first = self.nodes.iter().map(|node| node.free_from).max().filter(is_in_time)?;
        let bookings = self.bookings.iter().flatten().collect_vec();
        let clear = Some(self.first_clear(&bookings, first)).filter(is_in_time);
        let starts = vec![clear.unwrap_or(first); self.nodes.len()];
        let waste = self.waste(&starts);
        Some(Order { starts, waste, bound: waste, first_come: waste, step: None })
    }

    /// The first time by which every node can have started, whatever the bookings.
    pub fn soonest_last_start(&self) -> Time {
        let releases = self.nodes.iter().map(|node| node.free_from).sorted().collect_vec();
        *self.queued(&releases).last().expect("there is a node")
    }

    /// When each gets its turn, if they are free from these times, which are in order.
    fn queued(&self, releases: &[Time]) -> Vec<Time> {
        let mut starts = releases.to_vec();
        for position in self.at_most..starts.len() {
            starts[position] = starts[position].max(starts[position - self.at_most] + self.length);
        }
        starts
    }

    pub fn waste(&self, starts: &[Time]) -> Waste {
        let each = self.nodes.iter().zip(starts);
        let idle = each.clone().map(|(node, start)| (node, start.since(node.free_from).0));
        let is_down = |carve_out: &&CarveOut| {
            self.takes_down(carve_out, carve_out.nodes.iter().map(|&node| starts[node]))
        };
        Waste {
            clashes: each.filter(|(node, start)| self.clashes(node, **start)).count(),
            carve_outs_down: self.carve_outs.iter().filter(is_down).count(),
            gpu_seconds: idle.clone().map(|(node, idle)| idle * node.gpus as i64).sum(),
            node_seconds: idle.map(|(_, idle)| idle).sum(),
        }
    }

    fn meets(&self, start: Time, other: &Schedule) -> bool {
        start < other.end && other.start < start + self.length
    }

    fn bookings_of<'s>(&'s self, node: &'s Draining) -> impl Iterator<Item = &'s Schedule> {
        node.bookings.iter().flat_map(|&booking| &self.bookings[booking])
    }

    fn clashes(&self, node: &Draining, start: Time) -> bool {
        self.bookings_of(node).any(|booked| self.meets(start, booked))
    }

    fn first_clear(&self, bookings: &[&Schedule], from: Time) -> Time {
        let in_order = bookings.iter().sorted_by_key(|booked| booked.start);
        in_order
            .fold(from, |start, booked| if self.meets(start, booked) { booked.end } else { start })
    }

    /// Whether its nodes are all down at some time if they have these starts.
    fn takes_down(&self, carve_out: &CarveOut, starts: impl Iterator<Item = Time>) -> bool {
        let (first, last) = starts.minmax().into_option().expect("a carve-out has nodes");
        last < first + self.length && self.meets(last, &carve_out.during)
    }

    /// For each node, the positions of the carve-outs that are on it.
    fn carve_outs_by_node(&self) -> Vec<Vec<usize>> {
        let mut by_node = vec![Vec::new(); self.nodes.len()];
        for (position, carve_out) in self.carve_outs.iter().enumerate() {
            carve_out.nodes.iter().for_each(|&node| by_node[node].push(position));
        }
        by_node
    }

    fn without_owners(&self) -> Self {
        let nodes = self.nodes.iter().map(|node| Draining { bookings: Vec::new(), ..*node });
        Self { nodes: nodes.collect(), bookings: Vec::new(), carve_outs: Vec::new(), ..*self }
    }

    fn in_order_of(&self, time: impl Fn(usize) -> Time) -> Vec<usize> {
        (0..self.nodes.len()).sorted_by_key(|&node| time(node)).collect()
    }

    /// The times at which its waves may start, for the exported model.
    pub(super) fn possible_starts(&self) -> Vec<Time> {
        Starts::of(self).map_or(Vec::from_iter(self.last_start), |starts| starts.times)
    }
}
