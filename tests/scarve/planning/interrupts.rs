//! Ctrl-C, and what a terminal shows until then.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use itertools::Itertools;
use serde_json::{Value, json};

use super::scale::{LARGE, uneven};
use crate::support::{items, scarve};
use crate::transcript::requests;

#[test]
fn an_interrupt_before_any_plan_gives_unknown() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, requests(&LARGE)).unwrap();
    let mut command = scarve();
    command.arg("plan").arg(file.path()).args(["--state", "-", "--format", "json"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    // More than a pipe holds, so that once this is written scarve is reading, and listens for the
    // signal.
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(uneven(3000).text().as_bytes()).unwrap();
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}; sleep 0.3", child.id())])
            .status()
            .unwrap()
            .success()
    );
    drop(stdin);
    let output = child.wait_with_output().unwrap();
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &result["reason"]), (Some(3), &json!("time-limit")));
    assert!(result["message"].as_str().unwrap().contains("interrupted"));
}

/// The result of a plan that gets Ctrl-C as soon as its terminal shows progress.
#[cfg(target_os = "linux")]
fn interrupted_on_a_terminal() -> Value {
    // So many different shapes take seconds to pack in the fewest nodes.
    let keys = |n: usize| {
        format!("gpus: {}, cores: {}, memory: {}G, node_count: 2", 1 + n % 2, 2 + n % 9, 20 + n)
    };
    let each = (0..150).map(|n| (format!("r{n}"), keys(n))).collect_vec();
    let each = each.iter().map(|(name, keys)| (name.as_str(), keys.as_str())).collect_vec();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("requests"), requests(&each)).unwrap();
    std::fs::write(folder.path().join("state"), uneven(450).text()).unwrap();
    // The late state uses up the quiet first second, however fast the machine is.
    let line = "trap : INT; (sleep 1; cat state) | \
                \"$SCARVE\" plan requests --state - --format json >plan";
    let mut terminal = Command::new("script");
    terminal.args(["--quiet", "--return", "--command", line, "/dev/null"]).current_dir(&folder);
    terminal.envs([
        ("SCARVE", env!("CARGO_BIN_EXE_scarve")),
        ("SHELL", "/bin/sh"),
        ("TERM", "xterm"),
    ]);
    let mut terminal =
        terminal.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("util-linux's script");
    let mut screen = terminal.stdout.take().unwrap();
    let mut seen = String::new();
    let mut chunk = [0; 256];
    while !seen.contains("Ctrl-C takes") {
        let length = screen.read(&mut chunk).unwrap();
        assert!(length > 0, "it ended with no progress shown: {seen}");
        seen += &String::from_utf8_lossy(&chunk[..length]);
    }
    let mut keyboard = terminal.stdin.take().unwrap();
    keyboard.write_all(b"\x03").unwrap();
    screen.read_to_end(&mut Vec::new()).unwrap();
    let status = terminal.wait().unwrap();
    assert!(matches!(status.code(), Some(0 | 3)), "{status}");
    std::fs::read_to_string(folder.path().join("plan")).unwrap().parse().unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_shows_progress_and_ctrl_c_takes_the_best_plan_so_far() {
    // On a busy machine the key can come before the first placement, and unknown is then the right
    // answer.
    let plan = (0..10)
        .map(|_| interrupted_on_a_terminal())
        .find(|result| result["status"] != "unknown")
        .unwrap();
    assert_eq!((items(&plan["placements"]).len(), &plan["optimal"]), (300, &json!(false)));
    assert!(plan["gap"].as_f64().unwrap() > 0.0);
}
