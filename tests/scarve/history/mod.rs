//! What plans cost others, and everything that reads a history.

mod placing;
mod queue;
mod reading;
mod real;
mod replay;
mod snapshots;
mod studies;
mod usage;

use itertools::Itertools;
use serde_json::Value;

use crate::support::{Run, scarve};
use crate::transcript::{DAY, NOW};

/// A Monday, four weeks before the transcripts' present.
const THEN: i64 = NOW - 28 * DAY;

/// Runs scarve in a folder with these files.
fn run(arguments: &str, files: &[(&str, &str)]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    Run::of(scarve().current_dir(folder.path()).args(arguments.split(' ')), "")
}

/// Runs a command on a state and a history. It can name `file` as its argument.
fn with_history(command: &str, state: &str, history: &str, file: &str) -> Run {
    let files = [("state", state), ("history", history), ("file", file)];
    run(&format!("{command} --state state --history history"), &files)
}

fn usage(history: &str, arguments: &str) -> Run {
    run(&format!("usage --history history {arguments}"), &[("history", history)])
}

fn figure(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("not a number: {value}"))
}

/// A job of the past. Its times are seconds from [`THEN`].
#[derive(Clone)]
struct Job {
    user: &'static str,
    reservation: &'static str,
    submit: i64,
    wait: i64,
    elapsed: i64,
    limit_minutes: i64,
    priority: u32,
    nodes: u32,
    /// Each of these is over all of its nodes.
    gpus: u32,
    cpus: u32,
    gigabytes: u32,
}

/// It started at once, and its limit is its run time.
fn job(submit: i64, elapsed: i64, gpus: u32) -> Job {
    Job {
        user: "alice",
        reservation: "",
        submit,
        wait: 0,
        elapsed,
        limit_minutes: (elapsed + 59) / 60,
        priority: 1,
        nodes: 1,
        gpus,
        cpus: gpus.max(1),
        gigabytes: 1,
    }
}

fn table(jobs: &[Job]) -> String {
    let row = |(id, job): (usize, &Job)| {
        let Job { user, reservation, elapsed, limit_minutes, priority, .. } = job;
        let Job { nodes, gpus, cpus, gigabytes, .. } = job;
        let submit = THEN + job.submit;
        format!(
            "{}|{user}|physics|gpu|{reservation}|{submit}|{}|{elapsed}|{limit_minutes}|{priority}|\
             cpu={cpus},gres/gpu:h200={gpus},gres/gpu={gpus},mem={gigabytes}G,node={nodes}\n",
            id + 1,
            submit + job.wait
        )
    };
    let header = "JobID|User|Account|Partition|Reservation|Submit|Start|ElapsedRaw|TimelimitRaw|\
                  Priority|AllocTRES";
    format!("{header}\n{}", jobs.iter().enumerate().map(row).join(""))
}

/// The list of `sacctmgr`, with one reservation on n1.
fn reserved(name: &str, gpus: u32, cpus: u32, from: i64, to: i64) -> String {
    format!(
        "Name|ID|TRES|TimeStart|TimeEnd|NodeName\n\
         {name}|7|cpu={cpus},gres/gpu:h200={gpus},gres/gpu={gpus}|{}|{}|n1\n",
        THEN + from,
        THEN + to
    )
}

fn without_column(table: &str, name: &str) -> String {
    let column = table.lines().next().unwrap().split('|').position(|one| one == name).unwrap();
    let line = |line: &str| {
        line.split('|').enumerate().filter(|(at, _)| *at != column).map(|(_, cell)| cell).join("|")
    };
    table.lines().map(line).join("\n")
}
