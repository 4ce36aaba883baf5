//! `scarve replay`, on workloads whose schedule can be worked out by hand.

use fastrand::Rng;
use itertools::Itertools;
use serde_json::Value;

use super::{Job, figure, job, reserved, table, with_history, without_column};
use crate::support::{items, setting};
use crate::transcript::{DAY, HOUR, Transcript, requests};

fn replay(state: &str, history: &str, request: Option<&str>) -> Value {
    let file = request.map(|keys| requests(&[("gw", keys)]));
    let command = if file.is_some() { "replay file --format json" } else { "replay --format json" };
    with_history(command, state, history, &file.unwrap_or_default()).json()
}

/// The sum of all waits, in hours.
fn waited(side: &Value) -> f64 {
    let ran = figure(&side["jobs"]) - figure(&side["never_ran"]);
    (figure(&side["mean_wait_seconds"]) * ran).round() / HOUR as f64
}

fn one_node() -> String {
    Transcript::default().text()
}

fn baseline(jobs: &[Job]) -> f64 {
    waited(&replay(&one_node(), &table(jobs), None)["baseline"])
}

#[test]
fn a_carve_out_makes_jobs_wait_or_never_run() {
    let jobs = [job(0, HOUR, 4), job(0, HOUR, 4), job(2 * HOUR, 2 * HOUR, 8)];
    let result = replay(&one_node(), &table(&jobs), Some("gpus: 4, cores: 4"));
    assert_eq!(
        ["recorded", "baseline", "planned"].map(|side| waited(&result[side])),
        [0.0, 0.0, 1.0]
    );
    assert_eq!(result["baseline"]["gpu_utilisation"], 0.75);
    assert_eq!(result["planned"]["gpu_utilisation"], 0.25);
    assert_eq!(result["planned"]["never_ran"], 1);
    assert_eq!(result["planned"]["p95_wait_seconds"], HOUR);
    assert_eq!(result["trusted"], true);
    let sizes = items(&result["planned"]["by_size"]);
    assert_eq!(sizes.iter().map(|size| &size["name"]).collect_vec(), ["3-4 GPUs", "5-8 GPUs"]);
}

#[test]
fn cores_and_memory_keep_a_job_waiting_as_gpus_do() {
    for big in [Job { cpus: 20, ..job(0, HOUR, 1) }, Job { gigabytes: 300, ..job(0, HOUR, 1) }] {
        assert_eq!(baseline(&[big.clone(), big]), 1.0);
    }
}

#[test]
fn backfill_goes_by_the_time_limit_and_not_by_the_run_time() {
    let behind = |limit_minutes| {
        let small = Job { limit_minutes, ..job(120, HOUR / 2, 1) };
        baseline(&[job(0, 2 * HOUR, 4), job(0, HOUR, 8), small])
    };
    assert_eq!(behind(60), 2.0);
    assert_eq!(behind(180), 2.0 + (3 * HOUR - 120) as f64 / HOUR as f64);
}

#[test]
fn recorded_priorities_come_before_the_order_of_submission() {
    let jobs =
        [job(0, HOUR, 8), job(0, 4 * HOUR, 8), Job { priority: 9, ..job(HOUR / 2, HOUR, 8) }];
    assert_eq!(baseline(&jobs), 2.0 + 0.5);
    let unranked = replay(&one_node(), &without_column(&table(&jobs), "Priority"), None);
    assert_eq!(waited(&unranked["baseline"]), 1.0 + 4.5);
}

#[test]
fn a_job_stays_in_its_partition_and_needs_all_its_nodes_at_once() {
    let state = Transcript::with_nodes(3).text().replace("Nodes=n[1-3] Over", "Nodes=n[1-2] Over");
    let jobs =
        [job(0, HOUR, 1), Job { nodes: 2, ..job(0, HOUR, 16) }, Job { nodes: 3, ..job(0, 60, 3) }];
    let result = &replay(&state, &table(&jobs), None)["baseline"];
    assert_eq!(waited(result), 1.0);
    assert_eq!(result["never_ran"], 1);
}

#[test]
fn a_recurring_reservation_keeps_its_hours_and_jobs_keep_clear_of_it() {
    // The history begins at 08:00.
    let daily = Some("gpus: 8, cores: 8, start: '2027-01-05 10:00', duration: 2h, recur: daily");
    let planned =
        |elapsed| replay(&one_node(), &table(&[job(0, elapsed, 1)]), daily)["planned"].clone();
    assert_eq!(waited(&planned(2 * HOUR)), 0.0);
    assert_eq!(waited(&planned(3 * HOUR)), 4.0);
    assert_eq!(planned(DAY)["never_ran"], 1);
}

#[test]
fn a_reservation_with_an_end_keeps_its_weekday_and_hour() {
    let tuesday = Some("whole_node: true, start: '2027-01-05 08:00', duration: 5h");
    let jobs = [job(0, 60, 1), job(DAY + HOUR, 60, 1), job(8 * DAY + HOUR, 60, 1)];
    assert_eq!(waited(&replay(&one_node(), &table(&jobs), tuesday)["planned"]), 4.0);
}

#[test]
fn a_past_reservation_holds_its_gpus_for_its_own_jobs() {
    let owners = Job { reservation: "old", ..job(HOUR, HOUR, 4) };
    let jobs = [job(0, 3 * HOUR, 4), job(0, HOUR, 4), owners];
    let history = table(&jobs) + &reserved("old", 4, 8, 0, DAY);
    assert_eq!(waited(&replay(&one_node(), &history, None)["baseline"]), 3.0);
}

#[test]
fn a_baseline_that_is_far_from_the_record_is_not_to_be_trusted() {
    let history = table(&[Job { wait: 5 * HOUR, ..job(0, HOUR, 1) }]);
    let text = with_history("replay", &one_node(), &history, "").prose();
    assert!(text.contains("too far off to trust"), "{text}");
    assert!(text.contains("Not modelled: fair share"), "{text}");
    let unrecorded = replay(&one_node(), &without_column(&history, "Start"), None);
    assert_eq!([&unrecorded["recorded"], &unrecorded["trusted"]], [&Value::Null; 2]);
}

#[test]
fn there_is_no_replay_without_submissions_a_placement_or_time() {
    let history = table(&[job(0, HOUR, 1)]);
    let refusal = with_history("replay", &one_node(), &without_column(&history, "Submit"), "");
    assert_eq!(refusal.status, 2);
    assert!(refusal.stderr.contains("no column Submit"), "{refusal:?}");
    let too_large = requests(&[("gw", "cores: 999")]);
    assert_eq!(with_history("replay file", &one_node(), &history, &too_large).status, 1);
    assert_eq!(with_history("replay --time-limit 0", &one_node(), &history, "").status, 3);
}

/// Without backfill, one node is a queue in which each job starts once the one before has, and
/// enough is free.
#[test]
fn first_come_first_served_agrees_with_the_textbook() {
    let state = one_node().replace(
        "SelectType =",
        "SchedulerType = sched/builtin\nSchedulerParameters = batch_sched_delay=0\nSelectType =",
    );
    for seed in 0..setting("SCARVE_CASES", 25) {
        let rng = &mut Rng::with_seed(seed);
        let arrivals = (0..60).map(|_| rng.i64(..0).rem_euclid(DAY)).sorted().collect_vec();
        let mut started: Vec<(i64, Job)> = Vec::new();
        for submit in arrivals {
            let new = Job {
                cpus: rng.u32(1..=20),
                gigabytes: rng.u32(1..400),
                ..job(submit, rng.i64(1..HOUR), rng.u32(..=8))
            };
            let first = started.last().map_or(submit, |(start, _)| submit.max(*start));
            let ends = started.iter().map(|(start, job)| start + job.elapsed);
            let fits = |time: &i64| {
                let running = started.iter().filter(|(start, job)| start + job.elapsed > *time);
                let all = running.map(|(_, job)| job).chain([&new]);
                let total = |amount: fn(&Job) -> u32| all.clone().map(amount).sum::<u32>();
                total(|job| job.gpus) <= 8
                    && total(|job| job.cpus) <= 32
                    && total(|job| job.gigabytes) <= 500
            };
            let start = ends.filter(|&end| end > first).chain([first]).sorted().find(fits).unwrap();
            started.push((start, Job { wait: start - submit, ..new }));
        }
        let jobs = started.into_iter().map(|(_, job)| job).collect_vec();
        let result = replay(&state, &table(&jobs), None);
        assert!(figure(&result["recorded"]["mean_wait_seconds"]) > 0.0);
        assert_eq!(result["baseline"], result["recorded"], "seed {seed}");
    }
}
