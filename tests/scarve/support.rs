//! Running the real binary.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command, stdin: &str) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // A command that fails early does not read its input.
        let _ = child.stdin.take().unwrap().write_all(stdin.as_bytes());
        let output = child.wait_with_output().unwrap();
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Self {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    /// Standard output with its wrapping undone.
    pub fn prose(&self) -> String {
        self.stdout.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

pub fn scarve() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_scarve"));
    command.current_dir(repository("")).env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
    command
}

pub fn plan(state: &str, requests: &str, arguments: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("requests.yaml");
    std::fs::write(&file, requests).unwrap();
    Run::of(scarve().arg("plan").arg(file).args(["--state", "-"]).args(arguments), state)
}

pub fn plan_json(state: &str, requests: &str) -> Value {
    plan(state, requests, &["--format", "json"]).json()
}

pub fn explain(state: &str, command: &str, arguments: &[&str]) -> Run {
    Run::of(scarve().args(["explain", "--state", "-"]).args(arguments).args(["--", command]), state)
}

pub fn explain_json(state: &str, command: &str) -> Value {
    explain(state, command, &["--format", "json"]).json()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}"))
}

pub fn strings(list: &Value) -> Vec<&str> {
    items(list).iter().map(|item| item.as_str().unwrap()).collect()
}

pub fn numbers(list: &Value) -> Vec<usize> {
    items(list).iter().map(|item| item.as_u64().unwrap() as usize).collect()
}

pub fn epoch(time: &Value) -> i64 {
    time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second()
}

/// The rules that a plan warns of.
pub fn rules(plan: &Value) -> Vec<&str> {
    items(&plan["warnings"]).iter().map(|warning| warning["rule"].as_str().unwrap()).collect()
}

/// `0-2,8` as its members.
pub fn expand(ranges: &str) -> Vec<usize> {
    let bounds = |range: &str| {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        Some(low.parse::<usize>().ok()?..=high.parse().ok()?)
    };
    ranges.split(',').filter_map(bounds).flatten().collect()
}

pub fn pick<T: Clone>(rng: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

pub fn chance(rng: &mut fastrand::Rng, percent: u32) -> bool {
    rng.u32(..100) < percent
}

/// A count from the environment, for longer runs than CI's.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Puts a shell script called `scontrol` in the folder, and returns a `PATH` that finds it first.
pub fn fake_scontrol(folder: &Path, body: &str) -> String {
    // Written by another process: a file that this one has open for writing cannot be run while
    // tests fork.
    let install = Run::of(
        Command::new("sh").args(["-c", "cat >scontrol && chmod +x scontrol"]).current_dir(folder),
        &format!("#!/bin/sh\n{body}\n"),
    );
    assert_eq!(install.status, 0);
    format!("{}:{}", folder.display(), std::env::var("PATH").unwrap())
}

/// Any command that takes a state, and perhaps a request file.
pub fn on_state(state: &str, arguments: &[&str], requests: Option<&str>) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("requests.yaml");
    std::fs::write(&file, requests.unwrap_or_default()).unwrap();
    Run::of(scarve().args(arguments).args(requests.map(|_| &file)).args(["--state", "-"]), state)
}
