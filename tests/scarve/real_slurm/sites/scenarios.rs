//! The traits that random sites do not draw, each on a site of its own.

use serde_json::Value;

use super::draw::{SUSPEND, Site};
use super::trial::Trial;
use super::{check_setup, owner_options, plan_live};
use crate::auditing::{audit, problems};
use crate::real_slurm::lab::{Lab, newest_release};
use crate::support::strings;

const NODE: &str = r"SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
NodeName=g1 Sockets=2 CoresPerSocket=8 RealMemory=64000 Gres=gpu:a100:2";
const DEVICES: &str = r"Name=gpu Type=a100 File=/dev/nvidia0 Cores=0-7
Name=gpu Type=a100 File=/dev/nvidia1 Cores=8-15
";
const TRACKED: &str = "AccountingStorageTRES=gres/gpu,gres/gpu:a100";
const REQUEST: &str = "reservations:\n  r: {users: llmgw, gpus: 1, cores: 4}\n";

fn site() -> Site {
    Site { gpus: vec![("a100", 2)], threads: 1, ..Site::default() }
}

fn plan(lab: &Lab, arguments: &[&str]) -> Value {
    plan_live(lab, REQUEST, &[&["--format", "json"], arguments].concat()).json()
}

fn assert_held_after_setup(lab: &Lab) {
    let plan = plan(lab, &[]);
    assert_eq!(plan["status"], "infeasible", "{plan:#}");
    assert_eq!(
        check_setup(&Trial { lab, site: &site() }, true, &plan["setup"]),
        Ok("setups applied, and held")
    );
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn a_site_without_slurmdbd_holds_gpus_after_its_setup() {
    let conf = format!("{NODE}\nPartitionName=gpu Nodes=g1 Default=YES\n");
    let lab = Lab::up(newest_release(), &conf, DEVICES);
    lab.must(
        "sed -i '/^AccountingStorageType=/d' /etc/slurm/slurm.conf; scontrol reconfigure; sleep 4",
    );
    assert_eq!(plan(&lab, &[])["setup"]["needs_slurmdbd"], true);
    assert_held_after_setup(&lab);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn a_cloud_node_is_booted_before_its_gpus_are_held() {
    // The node has a gres.conf that the controller lacks, so that its devices show only at boot, as
    // with AutoDetect.
    let resume = r"#!/bin/sh
mkdir -p /own && cp /etc/slurm/*.conf /own && cp /own/devices.conf /own/gres.conf
SLURM_CONF=/own/slurm.conf slurmd -b -N g1
";
    let conf = format!(
        r"{TRACKED}
{NODE} State=CLOUD
NodeName=c1
PartitionName=gpu Nodes=g1 Default=YES
ResumeProgram=/etc/slurm/resume.conf
SuspendProgram=/etc/slurm/suspend.conf
SuspendTime=3600
ResumeTimeout=120
SlurmctldParameters=power_save_interval=1,power_save_min_interval=1
"
    );
    let files = [("devices.conf", DEVICES), ("resume.conf", resume), ("suspend.conf", SUSPEND)];
    let lab = Lab::with_files(newest_release(), &conf, &files);
    lab.must(
        "chmod +x /etc/slurm/resume.conf /etc/slurm/suspend.conf; scontrol reconfigure; sleep 4",
    );
    assert_held_after_setup(&lab);
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn after_a_pull_forward_the_owner_preempts_as_the_plan_says() {
    let conf = format!(
        r"{TRACKED}
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
{NODE}
PartitionName=scavenge Nodes=g1 Default=YES PriorityTier=1
PartitionName=gpu Nodes=g1 PriorityTier=2 PreemptMode=OFF
"
    );
    let lab = Lab::up(newest_release(), &conf, DEVICES);
    let job = lab.submit("bob", "-c 16 --gres=gpu:2 -t 600");
    assert!(lab.started(&job).is_some());
    let said = plan_live(&lab, REQUEST, &["--pull-forward"]).prose();
    assert!(said.contains(&format!("can start at once, by preempting job {job} ")), "{said}");
    let plan = plan(&lab, &["--pull-forward"]);
    lab.must(&strings(&plan["commands"]).join("\n"));
    let record = Trial { lab: &lab, site: &site() }
        .shell(&format!("patience=300; run_owner {}", owner_options(&plan)));
    assert!(record.contains("JobState=RUNNING"), "{record}");
    assert!(lab.must(&format!("scontrol show job {job}")).contains("JobState=PREEMPTED"));
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn an_audit_gives_a_reservation_a_partition_that_its_owner_can_use() {
    let conf = format!(
        r"{NODE}
PartitionName=open Nodes=g1 Default=YES
PartitionName=closed Nodes=g1 RootOnly=YES
"
    );
    let lab = Lab::up(newest_release(), &conf, DEVICES);
    let starts = || {
        Trial { lab: &lab, site: &site() }
            .shell("try_owner --reservation=r -t 5")
            .contains("RUNNING")
    };
    lab.reserve("r", "Nodes=g1 Partition=closed CoreCnt=4 StartTime=now Duration=60");
    let found = audit(&lab.snapshot(), None);
    assert_eq!(problems(&found), ["warning partition-access r"]);
    assert!(!starts());
    lab.must(&strings(&found["findings"][0]["fixes"][0]["commands"]).join("\n"));
    assert_eq!(problems(&audit(&lab.snapshot(), None)), [""; 0]);
    assert!(starts());
}
