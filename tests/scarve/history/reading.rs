//! The forms in which admins save the output of `sacct`.

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{run, usage, without_column};
use crate::support::{pick, read};

const HEADER: &str =
    "JobID|JobName|User|Partition|Submit|Start|End|Elapsed|State|NodeList|ReqTRES|AllocTRES";
/// A job with its steps, two tasks of an array, one that was requeued, one that still runs, one
/// that was cancelled while it waited, and tasks that wait.
const ROWS: [&str; 10] = [
    "1|train|alice|gpu|2027-01-01T00:00:00|2027-01-01T01:00:00|2027-01-01T03:00:00|02:00:00|COMPLETED|n[1,3]|cpu=8,gres/gpu=4,node=2|cpu=8,gres/gpu:h200=4,gres/gpu=4,gres/gpumem=9G,mem=1.50T,node=2",
    "1.batch|batch|||2027-01-01T01:00:00|2027-01-01T01:00:00|2027-01-01T03:00:00|02:00:00|COMPLETED|n1||cpu=4,gres/gpu=2,node=1",
    "1.0|python|||2027-01-01T01:00:00|2027-01-01T01:00:00|2027-01-01T03:00:00|02:00:00|COMPLETED|n1||cpu=4,gres/gpu=2,node=1",
    "2_1|NAME|bob|gpu|2027-01-01T00:00:00|2027-01-01T00:00:00|2027-01-02T00:00:00|1-00:00:00|TIMEOUT|n2|cpu=1,node=1|cpu=1,node=1",
    "2_2|NAME|bob|gpu|2027-01-01T00:00:00|2027-01-01T00:00:00|2027-01-01T00:30:00|30:00|FAILED|n2|cpu=2,node=1|cpu=2,node=1",
    "3|again|bob|gpu|2027-01-01T00:00:00|2027-01-01T00:00:00|2027-01-01T01:00:00|01:00:00|REQUEUED|n2|cpu=1,gres/gpu:a100=1,node=1|cpu=1,gres/gpu:a100=1,node=1",
    "3|again|bob|gpu|2027-01-01T01:00:00|2027-01-01T02:00:00|2027-01-01T04:00:00|02:00:00|CANCELLED by 0|n2|cpu=1,gres/gpu:a100=1,node=1|cpu=1,gres/gpu:a100=1,node=1",
    "4|serve|carol|gpu|2027-01-01T00:00:00|2027-01-01T19:00:00|Unknown|05:00:00|RUNNING|n3|cpu=2,gres/gpu=2,node=1|cpu=2,gres/gpu=2,node=1",
    "5|oops|carol|gpu|2027-01-01T00:00:00|None|2027-01-01T00:10:00|00:00:00|CANCELLED by 1002|None assigned|cpu=64,gres/gpu=8,node=1|",
    "6_[1-9]|later|carol|gpu|2027-01-01T00:00:00|Unknown|Unknown|00:00:00|PENDING|None assigned|cpu=64,gres/gpu=8,node=1|",
];

fn expected() -> Value {
    json!({"jobs": 7, "runs": 6, "gpu_hours": 21.0, "cpu_hours": 54.0})
}

fn cells(name: &str) -> Vec<Vec<String>> {
    let split = |row: &str| row.split('|').map(|cell| cell.replace("NAME", name)).collect();
    [HEADER].into_iter().chain(ROWS).map(split).collect()
}

fn joined(rows: &[Vec<String>], delimiter: &str) -> String {
    rows.iter().map(|row| row.join(delimiter) + "\n").collect()
}

fn plain() -> String {
    joined(&cells("sweep"), "|")
}

fn totals(history: &str) -> Value {
    usage(history, "--format json").json()["totals"].clone()
}

fn padded(width: usize) -> String {
    let mut rows = cells("größe x");
    rows.insert(1, vec!["-".repeat(width); rows[0].len()]);
    let fitted = |cell: &String| match cell.len() > width {
        true => format!("{}+ ", &cell[..width - 1]),
        false => format!("{}{cell} ", " ".repeat(width - cell.len())),
    };
    rows.iter().map(|row| row.iter().map(fitted).join("") + "\n").collect()
}

#[test]
fn any_delimiter_and_order_of_columns_give_the_same_totals_whatever_a_job_is_called() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let delimiter = ["|", ",", ";", "\t", "^|^", "#"][seed as usize % 6];
        let name = pick(rng, &["plain", "a|b", "x,y;z", "|", "1,2\t3#", "say \"hi\"", "a^|^b"]);
        let mut rows = cells(name);
        let mut order = (0..rows[0].len()).collect_vec();
        rng.shuffle(&mut order);
        for row in &mut rows {
            *row = order.iter().map(|&column| row[column].clone()).collect();
            // As `sacct -p` ends its lines.
            row.extend((seed % 4 == 0).then(String::new));
        }
        let text = joined(&rows, delimiter);
        assert_eq!(totals(&text), expected(), "seed {seed}\n{text}");
    }
}

#[test]
fn a_file_opens_as_it_is_really_saved() {
    let quoted =
        cells("a,b").into_iter().map(|row| row.iter().map(|cell| format!("\"{cell}\"")).collect());
    let forms = [
        padded(90),
        joined(&quoted.collect_vec(), ","),
        joined(&cells("two\nlines"), "|"),
        format!("\u{feff}{}", plain().replace('\n', "\r\n")),
        format!(
            "Jobs by user and account\n\n$ sacct -P -o JobID,User\n{}\n|||\n[root@head ~]# ",
            plain()
        ),
        plain().replace(HEADER, &HEADER.to_lowercase()),
        plain().replace("-01T", "-01 "),
        plain() + &plain(),
    ];
    for form in forms {
        assert_eq!(totals(&form), expected(), "{form}");
    }
}

#[test]
fn the_next_best_column_stands_in_for_one_that_is_missing() {
    for columns in [&["AllocTRES"][..], &["Elapsed"], &["Start", "End"], &["ReqTRES", "State"]] {
        let text = columns.iter().fold(plain(), |text, column| without_column(&text, column));
        assert_eq!(totals(&text), expected(), "without {columns:?}");
    }
    let old = "JobID|NCPUS|NNodes|ReqGRES|ReqMem|CPUTimeRAW\n1|8|2|gpu:v100:2|4000Mc|14400\n";
    assert_eq!(totals(old), json!({"jobs": 1, "runs": 1, "gpu_hours": 2.0, "cpu_hours": 4.0}));
    assert_eq!(totals(&without_column(old, "ReqGRES"))["gpu_hours"], Value::Null);
}

#[test]
fn json_of_old_and_new_releases_gives_what_their_tables_do() {
    for release in ["22.05", "26.05"] {
        let [json, table] =
            ["json", "txt"].map(|form| read(&format!("tests/data/history/{release}.{form}")));
        let [json, table] = [json, table].map(|text| usage(&text, "--format json").json());
        assert_eq!(json, table);
        assert_eq!(json["totals"]["runs"], 6);
        assert_eq!(json["reservations"][0]["jobs"], 1);
    }
}

#[test]
fn files_that_overlap_count_a_run_once_as_far_as_it_got() {
    let earlier = plain().replace("05:00:00|RUNNING", "01:00:00|RUNNING");
    let files = [("a", plain()), ("b", earlier)];
    let files = files.each_ref().map(|(name, text)| (*name, text.as_str()));
    let result = run("usage --history a --history b --format json", &files).json();
    assert_eq!(result["totals"], expected());
}

#[test]
fn what_cannot_be_read_is_refused_with_its_place_and_cause() {
    let without = |one, other| without_column(&without_column(&plain(), one), other);
    let cases = [
        (without("AllocTRES", "ReqTRES"), "history:1: it has no column AllocTRES", true),
        (without("Elapsed", "End"), "history:1: it has no column Elapsed", true),
        (plain().replace(HEADER, ""), "with its header", true),
        ("JobID|ElapsedRaw|NCPUS\n1.0|5|1\n".into(), "only steps", true),
        (padded(20), "history:3: AllocTRES is cut short", true),
        ("{\"jobs\": [{\"job_id\": 1}]}".into(), "not from `sacct --json`", true),
        ("{\"jobs\": [".into(), "not the whole output", false),
        (
            plain().replace("2027-01-01T19:00:00", "01/02/27 19:00"),
            "history:9: Start: `01/02/27",
            false,
        ),
        (
            plain().replace("cpu=8,gres/gpu:h", "cpu=many,gres/gpu:h"),
            "history:2: AllocTRES: `many`",
            false,
        ),
        (plain()[..plain().len() - 45].into(), "history:11: this row has", false),
        (
            plain().replace("|COMPLETED|n1||cpu=4,gres/gpu=2,node=1", ""),
            "history:3: this row has 8",
            false,
        ),
    ];
    for (text, cause, has_line) in cases {
        let refusal = usage(&text, "--format json");
        assert_eq!(refusal.status, 2, "{cause}: {refusal:?}");
        assert!(refusal.stderr.contains(cause), "{cause}: {refusal:?}");
        assert_eq!(refusal.stderr.contains("sacct -aXDP"), has_line, "{refusal:?}");
    }
}

#[test]
fn a_delimiter_that_two_columns_could_hold_is_warned_of() {
    let text = "JobID|JobName|User|WorkDir|ElapsedRaw|AllocTRES\n1|a|b|alice|/home|3600|cpu=1\n";
    let result = usage(text, "--format json");
    assert!(result.stderr.contains("ambiguous which column"), "{result:?}");
    assert_eq!(result.json()["totals"]["cpu_hours"], 1.0);
}

#[test]
fn damage_never_gives_a_panic() {
    let samples =
        [plain(), padded(90), joined(&cells("a,b"), ","), read("tests/data/history/26.05.json")];
    for seed in 0..120 {
        let rng = &mut Rng::with_seed(seed);
        let mut text = pick(rng, &samples).chars().collect_vec();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..text.len());
            let with = pick(rng, &["", "|", ",", "\n", "99999999999", "-", "é", "=", "+", "\""]);
            text.splice(at..(at + rng.usize(..6)).min(text.len()), with.chars());
        }
        let result = usage(&String::from_iter(text), "--format html");
        assert!([0, 2].contains(&result.status), "seed {seed}: {result:?}");
    }
}

#[test]
fn a_history_past_the_limit_is_refused() {
    let rows = "1|1|1\n".repeat(3_000_001);
    let refusal = usage(&format!("JobID|ElapsedRaw|NCPUS\n{rows}"), "--format json");
    assert_eq!(refusal.status, 2);
    let cause = "history:3000002: the history has more than the limit of 3000000 jobs";
    assert!(refusal.stderr.contains(cause), "{refusal:?}");
}
