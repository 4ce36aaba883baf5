//! Where each check draws its line, on made-up clusters.

use super::{audit, commands, finding, fix, problems};
use crate::support::read;
use crate::transcript::{DAY, HOUR, NOW, PERMANENT, Transcript};

const ALWAYS: (i64, i64) = (-2 * HOUR, PERMANENT - NOW);
const NONE: [&str; 0] = [];

fn found(state: &Transcript) -> Vec<String> {
    problems(&audit(&state.text(), None))
}

#[test]
fn the_example_cluster_is_healthy() {
    assert_eq!(problems(&audit(&read("examples/cluster.txt"), None)), NONE);
}

#[test]
fn a_job_intrudes_only_on_reserved_cores_after_the_start() {
    let with = |cores, left| {
        Transcript::with_nodes(2).job("n1", cores, "", 1, left).reservation(
            "r",
            "n1",
            "0-7",
            0,
            (HOUR, 2 * HOUR),
            "",
        )
    };
    assert_eq!(found(&with("0-3", HOUR)), NONE);
    assert_eq!(found(&with("8-11", 3 * HOUR)), NONE);
    assert_eq!(found(&with("7-11", 3 * HOUR)), ["error extension-ignores-reservations r"]);
    assert_eq!(found(&with("0-3", 3 * HOUR).job_with("Reservation=r")), NONE);
}

#[test]
fn a_job_that_was_pulled_over_is_only_noted() {
    let comment = format!("Comment=scarve:1 from={}", NOW + HOUR + 1);
    let with = |left| {
        Transcript::default().job("n1", "0-3", "", 1, left).reservation(
            "r",
            "n1",
            "0-7",
            0,
            (-60, DAY),
            &comment,
        )
    };
    assert_eq!(
        finding(&audit(&with(HOUR).text(), None), "pull-forward").unwrap()["severity"],
        "info"
    );
    assert_eq!(found(&with(HOUR)), NONE);
    assert_eq!(found(&with(2 * HOUR)), ["error extension-ignores-reservations r"]);
}

#[test]
fn a_replacement_node_is_free_and_up() {
    let state = Transcript::with_nodes(5).with(|state| state.drained = vec![2]);
    let state = state
        .job("n1", "0", "0", 1, DAY)
        .job("n3", "0", "0", 1, DAY)
        .reservation("other", "n4", "0", 0, ALWAYS, "");
    let result = audit(&state.reservation("r", "n1", "", 0, (HOUR, 2 * HOUR), "").text(), None);
    let moved = commands(fix(&result, "extension-ignores-reservations", "in place of"));
    assert_eq!(moved, "scontrol update ReservationName=r Nodes=n5 Flags=IGNORE_JOBS");
}

#[test]
fn memory_is_judged_by_the_budget_or_by_a_waiting_job() {
    let taking = |memory| Transcript::default().job("n1", "16", "4", memory, DAY);
    let budgeted = |memory| {
        taking(memory).reservation("r", "n1", "0-7", 0, ALWAYS, "Comment=scarve:1 mem=200000")
    };
    assert_eq!(found(&budgeted(312_000)), NONE);
    assert_eq!(found(&budgeted(312_001)), ["warning memory-not-held r"]);
    assert_eq!(found(&budgeted(312_000).pending("MinMemoryNode=300000M Reservation=r")), NONE);
    let plain = taking(400_000).reservation("r", "n1", "0-7", 0, ALWAYS, "");
    assert_eq!(found(&plain.clone().pending("MinMemoryNode=112000M Reservation=r")), NONE);
    assert_eq!(
        found(&plain.pending("MinMemoryNode=112001M Reservation=r")),
        ["error memory-not-held r"]
    );
}

#[test]
fn gpus_are_stranded_by_reservations_and_cpu_jobs_but_not_by_gpu_jobs() {
    let idle = Transcript::default;
    assert_eq!(found(&idle().job("n1", "0-15", "", 1, DAY)), ["warning stranded-gpus n1"]);
    assert_eq!(found(&idle().job("n1", "0-14", "", 1, DAY)), NONE);
    assert_eq!(found(&idle().job("n1", "0-15", "0", 1, DAY)), NONE);
    assert_eq!(
        found(&idle().reservation("r", "n1", "0-15", 2, ALWAYS, "")),
        ["warning stranded-gpus n1"]
    );
    assert_eq!(found(&idle().reservation("r", "n1", "0-15", 4, ALWAYS, "")), NONE);
    assert_eq!(found(&idle().reservation("r", "n1", "0-15", 2, ALWAYS, "Comment=scarve:1")), NONE);
}

#[test]
fn an_infinite_reservation_gets_more_urgent() {
    let left = |days: i64| {
        Transcript::default().reservation("r", "n1", "0-7", 0, ((days - 365) * DAY, days * DAY), "")
    };
    assert_eq!(found(&left(31)), NONE);
    assert_eq!(found(&left(30)), ["warning infinite-is-a-year r"]);
    assert_eq!(found(&left(7)), ["error infinite-is-a-year r"]);
    assert_eq!(
        found(&Transcript::default().reservation("r", "n1", "0-7", 0, (-DAY, HOUR), "")),
        NONE
    );
}

#[test]
fn extending_never_double_books_a_later_reservation() {
    let state = Transcript::default().reservation("r", "n1", "0-7", 0, (-360 * DAY, 5 * DAY), "");
    let result =
        audit(&state.reservation("next", "n1", "", 0, (9 * DAY, 10 * DAY), "").text(), None);
    let fixes = &finding(&result, "infinite-is-a-year").unwrap()["fixes"];
    assert!(commands(&fixes[0]).contains(&format!("EndTime=uts{}", NOW + 9 * DAY)), "{fixes:#}");
    assert!(fixes[1].is_null(), "{fixes:#}");
}

#[test]
fn double_booking_needs_the_same_ids_at_the_same_time() {
    let beside = |cores, gpus, span, flags| {
        found(
            &Transcript::default()
                .reservation("a", "n1", "0-7", 3, (HOUR, 3 * HOUR), "")
                .reservation("b", "n1", cores, gpus, span, flags),
        )
    };
    assert_eq!(beside("7-9", 0, (2 * HOUR, DAY), ""), ["error double-booked a"]);
    assert_eq!(beside("8-9", 2, (2 * HOUR, DAY), ""), ["error double-booked a"]);
    assert_eq!(beside("", 0, (2 * HOUR, DAY), ""), ["error whole-over-partial a"]);
    assert_eq!(beside("8-9", 1, (2 * HOUR, DAY), ""), NONE);
    assert_eq!(beside("0-7", 3, (3 * HOUR, DAY), ""), NONE);
    assert_eq!(beside("", 0, (2 * HOUR, DAY), "MAINT"), NONE);
}

#[test]
fn recurrences_can_collide_only_on_the_night_that_the_clocks_change() {
    // 01:00 to 02:30 and 03:00 to 04:00 in Berlin, where 02:30 is 03:30 on the last Sunday of
    // March.
    let state = Transcript::default()
        .reservation("a", "n1", "0-7", 0, (16 * HOUR, 17 * HOUR + 1800), "DAILY")
        .reservation("b", "n1", "0-7", 0, (18 * HOUR, 19 * HOUR), "DAILY");
    assert_eq!(found(&state), NONE);
    let result = audit(
        &format!(
            "$ export TZ=Europe/Berlin\n{}",
            state.text().replace("08:00:00+00:00", "09:00:00+01:00")
        ),
        None,
    );
    let clash = finding(&result, "time-overlap").unwrap().to_string();
    assert!(clash.contains("2027-03-28 03:00"), "{clash}");
    assert!(clash.contains("clock change"), "{clash}");
}

#[test]
fn a_drained_node_matters_only_inside_a_working_reservation() {
    let with = |flags| {
        Transcript::with_nodes(2)
            .with(|state| state.drained = vec![1])
            .reservation("r", "n1", "", 0, ALWAYS, flags)
    };
    assert_eq!(found(&with("")), ["error node-state r"]);
    assert_eq!(found(&with("MAINT")), NONE);
}

#[test]
fn leaks_depend_on_the_release_the_maker_and_gres_conf() {
    let on = |release, extra| {
        Transcript::of_release(release).reservation("r", "n1", "0-7", 2, ALWAYS, extra)
    };
    assert_eq!(found(&on("26.05.5", "")), NONE);
    assert_eq!(found(&on("24.11.5", "")), ["warning gpu-hold-by-release r"]);
    assert_eq!(found(&on("24.11.5", "Comment=scarve:1")), NONE);
    assert_eq!(
        found(&on("24.11.5", "").job("n1", "8-31", "0-7", 1, DAY)),
        ["error gpu-hold-by-release r"]
    );
    let ranges = "Name=gpu Type=h200 File=/dev/nvidia[0-3] Cores=0-15\nName=gpu Type=h200 \
                  File=/dev/nvidia[4-7] Cores=16-31";
    assert_eq!(
        found(&on("24.11.5", "Comment=scarve:1").with(|state| state.gres_conf = Some(ranges))),
        ["warning gres-lines r"]
    );
}

#[test]
fn a_feature_is_absent_only_if_no_alternative_is_there() {
    let asking = |features| found(&Transcript::default().pending(&format!("Features={features}")));
    assert_eq!(asking("gpu&fpga"), ["warning absent-feature 101"]);
    assert_eq!(asking("gpu|fpga"), NONE);
    let file = "reservations: {r: {users: u, cores: 1, features: [fpga]}}";
    assert!(
        problems(&audit(&Transcript::default().text(), Some(file)))
            .contains(&"warning absent-feature r".to_owned())
    );
}

#[test]
fn drift_is_what_differs_is_missing_or_is_extra_but_not_what_is_over() {
    let state = Transcript::default()
        .reservation("a", "n1", "0-7", 0, ALWAYS, "")
        .reservation("extra", "n1", "8", 0, ALWAYS, "");
    let file = r"reservations:
  a: {users: carol, cores: 6}
  gone: {users: u, cores: 2, start: 2026-01-01T00:00}
  over: {users: u, cores: 2, start: 2026-01-01T00:00, duration: 1h}
";
    let result = audit(&state.text(), Some(file));
    assert_eq!(problems(&result), ["error drift gone", "warning drift a"]);
    assert_eq!(result["findings"][2]["names"][0], "extra", "{result:#}");
    assert!(result["findings"][3].is_null(), "{result:#}");
    assert!(commands(fix(&result, "drift", "a and gone")).contains("CoreCnt=6"));
}
