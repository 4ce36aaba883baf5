//! Commands as people type and paste them.

use super::{cited, create, fixes, message};
use crate::support::{Run, explain_json, scarve};
use crate::transcript::Transcript;

const PLAIN: &str = "scontrol create reservation ReservationName=r Users=u Nodes=gpu50 \
                     Partition=gpu StartTime=now Duration=1-00:00:00 TRES=gres/gpu:h200=4 \
                     CoreCnt=48 Flags=IGNORE_JOBS";

fn on_example(words: &[&str], stdin: &str) -> Run {
    Run::of(
        scarve()
            .args(["explain", "--state", "examples/cluster.txt", "--format", "json"])
            .args(words),
        stdin,
    )
}

#[test]
fn every_way_to_type_or_paste_a_command_gives_the_same_answer() {
    let expected = on_example(&[PLAIN], "");
    assert_eq!(expected.status, 0);
    assert_eq!(expected.json()["holds"]["gpus"], 4);
    let words = [&["--"][..], &PLAIN.split(' ').collect::<Vec<_>>()].concat();
    assert_eq!(on_example(&words, "").stdout, expected.stdout);
    for text in [
        "scontrol CREATE res RES=r user=u nodes=gpu50 p=gpu start=NOW dur=1440 \
         tres=gres/gpu:h200:4 corecount=48 flags=ignore_jobs,"
            .into(),
        "/usr/bin/scontrol -v cr reservation=r u=u Nodes='gpu[50]' PartitionName=gpu st=now+0 \
         d=24:00:00 t=gres/gpu:h200=4, cpucnt=48 fl=i"
            .into(),
        format!(
            r"[root@head ~]# {PLAIN}
Error creating the reservation: Requested nodes are busy
[root@head ~]#
"
        ),
        format!("admin@login1:~$ sudo {PLAIN};"),
        format!(
            "\u{feff}$ {}\r\n",
            PLAIN.replace(" Nodes", " \\\r\n> Nodes").replace(" TRES", " \\\r\n    TRES")
        ),
        format!("> # {}\n> scontrol: error: no\n", PLAIN.replace(" Duration", "\n> Duration")),
        format!("`{}`", PLAIN.replace("Users=u", "Users=\u{201c}u\u{201d}")),
        format!("{PLAIN} 2>&1 | tee log # try again"),
        PLAIN.replace("scontrol", "scontrol:"),
    ] {
        assert_eq!(on_example(&[], &text).stdout, expected.stdout, "{text}");
        assert_eq!(on_example(&["--", &text], "").stdout, expected.stdout, "{text}");
    }
}

#[test]
fn times_are_read_in_the_zone_of_the_command() {
    let line = "scontrol create res user=u nodes=n1 start=2027-02-01T10:00 dur=90:30";
    let holds = |line: &str| explain_json(&Transcript::default().text(), line)["holds"].clone();
    assert_eq!(holds(line)["start"], "2027-02-01T10:00:00Z");
    assert_eq!(holds(line)["end"], "2027-02-01T11:31:00Z");
    assert_eq!(holds(&format!("TZ=Asia/Tokyo {line}"))["start"], "2027-02-01T01:00:00Z");
}

#[test]
fn what_scontrol_would_reject_is_refused_and_mended() {
    let said =
        create(&Transcript::default(), "Duration=36h TRES=gpu:h200:2 CoreCnt=4 Comment='a b'");
    assert_eq!(
        said["error"],
        "scontrol: error: Invalid duration Duration=36h.  No reservation created."
    );
    assert_eq!(cited(&said, "causes"), ["invalid-command"; 2]);
    assert_eq!(said["kind"], "spelling");
    let expected = "scontrol create reservation ReservationName=r Users=u Nodes=n1 StartTime=now \
                    Duration=1-12:00:00 TRES=gres/gpu:h200=2 CoreCnt=4 Comment='a b'";
    assert_eq!(fixes(&said), [expected]);
}

#[test]
fn unknown_names_get_a_suggestion() {
    for (keys, error, hint) in [
        ("Nodes=m1", "Invalid node name specified", "did you mean `n1`"),
        ("Partition=gpus", "Invalid partition name specified", "did you mean `gpu`"),
        (
            "TRES=gres/gpu:h100=1",
            "Invalid Trackable RESource (TRES) specification",
            "did you mean `h200`",
        ),
    ] {
        let said = create(&Transcript::default(), keys);
        assert_eq!(said["error"], format!("Error creating the reservation: {error}"));
        assert!(message(&said, "causes", "unknown-name").contains(hint), "{said}");
    }
}

#[test]
fn text_that_is_no_command_is_bad_input() {
    for (text, cause) in [
        ("ls -l", "expected a command of scontrol"),
        ("", "expected a command of scontrol"),
        ("scontrol show nodes", "can be explained"),
        ("scontrol create res comment='open", "quotation mark is not closed"),
        ("scontrol create res user=$USER", "for a shell to fill in"),
        ("scontrol update job 5", "name a job and its new limit"),
        ("sbatch a.sh\nsbatch b.sh", "standard input:2: this is a second command"),
        ("sbatch a.sh && sbatch b.sh", "second command"),
        ("TZ=Mars/Olympus sbatch a.sh", "is not a time zone"),
    ] {
        let run = on_example(&["-"], text);
        assert_eq!(run.status, 2, "{text}: {run:?}");
        assert!(run.stdout.is_empty(), "{text}: {run:?}");
        assert!(run.stderr.contains(cause), "{text}: {run:?}");
    }
    let run = on_example(&["--job", "7"], "");
    assert_eq!(run.status, 2, "{run:?}");
    assert!(run.stderr.contains("no running or pending job 7"), "{run:?}");
}

#[test]
fn users_text_stays_text_in_a_fix() {
    let said = create(
        &Transcript::default(),
        r#"ReservationName='a;b c' Comment='$(id) "x"' Duration=1h"#,
    );
    let words = shlex::split(&fixes(&said)[0]).unwrap();
    assert!(words.contains(&"ReservationName=a;b c".to_owned()), "{words:?}");
    assert!(words.contains(&r#"Comment=$(id) "x""#.to_owned()), "{words:?}");
}
