//! Random tickets, and the jobs that they meet.

use fastrand::Rng;

use crate::support::{chance, pick};

/// One entry, called `t`.
pub struct Ticket {
    pub kind: &'static str,
    pub keys: String,
    /// A plain command that asks Slurm for the same total.
    pub bare: Option<String>,
}

impl Ticket {
    pub fn file(&self) -> String {
        let list = if self.kind == "maintenance" { "maintenance" } else { "reservations" };
        format!("{list}:\n  t: {{{}}}\n", self.keys)
    }
}

/// Shell text that starts bob's jobs, makes a reservation of carol's, and waits for them.
pub fn background(rng: &mut Rng) -> String {
    let mut lines = Vec::new();
    for node in ["g1", "g2", "g3", "g4", "c1", "c2"] {
        let gpus = if node.starts_with('g') {
            format!("-p gpu --gres=gpu:{}", rng.usize(1..=7))
        } else {
            String::new()
        };
        let options =
            format!("-w {node} {gpus} -c {} -t {}", 2 * rng.usize(1..=6), rng.usize(30..2000));
        lines.extend(
            chance(rng, 65).then(|| format!("sbatch --uid=bob {options} --wrap 'sleep 9999'")),
        );
    }
    lines.push("while squeue -h -t pending | grep -q .; do sleep 0.1; done".into());
    lines.push(
        "scontrol create res res=other user=carol nodes=c[3-4] trespernode=cpu=2 start=now \
         duration=30-0"
            .into(),
    );
    lines.join("\n")
}

fn maybe(rng: &mut Rng, percent: u32, keys: &str) -> String {
    if chance(rng, percent) { format!(", {keys}") } else { String::new() }
}

/// The kinds take turns, so that a short run has them all.
pub fn ticket(rng: &mut Rng, seed: u64) -> Ticket {
    let cores = rng.usize(1..=4);
    let (kind, keys) = match seed % 10 {
        0 | 1 => return total(rng, cores),
        2 => ("close total", close_total(rng, cores)),
        3 => ("kind of GPU", kind_of_gpu(rng, cores)),
        4 => ("shards or licences", shards_or_licences(rng, cores)),
        5 => ("series", series(rng)),
        6 => ("window", window(rng, cores + 2)),
        7 => return Ticket { kind: "maintenance", keys: maintenance(rng, cores), bare: None },
        8 => {
            let keys = format!("{}, gpus: 1, cores: {cores}", pick(rng, &ACCESS));
            return Ticket { kind: "access", keys, bare: None };
        }
        _ => ("flag", pick(rng, &FLAGS).to_owned()),
    };
    Ticket { kind, keys: format!("users: alice, {keys}"), bare: None }
}

const ACCESS: [&str; 4] =
    ["everyone: true", "users: [-bob]", "qos: normal", "users: alice, allowed_partitions: gpu"];

const FLAGS: [&str; 6] = [
    "gpus: 1, cores: 2, flags: flex",
    "whole_node: true, node_count: 1, partition: gpu, flags: replace",
    "whole_node: true, node_count: 1, flags: replace_down",
    "whole_node: true, nodes: v1, start: now+2hours, duration: 1h, flags: time_float",
    "whole_node: true, nodes: 'c[1-2]', start: now+10minutes, duration: 15, flags: ignore_jobs",
    "whole_node: true, nodes: c3, duration: 1h, may_overlap: other",
];

fn total(rng: &mut Rng, each: usize) -> Ticket {
    let gpus = rng.usize(2..=24);
    let cores = gpus * each;
    let memory = maybe(rng, 40, "memory_per_gpu: 8G");
    let keys = format!("users: alice, total_gpus: 'a100:{gpus}', cores_per_gpu: {each}{memory}");
    // Without named nodes, Slurm can hand out other amounts than were asked for.
    let bare = format!(
        "scontrol create res res=bare user=alice partition=gpu start=now duration=2-0 \
         tres=gres/gpu:a100={gpus} corecnt={cores} &&
         scontrol -o show res bare | grep 'CoreCnt={cores} .*a100={gpus}\\b'"
    );
    Ticket { kind: "total", keys: keys + ", duration: 2d", bare: Some(bare) }
}

fn close_total(rng: &mut Rng, each: usize) -> String {
    let more = [(50, "together: switch"), (40, "one_job: true"), (30, "max_nodes: 2")];
    let more = more.map(|(percent, keys)| maybe(rng, percent, keys)).concat();
    format!("total_gpus: 'a100:{}', cores_per_gpu: {each}, duration: 1d{more}", rng.usize(3..=12))
}

fn kind_of_gpu(rng: &mut Rng, count: usize) -> String {
    let linked = format!("gpus: 2, cores: {}, linked_gpus: true", 2 * count);
    let choices = [
        format!("{linked}, node_count: 2, together: switch"),
        format!("gpus: {count}, cores: 4, gpu_memory: 40G"),
        format!("gpus: {count}, cores: 6, gpu_types: [v100, a100]"),
        linked,
    ];
    pick(rng, &choices)
}

fn shards_or_licences(rng: &mut Rng, licences: usize) -> String {
    let shards = rng.usize(2..=24);
    let choices = [
        format!("shards: {shards}, cores: {shards}, duration: 3h"),
        format!("licenses: {{matlab: {licences}}}, duration: 3h"),
        format!("licenses: {{matlab: {licences}}}, gpus: 1, cores: 2"),
    ];
    pick(rng, &choices)
}

/// Its first date is today, so that a job can be run in it.
fn series(rng: &mut Rng) -> String {
    let today = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date();
    let day = |days: i64| today + jiff::Span::new().days(days);
    let days = [0, rng.i64(1..7)].map(|days| day(days).strftime("%a").to_string()).join(", ");
    let what =
        pick(rng, &["gpus: 1, cores: 2", "whole_node: true", "total_gpus: 5, cores_per_gpu: 1"]);
    let until = maybe(rng, 60, &format!("until: {}", day(15)));
    let skip = maybe(rng, 40, &format!("skip: {}", day(7)));
    format!("{what}, duration: 20min, days: [{days}]{until}{skip}")
}

fn window(rng: &mut Rng, gpus: usize) -> String {
    let from = maybe(rng, 30, "not_before: now+2hours");
    let (nodes, hours) = (rng.usize(1..=2), rng.usize(6..48));
    format!(
        "gpus: {gpus}, cores: 8, node_count: {nodes}, duration: 3h, end_by: now+{hours}hours{from}"
    )
}

fn maintenance(rng: &mut Rng, at_most: usize) -> String {
    let nodes = pick(rng, &["ALL", "'c[1-4]'", "'g[1-4],v1'"]);
    let rolling = maybe(rng, 80, &format!("at_most: {at_most}"));
    format!("nodes: {nodes}, duration: 2h{rolling}{}", maybe(rng, 30, "end_by: now+2days"))
}
