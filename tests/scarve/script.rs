//! The script's guards, against a stand-in for `scontrol`. Its happy path is tested on real Slurm.

use std::process::Command;

use crate::support::{Run, fake_scontrol, plan};
use crate::transcript::{DAY, Transcript, requests};

/// Logs each call. `answers` are `case` branches that come before the defaults.
fn run(script: &str, answers: &str) -> (Run, String) {
    let folder = tempfile::tempdir().unwrap();
    let defaults = r#"'show config') echo 'ClusterName = test' ;; 'show hostnames'*) echo "$3" ;;"#;
    let path = fake_scontrol(
        folder.path(),
        &format!("printf '%s\\n' \"$*\" >>calls\ncase \"$*\" in\n{answers}\n{defaults}\nesac"),
    );
    let run = Run::of(Command::new("sh").arg("-s").current_dir(folder.path()).env("PATH", path), script);
    assert!(!folder.path().join("pwned").exists());
    (run, std::fs::read_to_string(folder.path().join("calls")).unwrap_or_default())
}

fn script(state: &str, each: &[(&str, &str)]) -> String {
    plan(state, &requests(each), &["--format", "script"]).stdout
}

fn one_request() -> String {
    script(&Transcript::default().text(), &[("a", "gpus: 2, cores: 4")])
}

const HELD: &str = "Nodes=n1 CoreCnt=4 EndTime=4102358400 TRES=cpu=4,gres/gpu:h200=2 NodeName=n1 CoreIDs=0-3";

fn reading_back(held: &str) -> String {
    format!("'-d show reservation a') echo '{held}' ;;")
}

#[test]
fn nothing_is_created_on_another_cluster_or_over_a_new_reservation() {
    for (answers, expected) in [
        ("'show config') echo 'ClusterName = other' ;;", "this plan is for the cluster test"),
        ("'-o show reservations') echo 'ReservationName=a Nodes=n9' ;;", "the name is taken"),
        ("'-o show reservations') echo 'ReservationName=new Nodes=n1' ;;", "has appeared on the planned nodes"),
        ("'-o show reservations') exit 1 ;;", "cannot list the reservations"),
    ] {
        let (run, calls) = run(&one_request(), answers);
        assert!(
            run.status == 1 && run.stderr.contains(expected) && !calls.contains("create") && !calls.contains("delete"),
            "{run:?}"
        );
    }
}

#[test]
fn nothing_is_created_once_a_start_has_passed() {
    let long_ago = Transcript::default().text().replace("2027-01-04T08", "2020-01-04T08");
    let (run, calls) = run(&script(&long_ago, &[("a", "cores: 4, start: now+1d")]), "");
    assert!(run.status == 1 && run.stderr.contains("the plan expired") && !calls.contains("create"), "{run:?}");
}

#[test]
fn each_difference_in_the_read_back_undoes_the_create() {
    assert_eq!(run(&one_request(), &reading_back(HELD)).0.status, 0);
    assert_eq!(run(&one_request(), &reading_back(&HELD.replace("0-3", "(null)"))).0.status, 0);
    for (right, wrong) in [
        ("Nodes=n1", "Nodes=n2"),
        ("Cnt=4", "Cnt=40"),
        ("=4102358400", "=1830585600"),
        ("h200=2", "h200=20"),
        ("0-3", "0-1,16-17"),
    ] {
        let (run, calls) = run(&one_request(), &reading_back(&HELD.replace(right, wrong)));
        assert!(run.status == 1 && calls.ends_with("delete ReservationName=a\n"), "{wrong}: {run:?}");
    }
}

#[test]
fn what_cannot_be_deleted_is_named() {
    let (run, _) = run(&one_request(), "delete*) exit 1 ;;");
    assert!(run.stderr.contains("these remain: ReservationName=a"), "{run:?}");
}

#[test]
fn an_interrupt_undoes_what_was_made() {
    let two = script(&Transcript::default().text(), &[("a", "gpus: 2, cores: 4"), ("b", "cores: 4")]);
    let (run, calls) = run(&two, &format!("create*) kill -TERM $PPID ;;\n{}", reading_back(HELD)));
    assert!(run.stderr.contains("interrupted") && calls.ends_with("delete ReservationName=a\n"), "{run:?}");
}

#[test]
fn names_from_the_state_stay_text() {
    let nasty = "x'\"$(touch${IFS}pwned)`touch${IFS}pwned`;";
    // Decades ahead, because the script compares the plan's times with the real clock.
    let state = Transcript::default().reservation(nasty, "n1", "", 0, (20_000 * DAY, 20_001 * DAY), "MAINT").text();
    let state =
        state.replace("PartitionName=gpu", &format!("PartitionName={nasty}")).replace("= test", &format!("= {nasty}"));
    let answers = format!("'show config') cat <<'END'\nClusterName = {nasty}\nEND\n;;");
    let (_, calls) = run(&script(&state, &[("a", "cores: 4")]), &answers);
    assert!(calls.contains(&format!(" Partition={nasty} ")), "{calls}");
}

#[test]
fn a_script_for_a_no_fails_without_calling_scontrol() {
    let (run, calls) = run(&script(&Transcript::default().text(), &[("a", "cores: 99")]), "");
    assert_eq!((run.status, calls.as_str()), (1, ""));
}

#[test]
fn magnetic_is_added_last() {
    let text = script(&Transcript::default().text(), &[("a", "cores: 4, flags: magnetic"), ("b", "cores: 4")]);
    assert!(text.find("MAGNETIC") > text.rfind("read_back "));
}
