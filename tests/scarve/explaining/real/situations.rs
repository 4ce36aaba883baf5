//! Faulty lines and single situations that the random commands do not reach.

use super::super::{cited, fixes};
use super::jobs::fate;
use super::reservations::outcome;
use crate::real_slurm::lab::{Lab, field, releases};
use crate::support::{Run, explain_json, scarve};

const SLURM_CONF: &str = r"SelectTypeParameters=CR_Core_Memory
AccountingStorageTRES=gres/gpu,gres/gpu:h200
MaxNodeCount=16
NodeName=n[1-2] Sockets=2 CoresPerSocket=14 RealMemory=131072 Gres=gpu:h200:4 Features=fast
PartitionName=gpu Nodes=ALL Default=YES DefMemPerCPU=1000
";
const GRES_CONF: &str = r"NodeName=n[1-2] Name=gpu Type=h200 File=/dev/nvidia[0-1] Cores=0-13
NodeName=n[1-2] Name=gpu Type=h200 File=/dev/nvidia[2-3] Cores=14-27
";

const ODD_KEYS: [&str; 34] = [
    "nodes=n1 corecnt=2 start=tomorrow",
    "NODES=n1 CPUCount=2 Flags=ign,magn,",
    "nodes=n1 st=noon",
    "nodes=n1 start=now+5min",
    "nodes=n1 dur=36h",
    "nodes=n1 start=now-1day",
    "nodes=n1 start=2099-01-01T00:00:00Z",
    "node=n1",
    "nodes=n9",
    "nodes=n1 partition=gpus",
    "nodes=n1 frobnicate=1",
    "nodes=n1 flags=bad",
    "nodes=n1 flags=daily,weekly",
    "nodes=n1 flags=replace",
    "nodes=n1 junk",
    "nodes=n1 user=alice",
    "nodes=n1 group=bob",
    "nodes=n1 corecnt=x",
    "nodes=n[1-2] corecnt=4,4",
    "nodes=n[1-2] corecnt=1",
    "nodes=n1 corecnt=2 tres=cpu=2",
    "nodes=n1 tres=gpu=1 corecnt=2",
    "nodes=n1 tres=gres/gpu:h100=1 corecnt=2",
    "nodes=n1 tres=gres/gpu:h200:1 corecnt=2",
    "nodes=n1 tres=gres/gpu=0",
    "nodes=n1 tres=GRES/GPU=1 corecnt=2",
    "nodes=n1 trespernode=cpu=2",
    "nodecnt=1 features=slow",
    "nodecnt=1 'features=[fast|slow]'",
    "nodecnt=3",
    "tres=node=2,cpu=4",
    "partition=gpu",
    "nodes=n1 end=now+1day",
    "nodes=n1 res=taken",
];

/// The lines that a release refuses in other words than scarve gives. The verdict is right.
const OTHER_WORDS: &[(&str, &str)] = &[
    // It says "Invalid feature specification" where newer releases find too few nodes.
    ("22.05", "nodecnt=1 features=slow"),
];

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn odd_lines_get_slurms_verdict_and_a_fix_that_works() {
    for release in releases() {
        // With room for more nodes, a name that is not listed could be that of a FUTURE node.
        let lab = Lab::up(release, &SLURM_CONF.replace("MaxNodeCount=16\n", ""), GRES_CONF);
        lab.must("scontrol create res res=taken user=bob nodes=n2 start=now+9days dur=1");
        let state = lab.snapshot();
        let mut other_words = Vec::new();
        for keys in ODD_KEYS {
            let line = format!("scontrol cr res res=probe user=bob start=now dur=60 {keys}");
            let said = explain_json(&state, &line);
            let real = outcome(&lab, &line);
            assert_eq!(
                said["verdict"],
                if real["accepted"] == true { "accepted" } else { "refused" },
                "{release} {line}: {real}"
            );
            match real["error"].as_str() {
                None => {
                    assert_eq!(said["holds"]["cores"], real["holds"]["cores"], "{release} {line}")
                }
                Some(error) if error.contains(said["error"].as_str().unwrap()) => {}
                Some(error) => {
                    println!(
                        "{release} {keys}: Slurm says {error:?}, and scarve {}",
                        said["error"]
                    );
                    other_words.push((release, keys));
                }
            }
            if let Some(fix) = fixes(&said).first().filter(|_| real["accepted"] == false) {
                lab.must(fix);
            }
            lab.shell("scontrol delete res=probe; scontrol delete res=taken-2");
        }
        let known = OTHER_WORDS.iter().copied().filter(|(known, _)| *known == release);
        assert_eq!(other_words, known.collect::<Vec<_>>());
    }
}

fn explain_job(lab: &Lab, id: &str) -> serde_json::Value {
    Run::of(
        scarve().args(["explain", "--state", "-", "--format", "json", "--job", id]),
        &lab.snapshot(),
    )
    .json()
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn an_exclusive_job_runs_with_4681_mb_for_each_cpu_and_never_with_4682() {
    for release in releases() {
        let lab = Lab::up(release, SLURM_CONF, GRES_CONF);
        let line = |megabytes: u32| {
            format!(
                "sbatch --uid=alice --exclusive -n1 --mem-per-cpu={megabytes} -t 60 --wrap 'sleep \
                 99'"
            )
        };
        assert_eq!(
            explain_json(&lab.snapshot(), &line(4681))["verdict"].as_str(),
            Some("accepted")
        );
        assert_eq!(fate(&lab, &line(4681)).as_str(), "RUNNING");
        let said = explain_json(&lab.snapshot(), &line(4682));
        assert_eq!(said["error"].as_str(), Some(fate(&lab, &line(4682)).trim()));
        assert_eq!(cited(&said, "causes"), ["exclusive-multiplies-memory"]);
        fixes(&said)
            .iter()
            .for_each(|fix| assert_eq!(fate(&lab, fix), "RUNNING", "{release} {fix}"));

        let job = lab.submit("bob", "--hold --exclusive -n1 --mem-per-cpu=4681 -t 60");
        lab.must(&format!("scontrol update JobId={job} MinMemoryCPU=4682"));
        let said = explain_job(&lab, &job);
        assert_eq!(cited(&said, "causes"), ["exclusive-multiplies-memory"]);
        lab.must(&format!("{}\nscontrol release {job}", fixes(&said)[0]));
        assert!(lab.started(&job).is_some(), "{release}");
    }
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn bound_tasks_that_end_in_the_middle_of_a_core_never_run() {
    let slurm_conf = r"SelectTypeParameters=CR_Core_Memory
PartitionName=gpu Nodes=ALL Default=YES DefMemPerCPU=100
NodeName=n[1-2] Sockets=2 CoresPerSocket=32 ThreadsPerCore=2 RealMemory=512000 Gres=gpu:a100:4
";
    let line = |gpu: usize| {
        format!("Name=gpu Type=a100 File=/dev/nvidia{gpu} Cores={}\n", ["0-31", "32-63"][gpu / 2])
    };
    for release in releases() {
        let lab = Lab::up(release, slurm_conf, &(0..4).map(line).collect::<String>());
        let state = lab.snapshot();
        let mut refused = 0;
        for size in [
            "-c3",
            "-c5",
            "-n1 -c5",
            "-n2 -c5",
            "-N2 -n2 -c5",
            "-c5 --mem-per-cpu=9000",
            "-c5 --mem=1G",
        ] {
            for gpus in [1, 3] {
                let line = format!(
                    "sbatch --uid=alice {size} --gres=gpu:{gpus} --gres-flags=enforce-binding \
                     --wrap 'sleep 99'"
                );
                let said = explain_json(&state, &line);
                assert_eq!(
                    said["verdict"] == "accepted",
                    fate(&lab, &line) == "RUNNING",
                    "{release}: {line}"
                );
                if said["verdict"] == "refused" {
                    assert_eq!(cited(&said, "causes"), ["split-core"], "{release}: {line}");
                    assert_eq!(fate(&lab, &fixes(&said)[0]), "RUNNING", "{release}: {said:#}");
                    refused += 1;
                }
            }
        }
        assert!(refused > 0);
    }
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn memory_per_cpu_is_charged_for_whole_sockets() {
    let slurm_conf = r"SelectTypeParameters=CR_Socket_Memory
PartitionName=gpu Nodes=ALL Default=YES
NodeName=n1 Sockets=2 CoresPerSocket=32 ThreadsPerCore=2 RealMemory=512000 Gres=gpu:1
";
    for release in releases() {
        let lab = Lab::up(release, slurm_conf, "Name=gpu File=/dev/nvidia0 Cores=0-31\n");
        let state = lab.snapshot();
        for (size, verdict, runs) in [
            ("-n1 --mem-per-cpu=8000", "accepted", true),
            ("-n1 --mem-per-cpu=8001", "refused", false),
            ("-n65 --mem-per-cpu=4000", "accepted", true),
            ("-n65 --mem-per-cpu=4001", "refused", false),
            ("-c8 --mem-per-cpu=4001", "accepted", true),
            ("-n1 --threads-per-core=1 --mem-per-cpu=16000", "accepted", true),
            ("-n1 --threads-per-core=1 --mem-per-cpu=16001", "refused", false),
            ("-n1 --ntasks-per-core=1 --mem-per-cpu=8001", "refused", false),
            ("-n2 --mem-per-cpu=4001", "unknown", true),
            ("-n3 --mem-per-cpu=4001", "unknown", false),
        ] {
            let line = format!("sbatch --uid=alice {size} --wrap 'sleep 99'");
            let said = explain_json(&state, &line);
            assert_eq!(said["verdict"], verdict, "{release}: {line}");
            assert_eq!(fate(&lab, &line) == "RUNNING", runs, "{release}: {line}");
            if verdict == "refused" {
                assert_eq!(fate(&lab, &fixes(&said)[0]), "RUNNING", "{release}: {said:#}");
            }
        }
    }
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn a_placeholder_lets_a_job_wait_for_a_dynamic_node() {
    for release in releases() {
        let lab = Lab::up(release, SLURM_CONF, GRES_CONF);
        let line = "sbatch --uid=alice -C extra -c 8 -t 60 --wrap 'sleep 99'";
        let said = explain_json(&lab.snapshot(), line);
        assert_eq!(said["error"].as_str(), Some(fate(&lab, line).trim()));
        assert_eq!(cited(&said, "causes"), ["absent-feature"]);
        assert!(fate(&lab, &fixes(&said)[0]).starts_with("PENDING"), "{release}");
    }
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn time_limits_stop_short_of_a_reservation() {
    for release in releases() {
        let lab = Lab::up(release, SLURM_CONF, GRES_CONF);
        let running = lab.run_job("bob", "-w n1 -t 30");
        let running = field(&running, "JobId").unwrap();
        lab.must("scontrol create res res=course user=carol nodes=ALL start=now+2hours dur=60");
        let waiting = lab.submit("bob", "-t 180");
        assert_eq!(lab.started(&waiting), None);
        let said = explain_job(&lab, &waiting);
        assert_eq!(said["verdict"], "accepted");
        assert_eq!(cited(&said, "warnings"), ["time-limit-meets-reservation"]);
        lab.must(&fixes(&said)[0]);
        assert!(lab.started(&waiting).is_some(), "{release}");

        let said =
            explain_json(&lab.snapshot(), &format!("scontrol update job {running} timelimit=300"));
        assert_eq!(said["extension"]["reservations"], serde_json::json!(["course"]));
        let shown = lab.must(&format!(
            "{}\nscontrol show job {running}; scontrol show res course",
            fixes(&said)[0]
        ));
        let (job, course) = shown.split_once("ReservationName=").unwrap();
        assert_eq!(field(job, "EndTime"), field(course, "StartTime"), "{release}");
    }
}
