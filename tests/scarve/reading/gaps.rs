//! What a state lacks or contradicts is said, with the command that supplies it.

use itertools::Itertools;
use serde_json::json;

use super::{node, run_on, said, sample, shown, topics};
use crate::support::{Run, plan, plan_json, scarve};
use crate::transcript::{DAY, Transcript, requests};

fn section(text: &str, command: &str) -> String {
    text.split("$ ")
        .find(|part| part.lines().next().is_some_and(|line| line.contains(command)))
        .map(|part| format!("$ {part}"))
        .unwrap()
}

fn without_job(text: &str, id: usize) -> String {
    text.split("\n\n").filter(|record| !record.starts_with(&format!("JobId={id} "))).join("\n\n")
}

#[test]
fn a_whole_snapshot_assumes_nothing() {
    for release in ["22.05", "24.11", "26.05"] {
        assert_eq!(shown(&sample(&format!("{release}.txt")))["assumptions"], json!([]));
    }
}

#[test]
fn busy_nodes_without_their_jobs_do_not_look_idle() {
    let nodes = section(&sample("26.05.txt"), "show nodes");
    let state = shown(&nodes);
    assert_eq!(node(&state, "acc02")["sockets"][0]["free_core_ids"], json!([]));
    assert_eq!(
        [1, 2].map(|gpu| node(&state, "acc02")["gpus"][gpu]["use"].clone()),
        ["job", "free"]
    );
    assert_eq!(
        topics(&state).into_iter().unique().join(" "),
        "time-zone time release settings partitions reservations jobs affinity-assumed"
    );
    let run = plan(&nodes, &requests(&[("a", "cores: 2")]), &[]);
    assert!(run.prose().contains("on cn02"), "{run:?}");
    assert!(run.prose().contains("Assumed or missing: - the state does not give"), "{run:?}");
    assert!(run.stderr.contains("the state lacks jobs"));
    assert!(run.prose().contains("the state lacks jobs"));
}

#[test]
fn jobs_without_their_ids_block_their_nodes_unless_they_fill_them() {
    let text = sample("26.05.txt").lines().filter(|line| !line.contains("CPU_IDs=")).join("\n");
    assert!(
        said(&shown(&text), "job-ids")
            .starts_with("acc[01-02],cn01: the jobs are listed without the cores")
    );
    assert_eq!(
        plan_json(&text, &requests(&[("a", "cores: 1, nodes: acc02")]))["status"],
        "unknown"
    );
    let filled = shown(&text.replace("NumCPUs=3", "NumCPUs=16"));
    assert_eq!(
        (&node(&filled, "acc02")["jobs"][0]["gpu_ids"], &node(&filled, "acc02")["unlisted_use"]),
        (&json!([0, 1]), &json!(false))
    );
}

#[test]
fn totals_that_disagree_are_reported_either_way() {
    let text = sample("26.05.txt");
    let higher = [
        without_job(&text, 2),
        text.replace("AllocMem=50000", "AllocMem=90000"),
        text.replace("GresUsed=gpu:h200:2(IDX:0-1)", "GresUsed=gpu:h200:2(IDX:0,3)"),
    ];
    for text in higher {
        assert!(said(&shown(&text), "totals-disagree").starts_with("acc02: in use by jobs"));
    }
    assert!(
        said(&shown(&text.replace("CPUAlloc=3", "CPUAlloc=0")), "totals-disagree")
            .starts_with("acc02: the listed jobs hold more")
    );
}

#[test]
fn private_data_is_named_as_the_cause() {
    let text = without_job(&sample("26.05.txt"), 2)
        .replace("PrivateData             = none", "PrivateData = jobs,reservations");
    let hidden = said(
        &shown(&text.replace(
            &section(&text, "show reservations"),
            "$ scontrol show res\nNo reservations in the system\n",
        )),
        "private-data-hides",
    );
    assert!(hidden.contains("acc02: in use by jobs"), "{hidden}");
    assert!(hidden.contains("acc01: in a reservation"), "{hidden}");
}

#[test]
fn a_paste_that_stops_anywhere_gives_the_clean_nodes_or_says_why_not() {
    let text = sample("26.05.txt");
    let clean = shown(&text);
    let start = text.find("NodeName=").unwrap();
    for cut in (start..text.len()).step_by(97) {
        let run =
            Run::of(scarve().args(["show", "--state", "-", "--format", "json"]), &text[..cut]);
        let is_told = if run.status == 2 {
            !run.stderr.is_empty()
        } else {
            run.json()["nodes"] == clean["nodes"] || !topics(&run.json()).is_empty()
        };
        assert!(is_told, "{cut}");
    }
    let nodes = section(&text, "show nodes");
    let cut = shown(&nodes[..nodes.rfind("BootTime").unwrap()]);
    assert!(said(&cut, "truncated").contains("NodeName=cn02 is cut short"));
    assert!(
        said(&shown(&nodes.replace("NodeName=cn02", "[...]\nNodeName=cn02")), "truncated")
            .contains("truncated here")
    );
}

#[test]
fn an_old_state_is_called_stale() {
    let old = Transcript::default().text().replace("2027-01-04T", "2020-01-04T");
    let run = run_on(&[("old", old.as_bytes())], &["show"]);
    assert!(run.stderr.contains("the state is stale: it is from 2020-01-04T08:00:00Z"), "{run:?}");
    let moved =
        run_on(&[("old", old.as_bytes())], &["show", "--format", "json", "--now", "2020-01-05"]);
    assert_eq!(topics(&moved.json()), ["stale"]);
    let redated = sample("26.05.txt").replacen("2026-12-25T", "2027-03-01T", 1);
    assert!(said(&shown(&redated), "stale").contains("listed as running long after its end"));
}

#[test]
fn a_gpu_that_shards_or_mps_occupy_is_not_free() {
    for (job, used) in [
        (
            "shard:2(0/4,0/4,2/4,0/4,0/4,0/4,0/4,0/4)",
            "shard:h200:2(0/4,0/4,2/4,-/4,0/4,0/4,0/4,0/4)",
        ),
        ("mps:30(IDX:2)", "mps:h200:1(IDX:2)"),
    ] {
        let text = Transcript::default()
            .job("n1", "0", "", 1, DAY)
            .text()
            .replace("GRES=\n", &format!("GRES={job}\n"));
        let text = text.replace(
            "(S:0-1)\n",
            &format!("(S:0-1),shard:32(S:0-1)\n   GresUsed=gpu:h200:0(IDX:N/A),{used}\n"),
        );
        let state = shown(&text);
        assert_eq!(
            (&state["totals"]["gpus"], &node(&state, "n1")["gpus"][2]["use"]),
            (&json!(8), &json!("job"))
        );
        let status = |gpus: usize| {
            plan_json(&text, &requests(&[("a", &format!("gpus: {gpus}, cores: 14"))]))["status"]
                .clone()
        };
        assert_eq!([status(7), status(8)], ["placed", "infeasible"]);
    }
}

#[test]
fn the_layout_of_2015_has_core_ids_and_other_names() {
    let state = shown(
        " NodeName=r1 Arch=x86_64 CoresPerSocket=2 CPUAlloc=4 CPUTot=8 Features=ib Gres=odd \
         RealMemory=37 Sockets=2 State=MIXED ThreadsPerCore=2\nJobId=3 Name=a b UserId=u(1) \
         GroupId=g(2) JobState=RUNNING RunTime=1-00:00:00 StartTime=2015-06-14T15:00:00 \
         EndTime=2015-06-21T15:00:00 Partition=long NodeList=r1 Nodes=r1 CPU_IDs=1,3 Mem=0 \
         Shared=OK Command=x WorkDir=/\n",
    );
    assert_eq!(
        (&node(&state, "r1")["jobs"][0]["core_ids"], &node(&state, "r1")["features"]),
        (&json!([1, 3]), &json!(["ib"]))
    );
    assert_eq!(state["now"], "2015-06-15T15:00:00Z");
}
