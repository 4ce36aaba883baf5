//! What a plan does to pending jobs.

use serde_json::{Value, json};

use crate::auditing::{audit, finding, problems};
use crate::support::{items, plan, plan_json, rules};
use crate::transcript::{DAY, HOUR, NOW, PERMANENT, Transcript, requests};

const TWO_WHOLE_NODES: &str = "NumNodes=2-2 NumTasks=2 TresPerNode=gres/gpu:h200:8";

fn gateway(more: &str) -> String {
    requests(&[("gw", &format!("gpus: 4, cores: 8{more}"))])
}

fn effects(plan: &Value) -> Vec<Value> {
    let effect = |job: &Value| json!([job["job"], job["effect"], job["delay_seconds"]]);
    items(&plan["impact"]["pending"]).iter().map(effect).collect()
}

#[test]
fn a_job_that_can_then_never_start_is_named_with_the_sizes_that_are_lost() {
    let state =
        Transcript::with_nodes(2).pending(TWO_WHOLE_NODES).pending("TresPerNode=gres/gpu:1");
    let result = plan_json(&state.text(), &gateway(""));
    assert_eq!(effects(&result)[0], json!(["101", "never", null]));
    assert_eq!(rules(&result)[0], "starves-job");
    let size = json!({"gpu_type": "h200", "gpus_per_node": 5, "nodes_before": 2, "nodes_after": 1});
    assert_eq!(result["impact"]["sizes"], json!([size]));
    let text = plan(&state.text(), &gateway(""), &[]).prose();
    assert!(text.contains("gw on n1: pending job 101 (2 x 8 h200) can then never start"), "{text}");
}

#[test]
fn a_job_that_could_not_start_anyway_or_that_the_reservation_draws_in_is_not_blamed_on_it() {
    let hopeless = Transcript::default().pending(TWO_WHOLE_NODES).text();
    assert_eq!(effects(&plan_json(&hopeless, &gateway(""))), [Value::Null; 0]);
    let own = Transcript::default().pending("TresPerNode=gres/gpu:8").text();
    let whole =
        |flags: &str| format!("reservations: {{gw: {{users: carol, whole_node: true{flags}}}}}");
    assert_eq!(effects(&plan_json(&own, &whole(""))).len(), 1);
    assert_eq!(effects(&plan_json(&own, &whole(", flags: magnetic"))), [Value::Null; 0]);
}

#[test]
fn a_reservation_with_an_end_only_delays() {
    let state = Transcript::with_nodes(2).job("n2", "0", "0", 1, 2 * HOUR).pending(TWO_WHOLE_NODES);
    let result = plan_json(&state.text(), &gateway(", duration: 5h"));
    assert_eq!(effects(&result), [json!(["102", "delayed", 3 * HOUR])]);
    assert_eq!(result["impact"]["sizes"], json!([]));
    assert!(!rules(&result).contains(&"starves-job"));
}

#[test]
fn a_job_waits_for_the_one_before_it_on_what_is_left() {
    let four = "TresPerNode=gres/gpu:4 MinMemoryNode=1G";
    let state = Transcript::default()
        .pending(&format!("Priority=1 {four}"))
        .pending(&format!("Priority=5 {four}"));
    assert_eq!(effects(&plan_json(&state.text(), &gateway(""))), [json!(["101", "delayed", HOUR])]);
}

#[test]
fn a_job_whose_turn_comes_only_after_a_later_start_never_starts() {
    let state =
        Transcript::default().job("n1", "0", "0", 1, 3 * DAY).pending("TresPerNode=gres/gpu:8");
    let result = plan_json(&state.text(), &gateway(", start: now+1day"));
    assert_eq!(effects(&result), [json!(["102", "never", null])]);
}

#[test]
fn among_equal_placements_one_that_starves_nobody_is_taken() {
    for spared in ["n[1-2]", "n[2-3]", "n1,n3"] {
        let state =
            Transcript::with_nodes(3).pending(&format!("ReqNodeList={spared} {TWO_WHOLE_NODES}"));
        let result = plan_json(&state.text(), &gateway(""));
        assert_eq!(effects(&result), [Value::Null; 0], "{spared}");
        assert_eq!(result["optimal"], true);
    }
    let named = |state: Transcript, node| {
        state.pending(&format!("ReqNodeList=n{node} TresPerNode=gres/gpu:8"))
    };
    let state = (1..=5).fold(Transcript::with_nodes(6), named);
    assert_eq!(plan_json(&state.text(), &gateway(""))["placements"][0]["node"], "n6");
}

#[test]
fn no_objective_is_given_up_for_a_job() {
    let state = Transcript::with_nodes(2)
        .reservation("old", "n1", "0-1", 1, (-DAY, PERMANENT - NOW), "")
        .pending("ReqNodeList=n1 TresPerNode=gres/gpu:6");
    let result = plan_json(&state.text(), &gateway(""));
    assert_eq!(result["objective"]["nodes"], 0);
    assert_eq!(effects(&result), [json!(["101", "never", null])]);
}

#[test]
fn an_audit_finds_a_starved_job_and_moves_the_reservation() {
    let state = |end| {
        let state = Transcript::with_nodes(3).reservation("gw", "n1", "0-7", 4, (-DAY, end), "");
        state.pending(&format!("ReqNodeList=n[1-2] {TWO_WHOLE_NODES}")).text()
    };
    let result = audit(&state(PERMANENT - NOW), None);
    assert_eq!(problems(&result), ["warning starves-job 101"]);
    let fix = &finding(&result, "starves-job").unwrap()["fixes"][0];
    assert!(fix["commands"].to_string().contains("Nodes=n3"), "{fix}");
    assert_eq!(problems(&audit(&state(DAY), None)), [""; 0]);
}

#[test]
fn a_total_is_moved_as_a_whole_to_spare_a_job() {
    for spared in ["n[1-2]", "n[3-4]"] {
        let job = format!("ReqNodeList={spared} {TWO_WHOLE_NODES}");
        let state = Transcript::with_nodes(4).pending(&job).text();
        let result = plan_json(&state, &requests(&[("big", "total_gpus: 11, cores_per_gpu: 2")]));
        assert_eq!(items(&result["placements"]).len(), 2, "{spared}");
        assert_eq!(effects(&result), [Value::Null; 0], "{spared}");
    }
}

fn wanting_six_of_ten_licences() -> Transcript {
    let state = Transcript::with_nodes(2).with(|state| state.config = "Licenses = matlab:10\n");
    state.pending("Licenses=matlab:6")
}

#[test]
fn a_job_is_starved_of_licences_too() {
    let state = wanting_six_of_ten_licences().text();
    let effects_of = |keys: &str| effects(&plan_json(&state, &requests(&[("gw", keys)])));
    for starving in ["licenses: {matlab: 5}", "licenses: {matlab: 5}, gpus: 1, cores: 2"] {
        assert_eq!(effects_of(starving), [json!(["101", "never", null])], "{starving}");
    }
    for harmless in ["licenses: {matlab: 4}", "licenses: {matlab: 5}, duration: 2h"] {
        assert_eq!(effects_of(harmless), [Value::Null; 0], "{harmless}");
    }
    let text = plan(&state, &requests(&[("gw", "licenses: {matlab: 5}")]), &[]).prose();
    assert!(
        text.contains("gw: pending job 101 (6 matlab licences) can then never start"),
        "{text}"
    );
}

#[test]
fn an_audit_finds_a_job_that_is_starved_of_licences() {
    let holding = |licences: u32| {
        let state = wanting_six_of_ten_licences();
        let state = state.reservation("gw", "n1", "0-1", 1, (-DAY, PERMANENT - NOW), "").text();
        state.replace("Accounts=(null)", &format!("Accounts=(null) Licenses=matlab:{licences}"))
    };
    let result = audit(&holding(5), None);
    assert_eq!(problems(&result), ["warning starves-job 101"]);
    let evidence = finding(&result, "starves-job").unwrap()["evidence"].to_string();
    assert!(evidence.contains("gw has part of n1 and 5 matlab licences, permanent"), "{evidence}");
    assert_eq!(problems(&audit(&holding(4), None)), [""; 0]);
}
