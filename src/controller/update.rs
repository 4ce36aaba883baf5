//! A typed `scontrol update reservation`. It never picks cores or GPUs again (rules
//! `update-limits`, `no-resize`).

use std::collections::BTreeSet;

use itertools::Itertools;

use super::access;
use super::admission::{check_listed, clear_of_whole_nodes};
use super::create::{BUSY, INVALID_TIME, OVERLAP, UNSUPPORTED};
use super::submitter::Submitter;
use super::{Controller, MadeWith, Objection, Refusal, ReservationSpec, counted, describe_jobs};
use crate::cluster::time::MINUTE;
use crate::cluster::{
    AccessLists, Cluster, Flag, NodeId, Reservation, Rule, Schedule, Time, Warning,
};
use crate::command::{
    Change, JobLine, NodeList, Rejection, ReservationLine, Spelling, UPDATE_FAILED,
};
use crate::wording::listed;

const IN_USE: &str = "Requested reservation is in use";
/// A cause names at most this many jobs, so that it stays readable.
const MAX_NAMED_JOBS: usize = 5;

/// The reservation as the update leaves it, and all that the controller has against that.
pub(crate) struct Updated {
    pub schedule: Schedule,
    pub nodes: Vec<NodeId>,
    pub flags: BTreeSet<Flag>,
    pub access: AccessLists,
    /// Someone who could use it may no longer be able to.
    narrows: bool,
    pub objections: Vec<Rejection>,
    /// This is set where the model does not know the outcome.
    pub doubt: Option<Warning>,
}

impl Updated {
    fn object(&mut self, error: &str, rule: Rule, message: impl Into<String>) {
        let error = format!("{UPDATE_FAILED}{error}");
        self.objections.push(Rejection { error, cause: rule.says(message) });
    }

    fn object_all(&mut self, objections: impl IntoIterator<Item = Objection>) {
        for (error, cause) in objections {
            self.object(error, cause.rule, cause.message);
        }
    }

    /// Adds what the controller has against the update for the sake of the reservation's own jobs.
    /// `pending` may have other jobs too.
    pub fn beside_jobs(
        mut self,
        cluster: &Cluster,
        name: &str,
        line: &ReservationLine,
        pending: &[JobLine],
    ) -> Self {
        let running = cluster.jobs.iter().filter(|job| job.runs_in(name)).map(|job| {
            let submitter =
                Submitter { user: Some(&job.user), account: job.account.as_deref(), group: None };
            (job.id.to_string(), submitter, job.suspended)
        });
        let waiting = pending.iter().filter(|job| job.names(name)).filter_map(|job| {
            let submitter = Submitter {
                user: job.user.as_deref(),
                account: job.account.as_deref(),
                group: None,
            };
            Some((job.id()?.to_owned(), submitter, false))
        });
        let jobs = running.chain(waiting).collect_vec();
        let named = |wanted: &dyn Fn(Submitter<'_>, bool) -> bool| {
            let found =
                jobs.iter().filter(|(_, submitter, suspended)| wanted(*submitter, *suspended));
            let found = found.map(|(id, who, _)| format!("job {id} ({})", who.user.unwrap_or("?")));
            Some(listed(found.take(MAX_NAMED_JOBS))).filter(|names| !names.is_empty())
        };
        let access = self.access.clone();
        let answered = |wanted: Option<bool>| {
            named(&|submitter, suspended| {
                let answers = submitter.admitted_by(cluster, &access);
                !suspended
                    && !submitter.is_root()
                    && answers.iter().any(|(_, answer)| *answer == wanted)
            })
        };
        if cluster.release.refuses_updates_with_jobs() {
            let keeps_access = |submitter: Submitter<'_>, suspended: bool| {
                let answers = submitter.admitted_by(cluster, &access);
                let is_admitted = answers.iter().all(|(_, answer)| *answer != Some(false));
                !suspended && (submitter.is_root() || is_admitted)
            };
            if let Some(jobs) = named(&keeps_access).filter(|_| !line.skips) {
                let message = format!(
                    "Slurm {} refuses every update of a reservation with jobs, and it has {jobs}. \
                     23.11.5 corrects that",
                    cluster.release
                );
                self.object(IN_USE, Rule::UpdateLimits, message);
            }
        } else if cluster.release.protects_jobs_from_updates() && !line.access.is_empty() {
            if let Some(jobs) = answered(Some(false)) {
                let message =
                    format!("it would shut out {jobs}; wait, or move or cancel that first");
                self.object(IN_USE, Rule::ReservationAccess, message);
            } else if let Some(jobs) = answered(None).filter(|_| self.narrows) {
                self.doubt = Some(Rule::AccessUnknown.says(format!(
                    "Slurm refuses it if it shuts out {jobs}, which the state does not show"
                )));
            }
        }
        if let Some(jobs) = named(&|_, _| line.skips) {
            let message = format!("no occurrence can be skipped while {jobs} names it");
            self.object(IN_USE, Rule::JobStaysPut, message);
        }
        self
    }
}

/// Applies the line in the controller's order of checks, and goes on after an objection so that all
/// of them are found.
pub(crate) fn update(
    cluster: &Cluster,
    reservation: &Reservation,
    line: &ReservationLine,
) -> Updated {
    let flags = reservation
        .flags
        .union(&line.flags)
        .filter(|flag| !line.dropped_flags.contains(flag))
        .copied()
        .collect();
    let mut new = Updated {
        schedule: reservation.printed_schedule(),
        nodes: reservation.nodes.clone(),
        flags,
        access: AccessLists::default(),
        narrows: false,
        objections: Vec::new(),
        doubt: None,
    };
    let tres = line.tres.as_ref();
    let node_count = line.node_count.or(tres.and_then(|tres| tres.nodes));
    let has_cores =
        line.cores.iter().any(|&count| count > 0) || tres.is_some_and(|tres| tres.cores.is_some());
    let fixed =
        has_cores || (!reservation.is_whole() && (line.nodes.is_some() || node_count.is_some()));
    let message = "cores cannot be changed, nor the nodes of a reservation of cores; create \
                   another, and move the jobs to it";
    if fixed {
        new.object("Core-based reservation can not be updated", Rule::NoResize, message);
    }
    check_flags(cluster, reservation, line, &mut new);
    check_licenses(cluster, reservation, line, &mut new);
    if line.features.is_some() {
        new.object(UNSUPPORTED, Rule::UpdateLimits, "Features= cannot be changed");
    }
    check_access(cluster, reservation, line, &mut new);
    move_in_time(cluster, reservation, line, &mut new);
    if !fixed {
        change_nodes(cluster, reservation, line, node_count, &mut new);
    }
    check_neighbours(cluster, reservation, &mut new);
    let of_owners = access::against_associations(cluster, &new.access);
    new.object_all(of_owners.filter(|_| !line.access.is_empty()));
    check_not_empty(reservation, line, &mut new);
    if line.skips && new.schedule.recurrence.is_some() {
        new.schedule = new.schedule.skipped(&cluster.clock);
    }
    new
}

fn check_flags(
    cluster: &Cluster,
    reservation: &Reservation,
    line: &ReservationLine,
    new: &mut Updated,
) {
    let checks_flags = cluster.release.refuses_contradictory_flags();
    let flags = new.flags.clone();
    let kept = reservation
        .schedule
        .recurrence
        .filter(|recurrence| !line.dropped_recurrences.contains(recurrence));
    new.schedule.recurrence = line.recurrences.first().copied().or(kept);
    let several = kept.iter().chain(&line.recurrences).unique().count() > 1;
    if several && checks_flags {
        new.object(
            UNSUPPORTED,
            Rule::UpdateLimits,
            "it can recur in only one way; take the other off with Flags-=",
        );
    }
    if kept.is_none()
        && !line.recurrences.is_empty()
        && !cluster.release.adds_recurrence_by_update()
    {
        let message =
            format!("Slurm {} lets only a new reservation be made to recur", cluster.release);
        new.object(UNSUPPORTED, Rule::UpdateLimits, message);
    }
    if reservation.has(Flag::TimeFloat) && !line.recurrences.is_empty() && checks_flags {
        new.object(UNSUPPORTED, Rule::UpdateLimits, "a floating reservation cannot recur");
    }
    let replaces = |flags: &BTreeSet<Flag>| {
        flags.contains(&Flag::Replace) || flags.contains(&Flag::ReplaceDown)
    };
    let tied = reservation.has(Flag::NamedNodes) || !reservation.is_whole() || line.nodes.is_some();
    let stays = flags.contains(&Flag::StaticAlloc) || flags.contains(&Flag::Maintenance);
    let by_count = "REPLACE and REPLACE_DOWN are only for whole nodes that were asked for with \
                    NodeCnt=, without STATIC_ALLOC or MAINT";
    if replaces(&flags) && (tied || (stays && checks_flags)) {
        new.object(UNSUPPORTED, Rule::UpdateLimits, by_count);
    }
    if line.flags.contains(&Flag::PartNodes) {
        let advice = "PART_NODES goes with a partition and Nodes=ALL";
        if line.partition.is_none() && reservation.partition.is_none() {
            new.object("Invalid partition name specified", Rule::InvalidCommand, advice);
        } else if !matches!(line.nodes, Some((_, NodeList::All))) {
            new.object("Invalid node name specified", Rule::InvalidCommand, advice);
        }
    }
    if line.flags.contains(&Flag::TimeFloat) {
        new.object(INVALID_TIME, Rule::UpdateLimits, "TIME_FLOAT cannot be added later");
    }
    let no_skip = "Reservation given is not skipable, try deleting instead";
    if line.skips && new.schedule.recurrence.is_none() {
        new.object(no_skip, Rule::UpdateLimits, "only a recurring reservation can skip");
    }
}

fn check_access(
    cluster: &Cluster,
    reservation: &Reservation,
    line: &ReservationLine,
    new: &mut Updated,
) {
    let before = reservation.access_lists();
    let (after, objections) = access::updated(cluster, before.clone(), line);
    new.narrows = line.access.iter().any(|&(key, ..)| {
        let keeps_all = before[key].allows_some()
            && !after[key].denies
            && before[key].names.iter().all(|name| after[key].names.contains(name));
        !after[key].is_empty() && !keeps_all
    });
    new.access = after;
    new.object_all(objections);
}

fn check_licenses(
    cluster: &Cluster,
    reservation: &Reservation,
    line: &ReservationLine,
    new: &mut Updated,
) {
    if line.other("Licenses") == Some("") && reservation.nodes.is_empty() {
        let message = "it has no nodes, so nothing would be left in it";
        new.object(counted::INVALID_LICENSES, Rule::Licenses, message);
    }
    let compared = line.start.map(|start| Schedule::once(start, line.end.unwrap_or(Time::LATEST)));
    new.object_all(counted::against_licenses(cluster, line, compared));
}

fn check_not_empty(reservation: &Reservation, line: &ReservationLine, new: &mut Updated) {
    let has_licenses =
        line.licenses().map_or(reservation.setting("Licenses").is_some(), |list| !list.is_empty());
    let has_others = has_licenses || reservation.setting("BurstBuffer").is_some();
    if new.nodes.is_empty() && !(new.flags.contains(&Flag::AnyNodes) && has_others) {
        let error = "Requested reservation is invalid";
        new.object(error, Rule::InvalidCommand, "no node would be left in it");
    }
}

fn move_in_time(
    cluster: &Cluster,
    reservation: &Reservation,
    line: &ReservationLine,
    new: &mut Updated,
) {
    let clock = &cluster.clock;
    let before = reservation.printed_schedule();
    let started = format!(
        "{} has been active since {}, so its start is fixed",
        reservation.name,
        clock.say(before.start)
    );
    if line.start.is_some() && reservation.has(Flag::TimeFloat) {
        let message = "the start of a floating reservation cannot be changed";
        new.object("Reservation already started", Rule::TimeFloat, message);
    } else if line.start.is_some() && before.start <= clock.now {
        new.object("Reservation already started", Rule::UpdateLimits, started);
    }
    let in_past =
        [line.start, line.end].into_iter().flatten().any(|time| time < clock.now - MINUTE);
    if in_past {
        new.object(
            INVALID_TIME,
            Rule::StartInPast,
            "an update can name no time more than a minute ago",
        );
    }
    let start = line.start.filter(|_| before.start > clock.now).unwrap_or(before.start);
    let end = MadeWith::possible(reservation)[0].end_after(&before, line, start, clock.now);
    if end <= start && !in_past {
        new.object(INVALID_TIME, Rule::InvalidCommand, "it would end before it starts");
    }
    new.schedule = Schedule { start, end: end.max(start), ..new.schedule };
}

fn change_nodes(
    cluster: &Cluster,
    reservation: &Reservation,
    line: &ReservationLine,
    count: Option<usize>,
    new: &mut Updated,
) {
    let partition = line.partition.as_deref().or(reservation.partition.as_deref());
    let own = partition.filter(|_| new.flags.contains(&Flag::PartNodes));
    match (&line.nodes, own.and_then(|name| cluster.partition(name))) {
        (Some((_, NodeList::All)), Some(own)) => new.nodes = own.nodes.iter().collect(),
        (Some((_, NodeList::All)), None) => new.nodes = cluster.nodes.ids().collect(),
        (Some((Change::Set, NodeList::Named(named))), _) => new.nodes.clone_from(named),
        (Some((Change::Add, NodeList::Named(named))), _) => new.nodes.extend(named),
        (Some((Change::Remove, NodeList::Named(named))), _) => {
            new.nodes.retain(|node| !named.contains(node))
        }
        (None, _) => {}
    }
    new.nodes.retain(|node| !line.dropped_nodes.contains(node));
    let count = count.unwrap_or(new.nodes.iter().unique().count());
    // Idle nodes go first, from the lowest. Of the others, the lowest stay.
    let (idle, busy): (Vec<NodeId>, Vec<NodeId>) = new
        .nodes
        .iter()
        .sorted()
        .dedup()
        .partition(|&&node| cluster.jobs_on(node).next().is_none());
    new.nodes = busy.into_iter().chain(idle.into_iter().rev()).take(count).collect();
    if count > new.nodes.len() {
        let spec = ReservationSpec {
            release: cluster.release,
            nodes: &[],
            except: &new.nodes,
            node_count: Some(count - new.nodes.len()),
            features: None,
            partition,
            allowed_partition: None,
            schedule: new.schedule,
            has_duration: false,
            gres: &[],
            flags: &new.flags,
            cores: Vec::new(),
            gpus: Vec::new(),
            spelling: Some(Spelling::Total),
            planned: false,
        };
        match Controller::new(cluster, cluster.nodes.ids()).admit(&spec) {
            Ok(grant) => new.nodes.extend(grant.iter().map(|(node, _)| *node)),
            Err(Refusal::Refused(cause)) => {
                new.object(BUSY, cause.rule, format!("no more nodes are found: {}", cause.message))
            }
            Err(Refusal::NotModelled(cause)) => new.doubt = Some(cause),
        }
    }
    new.nodes.sort();
}

/// Only whole-node reservations and running jobs are looked at, so partial ones can be
/// double-booked.
fn check_neighbours(cluster: &Cluster, reservation: &Reservation, new: &mut Updated) {
    let controller = Controller::new(cluster, new.nodes.iter().copied());
    let nodes = new.nodes.clone();
    let schedule = new.schedule;
    let may_overlap = new.flags.contains(&Flag::Maintenance) || new.flags.contains(&Flag::Overlap);
    for &node in nodes.iter().filter(|_| !may_overlap) {
        let others = controller.bookings(node).filter(|booking| booking.name != reservation.name);
        if let Err(refusal) = clear_of_whole_nodes(cluster, &schedule, others) {
            new.object(
                OVERLAP,
                Rule::WholeOverPartial,
                format!("on {}, {}", cluster.nodes[node].name, refusal.cause().message),
            );
        }
    }
    if new.flags.contains(&Flag::IgnoreJobs) {
        return;
    }
    let jobs = nodes.iter().flat_map(|&node| cluster.jobs_on(node)).map(|(job, _)| job);
    let outside = jobs.filter(|job| {
        !job.suspended && job.end > schedule.start && !job.runs_in(&reservation.name)
    });
    let outside = describe_jobs(outside, &cluster.clock);
    let message = format!(
        "any update is refused while other jobs run on its nodes at its start, even on other \
         cores: {outside}"
    );
    if !outside.is_empty() {
        new.object(BUSY, Rule::UpdateLimits, message);
    }
    if let Err(refusal) = nodes.iter().try_for_each(|&node| check_listed(&cluster.nodes[node])) {
        new.doubt = Some(refusal.cause().clone());
    }
}
