//! A typed `scontrol update reservation`. It never picks cores or GPUs again (rules
//! `update-limits`, `no-resize`).

use std::collections::BTreeSet;

use itertools::Itertools;

use super::admission::{check_listed, clear_of_whole_nodes};
use super::create::{BUSY, INVALID_TIME, OVERLAP, UNSUPPORTED};
use super::{Controller, Refusal, ReservationSpec, describe_jobs, named_nodes};
use crate::cluster::time::{MINUTE, YEAR};
use crate::cluster::{Cluster, Flag, NodeId, Reservation, Rule, Schedule, Warning};
use crate::command::{Change, Length, Rejection, ReservationLine, Spelling, UPDATE_FAILED};

/// The reservation as the update leaves it, and all that the controller has against that.
pub(crate) struct Updated {
    pub schedule: Schedule,
    pub nodes: Vec<NodeId>,
    pub flags: BTreeSet<Flag>,
    pub objections: Vec<Rejection>,
    /// This is set where the model does not know the outcome.
    pub doubt: Option<Warning>,
}

impl Updated {
    fn object(&mut self, error: &str, rule: Rule, message: impl Into<String>) {
        let error = format!("{UPDATE_FAILED}{error}");
        self.objections.push(Rejection { error, cause: rule.says(message) });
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
        schedule: reservation.schedule,
        nodes: reservation.nodes.clone(),
        flags,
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
    if line.features.is_some() {
        new.object(UNSUPPORTED, Rule::UpdateLimits, "Features= cannot be changed");
    }
    check_access(cluster, reservation, line, &mut new);
    move_in_time(cluster, reservation, line, &mut new);
    if !fixed {
        change_nodes(cluster, reservation, line, node_count, &mut new);
    }
    check_neighbours(cluster, reservation, &mut new);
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
    if reservation.has(Flag::TimeFloat) && !line.recurrences.is_empty() {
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
    if line.flags.contains(&Flag::TimeFloat) {
        new.object(INVALID_TIME, Rule::UpdateLimits, "TIME_FLOAT cannot be added later");
    }
    let no_skip = "Reservation given is not skipable, try deleting instead";
    if line.skips && new.schedule.recurrence.is_none() && checks_flags {
        new.object(no_skip, Rule::UpdateLimits, "only a recurring reservation can skip");
    }
}

fn check_access(
    cluster: &Cluster,
    reservation: &Reservation,
    line: &ReservationLine,
    new: &mut Updated,
) {
    let mut lists = reservation.access.lists().map(|(key, names)| (key, names.to_vec()));
    for (key, change, names) in &line.access {
        let Some((_, list)) = lists.iter_mut().find(|(name, _)| name.eq_ignore_ascii_case(key))
        else {
            return;
        };
        let absent = names.iter().find(|name| *change == Change::Remove && !list.contains(name));
        if let Some(name) = absent.filter(|_| {
            *key == "Users"
                && cluster.release.refuses_removing_absent_user()
                && list.iter().any(|user| !user.starts_with('-'))
        }) {
            new.object(
                "Invalid user id",
                Rule::UnknownName,
                format!("{name} is not among its users, {}", list.join(", ")),
            );
        }
        match change {
            Change::Set => list.clone_from(names),
            Change::Add => list.extend(names.iter().cloned()),
            Change::Remove => list.retain(|name| !names.contains(name)),
        }
    }
    let [users, accounts, groups] = lists.map(|(_, names)| !names.is_empty());
    let both = "Reservations can't have users and groups specified, only one or the other";
    if users && groups {
        new.object(both, Rule::InvalidCommand, "it cannot have both users and groups");
    }
    let nobody = !line.access.is_empty() && !users && !accounts && !groups;
    if nobody {
        new.object(
            "Reservation request lacks users, groups or accounts",
            Rule::InvalidCommand,
            "nobody would be left in it",
        );
    }
}

fn move_in_time(
    cluster: &Cluster,
    reservation: &Reservation,
    line: &ReservationLine,
    new: &mut Updated,
) {
    let clock = &cluster.clock;
    let before = reservation.schedule;
    let started = format!(
        "{} has been active since {}, so its start is fixed",
        reservation.name,
        clock.say(before.start)
    );
    if line.start.is_some() && before.start <= clock.now {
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
    // Only a reservation that was made with Duration= takes its end along, and no output says which
    // that is.
    let end = line.end.unwrap_or(if before.is_permanent() {
        before.end
    } else {
        start + before.length()
    });
    let end = match line.duration {
        None => end,
        Some((_, Length::Infinite)) => start + YEAR,
        Some((Change::Set, Length::Of(length))) => (start + length).max(clock.now),
        Some((Change::Add, Length::Of(length))) => end + length,
        Some((Change::Remove, Length::Of(length))) => (end - length).max(clock.now),
    };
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
    let named = named_nodes(
        cluster,
        &ReservationLine { nodes: line.nodes.clone(), ..ReservationLine::default() },
    );
    match line.nodes {
        Some((Change::Set, _)) => new.nodes = named,
        Some((Change::Add, _)) => new.nodes.extend(named),
        Some((Change::Remove, _)) => new.nodes.retain(|node| !named.contains(node)),
        None => {}
    }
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
            partition: line.partition.as_deref().or(reservation.partition.as_deref()),
            schedule: new.schedule,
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
    if new.nodes.is_empty() && !new.flags.contains(&Flag::AnyNodes) {
        new.object(
            "Requested reservation is invalid",
            Rule::InvalidCommand,
            "no node would be left in it",
        );
    }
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
