//! What an accepted reservation holds, and where that is not what was asked.

use serde_json::json;

use super::{cited, create, fixes, message, with_partition};
use crate::transcript::{DAY, HOUR, Transcript};

const RANGES: &str = "Name=gpu Type=h200 File=/dev/nvidia[0-3] Cores=0-15\nName=gpu Type=h200 \
                      File=/dev/nvidia[4-7] Cores=16-31";

#[test]
fn a_sound_command_has_ids_and_no_warnings() {
    let said = create(
        &Transcript::default().job("n1", "0-3", "0", 1000, HOUR),
        "Partition=gpu TRESPerNode=gres/gpu:h200=2 CoreCnt=3",
    );
    let holds = &said["holds"];
    assert_eq!(holds["nodes"], json!(["n1"]));
    assert_eq!(holds["cores"], 3);
    assert_eq!(holds["gpus"], 2);
    assert_eq!(holds["core_ids"], json!({"n1": [16, 17, 18]}));
    assert_eq!(holds["gpu_ids"], json!({"n1": [4, 5]}));
    assert_eq!(said["verdict"], "accepted");
    assert_eq!(said["error"], json!(null));
    assert_eq!(said["warnings"], json!([]));
    assert_eq!(said["fixes"], json!([]));
}

#[test]
fn each_surprise_has_its_warning() {
    let idle = Transcript::with_nodes(2);
    let old = Transcript::of_release("24.11.5");
    let held = Transcript::default().reservation("held", "n1", "0-15", 4, (0, 90 * DAY), "");
    for (cluster, keys, cores, gpus, rule) in [
        (&idle, "TRES=mem=800g,gres/gpu:h200=4 CoreCnt=8", 8, 4, "memory-not-held"),
        (&idle, "TRES=mem=800g CoreCnt=8", 8, 0, "no-gpus-held"),
        (&idle, "TRES=mem=800g,gres/gpu:h200:0", 32, 8, "nothing-means-all"),
        (&idle, "TRES=gres/gpu:h200=1", 16, 1, "no-core-count"),
        (&idle, "TRESPerNode=gres/gpu:h200=1", 1, 1, "no-core-count"),
        (&idle, "Duration=infinite", 32, 8, "infinite-is-a-year"),
        (&idle, "TRES=gres/gpu=2 CoreCnt=2", 2, 2, "typed-and-untyped"),
        (&idle, "TRESPerNode=gres/gpu:h200=5 CoreCnt=1", 2, 5, "node-layout"),
        (&idle, "TRESPerNode=gres/gpu:h200=2 CoreCnt=16", 16, 2, "stranded-gpus"),
        (&idle, "Nodes=n[1-2] TRES=gres/gpu:h200=4 CoreCnt=8", 8, 4, "multi-node"),
        (&held, "", 32, 8, "whole-over-partial"),
        (&held, "TRESPerNode=gres/gpu:h200=8 CoreCnt=8 Flags=OVERLAP", 8, 8, "double-booked"),
        (
            &with_partition("JobDefaults=DefCpuPerGPU=4"),
            "TRESPerNode=gres/gpu:h200=2 CoreCnt=2",
            8,
            2,
            "def-cpu-per-gpu",
        ),
        (&old, "TRESPerNode=gres/gpu:h200=2 CoreCnt=2", 2, 2, "typed-and-untyped"),
        (
            &old.clone().with(|cluster| cluster.gres_conf = Some(RANGES)),
            "TRESPerNode=gres/gpu:h200=2,gres/gpu=2 CoreCnt=2",
            2,
            2,
            "gres-lines",
        ),
        (&old, "TRES=gres/gpu:h200=5 CoreCnt=12", 32, 5, "tres-rounds-up"),
        (
            &old.clone().job("n1", "0", "0", 1000, HOUR),
            "TRES=gres/gpu:h200=8 CoreCnt=8",
            8,
            8,
            "old-admission",
        ),
    ] {
        let said = create(cluster, keys);
        assert_eq!(said["holds"]["cores"], json!(cores), "{keys}: {said:#}");
        assert_eq!(said["holds"]["gpus"], json!(gpus), "{keys}: {said:#}");
        assert!(cited(&said, "warnings").contains(&rule), "{keys}: {said:#}");
    }
}

#[test]
fn a_success_that_leaks_gets_a_better_command() {
    let said = create(&Transcript::default(), "TRES=gres/gpu=2 CoreCnt=2");
    assert!(
        fixes(&said)[0].ends_with("TRESPerNode=gres/gpu:h200=2,gres/gpu=2 CoreCnt=2"),
        "{said:#}"
    );
}

#[test]
fn node_count_takes_the_first_node_that_fits_and_older_releases_the_tightest() {
    let nodes = |release| {
        let cluster = Transcript::of_release(release)
            .with(|cluster| cluster.nodes = 3)
            .job("n2", "0-23", "", 1000, HOUR);
        create(&cluster, "NodeCnt=1 Partition=gpu CoreCnt=8")["holds"]["nodes"].clone()
    };
    assert_eq!(nodes("26.05.5"), json!(["n1"]));
    assert_eq!(nodes("24.11.5"), json!(["n2"]));
}

#[test]
fn a_verdict_that_rests_on_unseen_gpus_says_so() {
    // The reservation has 3 GPUs over both sockets, so socket 0 is left with 2 or with 3.
    let cluster = Transcript::default()
        .reservation("held", "n1", "0-3,16-19", 3, (0, 90 * DAY), "")
        .job("n1", "20-31", "", 1000, DAY);
    let said = create(&cluster, "Partition=gpu TRESPerNode=gres/gpu:h200=3 CoreCnt=4");
    let list = if said["verdict"] == "unknown" { "causes" } else { "warnings" };
    assert!(
        message(&said, list, "indices-invisible").contains("which GPUs are held by held"),
        "{said:#}"
    );
}

#[test]
fn an_old_release_can_wait_for_one_of_two_jobs_that_end_in_the_same_second() {
    // The job on n2 carries the first wait on to the next job of n1, and it ends right after that
    // one.
    let cluster = Transcript::of_release("24.11.5")
        .with(|cluster| cluster.nodes = 2)
        .job("n1", "0", "", 1, HOUR)
        .job("n2", "0", "", 1, HOUR)
        .job("n1", "1-4", "0-3", 1, DAY)
        .job("n1", "16", "4-7", 1, DAY);
    let said = create(&cluster, "Partition=gpu TRESPerNode=gres/gpu:h200=1 CoreCnt=1");
    assert_eq!(said["holds"]["gpu_ids"], json!({"n1": [0]}));
}
