//! Waits in studies, and purchases beside jobs that end.

use itertools::Itertools;
use serde_json::Value;

use super::{job, table, with_history};
use crate::support::{items, on_state};
use crate::transcript::{DAY, HOUR, Transcript, requests};

/// Four jobs that each need a whole node for an hour, all at once.
fn study(file: &str, format: &str) -> crate::support::Run {
    let history = table(&[(); 4].map(|()| job(0, HOUR, 8)));
    with_history(
        &format!("whatif file --format {format}"),
        &Transcript::default().text(),
        &history,
        file,
    )
}

fn buy(wait: &str, offer: &str) -> Value {
    let file =
        format!("buy: {{wait: {{{wait}}}, offers: {{new: {{like: n1, price: 10{offer}}}}}}}");
    study(&file, "json").json()["buy"].clone()
}

#[test]
fn each_point_of_a_sweep_has_its_waits_beside_the_requests() {
    let sweep = "scenarios: {more: {add_nodes: {new: {like: n1}}, sweep: {add_nodes.new.count: [1, 2, 4]}}}";
    let file = requests(&[("gw", "gpus: 1, cores: 1")]) + sweep;
    let result = study(&file, "json").json();
    let waits = items(&result["scenarios"]).iter().map(|row| &row["waits"]).collect_vec();
    assert_eq!(waits[0]["never_ran"], 4);
    let means = waits[1..].iter().map(|waits| &waits["mean_wait_seconds"]).collect_vec();
    assert_eq!(means, [5400.0, 1800.0, 0.0]);
    assert_eq!(waits[3]["gpu_utilisation"], 0.8);
    assert_eq!(result["replay"]["trusted"], false);
    assert!(study(&file, "csv").stdout.contains(",4,0,1800.0,3600,"));
}

#[test]
fn a_purchase_can_aim_at_a_wait() {
    assert_eq!(buy("within: 1h", "")["nodes"], 1);
    assert_eq!(buy("within: 10min", "")["nodes"], 3);
    assert_eq!(buy("within: 10min, share: 75%", "")["nodes"], 2);
    assert_eq!(buy("within: 4h", "")["nodes"], 0);
    assert_eq!(buy("within: 10min", ", most: 2")["status"], "infeasible");
}

#[test]
fn a_wait_needs_a_history_and_a_share_that_means_one_thing() {
    let file = |share| {
        requests(&[("gw", "cores: 1")])
            + &format!(
                "buy: {{wait: {{within: 1h, share: {share}}}, offers: {{new: {{like: n1}}}}}}"
            )
    };
    let refusal = on_state(&Transcript::default().text(), &["whatif"], Some(&file("95%")));
    assert!(refusal.stderr.contains("--history"), "{refusal:?}");
    assert!(study(&file("95"), "text").stderr.contains("not a share such as 95%"));
}

#[test]
fn a_purchase_is_also_sized_for_when_the_running_jobs_have_ended() {
    let file = requests(&[("gw", "gpus: 8, cores: 8, node_count: 3")])
        + "buy: {offers: {new: {like: n1, price: 10}}}";
    let buy = |state: Transcript| {
        on_state(&state.text(), &["whatif", "--format", "json"], Some(&file)).json()["buy"].clone()
    };
    let busy =
        buy(Transcript::with_nodes(2).job("n1", "0", "0", 1, DAY).job("n2", "0", "0", 1, 7 * DAY));
    assert_eq!([&busy["cost"], &busy["once_jobs_end"]["cost"]], [30.0, 10.0]);
    assert_eq!(busy["once_jobs_end"]["from"], "2027-01-11T08:00:00Z");
    let beside = buy(Transcript::with_nodes(2).job("n1", "0", "", 1, DAY));
    assert_eq!(beside["cost"], 10.0);
    assert_eq!(beside["once_jobs_end"], Value::Null);
}

#[test]
fn new_nodes_are_under_the_switches_of_their_partition() {
    let state = Transcript::with_nodes(2)
        .text()
        .replace("SelectType =", "TopologyPlugin = topology/tree\nSelectType =")
        + "$ scontrol show topology\nSwitchName=leaf Level=0 LinkSpeed=1 Nodes=n[1-2]\n";
    let file = requests(&[("gw", "gpus: 8, cores: 8, node_count: 3")])
        + "buy: {offers: {new: {like: n1}}}";
    assert_eq!(
        on_state(&state, &["whatif", "--format", "json"], Some(&file)).json()["buy"]["nodes"],
        1
    );
}
