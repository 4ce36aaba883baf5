//! `scarve usage`, and idle reservations in an audit.

use serde_json::{Value, json};

use super::{Job, THEN, figure, job, reserved, table, usage, with_history, without_column};
use crate::auditing::problems;
use crate::support::{plan, strings};
use crate::transcript::{DAY, HOUR, NOW, PERMANENT, Transcript};

fn inside(submit: i64, elapsed: i64, gpus: u32) -> Job {
    Job { user: "carol", reservation: "gw", ..job(submit, elapsed, gpus) }
}

/// Ten hours of four GPUs, with three jobs inside and two outside.
fn day() -> String {
    let jobs = [
        inside(0, 2 * HOUR, 1),
        Job { user: "bob", ..inside(HOUR, 2 * HOUR, 2) },
        inside(9 * HOUR, HOUR, 1),
        Job { wait: 600, ..job(0, HOUR, 4) },
        Job { wait: 3 * HOUR, ..job(HOUR, HOUR, 0) },
    ];
    table(&jobs) + &reserved("gw", 4, 16, -DAY, 400 * DAY)
}

/// n1 has had `gw` since this many days ago, with 4 GPUs and 8 cores.
fn with_gateway(days: i64) -> Transcript {
    let span = (-days * DAY, PERMANENT - NOW);
    Transcript::default().reservation("gw", "n1", "0-7", 4, span, "Comment=scarve:1")
}

#[test]
fn a_reservation_has_its_hours_its_users_its_peak_and_the_waits_outside() {
    let gateway = &usage(&day(), "--format json").json()["reservations"][0];
    let expected = json!({
        "reserved_gpu_hours": 40.0, "used_gpu_hours": 7.0, "idle_gpu_hours": 33.0,
        "reserved_cpu_hours": 160.0, "used_cpu_hours": 7.0, "peak_gpus": 3, "jobs": 3,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&gateway[key], value, "{key}");
    }
    assert_eq!(gateway["users"][0]["user"], "bob");
    assert_eq!(gateway["outsiders"]["mean_wait_seconds"], 600.0);
    assert_eq!(gateway["suggestion"]["edit"], json!({"gpus": "h200:3"}));
}

#[test]
fn a_window_cuts_jobs_and_reservations_alike() {
    let window = format!("--from {} --to {} --format json", THEN + HOUR / 2, THEN + 2 * HOUR);
    let result = usage(&day(), &window).json();
    assert_eq!(result["reservations"][0]["reserved_gpu_hours"], 6.0);
    assert_eq!(result["reservations"][0]["used_gpu_hours"], 3.5);
    assert_eq!(usage(&day(), "--from 2027-01-02 --to 2027-01-01").status, 2);
}

#[test]
fn jobs_are_joined_by_id_and_each_row_of_a_reservation_has_its_own_size() {
    let history = format!(
        "JobID|ReservationId|Reservation|Start|ElapsedRaw|AllocTRES\n1|7||{THEN}|14400|cpu=1,gres/gpu=1\n{}{}",
        reserved("gw", 4, 8, 0, HOUR),
        reserved("gw", 2, 8, HOUR, DAY)
    );
    let gateway = &usage(&history, "gw --format json").json()["reservations"][0];
    assert_eq!(gateway["used_gpu_hours"], 4.0);
    assert_eq!(gateway["reserved_gpu_hours"], 10.0);
}

#[test]
fn a_size_that_nothing_states_is_unknown_until_the_state_does() {
    let history = table(&[inside(0, 10 * HOUR, 1)]);
    let alone = usage(&history, "--format json").json();
    assert_eq!(alone["reservations"][0]["reserved_gpu_hours"], Value::Null);
    assert!(strings(&alone["notes"])[0].contains("sacctmgr -P show reservation"));
    let result = with_history("usage --format json", &with_gateway(60).text(), &history, "").json();
    assert_eq!(result["reservations"][0]["reserved_gpu_hours"], 40.0);

    let whole = format!("{history}Name|TRES|Start|End|NodeName\ngw|cpu=32|{THEN}|{NOW}|n1\n");
    let reserved = |result: Value| result["reservations"][0]["reserved_gpu_hours"].clone();
    assert_eq!(reserved(usage(&whole, "--format json").json()), Value::Null);
    let state = Transcript::default().text();
    assert_eq!(reserved(with_history("usage --format json", &state, &whole, "").json()), 80.0);
}

#[test]
fn a_suggestion_of_size_and_hours_is_a_request_that_plans() {
    let workdays = (0..21).filter(|day| day % 7 < 5);
    // `THEN` is 08:00, so these run from 09:00 to 12:00.
    let jobs =
        workdays.flat_map(|day| [1, 2].map(|hour| inside(day * DAY + hour * HOUR, 2 * HOUR, 1)));
    let state = with_gateway(60).text();
    let result =
        with_history("usage --format json", &state, &table(&Vec::from_iter(jobs)), "").json();
    let suggestion = &result["reservations"][0]["suggestion"];
    let edit = json!({
        "gpus": "h200:2", "cores": 2, "start": "2027-01-05 09:00", "duration": "3h", "recur": "weekday",
    });
    assert_eq!(suggestion["edit"], edit);
    assert_eq!(suggestion["started_at_once"], 1.0);
    let requests = suggestion["requests_yaml"].as_str().unwrap();
    let planned = plan(&state, requests, &["--replace", "--format", "json"]).json();
    assert_eq!(planned["placements"][0]["recur"], "weekday", "{planned:#}");
}

#[test]
fn a_rare_clash_is_given_up_but_a_rare_size_is_not() {
    let suggestion = |last: Job| {
        let jobs = (0..40).map(|hour| inside(hour * HOUR, HOUR, 1)).chain([last]);
        let history = table(&Vec::from_iter(jobs)) + &reserved("gw", 4, 8, 0, 9 * DAY);
        usage(&history, "--format json").json()["reservations"][0]["suggestion"].clone()
    };
    let clash = suggestion(inside(39 * HOUR + 60, 60, 1));
    assert_eq!(clash["edit"]["gpus"], "h200:1");
    assert!((figure(&clash["started_at_once"]) - 40.0 / 41.0).abs() < 1e-5);
    assert_eq!(suggestion(inside(41 * HOUR, 60, 4)), Value::Null);
}

#[test]
fn a_name_needs_its_column_and_a_reservation() {
    let refusal = usage(&without_column(&table(&[inside(0, 60, 1)]), "Reservation"), "gw");
    assert!(refusal.stderr.contains("no column ReservationId"), "{refusal:?}");
    assert!(usage(&day(), "gv").stderr.contains("did you mean `gw`?"));
}

#[test]
fn names_stay_text_in_every_format() {
    let history = day().replace("gw", "=<b>\\x").replace("carol", "@sum");
    let output = |format: &str| usage(&history, &format!("--format {format}")).stdout;
    assert!(output("csv").contains("user,'=<b>\\x,'@sum,2,"), "{}", output("csv"));
    assert!(output("html").contains("<h2>=&lt;b&gt;\\x</h2>"));
    assert!(output("html").contains("<polyline"));
    let sample = "scarve_reservation_used_gpu_hours{name=\"=<b>\\\\x\"} 7\n";
    assert!(output("prometheus").contains(sample), "{}", output("prometheus"));
}

#[test]
fn an_audit_flags_a_reservation_only_after_a_long_idle_time() {
    let found = |state: Transcript, last_use: i64| {
        let history =
            table(&[inside(last_use * DAY, HOUR, 1), job(0, HOUR, 1), job(27 * DAY, HOUR, 1)]);
        problems(&with_history("audit --format json", &state.text(), &history, "").json())
    };
    assert_eq!(found(with_gateway(60), 3), ["warning idle-reservation gw"]);
    assert_eq!(found(with_gateway(60), 25), [""; 0]);
    assert_eq!(found(with_gateway(4), 3), [""; 0]);
    let in_use = with_gateway(60).job("n1", "0", "", 1, HOUR).job_with("Reservation=gw");
    assert_eq!(found(in_use, 3), [""; 0]);
}
