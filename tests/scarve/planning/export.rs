//! `--export-model`.

use std::collections::HashMap;
use std::process::Command;

use serde_json::Value;

use crate::support::{Run, plan, strings};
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

/// The value of each variable that is not 0, or `None` if CBC finds the model infeasible.
fn solved_by_cbc(model: &std::path::Path) -> Option<HashMap<String, f64>> {
    let solution = model.with_extension("txt");
    let run = Run::of(Command::new("cbc").arg(model).args(["solve", "solu"]).arg(&solution), "");
    assert!(!run.stdout.contains("ERROR") && !run.stdout.contains("nvalid"), "{}", run.stdout);
    let solution = std::fs::read_to_string(solution).unwrap();
    let values = solution.lines().skip(1).map(|line| {
        let words = line.split_whitespace().collect::<Vec<_>>();
        (words[1].to_owned(), words[2].parse().unwrap())
    });
    assert!(solution.starts_with("Optimal") || solution.contains("nfeasible"), "{solution}");
    solution.starts_with("Optimal").then(|| values.collect())
}

#[test]
#[ignore = "needs cbc: scripts/test-slurm"]
fn cbc_agrees_with_the_plan_on_many_priorities_and_long_names() {
    let folder = tempfile::tempdir().unwrap();
    let request = |priority: usize| {
        let keys = format!("cores: {}, nodes: n2", 1 + 2 * priority % 5);
        (
            format!("{}{priority}", "r".repeat(1 + priority * 3)),
            format!("{keys}, optional: true, priority: {priority}"),
        )
    };
    let each = (0..40).map(request).collect::<Vec<_>>();
    let each = each.iter().map(|(name, keys)| (name.as_str(), keys.as_str())).collect::<Vec<_>>();
    for name in ["model.lp", "model.mps"] {
        let file = folder.path().join(name);
        let planned = export(&each, &file);
        let values = solved_by_cbc(&file).unwrap();
        assert_eq!(planned["optimal"], true);
        for (priority, (name, _)) in each.iter().enumerate() {
            let total = values.get(&format!("total_left_out.priority_{priority}"));
            let is_left_out = strings(&planned["left_out"]).contains(name);
            assert_eq!(total.is_some_and(|&total| total > 0.5), is_left_out, "{name}");
        }
        let format = if name == "model.lp" { "--lp" } else { "--freemps" };
        let by_glpsol =
            Run::of(Command::new("glpsol").args(["--tmlim", "60", format]).arg(&file), "");
        assert!(by_glpsol.stdout.contains("INTEGER OPTIMAL"), "{}", by_glpsol.stdout);
        assert_eq!(export(&[("a", "cores: 99")], &file)["status"], "infeasible");
        assert_eq!(solved_by_cbc(&file), None);
    }
}
