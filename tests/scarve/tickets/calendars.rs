//! `days`, `until`, `skip`, `not_before` and `end_by`. The state is from Monday 4 January 2027.

use super::*;
use crate::support::plan;
use crate::transcript::{DAY, HOUR};

const CLASS: &str = "gpus: 8, cores: 8, start: '2027-01-05 10:00', duration: 2h, days: [tue, thu]";

#[test]
fn a_series_has_each_of_its_dates_but_those_skipped() {
    let keys = format!("{CLASS}, until: 2027-01-14, skip: 2027-01-07");
    let plan = placed(&Transcript::with_nodes(2), &[("c", &keys)]);
    assert_eq!(reservations(&plan, "c"), ["c-2027-01-05", "c-2027-01-12", "c-2027-01-14"]);
    assert!(shares(&plan, "c").iter().all_equal());
    assert_eq!(items(&plan["owner_jobs"]).len(), 1);
}

#[test]
fn days_without_until_are_weekly_reservations() {
    let plan = placed(&Transcript::default(), &[("c", CLASS)]);
    assert_eq!(reservations(&plan, "c"), ["c-tue", "c-thu"]);
    assert_eq!(commands(&plan).matches("WEEKLY").count(), 2);
    assert!(
        plan["owner_jobs"][0]["command"].as_str().unwrap().contains("--reservation=c-tue,c-thu")
    );
}

#[test]
fn a_series_keeps_its_hour_when_the_clocks_change() {
    let state = "slurm: 26.05.5\ntimezone: Europe/Berlin\nnodes:\n  n1: {sockets: 1, cores_per_socket: 8, memory: 64G}\n";
    let file = requests(&[(
        "c",
        "cores: 2, start: '2027-03-23 10:00', duration: 2h, recur: weekly, until: 2027-03-30",
    )]);
    let plan = plan(state, &file, &["--format", "json", "--now", "2027-01-04T08:00"]).json();
    let starts = items(&plan["placements"]).iter().map(|made| made["start"].as_str().unwrap());
    assert_eq!(starts.collect_vec(), ["2027-03-23T09:00:00Z", "2027-03-30T08:00:00Z"]);
}

/// `node` is taken on the Tuesday that is so many weeks away.
fn taken(state: Transcript, node: &str, weeks: i64) -> Transcript {
    let from = DAY + 7 * weeks * DAY;
    state.reservation(&format!("other{weeks}"), node, "", 0, (from, from + 8 * HOUR), "")
}

#[test]
fn a_series_takes_a_node_that_serves_all_its_dates_and_else_says_where_it_moves() {
    let keys = format!("{CLASS}, until: 2027-01-21");
    let state = taken(Transcript::with_nodes(2), "n1", 1);
    assert!(shares(&placed(&state, &[("c", &keys)]), "c").iter().all(|(node, _)| *node == "n2"));
    let moving = placed(&taken(state, "n2", 2), &[("c", &keys)]);
    assert_eq!(reservations(&moving, "c").len(), 6);
    assert!(
        warning(&moving, "several-reservations").contains("no nodes are free on all of its dates")
    );
}

#[test]
fn a_date_that_cannot_be_had_is_offered_for_skipping() {
    let state = taken(Transcript::default(), "n1", 1);
    let plan = answer(&state, &[("c", &format!("{CLASS}, until: 2027-01-21"))]);
    assert_eq!(summaries(&plan)[0], "c: skip 2027-01-12");
    assert_repairs_plan(&state.text(), &plan);
}

#[test]
fn a_later_start_keeps_the_hour_of_a_recurrence() {
    let state = Transcript::default().job("n1", "0", "0-7", 0, DAY + 5 * HOUR);
    let plan = answer(
        &state,
        &[(
            "c",
            "gpus: 8, cores: 8, start: '2027-01-04 10:00', end: '2027-01-04 12:00', recur: daily",
        )],
    );
    assert!(summaries(&plan).contains(&"c: start Wed 10:00"), "{plan:#}");
    assert_repairs_plan(&state.text(), &plan);
}

#[test]
fn the_order_of_the_file_cannot_make_windows_fail() {
    let long = ("long", "whole_node: true, duration: 5h, end_by: now+10hours");
    let urgent =
        ("urgent", "whole_node: true, duration: 2h, not_before: now+1hour, end_by: now+4hours");
    for each in [[long, urgent], [urgent, long]] {
        let plan = placed(&Transcript::default(), &each);
        assert_eq!(
            ["urgent", "long"].map(|name| start(placements(&plan, name)[0])),
            [HOUR, 3 * HOUR]
        );
    }
}

#[test]
fn only_a_fixed_not_before_is_held_against_what_is_made() {
    let state = Transcript::default().reservation("a", "n1", "", 0, (HOUR, 3 * HOUR), "").text();
    let status = |bound: &str| {
        let keys = format!("users: carol, whole_node: true, duration: 2h, not_before: {bound}");
        plan(&state, &format!("reservations:\n  a: {{{keys}}}\n"), &[]).status
    };
    assert_eq!([status("now+2hours"), status("2027-01-04T10:00")], [0, 2]);
}

#[test]
fn a_permanent_earliest_waits_for_one_that_ends() {
    let each = [
        ("a", "whole_node: true, start: earliest"),
        ("b", "whole_node: true, start: earliest, duration: 1h"),
    ];
    assert_eq!(start(placements(&placed(&Transcript::default(), &each), "a")[0]), HOUR);
}

#[test]
fn a_window_that_is_too_early_is_offered_the_first_end_that_works() {
    let state = Transcript::default().job("n1", "0", "0", 0, 5 * HOUR - 1);
    let plan = answer(&state, &[("a", "whole_node: true, duration: 2h, end_by: now+6hours")]);
    assert!(summaries(&plan).contains(&"a: end_by Mon 15:00"), "{plan:#}");
    assert_repairs_plan(&state.text(), &plan);
}
