//! Formats, silences and exit statuses.

use itertools::Itertools;

use crate::support::{Run, on_state, read};
use crate::transcript::{DAY, HOUR, Transcript};

/// Two reservations, each on a drained node.
fn troubled() -> String {
    let state = Transcript::with_nodes(2).with(|state| state.drained = vec![1, 2]);
    state
        .reservation("a", "n1", "", 0, (-HOUR, DAY), "")
        .reservation("b\"\\$(id)", "n2", "", 0, (-HOUR, DAY), "")
        .text()
}

fn run(state: &str, arguments: &[&str]) -> Run {
    on_state(state, &[&["audit"], arguments].concat(), None)
}

#[test]
fn all_is_well_is_one_line_or_none() {
    let state = Transcript::default().text();
    let plain = run(&state, &[]);
    let quiet = run(&state, &["--quiet"]);
    assert_eq!(plain.status, 0);
    assert_eq!(plain.stdout.as_str(), "All is well on test, with 0 reservations.\n");
    assert_eq!(quiet.status, 0);
    assert_eq!(quiet.stdout + &quiet.stderr, String::new());
    assert!(run(&troubled(), &["--quiet"]).stdout.starts_with("Found 2 errors"));
}

#[test]
fn findings_are_silenced_by_rule_and_name() {
    let left = |silence: &str| {
        let run = run(&troubled(), &["--format", "json", "--ignore", silence]);
        (
            run.status,
            run.json()["findings"].as_array().unwrap().len(),
            run.json()["silenced"].as_u64().unwrap(),
        )
    };
    assert_eq!(left("node-state:a"), (1, 1, 1));
    assert_eq!(left("node-state:n[1-2]"), (0, 0, 2));
    assert_eq!(left("node-state"), (0, 0, 2));
    assert_eq!(left("drift:a"), (1, 2, 0));
    let typo = run(&troubled(), &["--ignore", "node-stat:a"]);
    assert_eq!(typo.status, 2, "{typo:?}");
    assert!(typo.stderr.contains("node-state"), "{typo:?}");
}

#[test]
fn metrics_are_unique_escaped_and_written_to_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("scarve.prom");
    let written = run(&troubled(), &["--format", "prometheus", "-o", file.to_str().unwrap()]);
    assert_eq!(written.status, 1);
    assert_eq!(written.stdout.as_str(), "");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    let metrics = std::fs::read_to_string(file).unwrap();
    assert!(
        metrics.contains("scarve_audit_findings{cluster=\"test\",severity=\"error\"} 2\n"),
        "{metrics}"
    );
    assert!(
        metrics.contains("scarve_audit_problems{cluster=\"test\",rule=\"drift\"} 0\n"),
        "{metrics}"
    );
    assert!(
        metrics.contains(r#"rule="node-state",severity="error",name="b\"\\$(id)"} 1"#),
        "{metrics}"
    );
    assert!(
        metrics
            .lines()
            .filter(|line| !line.starts_with('#'))
            .map(|line| line.rsplit_once(' ').unwrap().0)
            .all_unique()
    );
}

#[test]
fn a_state_that_hides_what_a_check_needs_is_not_called_clean() {
    let state = Transcript::default().text().replace("State=IDLE", "State=IDLE+DYNAMIC_NORM");
    let run =
        run(&state.replace("ClusterName", "TopologyPlugin = topology/tree\nClusterName"), &[]);
    assert_eq!(run.status, 3, "{run:?}");
    assert!(run.prose().contains("scontrol show topology"), "{run:?}");
}

#[test]
fn the_manual_has_every_rule_of_an_audit() {
    let metrics = run(&troubled(), &["--format", "prometheus"]).stdout;
    let manual = read("docs/audit.md");
    let rules = metrics.lines().filter_map(|line| {
        line.strip_prefix("scarve_audit_problems{cluster=\"test\",rule=\"")?.split('"').next()
    });
    let (documented, missing): (Vec<_>, Vec<_>) =
        rules.partition(|rule| manual.contains(&format!("| `{rule}` |")));
    assert!(!documented.is_empty(), "{missing:?}");
    assert!(missing.is_empty(), "{missing:?}");
}
