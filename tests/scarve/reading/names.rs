//! Slurm takes names with spaces, and `scontrol` prints them without quotes.

use super::{node, shown, topics};
use crate::support::{on_state, plan, plan_json};
use crate::transcript::{DAY, Transcript};

const NAMES: [&str; 3] = ["team lab 2", "course n=30", "a b c d e f g h i j k"];

/// The reservation is named by its node and by a job in it.
fn state_with(name: &str) -> String {
    Transcript::default()
        .reservation(name, "n1", "0-3", 0, (0, DAY), "")
        .job("n1", "0", "", 1, DAY)
        .job_with(&format!("Reservation={name}"))
        .text()
        .replace("ThreadsPerCore=1\n", &format!("ThreadsPerCore=1\n   ReservationName={name}\n"))
}

#[test]
fn a_reservation_has_its_whole_name_wherever_it_is_named() {
    let usual = topics(&shown(&state_with("plain")));
    for name in NAMES {
        let state = shown(&state_with(name));
        assert_eq!(node(&state, "n1")["reservations"][0]["name"], name);
        assert_eq!(node(&state, "n1")["jobs"][0]["reservation"], name);
        assert_eq!(topics(&state), usual, "{name}");
    }
}

#[test]
fn a_reservation_with_spaces_is_exported_and_then_kept() {
    let state = state_with("team lab 2");
    let exported = on_state(&state, &["export"], None).stdout;
    assert!(exported.contains("\n  team lab 2:\n"), "{exported}");
    let plan = plan_json(&state, &exported);
    assert_eq!(plan["placements"][0]["request"], "team lab 2");
    assert_eq!(plan["commands"], serde_json::json!([]));
}

#[test]
fn a_group_with_spaces_is_not_cut_to_its_first_word() {
    let state =
        state_with("a").replace("Users=carol Groups=(null)", "Users=(null) Groups=lab staff");
    let run = on_state(&state, &["export"], None);
    assert!(run.stderr.contains(r#""lab staff" is not a usable name"#), "{run:?}");
}

#[test]
fn a_reservation_with_spaces_is_never_changed() {
    let file = "reservations:\n  team lab 2: {users: carol, cores: 8}\n";
    let run = plan(&state_with("team lab 2"), file, &["--replace"]);
    assert_eq!(run.status, 2);
    assert!(run.stderr.contains("changes no reservation whose name has a space"), "{run:?}");
}
