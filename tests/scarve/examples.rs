//! The files in `examples/`.

use serde_json::json;

use crate::support::{Run, items, repository, rules, scarve};

fn example(name: &str, format: &str) -> Run {
    Run::of(
        scarve().args([
            "plan",
            &format!("examples/{name}.yaml"),
            "--state",
            "examples/cluster.txt",
            "--format",
            format,
        ]),
        "",
    )
}

#[test]
fn the_gateway_fits_beside_the_running_jobs() {
    let plan = example("gateway", "json").json();
    let expected = "scontrol create reservation ReservationName=gateway Users=llmgw Nodes=gpu49 \
                    Partition=gpu StartTime=now EndTime=uts4102358400 \
                    TRESPerNode=gres/gpu:h200=4,gres/gpu=4 CoreCnt=48 Comment='scarve:1 \
                    mem=819200'";
    assert_eq!(
        (&plan["schema"], &plan["optimal"], &plan["commands"]),
        (&json!(1), &json!(true), &json!([expected]))
    );
    let placement = &plan["placements"][0];
    assert_eq!(placement["gpu_ids"], json!([2, 3, 5, 6]));
    assert_eq!(placement["end"], "2099-12-31T00:00:00Z");
    assert_eq!(placement["enforced"], json!({"cores": "yes", "gpus": "yes", "memory": "no"}));
    assert_eq!(rules(&plan), ["max-time", "memory-not-held"]);
}

#[test]
fn the_term_places_all_but_its_optional_request() {
    let plan = example("term", "json").json();
    assert_eq!((items(&plan["placements"]).len(), &plan["left_out"]), (5, &json!(["hackathon"])));
}

#[test]
fn the_same_input_gives_the_same_output() {
    assert_eq!(example("term", "script").stdout, example("term", "script").stdout);
}

#[test]
fn each_ticket_is_placed_on_the_campus_cluster() {
    for ticket in repository("examples/tickets").read_dir().unwrap() {
        let ticket = ticket.unwrap().path();
        let run =
            Run::of(scarve().arg("plan").arg(&ticket).args(["--state", "examples/campus.txt"]), "");
        assert!(
            run.status == 0 && run.stdout.contains("(optimal"),
            "{}: {run:?}",
            ticket.display()
        );
    }
}
