//! `scontrol update job ID TimeLimit=...`, which Slurm grants without a look at reservations.

use itertools::Itertools;

use super::{Explanation, Extended, Fix, MENDED, Verdict, counted};
use crate::cluster::time::{MINUTE, YEAR};
use crate::cluster::{Cluster, Id, Job, Reservation, Rule, Schedule, Seconds, Time, Warning};
use crate::command::{Change, Extension, JobLine, Length, Rejection, Until, end_job_at};

pub(super) fn find<'a>(cluster: &'a Cluster, id: &str) -> Option<&'a Job> {
    cluster
        .jobs
        .iter()
        .find(|job| id.parse() == Ok(job.id.index()) || job.array_task.as_deref() == Some(id))
}

fn new_end(until: Until, start: Time, end: Time) -> Time {
    match until {
        Until::End(end) => end,
        Until::Limit(Change::Add, Length::Of(more)) => end + more,
        Until::Limit(Change::Remove, Length::Of(less)) => end - less,
        Until::Limit(_, Length::Of(limit)) if limit.0 > 0 => start + limit,
        Until::Limit(..) => start + YEAR,
    }
}

/// A new time limit for a job that has not started is a question about that job's shape.
pub(super) fn applied_to_pending(
    cluster: &Cluster,
    extension: &Extension,
    job: JobLine,
) -> JobLine {
    let now = cluster.now();
    let end = new_end(extension.until, now, now + job.time_limit.unwrap_or(YEAR));
    JobLine { time_limit: Some(end.max(now).since(now)), ..job }
}

pub(super) fn explain(cluster: &Cluster, extension: &Extension, has_faults: bool) -> Explanation {
    let id = &extension.job;
    let Some(job) = find(cluster, id) else {
        let cause = Rule::UnknownName.says(format!("no job {id} is running or pending"));
        return Explanation::default().rejected(&[Rejection {
            error: format!("Invalid job id specified for job {id}"),
            cause,
        }]);
    };
    let end = new_end(extension.until, job.start, job.end);
    let mut warnings = warnings(cluster, job, end);
    if end <= cluster.now() {
        warnings.push(Rule::ExpiryKills.says(format!(
            "the job has run for {} already, so this ends it at once.",
            cluster.now().since(job.start)
        )));
    }
    let ahead = in_the_way(cluster, job);
    let harmless = ahead.iter().map(|(_, from, _)| *from).min();
    let met = ahead
        .iter()
        .filter(|(_, from, _)| *from < end)
        .map(|(reservation, ..)| reservation.name.clone())
        .collect_vec();
    let fix = |summary: String, end: Time| Fix {
        summary,
        commands: vec![end_job_at(job.id, end, cluster)],
    };
    let fixes = match harmless.filter(|_| !met.is_empty()) {
        Some(from) if from > cluster.now() => vec![fix(
            format!(
                "The longest harmless limit: end {}, when {} starts.",
                cluster.clock.say(from),
                met[0]
            ),
            from,
        )],
        None if has_faults && end > cluster.now() => vec![fix(format!("{MENDED}."), end)],
        _ => Vec::new(),
    };
    let harmless =
        harmless.map(|from| (from, Seconds(from.since(job.start).0.max(0) / MINUTE.0 * MINUTE.0)));
    let extension = Some(Extended { end, reservations: met, harmless });
    Explanation { verdict: Verdict::Accepted, warnings, extension, fixes, ..Explanation::default() }
}

/// What the job meets if it runs until `end`.
pub(super) fn warnings(cluster: &Cluster, job: &Job, end: Time) -> Vec<Warning> {
    let clock = &cluster.clock;
    let met = in_the_way(cluster, job).into_iter().filter(|(_, from, _)| *from < end).map(
        |(reservation, _, shared)| {
            let name = &reservation.name;
            let when = clock.say_schedule(&reservation.schedule);
            let end = clock.say(end);
            let effect = "Slurm does not check this, and the reservation's own jobs wait";
            Rule::ExtensionIgnoresReservations.says(format!(
                "job {}, ending {end}, runs into {name} ({when}), on {shared}. {effect}.",
                job.id
            ))
        },
    );
    let own = job
        .reservation
        .as_deref()
        .and_then(|name| cluster.reservation(name))
        .filter(|own| own.schedule.end < end);
    let killed = own.map(|own| {
        Rule::ExpiryKills.says(format!(
            "the job is killed when its reservation {} ends, {}.",
            own.name,
            clock.say(own.schedule.end)
        ))
    });
    met.chain(killed).collect()
}

/// Other reservations of what the job holds, earliest first, each with its next start and what the
/// two share.
fn in_the_way<'a>(cluster: &'a Cluster, job: &Job) -> Vec<(&'a Reservation, Time, String)> {
    let mut clashes = Vec::new();
    for share in &job.shares {
        let hidden = cluster.hidden(share.node);
        for (position, reservation) in cluster
            .reservations_on(share.node)
            .enumerate()
            .filter(|(_, reservation)| !job.runs_in(&reservation.name))
        {
            let holdings = || hidden.possibilities.iter().map(|possibility| &possibility[position]);
            let cores = holdings()
                .map(|holding| holding.cores.within(&share.cores).len())
                .max()
                .unwrap_or(0);
            // Slurm gave the reservation its GPUs as if the job would be gone, and does not show
            // which they are.
            let gpus = holdings()
                .map(|holding| holding.gpus.within(&share.gpus).len())
                .minmax()
                .into_option()
                .unwrap_or((0, 0));
            clashes.extend((cores + gpus.1 > 0).then_some((reservation, share.node, cores, gpus)));
        }
    }
    let by_name = clashes
        .into_iter()
        .into_group_map_by(|(reservation, ..)| &reservation.name)
        .into_values()
        .filter_map(|clashes| {
            let reservation = clashes[0].0;
            let next = reservation
                .schedule
                .first_overlap(&Schedule::once(cluster.now(), Time::PERMANENT), &cluster.clock)?;
            let nodes = cluster.nodes.hostlist(clashes.iter().map(|(_, node, ..)| *node));
            let (cores, least, most) = clashes.iter().fold((0, 0, 0), |sum, (.., cores, gpus)| {
                (sum.0 + cores, sum.1 + gpus.0, sum.2 + gpus.1)
            });
            let gpus = (most > 0).then(|| {
                format!("{}{}", if least < most { "up to " } else { "" }, counted(most, "GPU"))
            });
            let shared =
                (cores > 0).then(|| counted(cores, "core")).into_iter().chain(gpus).join(" and ");
            Some((
                reservation,
                next.start,
                if reservation.is_whole() { nodes } else { format!("{shared} of {nodes}") },
            ))
        });
    by_name.sorted_by_key(|(reservation, from, _)| (*from, &reservation.name)).collect()
}
