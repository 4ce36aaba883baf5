//! Reading through `scontrol`, with a stand-in for it.

use crate::support::{Run, fake_scontrol, repository, scarve};

fn with_scontrol(body: &str, arguments: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    Run::of(scarve().args(arguments).env("PATH", fake_scontrol(folder.path(), body)).env("TZ", "Asia/Tokyo"), "")
}

#[test]
fn a_snapshot_reads_back_as_the_cluster_that_answered() {
    let recorded = repository("examples/cluster.txt");
    let replay =
        format!(r#"awk -v asked="$ scontrol $*" '/^\$ /{{ on = $0 == asked; next }} on' '{}'"#, recorded.display());
    let snapshot = with_scontrol(&replay, &["snapshot"]);
    assert!(snapshot.stdout.starts_with("$ export TZ=Asia/Tokyo\n"), "{snapshot:?}");
    assert_eq!(crate::reading::shown(&snapshot.stdout)["totals"]["gpus"], 32);
}

#[test]
fn a_missing_scontrol_is_named() {
    let run = Run::of(scarve().arg("show").env("PATH", "/nonexistent"), "");
    assert!(
        run.status == 2 && run.stderr.contains("scontrol is not on PATH") && run.stderr.contains("--state"),
        "{run:?}"
    );
}

#[test]
fn a_failing_scontrol_is_quoted_and_nothing_is_overwritten() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "earlier").unwrap();
    let run = with_scontrol(
        "echo 'Unable to contact slurm controller' >&2; exit 1",
        &["snapshot", "-o", file.path().to_str().unwrap()],
    );
    assert!(
        run.status == 2 && run.stderr.contains("scontrol show config: failed (exit status: 1): Unable to contact"),
        "{run:?}"
    );
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "earlier");
}

#[test]
fn a_hanging_scontrol_is_given_up_on() {
    let run = with_scontrol("exec sleep 600", &["show", "--time-limit", "0.2"]);
    assert!(run.status == 2 && run.stderr.contains("no answer within the time limit"), "{run:?}");
}
