//! Single situations that random batches do not reach.

use serde_json::{Value, json};

use super::batches::apply;
use super::lab::{Lab, newest_release, releases, releases_with_gpus};
use super::verify::job_gpus;
use crate::support::{Run, numbers, plan, plan_json, read, scarve};
use crate::transcript::requests;

const SLURM_CONF: &str = r"SelectTypeParameters=CR_Core_Memory
AccountingStorageTRES=gres/gpu,gres/gpu:h200,gres/gpu:a100
NodeName=gpu[49-50] Sockets=2 CoresPerSocket=64 ThreadsPerCore=1 RealMemory=2048000 Gres=gpu:h200:8
PartitionName=gpu Nodes=ALL Default=YES DefMemPerCPU=4000
";

fn one_line_each() -> String {
    let line = |gpu: usize| {
        format!(
            "Name=gpu Type=h200 File=/dev/nvidia{gpu} Cores={}\n",
            if gpu < 4 { "0-63" } else { "64-127" }
        )
    };
    (0..8).map(line).collect()
}

fn applied(lab: &Lab, requests: &str, arguments: &[&str]) -> Value {
    apply(lab, &lab.snapshot(), requests, arguments).unwrap()
}

fn for_gateway(each: &[(&str, &str)]) -> String {
    requests(each).replace("users: u", "users: llmgw")
}

/// Returns the GPUs that the owner's job got.
fn gateway_is_protected(release: &'static str) -> (Vec<usize>, Vec<usize>) {
    let lab = Lab::up(release, SLURM_CONF, &one_line_each());
    lab.run_job("alice", "-w gpu49 --gres=gpu:h200:2 -c 24 -t 1-0");
    let placement = &applied(&lab, &read("examples/gateway.yaml"), &[])["placements"][0];
    assert_eq!(placement["enforced"]["gpus"], "yes");
    assert_eq!(placement["ids"], "exact");
    let planned = numbers(&placement["gpu_ids"]);
    for gres in ["gpu", "gpu:h200"] {
        let outsider = lab.run_job("bob", &format!("-w gpu49 --gres={gres}:2 -c 2 -t 60"));
        assert!(job_gpus(&outsider).iter().all(|gpu| !planned.contains(gpu)), "{outsider}");
        let one_more = lab.submit("bob", &format!("-w gpu49 --gres={gres}:1 -c 2 -t 60"));
        assert_eq!(lab.started(&one_more), None);
        lab.cancel("-u bob");
    }
    let owner =
        lab.run_job("llmgw", "--reservation=gateway --gres=gpu:h200:4 -c 48 --mem=800G -t 60");
    // With the owner at work, the file still plans as done.
    assert_eq!(plan_json(&lab.snapshot(), &read("examples/gateway.yaml"))["commands"], json!([]));
    (job_gpus(&owner), planned)
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn only_the_owner_gets_the_planned_gpus() {
    for release in releases_with_gpus() {
        let (got, planned) = gateway_is_protected(release);
        assert_eq!(got, planned, "{release}");
    }
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn a_script_run_after_the_cluster_changed_leaves_nothing_behind() {
    for release in releases_with_gpus() {
        // With no default memory and a job on each node, the plan needs the scratch partition too.
        let lab = Lab::up(release, &SLURM_CONF.replace("DefMemPerCPU=4000", ""), &one_line_each());
        lab.run_job("alice", "-w gpu[49-50] -N 2 -c 1 --mem=1G -t 1-0");
        lab.must(
            "scontrol create reservation ReservationName=theirs Users=carol Nodes=gpu49 \
             StartTime=now+9days Duration=60 Flags=MAINT",
        );
        let file = for_gateway(&[
            ("first", "gpus: 2, cores: 8, nodes: gpu49, flags: magnetic"),
            ("second", "gpus: 4, cores: 81, nodes: gpu50"),
        ]);
        let script = plan(&lab.snapshot(), &file, &["--format", "script"]).stdout;
        assert!(script.contains("scarve-hold"), "{script}");
        assert!(script.contains("scarve-tmp"), "{script}");
        lab.run_job("bob", "-w gpu50 --gres=gpu:5 -c 5 --mem=1G -t 1-0");
        let run = lab.shell(&script);
        assert_eq!(run.status, 1, "{run:?}");
        assert!(run.stderr.contains("nothing was left behind"), "{run:?}");
        assert_eq!(lab.reservation_names(), ["theirs".to_owned()]);
        assert_eq!(lab.must("scontrol -a -o show partitions").lines().count(), 1);
    }
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn pull_forward_locks_others_out_and_kills_nothing() {
    let lab = Lab::up(newest_release(), SLURM_CONF, &one_line_each());
    lab.run_job("alice", "-w gpu49 --gres=gpu:7 -c 14 -t 60");
    applied(&lab, &for_gateway(&[("a", "gpus: 8, cores: 16, nodes: gpu49")]), &["--pull-forward"]);
    assert_eq!(lab.started(&lab.submit("bob", "-w gpu49 --gres=gpu:1 -t 5")), None);
    assert_eq!(lab.must("squeue -h -u alice -o %T").trim(), "RUNNING");
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn a_live_cluster_is_planned_in_any_time_zone() {
    let lab = Lab::up(newest_release(), SLURM_CONF, &one_line_each());
    let file = for_gateway(&[("a", "gpus: 2, cores: 8, start: 2098-07-01T10:00, duration: 2h")]);
    let live = |arguments: &[&str], stdin: &str| {
        Run::of(scarve().args(arguments).env("PATH", lab.path()).env("TZ", "Asia/Tokyo"), stdin)
    };
    lab.must(&format!(
        "export TZ=EST5EDT\n({})",
        live(&["plan", "-", "--format", "script"], &file).stdout
    ));
    assert!(
        lab.must("TZ=UTC scontrol show reservation a")
            .contains("StartTime=2098-07-01T01:00:00 EndTime=2098-07-01T03:00:00")
    );
    assert_eq!(plan_json(&live(&["snapshot"], "").stdout, &file)["commands"], json!([]));
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn mixed_types_a_tree_and_partition_limits_are_planned_for() {
    let slurm_conf = SLURM_CONF
        .replace("gpu:h200:8", "gpu:h200:4,gpu:a100:4")
        .replace("Default=YES", "Default=YES MaxCPUsPerNode=16")
        + "TopologyPlugin=topology/tree\n";
    let gres_conf = r"Name=gpu Type=a100 File=/dev/nvidia[0-3] Cores=0-63
Name=gpu Type=h200 File=/dev/nvidia[4-7] Cores=64-127
";
    let topology = r"SwitchName=one Nodes=gpu49
SwitchName=two Nodes=gpu50
SwitchName=top Switches=one,two
";
    let lab = Lab::with_files(
        newest_release(),
        &slurm_conf,
        &[("gres.conf", gres_conf), ("topology.conf", topology)],
    );
    let each = [
        ("a", "gpus: 'h200:2', cores: 16, node_count: 2"),
        ("b", "gpus: 'a100:3', cores: 12"),
        ("c", "gpus: 2, cores: 6, node_count: 2"),
    ];
    applied(&lab, &for_gateway(&each), &[]);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn every_flag_and_kind_of_owner_reads_back() {
    for release in releases() {
        let lab = Lab::up(release, SLURM_CONF, &one_line_each());
        let newer = if release < "24.05" { "" } else { ", user_delete" };
        let file = format!(
            r"reservations:
  a: {{groups: alice, accounts: physics, cores: 2,
      flags: [magnetic, purge_comp, static_alloc, no_hold_jobs_after_end{newer}]}}
  b: {{users: bob, whole_node: true, partition: gpu, start: now+1d, duration: 20m, recur: hourly}}
  c: {{users: bob, cores: 2, duration: 1h, recur: weekday}}
  d: {{users: bob, cores: 2, start: now+2h, duration: 1h, recur: weekend}}
"
        );
        applied(&lab, &file, &[]);
    }
}
