//! Reading through `scontrol`, with a stand-in for it.

use crate::support::{Run, fake_scontrol, repository, scarve};

/// Prints the output of its own command line from a transcript.
fn replay(transcript: &str) -> String {
    let file = repository(transcript);
    format!(
        r#"awk -v asked="$ ${{0##*/}} $*" '/^\$ /{{ on = $0 == asked; next }} on' '{}'"#,
        file.display()
    )
}

/// Runs scarve on the recorded site, with these scripts for the other clients.
fn on_site(clients: &[(&str, &str)], arguments: &[&str], stdin: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    for (name, body) in clients {
        fake_scontrol(folder.path(), body);
        std::fs::rename(folder.path().join("scontrol"), folder.path().join(name)).unwrap();
    }
    Run::of(
        scarve().args(arguments).env("PATH", fake_scontrol(folder.path(), &replay(SITE))),
        stdin,
    )
}

const SITE: &str = "tests/data/sites/26.05.txt";
/// Knows alice and bob.
const SQUEUE: &str = r#"echo "${3#--user=}" | tr , '\n' |
    grep -vx 'alice\|bob' | sed 's/^/squeue: error: Invalid user: /' >&2"#;

fn with_scontrol(body: &str, arguments: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    Run::of(
        scarve()
            .args(arguments)
            .env("PATH", fake_scontrol(folder.path(), body))
            .env("TZ", "Asia/Tokyo"),
        "",
    )
}

#[test]
fn a_snapshot_reads_back_as_the_cluster_that_answered() {
    let snapshot = with_scontrol(&replay("examples/cluster.txt"), &["snapshot"]);
    assert!(snapshot.stdout.starts_with("$ export TZ=Asia/Tokyo\n"), "{snapshot:?}");
    assert_eq!(crate::reading::shown(&snapshot.stdout)["totals"]["gpus"], 32);
}

#[test]
fn a_missing_scontrol_is_named() {
    let run = Run::of(scarve().arg("show").env("PATH", "/nonexistent"), "");
    assert_eq!(run.status, 2, "{run:?}");
    assert!(run.stderr.contains("scontrol is not on PATH"), "{run:?}");
    assert!(run.stderr.contains("--state"), "{run:?}");
}

#[test]
fn a_failing_scontrol_is_quoted_and_nothing_is_overwritten() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "earlier").unwrap();
    let run = with_scontrol(
        "echo 'Unable to contact slurm controller' >&2; exit 1",
        &["snapshot", "-o", file.path().to_str().unwrap()],
    );
    assert_eq!(run.status, 2, "{run:?}");
    assert!(
        run.stderr.contains("scontrol show config: failed (exit status: 1): Unable to contact"),
        "{run:?}"
    );
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "earlier");
}

#[test]
fn a_hanging_scontrol_is_given_up_on() {
    let run = with_scontrol("exec sleep 600", &["show", "--time-limit", "0.2"]);
    assert_eq!(run.status, 2, "{run:?}");
    assert!(run.stderr.contains("no answer within the time limit"), "{run:?}");
}

#[test]
fn a_snapshot_does_without_a_sacctmgr_that_does_not_answer() {
    let snapshot =
        |body: &str| on_site(&[("sacctmgr", body)], &["snapshot", "--time-limit", "5"], "");
    assert!(snapshot(&replay(SITE)).stdout.contains("lab|ml|carol|"));
    let cut = format!("{} | head -n 4; exit 1", replay(SITE));
    for body in ["exit 1", "exec sleep 600", "echo 'Account|User|MaxTRES'; echo 'ml|bob|?'", &cut] {
        let run = snapshot(body);
        assert_eq!(run.status, 0, "{run:?}");
        assert!(!run.stdout.contains("sacctmgr"), "{run:?}");
        assert!(!run.stderr.contains("accounting"), "{run:?}");
    }
}

#[test]
fn a_name_is_absent_only_by_a_source_that_knows_the_clusters_users() {
    let users = "echo alice:x:1:7::; echo bob:x:2:8::";
    let knowing = format!(
        r#"case "$2 $3" in passwd*) {users} ;; 'group staff') echo staff:x:7: ;;
           'group void') echo void:x:9: ;; *) exit 2 ;; esac"#
    );
    for (squeue, getent, owners, cause) in [
        (SQUEUE, "exit 2", "users: dave", "there is no user `dave`"),
        ("exit 1", "exit 2", "users: dave", ""),
        (&SQUEUE.replace("alice", "zoe"), "exit 2", "users: dave", ""),
        (SQUEUE, &knowing, "groups: staf", "there is no group `staf`"),
        (SQUEUE, &knowing, "groups: void", "nobody is in `void`"),
        (SQUEUE, &knowing, "groups: staff", ""),
        (SQUEUE, "exit 2", "groups: staf", ""),
    ] {
        let clients =
            [("squeue", squeue), ("getent", getent), ("sacctmgr", "exit 1"), ("sacct", "exit 0")];
        let run = on_site(
            &clients,
            &["plan", "-"],
            &format!("reservations: {{r: {{cores: 1, {owners}}}}}"),
        );
        assert!((run.status == 2) != cause.is_empty(), "{owners}: {run:?}");
        assert!(run.stderr.contains(cause), "{owners}: {run:?}");
    }
}
