//! The differences that `scontrol update reservation` can mend. Slurm checks little of an update,
//! so all else that could go wrong is checked here.

use std::collections::BTreeSet;

use super::draft::bare_line;
use super::replacement::{SIZE_KEYS, is_about_nodes};
use super::{jobs, staying};
use crate::cluster::{AccessKey, Cluster, Comment, Flag, NodeId, Reservation, Schedule, Warning};
use crate::command::{Change, NodeList, ReservationLine};
use crate::controller;
use crate::plan::Planner;
use crate::plan::existing::{self, Difference, possible_holdings};
use crate::request::{Length, Objective, Request, Start};

pub(super) struct Updater<'a> {
    pub planner: Planner<'a>,
    pub request: &'a Request,
    pub old: &'a Reservation,
}

impl Updater<'_> {
    /// The update, and the reservation after it. `None` if none makes the reservation meet its
    /// request, or if that would take what others hold.
    pub fn amend(
        &self,
        differences: &[Difference],
        may_move: bool,
    ) -> Option<(ReservationLine, Reservation)> {
        let cluster = self.planner.cluster;
        let old = self.old;
        let request = self.request;
        let differs =
            |keys: &[&str]| differences.iter().any(|difference| keys.contains(&difference.key));
        let moves = differences.iter().any(is_about_nodes);
        let may_move = request.is_maintenance() || (may_move && old.is_whole());
        if differs(&SIZE_KEYS) || (moves && !may_move) {
            return None;
        }
        let mut new = Reservation {
            schedule: self.schedule(differs(&["start"]), differs(&["end", "duration"]))?,
            access: request.access.clone(),
            flags: self.flags()?,
            partition: request.partition.clone().or(old.partition.clone()),
            label: request.label.over(&old.label),
            ..old.clone()
        };
        if differs(&["memory", "set"]) {
            // Its comment would vouch for the spelling of GPUs that scarve did not reserve (rule
            // `gpu-hold-by-release`).
            if old.comment.is_none() && old.has_gpus() && !cluster.release.adds_untyped_twin() {
                return None;
            }
            let memory = if differs(&["memory"]) { request.shape.memory } else { old.budget() };
            new.comment = Some(Comment { memory, ..old.comment.unwrap_or_default() });
        }
        if request.is_maintenance() {
            new.nodes = request.allowed_nodes(cluster).iter().collect();
        } else if moves {
            new.nodes = self.nodes(new.schedule)?;
        }
        let line = self.line(&new)?;
        let verdict = controller::update(cluster, old, &line);
        let reservations =
            cluster.reservations.iter().map(|held| if held.name == old.name { &new } else { held });
        let after = cluster.rebuilt(cluster.jobs.clone(), reservations.cloned().collect());
        let works = verdict.objections.is_empty()
            && verdict.doubt.is_none()
            && existing::differences(&after, request, &new).is_empty()
            && new
                .nodes
                .iter()
                .all(|&node| self.is_clear(&new, node) && has_memory(&after, old, &new, node));
        works.then_some((line, new))
    }

    /// The update of the lists that bear on no node, which is a step of its own so that a successor
    /// can take them over. The error says why Slurm would refuse it.
    pub fn amend_lists(&self, keys: &[&str]) -> Result<(ReservationLine, Reservation), Warning> {
        let mut line = bare_line(&self.old.name);
        let mut new = self.old.clone();
        for (setting, list) in self.request.settings() {
            let names = list.split(',').map(str::to_owned).collect();
            match setting {
                "QOS" if keys.contains(&"qos") => {
                    line.access.push((AccessKey::Qos, Change::Set, names))
                }
                "AllowedPartitions" if keys.contains(&"allowed_partitions") => {
                    line.access.push((AccessKey::Partitions, Change::Set, names));
                }
                "Licenses" if keys.contains(&"licenses") => {
                    line.others.push((setting, list.clone()))
                }
                _ => continue,
            }
            new.trimmings.settings.retain(|(key, _)| *key != setting);
            new.trimmings.settings.push((setting, list));
        }
        let verdict = controller::update(self.planner.cluster, self.old, &line);
        match verdict.objections.into_iter().next() {
            Some(objection) => Err(objection
                .cause
                .rule
                .says(format!("{}: {}", self.old.name, objection.cause.message))),
            None => Ok((line, new)),
        }
    }

    fn schedule(&self, new_start: bool, new_end: bool) -> Option<Schedule> {
        let now = self.planner.cluster.now();
        let before = self.old.schedule;
        let start = if new_start { self.request.fixed_start(now)?.max(now) } else { before.start };
        let wanted = self.request.schedule_from(start);
        let end = if new_start || new_end { wanted.end } else { before.end };
        (end > now.max(start)).then_some(Schedule { end, ..wanted })
    }

    /// `None` if it has a flag too many that Slurm cannot take off, or under which its ids may be
    /// shared.
    fn flags(&self) -> Option<BTreeSet<Flag>> {
        let old = self.old;
        let wanted = &self.request.flags;
        let sticky = [Flag::Flex, Flag::Maintenance, Flag::Overlap, Flag::NoHoldJobsAfterEnd];
        // An update cannot add these.
        let mut from_birth = Flag::REPLACING.iter().chain(&[Flag::TimeFloat, Flag::Maintenance]);
        if old.has(Flag::TimeFloat)
            || from_birth.any(|flag| wanted.contains(flag) && !old.has(*flag))
        {
            return None;
        }
        let kept = old.flags.iter().filter(|flag| !Flag::HARMLESS.contains(flag));
        let flags = kept.chain(wanted).chain(&[Flag::IgnoreJobs]).copied().collect();
        sticky.iter().all(|flag| !old.has(*flag) || wanted.contains(flag)).then_some(flags)
    }

    fn nodes(&self, schedule: Schedule) -> Option<Vec<NodeId>> {
        let cluster = self.planner.cluster;
        let name = &self.old.name;
        let vacated = cluster.rebuilt(
            cluster.jobs.iter().filter(|job| !job.runs_in(name)).cloned().collect(),
            cluster.reservations.iter().filter(|held| held.name != *name).cloned().collect(),
        );
        let start =
            if schedule.start <= cluster.now() { Start::Now } else { Start::At(schedule.start) };
        let length = Length::Until(schedule.end);
        let request = Request { start, length, optional: None, ..self.request.clone() };
        let planner = Planner { cluster: &vacated, ..self.planner };
        let in_use = jobs::nodes_in_use(cluster, name);
        Some(
            staying::nodes_for(planner, &Objective::DEFAULT, &request, self.old, &in_use)?
                .iter()
                .collect(),
        )
    }

    fn line(&self, new: &Reservation) -> Option<ReservationLine> {
        let old = self.old;
        let mut line = bare_line(&self.old.name);
        // Slurm meets the new list while it still has the old one, and never takes both.
        if old.access.users.is_empty() != new.access.users.is_empty()
            && old.access.groups != new.access.groups
        {
            return None;
        }
        let lists = [AccessKey::Users, AccessKey::Accounts, AccessKey::Groups]
            .into_iter()
            .zip(old.access.lists())
            .zip(new.access.lists());
        for ((key, (_, before)), (_, after)) in lists.filter(|((_, before), after)| before != after)
        {
            let (change, names) =
                if after.is_empty() { (Change::Remove, before) } else { (Change::Set, after) };
            line.access.push((key, change, names.to_vec()));
        }
        line.nodes =
            (new.nodes != old.nodes).then(|| (Change::Set, NodeList::Named(new.nodes.clone())));
        line.partition = new.partition.clone().filter(|_| new.partition != old.partition);
        line.start = Some(new.schedule.start).filter(|&start| start != old.schedule.start);
        line.end =
            Some(new.schedule.end).filter(|&end| end != old.schedule.end || line.start.is_some());
        line.flags.extend(new.flags.difference(&old.flags));
        line.dropped_flags.extend(old.flags.difference(&new.flags));
        if new.schedule.recurrence != old.schedule.recurrence {
            line.recurrences.extend(new.schedule.recurrence);
            line.dropped_recurrences.extend(old.schedule.recurrence);
        }
        let comment = new.label.text(new.comment);
        if comment != old.label.text(old.comment) && self.planner.cluster.release.has_comments() {
            // The line cannot hold an empty value.
            line.others.push(("Comment", Some(comment).filter(|comment| !comment.is_empty())?));
        }
        Some(line)
    }

    /// Whether nobody else can hold its part of the node in the time that it gains. New nodes come
    /// from the planner.
    fn is_clear(&self, new: &Reservation, node: NodeId) -> bool {
        let cluster = self.planner.cluster;
        let old = self.old;
        if new.schedule == old.schedule
            || !old.nodes.contains(&node)
            || self.request.is_maintenance()
        {
            return true;
        }
        let clock = &cluster.clock;
        let own = possible_holdings(cluster, old, node);
        let is_gained = |other: &Schedule| {
            other.overlaps(&new.schedule, clock) && !other.overlaps(&old.schedule, clock)
        };
        let mut others = cluster.reservations_on(node).filter(|other| other.name != old.name);
        let double_books = others.any(|other| {
            let mut possibilities = own.iter().zip(possible_holdings(cluster, other, node));
            !other.has(Flag::Maintenance)
                && !self.request.may_overlap.iter().any(|name| other.answers_to(name))
                && is_gained(&other.schedule)
                && possibilities.any(|(own, theirs)| own.meets(theirs))
        });
        let used = cluster.held_by_jobs(node, |job, _| {
            !job.runs_in(&old.name) && is_gained(&Schedule::once(clock.now, job.end.max(clock.now)))
        });
        !double_books && !own.iter().any(|own| own.meets(&used))
    }
}

/// Whether the node has the memory for the new one's budget, which Slurm does not look at.
pub(super) fn has_memory(
    after: &Cluster,
    old: &Reservation,
    new: &Reservation,
    node: NodeId,
) -> bool {
    let is_no_longer = new.schedule == old.schedule
        || (old.schedule.start <= new.schedule.start
            && old.schedule.is_permanent()
            && old.schedule.recurrence.is_none());
    let asks_no_more = new.budget() <= old.budget() && is_no_longer;
    let starts = after.reservations_on(node).filter_map(|held| {
        let own = new.schedule.first_overlap(&held.schedule, &after.clock)?;
        Some(held.schedule.first_overlap(&own, &after.clock)?.start.max(own.start).max(after.now()))
    });
    let fits = |instant| {
        after.memory_in_use(node, instant, true, |_| true) <= after.nodes[node].usable_memory()
    };
    asks_no_more || new.budget().is_none() || starts.into_iter().all(fits)
}
