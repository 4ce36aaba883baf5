//! Times in states and in requests.

use super::{node, run_on, said, shown};
use crate::support::{on_state, plan, plan_json};
use crate::transcript::{DAY, Transcript, requests};

fn job_that_ends(end: &str) -> String {
    Transcript::default()
        .job("n1", "0", "", 1, DAY)
        .text()
        .replace("EndTime=1799136000", &format!("EndTime={end}"))
}

#[test]
fn each_time_format_is_read_or_named() {
    for end in [
        "1799136000",
        "2027-01-05T08:00:00",
        "2027-01-05 08:00:00",
        "2027-01-05T09:00:00+0100",
        "Tue Jan  5 08:00:00 2027",
    ] {
        assert_eq!(
            node(&shown(&job_that_ends(end)), "n1")["jobs"][0]["end"],
            "2027-01-05T08:00:00Z",
            "{end}"
        );
    }
    for end in [
        "Tomorr 08:00",
        "08:00:00",
        "5 Jan 08:00",
        "5 Jan 2027",
        "2027-01-05",
        "2027-01-05 08:00",
        "01/05/27 08:00:00",
        "202701050800",
        "270105080000",
        "20270105080000",
        "1799136000000",
        "2027-01-05 08:00:00 PM",
    ] {
        let run = plan(&job_that_ends(end), &requests(&[("a", "cores: 1")]), &[]);
        assert_eq!(run.status, 2, "{run:?}");
        assert!(
            run.stderr
                .contains(&format!("`{end}` is not a full date and time. If SLURM_TIME_FORMAT")),
            "{run:?}"
        );
    }
}

#[test]
fn an_offset_alone_is_said_to_miss_clock_changes() {
    let text = job_that_ends("2027-07-01T10:00:00").replace("08:00:00+00:00", "09:00:00+01:00");
    assert!(said(&shown(&text), "time-zone").contains("may be an hour off"));
    let named = run_on(
        &[("state", text.as_bytes())],
        &["show", "--format", "json", "--timezone", "Europe/Berlin"],
    )
    .json();
    let linked =
        shown(&format!("$ readlink /etc/localtime\n/usr/share/zoneinfo/Europe/Berlin\n{text}"));
    for state in [named, linked] {
        assert_eq!(node(&state, "n1")["jobs"][0]["end"], "2027-07-01T08:00:00Z");
    }
}

#[test]
fn the_repeated_hour_is_settled_by_the_time_limit() {
    for (limit, end) in
        [("299-17:30:00", "2027-10-31T00:30:00Z"), ("299-18:30:00", "2027-10-31T01:30:00Z")]
    {
        let text = format!(
            "$ export TZ=Europe/Berlin\n{}",
            job_that_ends(&format!("2027-10-31T02:30:00 TimeLimit={limit}"))
        );
        assert_eq!(node(&shown(&text), "n1")["jobs"][0]["end"], end);
    }
}

#[test]
fn a_request_takes_slurms_dates_and_iso_ones() {
    let spellings: [(&str, &[&str]); 4] = [
        (
            "2027-01-05T00:00:00Z",
            &["tomorrow", "midnight", "2027-01-05", "01/05", "01/05/27", "now+16hours"],
        ),
        (
            "2027-01-04T16:00:00Z",
            &[
                "teatime",
                "16:00",
                "4pm",
                "4:00 PM",
                "today 16:00",
                "2027-01-04 16:00",
                "2027-01-04T17:00+01:00",
            ],
        ),
        ("2027-01-05T07:00:00Z", &["07:00:00", "01/05/27-07:00", "tomorrow 7am"]),
        ("2028-01-03T00:00:00Z", &["01/03"]),
    ];
    for (expected, texts) in spellings {
        for text in texts {
            let plan = plan_json(
                &Transcript::default().text(),
                &requests(&[("a", &format!("cores: 1, start: '{text}', end: now+400days"))]),
            );
            assert_eq!(plan["placements"][0]["start"], expected, "{text}");
        }
    }
}

/// Each as Slurm prints it, with the time that scarve shows for it.
const FAR_OFF: [(&str, &str); 7] = [
    ("32503593600", "2999-12-31T00:00:00Z"),
    ("2999-12-31T00:00:00", "2999-12-31T00:00:00Z"),
    ("127174406400", "5999-12-31T00:00:00Z"),
    ("253402214400", "9000-01-01T00:00:00Z"),
    ("9999-12-31T23:59:59", "9000-01-01T00:00:00Z"),
    ("Fri Dec 31 00:00:00 9999", "9000-01-01T00:00:00Z"),
    ("10197-02-15T04:15:00", "9000-01-01T00:00:00Z"),
];

#[test]
fn a_far_off_end_is_read_and_keeps_what_it_holds() {
    let reserved = Transcript::default().reservation("old", "n1", "0-30", 0, (0, DAY), "").text();
    for (printed, expected) in FAR_OFF {
        let whole_node = requests(&[("a", "cores: 32, start: 2099-01-01")]);
        assert_eq!(plan_json(&job_that_ends(printed), &whole_node)["status"], "infeasible");
        let state = reserved.replace("EndTime=1799136000", &format!("EndTime={printed}"));
        assert_eq!(node(&shown(&state), "n1")["reservations"][0]["end"], expected);
        let picture = on_state(&state, &["show"], None).stdout;
        assert!(picture.contains("r old (permanent): cores 0-30"), "{picture}");
        let late = plan_json(&state, &requests(&[("a", "cores: 2, start: 2099-01-01")]));
        assert_eq!(late["status"], "infeasible", "{printed}");
    }
}

#[test]
fn a_far_off_start_blocks_nothing() {
    let reserved = Transcript::default().reservation("old", "n1", "", 0, (DAY, DAY), "").text();
    for (printed, expected) in FAR_OFF {
        let state = reserved.replace("1799136000", printed);
        assert_eq!(node(&shown(&state), "n1")["reservations"][0]["start"], expected);
        assert_eq!(plan_json(&state, &requests(&[("a", "cores: 32")]))["status"], "placed");
    }
}

#[test]
fn a_time_limit_of_centuries_is_read() {
    let state = Transcript::default().with(|state| state.partition = "MaxTime=999999-00:00:00");
    assert_eq!(plan_json(&state.text(), &requests(&[("a", "cores: 1")]))["status"], "placed");
}
