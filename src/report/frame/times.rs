//! Comments that say what the times in commands are. Commands have epoch seconds, since `scontrol`
//! reads any other time in its caller's zone.

use std::collections::HashSet;

use itertools::Itertools;

use crate::cluster::{Clock, Time};

fn times_in(line: &str) -> impl Iterator<Item = Time> {
    line.split("Time=uts").skip(1).filter_map(|rest| {
        let digits = rest.split(|character: char| !character.is_ascii_digit()).next()?;
        Time::from_epoch(digits.parse().ok()?)
    })
}

fn in_words(clock: &Clock, time: Time) -> String {
    let local = clock.local(time);
    let said = match time == Time::PERMANENT {
        true => format!("{}, which stands for permanent", local.strftime("%Y-%m-%d")),
        false => local.strftime("%a %Y-%m-%d %H:%M:%S %:z").to_string(),
    };
    format!("uts{} is {said}", time.epoch())
}

/// Each time of the commands once, in order.
pub(in crate::report) fn legend(clock: &Clock, commands: &str) -> Vec<String> {
    times_in(commands).sorted().dedup().map(|time| in_words(clock, time)).collect()
}

/// The text with a comment above the first command that has each time. It is a line of its own,
/// since a shell that takes no comments at its prompt would pass a trailing one to `scontrol`.
pub(in crate::report) fn with_times(clock: &Clock, text: &str) -> String {
    let mut said = HashSet::new();
    let mut commented = String::new();
    for line in text.split_inclusive('\n') {
        let command = line.trim_start();
        let indent = &line[..line.len() - command.len()];
        let times = times_in(command).filter(|_| command.starts_with("scontrol "));
        for time in times.filter(|&time| said.insert(time)) {
            commented += &format!("{indent}# {}\n", in_words(clock, time));
        }
        commented += line;
    }
    commented
}
