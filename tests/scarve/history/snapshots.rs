//! A history in a snapshot, and from stand-ins for the live clients.

use serde_json::Value;

use super::run;
use crate::support::{Run, fake_scontrol, read, repository, scarve};

/// Also returns the lines with which `sacct` and `sacctmgr` were run.
fn live(arguments: &[&str], sacct: &str) -> (Run, String) {
    let folder = tempfile::tempdir().unwrap();
    let [history, state] =
        ["history", "cluster"].map(|name| repository(&format!("examples/{name}.txt")));
    let log = format!("echo \"${{0##*/}} $*\" >>'{}/asked'", folder.path().display());
    let sacct = sacct.replace("HISTORY", &history.display().to_string());
    let sacctmgr = format!(
        "case $* in *NodeNames) grep -A9 '^Name|' '{}' ;; *) exit 1 ;; esac",
        history.display()
    );
    for (name, body) in [("sacct", sacct), ("sacctmgr", sacctmgr)] {
        fake_scontrol(folder.path(), &format!("{log}\n{body}"));
        std::fs::rename(folder.path().join("scontrol"), folder.path().join(name)).unwrap();
    }
    let scontrol = format!(
        r#"awk -v asked="$ scontrol $*" '/^\$ /{{ on = $0 == asked; next }} on' '{}'"#,
        state.display()
    );
    let path = fake_scontrol(folder.path(), &scontrol);
    let result = Run::of(scarve().args(arguments).env("PATH", path), "");
    (result, std::fs::read_to_string(folder.path().join("asked")).unwrap_or_default())
}

const SACCT: &str = "grep '^[J0-9]' 'HISTORY'";

fn on(state: &str, command: &str) -> Value {
    run(&format!("{command} --state state --format json"), &[("state", state)]).json()
}

fn from_files(command: &str) -> Value {
    let files = ["cluster", "history"].map(|name| read(&format!("examples/{name}.txt")));
    let files = [("state", files[0].as_str()), ("history", files[1].as_str())];
    run(&format!("{command} --state state --history history --format json"), &files).json()
}

#[test]
fn a_snapshot_keeps_the_history_that_the_clients_gave() {
    let (snapshot, asked) = live(&["snapshot", "--history", "2d"], SACCT);
    assert!(asked.contains("sacct -aXDP --noconvert -S now-172800seconds -E now"), "{asked}");
    assert!(asked.contains("sacctmgr -P show reservation start=now-172800seconds"), "{asked}");
    assert_eq!(on(&snapshot.stdout, "usage")["totals"], from_files("usage")["totals"]);
    assert_eq!(on(&snapshot.stdout, "replay")["baseline"], from_files("replay")["baseline"]);
}

#[test]
fn with_no_file_the_last_month_is_asked_for() {
    let (usage, asked) = live(&["usage", "--format", "json"], SACCT);
    assert!(asked.contains("-S now-2592000seconds"), "{asked}");
    assert_eq!(usage.json()["totals"]["jobs"], 324);
    let (refusal, _) = live(&["usage"], "echo 'Slurm accounting storage is disabled' >&2; exit 1");
    assert_eq!(refusal.status, 2);
    assert!(refusal.stderr.contains("storage is disabled"), "{refusal:?}");
}

#[test]
fn an_anonymized_history_has_no_name_and_the_same_figures() {
    let history = read("examples/history.txt")
        .replace("serving", "llmgw_serving")
        .replace("|carol|", "|zoe|");
    let files = [("state", read("examples/cluster.txt")), ("history", history)];
    let files = files.each_ref().map(|(name, text)| (*name, text.as_str()));
    let hidden = run("snapshot --anonymize --state state --history history", &files).stdout;
    for name in ["alice", "bob", "zoe", "llmgw", "physics"] {
        assert!(!hidden.contains(name), "{name}");
    }
    let again = run("snapshot --anonymize --state state", &[("state", &hidden)]).stdout;
    for state in [hidden, again] {
        let usage = on(&state, "usage");
        let expected = from_files("usage");
        assert_eq!(usage["totals"], expected["totals"]);
        assert_eq!(
            usage["reservations"][0]["idle_gpu_hours"],
            expected["reservations"][0]["idle_gpu_hours"]
        );
    }
}
