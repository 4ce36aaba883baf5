//! A large transcript is read ahead in pieces. That must not change what is read, wherever a quirk
//! falls.

use super::run_on;
use crate::support::Run;
use crate::transcript::{DAY, Transcript};

const NODES: usize = 900;

fn transcript() -> String {
    let job = |state: Transcript, node: usize| {
        state.job(&format!("n{node}"), "0-3,17", "1,5", 1024, DAY + node as i64)
    };
    (1..=NODES).fold(Transcript::with_nodes(NODES), job).text()
}

fn show(text: &str) -> Run {
    let mut run = run_on(&[("state", text.as_bytes())], &["show", "--format", "json"]);
    // Messages name the file, whose folder differs from run to run.
    for output in [&mut run.stdout, &mut run.stderr] {
        *output = output
            .split(['"', ' '])
            .map(|word| word.rsplit('/').next().unwrap())
            .collect::<Vec<_>>()
            .join(" ");
    }
    run
}

/// No piece begins at an indented line, so this is read from first to last.
fn in_order(text: &str) -> String {
    text.replace("\nNodeName=", "\n NodeName=").replace("\nJobId=", "\n JobId=")
}

#[test]
fn pieces_give_what_reading_in_order_gives() {
    let clean = transcript();
    assert!(clean.len() > 300_000 && show(&clean).status == 0);
    let quirks = [
        ("JobName=wrap", "JobName=lr=0.1 JobState=DONE"),
        ("   Command=(null)", "   Comment=see\nNodeName=n1 CPUTot=2\n   Command=(null)"),
        ("   Command=(null)", "   Command=/bin/sh -c $HOME"),
        ("   Command=(null)\n\n", "   Command=(null)\nsome words of a mail\n\n"),
        (
            "Deadline=N/A\n   Partition=gpu\n     Nodes=",
            "Deadline=N/A\n\nJobId=7 JobName=cut\n     Nodes=",
        ),
        ("CPU_IDs=0-3", "CPU_IDs=0-x"),
        ("RealMemory=512000", "RealMem\nory=512000"),
        ("RealMemory=512000", "RealMemory=lots"),
        ("   State=IDLE ThreadsPerCore=1\n", ""),
    ];
    for (usual, quirk) in quirks {
        for record in [NODES / 3, NODES / 2, NODES - 1] {
            let (at, _) = clean.match_indices(usual).nth(record).unwrap();
            let text = format!("{}{quirk}{}", &clean[..at], &clean[at + usual.len()..]);
            let ahead = show(&text);
            let plain = show(&in_order(&text));
            let errors = |run: &Run| run.stderr.split_whitespace().collect::<String>();
            assert_eq!(
                (ahead.status, errors(&ahead)),
                (plain.status, errors(&plain)),
                "{quirk} in record {record}"
            );
            assert!(ahead.stdout == plain.stdout, "{quirk} in record {record}");
        }
    }
}
