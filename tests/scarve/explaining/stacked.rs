//! Reservations on top of each other, and lists of nodes that are edited.

use serde_json::json;

use super::{cited, create, fixes, message};
use crate::support::explain_json;
use crate::transcript::{DAY, HOUR, Transcript};

#[test]
fn whole_nodes_stop_the_jobs_of_other_reservations_unless_a_flag_of_theirs_says_otherwise() {
    for (own, other, waits) in [
        ("", "OVERLAP", true),
        ("OVERLAP", "", false),
        ("OVERLAP", "MAINT", true),
        ("MAINT", "MAINT", false),
    ] {
        let cluster = Transcript::default()
            .reservation("a", "n1", "", 0, (-HOUR, 30 * DAY), own)
            .reservation("b", "n1", "", 0, (-HOUR, 7 * DAY), other);
        let said = explain_json(&cluster.text(), "sbatch --reservation=a -t 60 --wrap true");
        assert_eq!(cited(&said, "warnings") == ["overlap-and-maint"], waits, "{own} under {other}");
        assert!(!waits || message(&said, "warnings", "overlap-and-maint").contains("b on n1"));
        let named = explain_json(&cluster.text(), "sbatch --reservation=a -w n1 -t 60 --wrap true");
        assert_eq!(named["verdict"] == "refused", waits, "{own} under {other}");
    }
}

#[test]
fn an_update_adds_and_removes_nodes_with_signs() {
    let cluster = Transcript::with_nodes(4).reservation("r", "n1", "", 0, (0, DAY), "").text();
    for (keys, nodes) in [
        ("Nodes=+n2", json!(["n1", "n2"])),
        ("Nodes+=n[2,4]", json!(["n1", "n2", "n4"])),
        ("Nodes=+n[2-3],-n1", json!(["n2", "n3"])),
        ("Nodes=-n1", json!(null)),
    ] {
        let said = explain_json(&cluster, &format!("scontrol update ReservationName=r {keys}"));
        assert_eq!(said["holds"]["nodes"], nodes, "{keys}: {said:#}");
    }
}

#[test]
fn a_node_that_is_not_listed_may_be_a_future_one() {
    let full = Transcript::default().text();
    let roomy = full.replace("MaxNodeCount = 1", "MaxNodeCount = 20");
    let line = "scontrol create reservation Users=u Nodes=later1 Start=now Duration=60";
    assert_eq!(explain_json(&full, line)["verdict"], "refused");
    let said = explain_json(&roomy, line);
    assert_eq!(said["verdict"], "unknown");
    assert!(message(&said, "causes", "unknown-name").contains("scontrol --future show nodes"));
}

#[test]
fn unequal_counts_of_cores_get_a_command_for_each_node() {
    let said = create(&Transcript::with_nodes(2), "Nodes=n1,n2 CoreCnt=2,4");
    let fix = &fixes(&said)[0];
    let (first, second) = fix.split_once('\n').unwrap();
    assert!(first.contains("Name=r-n1 ") && first.ends_with("CoreCnt=2"), "{fix}");
    assert!(second.contains("Nodes=n2 ") && second.ends_with("CoreCnt=4"), "{fix}");
}
