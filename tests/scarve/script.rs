//! The script's guards, against a stand-in for `scontrol`. Its happy path is tested on real Slurm.

use std::process::Command;

use crate::support::{Run, fake_scontrol, plan};
use crate::transcript::{DAY, HOUR, Transcript, requests};

/// Logs each call. `answers` are `case` branches that come before the defaults.
fn run(script: &str, answers: &str) -> (Run, String) {
    let folder = tempfile::tempdir().unwrap();
    let defaults = r#"'show config') echo 'ClusterName = test' ;; 'show hostnames'*) echo "$3" ;;"#;
    let path = fake_scontrol(
        folder.path(),
        &format!("printf '%s\\n' \"$*\" >>calls\ncase \"$*\" in\n{answers}\n{defaults}\nesac"),
    );
    let run =
        Run::of(Command::new("sh").arg("-s").current_dir(folder.path()).env("PATH", path), script);
    assert!(!folder.path().join("pwned").exists());
    (run, std::fs::read_to_string(folder.path().join("calls")).unwrap_or_default())
}

fn script(state: &str, each: &[(&str, &str)]) -> String {
    plan(state, &requests(each), &["--format", "script"]).stdout
}

fn one_request() -> String {
    script(&Transcript::default().text(), &[("a", "gpus: 2, cores: 4")])
}

const HELD: &str =
    "Nodes=n1 CoreCnt=4 EndTime=4102358400 TRES=cpu=4,gres/gpu:h200=2 NodeName=n1 CoreIDs=0-3";

fn reading_back(held: &str) -> String {
    format!("'-d show reservation a') echo '{held}' ;;")
}

#[test]
fn nothing_is_created_on_another_cluster_or_over_a_new_reservation() {
    for (answers, expected) in [
        ("'show config') echo 'ClusterName = other' ;;", "this plan is for the cluster test"),
        ("'-o show reservations') echo 'ReservationName=a Nodes=n9' ;;", "the name is taken"),
        (
            "'-o show reservations') echo 'ReservationName=new Nodes=n1' ;;",
            "has appeared on the planned nodes",
        ),
        ("'-o show reservations') exit 1 ;;", "cannot list the reservations"),
    ] {
        let (run, calls) = run(&one_request(), answers);
        assert_eq!(run.status, 1, "{run:?}");
        assert!(run.stderr.contains(expected), "{run:?}");
        assert!(!calls.contains("create"), "{run:?}");
        assert!(!calls.contains("delete"), "{run:?}");
    }
}

#[test]
fn nothing_is_created_once_a_start_has_passed() {
    let long_ago = Transcript::default().text().replace("2027-01-04T08", "2020-01-04T08");
    let (run, calls) = run(&script(&long_ago, &[("a", "cores: 4, start: now+1d")]), "");
    assert_eq!(run.status, 1, "{run:?}");
    assert!(run.stderr.contains("the plan expired"), "{run:?}");
    assert!(!calls.contains("create"), "{run:?}");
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
        assert_eq!(run.status, 1, "{wrong}: {run:?}");
        assert!(calls.contains("\ndelete ReservationName=a\n"), "{wrong}: {run:?}");
    }
}

#[test]
fn the_last_words_come_from_the_controller() {
    let listing =
        "'-o show reservations') ! grep -q ^create calls || echo 'ReservationName=a Nodes=n1' ;;";
    for refused in ["delete", "create"] {
        let (run, _) = run(&one_request(), &format!("{refused}*) exit 1 ;;\n{listing}"));
        assert!(run.stderr.contains("ReservationName=a is there Nodes=n1"), "{run:?}");
        assert!(!run.stderr.contains("nothing was left"), "{run:?}");
    }
    let (run, _) = run(
        &one_request(),
        "create*) exit 1 ;;\n'-o show reservations') ! grep -q ^create calls ;;",
    );
    assert!(run.stderr.contains("it is not known how far this got"), "{run:?}");
}

#[test]
fn a_name_with_spaces_is_one_name() {
    let state =
        Transcript::default().reservation("a b", "n1", "28-31", 0, (-HOUR, HOUR), "").text();
    let script = script(&state, &[("a", "gpus: 2, cores: 4")]);
    let listing = |name: &str| {
        let listed = format!("'-o show reservations') echo 'ReservationName={name} Nodes=n1' ;;");
        run(&script, &format!("{listed}\n{}", reading_back(HELD))).0
    };
    let known = listing("a b");
    assert_eq!(known.status, 0, "{known:?}");
    let newcomer = listing("a c");
    assert!(newcomer.stderr.contains("ReservationName=a c has appeared"), "{newcomer:?}");
}

#[test]
fn the_checks_work_on_ten_thousand_nodes() {
    let state = Transcript::with_nodes(10_000).text();
    let answers = "'show hostnames n[1-10000]') seq -f n%g 10000 ;;\n'-d show reservation a') \
                   echo 'Nodes=n[1-10000] CoreCnt=40000 EndTime=4102358400 \
                   TRES=gres/gpu:h200=20000'; seq -f ' NodeName=n%g CoreIDs=0-3' 9999; echo \" \
                   NodeName=n10000 CoreIDs=$LAST\" ;;";
    let script = plan(
        &state,
        &requests(&[("a", "gpus: 2, cores: 4, node_count: 10000")]),
        &["--format", "script", "--time-limit", "600"],
    );
    let outcome = |last: &str, more: &str| {
        run(&script.stdout, &format!("{}\n{more}", answers.replace("$LAST", last))).0
    };
    assert_eq!(outcome("0-3", "").status, 0);
    assert!(outcome("0-1,16-17", "").stderr.contains("2+2 by socket on n10000"));
    let newcomer = "'-o show reservations') echo 'ReservationName=new Nodes=n9999' ;;";
    assert!(outcome("0-3", newcomer).stderr.contains("has appeared on the planned nodes"));
}

#[test]
fn an_older_release_does_not_get_a_gpu_that_was_taken_since() {
    let script = script(&Transcript::of_release("24.11.5").text(), &[("a", "gpus: 2, cores: 4")]);
    let node = |ids: &str| {
        format!(
            "'-d show node n1') printf 'NodeName=n1 A=b\\n   GresUsed=gpu:h200:2(IDX:{ids})\\n' \
             ;;\n{}",
            reading_back(HELD)
        )
    };
    assert_eq!(run(&script, &node("2-3,7")).0.status, 0);
    assert!(run(&script, &node("1,5")).0.stderr.contains("a job has taken GPU 1 of n1"));
}

#[test]
fn an_interrupt_undoes_what_was_made() {
    let two =
        script(&Transcript::default().text(), &[("a", "gpus: 2, cores: 4"), ("b", "cores: 4")]);
    let (run, calls) = run(&two, &format!("create*) kill -TERM $PPID ;;\n{}", reading_back(HELD)));
    assert!(run.stderr.contains("interrupted"), "{run:?}");
    assert!(calls.contains("\ndelete ReservationName=a\n"), "{run:?}");
}

#[test]
fn names_from_the_state_stay_text() {
    let nasty = "x'\"$(touch${IFS}pwned)`touch${IFS}pwned`;";
    // Decades ahead, because the script compares the plan's times with the real clock.
    let state = Transcript::default()
        .reservation(nasty, "n1", "", 0, (20_000 * DAY, 20_001 * DAY), "MAINT")
        .text();
    let state = state
        .replace("PartitionName=gpu", &format!("PartitionName={nasty}"))
        .replace("= test", &format!("= {nasty}"));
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
    let text = script(
        &Transcript::default().text(),
        &[("a", "cores: 4, flags: magnetic"), ("b", "cores: 4")],
    );
    assert!(text.find("MAGNETIC") > text.rfind("read_back "));
}
