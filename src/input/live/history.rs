//! Asks `sacct` and `sacctmgr` for the jobs and reservations of the past.

use std::io;
use std::time::Duration;

use jiff::Timestamp;

use super::client::{Budget, command};
use crate::cluster::history::Period;
use crate::cluster::{Seconds, Time};
use crate::input::history::{SACCT_COLUMNS, SACCTMGR_COLUMNS, asked_line};
use crate::input::{InputError, Source};

/// Returns the answers for the time from `length` ago until now, and a warning if one is missing.
pub(in crate::input) fn ask(
    length: Seconds,
    time_limit: Duration,
) -> Result<(Vec<Source>, Option<String>), InputError> {
    let budget = Budget::of(time_limit);
    let now = Time::from_epoch(Timestamp::now().as_second()).unwrap_or(Time::PERMANENT);
    // A relative time means the same in every zone.
    let start = format!("now-{}seconds", length.0);
    let line = format!("sacct -aXDP --noconvert -S {start} -E now -o {SACCT_COLUMNS}");
    let jobs = budget.output(&mut command(&line)).map_err(|error| {
        let cause = match error.kind() {
            io::ErrorKind::NotFound => "sacct is not on PATH".to_owned(),
            _ => error.to_string().replace("is slurmctld up? `scontrol ping` tells", "raise it"),
        };
        let advice = "To work without the cluster, save this command's output on it, and give the \
                      file with --history.";
        InputError::new(&line, format!("{cause}. {advice}"))
    })?;
    let mut sources = vec![Source::new("sacct", &jobs)];
    sources[0].text += &format!("\n{}", asked_line(Period { from: now - length, to: now }));

    let line = format!("sacctmgr -P show reservation start={start} format={SACCTMGR_COLUMNS}");
    match budget.for_checks().output(&mut command(&line)) {
        Ok(output) => {
            sources.extend((!output.trim().is_empty()).then(|| Source::new("sacctmgr", &output)));
            Ok((sources, None))
        }
        Err(error) => {
            Ok((sources, Some(format!("{line}: {error}, so past reservations are unknown"))))
        }
    }
}
