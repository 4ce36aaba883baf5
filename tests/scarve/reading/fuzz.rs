//! Feeds each parser mutations of real input. `SCARVE_FUZZ_SECONDS=300` runs each test for that
//! long.

use std::time::{Duration, Instant};

use fastrand::Rng;
use scarve::State;

use super::sample;
use crate::support::{Run, pick, read, scarve, setting};
use crate::transcript::{DAY, Transcript, requests};

const ROUNDS: u64 = 300;

const NUMBERS: [&str; 12] = [
    "0",
    "1",
    "2",
    "-1",
    "63",
    "1024",
    "65535",
    "65536",
    "99999999",
    "4294967295",
    "18446744073709551615",
    "1e99",
];
const PIECES: &str = "\n|\n\n| |\t|=|,|-|:|[|]|(|)|{|}|\"|#|\\\n|/|*|+|&a |*a|é|…|\
     \u{2003}|\u{85}|> |$ |...|(null)|N/A|null|[]|{}|[1-3]|NodeName=|PartitionName=|JobId=1 \
     JobName=|Nodes=|DEFAULT|ALL|gpu:|(S:0)|(IDX:0)|shard:1(1/2)|CoreIDs=|Include \
     x|Name=gpu|NODELIST|JOBID|Gres Name=gpu |now+|Configuration data as of |UserId=a GroupId=b \
     |Command=|DownNodes=|NodeSet=";

fn mutate(rng: &mut Rng, text: &mut String, donor: &str) {
    let boundary = |text: &str, at: usize| {
        (0..=at.min(text.len())).rfind(|&at| text.is_char_boundary(at)).unwrap()
    };
    let start = boundary(text, rng.usize(..=text.len()));
    let reach = pick(rng, &[0, 1, 3, 20, 300]);
    let end = boundary(text, start + rng.usize(..=reach));
    match rng.u8(..10) {
        0 => text.replace_range(start..end, ""),
        1 => text.truncate(start.max(boundary(text, rng.usize(..=text.len())))),
        2 => text.insert_str(start, &text[start..end].repeat(rng.usize(1..4))),
        3 => {
            let from = boundary(donor, rng.usize(..=donor.len()));
            text.replace_range(start..end, &donor[from..boundary(donor, from + reach)]);
        }
        4..7 => text.replace_range(start..end, pick(rng, &PIECES.split('|').collect::<Vec<_>>())),
        _ => {
            let first = text[start..]
                .find(|digit: char| digit.is_ascii_digit())
                .map_or(start, |at| start + at);
            let digits = text[first..].bytes().take_while(u8::is_ascii_digit).count();
            text.replace_range(first..first + digits, pick(rng, &NUMBERS));
        }
    }
}

/// `accepts` has to take every seed, and to answer every mutation of one without a panic.
fn fuzz(seeds: &[String], accepts: impl Fn(&str) -> bool + std::panic::RefUnwindSafe) {
    assert!(seeds.iter().all(|seed| accepts(seed)));
    let started = Instant::now();
    let length = Duration::from_secs(setting("SCARVE_FUZZ_SECONDS", 0));
    let mut rounds = 0;
    let mut accepted = 0;
    let mut slowest = (Duration::ZERO, 0);
    while rounds < ROUNDS || started.elapsed() < length {
        let mut rng = Rng::with_seed(setting("SCARVE_SEED", 0) + rounds);
        let mut text = pick(&mut rng, seeds);
        let donor = pick(&mut rng, seeds);
        (0..rng.usize(1..6)).for_each(|_| mutate(&mut rng, &mut text, &donor));
        let before = Instant::now();
        let answer = std::panic::catch_unwind(|| accepts(&text));
        accepted +=
            u64::from(answer.unwrap_or_else(|_| panic!("round {rounds} panicked on:\n{text}")));
        slowest = slowest.max((before.elapsed(), rounds));
        rounds += 1;
    }
    println!(
        "{rounds} inputs, {accepted} accepted, the slowest in {:?} in round {}",
        slowest.0, slowest.1
    );
    assert!(0 < accepted);
    assert!(accepted < rounds);
}

fn is_state(text: &str) -> bool {
    State::parse("state", text).is_ok()
}

fn accepts_requests(state: &State, text: &str) -> bool {
    state.plan("requests", text, Duration::ZERO).is_ok()
}

#[test]
fn scontrol_text() {
    let small = Transcript::with_nodes(2)
        .job("n1", "0-3", "0", 1, DAY)
        .reservation("r", "n2", "0-1", 1, (0, DAY), "")
        .text();
    let real: String = sample("26.05.txt")
        .lines()
        .filter(|line| !line.contains(" = ") || line.starts_with(['S', 'C']))
        .map(|line| format!("{line}\n"))
        .collect();
    fuzz(
        &[
            super::saved_forms::folded(&real.replace("\n   ", " "), 80),
            small.replace('\n', " "),
            small,
            real,
        ],
        is_state,
    );
}

#[test]
fn json() {
    let compact = |files: &[&str]| {
        files
            .iter()
            .map(|file| sample(file).parse::<serde_json::Value>().unwrap().to_string() + "\n")
            .collect()
    };
    let new = ["nodes", "partitions", "reservations", "jobs"]
        .map(|part| format!("json-24.11/{part}.json"));
    fuzz(
        &[
            compact(&new.each_ref().map(String::as_str)),
            compact(&["json-22.05/sinfo.json", "json-22.05/squeue.json"]),
        ],
        is_state,
    );
}

#[test]
fn conf_files_and_slurmd() {
    let slurm_conf = sample("conf/slurm.conf");
    let quirky = super::conf::QUIRKS.to_owned();
    fuzz(
        &[
            slurm_conf.clone() + &sample("conf/gres.conf"),
            slurm_conf + &super::conf::slurmd("acc01", [0, 0, 8, 8]),
            quirky,
        ],
        is_state,
    );
}

#[test]
fn tables() {
    let text = sample("tables.txt");
    fuzz(
        &[text.replace('|', ","), text.replace('|', " "), super::tables::PADDED.to_owned(), text],
        is_state,
    );
}

#[test]
fn cluster_and_request_yaml() {
    let state = State::parse("state", &read("examples/cluster.txt")).unwrap();
    let seeds = [
        sample("cluster.yaml"),
        read("examples/term.yaml"),
        requests(&[("a", "cores: 1, start: 12/31/29-4pm, end: now+9999days")]),
    ];
    fuzz(&seeds, |text| is_state(text) || accepts_requests(&state, text));
}

#[test]
fn hostlists() {
    let seeds = ["n[01-04,7],login", "r[1-2]c[1,3]n[08-10]x", "a1,b2 c[9-11]"].map(str::to_owned);
    fuzz(&seeds, |list| {
        is_state(&format!("NodeName=\"{list}\"\nPartitionName=p Nodes=\"{list},x[1-2]\""))
    });
}

#[test]
fn command_lines() {
    let lines = [
        "scontrol create res res=r user=u nodecnt=2 features=gpu start=now+1day dur=1-0 \
         trespernode=gres/gpu:h200=2,mem=1G corecnt=4 flags=daily",
        "scontrol create res user=u nodes=n[1-2] start=12/24/27-9:15pm end=2028-01-01 \
         tres=gres/gpu:2,cpu=4",
        "scontrol update res=held nodecnt=2 duration+=5 users-=carol start=noon",
        "scontrol update job 101 timelimit=+5",
        "srun -N1-2 -n4 -c2 --gpus-per-task=h200:1 --mem-per-cpu=2G -C gpu --ntasks-per-socket=2 \
         -t 5 --exclusive --reservation=held x",
    ];
    let state = tempfile::NamedTempFile::new().unwrap();
    let busy = Transcript::with_nodes(2).job("n1", "0-3", "0", 1000, 3600);
    std::fs::write(&state, busy.reservation("held", "n2", "0-3", 1, (60, 9000), "").text())
        .unwrap();
    fuzz(&lines.map(str::to_owned), |line| {
        let run = Run::of(scarve().args(["explain", "--state"]).arg(state.path()), line);
        assert!(run.status <= 3, "{run:?}");
        assert!((run.status == 2) == run.stdout.is_empty(), "{run:?}");
        run.status != 2
    });
}
