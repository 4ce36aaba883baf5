//! The entries under `maintenance`.

use serde_json::json;

use super::*;
use crate::support::{on_state, plan};
use crate::transcript::{DAY, HOUR};

fn file(keys: &str) -> String {
    format!("maintenance:\n  m: {{{keys}}}\n")
}

/// The jobs of n1 and n2 end in five hours and in one.
fn busy() -> Transcript {
    Transcript::with_nodes(4).job("n1", "0", "0", 0, 5 * HOUR).job("n2", "0", "0", 0, HOUR)
}

fn starts_by_node(plan: &Value) -> Vec<i64> {
    let by_node = placements(plan, "m").into_iter().sorted_by_key(|made| made["node"].to_string());
    by_node.map(|made| start(made) / HOUR).collect()
}

#[test]
fn a_window_starts_when_the_last_job_ends_and_takes_drained_nodes_too() {
    let state = busy().with(|state| state.drained = vec![4]);
    let plan = plan_json(&state.text(), &file("nodes: ALL, duration: 2h"));
    assert_eq!(starts_by_node(&plan), [5; 4]);
    assert!(
        commands(&plan).contains("Users=root Nodes='n[1-4]'")
            && commands(&plan).contains("Flags=MAINT")
    );
    assert_eq!(plan["maintenance"][0]["idle"], json!({"gpu_hours": 112.0, "node_hours": 14.0}));
}

#[test]
fn each_node_goes_down_as_soon_as_it_is_free_and_has_a_place() {
    let plan = plan_json(&busy().text(), &file("nodes: ALL, duration: 2h, at_most: 2"));
    assert_eq!((starts_by_node(&plan), &plan["optimal"]), (vec![5, 2, 0, 0], &json!(true)));
    assert_eq!(reservations(&plan, "m"), ["m-wave1", "m-wave2", "m-wave3"]);
}

#[test]
fn a_carve_out_of_the_same_file_keeps_a_node_unless_end_by_forbids() {
    let with = |keys: &str| {
        let carve_out = requests(&[("svc", "gpus: 1, cores: 2, nodes: 'n[1-2]'")]);
        plan_json(&Transcript::with_nodes(2).text(), &(carve_out + &file(keys)))
    };
    let spared = with("nodes: ALL, duration: 2h, at_most: 2");
    assert_eq!(starts_by_node(&spared).into_iter().sorted().collect_vec(), [0, 2]);
    assert_eq!(spared["maintenance"][0]["owners_down"][0]["all_at_once"], false);
    let hurried = with("nodes: ALL, duration: 2h, at_most: 2, end_by: now+3hours");
    assert_eq!(hurried["maintenance"][0]["owners_down"][0]["all_at_once"], true);
}

#[test]
fn a_short_reservation_is_kept_clear_of() {
    let state = Transcript::default().reservation("class", "n1", "0-3", 0, (HOUR, 3 * HOUR), "");
    assert_eq!(starts_by_node(&plan_json(&state.text(), &file("nodes: ALL, duration: 2h"))), [3]);
}

#[test]
fn the_plan_says_who_is_down_and_when_long_jobs_stop_starting() {
    let state = Transcript::default()
        .with(|state| state.partition = "DefMemPerCPU=1 MaxTime=2-00:00:00")
        .reservation("svc", "n1", "0-3", 0, (-DAY, 400 * DAY), "");
    let text =
        plan(&state.text(), &file("nodes: ALL, start: now+3days, duration: 2h"), &[]).prose();
    assert!(text.contains("svc (carol) is down Thu 08:00 to Thu 10:00."), "{text}");
    assert!(text.contains("From Tue 08:00, jobs of the full 2-00:00:00 cannot start"), "{text}");
}

#[test]
fn requests_of_the_same_file_are_placed_around_a_fixed_window() {
    let both = requests(&[("a", "cores: 2, start: earliest, duration: 4h")])
        + &file("nodes: ALL, start: now+3hours, duration: 2h");
    assert_eq!(
        start(placements(&plan_json(&Transcript::default().text(), &both), "a")[0]),
        5 * HOUR
    );
}

#[test]
fn a_repair_keeps_the_maintenance_of_its_file() {
    let state = Transcript::default().text();
    let both = requests(&[("a", "gpus: 9, cores: 9")])
        + &file("nodes: ALL, start: now+3days, duration: 2h");
    let plan = plan_json(&state, &both);
    let repair = &plan["repairs"][0];
    assert!(repair["requests_yaml"].as_str().unwrap().contains("maintenance:"), "{plan:#}");
    assert!(commands(repair).contains("Flags=MAINT"));
    assert_repairs_plan(&state, &plan);
}

#[test]
fn too_early_an_end_is_a_conflict_with_the_least_of_each_change() {
    let state = busy().text();
    let plan = plan_json(&state, &file("nodes: ALL, duration: 3h, at_most: 1, end_by: now+9hours"));
    assert_eq!(
        (&plan["kind"], summaries(&plan)),
        (&json!("never"), vec!["m: end_by Mon 20:00", "m: at_most 1 -> 2"])
    );
    assert_repairs_plan(&state, &plan);
}

#[test]
fn a_fixed_window_over_jobs_names_them_and_needs_ignore_jobs() {
    let state = busy().text();
    let keys = "nodes: ALL, start: now+2hours, duration: 1h";
    let refused = plan_json(&state, &file(keys));
    assert_eq!(
        summaries(&refused),
        ["m: start Mon 13:00", "m: start over the running jobs (flags: [ignore_jobs])"]
    );
    assert_repairs_plan(&state, &refused);
    let forced = plan_json(&state, &file(&format!("{keys}, flags: ignore_jobs")));
    assert!(
        commands(&forced).contains("IGNORE_JOBS")
            && warning(&forced, "ignore-jobs").contains("job 101")
    );
}

#[test]
fn a_job_without_a_time_limit_is_not_waited_for() {
    let state = Transcript::default().job("n1", "0", "0", 0, 365 * DAY).text();
    let plan = plan_json(&state, &file("nodes: ALL, duration: 1h, at_most: 1"));
    assert_eq!((&plan["status"], &plan["waiting_helps"]), (&json!("infeasible"), &json!(false)));
    assert_repairs_plan(&state, &plan);
}

#[test]
fn a_study_can_change_a_rolling_entry() {
    let folder = tempfile::tempdir().unwrap();
    let entry = file("nodes: ALL, duration: 3h, at_most: 1, end_by: now+9hours");
    std::fs::write(folder.path().join("m.yaml"), entry).unwrap();
    let study = folder.path().join("study.yaml");
    std::fs::write(
        &study,
        "requests: m.yaml\nscenarios:\n  wider: {requests: {m: {at_most: 2}}}\n",
    )
    .unwrap();
    let result =
        on_state(&busy().text(), &["whatif", study.to_str().unwrap(), "--format", "json"], None)
            .json();
    let statuses = items(&result["scenarios"]).iter().map(|row| &row["status"]);
    assert_eq!(statuses.collect_vec(), ["infeasible", "placed"]);
}

#[test]
fn the_page_and_the_model_have_the_waves() {
    let (state, file) = (busy().text(), file("nodes: ALL, duration: 2h, at_most: 2"));
    assert!(plan(&state, &file, &["--format", "html"]).stdout.contains("m-wave3 on n1"));
    let folder = tempfile::tempdir().unwrap();
    let model = folder.path().join("m.lp");
    assert_eq!(plan(&state, &file, &["--export-model", model.to_str().unwrap()]).status, 0);
    assert!(std::fs::read_to_string(model).unwrap().contains("at_most.m"));
}

#[test]
fn existing_maintenance_is_exported_as_such_and_then_needs_no_command() {
    let state = Transcript::default()
        .reservation("fw", "n1", "", 0, (DAY, 2 * DAY), "MAINT,OVERLAP,IGNORE_JOBS")
        .text();
    let exported = on_state(&state, &["export"], None).stdout;
    assert!(exported.contains("maintenance:\n  fw:"), "{exported}");
    assert_eq!(plan_json(&state, &exported)["commands"], json!([]));
}
