//! The time limit on work that cannot stop halfway, such as reading a pipe that has stalled.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::Exit;
use super::output::tell;
use crate::deadline::Deadline;
use crate::input::{InputError, Source};

/// Any work gets this long, so that even a limit of zero gives a result for a small input.
const LEAST: Duration = Duration::from_millis(250);

/// Ends the process as unknown if the time runs out during the work. `doing` follows "while".
pub(super) fn within<T>(deadline: Deadline, doing: &str, work: impl FnOnce() -> T) -> T {
    within_or(deadline, doing, work, || ())
}

/// The same, with something to do before the process ends.
pub(super) fn within_or<T>(
    deadline: Deadline,
    doing: &str,
    work: impl FnOnce() -> T,
    last: impl FnOnce() + Send,
) -> T {
    let (working, done) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            if done.recv_timeout(deadline.left().max(LEAST)) == Err(RecvTimeoutError::Timeout) {
                last();
                tell("error", &format!("the time ran out while {doing}. Raise --time-limit."));
                std::process::exit(Exit::Unknown as i32);
            }
        });
        // The watch ends when this is dropped, also by a panic.
        let _working = working;
        work()
    })
}

/// Reads a file that someone typed. `-` is standard input.
pub(super) fn read(path: &Path, deadline: Deadline) -> Result<Source, InputError> {
    within(deadline, &format!("reading {}", Source::name_of(path)), || Source::read(path))
}
