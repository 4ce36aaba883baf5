//! What a plan does about each release's own faults. `real_slurm` runs such plans on the releases.

use serde_json::Value;

use crate::auditing::{audit, finding};
use crate::support::{explain_json, items, numbers, plan, plan_json, rules, strings};
use crate::transcript::{DAY, HOUR, NOW, PERMANENT, Transcript, requests};

const GATEWAY: (&str, &str) = ("gw", "gpus: 'h200:2', cores: 8");

fn planned(cluster: &Transcript, request: (&str, &str)) -> Value {
    let result = plan_json(&cluster.text(), &requests(&[request]));
    assert_eq!(result["status"], "placed", "{result:#}");
    result
}

fn commands(result: &Value) -> String {
    strings(&result["commands"]).join("\n")
}

#[test]
fn each_verified_series_holds_gpus_without_a_caveat() {
    for release in ["23.11.11", "24.05.8", "24.11.5", "25.05.8", "25.11.7", "26.05.5"] {
        let result = planned(&Transcript::of_release(release), GATEWAY);
        assert!(!rules(&result).contains(&"unverified-release"), "{release}");
        assert_eq!(items(&result["placements"])[0]["enforced"]["gpus"], "yes", "{result:#}");
    }
}

#[test]
fn a_newer_release_gets_the_newest_rules_and_a_warning() {
    let newer = planned(&Transcript::of_release("27.11.1"), GATEWAY);
    assert_eq!(commands(&newer), commands(&planned(&Transcript::default(), GATEWAY)));
    assert!(newer["warnings"].to_string().contains("27.11.1 is newer"), "{newer:#}");
}

#[test]
fn a_crash_of_scontrol_is_avoided_or_read_past() {
    let early = Transcript::of_release("23.11.4").with(|cluster| cluster.nodes = 2);
    assert!(!commands(&planned(&early, GATEWAY)).contains("TRESPerNode"));
    let two = commands(&planned(&early, ("gw", "gpus: 'h200:2', cores: 8, node_count: 2")));
    assert!(
        two.contains("TRESPerNode=") && two.contains("|| scontrol show reservation gw"),
        "{two}"
    );
}

#[test]
fn cores_are_written_as_a_total_where_the_release_reads_them_so() {
    for (release, cores) in [("23.11.11", 16), ("24.05.1", 16), ("24.05.2", 8)] {
        let cluster = Transcript::of_release(release).with(|cluster| cluster.nodes = 2);
        let two = commands(&planned(&cluster, ("gw", "gpus: 'h200:4', cores: 8, node_count: 2")));
        assert!(two.contains(&format!("CoreCnt={cores}")), "{release}: {two}");
    }
}

#[test]
fn a_running_jobs_gpu_is_not_reserved_where_the_pick_would_take_it() {
    let cluster = Transcript::of_release("23.11.11")
        .job("n1", "0", "0", 1000, DAY)
        .job("n1", "16-17", "4", 1000, DAY);
    let result = planned(&cluster, GATEWAY);
    let gpus = numbers(&result["placements"][0]["gpu_ids"]);
    assert!(gpus.len() == 2 && !gpus.contains(&0) && !gpus.contains(&4), "{result:#}");
    assert!(commands(&result).contains("Users=root"), "a placeholder steers it: {result:#}");
}

#[test]
fn maintenance_is_crossed_by_an_update_where_it_refuses_a_create() {
    for (release, crosses) in [("23.11.11", true), ("24.05.3", true), ("24.05.4", false)] {
        let window = (10 * DAY, 10 * DAY + HOUR);
        let cluster =
            Transcript::of_release(release).reservation("down", "n1", "", 0, window, "MAINT");
        let all = commands(&planned(&cluster, ("gw", "cores: 8")));
        assert_eq!(all.contains("update ReservationName=gw EndTime="), crosses, "{release}: {all}");
    }
}

#[test]
fn a_recurrence_crosses_maintenance_where_no_update_can_add_it() {
    let window = (10 * DAY, 11 * DAY);
    let cluster =
        Transcript::of_release("23.11.11").reservation("down", "n1", "", 0, window, "MAINT");
    let nightly = ("night", "cores: 8, start: now+12hours, duration: 3h, recur: daily");
    let all = commands(&planned(&cluster, nightly));
    let (create, update) = all.split_once('\n').unwrap();
    assert!(create.contains(&format!("StartTime=uts{}", NOW + 11 * DAY + 12 * HOUR)), "{all}");
    assert!(create.contains("DAILY") && !update.contains("DAILY"), "{all}");
}

#[test]
fn a_replacement_raises_no_fence_where_that_would_refuse_it() {
    let span = (-HOUR, PERMANENT - NOW);
    let cluster = Transcript::of_release("23.11.11").reservation(
        "gw",
        "n1",
        "0-7",
        2,
        span,
        "Comment=scarve:1",
    );
    let file = "reservations: {gw: {users: carol, gpus: 'h200:4', cores: 12}}";
    let result = plan(&cluster.text(), file, &["--replace", "--format=json"]).json();
    assert_eq!(result["status"], "placed", "{result:#}");
    assert!(!commands(&result).contains("OVERLAP"), "{}", commands(&result));
}

#[test]
fn access_by_qos_is_an_unknown_key_before_25_11() {
    let line = "scontrol create reservation Users=u Nodes=n1 QOS=normal Start=now Duration=60";
    let error =
        |release| explain_json(&Transcript::of_release(release).text(), line)["error"].clone();
    assert!(error("25.05.8").to_string().contains("Unknown parameter QOS=normal"));
    assert_eq!(error("25.11.0"), Value::Null);
}

/// `gw` on n1, which lasts for good and has a pending job.
fn gateway_with_a_job(release: &'static str) -> String {
    let always = (-HOUR, PERMANENT - NOW);
    Transcript::of_release(release)
        .reservation("gw", "n1", "0-7", 2, always, "Comment=scarve:1")
        .pending("Reservation=gw")
        .text()
}

#[test]
fn early_23_11_refuses_every_update_under_jobs() {
    let file = "reservations: {gw: {users: [carol, bob], cores: 8, gpus: 2}}";
    for (release, verdict, status) in [("23.11.4", "refused", 3), ("23.11.5", "accepted", 0)] {
        let state = gateway_with_a_job(release);
        for change in ["Users+=bob", "Comment=new"] {
            let line = format!("scontrol update ReservationName=gw {change}");
            assert_eq!(explain_json(&state, &line)["verdict"], verdict, "{release}: {line}");
        }
        let run = plan(&state, file, &["--replace"]);
        assert_eq!(run.status, status, "{run:?}");
        assert_eq!(run.stdout.contains("23.11.5 or later"), status == 3, "{run:?}");
    }
}

#[test]
fn an_audit_says_that_early_23_11_refuses_its_update() {
    for (release, is_refused) in [("23.11.4", true), ("23.11.5", false)] {
        let state = Transcript::of_release(release)
            .reservation("gw", "n1", "0-7", 2, (-360 * DAY, 5 * DAY), "")
            .pending("Reservation=gw");
        let result = audit(&state.text(), None);
        let fix = finding(&result, "infinite-is-a-year").unwrap()["fixes"][0].to_string();
        assert!(fix.contains("scontrol update ReservationName=gw"), "{fix}");
        assert_eq!(fix.contains("refuses this until gw has no running"), is_refused, "{fix}");
    }
}

#[test]
fn a_list_that_denies_survives_an_edit_from_24_05_4() {
    for (release, turns) in [("24.05.3", true), ("24.05.4", false)] {
        let state = Transcript::of_release(release).reservation("r", "n1", "", 0, (0, DAY), "");
        let state = state.text().replace("Users=carol", "Users=-alice,-bob");
        let said = explain_json(&state, "scontrol update ReservationName=r Users+=alice");
        assert_eq!(said.to_string().contains("forgets that the list denies"), turns, "{said:#}");
    }
}
