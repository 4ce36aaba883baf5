//! Work that cannot finish ends at the time limit, and says so.

use std::process::Stdio;

use crate::support::{on_state, scarve};
use crate::transcript::{Transcript, requests};

#[test]
fn a_standard_input_that_never_ends_is_given_up() {
    let state = ["--state", "examples/cluster.txt"];
    for arguments in [
        &["show", "--state", "-"][..],
        &["plan", "-", state[0], state[1]],
        &["capacity", "-", state[0], state[1]],
        &["explain", "-", state[0], state[1]],
    ] {
        let mut command = scarve();
        command.args(["--time-limit", "0.3"]).args(arguments);
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let _open = child.stdin.take();
        let output = child.wait_with_output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(3), "{arguments:?}: {said}");
        assert!(said.contains("the time ran out while reading standard input"), "{said}");
    }
}

#[test]
fn a_count_that_was_cut_short_is_not_the_answer() {
    let file = requests(&[("a", "gpus: 2, cores: 2"), ("b", "gpus: 2, cores: 2")]);
    let run =
        on_state(&Transcript::default().text(), &["capacity", "--time-limit", "0"], Some(&file));
    assert_eq!(run.status, 3);
    assert!(run.stdout.starts_with("Unknown: time ran out"), "{}", run.stdout);
    assert!(run.prose().contains("whole mix ? 2 ? ? ?"), "{}", run.stdout);
    assert!(!run.prose().contains("0 times"), "{}", run.stdout);
}
