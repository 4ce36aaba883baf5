//! Each request key and each rule of the contract, through the binary.

mod export;
mod interrupts;
mod scale;
mod solver;
mod time_limit;

use serde_json::{Value, json};

use crate::support::{epoch, items, numbers, plan, plan_json, rules, strings};
use crate::transcript::{DAY, HOUR, NOW, PERMANENT, Transcript, requests};

const FOREVER: (i64, i64) = (-DAY, PERMANENT - NOW);
const RANGES: &str = "Name=gpu Type=h200 File=/dev/nvidia[0-3] Cores=0-15\nName=gpu Type=h200 \
                      File=/dev/nvidia[4-7] Cores=16-31";

fn placed(state: &Transcript, each: &[(&str, &str)]) -> Value {
    let plan = plan_json(&state.text(), &requests(each));
    assert_eq!(plan["status"], "placed", "{plan:#}");
    plan
}

fn nodes(plan: &Value) -> Vec<&str> {
    items(&plan["placements"]).iter().map(|placement| placement["node"].as_str().unwrap()).collect()
}

#[test]
fn nodes_alone_means_every_listed_node_in_one_command() {
    let plan = placed(&Transcript::with_nodes(3), &[("a", "gpus: 2, cores: 4, nodes: 'n[2-3]'")]);
    assert_eq!((nodes(&plan), items(&plan["commands"]).len()), (vec!["n2", "n3"], 1));
}

#[test]
fn cores_on_several_nodes_are_spelled_by_release() {
    for (release, expected) in [("26.05.5", "TRESPerNode=cpu=4"), ("22.05.8", "CoreCnt=4,4")] {
        let mut state = Transcript::of_release(release);
        state.nodes = 2;
        assert!(
            strings(&placed(&state, &[("a", "cores: 4, node_count: 2")])["commands"])[0]
                .contains(expected)
        );
    }
}

#[test]
fn features_exclude_and_apart_from_narrow_the_nodes() {
    let each = [
        ("a", "cores: 1, features: [gpu, rack3]"),
        ("b", "cores: 1, exclude: n1, apart_from: a, partition: gpu"),
    ];
    assert_eq!(nodes(&placed(&Transcript::with_nodes(3), &each)), ["n3", "n2"]);
}

#[test]
fn a_node_that_has_a_reservation_is_filled_first() {
    let state = Transcript::with_nodes(3).reservation("old", "n2", "0-3", 0, FOREVER, "");
    let plan = placed(
        &state.reservation("fw", "n1", "", 0, (9 * DAY, 10 * DAY), "MAINT"),
        &[("a", "gpus: 2, cores: 4")],
    );
    assert_eq!((nodes(&plan), &plan["objective"]["nodes"]), (vec!["n2"], &json!(0)));
}

#[test]
fn higher_priority_wins_over_more_requests() {
    let small = "gpus: 4, cores: 4, optional: true";
    let plan = placed(
        &Transcript::default(),
        &[("a", small), ("b", small), ("c", "gpus: 6, cores: 6, optional: true, priority: 1")],
    );
    assert_eq!(plan["left_out"], json!(["a", "b"]));
}

#[test]
fn back_to_back_requests_share_a_node() {
    let all = "gpus: 8, cores: 32, memory: 500G";
    placed(
        &Transcript::default(),
        &[("a", &format!("{all}, duration: 2h")), ("b", &format!("{all}, start: now+2h"))],
    );
}

#[test]
fn a_recurring_reservation_blocks_only_its_own_hours() {
    let state =
        Transcript::default().reservation("class", "n1", "", 0, (HOUR, 3 * HOUR), "DAILY").text();
    for (start, status) in [("2027-03-01T10:00", "infeasible"), ("2027-03-01T11:00", "placed")] {
        assert_eq!(
            plan_json(
                &state,
                &requests(&[("a", &format!("cores: 1, start: {start}, duration: 4h"))])
            )["status"],
            status
        );
    }
}

#[test]
fn earliest_starts_a_second_after_the_job_or_as_the_reservation_ends() {
    let each = [("a", "gpus: 8, cores: 8, start: earliest")];
    let after_job = placed(&Transcript::default().job("n1", "0", "0", 1, HOUR), &each);
    assert_eq!(epoch(&after_job["placements"][0]["start"]), NOW + HOUR + 1);
    let after_reservation =
        placed(&Transcript::default().reservation("old", "n1", "", 0, (0, DAY), ""), &each);
    assert_eq!(epoch(&after_reservation["placements"][0]["start"]), NOW + DAY);
}

#[test]
fn earliest_does_not_wait_a_year() {
    let state = Transcript::default().job("n1", "0", "0", 1, 365 * DAY).text();
    assert_eq!(
        plan_json(&state, &requests(&[("a", "gpus: 8, cores: 8, start: earliest")]))["kind"],
        "not-now"
    );
}

#[test]
fn a_start_in_the_second_that_a_job_ends_is_made_a_second_later_and_moved() {
    let plan = placed(
        &Transcript::default().job("n1", "0-31", "", 1, HOUR),
        &[("a", "cores: 4, start: now+1h")],
    );
    let commands = strings(&plan["commands"]);
    assert!(commands[0].contains(&format!("StartTime=uts{}", NOW + HOUR + 1)));
    assert!(commands[1].contains(&format!("StartTime=uts{}", NOW + HOUR)));
}

#[test]
fn a_permanent_request_crosses_future_maintenance() {
    for (release, commands) in [("26.05.5", 2), ("24.11.5", 1), ("22.05.8", 2)] {
        let state = Transcript::of_release(release).reservation(
            "fw",
            "n1",
            "",
            0,
            (9 * DAY, 10 * DAY),
            "MAINT",
        );
        let plan = placed(&state, &[("a", "cores: 4")]);
        assert_eq!(
            (items(&plan["commands"]).len(), rules(&plan)),
            (commands, vec!["overlap-and-maint"]),
            "{release}"
        );
    }
}

#[test]
fn crossing_maintenance_keeps_clear_of_a_reservation_behind_it() {
    let state = Transcript::default().reservation("fw", "n1", "", 0, (9 * DAY, 10 * DAY), "MAINT");
    let plan = placed(
        &state.reservation("later", "n1", "0-7", 4, (20 * DAY, 30 * DAY), ""),
        &[("a", "gpus: 4, cores: 8")],
    );
    assert_eq!(plan["placements"][0]["gpu_ids"], json!([4, 5, 6, 7]));
}

#[test]
fn recorded_budgets_and_jobs_count_against_memory() {
    let state = Transcript::default().job("n1", "8", "", 102_400, DAY).reservation(
        "old",
        "n1",
        "0-3",
        0,
        FOREVER,
        "Comment=scarve:1 mem=204800",
    );
    for (memory, status) in [("204800", "placed"), ("204801", "infeasible")] {
        let requests = requests(&[("a", &format!("cores: 1, memory: {memory}"))]);
        assert_eq!(plan_json(&state.text(), &requests)["status"], status);
    }
}

#[test]
fn a_job_inside_a_reservation_counts_only_beyond_its_budget() {
    let state = Transcript::default().job("n1", "0", "", 102_400, DAY).reservation(
        "old",
        "n1",
        "0-3",
        0,
        FOREVER,
        "Comment=scarve:1 mem=204800",
    );
    let inside = state.text().replace("   Command=", "   Reservation=old\n   Command=");
    assert_eq!(
        plan_json(&inside, &requests(&[("a", "cores: 1, memory: 300G")]))["status"],
        "placed"
    );
}

#[test]
fn the_other_spelling_is_used_where_one_socket_has_too_few_cores() {
    let plan = placed(&Transcript::default(), &[("a", "gpus: 4, cores: 20, affinity: local")]);
    assert!(strings(&plan["commands"])[0].contains(" TRES=gres/gpu:h200=4,"));
    assert_eq!(plan["placements"][0]["gpu_ids"], json!([0, 1, 4, 5]));
}

#[test]
fn a_placeholder_steers_past_the_socket_with_most_cores() {
    let plan = placed(
        &Transcript::default().job("n1", "0", "0-2", 1, DAY).job("n1", "16-19", "", 1, DAY),
        &[("a", "gpus: 2, cores: 9, affinity: one-socket")],
    );
    let commands = strings(&plan["commands"]);
    assert!(commands[0].contains("ReservationName=scarve-hold-1 "));
    assert_eq!(commands[2], "scontrol delete ReservationName=scarve-hold-1");
    assert_eq!(plan["placements"][0]["gpu_ids"], json!([4, 5]));
}

#[test]
fn a_socket_without_spare_gpus_is_cut_down_while_the_other_is_shielded() {
    let state = Transcript::default().job("n1", "0", "0-1", 1, DAY);
    let plan = placed(&state, &[("a", "gpus: 6, cores: 25, affinity: local")]);
    assert_eq!(
        numbers(&plan["placements"][0]["core_ids"]).iter().filter(|&&core| core >= 16).count(),
        16
    );
}

#[test]
fn prefer_local_warns_when_it_has_to_split() {
    let plan = placed(
        &Transcript::default().job("n1", "0-13", "", 1, DAY),
        &[("a", "gpus: 8, cores: 16")],
    );
    assert_eq!(rules(&plan), ["split-sockets"]);
}

#[test]
fn partition_defaults_are_avoided_through_a_scratch_partition() {
    for defaults in ["DefMemPerNode=UNLIMITED", "JobDefaults=DefCpuPerGPU=8 DefMemPerCPU=1"] {
        let mut state = Transcript::default().job("n1", "0", "", 1000, DAY);
        state.partition = defaults;
        let plan = placed(&state, &[("a", "gpus: 2, cores: 4")]);
        assert_eq!(
            strings(&plan["commands"]).last(),
            Some(&"scontrol delete PartitionName=scarve-tmp")
        );
        assert_eq!(numbers(&plan["placements"][0]["core_ids"]).len(), 4);
    }
}

#[test]
fn what_fits_but_no_command_gives_is_unknown_and_says_why() {
    let run = plan(
        &Transcript::default().text(),
        &requests(&[("a", "gpus: 1, cores: 17")]),
        &["--format", "json"],
    );
    let plan = run.json();
    assert_eq!(
        (run.status, &plan["reason"], &plan["causes"][0]["rule"]),
        (3, &json!("no-command-found"), &json!("socket-fit"))
    );
    assert_eq!(
        (&plan["always_refused"], &plan["repairs"][0]["summary"]),
        (&json!(true), &json!("a: cores 17 -> 16"))
    );
}

#[test]
fn a_setting_outside_the_model_is_unknown() {
    let state = Transcript::with_nodes(2)
        .text()
        .replace("SelectType =", "TopologyPlugin = topology/ring\nSelectType =");
    assert_eq!(
        plan_json(&state, &requests(&[("a", "cores: 4, node_count: 2")]))["reason"],
        "not-modelled"
    );
}

#[test]
fn ids_are_estimated_only_beside_gpus_that_slurm_hides() {
    let state = Transcript::default().reservation("old", "n1", "0-3", 2, FOREVER, "");
    for (keys, ids) in [("gpus: 4, cores: 8", "exact"), ("gpus: 6, cores: 12", "estimated")] {
        assert_eq!(placed(&state, &[("a", keys)])["placements"][0]["ids"], ids);
    }
}

#[test]
fn what_depends_on_hidden_ids_is_neither_placed_nor_infeasible() {
    // The later reservation may have the job's two GPUs, or the other two.
    let state = Transcript::default().job("n1", "8", "0-1", 1, HOUR).reservation(
        "later",
        "n1",
        "0-3",
        2,
        (DAY, 2 * DAY),
        "",
    );
    let plan = plan_json(&state.text(), &requests(&[("a", "gpus: 6, cores: 12")]));
    assert_eq!(
        (&plan["status"], &plan["causes"][0]["rule"]),
        (&json!("unknown"), &json!("indices-invisible"))
    );
}

#[test]
fn leaks_are_reported_with_their_remedy() {
    let mut ranged = Transcript::of_release("24.11.5");
    ranged.gres_conf = Some(RANGES);
    let mut unseen = ranged.clone();
    unseen.gres_conf = Some("");
    let untracked = Transcript::default().text().replace(",gres/gpu:h200\n", "\n");
    let count_only = Transcript::default().text().replace("gpu:h200:8(S:0-1)", "gpu:8");
    for (state, enforced, rule, remedy) in [
        (ranged.text(), "no", "gres-lines", "line of its own"),
        (unseen.text(), "unknown", "gres-lines", "line of its own"),
        (untracked, "no", "typed-and-untyped", "Add gres/gpu:h200 to AccountingStorageTRES"),
        (count_only, "no", "gpu-count-only", "Add Type= and Cores="),
    ] {
        let plan = plan_json(&state, &requests(&[("a", "gpus: 2, cores: 4")]));
        assert_eq!(
            (&plan["placements"][0]["enforced"]["gpus"], rules(&plan)[0]),
            (&json!(enforced), rule)
        );
        assert!(plan["warnings"][0]["message"].as_str().unwrap().contains(remedy));
    }
    let sound = placed(&Transcript::of_release("24.11.5"), &[("a", "gpus: 2, cores: 4")]);
    assert_eq!(sound["placements"][0]["enforced"]["gpus"], "yes");
}

#[test]
fn gpus_that_ranged_lines_hide_are_blamed_on_the_lines() {
    let mut state =
        Transcript::of_release("24.11.5").reservation("old", "n1", "0-3", 4, FOREVER, "");
    state.gres_conf = Some(RANGES);
    let plan = plan_json(&state.text(), &requests(&[("a", "gpus: 2, cores: 4")]));
    assert_eq!(
        (&plan["status"], &plan["causes"][0]["rule"]),
        (&json!("unknown"), &json!("gres-lines"))
    );
}

fn applied() -> String {
    Transcript::default()
        .reservation("gw", "n1", "0-7", 4, FOREVER, "Comment=scarve:1 mem=102400")
        .text()
        .replace("carol", "u")
}

#[test]
fn a_reservation_that_meets_its_request_is_kept() {
    let plan =
        plan_json(&applied(), &requests(&[("gw", "gpus: 'h200:4', cores: 8, memory: 100G")]));
    assert_eq!((&plan["commands"], &plan["placements"][0]["existing"]), (&json!([]), &json!(true)));
}

#[test]
fn a_reservation_that_differs_is_an_error_listing_each_difference() {
    let run = plan(
        &applied(),
        &requests(&[("gw", "gpus: 2, cores: 9, memory: 1G, duration: 2h, flags: magnetic")]),
        &[],
    );
    assert_eq!(run.status, 2);
    for key in [
        "gpus: the file asks for 2, and the reservation has h200:4",
        "cores:",
        "memory:",
        "duration:",
        "flags:",
    ] {
        assert!(run.stderr.contains(key), "{}", run.stderr);
    }
}

#[test]
fn a_zero_time_limit_is_unknown() {
    let run = plan(
        &Transcript::default().text(),
        &requests(&[("a", "cores: 1")]),
        &["--time-limit", "0", "--format", "json"],
    );
    assert_eq!((run.status, &run.json()["reason"]), (3, &json!("time-limit")));
}

#[test]
fn now_moves_the_state_past_jobs_that_have_ended() {
    let state = Transcript::default().job("n1", "0-31", "", 1, HOUR).text();
    assert_eq!(
        plan(&state, &requests(&[("a", "cores: 1")]), &["--now", "2027-01-04T10:00"]).status,
        0
    );
}

#[test]
fn a_gpu_near_two_sockets_is_local_to_both() {
    let conf = "$ cat slurm.conf
GresTypes=gpu
SelectType=select/cons_tres
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageTRES=gres/gpu,gres/gpu:a100
DefMemPerCPU=100
NodeName=g1 Sockets=4 CoresPerSocket=4 CpuSpecList=0,1,2,3 RealMemory=64000 Gres=gpu:a100:2
PartitionName=gpu Nodes=g1 Default=YES
$ cat gres.conf
Name=gpu Type=a100 File=/dev/nvidia0 Cores=0-7
Name=gpu Type=a100 File=/dev/nvidia1 Cores=0-7
";
    let file = "reservations: {r: {users: u, cores: 4, gpus: 'a100:2', affinity: local}}";
    let result = plan_json(conf, file);
    assert_eq!(result["status"], "placed", "{result:#}");
}

#[test]
fn cores_are_shared_out_where_two_requests_need_the_same_socket() {
    let state = "slurm: 26.05.5\nnodes:\n  n1: {sockets: 4, cores_per_socket: 24, memory: 900G, \
                 gpus: 'h200:8'}\n";
    let file = requests(&[
        ("a", "gpus: 2, cores: 40, affinity: local"),
        ("b", "gpus: 2, cores: 18, affinity: any"),
        ("c", "gpus: 2, cores: 12, affinity: any"),
        ("d", "gpus: 2, cores: 24, affinity: local"),
    ]);
    let result = plan_json(state, &file);
    assert_eq!(result["status"], "placed", "{result:#}");
}
