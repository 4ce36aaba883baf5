//! The files in `examples/`, and what the README shows of them.

use serde_json::json;

use crate::support::{Run, items, read, rules, scarve};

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
fn the_conflict_is_explained_with_ways_out() {
    let run = example("conflict", "text");
    assert_eq!(run.status, 1);
    let expected = "gateway, eval and demo cannot all be placed (any two can). Each needs 5 h200 \
                    on one of gpu[49-50]. A node has 8, so it takes only one of them. Any one of \
                    these works: 1. demo: gpus h200:5 -> h200:3 2. demo: also allow gpu51, free \
                    from Mon 14:28 (when job 8812 ends)";
    assert!(run.prose().starts_with(expected), "{}", run.stdout);
}

#[test]
fn the_term_places_all_but_its_optional_request() {
    let plan = example("term", "json").json();
    assert_eq!((items(&plan["placements"]).len(), &plan["left_out"]), (5, &json!(["hackathon"])));
}

#[test]
fn the_readme_shows_real_output() {
    let readme = read("README.md");
    for name in ["gateway", "conflict"] {
        let output = example(name, "text").stdout;
        assert!(
            readme.contains(output.split("\nTo protect the memory").next().unwrap()),
            "the README's output of {name} is out of date"
        );
    }
}

#[test]
fn the_readme_shows_a_real_explanation() {
    let readme = read("README.md");
    let (_, shown) =
        readme.split_once("$ scarve explain --state examples/cluster.txt -- \\\n").unwrap();
    let (command, output) = shown.split_once("```").unwrap().0.split_once('\n').unwrap();
    assert_eq!(crate::support::explain(&read("examples/cluster.txt"), command, &[]).stdout, output);
}

#[test]
fn the_same_input_gives_the_same_output() {
    assert_eq!(example("term", "script").stdout, example("term", "script").stdout);
}
