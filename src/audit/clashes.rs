//! Two reservations with the same cores or GPUs at the same time.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Auditor, Finding, FindingLog, Severity};
use crate::cluster::time::{CYCLE, MINUTE, YEAR};
use crate::cluster::{Clock, Cluster, Flag, IdSet, NodeId, Reservation, Rule, Schedule};
use crate::command::{Command, Remedy, Update};
use crate::wording::counted;

/// What two reservations share, at the least, whichever their hidden ids are.
#[derive(Default)]
struct SharedIds {
    nodes: IdSet<NodeId>,
    cores: usize,
    gpus: usize,
}

pub(super) fn check(auditor: Auditor<'_>, log: &mut FindingLog<'_>) {
    let cluster = auditor.cluster;
    let clock = &auditor.cluster.clock;
    for (names, shared) in auditor.in_time(shared_ids(cluster)) {
        let [one, other] = names.map(|name| cluster.reservation(name).expect("it is on a node"));
        let Some(clash) = first_clash(&one.schedule, &other.schedule, clock) else { continue };
        let recurs = one.schedule.recurrence.or(other.schedule.recurrence).is_some();
        let by_flag = one.has(Flag::Overlap) || other.has(Flag::Overlap);
        let rule = if recurs {
            Rule::TimeOverlap
        } else if one.is_whole() != other.is_whole() && !by_flag {
            Rule::WholeOverPartial
        } else {
            Rule::DoubleBooked
        };
        let amounts = [(shared.cores, "core"), (shared.gpus, "GPU")]
            .into_iter()
            .filter(|(count, _)| *count > 0);
        let message = format!(
            "{} and {} double-book {} on {}{}, {}.",
            one.name,
            other.name,
            amounts.map(|(count, noun)| counted(count, noun)).join(" and "),
            cluster.nodes.hostlist(shared.nodes.iter()),
            if recurs { " when their recurrences collide, next" } else { "" },
            clock.say_schedule(&clash),
        );
        let offset = |time| clock.local(time).offset();
        let is_late =
            clash.start > one.current(clock).start.max(other.current(clock).start) + CYCLE;
        let has_shifted = recurs && (is_late || offset(clash.end) != offset(clock.now));
        let notes = [
            has_shifted.then(|| {
                "That is across a clock change: a recurrence keeps its time on the wall clock."
                    .to_owned()
            }),
            by_flag.then(|| "OVERLAP lets a reservation take what another holds.".to_owned()),
        ];
        let finding = Finding::new(
            rule,
            if by_flag { Severity::Warning } else { Severity::Error },
            &one.name,
            message,
        )
        .with_names([&other.name])
        .with_evidence([auditor.describe(one), auditor.describe(other)])
        .with_evidence(notes.into_iter().flatten());
        log.add(finding, || fixes(auditor, [one, other], &shared.nodes, clash));
    }
}

fn shared_ids(cluster: &Cluster) -> IndexMap<[&str; 2], SharedIds> {
    let mut pairs: IndexMap<[&str; 2], SharedIds> = IndexMap::new();
    let holds = |(_, reservation): &(usize, &Reservation)| {
        !reservation.has(Flag::Maintenance) && !reservation.has(Flag::TimeFloat)
    };
    for node in cluster.nodes.ids() {
        let here = cluster.reservations_on(node).enumerate().filter(holds).collect_vec();
        for (position, &(first, one)) in here.iter().enumerate() {
            for &(second, other) in &here[position + 1..] {
                let possibilities = cluster
                    .hidden(node)
                    .possibilities
                    .iter()
                    .map(|possibility| (&possibility[first], &possibility[second]));
                let cores = possibilities
                    .clone()
                    .map(|(one, other)| one.cores.within(&other.cores).len())
                    .min()
                    .unwrap_or(0);
                let gpus = possibilities
                    .map(|(one, other)| one.gpus.within(&other.gpus).len())
                    .min()
                    .unwrap_or(0);
                if cores + gpus > 0 {
                    let shared = pairs.entry([&one.name, &other.name]).or_default();
                    shared.nodes.insert(node);
                    shared.cores += cores;
                    shared.gpus += gpus;
                }
            }
        }
    }
    pairs
}

/// The next time that both cover. Two recurrences are followed for a year, which has every clock
/// change in it.
fn first_clash(one: &Schedule, other: &Schedule, clock: &Clock) -> Option<Schedule> {
    let step =
        |schedule: &Schedule| schedule.recurrence.map_or(YEAR, |recurrence| recurrence.step());
    let (rare, frequent) = if step(one) >= step(other) { (one, other) } else { (other, one) };
    let horizon = one.start.max(other.start).max(clock.now) + YEAR + CYCLE;
    let from = frequent.start.max(clock.now);
    rare.occurrences(from, clock).take_while(|mine| mine.start < horizon).find_map(|mine| {
        let theirs = frequent.occurrences(mine.start.max(from), clock).next()?;
        Some(Schedule::once(mine.start.max(theirs.start), mine.end.min(theirs.end)))
            .filter(|both| both.start < both.end)
    })
}

fn fixes(
    auditor: Auditor<'_>,
    pair: [&Reservation; 2],
    nodes: &IdSet<NodeId>,
    clash: Schedule,
) -> Vec<Remedy> {
    let cluster = auditor.cluster;
    let clock = &auditor.cluster.clock;
    let has_jobs =
        |reservation: &Reservation| cluster.jobs.iter().any(|job| job.runs_in(&reservation.name));
    // Slurm lists the newer one last.
    let movable = pair
        .into_iter()
        .rev()
        .sorted_by_key(|reservation| (has_jobs(reservation), !reservation.has(Flag::Overlap)))
        .collect_vec();
    let mut fixes =
        movable.iter().filter_map(|reservation| auditor.moved(reservation, nodes)).collect_vec();
    for (reservation, other) in [(pair[0], pair[1]), (pair[1], pair[0])] {
        let running = reservation.current(clock);
        let own = reservation.schedule.occurrences(clash.start, clock).next().unwrap_or(running);
        let shorter = Schedule { end: running.start + clash.start.since(own.start), ..running };
        if shorter.end >= running.start.max(clock.now) + MINUTE
            && first_clash(&shorter, &other.schedule, clock).is_none()
        {
            let update = Update {
                name: reservation.name.clone(),
                end: Some(shorter.end),
                ..Update::default()
            };
            let summary =
                format!("Shorten {}, to end {}.", reservation.name, clock.say(shorter.end));
            fixes.push(
                auditor
                    .updating(reservation, summary, Command::Update(update).line(cluster))
                    .with_effect("Its jobs are killed then."),
            );
        }
    }
    let mut unused = movable.into_iter().filter(|reservation| !auditor.is_in_use(reservation));
    if let Some(reservation) = unused.next().filter(|_| fixes.is_empty()) {
        let summary = format!(
            "No other place was found for either, so delete {}, which no job uses.",
            reservation.name
        );
        fixes.push(Remedy::new(summary, [Command::Delete(reservation.name.clone()).line(cluster)]));
    }
    fixes
}
