//! `scontrol update job ID TimeLimit=...`, which Slurm grants without a look at reservations.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Explanation, Extended, Fix, MENDED, SlurmVerdict};
use crate::cluster::time::{MINUTE, YEAR};
use crate::cluster::{
    Cluster, Id, Job, NodeId, Reservation, Rule, Schedule, Seconds, Time, Warning,
};
use crate::command::{Change, Extension, JobLine, Length, Rejection, Until, end_job_at};
use crate::wording::counted;

pub(super) fn find<'a>(cluster: &'a Cluster, id: &str) -> Option<&'a Job> {
    cluster.jobs.iter().find(|job| {
        let other_names = [job.array_task.as_deref(), job.component.as_deref()];
        id.parse() == Ok(job.id.index()) || other_names.contains(&Some(id))
    })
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
    let ahead = clashes(cluster, job);
    let harmless = ahead.iter().map(|clash| clash.from).min();
    let met = ahead
        .iter()
        .filter(|clash| clash.from < end)
        .map(|clash| clash.reservation.name.clone())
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
    Explanation {
        verdict: SlurmVerdict::Accepted,
        warnings,
        extension,
        fixes,
        ..Explanation::default()
    }
}

/// Warns of what the job meets if it runs until `end`.
pub(super) fn warnings(cluster: &Cluster, job: &Job, end: Time) -> Vec<Warning> {
    let clock = &cluster.clock;
    let met = clashes(cluster, job).into_iter().filter(|clash| clash.from < end).map(
        |Clash { reservation, shared, .. }| {
            let name = &reservation.name;
            let when = reservation.say_when(clock);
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

/// Another reservation of something that a job holds.
struct Clash<'a> {
    reservation: &'a Reservation,
    /// The reservation's next start.
    from: Time,
    /// What the two share, in words.
    shared: String,
}

/// The cores and GPUs that a job and a reservation may share.
#[derive(Default)]
struct SharedIds {
    nodes: Vec<NodeId>,
    cores: usize,
    least_gpus: usize,
    most_gpus: usize,
}

/// Returns the clashes that the job would have if it ran for ever, earliest first.
fn clashes<'a>(cluster: &'a Cluster, job: &Job) -> Vec<Clash<'a>> {
    let mut by_name = BTreeMap::<&str, (&Reservation, SharedIds)>::new();
    for share in &job.shares {
        let possibilities = &cluster.hidden(share.node).possibilities;
        for (position, reservation) in cluster.reservations_on(share.node).enumerate() {
            let holdings = possibilities.iter().map(|possibility| &possibility[position]);
            let cores = holdings.clone().map(|holding| holding.cores.within(&share.cores).len());
            let cores = cores.max().unwrap_or(0);
            // Slurm gave the reservation its GPUs as if the job would be gone, and does not show
            // which they are.
            let gpus = holdings.map(|holding| holding.gpus.within(&share.gpus).len());
            let (least_gpus, most_gpus) = gpus.minmax().into_option().unwrap_or((0, 0));
            if job.runs_in(&reservation.name) || cores + most_gpus == 0 {
                continue;
            }
            let (_, shared) =
                by_name.entry(&reservation.name).or_insert((reservation, SharedIds::default()));
            shared.nodes.push(share.node);
            shared.cores += cores;
            shared.least_gpus += least_gpus;
            shared.most_gpus += most_gpus;
        }
    }
    let from_now = Schedule::once(cluster.now(), Time::PERMANENT);
    let clashes = by_name.into_values().filter_map(|(reservation, shared)| {
        let from = reservation.schedule.first_overlap(&from_now, &cluster.clock)?.start;
        Some(Clash { reservation, from, shared: shared.describe(cluster, reservation) })
    });
    clashes.sorted_by_key(|clash| clash.from).collect()
}

impl SharedIds {
    fn describe(&self, cluster: &Cluster, reservation: &Reservation) -> String {
        let nodes = cluster.nodes.hostlist(self.nodes.iter().copied());
        if reservation.is_whole() {
            return nodes;
        }
        let up_to = if self.least_gpus < self.most_gpus { "up to " } else { "" };
        let cores = (self.cores > 0).then(|| counted(self.cores, "core"));
        let gpus =
            (self.most_gpus > 0).then(|| format!("{up_to}{}", counted(self.most_gpus, "GPU")));
        format!("{} of {nodes}", cores.into_iter().chain(gpus).join(" and "))
    }
}
