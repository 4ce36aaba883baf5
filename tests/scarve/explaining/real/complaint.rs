//! The command that admins bring most often, on a real controller for each of its three causes.

use serde_json::Value;

use super::super::{cited, fixes, message};
use super::reservations::outcome;
use crate::real_slurm::lab::{Lab, newest_release};
use crate::support::{explain_json, numbers};

const START: &str = "scontrol create reservation reservationname=probe user=llmgw nodes=gpu49 \
                     start=now duration=infinite";
const AMOUNTS: &str = "TRES=mem=800g,gres/gpu:h200:4 corecnt=48";
const WITHOUT_CORES: &str = "partition=gpu flags=ignore_jobs, TRES=mem=800g,gres/gpu:h200:4";

fn lab(settings: &str, partition: &str) -> Lab {
    let layout = "Sockets=2 CoresPerSocket=64";
    let slurm_conf = format!(
        r"SelectTypeParameters=CR_Core_Memory
AccountingStorageTRES=gres/gpu,gres/gpu:h200
{settings}
NodeName=gpu49 {layout} RealMemory=2048000 Gres=gpu:h200:8 RestrictedCoresPerGPU=4
PartitionName=gpu Nodes=ALL Default=YES DefMemPerCPU=4000 {partition}
"
    );
    let gres_conf = r"Name=gpu Type=h200 File=/dev/nvidia[0-3] Cores=0-63
Name=gpu Type=h200 File=/dev/nvidia[4-7] Cores=64-127
";
    Lab::up(newest_release(), &slurm_conf, gres_conf)
}

/// Checks the explanation against the controller, and that the first fix gives 4 GPUs.
fn explained(lab: &Lab, keys: &str) -> Value {
    let line = format!("{START} {keys}");
    let said = explain_json(&lab.snapshot(), &line);
    let real = outcome(lab, &line);
    if real["accepted"] == true {
        assert_eq!(said["verdict"], "accepted", "{said:#}");
        assert_eq!(said["holds"]["cores"], real["holds"]["cores"], "{said:#}");
    } else {
        assert_eq!(said["error"].as_str(), real["error"].as_str().map(str::trim), "{said:#}");
        let fixed = outcome(lab, &fixes(&said)[0]);
        assert_eq!(fixed["holds"]["gpus"], 4, "{fixed}");
        assert!(!keys.contains("corecnt") || fixed["holds"]["cores"] == 48, "{fixed}");
        assert!(
            cited(&said, "ruled_out").starts_with(&["ignore-jobs", "restricted-cores"]),
            "{said:#}"
        );
    }
    assert!(
        ["memory-not-held", "infinite-is-a-year"]
            .iter()
            .all(|rule| cited(&said, "warnings").contains(rule))
    );
    lab.must("scontrol delete ReservationName=probe");
    said
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn a_hidden_memory_default() {
    let lab = lab("", "");
    let job = lab.run_job("alice", "-c 4 -t 600");
    let job = crate::real_slurm::lab::field(&job, "JobId").unwrap();
    let said = explained(&lab, AMOUNTS);
    assert_eq!(cited(&said, "causes"), ["default-memory"]);
    assert_eq!(said["kind"], "spelling");
    assert!(
        message(&said, "causes", "default-memory")
            .contains(&format!("2032000 MB are free beside job {job} (alice"))
    );
    // Naming the partition brings in its default, and without CoreCnt the GPUs then take a socket.
    let said = explained(&lab, WITHOUT_CORES);
    assert_eq!(said["holds"]["cores"], 64, "{said:#}");
    assert!(cited(&said, "warnings").contains(&"no-core-count"), "{said:#}");
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn def_cpu_per_gpu_on_an_idle_node_and_the_two_misleading_successes() {
    let lab = lab("", "DefCpuPerGPU=12");
    for keys in [AMOUNTS, WITHOUT_CORES] {
        let said = explained(&lab, keys);
        assert_eq!(cited(&said, "causes"), ["def-cpu-per-gpu"]);
        assert_eq!(said["kind"], "spelling");
    }
    let said = explained(&lab, "TRES=mem=800g corecnt=48");
    assert_eq!(said["holds"]["gpus"], 0, "{said:#}");
    assert!(cited(&said, "warnings").contains(&"no-gpus-held"), "{said:#}");
    let said = explained(&lab, "TRES=mem=800g,gres/gpu:h200:0");
    assert_eq!(numbers(&said["holds"]["core_ids"]["gpu49"]).len(), 128);
    assert!(message(&said, "warnings", "nothing-means-all").contains("reads past gres/gpu:h200:0"));
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn jobs_that_hold_the_gpus() {
    let lab = lab("DefMemPerCPU=1000", "");
    lab.run_job("alice", "--gres=gpu:3 -c 12 -t 60");
    lab.run_job("bob", "--gres=gpu:3 -c 12 -t 600");
    for keys in [AMOUNTS, WITHOUT_CORES] {
        let said = explained(&lab, keys);
        assert_eq!(cited(&said, "causes"), ["jobs-at-start"]);
        assert_eq!(said["kind"], "not-now");
        assert!(message(&said, "causes", "jobs-at-start").contains("2 of 8 GPUs"), "{said:#}");
        let pulled_forward = outcome(&lab, &fixes(&said)[1]);
        assert_eq!(pulled_forward["holds"]["gpus"], 4, "{pulled_forward}");
        assert!(
            lab.must("scontrol show reservation probe; scontrol delete ReservationName=probe")
                .contains("State=ACTIVE")
        );
    }
}
