//! The *parts* of an entry: the reservations that it becomes where one is not enough (rule
//! `several-reservations`). The dates of a series and the GPUs behind shards follow from the entry
//! alone. The parts of a total and the waves of maintenance are the solver's choice.

use std::borrow::Cow;

use itertools::Itertools;

use super::calendar::{self, MAX_DATES};
use super::{Affinity, Length, Request, Shape, Start, lateness_allowed};
use crate::cluster::{Access, Cluster, Label, Reservation, Schedule};

/// The parts that are told apart by a number.
#[derive(Clone, Copy)]
pub(crate) enum Numbered {
    OfTotal,
    Wave,
    /// One GPU that is kept for the shards of another part.
    Gpu,
}

impl Numbered {
    const ALL: [Self; 3] = [Self::OfTotal, Self::Wave, Self::Gpu];

    fn word(self) -> &'static str {
        match self {
            Self::OfTotal => "part",
            Self::Wave => "wave",
            Self::Gpu => "gpu",
        }
    }

    pub fn name(self, stem: &str, number: usize) -> String {
        format!("{stem}-{}{number}", self.word())
    }

    pub fn number(self, stem: &str, name: &str) -> Option<usize> {
        self.number_in(name.strip_prefix(stem)?.strip_prefix('-')?)
    }

    fn number_in(self, word: &str) -> Option<usize> {
        word.strip_prefix(self.word())?.parse().ok()
    }
}

impl Request {
    /// Whether it can become several reservations.
    pub fn has_parts(&self) -> bool {
        self.is_series() || self.total.is_some() || self.shards.is_some() || self.at_most.is_some()
    }

    /// Whether one of its parts could have this name.
    pub fn could_name(&self, name: &str) -> bool {
        let suffix = name.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix('-'));
        let is_own = |word: &str| {
            (self.is_series() && calendar::is_in_suffix(word))
                || Numbered::ALL.iter().any(|kind| kind.number_in(word).is_some())
        };
        self.has_parts() && suffix.is_some_and(|suffix| suffix.split('-').all(is_own))
    }

    /// Whether the reservation was made for it. Not every state has comments, so the name counts
    /// too.
    pub fn owns(&self, held: &Reservation) -> bool {
        held.final_name() == self.name
            || held.label.entry.as_ref() == Some(&self.name)
            || self.could_name(held.final_name())
            || self.is_made_as(held.final_name())
    }

    /// The same under the name of one of its parts.
    pub fn part(&self, name: String) -> Self {
        let entry = Some(self.entry().to_owned()).filter(|entry| *entry != name);
        Self { name, label: Label { entry, ..self.label.clone() }, ..self.clone() }
    }

    /// One request for each reservation of its series that exists or is yet to start. There is one
    /// more than [`MAX_DATES`] if that limit is passed.
    pub fn dates(&self, cluster: &Cluster) -> Vec<Cow<'_, Self>> {
        if !self.is_series() {
            return vec![Cow::Borrowed(self)];
        }
        let clock = &cluster.clock;
        let own = cluster.reservations.iter().filter(|held| self.owns(held)).collect_vec();
        let dates = self.occurrences(clock).filter_map(|occurrence| {
            let name = format!("{}{}", self.name, occurrence.suffix);
            let mut date = self.at(occurrence.schedule, clock).part(name);
            let Some(held) = own.iter().find(|held| date.owns(held)) else {
                let schedule = occurrence.schedule;
                let is_to_come = schedule.start >= clock.now || schedule.recurrence.is_some();
                return is_to_come.then(|| date.resumed(clock))?;
            };
            // Such a start counted from an earlier now, and the reservation has the hour.
            if !matches!(self.start, Start::At(_)) {
                let Schedule { start, end, .. } = held.schedule;
                let length = occurrence.schedule.length();
                // One that was made for now is a little shorter.
                let is_late = (end..=end + lateness_allowed(length)).contains(&(start + length));
                date.start = Start::At(start);
                date.length = Length::Until(if is_late { end } else { start + length });
            }
            Some(date)
        });
        dates.take(MAX_DATES + 1).map(Cow::Owned).collect()
    }

    /// The parts that follow from the entry alone. Any of them can still be a total.
    pub fn fixed_parts(&self, cluster: &Cluster) -> Vec<Cow<'_, Self>> {
        let dates = self.dates(cluster);
        if self.shards.is_none() {
            return dates;
        }
        dates.iter().flat_map(|date| date.parts_for_shards()).map(Cow::Owned).collect()
    }

    /// A job in a reservation with GPUs gets only one shard of each (rule `shards-per-device`). So
    /// the owner gets cores alone, and one reservation of root's for each GPU keeps others off.
    fn parts_for_shards(&self) -> Vec<Self> {
        let Some(gpus) = &self.shape.gpus else { return vec![self.clone()] };
        let cores = Self { shape: Shape { gpus: None, ..self.shape.clone() }, ..self.clone() };
        let one_gpu = |number: usize| Self {
            access: Access { users: vec!["root".into()], ..Access::default() },
            qos: Vec::new(),
            allowed_partitions: Vec::new(),
            licenses: Default::default(),
            flags: Default::default(),
            shape: Shape {
                cores: 1,
                gpus: Some(gpus.with_count(1)),
                affinity: Affinity::Any,
                ..Shape::default()
            },
            ..self.part(Numbered::Gpu.name(&self.name, number))
        };
        let parts = (1..=gpus.count).map(one_gpu).chain([cores]);
        parts.map(|part| Self { shards: None, ..part }).collect()
    }

    /// Whether a reservation of this name would be this one, or a part or a wave of it.
    pub fn is_made_as(&self, name: &str) -> bool {
        let kind = if self.total.is_some() { Numbered::OfTotal } else { Numbered::Wave };
        let is_split = self.total.is_some() || self.is_maintenance();
        let suffix = name.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix('-'));
        let is_numbered =
            |suffix: &str| suffix.split('-').all(|word| kind.number_in(word).is_some());
        name == self.name || (is_split && suffix.is_some_and(is_numbered))
    }

    /// The reservations that exist for one of the [`Self::fixed_parts`].
    pub fn made<'c>(&self, cluster: &'c Cluster) -> Vec<&'c Reservation> {
        cluster.reservations.iter().filter(|held| self.is_made_as(&held.name)).collect()
    }

    /// Those of its fixed parts that the cluster lacks, and of a total the GPUs that it lacks.
    pub fn missing_parts(&self, cluster: &Cluster) -> Vec<Cow<'_, Self>> {
        let mut parts = self.fixed_parts(cluster);
        parts.retain_mut(|part| {
            let made = part.made(cluster);
            if made.is_empty() || part.total.is_none() {
                return made.is_empty();
            }
            let held: usize = made.iter().map(|held| held.gpu_count()).sum();
            let total = part.to_mut().total.as_mut().expect("it is a total");
            total.gpus = total.gpus.saturating_sub(held);
            let nodes: usize = made.iter().map(|held| held.nodes.len()).sum();
            total.max_nodes = total.max_nodes.map(|most| most.saturating_sub(nodes));
            total.gpus > 0
        });
        parts
    }

    pub fn is_missing(&self, cluster: &Cluster) -> bool {
        !self.missing_parts(cluster).is_empty()
    }
}

impl Reservation {
    /// The name that it has in the file that made it.
    pub fn entry(&self) -> &str {
        self.label.entry.as_ref().unwrap_or(&self.name)
    }

    /// Whether `apart_from` or `may_overlap` means it by this name, which can be its entry's.
    pub fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.label.entry.as_deref() == Some(name)
    }
}
