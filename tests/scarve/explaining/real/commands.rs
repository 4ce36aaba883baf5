//! Seeded command lines, in the many forms that admins type.

use fastrand::Rng;

use crate::real_slurm::lab::reserves_gpus;
use crate::real_slurm::random::{Rack, Site};
use crate::support::{chance, pick};

const FLAGS: [&str; 10] = [
    "Flags=IGNORE_JOBS",
    "Flags=MAINT",
    "Flags=OVERLAP",
    "Flags=OVERLAP,IGNORE_JOBS",
    "Flags=MAINT,IGNORE_JOBS",
    "Flags=TIME_FLOAT",
    "Flags=FLEX",
    "Flags=ANY_NODES",
    "Flags=STATIC_ALLOC",
    "Flags=REPLACE",
];
const OWNERS: [&str; 12] = [
    "Users=alice,bob",
    "Users=-alice",
    "Users=alice,-bob",
    "Accounts=ml",
    "Accounts=-physics",
    "Accounts=chemistry",
    "Users=alice Accounts=ml",
    "Users=-bob Accounts=physics",
    "Groups=carol",
    "QOS=normal",
    "Users=alice QOS=urgent",
    "AllowedPartitions=second",
];
const OWNER_EDITS: [&str; 10] = [
    "Users+=bob",
    "Users-=alice",
    "Users-=llmgw",
    "Users=carol",
    "Users=+carol,-llmgw",
    "Accounts+=ml",
    "Accounts-=physics",
    "Accounts=chemistry",
    "QOS+=normal",
    "AllowedPartitions=gpu",
];

fn some<'a>(rng: &mut Rng, percent: u32, choices: &[&'a str]) -> &'a str {
    if chance(rng, percent) { pick(rng, choices) } else { "" }
}

fn tidy(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn create(rng: &mut Rng, site: &Site) -> String {
    let rack = site.rack(rng);
    let (place, nodes) = match rng.u32(..20) {
        0..=12 => (format!("Nodes={}", rack.node(rng)), 1),
        13 | 14 => (format!("Nodes={}[1-2]", rack.name), 2),
        15 | 16 => (
            format!(
                "NodeCnt=1 {}",
                if chance(rng, 50) { format!("Features=rack{}", rack.name) } else { String::new() }
            ),
            1,
        ),
        17 | 18 => ("NodeCnt=2".into(), 2),
        _ => (String::new(), 1),
    };
    let amount = match amount(rng, rack, nodes, place.starts_with("Nodes="), site.lab.release) {
        nothing if place.is_empty() && !nothing.contains("CoreCnt") => "CoreCnt=6".into(),
        amount => amount,
    };
    let start = pick(
        rng,
        &["now", "now", "now", "now", "now+3hours", "now+30hours", "now+4days", "now+8days"],
    );
    let (length, flags) = match rng.u32(..12) {
        0 => (
            pick(rng, &["Duration=3:00:00", "Duration=3:00:00", "Duration=20:00:00"]),
            pick(rng, &["Flags=DAILY", "Flags=WEEKLY", "Flags=WEEKDAY", "Flags=WEEKEND"]),
        ),
        1..=6 => (
            "Duration=infinite",
            some(
                rng,
                30,
                &["Flags=IGNORE_JOBS", "Flags=IGNORE_JOBS", "Flags=MAGNETIC", "Flags=OVERLAP"],
            ),
        ),
        _ => (
            pick(rng, &["Duration=1-0", "Duration=90", "EndTime=now+20days"]),
            some(rng, 45, &FLAGS),
        ),
    };
    let partition =
        some(rng, 60, &["Partition=gpu", "Partition=gpu", "Partition=gpu", "Partition=second"]);
    let owners = if chance(rng, 35) { pick(rng, &OWNERS) } else { "Users=llmgw" };
    tidy(&format!(
        "scontrol create reservation ReservationName=probe {owners} {place} {amount} \
         StartTime={start} {length} {partition} {flags}"
    ))
}

fn amount(rng: &mut Rng, rack: &Rack, nodes: usize, is_named: bool, release: &str) -> String {
    let gpus = pick(rng, &[1, 1, 2, 2, 3, 4, 4, 5, 8]).min(rack.gpus() + 1);
    let cores = if chance(rng, 60) {
        gpus * rng.usize(1..=rack.cores() / rack.gpus())
    } else {
        rng.usize(1..=rack.cores() * 3 / 4)
    };
    let kind = match rng.u32(..10) {
        0 => "gpu".into(),
        1 | 2 if rack.typed && rack.mixed => "gpu:t4".into(),
        _ => rack.gres(),
    };
    let twin =
        if kind != "gpu" && chance(rng, 25) { format!(",gres/gpu={gpus}") } else { String::new() };
    match rng.u32(..20) {
        0 | 1 => String::new(),
        2..=17 if !reserves_gpus(release) => format!(
            "CoreCnt={cores}{}",
            if nodes == 2 && is_named && chance(rng, 70) {
                format!(",{}", cores / 2 + 1)
            } else {
                String::new()
            }
        ),
        2..=4 => format!("CoreCnt={cores}"),
        5 => format!("TRESPerNode=cpu={cores}"),
        6..=9 => format!("TRES=gres/{kind}={} CoreCnt={}", gpus * nodes, cores * nodes),
        10 => format!("TRES=mem=100g,gres/{kind}:{gpus}{twin} CoreCnt={cores}"),
        11..=14 => format!("TRESPerNode=gres/{kind}={gpus}{twin} CoreCnt={cores}"),
        15 | 16 => format!("TRESPerNode=gres/{kind}={gpus}{twin},cpu={cores}"),
        17 if rack.typed && rack.mixed => {
            format!("TRESPerNode=gres/{}=1,gres/gpu:t4=1 CoreCnt={cores}", rack.gres())
        }
        17 => format!("TRES=mem=100g,gres/{kind}:0"),
        _ => format!("{}=gres/{kind}={gpus}", pick(rng, &["TRES", "TRES", "TRESPerNode"])),
    }
}

/// For `probe`, once it exists.
pub fn update(rng: &mut Rng, site: &Site) -> String {
    let node = site.rack(rng).node(rng);
    let change = match rng.u32(..18) {
        0 | 10..=13 => pick(rng, &OWNER_EDITS).into(),
        14 => format!("Nodes{}{node}", pick(rng, &["+=", "-=", "=+", "=-"])),
        15 => pick(rng, &["skip", "Duration+=90", "Duration-=30"]).into(),
        16 | 17 => {
            pick(rng, &["Flags=OVERLAP", "Flags=MAINT", "Flags-=MAINT", "Flags=FLEX"]).into()
        }
        1 | 2 => "StartTime=now Duration=infinite".into(),
        3 | 4 => format!("Duration={}", pick(rng, &["infinite", "30-0", "600"])),
        5 => "EndTime=now+12days".into(),
        6 => pick(rng, &["CoreCnt=4", "TRES=cpu=2", "Flags=WEEKLY"]).into(),
        7 | 8 => format!("Nodes={node}"),
        _ => format!("NodeCnt={}", rng.usize(1..=3)),
    };
    tidy(&format!(
        "scontrol update ReservationName=probe {change} {}",
        some(rng, 40, &["Flags=IGNORE_JOBS"])
    ))
}

/// The options of a job, with amounts near what a node has.
pub fn job(rng: &mut Rng, site: &Site) -> String {
    let rack = site.rack(rng);
    let mut near = |most: usize| {
        pick(rng, &[1, 2, most / 4, most / 2, most / 2 + 1, most - 2, most, most + 1]).max(1)
    };
    let cpus = near(rack.cpus());
    let gpus = near(rack.gpus().max(2));
    let share = rack.memory() / near(rack.cpus());
    let size = match rng.u32(..8) {
        0..=2 => format!("-c {cpus}"),
        3 => format!("-N1 -n {cpus}"),
        4 => format!("-N2 --ntasks-per-node={cpus}"),
        5 => format!("-n {} -c 2", cpus * rng.usize(1..=2)),
        6 => format!("-N1 -n 4 --ntasks-per-socket={} -c {}", rng.usize(1..=4), (cpus / 4).max(1)),
        _ => String::new(),
    };
    let gpus = match rng.u32(..10) {
        0..=3 => format!(
            "--gres={}:{gpus} {}",
            rack.gres(),
            some(rng, 50, &["--gres-flags=enforce-binding"])
        ),
        4 => format!("--gpus={}", gpus.max(2)),
        _ => String::new(),
    };
    let memory = match rng.u32(..6) {
        0 | 1 => format!("--mem-per-cpu={}", share + rng.usize(..2)),
        2 => format!("--mem={}", rack.memory() + rng.usize(..2)),
        3 => String::new(),
        _ => "--mem=1G".into(),
    };
    let place = match rng.u32(..8) {
        0..=2 => format!("-C rack{}", rack.name),
        3 if !size.contains("-N2") => format!("-w {}", rack.node(rng)),
        4 => "-p second".into(),
        5 => "--reservation=own".into(),
        _ => String::new(),
    };
    tidy(&format!("{size} {gpus} {memory} {place} {} -t 60", some(rng, 20, &["--exclusive"])))
}
