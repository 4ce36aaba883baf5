//! The causes of a refused reservation, and its fixes.

use super::{cited, create, fixes, message, with_partition};
use crate::support::{explain, explain_json, strings};
use crate::transcript::{DAY, HOUR, NOW, Transcript};

const GPUS: &str = "Partition=gpu TRESPerNode=gres/gpu:h200=4";

#[test]
fn independent_causes_are_all_named() {
    let mut cluster =
        with_partition("JobDefaults=DefCpuPerGPU=2").job("n1", "0-3", "0-5", 1000, HOUR);
    cluster = cluster.reservation("firmware", "n1", "", 0, (10 * DAY, 11 * DAY), "MAINT");
    let said = create(&cluster, "TRES=mem=800g,gres/gpu:h200:4 CoreCnt=8");
    assert_eq!(
        cited(&said, "causes"),
        ["overlap-and-maint", "def-cpu-per-gpu", "default-memory", "jobs-at-start"]
    );
    assert_eq!(said["error"], "Error creating the reservation: Requested nodes are busy");
    assert_eq!(said["kind"], "not-now");
    assert!(
        message(&said, "causes", "jobs-at-start").contains(
            "2 of 8 GPUs and 28 of 32 cores left beside job 101 (alice, until Mon 09:00)"
        )
    );
    assert_eq!(cited(&said, "ruled_out"), ["ignore-jobs", "restricted-cores", "memory-not-held"]);
    assert_eq!(cited(&said, "warnings"), ["memory-not-held"]);
    assert_eq!(strings(&said["debug_flags"]), ["Reservation", "SelectType", "Gres"]);
    assert!(
        fixes(&said)[0].contains(&format!(
            "StartTime=uts{} EndTime=uts{}",
            NOW + HOUR + 1,
            NOW + 10 * DAY
        )),
        "{said:#}"
    );
}

#[test]
fn fixes_keep_nodes_and_amounts_first() {
    let said = create(
        &Transcript::with_nodes(2).job("n1", "0-3", "0-5", 1000, HOUR),
        &format!("{GPUS} CoreCnt=8"),
    );
    let found = fixes(&said);
    let expected = [
        format!("Nodes=n1 Partition=gpu StartTime=uts{}", NOW + HOUR + 1),
        "\nscontrol update ReservationName=r StartTime=now".into(),
        "Nodes=n2".into(),
        "h200=2,".into(),
    ];
    assert_eq!(found.len(), 4, "{found:#?}");
    assert!(found.iter().zip(&expected).all(|(fix, part)| fix.contains(part)), "{found:#?}");
}

#[test]
fn a_job_with_no_time_limit_is_not_waited_for() {
    let said = create(
        &Transcript::default().job("n1", "0-3", "0-5", 1000, 365 * DAY - HOUR),
        &format!("{GPUS} CoreCnt=8 Duration=infinite"),
    );
    assert!(
        fixes(&said)[0].contains("scontrol update ReservationName=r StartTime=now"),
        "{said:#}"
    );
}

#[test]
fn jobs_and_a_reservation_can_be_to_blame_only_together() {
    let cluster = Transcript::default().job("n1", "0-3", "0-2", 1000, HOUR).reservation(
        "held",
        "n1",
        "16-19",
        3,
        (0, 90 * DAY),
        "",
    );
    let said = create(&cluster, &format!("{GPUS} CoreCnt=8"));
    assert_eq!(cited(&said, "causes"), ["jobs-at-start", "time-overlap"]);
    assert!(
        message(&said, "causes", "time-overlap")
            .starts_with("reservation held holds 3 GPUs and 4 cores on n1")
    );
}

#[test]
fn each_rule_is_told_from_the_others() {
    let idle = Transcript::with_nodes(2);
    let busy = Transcript::default().job("n1", "0-3", "", 1000, HOUR);
    let whole = Transcript::default().reservation("held", "n1", "", 0, (DAY, 2 * DAY), "");
    let drained = Transcript::default().with(|cluster| cluster.drained = vec![1]);
    for (cluster, keys, rule, kind) in [
        (&idle, "TRESPerNode=gres/gpu:h200=9 CoreCnt=9", "trial-job", "never"),
        (&idle, "TRESPerNode=gres/gpu:h200=1 CoreCnt=17", "socket-fit", "never"),
        (&idle, "TRESPerNode=gres/gpu:h200=4 CoreCnt=20", "socket-fit", "spelling"),
        (&idle, "Nodes=n[1-2] TRES=gres/gpu:h200=8 CoreCnt=24", "multi-node", "spelling"),
        (&idle, "NodeCnt=3", "trial-job", "never"),
        (&idle, "NodeCnt=2 Features=rack1", "absent-feature", "never"),
        (&idle, "StartTime=now-1hour", "start-in-past", "spelling"),
        (&busy, "Partition=gpu CoreCnt=32 StartTime=now+1hour", "end-plus-one", "not-now"),
        (&busy, "Partition=gpu TRES=gres/gpu:h200=2", "no-core-count", "spelling"),
        (&busy, "TRES=mem=1g,gres/gpu:h200:0", "nothing-means-all", "not-now"),
        (&whole, "CoreCnt=2", "whole-over-partial", "not-now"),
        (&whole, "ReservationName=held Duration=60", "duplicate-name", "spelling"),
        (&drained, "CoreCnt=2", "node-state", "not-now"),
        (&with_partition("MaxCPUsPerNode=8"), "CoreCnt=9", "partition-limits", "spelling"),
        (
            &with_partition("JobDefaults=DefMemPerGPU=200000"),
            "TRESPerNode=gres/gpu:h200=3 CoreCnt=3",
            "default-memory",
            "spelling",
        ),
        (&Transcript::of_release("22.05.8"), "TRES=gres/gpu=1 CoreCnt=2", "cores-only", "never"),
    ] {
        let said = create(cluster, keys);
        assert_eq!(cited(&said, "causes"), vec![rule], "{keys}: {said:#}");
        assert_eq!(said["kind"].as_str(), Some(kind), "{keys}: {said:#}");
        assert!(!fixes(&said).is_empty(), "{keys}");
    }
}

#[test]
fn a_refusal_warns_of_double_booking_too() {
    let cluster = Transcript::default().job("n1", "0", "", 1000, HOUR).reservation(
        "held",
        "n1",
        "16-19",
        0,
        (0, 90 * DAY),
        "",
    );
    let said = create(&cluster, "");
    assert_eq!(cited(&said, "causes"), ["jobs-at-start"]);
    assert_eq!(cited(&said, "warnings"), ["whole-over-partial"]);
}

#[test]
fn beyond_the_model_it_is_unknown_and_the_setting_is_named() {
    let state = Transcript::with_nodes(2)
        .text()
        .replace("SelectType =", "TopologyPlugin = topology/block\nSelectType =");
    let run =
        explain(&state, "scontrol create res user=u nodes=n[1-2] corecnt=2 start=now dur=1", &[]);
    assert_eq!(run.status, 3, "{run:?}");
    assert!(run.stdout.starts_with("Unknown"), "{run:?}");
    assert!(run.prose().contains("under topology/block"), "{run:?}");
    assert_eq!(
        cited(&create(&Transcript::default(), "Licenses=matlab:1"), "causes"),
        ["not-modelled"]
    );
}

#[test]
fn a_point_release_can_change_the_verdict() {
    let said = |release| {
        create(
            &Transcript::of_release(release).job("n1", "0-3", "0-5", 1000, HOUR),
            &format!("{GPUS} CoreCnt=8"),
        )
    };
    assert_eq!(said("25.11.1")["verdict"], "accepted");
    assert_eq!(said("25.11.2")["verdict"], "refused");
    assert!(message(&said("21.08.8"), "warnings", "unverified-release").contains("like 22.05"));
}

#[test]
fn a_shape_that_an_idle_node_refuses_is_refused_on_a_busy_one() {
    // With the jobs, four GPUs need both sockets, but Slurm first tries with every core free.
    let busy = Transcript::of_release("23.11.11")
        .job("n1", "0-8", "", 0, DAY)
        .job("n1", "16-19", "4-5", 0, DAY);
    let state = busy.text().replace("CR_CORE_MEMORY", "CR_CORE");
    let said = |cores: usize| {
        let line = format!(
            "scontrol create reservation Users=u Nodes=n1 Start=now Duration=60 \
             TRES=gres/gpu:h200=4,gres/gpu=4 CoreCnt={cores}"
        );
        explain_json(&state, &line)["verdict"].clone()
    };
    assert_eq!((said(15), said(17)), ("accepted".into(), "refused".into()));
}

#[test]
fn shared_jobs_of_another_partition_do_not_refuse_a_reservation() {
    let shared = "PartitionName=shared\n   Nodes=n1\n   OverSubscribe=FORCE:2 State=UP\n\n";
    let state = Transcript::default().job("n1", "0-3", "", 1000, 9 * DAY).text();
    let state = state.replace("   Partition=gpu", "   Partition=shared");
    let state = state.replacen("PartitionName=gpu", &format!("{shared}PartitionName=gpu"), 1);
    let line = "scontrol create reservation Users=u Nodes=n1 Start=now Duration=60 CoreCnt=2";
    let said = explain_json(&state, &format!("{line} Partition=gpu"));
    assert_eq!(said["verdict"], "accepted", "{said:#}");
}

#[test]
fn a_floating_reservation_is_not_pulled_forward() {
    let busy = Transcript::default().job("n1", "0-29", "", 1000, DAY);
    let is_pulled = |flags: &str| {
        let said = create(&busy, &format!("CoreCnt=8 StartTime=now+3hours {flags}"));
        assert_eq!(said["verdict"], "refused");
        fixes(&said).iter().any(|fix| fix.contains("scontrol update"))
    };
    assert!(is_pulled(""));
    assert!(!is_pulled("Flags=TIME_FLOAT"));
}
