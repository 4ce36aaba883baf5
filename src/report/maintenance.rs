//! What maintenance takes down when, and what that costs.

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use super::frame::Detail;
use super::{counted, listed, wrapped};
use crate::cluster::{Cluster, Schedule, Seconds};
use crate::plan::maintenance::{Downtime, LongJobs, OwnerDown};
use crate::solver::waves::Waste;

/// So many waves and owners get a line, and the rest are counted.
const MAX_LINES: usize = 6;

pub(super) fn text(detail: Detail, cluster: &Cluster, downtime: &Downtime) -> String {
    let mut text = wrapped("  ", &headline(cluster, downtime));
    let waves = downtime.waves.iter().filter(|_| downtime.waves.len() > 1).map(|wave| {
        let nodes = cluster.nodes.brief(wave.nodes.iter().copied());
        format!("{}: {nodes}, {}", wave.name, cluster.clock.say_schedule(&wave.schedule))
    });
    text.extend(
        shortened(detail, waves.collect(), "wave").iter().map(|line| wrapped("    ", line)),
    );
    text + &sentences(detail, cluster, downtime).iter().map(|line| wrapped("    ", line)).join("")
}

fn shortened(detail: Detail, mut lines: Vec<String>, noun: &str) -> Vec<String> {
    if detail == Detail::Folded && lines.len() > MAX_LINES {
        let rest = lines.drain(MAX_LINES - 1..).count();
        lines.push(format!(
            "... and {}, which --full lists.",
            counted(rest, &format!("more {noun}"))
        ));
    }
    lines
}

pub(super) fn headline(cluster: &Cluster, downtime: &Downtime) -> String {
    let Downtime { entry, waves, rolling, .. } = downtime;
    let nodes =
        cluster.nodes.brief(waves.iter().flat_map(|wave| wave.nodes.iter().copied()).sorted());
    let (first, last) = (waves[0].schedule, waves[waves.len() - 1].schedule);
    if waves.len() == 1 {
        return format!("{entry}: maintenance of {nodes}, {}", cluster.clock.say_schedule(&first));
    }
    format!(
        "{entry}: maintenance of {nodes} in {} waves, at most {} at a time, {}",
        waves.len(),
        counted(rolling.at_most, "node"),
        cluster.clock.say_schedule(&Schedule::once(first.start, last.end))
    )
}

/// What draining wastes, who is down, and when long jobs stop starting.
pub(super) fn sentences(detail: Detail, cluster: &Cluster, downtime: &Downtime) -> Vec<String> {
    let owners = downtime.owners.iter().map(|owner| owner_down(cluster, owner));
    [
        Vec::from_iter(draining(downtime)),
        shortened(detail, owners.collect(), "owner"),
        long_jobs(detail, cluster, downtime),
    ]
    .concat()
}

fn hours(seconds: i64) -> f64 {
    (Seconds(seconds).hours() * 100.0).round() / 100.0
}

fn draining(downtime: &Downtime) -> Option<String> {
    let order = &downtime.order;
    let has_gpus = downtime.rolling.nodes.iter().any(|node| node.gpus > 0);
    let idle = |waste: Waste| {
        let gpus = has_gpus.then(|| format!("{:.1} GPU-hours", hours(waste.gpu_seconds)));
        listed(gpus.into_iter().chain([format!("{:.1} node-hours", hours(waste.node_seconds))]))
    };
    let first_come = (order.first_come > order.waste).then(|| idle(order.first_come));
    let first_come = first_come
        .map_or(String::new(), |idle| format!(", against {idle} if nodes went as they are free"));
    let step = order
        .step
        .map_or(String::new(), |step| format!(" Waves start in steps of {}.", step.roughly()));
    (order.waste.node_seconds > 0)
        .then(|| format!("Draining idles up to {}{first_come}.{step}", idle(order.waste)))
}

fn owner_down(cluster: &Cluster, owner: &OwnerDown) -> String {
    let OwnerDown { name, owners, node_count, losses, most_down } = owner;
    let say = |schedule: &Schedule| cluster.clock.say_schedule(schedule);
    let whole = Schedule::once(losses[0].1.start, losses[losses.len() - 1].1.end);
    let when = match &losses[..] {
        [_] | [_, _] => listed(losses.iter().map(|(_, lost)| say(lost))),
        _ => format!("in {} waves within {}", losses.len(), say(&whole)),
    };
    match owner.is_all_down() {
        true if losses.len() == 1 => format!("{name} ({owners}) is down {when}."),
        true => format!("{name} ({owners}) loses nodes {when}, and for a while all of them."),
        false => {
            format!("{name} ({owners}) loses at most {most_down} of its {node_count} nodes {when}.")
        }
    }
}

/// Partitions of which the same can be said share a sentence.
fn long_jobs(detail: Detail, cluster: &Cluster, downtime: &Downtime) -> Vec<String> {
    let clock = &cluster.clock;
    let place = if downtime.waves.len() > 1 { "the first nodes to go down" } else { "these nodes" };
    let fact = |jobs: &LongJobs| match jobs.max_time {
        _ if jobs.first_wave <= clock.now => None,
        Some(most) if jobs.from > clock.now => {
            Some(format!("From {}, jobs of the full {most}", clock.say(jobs.from)))
        }
        _ => Some(format!(
            "From now on, jobs longer than {}",
            jobs.first_wave.since(clock.now).roughly()
        )),
    };
    let facts = downtime.long_jobs.iter().filter_map(|jobs| Some((fact(jobs)?, &jobs.partition)));
    let mut folded = IndexMap::<String, Vec<&String>>::new();
    facts.for_each(|(fact, partition)| folded.entry(fact).or_default().push(partition));
    let sentence =
        |(fact, partitions)| format!("{fact} cannot start on {place} in {}.", listed(partitions));
    let mut sentences = shortened(detail, folded.into_iter().map(sentence).collect(), "limit");
    sentences.push(
        "A job starts on a node only if its time limit ends before that node goes down.".into(),
    );
    sentences
}

pub(super) fn json(cluster: &Cluster, all: &[Downtime]) -> Value {
    all.iter().map(|downtime| entry_json(cluster, downtime)).collect()
}

fn entry_json(cluster: &Cluster, downtime: &Downtime) -> Value {
    let hostlist = |nodes: &[_]| cluster.nodes.hostlist(nodes.iter().copied());
    let idle = |Waste { gpu_seconds, node_seconds, .. }| json!({"gpu_hours": hours(gpu_seconds), "node_hours": hours(node_seconds)});
    let waves = downtime.waves.iter().map(|wave| {
        let Schedule { start, end, .. } = wave.schedule;
        let nodes = hostlist(&wave.nodes);
        json!({"reservation": wave.name, "nodes": nodes, "start": start, "end": end})
    });
    let owners = downtime.owners.iter().map(|owner| {
        let losses = owner.losses.iter();
        let losses = losses.map(
            |(nodes, lost)| json!({"nodes": hostlist(nodes), "start": lost.start, "end": lost.end}),
        );
        json!({
            "reservation": owner.name,
            "owners": owner.owners,
            "all_at_once": owner.is_all_down(),
            "down": losses.collect_vec(),
        })
    });
    let long_jobs = downtime.long_jobs.iter().map(|jobs| {
        let most = jobs.max_time.map(|most| most.0);
        json!({"partition": jobs.partition, "max_time_seconds": most, "from": jobs.from})
    });
    json!({
        "request": downtime.entry,
        "waves": waves.collect_vec(),
        "idle": idle(downtime.order.waste),
        "idle_at_least": idle(downtime.order.bound),
        "idle_first_come": idle(downtime.order.first_come),
        "step_seconds": downtime.order.step.map(|step| step.0),
        "owners_down": owners.collect_vec(),
        "long_jobs": long_jobs.collect_vec(),
    })
}
