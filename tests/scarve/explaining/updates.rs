//! `scontrol update reservation`.

use serde_json::Value;

use super::{cited, fixes, message};
use crate::support::explain_json;
use crate::transcript::{DAY, HOUR, Transcript};

fn cluster() -> Transcript {
    Transcript::default().reservation("gw", "n1", "0-15", 4, (DAY, 366 * DAY), "")
}

fn update(cluster: &Transcript, keys: &str) -> Value {
    explain_json(&cluster.text(), &format!("scontrol update reservationname=gw {keys}"))
}

#[test]
fn a_job_on_other_cores_refuses_any_update_without_ignore_jobs() {
    let said = update(&cluster().job("n1", "16-17", "", 1000, 2 * DAY), "users+=bob");
    assert_eq!(said["error"], "slurm_update error: Requested nodes are busy");
    assert_eq!(said["kind"], "spelling");
    assert!(message(&said, "causes", "update-limits").contains("job 101 (alice"));
    assert_eq!(fixes(&said), ["scontrol update ReservationName=gw Users+=bob Flags=IGNORE_JOBS"]);
}

#[test]
fn a_size_cannot_be_changed() {
    let said = update(&cluster(), "corecnt=8");
    assert_eq!(cited(&said, "causes"), ["no-resize"]);
    assert_eq!(said["kind"], "never");
    assert_eq!(fixes(&said), [""; 0]);
    let said = update(&cluster(), "tres=gres/gpu:h200=6");
    assert_eq!(said["holds"]["gpus"], 4);
    assert_eq!(cited(&said, "warnings"), ["no-resize"]);
}

#[test]
fn moving_onto_another_partial_reservation_double_books() {
    let cluster = cluster().reservation("early", "n1", "0-3", 1, (0, HOUR), "");
    let said = update(&cluster, "start=now end=2028-01-01");
    assert_eq!(said["verdict"], "accepted");
    assert_eq!(said["holds"]["start"], "2027-01-04T08:00:00Z");
    assert!(
        message(&said, "warnings", "double-booked").contains("1 GPU and 4 cores that early holds")
    );
}

#[test]
fn moving_the_start_of_an_infinite_one_needs_its_end() {
    let said = update(&cluster(), "start=now");
    assert!(message(&said, "warnings", "pull-forward").contains("2163"));
    assert!(fixes(&said)[0].contains("EndTime="));
}
