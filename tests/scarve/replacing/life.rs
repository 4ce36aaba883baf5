//! A reservation's whole life from one file: sets, comments, pruning, pinning, ending, and
//! finishing what was begun.

use serde_json::{Value, json};

use super::ALWAYS;
use crate::auditing::{audit, finding};
use crate::support::{Run, on_state, plan, plan_json, rules, scarve, strings};
use crate::transcript::{DAY, HOUR, NOW, PERMANENT, Transcript};

fn with(state: &Transcript, file: &str, flags: &[&str]) -> Value {
    plan(&state.text(), file, &[flags, &["--format", "json"]].concat()).json()
}

fn shared() -> Transcript {
    Transcript::with_nodes(4)
        .reservation("ours", "n1", "0-3", 0, ALWAYS, "Comment=ticket 7 scarve:1 set=ml")
        .reservation("theirs", "n2", "0-3", 0, ALWAYS, "Comment=scarve:1 set=physics")
        .reservation("early", "n3", "0-3", 0, ALWAYS, "Comment=scarve:1 mem=1024")
        .reservation("by-hand", "n4", "0-3", 0, ALWAYS, "Comment=set=ml")
}

#[test]
fn a_set_and_a_comment_are_kept_on_the_reservation() {
    let file = "set: ml\nreservations: {a: {users: u, cores: 2, comment: \"Ann's  $job\"}}";
    let result = plan_json(&Transcript::default().text(), file);
    assert!(
        strings(&result["commands"])[0].ends_with(r"Comment='Ann'\''s $job scarve:1 set=ml'"),
        "{result:#}"
    );
    let file = "set: ml\nreservations: {ours: {users: carol, cores: 4, comment: ticket 8}}";
    let update =
        "scontrol update ReservationName=ours Flags=IGNORE_JOBS Comment='ticket 8 scarve:1 set=ml'";
    assert_eq!(with(&shared(), file, &["--replace"])["commands"], json!([update]));
    assert_eq!(
        with(&shared(), "set: ml\nreservations: {ours: {users: carol, cores: 4}}", &[])["kept"],
        json!(["ours"])
    );
    let run = plan(
        &shared().text(),
        "reservations:\n  a: {users: u, cores: 2, comment: scarve:1 mem=1}",
        &[],
    );
    assert_eq!(run.status, 2, "{run:?}");
    assert!(run.stderr.contains("a: comment:"), "{run:?}");
}

#[test]
fn a_reservation_of_another_set_is_never_changed() {
    for top in ["set: ml\n", ""] {
        let run = plan(
            &shared().text(),
            &format!("{top}reservations: {{theirs: {{users: carol, cores: 8}}}}"),
            &["--replace"],
        );
        assert_eq!(run.status, 2, "{run:?}");
        assert!(run.stderr.contains("belongs to the set `physics`"), "{run:?}");
    }
    let exported = on_state(&shared().text(), &["export"], None).stdout;
    assert_eq!(plan_json(&shared().text(), &exported)["commands"], json!([]));
}

#[test]
fn pruning_deletes_only_what_scarve_made_for_the_set() {
    for (file, gone) in [("set: ml\nreservations:", "ours"), ("reservations: {}", "early")] {
        let result = with(&shared(), file, &["--prune"]);
        assert_eq!(result["commands"], json!([format!("scontrol delete ReservationName={gone}")]));
        assert_eq!(result["changes"][0]["by"], "delete");
    }
    assert_eq!(with(&shared(), "set: ml\nreservations:", &["--replace"])["commands"], json!([]));
    let old = Transcript::of_release("22.05.8").reservation("a", "n1", "0-3", 0, ALWAYS, "");
    let result = with(&old, "reservations: {}", &["--prune"]);
    assert_eq!((&result["commands"], rules(&result)), (&json!([]), vec!["no-comments"]));
}

#[test]
fn pruning_names_the_jobs_and_cancels_none() {
    let state = shared()
        .job("n1", "0", "", 1, DAY)
        .job_with("Reservation=ours")
        .pending("Reservation=ours,early");
    let result = with(&state, "set: ml\nreservations:", &["--prune"]);
    let expected = [
        "scontrol update JobId=101 ReservationName=",
        "scontrol update JobId=102 ReservationName=early",
        "scontrol delete ReservationName=ours",
    ];
    assert_eq!(strings(&result["commands"]), expected);
    assert!(result["changes"][0]["notes"].to_string().contains("jobs 101 and 102"), "{result:#}");
    let suspended = state.text().replace("JobState=RUNNING", "JobState=SUSPENDED");
    let result =
        plan(&suspended, "set: ml\nreservations:", &["--prune", "--format", "json"]).json();
    assert_eq!((&result["commands"], rules(&result)), (&json!([]), vec!["job-stays-put"]));
}

#[test]
fn one_diff_has_every_fate() {
    let state = shared().reservation("stale", "n1", "4-5", 0, ALWAYS, "Comment=scarve:1 set=ml");
    let state = state.reservation("same", "n1", "6-7", 0, ALWAYS, "Comment=scarve:1 set=ml").text();
    let file = "set: ml\nreservations:\n  ours: {users: bob, cores: 4}\n  same: {users: carol, \
                cores: 2}\n  new: {users: u, cores: 2}\n  past: {users: u, cores: 2, nodes: gone, \
                start: 2020-01-01, duration: 2d}";
    let run = plan(&state, file, &["--replace", "--prune", "--detailed-exit-code"]);
    assert!(
        run.prose().contains("+ create new ~ change ours - delete stale keep same ended past"),
        "{run:?}"
    );
    assert_eq!(run.status, 4);
    let settled = "set: ml\nreservations: {ours: {users: carol, cores: 4}}";
    assert_eq!(plan(&shared().text(), settled, &["--prune", "--detailed-exit-code"]).status, 0);
    assert_eq!(
        plan(&state, "reservations: {a: {users: u, cores: 99}}", &["--detailed-exit-code"]).status,
        1
    );
}

#[test]
fn a_relative_entry_has_ended_if_the_accounting_says_so() {
    let file = "reservations: {a: {users: u, cores: 2, duration: 2d}}";
    let unknown = plan_json(&Transcript::default().text(), file);
    assert!(unknown["created"] == json!(["a"]), "{unknown:#}");
    assert!(unknown["notes"][0].as_str().unwrap().contains("--pin"), "{unknown:#}");
    let recorded = |rows: &[(i64, i64)]| {
        let rows: String = rows
            .iter()
            .map(|(start, end)| format!("test|a|{}|{}\n", NOW + start, NOW + end))
            .collect();
        let header =
            "$ sacctmgr -P show reservation start=2000-01-01\nCluster|Name|TimeStart|TimeEnd";
        format!("{header}\n{rows}{}", Transcript::default().text())
    };
    let ran_out = recorded(&[(-3 * DAY, -2 * DAY), (-2 * DAY, -DAY)]);
    let result = plan_json(&ran_out, file);
    assert_eq!((&result["ended"], &result["commands"]), (&json!(["a"]), &json!([])));
    assert!(finding(&audit(&ran_out, Some(file)), "drift").is_none());
    let deleted_early = plan_json(&recorded(&[(-3 * DAY, -2 * DAY)]), file);
    assert_eq!((&deleted_early["created"], &deleted_early["notes"]), (&json!(["a"]), &json!([])));
}

fn pinned(state: &str, file: &str) -> (Run, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("requests.yaml");
    std::fs::write(&path, file).unwrap();
    let run = Run::of(scarve().arg("plan").arg(&path).args(["--state", "-", "--pin"]), state);
    (run, std::fs::read_to_string(path).unwrap())
}

#[test]
fn pinning_changes_only_the_relative_times() {
    let file = "# Zoë's file\nreservations:\n  a:   # first\n    users: [u]\n    cores: 2\n    \
                start: 'now+1day'  # soon\n    duration: 2d\n\n  b: {users: u, cores: 2, end: \
                tomorrow}\n  c:\n    users: u\n    duration: 1h # short\n    cores: 2 # two\n  # \
                for good\n  d: {users: u, cores: 2}\n";
    let expected = file
        .replace("'now+1day'", "2027-01-05T08:00:00+00:00")
        .replace("tomorrow", "2027-01-05T00:00:00+00:00, start: 2027-01-04T08:00:00+00:00")
        .replace("# two", "# two\n    start: 2027-01-04T08:00:00+00:00");
    let state = Transcript::default().text();
    let (run, written) = pinned(&state, file);
    assert_eq!((run.status, &written), (0, &expected), "{run:?}");
    assert_eq!(pinned(&state, &written).1, expected);
    assert_eq!(pinned(&state, &file.replace('\n', "\r\n")).1, expected.replace('\n', "\r\n"));
    let later =
        plan(&state, &written, &["--now", "2027-01-05T09:00", "--replace", "--format", "json"])
            .json();
    assert_eq!((&later["ended"], &later["created"]), (&json!(["b", "c"]), &json!(["a", "d"])));
}

#[test]
fn pinning_takes_the_times_of_what_exists() {
    let state = Transcript::default()
        .reservation("a", "n1", "0-1", 0, (20 - HOUR, HOUR), "Comment=scarve:1")
        .text();
    let (_, written) = pinned(&state, "reservations: {a: {users: carol, cores: 2, duration: 2h}}");
    assert!(written.contains("start: 2027-01-04T07:00:00+00:00"), "{written}");
    assert_eq!(plan_json(&state, &written)["kept"], json!(["a"]));
}

#[test]
fn a_repair_is_the_users_own_file() {
    let file = "set: ml # ours\nreservations:\n  # the big one\n  a:\n    users: u\n    \
                cores: 40  # \
         all\n  b: {users: u, cores: 1}\n";
    let result = plan_json(&Transcript::default().text(), file);
    let repaired: Vec<_> = result["repairs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| one["requests_yaml"].as_str().unwrap())
        .collect();
    assert!(repaired.contains(&file.replace("40", "31").as_str()), "{repaired:#?}");
    assert!(repaired.iter().all(|text| text.starts_with("set: ml # ours")), "{repaired:#?}");
}

#[test]
fn remains_are_reported_and_cleared_without_a_flag() {
    let state =
        Transcript::default().reservation("scarve-hold-1", "n1", "0-31", 0, ALWAYS, "").text();
    let state = state.replace("Users=carol", "Users=root");
    assert_eq!(finding(&audit(&state, None), "unfinished-change").unwrap()["severity"], "warning");
    let result = plan_json(&state, "reservations: {a: {users: u, cores: 2}}");
    assert_eq!(result["commands"][0], "scontrol delete ReservationName=scarve-hold-1");
    assert_eq!(result["created"], json!(["a"]));

    let begun = Transcript::default().reservation(
        "a",
        "n1",
        "0-1",
        0,
        ALWAYS,
        "Comment=scarve:1 state=unfinished",
    );
    let result = with(&begun, "reservations: {a: {users: carol, cores: 2, flags: magnetic}}", &[]);
    assert_eq!(
        result["commands"],
        json!(["scontrol update ReservationName=a Flags=IGNORE_JOBS,MAGNETIC Comment=scarve:1"])
    );
}

#[test]
fn a_stand_in_that_is_not_yet_in_force_gives_way() {
    let state = Transcript::default()
        .reservation("gw", "n1", "0-3", 0, (-HOUR, PERMANENT - NOW - HOUR), "Comment=scarve:1")
        .reservation(
            "scarve-new-gw",
            "n1",
            "0-7",
            0,
            (PERMANENT - NOW - HOUR, PERMANENT - NOW),
            "Comment=scarve:1",
        );
    let result = with(&state, "reservations: {gw: {users: carol, cores: 4}}", &[]);
    assert_eq!(result["commands"], json!(["scontrol delete ReservationName=scarve-new-gw"]));
}

#[test]
fn purge_comp_is_not_permanent() {
    let result = plan_json(
        &Transcript::default().text(),
        "reservations: {a: {users: u, cores: 2, flags: purge_comp}}",
    );
    assert_eq!(rules(&result), ["purge-comp"]);
    let state =
        Transcript::default().reservation("a", "n1", "0-1", 0, ALWAYS, "PURGE_COMP=00:05:00");
    assert!(finding(&audit(&state.text(), None), "purge-comp").is_some());
}
