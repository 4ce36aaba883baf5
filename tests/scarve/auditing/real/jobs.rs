//! Findings that jobs and nodes cause.

use super::{Lab, PARTITION, cluster};
use crate::real_slurm::lab::{newest_release, releases};
use crate::support::{plan_json, strings};

fn extension(lab: &Lab) {
    let rule = "extension-ignores-reservations";
    let overrun = |keys: &str| {
        lab.clear();
        lab.reserve("class", &format!("StartTime=now+1hour Duration=120 Partition=gpu {keys}"));
        let job = lab.submit("alice", "-w n1 -c 30 -t 30 --gres=gpu:8");
        lab.started(&job).unwrap();
        lab.must(&format!("scontrol update JobId={job} TimeLimit=300"));
        job
    };
    let job = overrun("Nodes=n[1-2]");
    lab.mend(rule, "Cap the time limit");
    lab.must(&format!("scontrol update JobId={job} TimeLimit=300"));
    lab.mend(rule, "in place of n1");
    assert!(lab.must("scontrol show reservation class").contains("Nodes=n[2-3] "));
    overrun("Nodes=n1 CoreCnt=8");
    lab.mend(rule, "in place of n1");
    for words in ["in place of n1", "Drain"] {
        let job = overrun("NodeCnt=2 Flags=REPLACE_DOWN");
        lab.mend(rule, words);
        assert_eq!(lab.job(&job), "RUNNING (null) 0");
    }

    lab.clear();
    let outsider = lab.submit("alice", "-w n1 -t 300 --gres=gpu:1");
    lab.started(&outsider).unwrap();
    lab.reserve("class", "StartTime=now Duration=120 Nodes=n[1-2] Flags=IGNORE_JOBS Partition=gpu");
    let inside = lab.submit("llmgw", "--reservation=class -w n2 -t 60");
    lab.started(&inside).unwrap();
    // On 22.05 this cannot be told from a pull-forward, which is only noted.
    if lab.release != "22.05" {
        lab.mend(rule, "in place of n1");
        assert_eq!(lab.job(&inside), "RUNNING class 0");
    }
}

fn oversubscription(lab: &Lab) {
    lab.must("scontrol update PartitionName=gpu OverSubscribe=FORCE:4");
    lab.reserve("team", "StartTime=now Duration=120 Nodes=n1");
    let whole = "--reservation=team -c 32 --mem=1G -t 60";
    for _ in 0..2 {
        lab.run_job("llmgw", whole);
    }
    lab.mend("oversubscribe-inside", "Stop");
    assert_eq!(lab.started(&lab.submit("llmgw", whole)), None);
}

fn memory(lab: &Lab) {
    for words in ["in place of n1", "Requeue"] {
        lab.clear();
        lab.reserve("gw", "StartTime=now Duration=600 Nodes=n1 CoreCnt=12 Partition=gpu");
        lab.run_job("alice", "-w n1 --mem=500000 -t 300");
        let owner = lab.submit("llmgw", "--reservation=gw --mem=200000 -t 60");
        lab.mend("memory-not-held", words);
        assert!(lab.started(&owner).is_some(), "{}: {words}", lab.release);
    }
}

fn hopeless_jobs(lab: &Lab) {
    let job = lab.submit("bob", "--exclusive --mem-per-cpu=1000 --begin=now+1hour");
    lab.must(&format!("scontrol update JobId={job} MinMemoryCPU=30000"));
    lab.mend("exclusive-multiplies-memory", "by the node");
    lab.must(&format!("scontrol update JobId={job} StartTime=now"));
    assert!(lab.started(&job).is_some());

    lab.clear();
    let job = lab.submit("bob", "-C ib --begin=now+1hour");
    lab.must("scontrol update NodeName=n[1-4] ActiveFeatures=x AvailableFeatures=x");
    lab.mend("absent-feature", "without");
    lab.must(&format!("scontrol update JobId={job} StartTime=now"));
    assert!(lab.started(&job).is_some());
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn what_jobs_break_is_found_and_mended() {
    for lab in releases().map(cluster) {
        for scenario in [extension, memory, oversubscription, hopeless_jobs] {
            scenario(&lab);
            lab.clear();
        }
        lab.assert_healthy(None);
    }
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn a_dynamic_node_outside_the_topology_is_found_and_attached() {
    for release in releases() {
        let slurm_conf = format!(
            r"SelectTypeParameters=CR_Core_Memory
MaxNodeCount=8
TopologyPlugin=topology/tree
NodeName=n1 CPUs=4 RealMemory=64000
{PARTITION}
"
        );
        let lab = Lab::with_files(
            release,
            &slurm_conf,
            &[("topology.conf", "SwitchName=leaf1 Nodes=n1\n"), ("gres.conf", "")],
        );
        lab.must(
            r#"echo '127.0.0.1 dyn01' >>/etc/hosts
             hardware='CPUs=4 Sockets=1 CoresPerSocket=4 ThreadsPerCore=1 RealMemory=64000'
             register="hostname dyn01; slurmd -Z --conf '$hardware'"
             unshare --uts sh -c "$register" </dev/null >/dev/null 2>&1
             for _ in $(seq 100); do
                 sinfo -h -n dyn01 -o %T | grep -qx idle && break
                 sleep 0.2
             done"#,
        );
        lab.mend("node-outside-topology", "");
        lab.run_job("alice", "-w dyn01 -t 5");
    }
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn both_protections_keep_the_memory_for_the_owner() {
    // The newest release tries both protections, and the older ones take turns.
    let in_turn = releases().zip([0, 1].into_iter().cycle());
    for (release, which) in in_turn.chain([(newest_release(), 1)]) {
        let lab = cluster(release);
        let file = "reservations: {gw: {users: llmgw, cores: 12, memory: 192000M, nodes: n1}}";
        let offer = plan_json(&lab.snapshot(), file)["memory_protection"][which].clone();
        lab.bring_into_line(file);
        lab.must(&strings(&offer["commands"]).join("\n"));
        for line in strings(&offer["slurm_conf"]) {
            lab.must(&match line.strip_suffix(" # and the rest as it is") {
                Some(changed) => format!(
                    "sed -i 's/^PartitionName=gpu Nodes=ALL/{changed}/' /etc/slurm/slurm.conf"
                ),
                None => format!("echo '{line}' >>/etc/slurm/slurm.conf"),
            });
        }
        lab.restart();
        let hog = |memory| {
            lab.submit(
                "alice",
                &format!("-p {} -w n1 --mem={memory} -t 60", ["gpu-n1", "gpu"][which]),
            )
        };
        let hogs = [hog(320_000), hog(100_000)];
        assert_eq!(
            hogs.each_ref().map(|job| lab.started(job).is_some()),
            [true, which == 1],
            "{release}"
        );
        let owner = lab.submit("llmgw", "--reservation=gw -c 12 --mem=192000 -t 60");
        assert!((0..3).any(|_| lab.started(&owner).is_some()), "{release} {which}");
        assert_eq!(plan_json(&lab.snapshot(), file)["memory_protection"], serde_json::json!([]));
        lab.assert_healthy(Some(file));
    }
}
