//! `--export-model`.

use std::process::Command;

use serde_json::Value;

use crate::support::{Run, plan};
use crate::transcript::{DAY, HOUR, Transcript, requests};

/// Its names differ only in characters that neither format allows, and one starts with a digit.
const FITS: [(&str, &str); 4] = [
    ("a-b", "gpus: 3, cores: 12, memory: 300G, node_count: 2, affinity: local"),
    ("a+b", "gpus: 4, cores: 16, memory: 300G, affinity: one-socket"),
    ("1st", "gpus: 1, cores: 2, start: earliest, duration: 1h"),
    ("spare", "gpus: 9, cores: 9, optional: true"),
];

fn export(each: &[(&str, &str)], file: &std::path::Path) -> Value {
    let state = Transcript::with_nodes(4).job("n1", "0-7", "0-2", 1024, HOUR).reservation(
        "old",
        "n4",
        "0-7",
        1,
        (0, DAY),
        "",
    );
    plan(
        &state.text(),
        &requests(each),
        &["--format", "json", "--export-model", file.to_str().unwrap()],
    )
    .json()
}

#[test]
fn names_tell_the_request_and_node_and_stay_distinct() {
    let folder = tempfile::tempdir().unwrap();
    for (name, last_line) in [("model.lp", "End\n"), ("model.mps", "ENDATA\n")] {
        assert_eq!(export(&FITS, &folder.path().join(name))["status"], "placed");
        let model = std::fs::read_to_string(folder.path().join(name)).unwrap();
        for word in ["place.a_b.n2.h200", "place.a_b.n2.h200.2", "gpu.1st.n3.7", "total_nodes"] {
            assert!(model.split_whitespace().any(|found| found == word), "{name} lacks {word}");
        }
        assert!(model.contains("memory.n1"));
        assert!(model.ends_with(last_line));
    }
}

#[test]
fn a_file_that_cannot_be_written_is_bad_input() {
    for (name, cause) in
        [("model.txt", ".lp or .mps"), ("/no/such/folder/model.lp", "/no/such/folder/model.lp")]
    {
        let run = plan(
            &Transcript::default().text(),
            &requests(&[("a", "cores: 1")]),
            &["--export-model", name],
        );
        assert_eq!(run.status, 2, "{run:?}");
        assert!(run.stderr.contains(cause), "{run:?}");
    }
}

#[test]
#[ignore = "needs glpsol: scripts/test-slurm"]
fn another_solver_finds_the_same_optimum_and_the_same_no() {
    let folder = tempfile::tempdir().unwrap();
    let too_many =
        [("a", "gpus: 5, cores: 5, node_count: 3"), ("b", "gpus: 6, cores: 6, node_count: 2")];
    for (name, format) in [("model.lp", "--lp"), ("model.mps", "--freemps")] {
        let file = folder.path().join(name);
        let solve = || {
            Run::of(
                Command::new("glpsol").arg(format).arg(&file).args(["--output", "/dev/stdout"]),
                "",
            )
            .prose()
        };
        let planned = export(&FITS, &file);
        let solved = solve();
        assert_eq!(planned["optimal"], true, "{planned:#}\n{solved}");
        assert!(solved.contains("INTEGER OPTIMAL"), "{planned:#}\n{solved}");
        for goal in ["nodes", "stranded_gpus"] {
            assert!(
                solved.contains(&format!(" total_{goal} * {} ", planned["objective"][goal])),
                "{planned:#}\n{solved}"
            );
        }
        for hopeless in [&too_many[..], &[("a", "cores: 99")]] {
            assert_eq!(export(hopeless, &file)["status"], "infeasible");
            assert!(solve().contains("INTEGER EMPTY"), "{}", solve());
        }
    }
}
