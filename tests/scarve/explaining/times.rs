//! Durations, recurrences, and reservations that float.

use serde_json::Value;

use super::{cited, create, fixes, message};
use crate::support::{epoch, explain_json, items, plan_json};
use crate::transcript::{DAY, HOUR, NOW, PERMANENT, Transcript, requests};

fn reserved(span: (i64, i64), flags: &str) -> Transcript {
    Transcript::default().reservation("old", "n1", "", 0, span, flags)
}

fn update(cluster: &Transcript, keys: &str) -> Value {
    explain_json(&cluster.text(), &format!("scontrol update ReservationName=old {keys}"))
}

#[test]
fn adding_to_a_duration_cuts_a_reservation_that_was_made_with_an_end() {
    let said = update(&reserved((0, PERMANENT - NOW), ""), "Duration+=60");
    assert_eq!(epoch(&said["holds"]["end"]), NOW + 58 * 60);
    assert!(message(&said, "warnings", "duration-arithmetic").contains("00:58:00 after its start"));
    let said = update(&reserved((0, 365 * DAY), ""), "Duration+=30-0");
    assert_eq!(epoch(&said["holds"]["end"]), NOW + 30 * DAY - 60);
}

#[test]
fn where_the_making_is_not_shown_both_ends_are_given_and_the_fix_names_one() {
    let said = update(&reserved((0, DAY), ""), "Duration-=60");
    assert!(
        message(&said, "warnings", "duration-arithmetic").contains("after EndTime= it ends 2163")
    );
    let end = NOW + 23 * HOUR;
    assert_eq!(fixes(&said), [format!("scontrol update ReservationName=old EndTime=uts{end}")]);
}

#[test]
fn a_skip_moves_on_unless_a_job_names_the_reservation() {
    let daily = reserved((HOUR, 2 * HOUR), "DAILY");
    assert_eq!(epoch(&update(&daily, "skip")["holds"]["start"]), NOW + DAY + HOUR);
    let said = update(&daily.pending("Reservation=old"), "skip");
    assert_eq!(cited(&said, "causes"), ["job-stays-put"]);
}

#[test]
fn a_duration_of_more_than_68_years_is_refused() {
    let said = create(&Transcript::default(), "Duration=30000-0");
    assert!(said["error"].to_string().contains("Invalid duration"), "{said:#}");
}

#[test]
fn a_floating_reservation_admits_nobody_and_is_never_over() {
    let floating = reserved((HOUR, 2 * HOUR), "TIME_FLOAT");
    let job =
        |options: &str| explain_json(&floating.text(), &format!("sbatch {options} --wrap true"));
    assert_eq!(cited(&job("--uid=carol --reservation=old -t 10"), "causes")[0], "time-float");
    assert_eq!(job("-t 30")["verdict"], "accepted");
    let long = job("-t 120");
    assert!(
        message(&long, "causes", "time-limit-meets-reservation").contains("always 01:00:00 ahead")
    );
    let result = plan_json(&floating.text(), &requests(&[("c", "cores: 4, start: earliest")]));
    assert_eq!(result["status"], "infeasible");
}

#[test]
fn a_new_floating_reservation_passes_those_of_the_present() {
    let keys = "StartTime=now+1hour Duration=60 Flags=TIME_FLOAT";
    assert_eq!(create(&reserved((0, DAY), ""), keys)["verdict"], "accepted");
    assert_eq!(create(&reserved((0, PERMANENT - NOW), ""), keys)["verdict"], "refused");
}

#[test]
fn an_overnight_weekend_comes_back_on_friday() {
    // Monday 23:00 to Tuesday 03:00.
    let nights = reserved((15 * HOUR, 19 * HOUR), "WEEKEND").text();
    let status = |day: u8| {
        let keys = format!("whole_node: true, start: 2027-01-{day:02}T23:30, duration: 20m");
        plan_json(&nights, &requests(&[("late", &keys)]))["status"].clone()
    };
    assert_eq!([7, 8].map(status), ["placed", "infeasible"]);
    let said = create(&Transcript::default(), "StartTime=22:00 Duration=8:00:00 Flags=WEEKDAY");
    assert!(message(&said, "warnings", "overnight-recurrence").contains("Sunday to Thursday"));
}

#[test]
fn a_later_start_keeps_the_hour_of_a_recurrence() {
    let busy = Transcript::default().job("n1", "0", "", 100, 2 * DAY - 5 * HOUR);
    let evening = NOW + 2 * DAY + 12 * HOUR;
    let said = create(&busy, "StartTime=20:00 Duration=10:00:00 Flags=DAILY");
    assert!(fixes(&said)[0].contains(&format!("StartTime=uts{evening}")), "{said:#}");
    let keys = "whole_node: true, start: 2027-01-04T20:00, duration: 10h, recur: daily";
    let result = plan_json(&busy.text(), &requests(&[("night", keys)]));
    let edited = items(&result["repairs"]).iter().map(|repair| repair["requests_yaml"].to_string());
    assert!(edited.collect::<String>().contains("2027-01-06T20:00"), "{result:#}");
}
