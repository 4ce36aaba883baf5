//! Who may use a reservation. `real::directed` puts the same kinds of line to a controller.

use serde_json::Value;

use super::{cited, create, fixes, message};
use crate::support::{explain_json, on_state};
use crate::transcript::{DAY, HOUR, Transcript};

const ASSOCIATIONS: &str = "$ sacctmgr -P show assoc
Cluster|Account|User|Partition|ParentName|QOS
test|root||||normal
test|root|root|||normal
test|physics|||root|normal
test|optics|||physics|normal
test|ml|||root|normal
test|physics|alice|||normal
test|optics|bob|||normal
test|ml|carol|||normal
";

/// A cluster whose one node is reserved as `r`, with these lists.
fn reserved_for(cluster: Transcript, lists: &str, enforces: &str) -> String {
    let state = cluster.reservation("r", "n1", "", 0, (-HOUR, 7 * DAY), "").text();
    let settings = format!("AccountingStorageEnforce = {enforces}\nClusterName");
    let state = state.replace("Users=carol Groups=(null) Accounts=(null)", lists);
    format!("{ASSOCIATIONS}{}", state.replace("ClusterName", &settings))
}

fn error(said: &Value) -> &str {
    said["error"].as_str().unwrap_or_default()
}

#[test]
fn a_job_has_to_get_past_every_list() {
    for (lists, enforces, admitted) in [
        ("Users=alice,bob", "none", "alice bob root"),
        ("Users=-alice", "none", "bob carol root"),
        ("Users=(null) Accounts=physics", "none", "alice root"),
        ("Users=(null) Accounts=physics", "associations", "alice bob root"),
        ("Users=(null) Accounts=-physics", "associations", "carol root"),
        ("Users=-bob Accounts=physics", "associations", "alice root"),
        ("Users=alice,carol QOS=high", "none", "root"),
        ("Users=(null) AllowedPartitions=-gpu", "none", "root"),
    ] {
        let state = reserved_for(Transcript::default(), lists, enforces);
        for user in ["alice", "bob", "carol", "root"] {
            let said =
                explain_json(&state, &format!("sudo -u {user} sbatch --reservation=r --wrap true"));
            assert_eq!(
                said["verdict"] == "accepted",
                admitted.contains(user),
                "{lists}, {user}: {said:#}"
            );
        }
    }
}

#[test]
fn a_new_list_allows_or_denies() {
    let cluster = Transcript::default();
    let with = |keys: &str| {
        let line = format!("scontrol create reservation {keys} Nodes=n1 Start=now Duration=60");
        explain_json(&format!("{ASSOCIATIONS}{}", cluster.text()), &line)
    };
    assert_eq!(with("Users=-alice,-bob")["verdict"], "accepted");
    assert!(error(&with("Users=alice,-bob")).ends_with("Unspecified error"));
    assert!(error(&with("Accounts=phisics")).contains("Invalid account"));
    assert!(
        message(&with("Accounts=phisics"), "causes", "reservation-access").contains("`physics`?")
    );
    assert!(
        message(&with("Accounts=ML"), "warnings", "reservation-access").contains("admit nobody")
    );
    assert!(error(&with("AllowedPartitions=cpu")).contains("Invalid partition name"));
    assert_eq!(cited(&with("Users=alcie"), "warnings")[0], "access-unknown");
    assert!(error(&create(&cluster, "Groups=g")).contains("mutually exclusive"));
}

#[test]
fn an_update_may_not_shut_out_a_job() {
    let busy = || {
        let running = Transcript::default().job("n1", "0", "", 100, HOUR).job_with("Reservation=r");
        running.pending("Reservation=r")
    };
    let update = |cluster: Transcript, keys: &str| {
        let state = reserved_for(cluster, "Users=alice,bob,carol", "none");
        explain_json(&state, &format!("scontrol update ReservationName=r {keys}"))
    };
    assert_eq!(update(busy(), "Users-=bob")["verdict"], "accepted");
    for (keys, job) in [("Users-=alice", "job 101 (alice)"), ("Users=alice", "job 102 (carol)")] {
        let said = update(busy(), keys);
        assert!(error(&said).ends_with("Requested reservation is in use"), "{said:#}");
        assert!(message(&said, "causes", "reservation-access").contains(job), "{said:#}");
    }
    let old = busy().with(|cluster| cluster.release = "22.05.8");
    assert_eq!(update(old, "Users-=alice")["verdict"], "accepted");
    assert!(error(&update(busy(), "Users-=dave")).ends_with("Invalid user id"));
}

#[test]
fn a_pending_job_is_told_of_a_reservation_that_its_user_may_use() {
    let pending = |lists: &str| {
        let state = reserved_for(Transcript::default().pending("NumTasks=1"), lists, "none");
        on_state(&state, &["explain", "--job=101", "--format=json"], None).json()
    };
    let said = pending("Users=carol");
    assert_eq!(fixes(&said), ["scontrol update JobId=101 ReservationName=r"]);
    assert!(said["fixes"][0]["summary"].to_string().contains("--reservation=r"));
    assert!(fixes(&pending("Users=alice")).is_empty());
}

#[test]
fn only_an_operator_may_make_a_reservation() {
    let levels =
        "$ sacctmgr -P show user\nUser|Def Acct|Admin\nalice|physics|None\nbob|optics|Operator\n";
    let state = format!("{levels}{}", Transcript::default().text());
    let verdict = |sudo: &str| {
        let line =
            format!("[me@login ~]$ {sudo} scontrol create res User=u Nodes=n1 Start=now Dur=60");
        explain_json(&state, &line)["verdict"].clone()
    };
    let verdicts = ["sudo", "sudo -iu bob", "sudo --user=alice", "sudo -u carol"].map(verdict);
    assert_eq!(verdicts, ["accepted", "accepted", "refused", "unknown"]);
}
