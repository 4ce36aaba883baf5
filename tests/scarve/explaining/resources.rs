//! Licences and counted resources, and what the programs that submit jobs refuse by themselves.

use super::{cited, fixes, message};
use crate::support::{explain_json, on_state};
use crate::transcript::{DAY, HOUR, Transcript};

/// One node with 800G of `tmpdisk` and 4 shards to a GPU, and 10 licences of which `r` holds 6 for
/// good.
fn site() -> String {
    let cluster = Transcript::default().reservation("r", "n1", "0-1", 0, (-HOUR, 400 * DAY), "");
    let settings = "GresTypes = gpu,tmpdisk,shard\nLicenses = matlab:10\nClusterName";
    cluster
        .text()
        .replace("ClusterName", settings)
        .replace("cpu,mem,", "cpu,mem,gres/tmpdisk,")
        .replace("(S:0-1)", "(S:0-1),tmpdisk:800G,shard:32")
        .replace("TRES=cpu=2", "TRES=cpu=2,gres/tmpdisk=536870912000")
        .replace("Accounts=(null)", "Accounts=(null) Licenses=matlab:6")
}

#[test]
fn a_job_gets_what_the_node_and_other_reservations_leave() {
    for (options, error) in [
        ("--gres=gpu:h200:1,tmpdisk:300G", ""),
        ("--gres=tmpdisk:301G", "Resources"),
        ("--gres=tmpdisk:500G --reservation=r", ""),
        ("--gres=tmpdisk:1T", "configuration is not available"),
        ("--gres=scratch:1", "Invalid generic resource"),
        ("--gres=shard:4", ""),
        ("--gres=shard:5", "Resources"),
        ("--gres=gpu:1,shard:1", "Invalid generic resource"),
        ("-L matlab:4", ""),
        ("-L matlab:5", "Licenses"),
        ("-L matlab:10 --reservation=r", ""),
        ("-L matlab:11", "Invalid license"),
    ] {
        let said = explain_json(&site(), &format!("sbatch {options} --wrap true"));
        assert_eq!(
            said["verdict"],
            if error.is_empty() { "accepted" } else { "refused" },
            "{options}"
        );
        assert!(said["error"].as_str().unwrap_or_default().contains(error), "{options}: {said:#}");
    }
    assert_eq!(explain_json(&site(), "sbatch -L matlab@flex --wrap true")["verdict"], "unknown");
}

#[test]
fn a_reservation_gets_the_same() {
    let create = |keys: &str| {
        explain_json(&site(), &format!("scontrol create res Users=u Start=now Duration=60 {keys}"))
    };
    let disk = |size: &str| {
        create(&format!("Nodes=n1 Partition=gpu CoreCnt=2 TRESPerNode=gres/tmpdisk={size}"))
    };
    assert_eq!(disk("300G")["verdict"], "accepted");
    assert!(message(&disk("400G"), "causes", "counted-gres").contains("leave 300G on n1"));
    assert_eq!(create("Licenses=matlab:4 Flags=ANY_NODES")["holds"]["cores"], 0);
    let too_many = create("Licenses=matlab:5 Flags=ANY_NODES");
    assert!(message(&too_many, "causes", "licenses").contains("r holds 6"));
    assert!(fixes(&create("Licenses=matlab:4"))[0].contains("Flags=ANY_NODES"));
}

#[test]
fn an_update_can_book_more_licences_than_there_are() {
    let other = "ReservationName=two StartTime=1799049600 EndTime=1799059600\n   \
                 Nodes=(null) CoreCnt=0 Flags=ANY_NODES\n   Users=bob Licenses=matlab:1\n\n";
    let state = site().replace("ReservationName=r ", &format!("{other}ReservationName=r "));
    let said = explain_json(&state, "scontrol update ReservationName=two Licenses=matlab:8");
    assert_eq!(said["verdict"], "accepted");
    assert!(message(&said, "warnings", "licenses").contains("r holds 6"));
}

#[test]
fn options_that_exclude_each_other_follow_the_release() {
    for (options, since) in [
        ("--gres=gpu:4 --gpus-per-node=4", "26.05.5"),
        ("--exclusive --oversubscribe", "23.11.11"),
        ("--gres=gpu:1 -c2 --cpus-per-gpu=2", "22.05.8"),
        ("--cpus-per-gpu=2", "23.11.11"),
    ] {
        for release in ["22.05.8", "23.11.11", "26.05.5"] {
            let state = Transcript::of_release(release).text();
            let said = explain_json(&state, &format!("sbatch {options} --wrap true"));
            assert_eq!(said["verdict"] == "refused", release >= since, "{options} on {release}");
        }
    }
}

#[test]
fn a_typographic_dash_is_named_and_mended() {
    for (line, error, fix) in [
        ("sbatch –mem=4G --wrap true", "Unable to open file –mem=4G", "--mem=4G"),
        ("sbatch –c 2 --wrap true", "Unable to open file –c", "--cpus-per-task=2"),
        ("sbatch --cpus–per–task=2 --wrap true", "unrecognized option", "--cpus-per-task=2"),
        (
            "scontrol create res User=u Nodes=n1 Start=now Duration=7–0",
            "Invalid duration",
            "=7-00:00",
        ),
    ] {
        let said = explain_json(&Transcript::default().text(), line);
        assert!(said["error"].to_string().contains(error), "{said:#}");
        assert!(message(&said, "causes", "invalid-command").contains("typographic dash"));
        assert!(fixes(&said)[0].contains(fix), "{said:#}");
    }
    let script = explain_json(&Transcript::default().text(), "#!/bin/sh\n#SBATCH —mem=4G\ntrue\n");
    assert!(script["error"].to_string().contains("Invalid directive"), "{script:#}");
}

#[test]
fn a_job_that_spills_onto_a_second_node_takes_a_second_gpu() {
    let with = |tasks: usize| {
        let line =
            format!("sbatch --gres=gpu:1 -n {tasks} --gres-flags=enforce-binding --wrap true");
        explain_json(&Transcript::with_nodes(3).text(), &line)
    };
    assert!(cited(&with(16), "warnings").is_empty());
    assert!(message(&with(20), "warnings", "gpus-per-node").contains("2 in all"));
    assert!(fixes(&with(20))[0].contains("--nodes=1"));
}

#[test]
fn every_task_of_an_array_and_every_component_is_found() {
    let state = Transcript::default()
        .pending("ArrayJobId=101 ArrayTaskId=1-9:4,20,3...")
        .pending("HetJobId=100 HetJobOffset=2")
        .job("n1", "0", "", 100, HOUR)
        .job_with("HetJobId=103 HetJobOffset=0")
        .text();
    for (id, status) in
        [("101_5", 0), ("101_6", 2), ("101_394", 0), ("100+2", 0), ("103+0", 0), ("100+1", 2)]
    {
        assert_eq!(on_state(&state, &["explain", "--job", id], None).status, status, "{id}");
    }
}
