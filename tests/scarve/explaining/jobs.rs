//! Job lines and pending jobs.

use serde_json::{Value, json};

use super::{cited, fixes, message, with_partition};
use crate::support::{Run, explain_json, read, scarve};
use crate::transcript::{DAY, HOUR, Transcript};

fn submit(cluster: &Transcript, options: &str) -> Value {
    explain_json(&cluster.text(), &format!("sbatch {options} --wrap true"))
}

#[test]
fn exclusive_charges_memory_for_every_cpu() {
    let cluster = Transcript::default().with(|cluster| {
        cluster.cores_per_socket = 14;
        cluster.memory = 131_072;
    });
    assert_eq!(submit(&cluster, "--exclusive -n1 --mem-per-cpu=4681")["verdict"], "accepted");
    let said = submit(&cluster, "--exclusive -n1 --mem-per-cpu=4682");
    assert_eq!(
        said["error"],
        "sbatch: error: Batch job submission failed: Requested node configuration is not available"
    );
    assert!(
        message(&said, "causes", "exclusive-multiplies-memory")
            .contains("131096 MB, and 4681 is the most that runs")
    );
    assert_eq!(fixes(&said)[0], "sbatch --ntasks=1 --mem=4682M --exclusive --wrap true");
}

#[test]
fn a_cpu_cap_shuts_out_exclusive_by_user_on_old_releases_only() {
    let capped = |release| {
        with_partition("MaxCPUsPerNode=8 DefMemPerCPU=1").with(|cluster| cluster.release = release)
    };
    assert_eq!(submit(&capped("22.05.8"), "--exclusive=user")["verdict"], "refused");
    assert_eq!(fixes(&submit(&capped("22.05.8"), "--exclusive"))[0], "sbatch --wrap true");
    assert_eq!(submit(&capped("24.11.5"), "--exclusive=user")["verdict"], "accepted");
    assert_eq!(
        fixes(&submit(&capped("24.11.5"), "--exclusive"))[0],
        "sbatch --exclusive=user --wrap true"
    );
}

#[test]
fn untracked_memory_limits_only_one_cpus_share() {
    let state = Transcript::default().text().replace("CR_CORE_MEMORY", "CR_CORE");
    let verdict = |options: &str| {
        explain_json(&state, &format!("sbatch {options} --wrap true"))["verdict"].clone()
    };
    assert_eq!(verdict("-c2 --mem-per-cpu=500G"), "accepted");
    assert_eq!(verdict("-c2 --mem-per-cpu=501G"), "refused");
}

#[test]
fn each_limit_is_found_at_its_edge() {
    let plain = Transcript::with_nodes(2).text();
    let specialised = plain.replace("RealMemory=", "CPUSpecList=15,31 RealMemory=");
    let restricted = plain.replace("RealMemory=", "RestrictedCoresPerGPU=1(0-3,16-19) RealMemory=");
    let capped = with_partition("MaxCPUsPerNode=8 MaxTime=01:00:00 DefMemPerCPU=1").text();
    let reserved =
        Transcript::default().reservation("gw", "n1", "0-7", 2, (0, 400 * DAY), "").text();
    for (state, runs, never, rule) in [
        (&plain, "-c 32", "-c 33", "job-shape"),
        (&plain, "-n 64", "-n 65", "job-shape"),
        (&plain, "-G 16", "-G h200:17", "job-shape"),
        (&plain, "--mem=500G", "--mem=501G", "job-shape"),
        (&plain, "-n8 -N1 --gpus-per-task=1", "-n9 -N1 --gpus-per-task=1", "job-shape"),
        (
            &plain,
            "--gres=gpu:4 -c17",
            "--gres=gpu:4 -c17 --gres-flags=enforce-binding",
            "socket-fit",
        ),
        (
            &plain,
            "-N1 -n4 --ntasks-per-socket=2",
            "-N1 -n5 --ntasks-per-socket=2",
            "tasks-per-socket",
        ),
        (&plain, "-C 'rack1|extra'", "-C extra", "absent-feature"),
        (&specialised, "-c30", "-c31", "node-layout"),
        (&restricted, "-c26 --gres=gpu:2", "-c27 --gres=gpu:2", "restricted-cores"),
        (&capped, "-c8", "-c9", "partition-limits"),
        (&capped, "-t 60", "-t 61", "partition-limits"),
        (&reserved, "--reservation=gw -c8", "--reservation=gw -c9", "owner-confinement"),
        (
            &reserved,
            "--reservation=gw --gres=gpu:2",
            "--reservation=gw --gres=gpu:h200:3",
            "owner-confinement",
        ),
        (
            &reserved,
            "--reservation=gw --uid=carol",
            "--reservation=gw --uid=bob",
            "owner-confinement",
        ),
        (&reserved, "--gres=gpu:6", "--gres=gpu:7", "time-overlap"),
    ] {
        assert_eq!(
            explain_json(state, &format!("srun {runs} hostname"))["verdict"],
            "accepted",
            "{runs}"
        );
        let said = explain_json(state, &format!("salloc {never}"));
        assert_eq!(said["verdict"], "refused", "{never}: {said:#}");
        assert_eq!(cited(&said, "causes"), vec![rule], "{never}: {said:#}");
    }
}

#[test]
fn bound_tasks_must_not_end_in_the_middle_of_a_core() {
    let state = Transcript::default()
        .text()
        .replace("ThreadsPerCore=1", "ThreadsPerCore=2")
        .replace("CPUTot=32", "CPUTot=64");
    let bound = |state: &str, size: &str| {
        explain_json(
            state,
            &format!("sbatch {size} --gres=gpu:5 --gres-flags=enforce-binding --wrap true"),
        )
    };
    for size in ["-c5", "-c3 -n1", "-c3 --mem=1G"] {
        assert_eq!(bound(&state, size)["verdict"], "accepted", "{size}");
    }
    let said = bound(&state, "-c3");
    assert_eq!(cited(&said, "causes"), ["split-core"]);
    assert!(fixes(&said)[0].contains("--mem=3M"), "{said:#}");
    assert!(fixes(&said)[0].contains("enforce-binding"), "{said:#}");

    let alone = state.replace("CR_CORE_MEMORY", "CR_CORE_MEMORY,CR_ONE_TASK_PER_CORE");
    assert_eq!(bound(&alone, "-c4")["verdict"], "accepted");
    assert_eq!(bound(&alone, "-c5")["verdict"], "unknown");
}

#[test]
fn a_job_that_slurm_queues_for_ever_is_refused() {
    let said = submit(
        &Transcript::default().reservation("gw", "n1", "0-7", 2, (0, DAY), ""),
        "--reservation=gw -c9 -t 5",
    );
    assert_eq!(said["verdict"], "refused");
    assert_eq!(said["queued"], true);
    assert_eq!(said["error"], "Resources");
}

#[test]
fn a_time_limit_that_reaches_a_reservation_delays_the_job_or_rules_it_out() {
    let before =
        |end| Transcript::default().reservation("course", "n1", "", 0, (2 * HOUR, end), "");
    assert_eq!(cited(&submit(&before(DAY), "-t 120"), "warnings"), [""; 0]);
    let said = submit(&before(DAY), "-t 121");
    assert_eq!(said["verdict"], "accepted");
    assert_eq!(cited(&said, "warnings"), ["time-limit-meets-reservation"]);
    let said = submit(&before(900 * DAY), "-t 121");
    assert_eq!(cited(&said, "causes"), ["time-limit-meets-reservation"]);
    assert_eq!(fixes(&said), ["sbatch --time=01:55:00 --wrap true"]);
}

#[test]
fn what_keeps_an_owner_out_of_its_reservation_is_named() {
    let cluster = Transcript::default().reservation("gw", "n1", "0-7", 2, (0, DAY), "");
    let said = submit(
        &cluster.clone().job("n1", "16", "", 500_000, HOUR),
        "--reservation=gw --mem=100G -t 5",
    );
    assert!(
        message(&said, "warnings", "memory-not-held")
            .starts_with("it needs 102400 MB on n1, and 12000 MB are left beside job 101")
    );
    let said = submit(&cluster.job("n1", "0", "", 1000, HOUR), "--reservation=gw -t 2-0");
    assert_eq!(cited(&said, "warnings"), ["expiry-kills", "extension-ignores-reservations"]);
}

#[test]
fn stranded_gpus_matter_only_with_enforced_binding() {
    let cluster = Transcript::default().reservation("gw", "n1", "0-15", 2, (0, 400 * DAY), "");
    assert_eq!(
        cited(&submit(&cluster, "--gres=gpu:1 --gres-flags=enforce-binding"), "warnings"),
        ["stranded-gpus"]
    );
    assert_eq!(cited(&submit(&cluster, "--gres=gpu:1"), "warnings"), [""; 0]);
}

#[test]
fn a_pending_job_is_told_of_the_idle_node_outside_the_topology() {
    let state = read("tests/data/states/dynamic-node.txt");
    let job = |id: &str| {
        Run::of(scarve().args(["explain", "--state", "-", "--format", "json", "--job", id]), &state)
            .json()
    };
    assert!(
        message(&job("3"), "warnings", "node-outside-topology")
            .starts_with("dyn01 would suit the job")
    );
    assert_eq!(job("1")["holds"]["nodes"], json!(["fixed01"]));
    assert_eq!(
        cited(&explain_json(&state, "srun -w dyn01 hostname"), "causes"),
        ["node-outside-topology"]
    );
}

#[test]
fn a_scripts_directives_count_unless_the_command_line_overrides_them() {
    let script = tempfile::NamedTempFile::new().unwrap();
    let text = r"#!/bin/sh
#SBATCH -J 'a b' --cpus-per-task 200 # too many
hostname
#SBATCH --mem=9T
";
    std::fs::write(&script, text).unwrap();
    let verdict = |options: &str| {
        explain_json(
            &Transcript::default().text(),
            &format!("sbatch {options} {} -c 99", script.path().display()),
        )["verdict"]
            .clone()
    };
    assert_eq!(verdict(""), "refused");
    assert_eq!(verdict("-c2"), "accepted");
    assert_eq!(
        Run::of(scarve().args(["explain", "--state", "examples/cluster.txt"]), text).status,
        1
    );
    let missing = explain_json(&Transcript::default().text(), "sbatch nowhere.sh");
    assert!(message(&missing, "warnings", "not-modelled").contains("nowhere.sh cannot be read"));
}

#[test]
fn an_option_outside_the_model_leaves_only_a_no_standing() {
    let cluster = Transcript::default();
    assert!(
        message(&submit(&cluster, "--tmp=1T"), "causes", "not-modelled").starts_with("--tmp=1T")
    );
    assert_eq!(submit(&cluster, "--tmp=1T -c99")["verdict"], "refused");
    assert_eq!(submit(&cluster, "-O -N1 -n99")["verdict"], "unknown");
}
