//! Findings about reservations themselves.

use jiff::{Timestamp, ToSpan};

use super::super::audit;
use super::{Lab, cluster};
use crate::real_slurm::lab::releases;
use crate::support::{Run, on_state, scarve};

fn expiry(lab: &Lab) {
    lab.reserve("gw", "StartTime=now Duration=infinite Nodes=n1 CoreCnt=8 Partition=gpu");
    lab.run_job("alice", "-w n1 -t 60");
    lab.assert_healthy(None);
    let in_days = |days: i64| {
        let now =
            (Timestamp::now() + (24 * days).hours()).strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        move || {
            on_state(&lab.snapshot(), &["audit", "--format", "json", "--now", &now], None).json()
        }
    };
    lab.mend_as_seen("infinite-is-a-year", "permanent", &in_days(350));
    lab.reserve("term", "StartTime=now Duration=100-0 Nodes=n2");
    lab.mend_as_seen("expiry-kills", "permanent", &in_days(90));
}

fn double_booking(lab: &Lab) {
    lab.reserve("part", "StartTime=now Duration=600 Nodes=n1 CoreCnt=8 Partition=gpu");
    lab.reserve("whole", "StartTime=now+1hour Duration=60 Nodes=n1");
    lab.mend("whole-over-partial", "Give whole");
    lab.reserve("later", "StartTime=now+1days Duration=600 Nodes=n1 CoreCnt=8 Partition=gpu");
    for words in ["Shorten part", "Make later again"] {
        // 22.05 prints the cores only after some seconds.
        lab.must(
            "scontrol update ReservationName=part Duration=2-0; until scontrol show reservation \
             later | grep -q CoreIDs; do sleep 0.2; done",
        );
        lab.mend("double-booked", words);
    }
}

/// A daily reservation from 09:00 in Berlin meets 07:00 UTC only in summer.
fn recurrences(lab: &Lab) {
    let year = Timestamp::now().strftime("%Y").to_string().parse::<i32>().unwrap() + 2;
    lab.reserve("daily", &format!("StartTime={year}-01-10T08:00 Duration=60 Nodes=n1 Flags=DAILY"));
    lab.reserve("summer", &format!("StartTime={year}-07-01T07:00 Duration=60 Nodes=n1"));
    lab.assert_healthy(None);
    let in_berlin = || {
        let live = Run::of(
            scarve()
                .args(["audit", "--format", "json"])
                .env("PATH", lab.path())
                .env("TZ", "Europe/Berlin"),
            "",
        );
        live.json()
    };
    lab.mend_as_seen("time-overlap", "in place of n1", &in_berlin);

    lab.clear();
    lab.reserve(
        "weekly",
        "StartTime=now+1days Duration=60 Nodes=n1 CoreCnt=8 Partition=gpu Flags=WEEKLY",
    );
    lab.reserve("nightly", "StartTime=now+2days Duration=60 Nodes=n1 Flags=DAILY");
    lab.mend("time-overlap", "Give nightly");
}

fn lost_nodes(lab: &Lab) {
    lab.reserve("gw", "StartTime=now Duration=600 Nodes=n1 CoreCnt=8 Partition=gpu");
    for (state, words) in [("DOWN", "resume"), ("DRAIN", "in place of n1")] {
        lab.must(&format!("scontrol update NodeName=n1 State={state} Reason=test"));
        lab.mend("node-state", words);
    }
    lab.must("scontrol update NodeName=n1 State=RESUME");
    lab.run_job("llmgw", "--reservation=gw -t 5");
}

fn lost_features(lab: &Lab) {
    lab.reserve("fast", "StartTime=now Duration=600 NodeCnt=1 Features=ib");
    for words in ["say so again", "off the reservation"] {
        lab.must("scontrol update NodeName=n[1-4] ActiveFeatures=x AvailableFeatures=x");
        lab.mend("absent-feature", words);
    }
}

fn drift(lab: &Lab) {
    let file = r"reservations:
  a: {users: llmgw, cores: 8, memory: 100G}
  b: {accounts: physics, whole_node: true, duration: 2d}
  c: {users: bob, cores: 4, node_count: 2, start: now+1d, duration: 2h, recur: daily}
";
    lab.bring_into_line(file);
    lab.run_job("llmgw", "--reservation=a -c 8 -t 60");
    lab.assert_healthy(Some(file));
    lab.must("scontrol update ReservationName=a Users+=bob; scontrol delete ReservationName=b");
    lab.mend_as_seen("drift", "a and b", &|| audit(&lab.snapshot(), Some(file)));
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn decayed_reservations_are_found_and_mended() {
    for release in releases() {
        let lab = cluster(release);
        for scenario in [expiry, double_booking, recurrences, drift, lost_features, lost_nodes] {
            scenario(&lab);
            lab.clear();
        }
    }
}
