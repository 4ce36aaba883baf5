//! The picture of the nodes.

use serde_json::json;

use crate::support::{Run, on_state, read, scarve};
use crate::transcript::{DAY, Transcript};

fn show(state: &str, environment: &[(&str, &str)]) -> String {
    Run::of(scarve().args(["show", "--state", "-"]).envs(environment.iter().copied()), state).stdout
}

#[test]
fn marks_cores_and_gpus_and_folds_identical_nodes() {
    let state = Transcript::with_nodes(4).job("n2", "0-3", "0", 102_400, DAY).reservation(
        "gw",
        "n2",
        "16-23",
        4,
        (0, DAY),
        "",
    );
    let expected = "\
test: Slurm 26.05.5, 4 nodes, 128 CPUs, 32 GPUs, at Mon 2027-01-04 08:00 +00:00

  Kind of node      Nodes  GPUs    In  Reserved  Stranded  Largest carve-out now
                           free  jobs
  8 h200, 32 cores      4    27     1         4         0  8 h200, 32 cores

n[1,3-4]: idle, 2 x 16 cores, 8 h200, 500G of 500G free
  socket 0  ................  16 free  GPU .... 0-3
  socket 1  ................  16 free  GPU .... 4-7

n2: idle, 2 x 16 cores, 8 h200, 400G of 500G free
  socket 0  jjjj............  12 free  GPU j... 0-3
  socket 1  rrrrrrrr........   8 free  GPU rrrr 4-7
    j job 101 (alice, until Tue 08:00): cores 0-3, GPUs 0
    r gw (until Tue 08:00): cores 16-23, GPUs 4-7

  . free   r reserved   j job
";
    assert_eq!(show(&state.text(), &[]), expected);
}

#[test]
fn stays_within_80_columns() {
    let mut wide = Transcript::with_nodes(3).reservation(
        &"x".repeat(90),
        "n1",
        "0",
        0,
        (DAY, 2 * DAY),
        "DAILY",
    );
    (wide.cores_per_socket, wide.gpus_per_socket) = (192, 28);
    for state in [
        wide.text(),
        read("examples/cluster.txt"),
        read("tests/data/recorded/26.05-114/cluster.txt"),
    ] {
        let picture = show(&state, &[]);
        assert!(picture.contains("socket 1"), "{picture}");
        assert!(picture.lines().all(|line| line.chars().count() <= 80), "{picture}");
    }
}

#[test]
fn colour_is_for_terminals_and_yields_to_no_color() {
    let state = read("examples/cluster.txt");
    assert!(!show(&state, &[]).contains('\x1b'));
    assert!(show(&state, &[("CLICOLOR_FORCE", "1")]).contains('\x1b'));
    assert!(!show(&state, &[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]).contains('\x1b'));
}

#[test]
fn a_reader_that_stops_early_causes_no_error() {
    let pipeline = format!(
        "'{}' show --format json --now 2027-01-04T08:00 --state - | head -n 1",
        env!("CARGO_BIN_EXE_scarve")
    );
    let run = Run::of(
        std::process::Command::new("sh").args(["-c", &pipeline]),
        &Transcript::with_nodes(300).text(),
    );
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("{\n", ""));
}

#[test]
fn the_table_counts_gpus_by_use_and_finds_the_largest_carve_out() {
    let state = Transcript::with_nodes(3)
        .job("n1", "0-15", "0", 1, DAY)
        .reservation("gw", "n2", "0-7", 2, (0, DAY), "")
        .job("n2", "0-3", "0", 1, DAY)
        .job_with("Reservation=gw")
        .with(|state| state.drained = vec![3])
        .text();
    let result = on_state(&state, &["show", "--format", "json"], None).json();
    let kind = &result["kinds"][0];
    let gpus = json!({"free": 13, "in_jobs": 2, "reserved": 1, "stranded": 3, "other": 8});
    assert_eq!(kind["gpus"], gpus);
    let largest = ["node", "gpus", "cores"].map(|key| kind["largest"][key].clone());
    // Slurm hides which two GPUs gw holds, so they could both be besides the job's.
    assert_eq!(largest, [json!("n2"), json!(5), json!(24)]);
    assert_eq!(result["nodes"][1]["gpus"][0]["use"], "job");
    assert!(
        show(&state, &[]).contains("uuuurrrr........   8 free  GPU ur.."),
        "{}",
        show(&state, &[])
    );
    let page = on_state(&state, &["show", "--format", "html"], None).stdout;
    assert!(page.contains("GPU 0: reserved in use"));
}

#[test]
fn many_different_nodes_are_drawn_only_when_asked_for() {
    let job = |state: Transcript, node: usize| state.job(&format!("n{node}"), "0", "0", 1, DAY);
    let state = (1..=30).fold(Transcript::with_nodes(30), job).text();
    let drawn = |arguments| on_state(&state, arguments, None).stdout.matches("socket 0").count();
    assert_eq!(
        [drawn(&["show"]), drawn(&["show", "n[1-10]"]), drawn(&["show", "--full"])],
        [0, 10, 30]
    );
}
