//! Licences belong to no node, so whether they suffice depends only on which demands are placed,
//! and when (rule `licenses`).

use std::cmp::Reverse;

use itertools::Itertools;

use super::{Demand, DemandId, Problem};
use crate::cluster::time::CYCLE;
use crate::cluster::{Reservation, Time};

/// One licence at one instant, of which more is wanted than there is.
#[derive(Clone, Debug)]
pub(crate) struct LicenseRow {
    pub name: String,
    pub instant: Time,
    pub total: u64,
    /// The existing reservations that hold some, with how many.
    pub held: Vec<(String, u64)>,
    pub wanted: Vec<(DemandId, u64)>,
}

impl LicenseRow {
    pub fn free(&self) -> u64 {
        self.total.saturating_sub(self.held.iter().map(|(_, count)| count).sum())
    }

    fn is_exceeded_by(&self, is_placed: impl Fn(DemandId) -> bool) -> bool {
        let placed = self.wanted.iter().filter(|(demand, _)| is_placed(*demand));
        placed.map(|(_, count)| count).sum::<u64>() > self.free()
    }
}

impl Problem<'_> {
    /// The constraints that could bind. Use rises only when something starts, so those instants are
    /// the ones to add up.
    pub fn license_rows(&self) -> Vec<LicenseRow> {
        let cluster = self.cluster;
        let wanting = self.demands.iter().enumerate().filter(|(_, demand)| demand.needs_licenses);
        let names = wanting.clone().flat_map(|(_, demand)| demand.request.licenses.keys());
        let mut rows = Vec::new();
        for name in names.unique() {
            let Some(total) = cluster.settings.license_total(name) else { continue };
            let count = |demand: &Demand<'_>| demand.request.licenses.get(name).copied();
            let wanting = wanting.clone().filter(|(_, demand)| count(demand).is_some());
            let holding = cluster.reservations.iter().filter(|held| self.counts(held));
            let holding = holding.filter_map(|held| Some((held, *held.licenses().get(name)?)));
            let holding: Vec<(&Reservation, u64)> = holding.collect();
            let schedules = wanting.clone().flat_map(|(_, demand)| demand.schedules());
            let schedules = schedules.chain(holding.iter().map(|(held, _)| &held.schedule));
            let firsts = schedules.clone().map(|schedule| schedule.start.max(cluster.now()));
            let instants = firsts.cartesian_product(schedules).flat_map(|(from, schedule)| {
                let starts = schedule.occurrences(from, &cluster.clock);
                let starts = starts.map(move |next| next.start.max(from));
                starts.take_while(move |&start| start <= from + CYCLE)
            });
            let row = |instant: Time| {
                let held = holding
                    .iter()
                    .filter(|(held, _)| held.schedule.covers(instant, &cluster.clock));
                let wanted =
                    wanting.clone().filter(|(_, demand)| demand.covers(instant, &cluster.clock));
                LicenseRow {
                    name: name.clone(),
                    instant,
                    total,
                    held: held.map(|(held, count)| (held.name.clone(), *count)).collect(),
                    wanted: wanted.filter_map(|(id, demand)| Some((id, count(demand)?))).collect(),
                }
            };
            let binding =
                instants.sorted().dedup().map(row).filter(|row| row.is_exceeded_by(|_| true));
            rows.extend(binding.unique_by(|row| (row.wanted.clone(), row.free())));
        }
        rows
    }

    /// A row that the required demands break by themselves.
    pub fn license_shortage(&self) -> Option<LicenseRow> {
        let is_required = |id: DemandId| self.demands[id].optional.is_none();
        let mut row =
            self.license_rows().into_iter().find(|row| row.is_exceeded_by(is_required))?;
        row.wanted.retain(|&(id, _)| is_required(id));
        Some(row)
    }

    /// Without the optional demands for which no licences are left. They get theirs by priority,
    /// and then the smallest first.
    pub fn within_licenses(&self) -> Self {
        let rows = self.license_rows();
        let mut is_placed =
            self.demands.iter().map(|demand| demand.optional.is_none()).collect_vec();
        let rank = |&id: &DemandId| {
            let demand = &self.demands[id];
            (Reverse(demand.optional), demand.request.licenses.values().sum::<u64>())
        };
        for id in is_placed.iter().positions(|is_placed| !is_placed).sorted_by_key(rank) {
            let mut own = rows.iter().filter(|row| row.wanted.iter().any(|(one, _)| *one == id));
            is_placed[id] = !own.any(|row| row.is_exceeded_by(|one| one == id || is_placed[one]));
        }
        let kept = self.demands.iter().zip(is_placed).filter(|(_, is_placed)| *is_placed);
        self.with_demands(kept.map(|(demand, _)| demand.clone()).collect())
    }
}
