//! Request, study, cluster and model files are read as they were typed, and no line is lost.

use serde_json::{Value, json};

use super::{node, shown};
use crate::support::{Run, items, on_state, plan, plan_json, scarve, strings};
use crate::transcript::{DAY, Transcript, requests};

/// YAML would take each of these for a number or a truth value.
const NAMES: [&str; 11] = [
    "2027.10",
    "12e3",
    "0x1F",
    "0123",
    "1_000",
    "True",
    "FALSE",
    "0o17",
    "1.0",
    "1e400",
    "123456789012345678901234567890123456789012",
];
const REQUEST: &str = "reservations:\n  a: {users: u, cores: 4}\n";
const CLUSTER: &str = "nodes:\n  n1: {sockets: 1, cores_per_socket: 8, memory: 8G}\n";
const MODELS: &str = "models:\n  box: {sockets: 1, cores_per_socket: 8, memory: 8G}\n";

fn state() -> String {
    Transcript::with_nodes(4).text()
}

fn models(file: &str) -> Run {
    Run::of(scarve().args(["models", "-", "--format", "json"]), file)
}

fn core_counts(plan: &Value) -> Vec<usize> {
    items(&plan["placements"]).iter().map(|placed| items(&placed["core_ids"]).len()).collect()
}

/// Each command that reads a kind of YAML file, run on such a file with text around it.
fn runs_with(before: &str, after: &str) -> [Run; 6] {
    let around = |yaml: &str| format!("{before}{yaml}{after}");
    let with_file = |command| on_state(&state(), &[command], Some(&around(REQUEST)));
    [
        with_file("plan"),
        with_file("capacity"),
        with_file("whatif"),
        with_file("audit"),
        on_state(&around(CLUSTER), &["show"], None),
        models(&around(MODELS)),
    ]
}

#[test]
fn a_line_that_could_be_a_key_is_an_error_before_or_after_the_rest() {
    for line in [
        "objective:[bogus]",
        "objective:nodes",
        "\"objective\":[nodes]",
        "Objectives: [nodes]",
        "Objectve: nodes",
        "objective [nodes]",
        "memory:800G",
        "Memory: 800G",
        "memory=800G",
        "memory 800G",
        "memory\u{ff1a}800G",
        "whole-node:true",
        "whole_node",
        "colour:blue",
    ] {
        for (file, number) in [(format!("{line}\n{REQUEST}"), 1), (format!("{REQUEST}{line}\n"), 3)]
        {
            let run = plan(&state(), &file, &[]);
            assert_eq!(run.status, 2, "{run:?}");
            assert!(run.stderr.contains(&format!("requests.yaml:{number}: ")), "{run:?}");
            assert!(run.stderr.contains(&format!("{number} | {line}")), "{run:?}");
        }
    }
}

#[test]
fn every_kind_of_file_refuses_a_stray_key() {
    for run in runs_with("", "features:ib\n") {
        assert_eq!(run.status, 2, "{run:?}");
        assert!(run.stderr.contains("3 | features:ib"), "{run:?}");
    }
}

#[test]
fn every_kind_of_file_opens_inside_a_mail_and_names_the_skipped_lines() {
    let before = "From: Kim <kim@example.org>\nRe: [hpc] gpu49\n\nmac:work kim$ cat file\n";
    let clean = runs_with("", "");
    for (run, clean) in runs_with(before, "Thanks\nhttps://example.org\n").iter().zip(clean) {
        assert_eq!(run.status, clean.status, "{run:?}");
        assert!(run.stderr.contains("lines 1-2, 4, 7-8 are skipped"), "{run:?}");
        assert!(!clean.stderr.contains("skipped"), "{clean:?}");
    }
}

#[test]
fn the_files_that_a_study_names_warn_of_their_skipped_lines() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("study.yaml", "requests: ask.yaml\nmodel_files: quote.yaml\n".to_owned()),
        ("ask.yaml", format!("{REQUEST}Thanks\n")),
        ("quote.yaml", format!("Hello\n{MODELS}")),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let study = folder.path().join("study.yaml");
    let run = Run::of(scarve().args(["whatif", "--state", "-"]).arg(study), &state());
    assert_eq!(run.status, 0, "{run:?}");
    assert!(run.stderr.contains("ask.yaml: line 3 is skipped"), "{run:?}");
    assert!(run.stderr.contains("quote.yaml: line 1 is skipped"), "{run:?}");
}

#[test]
fn the_library_names_skipped_lines_too() {
    assert_eq!(scarve::State::skipped_lines("file", REQUEST), None);
    assert_eq!(
        scarve::State::skipped_lines("file", &format!("{REQUEST}Thanks\n")).as_deref(),
        Some("file: line 3 is skipped, as text outside the YAML: `Thanks`")
    );
}

#[test]
fn a_requests_names_reach_its_command_as_typed() {
    for name in NAMES {
        let file = format!(
            "set: {name}\nreservations:\n  {name}: {{accounts: [{name}], users: {name}, cores: 1, \
             comment: {name}}}\n"
        );
        let commands = plan_json(&state(), &file)["commands"].to_string();
        for before in ["ReservationName=", "Accounts=", "Users=", "Comment=", "set="] {
            let plain = commands.replace(['\'', '"'], " ").replace("= ", "=");
            assert!(plain.contains(&format!("{before}{name} ")), "{before}{name} in {commands}");
        }
    }
}

#[test]
fn names_that_differ_only_as_text_are_two_requests() {
    let file = requests(&[("2027.1", "cores: 1"), ("2027.10", "cores: 2, apart_from: 2027.1")]);
    let plan = plan_json(&state(), &file);
    assert_eq!(core_counts(&plan), [1, 2]);
    assert_ne!(plan["placements"][0]["node"], plan["placements"][1]["node"]);
}

#[test]
fn null_is_a_name_only_where_it_cannot_mean_nothing() {
    let listed = plan_json(&state(), &requests(&[("null", "cores: 1, accounts: [null]")]));
    assert!(listed["commands"].to_string().contains("Accounts=null"), "{listed}");
    let alone = plan(&state(), &requests(&[("a", "cores: 1, accounts: null")]), &[]);
    assert_eq!(alone.status, 2);
    assert!(alone.stderr.contains("put it in quotes"), "{alone:?}");
}

#[test]
fn a_clusters_names_stay_as_typed() {
    for name in &NAMES[..10] {
        let cluster = format!(
            "cluster: {name}\nnodes:\n  {name}: {{sockets: 1, cores_per_socket: 8, memory: 8G, \
             features: [{name}]}}\npartitions:\n  {name}: {{nodes: {name}}}\n"
        );
        let state = shown(&cluster);
        assert_eq!(state["cluster"], *name);
        assert_eq!(strings(&node(&state, name)["features"]), [*name]);
        let keys = format!("cores: 1, nodes: {name}, partition: {name}, features: {name}");
        assert_eq!(plan_json(&cluster, &requests(&[("a", &keys)]))["placements"][0]["node"], *name);
    }
}

#[test]
fn the_names_of_models_and_scenarios_stay_as_typed() {
    for name in NAMES {
        let model = MODELS.replace("box", name);
        assert!(models(&model).stdout.contains(&format!("\"name\": \"{name}\"")), "{name}");
        let study = format!(
            "{REQUEST}{model}headroom: 0\nscenarios:\n  {name}: {{add_nodes: {{new: {{model: \
             {name}}}}}}}\n"
        );
        let result = on_state(&state(), &["whatif", "--format", "json"], Some(&study)).json();
        assert_eq!(result["scenarios"][1]["name"], name);
    }
}

#[test]
fn an_exported_name_is_text_to_any_reader_and_matches_its_reservation() {
    for name in NAMES {
        let state = Transcript::default().reservation(name, "n1", "0-3", 0, (0, DAY), "").text();
        let state = state.replace("Users=carol", &format!("Users={name}"));
        let exported = on_state(&state, &["export"], None).stdout;
        let read: Value = serde_yaml::from_str(&exported).unwrap();
        assert_eq!(read["reservations"][name]["users"], json!([name]), "{exported}");
        assert_eq!(plan_json(&state, &exported)["commands"], json!([]), "{exported}");
    }
}

#[test]
fn a_repair_edits_the_entry_of_that_very_name() {
    let file = requests(&[("2027.1", "cores: 1, nodes: n2"), ("2027.10", "cores: 40, nodes: n1")]);
    let plan = plan_json(&state(), &file);
    let repaired = file.replace("cores: 40", "cores: 32");
    let has_it =
        |repair: &Value| repair.as_object().unwrap().values().any(|text| *text == repaired);
    assert!(items(&plan["repairs"]).iter().any(has_it), "{plan}");
}

#[test]
fn merges_apply_at_any_depth_and_the_nearest_key_wins() {
    let file = "\
reservations:
  a: &a {users: u, cores: 2, nodes: n1}
  b: &b {<<: *a, cores: 4}
  c: &c {<<: *b, nodes: n2}
  d: {<<: [*c, *a]}
  e: {<<: {<<: *c, cores: 6}}
";
    let plan = plan_json(&state(), file);
    let nodes: Vec<_> = items(&plan["placements"]).iter().map(|placed| &placed["node"]).collect();
    assert_eq!(core_counts(&plan), [2, 4, 4, 4, 6]);
    assert_eq!(nodes, ["n1", "n1", "n2", "n2", "n2"]);

    let cluster = "\
nodes:
  a1: &a {sockets: 1, cores_per_socket: 8, memory: 8G}
  b1: &b {<<: *a, sockets: 2}
  c1: {<<: *b, cores_per_socket: 4}
";
    assert_eq!(shown(cluster)["totals"]["cpus"], 8 + 16 + 8);
}

#[test]
fn an_error_quotes_the_line_where_its_key_was_written() {
    for (file, expected) in [
        (
            "  a: &a\n    users: u\n    cores: 4\n    node_count: 3\n  b:\n    <<: *a\n    nodes: \
             n1\n  \
             c:\n    node_count: 1\n    users: u\n    cores: 4\n",
            "requests.yaml:5: b: node_count: 3 is more than",
        ),
        // A request can have the name of a key, and a comment can hold one.
        (
            "  a:\n    users: u\n    cores: 1\n  cores:\n    users: u\n",
            "requests.yaml:5: cores: `cores` is required",
        ),
        (
            "  a:\n    users: u\n    comment: |\n      cores: 2\n    cores: many\n",
            "requests.yaml:6: a: cores: `many`",
        ),
    ] {
        let run = plan(&state(), &format!("reservations:\n{file}"), &[]);
        assert!(run.stderr.contains(expected), "{run:?}");
    }
}

#[test]
fn a_price_whose_point_could_part_thousands_is_refused() {
    let buy = |price: &str| {
        let study = format!("{REQUEST}buy:\n  offers:\n    new: {{like: n1, price: {price}}}\n");
        on_state(&state(), &["whatif"], Some(&study))
    };
    for price in ["250000", "250000.000", "2.5e5", "99.50"] {
        assert_eq!(buy(price).status, 0, "{price}");
    }
    assert!(buy("250.000").stderr.contains("`250.000` is not a price"));
}
