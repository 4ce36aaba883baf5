//! What someone who waits for a plan sees, and can do.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget};

use crate::cli::log;
use crate::plan::Progress;

/// Most plans are done by then, and show nothing.
const QUIET: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);
/// What a shell reports for a process that SIGINT has ended.
const INTERRUPTED: i32 = 130;

/// The first Ctrl-C ends the search and keeps its best result. The second ends the process.
pub(crate) fn stop_at_interrupt() {
    // Without a handler Ctrl-C still ends the process, which is no reason not to plan.
    let _ = ctrlc::set_handler(|| {
        if !crate::deadline::interrupt() {
            std::process::exit(INTERRUPTED);
        }
    });
}

/// Runs `work`, and shows what it reports on standard error if that is a terminal.
pub(crate) fn watched<T>(began: Instant, work: impl FnOnce(&(dyn Fn(Progress) + Sync)) -> T) -> T {
    if !io::stderr().is_terminal() || log::is_on() {
        return work(&drop);
    }
    let (sender, receiver) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let spinner = ProgressBar::new_spinner();
            let mut latest = Progress::Placing;
            spinner.set_draw_target(ProgressDrawTarget::stderr());
            loop {
                match receiver.recv_timeout(TICK) {
                    Ok(progress) => latest = progress,
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => break,
                }
                if began.elapsed() >= QUIET {
                    spinner.set_message(format!(
                        "{} s: {}",
                        began.elapsed().as_secs(),
                        words(latest)
                    ));
                    spinner.tick();
                }
            }
            spinner.finish_and_clear();
        });
        work(&move |progress| sender.send(progress).unwrap_or_default())
    })
}

fn words(progress: Progress) -> String {
    match progress {
        _ if crate::deadline::is_interrupted() => "finishing; Ctrl-C again gives up".into(),
        Progress::Placing => "placing; Ctrl-C takes the best so far".into(),
        Progress::Replaying => "replaying the commands".into(),
        Progress::Improving(nodes) => format!("improving a plan on {nodes} nodes; Ctrl-C takes it"),
        Progress::Conflict => "it does not fit; narrowing down the conflict".into(),
        Progress::Repairs => "looking for ways out; Ctrl-C takes those found".into(),
    }
}
