//! Conflicts that no single edit resolves.

use super::says;
use crate::support::strings;
use crate::transcript::{DAY, HOUR, NOW, PERMANENT, Transcript};

#[test]
fn a_drained_node_and_a_job_can_both_give_way() {
    let state = Transcript::with_nodes(2)
        .job("n2", "0", "0-7", 1, DAY)
        .with(|state| state.drained = vec![1]);
    let way = "resume n1, if the reason for draining is gone; a: start Tue 08:00";
    let plan = says(&state, &[("a", "gpus: 1, cores: 2, nodes: 'n[1-2]'")], &[way]);
    let repairs = crate::support::items(&plan["repairs"]);
    let repair =
        repairs.iter().find(|one| one["summary"].as_str().unwrap().starts_with(way)).unwrap();
    assert_eq!(strings(&repair["commands"])[0], "scontrol update NodeName=n1 State=RESUME");
    assert_eq!(repair["edits"][0]["key"], "start");
    assert!(repair["requests_yaml"].is_null(), "the file alone does not plan");
}

#[test]
fn several_edits_are_made_where_no_single_one_is_enough() {
    let state = Transcript::default().job("n1", "0", "0-7", 1, HOUR);
    let way = "a: node_count 3 -> 1, gpus 9 -> 8, start Mon 09:00";
    says(&state, &[("a", "gpus: 9, cores: 9, node_count: 3")], &[way]);
}

#[test]
fn a_permanent_reservation_of_everything_would_have_to_go() {
    let state = Transcript::default().reservation("all", "n1", "", 0, (-HOUR, PERMANENT - NOW), "");
    let plan = says(
        &state,
        &[("a", "cores: 1")],
        &["delete the reservation all, if carol can do without it"],
    );
    assert_eq!(plan["repairs"][0]["commands"][0], "scontrol delete ReservationName=all");
}
