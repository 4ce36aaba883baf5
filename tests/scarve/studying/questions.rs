//! What to buy, and what a loss breaks.

use fastrand::Rng;
use itertools::{Itertools, iproduct};
use serde_json::json;

use super::{loss, number, run, whatif};
use crate::support::{items, pick, plan_json, setting, strings};
use crate::transcript::{DAY, Transcript, requests};

const SMALL: &str = "{sockets: 2, cores_per_socket: 16, memory: 300G, gpus: 'h200:4'}";
const LARGE: &str = "{sockets: 2, cores_per_socket: 24, memory: 900G, gpus: 'h200:8'}";

/// A cluster file with one old node and these new ones, so that `plan` can judge an order on its
/// own.
fn cluster(small: usize, large: usize) -> String {
    let kinds = [("old", 1, SMALL), ("small", small, SMALL), ("large", large, LARGE)];
    let nodes = kinds
        .iter()
        .filter(|(_, count, _)| *count > 0)
        .map(|(stem, count, keys)| format!("  {stem}[1-{count}]: {keys}\n"));
    format!("slurm: 26.05.5\nnodes:\n{}", nodes.collect::<String>())
}

fn study(batch: &str, buy: &str) -> String {
    format!("{batch}headroom: 0\nmodels:\n  s: {SMALL}\n  l: {LARGE}\nbuy: {{{buy}}}\n")
}

fn random_batch(rng: &mut Rng) -> String {
    let keys = |_| {
        let gpus = pick(rng, &[1, 2, 2, 3, 4, 6]);
        let cores = gpus * rng.usize(2..=6);
        let memory = rng.usize(1..=5) * 60;
        let nodes = rng.usize(1..=2);
        format!(
            "gpus: {gpus}, cores: {cores}, memory: {memory}G, node_count: {nodes}, affinity: local"
        )
    };
    let keys = (0..4).map(keys).collect_vec();
    requests(&["a", "b", "c", "d"].into_iter().zip(keys.iter().map(String::as_str)).collect_vec())
}

#[test]
fn buy_k_plans_with_k_nodes_and_is_infeasible_with_one_fewer() {
    let mut bought = Vec::new();
    for seed in 0..setting("SCARVE_CASES", 20) {
        let batch = random_batch(&mut Rng::with_seed(seed));
        let buy = &whatif(&cluster(0, 0), &study(&batch, "offers: {large: {model: l}}"))["buy"];
        let (count, with) = (number(&buy["nodes"]), |count| {
            plan_json(&cluster(0, count), &batch)["status"].clone()
        });
        assert_eq!(
            (&buy["optimal"], with(count), with(count - 1)),
            (&json!(true), json!("placed"), json!("infeasible")),
            "{batch}"
        );
        bought.push(count);
    }
    assert!(!bought.iter().all_equal());
}

#[test]
fn no_cheaper_order_of_two_models_is_enough() {
    let mut mixed = 0;
    for seed in 0..setting("SCARVE_CASES", 12) {
        let rng = &mut Rng::with_seed(seed);
        let batch = random_batch(rng);
        let price = rng.usize(110..=260);
        let offers = format!(
            "offers: {{small: {{model: s, price: 100}}, large: {{model: l, price: {price}}}}}"
        );
        let buy = &whatif(&cluster(0, 0), &study(&batch, &offers))["buy"];
        let [small, large] = [0, 1].map(|offer| number(&buy["order"][offer]["count"]));
        let cost = 100 * small + price * large;
        let status = |small, large| plan_json(&cluster(small, large), &batch)["status"].clone();
        assert_eq!(
            (&buy["cost"], &buy["optimal"], status(small, large)),
            (&json!(cost as f64), &json!(true), json!("placed"))
        );
        for (small, large) in
            iproduct!(0..=8, 0..=8).filter(|(small, large)| 100 * small + price * large < cost)
        {
            assert_eq!(
                status(small, large),
                "infeasible",
                "seed {seed}: {small} and {large} are cheaper than {buy}"
            );
        }
        mixed += usize::from(small > 0 && large > 0);
    }
    assert!(mixed > 0);
}

#[test]
fn the_fewest_nodes_need_not_be_the_cheapest() {
    let batch = requests(&["a", "b", "c"].map(|name| (name, "gpus: 4, cores: 8")));
    let order = |small: &str, more: &str| {
        let offers = format!(
            "offers: {{small: {{model: s, price: 10.50{small}}}, large: {{model: l, price: \
             30}}}}{more}"
        );
        let buy = &whatif(&cluster(0, 0), &study(&batch, &offers))["buy"];
        ([0, 1].map(|offer| number(&buy["order"][offer]["count"])), buy["cost"].as_f64().unwrap())
    };
    assert_eq!(
        [order("", ""), order("", ", minimise: nodes"), order(", most: 1", "")],
        [([2, 0], 21.0), ([0, 1], 30.0), ([0, 1], 30.0)]
    );
}

#[test]
fn an_order_that_the_controller_would_refuse_is_passed_over() {
    // The amounts fit three to a small node, but the controller takes cores only from a GPU's own
    // socket.
    let batch = requests(&["a", "b", "c"].map(|name| (name, "gpus: 1, cores: 10")));
    let buy = &whatif(&cluster(0, 0), &study(&batch, "offers: {small: {model: s}}"))["buy"];
    assert_eq!(
        (&buy["status"], &buy["nodes"], &buy["optimal"]),
        (&json!("placed"), &json!(1), &json!(true))
    );
}

#[test]
fn buying_can_be_needless_or_useless() {
    let buy = |keys| {
        run(
            "whatif",
            &cluster(0, 0),
            &study(&requests(&[("r", keys)]), "offers: {large: {model: l}}"),
            &[],
        )
    };
    let needless = buy("cores: 1");
    let useless = buy("gpus: 8, cores: 8, nodes: old1");
    assert_eq!(needless.status, 0, "{needless:?}");
    assert!(needless.prose().contains("Nothing needs buying."), "{needless:?}");
    assert_eq!(useless.status, 1, "{useless:?}");
    assert!(
        useless.prose().contains("With everything on offer: r cannot be placed."),
        "{useless:?}"
    );
}

#[test]
fn a_reservation_that_a_scenario_cannot_add_is_bought_for() {
    let batch = requests(&[("r", "cores: 1")])
        + "scenarios: {s: {add_reservations: {big: {users: u, gpus: 8, cores: 8}}}}\n";
    let result = whatif(&cluster(0, 0), &study(&batch, "scenario: s, offers: {large: {model: l}}"));
    assert_eq!(
        (&result["scenarios"][1]["core"]["requests"], &result["buy"]["nodes"]),
        (&json!(["big"]), &json!(1))
    );
}

#[test]
fn a_removed_node_is_not_lost_a_second_time() {
    let state = Transcript::with_nodes(2).reservation("old", "n1", "0-15", 6, (0, 9 * DAY), "");
    let study = requests(&[("r", "cores: 1")])
        + "scenarios: {s: {remove_nodes: n1}}\nresilience: {scenario: s}\n";
    let result = whatif(&state.text(), &study);
    assert_eq!(["n1", "n2"].map(|name| &loss(&result, name)["status"]), ["placed", "infeasible"]);
}

#[test]
fn the_losses_that_break_a_promise_are_named_with_their_conflicts() {
    let state = Transcript::with_nodes(4)
        .job("n3", "0-3", "0-3", 1000, DAY)
        .job("n4", "0-3", "0-3", 1000, DAY);
    let batch =
        requests(&[("wide", "gpus: 8, cores: 8, node_count: 2"), ("small", "gpus: 2, cores: 4")]);
    let study =
        format!("{batch}resilience: {{groups: {{busy: 'n[3-4]'}}, feature_prefix: rack}}\n");
    let run = run("whatif", &state.text(), &study, &["--format", "json"]);
    let result = run.json();
    assert_eq!(run.status, 1);
    // The two are alike, so one solve answers for both.
    assert_eq!(
        (&loss(&result, "n2")["nodes"], &loss(&result, "n2")["solved"]),
        (&json!(["n1", "n2"]), &json!("n1"))
    );
    assert_eq!(loss(&result, "n1")["core"]["requests"], json!(["wide"]));
    assert_eq!(loss(&result, "busy")["core"]["requests"], json!(["wide", "small"]));
    assert_eq!(
        ["n3", "n4", "rack3", "rack1"].map(|name| &loss(&result, name)["status"]),
        ["placed", "placed", "placed", "infeasible"]
    );
}

#[test]
fn the_commands_for_a_loss_do_without_the_node() {
    // Each node has another number of cores in use, so none is like another.
    let state = (1..=12).fold(Transcript::with_nodes(12), |state, node| {
        state.job(&format!("n{node}"), &format!("0-{node}"), "", 1000, DAY)
    });
    let each = (0..9).map(|number| format!("r{number}")).collect_vec();
    let batch =
        requests(&each.iter().map(|name| (name.as_str(), "gpus: 8, cores: 8")).collect_vec());
    let result = whatif(&state.text(), &format!("{batch}resilience: {{nodes: all}}\n"));
    for name in (1..=12).map(|node| format!("n{node}")) {
        let commands = strings(&loss(&result, &name)["commands"]);
        assert!(commands.len() >= 9, "{name}");
        assert!(commands.iter().all(|line| !line.contains(&format!("Nodes={name} "))), "{name}");
    }
    assert!(items(&result["resilience"]["losses"]).len() < 12);
}

#[test]
fn an_existing_reservation_is_a_promise_too() {
    let state = Transcript::with_nodes(2)
        .reservation("old", "n1", "0-15", 4, (0, 9 * DAY), "")
        .job("n2", "0-3", "0-5", 1000, DAY);
    let result = whatif(
        &state.text(),
        &format!("{}resilience: {{nodes: all}}\n", requests(&[("r", "cores: 1")])),
    );
    assert_eq!(
        (&loss(&result, "n1")["core"]["requests"], &loss(&result, "n2")["status"]),
        (&json!(["old-moved"]), &json!("placed"))
    );
}

#[test]
fn a_lost_whole_node_needs_a_whole_node_in_its_place() {
    let study = format!("{}resilience: {{nodes: n1}}\n", requests(&[("r", "cores: 1, nodes: n2")]));
    let after_loss = |nodes| {
        let state = Transcript::with_nodes(nodes).reservation("old", "n1", "", 0, (0, 9 * DAY), "");
        loss(&whatif(&state.text(), &study), "n1").clone()
    };
    assert_eq!(after_loss(2)["core"]["requests"], json!(["r", "old-moved"]));
    let commands = after_loss(3)["commands"].to_string();
    assert!(commands.contains("ReservationName=old-moved"), "{commands}");
    assert!(commands.contains("Nodes=n3"), "{commands}");
}
