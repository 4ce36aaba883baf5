//! The commands so far, with the cluster as they leave it. Each later command is planned on that.

use std::collections::HashMap;

use itertools::Itertools;

use super::jobs::{self, JobMove, Successor};
use crate::cluster::{Cluster, Flag, Reservation, Warning};
use crate::command::{JobLine, Origin, ReservationLine, Step, Upkeep};
use crate::plan::existing::Difference;
use crate::plan::{Alteration, Means, Placement};

/// Keeps a command well within the 128 KiB that Linux allows one argument.
const JOBS_PER_COMMAND: usize = 1000;

#[derive(Clone)]
pub(super) struct Draft {
    pub cluster: Cluster,
    pub pending: Vec<JobLine>,
    pub steps: Vec<Step>,
    pub changes: Vec<Alteration>,
    pub warnings: Vec<Warning>,
    /// Those of the replacements.
    pub placements: Vec<Placement>,
}

/// Without `IGNORE_JOBS`, any other job on its nodes refuses an update (rule `update-limits`).
pub(super) fn bare_line(name: &str) -> ReservationLine {
    ReservationLine {
        name: Some(name.to_owned()),
        flags: [Flag::IgnoreJobs].into(),
        ..ReservationLine::default()
    }
}

impl Draft {
    pub fn new(cluster: &Cluster, pending: &[JobLine]) -> Self {
        Self {
            cluster: cluster.clone(),
            pending: pending.to_vec(),
            steps: Vec::new(),
            changes: Vec::new(),
            warnings: Vec::new(),
            placements: Vec::new(),
        }
    }

    /// Adds to what is said of a reservation, if anything is said already.
    pub fn record(
        &mut self,
        name: &str,
        means: Means,
        differences: Vec<Difference>,
        notes: Vec<String>,
    ) {
        match self.changes.iter_mut().find(|change| change.name == name) {
            Some(change) => {
                change.means = means;
                change.differences.extend(differences);
                change.notes.extend(
                    notes.into_iter().filter(|note| !change.notes.contains(note)).collect_vec(),
                );
            }
            None => {
                self.changes.push(Alteration { name: name.to_owned(), means, differences, notes })
            }
        }
    }

    pub fn forget(&mut self, is_gone: impl Fn(&Reservation) -> bool) {
        self.cluster = self.cluster.without_reservations(is_gone);
    }

    /// Adds the reservation, in place of any other of its name.
    pub fn put(&mut self, new: Reservation) {
        self.forget(|held| held.name == new.name);
        self.cluster.add_reservation(new);
    }

    /// The error says why Slurm would refuse.
    pub fn move_jobs(
        &mut self,
        old: &Reservation,
        new: Option<Successor<'_>>,
    ) -> Result<Vec<JobMove>, Warning> {
        let job_moves = jobs::job_moves(&self.cluster, &self.pending, old, new);
        if let Some(obstacle) = jobs::obstacle(old.final_name(), &job_moves) {
            return Err(obstacle);
        }
        let moving = job_moves.iter().filter(|job_move| job_move.to != job_move.from);
        let by_destination = moving
            .clone()
            .map(|job_move| (&job_move.to, job_move.address.clone()))
            .into_group_map();
        for (to, addresses) in by_destination.into_iter().sorted() {
            let command =
                |jobs: &[String]| Upkeep::MoveJobs { jobs: jobs.to_vec(), to: to.clone() };
            self.steps.push(Step::of(addresses.chunks(JOBS_PER_COMMAND).map(command)));
        }
        let moved: HashMap<&String, &String> =
            moving.map(|job_move| (&job_move.address, &job_move.to)).collect();
        let follow = |address: &String, list: &mut Option<String>| {
            if let Some(&to) = moved.get(address) {
                *list = Some(to.clone()).filter(|to| !to.is_empty());
            }
        };
        for job in self.cluster.jobs.iter_mut().filter(|job| job.runs_in(&old.name)) {
            follow(&jobs::address(job), &mut job.reservation);
        }
        for job in &mut self.pending {
            if let Origin::Queue { address, .. } = &job.origin {
                follow(address, &mut job.reservation);
            }
        }
        Ok(job_moves)
    }

    /// Moves the jobs out of a reservation and deletes it. The successor, which has to exist by
    /// now, first gets what a request cannot say.
    pub fn retire(
        &mut self,
        old: &Reservation,
        new: Option<Successor<'_>>,
    ) -> Result<Vec<JobMove>, Warning> {
        if let Some(successor) = new
            .and_then(|new| self.cluster.reservations.iter_mut().find(|held| held.name == new.name))
        {
            let is_lacking = |(key, _): &&(&str, String)| {
                successor.setting(key).is_none()
                    && (*key != "Flags" || successor.has(Flag::PurgeComp))
            };
            // An update can give it the old one's licences although there are too few for both.
            let others = old.trimmings.settings.iter().filter(is_lacking).cloned().collect_vec();
            successor.trimmings.settings.extend(others.iter().cloned());
            let line = ReservationLine { others, ..bare_line(&successor.name) };
            self.steps
                .extend((!line.others.is_empty()).then(|| Step::of([Upkeep::Amend(line.into())])));
        }
        let job_moves = self.move_jobs(old, new)?;
        self.steps.push(Step::of([Upkeep::Retire(old.name.clone())]));
        self.forget(|held| held.name == old.name);
        Ok(job_moves)
    }

    /// Deletes a reservation that gets no successor, and says why.
    pub fn delete(&mut self, old: &Reservation, why: &str) -> Result<(), Warning> {
        let notes = [vec![why.to_owned()], jobs::notes(&self.retire(old, None)?)].concat();
        self.record(&old.name, Means::Delete, Vec::new(), notes);
        Ok(())
    }
}
