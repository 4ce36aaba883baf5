//! `scontrol update job ID TimeLimit=...`.

use serde_json::{Value, json};

use super::{cited, fixes, message};
use crate::support::explain_json;
use crate::transcript::{DAY, HOUR, NOW, Transcript};

/// The job started an hour ago, and has an hour left.
fn extend(keys: &str) -> Value {
    let cluster = Transcript::default().job("n1", "0-3", "", 1000, HOUR).reservation(
        "apart",
        "n1",
        "16-19",
        0,
        (HOUR, DAY),
        "",
    );
    let cluster = cluster
        .reservation("course", "n1", "2-9", 0, (3 * HOUR, 5 * HOUR), "")
        .reservation("firmware", "n1", "", 0, (2 * DAY, 3 * DAY), "MAINT");
    explain_json(&cluster.text(), &format!("scontrol update {keys}"))
}

#[test]
fn only_reservations_of_the_jobs_own_cores_are_in_its_way() {
    let said = extend("job 101 TimeLimit=5-0");
    let expected = json!({
        "end": "2027-01-09T07:00:00Z",
        "reservations": ["course", "firmware"],
        "harmless_end": "2027-01-04T11:00:00Z",
        "harmless_time_limit": "04:00:00",
    });
    assert_eq!(said["verdict"], "accepted");
    assert_eq!(said["extension"], expected);
    assert!(
        message(&said, "warnings", "extension-ignores-reservations").contains("on 2 cores of n1")
    );
    assert_eq!(fixes(&said), [format!("scontrol update JobId=101 EndTime=uts{}", NOW + 3 * HOUR)]);
}

#[test]
fn an_extension_up_to_the_reservation_is_harmless_however_it_is_written() {
    for keys in [
        "jobid=101 timelimit=240",
        "job=101 timel+=2:00:00",
        "JobId=101 TimeLimit=+120",
        "job 101 endtime=11:00",
    ] {
        let said = extend(keys);
        assert_eq!(said["extension"]["end"], "2027-01-04T11:00:00Z", "{keys}");
        assert_eq!(cited(&said, "warnings"), [""; 0], "{keys}");
    }
    assert_eq!(extend("job 101 timelimit=241")["extension"]["reservations"], json!(["course"]));
}

#[test]
fn an_unknown_job_is_refused() {
    assert_eq!(extend("job 7 timelimit=5")["error"], "Invalid job id specified for job 7");
}
