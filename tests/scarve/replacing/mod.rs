//! `plan --replace`, memory protection and `export`.

mod faults;
mod life;
mod random;
mod real;
mod resizes;

use serde_json::{Value, json};

use crate::auditing::{audit, finding, problems};
use crate::support::{
    Run, fake_scontrol, on_state, plan, plan_json, read, repository, rules, strings,
};
use crate::transcript::{DAY, HOUR, NOW, PERMANENT, Transcript};

const ALWAYS: (i64, i64) = (-2 * HOUR, PERMANENT - NOW);

fn gateway() -> Transcript {
    Transcript::with_nodes(3).reservation(
        "gw",
        "n2",
        "0-7",
        2,
        ALWAYS,
        "Comment=for the bot scarve:1",
    )
}

fn replaced(state: &Transcript, keys: &str) -> Value {
    plan(
        &state.text(),
        &format!("reservations: {{gw: {{{keys}}}}}"),
        &["--replace", "--format", "json"],
    )
    .json()
}

#[test]
fn a_difference_needs_the_flag() {
    let run =
        plan(&gateway().text(), "reservations: {gw: {users: carol, cores: 12, gpus: 2}}", &[]);
    assert_eq!(run.status, 2, "{run:?}");
    assert!(run.stdout.is_empty(), "{run:?}");
    assert!(run.stderr.contains("--replace"), "{run:?}");
    assert_eq!(replaced(&gateway(), "users: carol, cores: 8, gpus: 2")["commands"], json!([]));
}

#[test]
fn what_slurm_can_update_is_one_update() {
    let result = replaced(&gateway(), "users: [carol, bob], cores: 8, gpus: 2, memory: 1G");
    let update = "scontrol update ReservationName=gw Users=carol,bob Flags=IGNORE_JOBS \
                  Comment='for the bot scarve:1 mem=1024'";
    assert_eq!(
        (&result["commands"], &result["changes"][0]["by"]),
        (&json!([update]), &json!("update"))
    );
    assert_eq!(
        result["changes"][0]["differences"][0],
        json!({"key": "users", "wanted": "bob,carol", "found": "carol"})
    );
}

#[test]
fn a_replacement_is_in_force_before_the_old_one_goes() {
    let state = gateway().job("n2", "0-3", "0", 1, DAY).job_with("Reservation=gw");
    let state = state.pending("Reservation=gw ArrayJobId=102 ArrayTaskId=4-9%2");
    let result = replaced(&state, "users: carol, cores: 12, gpus: 3");
    let commands = strings(&result["commands"]);
    assert_eq!(
        (&result["placements"][0]["node"], &result["changes"][0]["by"]),
        (&json!("n2"), &json!("replace"))
    );
    let in_order = [
        "update ReservationName=scarve-new-gw StartTime=now",
        "update JobId='101,102_[4-9]' ReservationName=scarve-new-gw",
        "delete ReservationName=gw",
        "Comment='for the bot scarve:1'",
        "update ReservationName=gw StartTime=now",
        "update JobId='101,102_[4-9]' ReservationName=gw",
        "delete ReservationName=scarve-new-gw",
    ];
    let mut rest = commands.iter();
    assert!(
        in_order.iter().all(|words| rest.any(|command| command.contains(words))),
        "{commands:#?}"
    );
    let touches = ["scontrol hold", "scontrol release", "State=DOWN", "scarve-fence"];
    assert!(
        commands.iter().all(|command| touches.iter().all(|word| !command.contains(word))),
        "{commands:#?}"
    );
}

/// Its GPUs are 2-3 and 5-6. The jobs on 0-1 and 4 end long before its service does, and 7 is free.
fn hemmed_in() -> Transcript {
    let state =
        Transcript::default().reservation("gw", "n1", "4-11,20-27", 4, ALWAYS, "Comment=scarve:1");
    let state = state.job("n1", "0-3", "0-1", 1, DAY).job("n1", "16-19", "4", 1, 2 * DAY);
    state.job("n1", "4-11,20-27", "2-3,5-6", 1, 9 * DAY).job_with("Reservation=gw")
}

#[test]
fn a_resize_keeps_what_it_has() {
    for (keys, gpus) in
        [("cores: 8, gpus: 2", json!([2, 3])), ("cores: 20, gpus: 5", json!([2, 3, 5, 6, 7]))]
    {
        let result = replaced(&hemmed_in(), &format!("users: carol, {keys}"));
        assert_eq!(
            (&result["placements"][0]["gpu_ids"], rules(&result)),
            (&gpus, Vec::new()),
            "{result:#}"
        );
    }
}

#[test]
fn growing_over_other_jobs_needs_the_flag() {
    let file = "reservations: {gw: {users: carol, cores: 24, gpus: 7}}";
    assert_eq!(plan(&hemmed_in().text(), file, &["--replace"]).status, 1);
    let result =
        plan(&hemmed_in().text(), file, &["--replace", "--pull-forward", "--format", "json"])
            .json();
    assert_eq!(result["placements"][0]["gpu_ids"], json!([0, 1, 2, 3, 5, 6, 7]), "{result:#}");
    assert_eq!(rules(&result), ["pull-forward"]);
}

#[test]
fn the_audit_sees_a_job_that_waits_for_its_reserved_gpus() {
    let comment = format!("Comment=scarve:1 from={}", NOW + 2 * DAY);
    let state = Transcript::default()
        .reservation("gw", "n1", "4-11", 2, ALWAYS, &comment)
        .job("n1", "0-3", "0-1", 1, DAY);
    assert!(problems(&audit(&state.text(), None)).is_empty());
    let result = audit(&state.pending("Reservation=gw TresPerNode=gres/gpu:2").text(), None);
    assert_eq!(finding(&result, "pull-forward").unwrap()["severity"], "warning", "{result:#}");
}

#[test]
fn a_longer_reservation_moves_rather_than_double_book() {
    let state = Transcript::default().reservation("gw", "n1", "0-7", 0, (-HOUR, DAY), "");
    let state = state.reservation("next", "n1", "0-7", 0, (2 * DAY, 3 * DAY), "");
    let result = replaced(&state, "users: carol, cores: 8");
    assert_eq!(
        (&result["changes"][0]["by"], &result["placements"][0]["core_ids"][0]),
        (&json!("replace"), &json!(8))
    );
}

#[test]
fn of_two_that_must_part_only_one_moves() {
    let state = gateway()
        .reservation("other", "n2", "8-9", 0, (-HOUR, HOUR - 5), "")
        .job("n2", "0", "", 1, DAY)
        .job_with("Reservation=gw");
    let file = "reservations: {gw: {users: carol, cores: 8, gpus: 2, apart_from: other}, other: \
                {users: carol, cores: 2, duration: 2h, apart_from: gw}}";
    let result = plan(&state.text(), file, &["--replace", "--format", "json"]).json();
    assert_eq!(result["status"], "placed", "{result:#}");
    assert!(result["changes"][1].is_null(), "{result:#}");
    assert!(result["placements"][0]["node"] != "n2", "{result:#}");
}

#[test]
fn a_replacement_that_cannot_fit_deletes_nothing() {
    let result = replaced(&gateway(), "users: carol, cores: 33");
    assert_eq!((&result["status"], &result["commands"]), (&json!("infeasible"), &json!([])));
}

#[test]
fn the_script_of_a_replacement_stops_before_acting_on_another_cluster() {
    let file = "reservations: {gw: {users: carol, cores: 12, gpus: 3}}";
    let script = plan(&gateway().text(), file, &["--replace", "--format", "script"]).stdout;
    let folder = tempfile::tempdir().unwrap();
    let path = fake_scontrol(
        folder.path(),
        "case $* in *show*) echo 'ClusterName = other' ;; *) echo changed ;; esac",
    );
    let run = Run::of(std::process::Command::new("sh").env("PATH", path), &script);
    assert_eq!(run.status, 1, "{run:?}");
    assert!(run.stdout.is_empty(), "{run:?}");
    assert!(run.stderr.contains("nothing was left behind"), "{run:?}");
}

#[test]
fn memory_comes_with_protections_that_are_no_part_of_the_plan() {
    let state = Transcript::with_nodes(2)
        .reservation("old", "n1", "0-1", 0, ALWAYS, "Comment=scarve:1 mem=12000")
        .text();
    let result =
        plan_json(&state, "reservations: {gw: {users: u, cores: 8, memory: 100000M, nodes: n1}}");
    let cap = &result["memory_protection"][0];
    assert_eq!(cap["commands"][0], "sacctmgr -i add qos cap-n1 GrpTRES=mem=400000");
    assert_eq!(cap["slurm_conf"][0], "AccountingStorageEnforce=limits,qos");
    assert_eq!(strings(&result["commands"]).len(), 1);
    assert_eq!(
        plan_json(&state, "reservations: {gw: {users: u, cores: 8}}")["memory_protection"],
        json!([])
    );
}

#[test]
fn a_protection_keeps_the_partitions_rules_and_warns_of_a_reconfigure() {
    let state = Transcript::with_nodes(2)
        .with(|state| state.partition = "DefMemPerCPU=1 PriorityTier=2 DenyQos=low");
    let result = plan_json(
        &state.text(),
        "reservations: {gw: {users: u, cores: 8, memory: 100G, nodes: n1}}",
    );
    let cap = &result["memory_protection"][0];
    let created =
        strings(&cap["commands"]).into_iter().filter(|line| line.contains("create PartitionName"));
    assert_eq!(
        created
            .filter(|line| line.contains("DenyQos=low") && line.contains("PriorityTier=2"))
            .count(),
        2
    );
    assert!(
        cap["summary"].as_str().unwrap().contains("a reconfigure or restart deletes"),
        "{cap:#}"
    );
}

fn assert_round_trip(state: &str) -> String {
    let file = on_state(state, &["export"], None).stdout;
    let result = plan_json(state, &file);
    assert_eq!((&result["status"], &result["commands"]), (&json!("placed"), &json!([])), "{file}");
    file
}

#[test]
fn an_export_plans_as_done() {
    assert_round_trip(&Transcript::default().text());
    assert_round_trip(&read("examples/cluster.txt"));
    let recorded = repository("tests/data/recorded").read_dir().unwrap();
    let states = recorded.filter_map(|folder| {
        std::fs::read_to_string(folder.unwrap().path().join("cluster.txt")).ok()
    });
    assert!(
        states.map(|state| assert_round_trip(&state).matches("  nodes: ").count()).sum::<usize>()
            > 10
    );
}

#[test]
fn an_export_names_what_no_request_describes() {
    let state = gateway()
        .reservation("repair", "n1", "", 0, (DAY, 2 * DAY), "MAINT")
        .reservation("a&b", "n3", "", 0, ALWAYS, "");
    let file = assert_round_trip(
        &state.reservation("123", "n1", "0", 0, (HOUR, 2 * HOUR), "WEEKLY,MAGNETIC").text(),
    );
    assert!(file.contains("maintenance:\n  repair:"), "{file}");
    assert!(file.contains("# a&b is left out: \"a&b\" is not"), "{file}");
    assert!(file.contains("'123':"), "{file}");
    assert!(file.contains("recur: weekly"), "{file}");
    assert!(file.contains("gpus: h200:2"), "{file}");
}
