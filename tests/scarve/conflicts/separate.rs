//! Files with several conflicts, and the ways out of each.

use itertools::Itertools;
use serde_json::{Value, json};

use super::says;
use crate::support::{items, plan_json, strings};
use crate::transcript::{DAY, HOUR, Transcript};

/// The file's entries with the edits of these ways out, in JSON, which is YAML too.
pub fn edited(requests: &str, ways: &[&Value]) -> String {
    let mut file: Value = serde_yaml::from_str(requests).unwrap();
    let entries = file["reservations"].as_object_mut().unwrap();
    for edit in ways.iter().flat_map(|way| items(&way["edits"])) {
        let name = edit["request"].as_str().unwrap();
        let Some(key) = edit["key"].as_str() else {
            entries.remove(name);
            continue;
        };
        let Some(entry) = entries.get_mut(name).and_then(Value::as_object_mut) else { continue };
        match &edit["value"] {
            Value::Null => entry.remove(key),
            value => entry.insert(key.to_owned(), value.clone()),
        };
    }
    serde_yaml::to_string(&file).unwrap()
}

/// Every choice of one way out of each conflict, of those that only edit the file.
pub fn choices(plan: &Value) -> impl Iterator<Item = Vec<&Value>> {
    let ways = items(&plan["conflicts"]).iter().map(|conflict| {
        items(&conflict["repairs"]).iter().filter(|way| way["requests_yaml"].is_string())
    });
    ways.multi_cartesian_product()
}

fn summaries(conflict: &Value) -> Vec<&str> {
    items(&conflict["repairs"]).iter().map(|way| way["summary"].as_str().unwrap()).collect()
}

#[test]
fn ways_out_that_want_the_same_node_are_not_both_offered() {
    // Either could move to n3, which takes only one of them.
    let state =
        Transcript::with_nodes(3).job("n1", "0", "0-3", 1, HOUR).job("n2", "0", "0-3", 1, DAY);
    let each = [
        ("a", "gpus: 6, cores: 6, nodes: n1"),
        ("bystander", "cores: 2"),
        ("b", "gpus: 6, cores: 6, nodes: n2"),
    ];
    let plan = says(&state, &each, &["2 separate conflicts", "Conflict 2: b cannot be placed."]);
    let conflicts = items(&plan["conflicts"]);
    let names = conflicts.iter().map(|conflict| strings(&conflict["requests"])).collect_vec();
    assert_eq!(names, [["a"], ["b"]]);
    assert_eq!(plan["core"]["requests"], json!(["a"]));
    let moves = conflicts.iter().flat_map(summaries).filter(|way| way.ends_with("also allow n3"));
    assert_eq!(moves.count(), 1, "{plan:#}");

    let file = crate::transcript::requests(&each);
    assert!(choices(&plan).count() >= 9, "{plan:#}");
    for choice in choices(&plan) {
        assert_eq!(
            plan_json(&state.text(), &edited(&file, &choice))["status"],
            "placed",
            "{choice:#?}"
        );
    }
}

#[test]
fn a_way_out_leaves_room_for_a_request_that_is_in_no_conflict() {
    let state = Transcript::with_nodes(2).job("n1", "0", "0-3", 1, HOUR);
    let each = [
        ("a", "gpus: 6, cores: 6, nodes: n1"),
        ("bystander", "gpus: 6, cores: 6, nodes: n2"),
        ("b", "cores: 1, memory: 600G"),
    ];
    let plan = says(&state, &each, &["a: gpus 6 -> 4"]);
    let mut all = items(&plan["conflicts"]).iter().flat_map(summaries);
    assert!(all.all(|way| !way.ends_with("also allow n2")), "{plan:#}");
}

#[test]
fn more_requests_for_the_same_node_are_one_conflict() {
    let each = ["a", "b", "c", "d", "e"].map(|name| (name, "gpus: 5, cores: 5"));
    let plan = says(&Transcript::default(), &each, &["need the same nodes too", "leave them out"]);
    assert_eq!(items(&plan["conflicts"]).len(), 1);
    assert_eq!(items(&plan["conflicts"][0]["rivals"]).len(), 3);
}

#[test]
fn the_cheapest_way_out_comes_first() {
    for (wait, first) in [(HOUR, "a: start Mon 09:00"), (3 * DAY, "a: gpus 8 -> 7")] {
        let state = Transcript::default().job("n1", "0", "0", 1, wait);
        says(&state, &[("a", "gpus: 8, cores: 8")], &[&format!("1. {first}")]);
    }
}

#[test]
fn a_way_out_also_changes_what_the_controller_would_refuse() {
    // The controller takes both GPUs from the first socket, which is one core short.
    let state = Transcript::with_nodes(3).job("n1", "17-31", "5-7", 1, DAY);
    let refused = ("refused", "gpus: 2, cores: 17, affinity: any, nodes: n1");
    let [large, larger] = [("large", "cores: 40, nodes: n2"), ("larger", "cores: 50, nodes: n3")];
    for each in [&[refused, large][..], &[refused, large, larger]] {
        let file = crate::transcript::requests(each);
        let plan = plan_json(&state.text(), &file);
        assert_eq!(items(&plan["conflicts"]).len(), each.len() - 1, "{plan:#}");
        let ways = summaries(&plan["conflicts"][0]);
        assert!(ways.iter().all(|way| way.contains("; refused: ")), "{ways:#?}");
        assert!(choices(&plan).count() > 1 && !items(&plan["repairs"]).is_empty(), "{plan:#}");
        let repaired = plan["repairs"][0]["requests_yaml"].as_str().unwrap();
        assert_eq!(plan_json(&state.text(), repaired)["status"], "placed", "{repaired}");
    }
}

#[test]
fn resuming_the_nodes_comes_before_giving_up_on_every_request() {
    let state = Transcript::with_nodes(2).with(|cluster| cluster.drained = vec![1, 2]);
    let file =
        crate::transcript::requests(&[("a", "gpus: 8, cores: 8"), ("b", "gpus: 8, cores: 8")]);
    let plan = plan_json(&state.text(), &file);
    let repairs = summaries(&plan);
    assert!(!repairs.is_empty() && repairs.iter().all(|way| way.contains("resume")), "{plan:#}");
}

#[test]
fn a_refused_request_does_not_hide_one_that_fits_at_no_start() {
    let each =
        [("refused", "gpus: 1, cores: 20"), ("large", "cores: 40, start: earliest, duration: 1h")];
    let plan = plan_json(&Transcript::with_nodes(2).text(), &crate::transcript::requests(&each));
    assert_eq!(plan["core"]["requests"], json!(["large"]), "{plan:#}");
    assert!(!summaries(&plan).is_empty(), "{plan:#}");
}

#[test]
fn a_way_out_leaves_licences_for_a_request_that_is_in_no_conflict() {
    let state = Transcript::with_nodes(2).with(|cluster| cluster.config = "Licenses = matlab:10\n");
    let file = crate::transcript::requests(&[
        ("bystander", "licenses: {matlab: 9}, start: earliest, duration: 3h"),
        ("a", "cores: 40, nodes: n1, licenses: {matlab: 9}"),
        ("b", "cores: 40, nodes: n2"),
    ]);
    let plan = plan_json(&state.text(), &file);
    assert!(!summaries(&plan).is_empty(), "{plan:#}");
    for choice in choices(&plan) {
        let repaired = plan_json(&state.text(), &edited(&file, &choice));
        assert_eq!(repaired["status"], "placed", "{choice:#?}");
    }
}
