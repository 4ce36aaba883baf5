//! A program that uses every released item of the library. It has to compile and pass as it is, so
//! only add to it.

use std::error::Error as StdError;
use std::fmt::Debug;
use std::time::Duration;

use scarve::{Error, Plan, State, Status};

use crate::support::read;

/// Programs rely on these traits without naming them, as when they pass an error between threads.
fn is_a_value<T: Clone + Debug + Send + Sync + Unpin + 'static>(_: &T) {}

fn can_be_shared<T: Debug + Send + Sync + Unpin>(_: &T) {}

/// The match has no wildcard, so `Status` can gain no variant.
fn exit_status(status: Status) -> u8 {
    match status {
        Status::Placed => 0,
        Status::Infeasible => 1,
        Status::Unknown => 3,
    }
}

#[test]
fn a_program_for_the_first_release_works() {
    let parse: fn(&str, &str) -> Result<State, Error> = State::parse;
    let plan: for<'a> fn(&'a State, &str, &str, Duration) -> Result<Plan<'a>, Error> = State::plan;
    let limit = Duration::from_secs(30);

    let state = parse("cluster.txt", &read("examples/cluster.txt")).unwrap();
    is_a_value(&state);
    let warnings: &[String] = state.warnings();
    assert_eq!(warnings, [""; 0]);

    let placed = plan(&state, "gateway.yaml", &read("examples/gateway.yaml"), limit).unwrap();
    can_be_shared(&placed);
    let status: Status = placed.status();
    is_a_value(&status);
    assert_eq!(status, Status::Placed);
    assert_eq!(exit_status(status), 0);
    let commands: Vec<String> = placed.commands();
    assert!(commands[0].starts_with("scontrol create reservation ReservationName=gateway "));
    let json: String = placed.to_json();
    assert!(json.contains("\"schema\": 1"), "{json}");
    let script: String = placed.to_script();
    assert!(script.starts_with("#!/bin/sh"), "{script}");

    let conflict = plan(&state, "conflict.yaml", &read("examples/conflict.yaml"), limit).unwrap();
    assert_eq!(exit_status(conflict.status()), 1);
    assert_eq!(conflict.commands(), [""; 0]);

    let error: Error = parse("notes.txt", "nothing of Slurm's").unwrap_err();
    is_a_value(&error);
    let boxed: Box<dyn StdError + Send + Sync> = Box::new(error);
    assert!(boxed.to_string().starts_with("notes.txt"), "{boxed}");
}
