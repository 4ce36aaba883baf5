//! Findings about GPUs.

use super::{Lab, audit, cluster, commands, fix, with_gres_conf};
use crate::real_slurm::lab::{newest_release, releases_with_gpus};

const ON_N1: &str = "StartTime=now Duration=600 Nodes=n1 Partition=gpu";

fn outsider_gets(lab: &Lab, gres: &str) -> bool {
    let job = lab.submit("bob", &format!("-w n1 --gres={gres} -c 2 -t 5"));
    let has_started = lab.started(&job).is_some();
    lab.cancel(&job);
    has_started
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn stranded_and_leaking_gpus_are_found_and_mended() {
    for release in releases_with_gpus() {
        let lab = cluster(release);
        for words in ["Make gw again", "14 cores", "4 GPUs"] {
            lab.reserve(
                "gw",
                &format!("{ON_N1} CoreCnt=16 TRESPerNode=gres/gpu:h200=2,gres/gpu=2"),
            );
            lab.mend("stranded-gpus", words);
            lab.assert_healthy(None);
            lab.clear();
        }
        lab.bring_into_line("reservations: {gw: {users: llmgw, gpus: 6, cores: 12, nodes: n1}}");
        lab.reserve(
            "forced",
            &format!("{ON_N1} CoreCnt=8 TRESPerNode=gres/gpu:h200=4,gres/gpu=4 Flags=OVERLAP"),
        );
        lab.mend("double-booked", "Give forced");
        lab.assert_healthy(None);
        lab.reserve("loose", "StartTime=now Duration=600 Nodes=n4 Flags=FLEX");
        lab.must(&commands(fix(&audit(&lab.snapshot(), None), "typed-and-untyped", "FLEX")));
        assert_eq!(audit(&lab.snapshot(), None)["findings"], serde_json::json!([]));

        lab.clear();
        lab.run_job("alice", "-w n1 -c 32 -t 60");
        lab.mend("stranded-gpus", "Requeue");

        lab.clear();
        let (rule, reserved, asked) = if release >= "25.05" {
            ("typed-and-untyped", "gres/gpu=4", "gpu:h200")
        } else {
            ("gpu-hold-by-release", "gres/gpu:h200=4", "gpu")
        };
        lab.reserve("gw", &format!("{ON_N1} CoreCnt=12 TRESPerNode={reserved}"));
        let thief = lab.submit("bob", &format!("-w n1 --gres={asked}:5 -c 2 -t 5"));
        lab.started(&thief).unwrap();
        lab.mend(rule, "naming both");
        lab.assert_healthy(None);
        lab.cancel(&thief);
        assert_eq!(
            [5, 4].map(|count| outsider_gets(&lab, &format!("{asked}:{count}"))),
            [false, true]
        );
    }
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn leaks_from_gres_conf_are_found_and_mended() {
    let ranges = r"Name=gpu Type=h200 File=/dev/nvidia[0-3] Cores=0-15
Name=gpu Type=h200 File=/dev/nvidia[4,5-7] Count=4 Cores=16-31
";
    let lab = with_gres_conf("24.11", "gpu:h200:8", ranges);
    lab.bring_into_line("reservations: {gw: {users: llmgw, gpus: 4, cores: 12, nodes: n1}}");
    assert!(!outsider_gets(&lab, "gpu:4"));
    lab.mend("gres-lines", "line of its own");
    assert_eq!([5, 4].map(|count| outsider_gets(&lab, &format!("gpu:{count}"))), [false, true]);
    drop(lab);

    let lab = with_gres_conf(newest_release(), "gpu:8", "Name=gpu File=/dev/nvidia[0-7]\n");
    lab.reserve("gw", &format!("{ON_N1} CoreCnt=12 TRESPerNode=gres/gpu=4"));
    lab.mend("gpu-count-only", "whole");
}
